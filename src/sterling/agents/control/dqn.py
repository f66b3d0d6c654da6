"""Deep Q-networks (Mnih et al. 2015; Silver, lecture 6)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.replay import ReplayBuffer
from sterling.agents.settings import Control
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.loop.diagnostics import Diagnostic
from sterling.policies.exploration import Behavior, State
from sterling.policies.schedules import Decay, Rate, Schedule, Visits, check_rate
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_TABULAR_STEP_SIZE = Visits(scale=20_000, per="step")
"""A table learns from the mean error of a minibatch, so its steps can be large. This is ours."""


@dataclass(frozen=True, kw_only=True)
class DQN(Control):
    """Deep Q-network: Q-learning from a replay buffer, with a target network (Mnih et al. 2015).

    Double DQN, the dueling architecture, n-step returns and prioritized replay are settings. By
    default the function is `Network(64, 64)`, `Convolutional()` for images, or a table where the
    states are finite. A network's step size fades from 5e-4, and ε falls from 1 to 0.05 in 10,000
    steps.

    The step size fades toward 5e-5, and is halfway there after 100,000 steps. Tables and features
    learn by plain SGD, and a table has Q-learning's default ε. The loss is the minibatch's mean of
    half the squared TD error. The n-step returns have no correction for exploring actions. In the
    dueling architecture, Q = V + A − mean A, with V and A on the same hidden layers.

    With `replay=False`, it takes no `buffer_size`, `batch_size` or `learning_starts`. With
    `fixed_targets=False`, it takes no `target_every` or `double`. With both, it is Q-learning.

    The replay buffer holds each observation once, so the end of an episode takes the place of one
    more step. A pixel takes one byte, unless its Dict or Tuple also has floats, in which case it
    takes as many bytes as they do.

    Examples
    --------
    >>> agent = sl.DQN(function=sl.Network(128, 128), double=True, n=3)
    """

    replay: bool = setting(True, "Use a replay buffer. False learns from each step once.")
    fixed_targets: bool = setting(True, "Use a target network. False uses the latest weights.")
    buffer_size: int = setting(100_000, "How many of the latest steps the replay buffer keeps.")
    batch_size: int = setting(64, "The number of steps in each minibatch.")
    train_every: int = setting(1, "The number of steps between updates.")
    target_every: int = setting(500, "The number of steps between copies to the target network.")
    learning_starts: int = setting(1_000, "The number of steps before the first update.")
    double: bool = setting(False, "Double DQN: the latest weights choose the next action.")
    dueling: bool = setting(False, "Learn Q as a state's value plus an action's advantage.")
    n: int = setting(1, "The number of rewards in each n-step return.")
    prioritized: bool = setting(False, "Prioritized replay: draw steps with large errors more.")
    priority_exponent: float = setting(0.6, "A step is drawn in proportion to |δ| to this power.")
    correction: Schedule = setting(0.5, "β, from 0 to 1: how far to undo the priorities' bias.")

    default_activation: ClassVar[str | None] = "relu"
    network_step: ClassVar[Schedule] = Visits(100_000, "step", start=5e-4, end=5e-5)
    fitted_epsilon: ClassVar[Schedule] = Decay(1, 0.05, 10_000)

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("buffer_size", self.buffer_size)
        checks.count("batch_size", self.batch_size)
        checks.count("train_every", self.train_every)
        checks.count("target_every", self.target_every)
        checks.count("n", self.n)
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
            return _TABULAR_STEP_SIZE
        return super().alpha(task)

    def build(self, task: Task) -> "DQNRule":
        # Learning without replay is the same as replaying only the latest step.
        buffer_size = int(self.buffer_size) if self.replay else 1
        batch_size = int(self.batch_size) if self.replay else 1
        priority_exponent = self.priority_exponent if self.prioritized else 0.0
        replay = ReplayBuffer.of(task, buffer_size, batch_size, self.n, priority_exponent)
        q = self._new_network(task, batch_size)
        target = self._new_network(task, batch_size)
        np.copyto(target.optimizer.weights, q.optimizer.weights)
        behavior = self.new_behavior(task)
        rate_name = task.watched.exploration_name
        return DQNRule(
            q=q,
            target=target,
            behavior=behavior,
            replay=replay,
            correction=task.rate(self.correction),
            double=self.double,
            learning_starts=int(self.learning_starts) if self.replay else 0,
            train_every=int(self.train_every),
            target_every=int(self.target_every) if self.fixed_targets else 1,
            steps=np.zeros(1, np.int64),
            value_loss=task.diagnostic("value_loss"),
            mean_value=task.diagnostic("value"),
            step_size=task.diagnostic("step_size"),
            exploration=task.diagnostic(rate_name) if rate_name else Diagnostic.unreported(),
            scratch_exploration_rate=task.watched.exploration or task.rate(0),
            scratch_targets=np.zeros(batch_size),
        )

    def _new_network(self, task: Task, batch_size: int) -> BatchedNetwork:
        return task.batch(
            self.chosen(task),
            len(task.actions),
            batch_size,
            self.alpha(task),
            self.initial_value,
            values=True,
            dueling=self.dueling,
        )


@part
class DQNRule(NamedTuple):
    q: BatchedNetwork
    target: BatchedNetwork
    behavior: Behavior
    replay: ReplayBuffer
    correction: Rate
    double: bool
    learning_starts: int
    train_every: int
    target_every: int
    steps: Integers
    value_loss: Diagnostic
    mean_value: Diagnostic
    step_size: Diagnostic
    exploration: Diagnostic
    scratch_exploration_rate: Rate
    """The behavior's ε or temperature, which is saved with the behavior."""
    scratch_targets: Floats

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.behavior.choose(self.q.at(state, actions), rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.replay.add(step)
        self.steps[0] += 1
        if self.steps[0] >= self.learning_starts and self.steps[0] % self.train_every == 0:
            self.update(rng)
            self.step_size.add(self.q.step_size.at(0, 0))
            cell = self.q.engine.cell(step.state)
            self.exploration.add(self.scratch_exploration_rate.at(cell, 0))
        if self.steps[0] % self.target_every == 0:
            self.target.copy_from(self.q)

    def update(self, rng: Generator) -> None:
        """One step down the mean of ½ [y − Q(S, A; w)]² over a minibatch."""
        q, target, replay = self.q, self.target, self.replay
        batch = replay.sample(self.correction.at(0, 0), rng)

        # y = R + γ Q(S′, A*; w⁻), where A* is the best action by w⁻ or, in double DQN, by w.
        y = self.scratch_targets
        target.evaluate(replay.states, batch.next_slots)
        if self.double:
            q.evaluate(replay.states, batch.next_slots)
        for row, next_slot in enumerate(batch.next_slots):
            next_actions = replay.available(next_slot).actions
            if self.double:
                best = q.best_action(row, next_actions)
            else:
                best = target.best_action(row, next_actions)
            y[row] = batch.rewards[row] + batch.discounts[row] * target.output(row, best)

        q.evaluate(replay.states, batch.slots)
        loss = value = 0.0
        for row, action in enumerate(batch.actions):
            td_error = y[row] - q.output(row, action)
            q.set_output_gradient(row, action, batch.weights[row] * td_error)
            replay.update_priority(batch.slots[row], td_error)
            loss += td_error**2 / 2
            value += q.output(row, action)
        q.learn(len(batch.slots))
        self.value_loss.add(loss / len(y))
        self.mean_value.add(value / len(y))
