"""Posterior sampling for reinforcement learning (PSRL)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.model_based.optimism import Optimistic
from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import dot
from sterling.errors import SterlingError
from sterling.policies.distributions import ActionMasks
from sterling.policies.exploration import argmax, maximum
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

_MOST_TRANSITIONS = 10_000_000
"""Ours. The counts and the drawn model then take 160 MB."""

_STEPS_PER_PERIOD = 50
"""Ours. A model is kept for at least 1/50 of the steps so far, so that draws grow rare."""

# Ours: the tolerances of value iteration, as shares of the largest reward.
_ACTING_TOLERANCE = 1e-2
_REPORTING_TOLERANCE = 1e-6

_TINY = 1e-300
"""Keeps a sum of gamma draws above 0, which they can all underflow to."""

_SO_FAR, _NEXT_DRAW = range(2)
_TERMINATED = -1


@dataclass(frozen=True, kw_only=True)
class PosteriorSampling(Optimistic):
    """Posterior sampling (PSRL): Thompson sampling for MDPs.

    It draws one model from its posterior, solves it, and follows its best policy for a while:

        p(· | s, a) ~ Dirichlet(N(s, a, ·) + 1 / (S + 1));  r(s, a) ~ Normal

    Termination counts as one more next state. Each reward's prior is one step that paid R_max.

    References
    ----------
    Strens (2000). Osband, Russo and Van Roy (2013).
    """

    period: int | None = setting(
        None, "The smallest number of steps between draws of a model. By default, 1 / (1 − γ)."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None:
            checks.count("period", self.period)

    def build(self, task: Task) -> "PosteriorRule":
        task.refuse_games("PosteriorSampling")
        states, actions = task.shape
        max_reward = self.max_reward(task)
        if states * states * actions > _MOST_TRANSITIONS:
            raise SterlingError(
                "PosteriorSampling draws a probability for every state, action and next state, and "
                f"takes at most {_MOST_TRANSITIONS:,} of those. Use RMax."
            )
        return PosteriorRule(
            max_reward=max_reward,
            discount=task.discount,
            period=int(self.period or math.ceil(1 / (1 - task.discount))),
            steps=np.zeros(2, np.int64),
            sizes=np.array([abs(max_reward)]),
            offered=ActionMasks.of(np.ones((states, actions), bool)),
            counts=np.zeros((states, actions, states + 1)),
            paid=np.zeros((states, actions)),
            q=np.zeros((states, actions)),
            v=np.zeros(states + 1),
            scratch_p=np.zeros((states, actions, states + 1)),
            scratch_r=np.zeros((states, actions)),
        )

    def steps_to_pause(self, rule: "PosteriorRule") -> int:
        return max(int(rule.steps[_NEXT_DRAW] - rule.steps[_SO_FAR]), 0) + 1

    def learned(self, rule: "PosteriorRule") -> Floats:
        """The optimal values of the maximum-likelihood model, not of the one that was drawn."""
        visits = rule.counts.sum(axis=2)
        p = rule.counts / np.maximum(visits, 1)[..., None]
        r = np.where(visits > 0, rule.paid / np.maximum(visits, 1), -np.inf)
        r[~visits.any(axis=1)] = 0
        q = rule.q.copy()
        _solve_for_reporting(rule._replace(q=q, v=np.zeros_like(rule.v), scratch_p=p, scratch_r=r))
        # An action that was never tried ranks below all the others.
        was_tried = np.isfinite(q)
        return np.where(was_tried, q, q[was_tried].min() - 1)


@part
class PosteriorRule(NamedTuple):
    max_reward: float
    discount: float
    period: int
    steps: Integers
    """The steps so far, and the step of the next draw."""
    sizes: Floats
    """One item, the largest absolute reward, which is the prior's standard deviation."""
    offered: ActionMasks
    counts: Floats
    """N(s, a, s′). The last s′ stands for termination."""
    paid: Floats
    """The sum of each pair's rewards."""
    q: Floats
    v: Floats
    scratch_p: Floats
    scratch_r: Floats
    """With `scratch_p`, the model that was drawn."""

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        self.offered.keep(state, actions)
        now = self.steps[_SO_FAR]
        if now >= self.steps[_NEXT_DRAW]:
            self.draw_model(rng)
            self.value_iteration(_ACTING_TOLERANCE)
            self.steps[_NEXT_DRAW] = now + max(self.period, now // _STEPS_PER_PERIOD)
        return argmax(self.q[state], actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        next_state = _TERMINATED if step.discount == 0 else step.next_state
        self.counts[step.state, step.action, next_state] += 1
        self.paid[step.state, step.action] += step.reward
        self.sizes[0] = max(self.sizes[0], abs(step.reward))
        self.steps[_SO_FAR] += 1

    def draw_model(self, rng: Generator) -> None:
        """A Dirichlet draw is a draw of independent gammas, divided by their sum."""
        for state in range(len(self.q)):
            for action in self.offered.at(state).actions:
                counts = self.counts[state, action]
                p = self.scratch_p[state, action]
                visits = 1.0  # The prior counts as one.
                total = 0.0
                for i in range(len(counts)):
                    p[i] = rng.standard_gamma(counts[i] + 1 / len(counts)) + _TINY
                    visits += counts[i]
                    total += p[i]
                for i in range(len(counts)):
                    p[i] /= total
                mean = (self.max_reward + self.paid[state, action]) / visits
                noise = self.sizes[0] * rng.standard_normal() / math.sqrt(visits)
                self.scratch_r[state, action] = mean + noise

    def value_iteration(self, tolerance: float) -> None:
        """Q(s, a) ← r(s, a) + γ Σ p(s′ | s, a) V(s′), until V is right to the tolerance"""
        change = math.inf
        while change > tolerance * (1 - self.discount) * self.sizes[0]:
            change = 0.0
            for state in range(len(self.q)):
                actions = self.offered.at(state).actions
                for action in actions:
                    future = dot(self.scratch_p[state, action], self.v)
                    self.q[state, action] = self.scratch_r[state, action] + self.discount * future
                max_q = maximum(self.q[state], actions)
                if max_q == -math.inf:  # None of the actions has been tried.
                    max_q = 0.0
                change = max(change, abs(max_q - self.v[state]))
                self.v[state] = max_q


@kernel
def _solve_for_reporting(rule: PosteriorRule) -> None:
    rule.value_iteration(_REPORTING_TOLERANCE)
