"""What `evaluate` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary
from sterling.models import MDP
from sterling.solvers.followed import FollowedPolicy
from sterling.solvers.interval import Interval
from sterling.solvers.measured import Measured, Measures
from sterling.solvers.objective import Objective
from sterling.spaces.plotted import PlottedByState
from sterling.text import figure, plural, probability, rounded_up

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sterling.plots.policies import Choices
    from sterling.spaces.state_plot import StatePlot


@dataclass(eq=False, repr=False, kw_only=True)
class Estimate(Tabular):
    """A policy's value from the start, as `evaluate` returns it.

    Attributes
    ----------
    value : float
        The expected return, or the expected cost if the problem minimizes.
    low, high : float
        The ends of its 95% interval.
    measures : Measures
        The value of each measure by its name, beginning with `value` itself.
    returns : ndarray
        The return of each simulated episode.
    baseline : Estimate or None
        The baseline's own estimate, if one was given.
    difference : Interval or None
        The value less the baseline's, with its own `low` and `high`.
    discount : float
        The discount of the returns.
    episodes, seed : int
        How many episodes stand behind the estimate, and the seed that repeats them.
    """

    interval: Interval
    problem: str
    discount: float
    seed: int
    episodes: int
    facts: dict[str, object]
    """What the value rests on, for the summary."""
    sample: Callable[[], Floats]
    measure: str = "Return"
    baseline: "Estimate | None" = None
    difference: Interval | None = None
    """The value less the baseline's, with its own `low` and `high`."""
    objective: str = "reward"
    """The name of what `value` adds up."""
    others: Mapping[str, "Estimate"] = field(default_factory=dict)
    """The estimates of further measures, from the same episodes."""

    @cached_property
    def measures(self) -> Measures:
        """The value of each measure by its name, beginning with `value` itself."""
        values = {self.objective: self.interval}
        values |= {name: other.interval for name, other in self.others.items()}
        return Measures(list(values), values.__getitem__, Interval.described)

    def _reported_measures(self) -> Sequence[str]:
        """Those that the summary lists below the value."""
        return list(self.others)

    def _measure_in_words(self, name: str) -> str:
        other = self.others[name]
        text = other.interval.described()
        if other.discount != self.discount:
            text += f" at discount {other.discount:.15g}"
        if other.difference is not None:
            text += f"; difference {other.difference.described()}"
        return text

    @property
    def value(self) -> float:
        return self.interval.value

    @property
    def low(self) -> float:
        return self.interval.low

    @property
    def high(self) -> float:
        return self.interval.high

    @cached_property
    def returns(self) -> Floats:
        """The return of each of `episodes` simulated episodes, discounted as `value` is."""
        return self.sample()

    def quantile(self, share: ArrayLike) -> float | Floats:
        """The return that this `share` of the episodes does not exceed, for one share or many."""
        shares = checks.floats("share", share)
        for one in shares.flat:
            checks.number("A quantile's share", one, 0, 1)
        return np.quantile(self.returns, shares, method="inverted_cdf")

    def _describe(self, interval: Interval) -> str:
        return interval.described()

    def _columns(self) -> dict[str, Array]:
        columns: dict[str, Array] = {"episode": np.arange(1, self.episodes + 1)}
        columns["return"] = self.returns
        if self.baseline is not None:
            columns["baseline_return"] = self.baseline.returns
        return columns | {f"{name}_return": other.returns for name, other in self.others.items()}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The distribution of returns, beside the baseline's. It is saved at `path`, if given."""
        from sterling.plots import distribution, saved

        samples = {"policy": (self.returns, self.value)}
        if self.baseline is not None:
            samples["baseline"] = self.baseline.returns, self.baseline.value
        title = f"{plural(self.episodes, 'episode')} of {self.problem}"
        measure = self.measure
        if self.discount < 1:
            measure += f" at discount {self.discount:g}"
        return saved(distribution(samples, title, measure), path)

    def _essentials(self) -> dict[str, object]:
        return {"discount": self.discount}

    def _facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"value": self._describe(self.interval)}
        if self.baseline is not None and self.difference is not None:
            facts["baseline"] = self._describe(self.baseline.interval)
            facts["difference"] = self._describe(self.difference)
        facts |= {repr(name): self._measure_in_words(name) for name in self._reported_measures()}
        return facts | self.facts

    def _summary(self) -> Summary:
        return Summary(f"Value of the policy on {self.problem}", self._facts())


