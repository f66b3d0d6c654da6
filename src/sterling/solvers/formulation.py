"""A model and an objective as Bellman equations: the one way from the first to the second."""

from dataclasses import dataclass, field
from functools import cached_property

from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.models.dead_ends import Lifetimes
from sterling.solvers.durations import EqualSteps, timed
from sterling.solvers.objective import Objective
from sterling.solvers.problem import BellmanSystem


@dataclass(frozen=True, eq=False)
class Formulation:
    """Equations with the model's own states and pairs, in the model's own order.

    Under a deterministic policy, their values are those of the model. If their rewards are replaced
    by a measure's `amounts`, their values are those of that measure.

    The pairs of a step are those of `model._at(step)`. With durations, a system has a discount of
    its own, which is not the objective's.
    """

    model: MDP
    objective: Objective
    _timings: dict[int, EqualSteps] = field(default_factory=dict, init=False)
    _systems: dict[int, BellmanSystem] = field(default_factory=dict, init=False)

    def _distinct(self, step: int) -> int:
        """The step that stands for all those with the same equations."""
        return step if self.model.horizon else 0

    def _timing(self, step: int = 0) -> EqualSteps:
        step = self._distinct(step)
        if step not in self._timings:
            self._timings[step] = timed(self.model._at(step), self.objective)
        return self._timings[step]

    def system(self, step: int = 0) -> BellmanSystem:
        """The equations after so many steps."""
        step = self._distinct(step)
        if step not in self._systems:
            self._systems[step] = self._with_backup(self._timing(step))
        return self._systems[step]

    def _with_backup(self, timing: EqualSteps) -> BellmanSystem:
        if not self.objective.changes_backup:
            return timing.system
        from sterling.solvers.backups import with_backup

        if self.criterion == "total":
            raise SterlingError(
                "temperature= needs every step to be discounted, and in this model some take no "
                "time. Give each a duration above 0, or give a horizon."
            )
        return with_backup(timing.system, timing.model.transitions, self.objective)

    @property
    def criterion(self) -> str:
        """The one that solves `system`. Where a step takes no time, a discounted sum is a total."""
        criterion = self.objective.criterion
        is_total = criterion == "discounted" and self._timing().system.discount == 1
        return "total" if is_total else criterion

    def amounts(self, measure: str, step: int = 0) -> Floats:
        """What each pair of `system(step)` yields of a measure, with the user's own sign."""
        return self._timing(step).amounts(measure)

    def decisions(self, occupancy: Floats) -> Floats:
        """How often the model takes each pair, if `system` takes it as often as `occupancy` says.

        A policy that randomizes takes a state's actions in proportion to these. For the average
        reward with durations, the occupancy is a share of the time, and these are per unit of it.
        """
        return self._timing().decisions(occupancy)

    def relative_values(self, bias: Floats) -> Floats:
        """For the average reward, the model's bias, given that of `system`."""
        return self._timing().relative_values(bias)

    def comparing(self, gain: Floats) -> BellmanSystem:
        """For the average reward, equations in which q − gain is the model's relative value."""
        return self._timing().comparing(gain)

    def lifetimes(self, step: int = 0) -> Lifetimes | None:
        """How long the pairs of a step keep clear of dead ends, or None if the model has none."""
        return self._lifetimes[self._distinct(step)] if self._lifetimes else None

    @cached_property
    def _lifetimes(self) -> list[Lifetimes]:
        model, discount = self.model, self.objective.discount
        if not model.dead_ends.any():
            return []
        if model.horizon:
            return Lifetimes.by_step([step.transitions for step in model._steps], discount)
        return [Lifetimes.of(model.transitions, discount)]
