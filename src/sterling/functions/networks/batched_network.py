"""A network that learns from a minibatch of states at once, through an optimizer."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers, frozen
from sterling.compiled import Callbacks, part
from sterling.compiled.linked import Linked
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.functions.encoding import Encoding
from sterling.functions.networks.engine import Architecture, Engine
from sterling.functions.networks.memory import Memory, NoMemory
from sterling.functions.networks.optimizers import OTHER_CHANGES, Optimizer, ascend
from sterling.policies.exploration import ActionValues
from sterling.policies.schedules import Rate
from sterling.spaces import Space

_UNIT_TOLERANCE = 2
"""Ours: a unit changes when it is wrong by this factor."""


@part
class Head(NamedTuple):
    """A network's last layer, and the unit of which its outputs are multiples."""

    unit: Floats
    weights: Floats
    updates: Integers
    """Those of the network's optimizer."""

    @classmethod
    def empty(cls) -> "Head":
        return cls(np.ones(1), np.zeros((0, 0), np.float32), np.zeros(2, np.int64))

    def set_unit(self, unit: float) -> None:
        """Change the `unit` but not the outputs, as PopArt does (van Hasselt et al. 2016)."""
        ratio = self.unit[0] / unit
        self.unit[0] = unit
        for row in range(len(self.weights)):
            for column in range(self.weights.shape[1]):
                self.weights[row, column] *= ratio
        self.updates[OTHER_CHANGES] += 1

    def follow(self, unit: float, is_first: bool) -> None:
        """Take this `unit` if it `is_first`, or if the present one is far from it."""
        if is_first or not 1 / _UNIT_TOLERANCE < unit / self.unit[0] < _UNIT_TOLERANCE:
            self.set_unit(unit)


