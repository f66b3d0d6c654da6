"""pandas objects, put in the order of a model's labels."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.spaces.labels import Labels

if TYPE_CHECKING:
    import pandas as pd

_Pandas: TypeAlias = "pd.Series | pd.DataFrame"


def is_series(value: object) -> TypeGuard["pd.Series"]:
    """Whether a value is a pandas Series. pandas is not imported to find out."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series)


def is_frame(value: object) -> TypeGuard["pd.DataFrame"]:
    """Whether a value is a pandas DataFrame."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_pandas(value: object) -> TypeGuard[_Pandas]:
    return is_series(value) or is_frame(value)


def has_labels(axis: "pd.Index") -> bool:
    """False for the unnamed 0, 1, 2... that pandas gives to an axis that has no labels."""
    only_counts = axis.dtype.kind in "iu" and np.array_equal(axis, np.arange(len(axis)))
    return not only_counts or axis.name is not None


def labels_of(name: str, axis: "pd.Index") -> Labels:
    return Labels.of(axis.tolist(), f"The labels of {name}")


def axes_of(name: str, given: object) -> list[Labels | None]:
    """The labels along each axis of a Series, a frame or a dict, or None for one that has none."""
    axes = []
    if isinstance(given, Mapping):
        axes = [Labels.of(given, f"The keys of {name}")]
    elif is_pandas(given):
        axes = [labels_of(name, axis) for axis in given.axes]
    return [None if labels == range(len(labels)) else labels for labels in axes]


def positions_of(name: str, axis: "pd.Index", labels: Labels) -> Integers:
    """Where each entry of an axis stands among `labels`. An axis with no labels is in order."""
    own = labels_of(name, axis)
    positions = labels.match(own)
    if (positions >= 0).all():
        if len(np.unique(positions)) < len(positions):
            raise SterlingError(f"The labels of {name} must all be different, not {own}.")
        return positions
    if not has_labels(axis) and len(axis) == len(labels):
        return np.arange(len(labels))
    raise SterlingError(
        f"{name} has the label {own[int(positions.argmin())]!r}, which is not one of {labels}. "
        "pandas objects are matched by label. Correct it, or give .to_numpy() to go by position."
    )


def aligned(
    name: str,
    value: object,
    rows: Labels,
    columns: Labels | None = None,
    *,
    fill: float | None = None,
) -> Floats:
    """An array of numbers. A Series or a frame is put in the order of `rows` and `columns`.

    Without `columns`, those of a frame keep their order. A label that the object lacks gets
    `fill`, and is an error if that is None.
    """
    if not is_pandas(value):
        return checks.floats(name, value)
    table = value if columns is None else _by_rows_and_columns(value, rows, columns, fill)
    has_missing = table.isna().any(axis=None)
    array = checks.floats(name, table.to_numpy(na_value=np.nan) if has_missing else table)
    for axis, (own, labels) in enumerate(zip(table.axes, (rows, columns), strict=False)):
        if labels is None:
            continue
        source = np.full(len(labels), -1)
        source[positions_of(name, own, labels)] = np.arange(len(own))
        lacking = np.flatnonzero(source < 0)
        if len(lacking) and (fill is None or not len(own)):
            raise SterlingError(f"{name} lacks the label {labels[lacking[0]]!r}. Add it.")
        array = np.take(array, source, axis)
        if len(lacking):
            np.moveaxis(array, axis, 0)[lacking] = fill
    return array


def _by_rows_and_columns(
    value: _Pandas, rows: Labels, columns: Labels, fill: float | None
) -> _Pandas:
    """Unstack a Series that is indexed by both, and transpose a frame that has them swapped."""

    def fits(axis: "pd.Index", labels: Labels) -> bool:
        return bool((labels.match(Labels(axis.tolist())) >= 0).all())

    if value.ndim == 1:
        if value.index.nlevels != 2 or not value.index.is_unique or fits(value.index, rows):
            return value
        value = value.unstack(fill_value=fill)
    if fits(value.index, rows) and fits(value.columns, columns):
        return value
    is_swapped = fits(value.index, columns) and fits(value.columns, rows)
    return value.T if is_swapped and any(map(has_labels, value.axes)) else value
