"""Deep Q-networks (Mnih et al. 2015; Silver, lecture 6)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.replay import Replay
from sterling.agents.settings import Control
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.networks.batch import Batch
from sterling.functions.networks.values import NetworkValues
from sterling.policies.exploration import ActionValues, Behavior
from sterling.policies.schedules import Decay, Rate, Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@dataclass(frozen=True, kw_only=True)
class DQN(Control):
    """Q-learning from batches of replayed steps, toward targets that stay fixed for a while."""

    replay: bool = setting(True, "False learns from each step once, as it comes.")
    fixed_targets: bool = setting(True, "False takes the targets from the latest weights.")
    buffer_size: int = setting(100_000, "How many of the latest steps are kept.")
    batch_size: int = setting(64, "The steps in each update.")
    train_every: int = setting(1, "The steps between updates.")
    target_every: int = setting(500, "The steps between copies to the target network.")
    learning_starts: int = setting(1_000, "The steps before the first update.")
    double: bool = setting(False, "Pick the next action by the latest weights.")
    dueling: bool = setting(False, "Learn Q as a state's value plus an action's advantage.")
    n: int = setting(1, "The steps to look ahead.")
    prioritized: bool = setting(False, "Replay steps with large errors more often.")
    priority_exponent: float = setting(0.6, "A step is drawn in proportion to |δ| to this power.")
    correction: Schedule = setting(0.5, "From 0 to 1: how far to undo the priorities' bias.")

    default_activation: ClassVar[str | None] = "relu"
    network_step: ClassVar[Schedule] = 5e-4
    fitted_epsilon: ClassVar[Schedule] = Decay(1, 0.05, 10_000)

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("buffer_size", "batch_size", "train_every", "target_every", "n"):
            checks.count(name, getattr(self, name))
        checks.count("learning_starts", self.learning_starts, 0)
        checks.number("priority_exponent", self.priority_exponent, 0, 1)
        check_rate("correction", self.correction, 1, timed=True)
        if not self.replay and (self.n > 1 or self.prioritized):
            raise SterlingError("n and prioritized draw on the buffer, so they need replay=True.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not self.replay:
            names = "buffer_size", "batch_size", "learning_starts"
            because = "replay=False learns from each step as it comes"
            yield from if_changed(self, *names, because=because, fix="Leave out one of the two.")
        if not self.fixed_targets:
            because = "fixed_targets=False has no target network"
            fix = "Leave out one of the two."
            yield from if_changed(self, "target_every", "double", because=because, fix=fix)
        elif self.target_every == 1:
            because = "at target_every=1 the two networks are the same"
            fix = "Raise target_every, or leave it out."
            yield from if_changed(self, "double", because=because, fix=fix, refused=False)
        because = "steps are drawn evenly"
        if not self.prioritized:
            fix = "Give prioritized=True, or leave it out."
            yield from if_changed(self, "priority_exponent", "correction", because=because, fix=fix)
        elif self.priority_exponent == 0:
            fix = "Raise priority_exponent, or leave it out."
            yield from if_changed(self, "correction", because=because, fix=fix, refused=False)
        if self.n > self.buffer_size:
            because = f"the buffer holds only {int(self.buffer_size):,} steps"
            yield from if_changed(self, "n", because=because, fix="Lower it, or raise buffer_size.")

    def alpha(self, task: Task) -> Schedule:
        if self.step_size is None and self.is_tabular(task):
            return Visits(scale=20_000, per="step")
        return super().alpha(task)

    def build(self, task: Task) -> "DQNRule":
        size, batch = (int(self.buffer_size), int(self.batch_size)) if self.replay else (1, 1)
        exponent = self.prioritized * self.priority_exponent
        replay = Replay.of(task, size, batch, int(self.n), exponent)
        q, target = (
            task.batch(
                self.chosen(task),
                len(task.actions),
                batch,
                self.alpha(task),
                self.initial_value,
                dueling=self.dueling,
            )
            for _ in range(2)
        )
        np.copyto(target.optimizer.weights, q.optimizer.weights)
        return DQNRule(
            q=NetworkValues(q, np.zeros(len(task.actions))),
            target=target,
            behavior=self.new_behavior(task),
            replay=replay,
            correction=task.rate(self.correction),
            double=self.double,
            learning_starts=int(self.learning_starts) * self.replay,
            train_every=int(self.train_every),
            target_every=int(self.target_every) if self.fixed_targets else 1,
            steps=np.zeros(1, np.int64),
        )


@part
class DQNRule(NamedTuple):
    q: NetworkValues
    target: Batch
    behavior: Behavior
    replay: Replay
    correction: Rate
    double: bool
    learning_starts: int
    train_every: int
    target_every: int
    steps: Integers

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.replay.add(step)
        self.steps[0] += 1
        if self.steps[0] >= self.learning_starts and self.steps[0] % self.train_every == 0:
            self.update(rng)
        if self.steps[0] % self.target_every == 0:
            self.target.copy(self.q.network)

    def update(self, rng: Generator) -> None:
        """One step down the mean of ½ [R + γ Q(S′, A*; w⁻) − Q(S, A; w)]² over a sample.

        A* is the best action by the fixed weights w⁻ or, in double DQN, by w.
        """
        q, target, replay = self.q.network, self.target, self.replay
        sample = replay.draw(self.correction.at(0, 0), rng)
        target.evaluate(replay.states, sample.ends)
        if self.double:
            q.evaluate(replay.states, sample.ends)
        picks = q.scratch_outputs if self.double else target.scratch_outputs
        for row, end in enumerate(sample.ends):
            best = ActionValues(0, 0, replay.offered.at(end).actions, picks[row]).first_best()
            sample.rewards[row] += sample.discounts[row] * target.output(row, best)

        q.evaluate(replay.states, sample.starts)
        for row, start in enumerate(sample.starts):
            error = sample.rewards[row] - q.output(row, replay.actions[start])
            q.push(row, replay.actions[start], sample.weights[row] * error)
            replay.reprioritize(start, error)
        q.learn(len(sample.starts))
