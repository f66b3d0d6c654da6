"""Averaging the returns of a finished episode into the values."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats
from sterling.compiled import part
from sterling.functions.values import Function
from sterling.loop.episode import Episode
from sterling.simulators.live import LiveSource
from sterling.simulators.source import Source
from sterling.spaces import Labels
from sterling.training.task import Task


def patience(source: Source) -> int | None:
    """A time limit for agents that learn nothing until an episode ends, which it may never do."""
    if type(source) is LiveSource:
        return None
    return max(1_000, 4 * len(source.states) if isinstance(source.states, Labels) else 0)


@part
def logarithm(ratio: float) -> float:
    """Weights are kept as logarithms, because a product of 2,000 ratios overflows."""
    return 0.0 if ratio == 1 else math.log(ratio) if ratio > 0 else -math.inf


@part
class Returns(NamedTuple):
    """The notes of each visit of `episode` are its return and the logarithm of its weight."""

    episode: Episode
    scratch_seen: Flags
    """Per state and action. It is empty where every visit counts."""
    totals: Floats
    """The weight so far per state and action, as exp(first) · second. Empty with a step size."""
    width: int

    @classmethod
    def of(cls, task: Task, width: int, first_visit: bool, mean: bool) -> "Returns":
        """Where states are continuous, every visit is taken to be a first."""
        size = task.shape[0] * width if task.is_finite else 0
        return cls(
            task.episode(), np.zeros(size * first_visit, bool), np.zeros((size * mean, 2)), width
        )

    def average_into(self, v: Function) -> None:
        """v(S) ← v(S) + W / ΣW · (G − v(S)), or with α W for W / ΣW"""
        for t in range(self.episode.length()):
            visit, (G, log_weight) = self.episode.visit(t), self.episode.notes(t)
            cell = self.cell(v, t)
            if len(self.scratch_seen):
                if self.scratch_seen[cell]:
                    continue
                self.scratch_seen[cell] = True
            if log_weight == -math.inf:
                continue
            if len(self.totals):
                share = self.share(cell, log_weight)
            else:
                share = v.next_step_size(visit.state, visit.action) * math.exp(
                    min(log_weight, 700.0)
                )
            v.add(visit.state, visit.action, share * (G - v.value(visit.state, visit.action)))
        for t in range(self.episode.length() if len(self.scratch_seen) else 0):
            self.scratch_seen[self.cell(v, t)] = False

    def cell(self, v: Function, t: int) -> int:
        visit = self.episode.visit(t)
        return v.cell(visit.state) * self.width + (visit.action if self.width > 1 else 0)

    def share(self, cell: int, log_weight: float) -> float:
        """Add a weight to the total, and return its share of it."""
        unit, total = self.totals[cell, 0], self.totals[cell, 1]
        if total == 0 or log_weight > unit:
            unit, total = log_weight, total * math.exp(min(unit - log_weight, 0.0))
        weight = 1.0 if log_weight == unit else math.exp(log_weight - unit)
        self.totals[cell, 0], self.totals[cell, 1] = unit, total + weight
        return weight / (total + weight)
