"""What a property asks, where that is the probability of a goal or the total reward until one."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from sterling.errors import SterlingError

if TYPE_CHECKING:
    from stormpy.logic import Formula, Property

ANSWERED = (
    'Sterling answers the probability of a goal, as in \'Pmax=? [ !"lost" U "done" ]\', and '
    "the expected reward until one, as in 'Rmin=? [ F \"done\" ]'."
)

# stormpy has no attributes for these parts of a property, so they are read from its text.
_OF_INITIAL_STATES = re.compile(
    r"Obtain the (values|min[iu]mum|maximum|average|sum) of the '\"init\"'-states"
)
_ACCUMULATION = re.compile(r"F \[([a-z, ]*)\]")
_STEP_BOUND = re.compile(r" U(?:steps)?(<=?)")
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Query:
    """A property that we can answer. Its formulas are text, as Storm writes them."""

    formula: str
    is_probability: bool
    minimize: bool | None
    """None if the property names no direction, as that of a Markov chain need not."""
    goal: str
    allowed: str | None
    """What must hold until the goal does, if anything."""
    horizon: int | None = None
    counts_steps: bool = False
    """Whether each step has the reward 1."""
    reward_name: str | None = None
    """None for the first reward structure."""
    accumulates: tuple[str, ...] = ("exit", "steps")
    """In JANI's words, whether the rewards of states count, and those of transitions."""


class Parsed(NamedTuple):
    """A query, with its formulas as Storm's own objects."""

    query: Query
    formula: Formula
    goal: Formula
    allowed: Formula | None


def understood(given: Property) -> Parsed:
    """What a property whose constants are all defined asks. Any other kind is refused."""
    from stormpy import logic

    formula = given.get_raw_formula()
    if not _OF_INITIAL_STATES.search(str(given)):
        raise _refusal(formula, "has a filter", "Leave it out: a solution has every state's value.")
    is_probability = formula.is_probability_operator_formula
    counts_steps = isinstance(formula, logic.TimeOperatorFormula)
    if not (is_probability or counts_steps or formula.is_reward_operator_formula):
        raise _refusal(formula, "is not about reaching a goal")
    if formula.has_bound:
        raise _refusal(
            formula,
            "compares with a threshold",
            "Ask for the number itself, with =? in the threshold's place, and min or max.",
        )
    minimize = None
    if formula.has_optimality_type:
        minimize = formula.optimality_type == logic.OptimizationDirection.MINIMIZE

    goal, allowed = _goal_and_condition(formula)
    condition = None if allowed is None else str(allowed)
    query = Query(str(formula), is_probability, minimize, str(goal), condition)
    if is_probability:
        query = replace(query, horizon=_horizon(formula))
    else:
        has_name = not counts_steps and formula.has_reward_model_name()
        query = replace(
            query,
            counts_steps=counts_steps,
            reward_name=formula.reward_name if has_name else None,
            accumulates=_accumulation(formula, counts_steps),
        )
    return Parsed(query, formula, goal, allowed)


def labels_in(formula: str) -> list[str]:
    """The labels that a formula over states mentions."""
    return [quoted[1:-1] for quoted in _QUOTED.findall(formula)]


def _refusal(formula: Formula, cause: str, fix: str = ANSWERED) -> SterlingError:
    return SterlingError(f"The property '{formula}' {cause}. {fix}")


def _goal_and_condition(formula: Formula) -> tuple[Formula, Formula | None]:
    from stormpy import logic

    path = formula.subformula
    is_until = path.is_until_formula or path.is_bounded_until_formula
    if path.is_bounded_until_formula and path.is_multi_dimensional:
        raise _refusal(formula, "has several bounds")
    if path.is_eventually_formula:
        goal = path.subformula
        allowed = None
    elif is_until and formula.is_probability_operator_formula:
        goal = path.right_subformula
        allowed = None if str(path.left_subformula) == "true" else path.left_subformula
    elif isinstance(path, logic.GloballyFormula):
        raise _refusal(
            formula,
            "asks that something always holds",
            "That is 1 less the probability of reaching a state where it does not: ask for that "
            "with F, and exchange min and max.",
        )
    elif formula.is_reward_operator_formula:
        raise _refusal(
            formula,
            "has no goal",
            "Leave out property=, choose a reward structure with rewards=, and give solve a "
            "horizon, a discount, criterion='total' or criterion='average'.",
        )
    else:
        raise _refusal(formula, "is not about reaching a goal")
    if not _is_propositional(goal) or not (allowed is None or _is_propositional(allowed)):
        raise _refusal(formula, "is nested, with one operator inside another")
    return goal, allowed


def _is_propositional(formula: Formula) -> bool:
    """Whether labels and variables alone decide it. An operator has " [", and an array only "["."""
    from stormpy import logic

    return isinstance(formula, logic.StateFormula) and " [" not in _QUOTED.sub("", str(formula))


def _horizon(formula: Formula) -> int | None:
    path = formula.subformula
    if not path.is_bounded_until_formula:
        return None
    bound = _STEP_BOUND.search(_QUOTED.sub("", str(path)))
    if bound is None or path.has_lower_bound:
        raise _refusal(
            formula,
            "has a lower bound, or a bound on a reward",
            "Only the most steps can be bounded, as in F<=10.",
        )
    most = path.upper_bound_expression.evaluate_as_int()
    steps = most if bound[1] == "<=" else most - 1
    if steps < 1:
        raise _refusal(formula, "allows no step", "Raise its bound.")
    return steps


def _accumulation(formula: Formula, counts_steps: bool) -> tuple[str, ...]:
    """Storm leaves it out of the text where all the rewards count."""
    stated = _ACCUMULATION.match(str(formula.subformula))
    if stated is None:
        return "exit", "steps"
    kinds = tuple(stated[1].split(", "))
    if counts_steps or not set(kinds) <= {"exit", "steps"}:
        raise _refusal(
            formula,
            f"accumulates its reward over [{stated[1]}]",
            'In the file, have it accumulate over "steps" or "exit".',
        )
    return kinds
