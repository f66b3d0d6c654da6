"""An order in which a problem flows one way, but for the moves into a few feedback states.

Every cycle passes through a feedback state, such as the new machine that replaces a worn one. A
depth-first search would give an order too, but the moves that close its cycles can lead to any
number of states. The rules and the constants here are ours.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Integers, signed, unsigned
from sterling.compiled import kernel
from sterling.compiled.arithmetic import mixed
from sterling.solvers.ordering import turns
from sterling.solvers.problem import BellmanSystem, Equations

_MOST_CUTS = 5
"""The order is given up if it needs new feedback states more often than this."""

_WIDEST_FRONT = 64
"""A flow is cut across where it is at most so many states wide."""

_SAMPLED_PAIRS = 500

_HUB = 8
"""A state counts as the target of a reset if so many times the usual number of moves enter it."""


def has_hubs(problem: BellmanSystem) -> bool:
    """Whether many moves in a sample lead to the same state, as those of a reset do."""
    entering = np.zeros(problem.size + 1, INDEX)
    most, moves = _sample_moves(problem.equations, entering)
    return most > _HUB * max(1, moves / problem.size)


@kernel
def _sample_moves(equations: Equations, entering: Integers) -> tuple[int, int]:
    """Returns the most moves of some random pairs that enter one state, and how many they make."""
    most = 0
    moves = 0
    for draw in range(1, _SAMPLED_PAIRS + 1):
        row = equations.rows.of(mixed(mixed(0, draw), draw) % signed(equations.pairs[-1]))
        for k in range(row.length):
            if row.successor(k) != len(entering) - 1:
                entering[row.successor(k)] += 1
                most = max(most, signed(entering[row.successor(k)]))
                moves += 1
    return most, moves


class OneWayOrder(NamedTuple):
    """Each move leads to the same state, to an earlier one, to the end or to a feedback state."""

    order: Integers
    feedback: Integers


def one_way_order(problem: BellmanSystem) -> OneWayOrder | None:
    """List each state once all that lead to it are listed (Kahn 1962), from the back.

    Where no state is ready, some are listed nevertheless, and become feedback states. Returns None
    if that happens too often.
    """
    equations = problem.equations
    size = problem.size
    runs = turns(problem, problem.size)
    entering = np.zeros(size + 1, np.int64)
    for first, stop in runs:
        _count_entering(equations, first, stop, entering)
    entering[size] = -1

    listed = np.empty(size, INDEX)
    ready: Integers = np.flatnonzero(entering == 0)
    feedback = np.zeros(0, INDEX)
    count = 0
    at_last_cut = None
    states_per_call = size // len(runs) + 1
    for cuts in range(_MOST_CUTS + 1):
        done = count
        count += len(ready)
        listed[done:count] = ready
        while done < count:
            done, count = _release(equations, entering, listed, done, count, done + states_per_call)
        if count == size:
            return OneWayOrder(listed[::-1].copy(), feedback)
        if cuts == _MOST_CUTS:
            break
        ready = _states_to_cut(entering, at_last_cut, problem.num_outcomes / size)
        at_last_cut = entering.copy()
        entering[ready] = 0
        feedback = np.append(feedback, ready.astype(INDEX))
    return None


def _states_to_cut(entering: Integers, at_last_cut: Integers | None, usual: float) -> Integers:
    """The targets of resets, or else the states where the flow has stopped, or the most entered."""
    most = entering.argmax()
    if entering[most] > _HUB * usual:
        hubs = np.flatnonzero(entering > max(_HUB * usual, entering[most] / _HUB))
        return hubs[np.argsort(entering[hubs], kind="stable")]
    if at_last_cut is not None:
        front = np.flatnonzero((entering > 0) & (entering < at_last_cut))
        if 0 < len(front) <= _WIDEST_FRONT:
            return front
    return np.array([most])


@kernel
def _count_entering(equations: Equations, first: int, stop: int, entering: Integers) -> None:
    for state in range(first, stop):
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            row = equations.rows.of(pair)
            for k in range(row.length):
                entering[row.successor(k)] += row.successor(k) != state


@kernel
def _release(
    equations: Equations, entering: Integers, listed: Integers, done: int, count: int, stop: int
) -> tuple[int, int]:
    """Take away the moves of listed[done:stop], and list each state that none enters any more.

    A state that is listed already has no positive count, so it never comes to 0 again. Returns the
    new `done` and `count`.
    """
    while done < min(count, stop):
        state = listed[unsigned(done)]
        done += 1
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            row = equations.rows.of(pair)
            for k in range(row.length):
                successor = row.successor(k)
                entering[successor] -= 1
                if entering[successor] == 0:
                    listed[unsigned(count)] = successor
                    count += 1
    return done, count
