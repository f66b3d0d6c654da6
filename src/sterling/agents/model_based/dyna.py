"""Dyna-Q, Dyna-Q+, and Dyna around any other one-step agent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.control.q_learning import QLearning
from sterling.agents.model_based.search_control import RecentSteps, VisitedPairs
from sterling.agents.replay import ReplayBuffer
from sterling.agents.settings import Control, Prediction
from sterling.arrays import Integers, signed
from sterling.compiled import is_ours, part, parts_of
from sterling.errors import SterlingError
from sterling.functions.networks.values import NetworkTrace
from sterling.functions.values import Trace
from sterling.learned_models import NeuralModel, TableLookup
from sterling.learned_models.kind import ModelKind, check_kind
from sterling.loop.episode import Episode
from sterling.loop.rollout import Rollout
from sterling.loop.rules import NextActionRule, Rule, takes_next_action
from sterling.policies.exploration import State, random_action
from sterling.policies.forms import PolicyLike
from sterling.simulators.steps import Transition
from sterling.training.agent import Agent, setting
from sterling.training.snapshots import LearnedFunction
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_MEMORIES: tuple[type, ...] = (Trace, NetworkTrace, Episode, ReplayBuffer, Rollout)
"""A rule that holds one of these parts takes its steps to follow one another."""


@dataclass(frozen=True, kw_only=True)
class Dyna(Agent):
    """Dyna: a one-step agent that also learns from steps which a learned model simulates.

    After each real step, it updates the agent and the model. It then plans, by repeating:

        S, A ← a state and an action that were seen
        R, S′ ← Model(S, A)
        update the agent from S, A, R, S′

    By default it is Dyna-Q, and with a `bonus` it is Dyna-Q+.

    If the agent is SARSA, its next action is drawn afresh in planning. A regression model is fitted
    after 20 steps, and again whenever the steps have grown by a quarter or by 2,000. Dyna-Q+ needs
    finite states. It also simulates actions that were never tried, and its default table has
    `forgetting=1`.

    References
    ----------
    Sutton (1990). Sutton and Barto (2018), sections 8.2 and 8.3. Silver, lecture 8.
    """

    agent: Agent | None = setting(
        None, "The one-step agent. By default QLearning, which on a table has α and ε at 0.1."
    )
    model: ModelKind | None = setting(
        None, "The model to learn. By default TableLookup() on finite states, else NeuralModel()."
    )
    planning_steps: int = setting(10, "The number of simulated steps after each real one.")
    bonus: float = setting(
        0.0, "κ of Dyna-Q+: planning adds κ √τ to the reward of a pair that is untried for τ steps."
    )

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
            because = "planning_steps is 0"
            fix = "Raise that, or leave it out."
            yield from if_changed(self, "model", "bonus", because=because, fix=fix, refused=False)

    def needs_finite_states(self) -> bool:
        return isinstance(self.model, TableLookup | None) or super().needs_finite_states()

    def build(self, task: Task) -> "DynaRule":
        agent = self.agent or _default_agent(task)
        predicts = isinstance(agent, Prediction)
        if task.is_logged and (predicts or self.bonus > 0):
            raise SterlingError(
                "On a log, Dyna plans only the logged actions. Give it QLearning, and no bonus."
            )
        rule = agent.build(task)
        if not _learns_from_single_steps(agent, rule):
            raise SterlingError(
                "Dyna's steps do not follow one another, so its agent must learn discounted values "
                "from one step, as QLearning, Sarsa, ExpectedSarsa, DoubleQLearning and TD do."
            )
        if self.bonus > 0 and not task.is_finite:
            raise SterlingError(
                "bonus counts the steps since each pair, so it needs finite states."
            )
        model = self.model or self._default_model(task)
        return DynaRule(
            inner=_WithDrawnAction(rule) if takes_next_action(rule) else rule,
            model=model.build(task).part,
            visited=VisitedPairs.of(task) if task.is_finite else RecentSteps.of(task),
            planning_steps=int(self.planning_steps),
            bonus=float(self.bonus),
            predicts=predicts,
            discount=task.discount,
        )

    def _default_model(self, task: Task) -> ModelKind:
        if not task.is_finite:
            return NeuralModel()
        # Dyna-Q+ is for worlds that change, so its model keeps only the latest outcome.
        return TableLookup(forgetting=1.0 if self.bonus > 0 else 0.0)

    def learned(self, rule: "DynaRule") -> LearnedFunction:
        return (self.agent or QLearning()).learned(_agents_own(rule))

    def learns_q(self, rule: "DynaRule") -> bool:
        return (self.agent or QLearning()).learns_q(_agents_own(rule))

    def target(self) -> "PolicyLike | None":
        return self.agent.target() if self.agent else None


def _default_agent(task: Task) -> Agent:
    """On a table it has the rates of Sutton and Barto's Dyna maze (example 8.1)."""
    return QLearning(step_size=0.1, epsilon=0.1) if task.is_finite else QLearning()


def _learns_from_single_steps(agent: Agent, rule: object) -> bool:
    """Whether an agent learns discounted values from steps in any order."""
    if is_ours(type(agent)) and not isinstance(agent, Prediction | Control):
        return False
    if agent.averages or agent.actor(rule) is not None:
        return False
    return not any(parts_of(rule, memory) for memory in _MEMORIES)


def _agents_own(rule: "DynaRule") -> object:
    """The rule that the inner agent built."""
    return rule.inner.rule if isinstance(rule.inner, _WithDrawnAction) else rule.inner


@part
class DynaRule(NamedTuple):
    inner: Rule
    model: Any
    """A `Counts` or a `RegressionModel`, which suits the kind of state."""
    visited: VisitedPairs | RecentSteps
    planning_steps: int
    bonus: float
    predicts: bool
    """Whether the agent learns a policy's state values, so that planning must follow the policy."""
    discount: float

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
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
        has_bonus = self.bonus > 0
        if self.predicts:
            action = self.inner.act(state, self.model.actions(state).actions, rng)
        elif has_bonus:  # Dyna-Q+ also plans actions that were never tried.
            action = signed(random_action(self.model.actions(state).actions, rng))
        if not (has_bonus or self.model.knows(state, action)):
            return
        reward, next_state, terminated, next_actions = self.model.sample(state, action, rng)
        if has_bonus:
            reward += self.bonus * math.sqrt(self.visited.steps_since(state, action))
        discount = 0.0 if terminated else self.discount
        step = Transition(
            state, action, reward, discount, next_state, next_actions, False, terminated
        )
        self.inner.learn(step, rng)


@part
class _WithDrawnAction(NamedTuple):
    """Lets SARSA learn from a single step, by drawing A′ from its policy."""

    rule: NextActionRule

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        return self.rule.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        if step.discount != 0 and len(step.next_actions) > 0:
            next_action = self.rule.act(step.next_state, step.next_actions, rng)
        else:
            next_action = step.action  # Any action will do, since its value is not used.
        self.rule.learn(step, next_action, rng)
