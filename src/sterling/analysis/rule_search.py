"""The search for a few rules that lose little against a solution.

A policy loses the sum, over the states, of its own visits times the regret of its action there
(Kakade and Langford 2002). So a tree is fitted to the regrets under the optimal visits, and then
again under those of the trees so far, as in VIPER (Bastani, Pu and Solar-Lezama 2018). Each tree is
evaluated exactly, and the best is kept. The constants are ours.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling.analysis.gaps import Gap
from sterling.analysis.rule_terms import constant_rules, formula_rules, sums_of
from sterling.analysis.rule_tree import FEW_LEAVES, Tree, TreeFitter, as_rules
from sterling.arrays import Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.rules import Rule
from sterling.policies.state_rules import names_in, wanted_by
from sterling.policies.substitution import Substitution, numbers_of, ranks_of
from sterling.progress import progress
from sterling.solvers.formulation import Formulation
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.solution import Solution
from sterling.solvers.stage import actions_of
from sterling.solvers.visits import Following, visits_by_state
from sterling.spaces.fields import STEP, Field, Formula, fields_of_states
from sterling.text import plural

_MOST_CASES = 3_000
_ROUNDS = 2
_SIZES_GROW_BY = 1.15

_UNVISITED = 1e-4
"""This share of the weight is spread over all states, to settle what the visits leave open."""

_RUIN = 100
"""An infinite regret counts as so many times the largest finite one."""

_PRICE_OF_A_FORMULA = 0.05
"""Each field in an action's formula must lower the regret by this share."""


class Candidate(NamedTuple):
    rules: tuple[Rule, ...]
    gap: Gap
    tree: Tree


class _Cases(NamedTuple):
    """Some decisions, in order of step, which stand for all in proportion to their weights."""

    step: Integers
    state: Integers
    weight: Floats


