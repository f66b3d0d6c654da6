"""A log of past decisions."""

import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, members, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.table import Table, check_renames, table_of_frame
from sterling.spaces import Labels, Space
from sterling.text import listing, plural, summary


class Rows(NamedTuple):
    """A row for each step, in order within each episode. Costs are negative rewards."""

    state: Array
    action: Array
    reward: Floats
    next_state: Array
    terminated: Flags
    followed: Flags
    """Whether what came next is known: a next state, or termination."""
    probability: Floats | None

    def at(self, rows: Any) -> "Rows":
        return Rows._make(None if column is None else column[rows] for column in self)


class Log(Tabular):
    """Make one from a frame, with `read_log` or with `collect`.

    `columns` maps roles to headings. `ends` is "terminated" or "truncated", for episodes with no
    flags. `continuous` says whether the state's columns are features rather than labels.
    """

    states: Space
    actions: Space
    rows: Rows
    offsets: Integers
    """Episode i has the rows offsets[i]:offsets[i + 1]."""
    sign: float
    name: str
    notes: dict[str, object]

    def __init__(
        self,
        frame: Any,
        columns: Any = None,
        ends: str | None = None,
        *,
        continuous: bool | None = None,
    ) -> None:
        from sterling.models.log_table import ROLES, log_of_table

        if not isinstance(frame, Table):
            frame = table_of_frame(frame, check_renames(columns, ROLES), "the log")
        vars(self).update(log_of_table(frame, ends, continuous))

    @classmethod
    def of(cls, **fields: Any) -> Self:
        log = cls.__new__(cls)
        vars(log).update({"notes": {}} | fields)
        return log

    def _with(self, **changes: Any) -> Self:
        log = copy.copy(self)
        vars(log).pop("episode", None)
        vars(log).update(changes)
        return log

    def __len__(self) -> int:
        return len(self.rows.reward)

    @property
    def episodes(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Integers:
        return np.diff(self.offsets).astype(np.int64)

    @cached_property
    def episode(self) -> Integers:
        """Of each row."""
        return owners(self.offsets)

    @property
    def is_bandit(self) -> bool:
        return bool(self.rows.terminated.all())

    def discount(self, given: Any) -> float:
        if given is None and not self.is_bandit:
            raise SterlingError(
                f"{self.name} has episodes of several steps. Give discount= (--discount)."
            )
        return 1.0 if given is None else checks.discount(given)

    def select(self, episodes: Any) -> Self:
        """The log of some episodes, by their positions."""
        kept, offsets = members(self.offsets, np.arange(self.episodes)[episodes])
        return self._with(rows=self.rows.at(kept), offsets=offsets)

    def in_terms_of(self, states: Space, actions: Space) -> Self:
        """The same steps, numbered by other spaces that hold all of this log's labels."""
        rows = self.rows
        state, after = (
            _renumbered("state", self.states, states, column, known)
            for column, known in [(rows.state, True), (rows.next_state, ~rows.terminated)]
        )
        action = _renumbered("action", self.actions, actions, rows.action, True)
        rows = rows._replace(state=state, action=action, next_state=after)
        return self._with(states=states, actions=actions, rows=rows)

    def _columns(self) -> dict[str, Array]:
        rows, last = self.rows, np.zeros(len(self), bool)
        last[self.offsets[1:] - 1] = True
        after = _spelled(self.states, "state", rows.next_state, "next_")
        return {
            "episode": self.episode.astype(np.int64),
            "step": np.arange(len(self)) - self.offsets[self.episode],
            **_spelled(self.states, "state", rows.state),
            **_spelled(self.actions, "action", rows.action),
            "reward" if self.sign > 0 else "cost": self.sign * rows.reward + 0.0,
            **(after if rows.followed.all() else {}),
            "terminated": rows.terminated,
            "truncated": last & ~rows.terminated,
            **({} if rows.probability is None else {"probability": rows.probability}),
        }

    def __repr__(self) -> str:
        cut = self.episodes - int(self.rows.terminated.sum())
        facts = {
            "episodes": f"{self.episodes:,}" + f", of which {cut:,} were cut off" * (cut > 0),
            **{
                name: listing(space) if isinstance(space, Labels) else plural(space.size, "number")
                for name, space in [("states", self.states), ("actions", self.actions)]
            },
            "probabilities": "not logged" if self.rows.probability is None else "logged",
        }
        return summary(f"Log: {plural(len(self), 'step')} of {self.name}", facts | self.notes)


def _spelled(space: Space, role: str, column: Array, prefix: str = "") -> dict[str, Array]:
    if not isinstance(space, Labels):
        return {f"{prefix}{role}_{i}": column[:, i] for i in range(space.size)}
    return space.columns(column, prefix) if role == "state" else {role: space.take(column)}


def _renumbered(kind: str, own: Space, other: Space, column: Array, needed: Any) -> Array:
    if isinstance(own, Labels) and isinstance(other, Labels):
        positions = other.match(own)[column]
        for lacking in column[(positions < 0) & needed][:1]:
            raise SterlingError(
                f"The log has the {kind} {own[lacking]!r}, which is not in {other}."
            )
        return np.maximum(positions, 0)
    if isinstance(own, Labels) and not isinstance(other, Labels):
        column = checks.floats(f"The log's {kind}s", list(own)).reshape(len(own), -1)[column]
    if isinstance(other, Labels) or column.shape[1] != other.size:
        raise SterlingError(f"The log's {kind}s do not fit {other}.")
    return column


def read_log(
    path: PathLike,
    columns: Any = None,
    ends: str | None = None,
    *,
    continuous: bool | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a table with one row per step. The arguments are those of `Log`."""
    from sterling.formats.tables import read_table
    from sterling.models.log_table import ROLES

    table = read_table(path, check_renames(columns, ROLES), encoding)
    return Log(table, ends=ends, continuous=continuous)
