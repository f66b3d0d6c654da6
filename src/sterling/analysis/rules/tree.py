"""A cost-sensitive decision tree over the fields of states.

It grows best first. After each split, every node is fitted again with the others held fixed, which
is tree alternating optimization (Carreira-Perpiñán and Tavallali 2018). The constants are ours.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from sterling.arrays import Floats, Integers
from sterling.policies.rules import ABOVE, AT_MOST, IS, ONE_OF, Condition, Rule
from sterling.policies.state_rules import holds
from sterling.spaces.fields import Field, Formula, tidy

_PRICE_OF_A_TERM = 0.02
"""Each further field or label in a condition must lower the cost by this share."""

FEW_LEAVES = 12
"""Larger trees are refitted only when they are fully grown."""

_OVERSHOOT = 4
_NEXT_TO_NOTHING = 0.01
_MOST_LABELS_LISTED = 10
_COLUMNS_TRIED_ON_LABELS = 8
_MOST_REFITS = 3
_ROUNDING = 1e-9

_SAME_SUM = 1e-13
"""Sums that differ by no more than this share differ only by rounding."""

_FEW_COLUMNS = 8
"""So many are added up one by one, in less time than it takes to make a sparse matrix."""


class Split(NamedTuple):
    condition: Condition
    yes: "Tree"
    no: "Tree"


Tree: TypeAlias = int | Split
"""A leaf is the position of its choice, which is a column of the costs."""


class _Cut(NamedTuple):
    cost: float
    split: Split
    """Its branches are columns of the costs that it was found for."""


def count_leaves(tree: Tree) -> int:
    return 1 if isinstance(tree, int) else count_leaves(tree.yes) + count_leaves(tree.no)


def _without_a_leaf(tree: Tree) -> Iterator[Tree]:
    """Each tree in which one leaf has left its cases to its sibling."""
    if isinstance(tree, int):
        return
    if isinstance(tree.yes, int):
        yield tree.no
    if isinstance(tree.no, int):
        yield tree.yes
    yield from (tree._replace(yes=smaller) for smaller in _without_a_leaf(tree.yes))
    yield from (tree._replace(no=smaller) for smaller in _without_a_leaf(tree.no))


class TreeFitter:
    """Fits trees to `costs`, which have a row for each case and a column for each choice.

    Conditions compare one of the `sums` with a number, or ask for some labels of a field.
    """

    def __init__(self, fields: Mapping[str, Field], sums: Sequence[Formula], costs: Floats) -> None:
        self._fields = fields
        self._sums = {one: np.unique(one.values(fields), return_inverse=True) for one in sums}
        """The distinct values of each sum, with NaN last, and each case's place among them."""
        self._costs = costs
        self._all = np.arange(len(costs))
        self._holds = functools.cache(functools.partial(holds, fields=fields))
        self._known_cuts: dict[tuple[bytes, tuple[Tree, ...]], _Cut | None] = {}

    def fitted(self, tree: Tree, most_leaves: int) -> Tree:
        """The tree, fitted to these costs and then grown for as long as that lowers them."""
        tree = self._refitted(tree)
        for _ in range(most_leaves - count_leaves(tree)):
            gain, tree = self._grown(tree, self._all, most_leaves - count_leaves(tree))
            if not gain:
                break
            if count_leaves(tree) <= FEW_LEAVES:
                tree = self._refitted(tree)
        return self._refitted(tree) if count_leaves(tree) > FEW_LEAVES else tree

    def afresh(self, most_leaves: int) -> Tree:
        """The best of a few trees that are grown from nothing.

        A split may only pay after further ones, so trees are also grown too far and pruned. A sum
        can be a good first split and a bad basis, so they are also grown on single fields.
        """
        fields_alone = [formula for formula in self._sums if len(formula.names) == 1]
        trees = []
        for fitter in (TreeFitter(self._fields, fields_alone, self._costs), self):
            tree = fitter.fitted(0, most_leaves)
            trees += [
                tree,
                fitter._pruned(fitter.fitted(tree, most_leaves + _OVERSHOOT), most_leaves),
            ]
        return min(
            (self.fitted(tree, most_leaves) for tree in dict.fromkeys(trees)), key=self._cost
        )

    def _cost(self, tree: Tree) -> float:
        return float(self._costs_under(tree, self._all).sum())

    def _pruned(self, tree: Tree, most_leaves: int) -> Tree:
        while count_leaves(tree) > most_leaves:
            tree = self._refitted(min(_without_a_leaf(tree), key=self._cost))
        return tree

    def _refitted(self, tree: Tree) -> Tree:
        for _ in range(_MOST_REFITS):
            before, tree = tree, self._refit_nodes(tree, self._all)
            if tree == before:
                break
        return tree

    def _refit_nodes(self, tree: Tree, rows: Integers) -> Tree:
        if isinstance(tree, int):
            return int(self._costs[rows].sum(axis=0).argmin())
        branches = tree.yes, tree.no
        costs = np.column_stack([self._costs_under(branch, rows) for branch in branches])
        cut = self._remembered_cut(rows, costs, branches)
        if cut is None:
            return self._refit_nodes(branches[costs.sum(axis=0).argmin()], rows)
        condition, first, _ = cut.split
        yes, no = branches if first == 0 else branches[::-1]
        inside, outside = self._parted(condition, rows)
        return Split(condition, self._refit_nodes(yes, inside), self._refit_nodes(no, outside))

    def _grown(self, tree: Tree, rows: Integers, room: int) -> tuple[float, Tree]:
        """The gain for each new leaf, and the tree in which one has grown by at most `room`."""
        if isinstance(tree, int):
            return self._grown_leaf(tree, rows, min(room, _OVERSHOOT))
        inside, outside = self._parted(tree.condition, rows)
        gain_inside, yes = self._grown(tree.yes, inside, room)
        gain_outside, no = self._grown(tree.no, outside, room)
        if gain_inside >= gain_outside:
            return gain_inside, tree._replace(yes=yes)
        return gain_outside, tree._replace(no=no)

    def _grown_leaf(self, leaf: int, rows: Integers, room: int) -> tuple[float, Tree]:
        """One split or, where that gains next to nothing, several that close in on the mistakes."""
        if room < 1:
            return 0.0, leaf
        costs = self._costs[rows]
        cut = self._remembered_cut(rows, costs, ())
        once = (0.0, leaf) if cut is None else (costs[:, leaf].sum() - cut.cost, cut.split)
        mistakes = costs[:, leaf] - costs.min(axis=1)
        at_stake = np.where(mistakes > 0, 0, costs.max(axis=1))
        if room < 2 or once[0] >= _NEXT_TO_NOTHING * mistakes.sum() or not at_stake.any():
            return once
        balanced = np.column_stack([at_stake / at_stake.sum(), mistakes / mistakes.sum()])
        cut = self._best_cut(rows, balanced)
        if cut is None:
            return once
        condition, yes, _ = cut.split
        inside, outside = self._parted(condition, rows)
        gain, branch = self._grown_leaf(leaf, inside if yes == 0 else outside, room - 1)
        closer = Split(condition, branch, leaf) if yes == 0 else Split(condition, leaf, branch)
        gain *= 1 - 1 / count_leaves(branch)
        return (gain, closer) if gain > once[0] else once

    def _parted(self, condition: Condition, rows: Integers) -> tuple[Integers, Integers]:
        is_inside = self._holds(condition)[rows]
        return rows[is_inside], rows[~is_inside]

    def _costs_under(self, tree: Tree, rows: Integers) -> Floats:
        if isinstance(tree, int):
            return self._costs[rows, tree]
        yes, no = self._costs_under(tree.yes, rows), self._costs_under(tree.no, rows)
        return np.where(self._holds(tree.condition)[rows], yes, no)

    def _remembered_cut(
        self, rows: Integers, costs: Floats, branches: tuple[Tree, ...]
    ) -> _Cut | None:
        """As `_best_cut`, where the costs are those of some `branches`, or of every choice."""
        key = rows.tobytes(), branches
        if key not in self._known_cuts:
            self._known_cuts[key] = self._best_cut(rows, costs)
        return self._known_cuts[key]

    def _best_cut(self, rows: Integers, costs: Floats) -> _Cut | None:
        """The best condition with a column for each side, if it beats any one column."""
        to_beat = (1 - _ROUNDING) * costs.sum(axis=0).min()
        if not to_beat:
            return None
        cuts: list[tuple[_Cut, int]] = []
        for formula, (levels, which) in self._sums.items():
            present, totals = _totals_by_group(which[rows], costs)
            cuts += _cuts_at_threshold(formula, levels[present], totals)
        for name, field in self._fields.items():
            if len(field.labels):
                cuts += _cuts_by_label(name, field.at(rows), costs)
        best, least = None, math.inf
        for cut, terms in cuts:
            price = (cut.cost + _ROUNDING * to_beat) * (1 + _PRICE_OF_A_TERM * terms)
            if cut.cost < to_beat and price < (1 - _ROUNDING) * least:
                best, least = cut, price
        return best


