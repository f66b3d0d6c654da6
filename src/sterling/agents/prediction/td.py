"""Temporal-difference prediction: TD(0), n-step TD and TD(λ)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from sterling.agents.importance_sampling import LOG_HAS_A_BEHAVIOR, new_policies
from sterling.agents.multistep import settings as multistep
from sterling.agents.settings import Prediction
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Function, offline
from sterling.policies.exploration import State
from sterling.policies.given import Policies
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused


@dataclass(frozen=True, kw_only=True)
class TD(Prediction):
    """Temporal-difference prediction: TD(0), n-step TD or TD(λ).

    It learns a policy's state values by bootstrapping from the value of the next state:

        V(S) ← V(S) + α [R + γ V(S′) − V(S)]

    With a `behavior`, it learns off-policy, and weights each error by its importance ratio.

    With `online=False`, the weights stay fixed during an episode, and the sum of its updates is
    added at the end. With `view="forward"` and `summed=False`, those updates are made one after
    another, each from the latest weights. Sutton and Barto's curves for the offline λ-return are
    made in that way. The online forward view redoes the episode's updates at each step. True online
    TD(λ) gives the same weights, and is much quicker.

    References
    ----------
    Sutton (1988). Sutton and Barto (2018), chapters 6, 7 and 12. Silver, lectures 4 and 5.
    """

    trace_decay: float = setting(0.0, multistep.TRACE_DECAY)
    trace: str = setting("accumulating", multistep.TRACE)
    n: int | tuple[int, ...] = setting(1, multistep.N)
    view: str = setting("backward", multistep.VIEW)
    online: bool = setting(True, "False holds an episode's updates back until it ends.")
    summed: bool = setting(
        True, "False makes the offline λ-return updates one after another, instead of as one sum."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        multistep.check_trace_decay(self.trace_decay)
        multistep.check_trace(self.trace, self.function)
        multistep.check_one_method(self.n, self.trace_decay, self.trace, self.view)
        if not self.summed and (self.online or self.view != "forward"):
            raise SterlingError("summed=False goes with view='forward' and online=False.")
        if self._is_online_lambda_return and (self.behavior is not None or not self.online):
            raise SterlingError(
                "True online traces and the online forward view are on-policy and online, so they "
                "take neither behavior= nor online=False."
            )

    @property
    def _is_online_lambda_return(self) -> bool:
        """Whether it is the online λ-return algorithm, in either of its two equivalent forms."""
        return self.trace == "true_online" or (self.online and self.view == "forward")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.trace_decay == 0:
            yield from multistep.unused_without_traces(self, "trace")
            if self.online:
                yield from multistep.unused_without_traces(self, "view")

    def amplification(self, task: Task) -> float:
        ratio = super().amplification(task)
        return multistep.geometric_sum(ratio, task.discount * self.trace_decay)

    def build(self, task: Task) -> "TDRule | MultiStepTDRule":
        if task.is_logged and self._is_online_lambda_return:
            raise SterlingError(LOG_HAS_A_BEHAVIOR)
        values = self.new_v(task)
        v = offline(values) if self.summed and not self.online else values
        policies = new_policies(task, self.policy, self.behavior)
        method = self._new_method(task, v)
        if method is None:
            return TDRule(v, policies)
        return MultiStepTDRule(v, policies, method)

    def _new_method(self, task: Task, v: Function) -> multistep.MultiStepMethod | None:
        if self.view == "forward":
            return multistep.new_forward_view(
                task, v, self.function, self.trace_decay, self.online, self.summed
            )
        return multistep.new_backward_view(
            task, v, self.function, self.trace_decay, self.trace, self.n
        )


@part
class TDRule(NamedTuple):
    """TD(0). State values ignore the action, so they are given the action 0."""

    v: Function
    policies: Policies

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """V(S) ← V(S) + α ρ [R + γ V(S′) − V(S)]"""
        target = step.reward + step.discount * self.v.value(step.next_state, 0)
        td_error = target - self.v.value(step.state, 0)
        alpha = self.v.next_step_size(step.state, 0)
        self.v.add(step.state, 0, alpha * self.policies.ratio() * td_error)
        if step.last:
            self.v.end_episode()


@part
class MultiStepTDRule(NamedTuple):
    """n-step TD and TD(λ), whose updates are in the package `multistep`."""

    v: Function
    policies: Policies
    method: multistep.MultiStepMethod

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.method.update(self.v, step, 0, self.policies.ratio())
        if step.last:
            self.v.end_episode()
