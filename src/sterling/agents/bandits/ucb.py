"""Upper confidence bounds: UCB1, KL-UCB, Bayesian UCB, and a bound in the rewards' own units."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, greedy_probability
from sterling.agents.bandits.settings import UncertaintyAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.policies.exploration import State, argmax
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration

_VARIANTS = ("ucb1", "kl", "bayes", "scaled")
_UCB1, _KL, _BAYES, _SCALED = range(4)

_GROWING = -1.0
"""Stands for c = √(2 ln t)."""

_DEFAULT_C = {"ucb1": math.sqrt(2), "kl": 1.0, "bayes": _GROWING, "scaled": math.sqrt(2)}

_DEVIATIONS_IN_RANGE = 6
"""The range of many normal draws is about this many standard deviations."""

_FORCED = sys.float_info.max
"""The bound of an arm that is due a forced pull. Only an untried arm's is higher."""

_TINY = 1e-300
"""Keeps a factor above 0, so that its product with an untried arm's infinite width is not NaN."""

_MOST_NEWTON_STEPS = 50
_NEWTON_TOLERANCE = 1e-10


@dataclass(frozen=True, kw_only=True)
class UCB(UncertaintyAgent):
    """Upper confidence bounds: pulls the arm whose mean could plausibly be the highest.

    It tries each arm once. At pull t, the bound of an arm with N pulls and the mean Q is:

        scaled: Q + c u √(ln t / N)
        ucb1:   Q + c √(ln t / N)
        kl:     the largest q with N · KL(Q, q) ≤ c ln t
        bayes:  Q + c σ / √N

    While the rewards have been of two amounts, the unit u is their difference. Otherwise it is the
    arm's standard deviation. If `variant` or `exploration` is given, the bound alone decides,
    unless `forced_exploration` is true.

    The σ of "bayes" is the arm's standard deviation, with one extra deviation as large as the range
    of all rewards. A few equal rewards then do not rule an arm out.

    Forced exploration gives each of K arms about √(t / K) pulls or more, and twice that while its
    rewards have all been equal. An arm that has paid both of the only two amounts is taken to be a
    coin, and is not forced. Forced pulls add most regret where a poor arm almost never pays.

    References
    ----------
    Auer, Cesa-Bianchi and Fischer (2002). Garivier and Cappé (2011). Silver, lecture 9.
    """

    variant: str | None = setting(
        None,
        "The bound: 'scaled', 'bayes', or for rewards from 0 to 1, 'ucb1' or 'kl'. By default it "
        "is 'scaled', or 'ucb1' if `exploration` is given.",
    )
    exploration: float | None = setting(
        None, "c: the width of the bound. By default 1 for kl, √(2 ln t) for bayes, and else √2."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variant is not None:
            checks.choice("variant", self.variant, _VARIANTS)
        if self.exploration is not None:
            checks.number("exploration", self.exploration, 0)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "variant", "exploration")

    def forces_exploration(self, task: Task) -> bool:
        if self.variant is None and self.exploration is None:
            return super().forces_exploration(task)
        return bool(self.forced_exploration)

    def build(self, task: Task) -> "UCBRule":
        arms = Arms.of(task)
        variant = self.variant or ("scaled" if self.exploration is None else "ucb1")
        c = _DEFAULT_C[variant] if self.exploration is None else float(self.exploration)
        widths = np.full(arms.q.weights.shape, np.inf)
        return UCBRule(arms, _VARIANTS.index(variant), c, self.forces_exploration(task), widths)


@part
class UCBRule(NamedTuple):
    arms: Arms
    variant: int
    c: float
    forces_exploration: bool
    widths: Floats
    """1 / √N for each context and arm, or u / √N if scaled. An untried arm's is infinite."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        """Q + c √(ln t / N);  the largest q with N · KL(Q, q) ≤ c ln t;  or Q + c σ / √N"""
        context = self.arms.q.cell(state)
        means = self.arms.q.weights[context]
        widths = self.widths[context]
        bounds = self.arms.scratch_scores
        log_t = math.log(self.arms.total_pulls(context) + 1)
        if self.variant == _UCB1 or self.variant == _SCALED:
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
        if self.forces_exploration:
            even_share = self.arms.total_pulls(context) / len(bounds)
            for arm in actions:
                pulls = self.arms.pulls[context, arm]
                if 0 < pulls * pulls < self.arms.forced_rate(context, arm) * even_share:
                    bounds[arm] = _FORCED
        return argmax(bounds, actions, rng)

    def probability(self, state: State, actions: Integers, action: int) -> float:
        return greedy_probability(self.arms.scratch_scores, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        if self.variant == _KL and not 0 <= step.reward <= 1:
            raise SterlingError("KL-UCB needs rewards from 0 to 1. Rescale them, or use bayes.")
        arms = self.arms
        old_range = arms.reward_range()
        were_binary = arms.rewards_are_binary()
        if self.variant == _BAYES or self.variant == _SCALED or self.forces_exploration:
            arms.add_with_spread(step)
        else:
            arms.add(step, SAMPLE_MEAN)
        self.update_width(arms.q.cell(step.state), step.action)
        units_changed = arms.reward_range() != old_range or arms.rewards_are_binary() != were_binary
        if self.variant == _SCALED and units_changed:
            for context in range(self.widths.shape[0]):
                for arm in range(self.widths.shape[1]):
                    if arms.pulls[context, arm]:
                        self.update_width(context, arm)

    def update_width(self, context: int, arm: int) -> None:
        pulls = self.arms.pulls[context, arm]
        reward_range = self.arms.reward_range()
        if self.variant != _SCALED:
            width = 1 / math.sqrt(pulls)
        elif self.arms.rewards_are_binary():
            # While all rewards are equal, any unit puts the arms in the order of their pulls.
            unit = reward_range or abs(self.arms.q.weights[context, arm]) or 1.0
            width = unit / math.sqrt(pulls)
        else:
            # A few rewards can be close by luck, so one typical deviation is counted with theirs.
            typical = reward_range / _DEVIATIONS_IN_RANGE
            width = math.sqrt(self.arms.squares[context, arm] + typical * typical) / pulls
        self.widths[context, arm] = width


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
