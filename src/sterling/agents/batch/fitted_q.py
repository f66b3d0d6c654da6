"""Fitted Q iteration (Ernst et al. 2005; Riedmiller 2005)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from sterling.agents.batch import tabular
from sterling.agents.batch.data import Dataset, LoggedSteps
from sterling.agents.batch.least_squares import NormalEquations, averager, lu_solver
from sterling.agents.batch.progress import FitMonitor
from sterling.agents.batch.settings import BatchAgent, FittedRule
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.errors import Diverged, SterlingError
from sterling.functions import Grid, Linear, Table
from sterling.functions.design import design_matrix
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.kinds import Neural
from sterling.functions.networks.normalization import add_states
from sterling.functions.networks.values import NetworkValues
from sterling.functions.regressors import Regressor, RegressorPerAction
from sterling.models.sampling import bisect
from sterling.probabilities import effective_horizon
from sterling.simulators.replayed import LogSource
from sterling.spaces import Labels
from sterling.training.agent import setting
from sterling.training.function_factory import FunctionKind, check_function
from sterling.training.task import Task

# These are ours.
_NEGLIGIBLE_DISCOUNT = 0.01
"""By default, iteration n is the last if γⁿ is this small. Features get three times as many."""
_MOST_LINEAR_HORIZON = 3_000
_MOST_NETWORK_ITERATIONS = 200
_MOST_REGRESSOR_ITERATIONS = 100
_LINEAR_TOLERANCE = 1e-7
"""Iteration ends when no weight changes by more than this share of the largest."""
_TABLE_RIDGE = 1e-9

_BATCH_SIZE = 128
_STEP_SIZE = 3e-3
_UPDATES_PER_ITERATION = 400
_UPDATES_IN_LAST_ITERATION = 2_000
_FEW_ITERATIONS = 10
"""With fewer, a network still gets about as many updates in all as it would with these."""


@dataclass(frozen=True, kw_only=True)
class FittedQ(BatchAgent):
    """Fitted Q iteration, on a log (Ernst et al. 2005; Riedmiller 2005).

    It regresses Q(S, A) on R + γ max_a Q(S′, a) over the whole log, again and again. By default
    the function is a table where the states are finite, and a network elsewhere. A table iterates
    until its values settle. Other functions stop once the discount has made the rest negligible,
    after at most 200 iterations for a network and 100 for a regressor.

    A scikit-learn regressor is cloned for each action and each iteration, so that every fit starts
    from scratch. Each `random_state` in it that is None follows the seed of the run.

    Examples
    --------
    >>> log = sl.collect("random", "forest", steps=2_000, seed=0)
    >>> learner = sl.train(sl.FittedQ(), log, discount=0.9)
    >>> learner.policy(0)
    'wait'
    """

    function: FunctionKind | Regressor | None = setting(
        None, "The function for Q: Table(), Linear(...), Network(...) or a scikit-learn regressor."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.function, Regressor):
            check_function("function", self.function)

    def _is_linear(self, task: Task) -> bool:
        return isinstance(self.function, Linear)

    def build(self, task: Task) -> FittedRule:
        source = task.source
        if not isinstance(source, LogSource):
            return self._unfitted(task)
        if task.is_finite and isinstance(self.function, Table | None):
            q = task.action_values(0.0, 0.0, Table())
            regression = tabular.TabularRegression(source, task.discount)
            iterations = self._most_iterations
            q.weights[:] = tabular.fitted_q_iteration(regression, iterations, task.iterations)
            return FittedRule(q)
        return self.fitted(task, LoggedSteps.of(source, task.discount))

    def fitted(self, task: Task, data: Dataset) -> FittedRule:
        """The rule that results from iterating on any `data` for a `task`."""
        if isinstance(self.function, Regressor):
            return self._fit_regressor(task, self.function, data)
        function = task.function(self.function, "relu")
        if isinstance(function, Neural):
            return self._fit_network(task, function, data)
        return self._fit_linear(task, function, data)

    def _unfitted(self, task: Task) -> FittedRule:
        """A rule with the arrays that a saved learner will fill."""
        if isinstance(self.function, Regressor):
            return FittedRule(task.action_values(0.0, 0.0, Table()))
        return FittedRule(task.action_values(0.0, 0.0, task.function(self.function, "relu")))

    def _fit_linear(self, task: Task, function: Table | Linear, data: Dataset) -> FittedRule:
        q = task.action_values(0.0, 0.0, function)
        ridge = self.regularization if isinstance(function, Linear) else _TABLE_RIDGE
        equations = NormalEquations(task, function, data, ridge)
        is_grid = isinstance(function, Linear) and isinstance(function.features, Grid)
        solve = averager(equations.gram) if is_grid else lu_solver(equations.gram)
        iterations = self._most_iterations or 3 * _horizon(task, data, _MOST_LINEAR_HORIZON)

        # No value is beyond these bounds, and holding the targets to them prevents divergence.
        steps_ahead = 1 / (1 - task.discount) if task.discount < 1 else iterations
        lowest = steps_ahead * min(data.reward.min(), 0)
        highest = steps_ahead * max(data.reward.max(), 0)

        monitor = FitMonitor(data, task.iterations)
        with task.callbacks:
            features = design_matrix(task.basis(function), monitor.states)

        weights: Floats = np.zeros(equations.size)
        for _ in range(iterations):
            next_q = np.clip(equations.next_q(weights), lowest, highest)
            targets = data.targets(next_q)
            monitor.measure(features @ weights.reshape(q.weights.shape), targets)
            previous = weights
            weights = solve(equations.weighted @ targets)
            if np.abs(weights - previous).max() <= _LINEAR_TOLERANCE * np.abs(weights).max():
                break
        q.weights[:] = weights.reshape(q.weights.shape)
        return FittedRule(q)

    def _fit_network(self, task: Task, function: Neural, data: Dataset) -> FittedRule:
        network = task.batch(function, len(task.actions), _BATCH_SIZE, 0.0, 0.0)
        q = NetworkValues(network, np.zeros(len(task.actions)))
        states = np.ascontiguousarray(data.state)
        next_states = np.ascontiguousarray(data.next_state)
        for standardizer in task.functions.standardizers.values():
            add_states(standardizer, states)
        cumulative = np.cumsum(data.times) / data.times.sum()
        iterations = self._most_iterations or _horizon(task, data, _MOST_NETWORK_ITERATIONS)

        monitor = FitMonitor(data, task.iterations)
        measured_q: Floats = np.zeros((len(monitor.states), len(task.actions)))
        next_q: Floats = np.zeros((len(next_states), len(task.actions)))
        for iteration in range(1, iterations + 1):
            targets = data.targets(next_q)
            monitor.measure(measured_q, targets)
            unit = float(np.sqrt(np.mean(targets**2))) or 1.0
            if iteration == 1:
                network.unit[0] = unit  # The first outputs are random, and need not be kept.
            else:
                network.set_unit(unit)
            updates = _updates(iteration, iterations)
            arguments = network, states, data.action, targets, cumulative, updates, task.rng
            try:
                with task.callbacks:
                    bind(_regress, *arguments)()
            except FloatingPointError:
                message = f"The network was no longer finite in iteration {iteration}."
                raise Diverged(message) from None
            fitted = task.snapshot(q)
            next_q = fitted.table(next_states)
            measured_q = fitted.table(monitor.states)
        return FittedRule(q)

    def _fit_regressor(self, task: Task, regressor: Regressor, data: Dataset) -> FittedRule:
        states = task.states
        actions = len(task.actions)
        model = RegressorPerAction(regressor, actions, task.rng)
        # A regressor may take no weights, so steps that were merged are repeated.
        rows = np.repeat(np.arange(len(data.times)), data.times.astype(int))
        points = _as_numbers(states) if isinstance(states, Labels) else None
        X = data.state[rows] if points is None else points[data.state[rows]]

        monitor = FitMonitor(data, task.iterations)
        measured_q: Floats = np.zeros((len(monitor.states), actions))
        next_q: Floats = np.zeros((len(data.next_state), actions))
        for _ in range(self._most_iterations or _horizon(task, data, _MOST_REGRESSOR_ITERATIONS)):
            targets = data.targets(next_q)
            monitor.measure(measured_q, targets)
            model.fit(X, data.action[rows], targets[rows])
            if points is None:  # One call, since a forest is slow to start predicting.
                predicted = model.predict(np.concatenate([data.next_state, monitor.states]))
                next_q, measured_q = np.split(predicted, [len(data.next_state)])
            else:
                table = model.predict(points)
                next_q, measured_q = table[data.next_state], table[monitor.states]

        # Initial values are in the user's terms, which may be costs.
        sign = task.source.sign
        if points is not None:
            return FittedRule(task.action_values(0.0, sign * model.predict(points), Table()))

        def predictions(observation: object) -> Floats:
            return model.predict(states.encode_all([observation], "observation"))[0]

        # The predictions are the features, and the weights pass them on unchanged.
        q = task.action_values(0.0, sign * np.eye(actions), Linear(predictions))
        return FittedRule(q, model)


def _horizon(task: Task, data: Dataset, most: int) -> int:
    """The number of steps ahead that matter, up to `most`."""
    if not data.discount.any():
        return 1
    if task.discount < 1:
        return min(effective_horizon(task.discount, _NEGLIGIBLE_DISCOUNT), most)
    assert task.source.log is not None
    return min(int(task.source.log.lengths.max()), most)


def _as_numbers(states: Labels) -> Floats:
    try:
        return np.array(list(states), float).reshape(len(states), -1)
    except (TypeError, ValueError):
        raise SterlingError(
            f"A regressor needs states that are numbers or tuples of numbers, not {states}."
        ) from None


def _updates(iteration: int, iterations: int) -> int:
    """The number of the optimizer's steps in one iteration."""
    usual = _UPDATES_IN_LAST_ITERATION if iteration == iterations else _UPDATES_PER_ITERATION
    return max(usual, _UPDATES_PER_ITERATION * (_FEW_ITERATIONS // iterations))


@kernel
def _regress(
    network: BatchedNetwork,
    states: Array,
    actions: Integers,
    targets: Floats,
    cumulative: Floats,
    updates: int,
    rng: Generator,
) -> None:
    """Minibatch gradient descent on the squared error, with a step size that falls to 0.

    A minibatch is a systematic sample, with a random start and stride, so it need not be stored.
    """
    rows = network.rows()
    for update in range(updates):
        start = rng.random()
        stride = rng.random()
        for row in range(rows):
            network.load(row, states[_step_at(cumulative, start + row * stride)])
        network.forward(rows)
        for row in range(rows):
            i = _step_at(cumulative, start + row * stride)
            error = targets[i] - network.output(row, actions[i])
            network.set_output_gradient(row, actions[i], error)
        network.backward(rows)
        network.step_by(_STEP_SIZE * (1 - update / updates))


@part
def _step_at(cumulative: Floats, position: float) -> int:
    """The step at which the cumulative share of the steps passes a position, modulo 1."""
    return bisect(cumulative, 0, len(cumulative) - 1, position % 1)
