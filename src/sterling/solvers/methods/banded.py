"""Policy iteration for a discounted problem whose moves are all short, such as a queue.

Each round is Gaussian elimination within the band, and it chooses a state's action as it comes to
that state. The choice then allows for how all the states before it respond, so a threshold can move
any distance in one round. Plain policy iteration moves it by a few states, and can need a number of
rounds that grows with the length of the queue. The method and its constants are ours.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, signed, unsigned
from sterling.compiled import kernel, part
from sterling.solvers.band import Band, narrow_band
from sterling.solvers.ordering import turns
from sterling.solvers.problem import BellmanSystem, Equations
from sterling.solvers.solver_state import SolverState

_MOST_ROUNDS = 200

_SMALL_AREA = 16
"""So many multiplications for a pair cost little beside finding its row, however short that is."""

_CONSTANT, _LEAK, _AHEAD = range(3)
"""The columns of an eliminated equation: its constant, the weight that it loses to the discount and
the end, and from `_AHEAD` on the weights of the states that follow."""


def banded_policy_iteration(solver: SolverState, most_work: int) -> Iterator[None]:
    """Eliminate from each end in turn, if that takes `most_work` multiplications for an outcome."""
    problem = solver.problem
    best_state = int(solver.improved[:-1].argmax())  # In a queue, it is usually at one end.
    most_area = max(_SMALL_AREA, most_work * problem.num_outcomes // problem.num_pairs)
    band = narrow_band(problem, most_area, best_state)
    if band is None:
        return
    width = max(band.behind, band.ahead)
    if not problem.has_room_for(width * problem.size):
        return
    # Most policies head for the better end, so the choices there depend least on the others.
    if solver.improved[band.order[0]] < solver.improved[band.order[-1]]:
        band = band.reversed()
    rows = np.empty((problem.size, _AHEAD + width))
    for _ in range(_MOST_ROUNDS):
        weights = np.zeros(band.behind + 1 + band.ahead)
        solver.values = _improved(problem, _Elimination(band, rows, weights), solver.values)
        solver.is_cold = False
        yield
        band = band.reversed()


@part
class _Elimination(NamedTuple):
    """The equations for the change in the values, each in terms of the states after its own."""

    band: Band
    rows: Floats
    weights: Floats
    """Those of the equation in hand, whose own, at `band.behind`, is never read."""

    def load(
        self, equations: Equations, values: Floats, position: int, pair: int
    ) -> tuple[float, float]:
        """Take a pair's equation in hand. Returns its constant and its leak."""
        band = self.band
        own_value = values[band.order[unsigned(position)]]
        leak = 1 - equations.discount
        constant = equations.reward_of(pair) - leak * own_value
        row = equations.rows.of(pair)
        for k in range(row.length):
            successor = row.successor(k)
            weight = equations.discount * row.probability(k)
            constant += weight * (values[successor] - own_value)
            if successor == len(band.order):
                leak += weight
            else:
                move = signed(band.position[successor]) - position
                self.weights[unsigned(band.behind + move)] += weight
        return constant, leak

    def reduce(self, position: int, constant: float, leak: float) -> tuple[float, float]:
        """Substitute the equations of the states behind. Returns the new constant and leak."""
        for k in range(self.band.behind):
            weight = self.weights[unsigned(k)]
            if weight != 0:
                self.weights[unsigned(k)] = 0.0
                earlier = unsigned(position - self.band.behind + k)
                constant += weight * self.rows[earlier, _CONSTANT]
                leak += weight * self.rows[earlier, _LEAK]
                for i in range(self.band.ahead):
                    passed_on = weight * self.rows[earlier, unsigned(_AHEAD + i)]
                    self.weights[unsigned(k + 1 + i)] += passed_on
        return constant, leak

    def keep_if_better(self, position: int, constant: float, leak: float) -> None:
        """The pivot is a sum, in which nothing cancels (Grassmann, Taksar and Heyman 1985)."""
        at = unsigned(position)
        next_state = self.band.behind + 1
        pivot = leak
        for i in range(self.band.ahead):
            pivot += self.weights[unsigned(next_state + i)]
        scale = 1 / pivot
        is_better = constant * scale > self.rows[at, _CONSTANT]
        if is_better:
            self.rows[at, _CONSTANT] = constant * scale
            self.rows[at, _LEAK] = leak * scale
        for i in range(self.band.ahead):
            if is_better:
                self.rows[at, unsigned(_AHEAD + i)] = self.weights[unsigned(next_state + i)] * scale
            self.weights[unsigned(next_state + i)] = 0.0


@kernel
def _eliminate(
    first: int, stop: int, equations: Equations, values: Floats, elimination: _Elimination
) -> None:
    """Keep each state's best equation, for the case that the states after it do not change."""
    for position in range(first, stop):
        state = elimination.band.order[unsigned(position)]
        elimination.rows[unsigned(position), _CONSTANT] = -np.inf
        if equations.pairs[state] == equations.pairs[state + 1]:
            elimination.keep_if_better(position, 0.0, 1.0)
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            constant, leak = elimination.load(equations, values, position, pair)
            constant, leak = elimination.reduce(position, constant, leak)
            elimination.keep_if_better(position, constant, leak)


@kernel
def _substitute(elimination: _Elimination, values: Floats, out: Floats) -> None:
    """Each constant becomes its state's change, which is added to its value."""
    band, rows, _ = elimination
    for position in range(len(rows) - 1, -1, -1):
        at = unsigned(position)
        change = rows[at, _CONSTANT]
        for i in range(min(band.ahead, len(rows) - 1 - position)):
            change += rows[at, unsigned(_AHEAD + i)] * rows[unsigned(position + 1 + i), _CONSTANT]
        rows[at, _CONSTANT] = change
        out[band.order[at]] = values[band.order[at]] + change


def _improved(problem: BellmanSystem, elimination: _Elimination, values: Floats) -> Floats:
    """The exact values of the policy that one elimination chooses."""
    for first, stop in turns(problem, problem.size):
        _eliminate(first, stop, problem.equations, values, elimination)
    out = np.zeros(problem.size + 1)
    _substitute(elimination, values, out)
    return out
