"""Dynamic programming one sweep at a time, for teaching."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.models import MDP
from sterling.policies.fixed import Policy
from sterling.problems import as_model
from sterling.solvers.criteria.reached_states import optimistic
from sterling.solvers.method_runner import MOST_ITERATIONS
from sterling.solvers.objective import Objective
from sterling.solvers.problem import Problem
from sterling.solvers.solution import actions_of
from sterling.solvers.solver_state import SolverState
from sterling.solvers.solving import method_of, scaled, warm_start_of
from sterling.text import plural, summary

_CONVERGED = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Tabular):
    """The values after an iteration, and the policy that is greedy for them."""

    iteration: int
    values: Floats
    policy: Policy
    residual: float
    """The largest Bellman error of `values`."""
    changes: int
    """The number of states whose greedy action this iteration changed."""

    def _columns(self) -> dict[str, Array]:
        return self.policy.states.columns(np.arange(len(self.values))) | {"value": self.values}

    def __repr__(self) -> str:
        facts = {"residual": f"{self.residual:.3g}", "changed": plural(self.changes, "action")}
        return summary(f"Sweep {self.iteration}", facts)


def sweeps(
    model: MDP | str,
    method: str = "value_iteration",
    initial_values: Any = None,
    initial_policy: Any = None,
    *,
    policy: Any = None,
    discount: float | None = None,
) -> Iterator[Sweep]:
    """Yield each iteration of a method, from values of 0, until the residual is below 1e-10.

    With `policy`, the sweeps evaluate that policy instead of optimizing. They carry no proof.
    """
    model = as_model(model)
    discount = Objective.of(model, discount, None, None, None).discount
    if "policy_iteration" not in str(method):
        reason = "is for policy iteration, plain or modified"
        checks.no_effect(reason, initial_policy=initial_policy)
    if policy is not None:
        checks.no_effect(
            "cannot change the policy= that is evaluated", initial_policy=initial_policy
        )
    model, swept = _without_dead_ends(model, model if policy is None else model.under(policy))
    problem, whole = (Problem.of(m.transitions, discount) for m in (swept, model))
    values, held = warm_start_of(swept, initial_values, initial_policy)
    solver = SolverState(
        problem, optimistic(problem) if values is None and method == "real_time" else values
    )
    solver.wanted, solver.starts = scaled(_CONVERGED, model), model.start
    if method == "auto":
        raise SterlingError("method='auto' has no sweeps of one kind to show. Name a method.")
    steps = itertools.islice(method_of(swept, method)(solver), MOST_ITERATIONS)
    if held is not None and "policy_iteration" in method:
        solver.hold(held)

    def stepped() -> Iterator[Sweep]:
        greedy = solver.policy.copy() if policy is None else SolverState(whole).policy
        for iteration, _ in enumerate(steps, 1):
            solver.backup()
            now = solver.in_first_order(solver.values)
            before, greedy = greedy, SolverState(whole, now, greedy).policy
            chosen = Policy.deterministic(model.states, model.actions, actions_of(model, greedy))
            changes = int((greedy != before).sum())
            values = model.sign * np.where(model.dead_ends, -np.inf, now[:-1]) + 0.0
            sweep = Sweep(iteration, values, chosen, solver.residual, changes)
            yield sweep.computed_from(*model.files)
            if solver.residual <= solver.goal:
                return

    return stepped()


def _without_dead_ends(model: MDP, swept: MDP) -> tuple[MDP, MDP]:
    """Sweeps need finite values, so they leave out all that is worth -inf under every policy."""
    safe_model, safe_swept = model.without_dead_ends(), swept.without_dead_ends()
    lost = np.flatnonzero(safe_swept.dead_ends & ~safe_model.dead_ends)
    if len(lost):
        raise SterlingError(
            f"From state {model.states[lost[0]]!r} this policy risks a dead end, so its value is "
            "infinite and no sweeps approach it. evaluate gives the values of the other states."
        )
    return safe_model, safe_swept
