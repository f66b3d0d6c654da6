"""The stationary distribution of a chain in which every state can reach every other."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from sterling.arrays import Floats
from sterling.compiled import kernel
from sterling.errors import SterlingError

_MOST_DENSE = 3_000


def balance(P: Any) -> Floats:
    """Only the entries off the diagonal are read."""
    if P.shape[0] <= _MOST_DENSE:
        shares = np.zeros(P.shape[0])
        _eliminate(np.ascontiguousarray(P.toarray()), shares)
        return shares / shares.sum()
    moves = sparse.csr_array(P - sparse.diags_array(P.diagonal()))
    # If jumps a thousand times the size of rounding move the answer, rounding may have too.
    shares, jolted = _solve(moves, 0.0), _solve(moves, 1e-13 * moves.max())
    if not np.abs(shares - jolted).sum() < 1e-4:
        raise SterlingError("Some moves of this chain are too rare for float64.")
    return shares


@kernel
def _eliminate(P: Floats, shares: Floats) -> None:
    """Grassmann, Taksar and Heyman's elimination, which never subtracts and so loses nothing."""
    for last in range(len(P) - 1, 0, -1):
        row = P[last, :last]
        P[last, last] = 1e-300
        for to in range(last):
            P[last, last] += row[to]
        for state in range(last):
            share, other = P[state, last] / P[last, last], P[state, :last]
            if share > 0:
                for to in range(last):
                    other[to] += share * row[to]
    shares[0] = 1.0
    for state in range(1, len(P)):
        for earlier in range(state):
            shares[state] += shares[earlier] * P[earlier, state] / P[state, state]
        size = shares[state]
        if size > 1:
            for earlier in range(state + 1):
                shares[earlier] /= size


def _solve(moves: Any, jump: float) -> Floats:
    """With a chance of `jump` to go anywhere. Chains that fill LU in are those that suit GMRES."""
    size = moves.shape[0]
    # The last balance equation follows from the others, so it also takes Σ d = 1.
    total = sparse.csr_array((np.ones(size), (np.arange(size), np.full(size, size - 1))))
    matrix = sparse.diags_array(moves.sum(axis=1) + jump) - moves + total
    b, guess = np.eye(1, size, size - 1)[0] + jump / size, np.full(size, (jump > 0) / size)
    shares, failed = linalg.lgmres(matrix.T.tocsr(), b, guess, rtol=1e-13, atol=0, maxiter=10)
    if failed:
        try:
            shares = linalg.splu(matrix.tocsc()).solve(b, "T")
        except RuntimeError:
            return np.full(size, np.nan)
    return np.maximum(shares, 0)
