"""Posterior sampling for reinforcement learning (Strens 2000; Osband et al. 2013)."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.model_based.r_max import Optimistic
from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import dot
from sterling.errors import SterlingError
from sterling.policies.distributions import Offered
from sterling.policies.exploration import ActionValues
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task

MOST_TRANSITIONS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class PosteriorSampling(Optimistic):
    """Draws one model from its posterior, and follows that model's best policy for a while."""

    period: int | None = setting(None, "The fewest steps between draws. By default 1 / (1 − γ).")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None:
            checks.count("period", self.period)

    def build(self, task: Task) -> "PosteriorRule":
        task.refuse_games("PosteriorSampling")
        (size, width), most = task.shape, self.most(task)
        if size * size * width > MOST_TRANSITIONS:
            raise SterlingError(
                "PosteriorSampling draws a probability for every state, action and next state, and "
                f"takes at most {MOST_TRANSITIONS:,} of those. Use RMax."
            )
        return PosteriorRule(
            most=most,
            discount=task.discount,
            period=int(self.period or math.ceil(1 / (1 - task.discount))),
            steps=np.zeros(2, np.int64),
            sizes=np.array([abs(most)]),
            offered=Offered.of(np.ones((size, width), bool)),
            counts=np.zeros((size, width, size + 1)),
            paid=np.zeros((size, width)),
            q=np.zeros((size, width)),
            v=np.zeros(size + 1),
            scratch_chances=np.zeros((size, width, size + 1)),
            scratch_rewards=np.zeros((size, width)),
        )

    def steps_to_pause(self, rule: Any) -> int:
        return max(int(rule.steps[1] - rule.steps[0]), 0) + 1

    def learned(self, rule: Any) -> Any:
        """The values of the model of what was seen, not of the one that was drawn."""
        visits, own = rule.counts.sum(axis=2), rule._replace(q=rule.q.copy(), v=0 * rule.v)
        chances = rule.counts / np.maximum(visits, 1)[..., None]
        rewards = np.where(visits > 0, rule.paid / np.maximum(visits, 1), -np.inf)
        rewards[~visits.any(axis=1)] = 0
        _solve_now(own._replace(scratch_chances=chances, scratch_rewards=rewards))
        return np.where(np.isfinite(own.q), own.q, own.q[np.isfinite(own.q)].min() - 1)


@part
class PosteriorRule(NamedTuple):
    most: float
    discount: float
    period: int
    steps: Integers
    """So far, and at the next draw."""
    sizes: Floats
    """The largest reward in size, which is the prior's standard deviation."""
    offered: Offered
    counts: Floats
    """The last next state stands for termination."""
    paid: Floats
    q: Floats
    v: Floats
    scratch_chances: Floats
    scratch_rewards: Floats

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        self.offered.keep(state, actions)
        if self.steps[0] >= self.steps[1]:
            self.draw(rng)
            self.solve(1e-2)
            self.steps[1] = self.steps[0] + max(self.period, self.steps[0] // 50)
        return ActionValues(0, 0, actions, self.q[state]).best_action(rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.counts[step.state, step.action, step.next_state if step.discount else -1] += 1
        self.paid[step.state, step.action] += step.reward
        self.sizes[0] = max(self.sizes[0], abs(step.reward))
        self.steps[0] += 1

    def draw(self, rng: Generator) -> None:
        """p ~ Dirichlet(counts + 1 / S), and r is normal, with a prior of one step."""
        for state in range(len(self.q)):
            for action in self.offered.at(state).actions:
                counts, chances = self.counts[state, action], self.scratch_chances[state, action]
                visits, total = 1.0, 0.0
                for i in range(len(counts)):
                    chances[i] = rng.standard_gamma(counts[i] + 1 / len(counts)) + 1e-300
                    visits, total = visits + counts[i], total + chances[i]
                for i in range(len(counts)):
                    chances[i] /= total
                noise = self.sizes[0] * rng.standard_normal() / math.sqrt(visits)
                self.scratch_rewards[state, action] = (
                    self.most + self.paid[state, action]
                ) / visits + noise

    def solve(self, share: float) -> None:
        """Value iteration, until the values are right to this share of the largest reward."""
        change = math.inf
        while change > share * (1 - self.discount) * self.sizes[0]:
            change = 0.0
            for state in range(len(self.q)):
                actions = self.offered.at(state).actions
                for action in actions:
                    ahead = dot(self.scratch_chances[state, action], self.v)
                    self.q[state, action] = (
                        self.scratch_rewards[state, action] + self.discount * ahead
                    )
                best = ActionValues(0, 0, actions, self.q[state]).best_value()
                best = best if best > -math.inf else 0.0
                change, self.v[state] = max(change, abs(best - self.v[state])), best


@kernel
def _solve_now(rule: PosteriorRule) -> None:
    rule.solve(1e-6)
