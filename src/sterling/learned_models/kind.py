"""What every kind of learned model has in common."""

from dataclasses import dataclass

from sterling.errors import SterlingError
from sterling.learned_models.building import BuiltModel
from sterling.learned_models.fitted import FittedModel
from sterling.models.log import Log
from sterling.training.task import Task


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """The settings of a learned model."""

    def build(self, task: Task) -> BuiltModel:
        """An empty model for the states and actions of `task`."""
        raise NotImplementedError

    def needs_finite_states(self) -> bool:
        """Whether it keeps a table, for which a log's covariates must become labels."""
        return False

    def fit(self, log: Log, discount: float | None = None, seed: int = 0) -> FittedModel:
        """Fit this kind of model to the steps of a log.

        Parameters
        ----------
        log : Log
            The steps to learn from. The model starts where the log's episodes did.
        discount : float, optional
            The discount of the resulting problem, which is 0.99 by default.
        seed : int
            Repeats the fit, and the draws of the result's `sample`.

        Returns
        -------
        FittedModel
            It predicts single steps, and every verb takes it as a problem.
        """
        return FittedModel(self, log, discount, seed)


def check_kind(model: object) -> None:
    if not isinstance(model, ModelKind | None):
        raise SterlingError(
            f"model must be such as TableLookup() or NeuralModel(), not {model!r:.80}."
        )
