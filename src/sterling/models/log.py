"""A log of past decisions."""

import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Array, Flags, Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.table import DataTable, check_renames, table_of_frame
from sterling.spaces import Labels, Space
from sterling.text import listing, plural, summary


class LogRows(NamedTuple):
    """A row for each step, in order within each episode. Costs are negative rewards."""

    state: Array
    action: Array
    reward: Floats
    next_state: Array
    terminated: Flags
    followed: Flags
    """Whether what came next is known: a next state, or termination."""
    probability: Floats | None

    def at(self, rows: Any) -> "LogRows":
        return LogRows._make(None if column is None else column[rows] for column in self)


class Log(Tabular):
    """Make one from a frame, with `read_log` or with `collect`.

    `columns` maps roles to headings. `ends` is "terminated" or "truncated", for episodes with no
    flags. `continuous` says whether the state's columns are features rather than labels.
    """

    states: Space
    actions: Space
    rows: LogRows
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

        if not isinstance(frame, DataTable):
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
        try:
            chosen = np.atleast_1d(np.arange(self.episodes)[episodes])
        except (IndexError, TypeError):
            chosen = np.zeros(0, np.int64)
        if chosen.ndim != 1 or not len(chosen):
            raise SterlingError(
                f"select needs positions of episodes, from 0 to {self.episodes - 1}, not "
                f"{episodes!r:.80}."
            )
        kept, offsets = members(self.offsets, chosen)
        return self._with(rows=self.rows.at(kept), offsets=offsets)

    def _only(self, kept: Flags) -> Self:
        if not kept.any():
            raise SterlingError(f"Too few rows of {self.name} say what followed them.")
        lengths = np.bincount(self.episode[kept])
        return self._with(rows=self.rows.at(kept), offsets=offsets_of(lengths[lengths > 0]))

    def followed(self) -> Self:
        """Without the last row of each episode that was cut off before what followed was logged.

        Those rows all went on, so the rest would end too often. Rows that did end are therefore
        left out at the rate of the others of their step, state and action.
        """
        rows = self.rows
        if rows.followed.all():
            return self
        step = np.arange(len(self)) - self.offsets[self.episode]
        lost, going = ~rows.followed, ~rows.terminated
        rate = (np.bincount(step, lost) / np.maximum(np.bincount(step, going), 1))[step]
        if isinstance(self.states, Labels) and isinstance(self.actions, Labels):
            pair = rows.state * len(self.actions) + rows.action
            cell = np.unique(pair * len(self) + step, return_inverse=True)[1]
            rate = (np.bincount(cell, lost)[cell] + rate) / (np.bincount(cell, going)[cell] + 1)
        spared = np.random.default_rng(0).random(len(self)) >= rate
        return self._only(rows.followed & (going | spared))

    def explored(self) -> Self:
        """Without the steps that lead to a labeled state in which no action was ever logged."""
        log = self.followed()
        if not isinstance(log.states, Labels):
            return log
        kept = explored(log.rows.state, log.rows.next_state, log.rows.terminated, len(log.states))
        return log if kept.all() else log._only(kept)

    def with_actions(self, actions: Labels, taken: Integers) -> Self:
        return self._with(actions=actions, rows=self.rows._replace(action=taken, probability=None))

    def in_pieces(self, count: int) -> Self:
        """With its episodes cut at about so many more places, evenly."""
        cuts = np.linspace(0, len(self), count + 1).astype(INDEX)
        return self._with(offsets=np.union1d(self.offsets, cuts))

    def counts(self) -> Integers:
        """The rows of each state and action, where both are labels."""
        shape = len(self.states), len(self.actions)  # type: ignore[arg-type]
        checks.fits_in_memory(f"A table of shape {shape}", 40 * shape[0] * shape[1], "Merge some.")
        return np.bincount(
            self.rows.state * shape[1] + self.rows.action, minlength=shape[0] * shape[1]
        ).reshape(shape)

    def in_terms_of(self, states: Space, actions: Space) -> Self:
        """The same steps, numbered by other spaces that hold all of this log's labels."""
        rows = self.rows
        state, after = (
            renumbered("state", self.states, states, column, known)
            for column, known in [(rows.state, True), (rows.next_state, ~rows.terminated)]
        )
        action = renumbered("action", self.actions, actions, rows.action, True)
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
            **{heading: _blank(column, ~rows.followed) for heading, column in after.items()},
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


def explored(state: Integers, after: Integers, terminated: Flags, size: int) -> Flags:
    """The steps that do not lead to a state with no steps, which would pass for one worth 0."""
    kept = np.ones(len(state), bool)
    while (lost := kept & ~terminated & (np.bincount(state, kept, size) == 0)[after]).any():
        kept &= ~lost
    if not kept.any():
        raise SterlingError("No episode of the log ends, or comes back to a state that it shows.")
    return kept


def check_log(log: Any, what: str) -> None:
    if not isinstance(log, Log):
        raise SterlingError(f"{what} takes a Log, from read_log, Log or collect, not {log!r:.80}.")


def _spelled(space: Space, role: str, column: Array, prefix: str = "") -> dict[str, Array]:
    if not isinstance(space, Labels):
        return {f"{prefix}{role}_{i}": column[:, i] for i in range(space.size)}
    return space.columns(column, prefix) if role == "state" else {role: space.take(column)}


def _blank(column: Array, where: Flags) -> Array:
    return np.where(where, None, column) if where.any() else column  # type: ignore[call-overload]


def renumbered(kind: str, own: Space, other: Space, column: Array, needed: Any) -> Array:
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
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a table with one row per step.

    Parameters
    ----------
    path
        The file, whose ending names its format.
    columns, ends, continuous
        As for `Log`. For a table with no header, `columns` gives positions, from 0.
    sheet, decimal, encoding
        As for `read_model`.
    """
    from sterling.formats.tables import read_table
    from sterling.models.log_table import ROLES

    table = read_table(path, check_renames(columns, ROLES), encoding, sheet=sheet, decimal=decimal)
    return Log(table, ends=ends, continuous=continuous)
