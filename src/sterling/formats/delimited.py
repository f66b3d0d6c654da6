"""CSV and TSV files."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.cells import as_heading, as_text, without_empty_rows
from sterling.formats.decoding import read_text
from sterling.formats.header import (
    HEADER_WITHIN,
    Header,
    check_not_empty,
    find_header,
    positional_headings,
)
from sterling.formats.table import (
    Columns,
    DataTable,
    Described,
    Renames,
    known_headings,
    simplified,
)

if TYPE_CHECKING:
    from _csv import Reader

MOST_BYTES = 4 * 2**30
_MOST_BLANKS = 100_000
_SEPARATORS = ";\t,|"
"""The first wins a tie, since a comma may also be a decimal mark, and a bar part of a label."""

_DECIMAL_COMMA = re.compile(r"-?[\d.]+(,\d+)?")
_BLOCK = 2**21
"""The bytes that one of Arrow's threads parses at a time."""

_HEAD_BYTES = 2**22
_HEAD_LINE_LENGTH = 100_000
"""No more of a file, and of each line, is looked at to find the separator and the header."""

_ROWS_PER_WRITE = 2**16


class _Layout(NamedTuple):
    """The first lines of a file, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    """The cells of the row that begins on each line."""
    ends: list[int]
    """The line after each of those rows."""
    header: Header

    @classmethod
    def of(cls, lines: list[str], separator: str, renames: Renames) -> "_Layout":
        records = [_record(lines, first, separator) for first in range(len(lines))]
        rows = [cells for cells, _ in records]
        return cls(separator, rows, [end for _, end in records], find_header(rows, renames))

    def fit(self) -> tuple[int, int]:
        """The known headings, and then the rows that have the usual number of cells."""
        widths = [len(row) for row in self.rows[self.header.row :] if any(row)]
        usual = max(widths, key=widths.count, default=0)
        is_table = usual > 1 and widths[0] in (usual - 1, usual)
        regular_rows = 1 + widths[1:].count(usual) if is_table else 0
        return self.header.score, regular_rows


def read_delimited(
    path: PathLike, renames: Renames, encoding: str | None, decimal: str | None = None
) -> DataTable:
    """A table of text, whose separator and header are found from its first lines."""
    text = read_text(path, encoding, MOST_BYTES)
    data = text.utf8
    lines = _first_lines(data)
    check_not_empty(path, [lines])
    separators = ";" if _is_one_column(lines, renames, decimal) else _SEPARATORS
    layout = max((_Layout.of(lines, mark, renames) for mark in separators), key=_Layout.fit)
    if not any(layout.fit()) and _is_lined_up_by_spaces(lines, renames):
        data = _with_single_spaces(data)
        layout = _Layout.of(_first_lines(data), " ", renames)
    notes = text.notes() | layout.header.notes(layout.rows)
    table = _table(path, data, layout, renames, notes, layout.header.is_data)
    return replace(table, title=layout.header.title(layout.rows))


def _is_lined_up_by_spaces(lines: list[str], renames: Renames) -> bool:
    return any(_Layout.of([line.strip() for line in lines], " ", renames).fit())


def _is_one_column(lines: list[str], renames: Renames, decimal: str | None) -> bool:
    """Whether the only commas are the decimal marks of one column of numbers."""
    first, *rest = [line.strip() for line in lines if line.strip()]
    is_headed = simplified(first) in known_headings(renames)
    numbers = rest if is_headed else [first, *rest]
    return (is_headed or decimal == ",") and all(map(_DECIMAL_COMMA.fullmatch, numbers))


def _split_lines(data: bytes) -> list[bytes]:
    return data[:_HEAD_BYTES].splitlines(keepends=True)[:HEADER_WITHIN]


def _first_lines(data: bytes) -> list[str]:
    return [line.decode(errors="replace")[:_HEAD_LINE_LENGTH] for line in _split_lines(data)]


def _with_single_spaces(data: bytes) -> bytes:
    """Columns that are lined up by spaces, with one space between cells and none around a row."""
    return re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"  +", b" ", data))


def _record(lines: list[str], first: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that begins on a line, and how many lines lie before the next row."""
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    try:
        return list(map(as_heading, next(reader, []))), first + reader.line_num
    except csv.Error:
        return [], first + 1


