"""How far the probabilities of each state and action may be from the model's own."""

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Floats, frozen, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, files_among
from sterling.formats.table import DataTable, table_of_frame
from sterling.formats.tables import read_table
from sterling.models.arguments import AmbiguityLike
from sterling.models.draft import Draft
from sterling.models.finite_model import FiniteModel
from sterling.models.measures import arity, as_array
from sterling.models.reward_layouts import read_reward_list
from sterling.models.reward_tables import find_entries
from sterling.spaces.alignment import is_frame
from sterling.text import listing

_NAME = "ambiguity"
_BY_PAIR = "It is a distance between all the probabilities of one state and action"


class Distances(NamedTuple):
    """The L1 distances of `ambiguity=`."""

    of_pairs: Floats
    """One for each pair, or one for them all."""
    files: tuple[str, ...] = ()
    reach_unseen_outcomes: bool = False
    """Whether probability may leave a pair's own outcomes, which in a log are only a sample."""

    @classmethod
    def of(cls, model: FiniteModel, given: AmbiguityLike) -> "Distances":
        distances = cls._of_argument(model, given)
        return distances._replace(reach_unseen_outcomes=model.counts is not None)

    @classmethod
    def _of_argument(cls, model: FiniteModel, given: AmbiguityLike) -> "Distances":
        if isinstance(given, Real | np.bool_):
            return cls(frozen([checks.number(_NAME, given, 0)]))
        if isinstance(given, str) and given in model.measures[1:]:
            return cls(_checked(model, _of_measure(model, given)))
        outline = model.transitions.outline(model.states, model.actions, np.zeros(0, INDEX))
        if isinstance(given, str | os.PathLike):
            return cls(_checked(model, _of_list(outline, _read(model, given))), files_among(given))
        if is_frame(given) and _NAME in given.columns:
            return cls(_checked(model, _of_list(outline, table_of_frame(given, {}))))
        if callable(given):
            return cls(_checked(model, _of_function(model, outline, given)))
        return cls(_checked(model, _of_array(outline, given)))

    def as_given(self, model: FiniteModel) -> float | Floats:
        """The one distance, or a table by state and action."""
        if len(self.of_pairs) == 1:
            return float(self.of_pairs[0])
        return model.by_state_and_action(self.of_pairs, 0.0)

    def describe(self) -> str:
        """For a summary."""
        least, most = self.of_pairs.min(initial=np.inf), self.of_pairs.max(initial=0)
        if least >= most:
            return f"an L1 distance of {most:g}"
        return f"L1 distances from {least:.3g} to {most:.3g}, by state and action"


def _checked(model: FiniteModel, distance: Floats) -> Floats:
    transitions = model.transitions
    if distance.shape != (transitions.num_pairs,):
        raise SterlingError(f"{_NAME}= must give one number to each state and action.")
    state = owners(transitions.pairs)
    distance = np.where(model.terminal[state], 0.0, distance)
    wrong = np.flatnonzero(~(distance >= 0))
    if len(wrong):
        pair = wrong[0]
        action = model.actions[transitions.action[pair]]
        raise SterlingError(
            f"{_NAME}= gives {distance[pair]:g} to action {action!r} in state "
            f"{model.states[state[pair]]!r}. A distance must be at least 0."
        )
    return frozen(distance)


def _of_array(outline: Draft, given: AmbiguityLike) -> Floats:
    """From an array, a mapping, a Series or a frame."""
    if isinstance(given, Mapping):
        table = _of_mapping_by_pair(outline, given)
        if table is not None:
            return table[outline.state, outline.action]
    elif isinstance(given, np.ndarray) and not given.ndim:
        return np.full(len(outline.state), checks.floats(_NAME, given))
    table = as_array(outline, given, _NAME, most_axes=2)
    return table[outline.state] if table.ndim == 1 else table[outline.state, outline.action]