def _totals_by_group(group: Integers, costs: Floats) -> tuple[Integers, Floats]:
    """The groups that have rows, in order, and the sum of each one's rows of costs."""
    present = np.flatnonzero(np.bincount(group))
    if costs.shape[1] <= _FEW_COLUMNS:
        totals = [np.bincount(group, column)[present] for column in costs.T]
        return present, np.array(totals, float).T
    place = np.searchsorted(present, group)
    members = sparse.csc_array((np.ones(len(group)), place, np.arange(len(group) + 1)))
    return present, members @ costs


def _cuts_at_threshold(
    formula: Formula, levels: Floats, totals: Floats
) -> Iterator[tuple[_Cut, int]]:
    """The best cut of a sum, if it has one, with its number of terms."""
    if len(levels) < 2:
        return
    below = totals.cumsum(axis=0)[:-1]
    above = totals[::-1].cumsum(axis=0)[::-1][1:]
    cost = below.min(axis=1) + above.min(axis=1)
    cost[np.diff(levels) <= _SAME_SUM * np.abs(levels[1:])] = np.inf
    at = cost.argmin()
    condition = Condition(str(formula), AT_MOST, _threshold(*levels[at : at + 2].tolist()))
    split = Split(condition, int(below[at].argmin()), int(above[at].argmin()))
    yield _Cut(float(cost[at]), split), len(formula.names)


