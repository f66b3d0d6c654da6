"""The networks that `function=` takes."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Integers, frozen
from sterling.errors import SterlingError
from sterling.functions.features import bounds_from
from sterling.functions.networks import images
from sterling.functions.networks.engine import Architecture as Architecture
from sterling.functions.networks.inputs import Inputs, OneHotInputs, Scaled
from sterling.functions.networks.normalization import FIXED
from sterling.functions.networks.optimizers import OPTIMIZERS
from sterling.functions.networks.perceptron import ACTIVATIONS, Perceptron
from sterling.spaces import Labels, Space, Vector

if TYPE_CHECKING:
    import torch

_AUTOMATIC_CLIP = 10.0
_DEFAULT_HIDDEN = (64, 64)


@dataclass(frozen=True, kw_only=True)
class Neural:
    """The settings that all networks have. `Network` describes them."""

    optimizer: str = "adam"
    clip: float | Literal["auto"] | None = "auto"
    device: str | None = None
    normalize: bool = True
    memory: int | None = None

    def __post_init__(self) -> None:
        checks.choice("optimizer", self.optimizer, OPTIMIZERS)
        if self.clip is not None and not (isinstance(self.clip, str) and self.clip == "auto"):
            checks.number("clip", self.clip, 0, above=True)
        if not isinstance(self.device, str | None):
            raise SterlingError(f"device must be a name such as 'cuda', not {self.device!r}.")
        if not isinstance(self.normalize, bool):
            raise SterlingError(f"normalize must be True or False, not {self.normalize!r}.")
        if self.memory is not None:
            object.__setattr__(self, "memory", checks.count("memory", self.memory))

    def largest_gradient(self, of_single_errors: bool) -> float | None:
        """Clipping a rare large error, but not the common small ones, would move their mean."""
        if isinstance(self.clip, str):
            return None if of_single_errors else _AUTOMATIC_CLIP
        return self.clip

    def architecture(self, states: Space) -> Architecture:
        """The network's design for the observation space `states`."""
        raise NotImplementedError

    def input_groups(self, states: Vector) -> Integers:
        """For each number of `states`, the group with which it is standardized, or `FIXED`."""
        raise NotImplementedError


