"""A policy matched to a model by label."""

from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers, members, owners
from sterling.errors import SterlingError
from sterling.models.dead_ends import doomed_states
from sterling.models.transitions import Transitions, any_in_group, sums
from sterling.policies.base import BasePolicy
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import of_choices
from sterling.policies.uniform import UniformPolicy
from sterling.spaces import Labels
from sterling.text import listing


class Matched(NamedTuple):
    weights: Floats
    """The probability of each pair in its state."""
    undefined: Flags
    """The states with a real choice in which the policy has no available action."""
    rescaled: Flags
    """The states in which some of its probability was on actions that are not available."""


def match(
    policy: BasePolicy, states: Labels, actions: Labels, t: Transitions, step: int | None = None
) -> Matched:
    """The policy's probability for each pair of a model, at one `step` if it depends on that."""
    counts, state = np.diff(t.pairs), owners(t.pairs)
    choosing = (counts > 1) & ~t.terminal
    if policy.depends_on_step and step is None:
        raise SterlingError("This policy depends on the step, so it needs horizon=.")
    if isinstance(policy, UniformPolicy):
        return Matched(1 / counts[state], *np.zeros((2, len(states)), bool))
    if isinstance(policy, StagedPolicy):
        policy = policy.at(step)
    if not isinstance(policy, Policy):
        policy = _tabulated(policy, states, actions, t, np.flatnonzero(choosing), step)

    own_state, own_action = policy.states.match(states), actions.match(policy.actions)
    known = np.flatnonzero(own_state >= 0)
    entries, offsets = members(policy.offsets, own_state[known])
    action = own_action[policy.action[entries]]
    wanted = known[owners(offsets)] * len(actions) + action
    keys = np.append(state.astype(np.int64) * len(actions) + t.action, 2**62)
    pair = np.searchsorted(keys, wanted)
    valid = (keys[pair] == wanted) & (action >= 0)
    weights = np.bincount(pair[valid], policy.probability[entries][valid], len(state)).astype(float)

    empty = sums(weights, t.pairs) == 0
    if policy.preferences is not None:
        ranks = policy.actions.match(actions)
        for s in np.flatnonzero(empty & choosing & (own_state >= 0)):
            options = ranks[t.action[t.pairs[s] : t.pairs[s + 1]]]
            liking = np.append(policy.preferences(own_state[s]), -np.inf)[options]
            weights[t.pairs[s] + liking.argmax()] = liking.max() > -np.inf
    lacking = np.flatnonzero(choosing & (sums(weights, t.pairs) == 0))
    choosing[lacking] = _actions_differ(t, lacking) & ~doomed_states(t)[lacking]
    weights[t.pairs[:-1][(sums(weights, t.pairs) == 0) & ~choosing & (counts > 0)]] = 1
    totals = sums(weights, t.pairs)
    weights /= np.where(totals > 0, totals, 1)[state]
    return Matched(
        weights, choosing & (totals == 0), choosing & (totals > 0) & (empty | (totals < 1 - 1e-9))
    )


def _actions_differ(t: Transitions, states: Integers) -> Flags:
    """Whether it matters, in each of the states, which action is taken."""
    pairs, by_state = members(t.pairs, states)
    firsts, lengths = t.pairs[states][owners(by_state)], np.diff(t.outcomes)
    differ = (lengths[pairs] != lengths[firsts]) | (t.reward[pairs] != t.reward[firsts])
    (own, by_pair), (other, _) = (members(t.outcomes, p[~differ]) for p in (pairs, firsts))
    columns = t.successor, t.probability, t.outcome_reward, *t.measures.values()
    unlike = np.any([c[own] != c[other] for c in columns if c is not None], axis=0)
    differ[~differ] = any_in_group(unlike, by_pair)
    return any_in_group(differ, by_state)


def _tabulated(
    policy: BasePolicy,
    states: Labels,
    actions: Labels,
    t: Transitions,
    at: Integers,
    step: int | None,
) -> Policy:
    """Ask the policy twice in each of the states `at`, to catch one that draws at random."""
    asked = Labels([states[s] for s in at])
    masked = policy.depends_on_mask

    def ask(state: int) -> Any:
        mask = None
        if masked:
            available = t.action[t.pairs[state] : t.pairs[state + 1]]
            mask = np.bincount(available, minlength=len(actions)) > 0
        return policy.decide(states.decode(state), mask, step)

    first, second = list(map(ask, at)), list(map(ask, at))
    for state, one, other in zip(asked, first, second, strict=True):
        if not np.all(one == other):
            raise SterlingError(
                f"The policy function chose {one!r} and then {other!r} in state {state!r}. For an "
                "exact value, have it return a dict from actions to probabilities."
            )
    return of_choices(asked, actions, first)


def undefined_error(states: Labels, actions: Labels, t: Transitions, state: int) -> SterlingError:
    available = actions.take(t.action[t.pairs[state] : t.pairs[state + 1]]).tolist()
    return SterlingError(
        f"The policy has no available action in state {states[state]!r}, which it can reach. "
        f"Give it one of {listing(available)}."
    )
