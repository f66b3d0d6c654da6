"""What is being maximized, from the arguments that `solve` and `evaluate` share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.arguments import AmbiguityLike, StatesLike
from sterling.models.goals import Target
from sterling.models.measures import per_state
from sterling.models.objectives import weights_of_sum
from sterling.models.validation import MAX_REWARD
from sterling.text import listing, plural

if TYPE_CHECKING:
    from sterling.models.ambiguity import Distances

_CRITERIA = "discounted", "total", "average", "probability"

LARGEST_DISCOUNT = 1 - 1e-13
"""Between this and 1, the rounding of 1 − γ leaves nothing to prove."""

TERM_ROUNDING = 1e-14
"""As a share of a term of a sum, whose weight is known to 15 digits."""

_SAME_SUM = 1e-12
"""As a share of its terms, how far a sum may be from them after a spreadsheet has saved both."""


class Term(NamedTuple):
    """A part of a weighted sum that has a discount of its own."""

    measure: str
    weight: float
    discount: float


@dataclass(frozen=True)
class Objective:
    criterion: str
    """One of "discounted", "total", "horizon", "average" and "probability"."""
    discount: float
    horizon: int = 0
    final: Floats | None = None
    """The reward for being in each state when the horizon is reached, and 0 for the end."""
    target: Target | None = None
    """The goal of a probability, or of a total that has one."""
    minimizes_probability: bool = False
    ambiguity: "Distances | None" = None
    """If the values are those of the worst case, how far the probabilities may move."""
    temperature: float = 0.0
    """That of logit choice. At 0, the best action is taken."""
    terms: tuple[Term, ...] = ()
    """Those of a weighted sum, if their discounts differ. `discount` is then the least of them."""

    @classmethod
    def of(
        cls,
        model: MDP,
        discount: float | None,
        criterion: str | None,
        horizon: int | None,
        terminal_values: object,
    ) -> "Objective":
        if criterion is not None:
            checks.choice("criterion", criterion, _CRITERIA)
        if criterion == "probability":
            raise SterlingError(
                "criterion='probability' needs the states to reach: give solve or evaluate goal= "
                "(--goal)."
            )
        discount = _discount_of(model, discount, criterion)
        horizon = _horizon_of(model, horizon)
        if horizon is not None:
            if criterion == "average" and model.horizon:
                raise SterlingError(
                    f"This model ends after {plural(model.horizon, 'step')}, so it has no long-run "
                    "average. Leave out criterion=."
                )
            if criterion == "average":
                raise SterlingError("Give either a horizon or criterion='average', not both.")
            _check_discounted(criterion, discount)
            final = np.append(model.sign * _terminal_values(model, terminal_values), 0.0)
            if discount is None:
                discount = 1.0
            return cls("horizon", discount, horizon, final)

        if terminal_values is not None:
            raise SterlingError(
                "terminal_values are paid when a horizon is reached. Give horizon=."
            )
        if discount is None and model.goals.sets:
            raise SterlingError(
                "Say what to ask of this model. Give goal= (--goal), such as one of the labels "
                f"{listing(list(model.goals.sets))}; or read it with property= (--property); or "
                "give a discount, a horizon or criterion='average'."
            )
        if discount is None:
            raise SterlingError(
                "The model has no discount. Give discount= (--discount), with 1 for the total "
                "reward; or a horizon; or criterion='average'."
            )
        _check_discounted(criterion, discount)
        if LARGEST_DISCOUNT < discount < 1:
            raise SterlingError(f"The discount {discount!r} is too near 1 for float64. Use 1.")
        if criterion is None:
            criterion = "total" if discount == 1 else "discounted"
        return cls(criterion, discount)

    def with_backup(
        self, model: MDP, ambiguity: "AmbiguityLike | None", temperature: float | None
    ) -> "Objective":
        """The objective with a user's `ambiguity` and `temperature`, which may be None."""
        if ambiguity is None and temperature is None:
            return self
        if self.criterion not in ("discounted", "horizon"):
            name = "temperature" if ambiguity is None else "ambiguity"
            fix = "Give a discount below 1, or a horizon"
            if self.target is not None:
                fix += ", and name the goal's states in the model's terminal= instead"
            raise SterlingError(
                f"{name}= is for a discounted sum or a horizon, not for the "
                f"{self._in_words(model, optimal=False)}. {fix}."
            )
        if ambiguity is not None and model.clock is not None and self.discount < 1:
            raise model.clock.refusal("ambiguity=", "Vary its numbers with sensitivity")
        if model.horizon and not isinstance(ambiguity, Real | None):
            raise SterlingError(
                "In a model that depends on the step, ambiguity= must be one number. For more, "
                "give model.unrolled(), whose states are (state, step), and horizon=."
            )
        from sterling.models.ambiguity import Distances

        if temperature is not None:
            temperature = checks.number("temperature", temperature, 0, MAX_REWARD)
        distances = None if ambiguity is None else Distances.of(model, ambiguity)
        return replace(self, ambiguity=distances, temperature=temperature or 0.0)

    @property
    def nominal(self) -> "Objective":
        """The objective with the ordinary backup."""
        return replace(self, ambiguity=None, temperature=0.0)

    def of_term(self, term: Term) -> "Objective":
        """The objective by which one of the `terms` is added up."""
        for_ever = "total" if term.discount == 1 else "discounted"
        criterion = "horizon" if self.horizon else for_ever
        return replace(self, criterion=criterion, discount=term.discount, terms=())

    @property
    def files(self) -> tuple[str, ...]:
        """Those that it was read from."""
        return () if self.ambiguity is None else self.ambiguity.files

    @property
    def changes_backup(self) -> bool:
        """Whether the backup is robust or logit."""
        return self.ambiguity is not None or self.temperature > 0

    def among(self, states: Integers) -> "Objective":
        """The objective on a model that has only these states."""
        final = None if self.final is None else np.append(self.final[states], 0.0)
        target = self.target
        if target is not None:
            target = Target(*(one._replace(flags=one.flags[states]) for one in target))
        return replace(self, final=final, target=target)

    def sign(self, model: MDP) -> float:
        """-1 if lower values are better, and otherwise 1."""
        if self.criterion == "probability":
            return -1.0 if self.minimizes_probability else 1.0
        return model.sign

    def essentials(self, model: MDP, *, optimal: bool) -> dict[str, object]:
        """What a saved table says of itself. `optimal` is False for a given policy's values."""
        words = [self._in_words(model, optimal)]
        words += [f"{name}: {states}" for name, states in self._sets(model).items()]
        words += [f"{name}: {text}" for name, text in self._backup().items()]
        if self.terms:
            words.append(f"discounts: {self._discounts_in_words()}")
        discount = self.discount if self._has_discount and not self.terms else None
        if model.clock is not None and self.discount < 1:
            words.append("the discount is per unit of time")
        return {"objective": self._aim(model), "criterion": "; ".join(words), "discount": discount}

    def describe(self, model: MDP, *, optimal: bool, noun: str = "") -> dict[str, object]:
        """The lines of a summary. `noun` is what is added up, if that is not the objective."""
        discount = self._discounts_in_words() if self._has_discount else None
        if model.clock is not None and self.discount < 1:
            discount = f"{discount} per unit of time"
        return {
            "objective": None if noun else self._aim(model),
            "criterion": self._in_words(model, optimal, noun),
            **self._sets(model),
            **self._backup(),
            "not covered": self._not_covered(model),
            "discount": discount,
        }

    def _discounts_in_words(self) -> str:
        by_term = ", ".join(f"{term.discount:.15g} for {term.measure}" for term in self.terms)
        return by_term or f"{self.discount:.15g}"

    def _aim(self, model: MDP) -> str | None:
        return None if self.criterion == "probability" else model._objective_in_words()

    @property
    def _has_discount(self) -> bool:
        return self.criterion not in ("average", "probability")

    def _sets(self, model: MDP) -> dict[str, str]:
        if self.target is None:
            return {}
        goal, avoid = self.target
        sets = {"goal": goal.describe(model.states)}
        if avoid.name or avoid.flags.any():
            sets["avoid"] = avoid.describe(model.states)
        return sets

    def _backup(self) -> dict[str, str]:
        lines = {}
        if self.ambiguity is not None:
            lines["ambiguity"] = f"the worst case within {self.ambiguity.describe()}"
        if self.temperature:
            lines["temperature"] = f"{self.temperature:.15g}, with a softmax policy"
        return lines

    def _not_covered(self, model: MDP) -> str | None:
        """What the worst case leaves out, if the model was fitted to a log."""
        if self.ambiguity is None or model.counts is None:
            return None
        least, _ = model.transitions.outcome_reward_range()
        return (
            f"a step with a worse {model.measures[0]} than {model.sign * least + 0.0:g}, and a "
            "state or an ending that the log never showed"
        )

    def _steps_in_words(self, model: MDP) -> str:
        return plural(self.horizon, "step") + ("" if model.clock is None else " of any duration")

    def _in_words(self, model: MDP, optimal: bool, noun: str = "") -> str:
        noun = noun or model.measures[0]
        best = ""
        if optimal and len(model.actions) > 1:
            best = "lowest " if self.sign(model) < 0 else "highest "
        match self.criterion:
            case "probability":
                within = f" within {self._steps_in_words(model)}" if self.horizon else ""
                return f"{best}probability of reaching the goal{within}"
            case "total" if self.target is not None:
                among = ", over the policies that surely reach it" if best else ""
                return f"{best}total {noun} until the goal{among}"
            case "average":
                return f"average {noun} per {'step' if model.clock is None else 'unit of time'}"
            case "horizon":
                return f"{noun} over {self._steps_in_words(model)}"
            case _:
                return f"{self.criterion} {noun}"


