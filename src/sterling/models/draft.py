"""A finite model as it was given, before it is checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sterling.arrays import Array, Flags, Floats, Integers, members, owners, sizes_of, stable_sort
from sterling.errors import SterlingError
from sterling.models.records import replaced
from sterling.spaces import Labels

NO_CHOICE = Labels(["go"])
"""The one action of a Markov chain or a reward process."""


@dataclass(frozen=True)
class Draft:
    """A model as given, with its (state, action) pairs in any order and not yet checked.

    `state` and `action` have an entry for each pair. Pair p has the outcomes
    `outcomes[p]:outcomes[p + 1]`, and `next_state` and `probability` have an entry for each
    outcome. A reward of -inf, or a cost of +inf, makes its pair unavailable. A state in which that
    happens to every pair is a dead end.
    """

    states: Labels
    actions: Labels
    state: Integers
    action: Integers
    outcomes: Integers
    next_state: Integers
    probability: Floats
    reward: Floats
    """The user's rewards or costs, for each outcome or else for each pair."""
    reward_per_outcome: bool
    terminated: Flags | None = None
    """Whether each outcome ends the episode."""
    measures: Mapping[str, Floats] = field(default_factory=dict)
    """Other numbers for each outcome, such as the further columns of a table."""
    reward_name: str | None = None
    """What the objective is called, if the user named it."""
    zeros: Integers | None = None
    """How many outcomes of probability 0 were left out of each pair. None if any may remain."""
    origin: Integers | None = None
    """The row of the input that each outcome came from. None if they are still in its order."""
    place: Callable[[int], str] | None = None
    """Names a row of the input, for error messages."""
    dead_end: Flags | None = None
    """The states that are already known to be dead ends. They have no pairs."""
    paid_once: Flags | None = None
    """The terminal states that have a reward. Their pairs pay it, and end the episode."""
    state_reward: Floats | None = None
    """If rewards were given by state, that of each state, whether or not it has any pairs."""
    from_matrix: bool = False
    """Whether probabilities of 0 were given too, and have been left out."""
    may_have_typos: bool = True
    """False if the states come from one list, so that none can be a misspelling of another."""
    rows_without_columns: Sequence[object] = ()
    """In a matrix that has a column with no row, the states that have a row but no column."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """How the input was read, for summaries."""
    has_rates: bool = False
    """Whether it is the jump chain of some rates, with the mean times among its measures."""
    duration: str | None = None
    """The measure that a table's heading marks as the time that each outcome takes."""
    by_step: Sequence["Draft"] = ()
    """If a table has a column of steps, the draft of each. This one then has all their rows."""

    @classmethod
    def of_rows(
        cls,
        states: Labels,
        actions: Labels,
        state: Integers,
        action: Integers,
        *,
        next_state: Integers,
        probability: Floats,
        reward: Floats,
        terminated: Flags | None = None,
        measures: Mapping[str, Floats] | None = None,
    ) -> "Draft":
        """A draft from one row for each outcome, in any order."""
        origin = None
        first_rows = _first_rows(state, action)
        keys = _pair_keys(state[first_rows], action[first_rows], len(actions))
        if (keys[1:] < keys[:-1]).any():
            keys, origin = stable_sort(_pair_keys(state, action, len(actions)))
            first_rows = _first_rows(keys)
            keys = keys[first_rows]
        order = slice(None) if origin is None else origin
        pair_state, pair_action = np.divmod(keys, max(len(actions), 1))
        return cls(
            states=states,
            actions=actions,
            state=pair_state,
            action=pair_action,
            outcomes=np.append(first_rows, len(state)),
            next_state=next_state[order],
            probability=probability[order],
            reward=reward[order],
            reward_per_outcome=True,
            terminated=None if terminated is None else terminated[order],
            measures={name: column[order] for name, column in (measures or {}).items()},
            origin=origin,
        )

    @property
    def has_choices(self) -> bool:
        """False for a Markov chain or a reward process."""
        return self.actions is not NO_CHOICE

    def has_pairs(self) -> Flags:
        """Whether each state has any pair."""
        return np.bincount(self.state, minlength=len(self.states)) > 0

    def pair_keys(self) -> Integers:
        """A number for each pair: state · actions + action."""
        return _pair_keys(self.state, self.action, len(self.actions))

    def outcome_states(self) -> Integers:
        """The state that each outcome leaves."""
        return self.state[owners(self.outcomes)]

    def outcome_actions(self) -> Integers:
        """The action that each outcome follows."""
        return self.action[owners(self.outcomes)]

    def outcome_rewards(self) -> Floats:
        """The reward of each outcome."""
        return self.reward if self.reward_per_outcome else self.reward[owners(self.outcomes)]

    def reward_states(self) -> Integers:
        """The state in which each entry of `reward` is paid."""
        return self.outcome_states() if self.reward_per_outcome else self.state

    def pair_error(self, pair: int, text: str, outcome: int | None = None) -> SterlingError:
        """An error about a pair, which `text` mentions as {pair}.

        It names the input's row for `outcome`, which by default is the pair's first.
        """
        name = f"state {self.states[self.state[pair]]!r}"
        if self.has_choices:
            name += f", action {self.actions[self.action[pair]]!r}"
        text = text.replace("{pair}", name)
        if self.place is None:
            return SterlingError(text[0].upper() + text[1:])
        if outcome is None:
            outcome = min(int(self.outcomes[pair]), len(self.probability) - 1)
        row = outcome if self.origin is None else int(self.origin[outcome])
        return SterlingError(f"{self.place(row)}: {text}")

    def outcome_error(self, outcome: int, text: str) -> SterlingError:
        """An error about an outcome, whose pair `text` may mention as {pair}."""
        pair = int(np.searchsorted(self.outcomes, outcome, "right")) - 1
        return self.pair_error(pair, text, outcome)

    def with_pairs(self, pairs: Integers) -> "Draft":
        """The draft with only these pairs, in this order."""
        kept, outcomes = members(self.outcomes, pairs)
        return replaced(
            self._with_outcomes(kept, outcomes),
            state=self.state[pairs],
            action=self.action[pairs],
            reward=self.reward[kept if self.reward_per_outcome else pairs],
            zeros=None if self.zeros is None else self.zeros[pairs],
        )

    def with_only(self, outcomes: Integers) -> "Draft":
        """The draft with only these outcomes, which are in order, and the pairs that have them."""
        pairs, firsts = np.unique(np.searchsorted(self.outcomes, outcomes, "right") - 1, True)
        return replaced(
            self._with_outcomes(outcomes, np.append(firsts, len(outcomes))),
            state=self.state[pairs],
            action=self.action[pairs],
            reward=self.reward[outcomes if self.reward_per_outcome else pairs],
        )

    def between(self, first: int, stop: int) -> "Draft":
        """The draft with only the pairs first:stop. Their outcomes are not copied."""
        pairs = slice(first, stop)
        outcomes = self.outcomes[first : stop + 1]
        kept = slice(int(outcomes[0]), int(outcomes[-1]))
        return replaced(
            self._with_outcomes(kept, outcomes - outcomes[0]),
            state=self.state[pairs],
            action=self.action[pairs],
            reward=self.reward[kept if self.reward_per_outcome else pairs],
            zeros=None if self.zeros is None else self.zeros[pairs],
        )

    def with_self_loops(
        self, state: Integers, action: Integers, reward: Floats, *, terminated: bool
    ) -> "Draft":
        """The draft with further pairs, each of which surely stays in its state."""
        added = len(state)
        existing = len(self.probability)
        ends = np.zeros(existing, bool) if self.terminated is None else self.terminated
        origin = np.arange(existing) if self.origin is None else self.origin
        return replaced(
            self,
            state=np.append(self.state, state),
            action=np.append(self.action, action),
            outcomes=np.append(self.outcomes, existing + np.arange(1, added + 1)),
            next_state=np.append(self.next_state, state),
            probability=np.append(self.probability, np.ones(added)),
            reward=np.append(self.reward, reward),
            terminated=np.append(ends, np.full(added, terminated)),
            measures={
                name: np.append(column, np.zeros(added)) for name, column in self.measures.items()
            },
            zeros=None if self.zeros is None else np.append(self.zeros, np.zeros(added, int)),
            origin=np.append(origin, np.zeros(added, int)),
        )

    def with_notes(self, notes: Mapping[str, str]) -> "Draft":
        """The draft with further notes."""
        return replaced(self, notes={**self.notes, **notes})

    def without_impossible_outcomes(self) -> "Draft":
        """The draft without the outcomes whose probability is 0."""
        if self.zeros is not None or np.count_nonzero(self.probability) == len(self.probability):
            return self
        kept = np.flatnonzero(self.probability)
        outcomes = np.searchsorted(kept, self.outcomes)
        zeros = np.diff(self.outcomes) - np.diff(outcomes)
        return replaced(self._with_outcomes(kept, outcomes), zeros=zeros)

    def _with_outcomes(self, kept: Integers | slice, outcomes: Integers) -> "Draft":
        if self.origin is not None:
            origin = self.origin[kept]
        else:
            origin = np.arange(kept.start, kept.stop) if isinstance(kept, slice) else kept
        return replaced(
            self,
            outcomes=outcomes,
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            reward=self.reward[kept] if self.reward_per_outcome else self.reward,
            terminated=None if self.terminated is None else self.terminated[kept],
            measures={name: column[kept] for name, column in self.measures.items()},
            origin=origin,
        )


def _pair_keys(state: Integers, action: Integers, action_count: int) -> Integers:
    keys = np.multiply(state, action_count, dtype=np.int64)
    keys += action
    return keys


def _first_rows(*columns: Integers) -> Integers:
    """The rows that differ from the row before them in any column."""
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(differs)


def joined(drafts: Sequence[Draft]) -> Draft:
    """The pairs of some drafts with rewards and ends by outcome, under the last one's labels."""
    if len(drafts) == 1:
        return drafts[0]

    def whole(column: Callable[[Draft], ArrayLike | None]) -> Array:
        return np.concatenate([np.asarray(column(draft)) for draft in drafts])

    lengths = whole(lambda draft: sizes_of(draft.outcomes))
    return replaced(
        drafts[-1],
        state=whole(lambda draft: draft.state),
        action=whole(lambda draft: draft.action),
        outcomes=np.append(0, np.cumsum(lengths, dtype=np.int64)),
        next_state=whole(lambda draft: draft.next_state),
        probability=whole(lambda draft: draft.probability),
        reward=whole(lambda draft: draft.reward),
        terminated=whole(lambda draft: draft.terminated),
        measures={
            name: np.concatenate([draft.measures[name] for draft in drafts])
            for name in drafts[-1].measures
        },
    )
