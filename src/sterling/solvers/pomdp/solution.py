"""What `solve` returns for a POMDP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import numpy as np

import sterling as sl
from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models.pomdp import POMDP
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.solvers.pomdp.segment import Plans, solve_segment
from sterling.solvers.stage import checked_step
from sterling.text import figure, listing, plural, rounded_up

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SECONDS_PER_BELIEF = 0.5
"""Ours: how long a plot solves from each belief."""


@dataclass(frozen=True, eq=False, repr=False)
class BeliefSolution(Tabular):
    """A policy for a POMDP, with proven bounds on the optimum, as `solve` returns it.

    Attributes
    ----------
    policy : BeliefPolicy
        It is called with a belief.
    start_value : float
        The policy achieves at least this from the start belief or, for costs, at most this.
    error_bound : float
        No policy does better than `start_value` by more than this.
    low, high : float
        The optimum lies between these.
    history : ndarray
        A row for each time that the bounds were measured: the seconds so far, what the policy
        achieved, and what no policy could beat.
    stopped : str or None
        Why the search stopped short of its tolerance, if it did.
    method : str
        "point_based", "qmdp" or "exact".
    discount : float
        The discount that was used.
    horizon : int or None
        The number of steps, if it is limited.
    model : POMDP
        The model that was solved.

    Examples
    --------
    >>> solution = sl.solve(sl.problems.tiger(), horizon=3, discount=1)
    >>> round(solution.start_value, 6), solution.method
    (2.72, 'exact')
    """

    model: POMDP
    policy: BeliefPolicy
    history: Floats
    method: str
    discount: float
    stopped: str | None = None

    @property
    def _final_bounds(self) -> Floats:
        return self.history[-1, 1:]

    @property
    def start_value(self) -> float:
        """What the policy achieves at least from the start belief or, for costs, at most."""
        return float(self._final_bounds[0])

    @property
    def error_bound(self) -> float:
        """The most by which any policy can beat `start_value`."""
        return float(np.ptp(self._final_bounds))

    @property
    def low(self) -> float:
        """The lower bound on the optimum."""
        return float(self._final_bounds.min())

    @property
    def high(self) -> float:
        """The upper bound on the optimum."""
        return float(self._final_bounds.max())

    @property
    def horizon(self) -> int | None:
        """The number of steps, if it is limited."""
        return self.policy.horizon

    def value(self, belief: object = None, step: int = 0) -> float:
        """What the policy achieves at least from a belief. For QMDP, it is what none can beat.

        Parameters
        ----------
        belief : array, dict or label, optional
            A probability for each state, or one sure state. By default it is the start.
        step : int
            With a horizon, the number of steps gone by.

        Returns
        -------
        float
        """
        _, reward = self.policy.best(belief, step)
        return self.model.mdp.sign * reward

    def rules(self, max_rules: int = 5, *, sums: bool = True) -> NoReturn:
        """Refuse, since rules read the state, which is hidden.

        Parameters
        ----------
        max_rules, sums
            As for the solution of an MDP.
        """
        raise SterlingError(
            "Simple rules read the state, which a POMDP hides. Call the policy with a belief or, "
            "for rules that may see the state, solve model.mdp."
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the two bounds against time.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import closing, saved

        measure = "Cost" if self.model.mdp.minimize else "Value"
        drawn = closing(self.history, f"Solving {self.model.name}", f"{measure} of the start")
        return saved(drawn, path)

    def plot_values(
        self,
        path: PathLike | None = None,
        *,
        between: Sequence[object] | None = None,
        step: int = 0,
    ) -> "Figure":
        """Draw the optimal value and action at each belief that lies between two states.

        The value is the best of some alpha vectors, which are drawn as thin lines. A solution is
        near the optimum only where its start leads, so the model is solved again from up to 40
        beliefs. Any gap that remains below the upper bound is shaded.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        between : pair of states, optional
            The two states that the beliefs share. A model of two states needs none.
        step : int
            With a horizon, the number of steps gone by.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.beliefs import alpha_vectors
        from sterling.plots.canvas import literal, saved

        states, mdp = self.model.states, self.model.mdp
        pair = checks.sequence("between", states if between is None else between)
        if len(pair) != 2 or pair[0] == pair[1]:
            raise SterlingError(
                f"Beliefs are drawn between two states. Name two of {listing(states)} as between=."
            )
        first, second = (states.encode(state, "state") for state in pair)
        if self.horizon is None:
            checks.no_effect("is for a solution with a horizon", step=step or None)
        horizon = self.horizon and self.horizon - checked_step(step, self.horizon - 1)

        def solve_from(probability: float) -> Plans:
            belief = np.zeros(len(states))
            belief[[first, second]] = probability, 1 - probability
            # The solver returns this class, so it is found by its public name.
            found = sl.solve(
                self.model.replace(start=belief),
                discount=self.discount,
                horizon=horizon,
                time_limit=None if horizon else _SECONDS_PER_BELIEF,
            )
            policy = found.policy
            plans = slice(None) if policy.stages is None else slice(*policy.stages[:2])
            bound = max(mdp.sign * found.low, mdp.sign * found.high)
            return Plans(policy.vectors[[second, first], plans], policy.action[plans], bound)

        drawn = alpha_vectors(
            f"The optimal value of each belief in {self.model.name}",
            f"Probability of {literal(pair[0], 20)}, against {literal(pair[1], 20)}",
            "Cost" if mdp.minimize else "Value",
            *solve_segment(solve_from),
            self.model.actions,
            mdp.sign,
        )
        return saved(drawn, path)

    def _columns(self) -> dict[str, Array]:
        return self.policy._columns()

    def _inputs(self) -> tuple[str, ...]:
        return self.model.mdp.files

    def _essentials(self) -> dict[str, object]:
        noun = "cost" if self.model.mdp.minimize else "reward"
        if self.horizon:
            criterion = f"{noun} over {plural(self.horizon, 'step')}"
        else:
            criterion = f"discounted {noun}"
        return {"criterion": criterion, "discount": self.discount, "error_bound": self.error_bound}

    def _facts(self) -> dict[str, object]:
        worst = "most" if self.model.mdp.minimize else "least"
        return {
            "start value": f"{figure(self.start_value)}, which the policy achieves at {worst}",
            "optimum": f"from {figure(self.low)} to {figure(self.high)}",
            "error bound": rounded_up(self.error_bound),
            "first action": repr(self.policy(None, 0)),
            "method": f"{self.method}, with {plural(len(self.policy.action), 'vector')}",
            "stopped": self.stopped,
            "discount": self.discount,
            "horizon": self.horizon,
            **self.model.mdp.assumptions(),
        }

    def _preview(self) -> TableSection:
        return self.policy._preview()

    def _summary(self) -> Summary:
        return Summary(f"Solution of {self.model.name}", self._facts())
