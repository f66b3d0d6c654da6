"""Taking actions away from a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.models.arguments import AvailableLike
from sterling.models.draft import Draft
from sterling.models.from_arrays import availability
from sterling.spaces import Labels
from sterling.spaces.alignment import is_series

if TYPE_CHECKING:
    import pandas as pd


def restricted(draft: Draft, available: AvailableLike, terminal: Flags) -> Draft:
    """The draft with only the pairs that `available` allows, which is as in `MDP.restrict`."""
    if callable(available):
        acting = [draft.states[state] for state in np.unique(draft.state)]
        allowed = _flags_of_choices({state: available(state) for state in acting}, draft)
    elif isinstance(available, Mapping) or is_series(available):
        allowed = _flags_of_choices(available, draft)
    else:
        allowed = availability(available, draft.states, draft.actions)
    kept = draft.with_pairs(np.flatnonzero(allowed[draft.state, draft.action]))
    stranded = np.flatnonzero(draft.has_pairs() & ~kept.has_pairs() & ~terminal)
    if len(stranded):
        raise SterlingError(
            f"restrict leaves state {draft.states[stranded[0]]!r} with no action. Allow one."
        )
    return kept


def _flags_of_choices(choices: Mapping[object, object] | pd.Series, draft: Draft) -> Flags:
    """An (S, A) array that allows each listed state its actions, and other states all actions."""
    states, actions = draft.states, draft.actions
    shape = len(states), len(actions)
    size = len(states) * len(actions)
    checks.fits_in_memory(f"An array of shape {shape}", size, "Use to_frame().")
    allowed = np.ones(shape, bool)
    for state, given in choices.items():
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
