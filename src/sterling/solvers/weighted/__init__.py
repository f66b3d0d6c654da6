"""The best policy for a weighted sum of measures, asked for again and again with other weights.

Limits on measures and frontiers between them both come down to this subproblem.
"""

from collections.abc import Callable, Sequence

from sterling.solvers.formulation import Formulation
from sterling.solvers.weighted.horizon import OverHorizon
from sterling.solvers.weighted.mixing import Blend
from sterling.solvers.weighted.stationary import Average, Discounted
from sterling.solvers.weighted.subproblem import Column, Response, Subproblem
from sterling.solvers.weighted.total import Total

__all__ = ["Blend", "Column", "Response", "Subproblem", "subproblem_of"]

_BY_CRITERION: dict[str, Callable[[Formulation, Sequence[str]], Subproblem]] = {
    "discounted": Discounted,
    "average": Average,
    "total": Total,
    "horizon": OverHorizon,
}


def subproblem_of(formulation: Formulation, measures: Sequence[str]) -> Subproblem:
    """The subproblem in which these measures are added up as the objective is."""
    return _BY_CRITERION[formulation.criterion](formulation, measures)
