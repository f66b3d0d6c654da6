"""A policy as its probabilities at a log's states, over the log's actions."""

from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, members, owners
from sterling.errors import SterlingError
from sterling.functions.learned_policy import LearnedPolicy, chances_of
from sterling.models.log import Log, renumbered
from sterling.policies.base import BasePolicy, BatchablePolicy, Mixture
from sterling.policies.fixed import Policy
from sterling.policies.forms import as_policy
from sterling.policies.function import FunctionPolicy
from sterling.policies.uniform import UniformPolicy
from sterling.spaces import Labels


class Points(NamedTuple):
    """The states at which a policy is needed, and the places of each row's S and S′ among them."""

    states: Array
    here: Integers
    there: Integers

    @classmethod
    def of(cls, log: Log) -> "Points":
        rows = log.rows
        if isinstance(log.states, Labels):
            return cls(np.arange(len(log.states)), rows.state, rows.next_state)
        here, lasts = np.arange(len(log)), log.offsets[1:] - 1
        cut = lasts[~rows.terminated[lasts]]
        there = np.where(rows.terminated, here, here + 1)
        there[cut] = len(log) + np.arange(len(cut))
        return cls(np.concatenate([rows.state, rows.next_state[cut]]), here, there)


class _Open(Labels):
    """A log's actions. A policy may name others, which are then unsupported."""

    def encode(self, label: Any, kind: str) -> int:
        return self.find(label)


def finite_actions(log: Log) -> Labels:
    if not isinstance(log.actions, Labels):
        raise SterlingError(
            f"The actions of {log.name} are continuous. Round them to a few levels first."
        )
    return log.actions


def chances_at(policy: Any, log: Log, points: Points) -> tuple[Floats, Flags]:
    """A row for each point, and whether the policy has none. Actions that the log lacks get no
    column, so a row may sum to less than 1.
    """
    actions = finite_actions(log)
    shape = len(points.states), len(actions)
    checks.fits_in_memory(
        f"A policy over {shape} states and actions", 60 * shape[0] * shape[1], "Merge some."
    )
    given = as_policy(policy, log.states, _Open(actions.items))
    if given.depends_on_step:
        raise SterlingError(
            "On a log, a policy cannot take step=. Make the step part of the state."
        )
    if isinstance(given, UniformPolicy):
        return np.full(shape, 1 / shape[1]), np.zeros(shape[0], bool)
    if isinstance(given, Policy):
        return _listed(given, log, shape)
    if isinstance(given, LearnedPolicy) and not isinstance(given.states, Labels):
        if not isinstance(own := given.actions, Labels):
            raise SterlingError("The policy's actions are continuous, and the log's are not.")
        states = renumbered("state", log.states, given.states, points.states, True)
        outputs = given.snapshot.table(np.ascontiguousarray(states, float))
        table = chances_of(given.distribution, outputs, np.ones((shape[0], len(own)), bool))
        return np.pad(table, [(0, 0), (0, 1)])[:, own.match(actions)], np.zeros(shape[0], bool)
    if isinstance(given, BatchablePolicy) and given.actions is actions:
        return given.probability_table(points.states), np.zeros(shape[0], bool)
    return _asked(given, log, points, shape)


def _listed(policy: Policy, log: Log, shape: tuple[int, int]) -> tuple[Floats, Flags]:
    states: Any = log.states
    own, columns = policy.states.match(states), finite_actions(log).match(policy.actions)
    known = np.flatnonzero(own >= 0)
    if not len(known):
        raise SterlingError(f"None of the policy's states is one of the log's: {states}.")
    entries, offsets = members(policy.offsets, own[known])
    table = np.zeros((shape[0], shape[1] + 1))
    np.add.at(
        table,
        (known[owners(offsets)], columns[policy.action[entries]]),
        policy.probability[entries],
    )
    return np.ascontiguousarray(table[:, :-1]), table.sum(axis=1) == 0


def _asked(
    policy: BasePolicy, log: Log, points: Points, shape: tuple[int, int]
) -> tuple[Floats, Flags]:
    """A function is asked only where the log may need it, since it may fail in a terminal state."""
    actions, table, lacking = (
        finite_actions(log),
        np.zeros((shape[0], shape[1] + 1)),
        np.ones(shape[0], bool),
    )
    needed = np.bincount(points.here, minlength=shape[0]) + np.bincount(
        points.there, ~log.rows.terminated, shape[0]
    )
    # A log does not say which actions were barred, so a function is offered all that it has.
    # Other policies have actions of their own, which the log's need not match.
    is_function = isinstance(policy, FunctionPolicy)
    for point in np.flatnonzero(needed):
        observation = log.states.decode(points.states[point])
        mask = np.ones(len(actions), bool) if is_function else None
        decision = policy.decide(observation, mask)
        if decision is None:
            continue
        lacking[point] = False
        weighted = decision.items() if isinstance(decision, Mixture) else [(decision, 1.0)]
        for action, probability in weighted:
            table[point, actions.find(action)] += probability
    return np.ascontiguousarray(table[:, :-1]), lacking
