"""The functions that hold what an agent has learned."""

from sterling.functions.features import Aggregate, Fourier, Polynomial, RadialBasis, Tiles
from sterling.functions.kinds import Linear, Table

__all__ = ["Aggregate", "Fourier", "Linear", "Polynomial", "RadialBasis", "Table", "Tiles"]
