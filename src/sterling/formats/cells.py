"""The cells of a column as flags or labels."""

import re
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from sterling.arrays import Array, Flags, Integers
from sterling.errors import SterlingError
from sterling.formats.strings import are_all_visible, dictionary_encode, longest, parse_integers
from sterling.formats.table import DataTable, Label, looks_numeric
from sterling.text import plural

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]0+)?")
_is_plain_word = re.compile(r"(?!True$|False$)[A-Za-z]([ -~]*[!-~])?").fullmatch
"""A quick test for text that `text_label` would leave as it is."""

_GROUPED = {
    ",": re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+"),
    ".": re.compile(r"-?[1-9]\d{0,2}(,\d{3})+"),
}
"""Whole numbers with separators between their thousands, by the decimal mark that they imply."""

ERRORS = {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
ERRORS |= {"#GETTING_DATA", "#BLOCKED!", "#UNKNOWN!", "#FIELD!", "#CONNECT!", "#BUSY!", "#ERROR!"}
"""What a spreadsheet shows where a formula has failed."""

UNCALCULATED = "#UNCALCULATED"
"""What stands for a formula whose value the workbook does not hold."""
ERRORS.add(UNCALCULATED)

_PHRASE = re.compile(r"\w: |\S \S+ \S")
_MOST_FOOTNOTES = 20
_DIGITS_IN_32_BITS = 9

_FLAGS = dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], True)
_FLAGS |= dict.fromkeys(["false", "no", "f", "n", "0", "0.0", ""], False)


