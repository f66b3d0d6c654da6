"""A finite horizon, exactly: backward induction over every belief that the start can lead to."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.models.pomdp import POMDP
from sterling.solvers.pomdp.policy import BeliefPolicy

MOST_NUMBERS = 200_000_000
"""A horizon whose beliefs need more numbers than this is refused."""

DIGITS = 12
"""Beliefs that agree to so many decimals are one."""


class _StepPlans(NamedTuple):
    """The conditional plans from one step on."""

    vectors: Floats
    """(plans, S)"""
    actions: Integers


def solve_finite_horizon(
    model: POMDP, rewards: Floats, discount: float, horizon: int
) -> BeliefPolicy:
    """`rewards` is (S, A). The last step needs no beliefs: its alpha vectors are the rewards."""
    beliefs, children = _reachable_beliefs(model, horizon - 1)
    later = _StepPlans(rewards.T, np.arange(len(model.actions)))
    stages = [later]
    plan_of_belief: Integers | None = None
    for step in reversed(range(horizon - 1)):
        successors = None if plan_of_belief is None else plan_of_belief[children.pop()]
        vectors, actions = _back_up(model, rewards, discount, beliefs[step], later, successors)
        distinct, plan_of_belief = _distinct_rows(vectors)
        later = _StepPlans(vectors[distinct], actions[distinct])
        stages.append(later)
    stages.reverse()
    vectors = np.concatenate([stage.vectors for stage in stages])
    actions = np.concatenate([stage.actions for stage in stages])
    offsets = offsets_of(np.array([len(stage.actions) for stage in stages])).astype(np.int64)
    return BeliefPolicy(model, np.ascontiguousarray(vectors.T), actions, offsets)


def _reachable_beliefs(model: POMDP, steps: int) -> tuple[list[Floats], list[Integers]]:
    """The beliefs of each step and, for each step but the last, the children of each belief."""
    beliefs = [model.start[None]]
    children = []
    per_belief = len(model.states) + len(model.actions) * len(model.observations)
    numbers = 0
    for _ in range(steps - 1):
        numbers += len(beliefs[-1]) * per_belief
        if numbers > MOST_NUMBERS:
            raise _too_many_beliefs()
        next_beliefs, links = _next_beliefs(model, beliefs[-1])
        beliefs.append(next_beliefs)
        children.append(links)
    return beliefs, children


def _next_beliefs(model: POMDP, beliefs: Floats) -> tuple[Floats, Integers]:
    """The distinct next beliefs, and which follows each belief, action and observation."""
    children = np.zeros((len(beliefs), len(model.actions), len(model.observations)), np.int64)
    posteriors = []
    places = []
    count = 0
    for action, (transitions, sensor) in enumerate(model.by_action):
        predicted = beliefs @ transitions
        parent, observation = np.nonzero(predicted @ sensor)
        count += len(parent)
        if count * beliefs.shape[1] > MOST_NUMBERS / 4:  # Finding the distinct ones makes copies.
            raise _too_many_beliefs()
        weights = predicted[parent] * sensor.T.tocsr()[observation].toarray()
        posteriors.append(weights / weights.sum(axis=1, keepdims=True))
        places.append(np.ravel_multi_index((parent, action, observation), children.shape))
    found = np.concatenate(posteriors)
    distinct, numbers = _distinct_rows(found.round(DIGITS))
    children.flat[np.concatenate(places)] = numbers
    return found[distinct], children


def _back_up(
    model: POMDP,
    rewards: Floats,
    discount: float,
    beliefs: Floats,
    later: _StepPlans,
    successors: Integers | None,
) -> _StepPlans:
    """The best plan for each of the beliefs.

    `successors` holds the best later plan after each belief, action and observation. Without it,
    those are found by trying them all.
    """
    best_vectors = np.zeros(beliefs.shape)
    best_actions = np.zeros(len(beliefs), int)
    best_values = np.full(len(beliefs), -np.inf)
    for action, (transitions, sensor) in enumerate(model.by_action):
        predicted = beliefs @ transitions
        next_values = np.zeros(beliefs.shape)
        for observation in np.unique(sensor.indices):
            likelihood = sensor[:, [observation]].toarray()[:, 0]
            if successors is None:
                chosen = ((predicted * likelihood) @ later.vectors.T).argmax(axis=1)
            else:
                chosen = successors[:, action, observation]
            next_values += likelihood * later.vectors[chosen]
        vectors = rewards[:, action] + discount * next_values @ transitions.T
        values = (vectors * beliefs).sum(axis=1)
        better = values > best_values
        best_vectors[better] = vectors[better]
        best_actions[better] = action
        best_values[better] = values[better]
    return _StepPlans(best_vectors, best_actions)


def _distinct_rows(rows: Floats) -> tuple[Integers, Integers]:
    """Where each distinct row first occurs, and which of them each row is.

    Rows are compared as bytes, so 0.0 is added to turn each -0.0 into 0.0.
    """
    as_bytes = np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}")[:, 0]
    _, firsts, numbers = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts, numbers


def _too_many_beliefs() -> SterlingError:
    return SterlingError(
        "This horizon has too many beliefs to solve exactly. Give a shorter one, or a discount "
        "below 1 in its place."
    )
