"""The gradient bandit algorithm."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Values
from sterling.policies.distributions import ActionMasks, Softmax
from sterling.policies.exploration import State
from sterling.policies.schedules import Schedule, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class GradientBandit(BanditAgent):
    """The gradient bandit: pulls by a softmax π of preferences H, which it learns by ascent.

    An arm's preference rises when it pays more than the mean reward R̄. For every arm a:

        H(a) ← H(a) + α (R − R̄) ([a = A] − π(a))

    References
    ----------
    Sutton and Barto (2018), section 2.8.
    """

    step_size: Schedule = setting(0.1, "α: the step size, a number or a schedule.")
    baseline: bool = setting(True, "True subtracts the mean reward so far, R̄, from each reward.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("step_size", self.step_size, math.inf, above=True, timed=True)

    def build(self, task: Task) -> "GradientBanditRule":
        if task.is_logged:
            raise SterlingError(
                "GradientBandit learns only from its own decisions, not from a log."
            )
        arms = Arms.of(task)
        contexts, width = arms.q.weights.shape
        return GradientBanditRule(
            arms=arms,
            h=Values.of(arms.q.features, np.zeros((contexts, width)), task.rate(self.step_size)),
            softmax=Softmax(np.zeros(width)),
            baseline=self.baseline,
            means=np.zeros(contexts),
            offered=ActionMasks.of(np.zeros((1, width), bool)),
        )

    def actor(self, rule: "GradientBanditRule") -> tuple[Values, Softmax]:
        return rule.h, rule.softmax


@part
class GradientBanditRule(NamedTuple):
    arms: Arms
    h: Values
    softmax: Softmax
    baseline: bool
    means: Floats
    """R̄ for each context."""
    offered: ActionMasks
    """The arms that were available at the pull which awaits its reward, or none."""

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        self.offered.keep(0, actions)
        return self.softmax.draw(self.h.at(state, actions).values, actions, rng)

    def probability(self, state: State, actions: Integers, action: int) -> float:
        """This is asked of a live decision, whose reward will bring its own available arms."""
        self.forget_offered()
        return self.softmax.scratch[action]

    def forget_offered(self) -> None:
        for arm in range(self.offered.masks.shape[1]):
            self.offered.masks[0, arm] = False

    def learn(self, step: Transition, rng: Generator) -> None:
        """H(a) ← H(a) + α (R − R̄) ([a = A] − π(a)), over the arms that were available"""
        self.arms.add(step, SAMPLE_MEAN)
        context = self.h.cell(step.state)
        self.means[context] += (step.reward - self.means[context]) / self.arms.total_pulls(context)
        advantage = step.reward - self.means[context] if self.baseline else step.reward

        if len(self.offered.at(0).actions) == 0:
            self.offered.keep(0, step.next_actions)
        actions = self.offered.at(0).actions
        self.forget_offered()

        gradient = self.arms.scratch_scores
        self.softmax.score(self.h.at(step.state, actions).values, actions, step.action, gradient)
        self.h.add_each(step.state, gradient, self.h.next_step_size(step.state, 0) * advantage)
