"""A log with the settings of one call, from which estimators are made for any of its episodes."""

from dataclasses import dataclass, field
from functools import cached_property

from numpy.typing import ArrayLike

from sterling.arrays import Flags, Floats
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.offline.context import Context
from sterling.offline.empirical_mdp import EmpiricalMDP
from sterling.offline.estimating import Estimator
from sterling.offline.logged_data import LoggedData
from sterling.offline.markov_tests import Diagnosis, diagnose
from sterling.offline.nuisance import NuisanceModels
from sterling.offline.on_covariates import CovariateEstimator
from sterling.offline.on_labels import LabelEstimator
from sterling.offline.targets import finite_actions, policy_on_log, steps_that_matter
from sterling.spaces import Labels

_MAX_UNSUPPORTED_TO_LEARN = 0.05
"""Ours."""


@dataclass(frozen=True)
class Study:
    log: Log
    discount: float
    return_range: ArrayLike | None = None
    seed: int = 0
    models: NuisanceModels = field(default_factory=NuisanceModels)

    @cached_property
    def data(self) -> LoggedData:
        finite_actions(self.log)
        return LoggedData(self.log, self.discount, self.return_range, self.seed)

    @cached_property
    def model(self) -> EmpiricalMDP:
        """Of all the episodes, if their states are labels."""
        return EmpiricalMDP(self.data)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """What a model must know is judged from all the episodes, since that favors no policy."""
        return diagnose(self.model)

    def estimator(self, episodes: Flags | None = None, steps: tuple[int, ...] = ()) -> Estimator:
        """For some episodes or all, and for policies that change at these steps."""
        data = self.data
        if episodes is not None:
            data = LoggedData(
                self.log.select(episodes), self.discount, self.return_range, self.seed
            )
        if not isinstance(self.log.states, Labels):
            return CovariateEstimator(data, self.models)
        context, rival = self.diagnosis
        diagnosis = Diagnosis(context.with_stages_at(steps), rival and rival.with_stages_at(steps))
        return LabelEstimator(data, diagnosis, self.model if episodes is None else None)

    def ratios(self, given: object) -> Floats:
        """Each row's ρ, for learning a policy's values. The log must show all that it does."""
        policy = policy_on_log(given, self.log)
        if steps_that_matter(policy, self.log):
            raise SterlingError("To learn its values from a log, a policy cannot take step=.")
        estimator: Estimator
        if isinstance(self.log.states, Labels):
            estimator = LabelEstimator(self.data, Diagnosis(Context()))
        else:
            estimator = CovariateEstimator(self.data, self.models)
        evaluation = estimator.evaluation(policy)
        unsupported = evaluation.unsupported_by_model()
        if unsupported > _MAX_UNSUPPORTED_TO_LEARN:
            raise SterlingError(
                f"The policy takes actions that {self.log.name} does not show, at least "
                f"{unsupported:.0%} of the time. Use evaluate, which allows for that."
            )
        return evaluation.ratios()
