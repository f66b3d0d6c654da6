"""A number with the ends between which the truth lies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sterling.arrays import Floats
from sterling.compiled.arithmetic import EPSILON
from sterling.text import figure

_FEW = 30
"""With fewer samples than this that differ from the rest, Student's interval is not trusted."""


class Interval(float):
    """A number, `value`, with the `low` and `high` between which the truth lies.

    Attributes
    ----------
    value, low, high : float
        The number and its ends. The interval can itself be used as a float.
    margin : float
        How far from `value` the truth can be.
    """

    low: float
    high: float

    def __new__(cls, value: float, low: float = -np.inf, high: float = np.inf) -> "Interval":
        interval = super().__new__(cls, value)
        interval.low, interval.high = float(low), float(high)
        return interval

    @classmethod
    def around(cls, value: float, margin: float) -> "Interval":
        """The interval that reaches `margin` to each side of `value`."""
        interval = cls(value, value - margin, value + margin)
        interval.margin = float(margin)
        return interval

    @classmethod
    def of_mixture(cls, intervals: "Sequence[Interval]", chances: Floats) -> "Interval":
        """The expectation of proven `intervals`, of which one is drawn with these `chances`."""
        values = np.array(intervals, float)
        rounding = EPSILON * len(values) * (chances @ np.nan_to_num(np.abs(values), posinf=0))
        return cls.around(chances @ values, chances @ [one.margin for one in intervals] + rounding)

    @classmethod
    def of_mean(cls, samples: Floats, unseen: float = 0.0) -> "Interval":
        """Student's 95% interval. Where nearly all samples are equal, that is too narrow, so it is
        widened as if the most extreme had come twice more, or one that differs by `unseen`.
        """
        if len(samples) < 2:
            return cls.around(samples[0], np.inf)
        plain = cls._students(samples)
        unusual = (samples != np.median(samples)).sum()
        if unusual >= min(_FEW, len(samples) / 2):
            return plain
        spare = 0.0 if np.ptp(samples) else unseen
        lowered = cls._students(np.append(samples, [samples.min() - spare] * 2))
        raised = cls._students(np.append(samples, [samples.max() + spare] * 2))
        return cls(plain, min(plain.low, lowered.low), max(plain.high, raised.high))

    @classmethod
    def _students(cls, samples: Floats) -> "Interval":
        from scipy.special import stdtrit

        error = samples.std(ddof=1) / np.sqrt(len(samples))
        return cls.around(samples.mean(), stdtrit(len(samples) - 1, 0.975) * error)

    @property
    def value(self) -> float:
        return float(self)

    def described(self) -> str:
        """The value and its ends, as a summary shows them."""
        return f"{figure(self)} (95% interval {figure(self.low)} to {figure(self.high)})"

    @cached_property
    def margin(self) -> float:
        """How far from `value` the truth can be."""
        return max(self.high - self, self - self.low)
