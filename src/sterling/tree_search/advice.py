"""A user's value function, priors or rollout policy, as a part that a search can ask."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.models.following import takes
from sterling.models.measures import per_state
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy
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


def policy_advice(task: Task, policy: Any, sure: bool) -> Advice:
    """From any form of policy, or a function that returns each action's probability."""
    actions = task.actions
    if policy is None or (isinstance(policy, str) and policy == "random"):
        return Advice.of(task, None, len(actions), True)
    given: Any = as_policy(policy, task.states, actions)
    listed = isinstance(given, Policy)

    def function(observation: Any, mask: Flags) -> Any:
        if listed:
            return dict(zip(given.actions, given.probabilities(observation).tolist(), strict=True))
        answer = given(observation, **({"mask": mask} if masked else {}))
        chances = isinstance(answer, np.ndarray | list) and np.shape(answer) == (len(actions),)
        return (
            dict(zip(actions, np.asarray(answer).tolist(), strict=True))
            if chances and answer not in actions
            else answer
        )

    masked = takes(given, "mask")
    asker = task.asker(given if hasattr(given, "snapshot") else function)
    return Advice.of(task, asker, len(actions), sure or listed)
