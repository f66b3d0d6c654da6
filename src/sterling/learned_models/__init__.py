"""Learned models (Silver, lecture 8). Each kind builds a part with these methods:

`meet(state, actions)`, `actions(state)`, `update(step)`, `knows(state, action)` and
`sample(state, action, rng)`.
"""

from sterling.learned_models.counts import TableLookup
from sterling.learned_models.gaussian_process import GaussianProcess
from sterling.learned_models.linear import LinearExpectation, LinearGaussian
from sterling.learned_models.neural import NeuralModel

__all__ = ["GaussianProcess", "LinearExpectation", "LinearGaussian", "NeuralModel", "TableLookup"]
