"""Q-learning (Watkins 1989; Silver, lecture 5)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling.agents.multistep import TraceKinds
from sterling.agents.multistep.eligibility import BackwardView
from sterling.agents.settings import Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values, trace_for
from sterling.policies.exploration import Behavior, Greedy
from sterling.policies.forms import check_form
from sterling.policies.given import GivenChoice
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class QLearning(TraceKinds, Control):
    """Off-policy TD control: learns the greedy policy's values while it explores.

    With `policy`, it learns that policy's values instead. With `trace_decay`, it is Watkins's Q(λ).
    """

    policy: Any = setting(None, "A policy to learn the values of, instead of the greedy one.")

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_form("policy", self.policy)
        if self.trace == "true_online" or (self.trace_decay and self.policy is not None):
            raise SterlingError(
                "Q(λ) has accumulating or replacing traces toward the greedy policy. For "
                "trace='true_online' use Sarsa, and for traces toward another policy use TD."
            )

    def target(self) -> Any:
        return self.policy

    def build(self, task: Task) -> Any:
        q, behavior = self.new_q(task), self.new_behavior(task)
        if self.trace_decay:
            traces = BackwardView(float(self.trace_decay), trace_for(q), self.replaces(task))
            return WatkinsRule(q, behavior, traces)
        return QLearningRule(
            q, behavior, Greedy(0) if self.policy is None else task.choice(self.policy)
        )


@part
class QLearningRule(NamedTuple):
    q: Values
    behavior: Behavior
    policy: Greedy | GivenChoice

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ max_a Q(S′, a) − Q(S, A)], or with Σ_a π(a | S′) for max"""
        ahead = self.policy.discounted(self.q.at(step.next_state, step.next_actions), step.discount)
        self.q.move_toward(step.state, step.action, step.reward + ahead)


@part
class WatkinsRule(NamedTuple):
    q: Values
    behavior: Behavior
    traces: BackwardView

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """Credit goes back only as far as the last action that was not greedy."""
        best = self.q.at(step.next_state, step.next_actions).best_value()
        explores = self.q.value(step.next_state, next_action) < best
        self.traces.credit(self.q, step, step.reward + step.discount * best, 1.0)
        if explores:
            self.traces.z.clear()
