"""Numbers that users attach to a model's states, pairs or outcomes."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Floats, owners
from sterling.errors import SterlingError, unknown
from sterling.models.transitions import Draft
from sterling.spaces import Labels


def per_state(name: str, given: Any, states: Labels) -> Floats:
    """From a number, an array, a function of the state, or a mapping in which others are 0."""
    if hasattr(given, "items"):
        values: Floats = np.zeros(len(states))
        for state, value in given.items():
            values[states.encode(state, f"state in {name},")] = checks.number(name, value)
    else:
        values = checks.floats(name, list(map(given, states)) if callable(given) else given)
    if values.shape not in [(), (len(states),)] or not (np.abs(values) <= 1e100).all():
        raise SterlingError(
            f"{name} must hold a finite number for each of the {len(states):,} states, in their "
            f"order; it has shape {values.shape}."
        )
    return np.broadcast_to(values, len(states))


def with_rewards(draft: Draft, given: Any) -> Draft:
    """The draft with other rewards.

    They are the name of a further column of the model's table; an array per state, per (state,
    action) or per (state, action, next state); or a function of one, two or three of those.
    """
    sizes, pair = (len(draft.states), len(draft.actions), len(draft.states)), owners(draft.outcomes)
    keys = {
        1: [draft.state],
        2: [draft.state, draft.action],
        3: [draft.state[pair], draft.action[pair], draft.next_state],
    }
    if isinstance(given, str):
        if not draft.measures:
            raise SterlingError(f"reward={given!r}, but the model's table had no further numbers.")
        if given not in draft.measures:
            raise unknown("column", given, draft.measures)
        arity, values = 3, draft.measures[given]
    elif callable(given):
        arity = _arity(given)
        kinds = (draft.states, draft.actions, draft.states)
        labels = [kind.take(key).tolist() for kind, key in zip(kinds, keys[arity], strict=False)]
        values = checks.floats("What reward= returns", list(map(given, *labels)))
    elif (hasattr(given, "items") and not hasattr(given, "columns")) or np.isscalar(given):
        arity, values = 1, per_state("reward", given, draft.states)[draft.state]
    else:
        array = checks.floats("reward", given)
        if not array.ndim or array.shape != sizes[: array.ndim]:
            raise SterlingError(
                f"reward has shape {array.shape}, not {sizes[:1]}, {sizes[:2]} or {sizes}."
            )
        arity, values = array.ndim, array[tuple(keys[array.ndim])]
    if values.shape != keys[arity][0].shape or not np.isfinite(values).all():
        raise SterlingError("reward= must give one finite number for everything that can happen.")
    return replace(draft, reward=values, reward_per_outcome=arity == 3)


def _arity(function: Any) -> int:
    parameters = inspect.signature(function).parameters.values()
    count = sum(3 if p.kind is p.VAR_POSITIONAL else p.default is p.empty for p in parameters)
    if count == 0:
        raise SterlingError("reward= must take (state), (state, action) or (state, action, next).")
    return min(count, 3)
