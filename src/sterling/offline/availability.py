"""The actions that an improved policy may take in each of a log's states."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.from_arrays import availability
from sterling.spaces import Labels
from sterling.spaces.alignment import is_series

AvailableLike: TypeAlias = MDP | Mapping[Any, object] | Callable[..., object] | ArrayLike
"""Every form in which users may say which actions are available."""


def available_actions(given: AvailableLike | None, states: Labels, actions: Labels) -> Flags:
    """Shaped (S, A). A state of which `given` says nothing has all the actions."""
    if given is None:
        return np.ones((len(states), len(actions)), bool)
    if isinstance(given, MDP):
        return _of_model(given, states, actions)
    if is_series(given):
        return _of_mapping(given.to_dict(), states, actions)
    if isinstance(given, Mapping):
        return _of_mapping(given, states, actions)
    if callable(given):
        return _of_function(given, states, actions)
    return availability(given, states, actions)


def _of_model(model: MDP, states: Labels, actions: Labels) -> Flags:
    rows = model.states.match(states)
    columns = model.actions.match(actions)
    # What the model lacks has the position -1, which is the added row or column.
    available = np.pad(model.available, [(0, 1), (0, 1)])[np.ix_(rows, columns)]
    available[rows < 0] = True
    return available


def _of_mapping(mapping: Mapping[object, object], states: Labels, actions: Labels) -> Flags:
    available = _of_function(lambda state: mapping.get(state, actions), states, actions)
    if not any(key in states for key in mapping):
        raise SterlingError(f"No key of available is one of the log's states: {states}.")
    return available


def _of_function(function: Callable[[object], object], states: Labels, actions: Labels) -> Flags:
    available = np.zeros((len(states), len(actions)), bool)
    for row, state in enumerate(states):
        answer = function(state)
        if isinstance(answer, Iterable) and not isinstance(answer, str):
            own = list(answer)
        else:
            own = [answer]
        has_flags = any(isinstance(action, bool | np.bool_) for action in own)
        if has_flags and not isinstance(actions[0], bool):
            raise SterlingError(f"available must give the actions of {state!r}, not flags.")
        available[row] = np.isin(np.arange(len(actions)), list(map(actions.find, own)))
    return available
