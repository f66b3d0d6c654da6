"""A log made ready for off-policy evaluation: its returns, their range, and its clusters."""

import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats, Integers, members, owners
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.dropouts import with_every_start

CERTAIN = 0.999
"""Logged probabilities that add up to this leave nothing but rounding for other actions."""

_BATCHES = 25
"""Ours. The clusters of a log of one episode are so many runs of steps: the batch means method."""

_RANGES_OF_CONSTANT_RETURNS = {0.0: (-1.0, 1.0), 1.0: (0.0, 1.0), -1.0: (-1.0, 0.0)}
"""Where all returns are equal: a 0 could have been ±1, and a ±1 could have been 0."""


@kernel
def _returns_to_go(offsets: Integers, reward: Floats, discount: float, out: Floats) -> None:
    for episode in range(len(offsets) - 1):
        first = np.int64(offsets[episode])
        last = np.int64(offsets[episode + 1]) - 1
        G = 0.0
        for row in range(last, first - 1, -1):
            G = reward[row] + discount * G
            out[row] = G


class LoggedData:
    """Costs are negative rewards here. `low` and `high` bound the return from any step on."""

    lags = 0
    """How many earlier actions the states have been extended by."""

    def __init__(
        self, log: Log, discount: float, return_range: ArrayLike | None = None, seed: int = 0
    ) -> None:
        self.seed = seed
        self.log = with_every_start(log, seed).followed()
        self.discount = discount
        self.rows = self.log.rows
        self.episodes = self.log.episodes
        if discount == 1 and not self.rows.terminated.any():
            raise SterlingError(
                f"No episode of {log.name} ends for good, so its returns have no total. Give a "
                "discount below 1 or, if the episodes are whole, read it with ends='terminated'."
            )
        self.first_rows = self.log.offsets[:-1]
        self.last_rows = self.log.offsets[1:] - 1
        self.truncated = ~self.rows.terminated[self.last_rows]
        """For each episode, whether it was cut off."""
        self.returns_to_go = np.empty(len(self.log))
        rewards = np.ascontiguousarray(self.rows.reward)
        _returns_to_go(self.log.offsets, rewards, discount, self.returns_to_go)
        self.has_given_range = return_range is not None
        if return_range is None:
            self.low, self.high = self._observed_range()
        else:
            self.low, self.high = self._given_range(return_range)

    def _given_range(self, return_range: ArrayLike) -> tuple[float, float]:
        ends = checks.floats("return_range", return_range)
        if ends.shape != (2,) or not -np.inf < ends[0] <= ends[1] < np.inf:
            raise SterlingError(
                f"return_range must be a finite (least, most), not {return_range!r}."
            )
        low, high = sorted(self.log.sign * ends)
        returns = self.returns_to_go[self.first_rows][~self.truncated]
        is_outside = (returns < low - 1e-9 * abs(low)) | (returns > high + 1e-9 * abs(high))
        if is_outside.any():
            shown = self.log.sign * returns[is_outside][0]
            raise SterlingError(f"An episode returned {shown:g}, outside return_range.")
        if self.log.is_bandit:
            return low, high
        seen_low, seen_high = self._observed_range()
        return min(low, seen_low), max(high, seen_high)

    def _observed_range(self) -> tuple[float, float]:
        """An episode that was cut off is taken to go on as it ended."""
        returns = self.returns_to_go
        if self.discount < 1 and self.truncated.any():
            rows, offsets = members(self.log.offsets, np.flatnonzero(self.truncated))
            steps_left = self.last_rows[self.truncated][owners(offsets)] + 1.0 - rows
            returns = returns.copy()
            returns[rows] /= 1 - self.discount**steps_left
        low = float(returns.min())
        high = float(returns.max())
        if high - low <= 1e-9 * abs(high):
            return _RANGES_OF_CONSTANT_RETURNS.get(low, (low, low))
        return low, high

    def possible_range(self) -> tuple[float, float]:
        """What any run of the rewards that were seen can add up to."""
        if self.discount == 1:
            return -np.inf, np.inf
        least = min(float(self.rows.reward.min()), 0.0)
        most = max(float(self.rows.reward.max()), 0.0)
        return least / (1 - self.discount), most / (1 - self.discount)

    def with_log(self, log: Log, lags: int | None = None) -> "LoggedData":
        """The same, for a log that differs only in its states or its actions."""
        other = copy.copy(self)
        other.log = log
        other.rows = log.rows
        other.lags = self.lags if lags is None else lags
        return other

    @cached_property
    def step(self) -> Integers:
        """Each row's step within its episode."""
        step = np.arange(len(self.log))
        step -= self.first_rows.repeat(self.log.lengths)
        return step

    @cached_property
    def typical_return(self) -> float:
        """The best guess of what follows a decision that the log does not show."""
        return float(np.clip(self.returns_to_go.mean(), self.low, self.high))

    def folds(self, count: int) -> Integers:
        """Each row's fold for cross-fitting. The rows of one cluster stay together."""
        shuffled = np.random.default_rng(self.seed).permutation(len(self.cluster_starts))
        return (shuffled % count).astype(np.int8)[self.cluster]

    @cached_property
    def cluster(self) -> Integers:
        """Each row's."""
        if self.episodes > 1:
            return self.log.episode
        return owners(np.append(self.cluster_starts, len(self.log)))

    @cached_property
    def cluster_starts(self) -> Integers:
        """The first row of each cluster."""
        if self.episodes > 1:
            return self.first_rows
        return np.unique(np.arange(_BATCHES) * len(self.log) // _BATCHES)

    def by_cluster(self, of_episodes: Floats, of_rows: Floats | None = None) -> Floats:
        """The influence of each cluster on an estimate, from that of episodes and of rows."""
        influence = np.zeros(len(self.cluster_starts))
        influence[: self.episodes] = of_episodes
        if of_rows is not None:
            influence += np.add.reduceat(of_rows, self.cluster_starts)
        return influence

    def effective_clusters(self, row_weights: Floats) -> float:
        """Kish's effective number of clusters, for an estimate that weights the rows so."""
        if self.log.is_bandit:
            return self.episodes
        weights = np.add.reduceat(np.abs(row_weights), self.cluster_starts)
        if not weights.any():
            return len(weights)
        return max(float(weights.sum() ** 2 / (weights @ weights)), min(len(weights), 2))

    def unseen_share(self, rarity: Floats | float) -> Floats | float:
        """How much of the returns' range one unseen step may cover, where it would be this rare.

        The many steps of a long episode share the range, as a larger log soon shows.
        """
        return 1.0 if self._one_step_decides else np.sqrt(rarity)

    @cached_property
    def _one_step_decides(self) -> bool:
        return self.log.is_bandit or not np.ptp(self.returns_to_go)

    def unsupported_range(self, share: float) -> tuple[float, float]:
        """What may follow a `share` of unsupported decisions. One return alone gives no range."""
        if share > 0 and self.low == self.high and not self.has_given_range:
            return -np.inf, np.inf
        return self.low, self.high
