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
    """For each morning stock at a site: the distribution of evening stock, and the mean rentals."""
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

    Parameters
    ----------
    capacity : int
        The most cars that a site holds.
    most_moved : int
        The most cars that can be moved in a night.
    requests, returns : pair of float
        The mean number of each in a day, at the first site and at the second.
    rent : float
        What each rental earns.
    moving_cost : float
        The cost of moving one car.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are (first, second), the cars at each site.

    Examples
    --------
    >>> len(sl.problems.jacks_car_rental(capacity=4, most_moved=2).states)
    25
    """
    capacity = checks.count("capacity", capacity)
    most = checks.count("most_moved", most_moved, 0)
    for name, means in [("requests", requests), ("returns", returns)]:
        if np.shape(means) != (2,):
            raise SterlingError(f"{name} must list a mean for each of the two sites, in order.")
    size = (capacity + 1) ** 2
    advice = "Lower the capacity, or most_moved."
    checks.fits_in_memory("This model", 50 * (2 * most + 1) * size**2, advice)
    first_requests, second_requests = requests
    first_returns, second_returns = returns
    evening1, rented1 = _day(capacity, first_requests, first_returns)
    evening2, rented2 = _day(capacity, second_requests, second_returns)
    first, second = np.divmod(np.arange(size), capacity + 1)
    moves = np.arange(-most, most + 1)
    state, action = np.nonzero((moves <= first[:, None]) & (-moves <= second[:, None]))
    moved = moves[action]
    morning1 = np.minimum(first[state] - moved, capacity)
    morning2 = np.minimum(second[state] + moved, capacity)
    P = (evening1[morning1][:, :, None] * evening2[morning2][:, None, :]).reshape(len(state), size)
    R = rent * (rented1[morning1] + rented2[morning2]) - moving_cost * np.abs(moved)
    labels = Labels(list(map(Cars, first.tolist(), second.tolist())))
    draft = replace(draft_of_pairs(state, moved, P, R), states=labels)
    return MDP.from_draft(draft, discount, None, False)
