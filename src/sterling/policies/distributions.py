"""How a function's outputs become a policy: greedily, by softmax, or as a Gaussian.

`score` writes the score function ψ = ∂ log π(A | S) / ∂ outputs, which the function then carries
back to its weights.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.policies.exploration import ActionValues
from sterling.spaces import Parts, Vector

_SQRT_2_PI = math.sqrt(math.tau)
_NO_BOUND = 1e30
"""Gymnasium writes a missing bound as infinity or as the largest float32."""
LOG_STD_RANGE = 4
"""How far a learned log σ may move from its first value. This is ours."""
_LOG_4 = math.log(4)
_FARTHEST_TAIL = 30.0
"""In standard deviations. Not far beyond it, the tail's probability underflows."""


class AvailableActions(NamedTuple):
    """Some actions. Compiled code can return a view of an array only inside a tuple."""

    actions: Integers


@part
class ActionMasks(NamedTuple):
    """Action masks: the actions that were available in each of many states."""

    masks: Flags
    scratch: Integers

    @classmethod
    def of(cls, masks: Flags) -> "ActionMasks":
        return cls(masks, np.zeros(masks.shape[1], INDEX))

    def keep(self, row: int, actions: Integers) -> None:
        """Make these the available actions of a row."""
        for action in range(self.masks.shape[1]):
            self.masks[row, action] = False
        for action in actions:
            self.masks[row, action] = True

    def at(self, row: int) -> AvailableActions:
        """The available actions of a row. They hold until the next call."""
        count = 0
        for action in range(self.masks.shape[1]):
            # An action that is not available is overwritten by the next, which needs no branch.
            self.scratch[count] = action
            count += self.masks[row, action]
        return AvailableActions(self.scratch[:count])


@part
def _as_values(outputs: Floats, actions: Integers) -> ActionValues:
    """Outputs as action values, of no particular state."""
    return ActionValues(0, 0, actions, outputs)


@part
class Argmax(NamedTuple):
    """The greedy policy, which takes the first of the best actions."""

    unused: int

    def greedy(self) -> "Argmax":
        return self

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> int:
        return _as_values(outputs, actions).first_best()

    def probabilities(self, outputs: Floats, actions: Integers, out: Floats) -> None:
        """Write π(· | S) into a row of zeros."""
        out[_as_values(outputs, actions).first_best()] = 1


@part
class Softmax(NamedTuple):
    """π(a | s) ∝ exp(h(s, a)), over the available actions. The outputs are the preferences h."""

    scratch: Floats
    """The probabilities in the latest state."""

    def greedy(self) -> Argmax:
        return Argmax(0)

    def probabilities(self, outputs: Floats, actions: Integers, out: Floats) -> float:
        """Write π(· | S), and return log Σ exp h."""
        largest = _as_values(outputs, actions).best_value()
        total = 0.0
        for action in actions:
            weight = math.exp(outputs[action] - largest)
            out[action] = weight
            total += weight
        for action in actions:
            out[action] /= total
        return largest + math.log(total)

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> int:
        self.probabilities(outputs, actions, self.scratch)
        remaining = rng.random()
        choice = 0
        for action in actions:
            if remaining >= 0 and self.scratch[action] > 0:
                choice = action
                remaining -= self.scratch[action]
        return choice

    def score(self, outputs: Floats, actions: Integers, action: Any, out: Floats) -> float:
        """Write ψ(a) = [a = A] − π(a | S), and return log π(A | S)."""
        log_total = self.probabilities(outputs, actions, self.scratch)
        for column in range(len(out)):
            out[column] = 0
        for other in actions:
            indicator = 1.0 if other == action else 0.0
            out[other] = indicator - self.scratch[other]
        return outputs[action] - log_total

    def add_entropy_gradient(
        self, outputs: Floats, actions: Integers, weight: float, out: Floats
    ) -> None:
        """Add weight · ∂H / ∂h(a), which is π(a) (Σ π h − h(a)). Call `score` first."""
        mean = 0.0
        for action in actions:
            mean += self.scratch[action] * outputs[action]
        for action in actions:
            out[action] += weight * self.scratch[action] * (mean - outputs[action])

    def scale_by_variance(self, outputs: Floats, score: Floats) -> None:
        """Only a Gaussian needs this."""