@part
class BatchedNetwork(NamedTuple):
    """A network that learns from a minibatch of states at once, inside a compiled rule.

    An agent's `build` gets one from `task.batch(function, outputs, rows, step_size, 0.0)`. The
    function may be a network, a table or linear features. One update has three steps:

    1. `evaluate` runs the forward pass, which gives a row of outputs for each state.
    2. `set_output_gradient` says in which direction an output should move.
    3. `learn` runs the backward pass, and takes one step of the optimizer.

    Attributes
    ----------
    optimizer
        It holds the `weights`, as one float32 vector.
    step_size
        The schedule of the learning rate.
    dueling : bool
        Whether the last layer has one more column, V, and the outputs are V + A − mean A.
    outputs_per_action : int
        How many neighboring outputs are averaged into an action's value. See `grouped`.
    """

    engine: Engine
    optimizer: Optimizer
    ascent: Linked
    """The optimizer's step."""
    step_size: Rate
    dueling: bool
    outputs_per_action: int
    unit: Floats
    """Outputs are multiples of this, so that large values need no large weights."""
    place: int
    """The network's position among those that its task has made."""
    memory: Memory | NoMemory
    scratch_outputs: Floats
    scratch_output_gradients: Floats
    scratch_action_values: Floats
    scratch_head: Floats
    """A view of the last layer's weights."""

    @classmethod
    def of(
        cls,
        architecture: "Architecture | LinearArchitecture",
        optimizer: Optimizer,
        head: tuple[int, ...],
        rows: int,
        step_size: Rate,
        callbacks: Callbacks,
    ) -> "BatchedNetwork":
        """What `task.batch` calls. `head` is the shape of the last layer's weights."""
        width = head[1]
        engine, outputs, output_gradients = architecture.engine(optimizer, rows, width, callbacks)
        return cls(
            engine=engine,
            optimizer=optimizer,
            ascent=Linked.to(ascend, optimizer),
            step_size=step_size,
            dueling=False,
            outputs_per_action=1,
            unit=np.ones(1),
            place=0,
            memory=NoMemory(0),
            scratch_outputs=outputs,
            scratch_output_gradients=output_gradients,
            scratch_action_values=np.zeros(width),
            scratch_head=optimizer.weights[-math.prod(head) :].reshape(head),
        )

    def grouped(self, outputs_per_action: int) -> "BatchedNetwork":
        """The same network, read as having several outputs for each action, such as quantiles.

        Call it in `build`. An action's value is then the mean of its outputs, in `at`, in
        `best_action`, and in the learner's policy and values.

        Parameters
        ----------
        outputs_per_action : int
            With N of them, action a has the outputs from a · N to a · N + N − 1.

        Returns
        -------
        BatchedNetwork
            It shares this one's weights.
        """
        count = checks.count("outputs_per_action", outputs_per_action)
        if self.width() % count:
            raise SterlingError(
                f"A network with {self.width():,} outputs cannot have {count:,} for each action. "
                f"Give it len(task.actions) * {count} outputs."
            )
        return self._replace(outputs_per_action=count)

    def rows(self) -> int:
        """The most states in one batch."""
        return len(self.scratch_outputs)

    def width(self) -> int:
        """The number of outputs for each state."""
        return self.scratch_outputs.shape[1] - int(self.dueling)

    def columns(self) -> int:
        """The number of values for each state: one for each group of outputs."""
        return self.width() // self.outputs_per_action

    def at(self, state: object, actions: Integers) -> ActionValues:
        """Q(S, ·), for choosing an action. It uses row 0, and holds until the next call.

        Parameters
        ----------
        state
            A state, as a rule's `act` is given it.
        actions : ndarray of int
            The available actions.

        Returns
        -------
        action values
            They have `best_value()` and `best_action(rng)`, and a behavior can `choose` from them.
        """
        self.load(0, state)
        self.forward(1)
        for action in actions:
            self.scratch_action_values[action] = self.total(0, action) / self.outputs_per_action
        return ActionValues(state, self.engine.cell(state), actions, self.scratch_action_values)

    def evaluate(self, states: Array, chosen: Integers) -> None:
        """Run the forward pass on a minibatch, and set all the output gradients to 0.

        Parameters
        ----------
        states : ndarray
            Stored states, such as `ReplayBuffer.states`.
        chosen : ndarray of int
            Row i of the minibatch is `states[chosen[i]]`.
        """
        for row in range(len(chosen)):
            self.engine.load(row, states[chosen[row]])
        self.memory.recall_stretches(chosen)
        self.forward(len(chosen))

    def load(self, row: int, state: object) -> None:
        """Put one `state` in a `row` of the minibatch, for `forward`."""
        self.engine.load(row, state)

    def forward(self, rows: int) -> None:
        """Run the forward pass on the first `rows`, and set their output gradients to 0."""
        self.engine.forward(rows)
        outputs = self.scratch_outputs
        width = self.width()
        unit = self.unit[0]
        total = 0.0
        for row in range(rows):
            shift = outputs[row, width] - _mean(outputs[row], width) if self.dueling else 0.0
            for column in range(width):
                outputs[row, column] = unit * (outputs[row, column] + shift)
                self.scratch_output_gradients[row, column] = 0
                total += outputs[row, column]
        if not math.isfinite(total):
            raise FloatingPointError("the outputs have diverged")

    def output(self, row: int, column: int) -> float:
        """The output in a `row` and a `column` of the latest forward pass."""
        return self.scratch_outputs[row, column]

    def total(self, row: int, action: int) -> float:
        """The sum of the outputs of an `action`, in a `row` of the latest forward pass."""
        total = 0.0
        for i in range(self.outputs_per_action):
            total += float(self.scratch_outputs[row, action * self.outputs_per_action + i])
        return total

    def best_action(self, row: int, actions: Integers) -> int:
        """argmax_a Q(S, a), for one state of the latest forward pass.

        Parameters
        ----------
        row : int
            The state's row.
        actions : ndarray of int
            The actions to choose from.

        Returns
        -------
        int
            The first of the best actions, or 0 if there are no actions.
        """
        best_total = -math.inf
        best = 0
        for action in actions:
            total = self.total(row, action)
            if total > best_total:
                best_total = total
                best = action
        return best

    def set_output_gradient(self, row: int, column: int, gradient: float) -> None:
        """Say in which direction one output of the latest forward pass should move.

        Parameters
        ----------
        row, column : int
            The output.
        gradient : float
            The derivative of the row's objective with respect to that output. The optimizer
            maximizes, so for a loss this is minus the derivative. For half the squared error, it
            is `target - output`.
        """
        self.scratch_output_gradients[row, column] = gradient

    def learn(self, rows: int) -> None:
        """Take one step of the optimizer, up the mean gradient of the first `rows`."""
        self.backward(rows)
        self.step()

    def backward(self, rows: int) -> None:
        """Add the mean gradient of the first `rows` to the optimizer's, without taking a step."""
        gradients = self.scratch_output_gradients
        width = self.width()
        factor = 1 / (rows * self.unit[0])
        for row in range(rows):
            mean = _mean(gradients[row], width) if self.dueling else 0.0
            for column in range(width):
                gradients[row, column] = factor * (gradients[row, column] - mean)
            if self.dueling:
                gradients[row, width] = factor * mean * width
        self.engine.backward(rows)

    def step(self) -> None:
        """Take one step of the optimizer, up the gradient that `backward` has added up."""
        self.step_by(self.step_size.at(0, 0))

    def step_by(self, step_size: float) -> None:
        """Like `step`, but with this `step_size` in place of the schedule's."""
        self.ascent.call(self.optimizer, step_size)

    def copy_from(self, other: "BatchedNetwork") -> None:
        """Take the weights of the `other` network, which has the same shape, as a target does."""
        weights = self.optimizer.weights
        source = other.optimizer.weights
        for i in range(len(weights)):
            weights[i] = source[i]
        self.optimizer.updates[OTHER_CHANGES] += 1

    def move_toward(self, other: "BatchedNetwork", share: float) -> None:
        """Polyak averaging: move the weights a `share` of the way to those of the `other`."""
        weights = self.optimizer.weights
        source = other.optimizer.weights
        rate = np.float32(share)
        for i in range(len(weights)):
            weights[i] += rate * (source[i] - weights[i])
        self.optimizer.updates[OTHER_CHANGES] += 1

    def head(self) -> Head:
        """The last layer, which can change the unit of the outputs."""
        return Head(self.unit, self.scratch_head, self.optimizer.updates)

    def set_unit(self, unit: float) -> None:
        """Change the outputs' `unit` but not their values, as PopArt does (van Hasselt 2016)."""
        self.head().set_unit(unit)