@dataclass(frozen=True)
class Request:
    """The arguments of `solve` and `evaluate` that say what is asked, as the user gave them."""

    discount: float | None
    criterion: str | None
    horizon: int | None
    terminal_values: object
    goal: "StatesLike | None"
    avoid: "StatesLike | None"
    minimize: bool | None

    def on(self, model: MDP) -> tuple[MDP, Objective]:
        """The model, with its rewards as costs or the reverse if that is asked, and the objective.

        The property that a model was read with gives the defaults.
        """
        minimize = None if self.minimize is None else checks.flag("minimize", self.minimize)
        question = model.goals.question
        has_goal = self.goal is not None or question is not None
        if not has_goal and self.avoid is not None:
            raise SterlingError(
                "avoid= needs goal= too. For the lowest chance of ever entering some states, give "
                "them as goal=, with criterion='probability' and minimize=True."
            )
        if has_goal and self._criterion(model) == "probability":
            return model, self._probability(model, minimize)
        if minimize is not None:
            model = model._with_direction(minimize)
        if has_goal:
            return model, self._total_until_goal(model)
        arguments = self.discount, self.criterion, self.horizon, self.terminal_values
        return model, Objective.of(model, *arguments)

    def by_measure(
        self, model: MDP, discounts: Mapping[str, float]
    ) -> tuple[MDP, Objective, dict[str, Objective]]:
        """As `on`, with each measure's objective if some have discounts of their own."""
        if not discounts:
            return *self.on(model), {}
        for name, discount in discounts.items():
            model._check_measure(name)
            checks.number(f"The discount of {name!r}", discount, 0, 1)
        first = model.measures[0]
        known = dict(discounts)
        sums = {name: _weights_of(name, model, discounts) for name in model.measures}
        has_default = model.discount is not None or self.horizon is not None or model.horizon
        if not has_default and model.duration is not None and model.duration not in sums[first]:
            known.setdefault(model.duration, min(discounts.values()))
        lacking = [name for name in model.measures if name in sums[name] and name not in known]
        if lacking and not has_default:
            raise SterlingError(
                f"discount= has none for {listing(lacking)}, and the model has none of its own. "
                "Give one for each measure, with 1 for its total."
            )
        own = {}
        for name, weights in sums.items():
            parts = {part: replace(self, discount=known.get(part)).on(model)[1] for part in weights}
            own[name] = _of_sum(weights, parts)
        if own[first].terms and self.terminal_values is not None:
            raise SterlingError(
                f"The parts of {first!r} have different discounts, so terminal_values= has none. "
                "Make those amounts part of the measures at the last step."
            )
        return replace(self, discount=own[first].discount).on(model)[0], own[first], own

    def _criterion(self, model: MDP) -> str:
        if self.criterion is not None:
            return checks.choice("criterion", self.criterion, _CRITERIA)
        question = model.goals.question
        return "total" if question is None else question.criterion

    def _probability(self, model: MDP, minimize: bool | None) -> Objective:
        self._check_undiscounted(model)
        checks.no_effect("has no part in a probability", terminal_values=self.terminal_values)
        question = model.goals.question
        horizon = self.horizon
        if horizon is None and question is not None:
            horizon = question.horizon
        if minimize is None:
            minimize = question is not None and question.minimize
        return Objective(
            criterion="probability",
            discount=1.0,
            horizon=_horizon_of(model, horizon) or 0,
            target=model.goals.target(self.goal, self.avoid, model.states),
            minimizes_probability=minimize,
        )

    def _total_until_goal(self, model: MDP) -> Objective:
        if self._criterion(model) != "total":
            raise self._conflict(model, f"criterion={self.criterion!r}")
        self._check_undiscounted(model)
        if self.horizon is not None or model.horizon:
            chance = "For the chance of reaching it in time, give criterion='probability'. "
            raise self._conflict(model, "A horizon on the total", chance)
        if self.terminal_values is not None:
            raise self._conflict(model, "terminal_values=")
        target = model.goals.target(self.goal, self.avoid, model.states)
        return Objective("total", 1.0, target=target)

    def _check_undiscounted(self, model: MDP) -> None:
        if self.discount is not None and checks.discount(self.discount) != 1:
            raise self._conflict(model, "A discount")

    def _conflict(self, model: MDP, argument: str, advice: str = "") -> SterlingError:
        if model.goals.question is None:
            fix = "To only end episodes there, leave out goal=, and name them in terminal=."
        else:
            fix = "To ask about the whole model, read it without property=."
        return SterlingError(
            f"{argument} does not go with a goal, whose states are to be reached however long that "
            f"takes. {advice}{fix}"
        )


