"""Dyna, and Dyna-Q+ (Sutton 1990; Silver, lecture 8)."""

import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.control.q_learning import QLearning
from sterling.agents.replay import Replay
from sterling.agents.settings import Prediction, Stepping
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import is_ours, part, parts_of
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.functions.networks.values import NetworkTrace
from sterling.functions.values import Trace
from sterling.learned_models import NeuralModel, TableLookup
from sterling.learned_models.kind import ModelKind, check_kind
from sterling.loop.episode import Episode
from sterling.loop.rollout import Rollout
from sterling.policies.distributions import Offered
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent, setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_POINTS_KEPT = 20_000


@dataclass(frozen=True, kw_only=True)
class Dyna(Agent):
    """After each real step, a one-step agent also learns from steps that its model imagines."""

    agent: Agent | None = setting(None, "By default QLearning; on a table, with α and ε at 0.1.")
    model: ModelKind | None = setting(None, "By default TableLookup(), or else NeuralModel().")
    planning_steps: int = setting(10, "The imagined steps for each real one.")
    bonus: float = setting(0.0, "κ of Dyna-Q+: planning adds κ √τ to a pair untried for τ steps.")

    takes_logs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_kind(self.model)
        checks.count("planning_steps", self.planning_steps, 0)
        checks.number("bonus", self.bonus, 0)
        if not isinstance(self.agent, Agent | None) or isinstance(self.agent, Dyna):
            raise SterlingError(f"agent must be such as QLearning(), not {self.agent!r:.80}.")

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.planning_steps == 0:
            because, fix = "planning_steps is 0", "Raise that, or leave it out."
            yield from if_changed(self, "model", "bonus", because=because, fix=fix, refused=False)

    def build(self, task: Task) -> "DynaRule":
        default = QLearning(step_size=0.1, epsilon=0.1) if task.is_finite else QLearning()
        inner = self.agent or default
        if hasattr(task.source, "log") and (isinstance(inner, Prediction) or self.bonus):
            raise SterlingError(
                "On a log, Dyna plans only the logged actions. Give it QLearning, and no bonus."
            )
        rule = inner.build(task)
        memories: Any = Trace, NetworkTrace, Episode, Replay, Rollout
        ours = is_ours(type(inner)) and not isinstance(inner, Stepping)
        if ours or inner.averages or inner.actor(rule) or parts_of(rule, memories):
            raise SterlingError(
                "Dyna's steps do not follow one another, so its agent must learn discounted values "
                "from one step, as QLearning, Sarsa, ExpectedSarsa, DoubleQLearning and TD do."
            )
        if self.bonus and not task.is_finite:
            raise SterlingError(
                "bonus counts the steps since each pair, so it needs finite states."
            )
        table = TableLookup(forgetting=1.0 * (self.bonus > 0))
        model = (self.model or (table if task.is_finite else NeuralModel())).build(task).part
        return DynaRule(
            inner=_WithDrawnAction(rule)
            if len(inspect.signature(rule.learn).parameters) == 3
            else rule,
            model=model,
            visited=_Pairs.of(task) if task.is_finite else _Points.of(task),
            planning_steps=int(self.planning_steps),
            bonus=float(self.bonus),
            on_policy=isinstance(inner, Prediction),
            discount=task.discount,
        )

    def _own(self, rule: Any) -> tuple[Agent, Any]:
        drawn = isinstance(rule.inner, _WithDrawnAction)
        return self.agent or QLearning(), rule.inner.rule if drawn else rule.inner

    def learned(self, rule: Any) -> Any:
        agent, own = self._own(rule)
        return agent.learned(own)

    def learns_q(self, rule: Any) -> bool:
        agent, own = self._own(rule)
        return agent.learns_q(own)

    def target(self) -> Any:
        return self.agent.target() if self.agent else None


@part
class DynaRule(NamedTuple):
    inner: Any
    model: Any
    visited: Any
    planning_steps: int
    bonus: float
    on_policy: bool
    """A state's value is that of the policy's action, not of any that was tried."""
    discount: float

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        self.model.meet(state, actions)
        return self.inner.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        self.inner.learn(step, rng)
        self.model.update(step)
        self.visited.add(step)
        for _ in range(self.planning_steps):
            self.plan(rng)

    def plan(self, rng: Generator) -> None:
        """S and A are drawn from those seen, and R and S′ from the model."""
        state, action = self.visited.draw(rng)
        if self.on_policy:
            action = self.inner.act(state, self.model.actions(state).actions, rng)
        elif self.bonus:
            actions = self.model.actions(state).actions
            action = np.int64(actions[int(rng.random() * len(actions))])
        if self.bonus or self.model.knows(state, action):
            reward, after, ended, actions = self.model.sample(state, action, rng)
            if self.bonus:
                reward += self.bonus * math.sqrt(self.visited.age(state, action))
            discount = 0.0 if ended else self.discount
            self.inner.learn(
                Transition(state, action, reward, discount, after, actions, False, ended), rng
            )


@part
class _WithDrawnAction(NamedTuple):
    """For SARSA: A′ is drawn from the policy."""

    rule: Any

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.rule.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        goes_on = step.discount != 0 and len(step.next_actions) > 0
        after = self.rule.act(step.next_state, step.next_actions, rng) if goes_on else step.action
        self.rule.learn(step, after, rng)


@part
class _Pairs(NamedTuple):
    """Each state that was visited is as likely, and then each action that was tried in it."""

    counts: Integers
    """The states, and the steps."""
    states: Integers
    tried: Offered
    times: Floats

    @classmethod
    def of(cls, task: Task) -> "_Pairs":
        tried, states = Offered.of(np.zeros(task.shape, bool)), np.zeros(task.shape[0], np.int64)
        return cls(np.zeros(2, np.int64), states, tried, np.zeros(task.shape))

    def add(self, step: Transition) -> None:
        if len(self.tried.at(step.state).actions) == 0:
            self.states[self.counts[0]] = step.state
            self.counts[0] += 1
        self.counts[1] += 1
        self.tried.masks[step.state, step.action] = True
        self.times[step.state, step.action] = self.counts[1]

    def draw(self, rng: Generator) -> tuple[int, Any]:
        state = self.states[int(rng.random() * self.counts[0])]
        actions = self.tried.at(state).actions
        return state, np.int64(actions[int(rng.random() * len(actions))])

    def age(self, state: int, action: int) -> float:
        return self.counts[1] - self.times[state, action]


@part
class _Points(NamedTuple):
    """The latest steps' states and actions."""

    steps: Integers
    states: Array
    actions: Integers

    @classmethod
    def of(cls, task: Task) -> "_Points":
        return cls(
            np.zeros(1, np.int64),
            task.states.buffer(_POINTS_KEPT),
            np.zeros(_POINTS_KEPT, np.int64),
        )

    def add(self, step: Transition) -> None:
        put(self.states, self.steps[0] % _POINTS_KEPT, step.state)
        self.actions[self.steps[0] % _POINTS_KEPT] = step.action
        self.steps[0] += 1

    def draw(self, rng: Generator) -> tuple[Any, int]:
        row = int(rng.random() * min(self.steps[0], _POINTS_KEPT))
        return self.states[row], self.actions[row]

    def age(self, state: Any, action: int) -> float:
        return 0.0