@part
def _mean(row: Floats, width: int) -> float:
    total = 0.0
    for column in range(width):
        total += row[column]
    return total / width


def plain_weights(network: BatchedNetwork) -> tuple[Floats, Floats]:
    """The body and the head of a network with the same values, but no unit, dueling or groups."""
    head = network.scratch_head * network.unit[0]
    if network.dueling:
        advantages, value = head[:, :-1], head[:, -1:]
        head = advantages - advantages.mean(axis=1, keepdims=True) + value
    if network.outputs_per_action > 1:
        head = head.reshape(len(head), -1, network.outputs_per_action).mean(axis=2)
    body = network.optimizer.weights[: -network.scratch_head.size]
    return body, head


@part
class LinearEngine(NamedTuple):
    features: Encoding
    weights: Floats
    scratch_gradient: Floats
    scratch_states: Array
    scratch_outputs: Floats
    scratch_output_gradients: Floats

    def cell(self, state: object) -> int:
        return self.features.cell(state)

    def load(self, row: int, state: object) -> None:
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
                    output_gradient = self.scratch_output_gradients[row, column]
                    self.scratch_gradient[feature, column] += value * output_gradient


@dataclass(frozen=True, eq=False)
class LinearArchitecture:
    """A table or linear features, as a network that has only its last layer."""

    states: Space
    features: Encoding

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[LinearEngine, Floats, Floats]:
        engine = LinearEngine(
            features=self.features,
            weights=frozen(optimizer.weights).reshape(-1, width),
            scratch_gradient=optimizer.scratch_gradient.reshape(-1, width),
            scratch_states=self.states.buffer(rows),
            scratch_outputs=np.zeros((rows, width), np.float32),
            scratch_output_gradients=np.zeros((rows, width), np.float32),
        )
        return engine, engine.scratch_outputs, engine.scratch_output_gradients
