"""SARSA, n-step SARSA and SARSA(λ)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from numpy.random import Generator

from sterling.agents.multistep import settings as multistep
from sterling.agents.settings import ON_POLICY_EPSILON, Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.exploration import Behavior, State
from sterling.policies.schedules import Schedule
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused


@dataclass(frozen=True, kw_only=True)
class Sarsa(Control):
    """SARSA: on-policy TD control, which learns the values of the exploring policy it follows.

    It bootstraps from the action A′ that it takes next:

        Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]

    With `n` it is n-step SARSA, and with `trace_decay` it is SARSA(λ). Given a `behavior`, it
    learns the values of that policy.

    References
    ----------
    Rummery and Niranjan (1994). Sutton and Barto (2018), sections 6.4, 7.2 and 12.7. Silver,
    lecture 5.
    """

    trace_decay: float = setting(0.0, multistep.TRACE_DECAY)
    trace: str = setting("accumulating", multistep.TRACE)
    n: int | tuple[int, ...] = setting(1, multistep.N)
    view: str = setting("backward", multistep.VIEW)
    online: bool = setting(
        True, "With view='forward', False holds an episode's updates back until it ends."
    )

    on_policy: ClassVar[bool] = True
    tabular_epsilon: ClassVar[Schedule] = ON_POLICY_EPSILON

    def __post_init__(self) -> None:
        super().__post_init__()
        multistep.check_trace_decay(self.trace_decay)
        multistep.check_trace(self.trace, self.function)
        multistep.check_one_method(self.n, self.trace_decay, self.trace, self.view)
        if not self.online and self.view != "forward":
            raise SterlingError("Sarsa takes online=False only with view='forward'.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 0:
            yield from multistep.unused_without_traces(self, "trace")
            if self.online:
                yield from multistep.unused_without_traces(self, "view")

    def amplification(self, task: Task) -> float:
        return multistep.geometric_sum(1.0, task.discount * self.trace_decay)

    def build(self, task: Task) -> "SarsaRule | MultiStepSarsaRule":
        q = self.new_q(task)
        behavior = self.new_behavior(task)
        method = self._new_method(task, q)
        if method is None:
            return SarsaRule(q, behavior)
        return MultiStepSarsaRule(q, behavior, method)

    def _new_method(self, task: Task, q: Values) -> multistep.MultiStepMethod | None:
        if self.view == "forward":
            return multistep.new_forward_view(
                task, q, self.function, self.trace_decay, self.online, summed=False
            )
        return multistep.new_backward_view(
            task, q, self.function, self.trace_decay, self.trace, self.n
        )


@part
class SarsaRule(NamedTuple):
    q: Values
    behavior: Behavior

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        """Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]"""
        target = step.reward + step.discount * self.q.value(step.next_state, next_action)
        self.q.move_toward(step.state, step.action, target)


@part
class MultiStepSarsaRule(NamedTuple):
    """n-step SARSA and SARSA(λ) are the methods of prediction, on pairs of state and action."""

    q: Values
    behavior: Behavior
    method: multistep.MultiStepMethod

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, next_action: int, rng: Generator) -> None:
        self.method.update(self.q, step, next_action, 1.0)
