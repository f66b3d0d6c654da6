"""Bandits: each pull is an episode of one step, and its regret is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import INDEX, Array, Flags, Floats, Integers, latest
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.spaces import Labels, Space, space_of
from sterling.spaces.alignment import axes_of
from sterling.spaces.storage import describe, restore
from sterling.text import listing, plural, summary

_GAPS_KEPT = 2**16
MOST_ARMS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Bandit:
    """Make one with `gaussian`, `bernoulli`, `drifting` or `contextual`.

    The index of a Series or a frame, or the keys of a dict, name the arms.
    """

    means: Floats
    std: float | None
    """Of a reward about its mean. None stands for rewards of 0 or 1."""
    name: str
    spread: float = 0.0
    """Each run adds a normal draw of this size to each mean."""
    drift: float = 0.0
    weights: Floats | None = None
    arms: Labels | None = None
    """Their labels, unless they count from 0."""
    features: Labels | None = None
    """The names of a context's numbers in their order, if `weights` had any."""

    def __post_init__(self) -> None:
        """It keeps arrays of its own, and takes the labels of any that have them."""
        means, arms, features = _means("means", self.means), self.arms, self.features
        [arms] = axes_of("means", self.means) or [arms]
        if self.weights is not None:
            arms, features = axes_of("weights", self.weights) or (arms, features)
            vars(self).update(weights=_weights(self.weights))
        vars(self).update(means=means, arms=arms, features=features)

    @classmethod
    def gaussian(cls, means: Any, std: float = 1.0) -> "Bandit":
        return cls(means, checks.number("std", std, 0), "a Gaussian bandit")

    @classmethod
    def bernoulli(cls, probabilities: Any) -> "Bandit":
        for chance in _means("probabilities", probabilities).tolist():
            checks.number("Each of probabilities", chance, 0, 1)
        return cls(probabilities, None, "a Bernoulli bandit")

    @classmethod
    def drifting(cls, means: Any, drift: float = 0.01, std: float = 1.0) -> "Bandit":
        """After each pull, every mean takes a normal step of size `drift`."""
        numbers = checks.number("std", std, 0), "a drifting bandit", 0.0
        return cls(means, *numbers, checks.number("drift", drift, 0))

    @classmethod
    def contextual(cls, weights: Any, std: float = 1.0) -> "Bandit":
        """Each context x is standard normal, and arm a pays weights[a] · x on average."""
        means, std = np.zeros(len(_weights(weights))), checks.number("std", std, 0)
        return cls(means, std, "a contextual bandit", weights=weights)

    @property
    def lower_bound(self) -> float | None:
        """Lai and Robbins's C = Σ gap / KL: in the long run, regret grows at least as C ln t.

        None where the means are not fixed.
        """
        from scipy.special import rel_entr

        if self.spread or self.drift or self.weights is not None:
            return None
        best = self.means.max()
        worse = self.means[self.means < best]
        if self.std is not None:
            return float((2 * self.std**2 / (best - worse)).sum())
        return float(
            ((best - worse) / (rel_entr(worse, best) + rel_entr(1 - worse, 1 - best))).sum()
        )

    def __repr__(self) -> str:
        fixed = not self.spread and self.weights is None
        facts = {
            "arms": self.arms and listing(self.arms, 10),
            "context": self.features and listing(self.features, 10),
            "means": listing(self.means.tolist(), 10) if fixed else "drawn",
            "std": self.std,
            "drift": self.drift or None,
        }
        return summary(f"Bandit: {self.name} with {plural(len(self.means), 'arm')}", facts)


def _means(name: str, given: Any) -> Floats:
    numbers = list(given.values()) if isinstance(given, Mapping) else given
    means = np.array(checks.finite(name, numbers))
    if means.ndim != 1 or not 0 < len(means) <= MOST_ARMS:
        raise SterlingError(f"{name} must be a list with a number for each arm.")
    return means


def _weights(given: object) -> Floats:
    weights = np.array(checks.finite("weights", given), order="C")
    if weights.ndim != 2 or not weights.size:
        raise SterlingError("weights must have a row for each arm, and a column for each feature.")
    return weights


