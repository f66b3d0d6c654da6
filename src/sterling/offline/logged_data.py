"""A log made ready for estimating: its returns, their range, and the units that are resampled."""

import copy
import functools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.models.log import Log

_FEWEST_EPISODES = 30
_BLOCKS, _RESAMPLES = 512, 1_000


@kernel
def _returns(offsets: Integers, reward: Floats, discount: float, out: Floats) -> None:
    for episode in range(len(offsets) - 1):
        G = 0.0
        for row in range(np.int64(offsets[episode + 1]) - 1, np.int64(offsets[episode]) - 1, -1):
            G = out[row] = reward[row] + discount * G


class Evidence:
    """Returns are rewards here. `low` and `high` bound what the rest of an episode can return."""

    def __init__(self, log: Log, discount: float, return_range: Any = None) -> None:
        self.log, self.discount = log.followed(), discount
        self.rows, self.count = self.log.rows, self.log.episodes
        if discount == 1 and not self.rows.terminated.any():
            raise SterlingError(
                f"No episode of {log.name} ends for good, so its returns have no total. Give a "
                "discount below 1 or, if the episodes are whole, read it with ends='terminated'."
            )
        self.firsts, self.lasts = self.log.offsets[:-1], self.log.offsets[1:] - 1
        self.cut = ~self.rows.terminated[self.lasts]
        self.to_go = np.empty(len(self.log))
        _returns(self.log.offsets, np.ascontiguousarray(self.rows.reward), discount, self.to_go)
        self.is_bounded = return_range is not None
        self.low, self.high = self._given(return_range) if self.is_bounded else self._observed()

    def _given(self, return_range: Any) -> tuple[float, float]:
        ends = checks.floats("return_range", return_range)
        if ends.shape != (2,) or not -np.inf < ends[0] <= ends[1] < np.inf:
            raise SterlingError(
                f"return_range must be a finite (least, most), not {return_range!r}."
            )
        low, high = sorted(self.log.sign * ends)
        whole = self.to_go[self.firsts][~self.cut]
        for G in whole[(whole < low - 1e-9 * abs(low)) | (whole > high + 1e-9 * abs(high))][:1]:
            raise SterlingError(f"An episode returned {self.log.sign * G:g}, outside return_range.")
        if self.log.is_bandit:
            return low, high
        seen = self._observed()
        return min(low, seen[0]), max(high, seen[1])

    def _observed(self) -> tuple[float, float]:
        """What was cut off is taken to go on as it ended. A 0 could have been ±1, and a ±1 a 0."""
        returns = self.to_go
        if self.discount < 1 and self.cut.any():
            left = (self.lasts[self.episode] + 1.0 - np.arange(len(returns))) * self.cut[
                self.episode
            ]
            returns = returns / np.where(left > 0, 1 - self.discount**left, 1)
        low, high = float(returns.min()), float(returns.max())
        if low == high:
            return {0.0: (-1.0, 1.0), 1.0: (0.0, 1.0), -1.0: (-1.0, 0.0)}.get(low, (low, high))
        return low, high

    def of(self, log: Log) -> "Evidence":
        """The same, for a log that differs only in its actions."""
        other = copy.copy(self)
        other.log, other.rows = log, log.rows
        return other

    @property
    def episode(self) -> Integers:
        return self.log.episode

    @cached_property
    def step(self) -> Integers:
        return np.arange(len(self.log)) - self.firsts[self.episode]

    @cached_property
    def typical(self) -> float:
        return float(np.clip(self.to_go.mean(), self.low, self.high))

    @property
    def by_steps(self) -> bool:
        """With few episodes, a model's errors are told step by step, as they are uncorrelated."""
        return self.count < _FEWEST_EPISODES

    def terms(self, of_episodes: Floats, of_rows: Floats | None = None) -> Floats:
        """Each unit's share in an estimate's error."""
        if self.by_steps:
            terms = np.zeros(len(self.log)) if of_rows is None else of_rows.copy()
            terms[self.firsts] += of_episodes
            return terms
        return of_episodes + (0 if of_rows is None else np.add.reduceat(of_rows, self.firsts))

    def jump(self, rarity: Any) -> Any:
        """How much of the whole range one unseen step may cover, where it would be this rare.

        The many steps of a long episode share the range, as a larger log soon shows.
        """
        return 1.0 if self._one_step_decides else np.sqrt(rarity)

    @cached_property
    def _one_step_decides(self) -> bool:
        return self.log.is_bandit or not np.ptp(self.to_go)

    def unknown(self, share: float) -> tuple[float, float]:
        """The range for decisions that the log does not support. One return is no range."""
        blind = share > 0 and self.low == self.high and not self.is_bounded
        return (-np.inf, np.inf) if blind else (self.low, self.high)


class End(NamedTuple):
    """One end of an estimate, before its sampling error, which is about the sum of `terms`.

    `doubt` is more variance, for outcomes that are too rare to have been seen.
    """

    center: float
    terms: Floats
    doubt: float
    units: int

    def less(self, other: "End") -> "End":
        doubt, units = self.doubt + other.doubt, min(self.units, other.units)
        return End(self.center - other.center, self.terms - other.terms, doubt, units)

    def standard_error(self) -> float:
        return float(np.sqrt(self.terms @ self.terms * self.units / max(self.units - 1, 1)))

    def reach(self, side: int, seed: int) -> float:
        """The 95% limit on one side, by the studentized bootstrap, but no nearer than Student's."""
        from scipy.special import stdtrit

        if self.units < 2 or not np.isfinite(self.center):
            return side * np.inf
        student, blocks = stdtrit(self.units - 1, 0.975), self.terms
        if len(blocks) > _BLOCKS:
            blocks = 1.0 * np.bincount(_scattered(len(blocks), seed), blocks, _BLOCKS)
        draws = _draws(len(blocks), seed)
        sums = draws @ (blocks := blocks - blocks.mean())
        spreads = np.sqrt(np.maximum(draws @ blocks**2 - sums**2 / len(blocks), 1e-300))
        factor = np.clip(np.quantile(-side * sums / spreads, 0.975), student, 2 * student)
        return self.center + side * float(
            np.hypot(factor * self.standard_error(), 1.96 * self.doubt**0.5)
        )


@functools.lru_cache(2)
def _scattered(count: int, seed: int) -> Integers:
    return np.random.default_rng(seed).integers(_BLOCKS, size=count, dtype=np.int16)


@functools.lru_cache(4)
def _draws(count: int, seed: int) -> Floats:
    even = np.full(count, 1 / count)
    return 1.0 * np.random.default_rng(seed).multinomial(count, even, _RESAMPLES)


class OffPolicyEstimate(NamedTuple):
    """What one estimator makes of one policy."""

    method: str
    value: float
    low: End
    high: End
    effective_size: float
    unsupported: float

    def limits(self, seed: int = 0) -> tuple[float, float]:
        """The 95% interval. `seed` is that of the bootstrap."""
        return min(self.low.reach(-1, seed), self.value), max(self.high.reach(1, seed), self.value)

    def less(self, other: "OffPolicyEstimate") -> "OffPolicyEstimate":
        ends = self.low.less(other.high), self.high.less(other.low)
        return self._replace(value=self.value - other.value, low=ends[0], high=ends[1])
