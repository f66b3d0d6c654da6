"""Monte Carlo policy gradient (Williams 1992; Silver, lecture 7)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.actor import PolicyParameters
from sterling.agents.policy_gradient.settings import OBJECTIVES, Criticized, faded
from sterling.agents.returns import patience
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.functions.values import Nothing
from sterling.loop.episode import Episode
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class Reinforce(Criticized):
    """Makes each action of an episode likelier by the return that followed it."""

    baseline: bool = setting(True, "Subtract a learned value of the state from each return.")
    objective: str = setting("start_value", "start_value, or average_value to leave out γ^t.")

    linear_pace: ClassVar[tuple[float, float]] = (0.03, 20_000)
    network_step: ClassVar[float] = 1e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("objective", self.objective, OBJECTIVES[:2])

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not self.baseline:
            names = "critic_function", "critic_step_size"
            because = "baseline=False learns no values"
            fix = "Leave out one of the two."
            yield from if_changed(self, *names, because=because, fix=fix, refused=False)

    def time_limit(self, source: Source, discount: float) -> int | None:
        return (self.objective == "start_value" and faded(discount)) or patience(source)

    def build(self, task: Task) -> "ReinforceRule":
        policy = self.new_actor(task, summed=True)
        v = self.new_v(task) if self.baseline else Nothing(0)
        episode = Episode.of(task.states, None, len(policy.score))
        return ReinforceRule(policy, v, episode, self.objective == "start_value")

    def learned(self, rule: Any) -> Any:
        return rule.v if self.baseline else None


@part
class ReinforceRule(NamedTuple):
    policy: PolicyParameters
    v: Any
    episode: Episode
    from_start: bool

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """When the episode ends, θ ← θ + α Σ_t γ^t [G_t − v(S_t)] ψ_t"""
        episode, v = self.episode, self.v
        episode.add_with(step, self.policy.score)
        if not step.last:
            return
        G = v.value(step.next_state, 0)
        for t in range(episode.length() - 1, -1, -1):
            visit = episode.visit(t)
            G = visit.reward + visit.discount * G
            episode.note(t, G, G - v.value(visit.state, 0))
        weight = 1.0
        for t in range(episode.length()):
            visit, (G, advantage) = episode.visit(t), episode.notes(t)
            self.policy.reinforce(visit.state, episode.attached(t)[0], weight, advantage)
            v.move_toward(visit.state, 0, G)
            weight *= abs(visit.discount) if self.from_start else 1.0
        self.policy.theta.end_episode()
