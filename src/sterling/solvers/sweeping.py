"""Sweeps over the states: in place, and under a fixed policy."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, signed
from sterling.compiled import kernel, part
from sterling.compiled.threads import in_slices
from sterling.solvers.problem import LONG_ROW, NO_PAIR, Equations, PairRows, Problem


@kernel
def sweep_in_place(
    e: Equations, values: Floats, first: int, stop: int, step: int, tolerance: float
) -> tuple[float, int]:
    """Settle range(first, stop, step) in turn, each state seeing the newest values.

    Returns the largest move, and the first state that moved by more than `tolerance`.
    """
    largest, restless = 0.0, stop
    for i in range(first, stop, step):
        state = INDEX(i)
        value = e.settle(state, values)
        move, values[state] = abs(value - values[state]), value
        largest = max(largest, move)
        restless = i if move > tolerance and restless == stop else restless
    return largest, restless


@part
class _Compact(NamedTuple):
    """Each state's row under the policy is first:stop of some `PairRows`."""

    pair: Integers
    first: Integers
    stop: Integers
    reward: Floats


@kernel
def _reserve(e: Equations, first: Integers) -> int:
    """Leave room for each state's longest row."""
    room = 0
    for state in range(len(first)):
        first[state], longest = room, 0
        for pair in range(e.pairs[state], e.pairs[state + 1]):
            longest = max(longest, signed(e.outcomes[pair + 1] - e.outcomes[pair]))
        room += longest
    return room


@kernel
def _adopt(
    low: int,
    high: int,
    e: Equations,
    policy: Integers,
    c: _Compact,
    successor: Integers,
    probability: Floats,
) -> None:
    """Follow the states whose pair changed: copy their rows or, given no room, point at them."""
    for state in range(low, high):
        pair = policy[state]
        if pair != c.pair[state]:
            source, length = e.outcomes[pair], e.outcomes[pair + 1] - e.outcomes[pair]
            first = c.first[state] if len(successor) else source
            c.pair[state], c.reward[state] = pair, e.reward[pair]
            c.first[state], c.stop[state] = first, first + length
            for k in range(length if len(successor) else INDEX(0)):
                successor[first + k] = e.rows.successor[source + k]
                probability[first + k] = e.rows.probability[source + k]


@kernel
def _sweep(
    low: int, high: int, c: _Compact, rows: PairRows, discount: float, values: Floats, out: Floats
) -> tuple[float, float]:
    least, most = np.inf, -np.inf
    for i in range(low, high):
        state = INDEX(i)
        if c.pair[state] != NO_PAIR:
            mean = rows.mean(c.first[state], c.stop[state], values)
            out[state] = value = c.reward[state] + discount * mean
            least, most = min(least, value - values[state]), max(most, value - values[state])
    return least, most


class PolicySweeps:
    """Synchronous sweeps, v ← r + γ P v, for a policy that changes a little at a time.

    Short rows are copied side by side, because reading them among the other actions' rows would
    waste most of each cache line.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, size, rows = problem, problem.size, problem.equations.rows
        self._compact = _Compact(
            np.full(size, NO_PAIR, INDEX),
            np.empty(size, INDEX),
            np.empty(size, INDEX),
            np.empty(size),
        )
        self._work = _reserve(problem.equations, self._compact.first)
        room = self._work if self._work < LONG_ROW * size else 0
        self._copies = np.empty(room, INDEX), np.empty(room)
        self._rows = (
            PairRows(frozen(self._copies[0]), frozen(self._copies[1]), rows.ascending)
            if room
            else rows
        )

    def follow(self, policy: Integers) -> None:
        arguments = self.problem.equations, policy, self._compact, *self._copies
        in_slices(_adopt, len(policy), len(self._copies[0]), *arguments)

    def sweep(self, values: Floats, out: Floats) -> float:
        """Write one sweep of `values` to `out`, and return the span of the change."""
        arguments = self._compact, self._rows, self.problem.discount, values, out
        changes = in_slices(_sweep, self.problem.size, self._work, *arguments)
        if self.problem.traits.ends:
            changes.append((0.0, 0.0))
        return max(most for _, most in changes) - min(least for least, _ in changes)
