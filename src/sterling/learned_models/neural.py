"""A model that is an ensemble of networks (Chua et al. 2018). The training constants are ours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, frozen
from sterling.compiled import bind, kernel, part
from sterling.functions import Network
from sterling.functions.kinds import plain_basis
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.perceptron import Perceptron
from sterling.learned_models.building import BuiltModel, build_regression_model
from sterling.learned_models.kind import ModelKind
from sterling.learned_models.regression import SCALE, RegressionShape, TrainingSet
from sterling.training.task import Task

_MEMBERS = 3
_BATCH_SIZE = 64
_STEP_SIZE = 3e-3
_GRADIENT_CLIP = 10.0

_FEWEST_UPDATES = 200
_MOST_FIRST_UPDATES = 10_000
_MOST_LATER_UPDATES = 2_000
_FIRST_UPDATES_PER_STEP = 5
"""Each later fit goes on from the one before, and makes one update for each step that is held."""


@dataclass(frozen=True, kw_only=True)
class NeuralModel(ModelKind):
    """A model that is an ensemble of three networks, whose disagreement is its uncertainty.

    `fit` it to a log, or give it to `Dyna`.

    Parameters
    ----------
    hidden : tuple of int
        The width of each hidden layer.
    max_steps : int
        The networks learn from only the latest so many steps.
    """

    hidden: tuple[int, ...] = (64, 64)
    max_steps: int = 100_000

    def __post_init__(self) -> None:
        Network(hidden=self.hidden)  # It checks the layers.
        checks.count("max_steps", self.max_steps)

    def build(self, task: Task) -> BuiltModel:
        """An empty model for the states and actions of `task`."""
        shape = RegressionShape.of(task, plain_basis(task.states))
        unscaled = Scaled(frozen(np.zeros(shape.inputs)), frozen(np.ones(shape.inputs)))
        architecture = Perceptron(unscaled, Network(hidden=self.hidden).hidden, "tanh")
        size = 8 * _MEMBERS * architecture.size(_BATCH_SIZE, shape.outputs)
        checks.fits_in_memory("This ensemble of networks", size, "Lower hidden.")
        ensemble = _Ensemble(
            samples=TrainingSet.of(shape, int(self.max_steps)),
            members=tuple(_new_member(task, architecture, shape) for _ in range(_MEMBERS)),
            noise=np.zeros(shape.outputs),
            scratch_x=np.zeros(shape.inputs),
            scratch_members_y=np.zeros((_MEMBERS, shape.outputs)),
        )
        seed = int(task.rng.integers(2**62))
        return build_regression_model(
            task, shape, ensemble, lambda: ensemble.fit(seed), ensemble.predictive_std
        )


def _new_member(task: Task, architecture: Perceptron, shape: RegressionShape) -> BatchedNetwork:
    body, head = architecture.initial(shape.outputs, 1.0, task.rng)
    optimizer = Optimizer.of("adam", _GRADIENT_CLIP, np.concatenate([body, head.ravel()]))
    return BatchedNetwork.of(
        architecture, optimizer, head.shape, _BATCH_SIZE, task.rate(0), task.callbacks
    )


@kernel
def _train(
    network: BatchedNetwork,
    x: Floats,
    y: Floats,
    updates: int,
    squared_errors: Floats,
    rng: Generator,
) -> None:
    """Minimize the squared error, with a step size that falls to 0.

    A batch's rows are evenly spaced from a random one. Each output's mean squared error over the
    last tenth of the updates is added to `squared_errors`.
    """
    rows = network.rows()
    measured = updates // 10
    for update in range(updates):
        first = int(rng.random() * len(x))
        stride = 1 + int(rng.random() * len(x))
        for row in range(rows):
            network.load(row, x[(first + row * stride) % len(x)])
        network.forward(rows)
        for row in range(rows):
            for j in range(y.shape[1]):
                error = y[(first + row * stride) % len(x), j] - network.output(row, j)
                network.set_output_gradient(row, j, error)
                if update >= updates - measured:
                    squared_errors[j] += error**2 / (measured * rows)
        network.backward(rows)
        network.step_by(_STEP_SIZE * (1 - update / updates))


@part
class _Ensemble(NamedTuple):
    """Networks that map standardized inputs to standardized outputs."""

    samples: TrainingSet
    members: tuple[BatchedNetwork, ...]
    noise: Floats
    scratch_x: Floats
    scratch_members_y: Floats

    def add(self, x: Floats, y: Floats, number: int) -> None:
        self.samples.add(x, y, number)

    def mean(self, x: Floats, out: Floats) -> None:
        for i in range(len(x)):
            self.scratch_x[i] = self.samples.standard_input(x, i)
        for j in range(len(out)):
            out[j] = 0
        for k, member in enumerate(self.members):
            member.load(0, self.scratch_x)
            member.forward(1)
            for j in range(len(out)):
                self.scratch_members_y[k, j] = member.output(0, j)
                out[j] += member.output(0, j) / _MEMBERS
        self.samples.restore_units(out)

    # The methods from here on run only in Python.

    def fit(self, seed: int) -> None:
        """The draws depend on the updates so far, so that a loaded learner goes on unchanged."""
        x, y = self.samples.standardize()
        updates_so_far = int(self.members[0].optimizer.updates[0])
        if updates_so_far == 0:
            updates = min(_FIRST_UPDATES_PER_STEP * len(x), _MOST_FIRST_UPDATES)
        else:
            updates = min(len(x), _MOST_LATER_UPDATES)
        updates = max(updates, _FEWEST_UPDATES)
        rng = np.random.default_rng([seed, updates_so_far])
        squared_errors = np.zeros(len(self.noise))
        for member in self.members:
            bind(_train, member, x, y, updates, squared_errors, rng)()
        self.noise[:] = np.sqrt(squared_errors / _MEMBERS) * self.samples.y_units[SCALE]

    def predictive_std(self, x: Floats) -> Floats:
        self.mean(x, np.zeros(len(self.noise)))
        disagreement = self.scratch_members_y.std(axis=0, ddof=1) * self.samples.y_units[SCALE]
        return np.hypot(disagreement, self.noise)
