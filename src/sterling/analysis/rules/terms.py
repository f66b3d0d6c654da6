"""What rules are made of: sums of fields, and the actions that a rule may name.

The limits here are ours. They keep the search short, and the sums readable.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.models import MDP
from sterling.policies.rules import Rule
from sterling.spaces.fields import STEP, Field, Formula

_MOST_FIELDS_TO_COMBINE = 8
_MOST_ACTIONS = 200
_MOST_FORMULAS = 200


def sums_of(names: Sequence[str]) -> list[Formula]:
    """Each field, each pair's sum and difference, each run of neighbors, and all but one.

    Of many fields, there is only each one and their total. The shortest come first.
    """
    parts = tuple(name for name in names if name != STEP)
    added: list[tuple[str, ...]] = [(name,) for name in names]
    differences = []
    if len(parts) <= _MOST_FIELDS_TO_COMBINE:
        pairs = list(itertools.combinations(names, 2))
        differences = [Formula((first,), (second,)) for first, second in pairs]
        ends = itertools.combinations(range(len(parts) + 1), 2)
        added += [*pairs, *(parts[first:stop] for first, stop in ends)]
        added += [parts[:i] + parts[i + 1 :] for i in range(len(parts))]
    sums = [Formula(terms) for terms in dict.fromkeys([*added, parts]) if terms]
    return sorted(sums + differences, key=lambda formula: len(formula.names))


def constant_rules(best: Integers, weights: Floats, count: int) -> list[Rule]:
    """A rule for each of `count` actions, or for those that are most often the `best`."""
    most_often_first = np.argsort(-np.bincount(best, weights, count), kind="stable")
    return [Rule((), action) for action in most_often_first[:_MOST_ACTIONS].tolist()]


def formula_rules(
    sums: Sequence[Formula], fields: Mapping[str, Field], best: Floats, weights: Floats
) -> list[Rule]:
    """The rules such as "order 14 - stock" that most often give the `best` amount."""
    found = []
    for formula in _with_either_sign(sums):
        constants, which = np.unique(best - formula.values(fields), return_inverse=True)
        hits = np.bincount(which, weights)
        most = np.argsort(-hits, kind="stable")[:_MOST_FORMULAS]
        found += [(hits[i], formula.plus(float(constants[i]))) for i in most]
    found.sort(key=lambda hit: -hit[0])
    formulas = sorted((one for _, one in found[:_MOST_FORMULAS]), key=lambda one: len(one.names))
    return [Rule((), -1, formula=formula) for formula in formulas]


def _with_either_sign(sums: Sequence[Formula]) -> list[Formula]:
    return [signed for formula in sums for signed in (formula.negated(), formula)]


class Limits(NamedTuple):
    """Sums of fields that bound the available actions, as the stock bounds what can be sold."""

    lowest: Formula | None = None
    highest: Formula | None = None
    suffice: bool = False
    """Whether every action between them is available, in each state of the model."""

    @classmethod
    def of(
        cls, model: MDP, numbers: Floats | None, sums: Sequence[Formula], fields: dict[str, Field]
    ) -> "Limits":
        """`numbers` are the model's actions, if they are numbers. Limits hold at every step."""
        first, *others = (cls._of_step(step, numbers, sums, fields) for step in model._steps)
        return first if all(other == first for other in others) else cls()

    @classmethod
    def _of_step(
        cls, model: MDP, numbers: Floats | None, sums: Sequence[Formula], fields: dict[str, Field]
    ) -> "Limits":
        transitions = model.transitions
        counts = np.diff(transitions.pairs)
        acting = np.flatnonzero(counts)
        matters = ~model.terminal[acting]
        states = acting[matters]
        if (counts[states] == len(model.actions)).all():
            return cls(suffice=True)
        if numbers is None:
            return cls()
        amounts = numbers[transitions.narrow_action]
        least = np.minimum.reduceat(amounts, transitions.pairs[acting])[matters]
        most = np.maximum.reduceat(amounts, transitions.pairs[acting])[matters]
        fields = {name: field.at(states) for name, field in fields.items()}
        lowest, low = _lower_limit(least, numbers.min(), sums, fields)
        highest, high = _lower_limit(-most, -numbers.max(), sums, fields)
        in_order = np.sort(numbers)
        between = np.searchsorted(in_order, -high, "right") - np.searchsorted(in_order, low)
        suffice = bool((between == counts[states]).all())
        return cls(lowest, highest and highest.negated(), suffice)


def _lower_limit(
    least: Floats, floor: float, sums: Sequence[Formula], fields: Mapping[str, Field]
) -> tuple[Formula | None, Floats]:
    """A formula f for which `least` is max(`floor`, f), if there is one; and that maximum."""
    if least.max() > floor:
        binding = least.argmax()
        for formula in _with_either_sign(sums):
            limit = formula.plus(float(least[binding] - formula.values(fields)[binding]))
            if np.array_equal(np.maximum(limit.values(fields), floor), least):
                return limit, least
    return None, np.full(len(least), floor)
