"""One policy in each of the models of a stack."""

import functools

import numpy as np

from sterling.arrays import Floats, Integers, members, sizes_of
from sterling.models import MDP
from sterling.models.following import Matcher
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.spaces import Labels


class StackedPolicy:
    """A policy for each of some models, as one for their stack. Only the first's is looked up.

    If there is a `fallback`, that acts where the policy has no available action.
    """

    def __init__(
        self,
        policy: BasePolicy,
        first: MDP,
        stack: MDP,
        horizon: int,
        fallback: Policy | StagedPolicy | None,
    ) -> None:
        self._policy = policy
        self._first = first
        self._stack = stack
        self._count = len(stack.states) // len(first.states)
        self._horizon = horizon
        self._fallback = fallback
        self.met_new_states = False

    def policy(self) -> BasePolicy:
        horizon = self._horizon
        if self._count == 1 and self._fallback is None:
            return self._policy
        if horizon and (self._policy.depends_on_step or self._first.horizon):
            return StagedPolicy(horizon, functools.cache(self._at))
        return self._at(None)

    def _at(self, step: int | None) -> Policy:
        model = self._first._at(step or 0)
        stack = self._stack._at(step or 0).transitions
        has_choice = sizes_of(stack.pairs) > 1
        in_any_model = (has_choice & ~stack.final).reshape(self._count, -1).any(axis=0)
        matcher = Matcher(self._policy, model.states, model.actions, model.transitions, step)
        table, row = matcher.table(np.asarray(in_any_model))
        spread = _rows_of(table, np.tile(row, self._count), self._stack.states)
        fallback = self._fallback
        if fallback is None:
            return spread
        if isinstance(fallback, StagedPolicy):
            fallback = fallback.at(step)
        is_new = (_choices(spread) < 0) & (_choices(fallback) >= 0)
        self.met_new_states |= bool((is_new & has_choice & ~stack.terminal).any())
        return _completed(spread, fallback)


def _rows_of(table: Policy, row: Integers, states: Labels) -> Policy:
    """The policy that does in each state what the table does in its row, which may be -1."""
    entries, known_offsets = members(table.offsets, row[row >= 0])
    offsets = known_offsets[np.append(0, np.cumsum(row >= 0))]
    ranking = table.preferences

    def preferences(state: int) -> Floats:
        if ranking is None or row[state] < 0:
            return np.full(len(table.actions), -np.inf)
        return ranking(row[state])

    action, probability = table.action[entries], table.probability[entries]
    return Policy(states, table.actions, offsets, action, probability, preferences)


def _choices(policy: Policy) -> Integers:
    """The action of a deterministic policy in each state, or -1."""
    choices = np.full(len(policy.states), -1)
    choices[np.diff(policy.offsets) > 0] = policy.action
    return choices


def _completed(policy: Policy, other: Policy) -> Policy:
    """A deterministic policy that acts as another does where it has no available action."""
    own, others = _choices(policy), _choices(other)
    new_action = np.append(other.actions.match(policy.actions), -1)
    old_action = policy.actions.match(other.actions)
    ranking = policy.preferences
    assert ranking is not None

    def preferences(state: int) -> Floats:
        ranks = np.append(ranking(state), -np.inf)[old_action]
        if others[state] >= 0:
            ranks[others[state]] = max(ranks[others[state]], np.finfo(float).min)
        return ranks

    choices = np.where(own < 0, others, new_action[own])
    return Policy.deterministic(policy.states, other.actions, choices, preferences)
