"""A policy matched to a model by label."""

import itertools
import operator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.models.dead_ends import doomed_states
from sterling.models.rows import batch_edges
from sterling.models.segments import any_in_group
from sterling.models.transitions import Transitions
from sterling.policies.base import BasePolicy, VectorizedPolicy
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.forms import of_choices
from sterling.policies.uniform import UniformPolicy
from sterling.spaces import Labels
from sterling.text import listing

_AFTER_ALL_KEYS = 2**62
"""A sentinel at the end of the pairs' keys, so that every search among them lands on an entry."""

_ROUNDING = 1e-9
"""Probabilities whose sum is this close to 1 lack nothing. The margin is ours."""

_STATES_AT_ONCE = 2**12

_ALL_ASKED_TWICE = 50_000
_ONE_ASKED_TWICE_IN = 17
"""After so many states, only a sample is asked a second time. The step is a prime, so that it does
not keep to one value of a state's last integer. The numbers are ours."""


class Matched(NamedTuple):
    """A policy in some states, in the terms of a model's (state, action) pairs."""

    taken: Integers
    """The pairs that it may take, in order."""
    probability: Floats
    """The probability of each of them in its state."""
    undefined: Integers
    """The states with a real choice in which the policy has no available action."""
    rescaled: Integers
    """The states in which some of its probability was on actions that are not available."""

    @classmethod
    def joined(cls, parts: list["Matched"]) -> "Matched":
        """From parts that have no state in common."""
        taken, probability, undefined, rescaled = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(taken, kind="stable")
        return cls(taken[order], probability[order], np.sort(undefined), np.sort(rescaled))

    def weights(self, num_pairs: int) -> Floats:
        """The probability of every pair of the model."""
        weights = np.zeros(num_pairs)
        weights[self.taken] = self.probability
        return weights


def match(
    policy: BasePolicy,
    states: Labels,
    actions: Labels,
    transitions: Transitions,
    step: int | None = None,
) -> Matched:
    """The policy in every state of a model, at one `step` if it depends on that."""
    return Matcher(policy, states, actions, transitions, step).among(np.arange(len(states)))


class Matcher:
    """Finds what a policy does in a model, in as few states as are asked for."""

    def __init__(
        self,
        policy: BasePolicy,
        states: Labels,
        actions: Labels,
        transitions: Transitions,
        step: int | None = None,
    ) -> None:
        if policy.depends_on_step and step is None:
            raise SterlingError(
                "This policy depends on the step, so it needs horizon= in evaluate. Elsewhere, "
                "make the step part of the state."
            )
        self._policy = policy.at(step) if isinstance(policy, StagedPolicy) else policy
        self._states = states
        self._actions = actions
        self._transitions = transitions
        self._step = step
        self._asked = 0

    def table(self, has_choice: Flags) -> tuple[Policy, Integers]:
        """A table of the policy where there is a choice, and the row of each state, or -1."""
        return self._table(np.arange(len(self._states)), has_choice)

    def among(self, states: Integers) -> Matched:
        """The policy in these states, which are in order."""
        transitions = self._transitions
        first_pair = transitions.pairs[states].astype(np.int64)
        counts = transitions.pairs[states + 1] - first_pair
        if isinstance(self._policy, UniformPolicy):
            taken, by_state = members(transitions.pairs, states)
            return Matched(taken, 1 / counts[owners(by_state)], states[:0], states[:0])

        has_choice = (counts > 1) & ~transitions.final[states]
        table, row = self._table(states, has_choice)
        owner, taken, probability = self._available_entries(table, row, states)
        totals = np.bincount(owner, probability, len(states))
        silent = totals == 0

        substitute = np.full(len(states), -1)
        if table.preferences is not None:
            # A policy that ranks all its actions falls back on the best one that is available.
            table_action = table.actions.match(self._actions)
            for i in np.flatnonzero(silent & has_choice & (row >= 0)).tolist():
                # The last entry stands for the actions that the table lacks, whose position is -1.
                preferences = np.append(table.preferences(row[i]), -np.inf)
                available = preferences[table_action[transitions.actions_in(states[i])]]
                if available.max() > -np.inf:
                    substitute[i] = first_pair[i] + available.argmax()
            silent &= substitute < 0

        # Where the policy has no action and the choice does not matter, the first action is taken.
        asked = np.flatnonzero(has_choice & silent)
        if len(asked):
            matters = _actions_differ(transitions, states[asked])
            has_choice[asked] = matters & ~self._doomed[states[asked]]
        indifferent = silent & ~has_choice & (counts > 0)
        substitute[indifferent] = first_pair[indifferent]

        own = Matched(
            taken=taken,
            probability=probability / totals[owner],
            undefined=states[has_choice & silent],
            rescaled=states[has_choice & ~silent & (totals < 1 - _ROUNDING)],
        )
        others = substitute[substitute >= 0]
        if not len(others):
            return own
        return Matched.joined([own, Matched(others, np.ones(len(others)), states[:0], states[:0])])

    @cached_property
    def _doomed(self) -> Flags:
        return doomed_states(self._transitions)

    @cached_property
    def _row_of_state(self) -> Integers:
        """The position of each of the model's states among those of a table, or -1."""
        assert isinstance(self._policy, Policy)
        return self._policy.states.match(self._states)

    def _table(self, states: Integers, has_choice: Flags) -> tuple[Policy, Integers]:
        """A table of the policy, and the row there of each of the states, or -1."""
        if isinstance(self._policy, Policy):
            return self._policy, self._row_of_state[states]
        asked = states[has_choice]
        labels = Labels(self._states.some(asked))
        batches = np.split(asked, range(_STATES_AT_ONCE, len(asked), _STATES_AT_ONCE))
        policy = self._policy
        if (
            len(asked)
            and isinstance(policy, VectorizedPolicy)
            and isinstance(policy.actions, Labels)
        ):
            rows = [policy.probabilities_in(self._states, one, self._masks(one)) for one in batches]
            table = Policy.stochastic(labels, policy.actions, np.concatenate(rows))
        else:
            choices = itertools.chain.from_iterable(map(self._choices, batches))
            table = of_choices(labels, self._actions, choices)
        return table, np.where(has_choice, np.cumsum(has_choice) - 1, -1)

    def _masks(self, states: Integers) -> Flags:
        """A row for each of the states, with whether each action is available."""
        pairs, by_state = members(self._transitions.pairs, states)
        masks = np.zeros((len(states), len(self._actions)), bool)
        masks[owners(by_state), self._transitions.narrow_action[pairs]] = True
        return masks

    def _decisions(self, states: Integers) -> list[object]:
        masks = self._masks(states) if self._policy.depends_on_mask else None
        return self._policy.decide_each(self._states.decoded(states), masks, self._step)

    def _choices(self, states: Integers) -> list[object]:
        """Ask the policy, and ask again to catch a function that draws at random."""
        choices = self._decisions(states)
        stride = 1 if self._asked < _ALL_ASKED_TWICE else _ONE_ASKED_TWICE_IN
        self._asked += len(states)
        sample, before = states[::stride], choices[::stride]
        again = self._decisions(sample)
        if all(map(operator.is_, before, again)):
            return choices
        for state, first, second in zip(sample.tolist(), before, again, strict=True):
            is_same = first == second
            if is_same is not True and not np.all(is_same):
                raise SterlingError(
                    f"The policy function chose {first!r} and then {second!r} in state "
                    f"{self._states[state]!r}. For an exact value, have it return a dict from "
                    "actions to probabilities."
                )
        return choices

    def _available_entries(
        self, table: Policy, row: Integers, states: Integers
    ) -> tuple[Integers, Integers, Floats]:
        """The table's entries that the model has, in order of pair.

        Each has a position among `states`, a pair and a probability.
        """
        known = np.flatnonzero(row >= 0)
        entries, offsets = members(table.offsets, row[known])
        owner = known[owners(offsets)]
        action = self._actions.match(table.actions)[table.action[entries]]
        pair = _find_pairs(self._transitions, states[owner], action)
        probability = table.probability[entries]
        found = (pair >= 0) & (probability > 0)
        owner, pair, probability = owner[found], pair[found], probability[found]
        if (pair[1:] > pair[:-1]).all():
            return owner, pair, probability
        pair, first, distinct = np.unique(pair, return_index=True, return_inverse=True)
        return owner[first], pair, np.bincount(distinct, probability).astype(float)


