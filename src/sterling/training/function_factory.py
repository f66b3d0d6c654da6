"""Making the value functions, batched functions and rates that an agent's rule holds."""

import math
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import Callbacks
from sterling.errors import SterlingError
from sterling.functions import Convolutional, Linear, Network, Table, Tiles
from sterling.functions.encoding import OneHot
from sterling.functions.kinds import Basis
from sterling.functions.networks.batched_network import BatchedNetwork, Head, LinearArchitecture
from sterling.functions.networks.images import images_in
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.kinds import Architecture, Neural
from sterling.functions.networks.memory import Memory
from sterling.functions.networks.normalization import Normalization, Standardizer
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.recurrent import Recurrent, RecurrentEngine
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.policies.schedules import Rate, Schedule, check_rate, counts_visits, rate_of
from sterling.simulators.source import Source
from sterling.spaces import Labels, Vector
from sterling.spaces.alignment import aligned, is_pandas
from sterling.training.problem_info import finite_actions, table_shape

FunctionKind: TypeAlias = Table | Linear | Neural
"""What users give as `function=`."""

# Ours: the default tile coding has about as many tiles, however many dimensions there are.
_TILINGS = 16
_TILES_PER_TILING = 200
_FEWEST_TILES_PER_DIMENSION = 2
_MOST_TILES_PER_DIMENSION = 10

# Ours: the scale of a network's last layer at first. A policy then starts nearly uniform.
_POLICY_HEAD_SCALE = 0.01
_VALUE_HEAD_SCALE = 0.1

_BYTES_PER_ROW = 50
"""Ours: what a batch needs for each row, beyond its state and its outputs."""


def check_function(name: str, function: object) -> None:
    """Refuse a setting that is neither a kind of function nor None."""
    if not isinstance(function, FunctionKind | None):
        raise SterlingError(
            f"{name} must be Table(), Linear(...) or Network(...), not {function!r:.80}."
        )


class Outputs(Enum):
    """What the outputs of a function are, which decides how they start and what their unit is."""

    PREFERENCES = auto()
    """A distribution makes a policy of them."""
    VALUES = auto()
    """Sums of rewards. A network's unit follows the size of the rewards."""
    RESCALED_VALUES = auto()
    """Sums of rewards, whose unit the rule sets."""
    OTHER = auto()


class BatchWeights(NamedTuple):
    """What the workers of Hogwild training share of one batched function."""

    optimizer: Optimizer
    unit: Floats
    architecture: Architecture | LinearArchitecture


