"""The default method for a backup that is robust, logit or both. The constants are ours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sterling.arrays import INDEX, Floats
from sterling.errors import SterlingError
from sterling.solvers.backups.state import NonlinearState
from sterling.solvers.backups.system import NonlinearSystem
from sterling.solvers.method_runner import MethodRunner, solver_for
from sterling.solvers.methods.adaptive import auto
from sterling.solvers.methods.classic import FULL_REDUCTION, policy_iteration
from sterling.solvers.objective import Objective
from sterling.solvers.problem import BellmanSystem

_FIRST_REDUCTION = 1e-3
_LEAST_REDUCTION = 1e-2
_FAST = 0.3
_MOST_IDLE_ROUNDS = 4


def check_method(name: str, objective: Objective) -> None:
    """The other methods read the rows of the model, and so know only the ordinary backup."""
    methods = ["auto", "value_iteration"] + ([] if objective.horizon else ["policy_iteration"])
    if name not in (*methods, "iterative"):
        argument = "temperature" if objective.ambiguity is None else "ambiguity"
        over = " over a horizon" if objective.horizon else ""
        raise SterlingError(
            f"method={name!r} cannot solve with {argument}={over}. Leave it out, or give one of "
            f"{', '.join(map(repr, methods))}."
        )


@auto.register
def _automatic(solver: NonlinearState) -> Iterator[None]:
    if not solver.sweeps:
        nominal = solver_for(solver.problem.nominal)
        MethodRunner().converge(nominal, _FIRST_REDUCTION * nominal.span)
        solver.values = nominal.in_original_order(nominal.improved)
        solver.policy = nominal.original_policy().astype(INDEX)
        yield
    if solver.weights is not None:
        yield from _value_iteration_while_fast(solver)
    yield from _newton(solver)
    yield from _policy_iteration(solver)


def _value_iteration_while_fast(solver: NonlinearState) -> Iterator[None]:
    span_before = np.inf
    while solver.span < _FAST * span_before:
        span_before = solver.span
        solver.values = solver.improved
        yield


def _newton(solver: NonlinearState) -> Iterator[None]:
    least_span = solver.span
    reduction = _LEAST_REDUCTION
    idle_rounds = 0
    while idle_rounds < _MOST_IDLE_ROUNDS:
        span_before = solver.span
        solver.values = solver.values + _solved(solver.tangent(), solver, reduction)
        yield
        reduction = min(_LEAST_REDUCTION, (solver.span / span_before) ** 2)
        idle_rounds = 0 if solver.span < least_span / 2 else idle_rounds + 1
        least_span = least_span if idle_rounds else solver.span


@policy_iteration.register
def _policy_iteration(solver: NonlinearState) -> Iterator[None]:
    if not solver.sweeps:
        yield
    while True:
        problem = solver.problem
        is_game = problem.ambiguity is not None and problem.weights is None
        step = _agents_problem(solver) if is_game else solver.tangent()
        solver.values = solver.values + _solved(step, solver, FULL_REDUCTION)
        yield


def _agents_problem(solver: NonlinearState) -> BellmanSystem:
    problem, values = solver.problem, solver.values
    every_pair = np.arange(problem.num_pairs, dtype=INDEX)
    advantage = problem.nominal.action_values(values) - values[problem.state]
    worst, penalty = problem.against_nature(values, every_pair, problem.equations.pairs, advantage)
    worst = worst.with_reward(advantage - penalty)
    if problem.temperature:
        return NonlinearSystem(worst.equations, worst.traits, temperature=problem.temperature)
    return worst


def _solved(step: BellmanSystem, solver: NonlinearState, reduction: float) -> Floats:
    if solver.problem.traits.ends:
        step = replace(step, traits=step.traits._replace(ends=True))
    inner = solver_for(step)
    MethodRunner().converge(inner, max(reduction * solver.span, solver.goal / 4))
    solver.sweeps += inner.sweeps
    return inner.in_original_order(inner.improved)
