"""Gymnasium's spaces as labels, or as vectors where they are not finite."""

import copy
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.spaces.entries import check_flattenable, entries_of
from sterling.spaces.labels import Labels, plain
from sterling.spaces.tuples import IntegerTuples, StateForm

if TYPE_CHECKING:
    import gymnasium

GymnasiumSpace: TypeAlias = "gymnasium.Space[Any]"

Layout: TypeAlias = dict[str, Any]
"""How integers nest, as JSON: {"tuple": [...]}, {"dict": [[key, ...]]}, {"array": shape} or {}."""

MOST_LABELS = 2**31 - 1


class _Combinations(Sequence[tuple[int, ...]]):
    """The Cartesian product of some ranges, which is never listed."""

    def __init__(self, ranges: list[range], form: StateForm) -> None:
        self.ranges = ranges
        self._form = form

    def __len__(self) -> int:
        return math.prod(map(len, self.ranges))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Combinations) and self.ranges == other.ranges

    def __getitem__(self, index: int | slice) -> Any:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[i] for i in position]
        digits = []
        for values in reversed(self.ranges):
            position, digit = divmod(position, len(values))
            digits.append(values[digit])
        return self._form.make_tuple(reversed(digits))


class Product(IntegerTuples):
    """Every combination of several integers. Labels are flat tuples, last entry fastest.

    `kind` is the class of those tuples.
    """

    def __init__(self, ranges: list[range], layout: Layout, kind: type = tuple) -> None:
        self.form = StateForm(len(ranges), kind)
        super().__init__(_Combinations(ranges, self.form))
        self.ranges = ranges
        self.layout = layout

    def integers(self, positions: Integers) -> Integers:
        integers = np.empty((len(self.ranges), len(positions)), np.int64)
        for row, values in zip(integers[::-1], reversed(self.ranges), strict=True):
            positions, digits = np.divmod(positions, len(values))
            row[:] = values.start + values.step * digits.astype(np.int64, copy=False)
        return integers.T

    def positions(self, integers: Integers) -> Integers:
        positions = np.zeros(len(integers), np.int64)
        is_inside = np.ones(len(integers), bool)
        for column, values in zip(integers.T, self.ranges, strict=True):
            digits, rest = np.divmod(column - values.start, values.step)
            is_inside &= (rest == 0) & (digits >= 0) & (digits < len(values))
            positions = positions * len(values) + digits
        return np.where(is_inside, positions, -1)

    def find(self, label: object) -> int:
        position = 0
        try:
            for values, digit in zip(self.ranges, flatten(label, self.layout), strict=True):
                position = position * len(values) + values.index(digit)
        except (LookupError, TypeError, ValueError):
            return -1
        return position

    def decode(self, position: Any) -> Any:
        label = self.items[position]
        return label if self.fields else nest(iter(label), self.layout)

    def decoded(self, positions: Integers) -> list[Any]:
        if self.fields or self.layout == {"tuple": [{}] * self.form.size}:
            return self.listed(positions)
        if "array" not in self.layout:
            return list(map(self.decode, positions.tolist()))
        rows = np.ascontiguousarray(self.integers(positions), self.layout["dtype"])
        return list(rows.reshape(-1, *self.layout["array"]))

    def decode_all(self, positions: Integers) -> Array:
        values = list(map(self.decode, positions))
        return np.array(values) if "array" in self.layout else np.fromiter(values, object)


def flatten(value: Any, layout: Layout) -> list[int]:
    """The integers of a value. One of the wrong form raises an error, or matches no label."""
    if isinstance(value, np.ndarray):
        return value.ravel().tolist()
    if isinstance(value, tuple) and all(type(item) is int for item in value):
        return list(value)
    if "dict" in layout and isinstance(value, dict):
        return [x for key, inner in layout["dict"] for x in flatten(value[key], inner)]
    if "tuple" in layout:
        items = zip(value, layout["tuple"], strict=True)
        return [x for item, inner in items for x in flatten(item, inner)]
    return np.ravel(value).tolist() if layout else [plain(value)]


def nest(digits: Iterator[int], layout: Layout) -> object:
    """The inverse of `flatten`."""
    if "tuple" in layout:
        return tuple(nest(digits, inner) for inner in layout["tuple"])
    if "dict" in layout:
        return {key: nest(digits, inner) for key, inner in layout["dict"]}
    if "array" in layout:
        shape = layout["array"]
        return np.fromiter(digits, layout["dtype"], math.prod(shape)).reshape(shape)
    return next(digits)


