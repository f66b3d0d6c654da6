"""The verb `solve`."""

from typing import Any

from sterling import checks
from sterling.errors import SterlingError
from sterling.models.pomdp import POMDP
from sterling.problems import as_model, in_catalog
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.solvers.objective import Objective
from sterling.solvers.riccati import solve_riccati
from sterling.solvers.solving import TOLERANCE, scaled, solve_to_tolerance, warm_start_of
from sterling.text import rounded_up


def solve(
    model: Any,
    method: str = "auto",
    tolerance: float | None = None,
    initial_values: Any = None,
    initial_policy: Any = None,
    *,
    discount: float | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    time_limit: float | None = None,
) -> Any:
    """The optimal values and a policy that attains them, both within a proven `error_bound`.

    The bound is at most 1e-6 by default, or the least that float64 can prove where that is larger.
    A `tolerance` that cannot be proved raises. A discount of 1 means the total reward.

    A POMDP is solved until `tolerance` or `time_limit`, in seconds, and a linear-quadratic problem
    exactly. Each has a solution of its own kind.
    """
    model = (in_catalog(model) or model) if isinstance(model, str) else model
    if tolerance is not None:
        tolerance = checks.number("tolerance", tolerance, 0, above=True)
    if isinstance(model, POMDP | LinearQuadratic):
        reason = f"is not for a {type(model).__name__}"
        checks.no_effect(reason, initial_values=initial_values, initial_policy=initial_policy)
        checks.no_effect(reason, criterion=criterion, terminal_values=terminal_values)
        if isinstance(model, LinearQuadratic):
            checks.no_effect(reason, horizon=horizon, time_limit=time_limit, tolerance=tolerance)
            checks.no_effect(reason, method=None if method == "auto" else method)
            return solve_riccati(
                model, model.discount if discount is None else checks.discount(discount)
            )
        from sterling.solvers.pomdp.solving import solve_pomdp

        return solve_pomdp(model, method, tolerance, time_limit, discount, horizon)
    if time_limit is not None:
        raise SterlingError("time_limit is for a POMDP. An MDP is solved to its tolerance.")
    model = as_model(model)
    objective = Objective.of(model, discount, criterion, horizon, terminal_values)
    if objective.criterion in ("horizon", "average") or method == "real_time":
        solver = (
            "method='real_time'"
            if method == "real_time"
            else f"the {objective.criterion} criterion"
        )
        advice = ". What is paid at the horizon is terminal_values=" if horizon else ""
        checks.no_effect(
            f"is a warm start, which {solver} cannot use{advice}",
            initial_values=initial_values,
            initial_policy=initial_policy,
        )
    guess = warm_start_of(model, initial_values, initial_policy)
    solution = solve_to_tolerance(
        model, objective, method, tolerance or scaled(TOLERANCE, model), guess
    )
    if tolerance is not None and solution.error_bound > tolerance:
        raise SterlingError(
            f"tolerance={tolerance:g} is below what float64 can prove for this model, which is "
            f"{rounded_up(solution.error_bound)}. Raise it, or leave it out."
        )
    return solution
