"""A table from a file or a frame, whose columns are found by role and whose rows have places."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from sterling.arrays import Array, Flags, Integers
from sterling.errors import SterlingError, unknown
from sterling.text import listing

Label: TypeAlias = Hashable
"""A user's name for a state or an action: text, a number, a tuple or the like."""

ALIASES = {
    "state": ("s", "from", "from_state", "state_from", "idstatefrom", "current_state", "source"),
    "action": ("a", "idaction", "act", "decision"),
    "next_state": (
        "sp", "s'", "s2", "s_next", "next_s", "s_prime", "state'", "to", "to_state",
        "state_to", "idstateto", "next", "new_state", "successor",
    ),
    "probability": ("p", "prob", "pr", "proba", "transition_probability"),
    "reward": ("r", "rewards", "payoff"),
    "cost": ("c", "costs"),
    "terminated": ("terminal", "done"),
    "step": (),
}  # fmt: skip
"""The other headings by which the column of each role is known."""

Columns: TypeAlias = Mapping[str, Array]
"""A table that is to be written."""


class Described(dict[str, Array]):
    """The columns of a result, with what a reader of the file must know to make sense of them."""

    def __init__(
        self, columns: Columns, essentials: Mapping[str, object], details: Mapping[str, object]
    ) -> None:
        super().__init__(columns)
        self.essentials = {name: fact for name, fact in essentials.items() if fact is not None}
        """Short values, such as the discount, which every format holds."""
        self.details = {name: fact for name, fact in details.items() if fact is not None}
        """The rest of the result's summary, for the formats that have room for it."""

    def facts(self) -> dict[str, object]:
        """All of them, each once."""
        named = set(map(simplified, self.essentials))
        others = {
            name: fact for name, fact in self.details.items() if simplified(name) not in named
        }
        return self.essentials | others


Renames: TypeAlias = Mapping[str, Any]
"""The user's `columns=`: from a role to the headings, or the positions, of its columns."""

_WIDE_ROLES = ("state", "next_state", "action", "episode")
"""The roles that may span several columns."""

_SAMPLED_RUNS = 10
_RUN_LENGTH = 1_000
"""A sample of a table is so many runs of so many rows. The numbers are ours."""


def simplified(heading: object) -> str:
    """A heading without its letter case, spaces and separators."""
    return re.sub(r"[\s_.\-\"]", "", unicodedata.normalize("NFKC", str(heading)).casefold())


_NUMERIC = re.compile(r"\s*[+\-−]?([.,]?\d[\d.,'/ ]*([eE][+-]?\d+)?%?|[Ii]nf)\s*")


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number in anybody's notation."""
    return _NUMERIC.fullmatch(cell) is not None


_KNOWN = {simplified(name) for role, others in ALIASES.items() for name in (role, *others)}


def known_headings(renames: Renames) -> set[str]:
    """The simplified headings that name a role, by default or in `columns=`."""
    return _KNOWN | {simplified(name) for name in _all_named(renames) if not _is_position(name)}


def by_position(renames: Renames) -> bool:
    """Whether `columns=` gives only positions, as it does for a table with no header."""
    return bool(renames) and all(map(_is_position, _all_named(renames)))


def _is_position(name: object) -> TypeGuard[int]:
    return isinstance(name, int | np.integer) and not isinstance(name, bool)


def _all_named(renames: Renames) -> list[object]:
    return [name for names in renames.values() for name in _as_list(names)]


def _as_list(headings: object) -> list[object]:
    return list(headings) if isinstance(headings, list | tuple) else [headings]


def check_renames(renames: object, roles: Iterable[str]) -> Renames:
    if renames is None:
        return {}
    if not isinstance(renames, Mapping):
        raise SterlingError("columns must map roles to headings, as in {'state': 'stock'}.")
    for role, headings in renames.items():
        if role not in roles:
            raise unknown("column role", role, roles)
        count = len(_as_list(headings))
        if count > 1 and role not in _WIDE_ROLES:
            raise SterlingError(f"columns must name one heading for the {role}, not {count}.")
    return renames


