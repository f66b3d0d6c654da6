"""Elo ratings from a round robin, by the Bradley-Terry model.

A round is two games from one opening, with the seats swapped. Its games are not independent, but
rounds are. `shares[i, j, r]` is player i's share of the points in round r against player j.
"""

import math

import numpy as np

from sterling.arrays import Floats
from sterling.solvers.interval import Interval

_ELO = 400 / math.log(10)
"""Elo points for each unit of log-odds."""

_SHARES = np.linspace(0, 1, 5)
"""What a round can give a player, where a draw is half a win."""

_DRAWS = 4_000
"""With so many, chance moves an interval's end by about 1% of the interval's width."""

_LEAST_SHARE = 1e-9
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-6
_LONGEST_STEP = 0.5
"""In log-odds. Newton's method can overshoot where one player wins nearly everything."""


def elo_ratings(shares: Floats) -> tuple[Floats, Floats]:
    """Each player's rating, and a row for each draw from the ratings' posterior. Their mean is 0.

    The ratings maximize Firth's penalized likelihood, so they are finite even if a player wins
    every game (Kosmidis and Firth 2021). The draws are a Bayesian bootstrap of each pair's rounds,
    which does not assume that the Bradley-Terry model holds.
    """
    strengths, leverages = _firth(shares.mean(axis=2), games=2 * shares.shape[2])
    drawn = _bootstrapped(shares, leverages)
    draws = np.tile(strengths, (len(drawn), 1))
    unsettled = np.arange(len(drawn))
    for _ in range(_MOST_ITERATIONS):
        steps = _newton_step(draws[unsettled], drawn[unsettled])
        draws[unsettled] += steps
        unsettled = unsettled[np.abs(steps).max(axis=1) > _TOLERANCE]
        if not len(unsettled):
            break
    return _ELO * strengths, _ELO * draws


def interval_of(value: float, draws: Floats) -> Interval:
    """An estimate, with the middle 95% of its draws."""
    low, high = np.quantile(draws, [0.025, 0.975])
    return Interval(value, min(low, value), max(high, value))


def mean_share(shares: Floats) -> Interval:
    """The mean of one pair's rounds, with its 95% interval."""
    mean = Interval.of_mean(shares, unseen=max(shares[0], 1 - shares[0]))
    return Interval(mean, max(mean.low, 0), min(mean.high, 1))


def _firth(mean_shares: Floats, games: int) -> tuple[Floats, Floats]:
    """The strengths in log-odds, and each pair's leverage.

    Firth's penalty gives each pair a fraction of a drawn game. That fraction is its leverage.
    """
    strengths = np.zeros(len(mean_shares))
    for _ in range(_MOST_ITERATIONS):
        variances = _variances(strengths)
        inverse = np.linalg.inv(_information(variances))
        own = np.diag(inverse)
        leverages = variances * (own[:, None] + own - 2 * inverse)
        step = _newton_step(strengths, mean_shares, penalty=leverages / games)
        strengths += step
        if np.abs(step).max() <= _TOLERANCE:
            break
    return strengths, leverages


def _bootstrapped(shares: Floats, leverages: Floats) -> Floats:
    """Draws of every pair's mean share, shaped (draws, players, players).

    A pair's prior is half a round won and half a round lost, as Jeffreys's is, times its leverage.
    It allows for results that were not seen, without pulling distant players together.
    """
    rng = np.random.default_rng(0)
    players, _, rounds = shares.shape
    # With a total weight of rounds − 2, the draws' variance is the unbiased estimate.
    weight = max(rounds - 2, rounds / 2) / rounds
    drawn = np.full((_DRAWS, players, players), 0.5)
    for i, j in zip(*np.triu_indices(players, 1), strict=True):
        counts = weight * (shares[i, j, :, None] == _SHARES).sum(axis=0)
        counts[[0, -1]] += leverages[i, j] / 2
        means = rng.dirichlet(counts + _LEAST_SHARE, _DRAWS) @ _SHARES
        drawn[:, i, j] = np.clip(means, _LEAST_SHARE, 1 - _LEAST_SHARE)
        drawn[:, j, i] = 1 - drawn[:, i, j]
    return drawn


def _expected(strengths: Floats) -> Floats:
    """The share that each player is expected to take from each other."""
    return 1 / (1 + np.exp(strengths[..., None, :] - strengths[..., :, None]))


def _variances(strengths: Floats) -> Floats:
    expected = _expected(strengths)
    return expected * (1 - expected)


def _information(variances: Floats) -> Floats:
    """Fisher's information, plus the constant that holds the strengths' mean at 0."""
    players = variances.shape[-1]
    return variances.sum(axis=-1, keepdims=True) * np.eye(players) - variances + 1 / players


def _newton_step(strengths: Floats, mean_shares: Floats, penalty: Floats | float = 0.0) -> Floats:
    """`penalty` is each pair's weight of drawn games, where its real games weigh 1."""
    expected = _expected(strengths)
    gradient = (mean_shares - expected + penalty * (0.5 - expected)).sum(axis=-1, keepdims=True)
    information = _information((1 + penalty) * _variances(strengths))
    step = np.linalg.solve(information, gradient)[..., 0]
    longest = np.abs(step).max(axis=-1, keepdims=True)
    return step / np.maximum(longest / _LONGEST_STEP, 1)
