"""A log's columns of vectors and structs, spread into a column for each number."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.formats import vectors
from sterling.formats.table import DataTable
from sterling.models.log_covariates import MAX_FEATURE
from sterling.models.log_roles import LogColumns
from sterling.spaces import Vector

_ROLES_WITH_VECTORS = ("state", "next_state", "action", "episode")


class Spread(NamedTuple):
    """A table in which the columns of each role have one value in a cell, or else an image."""

    table: DataTable
    columns: LogColumns
    tuples: set[str]
    """The roles that were one column of vectors, whose labels are plain tuples."""


def spread(table: DataTable, columns: LogColumns, keep_images: bool) -> Spread:
    """Add the new columns after the table's own."""
    headings = list(table.headings)
    cells = list(table.columns)
    roles = columns._asdict()
    tuples = set()
    for role, own in columns._asdict().items():
        is_alone = len(own) == 1
        keeps_image = keep_images and is_alone and role in ("state", "next_state")
        roles[role] = []
        for column in own:
            stem = role if is_alone else table.headings[column]
            parts = list(_parts(table, column, stem, keeps_image))
            if len(parts) > 1 and role not in _ROLES_WITH_VECTORS:
                raise SterlingError(
                    f"{table.name}: {table.headings[column]!r} has {len(parts)} values in each "
                    f"row, but the {role} needs one."
                )
            if len(parts) == 1:
                cells[column] = parts[0][1]
                roles[role].append(column)
                continue
            if is_alone and parts[0][0] == f"{stem}_0":
                tuples.add(role)
            roles[role] += range(len(cells), len(cells) + len(parts))
            headings += [heading for heading, _ in parts]
            cells += [part for _, part in parts]
    stored = table.stored_numbers
    if stored is not None:
        stored = stored + [np.ones(len(table), bool)] * (len(cells) - len(stored))
    wider = replace(table, headings=headings, columns=cells, stored_numbers=stored)
    return Spread(wider, LogColumns(**roles), tuples)


def _parts(
    table: DataTable, column: int, stem: str, keeps_image: bool
) -> Iterator[tuple[str, Array]]:
    """The heading and the cells of each column that one column stands for."""
    fields = vectors.fields_of(table, column)
    if fields is not None:
        inner = replace(table, headings=list(fields), columns=list(fields.values()))
        for position, name in enumerate(fields):
            yield from _parts(inner, position, name, keeps_image=False)
        return
    array = vectors.stacked(table, column)
    if array is None:
        yield stem, table.columns[column]
    elif keeps_image and array.ndim > 2 and array[0].size > 1:
        yield stem, array
    else:
        components = array.reshape(len(array), -1).T
        yield from ((f"{stem}_{i}", component) for i, component in enumerate(components))


def holds_images(table: DataTable, column: int) -> bool:
    """Whether each cell of a column that has been spread is an array of several axes."""
    return not table.is_text(column) and table.columns[column].ndim > 2


def read_images(table: DataTable, columns: list[int]) -> tuple[Vector, list[Floats]]:
    """A box of the images' shape, and the flat rows of the states and of any next states."""
    from gymnasium.spaces import Box

    images, *others = (table.columns[column] for column in columns)
    if any(np.shape(other) != images.shape for other in others):
        raise SterlingError(f"{table.name}: state and next_state must have the same shape.")
    size = 8 * images.size * (2 + len(columns))
    checks.fits_in_memory(f"The states of {table.name}", size, "Use fewer rows or smaller images.")
    flat = [array.reshape(len(images), -1).astype(np.float64) for array in (images, *others)]
    if images.dtype == np.uint8:
        return Vector(Box(0, 255, images.shape[1:], np.uint8)), flat
    is_finite = (np.abs(flat[0]) < MAX_FEATURE).all(axis=1)
    if not is_finite.all():
        raise SterlingError(
            f"{table.place(int(is_finite.argmin()))}: {table.headings[columns[0]]!r} must hold "
            "finite numbers."
        )
    low = np.fmin.reduce([np.fmin.reduce(rows) for rows in flat]).reshape(images.shape[1:])
    high = np.fmax.reduce([np.fmax.reduce(rows) for rows in flat]).reshape(images.shape[1:])
    return Vector(Box(low, high, dtype=np.float64)), flat
