"""A function as it is at one moment, which further learning does not change."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from sterling.arrays import Array, Floats, frozen
from sterling.compiled import Callbacks, bind, kernel, parts_of, rebuilt
from sterling.errors import SterlingError
from sterling.functions.coders import CallbackCoder
from sterling.functions.encoding import Encoding, OneHot
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.gru import GRU
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.kinds import Architecture
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.recurrent import Recurrent, RecurrentEngine
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.policies.schedules import rate_of

_BATCH_SIZE = 64
_ZERO_STEP_SIZE = rate_of(0.0, 0, 0, np.zeros(2, np.int64))


@kernel
def _tabulate(function: Values | NetworkValues, states: Array, out: Floats) -> None:
    function.tabulate(states, out)


class Snapshot:
    """A copy of a function's weights, and a compiled `function` of them.

    That has one scratch space, so whoever calls it holds the snapshot's lock, by `with snapshot:`.
    """

    def __init__(self, weights: Floats, columns: int, callbacks: Callbacks) -> None:
        self.weights = weights
        self.columns = columns
        self.callbacks = callbacks
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, kind: object, *_: object) -> None:
        self._lock.release()
        if kind is FloatingPointError:
            raise SterlingError("An observation is too large for the network's float32.") from None
        self.callbacks.__exit__(kind)

    @cached_property
    def function(self) -> Values | NetworkValues:
        return self.new_function(self.callbacks)

    def new_function(self, callbacks: Callbacks) -> Values | NetworkValues:
        """Another `function`, with its own scratch space. `callbacks` gets its calls to Python."""
        raise NotImplementedError

    @property
    def is_table(self) -> bool:
        return False

    @property
    def memory_size(self) -> int:
        """The number of its recurrent units."""
        return 0

    def arrays(self) -> Any:
        """A copy of the weights as users get them: an array or, for a network, a dict of arrays."""
        return self.weights.copy()

    def state(self) -> dict[str, Array]:
        """All that differs between two snapshots of one function."""
        return {"weights": self.weights}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take the `state` of another snapshot of the same function, before this one is used."""
        self.weights[...] = state["weights"]

    def table(self, states: Array) -> Floats:
        """The value of every column in each of the states."""
        out = np.empty((len(states), self.columns))
        with self:
            bind(_tabulate, self.function, states, out)()
        return out


class LinearSnapshot(Snapshot):
    def __init__(self, features: Encoding, weights: Floats, callbacks: Callbacks) -> None:
        super().__init__(np.array(weights, float), weights.shape[1], callbacks)
        self.features = features

    @property
    def is_table(self) -> bool:
        return isinstance(self.features, OneHot)

    def new_function(self, callbacks: Callbacks) -> Values:
        if callbacks is not self.callbacks:
            callbacks.calls += self.callbacks.calls
        # The features need scratch space of their own, since learning may go on in another thread.
        features = rebuilt(self.features, _copy_if_scratch)
        return Values.of(features, self.weights, _ZERO_STEP_SIZE)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        if parts_of(self.features, CallbackCoder):
            raise SterlingError("A policy whose features are a function cannot be pickled.")
        return LinearSnapshot, (self.features, self.weights, Callbacks())


def _copy_if_scratch(path: str, item: object) -> object:
    return item.copy() if ".scratch" in path and isinstance(item, np.ndarray) else item


class NetworkSnapshot(Snapshot):
    """It copies the scaling of the inputs too. `head` is the shape of the last layer's weights."""

    def __init__(self, architecture: Architecture, weights: Floats, head: tuple[int, int]) -> None:
        super().__init__(weights, head[1], Callbacks())
        self._origin = architecture
        self._architecture = architecture
        self._head = head
        self._is_recalling = False
        if isinstance(architecture.inputs, Scaled):
            self._scale_inputs(np.array(architecture.inputs))

    @property
    def architecture(self) -> Architecture:
        return self._architecture

    def _scale_inputs(self, scaling: Floats) -> None:
        center, factor = map(frozen, scaling)
        self._architecture = self._architecture.with_inputs(Scaled(center, factor))

    def state(self) -> dict[str, Array]:
        inputs = self._architecture.inputs
        return super().state() | (
            {"scaling": np.array(inputs)} if isinstance(inputs, Scaled) else {}
        )

    def restore(self, state: Mapping[str, Array]) -> None:
        super().restore(state)
        if "scaling" in state:
            self._scale_inputs(state["scaling"].astype(float))

    def joined(self, other: "NetworkSnapshot") -> "NetworkSnapshot | None":
        """A network with this one's outputs and then the other's, if they share all else."""
        body, head = self._body_and_head()
        other_body, other_head = other._body_and_head()
        if self._origin is not other._origin or not np.array_equal(body, other_body):
            return None
        if not np.array_equal(self.state().get("scaling", 0), other.state().get("scaling", 0)):
            return None
        heads = np.hstack([head, other_head])
        shape = len(heads), heads.shape[1]
        return NetworkSnapshot(self._architecture, np.concatenate([body, heads.ravel()]), shape)

    def _body_and_head(self) -> tuple[Floats, Floats]:
        size = math.prod(self._head)
        return self.weights[:-size], self.weights[-size:].reshape(self._head)

    def new_function(self, callbacks: Callbacks) -> NetworkValues:
        optimizer = Optimizer.of("sgd", None, self.weights)
        network = BatchedNetwork.of(
            self._architecture, optimizer, self._head, _BATCH_SIZE, _ZERO_STEP_SIZE, callbacks
        )
        return NetworkValues(network, np.zeros(self.columns))

    @property
    def memory_size(self) -> int:
        return self._architecture.units if isinstance(self._architecture, Recurrent) else 0

    @property
    def gru(self) -> GRU:
        """The recurrent layer of `function`, which must have one."""
        assert isinstance(self.function, NetworkValues)
        engine = self.function.network.engine
        assert isinstance(engine, RecurrentEngine)
        return engine.gru

    @contextmanager
    def recalling(self, memory: Floats) -> Iterator[None]:
        """Hold the lock, and start the rows of the next forward pass from these agent states."""
        with self:
            self.gru.scratch_before[: len(memory)] = memory
            self._is_recalling = True
            try:
                yield
            finally:
                self._is_recalling = False

    def table(self, states: Array) -> Floats:
        with self:
            if self.memory_size and not self._is_recalling:
                raise SterlingError(
                    "This network has memory, so its outputs depend on the episode so far, and an "
                    "observation alone has none. Use evaluate on the learner's policy."
                )
            return super().table(states)

    def arrays(self) -> dict[str, Array]:
        return self._architecture.named_weights(self.weights, self.columns)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # `function` is left out, because it holds addresses that mean nothing in another process.
        return NetworkSnapshot, (self._architecture, self.weights, self._head)
