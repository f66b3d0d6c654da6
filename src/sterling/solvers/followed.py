"""A given policy in a model's equations: where it leads, and how much of each measure it yields."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.solvers.criteria.average import solve_average
from sterling.solvers.criteria.discounted import solve_discounted
from sterling.solvers.criteria.total import solve_total
from sterling.solvers.formulation import Formulation
from sterling.solvers.interval import Interval
from sterling.solvers.method_runner import BoundedValues, MethodRunner, WarmStart
from sterling.solvers.objective import TERM_ROUNDING, Objective
from sterling.solvers.occupancy import classes, reachable
from sterling.solvers.problem import NO_PAIR, BellmanSystem, magnitude
from sterling.solvers.visits import as_deterministic, shares_of_steps

_TOLERANCE = 1e-9
"""As in `evaluate`, it shrinks in proportion where no amount is as large as 1."""

_BLOCK_ADDITIONS = 20
"""NumPy adds blocks of 128 terms in eight running sums, and then halves of the array pairwise."""

_ROUNDINGS_PER_STEP = 16
"""In epsilons, for a flow's own products and for the rounding of the model's numbers."""


class SoFar(NamedTuple):
    """A measure after some steps."""

    total: float
    bound: float
    present: Floats
    """The discounted probability of each state."""
    drift: float
    """The most by which an entry of `present` is off, as a share of itself."""


class _Chain(NamedTuple):
    """What a policy does for ever, which is the same for every measure of one formulation."""

    system: BellmanSystem
    """Only the states `is_solved` have a pair."""
    taken: Integers
    share: Floats
    is_solved: Flags
    endless: Integers
    """For a total, the states to which the policy returns for ever."""


@dataclass(frozen=True, eq=False)
class FollowedPolicy:
    """A policy, by the probability that it gives to each of a model's pairs at each step."""

    model: MDP
    objective: Objective
    weights: Callable[[int], Floats]
    fixed_from: int = 0
    """Without a horizon, the step from which the policy stays the same."""
    own_objectives: Mapping[str, Objective] = field(default_factory=dict)
    """Those of the measures that have a discount of their own."""
    _chains: dict[Formulation, _Chain] = field(default_factory=dict, init=False)

    def objective_of(self, measure: str) -> Objective:
        return self.own_objectives.get(measure, self.objective)

    @cached_property
    def _formulation(self) -> Callable[[str, int], Formulation]:
        """The equations of a measure, over some steps or, at 0, as its objective has them."""
        known: dict[tuple[float, int], Formulation] = {}

        def formulation(measure: str, steps: int) -> Formulation:
            objective = self.objective_of(measure)
            if steps and not objective.horizon:
                objective = replace(objective, criterion="horizon", horizon=steps)
            key = objective.discount, objective.horizon
            return known.setdefault(key, Formulation(self.model, objective))

        return formulation

    def stops(self, step: int) -> Flags:
        """The states in which the policy needs no action."""
        now = self.model._at(step)
        stops = now.transitions.final | now.dead_ends
        target = self.objective.target
        return stops if target is None else stops | target.decided

    def flow(self, system: BellmanSystem, present: Floats, step: int) -> Floats:
        """How much of what is present takes each pair."""
        weights = self.weights(step)
        has_no_action = np.bincount(system.state, weights, system.size) == 0
        self.check_acts((present > 0) & has_no_action, step)
        return present[system.state] * weights

    def check_acts(self, idle: Flags, step: int) -> None:
        """Refuse a policy that is `idle` in a state where it has to act."""
        stuck = np.flatnonzero(idle & ~self.stops(step))
        if len(stuck):
            raise SterlingError(
                f"The policy has no action in state {self.model.states[stuck[0]]!r}, which it can "
                "reach. Evaluate a policy that has one there."
            )

    def so_far(self, measure: str, steps: int) -> Iterator[SoFar]:
        """The measure before the first of so many steps, and after each.

        Flows are never subtracted, so each errs by a share of itself: an epsilon for each term.
        """
        model, objective = self.model, self.objective_of(measure)
        formulation = self._formulation(measure, steps)
        is_objective = measure == model.measures[0]
        cancelled = self._cancelled(measure)
        total = bound = drift = 0.0
        present = model.start
        yield SoFar(total, bound, present, drift)
        for step in range(steps):
            system = formulation.system(step)
            flow = self.flow(system, present, step)
            taken = np.flatnonzero(flow)
            terms = flow[taken] * formulation.amounts(measure, step)[taken]
            if is_objective and present[model._at(step).dead_ends].any():
                total = -model.sign * math.inf
            outcomes = int(system.equations.rows.lengths(taken).sum(dtype=np.int64))
            drift += EPSILON * (outcomes + _ROUNDINGS_PER_STEP + system.traits.derived)
            present = system.discount * system.arrivals(flow)[:-1]
            if is_objective and step + 1 == objective.horizon and objective.final is not None:
                terms = np.append(terms, model.sign * present * objective.final[:-1])
            total += float(terms.sum())
            bound += drift * float(np.abs(terms).sum())
            bound += EPSILON * (abs(total) + cancelled * float(flow.sum()))
            yield SoFar(total, bound, present, drift)

    def value(self, measure: str) -> Interval:
        """The measure from the start, added up by its objective's criterion."""
        objective = self.objective_of(measure)
        if objective.terms:
            return self._value_of_sum(objective)
        steps = objective.horizon or self.fixed_from
        head = functools.reduce(lambda _, latest: latest, self.so_far(measure, steps))
        if objective.horizon:
            return _around(head.total, head.bound)
        tail = self._for_ever(measure, head.present)
        starts = np.flatnonzero(head.present)
        terms = head.present[starts] * tail.values[starts]
        rounding = (head.drift + EPSILON * _additions(len(starts))) * float(np.abs(terms).sum())
        if objective.criterion == "average":
            return _around(float(terms.sum()), tail.bound + rounding)
        return _around(head.total + float(terms.sum()), head.bound + tail.bound + rounding)

    def _value_of_sum(self, objective: Objective) -> Interval:
        total = bound = 0.0
        for measure, weight, _ in objective.terms:
            part = self.value(measure)
            total += weight * part
            bound += abs(weight) * (part.margin + TERM_ROUNDING * abs(part))
        return _around(total, bound)

    def _cancelled(self, measure: str) -> float:
        steps = (step.transitions for step in self.model._steps)
        return max(one.cancelled_in.get(measure, one.cancelled) for one in steps)

    def _for_ever(self, measure: str, start: Floats) -> BoundedValues:
        """The measure's values, or its gains, in the states that a start can lead to."""
        formulation = self._formulation(measure, 0)
        if formulation not in self._chains:
            self._chains[formulation] = self._chain(formulation, start)
        chain, taken, share, is_solved, endless = self._chains[formulation]
        state = formulation.system().state[taken]
        terms = share * formulation.amounts(measure)[taken]
        amounts = np.bincount(state, terms, chain.size).astype(float)
        no_policy = np.zeros(0, INDEX)
        if amounts[endless].any():
            return BoundedValues(np.full(chain.size, _endless(amounts[endless])), no_policy, 0.0)
        if not amounts[is_solved].any():
            return BoundedValues(np.zeros(chain.size), no_policy, 0.0)

        # The amounts of the pairs that the policy mixes may cancel too.
        mixed = np.bincount(state, np.abs(terms), chain.size) - np.abs(amounts)
        per_step = float(formulation.decisions(np.ones(formulation.system().num_pairs)).max())
        cancelled = per_step * self._cancelled(measure) + float(mixed[is_solved].max())
        reward = amounts[is_solved]
        traits = chain.traits._replace(cancelled=cancelled, largest_reward=magnitude(reward))
        paying = BellmanSystem(chain.with_reward(reward).equations, traits)
        return _solved(paying, is_average=formulation.objective.criterion == "average")

    def _chain(self, formulation: Formulation, start: Floats) -> _Chain:
        system = formulation.system()
        taken, share = shares_of_steps(formulation, system, self.weights(self.fixed_from))
        chain, policy = as_deterministic(system, taken, share)
        is_reached = reachable(chain, chain.pairs_taken(policy), start)
        self.check_acts(is_reached & (policy == NO_PAIR), 0)
        is_solved = is_reached & (policy != NO_PAIR)
        endless: Integers = np.zeros(0, INDEX)
        if chain.discount == 1 and formulation.objective.criterion != "average":
            endless = classes(chain, policy, start).recurrent
            is_solved[endless] = False
        if is_solved.sum() < chain.num_pairs:
            chain = chain.under(np.where(is_solved, policy, NO_PAIR).astype(policy.dtype))
        return _Chain(chain, taken, share, is_solved, endless)


def _additions(terms: int) -> float:
    """The most roundings that a term goes through in NumPy's pairwise sum."""
    return min(terms, _BLOCK_ADDITIONS + math.log2(terms or 1))


def _solved(chain: BellmanSystem, is_average: bool) -> BoundedValues:
    tolerance = _TOLERANCE * min(1.0, magnitude(chain.reward))
    if is_average:
        return solve_average(chain, MethodRunner(), tolerance)[0]
    solve = solve_total if chain.discount == 1 else solve_discounted
    return solve(chain, MethodRunner(), tolerance, WarmStart())


def _endless(amounts: Floats) -> float:
    """The total of amounts that recur for ever. With both signs, it need not have a limit."""
    if amounts.min() < 0 < amounts.max():
        return math.nan
    return math.copysign(math.inf, amounts.sum())


def _around(value: float, bound: float) -> Interval:
    return Interval.around(value + 0.0, bound if math.isfinite(value) else 0.0)