class PolicyValues(NamedTuple):
    """A policy's values in every state of a model."""

    values: Floats
    gain: Floats | None
    bound: float
    rescaled: int
    """The states in which the policy had probability on actions that are not available."""
    visits: Callable[[], Floats]
    relative_bound: float | None = None
    worst_case: Callable[[], MDP] | None = None
    """With ambiguity, the model in which the policy has these values, if one model has them."""


@dataclass(eq=False, repr=False, kw_only=True)
class ExactEstimate(Measured, PlottedByState, Estimate):
    """The `Estimate` of a policy on a model, where `low` and `high` are proven.

    Attributes
    ----------
    values : ndarray
        The value of every state. Over a horizon, it has a row for each step.
    gain : ndarray or None
        For the average reward, that of every state. `values` are then relative values.
    error_bound : float
        How far from the truth any value can be.
    relative_bound : float or None
        For a probability, that bound as a share of each state's own value.
    visits : ndarray
        The expected visits to each state.
    """

    model: MDP
    criterion: dict[str, object]
    """The criterion and the discount, as a saved table states them."""
    is_probability: bool
    everywhere: Callable[[], PolicyValues]
    """On a large model, the states that the start cannot lead to wait until they are needed."""
    follow: Callable[[], FollowedPolicy]
    solved: Objective
    """The criterion, with its horizon or its goal."""
    discounts: Mapping[str, float] = field(default_factory=dict)
    """Those of the measures that have their own."""
    is_of_one_measure: bool = False
    """Whether `reward=` asked for one measure, so that the summary leaves out the others."""

    @cached_property
    def _followed(self) -> FollowedPolicy:
        return self.follow()

    def _value_of_objective(self) -> Interval | None:
        return None if self.is_probability else self.interval

    def _reported_measures(self) -> Sequence[str]:
        return () if self.is_of_one_measure or self.is_probability else self.model._other_measures

    def _measure_in_words(self, name: str) -> str:
        text = self.measures._in_words(name)
        if self.discounts.get(name, self.discount) != self.discount:
            text += f" at discount {self.discounts[name]:.15g}"
        own = self.measures._known(name)
        other = None if self.baseline is None else self.baseline.measures._known(name)
        if own is not None and other is not None:
            text += f"; baseline {figure(other)}; difference {figure(own - other)}"
        return text

    @cached_property
    def _everywhere(self) -> PolicyValues:
        return self.everywhere()

    @property
    def values(self) -> Floats:
        return self._everywhere.values

    @property
    def gain(self) -> Floats | None:
        return self._everywhere.gain

    @property
    def error_bound(self) -> float:
        return float(self._everywhere.bound)

    @property
    def relative_bound(self) -> float | None:
        return self._everywhere.relative_bound

    @cached_property
    def visits(self) -> Floats:
        """The expected visits to each state from the start, discounted as `value` is.

        For the average reward, the long-run share of time in each.
        """
        return self._everywhere.visits()

    def _state_plot(self, step: int | None) -> "StatePlot":
        from sterling.solvers.plotting import state_plot

        return state_plot(
            self.model,
            self.solved,
            step,
            policy_title=f"The policy on {self.problem}",
            values_title=f"The policy's values on {self.problem}",
            name="the policy",
            choices=self._choices,
            values=self.values,
            visits=lambda: self.visits,
        )

    def _choices(self, step: int) -> "Choices":
        from sterling.solvers.plotting import choices_among_pairs

        weights = self._weights(step)
        return choices_among_pairs(self._followed.model._at(step), weights, weights > 0)

    def _weights(self, step: int) -> Floats:
        """The probability with which the policy takes each pair of the model that it follows."""
        return self._followed.weights(step)

    def _describe(self, interval: Interval) -> str:
        scope = "" if self.model.evidence is None else " for the fitted model"
        if np.isnan(interval):
            return "not defined, since both values are infinite"
        show = probability if self.is_probability else figure
        return f"{show(interval)} (exact{scope}, to within {rounded_up(interval.margin)})"

    def _essentials(self) -> dict[str, object]:
        return self.criterion | {
            "error_bound": self.error_bound,
            "relative_bound": self.relative_bound,
        }

    def _columns(self) -> dict[str, Array]:
        columns = self.model.states.columns(np.arange(len(self.model.states)))
        baseline = self.baseline if isinstance(self.baseline, ExactEstimate) else None
        columns["value"] = np.atleast_2d(self.values)[0]
        if baseline is not None:
            columns["baseline_value"] = np.atleast_2d(baseline.values)[0]
        if self.gain is not None:
            columns["gain"] = self.gain
        if baseline is not None and baseline.gain is not None:
            columns["baseline_gain"] = baseline.gain
        return columns | {"visits": self.visits}
