"""Copying a function that is being learned, so that it can be used while learning goes on."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from sterling.arrays import Floats
from sterling.compiled import Callbacks
from sterling.functions.encoding import OneHot
from sterling.functions.networks.batched_network import (
    BatchedNetwork,
    LinearArchitecture,
    plain_weights,
)
from sterling.functions.networks.values import NetworkValues
from sterling.functions.snapshots import LinearSnapshot, NetworkSnapshot, Snapshot
from sterling.functions.values import Offline, Values
from sterling.training.function_factory import BatchWeights


class SomeOutputs(NamedTuple):
    """One head of a network: some of its columns, times a factor."""

    network: BatchedNetwork
    columns: slice
    factor: float = 1.0


LearnedFunction: TypeAlias = (
    Values | NetworkValues | Offline | BatchedNetwork | SomeOutputs | Floats
)
"""A function that a task made, or a table of values: (S, A) for actions, or (S,) for states."""


def take_snapshot(
    function: LearnedFunction, batches: Sequence[BatchWeights], callbacks: Callbacks
) -> Snapshot:
    """The function as it is now. `batches` are those of the factory that made it."""
    if isinstance(function, Offline):
        function = function.values
    if isinstance(function, NetworkValues):
        function = function.network

    if isinstance(function, Values):
        return LinearSnapshot(function.features, function.weights, callbacks)
    if isinstance(function, BatchedNetwork):
        function = SomeOutputs(function, slice(None))
    if isinstance(function, SomeOutputs):
        architecture = batches[function.network.place].architecture
        body, head = plain_weights(function.network)
        head = function.factor * head[:, function.columns]
        weights = np.concatenate([body, head.ravel()], dtype=np.float32)
        head_shape = len(head), head.shape[1]
        if isinstance(architecture, LinearArchitecture):
            return LinearSnapshot(architecture.features, weights.reshape(head_shape), callbacks)
        return NetworkSnapshot(architecture, weights, head_shape)
    table = np.reshape(function, (len(function), -1))
    return LinearSnapshot(OneHot(len(table)), table, callbacks)
