"""Newton's method for a backup that is robust, logit or both.

Each round holds the choices of the agent and of nature, and solves the linear equations that are
left. That is policy iteration where only one of them chooses. Where both do, it is the method of
Pollatschek and Avi-Itzhak (1969), which is fast but may cycle. That of Hoffman and Karp (1966),
which always converges, then takes over: one player answers each policy of the other. The constants
are ours, and never change what is proved.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from sterling.arrays import INDEX, Floats
from sterling.errors import SterlingError
from sterling.solvers.backups.starting import cold_start
from sterling.solvers.backups.state import NonlinearState
from sterling.solvers.backups.system import NonlinearSystem
from sterling.solvers.feedback import OneWayOrder
from sterling.solvers.linear_systems import BiCGSTAB
from sterling.solvers.method_runner import MethodRunner, solver_for
from sterling.solvers.methods.adaptive import Structure, auto
from sterling.solvers.methods.classic import FULL_REDUCTION, policy_iteration
from sterling.solvers.methods.one_way import solved_one_way
from sterling.solvers.objective import Objective
from sterling.solvers.problem import NO_PAIR, BellmanSystem

_LEAST_REDUCTION = 1e-2
"""A round cuts the errors of its own equations to this share, or less as the rounds speed up."""

_ROUNDS_BEFORE_DAMPING = 2
_MOST_IDLE_ROUNDS = 8
"""After so many rounds that do not halve the span, a game's steps are halved, or are given up."""

_MOST_IDLE_ROUNDS_ALONE = 100
"""With one player, only inexact rounds can cycle, though the span may rise for a long time."""

_ANSWER_REDUCTION = 0.3
_TIGHTENING = 0.9
"""Nature's answer may leave these shares of the span, and of what its last answer might."""

_SWEEPS_PER_ANSWER = 8

_KRYLOV_STEPS = 200

_LinearSolver: TypeAlias = Callable[[BellmanSystem, NonlinearState, float], Floats]
"""It gives the values of a solver's tangent, to within a share of that solver's errors."""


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
    if solver.problem.has_unseen_outcomes:  # The model's graph does not show how value flows.
        if not solver.sweeps:
            yield
        yield from _newton(solver, _solved)
        yield from _hoffman_karp(solver)
        return
    structure = Structure(solver.problem.nominal)
    if not solver.sweeps:
        yield from cold_start(solver, structure)
    if solver.is_in_order:
        yield from _newton(solver, _solved_in_order)
        if solver.problem.is_game:
            yield from _agents_policy_iteration(solver)
    elif structure.flows_one_way and structure.flow is not None:
        yield from _newton(solver, partial(_solved_one_way, structure.flow))
    else:
        yield from _newton(solver, _solved)
    yield from _hoffman_karp(solver)


def _newton(solver: NonlinearState, solved: _LinearSolver) -> Iterator[None]:
    is_game = solver.problem.is_game
    least_span = solver.span
    reduction = _LEAST_REDUCTION
    idle_rounds = 0
    while idle_rounds < (_MOST_IDLE_ROUNDS if is_game else _MOST_IDLE_ROUNDS_ALONE):
        span_before = solver.span
        change = solved(solver.tangent(), solver, reduction)
        if is_game and idle_rounds >= _ROUNDS_BEFORE_DAMPING:
            change /= 2
        solver.values = solver.values + change
        if solver.is_in_order and solver.problem.weights is None:
            solver.sweep_in_place(0, solver.problem.size)
        yield
        reduction = min(_LEAST_REDUCTION, (solver.span / span_before) ** 2)
        idle_rounds = 0 if solver.span < least_span / 2 else idle_rounds + 1
        least_span = least_span if idle_rounds else solver.span


def _agents_policy_iteration(solver: NonlinearState) -> Iterator[None]:
    """Nature answers each policy, ever more exactly (Ho, Petrik and Wiesemann 2021).

    The values rise from below, so the agent is not drawn into cycles that only look good.
    """
    tolerance = np.inf
    while True:
        tolerance = min(_TIGHTENING * tolerance, _ANSWER_REDUCTION * solver.span)
        change = _solved_in_order(solver.tangent(), solver, _LEAST_REDUCTION)
        nature = solver.with_choices_held(change)
        MethodRunner().converge(nature, max(tolerance, solver.goal / 4))
        solver.sweeps += nature.sweeps
        solver.values = nature.improved
        for _ in range(_SWEEPS_PER_ANSWER):
            solver.sweep_in_place(0, solver.problem.size)
        yield


def _solved_in_order(chain: BellmanSystem, solver: NonlinearState, reduction: float) -> Floats:
    """In the order in which value flows, the equations are nearly triangular."""
    policy = np.where(chain.has_action(), chain.equations.pairs[:-1], NO_PAIR).astype(INDEX)
    reduction = max(reduction, 0.1 * solver.goal / solver.span, FULL_REDUCTION)
    errors = solver.improved - solver.values
    change, is_solved = BiCGSTAB(chain).solve(policy, errors, reduction, _KRYLOV_STEPS)
    return change if is_solved else _solved(chain, solver, reduction)


def _solved_one_way(
    flow: OneWayOrder, chain: BellmanSystem, solver: NonlinearState, reduction: float
) -> Floats:
    """A chain flows as its model does, so the order is sought only once."""
    goal = max(reduction * solver.span * (1 - chain.discount), solver.goal / 4)
    return solved_one_way(chain, flow, np.zeros(chain.size + 1), goal)


@policy_iteration.register
def _hoffman_karp(solver: NonlinearState) -> Iterator[None]:
    """Policy iteration. In a game it is nature's, each of whose policies the agent answers."""
    if not solver.sweeps:
        yield
    while True:
        step = _agents_problem(solver) if solver.problem.is_game else solver.tangent()
        solver.values = solver.values + _solved(step, solver, FULL_REDUCTION)
        yield


def _agents_problem(solver: NonlinearState) -> BellmanSystem:
    """The equations for the change in the values, if nature keeps its choices."""
    problem, values = solver.problem, solver.values
    advantage = problem.action_values(values) - values[problem.state]
    worst = problem.at(values).with_reward(advantage)
    if problem.temperature:
        return NonlinearSystem(worst.equations, worst.traits, temperature=problem.temperature)
    return worst


def _solved(step: BellmanSystem, solver: NonlinearState, reduction: float) -> Floats:
    """The values of some equations, to within a share of the solver's errors."""
    if solver.problem.traits.ends:  # A change that is common to all states would not cancel.
        step = replace(step, traits=step.traits._replace(ends=True))
    inner = solver_for(step)
    MethodRunner().converge(inner, max(reduction * solver.span, solver.goal / 4))
    solver.sweeps += inner.sweeps
    return inner.in_original_order(inner.improved)
