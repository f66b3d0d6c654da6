"""Choosing a model's objective among its measures, or as a weighted sum of them.

All of it works on the stored form, so the outcomes of a large model are never listed.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sterling import checks
from sterling.arrays import INDEX, Floats, Integers, frozen, offsets_of, spans
from sterling.errors import SterlingError, unknown
from sterling.models.arguments import WeightsLike
from sterling.models.named_amounts import less_is_better
from sterling.models.rows import NOT_SHARED, SharedRewards, SharedRows, places
from sterling.models.transitions import Transitions
from sterling.models.validation import MAX_REWARD
from sterling.spaces.alignment import is_pandas


def default_name(minimize: bool, taken: Collection[str] = ()) -> str:
    """What an objective is called if the user gave it no name."""
    usual = "cost" if minimize else "reward"
    if usual not in taken:
        return usual
    names = itertools.chain(["objective"], (f"objective {number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def negated(amounts: SharedRewards) -> SharedRewards:
    """The amounts with the other sign. Subtracting from 0.0 leaves no -0.0 in them."""
    expected, base, excess = (
        frozen(0.0 - one) for one in (amounts.expected, amounts.base, amounts.excess)
    )
    return amounts._replace(expected=expected, base=base, excess=excess)


def with_objective_as_measure(transitions: Transitions, name: str, sign: float) -> Transitions:
    """The transitions whose objective is also the first of their other measures."""
    amounts = transitions.rewards if sign > 0 else negated(transitions.rewards)
    return replace(
        transitions,
        measures={name: amounts, **transitions.measures},
        cancelled_in={name: transitions.cancelled, **transitions.cancelled_in},
        known_rows=transitions.rows,
    )


def with_measure_as_objective(transitions: Transitions, name: str, sign: float) -> Transitions:
    """The transitions in which one of the other measures has taken the place of the rewards."""
    measures = dict(transitions.measures)
    cancelled_in = dict(transitions.cancelled_in)
    amounts = measures.pop(name)
    if not (np.abs(amounts.expected) <= MAX_REWARD).all():
        raise SterlingError(f"{name!r} passes 1e100, which is too large for an objective.")
    return replace(
        transitions,
        rewards=amounts if sign > 0 else negated(amounts),
        reward_name=name,
        reward_per_outcome=bool(amounts.excess.any()),
        cancelled=cancelled_in.pop(name),
        measures=measures,
        cancelled_in=cancelled_in,
    )


def checked_weights(
    given: WeightsLike | None, named: Mapping[str, float], measures: Sequence[str]
) -> dict[str, float]:
    """The arguments of `weighted` as one dict."""
    example = f"as in weighted({{{measures[-1]!r}: 1}})"
    if given is not None and not (isinstance(given, Mapping) or is_pandas(given)):
        raise SterlingError(f"weighted takes a weight for each measure by its name, {example}.")
    weights: dict[str, float] = {}
    for name, weight in [*({} if given is None else given).items(), *named.items()]:
        if not isinstance(name, str) or name not in measures:
            raise unknown("measure", name, measures)
        if name in weights:
            raise SterlingError(f"The measure {name!r} has two weights. Keep one.")
        weights[name] = checks.number(f"The weight of {name!r}", weight, -MAX_REWARD, MAX_REWARD)
    if not weights:
        raise SterlingError(f"weighted needs the weight of at least one measure, {example}.")
    return weights


def is_sum_of_costs(weights: Mapping[str, float], objective: str, minimize: bool) -> bool:
    """Whether every term with a known direction is a cost, or a gain that is subtracted."""
    are_costs = []
    for name, weight in weights.items():
        is_minimized = minimize if name == objective else less_is_better(name)
        if is_minimized is not None and weight != 0:
            are_costs.append(is_minimized == (weight > 0))
    return bool(are_costs) and all(are_costs)


def name_of_sum(weights: Mapping[str, float]) -> str:
    """A weighted sum as a formula, such as "20000 qaly - cost"."""
    terms = []
    for name, weight in sorted(weights.items(), key=lambda item: item[1] < 0):
        factor = "" if abs(weight) == 1 else f"{abs(weight):.15g} "
        terms.append(f"{'-' if weight < 0 else '+'} {factor}{_as_term(name)}")
    formula = " ".join(terms)
    return formula[2:] if formula[0] == "+" else f"-{formula[2:]}"


def _as_term(name: str) -> str:
    return f"({name})" if " + " in name or " - " in name else name


def weights_of_sum(formula: str, measures: Sequence[str]) -> dict[str, float]:
    """The inverse of `name_of_sum`, to 15 digits. It is empty for any other name.

    A sum is known by its formula alone, so that it stays one in every kind of file.
    """
    names = {_as_term(name): name for name in measures if name != formula}
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    term = rf"([+-]) (?:(\d+(?:\.\d+)?(?:e[+-]\d+)?) )??({any_name})(?= [+-] |$)"
    signed = f"- {formula[1:]}" if formula.startswith("-") else f"+ {formula}"
    found = re.findall(term, signed) if names else []
    weights = {names[name]: float(sign + (factor or "1")) for sign, factor, name in found}
    return weights if weights and name_of_sum(weights) == formula else {}


def with_weighted_sum(
    transitions: Transitions, name: str, weights: Mapping[str, float]
) -> Transitions:
    """The transitions with a further measure, which is a weighted sum of the others."""
    parts = [transitions.measures[one] for one in weights]
    factors = list(weights.values())
    entry, pairs = _common_entries(parts, transitions.num_pairs)
    entries = [places(part.entry, pairs) for part in parts]
    terms = [w * part.expected[at] for w, part, at in zip(factors, parts, entries, strict=True)]
    expected = np.sum(terms, axis=0)
    base = sum(w * part.base[at] for w, part, at in zip(factors, parts, entries, strict=True))
    first, excess = _weighted_excesses(transitions.given, pairs, parts, factors)
    amounts = SharedRewards(entry, frozen(expected), frozen(np.asarray(base)), first, excess)

    # Each term is rounded, and so is each addition, in proportion to the sizes that cancel.
    between = float((np.abs(terms).sum(axis=0) - np.abs(expected)).max(initial=0))
    within = sum(abs(weight) * transitions.cancelled_in[one] for one, weight in weights.items())
    return replace(
        transitions,
        measures={**transitions.measures, name: amounts},
        cancelled_in={**transitions.cancelled_in, name: within + (len(parts) + 1) * between},
    )


def _common_entries(parts: Sequence[SharedRewards], count: int) -> tuple[Integers, Integers]:
    """An entry for each pair that suits all the parts, and one pair that has each such entry."""
    entry = parts[0].entry
    every_pair = np.arange(count, dtype=INDEX)
    if not len(entry) or not all(np.array_equal(part.entry, entry) for part in parts[1:]):
        return NOT_SHARED, every_pair
    pairs = np.zeros(len(parts[0].expected), INDEX)
    pairs[entry] = every_pair
    return entry, pairs


def _weighted_excesses(
    rows: SharedRows, pairs: Integers, parts: Sequence[SharedRewards], factors: Sequence[float]
) -> tuple[Integers, Floats]:
    """Where the excesses of these pairs begin, and the excesses. Equal rows are added once."""
    varying = [(w, part) for w, part in zip(factors, parts, strict=True) if part.excess.any()]
    lengths = rows.lengths(pairs)
    if not varying:
        return frozen(np.zeros(len(pairs), INDEX)), frozen(np.zeros(lengths.max(initial=0)))
    row = np.zeros(len(pairs), np.int64)
    for _, part in varying:
        key = row * len(part.excess) + part.first[places(part.entry, pairs)]
        _, distinct, row = np.unique(key, return_index=True, return_inverse=True)
    excess = np.zeros(lengths[distinct].sum(dtype=np.int64))
    for weight, part in varying:
        first = part.first[places(part.entry, pairs[distinct])]
        excess += weight * part.excess[spans(first, lengths[distinct])]
    return frozen(offsets_of(lengths[distinct])[row], INDEX), frozen(excess)
