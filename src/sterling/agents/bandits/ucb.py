"""Upper confidence bounds (Auer et al. 2002; Garivier and Cappé 2011; Silver, lecture 9)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, BanditAgent, share
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration

_VARIANTS = ("ucb1", "kl", "bayes")
_UCB1, _KL, _BAYES = range(3)


@dataclass(frozen=True, kw_only=True)
class UCB(BanditAgent):
    """Tries each arm, and then pulls the one whose mean could plausibly be highest."""

    variant: str = setting("ucb1", "ucb1; kl, for rewards from 0 to 1; or bayes.")
    exploration: float | None = setting(None, "c. By default √2; 1 for kl; √(2 ln t) for bayes.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("variant", self.variant, _VARIANTS)
        if self.exploration is not None:
            checks.number("exploration", self.exploration, 0)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "variant", "exploration")

    def build(self, task: Task) -> "UCBRule":
        variant, arms = _VARIANTS.index(self.variant), Arms.of(task)
        c = [math.sqrt(2), 1.0, -1.0][variant] if self.exploration is None else self.exploration
        return UCBRule(arms, variant, float(c), np.full(arms.q.weights.shape, np.inf))


@part
class UCBRule(NamedTuple):
    arms: Arms
    variant: int
    c: float
    widths: Floats
    """1 / √N"""

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        """Q + c √(ln t / N);  the largest q with N · KL(Q, q) ≤ c ln t;  or Q + c σ / √N"""
        arms, cell = self.arms, self.arms.q.cell(state)
        means, widths, scores = arms.q.weights[cell], self.widths[cell], arms.scratch
        log_time = math.log(arms.pulls[cell, len(scores)] + 1)
        if self.variant == _UCB1:
            c = self.c * math.sqrt(log_time) + 1e-300
            for arm in actions:
                scores[arm] = means[arm] + c * widths[arm]
        elif self.variant == _KL:
            for arm in actions:
                scores[arm] = _kl_bound(means[arm], (self.c * log_time + 1e-300) * widths[arm] ** 2)
        else:
            c = (math.sqrt(2 * log_time) if self.c < 0 else self.c) + 1e-300
            for arm in actions:
                untried = widths[arm] == math.inf
                scores[arm] = math.inf if untried else means[arm] + c * arms.uncertainty(cell, arm)
        return arms.best(actions, rng)

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        return share(self.arms.scratch, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        if self.variant == _KL and not 0 <= step.reward <= 1:
            raise SterlingError("KL-UCB needs rewards from 0 to 1. Rescale them, or use bayes.")
        if self.variant == _BAYES:
            self.arms.add_with_spread(step)
        else:
            self.arms.add(step, SAMPLE_MEAN)
        cell = self.arms.q.cell(step.state)
        self.widths[cell, step.action] = 1 / math.sqrt(self.arms.pulls[cell, step.action])


@part
def _kl_bound(mean: float, allowed: float) -> float:
    """Newton's method from above, where the convex KL(mean, q) brings it down without overshoot."""
    if allowed == math.inf:
        return math.inf
    p = min(max(mean, 1e-12), 1 - 1e-9)
    q = min(p + math.sqrt(allowed / 2) + 1e-9, 1 - 1e-12)
    for _ in range(50):
        excess = p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q)) - allowed
        if excess < 1e-10:
            break
        q -= excess * q * (1 - q) / (q - p)
    return q
