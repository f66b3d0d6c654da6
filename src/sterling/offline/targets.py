"""A target policy as its probabilities at a log's states, over the log's actions."""

from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, members, owners
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy, action_probabilities
from sterling.models.log import Log, renumbered
from sterling.policies.advice import AS_BEFORE, AdviceByStage, AdviceTable
from sterling.policies.base import BasePolicy, Mixture
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import as_policy, unwrapped
from sterling.policies.function import FunctionPolicy
from sterling.policies.rules import RulePolicy
from sterling.policies.uniform import UniformPolicy
from sterling.spaces import Covariates, Labels
from sterling.text import plural

_AS_BEFORE_COLUMN = -2
_LACKING_COLUMN = -1
"""The columns of a table that follow those of the log's own actions."""


class QueryStates(NamedTuple):
    """The states at which a policy is needed, and the places of each row's S and S′ among them."""

    states: Array
    steps: Integers
    current: Integers
    next: Integers

    @classmethod
    def of_labels(cls, log: Log) -> "QueryStates":
        """Each state once, for a policy that does not depend on the step."""
        assert isinstance(log.states, Labels)
        states = np.arange(len(log.states))
        return cls(states, np.zeros_like(states), log.rows.state, log.rows.next_state)

    @classmethod
    def of_rows(cls, log: Log, step: Integers) -> "QueryStates":
        """The rows' states, and after them those at which episodes were cut off."""
        rows = log.rows
        current = np.arange(len(log))
        last_rows = log.offsets[1:] - 1
        cut = last_rows[~rows.terminated[last_rows]]
        following = np.where(rows.terminated, current, current + 1)
        following[cut] = len(log) + np.arange(len(cut))
        states = np.concatenate([rows.state, rows.next_state[cut]])
        return cls(states, np.append(step, step[cut] + 1), current, following)


class TargetPolicy(NamedTuple):
    probabilities: Floats
    """A row for each query state. Actions that the log lacks get no column, so a row may sum to
    less than 1.
    """
    as_before: Flags
    """The query states in which the policy leaves the decision to the behavior."""
    undefined: Flags
    """The query states in which the policy has no action."""

    @classmethod
    def of_behavior(cls, states: int, actions: int) -> "TargetPolicy":
        """The policy that acts as before everywhere."""
        return cls(np.zeros((states, actions)), np.ones(states, bool), np.zeros(states, bool))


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


def policy_on_log(given: object, log: Log) -> BasePolicy:
    """Any form of policy. On covariates with no fractions, it may be a table too."""
    states = log.states
    is_table = isinstance(unwrapped(given), Policy) or not callable(unwrapped(given))
    if isinstance(states, Covariates) and not states.has_fractions and is_table:
        states, _ = states.labels(log.rows.state)
    return as_policy(given, states, _LoggedActions(finite_actions(log).items))


def steps_that_matter(policy: BasePolicy, log: Log) -> tuple[int, ...]:
    """The steps at which a policy may change."""
    if not policy.depends_on_step:
        return ()
    if isinstance(policy, AdviceByStage | RulePolicy) and policy.stage_starts:
        return policy.stage_starts
    longest = int(log.lengths.max())
    if policy.steps_covered is not None and policy.steps_covered < longest:
        raise SterlingError(
            f"The policy covers {plural(policy.steps_covered, 'step')}, and {log.name} has an "
            f"episode of {longest:,}."
        )
    return tuple(range(longest))


def target_policy(policy: BasePolicy, log: Log, queries: QueryStates) -> TargetPolicy:
    """A function is asked only where the log may need it, since it may fail in a terminal state."""
    shape = len(queries.states), len(finite_actions(log))
    what = f"A policy over {shape} states and actions"
    checks.fits_in_memory(what, 60 * shape[0] * shape[1], "Merge some.")
    needed = np.zeros(shape[0], bool)
    needed[queries.current] = True
    needed[queries.next[~log.rows.terminated]] = True
    is_table = isinstance(policy, Policy | StagedPolicy)
    asked = np.flatnonzero(needed | is_table)

    table = np.zeros((shape[0], shape[1] + 2))
    if policy.depends_on_step:
        steps = np.minimum(queries.steps[asked], max(steps_that_matter(policy, log)))
        asked = asked[np.argsort(steps, kind="stable")]
        distinct, starts = np.unique(np.sort(steps), return_index=True)
        for step, own in zip(distinct.tolist(), np.split(asked, starts[1:]), strict=True):
            table[own] = _table(policy, log, queries.states[own], step)
    else:
        table[asked] = _table(policy, log, queries.states[asked], None)

    as_before = table[:, _AS_BEFORE_COLUMN]
    if ((as_before > 0) & (as_before < 1 - 1e-9)).any():
        raise SterlingError(f"A policy may give {AS_BEFORE!r} only with the probability 1.")
    probabilities = np.ascontiguousarray(table[:, :_AS_BEFORE_COLUMN])
    return TargetPolicy(probabilities, as_before > 0, undefined=table.sum(axis=1) == 0)


