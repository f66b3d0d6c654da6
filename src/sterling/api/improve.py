"""The verb `improve`, and its result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.api.policy_files import loaded
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.evaluation.off_policy import LogEstimate, log_estimate, study_of
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection, TextSection
from sterling.models.log import Log, check_log
from sterling.offline.availability import AvailableLike, needs_labels
from sterling.offline.improving import improve_policy
from sterling.offline.nuisance import Classifier, NuisanceModels, Regressor
from sterling.offline.policy_tree import MAX_DEPTH
from sterling.policies.advice import AdviceByStage, AdviceTable
from sterling.policies.forms import PolicyLike
from sterling.policies.rules import RulePolicy
from sterling.solvers.interval import Interval
from sterling.text import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_CHANGES = 14
_DEEPEST = 6
"""Ours. A deeper tree has too many rules to read."""


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Tabular):
    """What `improve` returns. Its table has a row for each action whose probability was changed.

    Attributes
    ----------
    policy : policy
        The logged behavior, with the changes. On covariates it is a `RulePolicy`, and otherwise a
        table. `policy.advice(state)` is the action to take, or None to act as before. Where the
        log's stages differ, the policy takes `step=`.
    estimate : LogEstimate
        The policy's value, from episodes that had no part in choosing it.
    baseline : LogEstimate
        The value of the logged behavior, from the same episodes.
    difference : Interval
        The policy's value less the behavior's, with its own `low` and `high`.
    is_worse : bool
        Whether those episodes show the policy to be surely worse than the behavior.
    changed : float
        The share of the log's decisions that would have been another.
    seed : int
        The seed that split the episodes in two.
    """

    policy: AdviceTable | AdviceByStage | RulePolicy
    estimate: LogEstimate
    changed: float
    _changes: dict[str, Array]
    seed: int

    @property
    def baseline(self) -> LogEstimate:
        """The estimate for the logged behavior."""
        assert isinstance(self.estimate.baseline, LogEstimate)
        return self.estimate.baseline

    @property
    def difference(self) -> Interval:
        """The policy's value less the behavior's."""
        assert self.estimate.difference is not None
        return self.estimate.difference

    @property
    def is_worse(self) -> bool:
        """Whether the held-out episodes show `policy` to be surely worse than the behavior."""
        is_cost = self.estimate.measure.startswith("Cost")
        return self.difference.low > 0 if is_cost else self.difference.high < 0

    def _inputs(self) -> tuple[str, ...]:
        return (self.estimate.problem,)  # The name of a log is its path.

    def _columns(self) -> dict[str, Array]:
        return self._changes

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the two estimates, and the changes that concern the most decisions.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the picture in.

        Returns
        -------
        Figure
            Matplotlib's figure.
        """
        from sterling.plots import improvement, saved

        *state_columns, action, visits, logged, improved = self._changes.values()
        decisions_moved = visits * np.abs(improved - logged)
        shown = np.argsort(-decisions_moved, kind="stable")
        if isinstance(self.policy, RulePolicy):
            shown = shown[improved[shown] > 0][: _PLOTTED_CHANGES // 2]
        shown = shown[:_PLOTTED_CHANGES]
        names = []
        for row in shown:
            cells = zip(self._changes, state_columns, strict=False)
            state = ", ".join(f"step {c[row]}" if n == "step" else str(c[row]) for n, c in cells)
            names.append(f"{state}: {action[row]}" if state else str(action[row]))
        changes = names, logged[shown], improved[shown]
        values = {"improved": self.estimate.interval, "logged": self.baseline.interval}
        title = f"Improving on {self.estimate.problem}: {self.changed:.1%} of decisions change"
        return saved(improvement(values, changes, title, self.estimate.measure), path)

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def _summary(self) -> Summary:
        facts: dict[str, object] = {}
        if self.changed:
            facts["changed"] = f"{self.changed:.1%} of the decisions"
        else:
            facts["changed"] = "nothing: the log shows no surely better action"
        facts["value"] = self.estimate.interval.described()
        facts["logged"] = self.baseline.interval.described()
        facts["difference"] = self.difference.described()
        if self.changed:
            facts["verdict"] = self._verdict()
        facts |= self.estimate.facts
        episodes = plural(self.estimate.episodes, "episode")
        facts["from"] = f"{episodes} that had no part in the choice"
        facts["seed"] = self.seed
        facts |= self.estimate.reading
        sections = []
        if isinstance(self.policy, RulePolicy):
            sections.append(TextSection(self.policy._lines(), "Rules"))
        return Summary(f"Improvement on {self.estimate.problem}", facts, sections)

    def _verdict(self) -> str:
        if self.is_worse:
            return "the held-out episodes show it to be worse, so keep the logged behavior"
        if self.difference.low <= 0 <= self.difference.high:
            return "the held-out episodes do not confirm a gain"
        return "the held-out episodes confirm a gain"


def improve(
    log: Log,
    discount: float | None = None,
    available: AvailableLike | None = None,
    *,
    behavior: "PolicyLike | None" = None,
    return_range: ArrayLike | None = None,
    seed: int = 0,
    depth: int | None = None,
    outcome_model: Regressor | str | None = None,
    behavior_model: Classifier | str | None = None,
) -> Improvement:
    """Find a policy that leaves the logged behavior only where the log shows that to be better.

    Some episodes choose the policy, and the others estimate its value. On covariates the policy is
    a shallow tree, which prints as if-then rules.

    Parameters
    ----------
    log : Log
        The past decisions, from `read_log`, `Log` or `collect`.
    discount : float, optional
        It is needed unless every episode has one step.
    available : function, table, model, array or dict, optional
        The actions that may be taken in each state. A function of the state returns them. A frame
        or a file lists them, with a column `action` and any of the state's columns. A state with
        no rows there has every action. An array is shaped (states, actions). A model, an array and
        a dict take the states for labels. Saved rules do not hold this restriction, so they respect
        it only in cases like those of the log.
    behavior : policy, optional
        The logged policy, if it is known. By default it is cloned from the log.
    return_range : (float, float), optional
        The least and the most that an episode can return. By default they are those in the log.
    seed : int
        Chooses the episodes that are held out.
    depth : int, optional
        The most conditions that a rule may have: 3 by default. A shallower tree is preferred where
        it does as well. This and the two models take the state's columns for covariates.
    outcome_model : regressor or str, optional
        A scikit-learn regressor, which is cloned for each action, or "constant", "linear" or
        "boosted". By default, the one of those three that predicts held-out rows best. A regressor
        sees the covariates as an array, in which text is one-hot encoded.
    behavior_model : classifier or str, optional
        Likewise for the logged actions, if the log has no probabilities.

    Returns
    -------
    Improvement
        The `policy`, its `estimate`, the behavior's `baseline`, and their `difference`.

    Notes
    -----
    Among labeled states, the policy is a table whose column `advice` marks the states that changed.
    The other states hold a clone of the behavior, so that the policy can be simulated. A state with
    too few rows to clone has the action "as before". On a model, the table takes all actions
    equally often in any state that the log did not have. The estimate is that of making the changes
    and acting as before elsewhere.

    Two heuristics of ours improve the clone. It leans toward the actions that did better, by at
    most two standard errors, since on a sparse log a plain clone is often worse than the behavior.
    A state with few rows also borrows the actions of other states, since a state that was seen once
    would otherwise repeat its one action. Nothing is borrowed if well-visited states lack actions
    that are common elsewhere.

    On covariates, the tree has the least depth whose cross-validated gain is within half a standard
    error of the best. A split must gain one standard error, and a leaf acts as before unless its
    action gains one too. The tree may be grown on scores that are blended with their linear fit,
    which is our heuristic against noisy rules for gradual effects. Stages share one tree if that
    does as well as a tree for each. Where the previous action changes what is best, a stage's tree
    is grown on the rows that followed the earlier rules.

    Examples
    --------
    >>> log = sl.Log({"action": ["old", "new"] * 100, "reward": [0, 1] * 100})
    >>> better = sl.improve(log)
    >>> better.policy(0), better.estimate.value
    ('new', 1.0)
    """
    check_log(log, "improve")
    models = NuisanceModels.checked(outcome_model, behavior_model)
    if behavior is not None:
        checks.no_effect("estimates the behavior that was given", behavior_model=behavior_model)
    if depth is not None:
        depth = checks.count("depth", depth, 0)
        if depth > _DEEPEST:
            raise SterlingError(f"depth can be at most {_DEEPEST}, not {depth}.")
        log = log.as_covariates()
    if needs_labels(available):
        if depth is not None or models.are_given:
            raise SterlingError("On covariates, available must be a function or a table.")
        log = log.as_labels()
    study = study_of("improve", log, discount, return_range, seed, models)
    found = improve_policy(
        study, available, loaded(behavior), MAX_DEPTH if depth is None else depth
    )
    estimate = log_estimate(found.held_out, [found.policy, None], "auto", study)
    return Improvement(found.policy, estimate, found.changed, found.changes, study.seed)
