"""A PyTorch module, behind the same interface as the perceptron.

PyTorch only works out outputs and gradients. The weights and the optimizer stay in NumPy arrays,
so that saving, target networks and sharing between threads are the same for every network.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import Callback, Callbacks, part
from sterling.errors import SterlingError, missing_extra
from sterling.functions.networks.images import Image
from sterling.functions.networks.inputs import Inputs
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.perceptron import COPIES_OF_WEIGHTS, random_layer

try:
    import torch
except ImportError:
    raise missing_extra(
        "A convolutional network or a module", "PyTorch", "torch", "torch"
    ) from None

_ATARI_FILTERS = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
"""The number, the size and the stride of each layer's filters (Mnih et al. 2015)."""
_ATARI_UNITS = 512
_LEAST_ATARI_SIDE = 36
"""Those filters leave nothing of a smaller image."""
_MINATAR_FILTERS, _MINATAR_FILTER_SIZE, _MINATAR_UNITS = 16, 3, 128
"""The network of Young and Tian (2019)."""
_DENSE_UNITS, _JOINT_UNITS = 64, 128
"""Ours: the branch for the numbers beside the images, and the layer that joins all branches."""


@part
class ModuleEngine(NamedTuple):
    inputs: Inputs
    forward_pass: Callback
    backward_pass: Callback
    fixed_state: Integers
    """`Module.fixed_state`. It is a field so that a checkpoint saves it, and restores it."""
    scratch_inputs: Floats
    scratch_rows: Integers

    def cell(self, state: object) -> int:
        return self.inputs.cell(state)

    def load(self, row: int, state: object) -> None:
        self.inputs.write(state, self.scratch_inputs[row])

    def forward(self, rows: int) -> None:
        self.scratch_rows[0] = rows
        self.forward_pass.run()

    def backward(self, rows: int) -> None:
        self.backward_pass.run()


@dataclass(frozen=True, eq=False)
class Module:
    """The `Architecture` of a module, followed by a linear layer to the outputs of an agent."""

    inputs: Inputs
    shape: tuple[int, ...]
    """The shape of one input."""
    module: torch.nn.Module
    features: int
    """The number of the module's outputs."""
    device: torch.device | str
    reinitialize: bool
    """Whether each network starts from random weights, rather than from the module's."""
    fixed_state: Integers
    """The bytes of the frozen parameters and the buffers. They replace the module's own."""

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        shape: tuple[int, ...],
        module: torch.nn.Module,
        device: torch.device | str,
        *,
        reinitialize: bool,
    ) -> "Module":
        try:
            module = copy.deepcopy(module).to(device, torch.float32).eval()
        except (AssertionError, RuntimeError) as error:
            raise SterlingError(f"PyTorch cannot use device={device!r}: {error}") from None
        try:
            with torch.no_grad():
                result = module(torch.zeros(2, *shape, device=device))
            features = result.reshape(2, math.prod(result.shape[1:])).shape[1]
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise SterlingError(
                f"The module must take a batch of shape {('N', *shape)}, and return one tensor "
                f"with a row for each. It failed with: {error}"
            ) from error
        content = b"".join(tensor.numpy(force=True).tobytes() for tensor in _fixed(module).values())
        fixed_state = np.frombuffer(content, np.uint8).copy()
        return cls(inputs, shape, module, features, device, reinitialize, fixed_state)

    def with_inputs(self, inputs: Inputs) -> Self:
        return replace(self, inputs=inputs)

    def size(self, rows: int, width: int) -> int:
        weights = sum(tensor.numel() for tensor in self.module.parameters())
        return COPIES_OF_WEIGHTS * (weights + self.features * width) + rows * self.inputs.size()

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        arrays = [tensor.numpy(force=True) for tensor in _trainable(self.module).values()]
        if self.reinitialize:
            arrays = [_he_normal(array.shape, rng) for array in arrays]
        body = np.concatenate([array.ravel() for array in arrays]) if arrays else np.zeros(0)
        return body, random_layer(self.features, width, gain, rng)

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[ModuleEngine, Floats, Floats]:
        runner = _ModuleRunner(self, optimizer, rows, width)
        callbacks.uses_own_threads = True
        engine = ModuleEngine(
            inputs=self.inputs,
            forward_pass=callbacks.add(runner.forward),
            backward_pass=callbacks.add(runner.backward),
            fixed_state=self.fixed_state,
            scratch_inputs=runner.inputs,
            scratch_rows=runner.rows,
        )
        return engine, runner.outputs, runner.output_gradients

    def named_weights(self, weights: Floats, width: int) -> dict[str, Array]:
        arrays = {}
        start = 0
        for name, tensor in _trainable(self.module).items():
            stop = start + tensor.numel()
            arrays[f"module.{name}"] = weights[start:stop].reshape(tensor.shape).copy()
            start = stop
        for name, array in self.fixed_arrays().items():
            arrays[f"module.{name}"] = array
        head = weights[start:].reshape(-1, width).copy()
        return arrays | {"head.weight": head[:-1], "head.bias": head[-1]}

    def fixed_arrays(self) -> dict[str, Array]:
        """A copy of each frozen parameter and buffer, as `fixed_state` has it."""
        arrays = {}
        start = 0
        for name, tensor in _fixed(self.module).items():
            own = tensor.numpy(force=True)
            stop = start + own.nbytes
            arrays[name] = self.fixed_state[start:stop].copy().view(own.dtype).reshape(own.shape)
            start = stop
        return arrays


