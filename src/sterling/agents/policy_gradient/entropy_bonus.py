"""The weight of the entropy bonus: a schedule, or one that follows a fading target entropy.

A table does not generalize, so it must walk all the way to a goal before it can learn that there is
one. With a small fixed weight, it settles first on whatever avoids the penalties. The weight is
therefore learned, as SAC's temperature is (Haarnoja et al. 2018).

The constants are ours. They were chosen on CliffWalking-v1, Taxi-v4 and FrozenLake8x8-v1.
"""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.loop.diagnostics import Diagnostic
from sterling.loop.rollout import Rollout
from sterling.policies.schedules import Rate, Schedule, Visits
from sterling.training.task import Task

_FIRST_TARGET = 0.9
"""As a share of the uniform policy's entropy."""
_STEPS_PER_PAIR = 2_000
"""The target falls to a quarter in so many steps for each pair of state and action."""
_FEWEST_STEPS, _MOST_STEPS = 20_000, 400_000
_ADAPTATION = 12.0
"""How far the weight's logarithm moves in that time, while the entropy is off by 1."""
_LEAST_WEIGHT, _MOST_WEIGHT = 1e-3, 1.0
"""As multiples of the typical advantage."""


@part
class EntropyBonus(NamedTuple):
    """The weight c of the entropy in a policy's objective."""

    schedule: Rate
    """c, unless it is learned."""
    learned: Floats
    """One item: c, if it is learned. The threads of A3C share it."""
    step_size: float
    """That of log c. It is 0 if c is not learned."""
    fading: Rate
    """The target is in proportion to its square."""
    temperature: Diagnostic

    @classmethod
    def scheduled(cls, task: Task, weight: Schedule) -> "EntropyBonus":
        return cls(task.rate(weight), np.ones(1), 0.0, task.rate(0), Diagnostic.unreported())

    @classmethod
    def with_target(cls, task: Task) -> "EntropyBonus":
        """The states and the actions must be finite."""
        steps = min(max(_STEPS_PER_PAIR * math.prod(task.shape), _FEWEST_STEPS), _MOST_STEPS)
        return cls(
            schedule=task.rate(0),
            learned=task.functions.shared("entropy weight", np.full(1, _MOST_WEIGHT)),
            step_size=_ADAPTATION / steps,
            fading=task.rate(Visits(steps, "step")),
            temperature=task.diagnostic("temperature"),
        )

    def is_learned(self) -> bool:
        return self.step_size > 0

    def weight(self) -> float:
        return self.learned[0] if self.is_learned() else self.schedule.at(0, 0)

    def learn(self, log_probability: float, choices: int) -> None:
        """Raise c if −log π(A | S) is below the target for so many actions, and else lower it."""
        target = _FIRST_TARGET * self.fading.at(0, 0) ** 2 * math.log(choices)
        weight = self.learned[0] * (1 + self.step_size * (target + log_probability))
        self.learned[0] = min(max(weight, _LEAST_WEIGHT), _MOST_WEIGHT)

    def learn_from(self, rollout: Rollout, entries: Integers) -> None:
        if self.is_learned():
            for entry in entries:
                step = rollout.step(entry)
                self.learn(step.log_probability, len(step.available))
            self.temperature.add(self.learned[0])
