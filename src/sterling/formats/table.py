"""A table from a file or a frame, whose columns are found by role and whose rows have places."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError, unknown
from sterling.text import listing

ALIASES = {
    "state": ("s", "from", "from_state", "state_from", "idstatefrom", "current_state", "source"),
    "action": ("a", "idaction", "act", "decision"),
    "next_state": (
        *("sp", "s'", "s2", "s_next", "next_s", "s_prime", "state'", "to", "to_state"),
        *("state_to", "idstateto", "next", "new_state", "successor"),
    ),
    "probability": ("p", "prob", "pr", "proba", "transition_probability"),
    "reward": ("r", "rewards", "payoff"),
    "cost": ("c", "costs"),
    "terminated": ("terminal", "done"),
    "step": (),
}

Columns: TypeAlias = Mapping[str, Array]
"""A table that is to be written."""

Renames: TypeAlias = Mapping[str, Any]
"""The user's `columns=`: from a role to the heading, or headings, that play it."""


def simplified(heading: object) -> str:
    """A heading without its letter case, spaces and separators."""
    return re.sub(r"[\s_.\-\"]", "", unicodedata.normalize("NFKC", str(heading)).casefold())


_KNOWN = {simplified(name) for role, others in ALIASES.items() for name in (role, *others)}


def known_headings(renames: Renames) -> set[str]:
    return _KNOWN | {simplified(h) for headings in renames.values() for h in _as_list(headings)}


def _as_list(headings: Any) -> list[Any]:
    return list(headings) if isinstance(headings, list | tuple) else [headings]


def check_renames(renames: Any, roles: Iterable[str]) -> Renames:
    if renames is None:
        return {}
    if not isinstance(renames, Mapping):
        raise SterlingError("columns must map roles to headings, as in {'state': 'stock'}.")
    for role in renames:
        if role not in roles:
            raise unknown("column role", role, roles)
    return renames


@dataclass(frozen=True)
class Table:
    """Each column is a NumPy array, or an Arrow array of the text that a file held."""

    name: str
    headings: list[str]
    columns: list[Any]
    locate: Callable[[int], str]
    renames: Renames
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: ALIASES)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def place(self, row: int) -> str:
        return f"{self.name}, {self.locate(int(row))}"

    def find(self, role: str) -> list[int]:
        """The columns that play a role: none, one, or several that `columns=` names."""
        if role in self.renames:
            return [self._named(heading) for heading in _as_list(self.renames[role])]
        taken = {self._named(h) for other in self.renames.values() for h in _as_list(other)}
        for names in ([role], self.aliases[role]):
            found = [i for i in self._matching(names) if i not in taken]
            if len(found) > 1:
                raise SterlingError(
                    f"{self.name}: the columns {listing([self.headings[i] for i in found])} could "
                    f"each be the {role}. Rename one, or choose with columns={{{role!r}: ...}}."
                )
            if found:
                return found
        return []

    def require(self, role: str) -> list[int]:
        if found := self.find(role):
            return found
        raise SterlingError(
            f"{self.name} has no {role!r} column; its columns are {listing(self.headings, 12)}. "
            f"Add it, or name it with columns={{{role!r}: HEADING}} (--column {role}=HEADING)."
        )

    def require_rows(self) -> None:
        if not len(self):
            raise SterlingError(f"{self.name} has a header but no rows.")

    def _matching(self, names: Iterable[Any]) -> list[int]:
        wanted = set(map(simplified, names))
        return [i for i, heading in enumerate(self.headings) if simplified(heading) in wanted]

    def _named(self, heading: Any) -> int:
        exact = [i for i, name in enumerate(self.headings) if name == str(heading)]
        found = exact or self._matching([heading])
        if len(found) != 1:
            raise SterlingError(
                f"{self.name} has {len(found) or 'no'} columns named {heading!r}; its columns "
                f"are {listing(self.headings, 12)}."
            )
        return found[0]


def table_of_frame(frame: Any, renames: Renames, name: str = "the table") -> Table:
    """A pandas frame, or anything that makes one, such as a list of dicts."""
    import pandas as pd

    try:
        frame = pd.DataFrame(frame.to_dict() if hasattr(frame, "get_columns") else frame)
    except (TypeError, ValueError) as error:
        raise SterlingError(f"{name} must be a DataFrame or a dict of columns: {error}") from error
    if any(level is not None for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [np.asarray(column) for _, column in frame.items()]
    headings = list(map(str, frame.columns))
    return Table(name, headings, columns, lambda row: f"row {frame.index[row]}", renames)
