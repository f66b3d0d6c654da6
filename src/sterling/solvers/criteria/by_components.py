"""Solving a reduced problem component by component.

The limits on work are ours.
"""

from dataclasses import replace

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen
from sterling.compiled.arithmetic import EPSILON
from sterling.models.rows import MAX_STORED
from sterling.solvers.criteria.hard_blocks import MOST_ENTRIES, HardBlock, too_long
from sterling.solvers.criteria.plateaus import solve_despite_plateaus
from sterling.solvers.criteria.reached_states import Criterion
from sterling.solvers.criteria.reduction import Reduction, Staying
from sterling.solvers.criteria.remaining_steps import bound_by_remaining_steps
from sterling.solvers.end_components import EndComponents, first_pairs
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude
from sterling.solvers.topological.blocks import SOLVED, Block, count_outcomes, store_block
from sterling.solvers.topological.collapsed import (
    NO_STATE,
    SMALLEST,
    CollapsedEquations,
    Enclosure,
    Groups,
)
from sterling.solvers.topological.iteration import Effort, Workspace
from sterling.solvers.topological.singletons import solve_singletons
from sterling.solvers.topological.walk import (
    SMALL,
    Settings,
    largest_best_reward,
    solve_small_components,
    try_component,
)

_FEW_COPIED = 2**22
"""A component with more outcomes, and with many more than the model stores, is solved where it is,
so that shared rows stay shared. If that gives no good bound and there is room, it is copied."""

_SMALL_MODEL = 20_000
_FEW_COMPONENTS = 4
"""So few cyclic components, in a model with so few outcomes, do not repay compiling their loop."""

_QUICK = Effort(work=200_000, evaluations=40, sweeps=360)
"""With more than this, the methods that serve every criterion are the quicker way."""

_SUMMING_ERRORS = 1 + 1e-6
"""This factor covers the rounding in the errors themselves."""

_LEAST_ALLOWANCE = 4
"""The errors allow at least so many epsilons of each term of a backup. Equations that were derived
from a model have more rounding in those same terms, so their errors are widened in proportion."""


def solve_by_components(
    reduction: Reduction,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
    is_relative: bool = False,
) -> BoundedValues:
    """The whole pass counts as one iteration. The result is not `completed`.

    With `is_relative`, the tolerance is a share of each value, and there is a relative bound. That
    is inf if an error is about as large as its value.
    """
    widening = 1 + reduction.problem.traits.derived / _LEAST_ALLOWANCE
    found = _Pass(reduction, runner, tolerance / widening, warm_start, is_relative).run()
    found.errors[:] *= widening
    # The values may be off in one direction, and the policy in the other.
    bound = 2 * _SUMMING_ERRORS * float(found.errors.max())
    if not bound < np.inf:
        raise too_long()
    relative_bound = None
    if is_relative:
        relative_bound = _relative_bound(found)
        if relative_bound > tolerance and _has_exact_zeros(reduction, found):
            found.errors[found.values == 0] = 0
            relative_bound = _relative_bound(found)
    return BoundedValues(found.values, found.policy, bound, relative_bound)


def _relative_bound(found: Enclosure) -> float:
    least = np.abs(found.values)
    least -= found.errors
    shares = np.divide(found.errors, np.maximum(least, SMALLEST, out=least), out=least)
    bound = 2 * _SUMMING_ERRORS * float(shares.max())
    return bound if bound < 1 else np.inf  # No share of a true 0 covers a value that is not 0.


