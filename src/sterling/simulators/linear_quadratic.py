"""Linear dynamics with quadratic costs."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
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


@dataclass(frozen=True, eq=False)
class LinearQuadratic:
    """x′ = A x + B u + w, with the reward −(xᵀ Q x + uᵀ R u).

    `noise` and `start` are the covariances of w and of the first x, which are normal about 0. A
    number stands for that multiple of the identity.

    Frames are matched by their labels. The states are in the order of A's rows, and the actions in
    that of B's columns; where those have no labels, the next frame that has any gives the order.
    """

    A: Any
    B: Any
    Q: Any = 1.0
    R: Any = 1.0
    discount: float = 1.0
    noise: Any = 0.0
    start: Any = 1.0
    name: str = "a linear-quadratic problem"
    state_names: Labels | None = field(default=None, init=False)
    """The labels that frames gave to the numbers of a state."""

    def __post_init__(self) -> None:
        given, names = _aligned({name: vars(self)[name] for name in _AXES})
        A, B = np.atleast_2d(given["A"]), np.atleast_1d(given["B"])
        B = B[:, None] if B.ndim == 1 else B
        if A.shape != (len(A), len(A)) or B.ndim != 2 or len(B) != len(A) or not B.size:
            raise SterlingError(
                f"A must be square, and B have as many rows, not {A.shape} and {B.shape}."
            )
        square_bytes = 40 * max(B.shape) ** 2  # A matrix, its copies and its eigenvalues' work.
        checks.fits_in_memory("This problem", square_bytes, "Give B fewer rows or columns.")
        vars(self).update(state_names=names)
        sizes = {"Q": len(A), "R": B.shape[1], "noise": len(A), "start": len(A)}
        squares = {name: _square(name, given[name], size) for name, size in sizes.items()}
        vars(self).update(
            squares, A=frozen(A.copy()), B=frozen(B.copy()), discount=checks.discount(self.discount)
        )

    def simulator(self) -> Simulator:
        """Episodes are cut off where the discount leaves 0.1%, or at 200 steps."""
        from gymnasium.spaces import Box

        states, actions = (Box(-np.inf, np.inf, (size,), np.float64) for size in self.B.shape)
        dynamics = _Dynamics(self.A, self.B, self.Q, self.R, _root(self.noise), _root(self.start))
        faded = math.log(1e-3) / math.log(max(self.discount, 1e-3)) if self.discount < 1 else 200
        return Simulator(
            dynamics, states, actions, None, min(math.ceil(faded), 200), self.discount, self.name
        )


def _aligned(given: dict[str, object]) -> tuple[dict[str, Floats], Labels | None]:
    """Each matrix as an array, with its labelled axes in one order of states and one of actions.

    The states' labels come with them, if there are any.
    """
    orders: dict[str, tuple[str, Labels]] = {}
    matrices = {}
    for name, kinds in _AXES.items():
        matrix, axes = checks.finite(name, given[name]), axes_of(name, given[name])
        if kinds[0] == kinds[1] and len(axes) == 2 and len(matrix) == len(matrix.T):
            # A file with only a header names the rows of a square matrix too.
            named = [labels for labels in axes if labels and not _are_positions(labels)]
            axes = [labels or next(iter(named), None) for labels in axes]
        for axis, (kind, labels) in enumerate(zip(kinds, axes, strict=False)):
            if labels is not None:
                matrix = matrix.take(_positions(name, kind, labels, orders), axis)
        matrices[name] = matrix
    return matrices, orders["states"][1] if "states" in orders else None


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
    matrix = matrix * np.eye(size) if matrix.ndim == 0 else matrix
    if matrix.shape != (size, size) or not np.allclose(matrix, matrix.T):
        raise SterlingError(f"{name} must be a number, or a symmetric matrix of {size} by {size}.")
    if np.linalg.eigvalsh(matrix).min() < -1e-12 * np.abs(matrix).max():
        raise SterlingError(f"{name} must have no negative eigenvalue.")
    return frozen((matrix + matrix.T) / 2)


def _root(covariance: Floats) -> Floats:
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
    noise: Floats
    first: Floats

    def start(self, out: Floats, rng: Generator) -> None:
        for i in range(len(out)):
            out[i] = 0
        _add_normal(self.first, out, rng)

    def sample(self, x: Floats, u: Floats, out: Floats, rng: Generator) -> tuple[float, bool]:
        for i in range(len(x)):
            out[i] = 0
            for j in range(len(x)):
                out[i] += self.A[i, j] * x[j]
            for j in range(len(u)):
                out[i] += self.B[i, j] * u[j]
        _add_normal(self.noise, out, rng)
        return -_quadratic(self.Q, x) - _quadratic(self.R, u), False
