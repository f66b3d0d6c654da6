"""Observations and actions in an ONNX graph, in the env's own terms."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from sterling.arrays import Array, offsets_of
from sterling.errors import SterlingError
from sterling.policies.portable.description import label_array
from sterling.policies.portable.graph import Graph, Tensor
from sterling.spaces import Covariates, Labels, Parts, Product, Space, Vector
from sterling.spaces.masks import MASK_KEY
from sterling.spaces.structured import GymnasiumSpace, Layout

_OBSERVATION, _ACTION = "observation", "action"
_OUTSIDE = "An observation is outside its space"


class _Entry(NamedTuple):
    """One input or output. A Dict or a Tuple has one for each thing in it."""

    name: str
    dtype: DTypeLike
    shape: tuple[int, ...]
    one_hot: tuple[range, ...] = ()
    """The values of each of its integers, if those are one-hot in a flat observation."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def observations(graph: Graph, states: Space) -> Tensor:
    """Add the inputs. The result is a column of positions, or else flat rows of float64."""
    if isinstance(states, Vector):
        return _flat_rows(graph, states)
    if isinstance(states, Product):
        entries = _entries_of_layout(_OBSERVATION, states.layout)
        ranges = states.ranges
    elif isinstance(states.items, range):
        entries = _entries_of_layout(_OBSERVATION, {})
        ranges = [states.items]
    else:
        return _listed_positions(graph, label_array(states))
    integers = graph.op("Concat", *[_read(graph, entry, np.int64) for entry in entries], axis=1)
    sizes = list(map(len, ranges))
    strides = np.array([math.prod(sizes[i + 1 :]) for i in range(len(sizes))], np.int64)
    digits = _digits(graph, integers, ranges)
    return graph.op("ReduceSum", graph.op("Mul", digits, strides), [1])


def observed_mask(graph: Graph, actions: Labels | Parts) -> Tensor | None:
    """The mask within a Dict observation, with a flag for each action or option."""
    name = f"{_OBSERVATION}.{MASK_KEY}"
    if not any(f"{one}.".startswith(f"{name}.") for one in graph.input_shapes):
        return None
    shape = graph.input_shapes.get(name)
    width = actions.options if isinstance(actions, Parts) else len(actions)
    if shape == (width,):
        return graph.cast(name, bool)
    counts = list(map(len, actions.ranges)) if isinstance(actions, Product) else []
    if shape != (sum(counts),):
        raise SterlingError(
            f"For ONNX, an observation's {MASK_KEY!r} must be one row of flags: for each action, "
            "or for each part end to end. Wrap the env to give it so."
        )
    options = (
        np.array(np.unravel_index(np.arange(width), counts)).T + offsets_of(np.array(counts))[:-1]
    )
    by_part = graph.op("Gather", graph.cast(name, np.int64), options.astype(np.int64), axis=1)
    return graph.cast(graph.op("ReduceMin", by_part, [2], keepdims=0), bool)


def add_finite_actions(graph: Graph, actions: Labels, positions: Tensor) -> None:
    """Add the outputs for a column of positions."""
    labels = label_array(actions)
    chosen = graph.op("Gather", labels.reshape(len(labels), -1), graph.reshape(positions, ()))
    if isinstance(actions, Product):
        add_integer_actions(graph, actions.layout, chosen)
    else:
        graph.output(_ACTION, chosen, labels.dtype, labels.shape[1:])


def add_integer_actions(graph: Graph, layout: Layout, integers: Tensor) -> None:
    """Add the outputs for actions that are made of integers, given as flat rows."""
    start = 0
    for entry in _entries_of_layout(_ACTION, layout):
        part = graph.columns(integers, start, start + entry.size)
        graph.output(entry.name, part, entry.dtype, entry.shape)
        start += entry.size


def add_continuous_actions(graph: Graph, actions: Vector, flat: Tensor) -> None:
    graph.output(_ACTION, flat, actions.space.dtype, actions.space.shape)


def _read(graph: Graph, entry: _Entry, dtype: DTypeLike) -> Tensor:
    tensor = graph.input(entry.name, entry.dtype, entry.shape)
    return graph.reshape(graph.cast(tensor, dtype), (entry.size,))


