"""Graph search in a block: where its best exits are sure, and how to leave it."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Integers, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.topological.blocks import Block

_NONE = NO_PAIR


@part
class Arrivals(NamedTuple):
    """For each state of a block, a linked list of outcomes that lead to it. And room to search."""

    first: Integers
    following: Integers
    pair: Integers
    """The pair of each outcome."""
    state: Integers
    """The state of each pair."""
    is_kept: Flags
    tally: Integers
    """For each state, its kept pairs or its steps to an exit."""
    queue: Integers

    @classmethod
    def empty(cls, size: int, pairs: int, outcomes: int) -> "Arrivals":
        return cls(
            first=np.empty(size, INDEX),
            following=np.empty(outcomes, INDEX),
            pair=np.empty(outcomes, INDEX),
            state=np.empty(pairs, INDEX),
            is_kept=np.empty(pairs, bool),
            tally=np.empty(size, INDEX),
            queue=np.empty(size, INDEX),
        )

    def add(self, block: Block, state: int, pair: int) -> None:
        self.state[pair] = state
        for k in range(block.outcomes[pair], block.outcomes[pair + 1]):
            self.pair[k] = pair
            self.following[k] = self.first[block.successor[k]]
            self.first[block.successor[k]] = k


@kernel
def settle_sure_states(block: Block, size: int, arrivals: Arrivals) -> int:
    """Solve the states that can surely leave by a best exit, in a block that pays only on leaving.

    For a probability, these are the states in which the maximum is 1 or the minimum is 0. Such a
    block has no end component, so they are the largest set in which each state has a pair that
    leads only to that set and to best exits. Returns their number. If there are any, their pairs
    of that kind are listed in `arrivals`, and the policy of all the other states is `NO_PAIR`.
    """
    best = -np.inf
    for pair in range(block.pairs[size]):
        if block.leaving[pair] > 0:
            best = max(best, block.reward[pair] / block.leaving[pair])
    nearly_best = best - 4 * EPSILON * abs(best)

    choices = arrivals.tally
    for state in range(unsigned(size)):
        arrivals.first[state] = _NONE
        choices[state] = 1
    error = 0.0
    waiting = unsure = 0
    for state in range(unsigned(size)):
        count = 0
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            is_kept = True
            if block.leaving[pair] > 0:
                value = block.reward[pair] / block.leaving[pair]
                its_error = block.reward_error[pair] / block.leaving[pair]
                is_kept = value >= nearly_best
                gap = best - value if is_kept else value - best
                error = max(error, gap + its_error + 4 * EPSILON * abs(value))
            for k in range(block.outcomes[pair], block.outcomes[pair + 1]):
                is_kept &= choices[block.successor[k]] > 0
            arrivals.is_kept[pair] = is_kept
            if is_kept:
                arrivals.add(block, state, pair)
                count += 1
        choices[state] = count
        if count == 0:
            arrivals.queue[unsigned(waiting)] = state
            waiting += 1
        while waiting > 0:  # The latest comes first, since its neighbors are still in the cache.
            waiting -= 1
            unsure += 1
            k = arrivals.first[arrivals.queue[unsigned(waiting)]]
            while k != _NONE:
                dropped = arrivals.pair[k]
                if arrivals.is_kept[dropped]:
                    arrivals.is_kept[dropped] = False
                    source = arrivals.state[dropped]
                    choices[source] -= 1
                    if choices[source] == 0:
                        arrivals.queue[unsigned(waiting)] = source
                        waiting += 1
                k = arrivals.following[k]
    if unsure == size:
        return 0

    for state in range(unsigned(size)):
        block.values[state] = best
        block.errors[state] = error
        block.policy[state] = NO_PAIR
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            if arrivals.is_kept[pair]:
                block.policy[state] = pair
    return size - unsure


@kernel
def steer_out(block: Block, size: int, policy: Integers, arrivals: Arrivals) -> None:
    """Give each state its likeliest step toward an exit, along the kept pairs that are listed."""
    depth = arrivals.tally
    queued = 0
    for state in range(unsigned(size)):
        depth[state] = _NONE
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            if arrivals.is_kept[pair] and block.leaving[pair] > 0:
                depth[state] = 0
        if depth[state] == 0:
            arrivals.queue[unsigned(queued)] = state
            queued += 1
    done = 0
    while done < queued:
        target = arrivals.queue[unsigned(done)]
        done += 1
        k = arrivals.first[target]
        while k != _NONE:
            source = arrivals.state[arrivals.pair[k]]
            if arrivals.is_kept[arrivals.pair[k]] and depth[source] == _NONE:
                depth[source] = depth[target] + 1
                arrivals.queue[unsigned(queued)] = source
                queued += 1
            k = arrivals.following[k]

    for state in range(unsigned(size)):
        likeliest = 0.0
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            if arrivals.is_kept[pair]:
                closer = block.leaving[pair]
                for outcome in range(block.outcomes[pair], block.outcomes[pair + 1]):
                    if depth[block.successor[outcome]] < depth[state]:
                        closer += block.probability[outcome]
                if closer > likeliest:
                    likeliest = closer
                    policy[state] = pair


@kernel
def list_all_arrivals(block: Block, size: int, arrivals: Arrivals) -> None:
    for state in range(unsigned(size)):
        arrivals.first[state] = _NONE
    for state in range(unsigned(size)):
        for pair in range(block.pairs[state], block.pairs[state + 1]):
            arrivals.is_kept[pair] = True
            arrivals.add(block, state, pair)
