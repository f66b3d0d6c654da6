"""The strongly connected components of a problem, in reverse topological order (Tarjan 1972).

The search reads the rows forward only, and needs memory for each state but none for each outcome.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen, signed, unsigned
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
    """The component of each state, and then of the end. What is in none has a higher number."""

    @property
    def is_acyclic(self) -> bool:
        """Whether the only cycles are moves from a state to itself."""
        return len(self.offsets) > len(self.order)


def strong_components(
    problem: BellmanSystem, allowed: Flags | None = None, states: Integers | None = None
) -> StrongComponents:
    """The components of the graph of the allowed pairs, or of all, among some states or all."""
    mark = np.zeros(problem.size + 1, INDEX)
    if states is not None:
        mark[:] = _LISTED + problem.size
        mark[states] = 0
    allowed = problem.every_pair() if allowed is None else np.require(allowed, requirements="W")
    return _components(problem, allowed, mark, keep_all=True)


def rewarding_components(problem: BellmanSystem, allowed: Flags, final: Floats) -> StrongComponents:
    """Only the components that may lead to a reward, or to a state whose final value is not 0.

    The states of the others are worth 0 under any policy. They get the number that the end has, and
    their pairs are cleared in `allowed`. A state with a final value must have no allowed pair.
    """
    mark = np.zeros(problem.size + 1, INDEX)
    mark[final != 0] = _LISTED + problem.size - 1
    return _components(problem, allowed, mark, keep_all=False)


def _components(
    problem: BellmanSystem, allowed: Flags, mark: Integers, keep_all: bool
) -> StrongComponents:
    size = problem.size
    search = _Search(
        mark,
        path=np.empty((size, 6), INDEX),
        waiting=np.empty(size, INDEX),
        order=np.empty(size, INDEX),
        offsets=np.empty(size + 1, INDEX),
    )
    mark[size] = _LISTED + size
    search.offsets[0] = 0
    counts = _Counts(0, 0, 0, 0, 0)
    while counts.roots < size:
        counts = _Counts(*_search(problem.equations, allowed, search, keep_all, *counts))
    mark -= INDEX(_LISTED)
    offsets = search.offsets[: counts.components + 1]
    return StrongComponents(frozen(search.order[: offsets[-1]]), frozen(offsets), frozen(mark))


@part
class _Search(NamedTuple):
    mark: Integers
    """0 until a state is entered. Then the earliest time of entry that it is known to lead back to,
    and in the end `_LISTED` plus its component (Pearce 2016)."""
    path: Integers
    """A row for each state on the path: the state, its next pair and outcome, its time of entry,
    how many states were waiting then, and whether it is known to lead to a reward."""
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
        self.path[unsigned(depth), 5] = 0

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
    keep_all: bool,
    roots: int,
    depth: int,
    time: int,
    waiting: int,
    components: int,
) -> tuple[int, int, int, int, int]:
    """Go on with the depth-first search for a while. Takes and returns the `_Counts`."""
    mark, path = search.mark, search.path
    size = len(search.order)
    left_out = _LISTED + size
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
        is_rewarding = keep_all or path[top, 5] != 0
        unseen = state
        while pair < stop and unseen == state:
            if allowed[unsigned(pair)]:
                is_rewarding = is_rewarding or equations.reward_of(unsigned(pair)) != 0
                row = equations.rows.of(unsigned(pair))
                while outcome < row.length:
                    successor = row.successor(outcome)
                    spent += 1
                    if mark[successor] == 0:
                        unseen = successor
                        break
                    earliest = min(earliest, mark[successor])
                    is_rewarding |= (mark[successor] >= _LISTED) & (mark[successor] < left_out)
                    outcome += 1
            if unseen == state:
                pair += 1
                outcome = 0
        mark[state] = earliest

        if unseen != state:  # This outcome is read again on the way back.
            path[top, 1] = pair
            path[top, 2] = outcome
            path[top, 5] = is_rewarding
            time += 1
            search.enter(unseen, equations.pairs[unseen], depth, time, waiting)
            depth += 1
            continue
        depth -= 1
        search.waiting[unsigned(waiting)] = state
        waiting += 1
        if earliest != path[top, 3]:  # The state before it on the path is in its component.
            path[unsigned(depth - 1), 5] |= INDEX(is_rewarding)
            continue
        first = signed(path[top, 4])
        if is_rewarding:
            search.list_component(components, first, waiting)
            components += 1
        else:
            for i in range(first, waiting):
                idle = search.waiting[unsigned(i)]
                mark[idle] = left_out
                for cleared in range(equations.pairs[idle], equations.pairs[idle + 1]):
                    allowed[cleared] = False
        waiting = first
    return roots, depth, time, waiting, components
