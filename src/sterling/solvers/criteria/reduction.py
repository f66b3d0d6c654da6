"""The graph analysis that turns a total reward into a stochastic shortest path problem.

In such a problem every state can surely end, and every cycle loses. Those are the assumptions of
Bertsekas and Tsitsiklis (1991), under which v* is the only solution of the Bellman equations.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers
from sterling.models.segments import any_in_group
from sterling.solvers.criteria.gains import component_gains
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.criteria.reached_states import Criterion
from sterling.solvers.graphs import (
    EndComponents,
    end_components,
    lasting_pairs,
    steered_toward,
    surely_reaching,
)
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.ordering import StrongComponents, strong_components
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude


class CycleError(Exception):
    """Rewards can be collected for ever around `state`: surely, or as far as float64 can tell."""

    def __init__(self, state: int, surely: bool) -> None:
        self.state = state
        self.surely = surely


class Staying(NamedTuple):
    """End components within which moves are free, so that each counts as one state."""

    components: EndComponents
    value: Floats
    """What it is worth to stay in each for ever, or -inf if that is no way to end."""
    policy: Integers
    """A policy that does stay."""


@dataclass(frozen=True, eq=False)
class Reduction:
    """A problem with the masks under which it is a shortest path problem. No row is rewritten."""

    problem: BellmanSystem
    strong: StrongComponents
    allowed: Flags
    """The pairs that may be chosen. The free moves are not among them."""
    final: Floats
    """The value of each state that has no choice at all, and 0 for the others."""
    staying: Staying | None = None
    doomed: Flags | None = None
    """The states that are worth -inf. No allowed pair leads to one."""

    @classmethod
    def of_shortest_path(cls, problem: BellmanSystem, allowed: Flags) -> "Reduction":
        """Where the allowed pairs are known to make a shortest path problem already."""
        return cls(
            problem, strong_components(problem, allowed), allowed, np.zeros(problem.size + 1)
        )

    @classmethod
    def of_total(
        cls, problem: BellmanSystem, allowed: Flags, final: Floats, runner: MethodRunner
    ) -> "Reduction":
        """Staying for ever where every reward is 0 counts as ending."""
        strong = strong_components(problem, allowed)
        lasting = lasting_pairs(problem, allowed, strong)
        if not lasting.any():
            return cls(problem, strong, allowed, final)
        staying = _free_moves(problem, lasting, 0.0, runner)
        doomed = None
        if problem.reward[lasting].any():
            ends = np.append(~any_in_group(allowed, problem.equations.pairs), True)
            if staying is not None:
                ends[:-1] |= staying.components.component >= 0
            kept, can_end = surely_reaching(problem, allowed, ends, strong.order, True)
            if not can_end.all():
                doomed = ~can_end[:-1]
                allowed = kept & (problem.expected(1.0 - can_end) == 0)
                strong = strong_components(problem, allowed)
        return cls(problem, strong, _without(allowed, staying), final, staying, doomed)

    @classmethod
    def of_goal(
        cls, problem: BellmanSystem, allowed: Flags, goal: Flags, runner: MethodRunner
    ) -> "Reduction":
        """Only reaching the goal counts as ending."""
        strong = strong_components(problem, allowed)
        lasting = lasting_pairs(problem, allowed, strong)
        can_linger = bool(lasting.any())
        ends = np.append(goal, False)
        kept, can_end = surely_reaching(problem, allowed, ends, strong.order, can_linger)
        if not strong.is_acyclic and (kept != allowed).any():
            strong = strong_components(problem, kept)
        staying = _free_moves(problem, lasting & kept, -np.inf, runner) if can_linger else None
        final = np.zeros(problem.size + 1)
        return cls(problem, strong, _without(kept, staying), final, staying, ~can_end[:-1])

    def solve_quotient(
        self, solve: Criterion, runner: MethodRunner, tolerance: float, warm_start: WarmStart
    ) -> BoundedValues:
        """Write the shortest path problem out, and solve it. The result is not `completed`."""
        problem = self.problem
        if self.final.any():
            problem = problem.with_reward(problem.action_values(self.final))
        if self.staying is None:
            quotient = Quotient(problem, self.allowed, None, np.zeros(0))
        else:
            quotient = Quotient(problem, self.allowed, self.staying.components, self.staying.value)
        representative = quotient.representative
        if runner.starts is not None:
            starts = np.bincount(representative[:-1], runner.starts, problem.size)
            runner.starts = starts.astype(float)
        values, policy = warm_start
        warm_start = WarmStart(
            None if values is None else values * np.append(quotient.problem.has_action(), False),
            None if policy is None else quotient.restrict(policy),
        )
        found = solve(quotient.problem, runner, tolerance, warm_start)
        bound = found.bound + problem.rounding(magnitude(self.final))
        values = found.values[representative] + self.final
        return BoundedValues(values, quotient.expand(found.policy), bound)

    def completed(self, result: BoundedValues) -> BoundedValues:
        """Fill in the doomed states, and the moves that lead to the exit of each end component."""
        problem = self.problem
        values, policy = result.values, result.policy
        if self.staying is not None:
            inside, component = self.staying.components
            is_member = (component >= 0) & ~np.isnan(values[:-1])
            has_pair = policy != NO_PAIR
            policy = np.where(is_member & ~has_pair, self.staying.policy, policy)
            policy = steered_toward(problem, inside, np.flatnonzero(is_member & has_pair), policy)
        if self.doomed is not None:
            values[:-1][self.doomed] = -np.inf
            hopeless = self.doomed & problem.has_action()
            policy[hopeless] = problem.equations.pairs[:-1][hopeless]
        return result._replace(values=values, policy=policy)


def without_rewards(problem: BellmanSystem) -> BellmanSystem:
    traits = problem.traits._replace(largest_reward=0.0, cancelled=0.0)
    return replace(problem.with_reward(np.zeros(problem.num_pairs)), traits=traits)


def _without(allowed: Flags, staying: Staying | None) -> Flags:
    return allowed if staying is None else allowed & ~staying.components.inside


def _free_moves(
    problem: BellmanSystem, lasting: Flags, value: float, runner: MethodRunner
) -> Staying | None:
    """The end components that pay nothing, once all the others are shown to lose."""
    idle = end_components(problem, lasting & (problem.reward == 0))
    values = np.full(idle.component.max() + 1, value)
    if (lasting & (problem.reward > 0)).any():
        collapsed = Quotient(problem, lasting & ~idle.inside, idle, values).problem
        _refuse_gainful_cycles(collapsed, runner.auxiliary())
    if not len(values):
        return None
    policy = np.full(problem.size, NO_PAIR, INDEX)
    inside = np.flatnonzero(idle.inside)
    policy[problem.state[inside]] = inside
    return Staying(idle, values, policy)


def _refuse_gainful_cycles(problem: BellmanSystem, runner: MethodRunner) -> None:
    """Prove that every end component's best gain is negative, or raise a `CycleError`."""
    inside, component = end_components(problem, problem.every_pair())
    paying = np.unique(component[problem.state[inside & (problem.reward > 0)]])
    if not len(paying):
        return
    component = np.where(np.isin(component, paying), np.searchsorted(paying, component), -1)
    inside &= component[problem.state] >= 0

    def is_settled(low: Floats, high: Floats) -> Flags:
        """A component surely loses, or some other one surely gains."""
        return (high < 0) | (low > 0).any()

    gains = component_gains(problem, EndComponents(inside, component), runner, is_settled)
    if gains.high.max() >= 0:
        worst = gains.low.argmax() if gains.low.max() > 0 else gains.high.argmax()
        # The best policy's own cycles are the ones to blame.
        on_cycle = end_components(problem, problem.pairs_taken(gains.policy)).component >= 0
        state = int(np.argmax(on_cycle & (component == worst)))
        raise CycleError(state, surely=gains.low[worst] > 0)
