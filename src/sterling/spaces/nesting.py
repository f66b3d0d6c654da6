"""How the values of a space nest in dicts and tuples, whether or not it is finite."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sterling.errors import SterlingError
from sterling.spaces.parts import Parts
from sterling.spaces.structured import GymnasiumSpace, Layout, Product, Space, Vector


def _nesting_of(space: Space) -> Layout:
    if isinstance(space, Product | Parts):
        return space.layout
    return _nesting_in(space.space) if isinstance(space, Vector) else {}


def _nesting_in(space: GymnasiumSpace) -> Layout:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return {"dict": [[key, _nesting_in(inner)] for key, inner in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": list(map(_nesting_in, space.spaces))}
    return {"array": list(space.shape or ())}


def _keys(layout: Layout) -> list[str]:
    """Every key of a Dict in the order of flattening, with the keys that lead to it."""
    keys = [key for inner in layout.get("tuple", ()) for key in _keys(inner)]
    for key, inner in layout.get("dict", ()):
        keys += [f"{key}.{deeper}" for deeper in _keys(inner)] or [str(key)]
    return keys


def check_same_keys(name: str, of_policy: Space, of_problem: Space) -> None:
    """Refuse a Dict whose entries would be mistaken for others. It may have further ones."""
    own, given = _keys(_nesting_of(of_policy)), _keys(_nesting_of(of_problem))
    if own and given and own != given and not set(own) < set(given):
        raise SterlingError(
            f"The policy's {name} have the entries {own}, and the problem's have {given}. Give "
            "the Dict the same keys in the same order. One that is made from a dict sorts them, "
            "and one that is made from a list of pairs does not."
        )


def unstacked(observations: Any, space: Space) -> Any:
    """A list in place of a vector env's dict or tuple of arrays. Any other batch stays as it is."""
    if not isinstance(observations, Mapping | tuple):
        return observations
    layout = _nesting_of(space)
    rows = _rows(observations, layout)
    if rows is None and "dict" in layout and isinstance(observations, Mapping):
        raise SterlingError(
            "The observations must be a list, or a dict with an array for each of the entries "
            f"{_keys(layout)}, whose first axis is the batch."
        )
    return observations if rows is None else rows


def _rows(values: Any, layout: Layout) -> list[Any] | None:
    """None means that the `values` are not arrays which nest in this way, with one more axis."""
    if "dict" in layout:
        inner = dict(layout["dict"])
        if not (isinstance(values, Mapping) and inner.keys() <= values.keys()):
            return None
        rows = _rows(tuple(values[key] for key in inner), {"tuple": list(inner.values())})
        return None if rows is None else [dict(zip(inner, row, strict=True)) for row in rows]
    if "tuple" in layout:
        if not (isinstance(values, tuple) and len(values) == len(layout["tuple"])):
            return None
        columns = [rows for rows in map(_rows, values, layout["tuple"]) if rows is not None]
        is_whole = len(columns) == len(values) and len(set(map(len, columns))) == 1
        return list(zip(*columns, strict=True)) if is_whole else None
    axes = len(layout.get("array", ())) + 1
    return list(values) if isinstance(values, np.ndarray) and values.ndim == axes else None