@part
def _set_context(weights: Floats, means: Floats, states: Array, row: int, rng: Generator) -> None:
    if states.ndim == 2:
        for i in range(states.shape[1]):
            states[row, i] = rng.standard_normal()
        for arm in range(len(means)):
            means[arm] = 0
            for i in range(states.shape[1]):
                means[arm] += weights[arm, i] * states[row, i]


@part
class BanditSimulator(NamedTuple):
    std: float
    """Negative for rewards of 0 or 1."""
    drift: float
    weights: Floats
    means: Floats
    best: Floats
    pulls: Integers
    gaps: Floats

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        _set_context(self.weights, self.means, steps.next_state, row, rng)
        if self.drift or len(self.weights):
            self.best[0] = -np.inf
            for mean in self.means:
                self.best[0] = max(self.best[0], mean)
        return True

    def step(self, steps: Steps, rng: Generator) -> bool:
        if not 0 <= steps.action[0] < len(self.means):
            return False
        mean = self.means[steps.action[0]]
        if self.std < 0:
            steps.reward[0] = rng.random() < mean
        else:
            steps.reward[0] = mean + self.std * rng.standard_normal()
        steps.terminated[0] = steps.last[0] = True
        self.gaps[self.pulls[0] & (_GAPS_KEPT - 1)] = self.best[0] - mean
        self.pulls[0] += 1
        for arm in range(len(self.means) if self.drift else 0):
            self.means[arm] += self.drift * rng.standard_normal()
        return True


class BanditSource(Source):
    simulator: BanditSimulator

    bandit: Bandit

    def __init__(self, bandit: Bandit) -> None:
        super().__init__()
        self.bandit, self.name, self.discount = bandit, bandit.name, SIMULATOR_DISCOUNT
        self.states = _contexts(bandit)
        self.actions = bandit.arms or Labels(range(len(bandit.means)))
        self.steps = Steps.of(self.states, self.actions, np.arange(len(bandit.means), dtype=INDEX))
        self.steps.next_span[:, 1] = len(bandit.means)
        self.simulator = BanditSimulator(
            std=-1.0 if bandit.std is None else bandit.std,
            drift=bandit.drift,
            weights=np.zeros((0, 0)) if bandit.weights is None else bandit.weights,
            means=bandit.means.copy(),
            best=np.zeros(1),
            pulls=np.zeros(1, np.int64),
            gaps=np.empty(_GAPS_KEPT),
        )

    def another(self, rows: int = 1) -> "BanditSource | None":
        """Means that are drawn, or that drift, would differ in another."""
        same = rows == 1 and not (self.bandit.spread or self.bandit.drift)
        return BanditSource(self.bandit) if same else None

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        means = self.simulator.means
        if self.bandit.spread:
            means[:] = self.rng.normal(self.bandit.means, self.bandit.spread)
        self.simulator.best[0] = means.max()

    def latest_gaps(self, count: int) -> Floats:
        return latest(self.simulator.gaps, int(self.simulator.pulls[0]), count)

    def available(self) -> Flags:
        return np.ones((1, len(self.bandit.means)), bool)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        spaces = {"states": describe(self.states), "actions": describe(self.actions)}
        # The arms are saved as the actions.
        fields = {n: v for n, v in vars(self.bandit).items() if n not in ("arms", "features")}
        header = {"kind": "bandit", "name": self.name, "bandit": fields, **spaces}
        return header, {"means": self.simulator.means}

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if header["kind"] == "bandit" and (self.bandit.spread or self.bandit.drift):
            self.simulator.means[:], self.simulator.best[0] = arrays["means"], arrays["means"].max()
        return False

    @classmethod
    def unpack(cls, header: dict[str, Any]) -> "BanditSource":
        return cls(Bandit(**header["bandit"], arms=restore(header["actions"])))


def _contexts(bandit: Bandit) -> Space:
    if bandit.weights is None:
        return Labels(range(1))
    from gymnasium.spaces import Box

    return space_of(Box(-np.inf, np.inf, bandit.weights.shape[1:], np.float64), "contexts")
