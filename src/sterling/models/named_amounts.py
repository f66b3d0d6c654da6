"""Outcomes that yield several measures, as a dict or a NamedTuple, in place of one reward."""

import itertools
import logging
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from operator import itemgetter

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.compiled.constants import by_name
from sterling.errors import SterlingError
from sterling.formats.table import DataTable, simplified
from sterling.models.arguments import OutcomesFunction
from sterling.text import listing

_GAINS = "reward", "profit", "revenue", "benefit", "utility", "qaly", "lifeyear"

_BURDENS = "cost", "expense", "loss", "penalty", "penalties", "delay", "downtime", "waste"
_BURDEN = re.compile(rf"({'|'.join(_BURDENS)})(e?s)?", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_MOST_LOOKED_AT = 2_000
"""If so many outcomes give a plain 0, a compiled function is taken to give plain numbers."""


def checked_names(names: Sequence[object]) -> tuple[str, ...]:
    """The names of some measures, each of which must be text."""
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise SterlingError(f"The name of a measure must be text, and {name!r:.80} is not.")
    return tuple(map(str, names))


def names_among(outcomes: Iterable[object]) -> tuple[str, ...]:
    """The measures of the first outcome that tells them. Plain numbers have none."""
    amounts = _first_amounts(itertools.islice(outcomes, _MOST_LOOKED_AT))
    return checked_names(list(by_name(amounts) or ()))


def _first_amounts(outcomes: Iterable[object]) -> object | None:
    for outcome in outcomes:
        match outcome:
            case (_, _, amounts, *_) if not _stands_for_all(amounts):
                return amounts
    return None


def less_is_better(name: str | None) -> bool | None:
    """What a measure's name says of its direction, or None if it says nothing."""
    if name is None:
        return None
    word = simplified(name).removesuffix("s")
    if word == "cost":
        return True
    return False if word in _GAINS else None


def sounds_like_a_cost(name: str) -> bool:
    """Whether a name has a word such as "cost" or "loss" in it.

    That is too little to settle the direction, because of names such as "cost_savings". It is
    enough to ask the user before the measure is maximized.
    """
    return any(_BURDEN.fullmatch(word) for word in _WORD.findall(name))


def warn_of_maximized_cost(table: DataTable, otherwise: str) -> None:
    """Warn if `columns=` makes a reward of a column whose heading names a cost, and no gain.

    `otherwise` is a sentence on what to do if the column is indeed to be maximized.
    """
    for heading in table.named_headings("reward"):
        names_a_gain = any(less_is_better(word) is False for word in _WORD.findall(heading))
        if sounds_like_a_cost(heading) and not names_a_gain:
            logging.getLogger("sterling").warning(
                "%s",
                f"{table.name}: {heading!r} sounds like a cost, but it is given as the reward, so "
                f"it is maximized. To minimize it, give columns={{'cost': {heading!r}}} (--column "
                f"cost=...). {otherwise}",
            )


def minimizes_first(name: str | None, minimize: bool | None) -> bool:
    """Whether to minimize the first measure of a function, which has no name if it is a number."""
    is_cost = bool(less_is_better(name))
    if minimize is None:
        if name is not None and not is_cost and sounds_like_a_cost(name):
            raise SterlingError(
                f"The first measure, {name!r}, is the objective, and its name suggests that less "
                "is better. Give minimize=True or, to maximize it, minimize=False."
            )
        return is_cost
    minimize = checks.flag("minimize", minimize)
    if is_cost and not minimize:
        raise SterlingError(
            f"The first measure, {name!r}, is the objective, but minimize=False. Put the measure "
            "to maximize first, or leave out minimize= and call the model's replace(reward=NAME, "
            "minimize=False)."
        )
    return minimize


def fault_in(amounts: object, names: tuple[str, ...]) -> str | None:
    """What is wrong with an outcome's amounts, if they are meant to be those of `names`."""
    named = by_name(amounts)
    if named is None:
        if not names or _stands_for_all(amounts):
            return None
        return f"Other outcomes give the measures {listing(names)}. Give those here too."
    if not named:
        return "It has no measures. Name at least one, or give a number."
    if not names:
        return "Other outcomes give one number. Give the same measures in every outcome."
    if set(named) != set(names):
        return (
            f"Its measures are {listing(list(named))}, and another outcome's are "
            f"{listing(names)}. Name the same ones in every outcome, even those that are 0."
        )
    for name, amount in named.items():
        try:
            float(amount)
        except (TypeError, ValueError):
            return f"The measure {name!r} must be one number."
    return None


def _stands_for_all(amounts: object) -> bool:
    """A plain 0 is none of any measure, and an infinity makes the action unavailable."""
    return isinstance(amounts, Real) and abs(float(amounts)) in (0, np.inf)


class AmountsReader:
    """Learns from a Python function's first outcomes which measures it gives, and reads them."""

    def __init__(self, outcomes: OutcomesFunction) -> None:
        self._given = outcomes
        self.outcomes: OutcomesFunction = self._watched
        """What to call in the function's place: the function itself, unless it gives dicts."""
        self.names: tuple[str, ...] = ()

    def _watched(self, state: Hashable, action: Hashable) -> list[object] | None:
        rows = self._copied(state, action)
        amounts = _first_amounts(rows or ())
        if amounts is not None:
            self.names = checked_names(list(by_name(amounts) or ()))
            self.outcomes = self._copied if isinstance(amounts, Mapping) else self._given
        return rows

    def _copied(self, state: Hashable, action: Hashable) -> list[object] | None:
        """The outcomes, each with a dict of its own: the function may change one that it gave."""
        rows = self._given(state, action)
        if rows is None:
            return None
        copies: list[object] = []
        for row in rows:
            match row:
                case (probability, next_state, amounts) if type(amounts) is dict:  # The quickest.
                    copies.append((probability, next_state, amounts.copy()))
                case (probability, next_state, Mapping() as amounts, *rest):
                    copies.append((probability, next_state, dict(amounts), *rest))
                case _:
                    copies.append(row)
        return copies

    def columns(self, given: Iterable[object], count: int) -> list[Floats]:
        """A column for each measure, or one for plain rewards. `fault_in` explains its errors."""
        if not self.names:
            self.outcomes = self._given
            return [np.fromiter(given, float, count)]
        amounts = list(given)
        kinds = set(map(type, amounts))
        if len(kinds) == 1 and list(by_name(amounts[0]) or ()) == list(self.names):
            is_tuple = isinstance(amounts[0], tuple)
            keys: Sequence[object] = range(len(self.names)) if is_tuple else self.names
        else:
            amounts = list(map(self._as_mapping, amounts))
            keys = self.names
        if set(map(len, amounts)) - {len(keys)}:  # type: ignore[arg-type]
            raise ValueError
        return [np.fromiter(map(itemgetter(key), amounts), float, count) for key in keys]  # type: ignore[arg-type]

    def _as_mapping(self, amounts: object) -> Mapping[str, object]:
        named = by_name(amounts)
        if named is not None:
            return named
        if not _stands_for_all(amounts):
            raise ValueError
        return dict.fromkeys(self.names, 0.0) | {self.names[0]: amounts}
