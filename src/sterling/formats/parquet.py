"""Parquet files."""

from typing import Any, BinaryIO

import pyarrow as pa

from sterling import checks
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike, opened
from sterling.formats.table import Columns, Renames, Table


def read_parquet(path: PathLike, renames: Renames, encoding: str | None) -> Table:
    from pyarrow import parquet

    with opened(path) as file:
        try:
            source = parquet.ParquetFile(file)
            cells = source.metadata.num_rows * source.metadata.num_columns
            checks.fits_in_memory(str(path), 24 * cells, "Use a smaller model.")
            table = source.read()
        except (OSError, pa.ArrowException) as error:
            raise SterlingError(f"{path} is not a whole Parquet file: {error}") from error
    columns = list(map(_as_array, table.columns))
    return Table(str(path), table.column_names, columns, lambda row: f"row {row + 1}", renames)


def _as_array(column: Any) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.to_numpy()


def write_parquet(file: BinaryIO, columns: Columns) -> None:
    from pyarrow import parquet

    parquet.write_table(pa.table({name: _as_arrow(cells) for name, cells in columns.items()}), file)


def _as_arrow(cells: Array) -> Any:
    """A column has one type, so labels of several types, or of others, are written as text."""
    if cells.dtype != object:
        return cells
    kinds = set(map(type, cells)) - {type(None)}
    plain = len(kinds) == 1 and kinds <= {bool, int, float, str}
    plain &= all(abs(cell) < 2**63 for cell in cells if type(cell) is int)
    return pa.array(cells.tolist() if plain else [c if c is None else str(c) for c in cells])
