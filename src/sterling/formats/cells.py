"""The cells of a column as numbers, flags or labels."""

import re
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.table import Table

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]0+)?")
_WORD = re.compile(r"(?!True$|False$)[A-Za-z]([ -~]*[!-~])?").fullmatch
_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_FLAGS = dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "no", "f", "n", "0", "0.0", ""], False)


def without_empty_rows(columns: list[Any]) -> list[Any]:
    empty = True
    for column in columns:
        blank = pc.or_(pc.utf8_is_space(column), pc.equal(pc.binary_length(column), 0))
        empty = pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return columns
    return [column.filter(pc.invert(empty)) for column in columns]


def bad_cell(table: Table, column: int, row: int, fault: str) -> SterlingError:
    cell = str(table.columns[column][row])[:80]
    return SterlingError(f"{table.place(row)}: {table.headings[column]!r} is {cell!r}, {fault}.")


def _typed(table: Table, column: int) -> bool:
    return isinstance(table.columns[column], np.ndarray)


def _converted(cells: Any, dtype: Any, convert: Callable[[Any], Any]) -> Array:
    """Convert text chunk by chunk, on all cores: Arrow releases the GIL."""
    convert(cells.slice(0, 100).combine_chunks())  # Most columns that will fail do so at once.
    out = np.empty(len(cells), dtype)
    places = np.split(out, np.cumsum([len(chunk) for chunk in cells.chunks])[:-1])
    jobs = zip(places, cells.chunks, strict=False)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(lambda job: np.copyto(job[0], convert(job[1])), jobs))
    return out


def plain_numbers(table: Table, column: int) -> Floats | None:
    """The column, if every cell is a number as Python writes it."""
    cells = table.columns[column]
    with suppress(TypeError, ValueError):
        if _typed(table, column):
            return cells.astype(np.float64) if cells.dtype.kind in "biufO" else None
        return _converted(cells, np.float64, lambda chunk: chunk.cast(pa.float64()))
    return None


def numbers(table: Table, columns: list[int]) -> list[Floats]:
    """Columns of numbers. They share one decimal mark, so 1.500 beside 0,5 is refused."""
    found = {column: plain_numbers(table, column) for column in columns}
    texts = {
        column: _tidy_numbers(table.columns[column])
        for column, values in found.items()
        if values is None
    }
    decimal_comma = any(
        pc.any(
            pc.and_not(pc.match_substring_regex(t, _COMMA), pc.match_substring_regex(t, _THOUSANDS))
        )
        == pa.scalar(True)
        for t in texts.values()
    )
    for column in columns:
        if column in texts or (decimal_comma and not _typed(table, column)):
            cells = texts.get(column, table.columns[column])
            found[column] = _spelled_numbers(table, column, cells, decimal_comma)
    return [np.asarray(found[column]) for column in columns]


def blanks_as_nan(table: Table, columns: list[int]) -> Table:
    filled = list(table.columns)
    for column in columns:
        if not _typed(table, column):
            blank = pc.equal(pc.utf8_trim_whitespace(filled[column]), "")
            filled[column] = pc.if_else(blank, "nan", filled[column])
    return replace(table, columns=filled)


def _tidy_numbers(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):  # One long note may stand in every row, and is no number.
        cells = pa.array([text if len(text) < 400 else "?" for text in map(str, cells)])
    text = pc.utf8_trim_whitespace(cells)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    return text


def _spelled_numbers(table: Table, column: int, cells: Any, decimal_comma: bool) -> Floats:
    mark = "," if decimal_comma else r"\."
    form = rf"(?i)^[+-]?((\d+{mark}?\d*|{mark}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
    row = pc.index(pc.match_substring_regex(cells, form), False).as_py()
    if row >= 0:
        raise bad_cell(
            table,
            column,
            row,
            "which is not a plain number. Write it like -1234.5, with one decimal mark "
            "throughout the file, and no units or thousands separators",
        )
    return np.asarray(pc.replace_substring(cells, ",", ".").cast(pa.float64()))


