"""The cells of a column as numbers, in the notations that people use."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sterling.arrays import Array, Flags, Floats, frozen
from sterling.errors import SterlingError
from sterling.formats.cells import bad_cell, converted, is_blank
from sterling.formats.strings import contains, with_marks_swapped
from sterling.formats.table import DataTable

_LONGEST_NUMBER = 400
_SAMPLE = 1_000
"""Most columns show their decimal mark within so many rows."""

_GROUPED = r"^[+-]?[1-9]\d{0,2}[MARK]\d{3}$"
_FRACTIONAL = r"^[+-]?\d*[MARK]\d+([eE][+-]?\d+)?\s*%?$"
_PLAIN = r"(?i)^[+-]?((\d+[MARK]?\d*|[MARK]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_WITH_SEPARATORS = r"^[+-]?[1-9]\d{0,2}([SEPARATORS]\d{3})+([MARK]\d*)?$"
_SEPARATORS = {".": ",' ’", ",": ".' ’"}
"""What may stand between thousands, beside each decimal mark."""


class _Column(NamedTuple):
    position: int
    is_probability: bool
    text: "pa.ChunkedArray | None"
    """None if no cell is text."""
    stored: Flags | None
    """The cells that are numbers already. Their text is Python's, whatever the file's notation."""
    plain: Floats | None
    """The values, if every cell is a number as Python writes it."""


def check_decimal(decimal: object) -> None:
    if decimal is not None and decimal not in (".", ","):
        raise SterlingError(f"decimal must be '.' or ',', not {decimal!r}.")


def read_numbers(
    table: DataTable,
    amounts: Sequence[int] = (),
    probabilities: Sequence[int] = (),
    *,
    blank: float | None = None,
    beside: tuple[Sequence[int], Sequence[int]] = ((), ()),
    copy: bool = True,
) -> list[Floats]:
    """The columns `amounts` and then `probabilities`, which share one decimal mark.

    A probability may also be written as 25% or 1/4. An empty cell is `blank`, or else an error.
    `beside` has other amounts and probabilities, whose first rows may show the mark.
    Without `copy`, a column of floats comes back as a read-only view of the table's own.
    """
    columns = [_column(table, index, False, blank, copy) for index in amounts]
    columns += [_column(table, index, True, blank, copy) for index in probabilities]
    top = table.head(_SAMPLE)
    other_amounts, other_probabilities = beside
    witnesses = [_column(top, index, False, 0) for index in other_amounts]
    witnesses += [_column(top, index, True, 0) for index in other_probabilities]
    mark = table.decimal or _decimal_mark(table, columns, witnesses)
    return [_values(table, column, mark) for column in columns]


def _column(
    table: DataTable, index: int, is_probability: bool, blank: float | None, copy: bool = True
) -> _Column:
    cells = table.columns[index]
    stored = None if table.stored_numbers is None else table.stored_numbers[index]
    if not table.is_text(index):
        is_ready = cells.dtype == np.float64 and blank is None and not copy
        values = frozen(cells) if is_ready else _typed_numbers(cells)
        if values is not None:
            if blank is not None:
                values[np.isnan(values)] = blank
            return _Column(index, is_probability, None, None, values)
        stored = np.array([not isinstance(cell, str) for cell in cells], bool)
        cells = pa.chunked_array([list(map(_text_of, cells))], pa.string())
    if blank is not None:
        empty = is_blank(cells)
        cells = pc.if_else(empty, f"{blank:g}", cells)
    with suppress(ValueError):
        return _Column(index, is_probability, cells, stored, _floats(cells, "."))
    return _Column(index, is_probability, _tidy(cells), stored, None)


def _floats(text: pa.ChunkedArray, mark: str) -> Floats:
    """Raises ValueError unless every cell is a plain number with this decimal mark."""

    def parse(chunk: pa.StringArray, out: Floats) -> None:
        with_points = chunk if mark == "." else with_marks_swapped(chunk)
        np.copyto(out, with_points.cast(pa.float64()))

    return converted(text, np.float64, parse)


def _typed_numbers(cells: Array) -> Floats | None:
    has_text = cells.dtype == object and any(isinstance(cell, str) for cell in cells)
    if cells.dtype.kind in "biufO" and not has_text:
        with suppress(TypeError, ValueError):
            return cells.astype(np.float64)
    return None


def _text_of(cell: object) -> str:
    """One long note may stand in every row of a frame, and is no number."""
    text = "" if cell is None else str(cell)
    return text if len(text) < _LONGEST_NUMBER else "?"


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces around them, and with ASCII's digits and minus sign."""
    text = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    return text


