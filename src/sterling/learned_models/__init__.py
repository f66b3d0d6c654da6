"""Learned models (Silver, lecture 8).

A `ModelKind` holds the settings. It builds a part, `Counts` or `RegressionModel`, which learns and
samples inside compiled code. Both parts have these methods:

- `meet(state, actions)` notes which actions a state offers, and `actions(state)` recalls them.
- `update(step)` learns from one step. `add(step)` does the same, but never refits.
- `knows(state, action)` says whether `sample(state, action, rng)` has anything to go on.
"""

from sterling.learned_models.gaussian_process import GaussianProcess
from sterling.learned_models.linear import LinearExpectation, LinearGaussian
from sterling.learned_models.neural import NeuralModel
from sterling.learned_models.table_lookup import TableLookup

__all__ = ["GaussianProcess", "LinearExpectation", "LinearGaussian", "NeuralModel", "TableLookup"]
