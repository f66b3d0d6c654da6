"""The distribution of the first state."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, frozen
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.formats.table import DataTable, table_of_frame
from sterling.probabilities import is_distribution
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame, is_series
from sterling.text import listing, plural


def start_distribution(start: Any, states: Labels, live: Flags) -> Floats:
    """From a label, a mapping, an array or a table. None is uniform over the `live` states."""
    if start is None:
        weights = live / live.sum()
    elif is_series(start):
        weights = aligned("start", start, states, fill=0)
    elif is_frame(start):
        weights = _of_table(table_of_frame(start, {}, "start"), states)
    elif isinstance(start, Mapping):
        weights = np.zeros(len(states))
        for state, weight in start.items():
            weight = checks.number(f"The start probability of {state!r}", weight, 0)
            weights[states.encode(state, "start state")] += weight
    elif not isinstance(start, list | np.ndarray) and start in states:
        weights = np.zeros(len(states))
        weights[states.find(start)] = 1
    elif isinstance(start, os.PathLike) or (isinstance(start, str) and os.path.isfile(start)):
        weights = _read(start, states)
    elif isinstance(start, list | tuple | np.ndarray) and _shape(start) == (len(states),):
        weights = checks.floats("start", start).copy()
    else:
        raise SterlingError(
            f"start={start!r:.80} is not a state ({listing(states)}), a mapping from states to "
            f"probabilities, an array of {len(states):,} probabilities, or a file."
        )
    total, terms = weights.sum(), int(np.count_nonzero(weights))
    if not is_distribution(weights):
        raise SterlingError(
            f"The start probabilities must be at least 0 and sum to 1; they sum to {total:.7g}, "
            f"and the least is {weights.min():g}."
        )
    return frozen(weights / total if abs(total - 1) > terms * EPSILON else weights)


def _shape(start: Any) -> tuple[int, ...]:
    return checks.floats("start, as probabilities,", start).shape


def _read(path: Any, states: Labels) -> Floats:
    from sterling.formats.tables import read_table

    return _of_table(read_table(path, {}), states)


def _of_table(table: DataTable, states: Labels) -> Floats:
    from sterling.formats.numbers import read_numbers
    from sterling.spaces.columns import find_states

    table.require_rows()
    [weights] = read_numbers(table, probabilities=table.require("probability"))
    if (weights < 0).any():
        raise SterlingError(f"{table.place(int(weights.argmin()))}: a probability is below 0.")
    labels, rows = find_states(table, states)
    positions = states.match(labels)[rows]
    if (positions < 0).any():
        row = int(positions.argmin())
        raise SterlingError(f"{table.place(row)}: the model has no state {labels[rows[row]]!r}.")
    return 1.0 * np.bincount(positions, weights, len(states))


def describe_start(start: Floats, states: Labels) -> str:
    support = np.flatnonzero(start)
    if len(support) == 1:
        return f"state {states[support[0]]!r}"
    even = np.allclose(start[support], start[support[0]], rtol=1e-9, atol=0)
    return f"{'uniform' if even else 'a distribution'} over {plural(len(support), 'state')}"
