"""The steps that a fitted table has seen, from which it draws rewards as they were logged."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from sterling.arrays import Integers, stable_sort
from sterling.models.log_data import LogRows


class LoggedSteps:
    """The rows of a log with finite states and actions, and those that were added later."""

    def __init__(self, rows: LogRows, action_count: int) -> None:
        self._rows = rows._replace(probability=None)
        self._action_count = action_count
        self._added: dict[int, list[LogRows]] = {}

    def add(self, row: LogRows) -> None:
        pair = int(row.state[0] * self._action_count + row.action[0])
        self._added.setdefault(pair, []).append(row)

    def rows(self) -> LogRows:
        """All the steps, in no particular order."""
        parts = [self._rows, *(row for rows in self._added.values() for row in rows)]
        if len(parts) == 1:
            return self._rows
        columns = zip(*parts, strict=True)
        return LogRows._make(None if one[0] is None else np.concatenate(one) for one in columns)

    @cached_property
    def _by_pair(self) -> tuple[Integers, Integers]:
        return stable_sort(self._rows.state * self._action_count + self._rows.action)

    def draw(self, state: int, action: int, rng: Generator) -> LogRows:
        """One of the steps of a state and action, each with the same probability."""
        pair = state * self._action_count + action
        pairs, row_numbers = self._by_pair
        first, stop = np.searchsorted(pairs, [pair, pair + 1])
        added = self._added.get(pair, [])
        place = int(rng.integers(first, stop + len(added)))
        if place >= stop:
            return added[place - stop]
        return self._rows.at(row_numbers[place : place + 1])
