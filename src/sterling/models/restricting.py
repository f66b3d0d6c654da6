"""Taking actions away from a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Integers, owners
from sterling.errors import SterlingError
from sterling.models.arguments import AvailableLike
from sterling.models.from_arrays import availability
from sterling.models.transitions import Transitions
from sterling.spaces import Labels
from sterling.spaces.alignment import is_series


def allowed_pairs(
    transitions: Transitions, states: Labels, actions: Labels, available: AvailableLike
) -> Integers:
    """The pairs that `available` allows, which is as in `MDP.restrict`."""
    has_pairs = np.diff(transitions.pairs) > 0
    if callable(available):
        acting = states.some(np.flatnonzero(has_pairs))
        allowed = _flags_of_choices(((s, available(s)) for s in acting), states, actions)
    elif isinstance(available, Mapping) or is_series(available):
        allowed = _flags_of_choices(available.items(), states, actions)
    else:
        allowed = availability(available, states, actions)
    kept = np.flatnonzero(allowed[owners(transitions.pairs), transitions.narrow_action])
    keeps_pairs = np.diff(transitions.pair_offsets(kept)) > 0
    stranded = np.flatnonzero(has_pairs & ~keeps_pairs & ~transitions.final)
    if len(stranded):
        raise SterlingError(
            f"restrict leaves state {states[stranded[0]]!r} with no action. Allow one."
        )
    return kept


def _flags_of_choices(
    choices: Iterable[tuple[object, object]], states: Labels, actions: Labels
) -> Flags:
    """An (S, A) array that allows each listed state its actions, and other states all actions."""
    shape = len(states), len(actions)
    size = len(states) * len(actions)
    checks.fits_in_memory(f"An array of shape {shape}", size, "Use to_frame().")
    allowed = np.ones(shape, bool)
    for state, given in choices:
        listed = _as_list(given, actions)
        has_flags = any(isinstance(action, bool | np.bool_) for action in listed)
        if has_flags and not isinstance(actions[0], bool):
            raise SterlingError(f"restrict needs the actions of state {state!r}, not flags.")
        row = allowed[states.encode(state, "state")]
        row[:] = False
        row[[actions.encode(action, "action") for action in listed]] = True
    return allowed


def _as_list(given: object, actions: Labels) -> list[object]:
    """One action or several as a list."""
    if given in actions or np.isscalar(given) or not isinstance(given, Iterable):
        return [given]
    return list(given)
