"""The multi-armed bandit, as users describe one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.formats.summaries import Summarized, Summary
from sterling.spaces import Labels
from sterling.spaces.alignment import axes_of
from sterling.text import listing, plural

MOST_ARMS = 10_000_000

ByArm: TypeAlias = ArrayLike | Mapping[str, float]
"""A number for each arm."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Bandit(Summarized):
    """A multi-armed bandit. Each pull is an episode of one step, and its regret is known.

    Make one with `gaussian`, `bernoulli`, `drifting` or `contextual`. The index of a Series or a
    frame, or the keys of a dict, name the arms.

    Parameters
    ----------
    means : array, dict or Series
        The mean reward of each arm.
    std : float or None
        The standard deviation of a reward about its mean. None stands for rewards of 0 or 1.
    name : str
        What summaries call it.
    spread : float
        Each run adds a normal draw with this standard deviation to each mean.
    drift : float
        After each pull, every mean takes a normal step with this standard deviation.
    weights : array or frame, optional
        For a contextual bandit, a row for each arm and a column for each feature.
    arms : Labels, optional
        The arms' labels. By default they are those of `means` or `weights`, or count from 0.
    features : Labels, optional
        The names of a context's numbers. By default they are the columns of `weights`.

    Examples
    --------
    >>> bandit = sl.Bandit.bernoulli({"old": 0.4, "new": 0.6})
    >>> list(bandit.arms)
    ['old', 'new']
    """

    means: Floats
    std: float | None
    name: str
    spread: float
    drift: float
    weights: Floats | None
    arms: Labels | None
    features: Labels | None

    def __init__(
        self,
        means: ByArm,
        std: float | None,
        name: str,
        spread: float = 0.0,
        drift: float = 0.0,
        weights: ArrayLike | None = None,
        arms: Labels | None = None,
        features: Labels | None = None,
    ) -> None:
        own_means = _checked_means("means", means)
        if axes := axes_of("means", means):
            [arms] = axes
        if weights is not None:
            if axes := axes_of("weights", weights):
                arms, features = axes
            weights = _checked_weights(weights)
        vars(self).update(
            means=own_means,
            std=std,
            name=name,
            spread=spread,
            drift=drift,
            weights=weights,
            arms=arms,
            features=features,
        )

    @classmethod
    def gaussian(cls, means: ByArm, std: float = 1.0) -> "Bandit":
        """A bandit whose rewards are normal.

        Parameters
        ----------
        means : array, dict or Series
            The mean reward of each arm.
        std : float
            The standard deviation of every reward.

        Returns
        -------
        Bandit

        Examples
        --------
        >>> sl.Bandit.gaussian([0.0, 0.5]).lower_bound
        4.0
        """
        return cls(means, checks.number("std", std, 0), "a Gaussian bandit")

    @classmethod
    def bernoulli(cls, probabilities: ByArm) -> "Bandit":
        """A bandit whose rewards are 0 or 1.

        Parameters
        ----------
        probabilities : array, dict or Series
            The probability that each arm pays 1.

        Returns
        -------
        Bandit

        Examples
        --------
        >>> sl.Bandit.bernoulli([0.4, 0.6]).means.tolist()
        [0.4, 0.6]
        """
        for probability in _checked_means("probabilities", probabilities).tolist():
            checks.number("Each of probabilities", probability, 0, 1)
        return cls(probabilities, None, "a Bernoulli bandit")

    @classmethod
    def drifting(cls, means: ByArm, drift: float = 0.01, std: float = 1.0) -> "Bandit":
        """A nonstationary Gaussian bandit, whose means take a random walk.

        Parameters
        ----------
        means : array, dict or Series
            The mean reward of each arm at the start.
        drift : float
            After each pull, every mean takes a normal step with this standard deviation.
        std : float
            The standard deviation of every reward.

        Returns
        -------
        Bandit

        Examples
        --------
        >>> sl.Bandit.drifting(np.zeros(10), drift=0.1).drift
        0.1
        """
        std = checks.number("std", std, 0)
        return cls(means, std, "a drifting bandit", drift=checks.number("drift", drift, 0))

    @classmethod
    def contextual(cls, weights: ArrayLike, std: float = 1.0) -> "Bandit":
        """A linear bandit. Each context x is standard normal, and arm a pays weights[a] · x.

        Parameters
        ----------
        weights : array or frame
            A row for each arm, and a column for each feature.
        std : float
            The standard deviation of the noise that is added to every reward.

        Returns
        -------
        Bandit

        Examples
        --------
        >>> sl.Bandit.contextual([[1, 0], [0, 1], [-1, -1]]).weights.shape
        (3, 2)
        """
        means = np.zeros(len(_checked_weights(weights)))
        return cls(means, checks.number("std", std, 0), "a contextual bandit", weights=weights)

    @property
    def lower_bound(self) -> float | None:
        """Lai and Robbins's C = Σ gap / KL: in the long run, regret grows at least as C ln t.

        It is None where the means are not fixed.
        """
        from scipy.special import rel_entr

        if self.spread or self.drift or self.weights is not None:
            return None
        best = self.means.max()
        worse = self.means[self.means < best]
        gaps = best - worse
        if self.std is not None:
            return float((2 * self.std**2 / gaps).sum())
        divergences = rel_entr(worse, best) + rel_entr(1 - worse, 1 - best)
        return float((gaps / divergences).sum())

    def _summary(self) -> Summary:
        fixed = not self.spread and self.weights is None
        facts = {
            "arms": self.arms and listing(self.arms, 10),
            "context": self.features and listing(self.features, 10),
            "means": listing(self.means.tolist(), 10) if fixed else "drawn",
            "std": self.std,
            "drift": self.drift or None,
        }
        return Summary(f"Bandit: {self.name} with {plural(len(self.means), 'arm')}", facts)


def _checked_means(name: str, given: ByArm) -> Floats:
    numbers = list(given.values()) if isinstance(given, Mapping) else given
    means = np.array(checks.finite(name, numbers))
    if means.ndim != 1 or not 0 < len(means) <= MOST_ARMS:
        raise SterlingError(f"{name} must be a list with a number for each arm.")
    return means


def _checked_weights(given: ArrayLike) -> Floats:
    weights = np.array(checks.finite("weights", given), order="C")
    if weights.ndim != 2 or not weights.size:
        raise SterlingError("weights must have a row for each arm, and a column for each feature.")
    return weights
