"""REINFORCE, the Monte Carlo policy gradient (Williams 1992; Silver, lecture 7)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.actor import (
    CriticReport,
    GradientObjective,
    ParameterizedPolicy,
)
from sterling.agents.policy_gradient.settings import AgentWithCritic, discounted_time_limit
from sterling.agents.returns import default_time_limit
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values, ZeroValues
from sterling.loop.episode import Episode
from sterling.policies.exploration import State
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class Reinforce(AgentWithCritic):
    """REINFORCE, the Monte Carlo policy gradient, with or without a baseline (Williams 1992).

    When an episode ends, it makes each action likelier in proportion to the return that followed.

    Without a baseline, an episode that is cut off counts only the rewards that it had. With the
    objective "start_value" and no time limit, an episode is cut off once γᵗ is 0.001.

    On a table and without a `step_size`, it counts each state's visits for its step size, limits
    the size of one step, and adds an entropy bonus. The weight of the bonus rises while the
    policy's entropy is below a target and falls while it is above, and is at most the size of a
    typical advantage. After n steps, the target is 0.9 (T / (T + n))² times the entropy of the
    uniform policy. T is 2,000 steps for each pair of state and action, but from 20,000 to 400,000.

    Examples
    --------
    >>> agent = sl.Reinforce(baseline=False)
    """

    baseline: bool = setting(True, "Subtract a learned value of the state from each return.")
    objective: str = setting(
        "start_value", "What to maximize: start_value, or average_value to leave out γ^t."
    )

    linear_step_size: ClassVar[float] = 0.03

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("objective", self.objective, ("start_value", "average_value"))

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not self.baseline:
            names = "critic_function", "critic_step_size"
            because = "baseline=False learns no values"
            fix = "Leave out one of the two."
            yield from if_changed(self, *names, because=because, fix=fix, refused=False)

    def time_limit(self, source: Source, discount: float) -> int | None:
        if self.objective == "start_value" and discount < 1:
            return discounted_time_limit(discount)
        return default_time_limit(source)

    def build(self, task: Task) -> "ReinforceRule":
        policy = self._new_policy(task, once_an_episode=True)
        return ReinforceRule(
            policy=policy,
            v=self._new_critic(task) if self.baseline else ZeroValues(0),
            episode=Episode.of(task.states, None, len(policy.score)),
            objective=GradientObjective.named(self.objective, 0.0),
            report=CriticReport.of(task) if self.baseline else CriticReport.unused(),
        )

    def learned(self, rule: Any) -> Values | NetworkValues | None:
        return rule.v if self.baseline else None


@part
class ReinforceRule(NamedTuple):
    policy: ParameterizedPolicy
    v: Values | NetworkValues | ZeroValues
    episode: Episode
    objective: GradientObjective
    report: CriticReport

    def act(self, state: State, actions: Integers, rng: Generator) -> object:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """When the episode ends, θ ← θ + α Σ_t γ^t [G_t − v(S_t)] ψ_t"""
        episode, v = self.episode, self.v
        episode.add_with(step, self.policy.score)
        self.policy.entropy_step(step.state, self.objective.weight(step))
        if not step.last:
            return

        G = v.value(step.next_state, 0)
        for t in range(episode.length() - 1, -1, -1):
            visit = episode.visit(t)
            G = visit.reward + visit.discount * G
            episode.note(t, G, G - v.value(visit.state, 0))
        self.report.sample_episode(episode)

        weight = 1.0
        for t in range(episode.length()):
            visit = episode.visit(t)
            G, advantage = episode.notes(t)
            score = episode.attached(t)[0]
            self.policy.policy_step(visit.state, score, weight, advantage)
            v.move_toward(visit.state, 0, G)
            if self.objective.from_start:
                weight *= abs(visit.discount)
        self.policy.theta.end_episode()
