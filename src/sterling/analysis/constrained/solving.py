"""From limits to a solution: find the best mix, make a policy of it, and prove its totals."""

from collections.abc import Mapping, Sequence

import numpy as np

from sterling.analysis.constrained.generation import LIMIT_ROUNDING, ColumnGeneration, Optimum
from sterling.analysis.constrained.limits import Limit
from sterling.analysis.constrained.solution import ConstrainedSolution, Proof
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.progress import progress
from sterling.solvers.formulation import Formulation
from sterling.solvers.interval import Interval
from sterling.solvers.objective import Objective
from sterling.solvers.weighted import Blend, subproblem_of


def solve_within(
    model: MDP, objective: Objective, limits: Sequence[Limit], tolerance: float
) -> ConstrainedSolution:
    """Solve as nearly to `tolerance` as can be proved."""
    names = list(dict.fromkeys([model.measures[0], *(limit.measure for limit in limits)]))
    subproblem = subproblem_of(Formulation(model, objective), names)
    with progress("Solving") as report:
        generation = ColumnGeneration(subproblem, limits, report)
        optimum = generation.maximize(model.sign * np.eye(len(names))[0], tolerance)

    blend = Blend(subproblem, optimum.mix.shares)
    totals = {name: blend.total(name) for name in names}
    may_differ = len(blend.shares) > 1 and objective.criterion in ("total", "average")
    is_lottery = may_differ and not _has_totals_of_mix(blend, totals, generation.pool.least)
    if is_lottery:
        totals = {name: _total_of_lottery(blend, name) for name in names}
    prices = dict.fromkeys((limit.measure for limit in limits), 0.0)
    for limit, price in zip(limits, optimum.prices.tolist(), strict=True):
        prices[limit.measure] += limit.sign * price
    proof = Proof(
        totals=totals,
        prices={name: abs(price) for name, price in prices.items()},
        error_bound=_error_bound(model, limits, optimum, totals),
        rounds=generation.rounds,
    )
    return ConstrainedSolution(blend, limits, proof, is_lottery)


def _has_totals_of_mix(blend: Blend, totals: Mapping[str, Interval], sizes: Floats) -> bool:
    terms = np.array([share * column.totals for column, share in blend.shares.items()])
    margins = np.array([total.margin for total in totals.values()])
    rounding = LIMIT_ROUNDING * np.maximum(sizes, np.abs(terms).sum(axis=0))
    differences = np.abs(np.array(list(totals.values())) - terms.sum(axis=0))
    return bool((differences <= margins + rounding).all())


def _total_of_lottery(blend: Blend, measure: str) -> Interval:
    if any(column.is_ray for column in blend.shares):
        raise SterlingError(
            "No policy is best within these limits: each is beaten by one that enters a cycle more "
            "rarely, and stays in it for longer. Give a discount below 1, or a horizon."
        )
    return Interval.of_mixture([part.total(measure) for part in blend.parts()], blend.chances)


def _error_bound(
    model: MDP, limits: Sequence[Limit], optimum: Optimum, totals: Mapping[str, Interval]
) -> float:
    """The duality gap, and what the policy may owe to missing a limit by rounding."""
    value = totals[model.measures[0]]
    gap = abs(optimum.upper_bound - model.sign * value)
    excesses = [totals[one.measure].margin - one.slack(totals[one.measure]) for one in limits]
    return gap + value.margin + float(optimum.prices @ np.maximum(excesses, 0))
