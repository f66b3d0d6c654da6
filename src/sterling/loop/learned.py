"""What a learner knows at one moment, in a form that further learning does not change."""

from functools import cached_property
from typing import Any

import numpy as np

from sterling.arrays import Array, Floats
from sterling.compiled import bind, rebuilt
from sterling.errors import SterlingError
from sterling.functions.encoding import OneHot
from sterling.functions.values import Offline, Values, tabulate
from sterling.loop.task import Task
from sterling.policies.fixed import Policy, allowed_by
from sterling.policies.forms import as_policy
from sterling.policies.schedules import rate_of
from sterling.spaces import Labels


class Learned:
    """Values are rewards here, never costs. `target` is the policy that they are of, if any."""

    def __init__(self, learned: Any, task: Task, target: Any, by_action: bool) -> None:
        self.task, self._target, self.by_action = task, target, by_action
        learned = learned.values if isinstance(learned, Offline) else learned
        listed = not isinstance(learned, Values)
        features = OneHot(len(learned)) if listed else rebuilt(learned.features, _own_scratch)
        weights = np.array(learned if listed else learned.weights, float)
        self.function = Values.of(features, weights, rate_of(0.0, 0, 0, task.clock))
        self._offered = task.source.available() if task.is_finite and by_action else None

    def _table(self, states: Array) -> Floats:
        out = np.empty((len(states), self.function.weights.shape[1]))
        with self.task.callbacks:
            tabulate(self.function, states, out)
        return out

    @cached_property
    def _all(self) -> Floats:
        states = self.task.states
        if not isinstance(states, Labels):
            raise SterlingError(
                f"{states} has too many states to list. Ask for value(observation), or weights."
            )
        tabular = isinstance(self.function.features, OneHot)
        return self.function.weights if tabular else self._table(np.arange(len(states)))

    @cached_property
    def q(self) -> Floats:
        if not self.by_action:
            raise SterlingError("This agent learns the values of states, not q. Use values.")
        return np.where(self._offered if self._offered is not None else True, self._all, -np.inf)

    @cached_property
    def values(self) -> Floats:
        if not self.by_action:
            values = self._all[:, 0]
        elif self._target is None:
            values = np.nan_to_num(self.q.max(axis=1), nan=np.nan, neginf=0)
        else:
            chances = self.task.chances(self._target) * np.isfinite(self.q)
            values = (chances * self._all).sum(axis=1) / np.maximum(chances.sum(axis=1), 1e-300)
        model = self.task.model
        return values if model is None else np.where(model.terminal, 0.0, values)

    def row(self, observation: Any) -> Floats:
        """The value of each action at one observation of a space that is not finite."""
        point, out, compute = self._one
        point[0] = self.task.states.encode(observation, "observation")
        with self.task.callbacks:
            compute()
        return out[0].copy()

    @cached_property
    def _one(self) -> tuple[Array, Floats, Any]:
        point, out = self.task.states.buffer(1), np.empty((1, self.function.weights.shape[1]))
        return point, out, bind(tabulate, self.function, point, out)

    def value(self, observation: Any) -> float:
        if isinstance(self.task.states, Labels):
            return float(self.values[self.task.states.encode(observation, "observation")])
        row = self.row(observation)
        if self._target is None or not self.by_action:
            return float(row.max())
        return float(row @ self.task.asker(self._target)(observation, np.ones(len(row), bool)))

    @cached_property
    def policy(self) -> Any:
        states, actions = self.task.states, self.task.actions
        if self._target is not None:
            listed = self.task.is_finite and not self.task.is_asked(self._target)
            given = self.task.chances(self._target) if listed else self._target
            return as_policy(given, states, actions)
        if not isinstance(states, Labels):
            return GreedyPolicy(self)
        choices = np.where(self.q.max(axis=1) > -np.inf, self.q.argmax(axis=1), -1)
        return Policy.deterministic(states, actions, choices, self.q.__getitem__)


def _own_scratch(path: str, item: Any) -> Any:
    """Another thread may read a snapshot while learning goes on."""
    return item.copy() if path.startswith(".scratch") else item


class GreedyPolicy:
    """The best action by values that are computed for each observation."""

    def __init__(self, learned: Learned) -> None:
        self.learned, self.actions = learned, learned.task.actions

    def _choice(self, observation: Any, mask: Any) -> int:
        row = self.learned.row(observation)
        if mask is not None:
            row[~allowed_by(mask, self.actions)] = -np.inf
        return int(row.argmax())

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        return self.actions.decode(self._choice(observation, mask))

    def probabilities(self, observation: Any, mask: Any = None) -> Floats:
        return np.eye(len(self.actions))[self._choice(observation, mask)]

    def save(self, path: Any) -> None:
        raise SterlingError("A policy over continuous observations is no table. Save the learner.")

    def __repr__(self) -> str:
        return f"Policy: greedy, over {self.learned.task.states}"