class Vector:
    """A space that is continuous or too large to list. Its values travel as flat arrays."""

    def __init__(self, space: GymnasiumSpace) -> None:
        from gymnasium import spaces

        self.space: Any = space
        self.size = spaces.flatdim(space)
        self._spaces = spaces  # Importing it at each call would slow every step of an env.
        one_hot = spaces.Discrete | spaces.MultiDiscrete
        self._one_hot = [entry for entry in entries_of(space) if isinstance(entry.space, one_hot)]
        """Gymnasium flattens an integer that is outside these as if it were another one."""

    def __repr__(self) -> str:
        return repr(self.space)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vector) and bool(self.space == other.space)

    def __reduce__(self) -> tuple[object, ...]:
        return Vector, (self.space,)

    def encode(self, value: object, kind: str) -> Floats:
        try:
            flat = np.asarray(self._spaces.flatten(self.space, value), np.float64)
            in_range = not self._one_hot or all(one.is_in_range(value) for one in self._one_hot)
            if in_range and flat.shape == (self.size,) and np.isfinite(flat).all():
                return flat
        except (LookupError, TypeError, ValueError):
            pass
        raise SterlingError(f"The {kind} {value!r:.200} is not a finite value of {self.space}.")

    def encode_all(self, values: object, kind: str) -> Floats:
        listed = checks.sequence(f"The {kind}s", values)
        if isinstance(values, np.ndarray) and isinstance(self.space, self._spaces.Box):
            is_batch = values.dtype.kind in "biuf" and values.shape[1:] == self.space.shape
            if is_batch and np.isfinite(rounded := values.astype(self.space.dtype)).all():
                return np.ascontiguousarray(rounded, float).reshape(-1, self.size)
        return np.array([self.encode(value, kind) for value in listed]).reshape(-1, self.size)

    def decode_all(self, flat: Floats) -> Array:
        return flat.reshape(-1, *self.space.shape).astype(self.space.dtype)

    def decode(self, flat: Any) -> Any:
        return self._spaces.unflatten(self.space, flat.copy())

    @property
    def is_box(self) -> bool:
        return isinstance(self.space, self._spaces.Box)

    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the most that each number of a flat value can be."""
        flat = self._spaces.flatten_space(self.space)
        assert isinstance(flat, self._spaces.Box)
        return flat.low.astype(float), flat.high.astype(float)

    def samples(self, count: int) -> list[object]:
        """The same values every time, drawn without disturbing the space's own generator."""
        space = self.seeded(0)
        return [space.sample() for _ in range(count)]

    def seeded(self, seed: int) -> GymnasiumSpace:
        """A copy of Gymnasium's space, to sample from."""
        space = copy.deepcopy(self.space)
        space.seed(seed)
        return space

    def buffer(self, rows: int) -> Array:
        return np.zeros((rows, self.size))

    def storage(self, rows: int) -> Array:
        """Like `buffer`, in no more memory than its values need: a byte for each pixel."""
        own = [self._flat_dtype(entry.space) for entry in entries_of(self.space)]
        for dtype in (np.uint8, np.float32):
            if all(np.can_cast(one, dtype) for one in own):
                return np.zeros((rows, self.size), dtype)
        return self.buffer(rows)

    def _flat_dtype(self, space: GymnasiumSpace) -> DTypeLike:
        """A finite entry is flattened to zeros and ones."""
        spaces = self._spaces
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            return bool
        return float if space.dtype is None else space.dtype


Space: TypeAlias = Labels | Vector


def space_of(space: object, name: str) -> Space:
    """The space for a Gymnasium space, a number of values, or a list of labels."""
    if isinstance(space, Labels | Vector):
        return space
    if isinstance(space, int | np.integer) and 0 < space <= MOST_LABELS:
        return Labels(range(space))
    if isinstance(space, list | tuple | range) and space:
        return Labels.of(space, name)
    from gymnasium import spaces

    if not isinstance(space, spaces.Space):
        raise SterlingError(
            f"{name} must be a Gymnasium space, a count or a list of labels, not {space!r}."
        )
    check_flattenable(space, name)
    ranges: list[range] = []
    layout = layout_of(space, ranges)
    counts = itertools.accumulate((r.stop - r.start for r in ranges), operator.mul)
    if layout is None or any(count > MOST_LABELS for count in counts):
        return Vector(space)
    return Product(ranges, layout) if layout else Labels(ranges[0])


def layout_of(space: GymnasiumSpace, ranges: list[range]) -> Layout | None:
    """Append the range of each integer in the space. None means that it is not finite."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        ranges.append(range(int(space.start), int(space.start) + int(space.n)))
        return {}
    if isinstance(space, spaces.Tuple):
        items = [layout_of(inner, ranges) for inner in space.spaces]
        return None if None in items else {"tuple": items}
    if isinstance(space, spaces.Dict):
        named = {key: layout_of(inner, ranges) for key, inner in space.spaces.items()}
        return None if None in named.values() else {"dict": list(map(list, named.items()))}
    low: Array
    high: Array
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
        low, high = space.low, space.high
    else:
        return None
    ranges.extend(range(int(a), int(b) + 1) for a, b in zip(low.flat, high.flat, strict=True))
    return {"array": list(low.shape), "dtype": str(space.dtype)}
