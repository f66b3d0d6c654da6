"""Spaces: how users' states and actions map to the numbers that compiled code works with."""

from sterling.formats.table import Label
from sterling.spaces.covariates import Covariates
from sterling.spaces.labels import Labels
from sterling.spaces.parts import Parts
from sterling.spaces.structured import Product, Space, Vector, space_of

__all__ = ["Covariates", "Label", "Labels", "Parts", "Product", "Space", "Vector", "space_of"]
