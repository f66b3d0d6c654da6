"""Eligibility traces: the backward view of TD(λ) (Sutton and Barto 2018, chapter 12).

α goes into the trace, so that each weight keeps the step size of its own visit.
"""

from typing import NamedTuple

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.functions.values import Function, Trace
from sterling.simulators.steps import Transition


@part
class BackwardView(NamedTuple):
    """Accumulating or replacing traces (Silver, lecture 4)."""

    trace_decay: float
    z: Trace
    replacing: bool

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        target = step.reward + step.discount * v.value(step.next_state, next_action)
        self.update_toward(v, step, target, ratio)

    def update_toward(self, v: Function, step: Transition, target: float, ratio: float) -> None:
        """z ← ρ (γλz + αx);  δ = target − v(S);  w ← w + δz"""
        if step.first:
            self.z.clear()
        alpha = v.next_step_size(step.state, step.action)
        if self.replacing:
            self.z.replace(step.state, step.action, alpha)
        else:
            self.z.add(step.state, step.action, alpha)
        self.z.decay(ratio)
        td_error = target - v.value(step.state, step.action)
        v.add_trace(self.z, td_error)
        self.z.decay(step.discount * self.trace_decay)


@part
class TrueOnline(NamedTuple):
    """True online TD(λ), with its dutch traces (van Seijen and Sutton 2014)."""

    trace_decay: float
    z: Trace
    old: Floats
    """One item, v_old: the value that S had before the previous update."""

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        """z ← γλz + α (1 − γλ z·x) x;  w ← w + (δ + v − v_old) z − α (v − v_old) x"""
        value = v.value(step.state, step.action)
        next_value = v.value(step.next_state, next_action)
        if step.first:
            self.z.clear()
            self.old[0] = value
        alpha = v.next_step_size(step.state, step.action)
        td_error = step.reward + step.discount * next_value - value
        change = value - self.old[0]
        self.z.add(step.state, step.action, alpha * (1 - self.z.dot(step.state, step.action)))
        v.add_trace(self.z, td_error + change)
        v.add(step.state, step.action, -alpha * change)
        self.z.decay(step.discount * self.trace_decay)
        self.old[0] = next_value