@part
class SoftmaxByPart(NamedTuple):
    """π(a | s) = Π_i π_i(a_i | s), with a softmax for each part of the action.

    There is an output for each option of `Parts`, and `actions` lists the available options.
    """

    offsets: Integers
    """Where each part's options begin, and the last one's end."""
    low: Floats
    """The value of each part's first option."""
    is_greedy: bool
    scratch: Floats
    """The probabilities of the options in the latest state, and then the latest action."""

    @classmethod
    def over(cls, actions: Parts) -> "SoftmaxByPart":
        low, _ = actions.bounds()
        scratch = np.zeros(actions.options + actions.size)
        return cls(frozen(actions.offsets, np.int64), frozen(low), False, scratch)

    def greedy(self) -> "SoftmaxByPart":
        return self._replace(is_greedy=True)

    def end_of_part(self, i: int, actions: Integers, first: int) -> int:
        """Where the options of part i end in `actions`, if they begin at `first`."""
        stop = first
        while stop < len(actions) and actions[stop] < self.offsets[i + 1]:
            stop += 1
        return stop

    def probabilities(self, outputs: Floats, actions: Integers, out: Floats) -> None:
        """Write the probability of each option into a row of zeros."""
        stop = 0
        for i in range(len(self.low)):
            first, stop = stop, self.end_of_part(i, actions, stop)
            if self.is_greedy:
                Argmax(0).probabilities(outputs, actions[first:stop], out)
            else:
                Softmax(self.scratch).probabilities(outputs, actions[first:stop], out)

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> tuple[Floats]:
        action = self.scratch[len(outputs) :]
        stop = 0
        for i in range(len(self.low)):
            first, stop = stop, self.end_of_part(i, actions, stop)
            if self.is_greedy:
                option = int(Argmax(0).draw(outputs, actions[first:stop], rng))
            else:
                option = int(Softmax(self.scratch).draw(outputs, actions[first:stop], rng))
            action[i] = self.low[i] + (option - self.offsets[i])
        return (action,)

    def score(self, outputs: Floats, actions: Integers, action: Any, out: Floats) -> float:
        """Write each part's ψ, and return log π(A | S) = Σ_i log π_i(A_i | S)."""
        for column in range(len(out)):
            out[column] = 0
        log_probability = 0.0
        stop = 0
        for i in range(len(self.low)):
            first, stop = stop, self.end_of_part(i, actions, stop)
            options = actions[first:stop]
            log_total = Softmax(self.scratch).probabilities(outputs, options, self.scratch)
            for option in options:
                out[option] = -self.scratch[option]
            taken = self.offsets[i] + int(action[0][i] - self.low[i])
            out[taken] += 1
            log_probability += outputs[taken] - log_total
        return log_probability

    def add_entropy_gradient(
        self, outputs: Floats, actions: Integers, weight: float, out: Floats
    ) -> None:
        """Add weight · ∇H, where H is the sum of the parts' entropies. Call `score` first."""
        stop = 0
        for i in range(len(self.low)):
            first, stop = stop, self.end_of_part(i, actions, stop)
            Softmax(self.scratch).add_entropy_gradient(outputs, actions[first:stop], weight, out)

    def scale_by_variance(self, outputs: Floats, score: Floats) -> None:
        """Only a Gaussian needs this."""


