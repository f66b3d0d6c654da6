"""Monte Carlo updates: averaging the returns of a finished episode into the values."""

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

# Ours: the time limit is long enough to cross every state a few times.
_SHORTEST_TIME_LIMIT = 1_000
_STEPS_PER_STATE = 4

_LARGEST_LOG_WEIGHT = 700.0
"""The exponential of a number above 709 overflows."""


def default_time_limit(source: Source) -> int | None:
    """A time limit for agents that learn nothing until an episode ends, which it may never do."""
    if type(source) is LiveSource:
        return None
    if isinstance(source.states, Labels):
        return max(_SHORTEST_TIME_LIMIT, _STEPS_PER_STATE * len(source.states))
    return _SHORTEST_TIME_LIMIT


@part
def log_ratio(ratio: float) -> float:
    """ln ρ. Importance weights are kept as logarithms, because a long product of ρ overflows."""
    if ratio == 1:
        return 0.0
    return math.log(ratio) if ratio > 0 else -math.inf


@part
def weight_of(log_weight: float) -> float:
    """The importance weight W, from ln W. It stays finite."""
    return math.exp(min(log_weight, _LARGEST_LOG_WEIGHT))


@part
class Returns(NamedTuple):
    """An episode, and what is needed to average its returns into the values.

    The rule first notes, for each visit of `episode`, the return G and the log weight ln W.
    """

    episode: Episode
    scratch_seen: Flags
    """Whether each entry was visited earlier in the episode. Empty where every visit counts."""
    totals: Floats
    """ΣW for each entry, as (u, t) where ΣW = exp(u) · t. Empty where there is a step size."""
    width: int
    """The entries for each state: 1 for state values, or else the number of actions."""

    @classmethod
    def of(cls, task: Task, width: int, first_visit: bool, sample_mean: bool) -> "Returns":
        """Where states are continuous, every visit is taken to be a first."""
        entries = task.shape[0] * width if task.is_finite else 0
        seen = np.zeros(entries if first_visit else 0, bool)
        totals = np.zeros((entries if sample_mean else 0, 2))
        if sample_mean:  # The values' own step size is then not used.
            task.watched.step_size = None
        return cls(task.episode(), seen, totals, width)

    def average_into(self, v: Function) -> None:
        """v(S) ← v(S) + (W / ΣW) [G − v(S)], or with αW in place of W / ΣW"""
        first_visits_only = len(self.scratch_seen) > 0
        for t in range(self.episode.length()):
            visit = self.episode.visit(t)
            G, log_weight = self.episode.notes(t)
            entry = self.entry(v, t)
            if first_visits_only:
                if self.scratch_seen[entry]:
                    continue
                self.scratch_seen[entry] = True
            if log_weight == -math.inf:
                continue
            if len(self.totals):
                step_size = self.add_weight(entry, log_weight)
            else:
                step_size = v.next_step_size(visit.state, visit.action) * weight_of(log_weight)
            v.add(visit.state, visit.action, step_size * (G - v.value(visit.state, visit.action)))
        if first_visits_only:
            for t in range(self.episode.length()):
                self.scratch_seen[self.entry(v, t)] = False

    def entry(self, v: Function, t: int) -> int:
        """The position of S_t, or of (S_t, A_t), in `scratch_seen` and `totals`."""
        visit = self.episode.visit(t)
        column = visit.action if self.width > 1 else 0
        return v.cell(visit.state) * self.width + column

    def add_weight(self, entry: int, log_weight: float) -> float:
        """ΣW ← ΣW + W. It returns W / ΣW."""
        log_unit = self.totals[entry, 0]
        total = self.totals[entry, 1]
        if total == 0 or log_weight > log_unit:
            # The largest weight so far is the unit, so that nothing overflows.
            total *= math.exp(min(log_unit - log_weight, 0.0))
            log_unit = log_weight
        weight = 1.0 if log_weight == log_unit else math.exp(log_weight - log_unit)
        self.totals[entry, 0] = log_unit
        self.totals[entry, 1] = total + weight
        return weight / (total + weight)
