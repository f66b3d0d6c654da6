"""What `Solution.rules` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.analysis.rules.gaps import Gap, check_comparable, percentage
from sterling.analysis.rules.regrets import Decisions
from sterling.analysis.rules.search import RuleSearch
from sterling.analysis.rules.terms import Limits, sums_of
from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.summaries import Summary, TextSection
from sterling.models import MDP
from sterling.models.start import describe_start
from sterling.policies.state_rules import StateRules, deciding_rules
from sterling.solvers.solution import Solution
from sterling.spaces.fields import part_names
from sterling.text import listing, plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_RULES = 100


@dataclass(frozen=True, eq=False)
class _Available:
    """Which actions a model has in a state. A state that it does not know has them all."""

    model: MDP

    def __call__(self, state: object, step: int | None) -> Flags:
        model = self.model
        position = model.states.find(state)
        if position < 0:
            return np.ones(len(model.actions), bool)
        is_known = step is not None and step < (model.horizon or 0)
        steps = [model._at(step or 0)] if is_known else model._steps
        menus = {tuple(one.transitions.actions_in(position).tolist()) for one in steps} - {()}
        if len(menus) > 1:
            raise SterlingError(f"The actions of {state!r} depend on the step. Give step=, from 0.")
        if not menus and model.horizon:  # The state cannot occur at this step.
            return np.ones(len(model.actions), bool)
        return np.isin(np.arange(len(model.actions)), list(menus))


def _scope(model: MDP, is_unreached: Flags) -> dict[str, object]:
    """Where the loss is measured from, and the states with a choice that it says nothing of."""
    unreached = model.states.some(np.flatnonzero(is_unreached))
    words = "no state that has a choice"
    if len(unreached):
        count = f"{len(unreached):,} of {plural(len(model.states), 'state')}"
        words = f"{count}, where the rules may be poor: {listing(unreached, 3)}"
    return {"measured from": describe_start(model.start, model.states), "never reached": words}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SimpleRules(StateRules):
    """A few if-then rules that come close to an optimal policy. Print them to read them.

    They are a policy: call them with a state, or give them to any verb. The first rule that applies
    decides. An action that is not available gives way to the nearest that is, if actions are
    numbers, and otherwise to the one that the optimal policy takes most often.

    The table that `save` writes has the columns of a `RulePolicy`, and these further ones, whose
    first row holds for all the rules.

    - `if_unavailable` lists the actions, as in `nearest of -5 to 5` or `first of ["run", "fix"]`.
    - `lowest` and `highest` are formulas that limit the available actions, if the model has any.
    - `fields` is the order of the fields in a state that is given as a plain tuple.
    - `optional_fields` are the fields that some states lack. No comparison holds in those states.

    Attributes
    ----------
    loss : float
        How much worse than the optimum they are, from the start. It is exact, and never negative.
    relative_loss : float
        The loss as a share of the optimum.
    value, optimum : float
        Their value from the start, and the optimal one.
    error_bound : float
        How far from the truth the loss can be.
    losses : dict
        The loss by the number of rules, for each number that did better than all below it.
    shares : ndarray
        The share of the decisions that each rule makes.
    rules : tuple
        Each has its `conditions`, and the position of its `action` or else a `formula`.

    Examples
    --------
    >>> simple = sl.solve("jacks-car-rental").rules(max_rules=3)
    >>> len(simple.rules), simple.relative_loss < 0.01, simple((20, 0))
    (3, True, 5)
    """

    gap: Gap
    losses: dict[int, float]
    shares: Floats
    problem: str
    scope: dict[str, object]
    """The lines of the summary that say which states the loss speaks for."""
    criterion: dict[str, object]
    """The lines of the summary that say what the values are of."""

    @classmethod
    def _of(cls, solution: Solution, max_rules: int, with_sums: bool) -> "SimpleRules":
        if checks.count("max_rules", max_rules) > MOST_RULES:
            raise SterlingError(
                f"max_rules can be at most {MOST_RULES}. For more, use the solution's table."
            )
        check_comparable(solution)
        with_sums = checks.flag("sums", with_sums)
        decisions = Decisions(solution)
        found = RuleSearch(solution, decisions, with_sums).improvements(int(max_rules))
        rules, gap, _ = found[-1]

        shares = np.zeros(len(rules))
        pairs = decisions.pairs_under(rules)
        visits = decisions.visits_under(pairs)
        for step, weights in enumerate(decisions.as_shares(visits)):
            shares += np.bincount(
                deciding_rules(rules, decisions.fields_at(step)), weights, len(rules)
            )
        model, fields = solution.model, decisions.fields
        numeric = [name for name, field in fields.items() if not np.isnan(field.numbers).all()]
        limits = Limits.of(model, decisions.numbers, sums_of(numeric), fields)
        return cls(
            rules,
            model.actions,
            available_at=_Available(model),
            files=solution._inputs(),
            provenance=model.provenance,
            preferred=() if decisions.numbers is not None else tuple(decisions.preferred.tolist()),
            part_names=part_names(model.states),
            optional=tuple(name for name, field in fields.items() if not field.is_uniform),
            lowest=limits.lowest,
            highest=limits.highest,
            limits_suffice=limits.suffice,
            gap=gap,
            losses={len(one.rules): one.gap.amount for one in found},
            shares=shares,
            problem=model.name,
            scope=_scope(model, decisions.unreached_under(pairs, visits)),
            criterion=solution._objective.describe(model, optimal=False),
        )

    @property
    def loss(self) -> float:
        return self.gap.amount

    @property
    def relative_loss(self) -> float:
        return self.gap.share

    @property
    def value(self) -> float:
        return self.gap.value

    @property
    def optimum(self) -> float:
        return self.gap.optimum

    @property
    def error_bound(self) -> float:
        return self.gap.error_bound

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw how the loss falls as rules are added.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import saved
        from sterling.plots.simplicity import losses_by_size

        title = f"What simple rules lose on {self.problem}"
        return saved(losses_by_size(title, self.losses, self.optimum), path)

    def _columns(self) -> dict[str, Array]:
        return self._rule_columns() | {"share": self.shares} | self._settings()

    def _facts(self) -> dict[str, object]:
        return self.gap.facts("loss") | self.scope | self.criterion

    def _lines(self) -> list[str]:
        lines = super()._lines()
        if len(lines) == 1:
            return lines
        shares = map(percentage, self.shares.round(3).tolist())
        return [
            f"{line}  ({share} of decisions)" for line, share in zip(lines, shares, strict=True)
        ]

    def _summary(self) -> Summary:
        title = f"{plural(len(self.rules), 'rule')} for {self.problem}"
        return Summary(title, self._facts(), [TextSection(self._printed_lines(), "The rules")])