def flags(table: Table, column: int) -> Flags:
    [codes], distinct = _distinct([table.columns[column]])
    meanings = [_FLAGS.get(str(cell).strip().lower()) for cell in distinct]
    if None in meanings:
        row = int(np.argmax(codes == meanings.index(None)))
        raise bad_cell(table, column, row, "which is neither true nor false")
    return np.array(meanings, bool)[codes]


def integers(table: Table, column: int) -> Integers | None:
    """The column, if every cell is an integer in its usual form. 007 is a name."""
    cells = table.columns[column]
    if _typed(table, column):
        return cells if cells.dtype.kind in "iu" else None
    with suppress(ValueError):
        return _converted(cells, np.int64, _usual_integers)
    return None


def _usual_integers(chunk: Any) -> Integers:
    values = chunk.cast(pa.int64()).to_numpy()
    sizes = np.abs(values)
    digits = len(values) + np.count_nonzero(values < 0)
    for power in range(1, len(str(sizes.max(initial=0)))):
        digits += np.count_nonzero(sizes >= 10**power)
    if digits != (pc.sum(pc.binary_length(chunk)).as_py() or 0):
        raise ValueError("some integers have leading zeros or another base")
    return values


def labels(table: Table, columns: list[int], optional: bool = False) -> tuple[Integers, list[Any]]:
    """Each cell's position, (columns, rows), in a list of labels. An empty cell is None."""
    typed = _typed(table, columns[0])
    codes, distinct = _distinct([table.columns[column] for column in columns])
    if typed:
        found = list(map(_typed_label, distinct))
    else:
        found = [cell if _WORD(cell) else _text_label(cell) for cell in distinct]
    if not optional and None in found:
        row, column = np.argwhere(found.index(None) == codes.T)[0]
        fault = "but needs a value. Fill it in, or remove the row"
        raise bad_cell(table, columns[column], row, fault)
    if len(merged := dict.fromkeys(found)) < len(found):
        positions = {label: position for position, label in enumerate(merged)}
        return np.array([positions[label] for label in found])[codes], list(merged)
    return codes, found


def _distinct(columns: list[Any]) -> tuple[Integers, list[Any]]:
    if not isinstance(columns[0], np.ndarray):
        text = pa.chunked_array(
            [chunk for column in columns for chunk in column.chunks], pa.string()
        )
        chunks = text.dictionary_encode().chunks
        codes = np.concatenate([chunk.indices for chunk in chunks])
        return codes.reshape(len(columns), -1), chunks[-1].dictionary.to_pylist()
    import pandas as pd

    alike = len({column.dtype for column in columns}) == 1
    cells = np.concatenate(columns, dtype=None if alike else object)
    if isinstance(cells[0], list | np.ndarray):
        cells = np.fromiter(
            (c if c is None else tuple(np.ravel(c).tolist()) for c in cells), object
        )
    try:
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    except TypeError as error:
        raise SterlingError(f"Labels must be text, numbers or tuples: {error}.") from error
    found = [None if pd.isna(cell) is True else cell for cell in distinct]
    return codes.reshape(len(columns), -1), found


def _typed_label(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _text_label(cell: str) -> Any:
    text = unicodedata.normalize("NFC", cell.strip())
    if _is_escaped(text):
        return text[1:]
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if "." in text:
        with suppress(ValueError):
            if repr(float(text)) == text:
                return float(text)
    return {"": None, "True": True, "False": False}.get(text, text)


def as_heading(cell: str) -> str:
    text = cell.strip()
    return text[1:] if _is_escaped(text) else text


def _is_escaped(text: str) -> bool:
    return text.startswith("'") and bool(_FORMULA.match(text))


def as_text(label: Any) -> str | None:
    """A label as a cell. An apostrophe, which reading removes, stops it from being a formula."""
    if label is None:
        return None
    text = str(label)
    return "'" + text if _FORMULA.match(text) and not isinstance(label, int | float) else text
