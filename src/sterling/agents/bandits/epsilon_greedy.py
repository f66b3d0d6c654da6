"""Greedy, optimistic and ε-greedy bandit agents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.bandits.arms import SAMPLE_MEAN, Arms, greedy_probability
from sterling.agents.bandits.settings import BanditAgent
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.policies.exploration import State, random_action
from sterling.policies.schedules import Rate, Schedule, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, unused_exploration


@dataclass(frozen=True, kw_only=True)
class EpsilonGreedy(BanditAgent):
    """The ε-greedy bandit agent: pulls the best arm so far, and now and then a random one.

    With probability ε the arm is uniformly random, and otherwise it is argmax_a Q(a). Then:

        Q(A) ← Q(A) + α [R − Q(A)]

    On a log, α is at least 1 / N, so that an arm with few rows keeps nothing of `initial_value`.

    References
    ----------
    Sutton and Barto (2018), sections 2.2 to 2.6. Silver, lecture 9.
    """

    epsilon: Schedule = setting(0.1, "ε: the probability of a random arm, a number or a schedule.")
    step_size: Schedule | None = setting(
        None, "α: a step size, which forgets old rewards. By default 1 / N, for the sample mean."
    )
    initial_value: float = setting(
        0.0, "The first estimate of each arm. A high one makes the agent explore."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_rate("epsilon", self.epsilon, 1, timed=True)
        checks.number("initial_value", self.initial_value, -1e100, 1e100)
        if self.step_size is not None:
            check_rate("step_size", self.step_size, 1, above=True, timed=True)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "epsilon", "initial_value")

    def build(self, task: Task) -> "EpsilonGreedyRule":
        return EpsilonGreedyRule(
            arms=Arms.of(task, self.initial_value),
            epsilon=task.rate(self.epsilon),
            step_size=task.rate(self.step_size or 0),
            sample_mean=self.step_size is None,
            is_logged=task.is_logged,
        )


@part
class EpsilonGreedyRule(NamedTuple):
    arms: Arms
    epsilon: Rate
    step_size: Rate
    sample_mean: bool
    is_logged: bool

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        if rng.random() < self.epsilon.at(0, 0):
            return random_action(actions, rng)
        return self.arms.q.at(state, actions).best_action(rng)

    def probability(self, state: State, actions: Integers, action: int) -> float:
        epsilon = self.epsilon.at(0, 0)
        if_greedy = greedy_probability(self.arms.q.at(state, actions).values, actions, action)
        return epsilon / len(actions) + (1 - epsilon) * if_greedy

    def learn(self, step: Transition, rng: Generator) -> None:
        """Q(A) ← Q(A) + α [R − Q(A)]"""
        step_size = SAMPLE_MEAN if self.sample_mean else self.step_size.at(0, 0)
        if self.is_logged and not self.sample_mean:
            # A log cannot try a rare arm again, so its first estimate must leave no trace.
            pulls = self.arms.pulls[self.arms.q.cell(step.state), step.action] + 1
            step_size = max(step_size, 1 / pulls)
        self.arms.add(step, step_size)
