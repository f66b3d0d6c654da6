"""Jack's car rental (Sutton and Barto, example 4.2)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.from_pairs import draft_of_pairs
from sterling.problems.naming import named
from sterling.problems.operations import capped_poisson
from sterling.spaces import Labels


class Cars(NamedTuple):
    first: int
    second: int


def _day(capacity: int, requests: float, returns: float) -> tuple[Floats, Floats]:
    """For each morning stock at a site: the chance of each evening stock, and the mean rentals."""
    renting, returning = np.zeros((2, capacity + 1, capacity + 1))
    for stock in range(capacity + 1):
        renting[stock, : stock + 1] = capped_poisson(requests, stock)[::-1]
        returning[stock, stock:] = capped_poisson(returns, capacity - stock)
    stocks = np.arange(capacity + 1)
    return renting @ returning, stocks - renting @ stocks


@named
def jacks_car_rental(
    capacity: int = 20,
    most_moved: int = 5,
    requests: tuple[float, float] = (3, 4),
    returns: tuple[float, float] = (3, 2),
    rent: float = 10,
    moving_cost: float = 2,
    discount: float = 0.9,
) -> MDP:
    """Move cars overnight between two sites. An action is the number sent from first to second.

    Requests and returns are Poisson, tails included. A step pays its expected reward.
    """
    capacity, most = checks.count("capacity", capacity), checks.count("most_moved", most_moved, 0)
    for name, means in [("requests", requests), ("returns", returns)]:
        if np.shape(means) != (2,):
            raise SterlingError(f"{name} must list a mean for each of the two sites, in order.")
    size = (capacity + 1) ** 2
    advice = "Lower the capacity, or most_moved."
    checks.fits_in_memory("This model", 50 * (2 * most + 1) * size**2, advice)
    (evening1, rented1), (evening2, rented2) = map(_day, [capacity] * 2, requests, returns)
    first, second = np.divmod(np.arange(size), capacity + 1)
    moves = np.arange(-most, most + 1)
    state, action = np.nonzero((moves <= first[:, None]) & (-moves <= second[:, None]))
    moved = moves[action]
    here, there = (np.minimum(n, capacity) for n in (first[state] - moved, second[state] + moved))
    P = (evening1[here][:, :, None] * evening2[there][:, None, :]).reshape(len(state), size)
    R = rent * (rented1[here] + rented2[there]) - moving_cost * np.abs(moved)
    labels = Labels(list(map(Cars, first.tolist(), second.tolist())))
    draft = replace(draft_of_pairs(state, moved, P, R), states=labels)
    return MDP.from_draft(draft, discount, None, False)
