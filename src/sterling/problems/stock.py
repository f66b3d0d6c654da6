"""Stock that arrives late, in two standard models whose size grows fast with their parameters."""

import functools
import math
from collections import namedtuple
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.models import MDP
from sterling.models.arguments import OutcomesFunction
from sterling.problems.naming import named
from sterling.problems.operations import capped_poisson
from sterling.spaces.boxes import Box
from sterling.spaces.tuples import IntegerTuples, ListedTuples, StateForm

_MOST_PERIODS = 30
_LARGEST_DEMAND = 10_000
_NEGLIGIBLE = 1e-16
_BYTES_PER_PAIR = 40


def _tails(demand: Floats) -> tuple[Floats, Floats]:
    """For each stock, the probability that all of it is sold, and the mean demand that is lost."""
    sells_out = demand[::-1].cumsum()[::-1]
    lost = np.append(sells_out[::-1].cumsum()[::-1][1:], 0.0)
    return sells_out.copy(), lost


@named
def perishable(
    life: int = 2,
    lead_time: int = 2,
    max_order: int = 10,
    demand: float = 4.0,
    variation: float = 0.5,
    unit_cost: float = 3.0,
    shortage_cost: float = 5.0,
    waste_cost: float = 7.0,
    holding_cost: float = 1.0,
    discount: float = 0.99,
) -> MDP:
    """Order goods that spoil, at the least cost (De Moor, Gijsbrechts and Boute 2022).

    The oldest units are sold first, and demand that is not met is lost. Demand has a gamma
    distribution, rounded to whole units. There are (max_order + 1) ** (life + lead_time − 1)
    states: 1,331 by default, and 1.8 million with a life of 5.

    Parameters
    ----------
    life : int
        For how many days a unit can be sold.
    lead_time : int
        After how many days an order arrives.
    max_order : int
        The largest order.
    demand, variation : float
        The mean of a day's demand, and its standard deviation as a share of that.
    unit_cost : float
        The cost of each unit that is ordered.
    shortage_cost : float
        The cost of each unit of demand that is not met.
    waste_cost : float
        The cost of each unit that spoils.
    holding_cost : float
        The cost of each unit that is kept overnight.
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        A state has the units that are due in so many days, latest first, and then the stock of
        each age, newest first. The actions are the size of the order.

    Examples
    --------
    >>> sl.problems.perishable().states[0]
    Stock(due_1=0, age_0=0, age_1=0)
    """
    life = _periods("life", life)
    lead_time = _periods("lead_time", lead_time)
    levels = range(checks.count("max_order", max_order) + 1)
    checks.number("demand", demand, 0, _LARGEST_DEMAND, above=True)
    checks.number("variation", variation, 0, 10, above=True)
    fields = [f"due_{days}" for days in range(lead_time - 1, 0, -1)]
    fields += [f"age_{days}" for days in range(life)]
    box = Box((levels,) * len(fields), StateForm(len(fields), namedtuple("Stock", fields)))

    costs = unit_cost, shortage_cost, waste_cost, holding_cost
    outcomes = _perishable_outcomes(life, life * max_order, demand, variation, *costs)
    empty = np.zeros(len(fields), int)
    model = MDP.from_function(outcomes, levels, empty, discount, states=box.ranges, minimize=True)
    return replace(model, states=box.labels())


@functools.cache
def _perishable_outcomes(
    life: int,
    most_stock: int,
    mean: float,
    variation: float,
    unit_cost: float,
    shortage_cost: float,
    waste_cost: float,
    holding_cost: float,
) -> OutcomesFunction:
    from scipy.special import gammainc, gammainccinv

    shape = variation**-2
    largest = max(most_stock, int(gammainccinv(shape, _NEGLIGIBLE) * mean / shape))
    at_most = gammainc(shape, (np.arange(largest) + 0.5) * shape / mean)
    demand = np.diff(at_most, prepend=0.0, append=1.0)
    sells_out, lost = _tails(demand)

    @part
    def outcomes(state: Integers, order: int) -> Iterator[tuple[float, Integers, float]]:
        stock = state[-life:].sum()
        waste = state[-1]
        for i in range(len(state) - 1, 0, -1):  # Everything moves on by a day.
            state[i] = state[i - 1]
        state[0] = order
        oldest = len(state) - 1
        for sold in range(stock + 1):
            cost = unit_cost * order + waste_cost * waste + holding_cost * (stock - sold - waste)
            if sold == stock:
                yield sells_out[sold], state, cost + shortage_cost * _mean(lost, sells_out, sold)
                return
            yield demand[sold], state, cost
            if waste:
                waste -= 1
            else:
                while state[oldest] == 0:
                    oldest -= 1
                state[oldest] -= 1

    return outcomes


