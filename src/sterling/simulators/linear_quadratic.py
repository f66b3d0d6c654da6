"""Linear dynamics with quadratic costs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.probabilities import effective_horizon
from sterling.simulators.dynamics import Simulator
from sterling.spaces import Labels
from sterling.spaces.alignment import axes_of

_AXES = {
    "A": ("states", "states"),
    "B": ("states", "actions"),
    "Q": ("states", "states"),
    "R": ("actions", "actions"),
    "noise": ("states", "states"),
    "start": ("states", "states"),
}
"""What the rows and the columns of each matrix stand for."""

_LONGEST_EPISODE = 200
_WEIGHT_AT_CUTOFF = 1e-3
"""Both are ours. An episode of the simulator ends at whichever comes first."""


@dataclass(frozen=True, eq=False, init=False)
class LinearQuadratic:
    """Linear dynamics x′ = A x + B u + w, with the reward −(xᵀ Q x + uᵀ R u).

    `solve` gives its linear-quadratic regulator (LQR). For Q, R, `noise` and `start`, a number
    stands for that multiple of the identity.

    Frames are matched by their labels. The states are in the order of A's rows, and the actions in
    that of B's columns; where those have no labels, the next frame that has any gives the order.

    Labels that differ between two frames are an error. As a simulator, its episodes are cut off
    once γᵗ is 0.001, or after 200 steps if that comes first.

    Parameters
    ----------
    A : array or frame
        The square matrix that carries the state forward.
    B : array or frame
        The effect of the action, with a row for each number of the state.
    Q, R : float, array or frame
        The costs of the state and of the action. Both are symmetric and positive semidefinite.
    discount : float
        The discount, from 0 to 1.
    noise : float, array or frame
        The covariance of w, which is normal about 0.
    start : float, array or frame
        The covariance of the first state, which is normal about 0.
    name : str
        What summaries call it.

    Examples
    --------
    >>> cart = sl.LinearQuadratic([[1, 0.1], [0, 1]], [0, 0.1], R=0.5)
    >>> cart.B.shape, cart.R.tolist()
    ((2, 1), [[0.5]])
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    discount: float
    noise: Floats
    start: Floats
    name: str
    state_names: Labels | None = field(default=None, init=False)
    """The labels that frames gave to the numbers of a state."""

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike = 1.0,
        R: ArrayLike = 1.0,
        discount: float = 1.0,
        noise: ArrayLike = 0.0,
        start: ArrayLike = 1.0,
        name: str = "a linear-quadratic problem",
    ) -> None:
        given, names = _aligned({"A": A, "B": B, "Q": Q, "R": R, "noise": noise, "start": start})
        A, B = _checked_dynamics(given["A"], given["B"])
        state_size, action_size = B.shape
        vars(self).update(
            A=A,
            B=B,
            Q=_square("Q", given["Q"], state_size),
            R=_square("R", given["R"], action_size),
            noise=_square("noise", given["noise"], state_size),
            start=_square("start", given["start"], state_size),
            discount=checks.discount(discount),
            name=name,
            state_names=names,
        )

    def simulator(self) -> Simulator:
        """The same problem as a compiled simulator, for agents to learn on.

        Returns
        -------
        Simulator
            Its episodes are cut off where the discount leaves 0.1%, or at 200 steps.

        Examples
        --------
        >>> sl.LinearQuadratic(1, 1, discount=0.9).simulator().max_episode_steps
        66
        """
        from gymnasium.spaces import Box

        states, actions = (Box(-np.inf, np.inf, (size,), np.float64) for size in self.B.shape)
        dynamics = _Dynamics(self.A, self.B, self.Q, self.R, _root(self.noise), _root(self.start))
        limit = _LONGEST_EPISODE
        if self.discount < 1:
            limit = min(limit, effective_horizon(self.discount, _WEIGHT_AT_CUTOFF))
        return Simulator(
            dynamics,
            states,
            actions,
            max_episode_steps=limit,
            discount=self.discount,
            name=self.name,
        )


