"""What every kind of learned model has in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.training.task import Task

if TYPE_CHECKING:
    from sterling.learned_models.fitted import FittedModel


class Outcome(NamedTuple):
    reward: float
    next_state: Any
    terminated: bool
    next_actions: Integers


class Built(NamedTuple):
    part: Any
    refit: Callable[[], None] = lambda: None
    """Brings the model up to date with all that it was given."""
    spread: Callable[[Floats], Floats] | None = None
    """For one row of inputs, the standard deviation of each output."""


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    def build(self, task: Task) -> Built:
        raise NotImplementedError

    def fit(self, log: Log, discount: float | None = None, seed: int = 0) -> "FittedModel":
        """A model of the log's steps, which starts where its episodes did."""
        from sterling.learned_models.fitted import FittedModel

        return FittedModel(self, log, discount, seed)


def check_kind(model: Any) -> None:
    if not isinstance(model, ModelKind | None):
        raise SterlingError(
            f"model must be such as TableLookup() or NeuralModel(), not {model!r:.80}."
        )