@part
def _mean(lost: Floats, sells_out: Floats, stock: int) -> float:
    """The mean demand that is lost on a day that sells out."""
    return lost[stock] / sells_out[stock] if sells_out[stock] else 0.0


@named
def lost_sales(
    lead_time: int = 2,
    demand: float = 5.0,
    holding_cost: float = 1.0,
    penalty: float = 4.0,
    max_position: int | None = None,
    discount: float = 0.99,
) -> MDP:
    """Order stock that arrives late, where Poisson demand that is not met is lost (Zipkin 2008).

    The published costs are those of `solve(model, criterion="average")`.

    Parameters
    ----------
    lead_time : int
        After how many periods an order arrives.
    demand : float
        The mean demand in a period.
    holding_cost : float
        The cost of each unit that is left at the end of a period.
    penalty : float
        The cost of each unit of demand that is lost.
    max_position : int, optional
        The most that can be on hand and on order together. By default it is the level that would
        be best if customers waited, which no optimal order passes (Morton 1969).
    discount : float
        The model's own discount, from 0 to 1.

    Returns
    -------
    MDP
        A state has the stock on hand, and then the units that are due in so many periods. The
        actions are the size of the order.

    Examples
    --------
    >>> round(sl.solve(sl.problems.lost_sales(), criterion="average").start_value, 3)
    4.395
    """
    from scipy.stats import poisson

    lead_time = _periods("lead_time", lead_time)
    checks.number("demand", demand, 0, _LARGEST_DEMAND, above=True)
    checks.number("holding_cost", holding_cost, 0, above=True)
    checks.number("penalty", penalty, 0, above=True)
    if max_position is None:
        service = penalty / (penalty + holding_cost)
        max_position = max(1, int(poisson.ppf(service, (lead_time + 1) * demand)))
    most = checks.count("max_position", max_position)
    pairs = math.comb(most + lead_time + 1, lead_time + 1)
    checks.fits_in_memory("This model", _BYTES_PER_PAIR * pairs, "Lower lead_time or demand.")

    def orders(state: Integers) -> range:
        return range(most - sum(state.tolist()) + 1)

    outcomes = _lost_sales_outcomes(most, demand, holding_cost, penalty)
    model = MDP.from_function(outcomes, orders, np.zeros(lead_time, int), discount, minimize=True)
    fields = ["on_hand", *(f"due_{periods}" for periods in range(1, lead_time))]
    assert isinstance(model.states, IntegerTuples)
    integers = model.states.integers(np.arange(len(model.states)))
    form = StateForm(lead_time, namedtuple("Pipeline", fields))
    return replace(model, states=ListedTuples(integers, form))


@functools.cache
def _lost_sales_outcomes(
    most_stock: int, mean: float, holding_cost: float, penalty: float
) -> OutcomesFunction:
    demand = capped_poisson(mean, most_stock + int(mean + 10 * math.sqrt(mean)) + 20)
    sells_out, lost = _tails(demand)

    @part
    def outcomes(state: Integers, order: int) -> Iterator[tuple[float, Integers, float]]:
        stock = state[0]
        for i in range(len(state) - 1):  # Everything that is on order comes a period closer.
            state[i] = state[i + 1]
        state[-1] = order
        arriving = state[0]
        yield sells_out[stock], state, penalty * _mean(lost, sells_out, stock)
        for left in range(1, stock + 1):
            state[0] = arriving + left
            yield demand[stock - left], state, holding_cost * left

    return outcomes


def _periods(name: str, value: int) -> int:
    checks.number(name, value, 1, _MOST_PERIODS)
    return checks.count(name, value)