def _digits(graph: Graph, integers: Tensor, ranges: list[range]) -> Tensor:
    """The position of each column's integers in that column's range."""
    starts, steps, sizes = np.array([[one.start, one.step, len(one)] for one in ranges]).T
    distances = graph.op("Sub", integers, starts)
    digits = graph.op("Div", distances, steps)
    nearest = graph.op("Min", graph.op("Max", digits, 0), sizes - 1)
    is_inside = graph.op("Equal", graph.op("Mul", nearest, steps), distances)
    return graph.require(is_inside, _OUTSIDE, digits)


def _listed_positions(graph: Graph, labels: Array) -> Tensor:
    """Each column of the labels narrows down the states, so no key outgrows 64 bits."""
    table = labels.reshape(len(labels), -1)
    rows = graph.input(_OBSERVATION, labels.dtype, labels.shape[1:])
    rows = graph.reshape(rows, table.shape[1:])
    if table.dtype == bool:
        table, rows = table.astype(np.int64), graph.cast(rows, np.int64)

    def find(tensor: Tensor, distinct: Array) -> Tensor:
        found = graph.index_among(tensor, distinct)
        return graph.require(graph.op("GreaterOrEqual", found, 0), _OUTSIDE, found)

    values, groups = np.unique(table[:, 0], return_inverse=True)
    group = find(graph.columns(rows, 0, 1), values)
    for column in range(1, table.shape[1]):
        values, codes = np.unique(table[:, column], return_inverse=True)
        code = find(graph.columns(rows, column, column + 1), values)
        keys, groups = np.unique(groups * len(values) + codes, return_inverse=True)
        group = find(graph.op("Add", graph.op("Mul", group, len(values)), code), keys)
    if groups.max() + 1 < len(labels):
        raise SterlingError(
            "Two of this policy's states are the same as text, such as 1 and '1', so ONNX could "
            "not tell them apart. Rename one."
        )
    return graph.op("Gather", np.argsort(groups), group)


def _flat_rows(graph: Graph, states: Vector) -> Tensor:
    """What `gymnasium.spaces.flatten` gives."""
    if isinstance(states, Covariates) and states.has_text:
        raise SterlingError(
            f"Some of {states} are text, and such a policy cannot be exported to ONNX. Give each "
            "level a column of 0 and 1, or save the policy as .npz."
        )
    parts = []
    for entry in _entries_of_space(_OBSERVATION, states.space):
        if not entry.one_hot:
            parts.append(_read(graph, entry, np.float64))
            continue
        digits = _digits(graph, _read(graph, entry, np.int64), list(entry.one_hot))
        for column, values in enumerate(entry.one_hot):
            digit = graph.columns(digits, column, column + 1)
            parts.append(graph.one_hot(digit, len(values), np.float64))
    rows = graph.op("Concat", *parts, axis=1)
    is_finite = graph.op("Less", graph.op("Abs", rows), math.inf)
    return graph.require(is_finite, "An observation is not finite", rows)


def _entries_of_layout(name: str, layout: Layout) -> list[_Entry]:
    if "array" in layout:
        return [_Entry(name, layout["dtype"], tuple(layout["array"]))]
    if not layout:
        return [_Entry(name, np.int64, ())]
    if "tuple" in layout and not any(layout["tuple"]):
        return [_Entry(name, np.int64, (len(layout["tuple"]),))]
    items = layout["dict"] if "dict" in layout else enumerate(layout["tuple"])
    return [entry for key, inner in items for entry in _entries_of_layout(f"{name}.{key}", inner)]


def _entries_of_space(name: str, space: GymnasiumSpace) -> list[_Entry]:
    from gymnasium import spaces

    match space:
        case spaces.Box() | spaces.MultiBinary():
            return [_Entry(name, space.dtype, space.shape)]
        case spaces.Discrete():
            return [_Entry(name, np.int64, (), (range(space.start, space.start + space.n),))]
        case spaces.MultiDiscrete():
            ranges = map(range, space.start.flat, (space.start + space.nvec).flat)
            return [_Entry(name, space.dtype, space.shape, tuple(ranges))]
        case spaces.Tuple():
            items = {str(key): inner for key, inner in enumerate(space.spaces)}
        case spaces.Dict():
            items = space.spaces
        case _:
            raise SterlingError(f"ONNX has no input for {space}. Wrap the env to give a Box.")
    entries = [
        entry for key, inner in items.items() for entry in _entries_of_space(f"{name}.{key}", inner)
    ]
    is_integers = all(isinstance(inner, spaces.Discrete) for inner in items.values())
    if is_integers and isinstance(space, spaces.Tuple):
        values = tuple(entry.one_hot[0] for entry in entries)
        return [_Entry(name, np.int64, (len(values),), values)]
    return entries
