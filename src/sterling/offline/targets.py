"""A target policy as its probabilities at a log's states, over the log's actions."""

from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, members, owners
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy, action_probabilities
from sterling.models.log import Log, renumbered
from sterling.policies.base import BasePolicy, BatchablePolicy, Mixture
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy
from sterling.policies.function import FunctionPolicy
from sterling.policies.uniform import UniformPolicy
from sterling.spaces import Labels


class QueryStates(NamedTuple):
    """The states at which a policy is needed, and the places of each row's S and S′ among them."""

    states: Array
    current: Integers
    next: Integers

    @classmethod
    def of(cls, log: Log) -> "QueryStates":
        rows = log.rows
        if isinstance(log.states, Labels):
            return cls(np.arange(len(log.states)), rows.state, rows.next_state)
        # S′ is the next row's S, except where an episode was cut off.
        current = np.arange(len(log))
        last_rows = log.offsets[1:] - 1
        truncated = last_rows[~rows.terminated[last_rows]]
        following = np.where(rows.terminated, current, current + 1)
        following[truncated] = len(log) + np.arange(len(truncated))
        return cls(np.concatenate([rows.state, rows.next_state[truncated]]), current, following)


class TargetPolicy(NamedTuple):
    probabilities: Floats
    """A row for each query state. Actions that the log lacks get no column, so a row may sum to
    less than 1.
    """
    undefined: Flags
    """The query states in which the policy has no action."""


class _LoggedActions(Labels):
    """A log's actions. A policy may name others, which are then unsupported, and not an error."""

    def encode(self, label: object, kind: str) -> int:
        return self.find(label)


def finite_actions(log: Log) -> Labels:
    if not isinstance(log.actions, Labels):
        raise SterlingError(
            f"The actions of {log.name} are continuous. Round them to a few levels first."
        )
    return log.actions


def target_policy(given: object, log: Log, queries: QueryStates) -> TargetPolicy:
    """From any form of policy."""
    actions = finite_actions(log)
    shape = len(queries.states), len(actions)
    what = f"A policy over {shape} states and actions"
    checks.fits_in_memory(what, 60 * shape[0] * shape[1], "Merge some.")
    policy = as_policy(given, log.states, _LoggedActions(actions.items))
    if policy.depends_on_step:
        raise SterlingError(
            "On a log, a policy cannot take step=. Make the step part of the state."
        )
    if isinstance(policy, Policy):
        assert isinstance(log.states, Labels)
        return _of_table(policy, log.states, actions)
    if isinstance(policy, UniformPolicy):
        probabilities: Floats = np.full(shape, 1 / len(actions))
    elif isinstance(policy, LearnedPolicy) and not isinstance(policy.states, Labels):
        probabilities = _of_learned(policy, log, queries)
    elif isinstance(policy, BatchablePolicy) and policy.actions is actions:
        probabilities = policy.probability_table(queries.states)
    else:
        return _by_asking(policy, log, queries)
    return TargetPolicy(probabilities, np.zeros(len(queries.states), bool))


def _of_learned(policy: LearnedPolicy, log: Log, queries: QueryStates) -> Floats:
    own_actions = policy.actions
    if not isinstance(own_actions, Labels):
        raise SterlingError("The policy's actions are continuous, and the log's are not.")
    states = renumbered("state", log.states, policy.states, queries.states, True)
    outputs = policy.snapshot.table(np.ascontiguousarray(states, float))
    table = action_probabilities(
        policy.distribution, outputs, np.ones((len(states), len(own_actions)), bool)
    )
    # An action that the policy lacks has the position -1, which is the added column of zeros.
    return np.pad(table, [(0, 0), (0, 1)])[:, own_actions.match(finite_actions(log))]


def _of_table(policy: Policy, states: Labels, actions: Labels) -> TargetPolicy:
    own_state = policy.states.match(states)
    known = np.flatnonzero(own_state >= 0)
    if not len(known):
        raise SterlingError(f"None of the policy's states is one of the log's: {states}.")
    entries, offsets = members(policy.offsets, own_state[known])
    rows = known[owners(offsets)]
    columns = actions.match(policy.actions)[policy.action[entries]]
    # The last column takes the actions that the log lacks, whose position is -1.
    table = np.zeros((len(states), len(actions) + 1))
    np.add.at(table, (rows, columns), policy.probability[entries])
    return TargetPolicy(np.ascontiguousarray(table[:, :-1]), table.sum(axis=1) == 0)


def _by_asking(policy: BasePolicy, log: Log, queries: QueryStates) -> TargetPolicy:
    """A function is asked only where the log may need it, since it may fail in a terminal state."""
    actions = finite_actions(log)
    count = len(queries.states)
    needed = np.zeros(count, bool)
    needed[queries.current] = True
    needed[queries.next[~log.rows.terminated]] = True
    table = np.zeros((count, len(actions) + 1))
    undefined = np.ones(count, bool)
    # A log does not say which actions were barred, so a function is offered all that it has.
    # Other policies have actions of their own, which the log's need not match.
    is_function = isinstance(policy, FunctionPolicy)
    for query in np.flatnonzero(needed):
        observation = log.states.decode(queries.states[query])
        mask = np.ones(len(actions), bool) if is_function else None
        decision = policy.decide(observation, mask)
        if decision is None:
            continue
        undefined[query] = False
        weighted = decision.items() if isinstance(decision, Mixture) else [(decision, 1.0)]
        for action, probability in weighted:
            table[query, actions.find(action)] += probability
    return TargetPolicy(np.ascontiguousarray(table[:, :-1]), undefined)
