"""A policy that people can read: if-then rules over named covariates."""

import functools
import json
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TextSection
from sterling.formats.table import simplified
from sterling.policies.advice import AS_BEFORE
from sterling.policies.base import BasePolicy, Mixture
from sterling.policies.fixed import allowed_by
from sterling.policies.provenance import Provenance, with_provenance
from sterling.spaces import Covariates, Label, Labels
from sterling.spaces.alignment import is_frame
from sterling.spaces.covariates import named_values
from sterling.spaces.fields import Formula
from sterling.spaces.labels import as_json
from sterling.spaces.spelling import check_no_slip
from sterling.text import listing

AT_MOST = "at most"
ABOVE = "above"
IS = "is"
IS_NOT = "is not"
ONE_OF = "is one of"
SYMBOLS = {AT_MOST: "<=", ABOVE: ">", IS: IS, IS_NOT: IS_NOT, ONE_OF: ONE_OF}
"""The tests, by the words that a file has for them. A spreadsheet would take "=" for a formula."""


_parsed = functools.lru_cache(4096)(Formula.parse)


class Condition(NamedTuple):
    covariate: str
    test: str
    value: Label

    @property
    def formula(self) -> Formula:
        """In a model's rules, the covariate is a field or a sum of fields."""
        return _parsed(self.covariate)

    def holds(self, values: Array) -> Flags:
        """For each of the covariate's values."""
        if self.test == ONE_OF:
            assert isinstance(self.value, tuple)
            return np.any(
                [Condition(self.covariate, IS, one).holds(values) for one in self.value], 0
            )
        if self.test in (IS, IS_NOT):
            from pandas import factorize

            which, distinct = factorize(values, use_na_sentinel=False)
            levels = distinct.tolist()
            value = self.value
            if any(isinstance(level, bool) for level in levels):
                value = {"true": True, "false": False}.get(str(value).casefold(), value)
            check_no_slip(f"The rule on {self.covariate!r}", [value], levels)
            is_it = Labels([value]).match(Labels(levels)) == 0
            return is_it[which] == (self.test == IS)
        numbers = checks.finite(f"The covariate {self.covariate!r}", values)
        assert isinstance(self.value, Real)
        return (numbers <= float(self.value)) == (self.test == AT_MOST)

    def __str__(self) -> str:
        values = self.value if self.test == ONE_OF else (self.value,)
        assert isinstance(values, tuple)
        shown = [repr(one) if isinstance(one, str) else str(one) for one in values]
        return f"{self.covariate} {SYMBOLS[self.test]} {', '.join(shown)}"

    def cells(self) -> tuple[object, ...]:
        """The condition in a table."""
        if self.test == ONE_OF:
            assert isinstance(self.value, tuple)
            return self.covariate, self.test, as_list(self.value)
        return self.covariate, self.test, "None" if self.value is None else self.value


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    action: int
    """Its position among the policy's actions, or -1 to act as before."""
    step: int | None = None
    """The step at which the rule holds, if not at all of them."""
    formula: Formula | None = None
    """In a model's rules, what gives the action in place of `action`."""

    def whom(self) -> str:
        """The cases to which the rule applies."""
        cases = " and ".join(map(str, self.conditions))
        when = "" if self.step is None else f"at step {self.step}, "
        return when + (f"if {cases}" if cases else "always")


