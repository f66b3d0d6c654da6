"""Numbers that users attach to the states, pairs or outcomes of a model that exists."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Flags, Floats
from sterling.errors import SterlingError
from sterling.models.arguments import RewardsLike, StateValuesLike
from sterling.models.draft import Draft
from sterling.models.endings import (
    check_no_terminal_action_rewards,
    terminal_action_error,
    with_rewards_of_empty_states,
    with_terminal_rewards,
)
from sterling.models.reachability import spread, transition_graph
from sterling.models.rows import SharedRewards
from sterling.models.segments import expectations
from sterling.models.transitions import Transitions
from sterling.models.validation import MAX_REWARD, check_rewards
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame, is_pandas

if TYPE_CHECKING:
    import pandas as pd

_RETURNED = "What reward= returns"


def per_state(name: str, given: StateValuesLike, states: Labels) -> Floats:
    """A finite number for each state. The states that a mapping or a Series lacks get 0."""
    values = _by_label(name, given, states)
    if values.shape not in [(), (len(states),)] or not (np.abs(values) <= MAX_REWARD).all():
        raise SterlingError(
            f"{name} must hold a finite number for each of the {len(states):,} states, in their "
            f"order; it has shape {values.shape}."
        )
    return np.broadcast_to(values, len(states))


def with_replaced_rewards(
    draft: Draft, given: RewardsLike, terminal: Flags, start: Floats
) -> Draft:
    """A model's draft with other rewards, in which episodes still end in the `terminal` states."""
    if isinstance(given, Mapping) and not _has_action_keys(draft, given):
        _check_states_are_left(draft, given, terminal, start)
    draft = _with_rewards(draft, given, terminal)
    state = draft.reward_states()
    reward = np.where(terminal[state], 0.0, draft.reward)
    if np.isinf(reward).any():
        raise SterlingError("reward= must be finite. To rule out an action, use restrict.")
    if draft.state_reward is not None:
        paid = with_terminal_rewards(replace(draft, reward=reward), terminal)
        if paid.paid_once is not None:
            _check_not_absorbing(draft, paid.paid_once)
        return paid
    dropped = np.flatnonzero(reward != draft.reward)
    if len(dropped) and not reward.any():
        raise SterlingError(
            f"reward= pays for an action in the terminal state {draft.states[state[dropped[0]]]!r}"
            ", where none is taken. Give a reward for each state, to have it paid once, or build a "
            "model that has this measure as its own reward."
        )
    return replace(draft, reward=reward)


def rewards_without_listing(
    transitions: Transitions, states: Labels, actions: Labels, given: RewardsLike, sign: float
) -> Transitions | None:
    """A large model with rewards by state or by pair, or None if its outcomes must be listed.

    They must be where the rewards depend on them, or where a terminal state has or gets a reward.
    """
    if transitions.paid_once.any():
        return None
    if isinstance(given, Mapping) and transitions.terminated is not None:
        return None
    if callable(given) and arity(given) == 3:
        return None
    outline = transitions.outline(states, actions, np.zeros(0, INDEX))
    draft = with_replaced_rewards(outline, given, transitions.final, np.zeros(len(states)))
    if draft.reward_per_outcome or draft.paid_once is not None:
        return None
    check_rewards(draft, sign)
    longest = int(np.diff(transitions.given.offsets).max(initial=0))
    rewards = SharedRewards.by_pair(sign * draft.reward, longest)
    return replace(
        transitions, rewards=rewards, reward_per_outcome=False, cancelled=0.0, known_rows=None
    )


def with_further_measure(
    transitions: Transitions, states: Labels, actions: Labels, name: str, given: RewardsLike
) -> Transitions:
    """The transitions with a measure in any form of `reward=`. Nothing else about them changes."""
    ended = transitions.final | transitions.paid_once
    draft = transitions.outline(states, actions, np.zeros(0, INDEX))
    if not callable(given):
        given = as_array(draft, given, name)
    if (arity(given, name) if callable(given) else given.ndim) == 3:
        draft = transitions.draft(states, actions, 1.0)
    draft = _with_rewards(draft, given, ended)
    by_state = draft.state_reward
    if by_state is not None and len(np.unique(by_state)) > 1:
        paying = np.flatnonzero(ended & (np.nan_to_num(by_state) != 0))
        if len(paying):
            raise SterlingError(
                f"It gives {by_state[paying[0]]:g} to the terminal state {states[paying[0]]!r}, "
                "where nothing accrues. Give 0 there. To count arrivals, give a function of "
                "(state, action, next_state)."
            )
    column = np.where(ended[draft.reward_states()], 0.0, draft.reward)
    if not (np.abs(column) <= MAX_REWARD).all():
        raise SterlingError("It must be finite. To rule out an action, use restrict.")
    if draft.reward_per_outcome:
        expected, cancelled = expectations(draft.probability, column, draft.outcomes.astype(INDEX))
        amounts = SharedRewards.by_outcome(expected, draft.outcomes, column)
    else:
        cancelled = 0.0
        longest = int(np.diff(transitions.given.offsets).max(initial=0))
        amounts = SharedRewards.by_pair(column, longest)
    return replace(
        transitions,
        measures={**transitions.measures, name: amounts},
        cancelled_in={**transitions.cancelled_in, name: cancelled},
        known_rows=transitions.rows,
    )


