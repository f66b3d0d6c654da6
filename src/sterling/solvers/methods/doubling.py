"""Policy iteration for a discounted problem in which every move is sure, as on a network of routes.

Under a policy each state then has one path. Its first 2k steps are its first k, and the first k of
the state that those lead to. So n steps take log₂ n sweeps, by pointer jumping (Wyllie 1979).
The constants are ours, from random graphs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, frozen, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.compiled.threads import in_slices
from sterling.solvers.problem import BellmanSystem, magnitude
from sterling.solvers.solver_state import SolverState

_MOST_ROUNDS = 200

_FIRST_DOUBLINGS = 2
_SLOWNESS = 40
"""The first policies are not worth following far. Round n adds n² / `_SLOWNESS` doublings."""


@part
class _Paths(NamedTuple):
    """Where the same number of steps lead from each state, and the discounted sum of the
    Bellman errors on the way."""

    reached: Integers
    errors: Floats

    @classmethod
    def from_the_end(cls, size: int) -> "_Paths":
        return cls(np.full(size + 1, size, INDEX), np.zeros(size + 1))


@part
class _Moves(NamedTuple):
    """A problem of sure moves: the pairs of each state, and each pair's successor and reward."""

    pairs: Integers
    successor: Integers
    reward: Floats
    discount: float

    @classmethod
    def of(cls, problem: BellmanSystem) -> "_Moves":
        rows = problem.equations.rows
        successor = rows.distance[rows.offsets[:-1]]
        if rows.is_shared:
            successor = successor.take(rows.pattern)
        if len(rows.shift):
            successor += rows.shift
        return cls(problem.equations.pairs, frozen(successor), problem.reward, problem.discount)


def policy_iteration_by_doubling(solver: SolverState) -> Iterator[None]:
    """Improve the policy and follow its paths, until they are followed to the end and stay best."""
    problem = solver.problem
    size = problem.size
    moves = _Moves.of(problem)
    paths = _Paths.from_the_end(size)
    spare = _Paths.from_the_end(size)
    values = solver.improved
    end_error = [0.0] if problem.ends else []
    for rounds in range(_MOST_ROUNDS):
        ranges = in_slices(_take_best_moves, size, problem.num_pairs, moves, values, paths)
        lows, highs = zip(*ranges, strict=True)
        span = max([*highs, *end_error]) - min([*lows, *end_error])
        if span <= max(solver.goal / 2, problem.rounding(magnitude(values))):
            break
        discount = problem.discount
        for _ in range(_FIRST_DOUBLINGS + rounds**2 // _SLOWNESS):
            in_slices(_double, size, size, discount, paths, spare)
            paths, spare = spare, paths
            discount *= discount
            if discount < EPSILON:
                break
        values = values + paths.errors
    solver.values = values
    solver.is_cold = False
    yield


@kernel
def _take_best_moves(
    first: int, stop: int, moves: _Moves, values: Floats, paths: _Paths
) -> tuple[float, float]:
    """Make each state's path its greedy step. Returns the least and the most Bellman error."""
    least, most = np.inf, -np.inf
    for i in range(first, stop):
        state = unsigned(i)
        choice = moves.pairs[state]
        best = -np.inf
        for k in range(moves.pairs[state], moves.pairs[unsigned(i + 1)]):
            pair = INDEX(k)
            q = moves.reward[pair] + moves.discount * values[moves.successor[pair]]
            choice = max(choice, INDEX(pair * (q > best)))  # A branch would often be guessed wrong.
            best = max(best, q)
        if best > -np.inf:
            paths.reached[state] = moves.successor[choice]
            paths.errors[state] = best - values[state]
            least = min(least, paths.errors[state])
            most = max(most, paths.errors[state])
    return least, most


@kernel
def _double(first: int, stop: int, discount: float, paths: _Paths, out: _Paths) -> None:
    for i in range(first, stop):
        state = unsigned(i)
        halfway = paths.reached[state]
        out.errors[state] = paths.errors[state] + discount * paths.errors[halfway]
        out.reached[state] = paths.reached[halfway]
