"""Sums for speed, sums for accuracy, and a hash."""

import numpy as np
from numba.extending import overload, register_jitable

from sterling.arrays import Floats
from sterling.compiled.parts import HOT, part

EPSILON = float(np.finfo(np.float64).eps)


@register_jitable(fastmath={"reassoc", "contract", "nsz"}, **HOT)  # type: ignore[untyped-decorator]
def dot(left: Floats, right: Floats) -> float:
    """Summed in whatever order suits the processor's vector instructions."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@part
def exact_sum(a: float, b: float) -> tuple[float, float]:
    """a + b as its rounded value and what rounding lost (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@part
def _halves(a: float) -> tuple[float, float]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


@part
def exact_product(a: float, b: float) -> tuple[float, float]:
    """a · b as its rounded value and what rounding lost (Dekker)."""
    (a1, a2), (b1, b2), product = _halves(a), _halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _low_bits_of_product(a: int, b: int) -> int:
    return a * b & 2**63 - 1


@overload(_low_bits_of_product)
def _compiled_product(a, b):  # type: ignore[no-untyped-def]
    """The compiler takes it that signed integers never overflow, so these must be unsigned."""
    return lambda a, b: np.int64(np.uint64(a) * np.uint64(b)) & 2**63 - 1


@part
def mixed(key: int, bits: int) -> int:
    """A hash of 63 bits, which is the same compiled or not."""
    key = _low_bits_of_product(key ^ bits ^ bits >> 32, 0x2545F4914F6CDD1D)
    return key ^ key >> 31
