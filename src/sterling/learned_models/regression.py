"""A model whose outcomes a regression predicts.

The inputs are the state's numbers or features, and the action. The outputs are the change in each
number of the state, then whether the episode ends, and then the reward. For a finite state, the
one-hot next state takes the place of the change.

States and actions are positions where they are finite, and vectors otherwise. The functions that
treat the two differently are given a `buffer` of them, because the compiler knows an argument's
number of dimensions, and drops the branch that does not apply.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.functions.kinds import Basis
from sterling.learned_models.sampled_step import SampledStep
from sterling.policies.distributions import ActionMasks, AvailableActions
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.training.task import Task

MAX_STATES = 1_000

ENDS, REWARD = -2, -1
"""The last two outputs."""

STEPS, NEXT_FIT, LAST_FIT = range(3)
"""The places in `RegressionModel.counts`."""

MEAN, SCALE = range(2)
"""The rows of `TrainingSet.x_units` and `y_units`."""

_FARTHEST = 1e30
"""A sampled state stays within this, so that float32 can hold it however the model diverges."""


class Regression(Protocol):
    """A part that learns to predict a vector of outputs y from a vector of inputs x."""

    @property
    def noise(self) -> Floats:
        """The standard deviation of each output around its mean."""

    def add(self, x: Floats, y: Floats, number: int) -> None:
        """Take in an example. `number` counts those that came before it."""

    def mean(self, x: Floats, out: Floats) -> None:
        """Write the mean outputs as of the last fit."""


class RegressionShape(NamedTuple):
    basis: Basis
    blocks: bool
    """Whether each finite action has a copy of the features, instead of a one-hot input."""
    inputs: int
    outputs: int

    @classmethod
    def of(cls, task: Task, basis: Basis, blocks: bool = False) -> "RegressionShape":
        task.refuse_games("A learned model")
        states, actions = task.states, task.source.actions
        if isinstance(states, Labels) and len(states) > MAX_STATES:
            raise SterlingError(
                f"This model has an output for each state, and takes at most {MAX_STATES:,}, not "
                f"{len(states):,}. Use TableLookup."
            )
        state_size = len(states) if isinstance(states, Labels) else states.size
        action_size = len(actions) if isinstance(actions, Labels) else actions.size
        blocks = blocks and isinstance(actions, Labels)
        inputs = basis.size * action_size if blocks else basis.size + action_size
        return cls(basis, blocks, inputs, state_size + 2)


@part
def _write_action(buffer: Array, action: Any, out: Floats) -> None:
    if buffer.ndim == 1:
        out[action] = 1
    else:
        for i in range(len(out)):
            out[i] = action[i]


@part
def _block_of(buffer: Array, action: Any) -> int:
    if buffer.ndim == 1:
        return action
    return 0


@part
def _write_outputs(buffer: Array, step: Transition, out: Floats) -> None:
    for i in range(len(out) - 2):
        if buffer.ndim == 1:
            out[i] = i == step.next_state and step.discount != 0
        else:
            out[i] = step.next_state[i] - step.state[i]
    out[ENDS] = step.discount == 0
    out[REWARD] = step.reward


@part
def drop_unlikely(y: Floats, cutoff: float) -> float:
    """Zero a finite state's outcomes that are under `cutoff` times the likeliest.

    Returns the sum of the rest. Ending is one of the outcomes.
    """
    largest = 0.0
    for i in range(len(y) - 1):
        largest = max(largest, y[i])
    total = 0.0
    for i in range(len(y) - 1):
        y[i] = y[i] if y[i] > cutoff * largest else 0.0
        total += y[i]
    return total


@part
def _draw_next_state(model: "RegressionModel", buffer: Array, state: Any, rng: Generator) -> bool:
    """Write the next state to the buffer's one row, and return whether the episode ends."""
    y = model.scratch_y
    if buffer.ndim == 1:
        buffer[0] = state
        remaining = rng.random() * drop_unlikely(y, model.cutoff)
        for i in range(len(y) - 2):
            remaining -= y[i]
            if remaining < 0:
                buffer[0] = i
                return False
        return y[ENDS] > 0
    for i in range(len(y) - 2):
        moved = state[i] + y[i] + model.regression.noise[i] * rng.standard_normal()
        buffer[0, i] = min(max(moved, model.low[i], -_FARTHEST), model.high[i], _FARTHEST)
    return rng.random() < y[ENDS]


