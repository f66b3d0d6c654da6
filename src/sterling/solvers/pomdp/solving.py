"""`solve` for a POMDP."""

import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models import MDP
from sterling.models.pomdp import POMDP
from sterling.progress import progress
from sterling.solvers.pomdp.bounds import GRAIN
from sterling.solvers.pomdp.horizon import DIGITS, exactly
from sterling.solvers.pomdp.point_based import PointBased, informed
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.solvers.solving import solve_mdp
from sterling.text import figure, plural, rounded_up, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOLERANCE, TIME_LIMIT = 1e-4, 10.0
"""By default it stops at this share of the largest reward, or after so many seconds."""


@dataclass(frozen=True, eq=False, repr=False)
class BeliefSolution(Tabular):
    """The policy achieves at least `start_value`, and none beats that by over `error_bound`.

    `history` has the seconds so far, what was achieved and what could not be beaten.
    """

    model: POMDP
    policy: BeliefPolicy
    history: Floats
    method: str
    discount: float
    stopped: str | None = None

    @property
    def start_value(self) -> float:
        return float(self.history[-1, 1])

    @property
    def error_bound(self) -> float:
        return float(np.ptp(self.history[-1, 1:]))

    @property
    def low(self) -> float:
        return float(self.history[-1, 1:].min())

    @property
    def high(self) -> float:
        return float(self.history[-1, 1:].max())

    @property
    def horizon(self) -> int | None:
        return self.policy.horizon

    def value(self, belief: Any = None, step: int = 0) -> float:
        """What the policy achieves at least from a belief; for QMDP, what none can beat."""
        return self.model.mdp.sign * self.policy.best(belief, step)[1]

    def _columns(self) -> dict[str, Array]:
        return self.policy._columns()

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The two bounds, as they closed."""
        from sterling.plots import closing, saved

        measure = "Cost" if self.model.mdp.minimize else "Value"
        return saved(
            closing(self.history, f"Solving {self.model.name}", f"{measure} of the start"), path
        )

    def _inputs(self) -> tuple[str, ...]:
        return self.model.mdp.files

    def _essentials(self) -> dict[str, object]:
        noun = "cost" if self.model.mdp.minimize else "reward"
        criterion = (
            f"{noun} over {plural(self.horizon, 'step')}" if self.horizon else f"discounted {noun}"
        )
        return {"criterion": criterion, "discount": self.discount, "error_bound": self.error_bound}

    def _facts(self) -> dict[str, object]:
        worse = "most" if self.model.mdp.minimize else "least"
        return {
            "start value": f"{figure(self.start_value)}, which the policy achieves at {worse}",
            "optimum": f"from {figure(self.low)} to {figure(self.high)}",
            "error bound": rounded_up(self.error_bound),
            "first action": repr(self.policy(None, 0)),
            "method": f"{self.method}, with {plural(len(self.policy.action), 'vector')}",
            "stopped": self.stopped,
            "discount": self.discount,
            "horizon": self.horizon,
            **self.model.mdp.assumptions(),
        }

    def __repr__(self) -> str:
        return summary(f"Solution of {self.model.name}", self._facts())


def solve_pomdp(
    model: POMDP, method: str, tolerance: Any, time_limit: Any, discount: Any, horizon: Any
) -> BeliefSolution:
    began, mdp = time.perf_counter(), model.mdp
    method = checks.choice("method", method, ("auto", "point_based", "qmdp"))
    discount = mdp.discount if discount is None else checks.discount(discount)
    rewards = np.array(mdp.transitions.reward).reshape(len(model.states), -1)
    largest = float(np.abs(rewards).max())

    def result(
        policy: BeliefPolicy, rows: Any, name: str, stopped: str | None = None
    ) -> BeliefSolution:
        return BeliefSolution(
            model, policy, np.array(rows) * [1, mdp.sign, mdp.sign] + 0.0, name, discount, stopped
        )

    if horizon is not None:
        if method != "auto" or time_limit is not None:
            raise SterlingError("A horizon is solved exactly, with no method or time_limit.")
        horizon, discount = checks.count("horizon", horizon), 1.0 if discount is None else discount
        policy = exactly(model, rewards, discount, horizon)
        value, margin = policy.best(None, 0)[1], 10.0**-DIGITS * len(rewards) * horizon**2 * largest
        return result(
            policy, [[time.perf_counter() - began, value - margin, value + margin]], "exact"
        )
    if discount in (None, 1):
        raise SterlingError(
            "A POMDP needs a discount below 1, or a horizon (--discount, --horizon)."
        )

    seen = solve_mdp(mdp, discount=discount)
    q = mdp.sign * seen.q + seen.error_bound
    if method == "qmdp":
        reason = "is for the point-based search, and QMDP searches nothing"
        checks.no_effect(reason, tolerance=tolerance, time_limit=time_limit)
        # QMDP's own value is unknown, so all that is proved is the value of the worst policy.
        opposite = MDP.from_draft(mdp.draft(), discount, mdp.start, not mdp.minimize)
        worst, policy = solve_mdp(opposite), BeliefPolicy(model, q, np.arange(q.shape[1]))
        bounds = mdp.sign * worst.start_value - worst.error_bound, policy.best(None, 0)[1]
        return result(policy, [[time.perf_counter() - began, *bounds]], "qmdp")

    margin = 4 * GRAIN * (1 + len(rewards)) * largest / (1 - discount) ** 2
    if time_limit is None:
        seconds = TIME_LIMIT if tolerance is None else math.inf
    else:
        seconds = checks.number("time_limit", time_limit, 0, above=True)
    wanted = TOLERANCE * min(largest, 10.0) if tolerance is None else tolerance
    q = informed(model, rewards, discount, q, time.perf_counter() + min(seconds / 5, 10))
    solver = PointBased(model, rewards, discount, q, blind_values(model, discount))
    rows: list[list[float]] = []

    def left() -> float:
        return began + seconds - time.perf_counter()

    with progress("Solving") as report:
        for low, high in solver.run(max(wanted - 2 * margin, margin), left):
            if not rows:  # Compiling does not count against the limit.
                began = max(began, time.perf_counter() - seconds / 4)
            rows.append([time.perf_counter() - began, low - margin, high + margin])
            report(None, f"gap {rounded_up(high - low + 2 * margin)}")
    gap, late = rows[-1][2] - rows[-1][1], time.perf_counter() - began >= seconds
    if gap > wanted and tolerance is not None and time_limit is None:
        raise SterlingError(
            f"tolerance={tolerance:g} is out of reach: memory or float64 ran out at a gap of "
            f"{rounded_up(gap)}. Raise it, or give time_limit= to get the bounds that are reached."
        )
    cause = f"at the time limit of {seconds:g} s" if late else "when memory or float64 ran out"
    return result(solver.policy(), rows, "point_based", cause if gap > wanted else None)


def blind_values(model: POMDP, discount: float) -> Floats:
    """A column for each action: no more than the value of taking it for ever."""
    draft, width = model.mdp.draft(), len(model.actions)
    columns = []
    for action in range(width):
        only = draft.with_pairs(np.arange(action, len(draft.state), width))
        found = solve_mdp(MDP.from_draft(only, discount, None, model.mdp.minimize))
        columns.append(model.mdp.sign * found.values - found.error_bound)
    return np.column_stack(columns)
