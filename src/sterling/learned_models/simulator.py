"""A regression model of continuous states, as a simulator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.random import Generator

from sterling.arrays import Array, Floats
from sterling.compiled import part
from sterling.learned_models.regression import RegressionModel
from sterling.policies.provenance import Provenance
from sterling.simulators.dynamics import Simulator


@part
def _encoded(buffer: Array, action: Any, first: int) -> tuple[int | Array]:
    """A finite action's position, or the vector. A part can return an array only in a tuple."""
    if buffer.ndim == 1:
        return (action - first,)
    return (action,)


@part
class LearnedDynamics(NamedTuple):
    model: RegressionModel
    starts: Floats
    """The first states of the log's episodes."""
    first_action: int
    sign: float

    def start(self, out: Floats, rng: Generator) -> None:
        chosen = self.starts[int(rng.random() * len(self.starts))]
        for i in range(len(out)):
            out[i] = chosen[i]

    def sample(
        self, state: Floats, action: int | Array, out: Floats, rng: Generator
    ) -> tuple[float, bool]:
        taken = _encoded(self.model.scratch_action, action, self.first_action)[0]
        step = self.model.sample(state, taken, rng)
        for i in range(len(out)):
            out[i] = step.next_state[i]
        return self.sign * step.reward, step.terminated


@dataclass(frozen=True, kw_only=True)
class LearnedSimulator(Simulator):
    """Its dynamics have scratch space, so each source gets a copy from `new_dynamics`."""

    new_dynamics: Callable[[], LearnedDynamics]
    provenance: Provenance

    def _provenance(self) -> Provenance:
        return self.provenance

    def fresh(self) -> Simulator:
        return replace(self, dynamics=self.new_dynamics())
