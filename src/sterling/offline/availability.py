"""The actions that an improved policy may take in each of a log's states."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.models import MDP
from sterling.models.from_arrays import availability
from sterling.models.log import Log
from sterling.offline.availability_table import AvailabilityTable
from sterling.offline.targets import finite_actions
from sterling.spaces import Covariates, Labels
from sterling.spaces.alignment import is_frame, is_series
from sterling.spaces.spelling import check_no_slip

AvailableLike: TypeAlias = MDP | Mapping[Any, object] | Callable[..., object] | PathLike | ArrayLike
"""Every form in which users may say which actions are available."""


def available_actions(given: AvailableLike | None, states: Labels, actions: Labels) -> Flags:
    """Shaped (S, A). A state of which `given` says nothing has all the actions."""
    if given is None:
        return np.ones((len(states), len(actions)), bool)
    if _is_table(given):
        covariates, flat = Covariates.of_labels(states)
        return AvailabilityTable.read(given, covariates.names, actions).of_states(covariates, flat)
    if isinstance(given, MDP):
        return _of_model(given, states, actions)
    if is_series(given):
        return _of_mapping(given.to_dict(), states, actions)
    if isinstance(given, Mapping):
        return _of_mapping(given, states, actions)
    if callable(given):
        return _of_function(given, states, actions)
    return availability(given, states, actions)


def availability_function(given: AvailableLike, log: Log) -> Callable[[object], Flags]:
    """For a log of covariates: the flags of the actions, as a function of the state."""
    actions = finite_actions(log)
    if callable(given):
        return partial(_flags_from, given, actions)
    assert not isinstance(log.states, Labels)
    covariates = Covariates.of(log.states)
    table = AvailabilityTable.read(given, covariates.names, actions)
    table.check_concerns(covariates, log.rows.state)
    return table.of_record


def needs_labels(given: AvailableLike | None) -> bool:
    """Whether it lists whole states, as a model, a dict and an array do."""
    return not (given is None or callable(given) or _is_table(given))


def _is_table(given: object) -> bool:
    return isinstance(given, str | os.PathLike) or (is_frame(given) and "action" in given)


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
    return np.array([_flags_from(function, actions, state) for state in states])


def _flags_from(function: Callable[[object], object], actions: Labels, state: object) -> Flags:
    try:
        answer = function(state)
    except TypeError as error:
        if error.__traceback__ is not None and error.__traceback__.tb_next is not None:
            raise  # It comes from within the function.
        raise SterlingError(f"available must be a function of the state alone: {error}") from None
    own = list(answer) if isinstance(answer, Iterable) and not isinstance(answer, str) else [answer]
    has_flags = any(isinstance(action, bool | np.bool_) for action in own)
    if has_flags and not isinstance(actions[0], bool):
        raise SterlingError(f"available must give the actions of {state!r}, not flags.")
    # An action that the log lacks has the position -1, which is the added flag.
    flags = np.zeros(len(actions) + 1, bool)
    positions = list(map(actions.find, own))
    flags[positions] = True
    if flags[-1]:
        check_no_slip(
            "available", [a for a, at in zip(own, positions, strict=True) if at < 0], actions
        )
    return flags[:-1]
