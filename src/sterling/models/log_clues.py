"""What the columns that a log leaves unused say about how it should have been read.

The tests here are ours. Each looks only at the first rows, so that a long log is read as quickly.
"""

import datetime
import re
from contextlib import suppress

import numpy as np

from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.log_episodes import Episodes
from sterling.text import listing

_ROWS_LOOKED_AT = 200_000

_MIN_SHARE_COUNTING = 0.9
"""A column counts steps if it goes to its next value in this share of the rows where it goes on."""

_MAX_SHARE_FALLING = 0.3
"""A number that names a time may fall this often, as the quarter or the hour of the day does."""

_NAMES_A_TIME = re.compile(
    r"(calendar|fiscal|event|visit|log|unix)?"
    r"(date|datetime|time|timestamp|ts|epoch|year|quarter|month|week|day|hour|minute"
    r"|period|stage|step|timestep|round|turn|wave|visit|cycle|seq|sequence)"
    r"(s|no|nr|num|number|index|idx|id)?"
)
_NAMES_A_UNIT = re.compile(
    r"(episode|ep|traj|trajectory|run|session|patient|subject|participant|user|customer|unit)s?"
    r"(no|nr|num|number|index|idx|id)?|id"
)
_NAMES_A_WEIGHT = re.compile(r"(sample|sampling|survey|row)?(weight|wt|count|freq|frequency)s?")

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].*)?)?")
_NUMBERED_DATE = re.compile(r"\d{1,4}([/.-])\d\d?\1\d{1,4}([ T].*)?|\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?")
_WORDED_DATE = re.compile(
    r"(?i)(\d\d?[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ,.-]+\d[\d ,:-]+"
)
_MOST_DATES_PARSED_SINGLY = 5_000
"""Dates that are not in ISO's form are slow to parse, so only the first so many are."""

_NO_STEP = "columns={'step': []} (--column step=)"


def counts_steps(table: DataTable, column: int) -> bool:
    """Whether a column runs through its values and starts again, as the steps of episodes do."""
    readings = _as_times(table.only(column).head(_ROWS_LOOKED_AT), may_be_number=True)
    for times in readings:
        _, ranks = np.unique(times, return_inverse=True)
        for changes in (np.diff(ranks), -np.diff(ranks)):
            counted = np.count_nonzero(changes == 1)
            restarts = np.count_nonzero(changes < 0)
            goes_on = len(changes) - restarts
            has_repeats = len(ranks) - ranks.max() - 1 >= max(restarts, 2)
            is_counting = counted >= max(_MIN_SHARE_COUNTING * goes_on, restarts)
            if restarts and has_repeats and is_counting:
                return True
    return False


def restarting_steps(table: DataTable, column: int) -> SterlingError:
    """The error for a log whose steps start again, when nothing else speaks of episodes."""
    return SterlingError(
        f"{table.name}: {table.headings[column]!r} starts again, as the steps of episodes do, but "
        "no column names the episodes. Name it with columns={'episode': ...} (--column "
        "episode=...), or give ends='terminated' or ends='truncated' (--ends) to begin an episode "
        f"at each restart. If each row is a decision of its own, give {_NO_STEP}."
    )


def check_times_go_forward(table: DataTable, unused: list[int], episodes: Episodes) -> None:
    """Refuse a log that was taken in the file's order, if its dates say that this is wrong."""
    goes_on = ~episodes.is_last[: _ROWS_LOOKED_AT - 1]
    if not goes_on.any():
        return
    suspects = []
    for column in unused:
        is_named = _NAMES_A_TIME.fullmatch(simplified(table.headings[column])) is not None
        own = table.only(column)
        if not (is_named or _holds_dates(own)):
            continue
        if isinstance(episodes.order, slice):
            own = own.head(_ROWS_LOOKED_AT)
        else:
            own = own.take(episodes.order[:_ROWS_LOOKED_AT])
        changes = [np.diff(times) for times in _as_times(own, is_named)]
        within = goes_on[: len(own) - 1]
        if any((change[within] > 0).all() for change in changes):
            return  # This column bears the order out, so another may be any date.
        falls = [_falls(change, within, _holds_dates(own)) for change in changes]
        if falls and all(fall.any() for fall in falls):
            suspects.append((column, int(falls[0].argmax())))
    if suspects:
        column, position = suspects[0]
        heading = table.headings[column]
        fault = (
            f"which is earlier than at {table.locate(episodes.table_row(position))} of the same "
            f"episode. If that date or time gives the order, say so with columns={{'step': "
            f"{heading!r}}} (--column step=...). If the rows are in order, give {_NO_STEP}"
        )
        raise cells.bad_cell(table, column, episodes.table_row(position + 1), fault)