def with_first_rewards(draft: Draft, given: RewardsLike) -> Draft:
    """A draft that had no rewards, with these. A reward of -inf may make a dead end."""
    paid = _with_rewards(draft, given, ~draft.has_pairs())
    if callable(given) or paid.state_reward is not None:
        return paid
    return with_rewards_of_empty_states("rewards", paid, as_array(draft, given))


def _with_rewards(draft: Draft, given: RewardsLike, terminal: Flags) -> Draft:
    """The draft with other rewards. Those by state are also kept as its `state_reward`."""
    draft = replace(draft, state_reward=None, paid_once=None)
    if callable(given):
        draft = _with_function_rewards(draft, given, terminal)
    else:
        draft = _with_array_rewards(draft, as_array(draft, given), terminal)
    state = draft.reward_states()
    is_missing = np.isnan(draft.reward)
    if draft.reward.shape != state.shape or is_missing[~terminal[state]].any():
        raise SterlingError("reward= must give one finite number for everything that can happen.")
    return replace(draft, reward=np.where(is_missing, 0.0, draft.reward))


def _with_array_rewards(draft: Draft, array: Floats, terminal: Flags) -> Draft:
    """From an array of shape (S,), (S, A) or (S, A, S)."""
    if array.ndim == 1:
        return _with_state_rewards(draft, array)
    if array.ndim == 2:
        check_no_terminal_action_rewards("reward=", array, terminal, draft.states)
        return replace(draft, reward=array[draft.state, draft.action], reward_per_outcome=False)
    reward = array[draft.outcome_states(), draft.outcome_actions(), draft.next_state]
    return replace(draft, reward=reward, reward_per_outcome=True)


def _with_function_rewards(draft: Draft, function: Callable[..., float], terminal: Flags) -> Draft:
    """From a function of (state), of (state, action) or of (state, action, next state)."""
    count = arity(function)
    if count == 1:
        is_left = draft.has_pairs() & ~terminal
        by_state = [
            function(state) if left else _call_if_defined(function, state)
            for state, left in zip(draft.states, is_left, strict=True)
        ]
        return _with_state_rewards(draft, checks.floats(_RETURNED, by_state))
    if count == 2:
        states = draft.states.take(draft.state).tolist()
        actions = draft.actions.take(draft.action).tolist()
        reward = checks.floats(_RETURNED, list(map(function, states, actions)))
        if reward.shape == draft.state.shape:
            _check_no_special_terminal_reward(draft, function, reward, terminal)
        return replace(draft, reward=reward, reward_per_outcome=False)
    states = draft.states.take(draft.outcome_states()).tolist()
    actions = draft.actions.take(draft.outcome_actions()).tolist()
    next_states = draft.states.take(draft.next_state).tolist()
    reward = checks.floats(_RETURNED, list(map(function, states, actions, next_states)))
    return replace(draft, reward=reward, reward_per_outcome=True)


def _with_state_rewards(draft: Draft, by_state: Floats) -> Draft:
    reward = by_state[draft.state]
    return replace(draft, reward=reward, reward_per_outcome=False, state_reward=by_state)


def as_array(draft: Draft, given: RewardsLike, name: str = "reward", most_axes: int = 3) -> Floats:
    """Rewards that are not a function, as an array of shape (S,), (S, A) or (S, A, S)."""
    states, actions = draft.states, draft.actions
    if isinstance(given, Mapping) and _has_action_keys(draft, given):
        return np.broadcast_to(_by_label(name, given, actions), (len(states), len(actions)))
    if isinstance(given, Mapping) or np.isscalar(given):
        return np.broadcast_to(_by_label(name, given, states), len(states))
    if is_frame(given):
        given = _squeezed(given, actions)
    array = aligned(name, given, states, actions, fill=0)
    sizes = len(states), len(actions), len(states)
    *shorter, longest = (sizes[:axes] for axes in range(1, most_axes + 1))
    if array.shape not in (*shorter, longest):
        shapes = ", ".join(map(str, shorter))
        raise SterlingError(f"{name} has shape {array.shape}, not {shapes} or {longest}.")
    return array


