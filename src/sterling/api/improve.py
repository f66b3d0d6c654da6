"""The verb `improve`, and its result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array
from sterling.evaluation.estimate import Interval
from sterling.evaluation.off_policy import LogEstimate, paired_estimate
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models.log import Log, check_log
from sterling.offline.availability import AvailableLike
from sterling.offline.improving import ImprovedPolicy, improve_policy
from sterling.offline.targets import finite_actions
from sterling.policies.fixed import Policy
from sterling.policies.forms import PolicyLike
from sterling.text import plural, summary
from sterling.training.unused import report, unused_discount

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_CHANGES = 14


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Tabular):
    """What `improve` returns. Its table has a row for each action whose probability was changed.

    Attributes
    ----------
    policy : policy
        The logged behavior, with the changes. On features, `policy.advice(state)` is the action
        that is surely better, or None.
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

    policy: Policy | ImprovedPolicy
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
        shown = np.argsort(-decisions_moved, kind="stable")[:_PLOTTED_CHANGES]
        names = []
        for row in shown:
            state = ", ".join(str(column[row]) for column in state_columns)
            names.append(f"{state}: {action[row]}" if state else str(action[row]))
        changes = names, logged[shown], improved[shown]
        values = {"improved": self.estimate.interval, "logged": self.baseline.interval}
        title = f"Improving on {self.estimate.problem}: {self.changed:.1%} of decisions change"
        return saved(improvement(values, changes, title, self.estimate.measure), path)

    def __repr__(self) -> str:
        facts: dict[str, object] = {}
        if self.changed:
            facts["changed"] = f"{self.changed:.1%} of the decisions"
        else:
            facts["changed"] = "nothing: the log shows no surely better action"
        facts["value"] = self.estimate.interval.described()
        facts["logged"] = self.baseline.interval.described()
        facts["difference"] = self.difference.described()
        if self.is_worse:
            facts["verdict"] = "keep the logged behavior, which this policy cannot copy"
        facts |= self.estimate.facts
        episodes = plural(self.estimate.episodes, "episode")
        facts["from"] = f"{episodes} that had no part in the choice"
        facts["seed"] = self.seed
        return summary(f"Improvement on {self.estimate.problem}", facts)


def improve(
    log: Log,
    discount: float | None = None,
    available: AvailableLike | None = None,
    *,
    behavior: "PolicyLike | None" = None,
    return_range: ArrayLike | None = None,
    seed: int = 0,
) -> Improvement:
    """Find a policy that leaves the logged behavior only where the log shows that to be better.

    A random half of the episodes chooses the policy, and the other half estimates its value.

    Parameters
    ----------
    log : Log
        The past decisions, from `read_log`, `Log` or `collect`.
    discount : float, optional
        It is needed unless every episode has one step.
    available : model, array, dict or function, optional
        The actions that may be taken in each state. An array is shaped (states, actions). By
        default, the policy keeps to the actions that each state has shown.
    behavior : policy, optional
        The logged policy, if it is known. By default it is cloned from the log. Like `available`,
        it needs states that are labels, not features.
    return_range : (float, float), optional
        The least and the most that an episode can return. By default they are those in the log.
    seed : int
        Chooses the halves.

    Returns
    -------
    Improvement
        The `policy`, its `estimate`, the behavior's `baseline`, and their `difference`.

    Examples
    --------
    >>> log = sl.Log({"action": ["old", "new"] * 100, "reward": [0, 1] * 100})
    >>> better = sl.improve(log)
    >>> better.policy(0), better.estimate.value
    ('new', 1.0)
    """
    check_log(log, "improve")
    discount = log.discount(discount)
    log = log.followed()
    finite_actions(log)
    report(unused_discount("improve", log, discount))
    seed = checks.seed(seed)
    found = improve_policy(log, discount, available, behavior, return_range, seed)
    estimate = paired_estimate(found.estimate, found.baseline, found.held_out)
    return Improvement(found.policy, estimate, found.changed, found.changes, seed)
