"""The names under which the task and the neural model import from `batched_network`."""

from sterling.functions.networks.batched_network import (
    BatchedNetwork as Batch,
    Shallow,
    plain_weights,
)

__all__ = ["Batch", "Shallow", "plain_weights"]
