"""The functions that hold what an agent has learned."""

from sterling.functions.features import Aggregate, Fourier, Grid, Polynomial, RadialBasis, Tiles
from sterling.functions.kinds import Linear, Table
from sterling.functions.networks.kinds import Convolutional, Network

__all__ = [
    "Aggregate",
    "Convolutional",
    "Fourier",
    "Grid",
    "Linear",
    "Network",
    "Polynomial",
    "RadialBasis",
    "Table",
    "Tiles",
]
