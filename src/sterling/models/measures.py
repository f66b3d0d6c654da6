"""Numbers that users attach to a model's states, pairs or outcomes."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, owners
from sterling.errors import SterlingError, unknown
from sterling.models.draft import Draft
from sterling.models.endings import (
    check_no_action_rewards,
    paying_once,
    unpaid_action_error,
    with_idle_rewards,
)
from sterling.models.reachability import spread
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_frame, is_pandas


def per_state(name: str, given: Any, states: Labels) -> Floats:
    """From a number, an array, a function, or a mapping or a Series in which others are 0."""
    values = _per_state(name, given, states)
    if values.shape not in [(), (len(states),)] or not (np.abs(values) <= 1e100).all():
        raise SterlingError(
            f"{name} must hold a finite number for each of the {len(states):,} states, in their "
            f"order; it has shape {values.shape}."
        )
    return np.broadcast_to(values, len(states))


def _per_state(name: str, given: Any, states: Labels) -> Floats:
    values: Floats
    if is_frame(given) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if is_pandas(given):
        values = aligned(name, given, states, fill=0)
    elif isinstance(given, Mapping):
        values = np.zeros(len(states))
        positions = [states.encode(state, f"state in {name},") for state in given]
        if not all(isinstance(value, Real) for value in given.values()):
            raise SterlingError(f"{name} must give a number to each state, not {given!r:.80}.")
        values[positions] = list(given.values())
    else:
        values = checks.floats(name, list(map(given, states)) if callable(given) else given)
    return values


def replacing_rewards(draft: Draft, given: Any, terminal: Flags, start: Floats) -> Draft:
    """A model's draft with other rewards, in which episodes still end in the `terminal` states."""
    if isinstance(given, Mapping) and not _names_actions(draft, given):
        _check_acted_in(draft, given, terminal, start)
    draft = with_rewards(draft, given, terminal)
    payer = draft.payers()
    paid = np.where(terminal[payer], 0.0, draft.reward)
    if np.isinf(paid).any():
        raise SterlingError("reward= must be finite. To rule out an action, use restrict.")
    lost = np.flatnonzero(paid != draft.reward)
    if draft.state_reward is not None:
        once = paying_once(replace(draft, reward=paid), terminal)
        if once.paid_once is not None:
            _check_not_absorbing(draft, once.paid_once)
        return once
    if len(lost) and (isinstance(given, str) or not paid.any()):
        raise SterlingError(
            f"reward= pays for an action in the terminal state {draft.states[payer[lost[0]]]!r}, "
            "where none is taken. Give a reward for each state, to have it paid once, or build a "
            "model that has this measure as its own reward."
        )
    return replace(draft, reward=paid)


def _check_not_absorbing(draft: Draft, paying: Flags) -> None:
    """The reward of a state that only loops may be meant once, or for every step spent there."""
    state = draft.state[owners(draft.outcomes)]
    loops = paying[state] if draft.terminated is None else paying[state] & ~draft.terminated
    if loops.any():
        raise SterlingError(
            f"reward= pays in state {draft.states[state[loops.argmax()]]!r}, but episodes end "
            "there, because it only loops with reward 0. To have it paid once, name it in the "
            "model's terminal=. To have it paid at every step, build a model with this reward."
        )


def _check_acted_in(draft: Draft, given: Mapping[Any, Any], terminal: Flags, start: Floats) -> None:
    """Refuse a reward for a state that has actions, but that episodes only ever end in."""
    if draft.terminated is None:
        return
    from scipy import sparse

    size, source, ends = len(start), draft.state[owners(draft.outcomes)], draft.terminated
    edges = source[~ends], draft.next_state[~ends]
    reached = spread(sparse.csr_array((np.ones(len(edges[0])), edges), (size, size)), start > 0)
    final = np.bincount(draft.next_state[ends & reached[source]], minlength=size) > 0
    for state, reward in given.items():
        position = draft.states.encode(state, "state in reward,")
        if reward and final[position] and not (reached[position] or terminal[position]):
            raise SterlingError(
                f"reward= pays for leaving the state {state!r}, but every move into it is "
                "terminal. To pay for arriving, give a function of (state, action, next_state)."
            )


def with_first_rewards(draft: Draft, given: Any) -> Draft:
    """As `with_rewards`, for a draft that has had none, in which -inf may make dead ends."""
    paid = with_rewards(draft, given, ~draft.has_pairs())
    if callable(given) or paid.state_reward is not None:
        return paid
    return with_idle_rewards("rewards", paid, _as_array(draft, given))


