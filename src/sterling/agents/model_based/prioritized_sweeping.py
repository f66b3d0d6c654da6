"""Prioritized sweeping (Moore and Atkeson 1993; Sutton and Barto 2018, section 8.4)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.compiled.queue import Queue
from sterling.functions import Table
from sterling.functions.values import Values, finite
from sterling.learned_models.counts import COUSIN, NONE, PAIR, Counts
from sterling.policies.exploration import EpsilonGreedyChoice
from sterling.policies.schedules import Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent, setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed, unused_exploration


@dataclass(frozen=True, kw_only=True)
class PrioritizedSweeping(Agent):
    """Backs up a table-lookup model's pairs, those whose values would change most first."""

    planning_steps: int = setting(10, "The most backups for each real step.")
    threshold: float = setting(1e-8, "A smaller change is not worth a backup.")
    epsilon: Schedule = setting(0.1, "ε: the chance of a random action.")
    initial_value: float = setting(0.0, "The value of what is untried. A high one explores.")
    forgetting: float = setting(0.0, "The share of a pair's past that each visit drops.")

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("planning_steps", self.planning_steps)
        checks.number("threshold", self.threshold, 0)
        check_rate("epsilon", self.epsilon, 1)
        checks.number("initial_value", self.initial_value, -1e100, 1e100)
        checks.number("forgetting", self.forgetting, 0, 1)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "epsilon")
        if isinstance(self.epsilon, Visits) and self.epsilon.per == "pair":
            because = "it is needed before the action is known"
            yield from if_changed(self, "epsilon", because=because, fix="Count per='state'.")

    def build(self, task: Task) -> "SweepingRule":
        sweeper = Sweeper.of(task, self.initial_value, self.forgetting, 0, self.threshold)
        return SweepingRule(
            sweeper, EpsilonGreedyChoice(task.rate(self.epsilon)), int(self.planning_steps)
        )

    def learned(self, rule: Any) -> Any:
        return rule.sweeper.q


@part
class Sweeper(NamedTuple):
    """A pair keeps its first value until it has had more than `least` visits."""

    model: Counts
    q: Values
    v: Floats
    queue: Queue
    least: float
    threshold: float
    discount: float

    @classmethod
    def of(
        cls, task: Task, initial: float, forgetting: float, least: float, threshold: float
    ) -> "Sweeper":
        q = task.action_values(0.0, initial, Table())
        state = Counts.of(task, forgetting), q, np.array(q.weights[:, 0]), Queue.of(q.weights.size)
        return cls(*state, float(least), float(threshold), task.discount)

    def consider(self, pair: int) -> None:
        """Queue a pair by how far a backup would move it. It keeps any higher priority."""
        if self.model.totals[pair] > self.least:
            change = abs(self.model.backup(pair, self.v, self.discount) - self.q.scratch_flat[pair])
            if change > self.threshold:
                self.queue.put(pair, max(change, self.queue.at(pair)))

    def sweep(self, most: int) -> None:
        model, width = self.model, self.q.weights.shape[1]
        for _ in range(most):
            if self.queue.highest() == 0:
                break
            pair = self.queue.top()
            self.queue.put(pair, 0.0)
            self.q.scratch_flat[pair] = finite(model.backup(pair, self.v, self.discount))
            state = pair // width
            best = self.q.at(state, model.actions(state).actions).best_value()
            at, self.v[state] = model.by_next[state] if best != self.v[state] else NONE, best
            while at != NONE:
                self.consider(model.links[at, PAIR])
                at = model.links[at, COUSIN]


@part
class SweepingRule(NamedTuple):
    sweeper: Sweeper
    behavior: EpsilonGreedyChoice
    planning_steps: int

    def act(self, state: int, actions: Integers, rng: Generator) -> int:
        self.sweeper.model.meet(state, actions)
        return self.behavior.choose(self.sweeper.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.sweeper.model.update(step)
        self.sweeper.consider(self.sweeper.model.pair(step.state, step.action))
        self.sweeper.sweep(self.planning_steps)
