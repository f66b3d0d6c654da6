"""The search for the prices that give the lowest upper bound."""

from collections.abc import Sequence

import numpy as np

from sterling.analysis.constrained.master import Mix, Program
from sterling.arrays import Floats
from sterling.solvers.weighted import Column, Response

_MOST_FAILURES = 4
"""After so many rounds in a row that gain little, only the master's prices are tried."""

_MOST_GUESSES = 3
_GROWTH = 4.0
"""While a limit is not met, its price is raised so many times, by this factor. They are ours."""


class DualSearch:
    """For any prices ≥ 0, no policy within the limits beats the Lagrangian's optimum.

    The master's own prices (Kelley 1960) always lead to the best ones, but no faster than
    bisection. In a large model the slacks are almost smooth in the prices, so the secant method is
    tried first.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.ended_on_a_ray = False
        self.upper_bound = np.inf
        self.prices: Floats = np.zeros(len(program.needed))
        """The prices that gave `upper_bound`."""
        self._tried: list[tuple[Floats, Column]] = []
        """The prices at which the Lagrangian is finite, and the policy that is best at each."""
        self._guesses = 0
        self._gap = np.inf
        self._failures = 0
        """For how many rounds in a row the gap has not halved."""

    def record(self, prices: Floats, response: Response) -> None:
        self.ended_on_a_ray = response.column.is_ray
        if self.ended_on_a_ray:
            return
        self._tried.append((prices, response.column))
        bound = response.upper_bound - float(prices @ self.program.needed)
        if bound <= self.upper_bound:
            self.upper_bound, self.prices = bound, prices

    def estimate(self, columns: Sequence[Column]) -> float:
        """What `upper_bound` would be if the columns were exactly optimal at the prices tried."""
        if not self._tried:
            return np.inf
        tried = np.array([prices for prices, _ in self._tried])
        return float(self.program.best_lagrangians(columns, tried).min())

    def raised(self, sizes: Floats) -> Floats | None:
        """Prices at which the limits that the latest policy breaks may be met, or None."""
        if not self._tried or self._guesses == _MOST_GUESSES:
            return None
        self._guesses += 1
        prices, column = self._tried[-1]
        at_par = (np.abs(self.program.aim) @ sizes) / (np.abs(self.program.directions) @ sizes)
        return np.where(
            self.program.slacks(column) < 0, np.maximum(_GROWTH * prices, at_par), prices
        )

    def next_prices(self, mix: Mix, columns: Sequence[Column]) -> Floats:
        """The prices to try next. When all else fails, they are `mix.prices` themselves."""
        gap = self.estimate(columns) - mix.value
        self._failures = 0 if gap < self._gap / 2 else self._failures + 1
        self._gap = gap
        if not self._tried or any(column.is_ray for column in columns):
            return mix.prices
        secant = None if self._failures else self._secant(mix, columns)
        if secant is not None:
            return secant
        # If the mix needs little of all but one column, the best prices are near that one's.
        step = (1 - max(mix.shares.values())) * _GROWTH ** min(1 + self._failures, _MOST_FAILURES)
        if not 0 < step < 1 or self._failures >= _MOST_FAILURES:
            return mix.prices
        tried = np.array([prices for prices, _ in self._tried])
        best = tried[self.program.best_lagrangians(columns, tried).argmin()]
        return best + step * (mix.prices - best)

    def _secant(self, mix: Mix, columns: Sequence[Column]) -> Floats | None:
        """The prices at which the binding limits would be just met, if they are worth trying."""
        binds = mix.prices > 0
        count = int(binds.sum()) + 1
        if count == 1 or len(self._tried) < count:
            return None
        latest = self._tried[-count:]
        slacks = np.array([self.program.slacks(column)[binds] for _, column in latest])
        equations = np.vstack([slacks.T, np.ones(count)])
        try:
            shares = np.linalg.solve(equations, np.eye(count)[-1])
        except np.linalg.LinAlgError:
            return None
        prices = np.maximum(shares @ np.array([tried for tried, _ in latest]), 0.0) * binds
        [at_least] = self.program.best_lagrangians(columns, prices[None])
        return prices if at_least < self.estimate(columns) else None
