"""Running statistics that make a network indifferent to the units of observations and rewards.

The constants are ours.
"""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers, frozen
from sterling.compiled import kernel, part
from sterling.functions.networks.batched_network import Head
from sterling.functions.networks.inputs import Scaled
from sterling.functions.running_rms import RunningRMS

FIXED = -1
"""In place of a group, for an input that keeps a fixed scaling."""

_MOST_UNITS = 10.0
"""Nothing that has been seen is larger than so many units, however rare it is."""
_REWARD_WINDOW = 100_000

_COUNT, _MEAN, _SQUARES, _LOWEST, _HIGHEST = range(5)
_CENTER, _FACTOR = range(2)


@part
class Standardizer(NamedTuple):
    """Keeps a network's inputs at mean 0 and standard deviation 1, over all that it has seen.

    An input that has never changed is 0. The inputs of a group, such as the pixels of an image,
    share their statistics.
    """

    inputs: Integers
    groups: Integers
    """That of each of the `inputs`."""
    statistics: Floats
    """A row for each group."""
    scaling: Floats
    """The center and the factor of every input, whether or not it is among `inputs`."""
    fixed_scaling: Floats
    """What `scaling` would be with no statistics."""

    @classmethod
    def of(cls, fixed: Scaled, groups: Integers) -> "Standardizer":
        """`groups` has a group for each input, or `FIXED`."""
        inputs = np.flatnonzero(groups != FIXED)
        statistics = np.zeros((groups.max() + 1, 5))
        statistics[:, _LOWEST] = math.inf
        statistics[:, _HIGHEST] = -math.inf
        scaling = np.array(fixed)
        scaling[:, inputs] = 0
        return cls(
            inputs=frozen(inputs, np.int64),
            groups=frozen(groups[inputs], np.int64),
            statistics=statistics,
            scaling=scaling,
            fixed_scaling=frozen(np.array(fixed)),
        )

    def scaled(self) -> Scaled:
        """The inputs of a network, which follow the statistics."""
        return Scaled(frozen(self.scaling[_CENTER]), frozen(self.scaling[_FACTOR]))

    def add(self, state: Floats) -> None:
        for k, i in enumerate(self.inputs):
            _accumulate(self.statistics[self.groups[k]], state[i])
        for k, i in enumerate(self.inputs):
            statistics = self.statistics[self.groups[k]]
            scale = _scale(statistics)
            self.scaling[_CENTER, i] = statistics[_MEAN]
            self.scaling[_FACTOR, i] = 1 / scale if scale > 0 else 0.0


@part
def _accumulate(statistics: Floats, x: float) -> None:
    """Welford's algorithm."""
    deviation = x - statistics[_MEAN]
    statistics[_COUNT] += 1
    statistics[_MEAN] += deviation / statistics[_COUNT]
    statistics[_SQUARES] += deviation * (x - statistics[_MEAN])
    statistics[_LOWEST] = min(statistics[_LOWEST], x)
    statistics[_HIGHEST] = max(statistics[_HIGHEST], x)
    if not math.isfinite(statistics[_SQUARES]):
        raise FloatingPointError("an observation is too large")


@part
def _scale(statistics: Floats) -> float:
    mean = statistics[_MEAN]
    farthest = max(statistics[_HIGHEST] - mean, mean - statistics[_LOWEST])
    return max(math.sqrt(statistics[_SQUARES] / statistics[_COUNT]), farthest / _MOST_UNITS)


@kernel
def add_states(standardizer: Standardizer, states: Array) -> None:
    for row in range(len(states)):
        standardizer.add(states[row])


@part
class NoStandardizer(NamedTuple):
    """For finite states, whose inputs are one-hot."""

    unused: int

    def add(self, state: object) -> None:
        pass


@part
class RewardUnit(NamedTuple):
    """Keeps the unit of some networks' outputs near the root mean square of the rewards."""

    rms: RunningRMS
    largest: Floats
    scratch_heads: tuple[Head, ...]
    """They are saved with their networks."""

    @classmethod
    def of(cls, heads: list[Head]) -> "RewardUnit":
        # Compiled code cannot loop over an empty tuple.
        return cls(RunningRMS.over(_REWARD_WINDOW), np.zeros(1), tuple(heads or [Head.empty()]))

    def add(self, reward: float) -> None:
        is_first = self.largest[0] == 0
        self.rms.add(reward)
        if not self.rms.is_known():
            return
        self.largest[0] = max(self.largest[0], abs(reward))
        unit = max(self.rms.value(), self.largest[0] / _MOST_UNITS)
        for head in self.scratch_heads:
            head.follow(unit, is_first)


@part
class Normalization(NamedTuple):
    """All the statistics of one run."""

    standardizers: tuple[Standardizer, ...] | tuple[NoStandardizer]
    rewards: RewardUnit
    is_running: Flags

    @classmethod
    def of(cls, standardizers: list[Standardizer], heads: list[Head]) -> "Normalization":
        each = tuple(standardizers) or (NoStandardizer(0),)
        return cls(each, RewardUnit.of(heads), np.ones(1, bool))

    def stop(self) -> None:
        """Use the fixed scaling for good, as a learner of format 1 did."""
        self.is_running[0] = False
        for standardizer in self.standardizers:
            if isinstance(standardizer, Standardizer):
                standardizer.scaling[:] = standardizer.fixed_scaling

    def add_state(self, state: Floats) -> None:
        for standardizer in self.standardizers:
            standardizer.add(state)
