"""The distribution of the first state."""

from __future__ import annotations

import os
from collections.abc import Mapping

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, frozen
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.formats.table import DataTable, table_of_frame
from sterling.models.arguments import StartLike
from sterling.models.dead_ends import doomed_states
from sterling.models.transitions import Transitions
from sterling.probabilities import is_distribution
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame, is_series
from sterling.text import listing, plural, shortened


def start_distribution(start: StartLike, states: Labels) -> Floats:
    """The probability of each state, from any form in which users give a start."""
    return _normalized(_weights(start, states))


def start_or_default(start: StartLike | None, states: Labels, transitions: Transitions) -> Floats:
    """As `start_distribution`. By default it is uniform over the states that suit a start."""
    if start is not None:
        return start_distribution(start, states)
    suitable = _default_start_states(transitions)
    return _normalized(suitable / suitable.sum())


def _default_start_states(transitions: Transitions) -> Flags:
    """The states in which an episode can go on, and can keep clear of dead ends, if any can."""
    goes_on = ~(transitions.terminal | transitions.paid_once | transitions.dead_end)
    safe = goes_on & ~doomed_states(transitions)
    if safe.any():
        return safe
    if goes_on.any():
        return goes_on
    return np.ones(len(goes_on), bool)


def _weights(start: StartLike, states: Labels) -> Floats:
    """The numbers that `start` gives to the states. They are not checked yet."""
    if is_series(start):
        return aligned("start", start, states, fill=0)
    if is_frame(start):
        return _weights_of_table(table_of_frame(start, {}, "start"), states)
    weights = np.zeros(len(states))
    if isinstance(start, Mapping):
        for state, given in start.items():
            weight = checks.number(f"The start probability of {state!r}", given, 0)
            weights[states.encode(state, "start state")] += weight
        return weights
    if not isinstance(start, list | np.ndarray) and start in states:
        weights[states.find(start)] = 1
        return weights
    if isinstance(start, os.PathLike) or (isinstance(start, str) and os.path.isfile(start)):
        from sterling.formats.tables import read_table

        return _weights_of_table(read_table(start, {}), states)
    if isinstance(start, list | tuple | np.ndarray):
        given = checks.floats("start, as probabilities,", start)
        if given.shape == weights.shape:
            return given.copy()
    raise SterlingError(
        f"start={start!r:.80} is not a state ({listing(states)}), a mapping from states to "
        f"probabilities, an array of {len(states):,} probabilities, or a file."
    )


def _weights_of_table(table: DataTable, states: Labels) -> Floats:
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
    return np.bincount(positions, weights, len(states)).astype(float)


def _normalized(weights: Floats) -> Floats:
    total = weights.sum()
    if total == 1 and weights.min() >= 0:
        return frozen(weights)
    if not is_distribution(weights):
        raise SterlingError(
            f"The start probabilities must be at least 0 and sum to 1; they sum to {total:.7g}, "
            f"and the least is {weights.min():g}."
        )
    # A sum that is right to rounding stays as it is, so that saving and reading changes no bit.
    if abs(total - 1) > np.count_nonzero(weights) * EPSILON:
        weights = weights / total
    return frozen(weights)


def describe_start(start: Floats, states: Labels) -> str:
    """A few words on a start distribution, for summaries."""
    support = np.flatnonzero(start)
    if len(support) == 1:
        return f"state {shortened(repr(states[support[0]]))}"
    is_uniform = np.allclose(start[support], start[support[0]], rtol=1e-9, atol=0)
    kind = "uniform" if is_uniform else "a distribution"
    return f"{kind} over {plural(len(support), 'state')}"
