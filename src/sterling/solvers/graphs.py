"""Graph algorithms on a problem: distances, proper policies and sweep orders.

A list of predecessors needs memory for each outcome, and a model with shared rows may have
billions. So a search reads the rows forward for as long as that is cheap, and lists only the pairs
that are left after that. The constants are ours.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen
from sterling.compiled import kernel, part
from sterling.models.rows import check_listable
from sterling.solvers.ordering import turns
from sterling.solvers.problem import BellmanSystem, Equations

_FEW_OUTCOMES = 2**24
"""Up to this many outcomes, distances are found through a list of predecessors from the start."""

_FORWARD_STEPS = 16
"""With more, distances up to this are found by reading the rows forward."""


@part
class Predecessors(NamedTuple):
    """The pairs `pair[offsets[s]:offsets[s + 1]]` lead to state s. The end is the last state."""

    offsets: Integers
    pair: Integers
    state: Integers
    """The state of each pair."""

    @classmethod
    def of(cls, problem: BellmanSystem, allowed: Flags | None = None) -> "Predecessors":
        """A counting sort by successor, of the allowed pairs or of all."""
        allowed = frozen(problem.every_pair() if allowed is None else allowed)
        equations = problem.equations
        # The counts begin two places on, so that listing the pairs turns them into the offsets.
        offsets = np.zeros(problem.size + 3, INDEX)
        for first, stop in turns(problem, problem.num_pairs):
            _count_arrivals(first, stop, equations, allowed, offsets[2:])
        total = int(offsets.sum(dtype=np.int64))
        check_listable(total, offsets.itemsize)
        np.cumsum(offsets, out=offsets)
        pair = np.empty(total, INDEX)
        for first, stop in turns(problem, problem.num_pairs):
            _list_arrivals(first, stop, equations, allowed, offsets[1:], pair)
        return cls(offsets[:-1], pair, problem.state)


@kernel
def _count_arrivals(
    first: int, stop: int, equations: Equations, allowed: Flags, counts: Integers
) -> None:
    for pair in range(first, stop):
        if allowed[pair]:
            row = equations.rows.of(pair)
            for i in range(row.length):
                counts[row.successor(i)] += 1


@kernel
def _list_arrivals(
    first: int, stop: int, equations: Equations, allowed: Flags, slots: Integers, out: Integers
) -> None:
    for pair in range(first, stop):
        if allowed[pair]:
            row = equations.rows.of(pair)
            for i in range(row.length):
                out[slots[row.successor(i)]] = pair
                slots[row.successor(i)] += 1


@kernel
def _search_backward(
    predecessors: Predecessors,
    allowed: Flags,
    depth: Integers,
    queue: Integers,
    done: int,
    count: int,
) -> int:
    """Breadth-first search over predecessors, from queue[done:count]. Returns the new count."""
    while done < count:
        state = queue[done]
        done += 1
        for k in range(predecessors.offsets[state], predecessors.offsets[state + 1]):
            pair = predecessors.pair[k]
            source = predecessors.state[pair]
            if depth[source] < 0 and allowed[pair]:
                depth[source] = depth[state] + 1
                queue[count] = source
                count += 1
    return count


@kernel
def _step_back(
    first: int, stop: int, equations: Equations, allowed: Flags, depth: Integers, steps: int
) -> None:
    """Give a depth of `steps` + 1 to each state without one that may move to a depth of `steps`."""
    for state in range(first, stop):
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            if depth[state] >= 0:
                break
            if allowed[pair]:
                row = equations.rows.of(pair)
                for i in range(row.length):
                    if depth[row.successor(i)] == steps:
                        depth[state] = steps + 1


def distances(problem: BellmanSystem, allowed: Flags, targets: Integers) -> Integers:
    """The fewest allowed steps in which each state may reach a target, or -1."""
    allowed = frozen(allowed)
    depth = np.full(problem.size + 1, -1)
    depth[targets] = 0
    listed = allowed
    if problem.num_outcomes > _FEW_OUTCOMES:
        for steps in range(_FORWARD_STEPS):
            for first, stop in turns(problem, problem.size):
                _step_back(first, stop, problem.equations, allowed, depth, steps)
            targets = np.flatnonzero(depth == steps + 1)
            if not len(targets):
                return depth
        listed = allowed & (depth < 0)[problem.state]
    queue = np.empty(problem.size + 2, INDEX)
    queue[: len(targets)] = targets
    _search_backward(Predecessors.of(problem, listed), allowed, depth, queue, 0, len(targets))
    return depth


@kernel
def _choose_closer(
    first: int, stop: int, equations: Equations, allowed: Flags, depth: Integers, policy: Integers
) -> None:
    for state in range(first, stop):
        best = 0.0
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            if allowed[pair] and depth[state] > 0:
                closer = 0.0
                row = equations.rows.of(pair)
                for i in range(row.length):
                    if 0 <= depth[row.successor(i)] < depth[state]:
                        closer += row.probability(i)
                if closer > best:
                    best = closer
                    policy[state] = pair


def steered_toward(
    problem: BellmanSystem, allowed: Flags, targets: Integers, policy: Integers
) -> Integers:
    """`policy`, with each state that can reach a target given its likeliest step toward one."""
    policy = policy.astype(INDEX)
    if len(targets):
        depth = distances(problem, allowed, targets)
        for first, stop in turns(problem, problem.size):
            _choose_closer(first, stop, problem.equations, frozen(allowed), depth, policy)
    return policy


def terminal_states(problem: BellmanSystem) -> Integers:
    """The states with no action, and the end."""
    return np.append(np.flatnonzero(~problem.has_action()), problem.size)


def made_proper(problem: BellmanSystem, policy: Integers) -> Integers:
    """The policy, changed only in the states from which it could never end.

    A policy that is proper already is returned as the same object.
    """
    can_end = distances(problem, problem.pairs_taken(policy), terminal_states(problem)) >= 0
    if can_end.all():
        return policy
    return steered_toward(problem, problem.every_pair(), np.flatnonzero(can_end), policy)


@kernel
def _sort_topologically(
    equations: Equations,
    predecessors: Predecessors,
    waiting: Integers,
    depth: Integers,
    order: Integers,
) -> int:
    """List the end, and then each state once all its other successors are listed (Kahn 1962).

    Returns how many were listed.
    """
    size = len(equations.pairs) - 1
    order[0] = size
    depth[size] = 0
    count = 1
    for state in range(size):
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            row = equations.rows.of(pair)
            for k in range(row.length):
                waiting[state] += row.successor(k) != state
        if waiting[state] == 0:
            order[count] = state
            depth[state] = 0
            count += 1
    done = 0
    while done < count:
        state = order[done]
        done += 1
        for k in range(predecessors.offsets[state], predecessors.offsets[state + 1]):
            source = predecessors.state[predecessors.pair[k]]
            waiting[source] -= source != state
            if waiting[source] == 0 and depth[source] < 0:
                order[count] = source
                depth[source] = depth[state] + 1
                count += 1
    return count


@kernel
def _search_backward_from_each(
    predecessors: Predecessors,
    allowed: Flags,
    seeds: Integers,
    depth: Integers,
    order: Integers,
    count: int,
) -> None:
    for seed in seeds:
        if depth[seed] < 0:
            depth[seed] = depth[order[count - 1]] + 1
            order[count] = seed
            count = _search_backward(predecessors, allowed, depth, order, count, count + 1)


def sweep_order(problem: BellmanSystem, values: Floats) -> tuple[Integers, Integers]:
    """The states in the order in which value propagates to them, and the rising depth of each.

    States that lead to no cycle come first, in topological order. The rest follow by their distance
    from those or, where nothing ends, from the state that looks best.
    """
    size = problem.size
    predecessors = Predecessors.of(problem)
    depth = np.full(size + 1, -1)
    order = np.empty(size + 1, INDEX)
    waiting = np.zeros(size, np.int64)
    count = _sort_topologically(problem.equations, predecessors, waiting, depth, order)
    allowed = frozen(problem.every_pair())
    count = _search_backward(predecessors, allowed, depth, order, 0, count)
    if count <= size:
        rest = np.flatnonzero(depth < 0)
        best_first = rest[np.argsort(-values[rest])]
        _search_backward_from_each(predecessors, allowed, best_first, depth, order, count)
    return order[1:], np.maximum.accumulate(depth[order[1:]])
