"""Arrays to figures. No figure needs a display, and users' text is never read as math."""

from sterling.plots.canvas import saved
from sterling.plots.curves import (
    closing,
    contraction,
    distribution,
    learning_curve,
    regret_curve,
)
from sterling.plots.diagnostics import diagnostic_panels
from sterling.plots.intervals import estimates, improvement

__all__ = [
    "closing",
    "contraction",
    "diagnostic_panels",
    "distribution",
    "estimates",
    "improvement",
    "learning_curve",
    "regret_curve",
    "saved",
]