class _ModuleRunner:
    """A copy of the module on its device, whose parameters follow the optimizer's weights."""

    def __init__(self, architecture: Module, optimizer: Optimizer, rows: int, width: int) -> None:
        self.inputs = np.zeros((rows, architecture.inputs.size()), np.float32)
        self.outputs = np.zeros((rows, width), np.float32)
        self.output_gradients = np.zeros((rows, width), np.float32)
        self.rows = np.zeros(1, np.int64)
        self._architecture = architecture
        self._optimizer = optimizer
        self._device = device = architecture.device
        self._module = copy.deepcopy(architecture.module).to(device, torch.float32).eval()
        _let_recurrent_layers_learn(self._module)
        self._head = torch.nn.Parameter(
            torch.empty(architecture.features + 1, width, device=device)
        )
        self._parameters = [*_trainable(self._module).values(), self._head]
        # On the CPU this shares the optimizer's memory, and copying to it is no work.
        self._weights = torch.from_numpy(optimizer.weights).to(device)
        pieces = self._weights.split([tensor.numel() for tensor in self._parameters])
        for tensor, piece in zip(self._parameters, pieces, strict=True):
            tensor.data = piece.view(tensor.shape)
        self._updates_seen: int | None = None

    def forward(self, _: int) -> None:
        self._synchronize()
        rows = self.rows[0]
        inputs = torch.from_numpy(self.inputs[:rows]).to(self._device)
        with torch.enable_grad():
            features = self._module(inputs.view(-1, *self._architecture.shape)).reshape(rows, -1)
            self._result = torch.addmm(self._head[-1], features, self._head[:-1])
        self.outputs[:rows] = self._result.numpy(force=True)

    def backward(self, _: int) -> None:
        upstream = torch.from_numpy(self.output_gradients[: self.rows[0]]).to(self._device)
        gradients = torch.autograd.grad(
            self._result, self._parameters, upstream, materialize_grads=True
        )
        total = torch.from_numpy(self._optimizer.scratch_gradient)
        total += torch.cat([gradient.reshape(-1) for gradient in gradients]).cpu()

    def _synchronize(self) -> None:
        """Send the device whatever has changed since the last forward pass."""
        if self._updates_seen is None:
            # This waits for the first pass, because a checkpoint is restored after `__init__`.
            tensors = _fixed(self._module)
            for name, array in self._architecture.fixed_arrays().items():
                tensors[name].data = torch.from_numpy(array).to(self._device)
        updates = sum(self._optimizer.updates.tolist())
        if updates != self._updates_seen:
            self._updates_seen = updates
            self._weights.copy_(torch.from_numpy(self._optimizer.weights))


