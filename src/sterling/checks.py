"""Checks that public functions make on their arguments, converting each to one type."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from sterling.arrays import Floats
from sterling.errors import SterlingError, unknown


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number from `low` to `high`; with `above`, `low` itself is refused."""
    if isinstance(value, Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and low <= result <= high and not (above and result == low):
            return result
    limits = [f"{'above' if above else 'at least'} {low:g}"] * math.isfinite(low)
    limits += [f"at most {high:g}"] * math.isfinite(high)
    wanted = f"a finite number {' and '.join(limits)}".rstrip()
    raise SterlingError(f"{name} must be {wanted}, not {value!r}.")


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number. 1e6 is one."""
    whole = isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()
    if not (whole and least <= value < 2**62):
        raise SterlingError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown(name, value, choices)
    return value


def discount(value: Any) -> float:
    return number("discount", value, 0, 1)


def seed(value: Any) -> int:
    """The given seed, or a fresh one that can be printed and used again."""
    if value is None:
        return int(np.random.default_rng().integers(2**53))
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise SterlingError(f"seed must be a whole number of at least 0, not {value!r}.")
    return int(value)


def floats(name: str, value: Any) -> Floats:
    """An array of real numbers, which may be the caller's own."""
    try:
        if not np.iscomplexobj(value):
            return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        pass
    raise SterlingError(f"{name} must be an array of real numbers, with rows of equal length.")


def sequence(name: str, value: Any) -> Any:
    if (
        not isinstance(value, Collection)
        or isinstance(value, str)
        or getattr(value, "ndim", 1) == 0
    ):
        raise SterlingError(f"{name} must be a list or an array, not {value!r:.80}.")
    return value


def finite(name: str, value: Any) -> Floats:
    array = floats(name, value)
    if not (np.abs(array) <= 1e100).all():
        raise SterlingError(f"{name} must be a finite number, or an array of them.")
    return array


def fits_in_memory(what: str, size: float, advice: str) -> None:
    """Refuse a job that needs more bytes than the machine has, before anything is allocated."""
    if size > 2**28:
        import psutil

        total = psutil.virtual_memory().total
        if (
            hasattr(psutil, "RLIMIT_AS")
            and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0
        ):
            total = min(total, cap)
        if size > total:
            raise SterlingError(
                f"{what} needs about {size / 2**30:,.0f} GiB of memory, and this process can have "
                f"{total / 2**30:,.0f} GiB. {advice}"
            )
