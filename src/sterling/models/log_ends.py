"""Which of a log's episodes ended for good, and which were only cut off."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import DataTable
from sterling.models.log_data import LogRows
from sterling.models.log_roles import LogColumns, refuse_cells
from sterling.spaces import Labels
from sterling.text import plural

_MAX_CHANCE = 0.05
"""A state with no rows looks like an end if chance explains it less often than this. It is ours."""

_OUTLYING = 0.5
"""A reward stands out if it is beyond the others by this share of their range. It is ours."""


class EndFlags(NamedTuple):
    """The columns that flag the ends of episodes. One that the table lacks is None."""

    terminated: Flags | None
    truncated: Flags | None
    done: Flags | None

    @classmethod
    def read(cls, table: DataTable, columns: LogColumns) -> "EndFlags":
        """The flags, checked not to contradict each other."""
        roles = [columns.terminated, columns.truncated, columns.done]
        flags = cls._make(cells.flags(table, role[0]) if role else None for role in roles)
        terminated, truncated, done = flags
        if done is not None and terminated is not None:
            heading = table.headings[columns.terminated[0]]
            fault = f"but {heading!r} says that the episode ended. Correct one, or remove a column"
            refuse_cells(table, terminated & ~done, columns.done[0], fault)
            if truncated is not None:
                fault = "but the episode neither terminated nor was truncated. Correct the flags"
                refuse_cells(table, done & ~terminated & ~truncated, columns.done[0], fault)
        return flags

    def at(self, rows: slice | Integers) -> "EndFlags":
        return EndFlags._make(None if column is None else column[rows] for column in self)

    def any(self, row_count: int) -> Flags:
        """Whether each row has any of the flags."""
        flagged = np.zeros(row_count, bool)
        for column in self:
            if column is not None:
                flagged |= column
        return flagged


def terminated_rows(
    table: DataTable, columns: LogColumns, flags: EndFlags, is_last: Flags, ends: str | None
) -> tuple[Flags, str]:
    """Whether each row, in order, ends its episode for good, and what says so.

    `ends` decides where no flag does.
    """
    flag_columns = columns.terminated + columns.truncated + columns.done
    by_flags = "by " + " and ".join(repr(table.headings[column]) for column in flag_columns)
    by_both = f"{by_flags} and ends={ends!r}" if flag_columns else f"by ends={ends!r}"
    if flags.terminated is not None:
        unflagged = is_last & ~flags.terminated
        if flags.truncated is not None:
            unflagged &= ~flags.truncated
        if ends is None:
            return flags.terminated, by_flags
        if not unflagged.any():
            return flags.terminated, f"{by_flags}, which left none for ends= to decide"
        return flags.terminated | unflagged if ends == "terminated" else flags.terminated, by_both

    ended = is_last if flags.done is None else flags.done
    never = np.zeros_like(is_last)
    if flags.truncated is not None:
        source = by_flags if ends is None else by_both
        return never if ends == "truncated" else ended & ~flags.truncated, source
    if ends is not None:
        return ended if ends == "terminated" else never, by_both
    if not columns.next_state and is_last.all():
        return is_last, "since each is a single step"
    if columns.episode or columns.done:
        raise SterlingError(
            f"{table.name} does not say whether its episodes ended for good, or were only cut off. "
            "Give ends='terminated' or ends='truncated' (--ends), or add a terminated column."
        )
    return never, "since nothing says that any ended"


def ends_of_bare_list(
    name: str, states: Labels, rows: LogRows, is_last: Flags, ends: str | None
) -> Flags | None:
    """In a list of transitions, a state that has no row is either an end or unexplored.

    If that matters, `ends` must say which, and the result flags the steps that terminate.
    """
    has_no_rows = np.bincount(rows.state, minlength=len(states)) == 0
    if ends == "truncated" or not has_no_rows.any():
        return None
    enters = has_no_rows[rows.next_state]
    entries = np.bincount(rows.next_state[enters], minlength=len(states))
    if not (_are_entered_often(entries, enters, is_last) or _pay_unusually(rows, enters)):
        return None
    if ends == "terminated":
        return enters | ~rows.followed
    others = np.count_nonzero(has_no_rows) - 1
    raise SterlingError(
        f"{name} reaches the state {states[int(entries.argmax())]!r} "
        f"{plural(int(entries.max()), 'time')}, but has no row for it"
        + (f", or for {plural(int(others), 'other')}" if others else "")
        + ". Give ends='terminated' (--ends) if episodes end in such states, or ends='truncated' "
        "if they were only never explored, so that the steps into them tell nothing."
    )


def _are_entered_often(entries: Integers, enters: Flags, is_last: Flags) -> bool:
    """Whether the log stops in one such state more often than its other cuts would explain."""
    cut_rate = (np.count_nonzero(is_last & ~enters) + 1) / (np.count_nonzero(~enters) + 2)
    # Even in shuffled transitions, a mention of a state is as likely to be a row as an entry.
    chance = len(entries) * min(cut_rate, 0.5) ** int(entries.max())
    return bool(entries.max() > 1 and chance < _MAX_CHANCE)


def _pay_unusually(rows: LogRows, enters: Flags) -> bool:
    """Whether leaving out the steps into such states would hide a prize, or an action's risk."""
    others: Floats = rows.reward[~enters]
    if not len(others):
        return True
    margin = _OUTLYING * np.ptp(others)
    if rows.reward[enters].max() > others.max() + margin:
        return True
    is_dire = enters & (rows.reward < others.min() - margin)
    if not is_dire.any() or rows.action.ndim > 1:
        return bool(is_dire.any())
    # An action that shows no other outcome is never offered, so its risk is not hidden.
    pair = rows.state * (int(rows.action.max()) + 1) + rows.action
    return bool(np.isin(pair[is_dire], pair[~enters]).any())
