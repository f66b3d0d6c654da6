"""Learned models (Silver, lecture 8). Each kind builds a part with these methods:

`meet(state, actions)`, `actions(state)`, `update(step)`, `knows(state, action)` and
`sample(state, action, rng)`.
"""

from sterling.modeling.counts import TableLookup
from sterling.modeling.gaussian_process import GaussianProcess
from sterling.modeling.linear import LinearExpectation, LinearGaussian
from sterling.modeling.neural import NeuralModel

__all__ = ["GaussianProcess", "LinearExpectation", "LinearGaussian", "NeuralModel", "TableLookup"]
