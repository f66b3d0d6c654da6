"""If-then rules over the fields of a model's states, which always give an available action."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.formats.summaries import Summary, TextSection
from sterling.policies.fixed import allowed_by
from sterling.policies.provenance import with_provenance
from sterling.policies.rules import (
    ABOVE,
    AT_MOST,
    IS_NOT,
    ONE_OF,
    SYMBOLS,
    Condition,
    Rule,
    RulePolicy,
    as_list,
)
from sterling.policies.substitution import Substitution, numbers_of, ranks_of
from sterling.spaces import Covariates, Labels, Space
from sterling.spaces.alignment import is_frame
from sterling.spaces.fields import STEP, Field, Formula, field_named, fields_of_values
from sterling.text import listing

NEAREST = "nearest of"
FIRST = "first of"
"""How a table's column `if_unavailable` begins. The actions follow."""


def holds(condition: Condition, fields: Mapping[str, Field]) -> Flags:
    """Whether a condition holds in each state. No comparison holds where a field is no number."""
    if condition.test == AT_MOST:
        return condition.formula.values(fields) <= condition.value  # type: ignore[operator]
    if condition.test == ABOVE:
        return condition.formula.values(fields) > condition.value  # type: ignore[operator]
    values = condition.value if condition.test == ONE_OF else [condition.value]
    assert isinstance(values, Sequence)
    return field_named(fields, condition.covariate).is_among(values) != (condition.test == IS_NOT)


def deciding_rules(rules: Sequence[Rule], fields: Mapping[str, Field]) -> Integers:
    """The position of the first rule that applies in each state, or -1."""
    deciding = np.full(len(next(iter(fields.values())).numbers), -1)
    for position, rule in enumerate(rules):
        applies = deciding < 0
        for condition in rule.conditions:
            applies &= holds(condition, fields)
        deciding[applies] = position
    return deciding


def wanted_by(rules: Sequence[Rule], fields: Mapping[str, Field], scale: Floats) -> Floats:
    """What the rules ask for in each state, as a place on the actions' `scale`, or NaN."""
    deciding = deciding_rules(rules, fields)
    wanted = np.array([*(scale[rule.action] for rule in rules), np.nan])[deciding]
    for position, rule in enumerate(rules):
        if rule.formula is not None:
            np.copyto(wanted, rule.formula.values(fields), where=deciding == position)
    return wanted