def _weights_of(name: str, model: MDP, whole: Collection[str]) -> dict[str, float]:
    """A measure as a sum of those that are no weighted sums, or are to be taken `whole`."""
    weights = {} if name in whole else weights_of_sum(name, model.measures)
    if weights and not all(_is_sum(step, name, weights) for step in model._steps):
        raise SterlingError(
            f"The measure {name!r} is named as a weighted sum, but its amounts are not that sum, "
            "so its parts cannot be discounted apart. Make it anew with weighted, or give it a "
            "discount of its own."
        )
    expanded: dict[str, float] = {}
    for part, weight in weights.items():
        for inner, factor in _weights_of(part, model, whole).items():
            expanded[inner] = expanded.get(inner, 0.0) + weight * factor
    return expanded or {name: 1.0}


def _is_sum(model: MDP, name: str, weights: Mapping[str, float]) -> bool:
    """Whether the amounts agree with the name, which they need not once a part was replaced."""
    terms = np.array([weight * model._amounts(part) for part, weight in weights.items()])
    transitions = model.transitions
    cancelled = transitions.cancelled_in.get(name, transitions.cancelled)
    allowed = _SAME_SUM * (np.abs(terms).sum(axis=0) + cancelled)
    return bool((np.abs(terms.sum(axis=0) - model._amounts(name)) <= allowed).all())


