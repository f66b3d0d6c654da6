"""CSV and TSV files."""

import csv
import gzip
import io
import itertools
import os
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.csv

from sterling.errors import SterlingError
from sterling.files import PathLike, is_gzipped, opened
from sterling.formats.cells import as_heading, as_text, without_empty_rows
from sterling.formats.table import Columns, Renames, Table, known_headings, simplified

MOST_BYTES = 4 * 2**30
HEADER_WITHIN = 100
_MOST_BLANKS = 100_000
_USUAL = ["utf-8", "windows-1252"]
_SEPARATORS = ",;\t|"


def read_delimited(path: PathLike, renames: Renames, encoding: str | None) -> Table:
    data = text_of(path, encoding)
    lines = data[: 2**20].splitlines(keepends=True)[:HEADER_WITHIN]
    texts = [line.decode(errors="replace")[:100_000] for line in lines]
    readings = [
        (*_record(texts, number, separator), separator)
        for number in range(len(lines))
        for separator in _SEPARATORS
    ]
    headings, skipped, separator = readings[header_among(path, [r[0] for r in readings], renames)]
    start = sum(map(len, lines[:skipped]))
    quoted = data.find(b'"', start) >= 0

    def records() -> Iterator[tuple[int, list[str]]]:
        return _records(path, _reader(data, start, separator), skipped)

    def locate(row: int) -> str:
        return f"line {next(itertools.islice(records(), row, None), ['?'])[0]}"

    try:
        columns = _parse(path, data, start, separator, len(headings), quoted)
    except pa.ArrowInvalid as error:
        for line, cells in records():
            if len(cells) != len(headings):
                raise SterlingError(
                    f"{path}, line {line} has {len(cells)} cells, and the header has "
                    f"{len(headings)}: {separator.join(cells)[:80]!r}. Complete or remove the "
                    f"line, and put quotes around any cell that contains {separator!r}."
                ) from error
        raise SterlingError(f"{path} is not a table of text: {str(error)[:200]!r}") from error
    if quoted and max(data.count(end, start, -1) for end in b"\r\n") > len(columns[0]) - 1:
        _check_quotes(path, _reader(data, start, separator, strict=True), skipped)
    return Table(str(path), headings, without_empty_rows(columns), locate, renames)


def _reader(data: bytes, start: int, separator: str, strict: bool = False) -> Any:
    (body := io.BytesIO(data)).seek(start)
    text = io.TextIOWrapper(body, "utf-8", "replace", newline="")
    return csv.reader(text, delimiter=separator, strict=strict)


def _unclosed(path: PathLike, line: int) -> SterlingError:
    return SterlingError(
        f"{path}, line {line}: a quote is not closed, or a cell has over "
        f'{csv.field_size_limit():,} characters. Write a quote inside a quoted cell as "".'
    )


def _records(path: PathLike, reader: Any, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line. Only error messages need this slow pass."""
    line = skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = skipped + 1 + reader.line_num
    except csv.Error as error:
        raise _unclosed(path, line) from error


def _check_quotes(path: PathLike, reader: Any, skipped: int) -> None:
    """A stray quote would swallow the rows after it, so cells that span lines must be exact."""
    while True:
        read = reader.line_num
        try:
            if next(reader, None) is None:
                return
        except csv.Error as error:
            if reader.line_num > read + 1:
                raise _unclosed(path, skipped + read + 1) from error


def header_score(row: list[str], renames: Renames) -> int:
    """Counts known headings. Single letters count half, because they are common labels too."""
    return sum(min(len(name), 2) for name in known_headings(renames) & set(map(simplified, row)))


def header_among(path: PathLike, rows: list[list[str]], renames: Renames) -> int:
    """The header is the first row with the most known headings; a title may stand above it."""
    if not any("".join(row).strip() for row in rows):
        raise SterlingError(f"{path} is empty.")
    scores = [header_score(row, renames) for row in rows]
    if max(scores) <= 2:
        scores = [sum(map(bool, row)) for row in rows]
    return scores.index(max(scores))


def _record(lines: list[str], first: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that begins on a line, and how many lines lie before the next row."""
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    try:
        return list(map(as_heading, next(reader, []))), first + reader.line_num
    except csv.Error:
        return [], first + 1


def text_of(path: PathLike, encoding: str | None) -> bytes:
    """A file's text, in UTF-8."""
    return _as_utf8(path, _contents(path), encoding)


def _contents(path: PathLike) -> bytes:
    with opened(path) as file:
        if not is_gzipped(path):
            if os.fstat(file.fileno()).st_size <= MOST_BYTES:
                return file.read()
        else:
            try:
                # Counted before it is kept, so that a file past the limit takes no memory.
                stream = gzip.GzipFile(fileobj=file)
                if stream.seek(MOST_BYTES + 1) <= MOST_BYTES:
                    stream.rewind()
                    return stream.read()
            except (EOFError, OSError, zlib.error) as error:
                raise SterlingError(f"{path} is not a whole gzip file: {error}") from error
    raise SterlingError(
        f"{path} holds more than {MOST_BYTES / 2**30:g} GiB of text. Use Parquet, or sparse "
        "arrays with MDP.from_pairs."
    )


def _as_utf8(path: PathLike, data: bytes, encoding: str | None) -> bytes:
    if data.isascii() and encoding is None:
        return data
    from bs4 import UnicodeDammit

    try:
        text = data.decode(encoding) if encoding else UnicodeDammit(data, user_encodings=_USUAL)
    except (LookupError, UnicodeError) as error:
        raise SterlingError(f"{path} cannot be read with encoding={encoding!r}: {error}") from error
    return (text if isinstance(text, str) else text.unicode_markup or "").encode()


def _parse(
    path: PathLike, data: bytes, start: int, separator: str, width: int, quoted: bool
) -> list[Any]:
    names, blanks = list(map(str, range(width))), itertools.count()
    if start == len(data):
        return [pa.chunked_array([], pa.string())] * width

    def on_odd_row(row: Any) -> str:
        blank = not row.text.strip(separator + " \t")
        return "skip" if blank and next(blanks) < _MOST_BLANKS else "error"

    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(start),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**21),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid:
        if next(blanks) > _MOST_BLANKS:
            raise SterlingError(f"{path} has over {_MOST_BLANKS:,} blank, short rows.") from None
        raise


def write_delimited(separator: str, file: BinaryIO, columns: Columns) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(map(as_text, columns))
    for first in range(0, len(next(iter(columns.values()))), 2**16):
        block = [column[first : first + 2**16] for column in columns.values()]
        cells = [map(as_text, c) if c.dtype == object else c.tolist() for c in block]
        writer.writerows(zip(*cells, strict=True))
    text.detach()
