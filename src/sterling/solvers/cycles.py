"""What a short random walk shows of a problem's cycles. It only guides the choice of a method.

The rules and the constants are ours.
"""

import math
from functools import cached_property

import numpy as np

from sterling.arrays import INDEX, Integers, signed
from sterling.compiled import kernel
from sterling.compiled.arithmetic import mixed
from sterling.solvers.problem import BellmanSystem, Equations

_MANY = 6
_SHORT = 4
"""A walk that finds `_MANY` cycles stops. A cycle of up to `_SHORT` states is short."""

_STEPS_PER_ROOT = 32
"""A walk on a random graph of n states meets itself in about √n steps. It gets so many times √n."""

_TRIES = 8
"""A walk starts afresh after so many draws in a row that lead nowhere new."""

_ON_A_CYCLE = 2**32 - 1


class CycleSample:
    """Some cycles that have no state in common. They are sought when they are first asked about."""

    def __init__(self, problem: BellmanSystem) -> None:
        self._problem = problem

    @property
    def are_few(self) -> bool:
        """Whether all the cycles may pass through a few states, as those of a reset do."""
        return len(self._lengths) < _MANY

    @property
    def are_long(self) -> bool:
        """Whether moves seldom lead straight back, as they do on a grid or in a queue."""
        return int(np.count_nonzero(self._lengths <= _SHORT)) < _MANY / 2

    @cached_property
    def _lengths(self) -> Integers:
        size = self._problem.size
        steps = min(_STEPS_PER_ROOT * math.isqrt(size), size)
        place = np.zeros(size + 1, INDEX)
        place[size] = _ON_A_CYCLE
        path = np.empty(steps + 1, INDEX)
        lengths = np.empty(_MANY, INDEX)
        return lengths[: _erase_loops(self._problem.equations, place, path, lengths)]


@kernel
def _erase_loops(equations: Equations, place: Integers, path: Integers, lengths: Integers) -> int:
    """Measure the loops that a loop-erased walk cuts off, and never enter them again.

    The walk is `path[1:]`, and `place` has each state's position in it, or 0. Returns the number of
    loops.
    """
    loops = 0
    last = 0
    misses = 0
    bits = 0
    for step in range(1, len(path)):
        bits = mixed(bits, step)
        target = bits % (len(place) - 1)
        if last:
            state = path[last]
            target = signed(state)
            choices = signed(equations.pairs[state + 1]) - signed(equations.pairs[state])
            if choices:
                row = equations.rows.of(equations.pairs[state] + bits % choices)
                target = signed(row.successor((bits >> 32) % row.length))
        position = signed(place[target])
        if position == 0:
            last += 1
            path[last] = target
            place[target] = last
            misses = 0
        elif position < last:
            for i in range(position, last + 1):
                place[path[i]] = _ON_A_CYCLE
            lengths[loops] = last + 1 - position
            last = position - 1
            loops += 1
            if loops == len(lengths):
                break
        elif misses < _TRIES:
            misses += 1
        else:
            for i in range(1, last + 1):
                place[path[i]] = 0
            last = 0
            misses = 0
    return loops
