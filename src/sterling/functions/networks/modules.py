"""A PyTorch module behind the same protocol as the perceptron.

PyTorch only works out outputs and gradients. The weights and the optimizer stay in NumPy arrays,
so that saving, fixed targets and sharing between threads are the same for every network.
"""

import copy
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import Callback, Callbacks, part
from sterling.errors import SterlingError, missing_extra
from sterling.functions.networks.inputs import Inputs
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.perceptron import random_layer

try:
    import torch
except ImportError:
    raise missing_extra(
        "A convolutional network or a module", "PyTorch", "torch", "torch"
    ) from None


@part
class ModuleEngine(NamedTuple):
    inputs: Inputs
    forwards: Callback
    backwards: Callback
    scratch_inputs: Floats
    scratch_rows: Integers

    def cell(self, state: Any) -> int:
        return self.inputs.cell(state)

    def load(self, row: int, state: Any) -> None:
        self.inputs.write(state, self.scratch_inputs[row])

    def forward(self, rows: int) -> None:
        self.scratch_rows[0] = rows
        self.forwards.run()

    def backward(self, rows: int) -> None:
        self.backwards.run()


def _trainable(module: Any) -> dict[str, Any]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


class _Running:
    """A copy of the module on its device, whose parameters follow the optimizer's weights."""

    def __init__(self, plan: "Module", optimizer: Optimizer, rows: int, width: int) -> None:
        self.inputs = np.zeros((rows, plan.inputs.size()), np.float32)
        self.outputs, self.errors = np.zeros((2, rows, width), np.float32)
        self.rows, self._optimizer, self._plan = np.zeros(1, np.int64), optimizer, plan
        self._module = copy.deepcopy(plan.module).to(plan.device, torch.float32).eval()
        # On the CPU this shares the memory, and copying it is no work.
        self._weights, self._version = torch.from_numpy(optimizer.weights).to(plan.device), -1
        self._head = torch.nn.Parameter(torch.empty(plan.fan + 1, width, device=plan.device))
        self._parameters = [*_trainable(self._module).values(), self._head]
        pieces = self._weights.split([tensor.numel() for tensor in self._parameters])
        for tensor, piece in zip(self._parameters, pieces, strict=True):
            tensor.data = piece.view(tensor.shape)

    def forward(self, _: int) -> None:
        if self._version != (version := sum(self._optimizer.updates.tolist())):
            self._version = version
            self._weights.copy_(torch.from_numpy(self._optimizer.weights))
        rows = self.rows[0]
        inputs = torch.from_numpy(self.inputs[:rows]).to(self._plan.device)
        with torch.enable_grad():
            units = self._module(inputs.view(-1, *self._plan.shape)).reshape(rows, -1)
            self._result = torch.addmm(self._head[-1], units, self._head[:-1])
        self.outputs[:rows] = self._result.numpy(force=True)

    def backward(self, _: int) -> None:
        errors = torch.from_numpy(self.errors[: self.rows[0]]).to(self._plan.device)
        slopes = torch.autograd.grad(self._result, self._parameters, errors, materialize_grads=True)
        total = torch.from_numpy(self._optimizer.scratch_gradient)
        total += torch.cat([slope.reshape(-1) for slope in slopes]).cpu()


@dataclass(frozen=True, eq=False)
class Module:
    """A module, followed by a linear layer from its `fan` outputs to those that an agent needs."""

    inputs: Inputs
    shape: tuple[int, ...]
    module: Any
    fan: int
    device: Any
    redrawn: bool
    """Whether each network starts from weights of its own, rather than the module's."""

    @classmethod
    def of(
        cls, inputs: Inputs, shape: tuple[int, ...], module: Any, device: Any, redrawn: bool
    ) -> "Module":
        try:
            module = copy.deepcopy(module).to(device, torch.float32).eval()
        except (AssertionError, RuntimeError) as error:
            raise SterlingError(f"PyTorch cannot use device={device!r}: {error}") from None
        try:
            with torch.no_grad():
                result = module(torch.zeros(2, *shape, device=device))
            fan = result.reshape(2, math.prod(result.shape[1:])).shape[1]
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise SterlingError(
                f"The module must take a batch of shape {('N', *shape)}, and return one tensor "
                f"with a row for each. It failed with: {error}"
            ) from error
        return cls(inputs, shape, module, fan, device, redrawn)

    def size(self, rows: int, width: int) -> int:
        weights = sum(tensor.numel() for tensor in self.module.parameters())
        return 6 * (weights + self.fan * width) + rows * self.inputs.size()

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        body = [tensor.numpy(force=True) for tensor in _trainable(self.module).values()]
        if self.redrawn:
            body = [rng.normal(0, (a.ndim > 1) * np.sqrt(2 / a[0].size), a.shape) for a in body]
        head = random_layer(self.fan, width, gain, rng)
        return np.concatenate([[], *(array.ravel() for array in body)]), head

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[ModuleEngine, Floats, Floats]:
        running, callbacks.survives_fork = _Running(self, optimizer, rows, width), False
        calls = callbacks.add(running.forward), callbacks.add(running.backward)
        engine = ModuleEngine(self.inputs, *calls, running.inputs, running.rows)
        return engine, running.outputs, running.errors

    def named(self, weights: Floats, width: int) -> dict[str, Floats]:
        arrays, start = {}, 0
        for name, tensor in _trainable(self.module).items():
            piece = weights[start : (start := start + tensor.numel())]
            arrays[f"module.{name}"] = piece.reshape(tensor.shape).copy()
        head = weights[start:].reshape(-1, width).copy()
        return arrays | {"head.weight": head[:-1], "head.bias": head[-1]}


def device_for(given: str | None, module: Any = None) -> Any:
    """The given device, or else the module's own, or else a GPU if there is one."""
    if given is None and module is not None:
        return next((tensor.device for tensor in module.parameters()), "cpu")
    return given or ("cuda" if torch.cuda.is_available() else "cpu")


class _ChannelsFirst(torch.nn.Module):
    def forward(self, images: Any) -> Any:
        return images.permute(0, 3, 1, 2)


def convolutional(shape: tuple[int, ...], channels_last: bool) -> Any:
    """The network of Mnih et al. (2015) or, for small images, of Young and Tian (2019)."""
    nn = torch.nn
    channels, *sides = (shape[-1], *shape[:-1]) if channels_last else shape
    large = min(sides) >= 36
    filters = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, min(3, *sides), 1)]
    layers: list[Any] = [_ChannelsFirst()] * channels_last
    with torch.random.fork_rng(devices=[]):
        for count, size, stride in filters:
            layers += [nn.Conv2d(channels, count, size, stride), nn.ReLU()]
            channels, sides = count, [(side - size) // stride + 1 for side in sides]
        fan, width = channels * math.prod(sides), 512 if large else 128
        what = f"A convolutional network for images of shape {shape}"
        checks.fits_in_memory(what, 48 * fan * width, "Shrink the images.")
        dense = nn.Linear(fan, width)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())
