"""What can reach what."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, offsets_of, owners
from sterling.compiled import kernel, part
from sterling.models.transitions import any_in_group
from sterling.solvers.problem import Equations, Problem


@part
class Incoming(NamedTuple):
    """The pairs `pair[offsets[s]:offsets[s + 1]]` lead to state s. The end is the last state."""

    offsets: Integers
    pair: Integers
    state: Integers
    """The state of each pair."""

    @classmethod
    def of(cls, problem: Problem) -> "Incoming":
        offsets, pair = np.zeros(problem.size + 3, INDEX), np.empty(problem.num_outcomes, INDEX)
        _transpose(problem.equations, offsets, pair)
        return cls(offsets[:-1], pair, problem.state)


@kernel
def _transpose(e: Equations, offsets: Integers, sources: Integers) -> None:
    for to in e.rows.successor:
        offsets[to + 2] += 1
    for i in range(2, len(offsets)):
        offsets[i] += offsets[i - 1]
    for pair in range(len(e.reward)):
        for k in range(e.outcomes[pair], e.outcomes[pair + 1]):
            slot = e.rows.successor[k] + 1
            sources[offsets[slot]] = pair
            offsets[slot] += 1


@kernel
def _spread_back(
    incoming: Incoming, allowed: Flags, depth: Integers, order: Integers, done: int, count: int
) -> int:
    """Breadth first, against the arrows, from order[done:count]. Returns the new count."""
    while done < count:
        state = order[done]
        done += 1
        for k in range(incoming.offsets[state], incoming.offsets[state + 1]):
            source = incoming.state[incoming.pair[k]]
            if depth[source] < 0 and allowed[incoming.pair[k]]:
                depth[source], order[count] = depth[state] + 1, source
                count += 1
    return count


def distances(incoming: Incoming, allowed: Flags, targets: Integers) -> Integers:
    """The fewest allowed steps in which each state may reach a target, or -1."""
    depth, order = np.full(len(incoming.offsets) - 1, -1), np.empty(len(incoming.offsets), INDEX)
    depth[targets], order[: len(targets)] = 0, targets
    _spread_back(incoming, frozen(allowed), depth, order, 0, len(targets))
    return depth


@kernel
def _approach(e: Equations, allowed: Flags, depth: Integers, policy: Integers) -> None:
    for state in range(len(policy)):
        best = 0.0
        for pair in range(e.pairs[state], e.pairs[state + 1]):
            closer = 0.0
            for k in range(e.outcomes[pair], e.outcomes[pair + 1]):
                if 0 <= depth[e.rows.successor[k]] < depth[state]:
                    closer += e.rows.probability[k]
            if allowed[pair] and closer > best:
                best, policy[state] = closer, pair


def approach(problem: Problem, allowed: Flags, targets: Integers, policy: Integers) -> Integers:
    """`policy`, with each state that can reach a target given its likeliest step toward one."""
    policy = policy.astype(INDEX)
    depth = distances(Incoming.of(problem), allowed, targets)
    _approach(problem.equations, frozen(allowed), depth, policy)
    return policy


def finished(problem: Problem) -> Integers:
    """The end, and the states with no action."""
    return np.append(np.flatnonzero(np.diff(problem.equations.pairs) == 0), problem.size)


def made_proper(problem: Problem, policy: Integers) -> Integers:
    """The policy, changed only in the states from which it could never end."""
    depth = distances(Incoming.of(problem), problem.flags_of(policy), finished(problem))
    if (depth >= 0).all():
        return policy
    return approach(problem, np.ones(len(problem.reward), bool), np.flatnonzero(depth >= 0), policy)


@kernel
def _cascade(incoming: Incoming, kept: Flags, exits: Integers, queue: Integers, count: int) -> None:
    """Drop each pair that may enter a queued state. A state with no exit left is queued."""
    done = 0
    while done < count:
        state = queue[done]
        done += 1
        for k in range(incoming.offsets[state], incoming.offsets[state + 1]):
            pair = incoming.pair[k]
            source = incoming.state[pair]
            if kept[pair] and source != state:
                kept[pair] = False
                exits[source] -= 1
                if exits[source] == 0:
                    queue[count] = source
                    count += 1


def _drop_dead_ends(problem: Problem, incoming: Incoming, kept: Flags, spared: Integers) -> None:
    """Drop the pairs that may lead to a state which the kept pairs never leave."""
    e = problem.equations
    moves = any_in_group(e.rows.successor != problem.state[owners(e.outcomes)], e.outcomes)
    exits = np.bincount(problem.state[kept & moves], minlength=problem.size + 1)
    exits[spared] = 1
    dead, queue = np.flatnonzero(exits == 0), np.empty(problem.size + 1, INDEX)
    queue[: len(dead)] = dead
    _cascade(incoming, kept, exits, queue, len(dead))


def surely_ending(problem: Problem) -> Flags:
    """The pairs after which some policy ends the episode with probability 1."""
    incoming, kept, goals = (
        Incoming.of(problem),
        np.ones(len(problem.reward), bool),
        finished(problem),
    )
    while (doomed := kept & (distances(incoming, kept, goals)[problem.state] < 0)).any():
        kept &= ~doomed
        _drop_dead_ends(problem, incoming, kept, goals)
    return kept


def end_components(problem: Problem, allowed: Flags) -> tuple[Flags, Integers]:
    """The largest sets of states in which allowed pairs can move everywhere, for ever.

    Returns the pairs that stay inside, and each state's component, or -1.
    """
    e, size, component = problem.equations, problem.size, np.full(problem.size, -1)
    inside = allowed & ~any_in_group(e.rows.successor == size, e.outcomes)
    if not inside.any():
        return inside, component
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    incoming, pair = Incoming.of(problem), owners(e.outcomes)
    source = problem.state[pair]
    while True:
        _drop_dead_ends(problem, incoming, inside, np.arange(0))
        edges = inside[pair]
        rows = offsets_of(np.bincount(source[edges], minlength=size + 1)).astype(np.int32)
        targets = e.rows.successor[edges].astype(np.int32)
        graph = sparse.csr_array((np.ones(len(targets)), targets, rows), (size + 1, size + 1))
        graph.sum_duplicates()
        labels = connected_components(graph, connection="strong")[1]
        crossing = edges & (labels[source] != labels[e.rows.successor])
        if not crossing.any():
            break
        inside[pair[crossing]] = False
    states = np.flatnonzero(np.bincount(problem.state[inside], minlength=size))
    component[states] = np.unique(labels[states], return_inverse=True)[1]
    return inside, component


@kernel
def _peel(
    e: Equations, incoming: Incoming, waiting: Integers, depth: Integers, order: Integers
) -> int:
    """List the end, and then each state once all its other successors are listed."""
    size, done, count = len(e.pairs) - 1, 0, 1
    order[0], depth[size] = size, 0
    for state in range(size):
        for k in range(e.outcomes[e.pairs[state]], e.outcomes[e.pairs[state + 1]]):
            waiting[state] += e.rows.successor[k] != state
        if waiting[state] == 0:
            order[count], depth[state] = state, 0
            count += 1
    while done < count:
        state = order[done]
        done += 1
        for k in range(incoming.offsets[state], incoming.offsets[state + 1]):
            source = incoming.state[incoming.pair[k]]
            waiting[source] -= source != state
            if waiting[source] == 0 and depth[source] < 0:
                order[count], depth[source] = source, depth[state] + 1
                count += 1
    return count


@kernel
def _spread_from_each(
    incoming: Incoming,
    allowed: Flags,
    seeds: Integers,
    depth: Integers,
    order: Integers,
    count: int,
) -> None:
    for seed in seeds:
        if depth[seed] < 0:
            depth[seed], order[count] = depth[order[count - 1]] + 1, seed
            count = _spread_back(incoming, allowed, depth, order, count, count + 1)


def flow_order(problem: Problem, values: Floats) -> tuple[Integers, Integers]:
    """The states in the order in which value flows to them, and the rising depth of each.

    States on no cycle come first, each after its successors. The rest follow by their distance
    from those or, where nothing ends, from the state that looks best.
    """
    size, incoming = problem.size, Incoming.of(problem)
    depth, order = np.full(size + 1, -1), np.empty(size + 1, INDEX)
    count = _peel(problem.equations, incoming, np.zeros(size, np.int64), depth, order)
    allowed = frozen(np.ones(len(problem.reward), bool))
    count = _spread_back(incoming, allowed, depth, order, 0, count)
    if count <= size:
        rest = np.flatnonzero(depth < 0)
        _spread_from_each(incoming, allowed, rest[np.argsort(-values[rest])], depth, order, count)
    return order[1:], np.maximum.accumulate(depth[order[1:]])