@dataclass(frozen=True, init=False)
class Network(Neural):
    """A neural network: a compiled multilayer perceptron, or any `torch.nn.Module`.

    Sterling adds the last linear layer, with the outputs that the agent needs.

    Parameters
    ----------
    *layers : int or torch.nn.Module
        The size of each hidden layer, by default 64 and 64, or else one module.
    activation : {"relu", "tanh"}, default "relu"
        The activation of the perceptron's hidden layers.
    optimizer : {"adam", "rmsprop", "sgd"}, default "adam"
        Its learning rate is the agent's `step_size`, and its other constants are PyTorch's.
    clip : float, None or "auto", default "auto"
        A gradient with a larger norm is scaled down to this one. None turns clipping off. "auto" is
        10, or None for values that learn from one step at a time, which clipping would bias.
    device : str, optional
        Where PyTorch runs a module, such as "cuda". By default it is the module's own device. The
        weights and the optimizer stay in main memory, so in each update a GPU is sent the weights
        and returns the gradient.
    normalize : bool, default True
        Whether the network adapts to the units of the problem. The perceptron's inputs are then
        standardized by their running mean and deviation, and values are learned as multiples of
        their typical size. With False, the perceptron scales its inputs from the bounds of the
        observation space to -1..1. A module gets observations as they are in either case.

        A number that has never changed goes in as 0. Nothing is clipped, but a rare large number
        widens its scale, so that none that has been seen is beyond 10. The unit of the values is
        the root mean square of the rewards or, in A2C, A3C and PPO, of the returns. When it
        changes, the last layer is rescaled so that the values stay the same, as in PopArt. The
        statistics are saved with the learner, and a policy keeps those that it was made with.

        With False, only A2C, A3C and PPO rescale their values, and inputs that lack a bound are not
        scaled. A learner that was saved in format 1 goes on in that way.
    memory : int, optional
        The number of gated recurrent units (GRU) between the hidden layers and the last one. They
        carry an agent state through each episode. Only `PPO`, `A2C` and `A3C` take it.

        Gradients flow back to the start of the episode, of the rollout or of PPO's minibatch,
        whichever is nearest. The critic has a memory of its own, unless `critic_function` has none.
        The policy is not a table, so `evaluate` and `keep_best` simulate it even on a model. Games,
        off-policy evaluation on a log and `learner.value` refuse memory.
    low, high : float or sequence of float, optional
        Fixed bounds from which observations are scaled to -1..1, in place of the above. They are
        not clipped. If you give one bound, the other is the space's. Finite states take no bounds.
    hidden : sequence of int, optional
        Another way to give the layers' sizes. `hidden=()` has no hidden layer.
    module : torch.nn.Module, optional
        Another way to give a module. Each network starts from a copy of it. Parameters that do not
        require gradients stay as they are.

        It runs in `eval` mode, except that `RNN`, `GRU` and `LSTM` layers run in training mode
        without dropout, since cuDNN has no other backward pass. A saved learner holds its
        parameters, frozen ones included, and its dense buffers. A file in format 1 has no frozen
        parameters or buffers, so those of the module that is given to `load` are used.

    Notes
    -----
    A finite state is encoded one-hot, and a state of several integers gets a one-hot vector for
    each. There may be at most 100,000 such inputs.

    An agent that learns one step at a time takes one step of the optimizer in each update, by
    default at a rate of 5e-4 that fades. Its `initial_value` is a number, at which the outputs
    start. `DoubleQLearning` reports the first of its two networks.

    In a policy's `weights`, a perceptron's layers are `0.weight`, `0.bias` and so on, and the first
    includes the scaling of observations. A module's parameters and buffers are named `module.` and
    then their own names, and its last layer is `head.weight` and `head.bias`. The outputs are
    action values, a softmax's preferences or a Gaussian's parameters. In a problem with costs, the
    action values are the negatives of the costs.

    With `memory`, let x be the last hidden layer times `memory.input_weight` plus
    `memory.input_bias`. Let u be the agent state h times `memory.weight` plus `memory.bias`. Each
    has three equal parts, as in `torch.nn.GRU`. With r = σ(x₁ + u₁) and z = σ(x₂ + u₂), the next
    state is (1 − z) tanh(x₃ + r u₃) + z h. The outputs are that state times `head.weight` plus
    `head.bias`.

    Examples
    --------
    >>> sl.Network(128, 32, activation="tanh").hidden
    (128, 32)
    """

    hidden: tuple[int, ...]
    module: "torch.nn.Module | None"
    activation: str
    low: ArrayLike | None
    high: ArrayLike | None

    def __init__(
        self,
        *layers: "int | torch.nn.Module",
        activation: str = "relu",
        optimizer: str = "adam",
        clip: float | Literal["auto"] | None = "auto",
        device: str | None = None,
        normalize: bool = True,
        memory: int | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        hidden: Sequence[int] = _DEFAULT_HIDDEN,
        module: "torch.nn.Module | None" = None,
    ) -> None:
        hidden = tuple(checks.sequence("hidden", hidden))
        # A network with a module has hidden=(), which dataclasses.replace hands back.
        gave_hidden = hidden != _DEFAULT_HIDDEN and (module is None or len(hidden) > 0)
        if [bool(layers), gave_hidden, module is not None].count(True) > 1:
            raise SterlingError(
                "Network takes only one of the layers' sizes, hidden= and a module. Leave out the "
                "others."
            )
        if len(layers) == 1 and _is_module(layers[0]):
            module = layers[0]
        if module is None and device is not None:
            raise SterlingError("device is for a torch.nn.Module. The perceptron runs on the CPU.")
        if module is not None and not _is_module(module):
            raise SterlingError(f"module must be a torch.nn.Module, not {module!r:.80}.")
        sizes = (layers or hidden) if module is None else ()
        settings = {
            "hidden": tuple(checks.count("The size of a Network's layer", size) for size in sizes),
            "module": module,
            "activation": checks.choice("activation", activation, ACTIVATIONS),
            "low": low,
            "high": high,
        }
        for name, value in settings.items():
            object.__setattr__(self, name, value)  # The class is frozen.
        super().__init__(
            optimizer=optimizer, clip=clip, device=device, normalize=normalize, memory=memory
        )

    def architecture(self, states: Space) -> Architecture:
        inputs: Inputs
        if isinstance(states, Labels):
            inputs = OneHotInputs.of(states)
        elif self.module is None or self.low is not None or self.high is not None:
            inputs = Scaled.between(*bounds_from(self.low, self.high, *states.bounds()))
        else:
            inputs = _raw_inputs(states)
        if self.module is None:
            return Perceptron(inputs, self.hidden, self.activation)
        from sterling.functions.networks.modules import Module, device_for

        shape = _box_shape(states) or (inputs.size(),)
        device = device_for(self.device, self.module)
        return Module.of(inputs, shape, self.module, device, reinitialize=False)

    def input_groups(self, states: Vector) -> Integers:
        has_bounds = self.low is not None or self.high is not None
        if self.normalize and self.module is None and not has_bounds:
            return np.arange(states.size)
        return np.full(states.size, FIXED)