def _of_mapping_by_pair(outline: Draft, given: Mapping[Hashable, object]) -> Floats | None:
    """From {state: {action: distance}} or {(state, action): distance}. None for another mapping."""
    states, actions = outline.states, outline.actions
    entries: list[tuple[Hashable, Hashable, object]] = []
    for key, value in given.items():
        is_label = key in states or key in actions
        if isinstance(value, Mapping):
            entries += [(key, action, distance) for action, distance in value.items()]
        elif isinstance(key, tuple) and len(key) == 2 and not is_label:
            entries.append((key[0], key[1], value))
        elif entries:
            raise SterlingError(f"{_NAME}= gives {key!r} no action, and its other keys have one.")
        else:
            return None
    table = np.zeros((len(states), len(actions)))
    is_available = np.zeros(table.shape, bool)
    is_available[outline.state, outline.action] = True
    for state, action, distance in entries:
        cell = (
            states.encode(state, f"state in {_NAME},"),
            actions.encode(action, f"action in {_NAME},"),
        )
        table[cell] = checks.number(_NAME, distance)
        if table[cell] and not is_available[cell]:
            raise SterlingError(
                f"{_NAME}= gives a distance to action {action!r}, which state {state!r} lacks."
            )
    return table


def _of_function(model: FiniteModel, outline: Draft, function: Callable[..., float]) -> Floats:
    """From a function of (state) or of (state, action). It is not called in a terminal state."""
    count = arity(function, _NAME)
    if count == 3:
        raise SterlingError(f"{_NAME}= must take (state) or (state, action). {_BY_PAIR}.")
    asked = np.flatnonzero(~model.terminal[outline.state])
    states = model.states.take(outline.state[asked]).tolist()
    actions = model.actions.take(outline.action[asked]).tolist()
    answers = list(map(function, *(states, actions)[:count]))
    numbers = checks.floats(f"What {_NAME}= returns", answers)
    if numbers.shape != asked.shape:
        raise SterlingError(f"{_NAME}= must return one number, not {answers[0]!r:.80}.")
    distance = np.zeros(len(outline.state))
    distance[asked] = numbers
    return distance


def _of_measure(model: FiniteModel, name: str) -> Floats:
    """From a column of the model's table, which has the same number in each row of a pair."""
    transitions = model.transitions
    distance = np.empty(transitions.num_pairs)
    for pairs in transitions.given.batches():
        lengths = transitions.given.lengths(pairs)
        column = transitions.measures[name].listed(pairs, lengths)
        distance[pairs] = column[np.cumsum(lengths) - lengths]
        pair = np.repeat(pairs, lengths)
        differing = pair[column != distance[pair]]
        if len(differing):
            state = model.states[transitions.states_of(differing[:1])[0]]
            raise SterlingError(
                f"The column {name!r} differs among the outcomes of one action in state {state!r}, "
                f"so it cannot be the {_NAME}. {_BY_PAIR}."
            )
    return distance


def _read(model: FiniteModel, path: PathLike) -> DataTable:
    if not os.path.exists(path):
        columns = listing(model.measures[1:]) or "none"
        raise SterlingError(
            f"{_NAME}={os.fspath(path)!r} is neither a file nor a further column of the model's "
            f"table, of which it has {columns}. For one distance, give a number."
        )
    return read_table(path, {})


def _of_list(outline: Draft, table: DataTable) -> Floats:
    """From a list with a column `ambiguity`, or from a grid of states and actions."""
    if table.has(_NAME):
        table = replace(table, renames={"reward": _NAME})
    try:
        listed = read_reward_list(outline, table, {})
        if "next_state" in listed.keys:
            raise SterlingError(f"{table.name} has next states.")
        return np.append(listed.reward, 0.0)[find_entries(outline, table, listed)]
    except SterlingError as error:
        raise SterlingError(
            f"{_NAME}= takes a table with the columns state, action and {_NAME}, or with a row for "
            f"each state and a column for each action. It is read as rewards are: {error}"
        ) from None
