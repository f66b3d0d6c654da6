"""Reductions over the groups of an array, where group i is `offsets[i]:offsets[i + 1]`."""

import numpy as np

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen
from sterling.compiled import kernel
from sterling.compiled.arithmetic import exact_sum
from sterling.compiled.threads import in_slices


def any_in_group(flags: Flags, offsets: Integers) -> Flags:
    """Whether each group has a flag that is set."""
    found = np.logical_or.reduceat(np.append(flags, False), offsets[:-1])
    return found & (offsets[1:] > offsets[:-1])


def sums(values: Array, offsets: Integers) -> Floats:
    """The sum of each group. Compensated summation rounds it only once, however long it is."""
    out = np.empty(len(offsets) - 1)
    in_slices(_sums, len(out), len(values), frozen(values, float), frozen(offsets, INDEX), out)
    return out


@kernel
def _sums(first: int, stop: int, values: Floats, offsets: Integers, out: Floats) -> None:
    for group in range(first, stop):
        total = 0.0
        compensation = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            total, error = exact_sum(total, values[i])
            compensation += error
        out[group] = total + compensation


def expectations(probability: Floats, values: Floats, offsets: Integers) -> tuple[Floats, float]:
    """Each group's expected value, and the most that terms of opposite signs cancel in a group."""
    out = np.empty(len(offsets) - 1)
    cancelled = in_slices(
        _expectations,
        len(out),
        len(values),
        frozen(offsets),
        frozen(probability),
        frozen(values, float),
        out,
    )
    return out, max(cancelled)


@kernel
def _expectations(
    first: int, stop: int, offsets: Integers, probability: Floats, values: Floats, out: Floats
) -> float:
    cancelled = 0.0
    for group in range(first, stop):
        total = 0.0
        compensation = 0.0
        magnitude = 0.0
        for i in range(offsets[group], offsets[group + 1]):
            term = probability[i] * values[i]
            total, error = exact_sum(total, term)
            compensation += error
            magnitude += abs(term)
        out[group] = total + compensation
        cancelled = max(cancelled, magnitude - abs(total))
    return cancelled
