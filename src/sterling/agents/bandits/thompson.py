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
from sterling.simulators.steps import Transition
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class ThompsonSampling(BanditAgent):
    """Pulls each arm with the probability that it is the best.

    The posteriors are Beta, from Beta(1, 1), while every reward is 0 or 1, and else Student's.
    """

    def build(self, task: Task) -> "ThompsonRule":
        return ThompsonRule(Arms.of(task))

    def deferred_chance(
        self, rule: "ThompsonRule", state: Any, actions: Integers, action: int
    ) -> Callable[[], float]:
        arms, cell = rule.arms, rule.arms.q.cell(state)
        means, counts = arms.q.weights[cell, actions], arms.pulls[cell, actions]
        widths = (
            np.array([arms.uncertainty(cell, arm) for arm in actions]) if arms.seen[2] else None
        )
        return functools.partial(_chance_of_best, means, counts, widths, actions == action)


@part
class ThompsonRule(NamedTuple):
    arms: Arms

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        """Draw a mean for each arm from its posterior, and pull the highest."""
        arms, cell = self.arms, self.arms.q.cell(state)
        for arm in actions:
            mean, count = arms.q.weights[cell, arm], arms.pulls[cell, arm]
            if arms.seen[2] == 0:
                arms.scratch[arm] = rng.beta(1 + count * mean, 1 + count * (1 - mean))
            elif count == 0:
                arms.scratch[arm] = math.inf
            else:
                arms.scratch[arm] = mean + arms.uncertainty(cell, arm) * rng.standard_t(count + 1)
        return arms.best(actions, rng)

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        """Where no posterior was needed. Otherwise it takes an integral, which is deferred."""
        arms = self.arms
        settled = arms.scratch[action] == math.inf or (
            arms.seen[2] > 0 and arms.seen[0] == arms.seen[1]
        )
        return share(arms.scratch, actions, action) if settled else math.nan

    def learn(self, step: Transition, rng: Generator) -> None:
        self.arms.add_with_spread(step)


def _chance_of_best(means: Floats, counts: Floats, widths: Floats | None, own: Any) -> float:
    """∫ Π F_other dF_own, over quantiles of this arm and of its strongest rivals."""
    from scipy import special

    levels = special.ndtr(np.linspace(-6, 6, 97))[:, None]
    near = np.append(np.argsort(-means)[:4], own.argmax())
    if widths is None:
        a, b = 1 + counts * means, 1 + counts * (1 - means)
        grid = np.unique(special.betaincinv(a[near], b[near], levels))[:, None]
        below = special.betainc(a, b, grid)
    else:
        grid = np.unique(means[near] + widths[near] * special.stdtrit(counts[near] + 1, levels))[
            :, None
        ]
        below = special.stdtr(counts + 1, (grid - means) / widths)
    others = below[:, ~own].prod(axis=1)
    return max(float(np.trapezoid(others, below[:, own][:, 0])), 1e-12)
