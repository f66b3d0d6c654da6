"""Graph algorithms on a problem: reachability, proper policies, end components and sweep orders."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, offsets_of, owners
from sterling.compiled import kernel, part
from sterling.models.rows import check_listable
from sterling.models.segments import any_in_group
from sterling.solvers.problem import BellmanSystem, Equations


@part
class Predecessors(NamedTuple):
    """The pairs `pair[offsets[s]:offsets[s + 1]]` lead to state s. The end is the last state."""

    offsets: Integers
    pair: Integers
    state: Integers
    """The state of each pair."""

    @classmethod
    def of(cls, problem: BellmanSystem) -> "Predecessors":
        check_listable(problem.num_outcomes, np.dtype(INDEX).itemsize)
        offsets = np.zeros(problem.size + 3, INDEX)
        pair = np.empty(problem.num_outcomes, INDEX)
        _transpose(problem.equations, offsets, pair)
        return cls(offsets[:-1], pair, problem.state)


@kernel
def _transpose(equations: Equations, offsets: Integers, sources: Integers) -> None:
    """A counting sort by successor. Counts begin two places on, so that they end up as offsets."""
    count = equations.pairs[-1]
    for pair in range(count):
        row = equations.rows.of(pair)
        for k in range(row.length):
            offsets[row.successor(k) + 2] += 1
    for i in range(2, len(offsets)):
        offsets[i] += offsets[i - 1]
    for pair in range(count):
        row = equations.rows.of(pair)
        for k in range(row.length):
            slot = row.successor(k) + 1
            sources[offsets[slot]] = pair
            offsets[slot] += 1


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


def _distances(predecessors: Predecessors, allowed: Flags, targets: Integers) -> Integers:
    """The fewest allowed steps in which each state may reach a target, or -1."""
    depth = np.full(len(predecessors.offsets) - 1, -1)
    depth[targets] = 0
    queue = np.empty(len(predecessors.offsets), INDEX)
    queue[: len(targets)] = targets
    _search_backward(predecessors, frozen(allowed), depth, queue, 0, len(targets))
    return depth


@kernel
def _choose_closer(equations: Equations, allowed: Flags, depth: Integers, policy: Integers) -> None:
    for state in range(len(policy)):
        best = 0.0
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            closer = 0.0
            row = equations.rows.of(pair)
            for k in range(row.length):
                if 0 <= depth[row.successor(k)] < depth[state]:
                    closer += row.probability(k)
            if allowed[pair] and closer > best:
                best = closer
                policy[state] = pair


def steered_toward(
    problem: BellmanSystem, allowed: Flags, targets: Integers, policy: Integers
) -> Integers:
    """`policy`, with each state that can reach a target given its likeliest step toward one."""
    policy = policy.astype(INDEX)
    depth = _distances(Predecessors.of(problem), allowed, targets)
    _choose_closer(problem.equations, frozen(allowed), depth, policy)
    return policy


def terminal_states(problem: BellmanSystem) -> Integers:
    """The states with no action, and the end."""
    return np.append(np.flatnonzero(~problem.has_action()), problem.size)


def made_proper(problem: BellmanSystem, policy: Integers) -> Integers:
    """The policy, changed only in the states from which it could never end.

    A policy that is proper already is returned as the same object.
    """
    taken = problem.pairs_taken(policy)
    can_end = _distances(Predecessors.of(problem), taken, terminal_states(problem)) >= 0
    if can_end.all():
        return policy
    return steered_toward(problem, problem.every_pair(), np.flatnonzero(can_end), policy)


@kernel
def _drop_pairs_into(
    predecessors: Predecessors, kept: Flags, exits: Integers, queue: Integers, count: int
) -> None:
    """Drop each pair that may enter a queued state. A state with no exit left is queued."""
    done = 0
    while done < count:
        state = queue[done]
        done += 1
        for k in range(predecessors.offsets[state], predecessors.offsets[state + 1]):
            pair = predecessors.pair[k]
            source = predecessors.state[pair]
            if kept[pair] and source != state:
                kept[pair] = False
                exits[source] -= 1
                if exits[source] == 0:
                    queue[count] = source
                    count += 1


def _drop_pairs_into_traps(
    problem: BellmanSystem, predecessors: Predecessors, kept: Flags, spared: Integers
) -> None:
    """Drop the pairs that may lead to a trap: a state, not `spared`, that no kept pair leaves."""
    outcomes, successor, _ = problem.equations.rows.listed()
    source = problem.state[owners(outcomes)]
    moves = any_in_group(successor != source, outcomes)
    exits = np.bincount(problem.state[kept & moves], minlength=problem.size + 1)
    exits[spared] = 1
    traps = np.flatnonzero(exits == 0)
    queue = np.empty(problem.size + 1, INDEX)
    queue[: len(traps)] = traps
    _drop_pairs_into(predecessors, kept, exits, queue, len(traps))


def surely_ending(problem: BellmanSystem) -> Flags:
    """The pairs after which some policy ends the episode with probability 1.

    This is almost-sure reachability (Baier and Katoen 2008, section 10.6.1).
    """
    predecessors = Predecessors.of(problem)
    goals = terminal_states(problem)
    kept = problem.every_pair()
    while True:
        cannot_end = _distances(predecessors, kept, goals) < 0
        doomed = kept & cannot_end[problem.state]
        if not doomed.any():
            return kept
        kept &= ~doomed
        _drop_pairs_into_traps(problem, predecessors, kept, goals)


class EndComponents(NamedTuple):
    """Sets of states within which a policy can stay for ever, and visit every one."""

    inside: Flags
    """The pairs that surely stay in their state's component."""
    component: Integers
    """The number of each state's component, or -1."""


def end_components(problem: BellmanSystem, allowed: Flags) -> EndComponents:
    """The maximal end components of the allowed pairs (de Alfaro 1997).

    Pairs that may leave their strongly connected component are dropped, until there are none.
    """
    outcomes, successor, _ = problem.equations.rows.listed()
    size = problem.size
    component = np.full(size, -1)
    inside = allowed & ~any_in_group(successor == size, outcomes)
    if not inside.any():
        return EndComponents(inside, component)

    predecessors = Predecessors.of(problem)
    pair = owners(outcomes)
    source = problem.state[pair]
    while True:
        _drop_pairs_into_traps(problem, predecessors, inside, spared=np.arange(0))
        edges = inside[pair]
        labels = _strong_components(size + 1, source[edges], successor[edges])
        crossing = edges & (labels[source] != labels[successor])
        if not crossing.any():
            break
        inside[pair[crossing]] = False
    states = np.flatnonzero(np.bincount(problem.state[inside], minlength=size))
    component[states] = np.unique(labels[states], return_inverse=True)[1]
    return EndComponents(inside, component)


def _strong_components(size: int, sources: Integers, targets: Integers) -> Integers:
    """The strongly connected component of each node. The edges are in order of their sources."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    rows = offsets_of(np.bincount(sources, minlength=size)).astype(np.int32)
    graph = sparse.csr_array((np.ones(len(targets)), targets.astype(np.int32), rows), (size, size))
    graph.sum_duplicates()
    return connected_components(graph, connection="strong")[1]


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
