"""Reading a mask of actions that have parts."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sterling.arrays import Array, Flags
from sterling.errors import SterlingError
from sterling.spaces.parts import Parts
from sterling.spaces.structured import Layout, Product

_EITHER = 2
"""In Gymnasium's mask of a MultiBinary space, 0 and 1 fix a part, and this leaves it free."""


def allowed_options(mask: object, actions: Parts) -> Flags:
    """Whether a mask allows each option.

    The mask has the form that Gymnasium's `sample` takes, or is the parts' masks end to end, or
    has an entry for each joint action.
    """
    counts = [len(values) for values in actions.ranges]
    parts = _by_part(mask, counts, actions.layout)
    if parts is not None:
        return np.concatenate(parts)
    try:
        joint = _flags(mask, math.prod(counts)).reshape(counts)
    except (TypeError, ValueError):
        raise SterlingError(
            f"The {actions} take a tuple with a mask for each part, which holds 1 (allowed) or 0 "
            f"for each of its values, not {mask!r:.200}."
        ) from None
    return _of_joint(joint, actions)


def joint_mask(mask: object, actions: Product) -> Flags | None:
    """A flag for each joint action, from the parts' masks. None if the mask has another form."""
    parts = _by_part(mask, [len(values) for values in actions.ranges], actions.layout)
    return None if parts is None else functools.reduce(np.logical_and.outer, parts).ravel()


def _by_part(mask: object, counts: list[int], layout: Layout) -> list[Flags] | None:
    """The flags of each part, or None if the mask is not theirs, nested or end to end."""
    numbers = _as_numbers(mask)
    try:
        if numbers is not None and numbers.shape == (sum(counts),):
            return np.split(_flags(numbers, len(numbers)), np.cumsum(counts)[:-1])
        return _of_each_part(mask, layout, iter(counts))
    except (LookupError, TypeError, ValueError):
        return None


def _as_numbers(mask: object) -> Array | None:
    try:
        array = np.asarray(mask)
    except ValueError:  # Its items differ in length.
        return None
    return array if array.dtype.kind in "biuf" else None


def _flags(mask: object, count: int) -> Flags:
    if mask is None:
        return np.ones(count, bool)
    array = np.asarray(mask)
    if array.shape != (count,) or not ((array == 0) | (array == 1)).all():
        raise ValueError(mask)
    return array != 0


def _of_each_part(mask: Any, layout: Layout, counts: Iterator[int]) -> list[Flags]:
    """From masks that nest as the space does. None allows all of what it stands for."""
    if not layout or layout.get("array") == []:
        return [_flags(mask, next(counts))]
    inner: list[Layout]
    if "dict" in layout:
        inner = [item for _, item in layout["dict"]]
        if isinstance(mask, dict) and len(mask) == len(inner):
            mask = [mask[key] for key, _ in layout["dict"]]
    elif "tuple" in layout:
        inner = layout["tuple"]
    else:
        numbers = _as_numbers(mask)
        if numbers is not None and list(numbers.shape) == layout["array"]:
            return [_of_binary(number, next(counts)) for number in numbers.flat]
        length, *shape = layout["array"]
        inner = [{"array": shape} if shape else {}] * length
    if mask is not None and len(mask) != len(inner):  # One for each part, with no nesting.
        inner = [{}] * _size(layout)
    masks = [None] * len(inner) if mask is None else mask
    pairs = zip(masks, inner, strict=True)
    return [flags for own, item in pairs for flags in _of_each_part(own, item, counts)]


def _size(layout: Layout) -> int:
    """The number of parts."""
    if "dict" in layout:
        return sum(_size(inner) for _, inner in layout["dict"])
    if "tuple" in layout:
        return sum(map(_size, layout["tuple"]))
    return math.prod(layout.get("array", ()))


def _of_binary(number: float, count: int) -> Flags:
    if count != 2 or number not in (0, 1, _EITHER):
        raise ValueError(number)
    return np.array([number != 1, number != 0])


def _of_joint(joint: Flags, actions: Parts) -> Flags:
    """A mask with an axis for each part, if it bars only what masks of the parts could."""
    axes = range(joint.ndim)
    each = [joint.any(axis=tuple(other for other in axes if other != axis)) for axis in axes]
    if joint.sum() != math.prod(int(flags.sum()) for flags in each):
        raise SterlingError(
            f"The mask bars combinations of parts, but each part of the {actions} is chosen by "
            "itself. Give a mask for each part, or make the actions one Discrete space."
        )
    return np.concatenate(each)
