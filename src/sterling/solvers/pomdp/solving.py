"""`solve` for a POMDP: exactly over a horizon, by QMDP, or by HSVI."""

import math
import time
from collections.abc import Sequence

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.pomdp import POMDP
from sterling.progress import progress
from sterling.solvers.pomdp.horizon import DIGITS, solve_finite_horizon
from sterling.solvers.pomdp.point_based import PointBasedSolver
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.solvers.pomdp.solution import BeliefSolution
from sterling.solvers.pomdp.upper_bound import GRAIN, fast_informed_bound
from sterling.solvers.solving import solve_mdp
from sterling.text import rounded_up

TOLERANCE = 1e-4
"""The default gap, as a share of the largest reward or of `_LARGE_REWARD`, whichever is less."""

_LARGE_REWARD = 10.0

TIME_LIMIT = 10.0
"""The seconds after which the search stops, unless it is given a tolerance or a limit."""

_INFORMED_SECONDS = 10
"""The fast informed bound gets a fifth of the time, but no more than this."""


def solve_pomdp(
    model: POMDP,
    method: str,
    tolerance: float | None,
    time_limit: float | None,
    discount: float | None,
    horizon: int | None,
) -> BeliefSolution:
    began = time.perf_counter()
    method = checks.choice("method", method, ("auto", "point_based", "qmdp"))
    discount = model.discount if discount is None else checks.discount(discount)
    if horizon is not None:
        if method != "auto" or time_limit is not None:
            raise SterlingError("A horizon is solved exactly, with no method or time_limit.")
        if discount is None:
            discount = 1.0
        return _solve_exactly(model, discount, checks.count("horizon", horizon), began)
    if discount is None or discount == 1:
        raise SterlingError(
            "A POMDP needs a discount below 1, or a horizon (--discount, --horizon)."
        )
    if method == "qmdp":
        reason = "is for the point-based search, and QMDP searches nothing"
        checks.no_effect(reason, tolerance=tolerance, time_limit=time_limit)
        return _solve_by_qmdp(model, discount, began)
    return _solve_by_hsvi(model, discount, tolerance, time_limit, began)


def _solve_exactly(model: POMDP, discount: float, horizon: int, began: float) -> BeliefSolution:
    rewards = _rewards(model)
    policy = solve_finite_horizon(model, rewards, discount, horizon)
    _, value = policy.best(None, 0)
    # At each step, merging beliefs can move each state's probability by 10^-DIGITS, and what that
    # costs is at most the largest reward for each step that is left.
    margin = 10.0**-DIGITS * len(rewards) * horizon**2 * float(np.abs(rewards).max())
    history = [(time.perf_counter() - began, value - margin, value + margin)]
    return _solution(policy, history, "exact", discount)


def _solve_by_qmdp(model: POMDP, discount: float, began: float) -> BeliefSolution:
    """QMDP's own value is unknown, so the lower bound is the value of the worst policy."""
    mdp = model.mdp
    policy = BeliefPolicy(model, _qmdp_bound(model, discount), np.arange(len(model.actions)))
    worst = solve_mdp(MDP.from_draft(mdp.draft(), discount, mdp.start, not mdp.minimize))
    low = mdp.sign * worst.start_value - worst.error_bound
    _, high = policy.best(None, 0)
    return _solution(policy, [(time.perf_counter() - began, low, high)], "qmdp", discount)


def _solve_by_hsvi(
    model: POMDP, discount: float, tolerance: float | None, time_limit: float | None, began: float
) -> BeliefSolution:
    rewards = _rewards(model)
    largest = float(np.abs(rewards).max())
    wanted = TOLERANCE * min(largest, _LARGE_REWARD) if tolerance is None else tolerance
    if time_limit is not None:
        seconds = checks.number("time_limit", time_limit, 0, above=True)
    else:
        seconds = TIME_LIMIT if tolerance is None else math.inf
    # Merging beliefs can move each state's probability by a grain. That changes a value, which is
    # at most largest / (1 − γ), at each of the 1 / (1 − γ) steps that count.
    margin = 4 * GRAIN * (1 + len(rewards)) * largest / (1 - discount) ** 2

    upper_q = _qmdp_bound(model, discount)
    deadline = time.perf_counter() + min(seconds / 5, _INFORMED_SECONDS)
    upper_q = fast_informed_bound(model, rewards, discount, upper_q, deadline)
    solver = PointBasedSolver(model, rewards, discount, upper_q, blind_values(model, discount))

    def seconds_left() -> float:
        return began + seconds - time.perf_counter()

    history: list[tuple[float, float, float]] = []
    with progress("Solving") as report:
        for low, high in solver.run(max(wanted - 2 * margin, margin), seconds_left):
            if not history:  # Setting up and compiling count for at most a quarter of the limit.
                began = max(began, time.perf_counter() - seconds / 4)
            history.append((time.perf_counter() - began, low - margin, high + margin))
            report(None, f"gap {rounded_up(high - low + 2 * margin)}")

    _, low, high = history[-1]
    is_late = time.perf_counter() - began >= seconds
    stopped = None
    if high - low > wanted:
        if tolerance is not None and time_limit is None:
            raise SterlingError(
                f"tolerance={tolerance:g} is out of reach: memory or float64 ran out at a gap of "
                f"{rounded_up(high - low)}. Raise it, or give time_limit= to get the bounds that "
                "are reached."
            )
        if is_late:
            stopped = f"at the time limit of {seconds:g} s"
        else:
            stopped = "when memory or float64 ran out"
    return _solution(solver.policy(), history, "point_based", discount, stopped)


def _solution(
    policy: BeliefPolicy,
    history: Sequence[tuple[float, float, float]],
    method: str,
    discount: float,
    stopped: str | None = None,
) -> BeliefSolution:
    """Each row of `history` has the seconds, and a lower and an upper bound on the reward."""
    sign = policy.model.mdp.sign
    in_users_terms = np.array(history) * [1, sign, sign] + 0.0
    return BeliefSolution(policy.model, policy, in_users_terms, method, discount, stopped)


def _rewards(model: POMDP) -> Floats:
    """The expected reward of each state and action, (S, A)."""
    return np.array(model.mdp.transitions.reward).reshape(len(model.states), -1)


def _qmdp_bound(model: POMDP, discount: float) -> Floats:
    """Seeing the state can only help, so the MDP's action values are an upper bound."""
    solution = solve_mdp(model.mdp, discount=discount)
    return model.mdp.sign * solution.q + solution.error_bound


def blind_values(model: POMDP, discount: float) -> Floats:
    """A column for each action: a lower bound on the value of taking it for ever."""
    mdp = model.mdp
    draft = mdp.draft()
    num_actions = len(model.actions)
    columns = []
    for action in range(num_actions):
        chain = draft.with_pairs(np.arange(action, len(draft.state), num_actions))
        solution = solve_mdp(MDP.from_draft(chain, discount, None, mdp.minimize))
        columns.append(mdp.sign * solution.values - solution.error_bound)
    return np.column_stack(columns)
