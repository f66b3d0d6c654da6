"""The arrays that a log holds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.spaces import Space


class LogRows(NamedTuple):
    """A row for each step, in order within each episode.

    A state or an action is its position among the labels, or else a row of numbers.
    """

    state: Array
    action: Array
    reward: Floats
    """Costs are negative rewards."""
    next_state: Array
    terminated: Flags
    followed: Flags
    """Whether what came next is known: a next state, or termination."""
    probability: Floats | None
    """The probability that the behavior policy gave to the action, if it was logged."""

    def at(self, rows: slice | Integers | Flags) -> "LogRows":
        """Some of the rows."""
        return LogRows._make(None if column is None else column[rows] for column in self)


class LogOrigin(NamedTuple):
    """How a log was made, in phrases that stay true of any part of it."""

    episodes: str = "as given"
    order: str = "as given"
    endings: str = "as given"
    states: str = ""
    """Why the states are labels or covariates, if there is more to say than that they are."""
    columns: str | None = None
    """The headings that were taken for roles."""


class LogData(NamedTuple):
    """All that a `Log` holds. Its docstring describes the fields."""

    states: Space
    actions: Space
    rows: LogRows
    offsets: Integers
    sign: float
    name: str
    notes: Mapping[str, object]
    origin: LogOrigin


def explored_steps(
    state: Integers, next_state: Integers, terminated: Flags, state_count: int
) -> Flags:
    """The steps that do not lead to a state with no steps, which would pass for one worth 0.

    Dropping a step may leave another state with none, so this repeats until nothing changes.
    """
    kept = np.ones(len(state), bool)
    while True:
        has_no_steps = np.bincount(state, kept, state_count) == 0
        dropped = kept & ~terminated & has_no_steps[next_state]
        if not dropped.any():
            break
        kept &= ~dropped
    if not kept.any():
        raise SterlingError(
            "No episode of the log ends, or comes back to a state that it shows. If its episodes "
            "did end, read it with ends='terminated' (--ends)."
        )
    return kept
