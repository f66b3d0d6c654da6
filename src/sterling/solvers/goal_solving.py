"""Solving for a goal: the probability of reaching it, or the total reward until then."""

import functools
import math

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.compiled.arithmetic import EPSILON
from sterling.models import MDP
from sterling.models.goals import Target
from sterling.solvers.criteria.goals import solve_probability, solve_total_to_goal
from sterling.solvers.criteria.horizon import backward_induction
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.objective import Objective
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude, renumbered


def problem_until(model: MDP, target: Target) -> BellmanSystem:
    """The undiscounted equations, in which entering a goal is told apart from other endings."""
    transitions = model.transitions
    return BellmanSystem.of(transitions, 1.0, transitions.rows_until(target.goal.flags))


def paid_on_arrival(problem: BellmanSystem, target: Target, amount: float) -> BellmanSystem:
    """The problem whose only reward is `amount`, for entering a goal."""
    return problem.with_reward(problem.expected(amount * np.append(target.goal.flags, False)))


def solve_for_goal(
    model: MDP, objective: Objective, runner: MethodRunner, tolerance: float, warm_start: WarmStart
) -> BoundedValues:
    """The values are rewards, as elsewhere: a probability that is minimized is negated."""
    target = objective.target
    assert target is not None
    if objective.horizon:
        return _probability_within(model, target, objective.horizon, objective.sign(model), runner)
    problem = problem_until(model, target)
    if objective.criterion == "total":
        return _total(model, problem, target, runner, tolerance, warm_start)
    goal, avoid = target.goal.flags, _missed(model, target)
    minimize = objective.minimizes_probability
    result = solve_probability(problem, goal, avoid, minimize, runner, tolerance)
    return result._replace(values=-result.values) if minimize else result


def _missed(model: MDP, target: Target) -> Flags:
    """The states to avoid, and those in which episodes end short of the goal."""
    return target.avoid.flags | (model.terminal & ~target.goal.flags)


def relative_rounding(problem: BellmanSystem, horizon: int, averaged: int = 0) -> float:
    """The relative error of a probability after so many backups, and of the policy's.

    Nothing is subtracted, so each backup errs by a share of its own result. `averaged` is the most
    pairs that a policy mixes in a state.
    """
    each = problem.rounding(1.0) + (8 + averaged) * EPSILON
    return math.expm1(2 * horizon * each)


def _probability_within(
    model: MDP, target: Target, horizon: int, sign: float, runner: MethodRunner
) -> BoundedValues:
    @functools.cache
    def paying(step: MDP) -> tuple[BellmanSystem, Integers, float]:
        """The equations of the undecided states, the origins of their pairs, and their rounding."""
        problem = problem_until(step, target)
        undecided = ~target.decided[problem.state]
        paid = paid_on_arrival(problem.only(undecided), target, sign)
        return paid, np.flatnonzero(undecided), relative_rounding(problem, horizon)

    final = np.zeros(len(model.states) + 1)
    result = backward_induction(lambda step: paying(model._at(step))[0], runner, horizon, final)
    result.values[:, :-1][:, target.goal.flags] = sign
    np.clip(result.values, -1.0, 1.0, out=result.values)  # Rounding may take a sum past 1.
    for step, chosen in enumerate(result.policy):
        chosen[:] = renumbered(chosen, paying(model._at(step))[1])
    return result._replace(relative_bound=max(paying(step)[2] for step in model._steps))


def _total(
    model: MDP,
    problem: BellmanSystem,
    target: Target,
    runner: MethodRunner,
    tolerance: float,
    warm_start: WarmStart,
) -> BoundedValues:
    goal, avoid = target.goal.flags, _missed(model, target)
    values, policy = warm_start
    warm_start = WarmStart(
        None if values is None else np.where(np.append(target.decided, True), 0.0, values),
        None if policy is None else np.where(target.decided, NO_PAIR, policy).astype(policy.dtype),
    )
    paying = np.flatnonzero(goal & model.transitions.paid_once)
    if not len(paying):
        return solve_total_to_goal(problem, goal, avoid, runner, tolerance, warm_start)

    # A goal that is a terminal state with a reward of its own still pays it.
    payment: Floats = np.zeros(problem.size + 1)
    payment[paying] = problem.rewards_of(problem.equations.pairs[paying])
    # An episode is paid once, so the rounding of all its steps' payments adds up to that of one.
    rounding = 2 * (problem.rounding(magnitude(payment)) + 8 * EPSILON * magnitude(payment))
    paid = problem.with_reward(problem.action_values(payment))
    aim = max(tolerance - rounding, tolerance / 2)
    result = solve_total_to_goal(paid, goal, avoid, runner, aim, warm_start)
    return result._replace(values=result.values + payment, bound=result.bound + rounding)