@part
class RegressionModel(NamedTuple):
    features: Any
    """An `Encoding`. Which one it is decides whether states are positions or vectors."""
    num_features: int
    blocks: bool
    cutoff: float
    """A smaller share of the likeliest outcome's probability is taken for an error of the fit."""
    low: Floats
    high: Floats
    """The bounds of a continuous state. They are empty for a finite one."""
    offered: ActionMasks
    regression: Regression
    refit: Callback
    counts: Integers
    """The steps so far, the step at which the next fit is due, and the step of the last one."""
    scratch_x: Floats
    scratch_y: Floats
    scratch_action: Array
    scratch_next: Array

    def meet(self, state: int | Array, actions: Integers) -> None:
        if len(self.low) == 0:
            self.offered.keep(self.features.cell(state), actions)
        elif len(actions) < self.offered.masks.shape[1]:
            raise SterlingError("A learned model of continuous states cannot tell their masks.")

    def actions(self, state: int | Array) -> AvailableActions:
        return self.offered.at(self.features.cell(state))

    def knows(self, state: int | Array, action: int | Array) -> bool:
        return self.counts[LAST_FIT] > 0

    def encode(self, state: int | Array, action: int | Array) -> None:
        """Write the inputs to `scratch_x`."""
        x = self.scratch_x
        active = self.features.of(state)
        for i in range(len(x)):
            x[i] = 0
        if self.blocks:
            first = self.num_features * _block_of(self.scratch_action, action)
        else:
            first = 0
            _write_action(self.scratch_action, action, x[self.num_features :])
        for i in range(active.size()):
            index, value = active.item(i)
            x[first + index] += value

    def add(self, step: Transition) -> None:
        if step.discount != 0:
            self.meet(step.next_state, step.next_actions)
        self.encode(step.state, step.action)
        _write_outputs(self.scratch_next, step, self.scratch_y)
        self.regression.add(self.scratch_x, self.scratch_y, self.counts[STEPS])
        self.counts[STEPS] += 1

    def update(self, step: Transition) -> None:
        self.add(step)
        if self.counts[STEPS] >= self.counts[NEXT_FIT]:
            self.refit.run()

    def predict(self, state: int | Array, action: int | Array) -> None:
        """Write the mean outputs to `scratch_y`."""
        self.encode(state, action)
        self.regression.mean(self.scratch_x, self.scratch_y)

    def sample(self, state: int | Array, action: int | Array, rng: Generator) -> SampledStep:
        self.predict(state, action)
        reward = self.scratch_y[REWARD] + self.regression.noise[REWARD] * rng.standard_normal()
        ended = _draw_next_state(self, self.scratch_next, state, rng)
        next_state = self.scratch_next[0]
        return SampledStep(reward, next_state, ended, self.actions(next_state).actions)


@part
class TrainingSet(NamedTuple):
    """A ring of the latest inputs and outputs, with the mean and the scale of each column."""

    x: Floats
    y: Floats
    x_units: Floats
    y_units: Floats
    held: Integers
    """The number of rows that are filled, as an array of one."""

    @classmethod
    def of(cls, shape: RegressionShape, size: int) -> "TrainingSet":
        with_copies = 3 * 8 * size * (shape.inputs + shape.outputs)
        checks.fits_in_memory(f"A model of {size:,} steps", with_copies, "Lower max_steps.")
        return cls(
            x=np.zeros((size, shape.inputs)),
            y=np.zeros((size, shape.outputs)),
            x_units=np.zeros((2, shape.inputs)),
            y_units=np.zeros((2, shape.outputs)),
            held=np.zeros(1, np.int64),
        )

    def add(self, x: Floats, y: Floats, number: int) -> None:
        put(self.x, number % len(self.x), x)
        put(self.y, number % len(self.y), y)
        self.held[0] = min(number + 1, len(self.x))

    def standardize(self) -> tuple[Floats, Floats]:
        """Set the units from the rows that are held, and return those rows in the new units."""
        count = self.held[0]
        return _standardize(self.x[:count], self.x_units), _standardize(
            self.y[:count], self.y_units
        )

    def standard_input(self, x: Floats, i: int) -> float:
        scale = self.x_units[SCALE, i]
        return (x[i] - self.x_units[MEAN, i]) / scale if scale else 0.0

    def restore_units(self, y: Floats) -> None:
        """Turn standardized outputs back into the problem's units, in place."""
        for i in range(len(y)):
            y[i] = self.y_units[MEAN, i] + self.y_units[SCALE, i] * y[i]


def _standardize(rows: Floats, units: Floats) -> Floats:
    """A column that never varies gets the scale 0, even where rounding gives it a deviation."""
    units[MEAN] = rows.mean(axis=0)
    units[SCALE] = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 0.0)
    return (rows - units[MEAN]) / np.where(units[SCALE] > 0, units[SCALE], 1)
