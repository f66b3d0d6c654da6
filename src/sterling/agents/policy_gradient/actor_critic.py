"""Actor-critic, with each critic and objective of Silver's lecture 7."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.policy_gradient.actor import NEVER_ENDS, GradientObjective, PolicyParameters
from sterling.agents.policy_gradient.settings import OBJECTIVES, Criticized, faded
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Nothing, trace_for
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class Bootstrapped(Criticized):
    objective: str = setting("start_value", "start_value, average_value or average_reward.")
    gain_step_size: float = setting(0.002, "η, for the estimate of the average reward.")

    network_step: ClassVar[float] = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("objective", self.objective, OBJECTIVES)
        checks.number("gain_step_size", self.gain_step_size, 0, 1, above=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not self.averages:
            because = f"objective={self.objective!r} estimates no average reward"
            fix = "Give objective='average_reward', or leave it out."
            yield from if_changed(self, "gain_step_size", because=because, fix=fix)

    @property
    def averages(self) -> bool:
        return self.objective == "average_reward"

    def time_limit(self, source: Source, discount: float) -> int | None:
        return faded(discount) if self.objective == "start_value" else None

    def new_objective(self, task: Task) -> tuple[GradientObjective, Floats]:
        if self.averages and task.model is not None and task.model.transitions.traits.ends:
            raise SterlingError(NEVER_ENDS)
        return GradientObjective.named(self.objective, float(self.gain_step_size)), np.zeros(1)


@dataclass(frozen=True, kw_only=True)
class ActorCritic(Bootstrapped):
    """Moves the policy at each step, by a critic's estimate of how good the action was."""

    critic: str = setting("td", "td for the TD error, q, or advantage for Q − V.")
    trace_decay: float = setting(0.0, "λ, for the TD critic and its actor.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("trace_decay", self.trace_decay, 0, 1)
        if (
            checks.choice("critic", self.critic, ("td", "q", "advantage")) != "td"
            and self.trace_decay
        ):
            raise SterlingError("trace_decay goes with critic='td'.")

    def build(self, task: Task) -> Any:
        policy, objective = self.new_actor(task), self.new_objective(task)
        if self.critic == "td":
            v = self.new_v(task)
            traces = trace_for(v), trace_for(policy.theta), float(self.trace_decay)
            return TDActorCriticRule(policy, v, *traces, *objective)
        q = task.action_values(self.beta(task), 0.0, self.critic_kind(task))
        baseline = self.new_v(task) if self.critic == "advantage" else Nothing(0)
        return QActorCriticRule(policy, q, baseline, *objective, np.zeros(len(task.actions)))

    def learns_q(self, rule: Any) -> bool:
        return self.critic != "td"

    def learned(self, rule: Any) -> Any:
        return rule.v if self.critic == "td" else rule.q


@part
class TDActorCriticRule(NamedTuple):
    policy: PolicyParameters
    v: Any
    z_w: Any
    z_theta: Any
    trace_decay: float
    objective: GradientObjective
    gain: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """z_w ← γλ z_w + β ∇v;  z_θ ← γλ z_θ + α I ψ;  w ← w + δ z_w;  θ ← θ + δ z_θ"""
        v, policy, state = self.v, self.policy, step.state
        if step.first:
            self.z_w.clear()
            self.z_theta.clear()
        value, ahead = v.value(state, 0), v.value(step.next_state, 0)
        error = self.objective.error(step, value, ahead, self.gain)
        self.z_w.add(state, 0, v.next_step_size(state, 0))
        weight = policy.theta.next_step_size(state, 0) * self.objective.weight(step)
        self.z_theta.add_each(state, policy.score, weight)
        v.add_trace(self.z_w, error)
        policy.theta.add_trace(self.z_theta, policy.sizes.scaled(error))
        self.z_w.decay(step.discount * self.trace_decay)
        self.z_theta.decay(step.discount * self.trace_decay)


@part
class QActorCriticRule(NamedTuple):
    policy: PolicyParameters
    q: Any
    baseline: Any
    objective: GradientObjective
    gain: Floats
    scratch: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.policy.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """θ ← θ + α I [Q(S, A) − V(S)] ψ, where V is 0 for the Q critic.

        Q and V both move toward R + γ Σ_a π(a | S′) Q(S′, a), which is SARSA's target on average.
        """
        q, policy, state = self.q, self.policy, step.state
        ahead, value = self.expected(step), q.value(state, step.action)
        target = value + self.objective.error(step, value, ahead, self.gain)
        advantage = value - self.baseline.value(state, 0)
        policy.reinforce(state, policy.score, self.objective.weight(step), advantage)
        q.move_toward(state, step.action, target)
        self.baseline.move_toward(state, 0, target)

    def expected(self, step: Transition) -> float:
        if len(step.next_actions) == 0:
            return 0.0
        preferences = self.policy.theta.at(step.next_state, step.next_actions).values
        self.policy.distribution.chances(preferences, step.next_actions, self.scratch)
        values, total = self.q.at(step.next_state, step.next_actions).values, 0.0
        for action in step.next_actions:
            total += self.scratch[action] * values[action]
        return total