@dataclass(frozen=True)
class DataTable:
    """The cells of a file or a frame, before they are read as labels, numbers or flags."""

    name: str
    headings: list[str]
    columns: list[Any]
    """Each is a NumPy array or, where `is_text`, an Arrow array of the text that a file held."""
    locate: Callable[[int], str]
    """Where a row stands, such as "line 12"."""
    renames: Renames
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=lambda: ALIASES)
    notes: Mapping[str, str] = field(default_factory=dict)
    """What was found out in reading the file, such as its sheet, for summaries."""
    title: Sequence[str] = ()
    """The row right above the table. A header that lacks some headings is taken for a title."""
    decimal: str | None = None
    """The decimal mark, if the user named it."""
    may_group_digits: bool = False
    """Whether the file's kind leaves it open that 2.400 is two thousand four hundred."""
    stored_numbers: list[Flags] | None = None
    """In a workbook, each column's cells that are numbers rather than text."""
    reread: "Callable[[], DataTable] | None" = None
    """Reads the file again, with what was taken for its header as the first row."""
    advice_on_blanks: str = "Fill it in, or remove the row"
    """What an error says to do about a blank cell that needs a value."""

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def place(self, row: int) -> str:
        """The file and the line of a row, for an error message."""
        return f"{self.name}, {self.locate(int(row))}"

    def find(self, role: str) -> list[int]:
        """The columns that play a role: none, one, or several that `columns=` names."""
        if role in self.renames:
            return [self._named(heading) for heading in _as_list(self.renames[role])]
        taken = set(map(self._named, _all_named(self.renames)))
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
        raise self.lacking(role)

    def lacking(self, role: str) -> SterlingError:
        """The error for a role that no column plays."""
        advice = f"Add it, or name it with columns={{{role!r}: HEADING}} (--column {role}=HEADING)."
        if role == "reward":
            advice += " For costs, the role is 'cost'."
        if self.starts_with_data() and role not in ("reward", "action"):
            advice = (
                "If it has no header, give the position of each column, from 0, as in "
                "columns={'state': 0, 'action': 1, ...} (--column state=0 --column action=1 ...)."
            )
        return SterlingError(
            f"{self.name} has no {role!r} column; its columns are {listing(self.headings, 12)}. "
            f"{advice}"
        )

    def named_headings(self, role: str) -> list[str]:
        """The headings that `columns=` gives for a role, whether or not this table has them."""
        return [
            self.headings[name] if _is_position(name) and name < len(self.headings) else str(name)
            for name in _as_list(self.renames.get(role, []))
        ]

    def starts_with_data(self) -> bool:
        """Whether a number stands among the headings, as it does where a table has no header."""
        return any(map(looks_numeric, self.headings))

    def without_header(self) -> "DataTable | None":
        """The same file as a table with no header. None for a format that always has one."""
        if self.reread is None:
            return None
        return replace(self.reread().head(len(self) + 1), decimal=self.decimal, notes=self.notes)

    def head(self, rows: int) -> "DataTable":
        """The first rows."""
        columns = [cells[:rows] for cells in self.columns]
        stored = self.stored_numbers
        if stored is not None:
            stored = [flags[:rows] for flags in stored]
        return replace(self, columns=columns, stored_numbers=stored)

    def only(self, column: int) -> "DataTable":
        """A table of one of the columns."""
        stored = None if self.stored_numbers is None else [self.stored_numbers[column]]
        headings = [self.headings[column]]
        return replace(
            self, headings=headings, columns=[self.columns[column]], stored_numbers=stored
        )

    def take(self, rows: Integers) -> "DataTable":
        """Some of the rows, which no longer know their places."""
        columns = [
            cells.take(rows) if self.is_text(column) else cells[rows]
            for column, cells in enumerate(self.columns)
        ]
        stored = self.stored_numbers
        if stored is not None:
            stored = [flags[rows] for flags in stored]
        return replace(self, columns=columns, stored_numbers=stored)

    def sample(self) -> "DataTable":
        """Runs of rows from all over a long table, which no longer know their places."""
        if len(self) <= _SAMPLED_RUNS * _RUN_LENGTH:
            return self
        import pyarrow as pa

        starts = np.linspace(0, len(self) - _RUN_LENGTH, _SAMPLED_RUNS).astype(int).tolist()

        def runs_of(cells: Any) -> Any:
            runs = [cells[start : start + _RUN_LENGTH] for start in starts]
            if isinstance(cells, np.ndarray):
                return np.concatenate(runs)
            chunks = [chunk for run in runs for chunk in run.chunks]
            return pa.chunked_array([pa.concat_arrays(chunks)])

        stored = None if self.stored_numbers is None else list(map(runs_of, self.stored_numbers))
        return replace(self, columns=list(map(runs_of, self.columns)), stored_numbers=stored)

    def is_text(self, column: int) -> bool:
        """Whether a column is the text that a file held, rather than typed values."""
        return not isinstance(self.columns[column], np.ndarray)

    def describe(self, roles: Mapping[str, list[int]], unused: list[int]) -> dict[str, str]:
        """How the table was read: its notes, the headings taken for roles, and what is left."""
        notes = dict(self.notes)
        renamed = []
        for role, columns in roles.items():
            headings = [self.headings[column] for column in columns]
            if headings and list(map(simplified, headings)) != [simplified(role)]:
                renamed.append(f"{role} = {' and '.join(map(repr, headings))}")
        if renamed:
            notes["columns"] = ", ".join(renamed)
        if unused:
            names = [self.headings[column] or f"column {column}" for column in unused]
            notes["unused columns"] = listing(names, 12)
        return notes

    def has(self, headings: object) -> bool:
        """Whether the table has this heading, or each of these."""
        return all(self._matching([heading]) for heading in _as_list(headings))

    def require_rows(self) -> None:
        if not len(self):
            raise SterlingError(f"{self.name} has a header but no rows.")

    def _matching(self, names: Iterable[object]) -> list[int]:
        wanted = set(map(simplified, names))
        return [i for i, heading in enumerate(self.headings) if simplified(heading) in wanted]

    def _named(self, heading: object) -> int:
        exact = [i for i, name in enumerate(self.headings) if name == str(heading)]
        if _is_position(heading) and not exact and 0 <= heading < len(self.headings):
            return int(heading)
        found = exact or self._matching([heading])
        if len(found) != 1:
            raise SterlingError(
                f"{self.name} has {len(found) or 'no'} columns named {heading!r}; its columns "
                f"are {listing(self.headings, 12)}."
            )
        return found[0]


def table_of_frame(frame: Any, renames: Renames, name: str = "the table") -> DataTable:
    """A pandas frame, or anything that makes one, such as a list of dicts."""
    import pandas as pd

    try:
        is_polars = hasattr(frame, "get_columns")
        frame = pd.DataFrame(frame.to_dict() if is_polars else frame)
    except (TypeError, ValueError) as error:
        raise SterlingError(f"{name} must be a DataFrame or a dict of columns: {error}") from error
    if any(level is not None for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [np.asarray(column) for _, column in frame.items()]
    headings = list(map(str, frame.columns))
    index = frame.index
    return DataTable(name, headings, columns, lambda row: f"row {index[row]}", renames)
