"""Evaluating policies on many models at once, by the ordinary solvers on a stack of the models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sterling.analysis.sensitivity.stacked_policy import StackedPolicy
from sterling.arrays import Flags, Floats
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.evaluation.estimate import PolicyValues
from sterling.evaluation.exact import TOLERANCE, policy_values
from sterling.models import MDP
from sterling.models.goals import StateSet, Target
from sterling.models.stacking import may_be_stacked, stacked
from sterling.policies.base import BasePolicy
from sterling.policies.lottery import Lottery
from sterling.solvers.method_runner import WarmStart
from sterling.solvers.objective import Objective
from sterling.solvers.small_blocks import LARGEST_BLOCK
from sterling.solvers.solution import Solution
from sterling.solvers.solving import Unbounded, default_tolerance, solve_to_tolerance
from sterling.text import listing


class Case(NamedTuple):
    """A model, and what is asked of it."""

    model: MDP
    objective: Objective
    own_objectives: Mapping[str, Objective]
    """Each measure's, if some have discounts of their own."""

    def solution(self) -> Solution:
        """To the accuracy with which policies are evaluated."""
        if self.objective.terms:
            raise SterlingError(
                f"The parts of {self.measures[0]!r} have different discounts, so no policy need be "
                "optimal at every step. Give policies= to compare, or one discount."
            )
        tolerance = default_tolerance(TOLERANCE, self.model, self.objective)
        return solve_to_tolerance(self.model, self.objective, "auto", tolerance, WarmStart())

    @property
    def measures(self) -> tuple[str, ...]:
        is_probability = self.objective.criterion == "probability"
        return ("probability",) if is_probability else self.model.measures

    @property
    def sign(self) -> float:
        return self.objective.sign(self.model)


class Evaluation(NamedTuple):
    """What was found in some scenarios."""

    values: Floats
    """By scenario, policy and measure, of which the first is the objective."""
    margins: Floats
    """The proven bound on the error of each."""
    has_new_states: Flags
    """The scenarios with states in which the base policy took the optimal action, having none."""
    has_other_objective: Flags
    """The scenarios whose objective has another name, as a sum with other weights does."""

    def put(self, scenarios: list[int] | slice, part: "Evaluation") -> None:
        for mine, theirs in zip(self, part, strict=True):
            mine[scenarios] = theirs


@contextmanager
def naming_policy(name: str) -> Iterator[None]:
    """Say in an error which policy it is about."""
    try:
        yield
    except SterlingError as error:
        raise SterlingError(f"{error} This is about the policy {name!r}.") from error


def in_batches(cases: Mapping[int, Case]) -> list[dict[int, Case]]:
    """The cases in groups that can be evaluated at once."""
    groups: dict[object, list[dict[int, Case]]] = {}
    for number, case in cases.items():
        model, objective, _ = case
        kind = objective.criterion, objective.discount, objective.horizon, len(model.states)
        candidates = groups.setdefault((kind, objective.terms), [])
        for batch in candidates:
            if may_be_stacked(next(iter(batch.values())).model, model):
                batch[number] = case
                break
        else:
            candidates.append({number: case})
    return [batch for candidates in groups.values() for batch in candidates]


@dataclass(frozen=True)
class Evaluator:
    """The policies, and what is found of each."""

    policies: Mapping[str, BasePolicy]
    with_optimum: bool
    """Whether each scenario's own optimal policy follows them."""
    measures: tuple[str, ...]
    sign: float

    def empty(self, count: int) -> Evaluation:
        shape = count, len(self.policies) + self.with_optimum, len(self.measures)
        return Evaluation(np.zeros(shape), np.zeros(shape), *np.zeros((2, count), bool))

    def check(self, case: Case) -> None:
        """Refuse a model whose values cannot be compared with those of the base case."""
        if case.measures[1:] != self.measures[1:]:
            raise SterlingError(
                f"The model has the measures {listing(case.measures)}, and that of the base case "
                f"has {listing(self.measures)}. Give every model the same ones."
            )
        if case.sign != self.sign:
            raise SterlingError(
                "One of this model and that of the base case is minimized, and the other is "
                "maximized. Give every model the same minimize=."
            )

    def evaluate(self, cases: Sequence[Case]) -> Evaluation:
        """The cases must be those of one batch."""
        batch = _Batch(cases)
        stack, objective, _ = batch.whole
        found = self.empty(len(cases))
        found.has_other_objective[:] = [case.measures[0] != self.measures[0] for case in cases]
        optimal = None
        if self.with_optimum:
            solution = batch.whole.solution()
            optimal = solution.policy
            value = batch.at_start(solution, solution.error_bound)
            found.values[:, -1], found.margins[:, -1] = batch.with_measures(optimal, value)
        for column, (name, policy) in enumerate(self.policies.items()):
            for part, chance in _drawn_from(policy):
                spread = StackedPolicy(part, cases[0].model, stack, objective.horizon, optimal)
                with naming_policy(name):
                    in_all = spread.policy()
                    values, margins = batch.with_measures(in_all, batch.value_of(in_all))
                found.values[:, column] += chance * values
                found.margins[:, column] += chance * margins
                found.has_new_states[:] |= spread.met_new_states
        return found


