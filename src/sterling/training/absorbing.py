"""The time limit that lets a learner out of an absorbing state which is not terminal."""

from weakref import WeakKeyDictionary

import numpy as np

from sterling.arrays import INDEX, Integers, members
from sterling.models.segments import any_in_group
from sterling.models.transitions import Transitions
from sterling.probabilities import effective_horizon
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source

_NEGLIGIBLE_DISCOUNT = 0.001
"""Ours. An episode is cut off once the discount has shrunk rewards to this share."""

_SHORTEST_TIME_LIMIT = 100
"""Ours. At a small discount, episodes must still reach the states that are far from the start."""

_HAS_TRAP: WeakKeyDictionary[Transitions, bool] = WeakKeyDictionary()
"""A comparison asks about the same model in each of its runs."""


def time_limit_for_traps(source: Source, discount: float) -> int | None:
    """A limit for a discounted model in which a learner could be stuck for the rest of its run."""
    if not isinstance(source, ModelSource) or discount == 1:
        return None
    transitions = source.model.transitions
    if transitions not in _HAS_TRAP:
        _HAS_TRAP[transitions] = _has_trap(transitions)
    if not _HAS_TRAP[transitions]:
        return None
    return max(_SHORTEST_TIME_LIMIT, effective_horizon(discount, _NEGLIGIBLE_DISCOUNT))


def _has_trap(transitions: Transitions) -> bool:
    """Whether a state other than the only one can be neither left nor ended by any action."""
    acting = np.diff(transitions.pairs) > 0
    candidates = (acting & ~transitions.terminal).nonzero()[0].astype(INDEX)
    if len(candidates) < 2:
        return False
    # Most states fail on their first action, so that the others need not be listed.
    candidates = _staying(transitions, candidates, transitions.pairs[candidates])
    if not len(candidates):
        return False
    return len(_staying(transitions, candidates, members(transitions.pairs, candidates)[0])) > 0


def _staying(transitions: Transitions, states: Integers, pairs: Integers) -> Integers:
    """Those of `states` that none of `pairs` leaves. To end the episode is to leave."""
    leaves = np.zeros(transitions.size, bool)
    for batch in transitions.rows.batches(pairs):
        state = transitions.states_of(batch)
        offsets, next_state, _ = transitions.rows.listed(batch)
        moves = next_state != np.repeat(state, np.diff(offsets))
        leaves[state[any_in_group(moves, offsets)]] = True
    return states[~leaves[states]]
