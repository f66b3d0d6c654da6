"""Greedy, optimistic and ε-greedy bandits (Sutton and Barto 2018, chapter 2)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, BanditAgent, share
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.policies.schedules import Rate, Schedule, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(BanditAgent):
    """Pulls the arm with the best mean so far, and a random one now and then."""

    epsilon: Schedule = setting(0.1, "ε: the chance of a random arm.")
    step_size: Schedule | None = setting(None, "α, to forget old rewards. By default, the mean.")
    initial_value: float = setting(0.0, "Each arm's first estimate. A high one explores.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("epsilon", self.epsilon, 1, timed=True)
        checks.number("initial_value", self.initial_value, -1e100, 1e100)
        if self.step_size is not None:
            check_rate("step_size", self.step_size, 1, above=True, timed=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "epsilon")

    def build(self, task: Task) -> "EpsilonGreedyRule":
        rates = task.rate(self.epsilon), task.rate(self.step_size or 0)
        return EpsilonGreedyRule(Arms.of(task, self.initial_value), *rates, self.step_size is None)


@part
class EpsilonGreedyRule(NamedTuple):
    arms: Arms
    epsilon: Rate
    step_size: Rate
    averages: bool

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        if rng.random() < self.epsilon.at(0, 0):
            return actions[int(rng.random() * len(actions))]
        return self.arms.q.at(state, actions).best_action(rng)

    def chance(self, state: Any, actions: Integers, action: int) -> float:
        epsilon, values = self.epsilon.at(0, 0), self.arms.q.at(state, actions).values
        return epsilon / len(actions) + (1 - epsilon) * share(values, actions, action)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.arms.add(step, SAMPLE_MEAN if self.averages else self.step_size.at(0, 0))
