"""What `evaluate` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models import MDP
from sterling.text import figure, plural, rounded_up, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEW = 30


class Interval(float):
    """A number, `value`, with the `low` and `high` between which the truth lies."""

    low: float
    high: float

    def __new__(cls, value: float, low: float = -np.inf, high: float = np.inf) -> "Interval":
        interval = super().__new__(cls, value)
        interval.low, interval.high = float(low), float(high)
        return interval

    @classmethod
    def around(cls, value: float, margin: float) -> "Interval":
        interval = cls(value, value - margin, value + margin)
        interval.margin = float(margin)
        return interval

    @classmethod
    def of_mean(cls, samples: Floats, unseen: float = 0.0) -> "Interval":
        """Student's 95% interval. Where nearly all samples are equal, that is too narrow, so it is
        widened as if the most extreme had come twice more, or one that differs by `unseen`.
        """
        if len(samples) < 2:
            return cls.around(samples[0], np.inf)
        plain, usual = cls._students(samples), np.median(samples)
        if (samples != usual).sum() >= min(_FEW, len(samples) / 2):
            return plain
        spare = 0.0 if np.ptp(samples) else unseen
        low, high = (
            cls._students(np.append(samples, [end, end]))
            for end in (samples.min() - spare, samples.max() + spare)
        )
        return cls(plain, min(plain.low, low.low), max(plain.high, high.high))

    @classmethod
    def _students(cls, samples: Floats) -> "Interval":
        from scipy.special import stdtrit

        error = samples.std(ddof=1) / np.sqrt(len(samples))
        return cls.around(samples.mean(), stdtrit(len(samples) - 1, 0.975) * error)

    @property
    def value(self) -> float:
        return float(self)

    def described(self) -> str:
        return f"{figure(self)} (95% interval {figure(self.low)} to {figure(self.high)})"

    @cached_property
    def margin(self) -> float:
        """How far from `value` the truth can be."""
        return max(self.high - self, self - self.low)


@dataclass(eq=False, repr=False, kw_only=True)
class Estimate(Tabular):
    """A policy's value from the start, which lies between `low` and `high`."""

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

    def quantile(self, share: Any) -> Any:
        """The return that this share of the episodes does not exceed."""
        for one in checks.floats("share", share).flat:
            checks.number("A quantile's share", one, 0, 1)
        return np.quantile(self.returns, share, method="inverted_cdf")

    def _describe(self, interval: Interval) -> str:
        return interval.described()

    def _beside_baseline(self, name: str, column: Callable[[Any], Array]) -> dict[str, Array]:
        others = {} if self.baseline is None else {f"baseline_{name}": column(self.baseline)}
        return {name: column(self), **others}

    def _columns(self) -> dict[str, Array]:
        episodes = {"episode": np.arange(1, self.episodes + 1)}
        return episodes | self._beside_baseline("return", lambda estimate: estimate.returns)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The distribution of returns, beside the baseline's."""
        from sterling.plots import distribution, saved

        shown = {"policy": self} | ({"baseline": self.baseline} if self.baseline else {})
        samples = {name: (estimate.returns, estimate.value) for name, estimate in shown.items()}
        title = f"{plural(self.episodes, 'episode')} of {self.problem}"
        measure = self.measure + f" at discount {self.discount:g}" * (self.discount < 1)
        return saved(distribution(samples, title, measure), path)

    def _essentials(self) -> dict[str, object]:
        return {"discount": self.discount}

    def _facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"value": self._describe(self.interval)}
        if self.baseline is not None and self.difference is not None:
            facts["baseline"] = self._describe(self.baseline.interval)
            facts["difference"] = self._describe(self.difference)
        return facts | self.facts

    def __repr__(self) -> str:
        return summary(f"Value of the policy on {self.problem}", self._facts())


@dataclass(eq=False, repr=False, kw_only=True)
class ExactEstimate(Estimate):
    """On a model, `low` and `high` are proven, and `values` holds the value of every state."""

    model: MDP
    values: Floats
    gain: Floats | None
    count_visits: Callable[[], Floats]
    criterion: dict[str, object]
    """The criterion and the discount, as a saved table states them."""

    @property
    def error_bound(self) -> float:
        return self.interval.margin

    @cached_property
    def visits(self) -> Floats:
        """The expected visits to each state from the start, discounted as `value` is.

        For the average reward, the long-run share of time in each.
        """
        return self.count_visits()

    def _describe(self, interval: Interval) -> str:
        scope = "" if self.model.evidence is None else " for the fitted model"
        return f"{figure(interval)} (exact{scope}, to within {rounded_up(interval.margin)})"

    def _essentials(self) -> dict[str, object]:
        return self.criterion | {"error_bound": self.error_bound}

    def _columns(self) -> dict[str, Array]:
        columns = self.model.states.columns(np.arange(len(self.model.states)))
        columns |= self._beside_baseline(
            "value", lambda estimate: np.atleast_2d(estimate.values)[0]
        )
        if self.gain is not None:
            columns |= self._beside_baseline("gain", lambda estimate: estimate.gain)
        return columns | {"visits": self.visits}
