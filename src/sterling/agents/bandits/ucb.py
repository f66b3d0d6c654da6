"""Upper confidence bounds: UCB1, KL-UCB and Bayesian UCB."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, greedy_probability
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.policies.exploration import State, argmax
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration

_VARIANTS = ("ucb1", "kl", "bayes")
_UCB1, _KL, _BAYES = range(3)

_GROWING = -1.0
"""Stands for c = √(2 ln t)."""

_DEFAULT_C = {"ucb1": math.sqrt(2), "kl": 1.0, "bayes": _GROWING}

_TINY = 1e-300
"""Keeps a factor above 0, so that its product with an untried arm's infinite width is not NaN."""

_MOST_NEWTON_STEPS = 50
_NEWTON_TOLERANCE = 1e-10


@dataclass(frozen=True, kw_only=True)
class UCB(BanditAgent):
    """Upper confidence bounds: pulls the arm whose mean could plausibly be the highest.

    It tries each arm once. At pull t, the bound of an arm with N pulls and the mean Q is:

        ucb1:   Q + c √(ln t / N)
        kl:     the largest q with N · KL(Q, q) ≤ c ln t
        bayes:  Q + c σ / √N

    References
    ----------
    Auer, Cesa-Bianchi and Fischer (2002). Garivier and Cappé (2011). Silver, lecture 9.
    """

    variant: str = setting("ucb1", "The bound: 'ucb1', 'bayes', or 'kl' for rewards from 0 to 1.")
    exploration: float | None = setting(
        None, "c: the width of the bound. By default √2 for ucb1, 1 for kl, √(2 ln t) for bayes."
    )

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
        arms = Arms.of(task)
        c = _DEFAULT_C[self.variant] if self.exploration is None else float(self.exploration)
        widths = np.full(arms.q.weights.shape, np.inf)
        return UCBRule(arms, _VARIANTS.index(self.variant), c, widths)


@part
class UCBRule(NamedTuple):
    arms: Arms
    variant: int
    c: float
    widths: Floats
    """1 / √N for each context and arm, which is infinite while the arm is untried."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """Q + c √(ln t / N);  the largest q with N · KL(Q, q) ≤ c ln t;  or Q + c σ / √N"""
        context = self.arms.q.cell(state)
        means = self.arms.q.weights[context]
        widths = self.widths[context]
        bounds = self.arms.scratch_scores
        log_t = math.log(self.arms.total_pulls(context) + 1)
        if self.variant == _UCB1:
            scale = self.c * math.sqrt(log_t) + _TINY
            for arm in actions:
                bounds[arm] = means[arm] + scale * widths[arm]
        elif self.variant == _KL:
            for arm in actions:
                bounds[arm] = _kl_bound(means[arm], (self.c * log_t + _TINY) * widths[arm] ** 2)
        else:
            c = math.sqrt(2 * log_t) if self.c == _GROWING else self.c
            for arm in actions:
                if widths[arm] == math.inf:
                    bounds[arm] = math.inf
                else:
                    bounds[arm] = means[arm] + (c + _TINY) * self.arms.standard_error(context, arm)
        return argmax(bounds, actions, rng)

    def probability(self, state: State, actions: Integers, action: int) -> float:
        return greedy_probability(self.arms.scratch_scores, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        if self.variant == _KL and not 0 <= step.reward <= 1:
            raise SterlingError("KL-UCB needs rewards from 0 to 1. Rescale them, or use bayes.")
        if self.variant == _BAYES:
            self.arms.add_with_spread(step)
        else:
            self.arms.add(step, SAMPLE_MEAN)
        context = self.arms.q.cell(step.state)
        self.widths[context, step.action] = 1 / math.sqrt(self.arms.pulls[context, step.action])


@part
def _kl_bound(mean: float, radius: float) -> float:
    """The largest q whose Bernoulli divergence KL(mean, q) is at most `radius`.

    Newton's method starts above it, at Pinsker's bound. KL is convex, so it never overshoots.
    """
    if radius == math.inf:
        return math.inf
    # The margins keep 0 < p < q < 1, where the logarithms are finite.
    p = min(max(mean, 1e-12), 1 - 1e-9)
    q = min(p + math.sqrt(radius / 2) + 1e-9, 1 - 1e-12)
    for _ in range(_MOST_NEWTON_STEPS):
        excess = p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q)) - radius
        if excess < _NEWTON_TOLERANCE:
            break
        q -= excess * q * (1 - q) / (q - p)
    return q
