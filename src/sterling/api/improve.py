"""The verb `improve`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.evaluation.estimate import Interval
from sterling.evaluation.off_policy import LogEstimate, paired_estimate
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models.log import Log, check_log
from sterling.offline.behavior_cloning import copy_of_behavior
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.estimating import Estimator, following
from sterling.offline.logged_data import Evidence
from sterling.offline.improving import Advised, AdvisedPolicy, advice_for, availability, rescaled
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.targets import Points, chances_at, finite_actions
from sterling.policies.fixed import Policy
from sterling.spaces import Labels
from sterling.text import plural, summary
from sterling.training.unused import report, unused_discount

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Improvement(Tabular):
    """`estimate` comes from episodes that had no part in choosing `policy`.

    Its table has a row for each action whose probability was changed.
    """

    policy: Any
    estimate: LogEstimate
    changed: float
    """The share of the log's decisions that would have been another."""
    _changes: dict[str, Array]
    seed: int
    """Of the split into the episodes that chose the policy and those that judged it."""

    @property
    def baseline(self) -> LogEstimate:
        """The estimate for the logged behavior."""
        return self.estimate.baseline  # type: ignore[return-value]

    @property
    def difference(self) -> Interval:
        return self.estimate.difference  # type: ignore[return-value]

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
        """The two estimates, and the changes that concern the most decisions."""
        from sterling.plots import improvement, saved

        *named, (_, visits), (_, before), (_, after) = self._changes.items()
        shown = np.argsort(-visits * np.abs(after - before), kind="stable")[:14]
        labels = [[str(column[row]) for _, column in named] for row in shown]
        names = [": ".join(filter(None, [", ".join(own[:-1]), own[-1]])) for own in labels]
        values = {"improved": self.estimate.interval, "logged": self.baseline.interval}
        title = f"Improving on {self.estimate.problem}: {self.changed:.1%} of decisions change"
        changes = names, before[shown], after[shown]
        return saved(improvement(values, changes, title, self.estimate.measure), path)

    def __repr__(self) -> str:
        facts = {
            "changed": f"{self.changed:.1%} of the decisions"
            if self.changed
            else "nothing: the log shows no surely better action",
            "value": self.estimate.interval.described(),
            "logged": self.baseline.interval.described(),
            "difference": self.difference.described(),
            "verdict": "keep the logged behavior, which this policy cannot copy"
            if self.is_worse
            else None,
        }
        held_out = {
            "from": f"{plural(self.estimate.episodes, 'episode')} that had no part in the choice",
            "seed": self.seed,
        }
        return summary(
            f"Improvement on {self.estimate.problem}", facts | self.estimate.facts | held_out
        )


def improve(
    log: Log,
    discount: float | None = None,
    available: Any = None,
    *,
    behavior: Any = None,
    return_range: Any = None,
    seed: int = 0,
) -> Improvement:
    """A policy that leaves the logged behavior only where the log shows that to be better.

    A random half of the episodes chooses it, and the other half estimates its value. `available`
    says which actions may be taken. `behavior` is the logged policy, if it is known.
    """
    check_log(log, "improve")
    discount, log, actions = log.discount(discount), log.followed(), finite_actions(log)
    report(unused_discount("improve", log, discount))
    if log.episodes < 2:
        log = log.in_pieces(100)
    if log.episodes < 2:
        raise SterlingError("improve needs at least two episodes, or one of several steps.")
    seed = checks.seed(seed)
    order = np.random.default_rng(seed).permutation(log.episodes)
    choosing, judging = (
        Estimator(log.select(np.sort(half)), discount, return_range)
        for half in np.array_split(order, 2)
    )
    e = judging.evidence
    if isinstance(choosing.model, LinearFQE):
        if available is not None or behavior is not None:
            raise SterlingError("available and behavior need states that are labels, not features.")
        return _on_features(choosing.model, judging, actions, seed)

    states: Any = log.states
    allowed = availability(available, states, actions)
    whole = EmpiricalMDP(Evidence(log, discount), choosing.model.shape)
    rows, counts = log.rows, whole.counts
    if not (counts * allowed).any():
        raise SterlingError(
            f"available allows none of the log's decisions. Its actions: {actions}."
        )
    kept = advice_for(choosing.model, allowed)
    usual = copy_of_behavior(whole, allowed, available is not None)
    if behavior is not None:
        given = rescaled(chances_at(behavior, log, Points.of(log))[0] * allowed)
        usual = np.where(given.any(axis=1, keepdims=True), given, usual)
    chances = rescaled(
        np.where(
            (usual * kept).any(axis=1, keepdims=True),
            usual * kept,
            kept * usual.any(axis=1, keepdims=True),
        )
    )
    policy = Policy.stochastic(states, actions, chances)
    if _counted(judging).is_confounded:  # No policy of the state alone acts as before.
        readings = [judging.of_policy(one, "auto") for one in (policy, "logged")]
    else:
        agreeing = kept[e.rows.state, e.rows.action], np.ones(len(e.log), bool)
        readings = [following(e, agrees) for agrees in agreeing]
    before, visits = rescaled(counts), counts.sum(axis=1)
    state, action = np.nonzero((counts * ~kept).any(axis=1, keepdims=True) & (before + chances > 0))
    named = states.columns(state) if len(states) > 1 else {}
    numbers = {
        "visits": visits[state].astype(int),
        "logged": before[state, action],
        "improved": chances[state, action],
    }
    changes = named | {"action": actions.take(action)} | numbers
    changed = float((~kept[rows.state, rows.action]).mean())
    policy = replace(policy, files=(log.name,))
    return Improvement(policy, paired_estimate(readings, e), changed, changes, seed)


def _counted(estimator: Estimator) -> EmpiricalMDP:
    assert isinstance(estimator.model, EmpiricalMDP)
    return estimator.model


def _on_features(model: LinearFQE, judging: Estimator, actions: Labels, seed: int) -> Improvement:
    e = judging.evidence
    policy = AdvisedPolicy(Advised.of(model, e.log.states, actions))  # type: ignore[arg-type]
    readings = [judging.of_policy(one, "auto") for one in (policy, "logged")]
    before = policy.rule._replace(threshold=np.inf).chances(e.rows.state)
    after = policy.rule.chances(e.rows.state)
    changed = float(np.abs(after - before).sum(axis=1).mean() / 2)
    shown = np.arange(len(actions) * (changed > 0))
    changes = {"action": actions.take(shown), "visits": np.full(len(shown), len(after))}
    changes |= {"logged": before.mean(axis=0)[shown], "improved": after.mean(axis=0)[shown]}
    return Improvement(policy, paired_estimate(readings, e), changed, changes, seed)
