"""The forms in which users give a set of states: as `terminal=`, `goal=` or `avoid=`."""

from collections.abc import Collection, Hashable, Mapping

import numpy as np

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.models.arguments import StatesLike
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_pandas
from sterling.spaces.labels import plain


def state_flags(argument: str, given: StatesLike, states: Labels) -> Flags:
    """Whether each state is among those that an argument, such as "terminal", was given."""
    if callable(given):
        returned = f"What {argument}= returns"
        return np.array([checks.flag(returned, given(state)) for state in states], bool)
    may_be_flags = not isinstance(states[0], bool)
    is_mask = (
        isinstance(given, np.ndarray) and given.dtype == bool and given.shape == (len(states),)
    )
    if is_mask and may_be_flags:
        return np.array(given)
    listed = as_list(argument, given, is_state=isinstance(given, tuple) and given in states)
    are_flags = bool(listed) and all(isinstance(item, bool) for item in listed)
    if are_flags and may_be_flags:
        flags = aligned(argument, given, states, fill=0).ravel() == 1
        if len(flags) != len(states):
            raise SterlingError(f"{argument}= has {len(flags):,} flags for {len(states):,} states.")
        return flags
    positions = states.match(Labels(listed))
    if (positions < 0).any():
        unknown = listed[int(positions.argmin())]
        raise SterlingError(
            f"{argument}= names {unknown!r}, which is not one of the states, {states}."
        )
    if len(listed) == len(states) > len(set(listed)) and set(listed) <= {0, 1}:
        raise SterlingError(
            f"{argument}= could list states or flags. Give flags as True and False."
        )
    flags = np.zeros(len(states), bool)
    flags[positions] = True
    return flags


def as_list(argument: str, given: StatesLike, *, is_state: bool) -> list[Hashable]:
    """One state or several as a list. `is_state` says that a tuple is one state."""
    if isinstance(given, Mapping):
        raise SterlingError(
            f"{argument} must list states. Give their rewards with the other rewards."
        )
    if is_pandas(given):
        given = np.asarray(given, object).ravel()
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, str) or not isinstance(given, Collection):
        return [plain(given)]
    if is_state and isinstance(given, tuple):
        return [plain(given)]
    return [plain(state) for state in given]
