"""Fitted Q iteration (Ernst et al. 2005; Riedmiller 2005)."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from sterling.agents.batch.data import (
    BatchAgent,
    Data,
    Design,
    Fitted,
    averager,
    solver,
    table_limit,
)
from sterling.arrays import Array, Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.errors import Diverged, SterlingError
from sterling.functions import Grid, Linear, Table
from sterling.functions.networks.batch import Batch
from sterling.functions.networks.kinds import Neural
from sterling.functions.networks.values import NetworkValues
from sterling.models.sampling import bisect
from sterling.simulators.replayed import LogSource
from sterling.spaces import Labels
from sterling.training.agent import setting
from sterling.training.task import Kind, Task, check_function

_BATCH, _UPDATES, _STEP_SIZE = 128, 400, 3e-3


@dataclass(frozen=True, kw_only=True)
class FittedQ(BatchAgent):
    """Regresses Q(S, A) on R + γ max_a Q(S′, a) over a whole log, again and again."""

    function: Any = setting(None, "Table(), Linear(...), Network(...) or a scikit-learn regressor.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._is_regressor:
            check_function("function", self.function)

    @property
    def _is_regressor(self) -> bool:
        return hasattr(self.function, "fit") and hasattr(self.function, "predict")

    def is_linear(self, task: Task) -> bool:
        return isinstance(self.function, Linear)

    def build(self, task: Task) -> Fitted:
        source = task.source
        return self.fitted(
            task, Data.of(source, task.discount) if isinstance(source, LogSource) else None
        )

    def fitted(self, task: Task, data: Data | None) -> Fitted:
        """With no data, it only makes the arrays that a saved learner fills."""
        source = task.source
        if self._is_regressor:
            return self._by_regressor(task, data)
        function = task.function(self.function, "relu")
        if isinstance(function, Neural):
            return self._by_network(task, function, data)
        q = task.action_values(0.0, 0.0, function)
        if isinstance(source, LogSource) and isinstance(function, Table) and not self.iterations:
            q.weights[:] = table_limit(source, task.discount)
        elif data is not None:
            q.scratch_flat[:] = self._by_features(task, function, data)
        return Fitted(q)

    def _rounds(self, task: Task, data: Data | None, most: int) -> int:
        """Until the discount leaves 1%, or as many as the longest episode has steps."""
        if data is None or self.iterations:
            return 0 if data is None else int(self.iterations or 0)
        if not data.discount.any():
            return 1
        if task.discount < 1:
            return min(math.ceil(math.log(0.01, task.discount)), most)
        return min(int(vars(task.source)["log"].lengths.max()), most)

    def _by_features(self, task: Task, function: Kind, data: Data) -> Floats:
        design = Design(
            task, function, data, 1e-9 if isinstance(function, Table) else self.regularization
        )
        is_grid = isinstance(getattr(function, "features", None), Grid)
        solved = averager(design.squares) if is_grid else solver(design.squares)
        weights = np.zeros(design.X.shape[1])
        # No value is beyond these, and holding the targets to them stops the fit from diverging.
        rounds = int(self.iterations or 3 * self._rounds(task, data, 3_000))
        reach = 1 / (1 - task.discount) if task.discount < 1 else rounds
        limits = reach * min(data.reward.min(), 0), reach * max(data.reward.max(), 0)
        for _ in range(rounds):
            ahead = np.clip(design.ahead @ weights.reshape(-1, design.width), *limits)
            weights, before = solved(design.weighted @ data.targets(ahead)), weights
            if np.abs(weights - before).max() <= 1e-7 * np.abs(weights).max():
                break
        return weights

    def _by_network(self, task: Task, function: Neural, data: Data | None) -> Fitted:
        network = task.batch(function, len(task.actions), _BATCH, 0.0, 0.0)
        q = NetworkValues(network, np.zeros(len(task.actions)))
        if data is None:
            return Fitted(q)
        ahead: Floats = np.zeros(data.offered.shape)
        rounds = self._rounds(task, data, 200)
        states, shares = np.ascontiguousarray(data.state), np.cumsum(data.times) / data.times.sum()
        for done in range(rounds):
            targets, updates = (
                data.targets(ahead),
                _UPDATES * max(10 // rounds, 1 + 4 * (done == rounds - 1)),
            )
            unit = float(np.sqrt(np.mean(targets**2))) or 1.0
            if done:
                network.set_unit(unit)
            network.unit[0] = unit
            try:
                with task.callbacks:
                    bind(
                        _regress, network, states, data.action, targets, shares, updates, task.rng
                    )()
            except FloatingPointError:
                raise Diverged(
                    f"The network was no longer finite in iteration {done + 1}."
                ) from None
            ahead = task.snapshot(q).table(np.ascontiguousarray(data.next_state))
        return Fitted(q)

    def _by_regressor(self, task: Task, data: Data | None) -> Fitted:
        """One copy of the regressor for each action."""
        states, width = task.states, len(task.actions)
        if data is None:
            return Fitted(task.action_values(0.0, 0.0, Table()))
        numbers = _numbers_of(states) if isinstance(states, Labels) else None
        repeated = np.repeat(np.arange(len(data.times)), data.times.astype(int))
        X, taken = (
            (data.state if numbers is None else numbers[data.state])[repeated],
            data.action[repeated],
        )
        fitted = {action: copy.deepcopy(self.function) for action in np.unique(taken)}

        def predict(points: Array) -> Floats:
            values = np.zeros((len(points), width))
            for action, regressor in fitted.items():
                values[:, action] = np.ravel(regressor.predict(points))
            return values

        ahead: Floats = np.zeros(data.offered.shape)
        for _ in range(self._rounds(task, data, 100)):
            targets = data.targets(ahead)[repeated]
            for action, regressor in fitted.items():
                regressor.fit(X[taken == action], targets[taken == action])
            ahead = (
                predict(data.next_state) if numbers is None else predict(numbers)[data.next_state]
            )
        sign = task.source.sign
        if numbers is not None:
            return Fitted(task.action_values(0.0, sign * predict(numbers), Table()))
        outputs = Linear(lambda seen: predict(states.encode_all([seen], "observation"))[0])
        return Fitted(task.action_values(0.0, sign * np.eye(width), outputs), fitted)


def _numbers_of(states: Labels) -> Floats:
    try:
        return np.array(list(states), float).reshape(len(states), -1)
    except (TypeError, ValueError):
        raise SterlingError(
            f"A regressor needs states that are numbers or tuples of numbers, not {states}."
        ) from None


@kernel
def _regress(
    network: Batch,
    states: Array,
    actions: Integers,
    targets: Floats,
    shares: Floats,
    updates: int,
    rng: Generator,
) -> None:
    """The rows of a batch are evenly spaced from a random one. The step size falls to 0."""
    rows = network.rows()
    for update in range(updates):
        first, stride = rng.random(), rng.random()
        for row in range(rows):
            network.load(row, states[_drawn(shares, first + row * stride)])
        network.forward(rows)
        for row in range(rows):
            i = _drawn(shares, first + row * stride)
            network.push(row, actions[i], targets[i] - network.output(row, actions[i]))
        network.backward(rows)
        network.ascent.call(network.optimizer, _STEP_SIZE * (1 - update / updates))


@part
def _drawn(shares: Floats, place: float) -> int:
    return bisect(shares, 0, len(shares) - 1, place % 1)
