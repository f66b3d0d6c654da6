"""The columns that have been found, each as exactly as it has been needed."""

import hashlib
from collections.abc import Collection

import numpy as np

from sterling.arrays import Floats
from sterling.solvers.weighted import Column, Subproblem

_NEGLIGIBLE = 1e-14
"""A total that is this share of one step's amount says nothing of a measure's size."""


class ColumnPool:
    """It has one column for each policy. `bounds` are the sizes of each measure's limits."""

    def __init__(self, subproblem: Subproblem, bounds: Floats) -> None:
        self._subproblem = subproblem
        self._bounds = bounds
        self._typical = subproblem.typical_amounts()
        self._by_policy: dict[bytes, Column] = {}

    @property
    def columns(self) -> list[Column]:
        return list(self._by_policy.values())

    @property
    def sizes(self) -> Floats:
        """How large each measure's totals are, for turning shares into amounts."""
        totals = [np.abs(column.totals) for column in self.columns if not column.is_ray]
        if not totals:
            return self._typical
        sizes = np.maximum(np.median(totals, axis=0), self._bounds)
        return np.where(sizes > _NEGLIGIBLE * self._typical, sizes, self._typical)

    @property
    def least(self) -> Floats:
        """As `sizes`, but no more than a typical step yields."""
        return np.minimum(self.sizes, self._typical)

    def add(self, column: Column) -> bool:
        """Keep a column, unless its policy is known more exactly. Says whether that is new."""
        key = hashlib.sha1(column.policy.data, usedforsecurity=False).digest()
        known = self._by_policy.get(key)
        if known is None or (not known.visits and (column.errors <= 2 * known.errors).all()):
            self._by_policy[key] = column
        return known is None

    def refine(self, columns: Collection[Column], accuracy: float = 0.0) -> bool:
        """Evaluate those of the columns that are not exact yet. Says whether there were any."""
        rough = {
            key: one for key, one in self._by_policy.items() if one in columns and not one.visits
        }
        for key, column in rough.items():
            finer = self._subproblem.evaluate(column.policy, accuracy)
            if not finer.visits and (finer.errors > column.errors / 2).any():
                finer = self._subproblem.evaluate(column.policy)
            self._by_policy[key] = finer
        return bool(rough)
