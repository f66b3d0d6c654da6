"""Q-learning, and Watkins's Q(λ)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling.agents.multistep import settings as multistep
from sterling.agents.multistep.eligibility import BackwardView
from sterling.agents.settings import Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values, trace_for
from sterling.policies.exploration import Behavior, State
from sterling.policies.forms import PolicyLike, check_form
from sterling.policies.given import GivenChoice
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused


@dataclass(frozen=True, kw_only=True)
class QLearning(Control):
    """Q-learning: off-policy TD control, which learns the greedy policy's values as it explores.

    It bootstraps from the best next action, whichever one it takes:

        Q(S, A) ← Q(S, A) + α [R + γ max_a Q(S′, a) − Q(S, A)]

    With `trace_decay`, it is Watkins's Q(λ). With `policy`, it learns that policy's values instead.

    References
    ----------
    Watkins (1989). Sutton and Barto (2018), sections 6.5 and 12.10. Silver, lecture 5.
    """

    trace_decay: float = setting(0.0, multistep.TRACE_DECAY)
    trace: str = setting(
        "accumulating", "The kind of eligibility trace: 'accumulating' or 'replacing'."
    )
    policy: "PolicyLike | None" = setting(
        None, "π: a policy to learn the action values of, instead of the greedy one."
    )

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        multistep.check_trace_decay(self.trace_decay)
        multistep.check_trace(self.trace, self.function)
        check_form("policy", self.policy)
        if self.trace == "true_online" or (self.trace_decay > 0 and self.policy is not None):
            raise SterlingError(
                "Q(λ) has accumulating or replacing traces toward the greedy policy. For "
                "trace='true_online' use Sarsa, and for traces toward another policy use TD."
            )

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 0:
            yield from multistep.unused_without_traces(self, "trace")

    def amplification(self, task: Task) -> float:
        return multistep.geometric_sum(1.0, task.discount * self.trace_decay)

    def target(self) -> "PolicyLike | None":
        return self.policy

    def build(self, task: Task) -> "QLearningRule | TargetPolicyRule | WatkinsRule":
        q = self.new_q(task)
        behavior = self.new_behavior(task)
        if self.policy is not None:
            return TargetPolicyRule(q, behavior, task.policy_part(self.policy))
        if self.trace_decay > 0:
            replacing = multistep.is_replacing(task, self.function, self.trace)
            traces = BackwardView(float(self.trace_decay), trace_for(q), replacing)
            return WatkinsRule(q, behavior, traces)
        return QLearningRule(q, behavior)


@part
class QLearningRule(NamedTuple):
    q: Values
    behavior: Behavior

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ max_a Q(S′, a) − Q(S, A)]"""
        max_q = self.q.at(step.next_state, step.next_actions).best_value()
        target = step.reward + step.discount * max_q
        self.q.move_toward(step.state, step.action, target)


@part
class TargetPolicyRule(NamedTuple):
    """Q-learning of a given target policy π, which is off-policy Expected SARSA."""

    q: Values
    behavior: Behavior
    policy: GivenChoice

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ Σ_a π(a | S′) Q(S′, a) − Q(S, A)]"""
        target = step.reward
        if step.discount != 0:  # π need not be defined in a terminal state.
            self.policy.require_action(step.next_state, step.next_actions)
            expected_q = self.policy.expectation(self.q.at(step.next_state, step.next_actions))
            target += step.discount * expected_q
        self.q.move_toward(step.state, step.action, target)


@part
class WatkinsRule(NamedTuple):
    q: Values
    behavior: Behavior
    traces: BackwardView

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """w ← w + α [R + γ max_a Q(S′, a) − Q(S, A)] z, and z ← 0 if A′ is not greedy"""
        max_q = self.q.at(step.next_state, step.next_actions).best_value()
        explores = self.q.value(step.next_state, next_action) < max_q
        target = step.reward + step.discount * max_q
        self.traces.update_toward(self.q, step, target, 1.0)
        if explores:
            self.traces.z.clear()
