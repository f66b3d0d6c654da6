"""Observations and actions that are a Dict or a Tuple."""

import numpy as np
import pytest
from gymnasium import spaces

import sterling as sl

pytestmark = pytest.mark.usefixtures("interpreted")

PAIR = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize(
    "wrong", [{"mode": 0}, {"mode": 4}, {"dials": np.array([2, 0])}, {"dials": np.array([0, -1])}]
)
def test_an_integer_outside_its_entry_is_not_taken_for_another(wrong):
    space = spaces.Dict(
        x=PAIR, mode=spaces.Discrete(3, start=1), dials=spaces.MultiDiscrete([2, 2])
    )
    right = {"x": np.zeros(2), "mode": 3, "dials": np.array([1, 1])}
    learner = sl.Learner(sl.DQN(function=sl.Network(2)), space, 2, seed=0)
    learner.act(right)
    with pytest.raises(sl.SterlingError, match="not a finite value"):
        learner.observe(0, right | wrong, False, False)
