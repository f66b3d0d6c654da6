"""Eligibility traces (Silver, lecture 4; van Seijen and Sutton 2014).

α goes into the trace, so that each weight keeps the step size of its own visit.
"""

from typing import NamedTuple

from sterling.arrays import Floats
from sterling.compiled import part
from sterling.functions.values import Function, Trace
from sterling.simulators.steps import Transition


@part
class BackwardView(NamedTuple):
    trace_decay: float
    z: Trace
    replacing: bool

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        target = step.reward + step.discount * v.value(step.next_state, next_action)
        self.credit(v, step, target, ratio)

    def credit(self, v: Function, step: Transition, target: float, ratio: float) -> None:
        """z ← ρ (γλ z + α x);  w ← w + δ z"""
        if step.first:
            self.z.clear()
        alpha = v.next_step_size(step.state, step.action)
        if self.replacing:
            self.z.replace(step.state, step.action, alpha)
        else:
            self.z.add(step.state, step.action, alpha)
        self.z.decay(ratio)
        v.add_trace(self.z, target - v.value(step.state, step.action))
        self.z.decay(step.discount * self.trace_decay)


@part
class TrueOnline(NamedTuple):
    trace_decay: float
    z: Trace
    old: Floats

    def update(self, v: Function, step: Transition, next_action: int, ratio: float) -> None:
        """z ← γλ z + α (1 − γλ z·x) x;  w ← w + (δ + v − v_old) z − α (v − v_old) x"""
        value, ahead = v.value(step.state, step.action), v.value(step.next_state, next_action)
        if step.first:
            self.z.clear()
            self.old[0] = value
        alpha, moved = v.next_step_size(step.state, step.action), value - self.old[0]
        self.z.add(step.state, step.action, alpha * (1 - self.z.dot(step.state, step.action)))
        v.add_trace(self.z, step.reward + step.discount * ahead - value + moved)
        v.add(step.state, step.action, -alpha * moved)
        self.z.decay(step.discount * self.trace_decay)
        self.old[0] = ahead
