"""What a learner knows at one moment, in a form that further learning does not change."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.functions.encoding import OneHot
from sterling.functions.learned_policy import LearnedPolicy, chances_of
from sterling.functions.snapshots import Snapshot
from sterling.policies.distributions import Argmax
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy
from sterling.spaces import Labels
from sterling.training.agent import Agent
from sterling.training.task import Task

MOST_LISTED = 5_000_000
"""With more pairs of state and action, a function is not turned into a table."""


class Learned:
    """Values are rewards here, never costs. `deciding` is the function behind the policy."""

    def __init__(self, agent: Agent, rule: Any, task: Task) -> None:
        self.task, self._target, self._name = task, agent.target(), type(agent).__name__
        learned, actor = agent.learned(rule), agent.actor(rule)
        self._estimates = None if learned is None else task.snapshot(learned)
        self.deciding = task.snapshot(actor[0]) if actor else self.estimates
        self.distribution = actor[1] if actor else None
        states, actions = task.states, task.source.actions
        width = len(actions) if isinstance(actions, Labels) else 1
        self.by_action = agent.learns_q(rule)
        if self._estimates is not None and self._estimates.columns != width:
            self.by_action = False
        tabular = isinstance(getattr(self.deciding, "features", None), OneHot)
        self._few = isinstance(states, Labels) and (tabular or len(states) * width <= MOST_LISTED)
        listed = self._few and isinstance(actions, Labels) and (self.by_action or actor)
        self._offered = task.source.available() if listed else None

    @property
    def estimates(self) -> Snapshot:
        if self._estimates is None:
            raise SterlingError(f"This {self._name} learns no values. Use evaluate on its policy.")
        return self._estimates

    def _listed(self, snapshot: Snapshot) -> Floats:
        states = self.task.states
        if not (self._few and isinstance(states, Labels)):
            raise SterlingError(
                f"{states} has too many states to list. Ask for value(observation), or weights."
            )
        tabular = isinstance(getattr(snapshot, "features", None), OneHot)
        return snapshot.weights if tabular else snapshot.table(np.arange(len(states)))

    @cached_property
    def _all(self) -> Floats:
        return self._listed(self.estimates)

    @cached_property
    def _chances(self) -> Floats:
        """Of the policy that the values are of, if that is not the greedy one."""
        if self.distribution is None:
            return self.task.chances(self._target)
        assert self._offered is not None
        return chances_of(self.distribution, self._listed(self.deciding), self._offered)

    @cached_property
    def q(self) -> Floats:
        if not self.by_action:
            raise SterlingError("This agent learns the values of states, not q. Use values.")
        return np.where(self._offered if self._offered is not None else True, self._all, -np.inf)

    @cached_property
    def values(self) -> Floats:
        if not self.by_action:
            values = self._all[:, 0]
        elif self._target is None and self.distribution is None:
            values = np.nan_to_num(self.q.max(axis=1), nan=np.nan, neginf=0)
        else:
            chances = np.isfinite(self.q) * self._chances
            values = (chances * self._all).sum(axis=1) / np.maximum(chances.sum(axis=1), 1e-300)
        model = self.task.model
        if model is None:
            return values
        return np.select([model.terminal, model.dead_ends], [0.0, -np.inf], values)

    def value(self, observation: Any) -> float:
        states = self.task.states
        if self._few and isinstance(states, Labels):
            return float(self.values[states.encode(observation, "observation")])
        row = self.estimates.table(states.encode_all([observation], "observation"))[0]
        if not self.by_action or (self._target is None and self.distribution is None):
            return float(row.max())
        mask = np.ones(len(row), bool)
        return float(row @ self.policy.probabilities_over(self.task.actions, observation, mask))

    @cached_property
    def policy(self) -> Any:
        states, actions = self.task.states, self.task.source.actions
        if self._target is not None:
            listed = self.task.is_finite and not self.task.is_asked(self._target)
            given = self.task.chances(self._target) if listed else self._target
            return as_policy(given, states, actions)
        if not (self._few and isinstance(states, Labels) and isinstance(actions, Labels)):
            return LearnedPolicy(self.deciding, self.distribution or Argmax(0), states, actions)
        if self.distribution is not None:
            policy = Policy.stochastic(states, actions, self._chances)
        else:
            choices = np.where(self.q.max(axis=1) > -np.inf, self.q.argmax(axis=1), -1)
            policy = Policy.deterministic(states, actions, choices, self.q.__getitem__)
        return replace(policy, files=self.task.source.files)
