"""Spaces to and from JSON."""

import base64
from collections import namedtuple
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import Any

import numpy as np

from sterling import checks
from sterling.errors import SterlingError
from sterling.formats.table import Label
from sterling.spaces.covariates import Covariate, Covariates
from sterling.spaces.labels import Labels, as_json, plain
from sterling.spaces.parts import Parts
from sterling.spaces.structured import GymnasiumSpace, Product, Space, Vector
from sterling.spaces.tuples import ListedTuples, StateForm


def describe(space: Space) -> dict[str, Any]:
    """A label that JSON cannot hold is kept as its text, by which it still matches."""
    if isinstance(space, Covariates):
        columns = [[name, kind, list(map(as_json, levels))] for name, kind, levels in space.columns]
        box = _describe_gymnasium(space.space)
        return {"vector": box, "covariates": columns, "is_scalar": space.is_scalar}
    if isinstance(space, Parts):
        return {"parts": [[r.start, r.stop] for r in space.ranges], "layout": space.layout}
    if isinstance(space, Vector):
        return {"vector": _describe_gymnasium(space.space)}
    if isinstance(space, Product):
        ranges = [[r.start, r.stop, r.step][: 2 + (r.step != 1)] for r in space.ranges]
        fields = {"fields": space.fields} if space.fields else {}
        return {"product": ranges, "layout": space.layout, **fields}
    if isinstance(space, ListedTuples):
        table = space.table.astype(space.table.dtype.newbyteorder("<"))
        return {
            "tuples": base64.b64encode(table.tobytes()).decode(),
            "dtype": table.dtype.str,
            "size": space.form.size,
            "fields": space.fields,
            "is_array": space.form.kind is np.ndarray,
            "booleans": space.form.booleans,
        }
    if isinstance(space.items, range):
        return {"range": [space.items.start, space.items.stop, space.items.step]}
    return {"labels": list(map(as_json, space)), "fields": space.fields}


def restore_space(description: dict[str, Any]) -> Space:
    """The inverse of `describe`."""
    if "parts" in description:
        return Parts(list(starmap(range, description["parts"])), description["layout"])
    if "vector" not in description:
        return restore(description)
    vector = Vector(_restore_gymnasium(description["vector"]))
    if "covariates" not in description:
        return vector
    columns = [
        Covariate(name, kind, plain(levels)) for name, kind, levels in description["covariates"]
    ]
    return Covariates(columns, *vector.bounds(), description["is_scalar"])


def restore(description: dict[str, Any]) -> Labels:
    """The inverse of `describe`, for a space that is known to be finite."""
    if "product" in description:
        ranges = list(starmap(range, description["product"]))
        return Product(ranges, description["layout"], _tuple_class(description.get("fields")))
    if "tuples" in description:
        kind = np.ndarray if description["is_array"] else _tuple_class(description["fields"])
        table = np.frombuffer(base64.b64decode(description["tuples"]), description["dtype"])
        size = description["size"]
        form = StateForm(size, kind, tuple(description["booleans"]))
        return ListedTuples(table.reshape(-1, size), form)
    if "range" in description:
        return Labels(range(*description["range"]))
    items = list(map(plain, description["labels"]))
    if description["fields"]:
        return with_fields(items, description["fields"])
    return Labels(items)


def with_fields(rows: Iterable[Iterable[Label]], fields: Sequence[str]) -> Labels:
    """Labels that are NamedTuples, each equal to the plain tuple of its row."""
    return Labels(list(starmap(_tuple_class(fields), rows)))


def _tuple_class(fields: Sequence[str] | None) -> type:
    return namedtuple("State", fields, rename=True) if fields else tuple


def _describe_gymnasium(space: GymnasiumSpace) -> list[object]:
    """The name of the space's class, and its arguments."""
    from gymnasium import spaces

    match space:
        case spaces.Tuple():
            return ["Tuple", list(map(_describe_gymnasium, space.spaces))]
        case spaces.OneOf():
            return ["OneOf", list(map(_describe_gymnasium, space.spaces))]
        case spaces.Dict():
            items = space.spaces.items()
            return ["Dict", [(key, _describe_gymnasium(inner)) for key, inner in items]]
        case spaces.Box():
            arguments = _as_lists(low=space.low, high=space.high, shape=space.shape)
            return ["Box", arguments | {"dtype": str(space.dtype)}]
        case spaces.Discrete():
            return ["Discrete", _as_lists(n=space.n, start=space.start)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", _as_lists(nvec=space.nvec, start=space.start)]
        case spaces.MultiBinary():
            return ["MultiBinary", _as_lists(n=space.n)]
        case spaces.Text():
            lengths = _as_lists(min_length=space.min_length, max_length=space.max_length)
            return ["Text", lengths | {"charset": "".join(space.character_list)}]
    raise SterlingError(f"A file cannot hold the space {space}.")


def _as_lists(**arrays: object) -> dict[str, object]:
    return {name: np.asarray(array).tolist() for name, array in arrays.items()}


def _restore_gymnasium(description: list[Any]) -> GymnasiumSpace:
    from gymnasium import spaces

    kind, arguments = description
    if kind == "Tuple":
        return spaces.Tuple(map(_restore_gymnasium, arguments))
    if kind == "OneOf":
        return spaces.OneOf(map(_restore_gymnasium, arguments))
    if kind == "Dict":
        return spaces.Dict([(key, _restore_gymnasium(inner)) for key, inner in arguments])
    if kind == "Box":
        bounds = {name: np.array(arguments[name], arguments["dtype"]) for name in ("low", "high")}
        arguments = arguments | bounds
    classes = {
        "Box": spaces.Box,
        "Discrete": spaces.Discrete,
        "MultiDiscrete": spaces.MultiDiscrete,
        "MultiBinary": spaces.MultiBinary,
        "Text": spaces.Text,
    }
    return classes[checks.choice("space", kind, classes)](**arguments)
