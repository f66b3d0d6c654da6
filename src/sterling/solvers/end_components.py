"""Where a policy can stay for ever, and from where it can surely reach a target.

Both come from removing traps: states whose every move may lead out of their set, or into a trap.
The search reads the rows forward, and needs memory for each state but none for each outcome.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Integers, frozen, offsets_of, unsigned
from sterling.compiled import kernel, part
from sterling.solvers.graphs import distances
from sterling.solvers.ordering import StrongComponents, strong_components, turns
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations

_TRAP = NO_PAIR
"""The label of a state that no kept pair may enter."""

_WATCHES_PER_STATE = 4
_SPARE_WATCHES = 2**22
"""Where more watches would be needed, the search is repeated instead. The numbers are ours."""

_FOLLOWING, _STATE, _PAIR = range(3)
"""The columns of `_Watches.links`."""


class EndComponents(NamedTuple):
    """Sets of states within which a policy can stay for ever, and visit every one."""

    inside: Flags
    """The pairs that surely stay in their state's component."""
    component: Integers
    """The number of each state's component, or -1."""


class Lasting(NamedTuple):
    """What is left of the strong components once the traps are removed."""

    pairs: Flags
    """The pairs after which a policy can stay in their strong component for ever.

    They include the pairs of every end component, and there are none if there is no such component.
    """
    moving: Integers
    """The states that have such a pair which is more than a loop."""
    is_open: Flags
    """For each strong component, whether any pair may leave it."""


def lasting_pairs(problem: BellmanSystem, allowed: Flags, strong: StrongComponents) -> Lasting:
    """The strong components must hold every state that has an allowed pair."""
    kept = allowed.copy()
    count = len(strong.offsets) - 1
    states = strong.order
    if not strong.is_acyclic:  # Any order will do, and this one reads the rows in turn.
        states = np.flatnonzero(strong.component < count).astype(INDEX)
    moving, is_open = _confine(problem, states, strong.component.copy(), kept)
    return Lasting(kept, moving, is_open[:count])


def end_components(
    problem: BellmanSystem, allowed: Flags, strong: StrongComponents | None = None
) -> EndComponents:
    """The maximal end components of the allowed pairs, whose strong components may be given."""
    strong = strong or strong_components(problem, allowed)
    inside, moving, is_open = lasting_pairs(problem, allowed, strong)
    if is_open[strong.component[moving]].any():
        return end_components_among(problem, inside, moving)
    return _numbered(problem, inside, moving, strong.component)


def end_components_among(problem: BellmanSystem, inside: Flags, moving: Integers) -> EndComponents:
    """Drop the pairs that may leave their strong component, until there are none (de Alfaro 1997).

    `inside` is changed. Its pairs must be loops, or lead from the states `moving` to those only.
    """
    label = moving
    while len(moving):
        order, offsets, label = strong_components(problem, inside, moving)
        if len(offsets) == 2 and len(order) > 1:  # One component, which no pair can leave.
            break
        moving, is_open = _confine(problem, order, label.copy(), inside)
        if not is_open[label[moving]].any():
            break
    return _numbered(problem, inside, moving, label)


def _numbered(
    problem: BellmanSystem, inside: Flags, moving: Integers, label: Integers
) -> EndComponents:
    """The moving states are grouped by label. A trap that has a loop is a component of its own."""
    component = np.full(problem.size, -1, np.int32)
    if not inside.any():
        return EndComponents(inside, component)
    labels = label[moving]
    numbers = offsets_of(np.bincount(labels) > 0)
    component[moving] = numbers[labels]
    looping = np.flatnonzero((first_pairs(problem, inside) != NO_PAIR) & (component < 0))
    component[looping] = numbers[-1] + np.arange(len(looping))
    return EndComponents(inside, component)


def first_pairs(problem: BellmanSystem, allowed: Flags) -> Integers:
    """The policy that takes each state's first allowed pair."""
    policy = np.empty(problem.size, INDEX)
    _first_pairs(problem.equations.pairs, frozen(allowed), policy)
    return policy


@kernel
def _first_pairs(pairs: Integers, allowed: Flags, policy: Integers) -> None:
    for state in range(unsigned(len(policy))):
        policy[state] = NO_PAIR
        for pair in range(pairs[state], pairs[state + 1]):
            if allowed[pair]:
                policy[state] = pair
                break


def must_leave(problem: BellmanSystem, is_inside: Flags) -> bool:
    """Whether every policy surely leaves a set of states, in which no pair is a mere loop."""
    label = np.where(is_inside, INDEX(0), INDEX(_TRAP))
    states = np.flatnonzero(is_inside)[::-1].astype(INDEX)
    return not len(_confine(problem, states, label, problem.every_pair())[0])


