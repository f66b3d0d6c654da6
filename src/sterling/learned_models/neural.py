"""A model that is an ensemble of networks (Chua et al. 2018). Their disagreement is its doubt."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, frozen
from sterling.compiled import bind, kernel, part
from sterling.functions import Network
from sterling.functions.kinds import plain_basis
from sterling.functions.networks.batch import Batch
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.optimizers import Optimizer
from sterling.functions.networks.perceptron import Perceptron
from sterling.learned_models.kind import Built, ModelKind
from sterling.learned_models.regression import Layout, Samples, regressed
from sterling.training.task import Task

_MEMBERS, _BATCH, _STEP_SIZE = 3, 64, 3e-3


@dataclass(frozen=True, kw_only=True)
class NeuralModel(ModelKind):
    """Three networks with `hidden` layers, which learn from the latest `max_steps`."""

    hidden: tuple[int, ...] = (64, 64)
    max_steps: int = 100_000

    def __post_init__(self) -> None:
        Network(hidden=self.hidden)
        checks.count("max_steps", self.max_steps)

    def build(self, task: Task) -> Built:
        layout = Layout.of(task, plain_basis(task.states))
        as_is = Scaled(frozen(np.zeros(layout.inputs)), frozen(np.ones(layout.inputs)))
        plan, members = Perceptron(as_is, Network(hidden=self.hidden).hidden, "tanh"), []
        size = 8 * _MEMBERS * plan.size(_BATCH, layout.outputs)
        checks.fits_in_memory("This ensemble of networks", size, "Lower hidden.")
        samples = Samples.of(layout, int(self.max_steps))
        for _ in range(_MEMBERS):
            body, head = plan.initial(layout.outputs, 1.0, task.rng)
            optimizer = Optimizer.of("adam", 10.0, np.concatenate([body, head.ravel()]))
            members.append(
                Batch.of(plan, optimizer, head.shape, _BATCH, task.rate(0), task.callbacks)
            )
        seed = int(task.rng.integers(2**62))
        scratch = np.zeros(layout.inputs), np.zeros((_MEMBERS, layout.outputs))
        ensemble = _Ensemble(samples, tuple(members), np.zeros(layout.outputs), *scratch)

        def refit() -> None:
            (x, y), made = samples.standardized(), int(members[0].optimizer.updates[0])
            updates = np.clip((5 if made == 0 else 1) * len(x), 200, 10_000 if made == 0 else 2_000)
            errors, rng = np.zeros(layout.outputs), np.random.default_rng([seed, made])
            for member in members:
                bind(_train, member, x, y, int(updates), errors, rng)()
            ensemble.noise[:] = np.sqrt(errors / _MEMBERS) * samples.y_units[1]

        def spread(x: Floats) -> Floats:
            ensemble.mean(x, np.zeros(layout.outputs))
            doubt = ensemble.scratch_each.std(axis=0, ddof=1) * samples.y_units[1]
            return np.hypot(doubt, ensemble.noise)

        return regressed(task, layout, ensemble, refit, spread)


@kernel
def _train(net: Batch, x: Floats, y: Floats, updates: int, squares: Floats, rng: Generator) -> None:
    """The step size falls to 0. The mean squared errors of the last updates are added up."""
    rows, measured = net.rows(), updates // 10
    for update in range(updates):
        first, stride = int(rng.random() * len(x)), 1 + int(rng.random() * len(x))
        for row in range(rows):
            net.load(row, x[(first + row * stride) % len(x)])
        net.forward(rows)
        for row in range(rows):
            for j in range(y.shape[1]):
                error = y[(first + row * stride) % len(x), j] - net.output(row, j)
                net.push(row, j, error)
                squares[j] += (update >= updates - measured) * error**2 / (measured * rows)
        net.backward(rows)
        net.ascent.call(net.optimizer, _STEP_SIZE * (1 - update / updates))


@part
class _Ensemble(NamedTuple):
    samples: Samples
    members: tuple[Batch, ...]
    noise: Floats
    scratch_x: Floats
    scratch_each: Floats

    def add(self, x: Floats, y: Floats, number: int) -> None:
        self.samples.add(x, y, number)

    def mean(self, x: Floats, out: Floats) -> None:
        for i in range(len(x)):
            self.scratch_x[i] = self.samples.scaled(x, i)
        for j in range(len(out)):
            out[j] = 0
        for k, member in enumerate(self.members):
            member.load(0, self.scratch_x)
            member.forward(1)
            for j in range(len(out)):
                self.scratch_each[k, j] = member.output(0, j)
                out[j] += member.output(0, j) / _MEMBERS
        self.samples.unscale(out)
