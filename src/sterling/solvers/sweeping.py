"""Sweeps over the states: Gauss-Seidel sweeps, and synchronous ones under a fixed policy."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, signed
from sterling.compiled import kernel, part
from sterling.compiled.threads import in_slices
from sterling.solvers.problem import LONG_ROW, NO_PAIR, BellmanSystem, Equations, PairRows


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
    """For each state: the policy's pair, its row as first:stop of some `PairRows`, its reward."""

    pair: Integers
    first: Integers
    stop: Integers
    reward: Floats


@kernel
def _reserve(equations: Equations, first: Integers) -> int:
    """Leave room for each state's longest row, and return the room that all of them take."""
    room = 0
    for state in range(len(first)):
        first[state] = room
        longest = 0
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            longest = max(longest, signed(equations.outcomes[pair + 1] - equations.outcomes[pair]))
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
            source = equations.outcomes[pair]
            length = equations.outcomes[pair + 1] - source
            first = chosen.first[state] if copies else source
            chosen.pair[state] = pair
            chosen.reward[state] = equations.reward[pair]
            chosen.first[state] = first
            chosen.stop[state] = first + length
            if copies:
                for k in range(length):
                    successor[first + k] = equations.rows.successor[source + k]
                    probability[first + k] = equations.rows.probability[source + k]


@kernel
def _policy_sweep(
    first_state: int,
    stop_state: int,
    chosen: _PolicyRows,
    rows: PairRows,
    discount: float,
    values: Floats,
    out: Floats,
) -> tuple[float, float]:
    """Returns the least and the most that a value changed."""
    least, most = np.inf, -np.inf
    for i in range(first_state, stop_state):
        state = INDEX(i)
        if chosen.pair[state] != NO_PAIR:
            mean = rows.mean(chosen.first[state], chosen.stop[state], values)
            value = chosen.reward[state] + discount * mean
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
        self._chosen = _PolicyRows(
            pair=np.full(size, NO_PAIR, INDEX),
            first=np.empty(size, INDEX),
            stop=np.empty(size, INDEX),
            reward=np.empty(size),
        )
        self._most_outcomes = _reserve(problem.equations, self._chosen.first)
        room = self._most_outcomes if self._most_outcomes < LONG_ROW * size else 0
        self._successor = np.empty(room, INDEX)
        self._probability = np.empty(room)
        self._rows = problem.equations.rows
        if room:
            self._rows = PairRows(
                frozen(self._successor), frozen(self._probability), self._rows.ascending
            )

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
            self._rows,
            problem.discount,
            values,
            out,
        )
        if problem.traits.ends:
            changes.append((0.0, 0.0))
        return max(most for _, most in changes) - min(least for least, _ in changes)
