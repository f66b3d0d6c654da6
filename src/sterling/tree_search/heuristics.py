"""A user's value function, priors or rollout policy, as a part that a search can ask."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.models.measures import per_state
from sterling.policies.base import Mixture
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy, is_named
from sterling.policies.function import FunctionPolicy
from sterling.spaces import Labels
from sterling.training.task import Task

_MOST_REMEMBERED = 10_000_000


@part
def _row(states: Array, rows: int) -> int:
    if states.ndim == 1:
        return states[0] if rows > 1 else 0
    return 0


@part
class Advice(NamedTuple):
    """On a finite space, Python is asked only once about each state if its answers cannot vary."""

    given: bool
    function: Callback
    state: Array
    mask: Flags
    known: Flags
    answers: Floats

    @classmethod
    def of(
        cls, task: Task, ask: Callable[[Any, Flags], Any] | None, width: int, sure: bool
    ) -> "Advice":
        states, mask = task.states, np.zeros(len(task.actions), bool)
        size = len(states) if isinstance(states, Labels) and sure and ask else 1
        size = size if size * width <= _MOST_REMEMBERED else 1
        state, known, answers = states.buffer(1), np.zeros(size, bool), np.zeros((size, width))

        def answer(_: int) -> None:
            assert ask is not None
            row = _row(state, size)
            answers[row], known[row] = ask(states.decode(state[0]), mask.copy()), size > 1

        return cls(
            ask is not None,
            task.callbacks.add(answer) if ask else Callback(0),
            state,
            mask,
            known,
            answers,
        )

    def about(self, state: Any, actions: Integers) -> tuple[Floats]:
        put(self.state, 0, state)
        row = _row(self.state, len(self.known))
        if not self.known[row]:
            for action in range(len(self.mask)):
                self.mask[action] = False
            for action in actions:
                self.mask[action] = True
            self.function.run()
        return (self.answers[row],)

    def value(self, world: Any) -> float:
        """Of the world's state to the first player, or 0 if there is no value function."""
        if not self.given:
            return 0.0
        return world.side() * self.about(world.seen()[0], world.choices().actions)[0][0]


def value_advice(task: Task, value: Any) -> Advice:
    """From a function, a learner, a solution, a dict or an array."""
    function = getattr(value, "value", value)
    if function is not None and not callable(function):
        if not isinstance(states := task.states, Labels):
            raise SterlingError("On continuous states, value must be a function or a learner.")
        table = per_state("value", value, states)

        def function(observation: Any) -> float:
            return table[states.find(observation)]

    def ask(observation: Any, _: Flags) -> float:
        return task.source.sign * checks.number("What value returns", function(observation))

    return Advice.of(task, None if value is None else ask, 1, True)


class _PriorFunction(FunctionPolicy):
    """A function that may also return a list or an array with each action's probability."""

    actions: Labels

    def interpret(self, answer: Any, observation: Any) -> Any:
        listed = isinstance(answer, np.ndarray | list) and np.shape(answer) == (len(self.actions),)
        if listed and answer not in self.actions:
            answer = Mixture(zip(self.actions, np.asarray(answer).tolist(), strict=True))
        return super().interpret(answer, observation)


def policy_advice(task: Task, given: object, sure: bool) -> Advice:
    """From any form of policy, or a function that returns each action's probability."""
    actions = task.actions
    if given is None or is_named(given, "random"):
        return Advice.of(task, None, len(actions), True)
    policy = as_policy(given, task.states, actions)
    if isinstance(policy, FunctionPolicy):
        policy = _PriorFunction(policy.function, actions)

    def ask(observation: Any, mask: Flags) -> Floats:
        shown = mask if policy.depends_on_mask else None
        return policy.probabilities_over(actions, observation, shown)

    return Advice.of(task, ask, len(actions), sure or isinstance(policy, Policy))