def _has_exact_zeros(reduction: Reduction, found: Enclosure) -> bool:
    """Whether no value can be above 0, and the policy never leaves the states that are worth 0."""
    if reduction.problem.traits.largest_reward > 0 or reduction.final.max() > 0:
        return False
    is_other = found.values != 0
    pairs = np.where(is_other[:-1], NO_PAIR, found.policy).astype(INDEX)
    return not reduction.problem.under(pairs).expected(is_other.astype(float)).any()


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
        self._room: tuple[Block, Workspace] | None = None
        # Half the tolerance is for each side, and half of that is shared among the cyclic states.
        cyclic_states = 2 * (len(reduction.strong.order) - (len(reduction.strong.offsets) - 1))
        self._settings = Settings(
            tolerance_per_state=tolerance / (2 * max(cyclic_states, 1)),
            is_relative=is_relative,
            evaluate_first=warm_start.values is None and warm_start.policy is not None,
            effort=_QUICK,
        )

    def run(self) -> Enclosure:
        system, found, runner = self._system, self._found, self._runner
        if not runner.residuals:
            runner.record(self._first_residual())
        count = len(system.offsets) - 1
        has_many_cycles = self._has_many_cycles()
        component = 0
        while component < count:
            if has_many_cycles:
                room = self._make_room(
                    min(len(system.order), SMALL), min(self._problem.num_outcomes, SMALL)
                )
                component, is_stuck = solve_small_components(
                    system, found, component, *room, self._settings, SMALL
                )
            else:
                is_stuck = system.offsets[component + 1] > system.offsets[component] + 1
                if not is_stuck:
                    component, _ = solve_singletons(system, found, component)
            if is_stuck:
                self._solve_component(component)
                component += 1
            runner.report(system.offsets[component] / len(system.order), "by components")
        runner.record(float(found.residual[0]))
        return found

    def _first_residual(self) -> float:
        problem, allowed = self._problem, self._system.allowed
        if self._warm_start.values is not None:
            return _largest_bellman_error(problem.only(allowed), self._found.values)
        return first_residual(problem, allowed, self._reduction.final)

    def _has_many_cycles(self) -> bool:
        strong = self._reduction.strong
        if strong.is_acyclic:
            return False
        few = _FEW_COMPONENTS if self._problem.num_outcomes < _SMALL_MODEL else 1
        return bool(np.count_nonzero(np.diff(strong.offsets) > 1) > few)

    def _make_room(self, size: int, outcomes: int) -> tuple[Block, Workspace]:
        """Memory for a block of up to so many states and outcomes, which later ones may reuse."""
        if self._room is not None:
            block = self._room[0]
            if size <= len(block.state) and outcomes <= len(block.successor):
                return self._room
            size = max(size, len(block.state))
            outcomes = max(outcomes, len(block.successor))
        problem = self._problem
        sizes = size, min(problem.num_pairs, outcomes) + size, outcomes
        entries = min(4 * outcomes + _QUICK.work // 4, MOST_ENTRIES)
        self._room = Block.empty(problem.size, *sizes), Workspace.empty(*sizes, entries)
        return self._room

    def _solve_component(self, component: int) -> None:
        system, found, problem = self._system, self._found, self._problem
        states = system.order[system.offsets[component] : system.offsets[component + 1]]
        outcomes = problem.num_outcomes
        if not problem.has_room_for(outcomes, small=_FEW_COPIED):
            outcomes = count_outcomes(system.equations, system.allowed, states)
        if not problem.has_room_for(outcomes, small=_FEW_COPIED) or outcomes > MAX_STORED:
            fits = problem.has_room_for(outcomes) and outcomes <= MAX_STORED
            if self._solve_in_place(states, can_copy=fits):
                if self._room is not None:  # An attempt to copy them may have numbered them.
                    self._room[0].place[states] = SOLVED
                return
            if not fits:
                raise too_long()
        size = len(states) if outcomes < problem.num_outcomes else len(system.order)
        block, space = self._make_room(size, outcomes)
        outline = try_component(system, found, component, block, space, self._settings, MAX_STORED)
        if outline.size > 0:
            hard = HardBlock(
                block, space, outline, problem, self._settings, self._runner, found.is_warm
            )
            hard.solve()
            store_block(system.equations.pairs, system.groups, found, block, outline.size)
            values = np.append(block.values[: outline.size], 0.0)
            residual = _largest_bellman_error(hard.problem, values)
            found.residual[0] = max(found.residual[0], residual)

    def _solve_in_place(self, states: Integers, can_copy: bool) -> bool:
        """Solve a component as the whole problem in which only its own states have pairs.

        Returns False, and changes nothing, if no bound is found or a copy would do better.
        """
        problem, found, is_relative = self._problem, self._found, self._settings.is_relative
        staying = self._reduction.staying
        if staying is not None:
            staying = _staying_among(states, staying)
        if staying is not None and can_copy:  # Collapsing them would list the rows as well.
            return False
        is_inside = np.zeros(problem.size, bool)
        is_inside[states] = True
        allowed = np.repeat(is_inside, np.diff(problem.equations.pairs))
        allowed &= self._system.allowed
        final = found.values.copy()
        final[states] = 0
        alone = replace(self._reduction, allowed=allowed, final=final, staying=staying)
        tolerance = self._settings.tolerance_per_state * len(states)
        aim = EPSILON * tolerance if is_relative else tolerance
        solve: Criterion = solve_despite_plateaus
        if can_copy:
            solve = bound_by_remaining_steps
        runner = self._runner.auxiliary()
        result = alone.solve_quotient(solve, runner, aim, self._warm_start)
        error = result.bound + found.errors.max()
        is_too_rough = is_relative and error > tolerance * np.abs(result.values[states]).min()
        if error == np.inf or (is_too_rough and can_copy):
            return False
        found.values[states] = result.values[states]
        found.policy[states] = result.policy[states]
        found.errors[states] = error
        found.residual[0] = max([found.residual[0], *runner.residuals[-1:]])
        return True


def first_residual(problem: BellmanSystem, allowed: Flags, final: Floats) -> float:
    """The largest Bellman error of values that are all 0."""
    if problem.traits.largest_reward == 0:
        return magnitude(final)
    return largest_best_reward(problem.equations, frozen(allowed))


def _largest_bellman_error(problem: BellmanSystem, values: Floats) -> float:
    errors = problem.best_of(problem.action_values(values)) - values
    return float(np.abs(errors[:-1][problem.has_action()]).max(initial=0))


def _staying_among(states: Integers, staying: Staying) -> Staying | None:
    inside, whole = staying.components
    states = states[whole[states] >= 0]
    if not len(states):
        return None
    component = np.full(len(whole), -1)
    numbers, component[states] = np.unique(whole[states], return_inverse=True)
    return Staying(EndComponents(inside, component), staying.value[numbers], staying.policy)


def _collapsed(reduction: Reduction) -> CollapsedEquations:
    problem = reduction.problem
    return CollapsedEquations(
        problem.equations,
        frozen(reduction.allowed),
        EPSILON * problem.traits.cancelled,
        reduction.strong.order,
        reduction.strong.offsets,
        _groups(reduction.staying),
    )


def _groups(staying: Staying | None) -> Groups:
    if staying is None:
        return Groups(np.zeros(0, INDEX), np.zeros(0, INDEX), np.zeros(0))
    component = staying.components.component
    size = len(component)
    states = np.flatnonzero(component >= 0)
    states = states[np.argsort(component[states], kind="stable")]
    numbers = component[states]
    follows = numbers[1:] == numbers[:-1]
    groups = Groups(np.full(size, NO_STATE, INDEX), np.empty(size, INDEX), np.empty(size))
    groups.heads[states] = states[np.append(True, ~follows)][numbers]
    groups.next_members[states] = np.append(np.where(follows, states[1:], NO_STATE), NO_STATE)
    groups.staying[states] = staying.value[numbers]
    return groups


def _initial(reduction: Reduction, warm_start: WarmStart) -> Enclosure:
    problem = reduction.problem
    values = reduction.final.copy()
    policy = np.full(problem.size, NO_PAIR, INDEX)
    if not warm_start.is_empty:
        has_choice = np.flatnonzero(first_pairs(problem, reduction.allowed) != NO_PAIR)
        if warm_start.values is not None:
            values[has_choice] = warm_start.values[has_choice]
        if warm_start.policy is not None:
            policy[has_choice] = warm_start.policy[has_choice]
    errors = np.zeros(problem.size + 1)
    return Enclosure(values, errors, policy, np.zeros(1), not warm_start.is_empty)
