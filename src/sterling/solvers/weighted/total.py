"""Weighted sums of undiscounted totals.

Every measure must have a finite total, whatever its weight is. So only the policies that surely end
count, where staying for ever among pairs that yield nothing of any measure is a way to end.
"""

from dataclasses import replace

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, members, offsets_of
from sterling.solvers.criteria.gains import component_gains
from sterling.solvers.criteria.goals import solve_total_to_goal
from sterling.solvers.criteria.total import CycleError
from sterling.solvers.end_components import end_components, first_pairs, surely_reaching
from sterling.solvers.goal_solving import problem_until
from sterling.solvers.method_runner import MethodRunner, WarmStart
from sterling.solvers.occupancy import long_run, occupancy, reachable
from sterling.solvers.ordering import strong_components
from sterling.solvers.problem import NO_PAIR, BellmanSystem
from sterling.solvers.weighted.stationary import Restriction, Solved, Stationary
from sterling.solvers.weighted.subproblem import Column, Response

_RAY_TOLERANCE = 1e-3
"""A ray gains within this share of the most that a cycle can. It is ours."""


class Total(Stationary):
    """The system has one more state than the model, in which every episode must end.

    A state in which an episode may stop has a last pair that leads there.
    """

    _stops: Integers
    """The pair by which each state stops, or `NO_PAIR`."""
    _idle_component: Integers
    """For each state, the end component in which it can stay and yield nothing, or -1."""

    def _restriction(self, amounts: Floats) -> Restriction:
        model = self.model
        target = self.formulation.objective.target
        if target is None:
            system = self.formulation.system()
            allowed = system.every_pair()
            idle = end_components(system, np.count_nonzero(amounts, axis=0) == 0)
            stops = first_pairs(system, idle.inside)
            self._idle_component = np.append(idle.component, -1)
            ends = np.append(~system.has_action() & ~model.dead_ends | (stops != NO_PAIR), True)
        else:
            system = problem_until(model, target)
            allowed = ~(target.decided | model.terminal)[system.state]
            pays = target.goal.flags & model.transitions.paid_once
            stops = np.where(pays, system.equations.pairs[:-1], NO_PAIR)
            self._idle_component = np.full(system.size + 1, -1)
            ends = np.append(target.goal.flags, False)

        order = strong_components(system, allowed).order
        kept, can_end = surely_reaching(system, allowed, ends, order, True)
        if model.start[~can_end[:-1]].any():
            raise self.no_policy("may go on for ever" if target is None else "may miss the goal")
        # A gainful cycle does no harm where the start cannot lead.
        is_reached = reachable(system, kept, model.start)
        kept &= is_reached[system.state]
        return self._with_stops(system, kept, np.where(is_reached, stops, NO_PAIR))

    def _with_stops(self, system: BellmanSystem, kept: Flags, stops: Integers) -> Restriction:
        """`stops` holds the pair of the model that stands for stopping in each state."""
        moves = np.flatnonzero(kept)
        stopping = np.flatnonzero(stops != NO_PAIR)
        outcomes, successor, probability = system.equations.rows.listed(moves)
        outcomes = np.append(outcomes, outcomes[-1] + 1 + np.arange(len(stopping)))
        successor = np.append(successor, np.full(len(stopping), system.size))
        probability = np.append(probability, np.ones(len(stopping)))
        state = np.append(system.state[moves], stopping)
        by_state = np.argsort(state, kind="stable")
        entries, outcomes = members(outcomes, by_state)
        pairs = offsets_of(np.bincount(state, minlength=system.size + 1))
        self._stops = np.full(system.size + 1, NO_PAIR, INDEX)
        self._stops[stopping] = pairs[stopping + 1] - 1
        extended = BellmanSystem.of_arrays(
            pairs, outcomes, successor[entries], probability[entries], np.zeros(len(state)), system
        )
        return Restriction(extended, np.append(moves, stops[stopping])[by_state])

    def _solve(self, system: BellmanSystem, tolerance: float, initial: Floats | None) -> Solved:
        ends = ~system.has_action()
        nowhere = np.zeros(system.size, bool)
        warm_start = WarmStart(initial)
        result = solve_total_to_goal(system, ends, nowhere, MethodRunner(), tolerance, warm_start)
        # Within an idle component all values are equal, so where one state stops, all may.
        component = self._idle_component
        stopped = component[(result.policy == self._stops) & (component >= 0)]
        policy = np.where(np.isin(component, stopped), self._stops, result.policy)
        return Solved(result._replace(policy=policy), result.values)

    def respond(self, weights: Floats, tolerance: float, accuracy: float) -> Response:
        try:
            return super().respond(weights, tolerance, accuracy)
        except CycleError as cycle:
            return Response(self._ray(weights, cycle.state), np.inf)

    def _ray(self, weights: Floats, state: int) -> Column:
        """The most gainful cycle of the end component that holds this state."""
        system = self.weighted(self.system, self.amounts, weights, self.largest)
        inside, component = components = end_components(system, system.every_pair())
        is_member = component == component[state]
        only = components._replace(
            inside=inside & is_member[system.state], component=np.where(is_member, 0, -1)
        )

        def is_settled(low: Floats, high: Floats) -> Flags:
            return high - low < _RAY_TOLERANCE * low

        policy = component_gains(system, only, MethodRunner(), is_settled).policy
        shares = long_run(system, policy, np.arange(system.size) == state)
        visits = np.zeros(len(self.model.states)), shares[:-1]
        return Column(policy, *self._totals_of(policy, shares), visits, is_ray=True)

    def evaluate(self, policy: Integers, accuracy: float = 0.0) -> Column:
        visits = occupancy(self.system, policy, self.start)
        column = Column(policy, *self._totals_of(policy, visits))
        component = self._idle_component
        stops = (policy == self._stops) & (component >= 0)
        stays = np.isin(component, component[stops & (visits > 0)])
        return replace(column, visits=(stays[:-1].astype(float), visits[:-1]))
