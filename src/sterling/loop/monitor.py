"""Diagnostics for any rule that learns values one step at a time, measured on a sample of steps.

A monitor only reads the values, and draws no random number, so it cannot change a result.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.compiled.hints import rarely
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.loop.diagnostics import add_together
from sterling.loop.interaction import STEPS, Actor
from sterling.policies.exploration import Behavior
from sterling.policies.schedules import Rate
from sterling.simulators.steps import Steps, Transition

_DENSITY = 2.0
"""Ours: of the first n steps, 2√n are measured. That costs little beside a run of any length."""
_GOLDEN_RATIO = 0.6180339887498949

_DUE, _TAKEN = range(2)


@part
def _sampled_step(sample: int) -> int:
    """The step of a sample. It is jittered, so as not to keep time with episodes of one length."""
    jittered = sample * (1 + _GOLDEN_RATIO) - int(sample * _GOLDEN_RATIO)
    return int((jittered / _DENSITY) ** 2)


@part
class Sampler(NamedTuple):
    """Picks ever fewer steps. They depend on the clock alone, so a checkpoint needs none of it."""

    clock: Integers
    scratch_counts: Integers

    def is_due(self) -> bool:
        """Whether `take` must be asked about this step."""
        return self.clock[STEPS] >= self.scratch_counts[_DUE]

    def take(self) -> bool:
        """Whether this step is a sample."""
        step = self.clock[STEPS]
        is_sampled = False
        while self.scratch_counts[_DUE] <= step:  # In a run that was loaded, this catches up.
            is_sampled = self.scratch_counts[_DUE] == step
            self.scratch_counts[_TAKEN] += 1
            self.scratch_counts[_DUE] = _sampled_step(self.scratch_counts[_TAKEN])
        return is_sampled


@part
class NextStateValue(NamedTuple):
    """V(S′)"""

    unused: int

    def of(self, v: Values | NetworkValues, step: Transition) -> float:
        return v.value(step.next_state, 0)


@part
class BestNextValue(NamedTuple):
    """max_a Q(S′, a)"""

    unused: int

    def of(self, q: Values | NetworkValues, step: Transition) -> float:
        return q.at(step.next_state, step.next_actions).best_value()


@part
class ExpectedNextValue(NamedTuple):
    """Σ_a π(a | S′) Q(S′, a)"""

    policy: Behavior

    def of(self, q: Values | NetworkValues, step: Transition) -> float:
        return self.policy.expectation(q.at(step.next_state, step.next_actions))


@part
class Monitor(NamedTuple):
    """Measures the one-step TD error of some values, and the rates that go with them."""

    sampler: Sampler
    values: Values | NetworkValues
    by_action: bool
    next_value: NextStateValue | BestNextValue | ExpectedNextValue
    gain: Floats
    """One item: the reward per step of an agent that maximizes it, and otherwise 0."""
    step_size: Rate
    exploration: Rate
    scratch_sums: Floats
    """A column for the loss, one for the value, and one for each of the two rates."""

    def measure(self, step: Transition) -> None:
        """δ = R − gain + γ v(S′) − Q(S, A)"""
        target = float(step.reward - self.gain[0])
        if step.discount != 0:
            target += float(step.discount * self.next_value.of(self.values, step))
        column = int(step.action) if self.by_action else 0
        # In compiled code, float() alone would leave a network's output in single precision.
        value = float(np.float64(self.values.value(step.state, column)))
        td_error = target - value
        cell = self.values.cell(step.state)
        step_size = self.step_size.at(cell, column)
        numbers = td_error * td_error / 2, value, step_size, self.exploration.at(cell, 0)
        add_together(self.scratch_sums, self.sampler.clock[STEPS], numbers)


@part
class Monitored(NamedTuple):
    """An actor with one env, whose monitor sees some of the steps before the rule does."""

    actor: Actor
    monitor: Monitor

    def act(self, steps: Steps, rng: Generator) -> bool:
        return self.actor.act(steps, rng)

    def learn(self, steps: Steps, rng: Generator) -> None:
        sampler = self.monitor.sampler
        if rarely(sampler.is_due()) and sampler.take():
            self.monitor.measure(steps.transition(0))
        self.actor.learn(steps, rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        self.actor.cut_off(steps, row, rng)
