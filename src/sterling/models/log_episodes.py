"""How the rows of a log's table form episodes: their order and their next states."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Integers, stable_sort
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable
from sterling.models.log_gaps import count_gaps
from sterling.models.log_roles import LogColumns, refuse_cells
from sterling.models.log_states import LoggedStates
from sterling.spaces.columns import read_labels
from sterling.text import plural

_AS_GIVEN = slice(None)
"""The order of rows that are in order already. Unlike an array of positions, it copies nothing."""

_ROWS_SEARCHED_FOR_GAPS = 200_000
"""A long log is read more quickly if only its first rows are searched. The number is ours."""


class Episodes(NamedTuple):
    """The rows of a table, episode by episode."""

    order: slice | Integers
    """What to index a column with to put it in order."""
    is_last: Flags
    """Whether each row, in that order, is the last of its episode."""
    found: str
    """How the episodes were told apart, for summaries."""
    times: Array | None = None
    """The number or the date in the column of steps, if there is one, for each row of the table."""

    def table_row(self, position: int) -> int:
        """The row of the table that comes at a position in the order."""
        return int(position if isinstance(self.order, slice) else self.order[position])


def find_episodes(
    table: DataTable, columns: LogColumns, flagged: Flags, states: LoggedStates
) -> Episodes:
    """Put the rows in order, and find where episodes end. `flagged` marks the flagged ends."""
    times = _read_times(table, columns.step[0]) if columns.step else None
    ranks = None if times is None else _as_whole_numbers(times)
    if columns.episode:
        return _episodes_by_label(table, columns, ranks)._replace(times=times)
    if columns.link_rows:
        return _episodes_by_breaks(table, columns, ranks, flagged, states)._replace(times=times)
    found = "one for each row, since no column names episodes"
    return Episodes(_AS_GIVEN, np.ones(len(table), bool), found)


def describe_order(table: DataTable, columns: LogColumns, episodes: Episodes) -> str:
    """What put the rows in order, and whether steps seem to be missing."""
    if episodes.times is None:
        return "the table's own"
    order = f"by {table.headings[columns.step[0]]!r}"
    top = slice(_ROWS_SEARCHED_FOR_GAPS)
    rows = top if isinstance(episodes.order, slice) else episodes.order[top]
    gaps = count_gaps(episodes.times[rows], ~episodes.is_last[top][:-1])
    if not gaps:
        return order
    least = "at least " if len(table) > _ROWS_SEARCHED_FOR_GAPS else ""
    return (
        f"{order}, which has {least}{plural(gaps, 'gap')}; each row counts as one step, so "
        "missing rows bias the results"
    )


def _episodes_by_label(table: DataTable, columns: LogColumns, times: Array | None) -> Episodes:
    """From a column that names each row's episode."""
    _, [labeled] = read_labels(table, columns.episode)
    found = "by " + " and ".join(repr(table.headings[column]) for column in columns.episode)
    episode = np.asarray(labeled)
    is_last = np.append(episode[1:] != episode[:-1], True)
    are_together = is_last.sum() == episode.max() + 1
    if are_together and (times is None or (is_last[:-1] | (times[1:] > times[:-1])).all()):
        return Episodes(_AS_GIVEN, is_last, found)

    order = _order_of(episode, times)
    is_last = np.append(np.diff(episode[order]) != 0, True)
    if times is not None:
        repeats = np.flatnonzero(~is_last[:-1] & (np.diff(times[order]) == 0))
        if len(repeats):
            first, second = order[repeats[0] : repeats[0] + 2].tolist()
            fault = f"as it is at {table.locate(first)} of the same episode. Remove one of them"
            raise cells.bad_cell(table, columns.step[0], second, fault)
    return Episodes(order, is_last, found)


def _order_of(episode: Integers, times: Array | None) -> Integers:
    """The rows by episode, and within each by time. Times are whole numbers."""
    if times is None:
        return stable_sort(episode)[1]
    span = int(times.max()) - int(times.min()) + 1
    if span * (int(episode.max()) + 1) >= 2**63:
        return np.lexsort([times, episode])
    keys = np.subtract(times, times.min(), dtype=np.int64, casting="unsafe")
    keys += episode.astype(np.int64) * span
    return stable_sort(keys)[1]