def _table(
    path: PathLike,
    data: bytes,
    layout: _Layout,
    renames: Renames,
    notes: dict[str, str],
    headerless: bool,
) -> DataTable:
    separator = layout.separator
    headings = layout.rows[layout.header.row]
    if headerless:
        headings = positional_headings(len(headings))
        skipped = layout.header.row
    else:
        skipped = layout.ends[layout.header.row]
        below = [row for row in layout.rows[skipped:] if any(row)]
        # R writes the names of the rows, and no heading for them.
        has_extra_cell = below and all(len(row) == len(headings) + 1 and row[-1] for row in below)
        if has_extra_cell and (not layout.header.score or _are_names(below)):
            headings = ["", *headings]
    start = sum(map(len, _split_lines(data)[:skipped]))
    quoted = data.find(b'"', start) >= 0

    def records() -> Iterator[tuple[int, list[str]]]:
        return _records(path, _reader(data, start, separator), skipped)

    def locate(row: int) -> str:
        record = next(itertools.islice(records(), row, None), None)
        return "line ?" if record is None else f"line {record[0]}"

    try:
        columns = _parse(path, data, start, separator, len(headings), quoted)
    except pa.ArrowInvalid as error:
        for line, cells in records():
            if len(cells) != len(headings):
                raise SterlingError(
                    f"{path}, line {line} has {len(cells)} cells, and line "
                    f"{layout.header.row + 1} has {len(headings)}: {separator.join(cells)[:80]!r}. "
                    "Complete or remove the line, and put quotes around any cell that contains "
                    f"{separator!r}."
                ) from error
        raise SterlingError(f"{path} is not a table of text: {str(error)[:200]!r}") from error
    if quoted:
        lines = 1 + max(_count(data, start, end) for end in b"\r\n")
        if lines > len(columns[0]):
            _check_quotes(path, _reader(data, start, separator, strict=True), skipped)
    return DataTable(
        str(path),
        headings,
        without_empty_rows(columns),
        locate,
        renames,
        notes=notes,
        may_group_digits=separator != ",",
        reread=partial(_table, path, data, layout, renames, notes, True),
    )


def _count(data: bytes, start: int, byte: int) -> int:
    """How often a byte occurs from `start` on, other than at the very end."""
    body = np.frombuffer(data, np.uint8)[start:-1]
    blocks = (body[first : first + _BLOCK] for first in range(0, len(body), _BLOCK))
    return sum(int(np.count_nonzero(block == byte)) for block in blocks)


def _are_names(rows: list[list[str]]) -> bool:
    """Whether the first cells number the rows from 1."""
    return [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]


def _reader(data: bytes, start: int, separator: str, strict: bool = False) -> "Reader":
    body = pa.BufferReader(pa.py_buffer(data).slice(start))
    text = io.TextIOWrapper(body, "utf-8", "replace", newline="")
    return csv.reader(text, delimiter=separator, strict=strict)


def _unclosed(path: PathLike, line: int) -> SterlingError:
    return SterlingError(
        f"{path}, line {line}: a quote is not closed, or a cell has over "
        f'{csv.field_size_limit():,} characters. Write a quote inside a quoted cell as "".'
    )


def _records(path: PathLike, reader: "Reader", skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line. Only error messages need this slow pass."""
    line = skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = skipped + 1 + reader.line_num
    except csv.Error as error:
        raise _unclosed(path, line) from error


def _check_quotes(path: PathLike, reader: "Reader", skipped: int) -> None:
    """A stray quote would swallow the rows after it, so cells that span lines must be exact."""
    while True:
        read = reader.line_num
        try:
            if next(reader, None) is None:
                return
        except csv.Error as error:
            if reader.line_num > read + 1:
                raise _unclosed(path, skipped + read + 1) from error


def _parse(
    path: PathLike, data: bytes, start: int, separator: str, width: int, quoted: bool
) -> list[pa.ChunkedArray]:
    """The columns of the rows from byte `start` on, as text. The data is valid UTF-8."""
    names = list(map(str, range(width)))
    blanks = itertools.count()  # Arrow's threads can share it.
    if start == len(data):
        return [pa.chunked_array([], pa.string())] * width

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        blank = not row.text.strip(separator + " \t")
        return "skip" if blank and next(blanks) < _MOST_BLANKS else "error"

    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(start),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK, use_threads=len(data) > _BLOCK
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid:
        if next(blanks) > _MOST_BLANKS:
            raise SterlingError(f"{path} has over {_MOST_BLANKS:,} blank, short rows.") from None
        raise


def write_delimited(separator: str, file: BinaryIO, columns: Columns) -> None:
    """Text has no room for a result's facts beside the table, so each is a further column."""
    count = len(next(iter(columns.values())))
    if isinstance(columns, Described):
        essentials = columns.essentials
        columns = dict(columns)
        for name, fact in essentials.items():
            columns.setdefault(name, np.broadcast_to(np.array(fact), count))
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(map(as_text, columns))
    for first in range(0, count, _ROWS_PER_WRITE):
        block = [column[first : first + _ROWS_PER_WRITE] for column in columns.values()]
        cells = [map(as_text, part) if part.dtype == object else part.tolist() for part in block]
        writer.writerows(zip(*cells, strict=True))
    text.detach()
