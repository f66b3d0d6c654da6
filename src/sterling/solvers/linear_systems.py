"""Solving (I − γ P) x = b for the chain of one policy: by sparse LU, or by BiCGSTAB."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON, dot
from sterling.models.rows import SharedRows
from sterling.solvers.problem import NO_PAIR, BellmanSystem, Equations
from sterling.waiting import interruptibly

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SINGULAR = 1e200
"""A solution this large comes from a pivot that only rounding has kept from being 0."""

_GOLDEN_RATIO = 0.6180339887498949


def system_matrix(problem: BellmanSystem) -> "csr_array":
    """The sparse matrix with a row per pair: its state's indicator, less γ P."""
    from scipy import sparse

    offsets, successor, probability = problem.equations.rows.listed()
    count = problem.num_pairs
    shape = count, problem.size + 1
    P = sparse.csr_array((probability, successor, offsets), shape, copy=True)
    indicator = sparse.csr_array((np.ones(count), problem.state, np.arange(count + 1)), shape)
    return (indicator - problem.discount * P)[:, :-1]


def solve_by_lu(problem: BellmanSystem, policy: Integers, b: Floats) -> Floats | None:
    """The solution by sparse LU, or None if the matrix is singular in float64."""
    from scipy.sparse.linalg import splu

    acting = np.flatnonzero(policy != NO_PAIR)
    transposed = system_matrix(problem.under(policy))[:, acting].T.tocsc()
    x = np.zeros(len(b))
    try:
        x[acting] = interruptibly(lambda: splu(transposed).solve(b[acting], "T"), len(acting))
    except RuntimeError:
        return None
    return x if np.abs(x).max() < _SINGULAR else None


@part
class _Triangle(NamedTuple):
    """The strict lower or upper triangle T of γ P, with each row divided by its pivot.

    The entry beside the diagonal is kept apart, so that substitution finds the value that it has
    just computed in a register. Rows are stored in the order in which they are used.
    """

    upper: bool
    stop: Integers
    """Where each row's entries in `column` and `weight` end."""
    column: Integers
    weight: Floats
    beside: Floats

    @classmethod
    def empty(cls, upper: bool, size: int, entries: int) -> "_Triangle":
        return cls(
            upper=upper,
            stop=np.empty(size, INDEX),
            column=np.empty(entries, INDEX),
            weight=np.empty(entries),
            beside=np.empty(size),
        )

    def fill(self, equations: Equations, policy: Integers, scale: Floats) -> None:
        size = len(policy)
        count = 0
        for i in range(size):
            state = size - 1 - i if self.upper else i
            pair = policy[unsigned(state)]
            factor = equations.discount * scale[unsigned(state)]
            beside = 0.0
            if pair != NO_PAIR:
                row = equations.rows.of(pair)
                for k in range(row.length):
                    column = signed(row.successor(k))
                    distance = column - state if self.upper else state - column
                    distance *= column < size  # The end is no column of the system.
                    weight = factor * row.probability(k)
                    # Each entry is written, and is overwritten unless it is in the triangle.
                    self.column[unsigned(count)] = column
                    self.weight[unsigned(count)] = weight
                    count += distance > 1
                    beside += weight if distance == 1 else 0.0
            self.stop[i] = count
            self.beside[i] = beside

    def substitute(self, b: Floats, out: Floats) -> None:
        """out = (I − T)⁻¹ b, where `out` may be `b`."""
        size = len(self.stop)
        k = INDEX(0)
        last = 0.0
        for i in range(size):
            state = INDEX(size - 1 - i if self.upper else i)
            total = b[state]
            while k < self.stop[i]:
                total += self.weight[k] * out[self.column[k]]
                k = INDEX(k + 1)
            last = total + self.beside[i] * last
            out[state] = last


@part
class _TriangleInPlace(NamedTuple):
    """The same triangle, which is read from the model's rows where a copy would be too large."""

    upper: bool
    rows: SharedRows
    policy: Integers
    factor: Floats
    """The discount over each row's pivot."""

    def fill(self, equations: Equations, policy: Integers, scale: Floats) -> None:
        for state in range(len(policy)):
            self.policy[state] = policy[state]
            self.factor[state] = equations.discount * scale[state]

    def substitute(self, b: Floats, out: Floats) -> None:
        size = len(self.policy)
        for i in range(size):
            state = INDEX(size - 1 - i if self.upper else i)
            total = 0.0
            if self.policy[state] != NO_PAIR:
                row = self.rows.of(self.policy[state])
                for k in range(row.length):
                    column = row.successor(k)
                    if (state < column < size) if self.upper else column < state:
                        total += row.probability(k) * out[column]
            out[state] = b[state] + self.factor[state] * total


@part
class _SplitSystem(NamedTuple):
    """The system A = (I − L) + (I − U) + diag(rest), preconditioned by its first two terms."""

    lower: _Triangle | _TriangleInPlace
    upper: _Triangle | _TriangleInPlace
    rest: Floats
    scratch: Floats

    def multiply(self, x: Floats, out: Floats) -> None:
        """out = (I − L)⁻¹ A (I − U)⁻¹ x, for the price of one product (Eisenstat 1981)."""
        self.upper.substitute(x, self.scratch)
        for i in range(len(x)):
            out[i] = x[i] + self.rest[i] * self.scratch[i]
        self.lower.substitute(out, out)
        for i in range(len(x)):
            out[i] += self.scratch[i]


