"""Sweeps over the states: Gauss-Seidel sweeps, and sweeps under a fixed policy."""

import itertools
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.threads import in_slices
from sterling.models.rows import LONG_ROW, NOT_SHARED, SharedRows
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations

_SHORT_ROW = 8
"""Finding a shared row costs as much as reading one of fewer outcomes than this. It is ours."""

_BLOCK_OUTCOMES = 400_000
_FEWEST_BLOCKS = 4
_MOST_BLOCKS = 16
"""A block is large enough to share among threads, and more blocks gain little. They are ours."""

_BLOCK_RATE = 0.45
_WORST_BLOCK_RATE = 0.75
"""The share of the span that a sweep in blocks leaves on a random model, and the most that it may
leave on average. They are ours."""


@kernel
def gauss_seidel_sweep(
    equations: Equations, values: Floats, first: int, stop: int, step: int, tolerance: float
) -> tuple[float, int]:
    """Back up range(first, stop, step) in place, so that each state sees the newest values.

    Returns the largest change, and the first state that changed by over `tolerance`, or `stop`.
    """
    if equations.shares_nothing():  # Here the compiler drops the tests for sharing, and saves 15%.
        return _sweep_in_place(equations, values, first, stop, step, tolerance)
    return _sweep_in_place(equations, values, first, stop, step, tolerance)


@part
def _sweep_in_place(
    equations: Equations, values: Floats, first: int, stop: int, step: int, tolerance: float
) -> tuple[float, int]:
    largest = 0.0
    unconverged = stop
    for i in range(first, stop, step):
        change, _ = equations.back_up_in_place(INDEX(i), values)
        largest = max(largest, change)
        if change > tolerance and unconverged == stop:
            unconverged = i
    return largest, unconverged


@part
class _RowsSideBySide(NamedTuple):
    """A row for each state, at `first:stop`, with room after it for the state's longest row."""

    first: Integers
    stop: Integers
    successor: Integers
    probability: Floats

    def mean(self, state: int, values: Floats) -> float:
        total = 0.0
        for k in range(self.first[state], self.stop[state]):
            total += self.probability[k] * values[self.successor[k]]
        return total


@kernel
def _reserve(equations: Equations, first: Integers) -> int:
    """Leave room for each state's longest row, and return the room that all of them take."""
    room = 0
    for state in range(len(first)):
        first[state] = room
        longest = 0
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            longest = max(longest, equations.rows.length(pair))
        room += longest
    return room


@kernel
def _copy_changed_rows(
    first: int,
    stop: int,
    equations: Equations,
    policy: Integers,
    copied: Integers,
    copies: _RowsSideBySide,
    reward: Floats,
) -> None:
    for i in range(first, stop):
        state = unsigned(i)
        pair = policy[state]
        if pair != copied[state]:
            copied[state] = pair
            reward[state] = equations.reward_of(pair)
            row = equations.rows.of(pair)
            at = signed(copies.first[state])
            copies.stop[state] = at + row.length
            for k in range(row.length):
                copies.successor[unsigned(at + k)] = row.successor(k)
                copies.probability[unsigned(at + k)] = row.probability(k)


class _CopiedRows:
    """The rows of a policy, copied side by side."""

    def __init__(self, problem: BellmanSystem) -> None:
        size = problem.size
        self._equations = problem.equations
        self._copied = np.full(size, NO_PAIR, INDEX)
        first = np.empty(size, INDEX)
        room = _reserve(problem.equations, first)
        self.rows = _RowsSideBySide(
            first, np.empty(size, INDEX), np.empty(room, INDEX), np.empty(room)
        )

    def set_policy(self, policy: Integers, reward: Floats) -> None:
        copies = self._copied, self.rows, reward
        work = len(self.rows.successor)
        in_slices(_copy_changed_rows, len(policy), work, self._equations, policy, *copies)


@part
class _RowsByState(NamedTuple):
    """The model's own rows, with a pattern and a shift for each state rather than each pair."""

    rows: SharedRows
    ascending: bool

    def mean(self, state: int, values: Floats) -> float:
        return self.rows.of(state).mean(values, self.ascending)


@kernel
def _point_at_rows(
    first: int,
    stop: int,
    equations: Equations,
    policy: Integers,
    pattern: Integers,
    shift: Integers,
    reward: Floats,
) -> None:
    rows = equations.rows
    for i in range(first, stop):
        state = unsigned(i)
        pair = policy[state]
        if pair != NO_PAIR:
            reward[state] = equations.reward_of(pair)
            pattern[state] = rows.pattern[pair] if len(rows.pattern) else pair
            if len(shift):
                shift[state] = rows.shift[pair]


