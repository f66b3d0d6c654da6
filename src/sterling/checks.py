"""Checks that public functions make on their arguments, converting each to one type."""

import math
import sys
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sterling.arrays import Floats
from sterling.errors import SterlingError, unknown

if TYPE_CHECKING:
    from scipy.sparse import csr_array, lil_array, sparray

_Item = TypeVar("_Item")

_LARGEST_COUNT = 2**62
"""Two counts below this can be added in 64 bits."""
_LARGEST_MAGNITUDE = 1e100
"""Ours: a number this large can still be squared and summed without overflow."""
_SURELY_FITS = 2**28
"""The bytes below which the machine's memory is not looked up."""


def number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """A finite number from `low` to `high`; with `above`, `low` itself is refused."""
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        result = float(value)
        if math.isfinite(result) and low <= result <= high and not (above and result == low):
            return result
    limits = []
    if math.isfinite(low):
        limits.append(f"above {low:g}" if above else f"at least {low:g}")
    if math.isfinite(high):
        limits.append(f"at most {high:g}")
    wanted = f"a finite number {' and '.join(limits)}".rstrip()
    raise SterlingError(f"{name} must be {wanted}, not {value!r}.")


def count(name: str, value: object, least: int = 1) -> int:
    """A whole number. 1e6 is one."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        result = int(value if isinstance(value, Integral) else float(value))
        if least <= result < _LARGEST_COUNT:
            return result
        if result >= _LARGEST_COUNT:
            raise SterlingError(f"{name} must be less than {_LARGEST_COUNT:.2g}, not {value!r}.")
    raise SterlingError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def choice(name: str, value: object, choices: Collection[str]) -> str:
    """One of some names."""
    if not isinstance(value, str) or value not in choices:
        raise unknown(name, value, choices)
    return value


def flag(name: str, value: object) -> bool:
    """True or False, for which 1 and 0 may stand."""
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise SterlingError(f"{name} must be True or False, not {value!r:.80}.")


def discount(value: object) -> float:
    return number("discount", value, 0, 1)


def seed(value: object) -> int:
    """The given seed, or a fresh one that can be printed and used again."""
    if value is None:
        return int(np.random.default_rng().integers(2**53))
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 0:
        raise SterlingError(f"seed must be a whole number of at least 0, not {value!r}.")
    return int(value)


def floats(name: str, value: Any) -> Floats:
    """An array of real numbers, which may be the caller's own."""
    # NumPy imports its masked arrays on first use, which a plain array should not pay for.
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if is_subclass and np.ma.is_masked(value):
        raise SterlingError(f"{name} has masked entries. Give them values, with its filled().")
    try:
        if not np.iscomplexobj(value):
            return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        pass
    raise SterlingError(f"{name} must be an array of real numbers, with rows of equal length.")


def is_sparse(value: object) -> bool:
    """Whether a value is one of SciPy's sparse arrays. SciPy is not imported to find out."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(value)


def sparse_rows(name: str, matrix: "sparray") -> "csr_array":
    """A sparse matrix of real numbers, by rows. It may share the caller's arrays.

    SciPy trusts the indices that it is given, and crashes the interpreter when it converts bad
    ones. They are therefore checked in the format in which they come.
    """
    from scipy import sparse

    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise SterlingError(f"{name} must be a matrix of real numbers, not {matrix!r:.80}.")
    try:
        if matrix.format == "coo":
            matrix = sparse.coo_array((matrix.data, matrix.coords), matrix.shape)
        elif matrix.format in ("csr", "csc", "bsr"):
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
            _check_indices(matrix)
        elif matrix.format == "lil" and not _has_whole_rows(matrix):
            raise ValueError("its rows do not fit its data")
        rows = sparse.csr_array(matrix, dtype=np.float64)
        if matrix.format != "csr":
            _check_indices(rows)
    except ValueError as error:
        raise SterlingError(
            f"{name} is not a valid sparse matrix: {error}. Its indices must count from 0, and "
            f"lie within its shape, {matrix.shape}."
        ) from error
    return rows


def _has_whole_rows(matrix: "lil_array") -> bool:
    lengths = list(map(len, matrix.rows))
    return len(lengths) == matrix.shape[0] and lengths == list(map(len, matrix.data))


def _check_indices(matrix: "sparray") -> None:
    if (np.diff(matrix.indptr) < 0).any():
        raise ValueError("its indptr falls")
    matrix.check_format(full_check=True)


def no_effect(reason: str, **arguments: object) -> None:
    """Refuse the first of these arguments that was given. `reason` follows its name."""
    for name, value in arguments.items():
        if value is not None:
            raise SterlingError(f"{name}= {reason}. Leave it out.")


def sequence(name: str, value: object) -> Any:
    """A collection with a length, which is returned as it is."""
    is_scalar_array = getattr(value, "ndim", 1) == 0
    if not isinstance(value, Collection) or isinstance(value, str) or is_scalar_array:
        raise SterlingError(f"{name} must be a list or an array, not {value!r:.80}.")
    return value


def finite(name: str, value: object) -> Floats:
    """An array of real numbers, none of which is NaN or huge."""
    array = floats(name, value)
    if not (np.abs(array) <= _LARGEST_MAGNITUDE).all():
        raise SterlingError(f"{name} must be a finite number, or an array of them.")
    return array


def fits_in_memory(what: str, size: float, advice: str) -> None:
    """Refuse a job that needs more bytes than the machine has, before anything is allocated."""
    if size <= _SURELY_FITS:
        return
    limit = _memory_limit()
    if size > limit:
        raise SterlingError(
            f"{what} needs about {size / 2**30:,.0f} GiB of memory, and this process can have "
            f"{limit / 2**30:,.0f} GiB. {advice}"
        )


def _memory_limit() -> int:
    """The machine's memory, or the cap on this process's address space if that is lower."""
    import psutil

    total = psutil.virtual_memory().total
    if not hasattr(psutil, "RLIMIT_AS"):  # Only Linux and FreeBSD have it.
        return total
    cap, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return min(total, cap) if cap > 0 else total


def named(name: str, given: Mapping[str, _Item] | None, items: str) -> Mapping[str, _Item]:
    """An optional dict from names to some `items`, which is empty if it was left out."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise SterlingError(f"{name} must be a dict from names to {items}, not {given!r:.80}.")
    return given