def is_blank(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which cells of an Arrow array hold nothing but spaces."""
    return pc.or_(pc.utf8_is_space(text), pc.equal(pc.binary_length(text), 0))


def blanks(table: DataTable, column: int) -> Flags:
    """Which cells of a column are empty."""
    cells = table.columns[column]
    if table.is_text(column):
        return np.asarray(is_blank(cells), bool)
    import pandas as pd

    return pd.isna(cells).reshape(len(cells), -1).all(axis=1) if cells.ndim > 1 else pd.isna(cells)


def is_empty(table: DataTable, column: int) -> bool:
    """Whether a column has neither a heading nor a value, like the margin of a sheet."""
    return not table.headings[column] and bool(blanks(table, column).all())


def without_empty_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    if columns and all(map(are_all_visible, columns[0].chunks)):
        return columns
    empty = True
    for column in columns:
        empty = pc.and_(empty, is_blank(column))
        if not pc.any(empty).as_py():
            return columns
    return [column.filter(pc.invert(empty)) for column in columns]


def without_footnotes(table: DataTable) -> DataTable:
    """The table less its last rows, if each has only one cell, and that holds a phrase."""
    rows = len(table)
    if len(table.columns) < 2 or not table.is_text(0):
        return table
    while rows > max(len(table) - _MOST_FOOTNOTES, 1):
        filled = [text for cells in table.columns if (text := str(cells[rows - 1]).strip())]
        if len(filled) != 1 or not _PHRASE.search(filled[0]):
            break
        rows -= 1
    if rows == len(table):
        return table
    note = f"{plural(len(table) - rows, 'row')} of text, from {table.locate(rows)}"
    return replace(table.head(rows), notes={**table.notes, "below the table": note})


def bad_cell(table: DataTable, column: int, row: int, fault: str) -> SterlingError:
    """The error for a cell. `fault` follows its value in the sentence."""
    cell = str(table.columns[column][row])[:80]
    if cell == UNCALCULATED:
        fault = (
            "a formula that has never been calculated. Open the workbook in a spreadsheet program, "
            "recalculate it and save it"
        )
    elif cell.strip() in ERRORS:
        fault = "which is a spreadsheet's error. Correct the formula"
    return SterlingError(f"{table.place(row)}: {table.headings[column]!r} is {cell!r}, {fault}.")


def check_no_errors_among_numbers(table: DataTable, column: int) -> None:
    """Refuse a column that would be one of numbers, if some of its formulas had not failed."""
    if not table.is_text(column):
        return
    text = table.columns[column]
    failed = pc.is_in(pc.utf8_trim_whitespace(text), pa.array(sorted(ERRORS)))
    row = pc.index(failed, True).as_py()
    if row < 0:
        return
    others = text.filter(pc.invert(failed))[:100].to_pylist()
    if others and all(map(looks_numeric, others)):
        raise bad_cell(table, column, row, "")


def converted(
    cells: pa.ChunkedArray, dtype: DTypeLike, parse: Callable[[pa.Array, Array], None]
) -> Array:
    """Call `parse(chunk, out)` on each chunk of the text, on all cores. It releases the GIL."""
    out = np.empty(len(cells), dtype)
    if cells.num_chunks == 1:
        parse(cells.chunk(0), out)
        return out
    top = cells[:100].combine_chunks()
    parse(top, out[: len(top)])  # Most columns that will fail do so at once.
    places = np.split(out, np.cumsum([len(chunk) for chunk in cells.chunks])[:-1])
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(parse, cells.chunks, places))
    return out


def flags(table: DataTable, column: int) -> Flags:
    """The column as booleans. An empty cell is False."""
    distinct_of = _distinct_text if table.is_text(column) else _distinct_values
    [codes], distinct = distinct_of([table.columns[column]])
    texts = ["" if cell is None else str(cell) for cell in distinct]
    meanings = [_FLAGS.get(text.strip().lower()) for text in texts]
    if None in meanings:
        row = int(np.argmax(codes == meanings.index(None)))
        raise bad_cell(table, column, row, "which is neither true nor false")
    return np.array(meanings, bool)[codes]


def integers(table: DataTable, column: int) -> Integers | None:
    """The column, if every cell is an integer in its usual form. 007 is a name."""
    cells = table.columns[column]
    if not table.is_text(column):
        return cells if cells.dtype.kind in "iu" else None
    dtype = np.int32 if longest(cells) <= _DIGITS_IN_32_BITS else np.int64
    with suppress(ValueError):
        return converted(cells, dtype, parse_integers)
    return None


def labels(
    table: DataTable, columns: list[int], optional: bool = False
) -> tuple[Integers, list[Label]]:
    """Each cell's position, (columns, rows), in a list of labels. An empty cell is None."""
    cells = [table.columns[column] for column in columns]
    if table.is_text(columns[0]):
        codes, texts = _distinct_text(cells)
        found = [text if _is_plain_word(text) else text_label(table, text) for text in texts]
    else:
        codes, distinct = _distinct_values(cells)
        found = list(map(_typed_label, distinct))

    def refuse(label: object, fault: str) -> NoReturn:
        position = next(i for i, one in enumerate(found) if one is label)
        row, column = np.argwhere(position == codes.T)[0]
        raise bad_cell(table, columns[column], row, fault)

    merged = dict.fromkeys(found)
    if not optional and None in merged:
        refuse(None, f"but needs a value. {table.advice_on_blanks}")
    if errors := ERRORS & merged.keys():
        refuse(found[found.index(min(errors))], "")
    if len(merged) == len(found):
        return codes, found
    for flag in (False, True):
        if {type(label) for label in found if label == flag} == {bool, int}:
            refuse(flag, f"which Python cannot tell from the label {flag:d}. Rename one of them")
    positions = {label: position for position, label in enumerate(merged)}
    return np.array([positions[label] for label in found])[codes], list(merged)


def _distinct_text(columns: list[pa.ChunkedArray]) -> tuple[Integers, list[str]]:
    """Each cell's position, (columns, rows), in a list of the distinct cells."""
    codes, distinct = dictionary_encode([chunk for column in columns for chunk in column.chunks])
    return codes.reshape(len(columns), -1), distinct.to_pylist()


def _distinct_values(columns: list[Array]) -> tuple[Integers, list[Label]]:
    """The same for typed columns, in which a missing value is None."""
    import pandas as pd

    alike = len({column.dtype for column in columns}) == 1
    cells = np.concatenate(columns, dtype=None if alike else object)
    if isinstance(cells[0], list | np.ndarray | dict):
        cells = np.fromiter(map(_as_tuple, cells), object)
    try:
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    except TypeError as error:
        raise SterlingError(f"Labels must be text, numbers or tuples: {error}.") from error
    found = [None if pd.isna(cell) is True else cell for cell in distinct]
    return codes.reshape(len(columns), -1), found


def _as_tuple(cell: object) -> Label:
    """A list or a struct as a label."""
    if isinstance(cell, dict):
        return tuple(map(_as_tuple, cell.values()))
    return tuple(np.ravel(cell).tolist()) if isinstance(cell, list | np.ndarray) else cell


def _typed_label(cell: Label) -> Label:
    if isinstance(cell, np.number | np.bool_ | np.str_):
        cell = cell.item()
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def text_label(table: DataTable, cell: str) -> Label:
    """The label that a cell's text stands for: a number, a boolean, None or the text itself."""
    text = unicodedata.normalize("NFC", cell.strip())
    if _is_escaped(text):
        return text[1:]
    for mark, grouped in _GROUPED.items():
        if grouped.fullmatch(text) and (number := _grouped_label(table, text, mark)) is not None:
            return number
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if "." in text:
        with suppress(ValueError):
            if repr(float(text)) == text:
                return float(text)
    return {"": None, "True": True, "False": False}.get(text, text)


def _grouped_label(table: DataTable, text: str, mark: str) -> int | str | None:
    """The label of 1,000 or 1.000, whose separator is no decimal mark if `mark` is the one.

    It stays text where that is in doubt, so that it never becomes the label 1. None means that the
    separator is the decimal mark after all.
    """
    if table.decimal == mark and table.stored_numbers is None:
        return int(re.sub("[.,]", "", text))
    if table.decimal not in (None, mark):
        return None
    in_doubt = mark == "." or (table.may_group_digits and text.endswith(".000"))
    return text if in_doubt else None


def as_heading(cell: str) -> str:
    text = cell.strip()
    return text[1:] if _is_escaped(text) else text


def _is_escaped(text: str) -> bool:
    return text.startswith("'") and bool(_FORMULA.match(text))


def as_text(label: object) -> str | None:
    """A label as a cell. An apostrophe, which reading removes, stops it from being a formula."""
    if label is None:
        return None
    text = str(label)
    if _FORMULA.match(text) and not isinstance(label, int | float):
        return "'" + text
    return text
