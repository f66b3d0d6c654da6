"""Random continuous actions, against Gymnasium's own sampling."""

import copy

import numpy as np
import pytest
from gymnasium import spaces

from sterling.policies.vector_sampler import VectorSampler
from sterling.spaces import Vector


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-2, 2, (1,)),
        spaces.Box(-1, 3, ()),
        spaces.Box(-np.arange(1.0, 13).reshape(3, 4), 0.3, dtype=np.float64),
        spaces.Box(0, np.inf, (2,)),
        spaces.Box(0, 10**6, (3,), np.int64),
        spaces.Dict(push=spaces.Box(0, 1, (2,)), gear=spaces.Discrete(3)),
    ],
)
def test_the_samples_are_those_of_gymnasium(space):
    for seed in range(2):
        sampler, own = VectorSampler(Vector(space), seed), copy.deepcopy(space)
        own.seed(seed)
        for _ in range(100):
            np.testing.assert_equal(sampler.sample(), own.sample())
            assert np.array_equal(sampler.sample_encoded(), spaces.flatten(space, own.sample()))
