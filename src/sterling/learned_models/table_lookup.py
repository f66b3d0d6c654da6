"""The table-lookup model."""

from dataclasses import dataclass

from sterling import checks
from sterling.learned_models.building import BuiltModel
from sterling.learned_models.counts import Counts
from sterling.learned_models.kind import ModelKind
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class TableLookup(ModelKind):
    """A model of a finite problem: the frequency of each outcome.

    This is the maximum-likelihood model. `fit` it to a log, or give it to `Dyna`. A fitted model
    draws the rewards that were logged. In `Dyna`, and with `forgetting`, each transition pays its
    mean reward, which gives the same values but returns that vary too little.

    Parameters
    ----------
    forgetting : float
        The share of a state and action's past that each visit drops. At 1, only the latest outcome
        is kept, which suits a world that is deterministic and changes.

    Examples
    --------
    >>> log = sl.collect("random", "forest", steps=300, seed=0)
    >>> sl.TableLookup().fit(log).predict(1, "cut").next_state
    {0: 1.0}
    """

    forgetting: float = 0.0

    def __post_init__(self) -> None:
        checks.number("forgetting", self.forgetting, 0, 1)

    def needs_finite_states(self) -> bool:
        """It keeps a table."""
        return True

    def build(self, task: Task) -> BuiltModel:
        """An empty model for the states and actions of `task`."""
        return BuiltModel(Counts.of(task, self.forgetting))
