"""Safe policy improvement: one half of a log chooses the policy, and the other estimates it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Array, Flags, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.models.log import Log
from sterling.offline.advantage_tests import LinearAdvantageTest, actions_to_keep
from sterling.offline.availability import AvailableLike, available_actions
from sterling.offline.behavior_cloning import clone_behavior, normalized
from sterling.offline.empirical_mdp import EmpiricalMDP, direct_keeping
from sterling.offline.estimating import Estimator
from sterling.offline.intervals import OffPolicyEstimate
from sterling.offline.linear_fqe import LinearFQE
from sterling.offline.logged_data import LoggedData
from sterling.offline.targets import QueryStates, finite_actions, target_policy
from sterling.policies.base import BatchablePolicy, Mixture
from sterling.policies.fixed import Policy
from sterling.spaces import Labels, Vector

_PIECES_OF_ONE_EPISODE = 100
"""Ours. A log of a single episode is cut into so many, to be split in two."""


class ImprovedPolicy(BatchablePolicy):
    """On continuous states: the estimated behavior, except where one action is surely better."""

    def __init__(self, test: LinearAdvantageTest, states: Vector, actions: Labels) -> None:
        self.test = test
        self.states = states
        self.actions = actions
        self.rng = np.random.default_rng()

    def probability_table(self, states: Array) -> Floats:
        return self.test.features.apply(states, self.test.improved)

    def probabilities(self, observation: object) -> Floats:
        """The probability of each of `actions`."""
        return self.test.improved(self._features(observation))[0]

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Mixture:
        return Mixture.of(self.actions, self.probabilities(observation))

    def advice(self, observation: object) -> Any:
        """The action that is surely better, or None, which means to act as before."""
        z_scores = self.test.z_scores(self._features(observation))
        if z_scores.max() > self.test.threshold:
            return self.actions.decode(z_scores.argmax())
        return None

    def __call__(self, observation: object) -> Any:
        action = self.rng.choice(len(self.actions), p=self.probabilities(observation))
        return self.actions.decode(action)

    def save(self, path: PathLike) -> None:
        raise SterlingError("A policy over features is no table. Save the improvement's own table.")

    def _features(self, observation: object) -> Floats:
        return self.test.features.of(self.states.encode_all([observation], "observation"))


class PolicyImprovement(NamedTuple):
    policy: Policy | ImprovedPolicy
    estimate: OffPolicyEstimate
    baseline: OffPolicyEstimate
    held_out: LoggedData
    """What both estimates come from."""
    changed: float
    """The share of the log's decisions that would have been another."""
    changes: dict[str, Array]
    """A table of the probabilities before and after."""


def improve_policy(
    log: Log,
    discount: float,
    available: AvailableLike | None,
    behavior: object,
    return_range: ArrayLike | None,
    seed: int,
) -> PolicyImprovement:
    """The arguments are those of `improve`."""
    if log.episodes < 2:
        log = log.in_pieces(_PIECES_OF_ONE_EPISODE)
    if log.episodes < 2:
        raise SterlingError("improve needs at least two episodes, or one of several steps.")
    first_half, second_half = np.array_split(
        np.random.default_rng(seed).permutation(log.episodes), 2
    )
    model = Estimator(log.select(np.sort(first_half)), discount, return_range).model
    held_out = Estimator(log.select(np.sort(second_half)), discount, return_range)
    if isinstance(model, EmpiricalMDP):
        return _on_labels(log, model, held_out, available, behavior)
    if available is not None or behavior is not None:
        raise SterlingError("available and behavior need states that are labels, not features.")
    return _on_features(model, held_out)


def _on_labels(
    log: Log,
    model: EmpiricalMDP,
    held_out: Estimator,
    given_available: AvailableLike | None,
    given_behavior: object,
) -> PolicyImprovement:
    states = log.states
    assert isinstance(states, Labels)
    actions = finite_actions(log)
    available = available_actions(given_available, states, actions)
    whole = EmpiricalMDP(LoggedData(log, model.data.discount))
    if not whole.counts[available].any():
        raise SterlingError(
            f"available allows none of the log's decisions. Its actions: {actions}."
        )
    kept = actions_to_keep(model, available)

    behavior = clone_behavior(whole, available, availability_known=given_available is not None)
    if given_behavior is not None:
        given = target_policy(given_behavior, log, QueryStates.of(log)).probabilities
        given = normalized(given * available)
        behavior = np.where(given.any(axis=1, keepdims=True), given, behavior)
    probabilities = _restricted(behavior, kept)
    policy = replace(Policy.stochastic(states, actions, probabilities), files=(log.name,))

    data = held_out.data
    assert isinstance(held_out.model, EmpiricalMDP)
    if held_out.model.is_confounded:  # No policy of the state alone acts as before.
        estimate = held_out.of_policy(policy, "auto")
        baseline = held_out.of_behavior()
    else:
        estimate = direct_keeping(data, kept[data.rows.state, data.rows.action])
        baseline = direct_keeping(data, np.ones(len(data.log), bool))

    changed = float((~kept[log.rows.state, log.rows.action]).mean())
    changes = _table_of_changes(states, actions, whole.counts, kept, probabilities)
    return PolicyImprovement(policy, estimate, baseline, data, changed, changes)


def _restricted(behavior: Floats, kept: Flags) -> Floats:
    """The behavior among the kept actions. If it takes none of them, they are equally likely."""
    restricted = behavior * kept
    takes_none = behavior.any(axis=1) & ~restricted.any(axis=1)
    restricted[takes_none] = kept[takes_none]
    return normalized(restricted)


def _table_of_changes(
    states: Labels, actions: Labels, counts: Floats, kept: Flags, improved: Floats
) -> dict[str, Array]:
    """A row for each action of each state in which a logged action was dropped."""
    logged = normalized(counts)
    has_changed = ((counts > 0) & ~kept).any(axis=1, keepdims=True)
    state, action = np.nonzero(has_changed & (logged + improved > 0))
    columns = states.columns(state) if len(states) > 1 else {}
    columns["action"] = actions.take(action)
    columns["visits"] = counts.sum(axis=1)[state].astype(int)
    columns["logged"] = logged[state, action]
    columns["improved"] = improved[state, action]
    return columns


def _on_features(model: LinearFQE, held_out: Estimator) -> PolicyImprovement:
    data = held_out.data
    assert isinstance(data.log.states, Vector)
    actions = finite_actions(data.log)
    test = LinearAdvantageTest.of(model)
    policy = ImprovedPolicy(test, data.log.states, actions)
    estimate = held_out.of_policy(policy, "auto")
    baseline = held_out.of_behavior()

    logged = test.features.apply(data.rows.state, test.behavior)
    improved = policy.probability_table(data.rows.state)
    changed = float(np.abs(improved - logged).sum(axis=1).mean() / 2)
    shown = np.arange(len(actions) if changed > 0 else 0)
    changes = {
        "action": actions.take(shown),
        "visits": np.full(len(shown), len(improved)),
        "logged": logged.mean(axis=0)[shown],
        "improved": improved.mean(axis=0)[shown],
    }
    return PolicyImprovement(policy, estimate, baseline, data, changed, changes)
