"""The images within an observation, and how they are scaled."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Integers, frozen
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.normalization import FIXED
from sterling.spaces import Space, Vector
from sterling.spaces.entries import entries_of
from sterling.spaces.structured import GymnasiumSpace

_BRIGHTEST_PIXEL = 255


class Image(NamedTuple):
    """A Box of three dimensions, which is an observation or an entry of one."""

    is_entry: bool
    shape: tuple[int, ...]
    span: slice
    """Where its pixels are in a flat observation."""
    pixel_factor: float
    has_known_range: bool


def images_in(states: Space) -> list[Image]:
    if not isinstance(states, Vector):
        return []
    from gymnasium import spaces

    images = []
    stop = 0
    for path, space in entries_of(states.space):
        start, stop = stop, stop + spaces.flatdim(space)
        if isinstance(space, spaces.Box) and len(space.shape) == 3:
            image = Image(
                is_entry=bool(path),
                shape=space.shape,
                span=slice(start, stop),
                pixel_factor=pixel_factor(space),
                has_known_range=space.dtype in (np.uint8, bool),
            )
            images.append(image)
    return images


def pixel_factor(space: GymnasiumSpace) -> float:
    """What turns pixels from 0 to 255 into 0 to 1, and leaves any other numbers as they are."""
    from gymnasium.spaces import Box

    if isinstance(space, Box) and space.dtype == np.uint8 and space.high.max() == _BRIGHTEST_PIXEL:
        return 1 / _BRIGHTEST_PIXEL
    return 1.0


def beside(images: list[Image], states: Vector) -> Integers:
    """The positions of the numbers that are in no image."""
    is_other = np.ones(states.size, bool)
    for image in images:
        is_other[image.span] = False
    return np.flatnonzero(is_other)


def fixed_scaling(images: list[Image], states: Vector) -> Scaled:
    """Pixels are multiplied by their factor, and other numbers scaled from their bounds."""
    center, factor = np.array(Scaled.between(*states.bounds()))
    for image in images:
        center[image.span] = 0
        factor[image.span] = image.pixel_factor
    return Scaled(frozen(center), frozen(factor))


def input_groups(images: list[Image], states: Vector) -> Integers:
    """An image is one group, unless it is bytes or bits. Each other number has its own."""
    groups = np.full(states.size, FIXED)
    others = beside(images, states)
    groups[others] = np.arange(len(others))
    for image in images:
        if not image.has_known_range:
            groups[image.span] = groups.max() + 1
    return groups
