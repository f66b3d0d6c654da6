"""The diagnostics of fitted Q iteration."""

import numpy as np

from sterling.agents.batch.data import Dataset
from sterling.arrays import Floats
from sterling.loop.diagnostics import IterationReports

_MOST_STEPS = 512
"""Ours: each iteration is measured on so many steps, evenly spaced through the data."""


def is_reported(iteration: int, all_up_to: int = 256) -> bool:
    """Each of the first iterations is, and then half as many for each doubling of their number."""
    return iteration % (1 << (iteration // all_up_to).bit_length()) == 0


def report(
    reports: IterationReports, iteration: int, shares: Floats, values: Floats, targets: Floats
) -> None:
    """Report the `values` of some steps, before an iteration fits them to the `targets`."""
    with np.errstate(over="ignore", invalid="ignore"):
        loss = shares @ (targets - values) ** 2 / 2
        reports.add(iteration, value_loss=float(loss), value=float(shares @ values))


class FitMonitor:
    """Measures how far the values are from the targets that an iteration then fits them to."""

    def __init__(self, data: Dataset, reports: IterationReports) -> None:
        size = len(data.action)
        self._rows = np.linspace(0, size - 1, min(size, _MOST_STEPS)).astype(int)
        self.states = np.ascontiguousarray(data.state[self._rows])
        """The states that are measured."""
        self._pairs = np.arange(len(self._rows)), data.action[self._rows]
        self._shares = data.times[self._rows] / data.times[self._rows].sum()
        self._reports = reports
        self._iteration = 0

    def measure(self, q: Floats, targets: Floats) -> None:
        """`q` has a row of action values for each of `states`, and `targets` is for all steps."""
        self._iteration += 1
        if is_reported(self._iteration):
            values = q[self._pairs]
            report(self._reports, self._iteration, self._shares, values, targets[self._rows])