@dataclass(frozen=True, kw_only=True)
class Convolutional(Neural):
    """The usual convolutional network for images. It needs PyTorch.

    It is the network of the Atari papers (Mnih et al. 2015) or, for images under 36 pixels a side,
    that of MinAtar (Young and Tian 2019).

    In a Dict or a Tuple, each image has such a branch, and the other entries share a dense one.
    One more hidden layer joins the branches.

    Parameters
    ----------
    optimizer : {"adam", "rmsprop", "sgd"}, default "adam"
        Its learning rate is the agent's `step_size`, and its other constants are PyTorch's.
    clip : float, None or "auto", default "auto"
        A gradient with a larger norm is scaled down to this one. None turns clipping off. "auto" is
        10, or None for values that learn from one step at a time, which clipping would bias.
    device : str, optional
        Where PyTorch runs the network. By default it is a GPU if there is one.
    normalize : bool, default True
        Whether the network adapts to the units of the problem, as `Network` does. The pixels are
        then standardized all alike, unless they are bytes or bits, and other numbers one by one.
    memory : int, optional
        The number of gated recurrent units before the last layer, as in `Network`.
    channels : {"first", "last"}, optional
        Which axis of an image holds the channels. By default it is the shorter of the two. If
        they are equal, it must be given, except in a Dict or a Tuple, where it is the last.

    Examples
    --------
    >>> agent = sl.DQN(function=sl.Convolutional(channels="last"))
    """

    channels: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels is not None:
            checks.choice("channels", self.channels, ("first", "last"))

    def architecture(self, states: Space) -> Architecture:
        found = images.images_in(states)
        if not (isinstance(states, Vector) and found):
            raise SterlingError(
                "Convolutional needs images, a Box of three dimensions or a Dict or a Tuple with "
                f"one, not {states}. For a single channel, add an axis or stack frames."
            )
        from sterling.functions.networks.modules import Branches, Module, convolutional, device_for

        branches = [convolutional(image.shape, self._has_channels_last(image)) for image in found]
        module: torch.nn.Module = branches[0]
        if found[0].is_entry:
            module = Branches(found, branches, images.beside(found, states))
        inputs = images.fixed_scaling(found, states)
        shape = _box_shape(states) or (states.size,)
        return Module.of(inputs, shape, module, device_for(self.device), reinitialize=True)

    def input_groups(self, states: Vector) -> Integers:
        if not self.normalize:
            return np.full(states.size, FIXED)
        return images.input_groups(images.images_in(states), states)

    def _has_channels_last(self, image: images.Image) -> bool:
        shape = image.shape
        if self.channels is not None:
            return self.channels == "last"
        if shape[0] == shape[2] and not image.is_entry:
            raise SterlingError(
                f"In images of shape {shape} the channels could be the first axis or the last. "
                "Give function=Convolutional(channels='first') or 'last'."
            )
        return shape[2] <= shape[0]


def _is_module(value: object) -> bool:
    """Whether a value is a PyTorch module. PyTorch is not imported to find out."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def _box_shape(states: Space) -> tuple[int, ...]:
    """The shape of a Box, and () for any other space."""
    if not isinstance(states, Vector):
        return ()
    from gymnasium.spaces import Box

    return states.space.shape if isinstance(states.space, Box) else ()


def _raw_inputs(states: Vector) -> Scaled:
    """Observations as they are, except that pixels from 0 to 255 become 0 to 1."""
    factor = images.pixel_factor(states.space)
    return Scaled(frozen(np.zeros(states.size)), frozen(np.full(states.size, factor)))
