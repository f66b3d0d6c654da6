"""Reading and writing tables, in the format that the file's ending names."""

import gzip
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import pyarrow as pa

from sterling import checks
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_gzipped, suffix
from sterling.formats.cells import without_footnotes
from sterling.formats.delimited import read_delimited, write_delimited
from sterling.formats.numbers import check_decimal
from sterling.formats.parquet import read_parquet, write_parquet
from sterling.formats.table import Columns, DataTable, Renames
from sterling.formats.workbooks import read_workbook, write_workbook

T = TypeVar("T")

_TEXT = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")

READERS: dict[str, Callable[[PathLike, Renames, str | None], DataTable]] = {
    **dict.fromkeys(_TEXT, read_delimited),
    ".parquet": read_parquet,
    **dict.fromkeys(WORKBOOKS, read_workbook),
}
WRITERS: dict[str, Callable[..., None]] = {
    ".csv": partial(write_delimited, ","),
    ".tsv": partial(write_delimited, "\t"),
    ".parquet": write_parquet,
    ".xlsx": write_workbook,
}
"""Each takes a binary stream and the columns."""


def format_of(path: PathLike, formats: Mapping[str, T]) -> T:
    """The entry for the file's ending. Only text may be gzipped."""
    if suffix(path) not in formats or (is_gzipped(path) and suffix(path) not in _TEXT):
        raise SterlingError(f"{path}: the name of a table must end in {', '.join(formats)}.")
    return formats[suffix(path)]


def read_table(
    path: PathLike,
    renames: Renames,
    encoding: str | None = None,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
) -> DataTable:
    """Read a file by the reader for its ending. The arguments are those of `read_model`."""
    read: Callable[..., DataTable] = format_of(path, READERS)
    check_decimal(decimal)
    if suffix(path) in WORKBOOKS:
        read = partial(read, sheet=sheet)
    else:
        checks.no_effect(f"is for a workbook, and {path} is none", sheet=sheet)
    if suffix(path) in _TEXT:
        read = partial(read, decimal=decimal)
    try:
        table = read(path, renames, encoding)
    except MemoryError:
        raise SterlingError(f"{path} does not fit in memory.") from None
    return without_footnotes(replace(table, decimal=decimal))


def release_text() -> None:
    """Give back the memory of the tables that are gone, which Arrow would keep for a while."""
    pa.default_memory_pool().release_unused()


def write_table(path: PathLike, columns: Columns) -> None:
    write = format_of(path, WRITERS)
    with atomic(path) as file:
        if is_gzipped(path):
            # With no name and no time in it, the same table always gives the same bytes.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as stream:
                write(stream, columns)
        else:
            write(file, columns)