def _of_sum(weights: Mapping[str, float], parts: Mapping[str, Objective]) -> Objective:
    least = min(parts.values(), key=lambda part: part.discount)
    if all(part.discount == least.discount for part in parts.values()):
        return least
    terms = (Term(name, weight, parts[name].discount) for name, weight in weights.items() if weight)
    return replace(least, terms=tuple(terms))


def _discount_of(model: MDP, given: float | None, criterion: str | None) -> float | None:
    if isinstance(given, Mapping):
        raise SterlingError(
            "An objective has one discount. For each measure at its own, give the solution to "
            "evaluate, with this dict."
        )
    if given is not None:
        given = checks.discount(given)
    if criterion in ("total", "average"):
        if given not in (None, 1):
            raise SterlingError(f"criterion={criterion!r} is undiscounted. Leave out the discount.")
        return 1.0
    discount = model.discount if given is None else given
    if discount == 0 and model.clock is not None:
        raise SterlingError("A discount per unit of time must be above 0.")
    return discount


def _horizon_of(model: MDP, given: int | None) -> int | None:
    if given is None:
        return model.horizon
    given = checks.count("horizon", given)
    if model.horizon is not None and given > model.horizon:
        raise SterlingError(
            f"The model has dynamics for {plural(model.horizon, 'step')}, and the horizon is "
            f"{given:,}. Leave it out, or build the model for as many."
        )
    if model.clock is not None and model.clock.has_rates:
        raise SterlingError(
            "A horizon counts steps, which in a model of rates are events and not time. Give a "
            "discount or criterion='average'. For what a policy yields up to a deadline, read the "
            "last row of its trace (--trace). For the best policy, build a model of short steps."
        )
    return given


def _check_discounted(criterion: str | None, discount: float | None) -> None:
    if criterion == "discounted" and discount in (None, 1):
        raise SterlingError("criterion='discounted' needs a discount below 1.")


def _terminal_values(model: MDP, given: object) -> Floats:
    if given is None:
        return np.zeros(len(model.states))
    final = per_state("terminal_values", given, model.states)
    unpaid = np.flatnonzero(model._at(0).transitions.final & (final != 0))
    if len(unpaid):
        raise SterlingError(
            f"terminal_values gives {final[unpaid[0]]:g} to state {model.states[unpaid[0]]!r}, "
            "where episodes end before the horizon. Give it 0, and put the amount in the reward "
            "of entering it."
        )
    return final
