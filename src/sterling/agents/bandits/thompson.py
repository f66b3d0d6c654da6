"""Thompson sampling (Thompson 1933; Silver, lecture 9)."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.bandits.arms import Arms, BanditAgent, share
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.loop.task import Task
from sterling.simulators.steps import Transition


@dataclass(frozen=True, kw_only=True)
class ThompsonSampling(BanditAgent):
    """Pulls each arm with the probability that it is the best.

    The posteriors are Beta, from Beta(1, 1), while every reward has been 0 or 1, and else normal.
    """

    def build(self, task: Task) -> "ThompsonRule":
        return ThompsonRule(Arms.of(task))

    def deferred_chance(
        self, rule: "ThompsonRule", state: Any, actions: Integers, action: int
    ) -> Callable[[], float]:
        arms, cell = rule.arms, rule.arms.q.cell(state)
        means, counts = arms.q.weights[cell, actions], arms.pulls[cell, actions]
        variance = arms.squares[0] / max(arms.squares[1], 1) if arms.squares[2] else None
        return functools.partial(_chance_of_best, means, counts, variance, actions == action)


@part
class ThompsonRule(NamedTuple):
    arms: Arms

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        """Draw a mean for each arm from its posterior, and pull the highest."""
        arms, cell = self.arms, self.arms.q.cell(state)
        for arm in actions:
            mean, count = arms.q.weights[cell, arm], arms.pulls[cell, arm]
            if arms.squares[2] == 0:
                arms.scratch[arm] = rng.beta(1 + count * mean, 1 + count * (1 - mean))
            elif count < 2:
                arms.scratch[arm] = math.inf
            else:
                arms.scratch[arm] = mean + arms.uncertainty(cell, arm) * rng.standard_normal()
        return arms.best(actions, rng)

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        """Where no posterior was needed. Otherwise it takes an integral, which is deferred."""
        arms = self.arms
        settled = arms.scratch[action] == math.inf or (arms.squares[2] > 0 and arms.squares[0] == 0)
        return share(arms.scratch, actions, action) if settled else math.nan

    def learn(self, step: Transition, rng: Generator) -> None:
        self.arms.add_with_spread(step)


def _chance_of_best(means: Floats, counts: Floats, variance: float | None, own: Any) -> float:
    """∫ Π F_other dF_own, over a grid that holds quantiles of every arm."""
    from scipy import special

    levels = special.ndtr(np.linspace(-6, 6, 65))[:, None]
    if variance is None:
        shape = 1 + counts * means, 1 + counts * (1 - means)
        below = special.betainc(*shape, np.unique(special.betaincinv(*shape, levels))[:, None])
    else:
        widths = np.sqrt(variance / counts)
        below = special.ndtr(
            (np.unique(means + widths * special.ndtri(levels))[:, None] - means) / widths
        )
    others = below[:, ~own].prod(axis=1)
    return max(float(np.trapezoid(others, below[:, own][:, 0])), 1e-12)
