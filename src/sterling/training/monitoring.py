"""Deciding what a run's monitor measures, from what the agent's `build` has made."""

from dataclasses import dataclass

import numpy as np

from sterling.arrays import Floats, Integers, frozen
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.loop.diagnostics import Diagnostic, new_sums
from sterling.loop.monitor import (
    BestNextValue,
    ExpectedNextValue,
    Monitor,
    NextStateValue,
    Sampler,
)
from sterling.policies.exploration import Behavior, EpsilonGreedyChoice, SoftmaxChoice
from sterling.policies.schedules import Rate, rate_of

_NO_RATE = rate_of(0.0, 0, 0, np.zeros(2, np.int64))


@dataclass
class Watched:
    """The parts of a rule that its diagnostics are about. They are noted as they are made."""

    values: Values | NetworkValues | None = None
    by_action: bool = False
    step_size: Rate | None = None
    policy: Behavior | None = None
    """The policy whose action values are learned, unless that is the greedy one."""
    exploration: Rate | None = None
    exploration_name: str | None = None

    def note_values(self, values: Values | NetworkValues, *, by_action: bool) -> None:
        """The first values that an agent makes are its own. Later ones serve those."""
        if self.values is not None:
            return
        self.values = values
        self.by_action = by_action
        rate = values.step_size if isinstance(values, Values) else values.network.step_size
        self.step_size = rate if rate.start > 0 else None  # At 0, the rule sets the values itself.

    def note_exploration(self, behavior: Behavior) -> None:
        if isinstance(behavior, EpsilonGreedyChoice):
            self.exploration = behavior.epsilon
            self.exploration_name = "epsilon"
        elif isinstance(behavior, SoftmaxChoice):
            self.exploration = behavior.temperature
            self.exploration_name = "temperature"

    def monitor(
        self, clock: Integers, gain: Floats, columns: dict[str, Diagnostic]
    ) -> Monitor | None:
        """None if the agent has made no values. The monitor's `columns` join the agent's own."""
        if self.values is None:
            return None
        clock = frozen(clock)
        names = "value_loss", "value", self.step_size and "step_size", self.exploration_name
        sums = new_sums(len(names))
        for column, name in enumerate(names):
            if name is not None:  # A name that the agent reports under stays the agent's.
                columns.setdefault(name, Diagnostic(clock, sums[:, column]))
        return Monitor(
            sampler=Sampler(clock, np.zeros(2, np.int64)),
            # What the rule has read from `at` must not be overwritten.
            values=self.values._replace(scratch=np.zeros_like(self.values.scratch)),
            by_action=self.by_action,
            next_value=self._next_value(),
            gain=gain,
            step_size=self.step_size or _NO_RATE,
            exploration=self.exploration or _NO_RATE,
            scratch_sums=sums,
        )

    def _next_value(self) -> NextStateValue | BestNextValue | ExpectedNextValue:
        if not self.by_action:
            return NextStateValue(0)
        return BestNextValue(0) if self.policy is None else ExpectedNextValue(self.policy)
