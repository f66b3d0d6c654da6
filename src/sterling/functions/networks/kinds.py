"""The networks that `function=` takes."""

import sys
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, frozen
from sterling.compiled import Callbacks
from sterling.errors import SterlingError
from sterling.functions.features import bounds_from
from sterling.functions.networks.inputs import Inputs, OneHots, Scaled
from sterling.functions.networks.optimizers import OPTIMIZERS, Optimizer
from sterling.functions.networks.perceptron import ACTIVATIONS, Perceptron
from sterling.spaces import Labels, Space

_HIDDEN = (64, 64)


class Architecture(Protocol):
    """A function of the states, but for its number of outputs, `width`."""

    def size(self, rows: int, width: int) -> int:
        """About how many numbers it needs, with a batch of so many rows."""

    def initial(self, width: int, gain: float, rng: Generator) -> tuple[Floats, Floats]:
        """The body's weights as a vector, and the last layer's with a column for each output."""

    def engine(
        self, optimizer: Optimizer, rows: int, width: int, callbacks: Callbacks
    ) -> tuple[Any, Floats, Floats]:
        """A part with `cell`, `load`, `forward` and `backward`; its outputs; and its errors."""

    def named(self, weights: Floats, width: int) -> Any:
        """The weights as users get them."""


@dataclass(frozen=True, kw_only=True)
class Neural:
    """`clip` is the longest gradient, or None. `device` is where PyTorch runs a module."""

    optimizer: str = "adam"
    clip: float | None = 10.0
    device: str | None = None

    def __post_init__(self) -> None:
        checks.choice("optimizer", self.optimizer, OPTIMIZERS)
        if self.clip is not None:
            checks.number("clip", self.clip, 0, above=True)
        if not isinstance(self.device, str | None):
            raise SterlingError(f"device must be a name such as 'cuda', not {self.device!r}.")

    def architecture(self, states: Space) -> Architecture:
        raise NotImplementedError


@dataclass(frozen=True, init=False)
class Network(Neural):
    """A multilayer perceptron with hidden layers of the given sizes, or any `torch.nn.Module`.

    `low` and `high` replace the bounds from which observations are scaled to -1..1.
    """

    hidden: tuple[int, ...]
    module: Any
    activation: str
    low: Any
    high: Any

    def __init__(
        self,
        *layers: Any,
        activation: str = "relu",
        optimizer: str = "adam",
        clip: float | None = 10.0,
        device: str | None = None,
        low: Any = None,
        high: Any = None,
        hidden: tuple[int, ...] = _HIDDEN,
        module: Any = None,
    ) -> None:
        torch = sys.modules.get("torch")
        hidden = tuple(checks.sequence("hidden", hidden))
        # A network with a module has hidden=(), which dataclasses.replace hands back.
        unchanged = hidden == _HIDDEN or (module is not None and not hidden)
        if sum([bool(layers), not unchanged, module is not None]) > 1:
            raise SterlingError(
                "Network takes only one of the layers' sizes, hidden= and a module. Leave out the "
                "others."
            )
        if len(layers) == 1 and torch and isinstance(layers[0], torch.nn.Module):
            module, layers = layers[0], ()
        if module is None and device is not None:
            raise SterlingError("device is for a torch.nn.Module. The perceptron runs on the CPU.")
        if not (module is None or (torch and isinstance(module, torch.nn.Module))):
            raise SterlingError(f"module must be a torch.nn.Module, not {module!r:.80}.")
        sizes = (layers or hidden) if module is None else ()
        vars(self).update(
            hidden=tuple(checks.count("The size of a Network's layer", size) for size in sizes),
            module=module,
            activation=checks.choice("activation", activation, ACTIVATIONS),
            low=low,
            high=high,
        )
        super().__init__(optimizer=optimizer, clip=clip, device=device)

    def architecture(self, states: Space) -> Architecture:
        inputs: Inputs
        if isinstance(states, Labels):
            inputs = OneHots.of(states)
        elif self.module is None or self.low is not None or self.high is not None:
            inputs = Scaled.between(*bounds_from(self.low, self.high, *states.bounds()))
        else:
            inputs = _unscaled(states)
        if self.module is None:
            return Perceptron(inputs, self.hidden, self.activation)
        from sterling.functions.networks.modules import Module, device_for

        shape = _shape(states) or (inputs.size(),)
        return Module.of(inputs, shape, self.module, device_for(self.device, self.module), False)


@dataclass(frozen=True, kw_only=True)
class Convolutional(Neural):
    """The usual network for images, by PyTorch. The channels are the shorter of the outer axes,
    unless `channels` says "first" or "last".
    """

    channels: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.channels is not None:
            checks.choice("channels", self.channels, ("first", "last"))

    def architecture(self, states: Space) -> Architecture:
        if not is_image(states):
            raise SterlingError(
                f"Convolutional needs images, a Box of three dimensions, not {states}. For a "
                "single channel, add an axis or stack frames."
            )
        from sterling.functions.networks.modules import Module, convolutional, device_for

        shape, channels = _shape(states), self.channels
        if channels is None and shape[0] == shape[2]:
            raise SterlingError(
                f"In images of shape {shape} the channels could be the first axis or the last. "
                "Give function=Convolutional(channels='first') or 'last'."
            )
        channels = channels or ("first" if shape[0] < shape[2] else "last")
        module = convolutional(shape, channels == "last")
        return Module.of(_unscaled(states), shape, module, device_for(self.device), True)


def _shape(states: Space) -> tuple[int, ...]:
    """Of a Box. Other spaces are flat."""
    space = getattr(states, "space", None)
    return tuple(space.shape) if space is not None and hasattr(space, "low") else ()


def is_image(states: Space) -> bool:
    return len(_shape(states)) == 3


def _unscaled(states: Any) -> Scaled:
    """Observations as they are, but for pixels from 0 to 255, which become 0 to 1."""
    pixels = states.space.dtype == np.uint8 and states.bounds()[1].max() == 255
    return Scaled(frozen(np.zeros(states.size)), frozen(np.ones(states.size) / (1 + 254 * pixels)))