@dataclass(frozen=True, eq=False, repr=False)
class RulePolicy(Tabular, BasePolicy):
    """If-then rules, as `improve` finds them on covariates. Print it to read them.

    The first rule that applies decides. Where it says "as before", or none applies, the decision is
    left to whoever made it in the log. `save` writes a row for each rule, and `load` reads it back.

    Attributes
    ----------
    rules : tuple
        Each has its `conditions`, the position of its `action`, and its `step` if it has one.
    actions : sequence
        The labels of the actions.
    """

    rules: tuple[Rule, ...]
    actions: Labels
    states: Covariates | None = None
    """The log's covariates, by which a state may be given by position. A file lacks them."""
    behavior: Callable[[Floats, int | None], Floats] | None = None
    """The probabilities with which one flat state is acted on as before."""
    available: Callable[[object], Flags] | None = None
    files: tuple[str, ...] = ()
    provenance: Provenance | None = None
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    @property
    def depends_on_step(self) -> bool:
        return any(rule.step is not None for rule in self.rules)

    @property
    def depends_on_mask(self) -> bool:
        return False

    @property
    def stage_starts(self) -> tuple[int, ...]:
        """The steps that have rules of their own, and the one after them."""
        return tuple(range(max(rule.step or 0 for rule in self.rules) + 2))

    def drawing_from(self, rng: np.random.Generator) -> Self:
        return replace(self, rng=rng)

    def _rules_that_decide(self, columns: Mapping[str, Array], step: int | None) -> Integers:
        """The position of the rule for each row of some columns, or -1."""
        deciding = np.full(len(next(iter(columns.values()))), -1)
        for position, rule in enumerate(self.rules):
            if rule.step not in (None, step):
                continue
            applies = deciding < 0
            for condition in rule.conditions:
                applies &= condition.holds(_column(columns, condition.covariate))
            deciding[applies] = position
        return deciding

    def _chosen(self, columns: Mapping[str, Array], step: int | None) -> Integers:
        """The step is not needed where all the steps have the same advice."""
        actions = np.array([*(rule.action for rule in self.rules), -1])
        if step is not None:
            return actions[self._rules_that_decide(columns, checks.count("step", step, 0))]
        steps = {rule.step for rule in self.rules}
        first, *others = [actions[self._rules_that_decide(columns, one)] for one in steps]
        if any((other != first).any() for other in others):
            raise SterlingError("The rules differ from step to step. Give step=, from 0.")
        return first

    def _choices(self, states: Covariates, flat: Floats, step: int | None) -> Integers:
        """The position of the action in each of some flat states, or -1 to act as before."""
        chosen = self._chosen(states.table(flat), step)
        if self.available is not None:
            for row in np.flatnonzero(chosen >= 0):
                if not self.available(states.decode(flat[row]))[chosen[row]]:
                    chosen[row] = -1
        return chosen

    def _choice(self, observation: object, step: int | None) -> int:
        named = named_values(observation)
        if self.states is not None and (self.available is not None or not named):
            flat = self.states.encode(observation, "state")
            return int(self._choices(self.states, flat[None], step)[0])
        if not named:
            values = np.ravel(np.array(observation, object))
            named = {f"state_{i}": value for i, value in enumerate(values)}
            if len(values) == 1:
                named = {c.covariate: values[0] for rule in self.rules for c in rule.conditions}
        columns = {str(name): np.fromiter([value], object) for name, value in named.items()}
        return int(self._chosen(columns or {"": np.zeros(1)}, step)[0])

    def advice(self, observation: object, step: int | None = None) -> Any:
        """The action that the rules advise, or None to act as before.

        Parameters
        ----------
        observation : dict, Series, tuple, array or frame
            The covariates of one case, by name or in the log's order. A frame has many cases.
        step : int, optional
            The number of steps gone by, where the rules depend on it.

        Returns
        -------
        object
            For a frame, an array with the advice for each row.
        """
        if not is_frame(observation):
            chosen = self._choice(observation, step)
            return None if chosen < 0 else self.actions.decode(chosen)
        if self.states is not None and self.available is not None:
            flat = self.states.encode_all(observation, "state")
            return self.actions.take(self._choices(self.states, flat, step))
        columns = {str(name): column.to_numpy() for name, column in observation.items()}
        return self.actions.take(self._chosen(columns, step))

    def probabilities(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Floats:
        """The probability of each of `actions`. To act as before is to follow a fit to the log.

        Parameters
        ----------
        observation : dict, Series, tuple or array
            The covariates of one case.
        mask : array_like, optional
            It holds 1 for each action that may be taken.
        step : int, optional
            The number of steps gone by, where the rules depend on it.

        Returns
        -------
        ndarray
        """
        allowed = np.ones(len(self.actions), bool)
        if mask is not None:
            allowed = allowed_by(mask, self.actions)
        chosen = self._choice(observation, step)
        if chosen >= 0 and allowed[chosen]:
            return np.eye(len(self.actions))[chosen]
        if self.behavior is None or self.states is None:
            raise SterlingError(
                f"The rules say {AS_BEFORE!r} for {observation!r:.200}, and their table does not "
                "hold what was done before. Use advice, or evaluate them on a log."
            )
        flat = self.states.encode(observation, "state")
        if self.available is not None:
            allowed = allowed & self.available(self.states.decode(flat))
        if not allowed.any():
            raise SterlingError(f"No action is available for {observation!r:.200}.")
        weights = self.behavior(flat, step) * allowed
        return weights / weights.sum() if weights.any() else allowed / allowed.sum()

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Mixture:
        return Mixture.of(self.actions, self.probabilities(observation, step=step))

    def __call__(
        self, observation: object, mask: ArrayLike | None = None, step: int | None = None
    ) -> Any:
        """An action, drawn from `probabilities`. Rules from a table may return "as before"."""
        if self.behavior is None and mask is None:
            advice = self.advice(observation, step)
            return AS_BEFORE if advice is None else advice
        probabilities = self.probabilities(observation, mask, step)
        return self.actions.decode(self.rng.choice(len(probabilities), p=probabilities))

    def _action_of(self, rule: Rule) -> object:
        return AS_BEFORE if rule.action < 0 else self.actions[rule.action]

    def _inputs(self) -> tuple[str, ...]:
        return self.files

    def _columns(self) -> dict[str, Array]:
        rules = self.rules
        columns: dict[str, Array] = {"rule": np.arange(1, len(rules) + 1)}
        if any(rule.step is not None for rule in rules):
            columns["step"] = np.fromiter((rule.step for rule in rules), object)
        for i in range(max(1, *(len(rule.conditions) for rule in rules))):
            cells = [
                r.conditions[i].cells() if i < len(r.conditions) else (None,) * 3 for r in rules
            ]
            for name, column in zip(Condition._fields, zip(*cells, strict=True), strict=True):
                columns[f"{name}_{i + 1}"] = np.fromiter(column, object)
        columns["action"] = np.fromiter(map(self._action_of, rules), object)
        return columns

    def _saved_columns(self) -> dict[str, Array]:
        if self.available is not None:
            logging.getLogger("sterling").warning(
                "A table cannot hold available=, so the saved rules keep to it only in cases like "
                "those that chose them."
            )
        return with_provenance(self._columns(), self.provenance)

    def _lines(self) -> list[str]:
        return [f"{rule.whom()}: {self._action_of(rule)}" for rule in self.rules]

    def _summary(self) -> Summary:
        return Summary("Policy: rules", sections=[TextSection(self._lines())])


def as_list(labels: Iterable[object]) -> str:
    """Some labels in one cell, as JSON."""
    return json.dumps(list(map(as_json, labels)), ensure_ascii=False)


def _column(columns: Mapping[str, Array], name: str) -> Array:
    for heading in (name, f"state_{name}"):
        if heading in columns:
            return columns[heading]
    alike = [heading for heading in columns if simplified(heading) == simplified(name)]
    if len(alike) == 1:
        return columns[alike[0]]
    raise SterlingError(
        f"The rules need the covariate {name!r}, and the state has {listing(list(columns), 12)}. "
        "Give the state's values by name."
    )