def _threshold(low: float, high: float) -> float:
    """A short number from `low` to below `high`, which is `low` itself if that is short."""
    if tidy(low) != low:
        for digits in range(12):
            short = tidy(math.ceil(low * 10**digits) / 10**digits)
            if low <= short and not short >= high:
                return short
        return low
    return tidy(low)


def _cuts_by_label(name: str, field: Field, costs: Floats) -> Iterator[tuple[_Cut, int]]:
    """For pairs of promising columns, the labels that gain most by the first, and their number."""
    labels, totals = _totals_by_group(field.label + 1, costs)
    labels -= 1
    overall = totals.sum(axis=0)
    usual = int(overall.argmin())
    gains = np.bincount(totals.argmin(axis=1), totals[:, usual] - totals.min(axis=1), len(overall))
    promising = dict.fromkeys([usual, *np.argsort(-gains)[:_COLUMNS_TRIED_ON_LABELS].tolist()])
    for no, yes in itertools.permutations(promising, 2):
        gain = np.where(labels >= 0, totals[:, no] - totals[:, yes], 0)
        listed = np.argsort(-gain, kind="stable")[:_MOST_LABELS_LISTED]
        listed = np.sort(listed[gain[listed] > 0])
        if not 0 < len(listed) < len(labels):
            continue
        values = tuple(field.labels.listed(labels[listed]))
        condition = Condition(name, ONE_OF, values)
        if len(values) == 1:
            condition = Condition(name, IS, values[0])
        cost = totals[listed, yes].sum() + np.delete(totals[:, no], listed).sum()
        yield _Cut(float(cost), Split(condition, yes, no)), len(values)


def as_rules(tree: Tree, choices: Sequence[Rule], always_numbers: set[str]) -> list[Rule]:
    """A rule for each leaf, of which the first that applies decides.

    A rule need not repeat what the earlier ones have ruled out. A comparison of fields that are
    `always_numbers` is turned round where that saves conditions.
    """
    if isinstance(tree, int):
        return [choices[tree]]
    condition = tree.condition
    yes = as_rules(tree.yes, choices, always_numbers)
    no = as_rules(tree.no, choices, always_numbers)
    orders = [[_within(condition, rule) for rule in yes] + no]
    if condition.test == AT_MOST and always_numbers.issuperset(condition.formula.names):
        orders.append([_within(condition._replace(test=ABOVE), rule) for rule in no] + yes)
    return min(orders, key=lambda rules: sum(len(rule.conditions) for rule in rules))


def _within(outer: Condition, rule: Rule) -> Rule:
    """The rule under a further condition, unless it already has a narrower one of that kind."""
    for inner in rule.conditions:
        if inner.covariate == outer.covariate and {inner.test, outer.test} in _NESTING:
            return rule
    return rule._replace(conditions=(outer, *rule.conditions))


_NESTING = {AT_MOST}, {ABOVE}, {ONE_OF}, {ONE_OF, IS}