def names_in(rules: Sequence[Rule], tests: Collection[str] = SYMBOLS) -> set[str]:
    """The fields that some rules read, for their actions or in these kinds of test."""
    formulas = [one.formula for rule in rules for one in rule.conditions if one.test in tests]
    formulas += [rule.formula for rule in rules if rule.formula is not None]
    return {name for formula in formulas for name in formula.names}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateRules(RulePolicy):
    """Rules that compare sums of a state's fields, and whose actions may be such sums too.

    An action that is not available gives way to the nearest that is, if the actions are numbers,
    and otherwise to the first that is, in the order of `preferred`.
    """

    preferred: tuple[int, ...] = ()
    part_names: tuple[str, ...] = ()
    """The names of a state's parts, by which it may be given as a plain tuple."""
    optional: tuple[str, ...] = ()
    """The fields that some states lack, or that are numbers only in some."""
    lowest: Formula | None = None
    highest: Formula | None = None
    """The limits of the available actions, for when there is neither a mask nor a model."""
    available_at: Callable[[object, int | None], Flags] | None = None
    """The actions that the rules' own model has in a state, at a step. A file lacks it."""
    limits_suffice: bool = True
    """Whether the limits tell all that the model does."""
    offered: Labels | None = None
    """The actions that masks refer to, if they are not the rules' own."""

    @cached_property
    def _names(self) -> set[str]:
        return names_in(self.rules)

    @cached_property
    def _quantities(self) -> set[str]:
        """The fields that the rules compare or compute with."""
        return names_in(self.rules, (AT_MOST, ABOVE))

    @cached_property
    def _numbers(self) -> Floats | None:
        return numbers_of(self.actions)

    @property
    def depends_on_step(self) -> bool:
        return STEP in self._names

    @property
    def depends_on_mask(self) -> bool:
        return True

    @property
    def stage_starts(self) -> tuple[int, ...]:
        """There are none, since the step is a field like any other."""
        return ()

    def among(self, actions: Space) -> Self:
        return replace(self, offered=actions) if isinstance(actions, Labels) else self

    def _fields(self, states: Sequence[object], step: int | None) -> dict[str, Field]:
        absent = Field.of(len(states), {})
        fields = dict.fromkeys(self.optional, absent) | fields_of_values(states, self.part_names)
        for name in self._quantities.difference(self.optional, [STEP]):
            lacking = np.flatnonzero(np.isnan(field_named(fields, name).numbers))
            if len(lacking):
                state = f"{states[lacking[0]]!r:.200}"
                raise SterlingError(f"The rules need a number for {name!r}, and {state} has none.")
        if self.depends_on_step:
            if step is None:
                raise SterlingError("The rules differ from step to step. Give step=, from 0.")
            fields[STEP] = Field.of_numbers(np.full(len(states), step))
        return fields

    def _own_masks(
        self, states: Sequence[object], fields: Mapping[str, Field], step: int | None
    ) -> Flags:
        """What the model allows in its own states, and the limits in any others."""
        masks = np.ones((len(states), len(self.actions)), bool)
        if self.lowest is not None:
            masks &= ~(self.lowest.values(fields)[:, None] > self._numbers)  # type: ignore[operator]
        if self.highest is not None:
            masks &= ~(self.highest.values(fields)[:, None] < self._numbers)  # type: ignore[operator]
        if self.available_at is not None:
            masks &= np.array([self.available_at(state, step) for state in states])
        return masks

    def _scales(self, actions: Labels) -> tuple[Floats, Floats]:
        """The places on one line of the rules' own actions, and of a problem's."""
        if self._numbers is not None:
            numbers = self._numbers if actions is self.actions else numbers_of(actions)
            if numbers is None:
                raise SterlingError(f"The rules give numbers, and the actions are {actions}.")
            return self._numbers, numbers
        ranks = ranks_of(self.preferred, len(self.actions))
        own = self.actions.match(actions)
        if (own < 0).all():
            raise SterlingError(f"None of the rules' actions {self.actions} is one of {actions}.")
        return ranks, np.where(own >= 0, ranks[own], ranks.max() + 1 + np.arange(len(own)))

    def _picked(
        self, states: Sequence[object], masks: Flags | None, step: int | None
    ) -> tuple[Labels, Integers]:
        """Some actions, and each state's position among them, which is -1 if it has none."""
        picked = np.full(len(states), -1)
        actions = self.actions if masks is None else self.offered or self.actions
        if not len(states):
            return actions, picked
        step = None if step is None else checks.count("step", step, 0)
        fields = self._fields(states, step)
        own_scale, scale = self._scales(actions)
        wanted = wanted_by(self.rules, fields, own_scale)
        if masks is None:
            masks = self._own_masks(states, fields, step)
        action = np.nonzero(masks)[1]
        counts = masks.sum(axis=1)
        substitution = Substitution(offsets_of(counts), action, scale, self._numbers is not None)
        acting = np.flatnonzero((counts == 1) | ((counts > 1) & ~np.isnan(wanted)))
        picked[acting] = action[substitution.entries(acting, wanted[acting])]
        return actions, picked

    def _choices(self, states: Covariates, flat: Floats, step: int | None) -> Integers:
        distinct, which = np.unique(flat, axis=0, return_inverse=True)
        return self._picked(list(map(states.decode, distinct)), None, step)[1][which.ravel()]

    def decide_each(
        self, observations: list[object], masks: Flags | None, step: int | None = None
    ) -> list[object]:
        actions, picked = self._picked(observations, masks, step)
        return actions.take(picked).tolist()

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Any:
        return self.decide_each([observation], None if mask is None else mask[None], step)[0]

    def advice(self, observation: object, step: int | None = None) -> Any:
        """The action for a state, or None if it has none.

        Parameters
        ----------
        observation : state, dict, Series or frame
            One state, or its fields by name. A frame has a state in each row.
        step : int, optional
            The number of steps gone by, where the rules depend on it.

        Returns
        -------
        object
            For a frame, an array with the action for each row.
        """
        if not is_frame(observation):
            return self.decide(observation, None, step)
        actions, picked = self._picked(observation.to_dict("records"), None, step)
        return actions.take(picked)

    def _allowed(self, mask: ArrayLike | None) -> Flags | None:
        return None if mask is None else allowed_by(mask, self.offered or self.actions)[None]

    def probabilities(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Floats:
        """The probability of each of `actions`, which is 1 for the one that the rules give.

        Parameters
        ----------
        observation : state, dict or Series
            One state, or its fields by name.
        mask : array_like, optional
            It holds 1 for each action that may be taken.
        step : int, optional
            The number of steps gone by, where the rules depend on it.

        Returns
        -------
        ndarray
        """
        actions, picked = self._picked([observation], self._allowed(mask), step)
        return (np.arange(len(actions)) == picked).astype(float)

    def __call__(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Any:
        """The action for an `observation`, among those that `mask` allows."""
        return self.decide_each([observation], self._allowed(mask), step)[0]

    def _action_of(self, rule: Rule) -> object:
        return self.actions[rule.action] if rule.formula is None else str(rule.formula)

    def _in_order_of_preference(self) -> list[object]:
        return self.actions.listed(np.argsort(ranks_of(self.preferred, len(self.actions))))

    def _if_unavailable(self) -> str:
        """The actions as JSON or, if they are whole numbers with none left out, by their ends."""
        if self._numbers is None:
            return f"{FIRST} {as_list(self._in_order_of_preference())}"
        first, last = self.actions[0], self.actions[-1]
        if isinstance(first, int) and self.actions == range(first, first + len(self.actions)):
            return f"{NEAREST} {first} to {last}"
        return f"{NEAREST} {as_list([a if isinstance(a, int) else float(a) for a in self.actions])}"

    def _rule_columns(self) -> dict[str, Array]:
        return super()._columns()

    def _settings(self) -> dict[str, Array]:
        """The columns that hold for all the rules, of which only the first row is filled."""
        about = {
            "if_unavailable": self._if_unavailable(),
            "lowest": self.lowest and str(self.lowest),
            "highest": self.highest and str(self.highest),
            "fields": ", ".join(self.part_names),
            "optional_fields": ", ".join(self.optional),
        }
        blanks = [None] * (len(self.rules) - 1)
        return {name: np.array([text, *blanks], object) for name, text in about.items() if text}

    def _columns(self) -> dict[str, Array]:
        return self._rule_columns() | self._settings()

    def _saved_columns(self) -> dict[str, Array]:
        if not self.limits_suffice:
            logging.getLogger("sterling").warning(
                "A table cannot hold which actions each state has. The saved rules keep to them in "
                "evaluate and the other verbs, but need mask= when they are called with a state."
            )
        return with_provenance(self._columns(), self.provenance)

    def _lines(self) -> list[str]:
        lines = super()._lines()
        lines[1:] = [f"else {line}" for line in lines[1:]]
        last = self.rules[-1]
        if len(lines) > 1 and not last.conditions:
            lines[-1] = f"else: {self._action_of(last)}"
        elif not last.conditions and self._numbers is None and self._substitutes_in_words():
            lines[-1] = f"wherever it is available: {self._action_of(last)}"
        return lines

    def _substitutes_in_words(self) -> str | None:
        """What is done in place of an action that is not available, if that can happen."""
        is_plain = all(rule.formula is None for rule in self.rules)
        has_all = self.available_at and self.limits_suffice and not (self.lowest or self.highest)
        if is_plain and has_all:
            return None
        if self._numbers is None:
            preferred = listing(self._in_order_of_preference(), 12)
            return f"If an action is not available, take the first of these that is: {preferred}."
        least, most = (self.actions[int(i)] for i in np.argsort(self._numbers)[[0, -1]])
        lowest = least if self.lowest is None else f"max({least}, {self.lowest})"
        highest = most if self.highest is None else f"min({most}, {self.highest})"
        return f"Take the nearest action that is available, from {lowest} to {highest}."

    def _printed_lines(self) -> list[str]:
        lines = [*self._lines(), self._substitutes_in_words()]
        return [line for line in lines if line]

    def _summary(self) -> Summary:
        return Summary("Policy: rules", sections=[TextSection(self._printed_lines())])
