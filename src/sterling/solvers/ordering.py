"""The strongly connected components of a problem, in reverse topological order (Tarjan 1972).

The search reads the rows forward only, and needs memory for each state but none for each outcome.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Integers, frozen, signed, unsigned
from sterling.compiled import kernel, part
from sterling.solvers.problem import BellmanSystem, Equations

OUTCOMES_PER_CALL = 20_000_000
"""A kernel returns after about so many, which take about 0.1 s, so that Ctrl-C is answered."""

_LISTED = 2**31
"""Added to a component's number, it makes a mark that is above every state's time of entry."""


def turns(problem: BellmanSystem, count: int) -> list[tuple[int, int]]:
    """Cut `count` of a problem's states or pairs into ranges that a kernel gets through quickly."""
    calls = 1 + problem.num_outcomes // OUTCOMES_PER_CALL
    return [(count * i // calls, count * (i + 1) // calls) for i in range(calls)]


class StrongComponents(NamedTuple):
    """Every outcome leads into its own component, into an earlier one, or to the end.

    Within a component, the states are in the order in which a depth-first search finished them.
    Each comes after all of its successors, but for those by which a cycle closes.
    """

    order: Integers
    """The states, component by component."""
    offsets: Integers
    """Component c has the states `order[offsets[c]:offsets[c + 1]]`."""
    component: Integers
    """The component of each state, and then a number for the end that no component has."""

    @property
    def is_acyclic(self) -> bool:
        """Whether the only cycles are moves from a state to itself."""
        return len(self.offsets) > len(self.order)


def strong_components(problem: BellmanSystem, allowed: Flags | None = None) -> StrongComponents:
    """The components of the graph of the allowed pairs, or of all the pairs."""
    size = problem.size
    if allowed is None:
        allowed = problem.every_pair()
    search = _Search(
        mark=np.zeros(size + 1, INDEX),
        path=np.empty((size, 5), INDEX),
        waiting=np.empty(size, INDEX),
        order=np.empty(size, INDEX),
        offsets=np.zeros(size + 1, INDEX),
    )
    search.mark[size] = _LISTED + size
    counts = _Counts(0, 0, 0, 0, 0)
    while search.offsets[counts.components] < size:
        counts = _Counts(*_search(problem.equations, frozen(allowed), search, *counts))
    np.subtract(search.mark, INDEX(_LISTED), out=search.mark)
    offsets = search.offsets[: counts.components + 1]
    return StrongComponents(frozen(search.order), frozen(offsets), frozen(search.mark))


@part
class _Search(NamedTuple):
    mark: Integers
    """0 until a state is entered. Then the earliest time of entry that it is known to lead back to,
    and in the end `_LISTED` plus its component (Pearce 2016)."""
    path: Integers
    """A row for each state on the path: the state, its next pair and outcome, its time of entry,
    and how many states were waiting then."""
    waiting: Integers
    """The states that are finished, although their component is not."""
    order: Integers
    offsets: Integers

    def enter(self, state: int, first_pair: int, depth: int, time: int, waiting: int) -> None:
        self.mark[state] = time
        self.path[unsigned(depth), 0] = state
        self.path[unsigned(depth), 1] = first_pair
        self.path[unsigned(depth), 2] = 0
        self.path[unsigned(depth), 3] = time
        self.path[unsigned(depth), 4] = waiting

    def list_component(self, number: int, first: int, stop: int) -> None:
        """Make a component of the states `waiting[first:stop]`."""
        position = signed(self.offsets[unsigned(number)])
        for i in range(first, stop):
            state = self.waiting[unsigned(i)]
            self.mark[state] = _LISTED + number
            self.order[unsigned(position)] = state
            position += 1
        self.offsets[unsigned(number + 1)] = position


class _Counts(NamedTuple):
    """Where a search stands between two calls."""

    roots: int
    depth: int
    time: int
    waiting: int
    components: int


@kernel
def _search(
    equations: Equations,
    allowed: Flags,
    search: _Search,
    roots: int,
    depth: int,
    time: int,
    waiting: int,
    components: int,
) -> tuple[int, int, int, int, int]:
    """Go on with the depth-first search for a while. Takes and returns the `_Counts`."""
    mark, path = search.mark, search.path
    size = len(search.order)
    spent = 0
    while spent < OUTCOMES_PER_CALL:
        if depth == 0:
            # States are often numbered as they were found, so that most moves lead to later ones.
            # Beginning with the last then keeps the path short, and reads the rows in order.
            while roots < size and mark[unsigned(size - 1 - roots)] != 0:
                roots += 1
            if roots == size:
                break
            root = INDEX(size - 1 - roots)
            time += 1
            search.enter(root, equations.pairs[root], depth, time, waiting)
            depth = 1

        top = unsigned(depth - 1)
        state = path[top, 0]
        pair = signed(path[top, 1])
        outcome = signed(path[top, 2])
        stop = signed(equations.pairs[state + 1])
        earliest = mark[state]
        unseen = state
        while pair < stop and unseen == state:
            if allowed[unsigned(pair)]:
                row = equations.rows.of(unsigned(pair))
                while outcome < row.length:
                    successor = row.successor(outcome)
                    spent += 1
                    if mark[successor] == 0:
                        unseen = successor
                        break
                    earliest = min(earliest, mark[successor])
                    outcome += 1
            if unseen == state:
                pair += 1
                outcome = 0
        mark[state] = earliest

        if unseen != state:  # This outcome is read again on the way back.
            path[top, 1] = pair
            path[top, 2] = outcome
            time += 1
            search.enter(unseen, equations.pairs[unseen], depth, time, waiting)
            depth += 1
            continue
        depth -= 1
        search.waiting[unsigned(waiting)] = state
        waiting += 1
        if earliest == path[top, 3]:
            search.list_component(components, signed(path[top, 4]), waiting)
            waiting = signed(path[top, 4])
            components += 1
    return roots, depth, time, waiting, components
