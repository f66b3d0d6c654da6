"""Hashes of a log's contents, which do not depend on how its labels are numbered.

Saved policies hold these hashes, so they must never change. Their arithmetic wraps at 2**64.
"""

import struct
import zlib

import numpy as np

from sterling.arrays import Array, Integers, members, owners
from sterling.models.log import Log
from sterling.policies.provenance import DIGEST_MASK, Fingerprint
from sterling.spaces import Covariates, Labels, Space

_BASE = 0x9E3779B97F4A7C15
"""The base of the polynomial hashes. It is odd, so it has an inverse."""

_LARGEST_EXACT = 2**24
"""Single precision tells integers apart up to here. A larger label is hashed as text."""


def mixed(values: Integers) -> Integers:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    hashes = values.astype(np.uint64)
    hashes += np.uint64(_BASE)
    hashes ^= hashes >> np.uint64(30)
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes ^= hashes >> np.uint64(27)
    hashes *= np.uint64(0x94D049BB133111EB)
    hashes ^= hashes >> np.uint64(31)
    return hashes


def number_codes(numbers: Array) -> Integers:
    """The bits of each number in single precision, which a trip through a file leaves alone."""
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32, order="C")
    rounded += 0  # This turns -0.0 into 0.0.
    return rounded.view(np.uint32)


def value_hashes(space: Space, values: Array) -> Integers:
    """A hash of each row's state or action. It is the same for a label as for its covariates."""
    if isinstance(space, Labels):
        return mixed(_label_codes(space))[values]
    if isinstance(space, Covariates) and space.has_text:
        codes = np.column_stack(list(map(_column_codes, space.table(values).values())))
    else:
        codes = number_codes(values)
    return mixed(np.einsum("ij,j->i", codes, _powers(_BASE, codes.shape[1])))


def _column_codes(column: Array) -> Integers:
    from pandas import factorize

    if column.dtype != object:
        return number_codes(column)
    positions, distinct = factorize(column, use_na_sentinel=False)
    return _label_codes(Labels(distinct.tolist()))[positions]


def _label_codes(labels: Labels) -> Integers:
    items = labels.items
    if isinstance(items, range) and max(abs(items.start), abs(items.stop)) < _LARGEST_EXACT:
        return number_codes(labels.take(np.arange(len(labels))))
    return np.fromiter(map(_label_code, labels), np.uint64, len(labels))


def _label_code(label: object) -> int:
    if isinstance(label, tuple):
        code = 0
        for part in reversed(label):
            code = (code * _BASE + _label_code(part)) % 2**64
        return code
    if isinstance(label, int | float) and abs(label) < _LARGEST_EXACT:
        return int.from_bytes(struct.pack(">f", label + 0.0))
    return zlib.crc32(str(label).encode(errors="replace"))


def fingerprint_of(log: Log) -> Fingerprint:
    """Actions and rewards are kept apart from states, which may be read in several ways."""
    rows = log.rows
    outcomes = value_hashes(log.actions, rows.action) << np.uint64(32)
    outcomes |= number_codes(rows.reward)
    states = episode_hashes(value_hashes(log.states, rows.state), log.offsets)
    return Fingerprint(outcomes, log.offsets, states)


def selection(whole: Fingerprint, episodes: Integers) -> Fingerprint:
    """The fingerprint of some episodes."""
    rows, offsets = members(whole.offsets, episodes)
    return Fingerprint(whole.outcomes[rows], offsets, whole.states[episodes])


def episode_hashes(of_rows: Integers, offsets: Integers) -> Integers:
    """A hash of each episode's rows, in their order."""
    if len(offsets) > len(of_rows):
        return mixed(of_rows)
    step = np.arange(len(of_rows)) - offsets[owners(offsets)]
    weighted = mixed(of_rows)
    weighted *= _powers(_BASE, int(step.max()) + 1)[step]
    return np.add.reduceat(weighted, offsets[:-1].astype(np.intp))


def outcome_hashes(log: Fingerprint) -> Integers:
    """A hash of each episode's actions and rewards."""
    return episode_hashes(log.outcomes, log.offsets)


def full_hashes(log: Fingerprint) -> Integers:
    """A hash of each episode's states, actions and rewards."""
    return outcome_hashes(log) ^ mixed(log.states)


def multiset_digest(hashes: Integers) -> int:
    """A digest that does not depend on the order."""
    return int(mixed(hashes).sum()) & DIGEST_MASK


def sequence_digest(codes: Integers) -> int:
    """The hash of `RollingHash` for all the codes, as a digest."""
    return int(mixed(codes) @ _powers(_BASE, len(codes))) & DIGEST_MASK


class RollingHash:
    """Polynomial hashes of every window of a sequence (Karp and Rabin 1987)."""

    def __init__(self, codes: Integers) -> None:
        self._sums = np.zeros(len(codes) + 1, np.uint64)
        np.cumsum(mixed(codes) * _powers(_BASE, len(codes)), out=self._sums[1:])
        self._inverse_powers = _powers(pow(_BASE, -1, 2**64), len(codes))

    def windows(self, length: int) -> Integers:
        """The hash of codes[i : i + length], for each i."""
        sums = self._sums[length:] - self._sums[:-length]
        return sums * self._inverse_powers[: len(sums)]


def _powers(base: int, count: int) -> Integers:
    powers = np.full(count, base, np.uint64)
    powers[:1] = 1
    return np.cumprod(powers, out=powers)
