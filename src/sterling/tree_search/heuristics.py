"""A user's value function, priors or rollout policy, as a part that a compiled search can call."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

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
from sterling.training.learned import Learned
from sterling.training.task import Task
from sterling.tree_search.generative import GenerativeModel
from sterling.tree_search.learned_heuristics import (
    LearnedProbabilities,
    LearnedValue,
    in_one_pass,
    learned_policy,
    learned_values,
)

_MAX_CACHED_NUMBERS = 10_000_000


class HasValue(Protocol):
    """A result that knows the values of states, such as a solution or a learner."""

    @property
    def value(self) -> Callable[..., object]: ...


ValueLike: TypeAlias = HasValue | Callable[..., float] | Mapping[Any, float] | ArrayLike
"""Every form in which users may give a value function."""


@part
def _cache_row(state: Array, rows: int) -> int:
    """A cache has a row for each finite state, or else one row that all states share."""
    if state.ndim == 1:
        return state[0] if rows > 1 else 0
    return 0


@part
class Heuristic(NamedTuple):
    """A Python function of a state and its mask, which returns one number or one for each action.

    On a finite space, a function whose answers cannot vary is called only once for each state.
    """

    given: bool
    function: Callback
    state: Array
    mask: Flags
    cached: Flags
    answers: Floats

    @classmethod
    def of(
        cls,
        task: Task,
        function: Callable[[object, Flags], Floats | float] | None,
        width: int,
        deterministic: bool,
    ) -> "Heuristic":
        states = task.states
        rows = 1
        is_cacheable = function is not None and deterministic
        if is_cacheable and isinstance(states, Labels):
            rows = len(states) if len(states) * width <= _MAX_CACHED_NUMBERS else 1
        state = states.buffer(1)
        mask = np.zeros(len(task.actions), bool)
        cached = np.zeros(rows, bool)
        answers = np.zeros((rows, width))
        if function is None:
            return cls(False, Callback(0), state, mask, cached, answers)

        def answer(_: int) -> None:
            row = _cache_row(state, rows)
            answers[row] = function(states.decode(state[0]), mask.copy())
            cached[row] = rows > 1

        return cls(True, task.callbacks.add(answer), state, mask, cached, answers)

    def at(self, model: GenerativeModel, actions: Integers) -> tuple[Floats]:
        """The answer for the model's current state, in which `actions` are available."""
        put(self.state, 0, model.seen()[0])
        row = _cache_row(self.state, len(self.cached))
        if not self.cached[row]:
            for action in range(len(self.mask)):
                self.mask[action] = False
            for action in actions:
                self.mask[action] = True
            self.function.run()
        return (self.answers[row],)

    def leaf_value(self, model: GenerativeModel) -> float:
        """The current state's value to the first player, or 0 if there is no value function."""
        if not self.given:
            return 0.0
        answer = self.at(model, model.choices().actions)[0]
        return model.side() * answer[0]


ValueHeuristic: TypeAlias = Heuristic | LearnedValue
PolicyHeuristic: TypeAlias = Heuristic | LearnedProbabilities


def value_and_priors(
    task: Task, value: ValueLike | None, priors: object
) -> tuple[ValueHeuristic, PolicyHeuristic]:
    """Where the two are heads of one network, one forward pass serves both."""
    values = learned_values(task, value)
    policy = learned_policy(task, priors, as_priors=True)
    if values and policy and (both := in_one_pass(task, values, policy)):
        return both
    prior = policy.part(task) if policy else _policy_heuristic(task, priors, deterministic=True)
    return value_heuristic(task, value), prior


def rollout_heuristic(task: Task, given: object) -> PolicyHeuristic:
    """From any form of policy."""
    policy = learned_policy(task, given, as_priors=False)
    return policy.part(task) if policy else _policy_heuristic(task, given, deterministic=False)


def value_heuristic(task: Task, given: ValueLike | None) -> ValueHeuristic:
    """From a function, a learner, a solution, a dict or an array."""
    if given is None:
        return Heuristic.of(task, None, 1, deterministic=True)
    if values := learned_values(task, given):
        return values.part(task)
    value_of = _value_function(task, given)

    def value(observation: object, _: Flags) -> float:
        return task.source.sign * checks.number("What value returns", value_of(observation))

    return Heuristic.of(task, value, 1, deterministic=True)


def _value_function(task: Task, given: ValueLike) -> Callable[..., object]:
    if isinstance(given, Learned):  # Its values are rewards, even where the problem has costs.
        return lambda observation: given.task.source.sign * given.value(observation)
    function = getattr(given, "value", given)
    if callable(function):
        return function
    states = task.states
    if not isinstance(states, Labels):
        raise SterlingError("On continuous states, value must be a function or a learner.")
    table = per_state("value", given, states)
    return lambda observation: table[states.find(observation)]


class _PriorFunction(FunctionPolicy):
    """A function that may also return a list or an array with each action's probability."""

    actions: Labels

    def interpret(self, answer: object, observation: object) -> object:
        is_row = isinstance(answer, np.ndarray | list) and np.shape(answer) == (len(self.actions),)
        if is_row and answer not in self.actions:
            answer = Mixture(zip(self.actions, np.asarray(answer).tolist(), strict=True))
        return super().interpret(answer, observation)


def _policy_heuristic(task: Task, given: object, *, deterministic: bool) -> Heuristic:
    """From any form of policy, or a function that returns each action's probability.

    `deterministic` says whether a function may be taken to answer alike each time. A table does.
    """
    actions = task.actions
    if given is None or is_named(given, "random"):
        return Heuristic.of(task, None, len(actions), deterministic=True)
    policy = as_policy(given, task.states, actions)
    if isinstance(policy, FunctionPolicy):
        policy = _PriorFunction(policy.function, actions)

    def probabilities(observation: object, mask: Flags) -> Floats:
        shown = mask if policy.depends_on_mask else None
        return policy.probabilities_over(actions, observation, shown)

    is_table = isinstance(policy, Policy)
    return Heuristic.of(task, probabilities, len(actions), deterministic or is_table)
