"""The Markov reward process, which is defined beside the `MDP`."""

from sterling.models.mdp import MRP

__all__ = ["MRP"]
