"""A log made ready for off-policy evaluation: its returns, their range, and its sampling units."""

import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.models.log import Log

_FEWEST_EPISODES = 30
"""Ours. With fewer, the bootstrap resamples steps instead of episodes."""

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

    def __init__(self, log: Log, discount: float, return_range: ArrayLike | None = None) -> None:
        self.log = log.followed()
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
            episode = self.log.episode
            steps_left = self.last_rows[episode] + 1.0 - np.arange(len(returns))
            returns = returns / np.where(self.truncated[episode], 1 - self.discount**steps_left, 1)
        low = float(returns.min())
        high = float(returns.max())
        if low == high:
            return _RANGES_OF_CONSTANT_RETURNS.get(low, (low, high))
        return low, high

    def with_log(self, log: Log) -> "LoggedData":
        """The same, for a log that differs only in its actions."""
        other = copy.copy(self)
        other.log = log
        other.rows = log.rows
        return other

    @cached_property
    def step(self) -> Integers:
        """Each row's step within its episode."""
        return np.arange(len(self.log)) - self.first_rows[self.log.episode]

    @cached_property
    def typical_return(self) -> float:
        """The best guess of what follows a decision that the log does not show."""
        return float(np.clip(self.returns_to_go.mean(), self.low, self.high))

    def odd_rows(self) -> Flags:
        """The rows of the odd episodes. They and the rest are the two folds of cross-fitting."""
        return (self.log.episode & 1).astype(bool)

    def cross_fitted(
        self, by_odd: tuple[Floats, Floats], by_even: tuple[Floats, Floats]
    ) -> tuple[Floats, Floats]:
        """Each episode's v(S₀) and each row's δ, from the fit to the fold that it is not in."""
        is_odd = self.odd_rows()
        start_values = np.where(is_odd[self.first_rows], by_even[0], by_odd[0])
        return start_values, np.where(is_odd, by_even[1], by_odd[1])

    def influence(self, of_episodes: Floats, of_rows: Floats | None = None) -> Floats:
        """The influence of each sampling unit on an estimate, from that of episodes and of rows.

        With few episodes the units are steps, which is sound because TD errors are uncorrelated.
        """
        if self.episodes < _FEWEST_EPISODES:
            influence = np.zeros(len(self.log)) if of_rows is None else of_rows.copy()
            influence[self.first_rows] += of_episodes
            return influence
        if of_rows is None:
            return of_episodes
        return of_episodes + np.add.reduceat(of_rows, self.first_rows)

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
