"""The stationary distribution of an irreducible Markov chain."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from sterling.arrays import Floats
from sterling.compiled import kernel
from sterling.errors import SterlingError

_MAX_DENSE_STATES = 3_000
"""Larger chains are solved sparse, since dense elimination takes cubic time. The limit is ours."""

_PERTURBATION = 1e-13
"""A relative change in the probabilities, about a thousand times the size of rounding."""

_MAX_SHIFT = 1e-4
"""If that change moves the answer this far, rounding may have spoiled it. The limit is ours."""

_TINY = 1e-300
"""Keeps a pivot above 0 when its terms underflow."""


def stationary_distribution(P: sparse.sparray) -> Floats:
    """The d with d = d P, for a chain whose states can all reach each other.

    Only the entries off the diagonal are read.
    """
    if P.shape[0] <= _MAX_DENSE_STATES:
        shares = np.zeros(P.shape[0])
        _gth(np.ascontiguousarray(P.toarray()), shares)
        return shares / shares.sum()
    off_diagonal = sparse.csr_array(P - sparse.diags_array(P.diagonal()))
    shares = _solve_balance_equations(off_diagonal, 0.0)
    perturbed = _solve_balance_equations(off_diagonal, _PERTURBATION * off_diagonal.max())
    if not np.abs(shares - perturbed).sum() < _MAX_SHIFT:
        raise SterlingError("Some moves of this chain are too rare for float64.")
    return shares


@kernel
def _gth(P: Floats, shares: Floats) -> None:
    """The GTH algorithm (Grassmann, Taksar and Heyman, 1985), which overwrites `P`.

    It is Gaussian elimination that never subtracts, and so loses no digits to cancellation.
    `shares` becomes a multiple of the stationary distribution.
    """
    for last in range(len(P) - 1, 0, -1):
        last_row = P[last, :last]
        P[last, last] = _TINY
        for column in range(last):
            P[last, last] += last_row[column]
        for state in range(last):
            factor = P[state, last] / P[last, last]
            row = P[state, :last]
            if factor > 0:
                for column in range(last):
                    row[column] += factor * last_row[column]

    shares[0] = 1.0
    for state in range(1, len(P)):
        for earlier in range(state):
            shares[state] += shares[earlier] * P[earlier, state] / P[state, state]
        scale = shares[state]
        if scale > 1:  # Keeping the largest share at 1 prevents overflow.
            for earlier in range(state + 1):
                shares[earlier] /= scale


def _solve_balance_equations(off_diagonal: sparse.csr_array, teleport: float) -> Floats:
    """The stationary distribution, if each step also jumps anywhere with probability `teleport`.

    It tries GMRES first, because the chains on which LU fills in are those that suit GMRES. The
    answer is NaN if the equations are singular.
    """
    size = off_diagonal.shape[0]
    # The last balance equation follows from the others, so Σ d = 1 is added to it.
    last_column = sparse.csr_array((np.ones(size), (np.arange(size), np.full(size, size - 1))))
    outflow = sparse.diags_array(off_diagonal.sum(axis=1) + teleport)
    matrix = outflow - off_diagonal + last_column
    right_side = np.full(size, teleport / size)
    right_side[-1] += 1
    guess = np.full(size, 1 / size) if teleport > 0 else np.zeros(size)
    shares, failed = linalg.lgmres(
        matrix.T.tocsr(), right_side, guess, rtol=1e-13, atol=0, maxiter=10
    )
    if failed:
        try:
            shares = linalg.splu(matrix.tocsc()).solve(right_side, "T")
        except RuntimeError:
            return np.full(size, np.nan)
    return np.maximum(shares, 0)
