"""Dead ends: states in which every action has the reward -inf, and all that may lead to one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Integers, offsets_of, owners
from sterling.compiled import kernel
from sterling.models.transitions import Transitions

FOR_EVER = np.iinfo(np.int64).max


class Lifetimes(NamedTuple):
    """For how many steps the reward surely stays finite, if one acts so as to put off a dead end.

    A dead end itself has 0, and whatever can surely keep clear of them all has `FOR_EVER`.
    """

    of_states: Integers
    of_pairs: Integers

    @classmethod
    def of(cls, transitions: Transitions, discount: float = 1.0) -> "Lifetimes":
        """The lifetimes in a model. At a discount of 0, nothing counts after the first step."""
        dead_end = transitions.dead_end
        of_states = np.where(dead_end, 0, FOR_EVER)
        of_pairs = np.full(transitions.num_pairs, FOR_EVER)
        if discount > 0 and dead_end.any():
            outcomes, successor, _ = transitions.rows.listed()
            offsets = offsets_of(np.bincount(successor, minlength=len(dead_end) + 1))
            predecessors = owners(outcomes)[np.argsort(successor, kind="stable")]
            state_of = owners(transitions.pairs)
            safe_pairs = np.diff(transitions.pairs).astype(np.int64)
            queue = np.argsort(~dead_end, kind="stable")
            queued = int(dead_end.sum())
            _search_backward(
                offsets, predecessors, state_of, safe_pairs, queue, queued, of_states, of_pairs
            )
        return cls(of_states, of_pairs)

    @classmethod
    def by_step(cls, steps: Sequence[Transitions], discount: float) -> list["Lifetimes"]:
        """The lifetimes at each step of a model that depends on it. Its horizon is no dead end."""
        found = []
        later = np.full(steps[0].size, FOR_EVER)
        for transitions in reversed(steps):
            outcomes, successor, _ = transitions.rows.listed()
            ahead = (
                np.append(later, FOR_EVER) if discount > 0 else np.full(len(later) + 1, FOR_EVER)
            )
            least = np.full(transitions.num_pairs, FOR_EVER)
            np.minimum.at(least, owners(outcomes), ahead[successor])
            of_pairs = least + (least < FOR_EVER)
            has_no_pairs = np.diff(transitions.pairs) == 0
            later = np.where(has_no_pairs & ~transitions.dead_end, FOR_EVER, 0)
            np.maximum.at(later, owners(transitions.pairs), of_pairs)
            found.append(cls(later, of_pairs))
        return found[::-1]

    @property
    def doomed(self) -> Flags:
        """The states from which every policy risks a dead end. They are worth -inf."""
        return self.of_states < FOR_EVER

    @property
    def safe(self) -> Flags:
        """The pairs after which some policy surely keeps clear of every dead end."""
        return self.of_pairs == FOR_EVER


def doomed_states(transitions: Transitions) -> Flags:
    """The states from which every policy risks a dead end."""
    if not transitions.dead_end.any():
        return transitions.dead_end
    return Lifetimes.of(transitions).doomed


@kernel
def _search_backward(
    offsets: Integers,
    predecessors: Integers,
    state_of: Integers,
    safe_pairs: Integers,
    queue: Integers,
    queued: int,
    of_states: Integers,
    of_pairs: Integers,
) -> None:
    """Breadth-first search from the dead ends, which are `queue[:queued]`, against the arrows.

    The pairs `predecessors[offsets[s]:offsets[s + 1]]` may lead to state s, and `safe_pairs`
    counts each state's pairs that are still safe. A pair lasts one step longer than its
    shortest-lived successor, and a state lasts as long as its longest-lived pair.
    """
    done = 0
    while done < queued:
        doomed = queue[done]
        done += 1
        for i in range(offsets[doomed], offsets[doomed + 1]):
            pair = predecessors[i]
            if of_pairs[pair] == FOR_EVER:
                of_pairs[pair] = of_states[doomed] + 1
                state = state_of[pair]
                safe_pairs[state] -= 1
                if safe_pairs[state] == 0:
                    of_states[state] = of_pairs[pair]
                    queue[queued] = state
                    queued += 1
