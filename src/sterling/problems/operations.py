"""Problems from operations research."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.models import MDP
from sterling.problems.naming import Outcomes, check_size, named

_MOST_EXACT_TRIALS = 1_029
"""With more, a binomial coefficient is too large for a float."""


def capped_poisson(mean: float, cap: int) -> Floats:
    """The distribution of min(N, cap), where N is Poisson."""
    mean = checks.number("The mean of a Poisson distribution", mean, 0, above=True)
    head = [math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in range(cap)]
    return np.array([*head, max(0.0, 1 - math.fsum(head))])


@named
def inventory(
    capacity: int = 20,
    demand: float = 5.0,
    order_cost: float = 20.0,
    unit_cost: float = 2.0,
    holding_cost: float = 1.0,
    lost_sale_cost: float = 10.0,
    discount: float = 0.95,
) -> MDP:
    """Order stock against Poisson demand with mean `demand`, at the least cost.

    An order arrives at once. Demand that is not met is lost, and what is left over is held.

    Parameters
    ----------
    capacity : int
        The most stock that can be held.
    demand : float
        The mean demand in a period.
    order_cost : float
        The fixed cost of placing an order.
    unit_cost : float
        The cost of each unit that is ordered.
    holding_cost : float
        The cost of each unit that is left at the end of a period.
    lost_sale_cost : float
        The cost of each unit of demand that is not met.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are the stock, and its actions the size of the order.

    Examples
    --------
    >>> len(sl.problems.inventory(capacity=8).states)
    9
    """
    capacity = checks.count("capacity", capacity)
    checks.fits_in_memory("This model", 30 * capacity**3, "Lower the capacity.")
    days = []
    for level in range(capacity + 1):
        sold = capped_poisson(demand, level)
        lost = max(0.0, demand - float(sold @ np.arange(level + 1)))
        costs = holding_cost * np.arange(level, -1, -1.0)
        # Sales are lost only on the days that sell out.
        costs[-1] = lost_sale_cost * lost / sold[-1] if sold[-1] > 1e-12 else 0.0
        days.append(list(zip(sold.tolist(), range(level, -1, -1), costs.tolist(), strict=True)))

    def outcomes(stock: int, order: int) -> Outcomes[int]:
        buying = order_cost + unit_cost * order if order else 0.0
        return [
            (probability, left, buying + cost) for probability, left, cost in days[stock + order]
        ]

    start = {stock: float(stock == 0) for stock in range(capacity + 1)}
    return MDP.from_function(
        outcomes, lambda s: range(capacity - s + 1), start, discount, minimize=True
    )


@named
def machine_replacement(
    levels: int = 10,
    wear: float = 0.3,
    running_cost: float = 1.0,
    replacement_cost: float = 20.0,
    discount: float = 0.95,
) -> MDP:
    """Keep a wearing machine or replace it, at the least cost.

    Parameters
    ----------
    levels : int
        The number of levels of wear.
    wear : float
        The probability that a period adds a level.
    running_cost : float
        What a period costs for each level of wear.
    replacement_cost : float
        The cost of a new machine, which is at level 0 for the period in which it is bought.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        Its states are the level of wear, from 0.

    Examples
    --------
    >>> list(sl.problems.machine_replacement(levels=3).actions)
    ['keep', 'replace']
    """
    worst = checks.count("levels", levels, 2) - 1
    wear = checks.number("wear", wear, 0, 1)
    check_size(worst + 1, 4 * levels, "Lower levels.")

    def outcomes(level: int, action: str) -> Outcomes[int]:
        if action == "replace":
            level = 0
            cost = replacement_cost
        else:
            cost = running_cost * level
        return [(1 - wear, level, cost), (wear, min(level + 1, worst), cost)]

    start = {level: float(level == 0) for level in range(worst + 1)}
    return MDP.from_function(outcomes, ["keep", "replace"], start, discount, minimize=True)


def _binomial(trials: int, probability: float) -> list[float]:
    """The probability of each number of successes."""
    if trials <= _MOST_EXACT_TRIALS:
        ways = itertools.accumulate(
            range(trials), lambda before, n: before * (trials - n) // (n + 1), initial=1
        )
        return [
            count * probability**n * (1 - probability) ** (trials - n)
            for n, count in enumerate(ways)
        ]
    from scipy.stats import binom  # It is slow to import.

    return binom.pmf(range(trials + 1), trials, probability).tolist()


class Queue(NamedTuple):
    free: int
    priority: int


@named
def access_control(
    servers: int = 10, priorities: tuple[int, ...] = (1, 2, 4, 8), freeing: float = 0.06
) -> MDP:
    """Admit customers to scarce servers, for the average reward (Sutton and Barto, 10.2).

    Parameters
    ----------
    servers : int
        The number of servers.
    priorities : tuple of int
        What each kind of customer pays when accepted. The kinds are equally likely.
    freeing : float
        The probability that a busy server becomes free in a step.

    Returns
    -------
    MDP
        Its states are (free, priority). It has no discount.

    Examples
    --------
    >>> len(sl.problems.access_control().states)
    44
    """
    servers = checks.count("servers", servers)
    freeing = checks.number("freeing", freeing, 0, 1)
    size = (servers + 1) * len(priorities)
    check_size(size, size**2, "Lower servers, or give fewer priorities.")

    def outcomes(queue: Queue, action: str) -> Outcomes[Queue]:
        busy = servers - queue.free
        reward = 0
        if action == "accept":
            busy += 1
            reward = queue.priority
        return [
            (probability / len(priorities), Queue(servers - busy + freed, priority), reward)
            for freed, probability in enumerate(_binomial(busy, freeing))
            for priority in priorities
        ]

    def actions(queue: Queue) -> list[str]:
        return ["reject", "accept"] if queue.free else ["reject"]

    queues = [Queue(free, priority) for free in range(servers + 1) for priority in priorities]
    shares = {priority: count / len(priorities) for priority, count in Counter(priorities).items()}
    start = {queue: shares[queue.priority] if queue.free == servers else 0.0 for queue in queues}
    return MDP.from_function(outcomes, actions, start)