def _drawn_from(policy: BasePolicy) -> list[tuple[BasePolicy, float]]:
    """The policies of a lottery with their chances, or else the policy itself."""
    if not isinstance(policy, Lottery):
        return [(policy, 1.0)]
    parts = zip(policy.policies, policy.chances.tolist(), strict=True)
    return [(part, chance) for part, chance in parts if chance > 0]


class _Bounded(NamedTuple):
    """Numbers for each case of a batch, and the proven bound on the error of each."""

    values: Floats
    margins: Floats


class _Batch:
    """Some cases that `may_be_stacked`, as one."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.count = len(cases)
        self.whole = Case(
            stacked([case.model for case in cases]),
            _stacked_objective([case.objective for case in cases]),
            cases[0].own_objectives,
        )
        self._method = _evaluation_method(cases)
        self._starts = np.array([case.model.start for case in cases])

    def value_of(self, policy: BasePolicy) -> _Bounded:
        found = policy_values(policy, self.whole.model, self.whole.objective, self._method)
        return self.at_start(found, found.bound)

    def with_measures(self, policy: BasePolicy, value: _Bounded) -> _Bounded:
        """A column for the policy's `value`, and one for each further measure.

        A measure is NaN where it has no bound, or where the value is infinite.
        """
        further = [self._measure_of(policy, name) for name in self.whole.measures[1:]]
        values, margins = map(np.column_stack, zip(value, *further, strict=True))
        values[np.isinf(value.values), 1:] = np.nan
        return _Bounded(values, margins)

    def _measure_of(self, policy: BasePolicy, name: str) -> _Bounded:
        model, objective, own_objectives = self.whole
        own = own_objectives.get(name, objective)
        # Terminal values are amounts of the objective alone.
        final = None if objective.final is None else np.zeros(len(objective.final))
        objective = replace(own, target=objective.target, final=final)
        try:
            found = policy_values(policy, model._adding_up(name), objective, self._method)
        except Unbounded:
            if self.count > 1:  # It may be so in only some of the cases.
                raise
            return _Bounded(np.array([np.nan]), np.zeros(1))
        return self.at_start(found, found.bound)

    def at_start(self, found: Solution | PolicyValues, bound: float) -> _Bounded:
        """Each case's mean over its start."""
        values = found.values if found.gain is None else found.gain
        relative_bound = found.relative_bound
        starts = self._starts
        terms = starts * np.where(starts > 0, np.atleast_2d(values)[0].reshape(starts.shape), 0.0)
        means = terms.sum(axis=1)
        margins = np.full(self.count, bound)
        if relative_bound is not None and relative_bound < 1:
            margins = np.minimum(margins, means * relative_bound / (1 - relative_bound))
        sizes = np.abs(np.where(np.isfinite(terms), terms, 0.0)).sum(axis=1)
        margins += EPSILON * np.count_nonzero(starts, axis=1) * sizes
        if self.whole.objective.criterion == "probability":
            means = np.minimum(means, 1.0)  # Rounding may take a mean past 1.
        return _Bounded(means, margins)


def _evaluation_method(cases: Sequence[Case]) -> str:
    """Each model of a stack adds a slow mode to an iteration, but nothing to the fill of LU."""
    model, objective, _ = cases[0]
    is_stack_of_blocks = len(cases) > 1 and len(model.states) <= LARGEST_BLOCK
    is_linear_system = objective.criterion in ("discounted", "average")
    return "direct" if is_stack_of_blocks and is_linear_system else "auto"


def _stacked_objective(objectives: Sequence[Objective]) -> Objective:
    first = objectives[0]
    finals = [one.final[:-1] for one in objectives if one.final is not None]
    targets = [one.target for one in objectives if one.target is not None]
    if finals:
        first = replace(first, final=np.concatenate([*finals, [0.0]]))
    if targets:
        goal = StateSet(np.concatenate([target.goal.flags for target in targets]))
        avoid = StateSet(np.concatenate([target.avoid.flags for target in targets]))
        first = replace(first, target=Target(goal, avoid))
    return first
