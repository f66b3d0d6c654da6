"""Dead ends: states in which every action has the reward -inf, and all that may lead to one."""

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
    def of(cls, t: Transitions, discount: float = 1.0) -> "Lifetimes":
        """At a discount of 0, nothing counts after the first step."""
        of_states = np.where(t.dead_end, 0, FOR_EVER)
        of_pairs = np.full(len(t.action), FOR_EVER)
        if discount > 0 and t.dead_end.any():
            size = len(of_states)
            arrivals = offsets_of(np.bincount(t.successor, minlength=size + 1))
            sources = owners(t.outcomes)[np.argsort(t.successor, kind="stable")]
            queue = np.argsort(~t.dead_end, kind="stable")
            graph = arrivals, sources, owners(t.pairs), np.diff(t.pairs).astype(np.int64)
            _spread_back(*graph, queue, int(t.dead_end.sum()), of_states, of_pairs)
        return cls(of_states, of_pairs)

    @property
    def doomed(self) -> Flags:
        """The states from which every policy risks a dead end, and which are so worth -inf."""
        return self.of_states < FOR_EVER

    @property
    def safe(self) -> Flags:
        """The pairs after which some policy surely keeps clear of every dead end."""
        return self.of_pairs == FOR_EVER


def doomed_states(t: Transitions) -> Flags:
    """The states from which every policy risks a dead end."""
    return Lifetimes.of(t).doomed if t.dead_end.any() else t.dead_end


@kernel
def _spread_back(
    arrivals: Integers,
    sources: Integers,
    state_of: Integers,
    safe_pairs: Integers,
    queue: Integers,
    count: int,
    of_states: Integers,
    of_pairs: Integers,
) -> None:
    """Breadth first from the dead ends, which are `queue[:count]`, against the arrows.

    The pairs `sources[arrivals[s]:arrivals[s + 1]]` may lead to state s. A pair lasts one step
    longer than the first of its successors to fall, and a state as long as the last of its pairs.
    """
    done = 0
    while done < count:
        fallen = queue[done]
        done += 1
        for k in range(arrivals[fallen], arrivals[fallen + 1]):
            pair = sources[k]
            if of_pairs[pair] == FOR_EVER:
                of_pairs[pair] = of_states[fallen] + 1
                state = state_of[pair]
                safe_pairs[state] -= 1
                if safe_pairs[state] == 0:
                    of_states[state] = of_pairs[pair]
                    queue[count] = state
                    count += 1
