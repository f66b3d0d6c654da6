"""The search for a few rules that lose little against a solution.

A policy loses the sum, over the states, of its own visits times the regret of its action there
(Kakade and Langford 2002). So a tree is fitted to the regrets under the optimal visits, and then
again under those of the trees so far, as in VIPER (Bastani, Pu and Solar-Lezama 2018). Each tree is
evaluated exactly, and the best is kept. The constants are ours.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling.analysis.rules.gaps import Gap
from sterling.analysis.rules.regrets import Cases, Decisions
from sterling.analysis.rules.terms import constant_rules, formula_rules, sums_of
from sterling.analysis.rules.tree import FEW_LEAVES, Tree, TreeFitter, as_rules
from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.rules import Rule
from sterling.policies.state_rules import names_in
from sterling.progress import progress
from sterling.solvers.solution import Solution
from sterling.spaces.fields import Formula
from sterling.text import plural

_ROUNDS = 2
_SIZES_GROW_BY = 1.15

_PRICE_OF_RULES = 0.01
"""Further rules must lower the loss by this share."""

_PRICE_OF_A_FORMULA = 0.05
"""Each field in an action's formula must lower the regret by this share."""


class Candidate(NamedTuple):
    rules: tuple[Rule, ...]
    gap: Gap
    tree: Tree


class RuleSearch:
    def __init__(self, solution: Solution, decisions: Decisions, with_sums: bool) -> None:
        self._solution = solution
        self._decisions = decisions
        self._recent_shares = decisions.optimal_shares
        self._is_trap = np.zeros(len(solution.model.states), bool)
        self._tried: dict[tuple[Rule, ...], Candidate] = {}

        has_choice = decisions.has_choice.any(axis=0)
        fields = decisions.fields_at(0) if decisions.steps > 1 else decisions.fields
        is_number = {name: ~np.isnan(one.numbers[has_choice]) for name, one in fields.items()}
        self._always_numbers = {name for name, flags in is_number.items() if flags.all()}
        names = [name for name, flags in is_number.items() if flags.any()]
        self._sums = sums_of(names) if with_sums else [Formula((name,)) for name in names]
        self._choices = self._actions_to_name(with_sums)

    def _actions_to_name(self, with_formulas: bool) -> list[Rule]:
        decisions, model = self._decisions, self._solution.model
        step, state, weight = decisions.sample(decisions.optimal_shares)
        best = decisions.optimal_actions[step, state]
        acting = best >= 0
        cases = Cases(step[acting], state[acting], weight[acting])
        rules = constant_rules(best[acting], cases.weight, len(model.actions))
        # Two actions need no formula, and those of a grid only stand for directions.
        if not with_formulas or decisions.numbers is None or len(model.actions) < 3 or model.grid:
            return rules
        sums = [one for one in self._sums if self._always_numbers.issuperset(one.names)]
        amounts = decisions.numbers[best[acting]]
        return rules + formula_rules(sums, decisions.fields_of(cases), amounts, cases.weight)

    def improvements(self, max_rules: int) -> list[Candidate]:
        """The best rules of each size, where they beat all that are shorter."""
        found: list[Candidate] = []
        tree: Tree = 0
        with progress("Finding rules") as report:
            for size in _sizes(max_rules):
                report((size - 1) / max_rules, plural(size, "rule"))
                tree = self._grown(tree, size)
                best = min(self._tried.values(), key=lambda one: (one.gap.amount, len(one.rules)))
                if not found or _is_worth_it(best.gap, found[-1].gap):
                    found = [one for one in found if len(one.rules) < len(best.rules)] + [best]
                if best.gap.is_nil:
                    break
        if math.isinf(found[0].gap.amount):
            found = self._with_first_checked(found)
        return found

    def _with_first_checked(self, found: list[Candidate]) -> list[Candidate]:
        """Rules that could not be evaluated are not to be reported as losing everything."""
        first, *others = found
        try:
            gap = self._gap_of(self._decisions.pairs_under(first.rules))
        except SterlingError:
            if not others:
                raise
            return others
        return [first._replace(gap=gap), *others]

    def _grown(self, tree: Tree, size: int) -> Tree:
        """The best tree of a few rounds, each of which fits to the visits of the one before."""
        found: list[Candidate] = []
        for _ in range(_ROUNDS):
            fitter = self._fitter()
            trees = [fitter.fitted(tree, size)]
            if not found and 1 < size <= FEW_LEAVES:
                trees.append(fitter.afresh(size))
            found = [*map(self._evaluated, trees), *found]
            tree = min(found, key=lambda one: one.gap.amount).tree
        return tree

    def _fitter(self) -> TreeFitter:
        decisions = self._decisions
        cases = decisions.sample((decisions.optimal_shares + self._recent_shares) / 2)
        costs = decisions.regrets(cases, self._choices, self._is_trap)
        costs *= cases.weight[:, None]
        costs *= [1 + _PRICE_OF_A_FORMULA * len(names_in([rule])) for rule in self._choices]
        return TreeFitter(decisions.fields_of(cases), self._sums, costs)

    def _evaluated(self, tree: Tree) -> Candidate:
        """If the tree is new, its visits count from now on."""
        decisions = self._decisions
        rules = tuple(as_rules(tree, self._choices, self._always_numbers))
        if rules not in self._tried:
            pairs = decisions.pairs_under(rules)
            try:
                gap = self._gap_of(pairs)
                visits = decisions.visits_under(pairs)
            except SterlingError:  # Such as episodes that are too long for float64.
                gap = Gap.endless(self._solution)
                visits = decisions.optimal_shares
            self._tried[rules] = Candidate(rules, gap, tree)
            self._is_trap |= np.isinf(visits).any(axis=0)
            self._recent_shares = (self._recent_shares + decisions.as_shares(visits)) / 2
        return self._tried[rules]

    def _gap_of(self, pairs: Integers) -> Gap:
        model = self._solution.model
        actions = self._decisions.actions_of(pairs)

        def stage(step: int) -> Policy:
            return Policy.deterministic(model.states, model.actions, actions[step])

        policy = stage(0) if len(actions) == 1 else StagedPolicy(len(actions), stage)
        return Gap.of(policy, self._solution)


def _is_worth_it(longer: Gap, shorter: Gap) -> bool:
    return longer.is_below(shorter) and longer.amount < (1 - _PRICE_OF_RULES) * shorter.amount


def _sizes(max_rules: int) -> Iterator[int]:
    """Every small number of rules, and then larger steps."""
    size = 1
    while size < max_rules:
        yield size
        size = max(size + 1, int(size * _SIZES_GROW_BY))
    yield max_rules
