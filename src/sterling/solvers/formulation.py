"""A model and an objective as Bellman equations: the one way from the first to the second."""

from dataclasses import dataclass
from functools import cached_property

from sterling.arrays import Floats
from sterling.models import MDP
from sterling.models.transitions import Transitions
from sterling.solvers.objective import Objective
from sterling.solvers.problem import BellmanSystem


@dataclass(frozen=True, eq=False)
class Formulation:
    """Equations with the model's own states and pairs, in the model's own order.

    Under a deterministic policy, their values are those of the model. If their rewards are replaced
    by a measure's `amounts`, their values are those of that measure.
    """

    model: MDP
    objective: Objective

    @cached_property
    def _system(self) -> BellmanSystem:
        transitions = self.model.transitions
        system = BellmanSystem.of(transitions, self.objective.discount)
        return self._with_backup(system, transitions)

    def _with_backup(self, system: BellmanSystem, transitions: Transitions) -> BellmanSystem:
        if not self.objective.changes_backup:
            return system
        from sterling.solvers.backups import with_backup

        return with_backup(system, transitions, self.objective)

    def system(self, step: int = 0) -> BellmanSystem:
        """The equations after so many steps."""
        return self._system

    def amounts(self, measure: str, step: int = 0) -> Floats:
        """What each pair of `system(step)` yields of a measure, with the user's own sign."""
        return self.model._amounts(measure)

    def decisions(self, occupancy: Floats) -> Floats:
        """How often the model takes each pair, if `system` takes it as often as `occupancy` says.

        A policy that randomizes takes a state's actions in proportion to these.
        """
        return occupancy
