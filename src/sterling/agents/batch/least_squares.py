"""The normal equations of a linear fit to a log, and ways to solve them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.agents.batch.data import Dataset
from sterling.arrays import Floats, Integers
from sterling.functions.design import BYTES_PER_ENTRY, design_matrix, mean_active_features
from sterling.training.function_factory import FunctionKind
from sterling.training.task import Task
from sterling.waiting import interruptibly

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

_SPARSE_SHARE = 0.02
"""With a smaller share of its entries filled, a matrix is factored as sparse. This is ours."""


class NormalEquations:
    """(XᵀWX + ridge) w = XᵀW y, where a row of X is x(S, A), and W counts the merged steps.

    The columns of X are those of the weights, flattened.
    """

    def __init__(
        self, task: Task, function: FunctionKind, data: Dataset, regularization: float
    ) -> None:
        from scipy import sparse

        basis = task.basis(function)
        self.actions = len(task.actions)
        with task.callbacks:
            # Features that are active together have an entry in the Gram matrix.
            active = mean_active_features(basis, data.state)
            entries = self.actions * active**2 + (len(data.state) + len(data.next_state)) * active
            what = "A least-squares fit of these features"
            advice = "Use fewer features, or fewer steps or states."
            checks.fits_in_memory(what, BYTES_PER_ENTRY * entries, advice)
            features = design_matrix(basis, data.state)
            self.next_features = design_matrix(basis, data.next_state)
            """x(S′)"""
        X = self.with_actions(features, data.action)
        self.size: int = X.shape[1]
        self.weighted = X.T.multiply(data.times).tocsr()
        """XᵀW"""
        ridge = regularization * basis.norm * sparse.eye_array(self.size)
        self.gram = (self.weighted @ X + ridge).tocsc()
        """XᵀWX + ridge"""

    def with_actions(self, features: "csr_array", actions: Integers) -> "csr_array":
        """x(s, a) for each row x(s) and its action."""
        from scipy import sparse

        columns = features.indices * self.actions + np.repeat(actions, np.diff(features.indptr))
        shape = features.shape[0], features.shape[1] * self.actions
        return sparse.csr_array((features.data, columns, features.indptr), shape)

    def next_q(self, weights: Floats) -> Floats:
        """Q(S′, ·) for each step."""
        return self.next_features @ weights.reshape(-1, self.actions)


def lu_solver(matrix: "sparray") -> Callable[[Floats], Floats]:
    """A function that solves matrix · x = b, for any b."""
    from scipy import linalg
    from scipy.sparse.linalg import splu

    size = matrix.shape[0]
    if matrix.nnz < _SPARSE_SHARE * size**2:
        return interruptibly(lambda: splu(matrix.tocsc()), size).solve
    factors = linalg.lu_factor(matrix.toarray())
    return lambda b: linalg.lu_solve(factors, b)


def averager(gram: "sparray") -> Callable[[Floats], Floats]:
    """In place of `lu_solver`, for features that sum to 1: each weight is a mean of nearby targets.

    Least squares overshoots beside a jump, and iteration builds on that. A mean cannot overshoot
    (Gordon 1995).
    """
    totals = gram.sum(axis=1)
    return lambda b: b / totals
