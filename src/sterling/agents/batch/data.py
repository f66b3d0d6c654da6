"""A log's steps as a data set for regression."""

from typing import NamedTuple, Protocol

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.models.from_log import outcomes_of
from sterling.simulators.replayed import LogSource
from sterling.spaces import Labels


class Dataset(Protocol):
    """What fitted Q iteration needs of its data. `LoggedSteps` describes the fields."""

    @property
    def state(self) -> Array: ...

    @property
    def action(self) -> Integers: ...

    @property
    def reward(self) -> Floats: ...

    @property
    def discount(self) -> Floats: ...

    @property
    def next_state(self) -> Array: ...

    @property
    def times(self) -> Floats: ...

    def targets(self, next_q: Floats, /) -> Floats:
        """The regression's targets, given a row of action values for each next state."""


class LoggedSteps(NamedTuple):
    """A log's steps. Among finite states, steps that differ only in their rewards are merged."""

    state: Array
    action: Integers
    reward: Floats
    """The mean over the steps that were merged."""
    discount: Floats
    """0 where the episode terminated, and γ elsewhere."""
    next_state: Array
    next_available: Flags
    """For each step, the actions that the log shows in S′."""
    times: Floats
    """How many steps were merged into each one."""

    @classmethod
    def of(cls, source: LogSource, discount: float) -> "LoggedSteps":
        rows = source.log.rows
        shown = source.available()
        width = shown.shape[1]
        if not isinstance(source.states, Labels):
            return cls(
                state=rows.state,
                action=rows.action,
                reward=rows.reward,
                discount=np.where(rows.terminated, 0.0, discount),
                next_state=rows.next_state,
                next_available=np.broadcast_to(shown, (len(rows.reward), width)),
                times=np.ones(len(rows.reward)),
            )
        outcome, pair, next_state, terminated = outcomes_of(rows, *shown.shape)
        times = np.bincount(outcome).astype(float)
        state, action = np.divmod(pair, width)
        return cls(
            state=state,
            action=action,
            reward=np.bincount(outcome, rows.reward) / times,
            discount=np.where(terminated, 0.0, discount),
            next_state=next_state,
            next_available=shown[next_state],
            times=times,
        )

    def greedy_actions(self, next_q: Floats) -> Integers:
        """argmax_a Q(S′, a), over the actions that the log shows."""
        return np.where(self.next_available, next_q, -np.inf).argmax(axis=1)

    def targets(self, next_q: Floats) -> Floats:
        """R + γ max_a Q(S′, a)"""
        best = next_q[np.arange(len(next_q)), self.greedy_actions(next_q)]
        return self.reward + self.discount * best
