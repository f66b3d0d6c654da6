"""Sweeps over the states: Gauss-Seidel sweeps, and synchronous ones under a fixed policy."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, signed
from sterling.compiled import kernel, part
from sterling.compiled.threads import in_slices
from sterling.models.rows import LONG_ROW, Row
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations


@kernel
def gauss_seidel_sweep(
    equations: Equations, values: Floats, first: int, stop: int, step: int, tolerance: float
) -> tuple[float, int]:
    """Back up range(first, stop, step) in place, so that each state sees the newest values.

    Returns the largest change, and the first state that changed by over `tolerance`, or `stop`.
    """
    largest = 0.0
    unconverged = stop
    for i in range(first, stop, step):
        state = INDEX(i)
        value = equations.jacobi_backup(state, values)
        change = abs(value - values[state])
        values[state] = value
        largest = max(largest, change)
        if change > tolerance and unconverged == stop:
            unconverged = i
    return largest, unconverged


@part
class _PolicyRows(NamedTuple):
    """For each state: the policy's pair, the place of its `Row`, and its reward."""

    pair: Integers
    first: Integers
    first_probability: Integers
    shift: Integers
    length: Integers
    reward: Floats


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
def _update_rows(
    first_state: int,
    stop_state: int,
    equations: Equations,
    policy: Integers,
    chosen: _PolicyRows,
    successor: Integers,
    probability: Floats,
) -> None:
    """Copy the rows of the states whose pair changed or, given no room, point at them."""
    copies = len(successor) > 0
    for state in range(first_state, stop_state):
        pair = policy[state]
        if pair != chosen.pair[state]:
            row = equations.rows.of(pair)
            chosen.pair[state] = pair
            chosen.reward[state] = equations.reward_of(pair)
            chosen.length[state] = row.length
            if copies:
                first = chosen.first[state]
                for i in range(row.length):
                    successor[first + i] = row.successor(i)
                    probability[first + i] = row.probability(i)
            else:
                chosen.first[state] = row.first
                chosen.first_probability[state] = row.first_probability
                chosen.shift[state] = row.shift


@kernel
def _policy_sweep(
    first_state: int,
    stop_state: int,
    chosen: _PolicyRows,
    distance: Integers,
    probability: Floats,
    ascending: bool,
    discount: float,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Returns the least and the most that a value changed."""
    least, most = np.inf, -np.inf
    for i in range(first_state, stop_state):
        state = INDEX(i)
        if chosen.pair[state] != NO_PAIR:
            row = Row(
                distance,
                probability,
                signed(chosen.first[state]),
                signed(chosen.first_probability[state]),
                signed(chosen.shift[state]),
                signed(chosen.length[state]),
            )
            value = chosen.reward[state] + discount * row.mean(values, ascending)
            out[state] = value
            change = value - values[state]
            least = min(least, change)
            most = max(most, change)
    return least, most


class PolicySweeps:
    """Synchronous sweeps, v ← r + γ P v, for a policy that changes a little at a time.

    Short rows are copied side by side, because reading them among the other actions' rows would
    waste most of each cache line.
    """

    def __init__(self, problem: BellmanSystem) -> None:
        size = problem.size
        self._problem = problem
        rows = problem.equations.rows
        first = np.empty(size, INDEX)
        self._most_outcomes = _reserve(problem.equations, first)
        copies = not rows.is_shared and 0 < self._most_outcomes < LONG_ROW * size
        self._chosen = _PolicyRows(
            pair=np.full(size, NO_PAIR, INDEX),
            first=first,
            first_probability=first if copies else np.empty(size, INDEX),
            shift=np.zeros(size, INDEX),
            length=np.empty(size, INDEX),
            reward=np.empty(size),
        )
        room = self._most_outcomes if copies else 0
        self._successor = np.empty(room, INDEX)
        self._probability = np.empty(room)
        self._rows = rows.distance, rows.probability
        if copies:
            self._rows = frozen(self._successor), frozen(self._probability)

    def set_policy(self, policy: Integers) -> None:
        in_slices(
            _update_rows,
            len(policy),
            len(self._successor),
            self._problem.equations,
            policy,
            self._chosen,
            self._successor,
            self._probability,
        )

    def sweep(self, values: Floats, out: Floats) -> float:
        """Write one sweep of `values` to `out`, and return the span of the change."""
        problem = self._problem
        changes = in_slices(
            _policy_sweep,
            problem.size,
            self._most_outcomes,
            self._chosen,
            *self._rows,
            problem.traits.ascending,
            problem.discount,
            values,
            out,
        )
        if problem.traits.ends:
            changes.append((0.0, 0.0))
        return max(most for _, most in changes) - min(least for least, _ in changes)
