"""A function as it is at one moment, which further learning does not change."""

import threading
from functools import cached_property
from typing import Any

import numpy as np

from sterling.arrays import Array, Floats
from sterling.compiled import Callbacks, bind, kernel, parts_of, rebuilt
from sterling.errors import SterlingError
from sterling.functions.encoding import Encoding
from sterling.functions.kinds import CalledCoder
from sterling.functions.networks.batch import Batch
from sterling.functions.networks.kinds import Architecture
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.values import NetworkValues
from sterling.functions.values import Values
from sterling.policies.schedules import rate_of

_ROWS = 64
_STILL = rate_of(0.0, 0, 0, np.zeros(2, np.int64))


@kernel
def _tabulate(function: Any, states: Array, out: Floats) -> None:
    function.tabulate(states, out)


class Snapshot:
    """`function` has one scratch space, so whoever calls it holds the snapshot as a context."""

    def __init__(self, weights: Floats, columns: int, callbacks: Callbacks) -> None:
        self.weights, self.columns, self.callbacks = weights, columns, callbacks
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, kind: object, *_: object) -> None:
        self._lock.release()
        if kind is FloatingPointError:
            raise SterlingError("An observation is too large for the network's float32.") from None
        self.callbacks.__exit__(kind)

    @cached_property
    def function(self) -> Any:
        raise NotImplementedError

    def arrays(self) -> Any:
        """A copy of the weights, as users get them."""
        return self.weights.copy()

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

    @cached_property
    def function(self) -> Values:
        """It has scratch space of its own, since learning may go on in another thread."""
        features = rebuilt(self.features, lambda path, x: x.copy() if ".scratch" in path else x)
        return Values.of(features, self.weights, _STILL)

    def __reduce__(self) -> tuple[Any, ...]:
        if parts_of(self.features, CalledCoder):
            raise SterlingError("A policy whose features are a function cannot be pickled.")
        return LinearSnapshot, (self.features, self.weights, Callbacks())


class NetworkSnapshot(Snapshot):
    def __init__(self, architecture: Architecture, weights: Floats, head: tuple[int, int]) -> None:
        super().__init__(weights, head[1], Callbacks())
        self._architecture, self._head = architecture, head

    @cached_property
    def function(self) -> NetworkValues:
        optimizer = Optimizer.of("sgd", None, self.weights)
        network = Batch.of(self._architecture, optimizer, self._head, _ROWS, _STILL, self.callbacks)
        return NetworkValues(network, np.zeros(self.columns))

    def arrays(self) -> dict[str, Floats]:
        return self._architecture.named(self.weights, self.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """`function` holds addresses, which mean nothing in another process."""
        return NetworkSnapshot, (self._architecture, self.weights, self._head)