def surely_reaching(
    problem: BellmanSystem, allowed: Flags, is_target: Flags, order: Integers, can_linger: bool
) -> tuple[Flags, Flags]:
    """The allowed pairs, and the states, from which some policy surely reaches a target.

    This is almost-sure reachability (Baier and Katoen 2008, section 10.6.1). `is_target` has an
    entry for the end. `order` is that of the strong components. Without `can_linger`, the allowed
    pairs are known to have no end component.
    """
    kept = allowed.copy()
    states = order[~is_target[order]]
    reaches = np.append(np.ones(problem.size, bool), is_target[-1])
    while True:
        label = np.where(reaches, INDEX(0), INDEX(_TRAP))
        states, is_open = _confine(problem, states, label, kept)
        reaches = is_target.copy()
        reaches[states] = True
        if not can_linger:
            break
        reaches &= distances(problem, kept, np.flatnonzero(is_target)) >= 0
        kept &= np.repeat(reaches[:-1], np.diff(problem.equations.pairs))
        if reaches[states].all():
            break
        states = states[reaches[states]]
    _drop_leaving(problem, np.flatnonzero(is_target[:-1]), label, kept, is_open)
    return kept, reaches


@part
class _Watches(NamedTuple):
    """A state is no trap while it has one move left. It watches the successors of just that one.

    The idea is that of the watched literals of a SAT solver (Moskewicz et al. 2001).
    """

    first: Integers
    """The first watch on each state. Watches are numbered from 1, and 0 stands for none."""
    links: Integers


def _confine(
    problem: BellmanSystem, states: Integers, label: Integers, kept: Flags
) -> tuple[Integers, Flags]:
    """Keep only those pairs of the states that never lead to another label, or into a trap.

    A trap is one of the states that has no kept pair by which it may move. Its loops are kept.
    Returns the states that are no traps, and for each label whether its states lost a pair.
    """
    is_open = np.zeros(problem.size + 1, bool)
    room = 1 + min(problem.num_outcomes, _WATCHES_PER_STATE * problem.size + _SPARE_WATCHES)
    links = np.empty((room, 3), INDEX)
    while True:
        watches = _Watches(np.zeros(problem.size + 1, INDEX), links)
        wanted = 1
        traps = 0
        for first, stop in turns(problem, len(states)):
            some = frozen(states[first:stop])
            wanted, found = _find_traps(
                problem.equations, some, label, kept, is_open, watches, wanted
            )
            traps += found
        if traps == len(states):
            return states[:0], is_open
        states = states[label[states] != _TRAP]
        if wanted <= room or traps == 0:
            break
        states = states[::-1].copy()
    states.sort()  # The rows are then read in order.
    _drop_leaving(problem, states, label, kept, is_open)
    return states, is_open


@kernel
def _find_traps(
    equations: Equations,
    states: Integers,
    label: Integers,
    kept: Flags,
    is_open: Flags,
    watches: _Watches,
    wanted: int,
) -> tuple[int, int]:
    """Look for a move in each state, and look again where a state that is watched becomes a trap.

    `wanted` counts the watches, with those for which there is no room. Returns it, and how many
    traps were found.
    """
    first, links = watches
    traps = 0
    for state in states:
        alerted = INDEX(0)
        while True:
            is_move = False
            for pair in range(equations.pairs[state], equations.pairs[state + 1]):
                if not kept[pair]:
                    continue
                row = equations.rows.of(pair)
                for i in range(row.length):
                    is_move |= row.successor(i) != state
                    if label[row.successor(i)] != label[state]:
                        is_move = kept[pair] = False
                        is_open[label[state]] = True
                        break
                if is_move:
                    for i in range(min(row.length, len(links) - wanted)):
                        watch = unsigned(wanted + i)
                        links[watch, _FOLLOWING] = first[row.successor(i)]
                        links[watch, _STATE] = state
                        links[watch, _PAIR] = pair
                        first[row.successor(i)] = watch
                    wanted += row.length
                    break
            if not is_move:
                label[state] = _TRAP
                traps += 1
                moved = first[state]
                while moved != 0:  # The watches on it join the list of those that are alerted.
                    following = links[moved, _FOLLOWING]
                    links[moved, _FOLLOWING] = alerted
                    alerted = moved
                    moved = following
            while alerted != 0 and not kept[links[alerted, _PAIR]]:
                alerted = links[alerted, _FOLLOWING]
            if alerted == 0:
                break
            state = links[alerted, _STATE]
            alerted = links[alerted, _FOLLOWING]
    return wanted, traps


def _drop_leaving(
    problem: BellmanSystem, states: Integers, label: Integers, kept: Flags, is_open: Flags
) -> None:
    """Drop each pair of the states that may lead to another label."""
    for first, stop in turns(problem, len(states)):
        some = frozen(states[first:stop], INDEX)
        _drop_leaving_pairs(problem.equations, some, label, kept, is_open)


@kernel
def _drop_leaving_pairs(
    equations: Equations, states: Integers, label: Integers, kept: Flags, is_open: Flags
) -> None:
    for state in states:
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            if kept[pair]:
                row = equations.rows.of(pair)
                for i in range(row.length):
                    if label[row.successor(i)] != label[state]:
                        kept[pair] = False
                        is_open[label[state]] = True
                        break
