"""Prioritized sweeping."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.compiled.queue import PriorityQueue
from sterling.functions import Table
from sterling.functions.values import Values, finite
from sterling.learned_models.counts import NONE, PAIR, SAME_NEXT, Counts
from sterling.policies.exploration import EpsilonGreedyChoice
from sterling.policies.schedules import Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent, setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed, unused_exploration


@dataclass(frozen=True, kw_only=True)
class PrioritizedSweeping(Agent):
    """Prioritized sweeping: plans on a learned table, where the values would change most first.

    After each real step, it takes pairs from a priority queue and makes the expected update:

        Q(s, a) ← Σ p̂(s′ | s, a) [r̂ + γ max_a′ Q(s′, a′)]

    The predecessors of s then join the queue, with the size of their next update as the priority.

    References
    ----------
    Moore and Atkeson (1993). Sutton and Barto (2018), section 8.4.
    """

    planning_steps: int = setting(10, "The largest number of backups after each real step.")
    threshold: float = setting(1e-8, "θ: a pair is queued only if its value would change by more.")
    epsilon: Schedule = setting(0.1, "ε: the probability of a random action.")
    initial_value: float = setting(
        0.0, "The value of an action that is untried. A high one makes the agent explore."
    )
    forgetting: float = setting(
        0.0, "The share of a pair's past outcomes that the model forgets at each visit."
    )

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("planning_steps", self.planning_steps)
        checks.number("threshold", self.threshold, 0)
        check_rate("epsilon", self.epsilon, 1)
        checks.number("initial_value", self.initial_value, -1e100, 1e100)
        checks.number("forgetting", self.forgetting, 0, 1)

    def needs_finite_states(self) -> bool:
        return True

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if task.is_logged:
            yield from unused_exploration(self, "epsilon")
        if isinstance(self.epsilon, Visits) and self.epsilon.per == "pair":
            because = "it is needed before the action is known"
            yield from if_changed(self, "epsilon", because=because, fix="Count per='state'.")

    def build(self, task: Task) -> "SweepingRule":
        sweeper = Sweeper.of(task, self.initial_value, self.threshold, forgetting=self.forgetting)
        behavior = EpsilonGreedyChoice(task.rate(self.epsilon))
        return SweepingRule(sweeper, behavior, int(self.planning_steps))

    def learned(self, rule: "SweepingRule") -> Values:
        return rule.sweeper.q


@part
class Sweeper(NamedTuple):
    """A table-lookup model, its values, and the queue of pairs that are due for a backup."""

    model: Counts
    q: Values
    v: Floats
    """max_a Q(s, a) for each state."""
    queue: PriorityQueue
    unknown_until: float
    """A pair keeps its initial value until it has had more visits than this."""
    threshold: float
    discount: float

    @classmethod
    def of(
        cls,
        task: Task,
        initial_value: float,
        threshold: float,
        forgetting: float = 0.0,
        unknown_until: int = 0,
    ) -> "Sweeper":
        q = task.action_values(0.0, initial_value, Table())
        return cls(
            model=Counts.of(task, forgetting),
            q=q,
            v=np.array(q.weights[:, 0]),
            queue=PriorityQueue.of(q.weights.size),
            unknown_until=float(unknown_until),
            threshold=float(threshold),
            discount=task.discount,
        )

    def is_known(self, pair: int) -> bool:
        return self.model.totals[pair] > self.unknown_until

    def prioritize(self, pair: int) -> None:
        """Queue a pair by how far a backup would move it. It keeps any higher priority."""
        if self.is_known(pair):
            change = abs(self.model.backup(pair, self.v, self.discount) - self.q.scratch_flat[pair])
            if change > self.threshold:
                self.queue.put(pair, max(change, self.queue.at(pair)))

    def prioritize_predecessors(self, state: int) -> None:
        outcome = self.model.by_next[state]
        while outcome != NONE:
            self.prioritize(self.model.links[outcome, PAIR])
            outcome = self.model.links[outcome, SAME_NEXT]

    def sweep(self, most_backups: int) -> None:
        """Back up the pair of highest priority, again and again, until the queue is empty."""
        for _ in range(most_backups):
            if self.queue.highest() == 0:
                break
            pair = self.queue.top()
            self.queue.put(pair, 0.0)
            self.q.scratch_flat[pair] = finite(self.model.backup(pair, self.v, self.discount))
            state = pair // self.q.weights.shape[1]
            max_q = self.q.at(state, self.model.actions(state).actions).best_value()
            if max_q != self.v[state]:
                self.v[state] = max_q
                self.prioritize_predecessors(state)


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
        self.sweeper.prioritize(self.sweeper.model.pair(step.state, step.action))
        self.sweeper.sweep(self.planning_steps)
