"""A learner's network or features as a search's value function or priors, with no call to Python.

A table is left to `Heuristic`, which looks each state up only once.
"""

from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import INDEX, Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.functions.learned_policy import LearnedPolicy
from sterling.functions.networks.values import NetworkValues
from sterling.functions.snapshots import NetworkSnapshot, Snapshot
from sterling.functions.values import Values
from sterling.policies.distributions import Argmax, Softmax
from sterling.policies.exploration import ActionValues
from sterling.spaces import Space
from sterling.training.learned import Learned
from sterling.training.learner import Learner
from sterling.training.task import Task
from sterling.tree_search.generative import GenerativeModel


@part
def _holds(states: Array, state: Any) -> bool:
    """states[0] == state"""
    if states.ndim == 1:
        return states[0] == state
    is_same = True
    for i in range(states.shape[1]):
        is_same &= states[0, i] == state[i]
    return is_same


@part
class LearnedOutputs(NamedTuple):
    """A function's outputs in a model's current state. The latest are kept for a second reader."""

    function: Values | NetworkValues
    columns: Integers
    """All the columns of the function."""
    has_state: Flags
    state: Array
    outputs: Floats

    @classmethod
    def of(cls, task: Task, snapshot: Snapshot) -> "LearnedOutputs":
        """The function has scratch space of its own, so the snapshot's lock is not needed."""
        function = snapshot.new_function(task.callbacks)
        columns = np.arange(snapshot.columns, dtype=INDEX)
        outputs = np.zeros(snapshot.columns)
        return cls(function, columns, np.zeros(1, bool), task.states.buffer(1), outputs)

    def at(self, model: GenerativeModel) -> tuple[Floats]:
        state = model.seen()[0]
        if not (self.has_state[0] and _holds(self.state, state)):
            values = self.function.at(state, self.columns).values
            for column in range(len(self.outputs)):
                self.outputs[column] = values[column]
            put(self.state, 0, state)
            self.has_state[0] = True
        return (self.outputs,)


@part
class LearnedValue(NamedTuple):
    given: bool
    outputs: LearnedOutputs
    by_action: bool
    """Whether the outputs are action values. Otherwise the last one is the state's value."""
    sign: float

    def leaf_value(self, model: GenerativeModel) -> float:
        """The current state's value to the first player."""
        outputs = self.outputs.at(model)[0]
        value = outputs[-1]
        if self.by_action:
            value = ActionValues(0, 0, model.choices().actions, outputs).best_value()
        return model.side() * self.sign * value


@part
class LearnedProbabilities(NamedTuple):
    given: bool
    outputs: LearnedOutputs
    distribution: Argmax | Softmax
    probabilities: Floats

    def at(self, model: GenerativeModel, actions: Integers) -> tuple[Floats]:
        """The probability of each of the `actions`, which are those of the current state."""
        for action in actions:
            self.probabilities[action] = 0
        self.distribution.probabilities(self.outputs.at(model)[0], actions, self.probabilities)
        return (self.probabilities,)


class ValueFunction(NamedTuple):
    snapshot: Snapshot
    by_action: bool
    sign: float
    """-1 if only one of the learner's problem and the search's has costs."""

    def part(self, task: Task, outputs: LearnedOutputs | None = None) -> LearnedValue:
        outputs = outputs or LearnedOutputs.of(task, self.snapshot)
        return LearnedValue(True, outputs, self.by_action, self.sign)


class PolicyFunction(NamedTuple):
    snapshot: Snapshot
    distribution: Argmax | Softmax

    def part(self, task: Task, outputs: LearnedOutputs | None = None) -> LearnedProbabilities:
        outputs = outputs or LearnedOutputs.of(task, self.snapshot)
        return LearnedProbabilities(True, outputs, self.distribution, np.zeros(len(task.actions)))


def learned_values(task: Task, given: object) -> ValueFunction | None:
    """None unless `given` is a learner whose values a search on this task can work out itself."""
    learned = given._run.learned() if isinstance(given, Learner) else given
    if not isinstance(learned, Learned) or not _suits(task, learned.estimates, learned.task.states):
        return None
    if learned.by_action and not (learned.is_greedy and _has_actions(task, learned)):
        return None
    sign = learned.task.source.sign * task.source.sign
    return ValueFunction(learned.estimates, learned.by_action, sign)


def learned_policy(task: Task, given: object, as_priors: bool) -> PolicyFunction | None:
    """None unless `given` is a learner or a policy that a search can work out itself.

    A learner that is greedy in the preferences that it has learned gives their softmax `as_priors`.
    """
    if isinstance(given, Learner):
        learned = given._run.kept_or_latest()
        snapshot = learned.policy_function
        has_preferences = isinstance(learned.distribution, Argmax)
        if as_priors and has_preferences and _has_actions(task, learned):
            softmax = Softmax(np.zeros(0))
            is_usable = _suits(task, snapshot, learned.task.states)
            return PolicyFunction(snapshot, softmax) if is_usable else None
        given = learned.policy
    if not (isinstance(given, LearnedPolicy) and isinstance(given.distribution, Argmax | Softmax)):
        return None
    if given.actions == task.actions and _suits(task, given.snapshot, given.states):
        return PolicyFunction(given.snapshot, given.distribution)
    return None


def in_one_pass(
    task: Task, values: ValueFunction, policy: PolicyFunction
) -> tuple[LearnedValue, LearnedProbabilities] | None:
    """Both parts on one network, if the two functions differ only in their last layers."""
    first, second = policy.snapshot, values.snapshot
    if not (isinstance(first, NetworkSnapshot) and isinstance(second, NetworkSnapshot)):
        return None
    both = first if first is second else first.joined(second)
    if both is None or (values.by_action and both is not first):
        return None
    outputs = LearnedOutputs.of(task, both)
    return values.part(task, outputs), policy.part(task, outputs)


def _suits(task: Task, snapshot: Snapshot, states: Space) -> bool:
    return states == task.states and not (snapshot.is_table or snapshot.memory_size)


def _has_actions(task: Task, learned: Learned) -> bool:
    return learned.task.source.actions == task.actions
