"""Least-squares policy iteration (Lagoudakis and Parr 2003; Silver, lecture 6)."""

from dataclasses import dataclass

import numpy as np

from sterling.agents.batch import tabular
from sterling.agents.batch.data import LoggedSteps
from sterling.agents.batch.least_squares import NormalEquations, lu_solver
from sterling.agents.batch.settings import BatchAgent, FittedRule
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.functions import Linear, Table
from sterling.simulators.replayed import LogSource
from sterling.training.agent import setting
from sterling.training.task import Task

_MOST_LINEAR_ITERATIONS = 30
"""With features, the policy may never settle. This is ours."""


@dataclass(frozen=True, kw_only=True)
class LSPI(BatchAgent):
    """Least-squares policy iteration, on a log (Lagoudakis and Parr 2003).

    It solves for a policy's action values by LSTDQ, makes the policy greedy, and repeats that until
    a policy comes again. On features, it stops by default after 30 iterations.

    Examples
    --------
    >>> log = sl.collect("random", "forest", steps=2_000, seed=0)
    >>> learner = sl.train(sl.LSPI(), log, discount=0.9)
    >>> learner.policy(0)
    'wait'
    """

    function: Table | Linear | None = setting(
        None, "The function for Q: Table(), or features such as Linear(RadialBasis(10))."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.function, Table | Linear | None):
            raise SterlingError("LSPI's function must be Table() or Linear(...).")

    def _is_linear(self, task: Task) -> bool:
        return isinstance(task.function(self.function), Linear)

    def build(self, task: Task) -> FittedRule:
        function = task.function(self.function)
        q = task.action_values(0.0, 0.0, function)
        if not isinstance(task.source, LogSource):
            return FittedRule(q)  # A saved learner is being loaded, and will fill the weights.
        if isinstance(function, Linear):
            steps = LoggedSteps.of(task.source, task.discount)
            weights = self._iterate(
                NormalEquations(task, function, steps, self.regularization), steps
            )
        else:
            regression = tabular.TabularRegression(task.source, task.discount)
            weights = tabular.least_squares_policy_iteration(regression, self._most_iterations)
        q.weights[:] = weights.reshape(q.weights.shape)
        return FittedRule(q)

    def _iterate(self, equations: NormalEquations, steps: LoggedSteps) -> Floats:
        """Solve Σ x (x − γ x′)ᵀ w = Σ R x, where x′ is for the policy's action in S′."""
        b = equations.weighted @ steps.reward
        next_actions = steps.greedy_actions(np.zeros(steps.next_available.shape))
        seen = set()
        for _ in range(self._most_iterations or _MOST_LINEAR_ITERATIONS):
            next_x = equations.with_actions(equations.next_features, next_actions)
            A = equations.gram - equations.weighted @ next_x.multiply(steps.discount[:, None])
            weights = lu_solver(A)(b)
            seen.add(hash(next_actions.tobytes()))
            next_actions = steps.greedy_actions(equations.next_q(weights))
            if hash(next_actions.tobytes()) in seen:
                break
        return weights
