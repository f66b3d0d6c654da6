"""Finite models: their data, their checks and the forms that they come in."""

from sterling.models.mdp import MDP
from sterling.models.reading import read_model

__all__ = ["MDP", "read_model"]
