"""Adapters that keep rows and held steps out of the agents' files."""

import functools
import inspect
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats
from sterling.compiled import part
from sterling.compiled.rows import put, put_action
from sterling.errors import SterlingError
from sterling.loop.interaction import Actor
from sterling.loop.rollout import InRollouts
from sterling.simulators.steps import Steps, Transition


@part
def _act_each(rule: Any, steps: Steps, rng: Generator) -> bool:
    for row in range(len(steps.rows)):
        actions = steps.choices[steps.span[row, 0] : steps.span[row, 1]]
        put_action(steps.action, row, rule.act(steps.state[row], actions, rng))
    return True


@part
class EachStep(NamedTuple):
    """For a rule with `learn(step, rng)`."""

    rule: Any

    def act(self, steps: Steps, rng: Generator) -> bool:
        return _act_each(self.rule, steps, rng)

    def learn(self, steps: Steps, rng: Generator) -> None:
        for row in range(len(steps.rows)):
            self.rule.learn(steps.transition(row), rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


@part
class Held(NamedTuple):
    state: Array
    action: Array
    reward: Floats
    discount: Floats
    first: Flags

    def keep(self, steps: Steps, row: int) -> None:
        put(self.state, row, steps.state[row])
        put(self.action, row, steps.action[row])
        self.reward[row], self.discount[row] = steps.reward[row], steps.discount[row]
        self.first[row] = steps.first[row]

    def transition(self, steps: Steps, row: int) -> Transition:
        return Transition(
            self.state[row],
            self.action[row],
            self.reward[row],
            self.discount[row],
            steps.state[row],
            steps.choices[steps.span[row, 0] : steps.span[row, 1]],
            self.first[row],
            False,
        )


@part
class WithNextAction(NamedTuple):
    """For a rule with `learn(step, next_action, rng)`: holds each step until A′ has been taken."""

    rule: Any
    held: Held

    def act(self, steps: Steps, rng: Generator) -> bool:
        return _act_each(self.rule, steps, rng)

    def learn(self, steps: Steps, rng: Generator) -> None:
        for row in range(len(steps.rows)):
            if not steps.first[row]:
                self.rule.learn(self.held.transition(steps, row), steps.action[row], rng)
            if not steps.last[row]:
                self.held.keep(steps, row)
                continue
            # No A′ will come. After a time limit, the one that would have is drawn instead.
            step, next_action = steps.transition(row), steps.action[row]
            if step.discount != 0 and len(step.next_actions) > 0:
                next_action = self.rule.act(step.next_state, step.next_actions, rng)
            self.rule.learn(step, next_action, rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        step = self.held.transition(steps, row)
        self.rule.learn(step, self.rule.act(step.next_state, step.next_actions, rng), rng)


@functools.lru_cache(256)
def _parameter_count(function: Any) -> int:
    return len(inspect.signature(function).parameters)


def _takes_next_action(learn: Any) -> bool:
    if inspect.ismethod(learn):
        return _parameter_count(learn.__func__) == 4
    return len(inspect.signature(learn).parameters) == 3


def actor_for(rule: Any, steps: Steps, in_rollouts: bool) -> Actor:
    if in_rollouts:
        return InRollouts(rule)
    if not (hasattr(rule, "act") and hasattr(rule, "learn")):
        raise SterlingError(
            f"An agent's build must return a rule with act and learn, not {rule!r}."
        )
    if not _takes_next_action(rule.learn):
        return EachStep(rule)
    like = steps.state, steps.action, steps.reward, steps.discount, steps.first
    return WithNextAction(rule, Held(*map(np.zeros_like, like)))
