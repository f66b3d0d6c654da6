"""The exact solution of a linear-quadratic problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.simulators.linear_quadratic import LinearQuadratic
from sterling.spaces.alignment import aligned
from sterling.text import figure, rounded_up, summary


@dataclass(frozen=True, eq=False, repr=False)
class RiccatiSolution(Tabular):
    """v(x) = constant − xᵀ P x, and u = −K x. `residual` is how far P is from its equation."""

    problem: LinearQuadratic
    discount: float
    P: Floats
    K: Floats
    constant: float
    residual: float

    @property
    def start_value(self) -> float:
        return self.constant - float(np.trace(self.P @ self.problem.start))

    def _state(self, state: Any) -> Floats:
        if self.problem.state_names is not None:
            state = aligned("state", state, self.problem.state_names)
        x = checks.finite("state", state).ravel()
        if len(x) != len(self.P):
            raise SterlingError(f"A state has {len(self.P)} numbers, not {len(x)}.")
        return x

    def value(self, state: Any) -> float:
        x = self._state(state)
        return self.constant - float(x @ self.P @ x)

    def policy(self, observation: Any) -> Floats:
        return -self.K @ self._state(observation)

    def _columns(self) -> dict[str, Array]:
        action, state = np.divmod(np.arange(self.K.size), self.K.shape[1])
        return {"action": action, "state": state, "K": self.K.ravel()}

    def __repr__(self) -> str:
        facts = {
            "start value": figure(self.start_value),
            "policy": f"u = -K x, with K = {self.K.round(6).tolist()!r:.200}",
            "residual": f"{rounded_up(self.residual)}, of the Riccati equation",
            "discount": self.discount,
        }
        return summary(f"Solution of {self.problem.name}", facts)


def solve_riccati(problem: LinearQuadratic, discount: float) -> RiccatiSolution:
    """P = Q + γ Aᵀ P (A − B K), with K = γ (R + γ Bᵀ P B)⁻¹ Bᵀ P A"""
    from scipy.linalg import solve_discrete_are

    A, B, Q, R = discount**0.5 * problem.A, discount**0.5 * problem.B, problem.Q, problem.R
    # SciPy steadies every direction, even one that never costs anything, so those are left out.
    V, P = _costly_directions(A, Q), np.zeros_like(Q)
    try:
        if V.size:
            seen = V.T @ Q @ V
            P = V @ solve_discrete_are(V.T @ A @ V, V.T @ B, (seen + seen.T) / 2, R) @ V.T
        K = np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A)
        growth = np.abs(np.linalg.eigvals(V.T @ (A - B @ K) @ V)).max(initial=0)
    except (np.linalg.LinAlgError, ValueError):
        growth = np.inf
    if growth >= 1 - 1e-12:
        raise SterlingError(
            "No policy keeps this problem's costs finite, or R is singular. Check that B can steer "
            "each unstable direction of A, or lower the discount."
        )
    each = float(np.trace(P @ problem.noise))
    if each and discount == 1:
        raise SterlingError("With noise, the total cost is infinite. Give a discount below 1.")
    constant = -discount * each / (1 - discount) if each else 0.0
    return RiccatiSolution(
        problem, discount, P, K, constant, np.abs(Q + A.T @ P @ (A - B @ K) - P).max()
    )


def _costly_directions(A: Floats, Q: Floats) -> Floats:
    """An orthonormal basis of the states that Q sees, now or later."""
    from scipy.linalg import orth

    V, size = orth(Q), -1
    while size < V.shape[1] and V.size:
        size, V = V.shape[1], orth(np.hstack([V, A.T @ V / (np.abs(A).max() or 1)]), 1e-12)
    return V
