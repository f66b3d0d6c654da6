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
from sterling.formats.cells import as_text, without_empty_rows
from sterling.formats.table import Columns, Renames, Table, known_headings, simplified

MOST_BYTES = 4 * 2**30
HEADER_WITHIN = 100
_USUAL = ["utf-8", "windows-1252"]
_SEPARATORS = ",;\t|"


def read_delimited(path: PathLike, renames: Renames, encoding: str | None) -> Table:
    data = text_of(path, encoding)
    lines = data[: 2**20].splitlines(keepends=True)[:HEADER_WITHIN]
    readings = [
        (number, separator, _split(line, separator))
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
    ]
    skipped, separator, headings = readings[header_among(path, [r[2] for r in readings], renames)]
    start = sum(map(len, lines[: skipped + 1]))

    def records() -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its line. Only error messages need this slow pass."""
        text = io.TextIOWrapper(io.BytesIO(data[start:]), "utf-8", "replace", newline="")
        reader, line = csv.reader(text, delimiter=separator), skipped + 2
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield line, cells
                line = skipped + 2 + reader.line_num
        except csv.Error as error:
            raise SterlingError(f"{path}, line {line}: a quote is not closed ({error}).") from error

    def locate(row: int) -> str:
        return f"line {next(itertools.islice(records(), row, None), ['?'])[0]}"

    try:
        columns = _parse(data, start, separator, len(headings))
    except pa.ArrowInvalid as error:
        for line, cells in records():
            if len(cells) != len(headings):
                raise SterlingError(
                    f"{path}, line {line} has {len(cells)} cells, and the header has "
                    f"{len(headings)}: {separator.join(cells)[:80]!r}. Complete or remove the "
                    f"line, and put quotes around any cell that contains {separator!r}."
                ) from error
        raise SterlingError(f"{path} is not a table of text: {str(error)[:200]!r}") from error
    return Table(str(path), headings, without_empty_rows(columns), locate, renames)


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


def _split(line: bytes, separator: str) -> list[str]:
    text = line.decode(errors="replace").rstrip("\r\n")[:100_000]
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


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


def _parse(data: bytes, start: int, separator: str, width: int) -> list[Any]:
    names = list(map(str, range(width)))
    if start == len(data):
        return [pa.chunked_array([], pa.string())] * width
    return pyarrow.csv.read_csv(
        pa.py_buffer(data).slice(start),
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**21),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=data.find(b'"', start) >= 0,
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(separator + " \t") else "skip"
            ),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).columns


def write_delimited(separator: str, file: BinaryIO, columns: Columns) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(map(as_text, columns))
    for first in range(0, len(next(iter(columns.values()))), 2**16):
        block = [column[first : first + 2**16] for column in columns.values()]
        cells = [map(as_text, c) if c.dtype == object else c.tolist() for c in block]
        writer.writerows(zip(*cells, strict=True))
    text.detach()