def _let_recurrent_layers_learn(module: torch.nn.Module) -> None:
    """cuDNN has no backward pass for an RNN in `eval` mode. Only dropout differs by mode."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.RNNBase):
            layer.dropout = 0.0
            layer.training = True


def _trainable(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def _fixed(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The frozen parameters and the buffers, but for sparse ones, which NumPy cannot hold."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    trainable = _trainable(module)
    return {
        name: tensor
        for name, tensor in tensors
        if name not in trainable and tensor.layout == torch.strided and not tensor.is_quantized
    }


def _he_normal(shape: tuple[int, ...], rng: Generator) -> Floats:
    """Weights of variance 2 / fan-in (He et al. 2015), or 0 for a bias."""
    std = math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.0
    return rng.normal(0, std, shape)


def device_for(given: str | None, module: "torch.nn.Module | None" = None) -> torch.device | str:
    """The given device, or else the module's own, or else a GPU if there is one."""
    if given is None and module is not None:
        return next((tensor.device for tensor in module.parameters()), "cpu")
    return given or ("cuda" if torch.cuda.is_available() else "cpu")


class ChannelsFirst(torch.nn.Module):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.permute(0, 3, 1, 2)


def convolutional(shape: tuple[int, ...], channels_last: bool) -> torch.nn.Sequential:
    """The network of the Atari papers or, for small images, that of MinAtar."""
    layers: list[torch.nn.Module] = []
    if channels_last:
        *sides, channels = shape
        layers.append(ChannelsFirst())
    else:
        channels, *sides = shape
    if min(sides) >= _LEAST_ATARI_SIDE:
        filters = _ATARI_FILTERS
        units = _ATARI_UNITS
    else:
        filters = [(_MINATAR_FILTERS, min(_MINATAR_FILTER_SIZE, *sides), 1)]
        units = _MINATAR_UNITS
    # Making a layer draws from PyTorch's global generator, which is the user's.
    with torch.random.fork_rng(devices=[]):
        for count, size, stride in filters:
            layers += [torch.nn.Conv2d(channels, count, size, stride), torch.nn.ReLU()]
            channels = count
            sides = [(side - size) // stride + 1 for side in sides]
        fan_in = channels * math.prod(sides)
        what = f"A convolutional network for images of shape {shape}"
        checks.fits_in_memory(what, 8 * COPIES_OF_WEIGHTS * fan_in * units, "Shrink the images.")
        layers += [torch.nn.Flatten(), torch.nn.Linear(fan_in, units), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers)


class Branches(torch.nn.Module):
    """Takes flat observations: a branch for each image, one for the `others`, and a joint layer.

    Without that layer, an output would be a function of the images plus one of the other numbers.
    """

    def __init__(
        self, images: list[Image], branches: list[torch.nn.Sequential], others: Integers
    ) -> None:
        super().__init__()
        self.places = images
        self.others = others.tolist()
        self.images = torch.nn.ModuleList(branches)
        features = sum(
            _width(branch, image) for branch, image in zip(branches, images, strict=True)
        )
        with torch.random.fork_rng(devices=[]):
            if self.others:
                self.dense = torch.nn.Linear(len(others), _DENSE_UNITS)
                features += _DENSE_UNITS
            self.joint = torch.nn.Linear(features, _JOINT_UNITS)

    def forward(self, flat: torch.Tensor) -> torch.Tensor:
        features = [
            branch(flat[:, image.span].reshape(-1, *image.shape))
            for branch, image in zip(self.images, self.places, strict=True)
        ]
        if self.others:
            features.append(self.dense(flat[:, self.others]).relu())
        return torch.relu(self.joint(torch.cat(features, dim=1)))


def _width(branch: torch.nn.Module, image: Image) -> int:
    with torch.no_grad():
        return int(branch(torch.zeros(1, *image.shape)).shape[1])