def _matches(column: _Column, pattern: str, mark: str, rows: int | None = None) -> Flags:
    """Which of the first `rows` cells are text of this form."""
    assert column.text is not None
    pattern = pattern.replace("MARK", mark).replace("SEPARATORS", _SEPARATORS[mark])
    found = np.asarray(pc.match_substring_regex(column.text[:rows], pattern), bool)
    return found if column.stored is None else found & ~column.stored[:rows]


def _shows(column: _Column, mark: str, rows: int | None) -> bool:
    """Whether a cell can be read only with this decimal mark. No probability is in thousands."""
    if rows is None and _shows(column, mark, _SAMPLE):
        return True
    if column.text is None or not contains(column.text[:rows], mark):
        return False
    fractional = _matches(column, _FRACTIONAL, mark, rows)
    if fractional.any() and not column.is_probability:
        fractional &= ~_matches(column, _GROUPED, mark, rows)
    return bool(fractional.any())


def _decimal_mark(table: DataTable, columns: list[_Column], witnesses: list[_Column]) -> str:
    """The mark that the cells show. A cell such as 2.400 is refused if they show none."""
    texts = [column for column in columns + witnesses if column.text is not None]
    if any(_shows(column, ",", None) for column in texts if column.plain is None):
        return ","
    if any(_shows(column, ".", _SAMPLE) for column in texts):
        return "."
    for column in columns:
        doubtful = _in_doubt(table, column)
        if doubtful.any() and not any(_shows(other, ".", None) for other in texts):
            fault = (
                "whose period may be a decimal point or a separator of thousands. Say which mark "
                "is the decimal one, with decimal='.' or decimal=',' (--decimal)"
            )
            raise bad_cell(table, column.position, int(doubtful.argmax()), fault)
    return "."


def _in_doubt(table: DataTable, column: _Column) -> Flags:
    """The cells whose period may stand between thousands."""
    if column.is_probability or column.text is None:
        return np.zeros(0, bool)
    if not contains(column.text, "."):
        return np.zeros(0, bool)
    grouped = _matches(column, _GROUPED, ".")
    if table.may_group_digits:
        return grouped
    # Between commas, a period is a decimal point. But no program writes 2.400 beside 270.
    padded = grouped & _matches(column, "0$", ".")
    return padded & _matches(column, r"^[+-]?[1-9]\d*$", ".").any()


def _values(table: DataTable, column: _Column, mark: str) -> Floats:
    if column.plain is not None and (mark == "." or column.text is None):
        return column.plain
    text = column.text
    with suppress(ValueError):
        values = _floats(text, mark)
        if not np.isnan(values).any():  # Arrow takes more spellings of NaN than `_PLAIN` does.
            return values
    divisors: Floats = np.ones(len(table))
    if column.is_probability:
        text, divisors = _as_ratios(text)
    if table.decimal is not None and not column.is_probability:
        grouped = _matches(column, _WITH_SEPARATORS, mark)
        joined = pc.replace_substring_regex(text, f"[{_SEPARATORS[mark]}]", "")
        text = pc.if_else(grouped, joined, text)
    readable = _matches(column._replace(text=text), _PLAIN, mark)
    if column.stored is not None:
        readable |= column.stored & _matches(column._replace(stored=None), _PLAIN, ".")
    if not readable.all():
        raise _not_a_number(table, column.position, int(readable.argmin()))
    return np.asarray(pc.replace_substring(text, ",", ".").cast(pa.float64())) / divisors


def _as_ratios(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Floats]:
    """The numerators, as text, and the denominators of cells such as 25% and 1/4."""
    ratio = pc.match_substring_regex(text, r"^\d+\s*/\s*[1-9]\d*$")
    below = pc.if_else(ratio, pc.replace_substring_regex(text, r"^.*/\s*", ""), "1")
    below = pc.if_else(pc.ends_with(text, "%"), "100", below)
    above = pc.if_else(ratio, pc.replace_substring_regex(text, r"\s*/.*$", ""), text)
    return pc.replace_substring_regex(above, r"\s*%$", ""), np.asarray(below.cast(pa.float64()))


def _not_a_number(table: DataTable, column: int, row: int) -> SterlingError:
    if table.decimal is not None:
        fault = f"which is not a plain number with decimal={table.decimal!r}"
    elif any(mark in str(table.columns[column][row]) for mark in ".,' \u00a0\u202f’"):
        fault = (
            "which is not a plain number. Write it like -1234.5, with no units and one decimal "
            "mark throughout the file. If it has separators of thousands, name the decimal mark "
            "with decimal='.' or decimal=',' (--decimal)"
        )
    else:
        fault = "which is not a plain number. Write it like -1234.5, with no units"
    return bad_cell(table, column, row, fault)
