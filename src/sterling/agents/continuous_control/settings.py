"""What SAC and TD3 have in common. The defaults are ours, but for τ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sterling import checks
from sterling.agents.continuous_control.critics import TwinCritics
from sterling.agents.continuous_control.noise import ActionNoise
from sterling.agents.replay import ReplayBuffer
from sterling.arrays import Flags, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.kinds import Network
from sterling.policies.schedules import Schedule, check_rate
from sterling.simulators.steps import Transition
from sterling.spaces import Labels, Parts, Vector
from sterling.training.agent import Agent, setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed


@part
class UpdateSchedule(NamedTuple):
    """Says after which steps to update. Until a reward is not 0, there is nothing to learn."""

    learning_starts: int
    train_every: int
    steps: Integers
    has_reward: Flags

    def is_due_after(self, step: Transition) -> bool:
        """Call it once a step."""
        self.steps[0] += 1
        self.has_reward[0] |= step.reward != 0
        has_started = self.has_reward[0] and self.steps[0] >= self.learning_starts
        return bool(has_started and self.steps[0] % self.train_every == 0)


@dataclass(frozen=True, kw_only=True)
class OffPolicyActorCritic(Agent):
    """An actor that climbs the gradient of its critics, which learn from a replay buffer."""

    function: Network | None = setting(None, "The actor's network. By default Network(64, 64).")
    critic_function: Network | None = setting(
        None, "The network of each critic. By default it is the same as function."
    )
    step_size: Schedule = setting(1e-3, "The actor's learning rate.")
    critic_step_size: Schedule | None = setting(
        None, "The critics' learning rate. By default it is step_size."
    )
    buffer_size: int = setting(250_000, "How many of the latest steps the replay buffer keeps.")
    batch_size: int = setting(128, "The number of steps in each minibatch.")
    train_every: int = setting(1, "The number of steps between updates.")
    learning_starts: int = setting(1_000, "The number of steps before the first update.")
    target_step_size: float = setting(0.005, "τ: how far a target network moves in each update.")
    n: int = setting(3, "The number of rewards in each n-step return.")
    correlated_noise: bool = setting(
        True, "Explore with pink noise. False draws it anew each step."
    )

    takes_continuous_actions: ClassVar[bool] = True
    needs_continuous_actions: ClassVar[bool] = True
    why_no_values: ClassVar[str] = "has critics that value a state only together with an action"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_perceptron("function", self.function)
        _check_perceptron("critic_function", self.critic_function)
        check_rate("step_size", self.step_size, math.inf, above=True, timed=True)
        if self.critic_step_size is not None:
            check_rate("critic_step_size", self.critic_step_size, math.inf, above=True, timed=True)
        checks.count("buffer_size", self.buffer_size)
        checks.count("batch_size", self.batch_size)
        checks.count("train_every", self.train_every)
        checks.count("learning_starts", self.learning_starts, 0)
        checks.number("target_step_size", self.target_step_size, 0, 1, above=True)
        checks.count("n", self.n)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.n > self.buffer_size:
            because = f"the buffer holds only {int(self.buffer_size):,} steps"
            yield from if_changed(self, "n", because=because, fix="Lower it, or raise buffer_size.")

    def learned(self, rule: object) -> None:
        return None

    def _actions(self, task: Task) -> Vector:
        name = type(self).__name__
        task.refuse_games(name)
        if isinstance(task.source.actions, Labels | Parts):
            raise SterlingError(
                f"{name} is for continuous actions, and those of {task.source.name} are finite. "
                "Use DQN or PPO."
            )
        return task.source.actions

    def _new_actor(self, task: Task, outputs: int) -> BatchedNetwork:
        function = self.function or Network()
        rows = int(self.batch_size)
        return task.batch(function, outputs, rows, self.step_size, 0.0, preferences=True)

    def _new_critics(self, task: Task) -> TwinCritics:
        return TwinCritics.of(
            task,
            self._actions(task),
            self.critic_function or self.function or Network(),
            int(self.batch_size),
            self.critic_step_size or self.step_size,
            float(self.target_step_size),
        )

    def _new_replay(self, task: Task) -> ReplayBuffer:
        return ReplayBuffer.of(task, self.buffer_size, self.batch_size, self.n)

    def _new_noise(self, task: Task) -> ActionNoise:
        return ActionNoise.of(self._actions(task).size, self.correlated_noise)

    def _new_schedule(self) -> UpdateSchedule:
        counts = int(self.learning_starts), int(self.train_every)
        return UpdateSchedule(*counts, np.zeros(1, np.int64), np.zeros(1, bool))


def _check_perceptron(name: str, function: object) -> None:
    if function is not None and not (isinstance(function, Network) and function.module is None):
        raise SterlingError(
            f"{name} must be a perceptron, such as Network(256, 256), not {function!r:.80}. For "
            "other functions with continuous actions, use PPO."
        )
