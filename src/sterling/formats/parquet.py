"""Parquet files."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa

from sterling import checks
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike, opened
from sterling.formats.table import Columns, DataTable, Described, Renames


def read_parquet(path: PathLike, renames: Renames, encoding: str | None) -> DataTable:
    """A table of typed columns. A list's cells are arrays, and a struct's are dicts."""
    from pyarrow import parquet

    checks.no_effect("is for a file of text, and Parquet is always in UTF-8", encoding=encoding)
    with opened(path) as file:
        try:
            meta = parquet.read_metadata(file)
            unpacked = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
            size = 24 * meta.num_rows * meta.num_columns + 2 * unpacked
            checks.fits_in_memory(str(path), size, "Use a smaller table.")
            paths = [meta.schema.column(i).path for i in range(meta.num_columns)]
            flat = [name for name in meta.schema.to_arrow_schema().names if name in paths]
            table = parquet.ParquetFile(
                file, read_dictionary=flat, page_checksum_verification=True
            ).read()
            columns = list(map(_as_array, table.columns))
        except (OSError, UnicodeError, LookupError, pa.ArrowException) as error:
            raise SterlingError(f"{path} is not a whole Parquet file: {error}") from error
    headings = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return DataTable(str(path), headings, columns, lambda row: f"row {row + 1}", renames)


def _as_array(column: pa.ChunkedArray) -> Array:
    """Text stays a dictionary until here, so that equal cells share one string."""
    if pa.types.is_dictionary(column.type):
        whole = column.combine_chunks()
        whole.validate(full=True)
        distinct = np.append(np.asarray(whole.dictionary).astype(object), np.array([None]))
        return distinct[np.asarray(whole.indices.cast(pa.int64()).fill_null(-1))]
    if pa.types.is_struct(column.type):
        return np.fromiter(column.to_pylist(), object, len(column))
    if pa.types.is_time(column.type):
        return column.cast(pa.string()).to_numpy()
    return column.to_numpy()


def write_parquet(file: BinaryIO, columns: Columns) -> None:
    from pyarrow import parquet

    table = pa.table({name: _as_arrow(cells) for name, cells in columns.items()})
    if isinstance(columns, Described):
        facts = {name: str(fact) for name, fact in columns.facts().items()}
        table = table.replace_schema_metadata(facts)
    parquet.write_table(table, file, write_page_checksum=True)


def _as_arrow(cells: Array) -> "Array | pa.Array":
    """A column has one type, so labels of several types, or of others, are written as text."""
    if cells.dtype != object:
        return cells
    kinds = set(map(type, cells)) - {type(None)}
    has_one_type = len(kinds) == 1 and kinds <= {bool, int, float, str}
    if has_one_type and all(abs(cell) < 2**63 for cell in cells if type(cell) is int):
        return pa.array(cells.tolist())
    return pa.array([None if cell is None else str(cell) for cell in cells])
