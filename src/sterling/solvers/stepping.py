"""Dynamic programming one sweep at a time, for teaching."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models import MDP
from sterling.policies.fixed import Policy
from sterling.policies.forms import PolicyLike
from sterling.problems import as_model
from sterling.solvers.criteria.reached_states import constant_upper_bound
from sterling.solvers.method_runner import MOST_ITERATIONS
from sterling.solvers.objective import Objective
from sterling.solvers.problem import BellmanSystem
from sterling.solvers.solver_state import SolverState
from sterling.solvers.solving import method_of, scaled_tolerance, warm_start_of
from sterling.solvers.stage import actions_of
from sterling.spaces.plotted import PlottedByState
from sterling.text import plural

if TYPE_CHECKING:
    from sterling.spaces.state_plot import StatePlot

_CONVERGED = 1e-10

_TIED = 1e-9
"""A plot shows actions as equally good if their values differ by less than this share."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(PlottedByState, Tabular):
    """One iteration of dynamic programming, as `sweeps` yields it.

    Attributes
    ----------
    iteration : int
        Its number, counted from 1.
    values : ndarray
        The value of each state after it, in the order of the model's states.
    policy : Policy
        The policy that is greedy for `values`.
    residual : float
        The largest Bellman error of `values`.
    changes : int
        The number of states whose greedy action this iteration changed.
    """

    iteration: int
    values: Floats
    policy: Policy
    residual: float
    changes: int
    _model: MDP
    _objective: Objective
    _is_evaluation: bool
    _choices: Integers

    def _state_plot(self, step: int | None) -> "StatePlot":
        from sterling.solvers.plotting import choices_among_pairs, state_plot

        model = self._model
        whose = "The policy's values" if self._is_evaluation else "The values"
        return state_plot(
            model,
            self._objective,
            step,
            policy_title=f"The greedy policy for the values of iteration {self.iteration:,}",
            values_title=f"{whose} after iteration {self.iteration:,}",
            name=f"iteration {self.iteration:,}",
            choices=lambda _: choices_among_pairs(model, *self._greedy_pairs()),
            values=self.values,
            visits=lambda: np.ones(len(model.states)),
        )

    def _greedy_pairs(self) -> tuple[Floats, Flags]:
        """The probability of each pair under `policy`, and whether each is as good."""
        model = self._model
        system = BellmanSystem.of(model.transitions, self._objective.discount)
        q = system.action_values(np.append(model.sign * self.values, 0))
        is_taken = model.transitions.narrow_action == self._choices[system.state]
        best = system.best_of(q)[system.state]
        return is_taken.astype(float), np.isclose(q, best, rtol=_TIED, atol=0)

    def _columns(self) -> dict[str, Array]:
        return self._leading_columns(len(self.values))

    def _leading_columns(self, rows: int) -> dict[str, Array]:
        return self.policy.states.columns(np.arange(rows)) | {"value": self.values[:rows]}

    def _preview(self) -> TableSection:
        return TableSection.first_rows_from(self._leading_columns, len(self.values))

    def _summary(self) -> Summary:
        facts = {"residual": f"{self.residual:.3g}", "changed": plural(self.changes, "action")}
        return Summary(f"Sweep {self.iteration}", facts)


def sweeps(
    model: MDP | str,
    method: str = "value_iteration",
    initial_values: object = None,
    initial_policy: "PolicyLike | None" = None,
    *,
    policy: "PolicyLike | None" = None,
    discount: float | None = None,
) -> Iterator[Sweep]:
    """Watch a method of dynamic programming, one iteration at a time.

    The iterations go on until the residual is below 1e-10. Unlike `solve`, they carry no proof.

    Parameters
    ----------
    model : MDP or str
        A string is a name from the catalog, or the id of a Gymnasium env that has a table.
    method : str
        Any method of `solve` but "auto", such as "value_iteration" or "policy_iteration".
    initial_values : array, dict, Series or Solution, optional
        The values to start from. By default they are 0, or an upper bound for "real_time".
    initial_policy : policy, optional
        For policy iteration, plain or modified, the first policy to evaluate.
    policy : policy, optional
        Evaluate this policy instead of optimizing. It may have any form that `evaluate` takes.
    discount : float, optional
        It replaces the model's own.

    Yields
    ------
    Sweep
        The values after each iteration, with the policy that is greedy for them.

    Examples
    --------
    >>> steps = sl.sweeps("gridworld-4x4", policy="random")
    >>> [next(steps).values[:4].tolist() for _ in range(2)]
    [[0.0, -1.0, -1.0, -1.0], [0.0, -1.75, -2.0, -2.0]]
    """
    model = as_model(model)
    model._check_counts_steps("sweeps")
    objective = Objective.of(model, discount, None, None, None)
    if "policy_iteration" not in str(method):
        reason = "is for policy iteration, plain or modified"
        checks.no_effect(reason, initial_policy=initial_policy)
    swept = model
    if policy is not None:
        reason = "cannot change the policy= that is evaluated"
        checks.no_effect(reason, initial_policy=initial_policy)
        swept = model.under(policy)
    model, swept = _without_dead_ends(model, swept)

    problem = BellmanSystem.of(swept.transitions, objective.discount)
    values, first_policy = warm_start_of(swept, initial_values, initial_policy)
    if values is None and method == "real_time":
        values = constant_upper_bound(problem)
    solver = SolverState(problem, values)
    solver.wanted_span = scaled_tolerance(_CONVERGED, model)
    solver.starts = model.start
    if method == "auto":
        raise SterlingError("method='auto' has no sweeps of one kind to show. Name a method.")
    iterations = itertools.islice(method_of(swept, method)(solver), MOST_ITERATIONS)
    if first_policy is not None:
        solver.set_policy(first_policy)
    return _recorded(model, objective, solver, iterations, is_evaluation=policy is not None)


def _recorded(
    model: MDP,
    objective: Objective,
    solver: SolverState,
    iterations: Iterator[None],
    is_evaluation: bool,
) -> Iterator[Sweep]:
    """The greedy policy chooses among all the model's actions, even while another is evaluated."""
    whole = BellmanSystem.of(model.transitions, solver.problem.discount)
    greedy = SolverState(whole).policy if is_evaluation else solver.policy.copy()
    for iteration, _ in enumerate(iterations, 1):
        solver.backup()
        values = solver.in_original_order(solver.values)
        before = greedy
        greedy = SolverState(whole, values, before).policy
        choices = actions_of(model, greedy)
        policy = Policy.deterministic(model.states, model.actions, choices)
        sweep = Sweep(
            iteration=iteration,
            values=model.sign * np.where(model.dead_ends, -np.inf, values[:-1]) + 0.0,
            policy=replace(policy, provenance=model.provenance),
            residual=solver.residual,
            changes=int((greedy != before).sum()),
            _model=model,
            _objective=objective,
            _is_evaluation=is_evaluation,
            _choices=choices,
        )
        yield sweep.computed_from(*model.files)
        if solver.residual <= solver.goal:
            return


def _without_dead_ends(model: MDP, swept: MDP) -> tuple[MDP, MDP]:
    """Sweeps need finite values, so they leave out all that is worth -inf under every policy."""
    safe_model = model.without_dead_ends()
    safe_swept = swept.without_dead_ends()
    lost = np.flatnonzero(safe_swept.dead_ends & ~safe_model.dead_ends)
    if len(lost):
        raise SterlingError(
            f"From state {model.states[lost[0]]!r} this policy risks a dead end, so its value is "
            "infinite and no sweeps approach it. evaluate gives the values of the other states."
        )
    return safe_model, safe_swept
