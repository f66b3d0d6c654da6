"""Adapters between the loop, which has a row for each env, and a rule, which sees one step.

Each is an `Actor`. They keep rows and delayed steps out of the agents' files.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats
from sterling.compiled import part
from sterling.compiled.rows import put, put_action
from sterling.errors import SterlingError
from sterling.functions.networks.normalization import Normalization
from sterling.loop.interaction import Actor
from sterling.loop.recurrent_rollouts import InRecurrentRollouts, has_memory
from sterling.loop.rollout import InRollouts
from sterling.loop.rules import Acting, NextActionRule, Rule, takes_next_action
from sterling.simulators.steps import Steps, Transition


@part
def _act_each(rule: Acting, steps: Steps, rng: Generator) -> bool:
    for row in range(len(steps.rows)):
        actions = steps.choices[steps.span[row, 0] : steps.span[row, 1]]
        put_action(steps.action, row, rule.act(steps.state[row], actions, rng))
    return True


@part
class EachStep(NamedTuple):
    """For a rule with `learn(step, rng)`."""

    rule: Rule

    def act(self, steps: Steps, rng: Generator) -> bool:
        return _act_each(self.rule, steps, rng)

    def learn(self, steps: Steps, rng: Generator) -> None:
        for row in range(len(steps.rows)):
            self.rule.learn(steps.transition(row), rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        pass


@part
class HeldStep(NamedTuple):
    """For each row, the step that waits for its next action."""

    state: Array
    action: Array
    reward: Floats
    discount: Floats
    first: Flags

    @classmethod
    def like(cls, steps: Steps) -> "HeldStep":
        return cls(
            state=np.zeros_like(steps.state),
            action=np.zeros_like(steps.action),
            reward=np.zeros_like(steps.reward),
            discount=np.zeros_like(steps.discount),
            first=np.zeros_like(steps.first),
        )

    def keep(self, steps: Steps, row: int) -> None:
        put(self.state, row, steps.state[row])
        put(self.action, row, steps.action[row])
        self.reward[row] = steps.reward[row]
        self.discount[row] = steps.discount[row]
        self.first[row] = steps.first[row]

    def transition(self, steps: Steps, row: int) -> Transition:
        """The held step. Its next state is the one in which the row has just acted."""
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

    rule: NextActionRule
    held: HeldStep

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
            step = steps.transition(row)
            next_action = steps.action[row]
            if step.discount != 0 and len(step.next_actions) > 0:
                next_action = self.rule.act(step.next_state, step.next_actions, rng)
            self.rule.learn(step, next_action, rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        step = self.held.transition(steps, row)
        next_action = self.rule.act(step.next_state, step.next_actions, rng)
        self.rule.learn(step, next_action, rng)


@part
class AllRows(NamedTuple):
    """For a rule that sees all the rows at once, as the loop does."""

    rule: Actor

    def act(self, steps: Steps, rng: Generator) -> bool:
        return self.rule.act(steps, rng)

    def learn(self, steps: Steps, rng: Generator) -> None:
        self.rule.learn(steps, rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        self.rule.cut_off(steps, row, rng)


Adapter: TypeAlias = AllRows | EachStep | WithNextAction | InRollouts | InRecurrentRollouts


@part
class Normalizing(NamedTuple):
    """An adapter whose rule has networks. Their statistics see each step before the rule does."""

    adapter: Adapter
    normalization: Normalization

    def act(self, steps: Steps, rng: Generator) -> bool:
        return self.adapter.act(steps, rng)

    def learn(self, steps: Steps, rng: Generator) -> None:
        normalization = self.normalization
        for row in range(len(steps.rows)):
            if steps.idle[row] or not normalization.is_running[0]:
                continue
            if steps.first[row]:
                normalization.add_state(steps.state[row])
            if not steps.terminated[row]:  # No network acts in a terminal state.
                normalization.add_state(steps.next_state[row])
            normalization.rewards.add(steps.reward[row])
        self.adapter.learn(steps, rng)

    def cut_off(self, steps: Steps, row: int, rng: Generator) -> None:
        self.adapter.cut_off(steps, row, rng)


def actor_for(rule: Any, steps: Steps, in_rollouts: bool) -> Adapter:
    """The rule as the loop sees it. `in_rollouts` is what its agent declares."""
    if in_rollouts:
        return InRecurrentRollouts(rule) if has_memory(rule) else InRollouts(rule)
    if not (hasattr(rule, "act") and hasattr(rule, "learn")):
        raise SterlingError(
            f"An agent's build must return a rule with act and learn, not {rule!r}."
        )
    if takes_next_action(rule):
        return WithNextAction(rule, HeldStep.like(steps))
    return EachStep(rule)
