"""Sums for speed, sums for accuracy, and a hash."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba.extending import overload, register_jitable

from sterling.arrays import Floats
from sterling.compiled.parts import HOT, part

F = TypeVar("F", bound=Callable[..., object])

EPSILON = float(np.finfo(np.float64).eps)

_SPLITTER = 2.0**27 + 1
"""Veltkamp's factor, which splits a double into two halves of 26 bits."""

_LOW_63_BITS = 2**63 - 1
_XORSHIFT_MULTIPLIER = 0x2545F4914F6CDD1D
"""That of Vigna's xorshift64*."""


def dot(left: Floats, right: Floats) -> float:
    """Summed in whatever order suits the processor's vector instructions."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


register_jitable(fastmath={"reassoc", "contract", "nsz"}, **HOT)(dot)


def in_any_order(function: F) -> F:
    """As `part`, for sums and minima that may be taken in any order. It must not be given NaN."""
    register_jitable(fastmath={"reassoc", "nsz", "nnan"}, **HOT)(function)
    return function


@part
def exact_sum(a: float, b: float) -> tuple[float, float]:
    """a + b as its rounded value and what rounding lost (Knuth's TwoSum)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@part
def _halves(a: float) -> tuple[float, float]:
    scaled = a * _SPLITTER
    high = scaled - (scaled - a)
    return high, a - high


@part
def exact_product(a: float, b: float) -> tuple[float, float]:
    """a · b as its rounded value and what rounding lost (Dekker's TwoProduct)."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    product = a * b
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return product, lost


def _low_bits_of_product(a: int, b: int) -> int:
    return (a * b) & _LOW_63_BITS


def _compiled_product(a: object, b: object) -> object:
    """The compiler takes it that signed integers never overflow, so these must be unsigned."""
    return lambda a, b: np.int64(np.uint64(a) * np.uint64(b)) & _LOW_63_BITS


overload(_low_bits_of_product, strict=False)(_compiled_product)


@part
def mixed(key: int, bits: int) -> int:
    """A hash of 63 bits, which is the same compiled or not."""
    key = _low_bits_of_product(key ^ bits ^ (bits >> 32), _XORSHIFT_MULTIPLIER)
    return key ^ (key >> 31)