def _by_label(name: str, given: StateValuesLike, labels: Labels) -> Floats:
    """The numbers that are given to some labels, in the labels' order. The shape is not checked."""
    if is_frame(given):
        given = _squeezed(given)
    if is_pandas(given):
        return aligned(name, given, labels, fill=0)
    if isinstance(given, Mapping):
        positions = [labels.encode(label, f"state in {name},") for label in given]
        if not all(isinstance(value, Real) for value in given.values()):
            raise SterlingError(f"{name} must give a number to each state, not {given!r:.80}.")
        values = np.zeros(len(labels))
        values[positions] = list(given.values())
        return values
    if callable(given):
        return checks.floats(name, list(map(given, labels)))
    return checks.floats(name, given)


def _squeezed(frame: pd.DataFrame, actions: Labels | None = None) -> pd.DataFrame | pd.Series:
    """A frame of one column as a Series, unless that column is headed by one of the actions."""
    if frame.shape[1] != 1 or (actions is not None and frame.columns[0] in actions):
        return frame
    return frame.iloc[:, 0]


def _has_action_keys(draft: Draft, given: Mapping[Hashable, float]) -> bool:
    """Whether a mapping's keys are actions. Those that could be either are states."""
    are_actions = all(key in draft.actions for key in given)
    return are_actions and not all(key in draft.states for key in given)


def arity(function: Callable[..., float], name: str = "reward") -> int:
    """How many of state, action and next state a reward function takes."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return 1
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return 3
    required = [parameter.name for parameter in parameters if parameter.default is parameter.empty]
    if "step" in required[2:]:
        raise SterlingError(
            f"{name}= takes step, but this model is the same at every step. Build it with "
            "from_function(..., horizon=), or with a column 'step'."
        )
    if not 1 <= len(required) <= 3:
        raise SterlingError(f"{name}= must take (state), (state, action) or (state, action, next).")
    return len(required)


def given_step(given: object, step: int | None) -> object:
    """What a user gave, with this value for the `step` of a function, or of those in a dict."""
    if step is None:
        return given
    if isinstance(given, Mapping) and any(map(callable, given.values())):
        return {name: given_step(one, step) for name, one in given.items()}
    if not callable(given):
        return given
    try:
        parameters = inspect.signature(given).parameters
    except ValueError:  # Some built-in functions have no signature.
        return given
    if "step" not in parameters:
        return given
    required = [name for name, one in parameters.items() if one.default is one.empty]
    if required == ["step"] or "step" in required[:-1]:
        raise SterlingError(
            f"A function takes ({', '.join(parameters)}). It must take the state first and step "
            "last, as in (state, action, step)."
        )
    return functools.partial(given, step=step)


def _call_if_defined(function: Callable[..., float], *arguments: Hashable) -> float:
    """A function's number for a terminal state, or NaN: it need not be defined there."""
    try:
        return float(function(*arguments))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return np.nan


def _check_no_special_terminal_reward(
    draft: Draft, function: Callable[..., float], reward: Floats, terminal: Flags
) -> None:
    """Refuse a function of (state, action) that gives a terminal state what it gives no other."""
    ordinary = {0.0, *reward[~terminal[draft.state]].tolist()}
    for state in np.flatnonzero(terminal).tolist():
        value = _call_if_defined(function, draft.states[state], draft.actions[0])
        if np.isfinite(value) and value not in ordinary:
            raise terminal_action_error("reward=", draft.states[state])


def _check_not_absorbing(draft: Draft, paying: Flags) -> None:
    """The reward of a state that only loops may be meant once, or for every step spent there."""
    state = draft.outcome_states()
    loops = paying[state]
    if draft.terminated is not None:
        loops &= ~draft.terminated
    if loops.any():
        raise SterlingError(
            f"reward= pays in state {draft.states[state[loops.argmax()]]!r}, but episodes end "
            "there, because it only loops with reward 0. To have it paid once, name it in the "
            "model's terminal=. To have it paid at every step, build a model with this reward."
        )


def _check_states_are_left(
    draft: Draft, given: Mapping[Hashable, float], terminal: Flags, start: Floats
) -> None:
    """Refuse a reward for a state that has actions, but that episodes only ever end in."""
    if draft.terminated is None:
        return
    reached = spread(transition_graph(draft), start > 0)
    last_outcomes = draft.terminated & reached[draft.outcome_states()]
    ended_in = np.bincount(draft.next_state[last_outcomes], minlength=len(start)) > 0
    never_left = ended_in & ~reached & ~terminal
    for state, reward in given.items():
        position = draft.states.encode(state, "state in reward,")
        if reward and never_left[position]:
            raise SterlingError(
                f"reward= pays for leaving the state {state!r}, but every move into it is "
                "terminal. To pay for arriving, give a function of (state, action, next_state)."
            )