class FunctionFactory:
    """Makes functions over the states of one problem.

    Values are rewards, even where the user's numbers are costs.

    With a `leader`, each batched function shares the weights of the one that the leader made at
    the same place in the order of making.
    """

    def __init__(
        self,
        source: Source,
        clock: Integers,
        rng: Generator,
        callbacks: Callbacks,
        leader: "FunctionFactory | None" = None,
    ) -> None:
        self._source = source
        self._states = source.states
        self._clock = clock
        self._rng = rng
        self._callbacks = callbacks
        self._leader = leader
        self.convolves_entries: bool = leader is None or leader.convolves_entries
        """Whether images within a Dict or a Tuple decide the default network. Not in format 1."""
        self._bases: dict[int, tuple[Linear, Basis]] = {}
        """By the id of each `Linear`, which is held so that no other object can take that id."""
        self.batches: list[BatchWeights] = []
        """One entry for each batched function, at its `place`."""
        self.standardizers: dict[bytes, Standardizer] = {}
        """Networks that scale their inputs alike share one."""
        self._heads: list[Head] = []
        """Those whose unit follows the rewards."""
        self._shared: dict[str, Floats] = {} if leader is None else leader._shared

    def shared(self, name: str, first: Floats) -> Floats:
        """The leader's array of this name, which is `first` if there is none yet."""
        return self._shared.setdefault(name, first)

    def normalization(self) -> Normalization | None:
        """The statistics for all the networks that have been made, or None if there are none."""
        if all(isinstance(batch.architecture, LinearArchitecture) for batch in self.batches):
            return None
        return Normalization.of(list(self.standardizers.values()), self._heads)

    def kind(self, chosen: FunctionKind | None, activation: str | None = None) -> FunctionKind:
        """The user's choice, or else the default for these states."""
        if chosen is not None:
            return chosen
        if activation is None or isinstance(self._states, Labels):
            return self._default_linear
        if any(self.convolves_entries or not image.is_entry for image in images_in(self._states)):
            return Convolutional()
        return Network(activation=activation)

    @cached_property
    def _default_linear(self) -> Table | Linear:
        if not isinstance(self._states, Labels):
            tiles = round(_TILES_PER_TILING ** (1 / self._states.size))
            tiles = min(_MOST_TILES_PER_DIMENSION, max(_FEWEST_TILES_PER_DIMENSION, tiles))
            return Linear(Tiles(_TILINGS, tiles))
        model = self._source.model
        if model is not None and model.features is not None:
            return Linear(model.features)
        return Table()

    def basis(self, function: FunctionKind | None) -> Basis:
        """The features of a table or a linear function. Those of a `Linear` are listed once."""
        function = self.kind(function)
        if isinstance(function, Neural):
            raise SterlingError("This method is for a table or linear features, not a network.")
        if isinstance(function, Table):
            return function.basis(self._states, self._callbacks)
        if id(function) not in self._bases:
            self._bases[id(function)] = function, function.basis(self._states, self._callbacks)
        _, basis = self._bases[id(function)]
        return basis

    def rate(self, schedule: Schedule, columns: int | None = None) -> Rate:
        """A schedule as a part. Visits are counted for each state and each of the `columns`."""
        check_rate("A rate", schedule, math.inf)
        if not counts_visits(schedule):
            return rate_of(schedule, 0, 0, self._clock)
        if not isinstance(self._states, Labels):
            raise SterlingError(
                f"{schedule} counts visits to states, which needs a finite observation space. "
                "Count per='step' or per='episode'."
            )
        rows, columns = table_shape(len(self._states), columns or len(finite_actions(self._source)))
        return rate_of(schedule, rows, columns, self._clock)

    def values(
        self,
        function: FunctionKind | None,
        columns: int,
        step_size: Schedule,
        initial: ArrayLike,
        outputs: Outputs = Outputs.VALUES,
    ) -> Values | NetworkValues:
        """A function with so many outputs, which learns from one state at a time."""
        if isinstance(function, Neural):
            network = self.batch(function, columns, 1, step_size, initial, outputs)
            return NetworkValues(network, np.zeros(columns))
        basis = self.basis(function)
        weights = self._linear_weights(basis, columns, initial, outputs)
        return Values.of(basis.encoding, weights, self.rate(step_size, columns))

    def batch(
        self,
        function: FunctionKind,
        columns: int,
        rows: int,
        step_size: Schedule,
        initial: ArrayLike,
        outputs: Outputs,
        *,
        dueling: bool = False,
        linear_optimizer: str = "sgd",
        architecture: Architecture | None = None,
        rollout: int | None = None,
    ) -> BatchedNetwork:
        """A function with so many outputs, which learns from up to `rows` states at once.

        An `architecture` takes the place of a network's own. A network with memory needs the
        length of the `rollout` through which its agent states are kept.
        """
        check_rate("step_size", step_size, math.inf, timed=True)
        row_bytes = self._states.buffer(1).nbytes + 8 * columns + _BYTES_PER_ROW
        checks.fits_in_memory(f"A batch of {rows:,} states", rows * row_bytes, "Make it smaller.")

        design: Architecture | LinearArchitecture
        if isinstance(function, Neural):
            design = architecture or self.architecture(function)
            if function.memory:
                self._check_carries_memory(function.memory, rollout)
                design = Recurrent(design, function.memory)
            width = columns + 1 if dueling else columns
            size = 8 * design.size(rows, width)
            checks.fits_in_memory("This network", size, "Make it or its batches smaller.")
            body, head = design.initial(width, _head_scale(function, outputs), self._rng)
            if np.ndim(initial):
                raise SterlingError("With a network, the initial value must be one number.")
            head[-1] = np.multiply(initial, self._sign(outputs))
            weights = np.concatenate([body, head.ravel()])
            clip = function.largest_gradient(rows == 1 and outputs is Outputs.VALUES)
            optimizer = Optimizer.of(function.optimizer, clip, weights)
        else:
            basis = self.basis(function)
            design = LinearArchitecture(self._states, basis.encoding)
            head = self._linear_weights(basis, columns, initial, outputs)
            if dueling:
                head = np.column_stack([head, head.mean(axis=1)])
            optimizer = Optimizer.of(linear_optimizer, None, head.flatten())

        place = len(self.batches)
        if self._leader is None:
            shared = BatchWeights(optimizer, np.ones(1), design)
        else:
            shared = self._leader.batches[place]
            optimizer = shared.optimizer._replace(scratch_gradient=optimizer.scratch_gradient)
            if isinstance(function, Neural):  # It has the scaling, and a module's frozen state.
                design = shared.architecture
        self.batches.append(shared)
        rate = self.rate(step_size)
        batch = BatchedNetwork.of(design, optimizer, head.shape, rows, rate, self._callbacks)
        batch = batch._replace(dueling=dueling, unit=shared.unit, place=place)
        if rollout and isinstance(batch.engine, RecurrentEngine):
            batch = batch._replace(memory=Memory.of(batch.engine.gru, rollout, self._source.rows))
        normalizes = isinstance(function, Neural) and function.normalize
        if normalizes and outputs is Outputs.VALUES and self._leader is None:
            self._heads.append(batch.head())
        return batch

    def another_engine(self, network: BatchedNetwork, rows: int) -> BatchedNetwork:
        """The same network and weights, with room for `rows` states in another thread."""
        design = self.batches[network.place].architecture
        head = network.scratch_head.shape
        other = BatchedNetwork.of(
            design, network.optimizer, head, rows, network.step_size, self._callbacks
        )
        return other._replace(dueling=network.dueling, unit=network.unit, place=network.place)

    def architecture(self, function: Neural) -> Architecture:
        """A network's design on these states, with inputs that follow the run's statistics."""
        architecture = function.architecture(self._states)
        fixed = architecture.inputs
        if not (isinstance(fixed, Scaled) and isinstance(self._states, Vector)):
            return architecture
        groups = function.input_groups(self._states)
        key = np.array([groups, *fixed]).tobytes()
        standardizer = self.standardizers.setdefault(key, Standardizer.of(fixed, groups))
        return architecture.with_inputs(standardizer.scaled())

    def _check_carries_memory(self, units: int, rollout: int | None) -> None:
        if rollout is None:
            raise SterlingError(
                f"The network has memory={units}, and only PPO, A2C and A3C carry an agent state "
                "through an episode. Use one of those, or leave it out and stack observations."
            )
        if self._source.is_game:
            raise SterlingError(
                f"The network has memory={units}, which both players of {self._source.name} would "
                "share in self-play. Leave it out."
            )

    def _sign(self, outputs: Outputs) -> float:
        """Rules always maximize, so an initial value that is a cost changes its sign."""
        return 1.0 if outputs is Outputs.PREFERENCES else self._source.sign

    def _linear_weights(
        self, basis: Basis, columns: int, initial: ArrayLike, outputs: Outputs
    ) -> Floats:
        """The first weights, from one value for every state or from an array of weights."""
        name = "initial_preference" if outputs is Outputs.PREFERENCES else "initial_value"
        shape = table_shape(basis.size, columns)
        start = self._as_array(name, initial, basis, columns)
        if start.shape not in [(), shape[:1], shape]:
            raise SterlingError(
                f"{name} has shape {start.shape}. It must be a number, or weights of shape "
                f"{shape[:1]} or {shape}."
            )
        if start.ndim == 0 and start != 0:
            if basis.constant is None:
                raise SterlingError(
                    f"These features cannot give all states the same value. Give {name} as an "
                    f"array of {basis.size:,} weights."
                )
            start = start * basis.constant
        if start.ndim == 1:
            start = start[:, None]
        weights = np.zeros(shape)
        if start.any():  # Memory that is never written to costs nothing.
            weights += self._sign(outputs) * start
        return weights

    def _as_array(self, name: str, initial: ArrayLike, basis: Basis, columns: int) -> Floats:
        """Only the weights of a table have the states' labels for a pandas object to match."""
        if not is_pandas(initial):
            return checks.floats(name, initial)
        actions = self._source.actions
        column_labels = actions if columns > 1 and isinstance(actions, Labels) else None
        if isinstance(basis.encoding, OneHot) and isinstance(self._states, Labels):
            return aligned(name, initial, self._states, column_labels)
        return aligned(name, initial, Labels(range(basis.size)), column_labels)


def _head_scale(function: Neural, outputs: Outputs) -> float:
    """Random first values would be in a unit that the problem may not have, so there are none."""
    if outputs is Outputs.PREFERENCES:
        return _POLICY_HEAD_SCALE
    return 0.0 if function.normalize and outputs is not Outputs.OTHER else _VALUE_HEAD_SCALE
