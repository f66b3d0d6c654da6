"""What a learner knows at one moment, in a form that further learning does not change."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy, action_probabilities
from sterling.functions.recurrent_policy import RecurrentPolicy
from sterling.functions.snapshots import Snapshot
from sterling.policies.base import BasePolicy
from sterling.policies.distributions import ActorDistribution, Argmax
from sterling.policies.fixed import Policy, allowed_in
from sterling.policies.forms import as_policy
from sterling.policies.provenance import combined
from sterling.spaces import Labels
from sterling.training.agent import Agent
from sterling.training.task import Task

MOST_LISTED = 5_000_000
"""Ours: with more pairs of state and action, a function is not turned into a table."""

_NO_ACTION = -1


class Learned:
    """An agent's values and policy. Values are rewards here, never costs.

    The policy is the target policy that the agent was given, if any; or else the distribution of
    its actor, if it has one; or else the greedy one.
    """

    def __init__(self, agent: Agent, rule: object, task: Task) -> None:
        self.task = task
        self._agent = agent
        self._agent_name = type(agent).__name__
        self._why_no_values = agent.why_no_values
        self._target = agent.target()
        self._provenance = task.provenance

        learned = agent.learned(rule)
        self._estimates = None if learned is None else task.snapshot(learned)

        self.policy_function: Snapshot
        """The function behind the policy: the actor's, or else the values."""
        self.distribution: Argmax | ActorDistribution | None
        if actor := agent.actor(rule):
            function, self.distribution = actor
            self.policy_function = task.snapshot(function)
        else:
            self.distribution = None
            self.policy_function = self.estimates

        states = task.states
        actions = task.source.actions
        width = len(actions) if isinstance(actions, Labels) else 1
        has_a_column_per_action = self._estimates is None or self._estimates.columns == width
        if not has_a_column_per_action and self.estimates.columns != 1:
            raise SterlingError(
                f"{self._agent_name} has learned {self.estimates.columns} outputs for each state, "
                f"but there are {width} actions. If each action has several outputs, use "
                "grouped(n) on the network."
            )
        self.by_action = agent.learns_q(rule) and has_a_column_per_action
        """Whether the values are those of actions, rather than of states."""

        self._listed_states: Labels | None = None
        """The states, if they are few enough for a table."""
        self._offered: Flags | None = None
        """Which actions each of those states offers, where the policy is a choice among them."""
        if isinstance(states, Labels) and (
            self.policy_function.is_table or len(states) * width <= MOST_LISTED
        ):
            self._listed_states = states
            if isinstance(actions, Labels) and (self.by_action or actor):
                self._offered = task.source.available()

    @property
    def estimates(self) -> Snapshot:
        """The value function."""
        if self._estimates is None:
            raise SterlingError(
                f"This {self._agent_name} {self._why_no_values}. Use evaluate on its policy."
            )
        return self._estimates

    @property
    def is_greedy(self) -> bool:
        """Whether the policy is greedy in the values."""
        return self._target is None and self.distribution is None

    def _tabulate(self, snapshot: Snapshot) -> Floats:
        if self._listed_states is None:
            raise SterlingError(
                f"{self.task.states} has too many states to list. Ask for value(observation), or "
                "weights."
            )
        if snapshot.is_table:
            return snapshot.weights
        return snapshot.table(np.arange(len(self._listed_states)))

    @cached_property
    def _value_table(self) -> Floats:
        return self._tabulate(self.estimates)

    @cached_property
    def _policy_table(self) -> Floats:
        """The probabilities of a policy that is not the greedy one."""
        if self.distribution is None:
            return self.task.policy_table(self._target)
        assert self._offered is not None
        return action_probabilities(
            self.distribution, self._tabulate(self.policy_function), self._offered
        )

    @cached_property
    def q(self) -> Floats:
        """The action values, with -inf for an action that its state does not offer."""
        if not self.by_action:
            raise SterlingError("This agent learns the values of states, not q. Use values.")
        if self._offered is None:
            return self._value_table.copy()
        return np.where(self._offered, self._value_table, -np.inf)

    @cached_property
    def values(self) -> Floats:
        """Each state's value under the policy."""
        if not self.by_action:
            values = self._value_table[:, 0]
        elif self.is_greedy:
            values = np.nan_to_num(self.q.max(axis=1), nan=np.nan, neginf=0)
        else:
            weights = np.isfinite(self.q) * self._policy_table
            totals = np.maximum(weights.sum(axis=1), 1e-300)  # A state may have no action.
            values = (weights * self._value_table).sum(axis=1) / totals
        model = self.task.model
        if model is None:
            return values
        return np.where(model.terminal, 0.0, np.where(model.dead_ends, -np.inf, values))

    def value(self, observation: object) -> float:
        """One state's value under the policy."""
        if self._listed_states is not None:
            return float(self.values[self._listed_states.encode(observation, "observation")])
        [row] = self.estimates.table(self.task.states.encode_all([observation], "observation"))
        if not self.by_action:
            return float(row.max())
        mask = allowed_in(observation, np.ones(len(row), bool), self.task.actions)
        if self.is_greedy:
            return float(max(row[mask], default=0))
        return float(row @ self.policy.probabilities_over(self.task.actions, observation, mask))

    @cached_property
    def policy(self) -> BasePolicy:
        """A table where the states can be listed, and otherwise a function of the observation."""
        if self._target is not None:
            return self._target_policy()
        if (searching := self._agent.searching_policy(self)) is not None:
            return searching
        if self.is_greedy and not self.by_action:
            raise SterlingError(
                f"This {self._agent_name} learns the values of states, not q, so it has no greedy "
                "policy. Use values."
            )
        states = self._listed_states
        actions = self.task.source.actions
        has_memory = self.policy_function.memory_size > 0
        if has_memory or states is None or not isinstance(actions, Labels):
            distribution = self.distribution or Argmax(0)
            kind = RecurrentPolicy if has_memory else LearnedPolicy
            return kind(
                self.policy_function, distribution, self.task.states, actions, self._provenance
            )
        if self.is_greedy:
            policy = _greedy_in(self.q, states, actions)
        elif isinstance(self.distribution, Argmax):
            assert self._offered is not None
            preferences = np.where(self._offered, self._tabulate(self.policy_function), -np.inf)
            policy = _greedy_in(preferences, states, actions)
        else:
            policy = Policy.stochastic(states, actions, self._policy_table)
        return replace(policy, files=self.task.source.files, provenance=self._provenance)

    def _target_policy(self) -> BasePolicy:
        given = self.task.policies
        policy = given.policy(self._target)
        if not given.can_tabulate(self._target):
            return policy
        table = as_policy(given.table(self._target), self.task.states, self.task.actions)
        assert isinstance(table, Policy)
        return replace(table, provenance=combined(self._provenance, policy.provenance))


def _greedy_in(scores: Floats, states: Labels, actions: Labels) -> Policy:
    """An action that its state does not offer has the score -inf."""
    choices = np.where(scores.max(axis=1) > -np.inf, scores.argmax(axis=1), _NO_ACTION)
    return Policy.deterministic(states, actions, choices, scores.__getitem__)
