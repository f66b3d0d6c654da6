"""Columns in which each cell is a vector, an image or a struct."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.table import DataTable, Renames, table_of_frame
from sterling.text import listing

_EXTRA = re.compile(r"(infos?|metadata)(/.*)?")
"""The keys under which D4RL keeps what is not a column, such as the weights of a network."""

_WRITTEN_VECTOR = re.compile(r"\s*[\[(][-+\d\s,.eE]*\d[-+\d\s,.eE]*[\])]\s*")
_WRITTEN_FRACTION = re.compile(r"\.\d*[1-9]")

_MOST_WRITTEN_LABELS = 100
"""Text such as "[0.5, 1.25]" is a vector if it has more values than this. The limit is ours."""


def table_of_arrays(data: object, renames: Renames, name: str) -> DataTable:
    """As `table_of_frame`, but a dict's columns may have further axes, or be dicts of arrays."""
    import pandas as pd

    if isinstance(data, pd.DataFrame) and isinstance(data.index, pd.DatetimeIndex):
        data = data.rename_axis(data.index.name or "index")
    if not isinstance(data, Mapping):
        return table_of_frame(data, renames, name)
    given = {key: _as_column(value) for key, value in data.items() if not _is_extra(key)}
    arrays = {key: value for key, value in given.items() if isinstance(value, np.ndarray)}
    lengths = {key: len(array) for key, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        shown = ", ".join(f"{key!r} has {length:,}" for key, length in lengths.items())
        raise SterlingError(f"The columns of {name} must be equally long, but {shown}.")
    wide = {key for key, array in arrays.items() if array.ndim > 1}
    flat = {key: np.zeros(lengths[key], bool) if key in wide else given[key] for key in given}
    table = table_of_frame(flat, renames, name)
    columns = list(table.columns)
    for key in wide:
        columns[table.headings.index(str(key))] = given[key]
    extras = [key for key in data if _is_extra(key)]
    columns += [_extra_column(data[key], len(table)) for key in extras]
    return replace(table, headings=[*table.headings, *extras], columns=columns)


def _is_extra(key: object) -> bool:
    return isinstance(key, str) and _EXTRA.fullmatch(key) is not None


def _extra_column(value: object, rows: int) -> Array:
    """An entry that has no value for each row is a blank column, so that it is listed as unused."""
    column = _as_column(value)
    if isinstance(column, list):
        column = np.fromiter(column, object)
    if isinstance(column, np.ndarray) and len(column) == rows:
        return column
    return np.broadcast_to(np.array(None), rows)


def _as_column(value: object) -> object:
    """An array for what is stored as one, such as an HDF5 dataset. pandas sees to the rest."""
    import pandas as pd

    if isinstance(value, Mapping) and value and all(map(np.ndim, value.values())):
        rows = zip(*value.values(), strict=False)
        return np.fromiter((dict(zip(value, row, strict=True)) for row in rows), object)
    is_pandas = isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    if is_pandas or np.ma.isMaskedArray(value) or not pd.api.types.is_array_like(value):
        return value
    array = np.asarray(value)
    return array if array.ndim else value


def stacked(table: DataTable, column: int) -> Array | None:
    """A column of arrays or lists as one array of numbers, or None for any other column.

    A blank cell becomes a row of NaN. Tuples are left alone, since they serve as labels.
    """
    given = table.columns[column]
    if table.is_text(column):
        return _of_written(table, column)
    if given.ndim > 1:
        return _numbers(table, column, given)
    first = _first_value(given)
    if isinstance(first, str):
        return _of_written(table, column)
    if not isinstance(first, list | np.ndarray) or np.asarray(first, object).size == 0:
        return None
    if any(isinstance(item, str | dict) for item in np.asarray(first, object).flat):
        return None
    return _of_cells(table, column, given.tolist())


def _first_value(column: Array) -> object:
    if column.dtype != object:
        return None
    return next((cell for cell in column if not _is_blank(cell)), None)


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and cell != cell)


def _of_written(table: DataTable, column: int) -> Array | None:
    """The vectors that pandas writes to a file of text, as "[0.5, 1.25]" or "[0.5  1.25]"."""
    if not _WRITTEN_VECTOR.fullmatch(str(table.columns[column][0])):
        return None
    texts = ["" if _is_blank(cell) else str(cell) for cell in table.columns[column]]
    distinct = set(texts)
    if len(distinct) <= _MOST_WRITTEN_LABELS or not any(map(_WRITTEN_FRACTION.search, distinct)):
        return None
    vectors: list[object] = []
    for row, text in enumerate(texts):
        try:
            numbers = [float(word) for word in text.strip("[]() ").replace(",", " ").split()]
        except ValueError:
            raise cells.bad_cell(table, column, row, "which is no vector of numbers") from None
        vectors.append(numbers or None)
    return _of_cells(table, column, vectors)


def _of_cells(table: DataTable, column: int, vectors: list[object]) -> Array:
    first = next(row for row, cell in enumerate(vectors) if not _is_blank(cell))
    shape = _unnested(table, column, first, vectors[first]).shape
    arrays = []
    for row, cell in enumerate(vectors):
        array = np.full(shape, np.nan) if _is_blank(cell) else _unnested(table, column, row, cell)
        if array.shape != shape:
            fault = (
                f"of shape {array.shape}, but at {table.locate(first)} it has the shape {shape}. "
                "Pad the vectors to one length or, if they are labels, make them tuples or text"
            )
            raise cells.bad_cell(table, column, row, fault)
        arrays.append(array)
    return _numbers(table, column, np.array(arrays))


def _unnested(table: DataTable, column: int, row: int, cell: object) -> Array:
    """One cell as an array. Parquet gives a list of lists as an array of arrays."""
    try:
        array = np.asarray(cell)
        if array.dtype == object and array.ndim:
            return np.array([_unnested(table, column, row, item) for item in array])
    except ValueError:
        raise cells.bad_cell(table, column, row, "whose rows differ in length") from None
    return array


def _numbers(table: DataTable, column: int, array: Array) -> Array:
    """Arrays of text or of mixed values are kept, if they have a value for each of some columns."""
    if not array.size:
        raise SterlingError(f"{table.name}: the vectors of {table.headings[column]!r} are empty.")
    if array.dtype.kind == "U":
        array = array.astype(object)
    if array.dtype.kind in "biuf" or (array.dtype == object and array.ndim == 2):
        return array
    raise SterlingError(f"{table.name}: {table.headings[column]!r} must hold real numbers.")


def fields_of(table: DataTable, column: int) -> dict[str, Array] | None:
    """The fields of a column of dicts or structs, or None for any other column."""
    given = table.columns[column]
    first = None if table.is_text(column) or given.ndim > 1 else _first_value(given)
    if not isinstance(first, dict) or not first:
        return None
    for row, cell in enumerate(given):
        if not (_is_blank(cell) or (isinstance(cell, dict) and cell.keys() == first.keys())):
            raise cells.bad_cell(table, column, row, f"but needs the keys {listing(list(first))}")
    return {
        str(key): np.fromiter((None if _is_blank(cell) else cell[key] for cell in given), object)
        for key in first
    }
