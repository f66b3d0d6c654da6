"""Solving (I − γ P) x = b for the chain of one policy."""

from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, signed
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON, dot
from sterling.solvers.problem import NO_PAIR, Equations, Problem
from sterling.waiting import interruptibly


def system_matrix(problem: Problem) -> Any:
    """The sparse matrix with a row per pair: its state's indicator, less γ P."""
    from scipy import sparse

    e, shape = problem.equations, (len(problem.reward), problem.size + 1)
    moves = sparse.csr_array((e.rows.probability, e.rows.successor, e.outcomes), shape, copy=True)
    own = sparse.csr_array((np.ones(shape[0]), problem.state, np.arange(shape[0] + 1)), shape)
    return (own - problem.discount * moves)[:, :-1]


def solve_directly(problem: Problem, policy: Integers, b: Floats) -> Floats | None:
    """By sparse LU. None if the matrix is singular in float64."""
    from scipy.sparse.linalg import splu

    live, x = np.flatnonzero(policy != NO_PAIR), np.zeros(len(b))
    matrix = system_matrix(problem.under(policy))[:, live].T.tocsc()
    try:
        x[live] = interruptibly(lambda: splu(matrix).solve(b[live], "T"), len(live))
    except RuntimeError:
        return None
    return x if np.abs(x).max() < 1e200 else None


@part
class _Triangle(NamedTuple):
    """The strict lower or upper triangle T of γ P, with each row divided by its pivot.

    The entry beside the diagonal is kept apart, so that substitution finds the value that it has
    just computed in a register. Rows are stored in the order in which they are used.
    """

    upper: bool
    stop: Integers
    column: Integers
    weight: Floats
    beside: Floats

    def fill(self, e: Equations, policy: Integers, scale: Floats) -> None:
        size, count = len(policy), 0
        for i in range(size):
            state, near = size - 1 - i if self.upper else i, 0.0
            pair = policy[state]
            if pair != NO_PAIR:
                for k in range(e.outcomes[pair], e.outcomes[pair + 1]):
                    to = signed(e.rows.successor[k])
                    gap = (to - state if self.upper else state - to) * (to < size)
                    weight = e.discount * scale[state] * e.rows.probability[k]
                    self.column[count], self.weight[count] = to, weight
                    count += gap > 1
                    near += weight * (gap == 1)
            self.stop[i], self.beside[i] = count, near

    def substitute(self, b: Floats, out: Floats) -> None:
        """out = (I − T)⁻¹ b, where `out` may be `b`."""
        size, k, last = len(self.stop), INDEX(0), 0.0
        for i in range(size):
            state = INDEX(size - 1 - i if self.upper else i)
            total = b[state]
            while k < self.stop[i]:
                total += self.weight[k] * out[self.column[k]]
                k = INDEX(k + 1)
            out[state] = last = total + self.beside[i] * last


@part
class _Split(NamedTuple):
    """The system (I − L) + (I − U) + diag(rest), preconditioned by its first two terms."""

    lower: _Triangle
    upper: _Triangle
    rest: Floats
    scratch: Floats

    def multiply(self, x: Floats, out: Floats) -> None:
        """out = (I − L)⁻¹ A (I − U)⁻¹ x, for the price of one product (Eisenstat)."""
        self.upper.substitute(x, self.scratch)
        for i in range(len(x)):
            out[i] = x[i] + self.rest[i] * self.scratch[i]
        self.lower.substitute(out, out)
        for i in range(len(x)):
            out[i] += self.scratch[i]


@kernel
def _prepare(e: Equations, policy: Integers, split: _Split, b: Floats) -> None:
    """Fill the triangles, and turn b into the right side of the preconditioned system.

    The pivots are those of the tridiagonal part's LU, so a line of states is solved in one step.
    """
    scale, onward = split.scratch, 0.0
    for state, pair in enumerate(policy):
        back = stay = on = 0.0
        if pair != NO_PAIR:
            for k in range(e.outcomes[pair], e.outcomes[pair + 1]):
                move, weight = signed(e.rows.successor[k]) - state, e.rows.probability[k]
                back += weight * (move == -1)
                stay += weight * (move == 0)
                on += weight * (move == 1)
        leaving = 1 - e.discount * stay
        pivot = leaving - e.discount * back * onward
        scale[state] = 1 / pivot if pivot > 4 * EPSILON else 1.0
        onward, split.rest[state] = e.discount * on * scale[state], leaving * scale[state] - 2
        b[state] *= scale[state]
    for triangle in (split.lower, split.upper):
        triangle.fill(e, policy, scale)
    split.lower.substitute(b, b)


@kernel
def _finish(split: _Split, x: Floats) -> None:
    split.upper.substitute(x, x)


@kernel
def _bicgstab_step(split: _Split, vectors: Floats, rho: float) -> tuple[float, float]:
    """One step of van der Vorst's method. Returns the next ρ, and the residual's squared norm."""
    x, r, p, shadow = vectors[0], vectors[1], vectors[2], vectors[3]
    along, across = vectors[4], vectors[5]
    split.multiply(p, along)
    alpha = rho / dot(shadow, along)
    for i in range(len(x)):
        r[i] -= alpha * along[i]
    split.multiply(r, across)
    omega = dot(across, r) / (dot(across, across) + 1e-300)
    for i in range(len(x)):
        x[i] += alpha * p[i] + omega * r[i]
        r[i] -= omega * across[i]
    next_rho = dot(shadow, r)
    beta = next_rho / rho * alpha / omega
    for i in range(len(x)):
        p[i] = r[i] + beta * (p[i] - omega * along[i])
    return next_rho, dot(r, r)


class Krylov:
    """BiCGSTAB for the policies of one problem, with its memory kept from one to the next."""

    def __init__(self, problem: Problem) -> None:
        self._equations, self._vectors = problem.equations, np.empty((6, problem.size))
        # Any fixed vector that is not sparse will do. The usual choice, b, breaks down on grids.
        self._vectors[3] = (np.arange(problem.size) * 0.6180339887498949) % 1 - 0.4
        size, room = (
            problem.size,
            min(problem.num_outcomes, problem.size * problem.traits.longest) + 1,
        )
        lower, upper = (
            _Triangle(
                side, np.empty(size, INDEX), np.empty(room, INDEX), np.empty(room), np.empty(size)
            )
            for side in (False, True)
        )
        self._split = _Split(lower, upper, np.empty(size), np.empty(size))

    def solve(
        self, policy: Integers, b: Floats, reduction: float, limit: int
    ) -> tuple[Floats, bool]:
        """The best x found in `limit` steps, and whether its residual fell by `reduction`."""
        x, r, p, shadow, *_ = self._vectors
        unit = float(np.abs(b).max()) or 1.0
        r[:] = b[:-1] / unit
        _prepare(self._equations, policy, self._split, r)
        x[:], p[:], best = 0, r, np.append(r, 0.0)
        rho, least = _products(shadow, r)
        goal = least * reduction**2
        for _ in range(limit if least else 0):
            rho, norm = _bicgstab_step(self._split, self._vectors, rho)
            if norm < least:
                least, best[:-1] = norm, x
            if not norm > goal:
                break
        _finish(self._split, best[:-1])
        return best * unit, least <= goal


@kernel
def _products(shadow: Floats, r: Floats) -> tuple[float, float]:
    return dot(shadow, r), dot(r, r)
