"""Whether a model is a gridworld, and which way up it lies."""

import numpy as np

from sterling.arrays import INDEX, owners
from sterling.models.finite_model import FiniteModel
from sterling.spaces.cells import Orientation, Steps, orientation_of
from sterling.spaces.plot_fields import fields_of

_SAMPLED_PAIRS = 2_000
"""Ours. The outcomes of so many pairs show which way the actions move."""


def grid_orientation(model: FiniteModel) -> Orientation | None:
    transitions = model._at(0).transitions
    count = min(transitions.num_pairs, _SAMPLED_PAIRS)
    drawn = np.random.default_rng(0).choice(transitions.num_pairs, count, replace=False)
    pairs = np.sort(drawn).astype(INDEX)
    offsets, next_state, probability = transitions.rows.listed(pairs)
    goes_on = next_state < len(model.states)
    pair = pairs[owners(offsets)[goes_on]]
    state, action = transitions.states_of(pair), transitions.narrow_action[pair]
    steps = Steps(state, action, next_state[goes_on], probability[goes_on])
    directions = model.grid[1] if model.grid else model.actions
    return orientation_of(fields_of(model.states, model.grid), directions, steps)
