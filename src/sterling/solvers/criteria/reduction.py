"""The graph analysis that turns a total reward into a stochastic shortest path problem.

In such a problem every state can surely end, and every cycle loses. Those are the assumptions of
Bertsekas and Tsitsiklis (1991), under which v* is the only solution of the Bellman equations.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers, frozen
from sterling.solvers.criteria.gains import component_gains
from sterling.solvers.criteria.quotient import Quotient
from sterling.solvers.criteria.reached_states import Criterion
from sterling.solvers.end_components import (
    EndComponents,
    Lasting,
    end_components,
    end_components_among,
    first_pairs,
    lasting_pairs,
    surely_reaching,
)
from sterling.solvers.graphs import steered_toward
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.ordering import StrongComponents, rewarding_components, strong_components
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
    unrewarded: Flags | None = None
    """The states that lead to no reward, whatever is done. They have no allowed pairs."""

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
        """Staying for ever where every reward is 0 counts as ending. `allowed` is changed.

        In each state it must hold all the pairs, or none.
        """
        if problem.traits.cancelled:  # An expected reward of 0 may then be so only by rounding.
            strong = strong_components(problem, allowed)
        else:
            strong = rewarding_components(problem, allowed, final)
        unrewarded = strong.component[:-1] == problem.size
        lasting = lasting_pairs(problem, allowed, strong)
        if not lasting.pairs.any():
            return cls(problem, strong, allowed, final, unrewarded=unrewarded)
        staying = _free_moves(problem, lasting.pairs, lasting.moving, 0.0, runner)
        ends = np.append(first_pairs(problem, allowed) == NO_PAIR, True)
        if staying is not None:
            ends[:-1] |= staying.components.component >= 0
        doomed = None
        if _has_closed_component(strong, lasting, without=ends):
            allowed, can_end = surely_reaching(problem, allowed, ends, strong.order, True)
            doomed = ~can_end[:-1]
            strong = strong_components(problem, allowed, strong.order)
        return cls(problem, strong, _without(allowed, staying), final, staying, doomed, unrewarded)

    @classmethod
    def of_goal(
        cls, problem: BellmanSystem, allowed: Flags, goal: Flags, runner: MethodRunner
    ) -> "Reduction":
        """Only reaching the goal counts as ending."""
        strong = strong_components(problem, allowed)
        lasting = lasting_pairs(problem, allowed, strong)
        can_linger = bool(lasting.pairs.any())
        ends = np.append(goal, False)
        doomed = None
        if problem.traits.ends or _has_closed_component(strong, lasting, without=ends):
            kept, can_end = surely_reaching(problem, allowed, ends, strong.order, can_linger)
            if not strong.is_acyclic and (kept != allowed).any():
                strong = strong_components(problem, kept)
            allowed = kept
            doomed = ~can_end[:-1]
        staying = None
        if can_linger:
            staying = _free_moves(problem, lasting.pairs & allowed, lasting.moving, -np.inf, runner)
        final = np.zeros(problem.size + 1)
        return cls(problem, strong, _without(allowed, staying), final, staying, doomed)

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
        """Fill in the states that graph analysis settled, and the moves within end components."""
        problem = self.problem
        values, policy = result.values, result.policy
        if self.staying is not None:
            inside, component = self.staying.components
            members = np.flatnonzero(component >= 0)
            members = members[~np.isnan(values[members])]
            exits = members[policy[members] != NO_PAIR]
            others = members[policy[members] == NO_PAIR]
            policy[others] = self.staying.policy[others]
            is_left = np.zeros(len(self.staying.value), bool)
            is_left[component[exits]] = True
            if is_left[component[others]].any():
                policy = steered_toward(problem, inside, exits, policy)
        if self.doomed is not None:
            values[:-1][self.doomed] = -np.inf
        for indifferent in (self.doomed, self.unrewarded):
            if indifferent is not None:
                first = problem.equations.pairs[:-1]
                np.copyto(policy, first, where=indifferent & problem.has_action())
        return result._replace(values=values, policy=policy)


def without_rewards(problem: BellmanSystem) -> BellmanSystem:
    traits = problem.traits._replace(largest_reward=0.0, cancelled=0.0)
    zeros = frozen(np.zeros(len(problem.equations.rewards)))
    return BellmanSystem(problem.equations._replace(rewards=zeros), traits)


def _without(allowed: Flags, staying: Staying | None) -> Flags:
    return allowed if staying is None else allowed & ~staying.components.inside


def _has_closed_component(strong: StrongComponents, lasting: Lasting, without: Flags) -> bool:
    """Whether some component cannot be left, and has none of these states.

    If not, every state can reach them or leave all the components, and so can do that surely.
    """
    is_closed = np.append(~lasting.is_open, False)
    is_closed[np.minimum(strong.component[without], len(lasting.is_open))] = False
    return bool(is_closed.any())


def _free_moves(
    problem: BellmanSystem, lasting: Flags, moving: Integers, value: float, runner: MethodRunner
) -> Staying | None:
    """The end components that pay nothing, once all the others are shown to lose."""
    rewards = problem.equations.rewards
    free = _with_reward(problem, lasting, rewards == 0)
    if not free.any():
        moving = moving[:0]
    idle = end_components_among(problem, free, moving)
    values = np.full(idle.component.max() + 1, value)
    if _with_reward(problem, lasting, rewards > 0).any():
        collapsed = Quotient(problem, lasting & ~idle.inside, idle, values).problem
        _refuse_gainful_cycles(collapsed, runner.auxiliary())
    return Staying(idle, values, first_pairs(problem, idle.inside)) if len(values) else None


def _with_reward(problem: BellmanSystem, pairs: Flags, is_wanted: Flags) -> Flags:
    """Those of the pairs whose reward, as it is stored, is wanted."""
    entry = problem.equations.reward_entry
    if not len(entry):
        return pairs & is_wanted
    chosen = np.zeros(len(pairs), bool)
    if is_wanted.any():
        chosen[pairs] = is_wanted[entry[pairs]]
    return chosen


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
