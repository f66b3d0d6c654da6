"""The verb `frontier`."""

from collections.abc import Collection, Mapping

import numpy as np

from sterling import checks
from sterling.analysis.frontier.efficient import efficient_policies
from sterling.analysis.frontier.result import Axes, Candidate, Frontier
from sterling.api.evaluate import evaluate
from sterling.errors import SterlingError
from sterling.files import files_among
from sterling.models import MDP
from sterling.models.arguments import StatesLike
from sterling.models.named_amounts import less_is_better, sounds_like_a_cost
from sterling.policies.forms import PolicyLike
from sterling.problems import as_model
from sterling.solvers.objective import Request
from sterling.text import rounded_up

_POLICIES = 100
_MOST_POLICIES = 2_000


def frontier(
    model: MDP | str,
    cost: str,
    effect: str,
    policies: "Mapping[str, PolicyLike] | None" = None,
    *,
    minimize: str | Collection[str] = (),
    maximize: str | Collection[str] = (),
    discount: float | Mapping[str, float] | None = None,
    criterion: str | None = None,
    horizon: int | None = None,
    goal: "StatesLike | None" = None,
    avoid: "StatesLike | None" = None,
    max_policies: int | None = None,
) -> Frontier:
    """The efficient policies between two measures, with incremental cost-effectiveness ratios.

    Parameters
    ----------
    model : MDP or str
        A model with at least two measures.
    cost, effect : str
        The names of two of them. A ratio is an amount of the first for each unit of the second.
    policies : dict, optional
        The policies to choose among, by name, in any form that `evaluate` takes. By default the
        choice is among all of the model's policies.
    minimize, maximize : str or list of str, optional
        Measures of which less is better, or more. By default the cost is minimized and the effect
        maximized, but the model's objective keeps its own direction, as do measures with such names
        as "cost", "profit" and "qaly". An effect whose name suggests that less is better, such as
        "downtime", must be named in one of the two.
    discount : float or dict, optional
        It replaces the model's own. With `policies`, it may give each measure its own, by name.
    criterion : str, optional
        "discounted", "total" or "average", as in `solve`.
    horizon : int, optional
        Count only this many steps.
    goal, avoid : state, list, array of bool or function, optional
        Add up the measures until a goal, as in `solve`.
    max_policies : int, optional
        Stop at so many efficient policies, which are then spread over the frontier. It is 100 by
        default, and at most 2,000. The result's `relative_bound` says how much better a policy
        that was left out can be.

    Returns
    -------
    Frontier
        With `policies`, `costs`, `effects`, `ratios`, and `best(willingness)`.

    Examples
    --------
    >>> press = sl.read_model("examples/press.csv", start=0)
    >>> trade = sl.frontier(press, "cost", "hours", minimize="hours", criterion="average")
    >>> trade.ratios[1:4].round(1).tolist(), trade.best(willingness=60)
    ([10.4, 56.5, 119.2], 2)
    """
    model = as_model(model)
    axes = _axes(model, cost, effect, minimize, maximize)
    has_own_discounts = isinstance(discount, Mapping)
    if has_own_discounts and policies is None:
        raise SterlingError(
            "A discount for each measure needs policies= to choose among. Or give one number."
        )
    common = discount.get(cost) if isinstance(discount, Mapping) else discount
    model, objective = Request(common, criterion, horizon, None, goal, avoid, None).on(model)
    if objective.criterion == "probability":
        raise SterlingError("A frontier is between two totals. Give criterion='total'.")
    facts = objective.describe(model, optimal=False, noun=f"{cost} and {effect}")
    facts |= model.assumptions(objective.horizon) | {"objective": axes.in_words()}
    if isinstance(discount, Mapping):
        facts["discount"] = ", ".join(f"{rate:.15g} for {name}" for name, rate in discount.items())
    title = f"Frontier of {model.name}"

    if policies is None:
        most = _POLICIES if max_policies is None else checks.count("max_policies", max_policies, 2)
        checks.number("max_policies", most, 2, _MOST_POLICIES)
        candidates, found = efficient_policies(model, objective, axes, most)
        if not found.is_complete:
            facts["left out"] = (
                f"some, at max_policies={most}, but none that is better in both measures by more "
                f"than {rounded_up(found.relative_bound)} of their ranges"
            )
        result = Frontier(title, axes, candidates, facts, found.relative_bound)
        return result.computed_from(*model.files)

    checks.no_effect("is for a search among all policies", max_policies=max_policies)
    if not isinstance(policies, Mapping) or not policies:
        raise SterlingError("policies must give each policy a name, as in {'usual care': policy}.")
    candidates = []
    for name, policy in policies.items():
        try:
            measures = evaluate(
                policy,
                model,
                discount=discount,
                criterion=criterion,
                horizon=horizon,
                goal=goal,
                avoid=avoid,
            ).measures
            totals = measures[cost], measures[effect]
            if not np.isfinite([*totals, measures[model.measures[0]]]).all():
                raise SterlingError("Its totals are not finite. Leave it out, or give a horizon.")
        except SterlingError as error:
            raise SterlingError(f"The policy {name!r} cannot be placed. {error}") from error
        candidates.append(Candidate(name, policy, totals))
    files = files_among(*policies.values())
    return Frontier(title, axes, candidates, facts).computed_from(*model.files, *files)


def _axes(model: MDP, cost: str, effect: str, minimize: object, maximize: object) -> Axes:
    for name in (cost, effect):
        checks.choice("measure", name, model.measures)
    if cost == effect:
        raise SterlingError(f"A frontier needs two different measures, not {cost!r} twice.")
    lower = _among("minimize", minimize, cost, effect)
    higher = _among("maximize", maximize, cost, effect)
    if lower & higher:
        raise SterlingError(f"{min(lower & higher)!r} cannot be both minimized and maximized.")
    is_minimized = [
        name in lower or (name not in higher and _is_minimized(model, name, name == cost))
        for name in (cost, effect)
    ]
    return Axes((cost, effect), np.where(is_minimized, -1.0, 1.0))


def _among(argument: str, given: object, *measures: str) -> set[str]:
    names = [given] if isinstance(given, str) else checks.sequence(argument, given)
    return {checks.choice(f"measure to {argument}", name, measures) for name in names}


def _is_minimized(model: MDP, name: str, by_default: bool) -> bool:
    if name == model.measures[0]:
        return model.minimize
    by_name = less_is_better(name)
    if by_name is None and not by_default and sounds_like_a_cost(name):
        raise SterlingError(
            f"The effect is maximized by default, but the name {name!r} suggests that less is "
            f"better. Give minimize={name!r} (--lower) or maximize={name!r} (--higher)."
        )
    return by_default if by_name is None else by_name