class RuleSearch:
    """Arrays of weights and of pairs have a row for each step of a horizon, or else one row."""

    def __init__(self, solution: Solution, with_sums: bool) -> None:
        self.solution = solution
        model = self.model = solution.model
        counts = np.diff(model.transitions.pairs)
        self._acting = np.flatnonzero(counts)
        self.has_choice = (counts > 1) & ~model.terminal
        if solution._objective.target is not None:
            self.has_choice &= ~solution._objective.target.decided
        if not self.has_choice.any():
            raise SterlingError("No state has a choice of actions, so the model needs no rules.")
        self._optimal_pairs = np.atleast_2d(solution._result.policy)
        self._optimal = self._as_weights(solution.visits)
        self._recent = self._optimal
        self._is_trap = np.zeros(len(model.states), bool)

        self.numbers = numbers_of(model.actions)
        best = actions_of(model, self._optimal_pairs)
        use = np.bincount(best[best >= 0], self._optimal[best >= 0] + 1e-300, len(model.actions))
        self.preferred = np.argsort(-use, kind="stable")[: np.count_nonzero(use)]
        self._scale = ranks_of(self.preferred, len(use)) if self.numbers is None else self.numbers
        self._substitution = self._substitution_in(model.transitions.pairs, slice(None))

        self.fields = fields_of_states(model.states)
        is_number = {
            name: ~np.isnan(one.numbers[self.has_choice]) for name, one in self.fields.items()
        }
        if len(self._optimal) > 1:
            is_number[STEP] = np.ones(1, bool)
        self._always_numbers = {name for name, flags in is_number.items() if flags.all()}
        names = [name for name, flags in is_number.items() if flags.any()]
        self._sums = sums_of(names) if with_sums else [Formula((name,)) for name in names]
        self._choices = self._actions_to_name(with_sums)

    def _substitution_in(self, offsets: Integers, pairs: Integers | slice) -> Substitution:
        action = self.model.transitions.narrow_action[pairs]
        return Substitution(offsets, action, self._scale, self.numbers is not None)

    def _actions_to_name(self, with_formulas: bool) -> list[Rule]:
        cases = self._sample(self._optimal)
        best = actions_of(self.model, self._optimal_pairs[cases.step, cases.state])
        cases = _Cases(*(column[best >= 0] for column in cases))
        best = best[best >= 0]
        rules = constant_rules(best, cases.weight, len(self.model.actions))
        # Two actions need no formula, and those of a grid only stand for directions.
        if (
            with_formulas
            and self.numbers is not None
            and len(self.numbers) > 2
            and not self.model.grid
        ):
            sums = [one for one in self._sums if self._always_numbers.issuperset(one.names)]
            rules += formula_rules(sums, self._fields_of(cases), self.numbers[best], cases.weight)
        return rules

    def improvements(self, max_rules: int) -> Iterator[Candidate]:
        """The best rules of each size, where they beat all that are shorter."""
        tried: dict[tuple[Rule, ...], Candidate] = {}
        tree: Tree = 0
        shorter = None
        with progress("Finding rules") as report:
            for size in _sizes(max_rules):
                for round_ in range(_ROUNDS):
                    fitter = self._fitter()
                    trees = [fitter.fitted(tree, size)]
                    if round_ == 0 and 1 < size <= FEW_LEAVES:
                        trees.append(fitter.afresh(size))
                    found = [self._tried(one, tried) for one in trees]
                    tree = min(found, key=lambda one: one.gap.amount).tree
                best = min(tried.values(), key=lambda one: (one.gap.amount, len(one.rules)))
                if math.isfinite(best.gap.amount):
                    tree = best.tree if len(best.rules) == size else tree
                report(size / max_rules, plural(size, "rule"))
                if shorter is None or best.gap.is_below(shorter.gap):
                    shorter = best
                    yield best
                if best.gap.is_nil:
                    return

    def _tried(self, tree: Tree, tried: dict[tuple[Rule, ...], Candidate]) -> Candidate:
        """Evaluate a tree that is new, and let its visits count from now on."""
        rules = tuple(as_rules(tree, self._choices, self._always_numbers))
        if rules not in tried:
            pairs = self._pairs_of(rules)
            tried[rules] = Candidate(rules, Gap.of(self._as_table(pairs), self.solution), tree)
            visits = self._visits_under(pairs)
            self._is_trap |= np.isinf(visits).any(axis=0)
            self._recent = (self._recent + self._as_weights(visits)) / 2
        return tried[rules]

    def fields_at(self, step: int) -> dict[str, Field]:
        return self.fields | {STEP: Field.of_numbers(np.full(len(self.model.states), step))}

    def _pairs_of(self, rules: tuple[Rule, ...]) -> Integers:
        """The pair that the rules take in each state: in one row, unless they read the step."""
        steps = len(self._optimal) if STEP in names_in(rules) else 1
        pairs = np.full((steps, len(self.model.states)), NO_PAIR)
        for step, row in enumerate(pairs):
            wanted = wanted_by(rules, self.fields_at(step), self._scale)
            row[self._acting] = self._substitution.entries(self._acting, wanted[self._acting])
        return pairs

    def _as_table(self, pairs: Integers) -> Policy | StagedPolicy:
        model = self.model

        def stage(step: int) -> Policy:
            return Policy.deterministic(model.states, model.actions, actions_of(model, pairs[step]))

        return stage(0) if len(pairs) == 1 else StagedPolicy(len(pairs), functools.cache(stage))

    def shares_under(self, rules: tuple[Rule, ...]) -> Floats:
        """The share of the rules' decisions that falls in each state."""
        return self._as_weights(self._visits_under(self._pairs_of(rules)))

    def _visits_under(self, pairs: Integers) -> Floats:
        solution = self.solution
        target = solution._objective.target
        if target is not None:
            pairs = np.where(target.decided, NO_PAIR, pairs)

        def following(step: int) -> Following:
            system = solution._stage(step).problem
            return Following(system, system.pairs_taken(pairs[step % len(pairs)]).astype(float))

        formulation = Formulation(self.model, solution._objective)
        return np.atleast_2d(visits_by_state(formulation, following))

    def _as_weights(self, visits: Floats) -> Floats:
        """Shares of the decisions. A state that is never left counts as the busiest other does."""
        is_endless = np.isinf(visits)
        weights = np.where(is_endless, visits[~is_endless].max(initial=1), visits) * self.has_choice
        return np.atleast_2d(weights / (weights.sum() or 1))

    def _sample(self, weights: Floats) -> _Cases:
        """Every decision if they are few, or else the heavy ones and others at even intervals."""
        states = np.flatnonzero(self.has_choice)
        weight = weights[:, states].ravel()
        weight += _UNVISITED / len(weight)
        rows = np.arange(len(weight))
        if len(weight) > _MOST_CASES:
            heavy = 1 / _MOST_CASES
            for _ in range(4):  # The heavy ones leave more room for the others.
                heavy *= np.minimum(weight / heavy, 1).sum() / _MOST_CASES
            chance = np.minimum(weight / heavy, 1)
            rows = np.flatnonzero(np.diff(np.floor(chance.cumsum() + 0.5), prepend=0))
            weight = weight[rows] / chance[rows]
        step, place = np.divmod(rows, len(states))
        return _Cases(step, states[place], weight)

    def _fields_of(self, cases: _Cases) -> dict[str, Field]:
        fields = {name: field.at(cases.state) for name, field in self.fields.items()}
        return fields | {STEP: Field.of_numbers(cases.step)}

    def _fitter(self) -> TreeFitter:
        cases = self._sample((self._optimal + self._recent) / 2)
        fields = self._fields_of(cases)
        pairs, offsets = members(self.model.transitions.pairs, cases.state)
        regret = self._regrets(cases, pairs, offsets)
        substitution = self._substitution_in(offsets, pairs)
        rows = np.arange(len(cases.state))
        costs = np.empty((len(rows), len(self._choices)))
        for column, rule in zip(costs.T, self._choices, strict=True):
            price = 1 + _PRICE_OF_A_FORMULA * len(names_in([rule]))
            wanted = wanted_by([rule], fields, self._scale)
            column[:] = price * cases.weight * regret[substitution.entries(rows, wanted)]
        return TreeFitter(fields, self._sums, costs)

    def _regrets(self, cases: _Cases, pairs: Integers, offsets: Integers) -> Floats:
        """What each pair of the cases loses if it is taken once."""
        case = owners(offsets)
        chosen = self._optimal_pairs[cases.step, cases.state][case]
        regret = np.zeros(len(pairs))
        is_best = np.ones(len(pairs), bool)
        by_step = offsets[offsets_of(np.bincount(cases.step))]
        for step in np.unique(cases.step).tolist():
            stage = self.solution._stage(step)
            own = np.arange(by_step[step], by_step[step + 1])
            own = own[chosen[own] != NO_PAIR]
            own = own[np.isfinite(stage.q[chosen[own]])]
            regret[own] = stage.q[chosen[own]] - stage.q[pairs[own]]
            is_best[own] = stage.is_best[pairs[own]]
        regret[is_best] = 0
        is_finite = np.isfinite(regret)
        largest = regret[is_finite].max() or 1.0
        regret[~is_finite] = _RUIN * largest
        # An action that loses nothing when it is taken once may lose all when it is repeated.
        may_circle = self._is_trap[cases.state][case] & (pairs != chosen) & (chosen != NO_PAIR)
        return np.maximum(regret, may_circle * largest)


def _sizes(max_rules: int) -> Iterator[int]:
    """Every small number of rules, and then larger steps."""
    size = 1
    while size < max_rules:
        yield size
        size = max(size + 1, int(size * _SIZES_GROW_BY))
    yield max_rules