@kernel
def _precondition(equations: Equations, policy: Integers, system: _SplitSystem, b: Floats) -> None:
    """Fill the triangles, and turn b into the right side of the preconditioned system.

    The pivots are those of the tridiagonal part's LU, so a line of states is solved in one step.
    """
    scale = system.scratch
    superdiagonal = 0.0  # That of the row before, divided by its pivot.
    for state, pair in enumerate(policy):
        back = stay = forward = 0.0
        if pair != NO_PAIR:
            row = equations.rows.of(pair)
            for k in range(row.length):
                move = signed(row.successor(k)) - state
                probability = row.probability(k)
                back += probability if move == -1 else 0.0
                stay += probability if move == 0 else 0.0
                forward += probability if move == 1 else 0.0
        diagonal = 1 - equations.discount * stay
        pivot = diagonal - equations.discount * back * superdiagonal
        scale[state] = 1 / pivot if pivot > 4 * EPSILON else 1.0
        superdiagonal = equations.discount * forward * scale[state]
        system.rest[state] = diagonal * scale[state] - 2
        b[state] *= scale[state]
    for triangle in (system.lower, system.upper):
        triangle.fill(equations, policy, scale)
    system.lower.substitute(b, b)


@kernel
def _undo_preconditioning(system: _SplitSystem, x: Floats) -> None:
    system.upper.substitute(x, x)


_X, _R, _P, _SHADOW, _V, _T = range(6)
"""The rows that hold BiCGSTAB's vectors, with van der Vorst's letters."""


@kernel
def _bicgstab_start(shadow: Floats, r: Floats) -> tuple[float, float]:
    """The first ρ, and the residual's squared norm."""
    return dot(shadow, r), dot(r, r)


@kernel
def _bicgstab_step(system: _SplitSystem, vectors: Floats, rho: float) -> tuple[float, float]:
    """One step. Returns the next ρ, and the residual's squared norm."""
    x = vectors[_X]
    r = vectors[_R]
    p = vectors[_P]
    shadow = vectors[_SHADOW]
    v = vectors[_V]
    t = vectors[_T]
    system.multiply(p, v)
    alpha = rho / dot(shadow, v)
    for i in range(len(x)):
        r[i] -= alpha * v[i]
    system.multiply(r, t)
    omega = dot(t, r) / (dot(t, t) + 1e-300)  # An exact solution has t = 0.
    for i in range(len(x)):
        x[i] += alpha * p[i] + omega * r[i]
        r[i] -= omega * t[i]
    next_rho = dot(shadow, r)
    beta = next_rho / rho * alpha / omega
    for i in range(len(x)):
        p[i] = r[i] + beta * (p[i] - omega * v[i])
    return next_rho, dot(r, r)


def _triangles(
    problem: BellmanSystem,
) -> tuple[_Triangle, _Triangle] | tuple[_TriangleInPlace, _TriangleInPlace]:
    """Room for the lower and the upper triangle of any policy."""
    size = problem.size
    entries = problem.most_policy_outcomes + 1
    if problem.has_room_for(2 * entries):
        return _Triangle.empty(False, size, entries), _Triangle.empty(True, size, entries)
    lower = _TriangleInPlace(False, problem.equations.rows, np.empty(size, INDEX), np.empty(size))
    return lower, lower._replace(upper=True)


class BiCGSTAB:
    """Van der Vorst's (1992) method for the policies of one problem, which share its memory."""

    def __init__(self, problem: BellmanSystem) -> None:
        size = problem.size
        self._equations = problem.equations
        self._vectors = np.empty((6, size))
        # Any fixed vector that is not sparse will do. The usual choice, b, breaks down on grids.
        self._vectors[_SHADOW] = (np.arange(size) * _GOLDEN_RATIO) % 1 - 0.4
        lower, upper = _triangles(problem)
        self._system = _SplitSystem(lower, upper, rest=np.empty(size), scratch=np.empty(size))

    def solve(
        self, policy: Integers, b: Floats, reduction: float, most_steps: int
    ) -> tuple[Floats, bool]:
        """The best x that was found, and whether its residual fell by the factor `reduction`."""
        vectors = self._vectors
        unit = float(np.abs(b).max()) or 1.0
        r = vectors[_R]
        r[:] = b[:-1] / unit
        _precondition(self._equations, policy, self._system, r)
        vectors[_X] = 0
        vectors[_P] = r
        best = np.append(r, 0.0)
        rho, least_norm = _bicgstab_start(vectors[_SHADOW], r)
        goal = least_norm * reduction**2
        if least_norm != 0:
            for _ in range(most_steps):
                rho, norm = _bicgstab_step(self._system, vectors, rho)
                if norm < least_norm:
                    least_norm = norm
                    best[:-1] = vectors[_X]
                if not norm > goal:  # After a breakdown, the norm is NaN.
                    break
        _undo_preconditioning(self._system, best[:-1])
        return best * unit, least_norm <= goal
