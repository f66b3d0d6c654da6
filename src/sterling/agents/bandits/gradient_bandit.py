"""The gradient bandit (Sutton and Barto 2018, section 2.8)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, BanditAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.distributions import Offered, Softmax
from sterling.policies.schedules import Schedule, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class GradientBandit(BanditAgent):
    """Pulls by a softmax of preferences, which rise for arms that pay more than the mean."""

    step_size: Schedule = setting(0.1, "α.")
    baseline: bool = setting(True, "Subtract the mean reward so far.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("step_size", self.step_size, math.inf, above=True, timed=True)

    def build(self, task: Task) -> "GradientBanditRule":
        if hasattr(task.source, "log"):
            raise SterlingError(
                "GradientBandit learns only from its own decisions, not from a log."
            )
        arms = Arms.of(task)
        h = Values.of(arms.q.features, np.zeros_like(arms.q.weights), task.rate(self.step_size))
        softmax = Softmax(np.zeros_like(arms.scratch))
        return GradientBanditRule(
            arms,
            h,
            softmax,
            self.baseline,
            np.zeros(len(h.weights)),
            Offered.of(np.zeros((1, len(arms.scratch)), bool)),
        )

    def actor(self, rule: Any) -> tuple[Any, Any]:
        return rule.h, rule.softmax


@part
class GradientBanditRule(NamedTuple):
    arms: Arms
    h: Values
    softmax: Softmax
    baseline: bool
    means: Floats
    offered: Offered
    """At the pull that awaits its reward. A reward that is recorded later brings its own."""

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        self.offered.keep(0, actions)
        return self.softmax.draw(self.h.at(state, actions).values, actions, rng)

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        self.offered.keep(0, actions[:0])
        return self.softmax.scratch[action]

    def learn(self, step: Transition, rng: Generator) -> None:
        """H(a) ← H(a) + α (R − R̄) ([a = A] − π(a)), over the arms that were on offer."""
        arms, h, state, cell = self.arms, self.h, step.state, self.h.cell(step.state)
        arms.add(step, SAMPLE_MEAN)
        self.means[cell] += (step.reward - self.means[cell]) / arms.pulls[cell, len(arms.scratch)]
        if len(self.offered.at(0).actions) == 0:
            self.offered.keep(0, step.next_actions)
        offered = self.offered.at(0).actions
        self.offered.keep(0, offered[:0])
        self.softmax.score(h.at(state, offered).values, offered, step.action, arms.scratch)
        advantage = step.reward - self.baseline * self.means[cell]
        h.add_each(state, arms.scratch, h.next_step_size(state, 0) * advantage)