def _checked_dynamics(A: Floats, B: Floats) -> tuple[Floats, Floats]:
    A = np.atleast_2d(A)
    B = np.atleast_1d(B)
    if B.ndim == 1:
        B = B[:, None]
    if A.shape != (len(A), len(A)) or B.ndim != 2 or len(B) != len(A) or not B.size:
        raise SterlingError(
            f"A must be square, and B have as many rows, not {A.shape} and {B.shape}."
        )
    square_bytes = 40 * max(B.shape) ** 2  # A matrix, its copies and its eigenvalues' work.
    checks.fits_in_memory("This problem", square_bytes, "Give B fewer rows or columns.")
    return frozen(A.copy()), frozen(B.copy())


def _aligned(given: dict[str, object]) -> tuple[dict[str, Floats], Labels | None]:
    """Each matrix as an array, with its labelled axes in one order of states and one of actions.

    The states' labels come with them, if there are any.
    """
    orders: dict[str, tuple[str, Labels]] = {}
    matrices = {}
    for name, kinds in _AXES.items():
        matrix = checks.finite(name, given[name])
        axes = axes_of(name, given[name])
        if kinds[0] == kinds[1] and len(axes) == 2 and len(matrix) == len(matrix.T):
            # A file with only a header names the rows of a square matrix too.
            named = [labels for labels in axes if labels and not _are_positions(labels)]
            axes = [labels or next(iter(named), None) for labels in axes]
        for axis, (kind, labels) in enumerate(zip(kinds, axes, strict=False)):
            if labels is not None:
                matrix = matrix.take(_positions(name, kind, labels, orders), axis)
        matrices[name] = matrix
    state_names = orders["states"][1] if "states" in orders else None
    return matrices, state_names


def _are_positions(labels: Labels) -> bool:
    """Whether they are the numbers from 0, in any order."""
    return set(labels) == set(range(len(labels)))


def _positions(
    name: str, kind: str, labels: Labels, orders: dict[str, tuple[str, Labels]]
) -> list[int]:
    """Where each state or action is among the labels. `orders` has each kind's first labels."""
    if _are_positions(labels):
        return [labels.find(position) for position in range(len(labels))]
    first, order = orders.setdefault(kind, (name, labels))
    if set(labels) != set(order):
        raise SterlingError(
            f"{name} labels the {kind} {labels}, and {first} labels them {order}. Use the same "
            "labels, or give arrays, which go by position."
        )
    return [labels.find(label) for label in order]


def _square(name: str, matrix: Floats, size: int) -> Floats:
    if matrix.ndim == 0:
        matrix = matrix * np.eye(size)
    if matrix.shape != (size, size) or not np.allclose(matrix, matrix.T):
        raise SterlingError(f"{name} must be a number, or a symmetric matrix of {size} by {size}.")
    if np.linalg.eigvalsh(matrix).min() < -1e-12 * np.abs(matrix).max():
        raise SterlingError(f"{name} must have no negative eigenvalue.")
    return frozen((matrix + matrix.T) / 2)


def _root(covariance: Floats) -> Floats:
    """A matrix that turns standard normal draws into ones with this covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return frozen(axes * np.sqrt(np.maximum(variances, 0)))


@part
def _quadratic(matrix: Floats, x: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            total += x[i] * matrix[i, j] * x[j]
    return total


@part
def _add_normal(root: Floats, out: Floats, rng: Generator) -> None:
    for j in range(len(out)):
        draw = rng.standard_normal()
        for i in range(len(out)):
            out[i] += root[i, j] * draw


@part
class _Dynamics(NamedTuple):
    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    noise_root: Floats
    start_root: Floats

    def start(self, out: Floats, rng: Generator) -> None:
        for i in range(len(out)):
            out[i] = 0
        _add_normal(self.start_root, out, rng)

    def sample(self, x: Floats, u: Floats, out: Floats, rng: Generator) -> tuple[float, bool]:
        for i in range(len(x)):
            out[i] = 0
            for j in range(len(x)):
                out[i] += self.A[i, j] * x[j]
            for j in range(len(u)):
                out[i] += self.B[i, j] * u[j]
        _add_normal(self.noise_root, out, rng)
        return -_quadratic(self.Q, x) - _quadratic(self.R, u), False
