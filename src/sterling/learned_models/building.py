"""A model's compiled part, together with what only Python can do for it. The constants are ours."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, frozen
from sterling.functions.encoding import OneHot
from sterling.learned_models.counts import Counts
from sterling.learned_models.regression import (
    LAST_FIT,
    NEXT_FIT,
    STEPS,
    Regression,
    RegressionModel,
    RegressionShape,
)
from sterling.policies.distributions import ActionMasks
from sterling.spaces import Labels
from sterling.training.task import Task

_FIRST_FIT = 20
_LEAST_WAIT, _LONGEST_WAIT = 10, 2_000
"""A model that learns online is refitted when its steps have grown by a quarter, within these."""

_CUTOFF = 0.01
_EXACT_CUTOFF = 1e-9
"""With a weight for each state and action, the fit gives the frequencies but for rounding."""


class BuiltModel(NamedTuple):
    part: Counts | RegressionModel
    refit: Callable[[], None] = lambda: None
    """Brings the model up to date with all the steps that it was given."""
    predictive_std: Callable[[Floats], Floats] | None = None
    """For one row of inputs, the standard deviation of each output."""


def build_regression_model(
    task: Task,
    shape: RegressionShape,
    regression: Regression,
    fit: Callable[[], None],
    predictive_std: Callable[[Floats], Floats] | None,
) -> BuiltModel:
    """`fit` fits the regression to all that was added to it."""
    states, actions = task.states, task.source.actions
    num_actions = len(actions) if isinstance(actions, Labels) else 0
    low: Floats
    high: Floats
    if isinstance(states, Labels):
        low, high = np.zeros((2, 0))
        masks = np.ones((shape.outputs, num_actions), bool)
    else:
        low, high = states.bounds()
        masks = np.ones((1, num_actions), bool)
    counts = np.zeros(3, np.int64)
    counts[NEXT_FIT] = _FIRST_FIT

    def refit(_: int = 0) -> None:
        steps = counts[STEPS]
        if steps > counts[LAST_FIT]:
            fit()
            counts[LAST_FIT] = steps
            counts[NEXT_FIT] = steps + np.clip(steps // 4, _LEAST_WAIT, _LONGEST_WAIT)

    is_exact = shape.blocks and isinstance(shape.basis.encoding, OneHot)
    model = RegressionModel(
        features=shape.basis.encoding,
        num_features=shape.basis.size,
        blocks=shape.blocks,
        cutoff=_EXACT_CUTOFF if is_exact else _CUTOFF,
        low=frozen(low),
        high=frozen(high),
        offered=ActionMasks.of(masks),
        regression=regression,
        refit=task.callbacks.add(refit),
        counts=counts,
        scratch_x=np.zeros(shape.inputs),
        scratch_y=np.zeros(shape.outputs),
        scratch_action=actions.buffer(1),
        scratch_next=states.buffer(1),
    )
    return BuiltModel(model, refit, predictive_std)