class _RowsInPlace:
    """The rows of a policy, where the model stores them."""

    def __init__(self, problem: BellmanSystem) -> None:
        rows = problem.equations.rows
        self._equations = problem.equations
        self._pattern = np.empty(problem.size, INDEX)
        self._shift = np.empty(problem.size if len(rows.shift) else 0, INDEX)
        by_state = rows._replace(pattern=frozen(self._pattern), shift=frozen(self._shift))
        self.rows = _RowsByState(by_state, problem.traits.ascending)

    def set_policy(self, policy: Integers, reward: Floats) -> None:
        size = len(policy)
        places = self._pattern, self._shift, reward
        in_slices(_point_at_rows, size, 3 * size, self._equations, policy, *places)


@kernel
def _policy_sweep(
    first: int,
    stop: int,
    start: int,
    rows: _RowsSideBySide | _RowsByState,
    policy: Integers,
    reward: Floats,
    discount: float,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Back up range(first, stop) past the state `start`. Returns the least and the most change."""
    least, most = np.inf, -np.inf
    for i in range(start + first, start + stop):
        state = unsigned(i)
        if policy[state] != NO_PAIR:
            value = reward[state] + discount * rows.mean(state, values)
            out[state] = value
            change = value - values[state]
            least = min(least, change)
            most = max(most, change)
    return least, most


@kernel
def _take_over(policy: Integers, new: Floats, gain: float, values: Floats) -> float:
    """values = new − gain, in the states that have an action. Returns the sum of the changes."""
    total = 0.0
    for state in range(len(policy)):
        if policy[state] != NO_PAIR:
            value = new[state] - gain
            total += value - values[state]
            values[state] = value
    return total


class PolicySweeps:
    """Sweeps, v ← r + γ P v, for a policy that changes a little at a time.

    Short rows are copied side by side, because reading them among the other actions' rows would
    waste most of each cache line. Shared rows are copied only if they are very short.
    """

    def __init__(self, problem: BellmanSystem) -> None:
        self._problem = problem
        self._outcomes = problem.num_outcomes * problem.size // max(problem.num_pairs, 1)
        copied_below = _SHORT_ROW if problem.equations.rows.is_shared else LONG_ROW
        is_short = self._outcomes < copied_below * problem.size
        copies = is_short and problem.has_room_for(problem.most_policy_outcomes)
        self._chosen = _CopiedRows(problem) if copies else _RowsInPlace(problem)
        self._policy: Integers = NOT_SHARED
        self._reward = np.empty(problem.size)
        self._blocks = min(_MOST_BLOCKS, self._outcomes // _BLOCK_OUTCOMES) if copies else 0

    def set_policy(self, policy: Integers) -> None:
        """The policy must not change until the last of its sweeps."""
        self._policy = policy
        self._chosen.set_policy(policy, self._reward)

    def sweep(self, values: Floats, out: Floats) -> float:
        """Write one synchronous sweep of `values` to `out`, and return the span of the change."""
        return self._span(self._sweep_block(0, self._problem.size, values, out))

    def hasten(self, values: Floats, before: Floats, span: float, target: float) -> None:
        """Bring the span of a large problem's errors near the target, by block Gauss-Seidel sweeps.

        A synchronous sweep has just made `values` of `before`, which is now overwritten, and its
        change had this `span`. If the blocks prove slow, they are never used again.
        """
        problem = self._problem
        if self._blocks < _FEWEST_BLOCKS:
            return
        rise = 0.0 if problem.ends else values.sum() - before.sum()
        gain = problem.discount * rise / problem.size
        limit = span
        while _BLOCK_RATE * span > target:
            span, gain = self._sweep_in_blocks(values, before, gain)
            if not span < limit:
                self._blocks = 0
                return
            limit *= _WORST_BLOCK_RATE

    def _sweep_in_blocks(self, values: Floats, scratch: Floats, gain: float) -> tuple[float, float]:
        """Sweep in place, so that each block of states sees the newest values of the others.

        Without an end, all values keep rising by a common gain, and this would reach some blocks
        before others. It is taken out, as in relative value iteration (White 1963), and is kept up
        to date from the mean of the values. Returns the span of the change, and the new gain.
        """
        problem = self._problem
        edges = [problem.size * i // self._blocks for i in range(self._blocks + 1)]
        changes = []
        for first, stop in itertools.pairwise(edges):
            ranges = self._sweep_block(first, stop, values, scratch)
            changes += [(least - gain, most - gain) for least, most in ranges]
            block = slice(first, stop)
            rise = _take_over(self._policy[block], scratch[block], gain, values[block])
            if not problem.ends:
                gain += problem.discount * rise / problem.size
        return self._span(changes), gain

    def _sweep_block(
        self, first: int, stop: int, values: Floats, out: Floats
    ) -> list[tuple[float, float]]:
        problem = self._problem
        return in_slices(
            _policy_sweep,
            stop - first,
            self._outcomes * (stop - first) // problem.size,
            first,
            self._chosen.rows,
            self._policy,
            self._reward,
            problem.discount,
            values,
            out,
        )

    def _span(self, changes: list[tuple[float, float]]) -> float:
        if self._problem.ends:
            changes.append((0.0, 0.0))
        return max(most for _, most in changes) - min(least for least, _ in changes)