def _find_pairs(transitions: Transitions, state: Integers, action: Integers) -> Integers:
    """The pair of each state, which are in order, and action; or -1 if there is none."""
    pair = transitions.pairs[state] + action.astype(np.int64)
    # That is right wherever no earlier action is missing. The others are searched for.
    is_right = (action >= 0) & (pair < transitions.pairs[state + 1])
    is_right[is_right] = transitions.narrow_action[pair[is_right]] == action[is_right]
    pair[~is_right] = -1
    sought = np.flatnonzero(~is_right & (action >= 0))
    if len(sought):
        distinct, position = np.unique(state[sought], return_inverse=True)
        candidates, by_state = members(transitions.pairs, distinct)
        width = max(int(action.max()), int(transitions.narrow_action.max(initial=0))) + 1
        keys = owners(by_state).astype(np.int64) * width + transitions.narrow_action[candidates]
        keys = np.append(keys, _AFTER_ALL_KEYS)
        wanted = position * width + action[sought]
        place = np.searchsorted(keys, wanted)
        is_there = keys[place] == wanted
        pair[sought[is_there]] = candidates[place[is_there]]
    return pair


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

    def columns(pairs: Integers) -> list[Array]:
        offsets, next_state, probability = rows.listed(pairs)
        ends = transitions.final[next_state]
        if transitions.terminated is not None:
            ends |= transitions.terminated[rows.entries(pairs)]
        payoffs = [transitions.rewards, *transitions.measures.values()]
        amounts = [one.listed(pairs, np.diff(offsets)) for one in payoffs]
        return [next_state, ends, probability, *amounts]

    alike = np.flatnonzero(~differs)
    for some in np.split(alike, batch_edges(lengths[alike])[1:-1]):
        unlike = list(map(np.not_equal, columns(pairs[some]), columns(firsts[some])))
        differs[some] = any_in_group(np.any(unlike, axis=0), offsets_of(lengths[some]))
    return any_in_group(differs, by_state)


class NoAvailableAction(SterlingError):
    """A policy can reach a state in which it has no available action."""


def undefined_error(
    states: Labels, actions: Labels, transitions: Transitions, state: int
) -> SterlingError:
    """The error for a policy that reaches a state in which it has no available action."""
    available = actions.take(transitions.actions_in(state)).tolist()
    return NoAvailableAction(
        f"The policy has no available action in state {states[state]!r}, which it can reach. "
        f"Give it one of {listing(available)}."
    )
