"""How the rows of a log's table form episodes: their order, their ends and their next states."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable
from sterling.models.log_roles import LogColumns, refuse_cells
from sterling.spaces.columns import read_labels

_AS_GIVEN = slice(None)
"""The order of rows that are in order already. Unlike an array of positions, it copies nothing."""


class Episodes(NamedTuple):
    """The rows of a table, episode by episode."""

    order: slice | Integers
    """What to index a column with to put it in order."""
    is_last: Flags
    """Whether each row, in that order, is the last of its episode."""

    def table_row(self, position: int) -> int:
        """The row of the table that comes at a position in the order."""
        return int(position if isinstance(self.order, slice) else self.order[position])


class EndFlags(NamedTuple):
    """The columns that flag the ends of episodes. One that the table lacks is None."""

    terminated: Flags | None
    truncated: Flags | None
    done: Flags | None

    @classmethod
    def read(cls, table: DataTable, columns: LogColumns) -> "EndFlags":
        roles = [columns.terminated, columns.truncated, columns.done]
        return cls._make(cells.flags(table, role[0]) if role else None for role in roles)

    def at(self, rows: slice | Integers) -> "EndFlags":
        return EndFlags._make(None if column is None else column[rows] for column in self)

    def any(self, row_count: int) -> Flags:
        """Whether each row has any of the flags."""
        flagged = np.zeros(row_count, bool)
        for column in self:
            if column is not None:
                flagged |= column
        return flagged


def find_episodes(
    table: DataTable, columns: LogColumns, flagged: Flags, state: Array, next_state: Array | None
) -> Episodes:
    """Put the rows in order, and find where episodes end. `flagged` marks the flagged ends."""
    times = _read_times(table, columns.step[0]) if columns.step else None
    if columns.episode:
        return _episodes_by_label(table, columns, times)
    if columns.link_rows:
        return _episodes_by_breaks(table, columns, times, flagged, state, next_state)
    return Episodes(_AS_GIVEN, np.ones(len(table), bool))


def _episodes_by_label(table: DataTable, columns: LogColumns, times: Array | None) -> Episodes:
    """From a column that names each row's episode."""
    _, [labeled] = read_labels(table, columns.episode)
    episode = np.asarray(labeled)
    is_last = np.append(episode[1:] != episode[:-1], True)
    are_together = is_last.sum() == episode.max() + 1
    if are_together and (times is None or (is_last[:-1] | (times[1:] > times[:-1])).all()):
        return Episodes(_AS_GIVEN, is_last)

    order = np.lexsort([episode] if times is None else [times, episode])
    is_last = np.append(np.diff(episode[order]) != 0, True)
    if times is not None:
        repeats = np.flatnonzero(~is_last[:-1] & (np.diff(times[order]) == 0))
        if len(repeats):
            first, second = order[repeats[0] : repeats[0] + 2].tolist()
            fault = f"as it is at {table.locate(first)} of the same episode. Remove one of them"
            raise cells.bad_cell(table, columns.step[0], second, fault)
    return Episodes(order, is_last)


def _episodes_by_breaks(
    table: DataTable,
    columns: LogColumns,
    times: Array | None,
    flagged: Flags,
    state: Array,
    next_state: Array | None,
) -> Episodes:
    """An episode ends at a flag, where the next row does not follow on, or where time restarts.

    Times that are all different are those of one clock, and put the rows in order.
    """
    restarts = times is not None and len(np.unique(times)) < len(times)
    order = _AS_GIVEN if times is None or restarts else np.argsort(times)
    is_last = flagged[order].copy()
    if next_state is not None:
        is_last[:-1] |= _differ(next_state[order][:-1], state[order][1:])
    if times is not None and restarts:
        # Episodes of one step all have the first time, so only a later time cannot come twice.
        repeated = np.append(False, ~is_last[:-1] & (times[1:] == times[:-1]))
        fault = "as in the row before. Remove one of them"
        refuse_cells(table, repeated & (times > times.min()), columns.step[0], fault)
        is_last[:-1] |= times[1:] <= times[:-1]
    is_last[-1] = True
    return Episodes(order, is_last)


def _read_times(table: DataTable, column: int) -> Array:
    """Numbers that are in the order of a column of numbers, or of ISO dates and times."""
    import pandas as pd

    given = table.columns[column]
    if isinstance(given, np.ndarray) and given.dtype.kind in "Mm":
        times = pd.Series(given)
    elif (integers := cells.integers(table, column)) is not None:
        return integers
    else:
        try:
            times = pd.Series(read_numbers(table, [column])[0])
        except SterlingError:
            times = pd.to_datetime(pd.Series(given), format="ISO8601", errors="coerce", utc=True)
    fault = "which is neither a number nor a time written like 2024-03-31 14:05"
    refuse_cells(table, times.isna().to_numpy(), column, fault)
    return times.rank(method="dense").to_numpy()


def terminated_rows(
    table: DataTable, columns: LogColumns, flags: EndFlags, is_last: Flags, ends: str | None
) -> Flags:
    """Whether each row, in order, ends its episode for good. `ends` decides where no flag does."""
    if flags.terminated is not None:
        if ends != "terminated":
            return flags.terminated
        not_truncated = is_last if flags.truncated is None else is_last & ~flags.truncated
        return flags.terminated | not_truncated

    ended = is_last if flags.done is None else flags.done
    never = np.zeros_like(is_last)
    if flags.truncated is not None:
        return never if ends == "truncated" else ended & ~flags.truncated
    if ends is not None:
        return ended if ends == "terminated" else never
    if not columns.next_state and is_last.all():
        return is_last  # This is a bandit's log.
    if columns.episode or columns.done:
        raise SterlingError(
            f"{table.name} does not say whether its episodes ended for good, or were only cut off. "
            "Give ends='terminated' or ends='truncated' (--ends), or add a terminated column."
        )
    return never


def check_ends_come_last(table: DataTable, episodes: Episodes, flagged: Flags) -> None:
    """Refuse an episode that has rows after one that flags its end. `flagged` is in order."""
    early = np.flatnonzero(flagged & ~episodes.is_last)
    if len(early):
        raise SterlingError(
            f"{table.place(episodes.table_row(early[0]))}: the episode ends here, but it has later "
            "rows. Give them an episode of their own."
        )


def next_states(
    table: DataTable, episodes: Episodes, state: Array, logged: Array | None
) -> tuple[Array, Flags]:
    """Each row's next state, and whether it is known. If it is not, it is the row's own state.

    `state` is in order, and so are the `logged` next states, which must agree with it.
    """
    is_last = episodes.is_last
    following = np.roll(state, -1, axis=0)
    following[is_last] = state[is_last]
    if logged is None:
        return following, ~is_last

    is_logged = logged >= 0 if logged.ndim == 1 else np.isfinite(logged).all(axis=1)
    conflicts = np.flatnonzero(is_logged & ~is_last & _differ(logged, following))
    if len(conflicts):
        row = episodes.table_row(conflicts[0])
        next_row = episodes.table_row(conflicts[0] + 1)
        raise SterlingError(
            f"{table.place(row)}: the next state is not the state of the episode's following "
            f"row, at {table.locate(next_row)}. Correct it, or add the missing rows."
        )
    last_logged = is_last & is_logged
    following[last_logged] = logged[last_logged]
    return following, is_logged | ~is_last


def _differ(one: Array, other: Array) -> Flags:
    """Whether two columns of states differ in each row. Features may differ by rounding."""
    if one.ndim == 1:
        return one != other
    return np.asarray(~np.isclose(one, other, rtol=1e-5, atol=1e-9).all(axis=1))
