"""R-max (Brafman and Tennenholtz 2002; Silver, lecture 9)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.model_based.prioritized_sweeping import Sweeper
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent, setting
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class Optimistic(Agent):
    best_reward: float | None = setting(
        None, "No step pays more, or costs less. A model has its own."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.best_reward is not None:
            checks.number("best_reward", self.best_reward, -1e50, 1e50)

    def most(self, task: Task) -> float:
        """As a reward. The discount must bound what it adds up to."""
        name = type(self).__name__
        if task.discount == 1:
            raise SterlingError(f"{name} needs a discount below 1.")
        if self.best_reward is not None:
            return task.source.sign * self.best_reward
        if task.model is None:
            raise SterlingError(f"{name} needs best_reward=, the most that one step can pay.")
        return float(task.model.transitions.rewards_of_outcomes().max())


@dataclass(frozen=True, kw_only=True)
class RMax(Optimistic):
    """Takes each pair to pay the best reward for ever, until it has been tried enough times."""

    visits: int = setting(50, "m: the visits after which a pair is known.")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("visits", self.visits)

    def build(self, task: Task) -> "RMaxRule":
        best = max(self.most(task) / (1 - task.discount), self.most(task))
        threshold = 1e-4 * (1 - task.discount) * (abs(self.most(task)) or 1)
        return RMaxRule(Sweeper.of(task, task.source.sign * best, 0.0, self.visits - 1, threshold))

    def learned(self, rule: Any) -> Any:
        return rule.sweeper.q


@part
class RMaxRule(NamedTuple):
    sweeper: Sweeper

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        self.sweeper.model.meet(state, actions)
        return self.sweeper.q.at(state, actions).best_action(rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """A known pair keeps the model of its first m steps. It plans when one becomes known."""
        sweeper, pair = self.sweeper, self.sweeper.model.pair(step.state, step.action)
        if sweeper.model.totals[pair] <= sweeper.least:
            sweeper.model.update(step)
            sweeper.consider(pair)
        sweeper.sweep(_MOST_BACKUPS)


_MOST_BACKUPS = 1_000_000
"""In one step. Any that are left are made in the next."""