def _table(policy: BasePolicy, log: Log, states: Array, step: int | None) -> Floats:
    """A row for each state, with a column for each of the log's actions and then two more."""
    actions = finite_actions(log)
    if isinstance(policy, StagedPolicy):
        policy = policy.at(step)
    if isinstance(policy, Policy):
        return _of_table(policy, log, states)
    if isinstance(policy, RulePolicy):
        return _of_rules(policy, log, states, step)
    if isinstance(policy, UniformPolicy):
        return np.pad(np.full((len(states), len(actions)), 1 / len(actions)), [(0, 0), (0, 2)])
    if isinstance(policy, LearnedPolicy) and not isinstance(policy.states, Labels):
        return _of_learned(policy, log, states)
    if isinstance(log.states, Labels):
        distinct, which = np.unique(states, return_inverse=True)
        return _by_asking(policy, log, distinct, step)[which]
    return _by_asking(policy, log, states, step)


def _columns_of(own: Labels, actions: Labels) -> Integers:
    """The column of each of a policy's own actions."""
    columns = actions.match(own)
    if AS_BEFORE in own and AS_BEFORE not in actions:
        columns[own.find(AS_BEFORE)] = _AS_BEFORE_COLUMN
    return columns


def _of_learned(policy: LearnedPolicy, log: Log, states: Array) -> Floats:
    own_actions = policy.actions
    if not isinstance(own_actions, Labels):
        raise SterlingError("The policy's actions are continuous, and the log's are not.")
    actions = finite_actions(log)
    inputs = renumbered("state", log.states, policy.states, states, True)
    outputs = policy.snapshot.table(np.ascontiguousarray(inputs, float))
    own = action_probabilities(
        policy.distribution, outputs, np.ones((len(states), len(own_actions)), bool)
    )
    return own @ np.eye(len(actions) + 2)[_columns_of(own_actions, actions)]


def _of_rules(policy: RulePolicy, log: Log, states: Array, step: int | None) -> Floats:
    actions = finite_actions(log)
    if isinstance(log.states, Labels):
        covariates, flat = Covariates.of_labels(log.states)
        states = flat[states]
    else:
        covariates = Covariates.of(log.states)
    chosen = policy._choices(covariates, states, step)
    # "As before" has the position -1, which is the added column.
    columns = np.append(_columns_of(policy.actions, actions), _AS_BEFORE_COLUMN)
    return np.eye(len(actions) + 2)[columns[chosen]]


def _of_table(policy: Policy, log: Log, states: Array) -> Floats:
    actions = finite_actions(log)
    labels = log.states
    if not isinstance(labels, Labels):
        labels, states = Covariates.of(labels).labels(states)
    matched = policy.states.match(labels)
    if (matched < 0).all():
        raise SterlingError(f"None of the policy's states is one of the log's: {labels}.")
    own_state = matched[states]
    known = np.flatnonzero(own_state >= 0)
    entries, offsets = members(policy.offsets, own_state[known])
    columns = _columns_of(policy.actions, actions)[policy.action[entries]]
    table = np.zeros((len(states), len(actions) + 2))
    np.add.at(table, (known[owners(offsets)], columns), policy.probability[entries])
    if isinstance(policy, AdviceTable):
        unchanged = (own_state < 0) | ~policy.changed[own_state]
        table[unchanged] = np.eye(len(actions) + 2)[_AS_BEFORE_COLUMN]
    return table


def _by_asking(policy: BasePolicy, log: Log, states: Array, step: int | None) -> Floats:
    actions = finite_actions(log)
    table = np.zeros((len(states), len(actions) + 2))
    # A log does not say which actions were barred, so a function is offered all that it has.
    # Other policies have actions of their own, which the log's need not match.
    offers_all = isinstance(policy, FunctionPolicy) and policy.depends_on_mask
    for row, state in enumerate(states):
        mask = np.ones(len(actions), bool) if offers_all else None
        decision = policy.decide(log.states.decode(state), mask, step)
        if decision is None:
            continue
        weighted = decision.items() if isinstance(decision, Mixture) else [(decision, 1.0)]
        for action, probability in weighted:
            column = actions.find(action)
            if column == _LACKING_COLUMN and isinstance(action, str) and action == AS_BEFORE:
                column = _AS_BEFORE_COLUMN
            table[row, column] += probability
    return table
