"""The distribution of the first state."""

import os
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, frozen
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.models.transitions import sum_slack
from sterling.spaces import Labels
from sterling.text import listing, plural


def start_distribution(start: Any, states: Labels, terminal: Flags) -> Floats:
    """From a label, a mapping, an array or a file. None is uniform over non-terminal states."""
    if start is None:
        weights = _uniform(terminal)
    elif hasattr(start, "items"):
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
    if not ((weights >= 0).all() and abs(total - 1) <= sum_slack(terms)):
        raise SterlingError(
            f"The start probabilities must be at least 0 and sum to 1; they sum to {total:.7g}, "
            f"and the least is {weights.min():g}."
        )
    return frozen(weights / total if abs(total - 1) > terms * EPSILON else weights)


def _shape(start: Any) -> tuple[int, ...]:
    return checks.floats("start, as probabilities,", start).shape


def _uniform(terminal: Flags) -> Floats:
    live = ~terminal | terminal.all()
    return live / live.sum()


def _read(path: Any, states: Labels) -> Floats:
    from sterling.formats import cells
    from sterling.formats.tables import read_table
    from sterling.spaces.columns import find_states

    table = read_table(path, {})
    table.require_rows()
    [weights] = cells.numbers(table, table.require("probability"))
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
