"""A finite model as it was given, before it is checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers, members, owners
from sterling.errors import SterlingError
from sterling.spaces import Labels

NO_CHOICE = Labels(["go"])
"""The one action of a model without choices."""


@dataclass(frozen=True)
class Draft:
    """A model as given, one entry per (state, action) pair, in any order and not yet checked.

    Pair p has the outcomes `outcomes[p]:outcomes[p + 1]`. A reward of -inf, or a cost of +inf,
    makes its pair unavailable, and a state that has no other pairs is a dead end.
    """

    states: Labels
    actions: Labels
    state: Integers
    action: Integers
    outcomes: Integers
    next_state: Integers
    probability: Floats
    reward: Floats
    reward_per_outcome: bool
    terminated: Flags | None = None
    measures: Mapping[str, Floats] = field(default_factory=dict)
    origin: Integers | None = None
    place: Callable[[int], str] | None = None
    """Names the place of an outcome's `origin`, for error messages."""
    dead_end: Flags | None = None
    """The states that are already known to be dead ends. They have no pairs."""
    paid_once: Flags | None = None
    """The terminal states that have a reward. Their pairs pay it, and end the episode."""
    state_reward: Floats | None = None
    """Where rewards were given by state: each one's, whether or not it has any pairs."""
    from_matrix: bool = False
    """Whether probabilities of 0 were given too, and have been left out."""
    may_have_slips: bool = True
    """False where the states come from one list, so that none can be a misspelling of another."""
    stray_rows: Sequence[object] = ()
    """In a matrix that has a column with no row: the states that have a row but no column."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """How the input was read, for summaries."""

    @classmethod
    def of_rows(
        cls, states: Labels, actions: Labels, state: Integers, action: Integers, **rows: Array
    ) -> "Draft":
        """From one row per outcome, in any order."""
        key, origin = np.multiply(state, len(actions), dtype=np.int64), None
        key += action
        if (key[1:] < key[:-1]).any():
            origin = np.argsort(key, kind="stable")
            key, rows = key[origin], {name: column[origin] for name, column in rows.items()}
        first = np.flatnonzero(np.concatenate([[len(key) > 0], key[1:] != key[:-1]]))
        return cls(
            states,
            actions,
            *np.divmod(key[first], max(len(actions), 1)),
            np.append(first, len(key)),
            rows.pop("next_state"),
            rows.pop("probability"),
            rows.pop("reward"),
            reward_per_outcome=True,
            terminated=rows.pop("terminated", None),
            measures={name.removeprefix("measure "): column for name, column in rows.items()},
            origin=origin,
        )

    @property
    def has_choices(self) -> bool:
        """False for a Markov chain or a reward process."""
        return self.actions is not NO_CHOICE

    def has_pairs(self) -> Flags:
        """Whether each state has any."""
        return np.bincount(self.state, minlength=len(self.states)) > 0

    def pair_keys(self) -> Integers:
        """A number for each pair: state · actions + action."""
        return self.state.astype(np.int64) * len(self.actions) + self.action

    def payers(self) -> Integers:
        """The state in which each entry of `reward` is paid."""
        return self.state[owners(self.outcomes)] if self.reward_per_outcome else self.state

    def fault(self, pair: int, text: str, outcome: int | None = None) -> SterlingError:
        """The error for a pair, which `text` mentions as {pair}."""
        state, action = self.states[self.state[pair]], self.actions[self.action[pair]]
        name = f"state {state!r}, action {action!r}" if self.has_choices else f"state {state!r}"
        text = text.replace("{pair}", name)
        if self.place is None:
            return SterlingError(text[0].upper() + text[1:])
        if outcome is None:
            outcome = min(int(self.outcomes[pair]), len(self.probability) - 1)
        row = outcome if self.origin is None else int(self.origin[outcome])
        return SterlingError(f"{self.place(row)}: {text}")

    def outcome_fault(self, outcome: int, text: str) -> SterlingError:
        return self.fault(int(np.searchsorted(self.outcomes, outcome, "right")) - 1, text, outcome)

    def with_pairs(self, pairs: Integers) -> "Draft":
        kept, outcomes = members(self.outcomes, pairs)
        return replace(
            self._with_outcomes(kept, outcomes),
            state=self.state[pairs],
            action=self.action[pairs],
            reward=self.reward[kept if self.reward_per_outcome else pairs],
        )

    def with_loops(
        self, state: Integers, action: Integers, reward: Floats, *, terminated: bool
    ) -> "Draft":
        """With further pairs, each of which surely stays in its state."""
        count, total = len(state), len(self.probability)
        ends = np.zeros(total, bool) if self.terminated is None else self.terminated
        origin = np.arange(total) if self.origin is None else self.origin
        return replace(
            self,
            state=np.append(self.state, state),
            action=np.append(self.action, action),
            outcomes=np.append(self.outcomes, total + np.arange(1, count + 1)),
            next_state=np.append(self.next_state, state),
            probability=np.append(self.probability, np.ones(count)),
            reward=np.append(self.reward, reward),
            terminated=np.append(ends, np.full(count, terminated)),
            measures={name: np.append(m, np.zeros(count)) for name, m in self.measures.items()},
            origin=np.append(origin, np.zeros(count, int)),
        )

    def with_notes(self, notes: Mapping[str, str]) -> "Draft":
        return replace(self, notes={**self.notes, **notes})

    def without_impossible_outcomes(self) -> "Draft":
        if self.probability.all():
            return self
        kept = np.flatnonzero(self.probability)
        return self._with_outcomes(kept, np.searchsorted(kept, self.outcomes))

    def _with_outcomes(self, kept: Integers, outcomes: Integers) -> "Draft":
        return replace(
            self,
            outcomes=outcomes,
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            reward=self.reward[kept] if self.reward_per_outcome else self.reward,
            terminated=None if self.terminated is None else self.terminated[kept],
            measures={name: column[kept] for name, column in self.measures.items()},
            origin=kept if self.origin is None else self.origin[kept],
        )