def _falls(changes: Floats, within: Flags, are_dates: bool) -> Flags:
    """Where a time goes back within an episode, unless it does so only as a cycle would."""
    falls = within & (changes < 0)
    rises = within & (changes > 0)
    is_cycle = not are_dates and falls.sum() <= _MAX_SHARE_FALLING * (falls | rises).sum()
    return np.zeros_like(falls) if is_cycle else falls


def _first_cell(own: DataTable) -> object:
    """The first value of a table of one column, if it comes soon."""
    top = own.head(100)
    values = top.columns[0].to_pylist() if top.is_text(0) else list(top.columns[0])
    return next((cell for cell in values if str(cell).strip() not in ("", "None", "nan")), None)


def _holds_dates(own: DataTable) -> bool:
    import pandas as pd

    cell = _first_cell(own)
    if isinstance(cell, str):
        forms = (_ISO_DATE, _NUMBERED_DATE, _WORDED_DATE)
        return any(form.fullmatch(cell.strip()) for form in forms)
    return isinstance(cell, np.datetime64 | datetime.date | pd.Period)


def _as_times(own: DataTable, may_be_number: bool) -> list[Floats]:
    """Each way to read a table of one column as times, with NaN for a cell that is none.

    01/02/2024 has two readings, and a column of words has none.
    """
    import pandas as pd

    if not _holds_dates(own):
        if may_be_number and (own.is_text(0) or own.columns[0].ndim == 1):
            with suppress(SterlingError):
                return read_numbers(own, [0], blank=np.nan)
        return []
    column = own.columns[0].to_numpy() if own.is_text(0) else own.columns[0]
    if column.dtype.kind == "M":
        return [pd.Series(column).rank().to_numpy(float)]
    codes, distinct = pd.factorize(column)
    texts = pd.Series(distinct).astype(str).str.strip()
    if _ISO_DATE.fullmatch(str(_first_cell(own)).strip()):
        readings = [pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)]
    else:
        first = texts[:_MOST_DATES_PARSED_SINGLY]
        readings = [
            pd.to_datetime(first, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
            for day_first in (False, True)
        ]
    return [times.rank().reindex(codes).to_numpy(float) for times in readings]


def possible_episodes(table: DataTable, unused: list[int]) -> str:
    """For a log in which each row is an episode, the columns that look as if they named units."""
    top = table.head(_ROWS_LOOKED_AT // 10)
    names = [table.headings[column] for column in unused if _names_units(top.only(column))]
    return listing(names, 3)


def _names_units(own: DataTable) -> bool:
    """Whether values come again, and either each in one run of rows or under a telling heading."""
    import pandas as pd

    column: Array = own.columns[0].to_numpy() if own.is_text(0) else own.columns[0]
    is_plain = isinstance(_first_cell(own), str | int | np.integer)
    heading = simplified(own.headings[0])
    if not is_plain or _holds_dates(own) or _NAMES_A_TIME.fullmatch(heading):
        return False
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    runs = 1 + np.count_nonzero(np.diff(codes))
    if not 1 < len(distinct) < len(codes):
        return False
    comes_in_runs = 2 < len(distinct) == runs <= len(codes) / 2
    return bool(comes_in_runs or _NAMES_A_UNIT.fullmatch(heading))


def possible_weights(table: DataTable, unused: list[int]) -> str:
    """The columns whose headings suggest that they weight the rows."""
    headings = [table.headings[column] for column in unused]
    return listing([name for name in headings if _NAMES_A_WEIGHT.fullmatch(simplified(name))], 3)
