"""The linear-quadratic regulator, solved exactly by the discrete algebraic Riccati equation."""

from dataclasses import dataclass

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.spaces.alignment import aligned
from sterling.text import figure, rounded_up

_NEGLIGIBLE = 1e-12
"""A smaller relative singular value, or distance from the unit circle, is put down to rounding."""


@dataclass(frozen=True, eq=False, repr=False)
class RiccatiSolution(Tabular):
    """The optimal control of a `LinearQuadratic` problem, as `solve` returns it.

    The best action in the state x is u = −K x, and the value of x is constant − xᵀ P x.

    Attributes
    ----------
    K : ndarray
        The feedback gain, (actions, states).
    P : ndarray
        The solution of the Riccati equation, (states, states).
    constant : float
        The value of the state 0, which is below 0 if there is noise.
    start_value : float
        The mean value of the first state.
    residual : float
        The largest amount by which an entry of `P` misses the Riccati equation.
    discount : float
        The discount that was used.
    problem : LinearQuadratic
        The problem that was solved.

    Examples
    --------
    >>> solution = sl.solve(sl.LinearQuadratic(1, 1))
    >>> solution.policy([1.0]).round(4).tolist(), round(solution.value([1.0]), 4)
    ([-0.618], -1.618)
    """

    problem: LinearQuadratic
    discount: float
    P: Floats
    K: Floats
    constant: float
    residual: float

    @property
    def start_value(self) -> float:
        """The mean value of the first state."""
        return self.constant - float(np.trace(self.P @ self.problem.start))

    def _as_vector(self, state: object) -> Floats:
        if self.problem.state_names is not None:
            state = aligned("state", state, self.problem.state_names)
        x = checks.finite("state", state).ravel()
        if len(x) != len(self.P):
            raise SterlingError(f"A state has {len(self.P)} numbers, not {len(x)}.")
        return x

    def value(self, state: object) -> float:
        """The optimal value of a state.

        Parameters
        ----------
        state : array or Series
            The vector x. A Series is matched by its labels, if the problem has any.

        Returns
        -------
        float
        """
        x = self._as_vector(state)
        return self.constant - float(x @ self.P @ x)

    def policy(self, observation: object) -> Floats:
        """The optimal action in a state.

        Parameters
        ----------
        observation : array or Series
            The vector x. A Series is matched by its labels, if the problem has any.

        Returns
        -------
        ndarray
            The vector −K x.
        """
        return -self.K @ self._as_vector(observation)

    def _columns(self) -> dict[str, Array]:
        action, state = np.divmod(np.arange(self.K.size), self.K.shape[1])
        return {"action": action, "state": state, "K": self.K.ravel()}

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def _summary(self) -> Summary:
        facts = {
            "start value": figure(self.start_value),
            "policy": f"u = -K x, with K = {self.K.round(6).tolist()!r:.200}",
            "residual": f"{rounded_up(self.residual)}, of the Riccati equation",
            "discount": self.discount,
        }
        return Summary(f"Solution of {self.problem.name}", facts)


def solve_riccati(problem: LinearQuadratic, discount: float) -> RiccatiSolution:
    """P = Q + γ Aᵀ P (A − B K), with K = γ (R + γ Bᵀ P B)⁻¹ Bᵀ P A"""
    from scipy.linalg import solve_discrete_are

    # Scaling the dynamics by √γ leaves an undiscounted equation.
    A = discount**0.5 * problem.A
    B = discount**0.5 * problem.B
    Q, R = problem.Q, problem.R
    # SciPy stabilizes every direction, even one that never costs anything, so those are left out.
    V = _observable_subspace(A, Q)
    P = np.zeros_like(Q)
    try:
        if V.size:
            reduced_Q = V.T @ Q @ V
            symmetric_Q = (reduced_Q + reduced_Q.T) / 2
            P = V @ solve_discrete_are(V.T @ A @ V, V.T @ B, symmetric_Q, R) @ V.T
        K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
        spectral_radius = np.abs(np.linalg.eigvals(V.T @ (A - B @ K) @ V)).max(initial=0)
    except (np.linalg.LinAlgError, ValueError):
        spectral_radius = np.inf
    if spectral_radius >= 1 - _NEGLIGIBLE:
        raise SterlingError(
            "No policy keeps this problem's costs finite, or R is singular. Check that B can steer "
            "each unstable direction of A, or lower the discount."
        )
    noise_cost = float(np.trace(P @ problem.noise))
    if noise_cost and discount == 1:
        raise SterlingError("With noise, the total cost is infinite. Give a discount below 1.")
    constant = -discount * noise_cost / (1 - discount) if noise_cost else 0.0
    residual = np.abs(Q + A.T @ P @ (A - B @ K) - P).max()
    return RiccatiSolution(problem, discount, P, K, constant, residual)


def _observable_subspace(A: Floats, Q: Floats) -> Floats:
    """An orthonormal basis of the states that Q charges for, now or later."""
    from scipy.linalg import orth

    scale = np.abs(A).max() or 1
    V = orth(Q)
    rank = 0
    while rank < V.shape[1]:
        rank = V.shape[1]
        V = orth(np.hstack([V, A.T @ V / scale]), _NEGLIGIBLE)
    return V
