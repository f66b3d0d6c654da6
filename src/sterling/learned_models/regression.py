"""A model whose outcomes a regression predicts.

The inputs are the state's numbers or features, and the action. The outputs are the change in the
state, whether the episode ends, and the reward. For a finite state, the first are one-hot.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Floats, Integers, frozen
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.functions.encoding import OneHot
from sterling.functions.kinds import Basis
from sterling.learned_models.kind import Built, Outcome
from sterling.policies.distributions import Listed, Offered
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.training.task import Task

MOST_STATES = 1_000
_FIRST_FIT = 20


class Layout(NamedTuple):
    """With `blocks`, each finite action has a copy of the features, instead of one input."""

    basis: Basis
    blocks: bool
    inputs: int
    outputs: int

    @classmethod
    def of(cls, task: Task, basis: Basis, blocks: bool = False) -> "Layout":
        task.refuse_games("A learned model")
        states, actions = task.states, task.source.actions
        if isinstance(states, Labels) and len(states) > MOST_STATES:
            raise SterlingError(
                f"This model has an output for each state, and takes at most {MOST_STATES:,}, not "
                f"{len(states):,}. Use TableLookup."
            )
        width = len(actions) if isinstance(actions, Labels) else actions.size
        blocks = blocks and isinstance(actions, Labels)
        outputs = 2 + (len(states) if isinstance(states, Labels) else states.size)
        return cls(basis, blocks, basis.size * width if blocks else basis.size + width, outputs)


def regressed(
    task: Task,
    layout: Layout,
    regression: Any,
    refit: Callable[[], None],
    spread: Callable[[Floats], Floats] | None,
) -> Built:
    """`regression` has `add(x, y)`, `mean(x, out)`, and `noise`, each output's deviation."""
    states, actions, counts = task.states, task.source.actions, np.array([0, _FIRST_FIT, 0])
    finite = isinstance(states, Labels)
    low, high = np.zeros((2, 0)) if isinstance(states, Labels) else states.bounds()
    masks = np.ones((layout.outputs if finite else 1, len(getattr(actions, "items", ()))), bool)

    def bring_up_to_date(_: int = 0) -> None:
        if counts[0] > counts[2]:
            refit()
            counts[1:] = counts[0] + np.clip(counts[0] // 4, 10, 2_000), counts[0]

    model = Regressed(
        features=layout.basis.encoding,
        size=layout.basis.size,
        blocks=layout.blocks,
        ripple=1e-9 if layout.blocks and isinstance(layout.basis.encoding, OneHot) else 0.01,
        low=frozen(low),
        high=frozen(high),
        offered=Offered.of(masks),
        regression=regression,
        refit=task.callbacks.add(bring_up_to_date),
        counts=counts,
        scratch_x=np.zeros(layout.inputs),
        scratch_y=np.zeros(layout.outputs),
        scratch_action=actions.buffer(1),
        scratch_next=states.buffer(1),
    )
    return Built(model, bring_up_to_date, spread)


@part
def _write_action(like: Array, action: Any, out: Floats) -> None:
    if like.ndim == 1:
        out[action] = 1
    else:
        for i in range(len(out)):
            out[i] = action[i]


@part
def _block(like: Array, action: Any) -> int:
    if like.ndim == 1:
        return action
    return 0


@part
def _write_change(like: Array, step: Transition, out: Floats) -> None:
    for i in range(len(out) - 2):
        if like.ndim == 1:
            out[i] = i == step.next_state and step.discount != 0
        else:
            out[i] = step.next_state[i] - step.state[i]
    out[-2], out[-1] = step.discount == 0, step.reward


@part
def weigh(y: Floats, ripple: float) -> float:
    """Make weights of the outputs for a finite state's outcomes, and return their sum."""
    largest, total = 0.0, 0.0
    for i in range(len(y) - 1):
        largest = max(largest, y[i])
    for i in range(len(y) - 1):
        y[i] = y[i] if y[i] > ripple * largest else 0.0
        total += y[i]
    return total


@part
def _draw(model: Any, out: Array, state: Any, rng: Generator) -> bool:
    """Write the next state, and return whether the episode ends."""
    y = model.scratch_y
    if out.ndim == 1:
        left, out[0] = rng.random() * weigh(y, model.ripple), state
        for i in range(len(y) - 2):
            left -= y[i]
            if left < 0:
                out[0] = i
                return False
        return y[-2] > 0
    for i in range(len(y) - 2):
        moved = state[i] + y[i] + model.regression.noise[i] * rng.standard_normal()
        out[0, i] = min(max(moved, model.low[i], -1e30), model.high[i], 1e30)
    return rng.random() < y[-2]


@part
class Regressed(NamedTuple):
    features: Any
    size: int
    blocks: bool
    ripple: float
    """A smaller share of the likeliest outcome's chance is taken for an error of the fit."""
    low: Floats
    high: Floats
    offered: Offered
    regression: Any
    refit: Callback
    counts: Integers
    """The steps so far, those at which the next fit is due, and those of the last."""
    scratch_x: Floats
    scratch_y: Floats
    scratch_action: Array
    scratch_next: Array

    def meet(self, state: Any, actions: Integers) -> None:
        if len(self.low) == 0:
            self.offered.keep(self.features.cell(state), actions)
        elif len(actions) < self.offered.masks.shape[1]:
            raise SterlingError("A learned model of continuous states cannot tell their masks.")

    def actions(self, state: Any) -> Listed:
        return self.offered.at(self.features.cell(state))

    def knows(self, state: Any, action: Any) -> bool:
        return self.counts[2] > 0

    def encode(self, state: Any, action: Any) -> None:
        x, active = self.scratch_x, self.features.of(state)
        for i in range(len(x)):
            x[i] = 0
        first = self.size * _block(self.scratch_action, action) * self.blocks
        for i in range(active.size()):
            x[first + active.item(i)[0]] += active.item(i)[1]
        if not self.blocks:
            _write_action(self.scratch_action, action, x[self.size :])

    def add(self, step: Transition) -> None:
        if step.discount != 0:
            self.meet(step.next_state, step.next_actions)
        self.encode(step.state, step.action)
        _write_change(self.scratch_next, step, self.scratch_y)
        self.regression.add(self.scratch_x, self.scratch_y, self.counts[0])
        self.counts[0] += 1

    def update(self, step: Transition) -> None:
        self.add(step)
        if self.counts[0] >= self.counts[1]:
            self.refit.run()

    def expect(self, state: Any, action: Any) -> None:
        self.encode(state, action)
        self.regression.mean(self.scratch_x, self.scratch_y)

    def sample(self, state: Any, action: Any, rng: Generator) -> Outcome:
        self.expect(state, action)
        reward = self.scratch_y[-1] + self.regression.noise[-1] * rng.standard_normal()
        ended, after = _draw(self, self.scratch_next, state, rng), self.scratch_next[0]
        return Outcome(reward, after, ended, self.actions(after).actions)


@part
class Samples(NamedTuple):
    """The latest inputs and outputs, and the center and scale of each column."""

    x: Floats
    y: Floats
    x_units: Floats
    y_units: Floats
    held: Integers

    @classmethod
    def of(cls, layout: Layout, size: int) -> "Samples":
        sides = layout.inputs, layout.outputs
        checks.fits_in_memory(
            f"A model of {size:,} steps", 24 * size * sum(sides), "Lower max_steps."
        )
        x, y = (np.zeros((size, width)) for width in sides)
        return cls(x, y, np.zeros((2, sides[0])), np.zeros((2, sides[1])), np.zeros(1, np.int64))

    def add(self, x: Floats, y: Floats, number: int) -> None:
        put(self.x, number % len(self.x), x)
        put(self.y, number % len(self.y), y)
        self.held[0] = min(number + 1, len(self.x))

    def standardized(self) -> tuple[Floats, Floats]:
        """It also sets the units. A column that never varies has the scale 0, and is all 0."""
        sides = []
        for values, units in [(self.x, self.x_units), (self.y, self.y_units)]:
            values = values[: self.held[0]]
            units[:] = values.mean(axis=0), values.std(axis=0) * (np.ptp(values, axis=0) > 0)
            sides.append((values - units[0]) / np.where(units[1] > 0, units[1], 1))
        return sides[0], sides[1]

    def scaled(self, x: Floats, i: int) -> float:
        return (x[i] - self.x_units[0, i]) / self.x_units[1, i] if self.x_units[1, i] else 0.0

    def unscale(self, y: Floats) -> None:
        for i in range(len(y)):
            y[i] = self.y_units[0, i] + self.y_units[1, i] * y[i]
