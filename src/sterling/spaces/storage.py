"""Spaces to and from JSON."""

from collections import namedtuple
from typing import Any

import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.spaces.labels import Labels, as_json, plain
from sterling.spaces.structured import Product, Space, Vector


def describe(labels: Space) -> dict[str, Any]:
    """A label that JSON cannot hold is kept as its text, by which it still matches."""
    if isinstance(labels, Vector):
        return {"vector": _describe_space(labels.space)}
    if isinstance(labels, Product):
        return {"product": [[r.start, r.stop] for r in labels.ranges], "layout": labels.layout}
    if isinstance(labels.items, range):
        return {"range": [labels.items.start, labels.items.stop, labels.items.step]}
    return {"labels": list(map(as_json, labels)), "fields": labels.fields}


def restore_space(description: dict[str, Any]) -> Space:
    return (
        Vector(_restore_space(description["vector"]))
        if "vector" in description
        else restore(description)
    )


def restore(description: dict[str, Any]) -> Labels:
    if "product" in description:
        return Product([range(*r) for r in description["product"]], description["layout"])
    if "range" in description:
        return Labels(range(*description["range"]))
    items = list(map(plain, description["labels"]))
    return with_fields(items, description["fields"]) if description["fields"] else Labels(items)


def with_fields(rows: Any, fields: list[str]) -> Labels:
    """Labels that are NamedTuples, each equal to the plain tuple of its row."""
    state: Any = namedtuple("State", fields, rename=True)  # type: ignore[misc]
    return Labels([state._make(row) for row in rows])


_ARGUMENTS = {
    "Box": ("low", "high", "shape"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start"),
    "MultiBinary": ("n",),
}


def _describe_space(space: Any) -> list[Any]:
    kind = next(
        (
            cls.__name__
            for cls in type(space).__mro__
            if cls.__name__ in (*_ARGUMENTS, "Tuple", "Dict")
        ),
        None,
    )
    if kind is None:
        raise SterlingError(f"A file cannot hold the space {space}.")
    if kind == "Tuple":
        return [kind, list(map(_describe_space, space.spaces))]
    if kind == "Dict":
        return [kind, [(key, _describe_space(inner)) for key, inner in space.spaces.items()]]
    arguments = {name: np.asarray(getattr(space, name)).tolist() for name in _ARGUMENTS[kind]}
    return [kind, arguments | ({"dtype": str(space.dtype)} if kind == "Box" else {})]


def _restore_space(description: list[Any]) -> Any:
    from gymnasium import spaces

    kind, arguments = description
    if kind == "Tuple":
        return spaces.Tuple(map(_restore_space, arguments))
    if kind == "Dict":
        return spaces.Dict([(key, _restore_space(inner)) for key, inner in arguments])
    if kind == "Box":
        bounds = {name: np.array(arguments[name], arguments["dtype"]) for name in ("low", "high")}
        arguments = arguments | bounds
    return getattr(spaces, checks.choice("space", kind, _ARGUMENTS))(**arguments)
