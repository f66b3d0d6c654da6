"""A finite horizon, exactly: backward induction over every belief that the start can lead to."""

import numpy as np

from sterling.arrays import Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.models.pomdp import POMDP
from sterling.solvers.pomdp.policy import BeliefPolicy

MOST_NUMBERS = 200_000_000
DIGITS = 12
"""Beliefs that agree to so many decimals are one."""


def _following(model: POMDP, beliefs: Floats) -> tuple[Floats, Integers]:
    """The distinct next beliefs, and which follows each belief, action and observation."""
    found: list[Floats] = []
    places = []
    children = np.zeros((len(beliefs), len(model.actions), len(model.observations)), np.int64)
    for action, (moves, shows) in enumerate(model.by_action):
        predicted, columns = beliefs @ moves, shows.T.tocsr()
        parent, seen = np.nonzero(predicted @ shows)
        if (sum(map(len, found)) + len(parent)) * beliefs.shape[1] > MOST_NUMBERS / 4:
            raise _too_long()
        weights = predicted[parent] * columns[seen].toarray()
        found.append(weights / weights.sum(axis=1, keepdims=True))
        places.append(np.ravel_multi_index((parent, action, seen), children.shape))
    following = np.concatenate(found)
    first, children.flat[np.concatenate(places)] = _distinct(following.round(DIGITS))
    return following[first], children


def _distinct(rows: Floats) -> tuple[Integers, Integers]:
    whole = np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}")[:, 0]
    return np.unique(whole, return_index=True, return_inverse=True)[1:]


def _too_long() -> SterlingError:
    return SterlingError(
        "This horizon has too many beliefs to solve exactly. Give a shorter one, or a discount "
        "below 1 in its place."
    )


def exactly(model: POMDP, rewards: Floats, discount: float, horizon: int) -> BeliefPolicy:
    """`rewards` is (S, A). The last step needs no beliefs: its vectors are the rewards."""
    levels, links, held = [model.start[None]], [], 0
    for _ in range(horizon - 2):
        held += len(levels[-1]) * (len(model.states) + len(model.actions) * len(model.observations))
        if held > MOST_NUMBERS:
            raise _too_long()
        beliefs, children = _following(model, levels[-1])
        levels.append(beliefs)
        links.append(children)
    stages = [(rewards.T, np.arange(len(model.actions)))]
    plans: Integers | None = None
    for beliefs in levels[::-1][: horizon - 1]:
        following, later = None if plans is None else plans[links.pop()], stages[-1][0]
        vectors, taken, best = (
            np.zeros(beliefs.shape),
            np.zeros(len(beliefs), int),
            np.full(len(beliefs), -np.inf),
        )
        for action, (moves, shows) in enumerate(model.by_action):
            ahead, predicted = np.zeros(beliefs.shape), beliefs @ moves
            for seen in np.unique(shows.indices):
                chances = shows[:, [seen]].toarray()[:, 0]
                chosen = (
                    ((predicted * chances) @ later.T).argmax(axis=1)
                    if following is None
                    else following[:, action, seen]
                )
                ahead += chances * later[chosen]
            own = rewards[:, action] + discount * ahead @ moves.T
            better = (values := (own * beliefs).sum(axis=1)) > best
            vectors[better], taken[better], best[better] = own[better], action, values[better]
        first, plans = _distinct(vectors)
        stages.append((vectors[first], taken[first]))
    vectors, taken = (np.concatenate(side) for side in zip(*stages[::-1], strict=True))
    offsets = offsets_of(np.array([len(own) for _, own in stages[::-1]])).astype(np.int64)
    return BeliefPolicy(model, np.ascontiguousarray(vectors.T), taken, offsets)
