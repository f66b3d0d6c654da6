"""Solving a reduced problem component by component, with stronger means for those that are hard.

The limits on work are ours.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, members
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.models.segments import any_in_group
from sterling.solvers.criteria.plateaus import solve_despite_plateaus
from sterling.solvers.criteria.reduction import Reduction, Staying
from sterling.solvers.graphs import EndComponents, made_proper
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude
from sterling.solvers.topological.blocks import Block, Outline, store_block
from sterling.solvers.topological.collapsed import NO_STATE, SMALLEST, CollapsedEquations, Enclosure
from sterling.solvers.topological.elimination import Factors
from sterling.solvers.topological.high_precision import solve_in_high_precision
from sterling.solvers.topological.iteration import Effort, Workspace, solve_block
from sterling.solvers.topological.singletons import solve_singletons
from sterling.solvers.topological.walk import (
    SMALL,
    Settings,
    largest_bellman_error,
    shortfall,
    solve_small_components,
    try_component,
)

_MOST_COPIED = 2**25
"""A component with more outcomes is solved where it is, so that shared rows stay shared."""

_QUICK = Effort(work=200_000, work_per_outcome=20, evaluations=40, sweeps=160)
"""With more than this, the methods that serve every criterion are the quicker way."""

_PATIENT = Effort(work=3_000_000_000, work_per_outcome=0, evaluations=200, sweeps=20_000)
_MOST_ENTRIES = 50_000_000

_HOPELESS = 1e-4
"""If the errors are this share of the values after an exact evaluation, no method can do better."""

_SUMMING_ERRORS = 1 + 1e-6
"""This factor covers the rounding in the errors themselves."""


def solve_by_components(
    reduction: Reduction,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
    is_relative: bool = False,
) -> BoundedValues:
    """The whole pass counts as one iteration. The result is not `completed`.

    With `is_relative`, the tolerance is a share of each value, and there is a relative bound.
    """
    found = _Pass(reduction, runner, tolerance, warm_start, is_relative).run()
    # The values may be off in one direction, and the policy in the other.
    bound = 2 * _SUMMING_ERRORS * float(found.errors.max())
    if not bound < np.inf:
        raise _too_long()
    relative_bound = None
    if is_relative:
        least = np.abs(found.values)
        least -= found.errors
        shares = np.divide(found.errors, np.maximum(least, SMALLEST, out=least), out=least)
        relative_bound = 2 * _SUMMING_ERRORS * float(shares.max())
    return BoundedValues(found.values, found.policy, bound, relative_bound)


def _too_long() -> SterlingError:
    return SterlingError(
        "Some states take so many steps to leave that float64 cannot prove their values. "
        "Give a discount below 1, or a horizon."
    )


class _Pass:
    def __init__(
        self,
        reduction: Reduction,
        runner: MethodRunner,
        tolerance: float,
        warm_start: WarmStart,
        is_relative: bool,
    ) -> None:
        self._reduction = reduction
        self._problem = reduction.problem
        self._runner = runner
        self._warm_start = warm_start
        self._system = _collapsed(reduction)
        self._found = _initial(reduction, warm_start)
        # Half the tolerance is for each side, and half of that is shared among the cyclic states.
        cyclic_states = 2 * (self._problem.size - (len(reduction.strong.offsets) - 1))
        self._settings = Settings(
            tolerance_per_state=tolerance / (2 * max(cyclic_states, 1)),
            is_relative=is_relative,
            evaluate_first=warm_start.values is None and warm_start.policy is not None,
            effort=_QUICK,
        )

    def run(self) -> Enclosure:
        system, found, runner = self._system, self._found, self._runner
        if not runner.residuals:
            is_cold = self._warm_start.values is None
            first = largest_bellman_error(system, found.values[:0] if is_cold else found.values)
            runner.record(max(first, magnitude(self._reduction.final)))
        count = len(system.offsets) - 1
        component = 0
        while component < count:
            if self._reduction.strong.is_acyclic:
                component, _ = solve_singletons(system, found, component)
            else:
                component, is_stuck = solve_small_components(
                    system, found, component, *self._room, self._settings, SMALL
                )
                if is_stuck:
                    self._solve_component(component)
                    component += 1
            runner.report(system.offsets[component] / self._problem.size, "by components")
        runner.record(float(found.residual[0]))
        return found

    @cached_property
    def _room(self) -> tuple[Block, Workspace]:
        """Memory for the largest block that there can be. What is never touched costs nothing."""
        problem = self._problem
        outcomes = min(problem.num_outcomes, _MOST_COPIED)
        pairs = min(problem.num_pairs, outcomes) + problem.size
        sizes = problem.size, pairs, outcomes
        entries = min(4 * outcomes + _QUICK.work // 4, _MOST_ENTRIES)
        return Block.empty(problem.size, *sizes), Workspace.empty(*sizes, entries)

    def _solve_component(self, component: int) -> None:
        system, found = self._system, self._found
        states = system.order[system.offsets[component] : system.offsets[component + 1]]
        if self._problem.num_outcomes > _MOST_COPIED:
            pairs = members(system.equations.pairs, states)[0]
            pairs = pairs[system.allowed[pairs]]
            if system.equations.rows.lengths(pairs).sum(dtype=np.int64) > _MOST_COPIED:
                self._solve_in_place(states, pairs)
                return
        block, space = self._room
        outline = try_component(
            system, found, component, block, space, self._settings, _MOST_COPIED
        )
        if outline.size > 0:
            self._solve_hard_block(outline)
            store_block(system, found, block, outline.size)

    def _solve_hard_block(self, outline: Outline) -> None:
        """Try each stronger means until the errors are small enough, and keep the best result."""
        block, space = self._room
        size = outline.size
        means: list[Callable[[Outline], None]] = [self._by_method, self._patiently, self._in_digits]
        is_evaluated = space.factors.is_complete(size)
        is_sparse = space.factors.work() < _QUICK.work + _QUICK.work_per_outcome * size
        has_hope = block.errors[:size].max() < _HOPELESS * magnitude(block.values[:size])
        if is_evaluated and is_sparse and not has_hope:
            means = [self._in_digits, self._by_method]
        results = block.values[:size], block.errors[:size], block.policy[:size]
        least = self._shortfall(outline)
        for solve in means:
            best = [array.copy() for array in results]
            solve(outline)
            reached = self._shortfall(outline)
            if reached <= 1:
                return
            if reached < least:
                least = reached
            else:
                for array, saved in zip(results, best, strict=True):
                    array[:] = saved
        if least == np.inf:
            raise _too_long()

    def _shortfall(self, outline: Outline) -> float:
        return shortfall(self._room[0], outline, self._settings, self._system.reward_error)

    def _by_method(self, outline: Outline) -> None:
        block = self._room[0]
        size = outline.size
        values = np.append(block.values[:size], 0.0)
        warm_start = WarmStart()
        is_worth_keeping = np.isfinite(block.errors[:size]).all() or not self._warm_start.is_empty
        if is_worth_keeping and np.isfinite(values).all():
            warm_start = WarmStart(values, block.policy[:size].copy())
        problem = block.as_problem(size, like=self._problem)
        tolerance = self._settings.tolerance_per_state * size
        if self._settings.is_relative:
            tolerance *= outline.largest_beyond
        # A probability that is far below the tolerance is still of interest.
        aim = EPSILON * tolerance if outline.pays_only_on_leaving else tolerance
        found = solve_despite_plateaus(
            problem, self._runner.auxiliary(), tolerance, warm_start, aim
        )
        block.values[:size] = found.values[:-1]
        block.policy[:size] = found.policy
        of_copying = 8 * EPSILON * outline.largest_beyond
        block.errors[:size] = found.bound + outline.error_beyond + of_copying

    def _patiently(self, outline: Outline) -> None:
        block, space = self._room
        size = outline.size
        if not np.isfinite(block.values[:size]).all():
            block.values[:size] = 0
        entries = min(size**2 + outline.outcomes, _MOST_ENTRIES)
        space = space._replace(factors=Factors.empty(size, entries))
        solve_block(block, outline, space, _PATIENT, False)

    def _in_digits(self, outline: Outline) -> None:
        block = self._room[0]
        size = outline.size
        problem = block.as_problem(size, like=self._problem)
        block.policy[:size] = made_proper(problem, block.policy[:size].copy())
        block.errors[:size] = np.inf
        solve_in_high_precision(block, size, lambda remark: self._runner.report(None, remark))

    def _solve_in_place(self, states: Integers, pairs: Integers) -> None:
        """Solve a component as the whole problem in which only its own states have pairs."""
        found = self._found
        allowed = np.zeros(self._problem.num_pairs, bool)
        allowed[pairs] = True
        is_solved = np.zeros(self._problem.size + 1, bool)
        order = self._system.order
        is_solved[order[: np.argmax(order == states[0])]] = True
        staying = self._reduction.staying
        alone = replace(
            self._reduction,
            allowed=allowed,
            final=np.where(is_solved, found.values, 0.0),
            staying=None if staying is None else _staying_among(states, staying),
        )
        tolerance = self._settings.tolerance_per_state * len(states)
        if self._settings.is_relative:
            tolerance *= EPSILON
        result = alone.solve_quotient(
            solve_despite_plateaus, self._runner.auxiliary(), tolerance, self._warm_start
        )
        found.values[states] = result.values[states]
        found.policy[states] = result.policy[states]
        found.errors[states] = result.bound + found.errors.max()
        final = largest_bellman_error(self._system._replace(allowed=frozen(allowed)), found.values)
        found.residual[0] = max(found.residual[0], final if staying is None else 0.0)


def _staying_among(states: Integers, staying: Staying) -> Staying:
    inside, whole = staying.components
    states = states[whole[states] >= 0]
    component = np.full(len(whole), -1)
    numbers, component[states] = np.unique(whole[states], return_inverse=True)
    return Staying(EndComponents(inside, component), staying.value[numbers], staying.policy)


def _collapsed(reduction: Reduction) -> CollapsedEquations:
    problem = reduction.problem
    heads = next_members = np.zeros(0, INDEX)
    staying: Floats = np.zeros(0)
    if reduction.staying is not None:
        component = reduction.staying.components.component
        states = np.flatnonzero(component >= 0)
        states = states[np.argsort(component[states], kind="stable")]
        follows = component[states[1:]] == component[states[:-1]]
        heads = np.arange(problem.size, dtype=INDEX)
        heads[states] = states[np.append(True, ~follows)][component[states]]
        next_members = np.full(problem.size, NO_STATE, INDEX)
        next_members[states[:-1][follows]] = states[1:][follows]
        staying = np.append(reduction.staying.value, -np.inf)[component]
    return CollapsedEquations(
        problem.equations,
        frozen(reduction.allowed),
        EPSILON * problem.traits.cancelled,
        reduction.strong.order,
        reduction.strong.offsets,
        heads,
        next_members,
        staying,
    )


def _initial(reduction: Reduction, warm_start: WarmStart) -> Enclosure:
    problem: BellmanSystem = reduction.problem
    values = reduction.final.copy()
    if warm_start.values is not None:
        has_choice = np.append(any_in_group(reduction.allowed, problem.equations.pairs), False)
        values[has_choice] = warm_start.values[has_choice]
    policy = np.full(problem.size, NO_PAIR, INDEX)
    if warm_start.policy is not None:
        policy[:] = warm_start.policy
    return Enclosure(values, np.zeros(problem.size + 1), policy, np.zeros(1))