@part
class Gaussian(NamedTuple):
    """A = center + radius · N(μ, σ²), clipped to the bounds.

    The outputs are μ and then, if σ is learned, u. σ is std · exp(4 tanh(u / 4)), which can neither
    vanish nor overflow. An action on a bound has the probability of the whole tail (Fujita and
    Maeda 2018), so that clipping does not bias the gradient.
    """

    low: Floats
    high: Floats
    center: Floats
    radius: Floats
    std: float
    scratch: Floats
    """The latest action."""

    @classmethod
    def over(cls, actions: Vector, std: float) -> "Gaussian":
        from gymnasium.spaces import Box

        if not (isinstance(actions.space, Box) and actions.space.low.dtype.kind == "f"):
            raise SterlingError(
                f"Actions must be finite, or a Box of floats, not {actions}. Wrap the env."
            )
        low, high = actions.bounds()
        bounded = (np.maximum(np.abs(low), np.abs(high)) < _NO_BOUND) & (high > low)
        lower = np.where(bounded, low, -1.0)
        upper = np.where(bounded, high, 1.0)
        return cls(
            low=frozen(low),
            high=frozen(high),
            center=frozen((upper + lower) / 2),
            radius=frozen((upper - lower) / 2),
            std=float(std),
            scratch=np.zeros(len(low)),
        )

    def greedy(self) -> "Gaussian":
        return self._replace(std=0.0)

    def squashed(self, outputs: Floats, i: int) -> float:
        """tanh(u / 4) in dimension i, or 0 if σ is not learned."""
        size = len(self.low)
        return math.tanh(outputs[size + i] / LOG_STD_RANGE) if len(outputs) > size else 0.0

    def sigma(self, squashed: float) -> float:
        return self.std * math.exp(LOG_STD_RANGE * squashed)

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> tuple[Floats]:
        for i in range(len(self.low)):
            noise = self.sigma(self.squashed(outputs, i)) * rng.standard_normal()
            action = self.center[i] + self.radius[i] * (outputs[i] + noise)
            self.scratch[i] = min(max(action, self.low[i]), self.high[i])
        return (self.scratch,)

    def score(self, outputs: Floats, actions: Integers, action: Any, out: Floats) -> float:
        """Write ψ, and return log π(A | S).

        With z = (A − μ) / σ, and within the bounds, ψ is z / σ for μ and z² − 1 for log σ.
        """
        size = len(self.low)
        log_probability = 0.0
        for i in range(size):
            taken = action[0][i]
            squashed = self.squashed(outputs, i)
            sigma = self.sigma(squashed)
            z = ((taken - self.center[i]) / self.radius[i] - outputs[i]) / sigma
            if self.low[i] < taken < self.high[i]:
                mean_score = z
                log_std_score = z * z - 1
                log_probability -= z * z / 2 + math.log(sigma * _SQRT_2_PI)
            else:
                # It is 1 on the upper bound, -1 on the lower one, and 0 if they are equal.
                side = int(taken >= self.high[i]) - int(taken <= self.low[i])
                distance = min(side * z, _FARTHEST_TAIL)
                tail = math.erfc(distance / math.sqrt(2)) / 2
                mean_score = side * math.exp(-distance * distance / 2) / (_SQRT_2_PI * tail)
                log_std_score = mean_score * z
                log_probability += math.log(tail)
            out[i] = mean_score / sigma
            if len(outputs) > size:
                out[size + i] = log_std_score * (1 - squashed * squashed)
        return log_probability

    def add_entropy_gradient(
        self, outputs: Floats, actions: Integers, weight: float, out: Floats
    ) -> None:
        """Add weight · ∇H for the Gaussian before it is clipped, for which ∂H / ∂ log σ = 1."""
        size = len(self.low)
        for i in range(len(outputs) - size):
            out[size + i] += weight * (1 - self.squashed(outputs, i) ** 2)

    def scale_by_variance(self, outputs: Floats, score: Floats) -> None:
        """Step in proportion to σ² (Williams 1992), or μ would leap once σ has become small."""
        for i in range(len(self.low)):
            score[i] *= min(self.sigma(self.squashed(outputs, i)), 1.0) ** 2
        for i in range(len(self.low), len(score)):
            score[i] /= LOG_STD_RANGE


@part
class SquashedGaussian(NamedTuple):
    """A = center + radius · tanh(μ + σ ε), where ε is standard normal (Haarnoja et al. 2018).

    The outputs are μ and then u, and σ is std · exp(4 u / (4 + |u|)), which can neither vanish nor
    overflow. A deterministic policy has a `std` of 0, and needs no u.
    """

    low: Floats
    high: Floats
    std: float
    scratch: Floats
    """The latest action."""

    @classmethod
    def over(cls, actions: Vector, std: float) -> "SquashedGaussian":
        low, high = Gaussian.over(actions, std)[:2]
        if np.abs([low, high]).max() >= _NO_BOUND:
            raise SterlingError(
                f"This agent needs actions with both bounds, and {actions} lacks some. Give the "
                "action space bounds, or use PPO."
            )
        return cls(low, high, float(std), np.zeros(len(low)))

    def greedy(self) -> "SquashedGaussian":
        return self._replace(std=0.0)

    def log_sigma(self, outputs: Floats, i: int) -> tuple[float, float]:
        """log(σ / std) in dimension i, and its derivative with respect to u."""
        u = outputs[len(self.low) + i]
        shrinking = LOG_STD_RANGE / (LOG_STD_RANGE + abs(u))
        return u * shrinking, shrinking**2

    def sigma(self, outputs: Floats, i: int) -> float:
        return self.std * math.exp(self.log_sigma(outputs, i)[0]) if self.std else 0.0

    def set_action(self, i: int, squashed: float) -> None:
        """Write dimension i of the latest action, from a number that is clipped to -1..1."""
        action = (self.low[i] + self.high[i] + squashed * (self.high[i] - self.low[i])) / 2
        self.scratch[i] = min(max(action, self.low[i]), self.high[i])

    def draw(self, outputs: Floats, actions: Integers, rng: Generator) -> tuple[Floats]:
        for i in range(len(self.low)):
            noise = self.sigma(outputs, i) * rng.standard_normal()
            self.set_action(i, math.tanh(outputs[i] + noise))
        return (self.scratch,)


@part
def tanh_and_log_slope(x: float) -> tuple[float, float]:
    """tanh x, and log(1 − tanh² x) in a form that stays finite."""
    decayed = math.exp(-2 * abs(x))
    tanh = math.copysign((1 - decayed) / (1 + decayed), x)
    return tanh, _LOG_4 - 2 * (abs(x) + math.log(1 + decayed))


Distribution: TypeAlias = Softmax | SoftmaxByPart | Gaussian
"""Those that have a score function."""
ActorDistribution: TypeAlias = Distribution | SquashedGaussian
