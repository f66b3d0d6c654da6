"""A function that learns from several states at once, through an optimizer."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sterling.arrays import Array, Floats, Integers, frozen
from sterling.compiled import Callbacks, part
from sterling.compiled.linked import Linked
from sterling.compiled.rows import put
from sterling.functions.encoding import Encoding
from sterling.functions.networks.kinds import Architecture
from sterling.functions.networks.optimizers import Optimizer, ascend
from sterling.policies.schedules import Rate
from sterling.spaces import Space


@part
class Batch(NamedTuple):
    """`load` states into rows, and `forward` gives a row of outputs for each. Then write each
    row's errors, the direction in which its outputs should move, and `learn`.

    A `dueling` function has one more column, V, and its outputs are V + A − mean A.
    """

    engine: Any
    optimizer: Optimizer
    ascent: Linked
    step_size: Rate
    dueling: bool
    unit: Floats
    """Outputs are multiples of this, so that large values need no large weights."""
    place: int
    """In the task's list."""
    scratch_outputs: Floats
    scratch_errors: Floats
    scratch_head: Floats
    """The last layer's weights again."""

    @classmethod
    def of(
        cls,
        architecture: "Architecture | Shallow",
        optimizer: Optimizer,
        head: tuple[int, ...],
        rows: int,
        step_size: Rate,
        callbacks: Callbacks,
    ) -> "Batch":
        engine, outputs, errors = architecture.engine(optimizer, rows, head[1], callbacks)
        last = optimizer.weights[-math.prod(head) :].reshape(head)
        ascent = Linked.to(ascend, optimizer)
        return cls(
            engine, optimizer, ascent, step_size, False, np.ones(1), 0, outputs, errors, last
        )

    def rows(self) -> int:
        return len(self.scratch_outputs)

    def columns(self) -> int:
        return self.scratch_outputs.shape[1] - self.dueling

    def load(self, row: int, state: Any) -> None:
        self.engine.load(row, state)

    def forward(self, rows: int) -> None:
        """It also sets the errors to 0."""
        self.engine.forward(rows)
        outputs, columns, unit, total = self.scratch_outputs, self.columns(), self.unit[0], 0.0
        for row in range(rows):
            shift = outputs[row, columns] - self.mean(outputs[row]) if self.dueling else 0.0
            for column in range(columns):
                outputs[row, column] = unit * (outputs[row, column] + shift)
                self.scratch_errors[row, column] = 0
                total += outputs[row, column]
        if not math.isfinite(total):
            raise FloatingPointError("the outputs have diverged")

    def mean(self, row: Floats) -> float:
        total = 0.0
        for column in range(self.columns()):
            total += row[column]
        return total / self.columns()

    def evaluate(self, states: Array, chosen: Integers) -> None:
        """Load the chosen states, and work out their outputs."""
        for row in range(len(chosen)):
            self.engine.load(row, states[chosen[row]])
        self.forward(len(chosen))

    def output(self, row: int, column: int) -> float:
        return self.scratch_outputs[row, column]

    def push(self, row: int, column: int, error: float) -> None:
        self.scratch_errors[row, column] = error

    def backward(self, rows: int) -> None:
        """Add the mean over the rows of Σ error · ∇output to the gradient."""
        errors, columns, factor = self.scratch_errors, self.columns(), 1 / (rows * self.unit[0])
        for row in range(rows):
            mean = self.mean(errors[row]) if self.dueling else 0.0
            for column in range(columns):
                errors[row, column] = factor * (errors[row, column] - mean)
            if self.dueling:
                errors[row, columns] = factor * mean * columns
        self.engine.backward(rows)

    def step(self) -> None:
        self.ascent.call(self.optimizer, self.step_size.at(0, 0))

    def learn(self, rows: int) -> None:
        self.backward(rows)
        self.step()

    def copy(self, other: "Batch") -> None:
        """w ← the other's w"""
        weights, others = self.optimizer.weights, other.optimizer.weights
        for i in range(len(weights)):
            weights[i] = others[i]
        self.optimizer.updates[1] += 1

    def set_unit(self, unit: float) -> None:
        """Change the unit, and leave the outputs as they are (van Hasselt et al. 2016)."""
        head, ratio = self.scratch_head, self.unit[0] / unit
        self.unit[0] = unit
        for row in range(len(head)):
            for column in range(head.shape[1]):
                head[row, column] *= ratio
        self.optimizer.updates[1] += 1


def plain_weights(batch: Batch) -> Floats:
    """A copy of the weights, for a function with no unit and no dueling that has its outputs."""
    head = batch.scratch_head * batch.unit[0]
    if batch.dueling:
        head = head[:, :-1] - head[:, :-1].mean(axis=1, keepdims=True) + head[:, -1:]
    body = batch.optimizer.weights[: -batch.scratch_head.size]
    return np.concatenate([body, head.ravel()], dtype=np.float32)


@part
class LinearEngine(NamedTuple):
    features: Any
    weights: Floats
    scratch_gradient: Floats
    scratch_states: Array
    scratch_outputs: Floats
    scratch_errors: Floats

    def cell(self, state: Any) -> int:
        return self.features.cell(state)

    def load(self, row: int, state: Any) -> None:
        put(self.scratch_states, row, state)

    def forward(self, rows: int) -> None:
        for row in range(rows):
            x = self.features.of(self.scratch_states[row])
            for column in range(self.weights.shape[1]):
                total = 0.0
                for i in range(x.size()):
                    feature, value = x.item(i)
                    total += self.weights[feature, column] * value
                self.scratch_outputs[row, column] = total

    def backward(self, rows: int) -> None:
        for row in range(rows):
            x = self.features.of(self.scratch_states[row])
            for i in range(x.size()):
                feature, value = x.item(i)
                for column in range(self.weights.shape[1]):
                    self.scratch_gradient[feature, column] += (
                        value * self.scratch_errors[row, column]
                    )


@dataclass(frozen=True, eq=False)
class Shallow:
    """A table or linear features as an architecture: a last layer, and nothing under it."""

    states: Space
    features: Encoding

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[LinearEngine, Floats, Floats]:
        outputs, errors = np.zeros((2, rows, width), np.float32)
        weights, gradient = frozen(optimizer.weights), optimizer.scratch_gradient
        matrices = weights.reshape(-1, width), gradient.reshape(-1, width)
        engine = LinearEngine(self.features, *matrices, self.states.buffer(rows), outputs, errors)
        return engine, outputs, errors