def with_rewards(draft: Draft, given: Any, terminal: Flags) -> Draft:
    """The draft with other rewards. Those by state are also kept as its `state_reward`.

    They are the name of a further column of the model's table; an array per state, per (state,
    action) or per (state, action, next state); a function of one, two or three of those; or a
    mapping, a Series or a frame, by label.
    """
    draft = replace(draft, state_reward=None, paid_once=None)
    if isinstance(given, str):
        return replace(draft, reward=_measure(draft, given), reward_per_outcome=True)
    pair = owners(draft.outcomes)
    keys = {
        2: [draft.state, draft.action],
        3: [draft.state[pair], draft.action[pair], draft.next_state],
    }
    array = None if callable(given) else _as_array(draft, given)
    arity = _arity(given) if array is None else array.ndim
    if arity == 1:
        by_state = _called_in_each(draft, given, terminal) if array is None else array
        values = by_state[draft.state]
        draft = replace(draft, state_reward=by_state)
    elif array is None:
        kinds = (draft.states, draft.actions, draft.states)
        labels = [kind.take(key).tolist() for kind, key in zip(kinds, keys[arity], strict=False)]
        values = checks.floats("What reward= returns", list(map(given, *labels)))
        if arity == 2 and values.shape == draft.state.shape:
            _check_nothing_of_their_own(draft, given, values, terminal)
    else:
        if arity == 2:
            check_no_action_rewards("reward=", array, terminal, draft.states)
        values = array[tuple(keys[arity])]
    shape = (pair if arity == 3 else draft.state).shape
    counted = ~terminal[draft.state[pair] if arity == 3 else draft.state]
    if values.shape != shape or np.isnan(values[counted]).any():
        raise SterlingError("reward= must give one finite number for everything that can happen.")
    return replace(
        draft, reward=np.where(np.isnan(values), 0.0, values), reward_per_outcome=arity == 3
    )


def _check_nothing_of_their_own(
    draft: Draft, function: Any, values: Floats, terminal: Flags
) -> None:
    """Refuse a function of (state, action) that gives a terminal state what it gives no other."""
    ordinary = {0.0, *values[~terminal[draft.state]].tolist()}
    for state in np.flatnonzero(terminal).tolist():
        reward = _where_defined(function, draft.states[state], draft.actions[0])
        if np.isfinite(reward) and reward not in ordinary:
            raise unpaid_action_error("reward=", draft.states[state])


def _where_defined(function: Any, *arguments: Any) -> float:
    """A function's number for a terminal state, in which it need not be defined. Otherwise NaN."""
    try:
        return float(function(*arguments))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return np.nan


def _measure(draft: Draft, name: str) -> Floats:
    if not draft.measures:
        raise SterlingError(f"reward={name!r}, but the model's table had no further numbers.")
    if name not in draft.measures:
        raise unknown("column", name, draft.measures)
    return draft.measures[name]


def _names_actions(draft: Draft, given: Mapping[Any, Any]) -> bool:
    """Whether a mapping's keys are actions. Those that could be either are states."""
    return all(key in draft.actions for key in given) and any(k not in draft.states for k in given)


def _as_array(draft: Draft, given: Any) -> Floats:
    """Of shape (S,), (S, A) or (S, A, S)."""
    states, actions = draft.states, draft.actions
    if isinstance(given, Mapping) and _names_actions(draft, given):
        return np.broadcast_to(_per_state("reward", given, actions), (len(states), len(actions)))
    if isinstance(given, Mapping) or np.isscalar(given):
        return np.broadcast_to(_per_state("reward", given, states), len(states))
    if is_frame(given) and given.shape[1] == 1 and given.columns[0] not in actions:
        given = given.iloc[:, 0]
    array = aligned("reward", given, states, actions, fill=0)
    sizes = len(states), len(actions), len(states)
    if not array.ndim or array.shape != sizes[: array.ndim]:
        raise SterlingError(
            f"reward has shape {array.shape}, not {sizes[:1]}, {sizes[:2]} or {sizes}."
        )
    return array


def _called_in_each(draft: Draft, function: Any, terminal: Flags) -> Floats:
    """A function's reward for each state. It need not be defined in a state that has no action."""
    acting = draft.has_pairs() & ~terminal
    rewards = [
        function(state) if acts else _where_defined(function, state)
        for state, acts in zip(draft.states, acting, strict=True)
    ]
    return checks.floats("What reward= returns", rewards)


def _arity(function: Any) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return 1
    count = sum(3 if p.kind is p.VAR_POSITIONAL else p.default is p.empty for p in parameters)
    if count == 0:
        raise SterlingError("reward= must take (state), (state, action) or (state, action, next).")
    return min(count, 3)