def _episodes_by_breaks(
    table: DataTable,
    columns: LogColumns,
    times: Array | None,
    flagged: Flags,
    states: LoggedStates,
) -> Episodes:
    """An episode ends at a flag, where the next row does not follow on, or where time restarts.

    Times that are all different are those of one clock, and put the rows in order.
    """
    restarts = times is not None and len(np.unique(times)) < len(times)
    order = _AS_GIVEN if times is None or restarts else np.argsort(times)
    is_last = flagged[order].copy()
    rules = ["at each flagged end"] if columns.flag_ends else []
    if states.next_state is not None:
        is_last[:-1] |= states.differ(states.next_state[order][:-1], states.state[order][1:])
        rules.append("where a row does not follow on")
    if times is not None and restarts:
        # Episodes of one step all have the first time, so only a later time cannot come twice.
        repeated = np.append(False, ~is_last[:-1] & (times[1:] == times[:-1]))
        fault = "as in the row before. Remove one of them"
        refuse_cells(table, repeated & (times > times.min()), columns.step[0], fault)
        if states.next_state is None:
            _check_restarts(table, columns.step[0], times, is_last)
        is_last[:-1] |= times[1:] <= times[:-1]
        rules.append(f"where {table.headings[columns.step[0]]!r} starts again")
    is_last[-1] = True
    return Episodes(order, is_last, "split " + " and ".join(rules))


def _check_restarts(table: DataTable, column: int, times: Array, is_last: Flags) -> None:
    """Refuse times that mostly go back, since the rows are then not in order at all."""
    goes_on = ~is_last[:-1]
    falls = goes_on & (times[1:] < times[:-1])
    if falls.sum() > (goes_on & (times[1:] > times[:-1])).sum():
        fault = (
            "which is earlier than in the row before, as in most rows. Put each episode's rows in "
            "order, or name the episodes with columns={'episode': ...} (--column episode=...)"
        )
        refuse_cells(table, np.append(False, falls), column, fault)


def _read_times(table: DataTable, column: int) -> Array:
    """A column of numbers, or of ISO dates and times. Those with a time zone are put in UTC."""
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
            times = times.dt.tz_localize(None)
    fault = "which is neither a number nor a time written like 2024-03-31 14:05"
    refuse_cells(table, times.isna().to_numpy(), column, fault)
    return times.to_numpy()


def _as_whole_numbers(times: Array) -> Array:
    """Whole numbers that are in the same order as the times."""
    import pandas as pd

    return times if times.dtype.kind in "iu" else pd.Series(times).rank(method="dense").to_numpy()


def check_ends_come_last(table: DataTable, episodes: Episodes, flagged: Flags) -> None:
    """Refuse an episode that has rows after one that flags its end. `flagged` is in order."""
    early = np.flatnonzero(flagged & ~episodes.is_last)
    if len(early):
        raise SterlingError(
            f"{table.place(episodes.table_row(early[0]))}: the episode ends here, but it has later "
            "rows. Give them an episode of their own."
        )


def ordered_states(
    table: DataTable, episodes: Episodes, states: LoggedStates
) -> tuple[Array, Array, Flags]:
    """In order, each row's state, its next state, and whether that is known.

    One that is not known is the row's own state. Logged ones must agree with the following rows.
    """
    is_last = episodes.is_last
    state = states.state[episodes.order]
    if state.ndim > 1 and states.next_state is None and is_last.all():
        return state, state, ~is_last  # A second copy of wide rows would only take memory.
    following = np.roll(state, -1, axis=0)
    following[is_last] = state[is_last]
    if states.next_state is None:
        return state, following, ~is_last

    logged = states.next_state[episodes.order]
    is_logged = logged >= 0 if logged.ndim == 1 else np.isfinite(logged).all(axis=1)
    conflicts = np.flatnonzero(is_logged & ~is_last & states.differ(logged, following))
    if len(conflicts):
        row = episodes.table_row(conflicts[0])
        next_row = episodes.table_row(conflicts[0] + 1)
        raise SterlingError(
            f"{table.place(row)}: the next state is not the state of the episode's following "
            f"row, at {table.locate(next_row)}. Correct it, or add the missing rows."
        )
    last_logged = is_last & is_logged
    following[last_logged] = logged[last_logged]
    return state, following, is_logged | ~is_last
