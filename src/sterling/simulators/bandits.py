"""A bandit as a simulator: each pull is an episode of one step, and its regret is known."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, latest
from sterling.compiled import part
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.simulators.bandit_problem import Bandit
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.spaces import Labels, Space, space_of
from sterling.spaces.storage import restore

_GAPS_KEPT = 2**16
"""The size of the ring of gaps. It is a power of two, and holds more than one chunk's episodes."""

_BERNOULLI = -1.0
"""In place of a standard deviation, it stands for rewards of 0 or 1."""


@part
def _draw_context(weights: Floats, means: Floats, states: Array, row: int, rng: Generator) -> None:
    """Draw a context, and set each arm's mean for it. A bandit with one state has none."""
    if states.ndim == 2:
        for i in range(states.shape[1]):
            states[row, i] = rng.standard_normal()
        for arm in range(len(means)):
            means[arm] = 0
            for i in range(states.shape[1]):
                means[arm] += weights[arm, i] * states[row, i]


@part
class BanditStepper(NamedTuple):
    std: float
    """Negative for rewards of 0 or 1."""
    drift: float
    weights: Floats
    means: Floats
    best: Floats
    """The largest of the means, as its only item. It is NaN until the next episode finds it."""
    pulls: Integers
    gaps: Floats
    """For each of the latest pulls, how far its mean was below the best."""

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        _draw_context(self.weights, self.means, steps.next_state, row, rng)
        if self.drift or len(self.weights) or math.isnan(self.best[0]):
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
        if self.drift:
            for arm in range(len(self.means)):
                self.means[arm] += self.drift * rng.standard_normal()
        return True


class BanditSource(Source):
    simulator: BanditStepper
    bandit: Bandit

    def __init__(self, bandit: Bandit) -> None:
        super().__init__()
        self.bandit = bandit
        self.name = bandit.name
        self.discount = SIMULATOR_DISCOUNT
        self.states = _contexts(bandit)
        self.actions = bandit.arms or Labels(range(len(bandit.means)))
        self.steps = Steps.of(self.states, self.actions, np.arange(len(bandit.means), dtype=INDEX))
        self.steps.next_span[:, 1] = len(bandit.means)
        self.simulator = BanditStepper(
            std=_BERNOULLI if bandit.std is None else bandit.std,
            drift=bandit.drift,
            weights=np.zeros((0, 0)) if bandit.weights is None else bandit.weights,
            means=bandit.means.copy(),
            best=np.full(1, np.nan),
            pulls=np.zeros(1, np.int64),
            gaps=np.empty(_GAPS_KEPT),
        )

    def another(self, rows: int = 1) -> "BanditSource | None":
        """Means that are drawn, or that drift, would differ in another."""
        same = rows == 1 and not (self.bandit.spread or self.bandit.drift)
        return BanditSource(self.bandit) if same else None

    def draw_problem(self) -> None:
        if self.bandit.spread:
            means = self.simulator.means
            self.rng.standard_normal(out=means)
            means *= self.bandit.spread
            means += self.bandit.means
            self.simulator.best[0] = np.nan

    def drawn_arrays(self) -> list[Array]:
        return [self.simulator.means] if self.bandit.spread else []

    def latest_gaps(self, count: int) -> Floats:
        return latest(self.simulator.gaps, int(self.simulator.pulls[0]), count)

    def available(self) -> Flags:
        return np.ones((1, len(self.bandit.means)), bool)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        bandit = self.bandit
        # The arms are saved as the actions.
        fields = {
            "means": bandit.means,
            "std": bandit.std,
            "name": bandit.name,
            "spread": bandit.spread,
            "drift": bandit.drift,
            "weights": bandit.weights,
        }
        return self.header("bandit", bandit=fields), {"means": self.simulator.means}

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if header["kind"] == "bandit" and (self.bandit.spread or self.bandit.drift):
            self.simulator.means[:] = arrays["means"]
            self.simulator.best[0] = np.nan
        return False

    @classmethod
    def unpack(cls, header: dict[str, Any]) -> "BanditSource":
        return cls(Bandit(**header["bandit"], arms=restore(header["actions"])))


def _contexts(bandit: Bandit) -> Space:
    if bandit.weights is None:
        return Labels(range(1))
    from gymnasium.spaces import Box

    return space_of(Box(-np.inf, np.inf, bandit.weights.shape[1:], np.float64), "contexts")
