"""A policy matched to a model by label."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.models.dead_ends import doomed_states
from sterling.models.segments import any_in_group, sums
from sterling.models.transitions import Transitions
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import of_choices
from sterling.policies.uniform import UniformPolicy
from sterling.spaces import Labels
from sterling.text import listing

_AFTER_ALL_KEYS = 2**62
"""A sentinel at the end of the pairs' keys, so that every search among them lands on an entry."""

_ROUNDING = 1e-9
"""Probabilities whose sum is this close to 1 lack nothing. The margin is ours."""


class Matched(NamedTuple):
    """A policy in the terms of a model's (state, action) pairs."""

    weights: Floats
    """The probability of each pair in its state."""
    undefined: Flags
    """The states with a real choice in which the policy has no available action."""
    rescaled: Flags
    """The states in which some of its probability was on actions that are not available."""


def match(
    policy: BasePolicy,
    states: Labels,
    actions: Labels,
    transitions: Transitions,
    step: int | None = None,
) -> Matched:
    """The policy's probability for each pair of a model, at one `step` if it depends on that."""
    if policy.depends_on_step and step is None:
        raise SterlingError(
            "This policy depends on the step, so it needs horizon= in evaluate. Elsewhere, make "
            "the step part of the state."
        )
    pairs = transitions.pairs
    counts = np.diff(pairs)
    state = owners(pairs)
    if isinstance(policy, UniformPolicy):
        return Matched(1 / counts[state], np.zeros(len(states), bool), np.zeros(len(states), bool))
    has_choice = (counts > 1) & ~transitions.terminal
    if isinstance(policy, StagedPolicy):
        policy = policy.at(step)
    if not isinstance(policy, Policy):
        policy = _tabulated(policy, states, actions, transitions, np.flatnonzero(has_choice), step)

    policy_state = policy.states.match(states)
    weights = _pair_weights(policy, policy_state, actions, state, transitions.action)
    unmatched = sums(weights, pairs) == 0
    if policy.preferences is not None:
        # A policy that ranks all its actions falls back on the best one that is available.
        policy_action = policy.actions.match(actions)
        for s in np.flatnonzero(unmatched & has_choice & (policy_state >= 0)).tolist():
            # The last entry stands for the actions that the policy lacks, whose position is -1.
            preferences = np.append(policy.preferences(policy_state[s]), -np.inf)
            available = preferences[policy_action[transitions.actions_in(s)]]
            if available.max() > -np.inf:
                weights[pairs[s] + available.argmax()] = 1

    # Where the policy has no action and the choice does not matter, the first action is taken.
    silent = sums(weights, pairs) == 0
    asked = np.flatnonzero(has_choice & silent)
    has_choice[asked] = _actions_differ(transitions, asked) & ~doomed_states(transitions)[asked]
    weights[pairs[:-1][silent & ~has_choice & (counts > 0)]] = 1

    totals = sums(weights, pairs)
    weights /= np.where(totals > 0, totals, 1)[state]
    lost_some = unmatched | (totals < 1 - _ROUNDING)
    return Matched(
        weights=weights,
        undefined=has_choice & (totals == 0),
        rescaled=has_choice & (totals > 0) & lost_some,
    )


def _pair_weights(
    policy: Policy,
    policy_state: Integers,
    actions: Labels,
    pair_state: Integers,
    pair_action: Integers,
) -> Floats:
    """The probability that a table gives to each pair of a model.

    `policy_state` is the position of each of the model's states among the policy's, or -1.
    """
    known = np.flatnonzero(policy_state >= 0)
    entries, offsets = members(policy.offsets, policy_state[known])
    action = actions.match(policy.actions)[policy.action[entries]]
    wanted = known[owners(offsets)] * len(actions) + action
    keys = np.append(pair_state.astype(np.int64) * len(actions) + pair_action, _AFTER_ALL_KEYS)
    pair = np.searchsorted(keys, wanted)
    found = (keys[pair] == wanted) & (action >= 0)
    probability = policy.probability[entries]
    return np.bincount(pair[found], probability[found], len(pair_state)).astype(float)


def _actions_differ(transitions: Transitions, states: Integers) -> Flags:
    """Whether it matters which action is taken, in each of these states.

    Each pair is compared with the first of its state: as a whole, and then outcome by outcome.
    """
    pairs, by_state = members(transitions.pairs, states)
    firsts = transitions.pairs[states][owners(by_state)]
    rows = transitions.given
    lengths = rows.lengths(pairs)
    differs = lengths != rows.lengths(firsts)
    differs |= transitions.rewards.expectations(pairs) != transitions.rewards.expectations(firsts)

    alike = np.flatnonzero(~differs)
    lengths = lengths[alike]

    def columns(pairs: Integers) -> list[Array]:
        _, next_state, probability = rows.listed(pairs)
        ends = transitions.terminal[next_state]
        if transitions.terminated is not None:
            ends |= transitions.terminated[rows.entries(pairs)]
        payoffs = [transitions.rewards, *transitions.measures.values()]
        return [next_state, ends, probability, *(one.listed(pairs, lengths) for one in payoffs)]

    unlike = np.any(list(map(np.not_equal, columns(pairs[alike]), columns(firsts[alike]))), axis=0)
    differs[alike] = any_in_group(unlike, offsets_of(lengths))
    return any_in_group(differs, by_state)


def _tabulated(
    policy: BasePolicy,
    states: Labels,
    actions: Labels,
    transitions: Transitions,
    asked: Integers,
    step: int | None,
) -> Policy:
    """A table of what a policy does in the `asked` states.

    It is asked twice in each, to catch a function that draws at random.
    """
    labels = Labels([states[state] for state in asked])
    needs_mask = policy.depends_on_mask

    def ask(state: int) -> object:
        mask = None
        if needs_mask:
            mask = np.bincount(transitions.actions_in(state), minlength=len(actions)) > 0
        return policy.decide(states.decode(state), mask, step)

    choices = [ask(state) for state in asked]
    repeated = [ask(state) for state in asked]
    for label, first, second in zip(labels, choices, repeated, strict=True):
        if not np.all(first == second):
            raise SterlingError(
                f"The policy function chose {first!r} and then {second!r} in state {label!r}. For "
                "an exact value, have it return a dict from actions to probabilities."
            )
    return of_choices(labels, actions, choices)


def undefined_error(
    states: Labels, actions: Labels, transitions: Transitions, state: int
) -> SterlingError:
    """The error for a policy that reaches a state in which it has no available action."""
    available = actions.take(transitions.actions_in(state)).tolist()
    return SterlingError(
        f"The policy has no available action in state {states[state]!r}, which it can reach. "
        f"Give it one of {listing(available)}."
    )
