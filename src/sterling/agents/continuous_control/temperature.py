"""SAC's temperature α, which follows a target entropy (Haarnoja et al. 2018)."""

import math
from typing import NamedTuple

import numpy as np

from sterling.compiled import part
from sterling.compiled.linked import Linked
from sterling.errors import SterlingError
from sterling.functions.networks.optimizers import Optimizer, ascend
from sterling.loop.diagnostics import Diagnostic
from sterling.training.task import Task

# These are ours.
_FIRST_TEMPERATURE = 0.2
"""As a multiple of the typical reward."""
_STEP_SIZE = 1e-3
_LARGEST_LOG = 20.0


@part
class Temperature(NamedTuple):
    """A learned α is a multiple of the typical reward. The optimizer holds that factor's log."""

    fixed: float
    """It is 0 if α is learned."""
    target_entropy: float
    optimizer: Optimizer
    ascent: Linked
    reported: Diagnostic

    @classmethod
    def of(cls, task: Task, fixed: float | None, target: float | None, size: int) -> "Temperature":
        """`size` is the number of dimensions of an action that can vary."""
        uniform = size * math.log(2)
        if target is not None and target >= uniform:
            raise SterlingError(
                f"target_entropy must be below {uniform:.3g}, which is the entropy of uniformly "
                f"random actions, not {target}."
            )
        optimizer = Optimizer.of("adam", None, np.log([_FIRST_TEMPERATURE]))
        return cls(
            fixed=float(fixed or 0),
            target_entropy=float(-size if target is None else target),
            optimizer=optimizer,
            ascent=Linked.to(ascend, optimizer),
            reported=task.diagnostic("temperature"),
        )

    def value(self, unit: float) -> float:
        """α, where the typical reward is `unit`."""
        return self.fixed if self.fixed else unit * math.exp(self.optimizer.weights[0])

    def learn(self, entropy: float, unit: float) -> None:
        """Raise log α if the `entropy` is below its target, and lower it otherwise."""
        weights = self.optimizer.weights
        self.optimizer.scratch_gradient[0] = self.target_entropy - entropy
        self.ascent.call(self.optimizer, _STEP_SIZE)
        weights[0] = min(max(weights[0], -_LARGEST_LOG), _LARGEST_LOG)
        self.reported.add(self.value(unit))
