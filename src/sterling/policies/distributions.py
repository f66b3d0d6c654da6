"""How a function's outputs become a policy: greedily, by softmax, or as a Gaussian.

`score` writes ψ = ∂ log π(A | S) / ∂ outputs, which the function carries back to its weights.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.policies.exploration import ActionValues
from sterling.spaces import Vector

_ROOT_TAU = math.sqrt(math.tau)


class Listed(NamedTuple):
    actions: Integers


@part
class Offered(NamedTuple):
    """The actions that were available in each of many states."""

    masks: Flags
    scratch: Integers

    @classmethod
    def of(cls, masks: Flags) -> "Offered":
        return cls(masks, np.zeros(masks.shape[1], INDEX))

    def keep(self, row: int, actions: Integers) -> None:
        for action in range(self.masks.shape[1]):
            self.masks[row, action] = False
        for action in actions:
            self.masks[row, action] = True

    def at(self, row: int) -> Listed:
        """It holds until the next call."""
        count = 0
        for action in range(self.masks.shape[1]):
            self.scratch[count] = action
            count += self.masks[row, action]
        return Listed(self.scratch[:count])


@part
class Argmax(NamedTuple):
    """The first of the best actions."""

    unused: int

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> int:
        return ActionValues(0, 0, actions, outputs).first_best()

    def chances(self, outputs: Floats, actions: Integers, out: Floats) -> None:
        out[ActionValues(0, 0, actions, outputs).first_best()] = 1


@part
class Softmax(NamedTuple):
    """π(a | s) ∝ exp(h(s, a)), over the available actions. The outputs are the preferences h."""

    scratch: Floats

    def chances(self, outputs: Floats, actions: Integers, out: Floats) -> float:
        """Write π(· | S), and return log Σ exp h."""
        best, total = ActionValues(0, 0, actions, outputs).best_value(), 0.0
        for action in actions:
            out[action] = weight = math.exp(outputs[action] - best)
            total += weight
        for action in actions:
            out[action] /= total
        return best + math.log(total)

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> int:
        self.chances(outputs, actions, self.scratch)
        left, choice = rng.random(), 0
        for action in actions:
            if left >= 0 and self.scratch[action] > 0:
                choice, left = action, left - self.scratch[action]
        return choice

    def score(self, outputs: Floats, actions: Integers, action: int, out: Floats) -> float:
        """ψ(a) = [a = A] − π(a | S). Returns log π(A | S)."""
        log_total = self.chances(outputs, actions, self.scratch)
        for column in range(len(out)):
            out[column] = 0
        for other in actions:
            out[other] = (other == action) - self.scratch[other]
        return outputs[action] - log_total

    def add_entropy(self, outputs: Floats, actions: Integers, weight: float, out: Floats) -> None:
        """After `score`: ∂H / ∂h(a) = π(a) (Σ π h − h(a))"""
        mean = 0.0
        for action in actions:
            mean += self.scratch[action] * outputs[action]
        for action in actions:
            out[action] += weight * self.scratch[action] * (mean - outputs[action])

    def temper(self, outputs: Floats, score: Floats) -> None:
        pass


@part
class Gaussian(NamedTuple):
    """A = center + radius · N(μ, σ²), clipped to the bounds. The outputs are μ and then, if it is
    learned, u, with σ = std · exp(4 tanh(u / 4)), which can neither vanish nor overflow.

    An action on a bound has the probability of the whole tail (Fujita and Maeda 2018), so that
    clipping does not bias the gradient.
    """

    low: Floats
    high: Floats
    center: Floats
    radius: Floats
    std: float
    scratch: Floats

    @classmethod
    def over(cls, actions: Vector, std: float) -> "Gaussian":
        if not (hasattr(actions.space, "low") and actions.space.dtype.kind == "f"):
            raise SterlingError(
                f"Actions must be finite, or a Box of floats, not {actions}. Wrap the env."
            )
        low, high = actions.bounds()
        bounded = (np.maximum(np.abs(low), np.abs(high)) < 1e30) & (high > low)
        ends = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
        center, radius = frozen((ends[1] + ends[0]) / 2), frozen((ends[1] - ends[0]) / 2)
        return cls(frozen(low), frozen(high), center, radius, float(std), np.zeros(len(low)))

    def bend(self, outputs: Floats, i: int) -> float:
        size = len(self.low)
        return math.tanh(outputs[size + i] / 4) if len(outputs) > size else 0.0

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> Any:
        for i in range(len(self.low)):
            noise = self.std * math.exp(4 * self.bend(outputs, i)) * rng.standard_normal()
            action = self.center[i] + self.radius[i] * (outputs[i] + noise)
            self.scratch[i] = min(max(action, self.low[i]), self.high[i])
        return (self.scratch,)

    def score(self, outputs: Floats, actions: Integers, action: Any, out: Floats) -> float:
        """With z = (A − μ) / σ: ψ is z / σ for μ, and z² − 1 for log σ. Returns log π(A | S)."""
        total, size = 0.0, len(self.low)
        for i in range(size):
            bend, taken = self.bend(outputs, i), action[0][i]
            sigma = self.std * math.exp(4 * bend)
            z = ((taken - self.center[i]) / self.radius[i] - outputs[i]) / sigma
            side = 1.0 * (taken >= self.high[i]) - (taken <= self.low[i])
            if self.low[i] < taken < self.high[i]:
                slope, spread = z, z * z - 1
                total -= z * z / 2 + math.log(sigma * _ROOT_TAU)
            else:
                beyond = min(side * z, 30.0)
                tail = math.erfc(beyond / math.sqrt(2)) / 2
                slope = side * math.exp(-beyond * beyond / 2) / (_ROOT_TAU * tail)
                spread = slope * z
                total += math.log(tail)
            out[i] = slope / sigma
            if len(outputs) > size:
                out[size + i] = spread * (1 - bend * bend)
        return total

    def add_entropy(self, outputs: Floats, actions: Integers, weight: float, out: Floats) -> None:
        """Of the Gaussian before clipping: ∂H / ∂ log σ = 1"""
        for i in range(len(outputs) - len(self.low)):
            out[len(self.low) + i] += weight * (1 - self.bend(outputs, i) ** 2)

    def temper(self, outputs: Floats, score: Floats) -> None:
        """Steps in proportion to σ² (Williams 1992), or μ would leap once σ has become small."""
        for i in range(len(self.low)):
            score[i] *= min(self.std * math.exp(4 * self.bend(outputs, i)), 1.0) ** 2
        for i in range(len(self.low), len(score)):
            score[i] /= 4


Distribution: TypeAlias = Softmax | Gaussian
