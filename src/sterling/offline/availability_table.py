"""A table that lists the available actions: a row for each, with any of the state's columns."""

import os
from typing import NamedTuple, Self

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.formats.table import DataTable, simplified, table_of_frame
from sterling.spaces import Covariates, Labels
from sterling.spaces.covariates import named_values
from sterling.spaces.spelling import check_no_slip
from sterling.text import listing

_OF_A_MODEL = ("next_state", "probability", "reward", "cost", "terminated")
"""A model's table lists its available actions too, and has these roles besides."""


class AvailabilityTable(NamedTuple):
    """A state that the table does not list has all the actions."""

    names: tuple[str, ...]
    """The covariates that decide."""
    flags: dict[tuple[str, ...], Flags]
    """By the text of their values."""
    action_count: int

    @classmethod
    def read(cls, given: object, names: tuple[str, ...], actions: Labels) -> Self:
        """From a path or a frame. `names` are those of the state's columns."""
        from sterling.formats import cells
        from sterling.formats.tables import read_table

        if isinstance(given, str | os.PathLike):
            table = read_table(given, {})
        else:
            table = table_of_frame(given, {}, "available")
        table.require_rows()
        [action_column] = table.require("action")
        columns = _state_columns(table, names)
        flag_columns = [i for i, h in enumerate(table.headings) if simplified(h) == "available"]
        _check_all_used(table, [action_column, *columns.values(), *flag_columns])

        def values(column: int) -> list[object]:
            [codes], labels = cells.labels(table, [column])
            return [labels[code] for code in codes]

        action = actions.match(Labels(values(action_column)))
        check_no_slip("available", set(values(action_column)), actions)
        if (action < 0).all():
            raise SterlingError(f"No action of available is one of the log's: {actions}.")
        is_on = cells.flags(table, flag_columns[0]) if flag_columns else np.ones(len(table), bool)
        keys = list(zip(*(map(_text, values(c)) for c in columns.values()), strict=True))
        flags: dict[tuple[str, ...], Flags] = {}
        for row, key in enumerate(keys or [()] * len(table)):
            own = flags.setdefault(key, np.zeros(len(actions), bool))
            if action[row] >= 0 and is_on[row]:
                own[action[row]] = True
        return cls(tuple(columns), flags, len(actions))

    def _key(self, state: object) -> tuple[str, ...]:
        values = named_values(state)
        return tuple(_text(values[name]) for name in self.names)

    def of_record(self, state: object) -> Flags:
        return self.flags.get(self._key(state), np.ones(self.action_count, bool))

    def check_concerns(self, states: Covariates, flat: Floats) -> None:
        logged = {self._key(states.decode(row)) for row in flat}
        for i in range(len(self.names)):
            check_no_slip("available", {key[i] for key in self.flags}, {key[i] for key in logged})
        if logged.isdisjoint(self.flags):
            raise SterlingError("No row of available is about one of the log's states.")

    def of_states(self, states: Covariates, flat: Floats) -> Flags:
        """Shaped (states, actions)."""
        self.check_concerns(states, flat)
        return np.array([self.of_record(states.decode(row)) for row in flat])


def _text(value: object) -> str:
    """1, 1.0 and "1" are alike, as they are once they are in a file."""
    if isinstance(value, str) and value in ("TRUE", "FALSE"):
        return value.capitalize()
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if isinstance(value, float) and is_whole else value)


def _state_columns(table: DataTable, names: tuple[str, ...]) -> dict[str, int]:
    headings = list(map(simplified, table.headings))
    found = {
        name: headings.index(heading)
        for name in names
        for heading in (simplified(name), simplified(f"state_{name}"))
        if heading in headings
    }
    if not found and len(names) == 1 and table.find("state"):
        return {names[0]: table.find("state")[0]}
    return found


def _check_all_used(table: DataTable, used: list[int]) -> None:
    from sterling.formats import cells

    used = used + [column for role in _OF_A_MODEL for column in table.find(role)]
    is_model = any(simplified(heading).startswith("next") for heading in table.headings)
    if is_model or table.find("next_state"):
        return
    others = [i for i in range(len(table.headings)) if i not in used]
    if unused := [table.headings[i] for i in others if not cells.is_empty(table, i)]:
        raise SterlingError(
            f"{table.name} has the columns {listing(unused)}, which are none of the state's. "
            "It takes `action`, any of the state's columns, and optionally a flag `available`."
        )
