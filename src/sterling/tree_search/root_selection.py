"""How a search in self-play explores at its root, and the better policy that it ends with.

Edges are counted from the root's first. Each search of a batch has a row of `scratch`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers, frozen
from sterling.compiled import part
from sterling.tree_search.tree import NONE, PRIOR, TRIES, Q

# These are the values of Danihelka et al. (2022), for values that are scaled to 0..1.
_MOST_CANDIDATES = 16
_C_VISIT = 50
_C_SCALE = 0.1

_NOISE_SHARE = 0.25
"""That of Silver et al. (2018)."""
_NOISE_CONCENTRATION = 10.0
"""Divided by the number of actions, it is about their α in each of three games."""

_TINY = 1e-30
_LOGIT, _GUMBEL, _ADVANTAGE = range(3)


def halving_schedule(candidates: int, simulations: int) -> Integers:
    """Sequential halving (Karnin et al. 2013): the tries so far of each simulation's action.

    Each of ⌈log₂ m⌉ phases has an equal share of the budget, and then drops half of the candidates.
    """
    phases = max(math.ceil(math.log2(candidates)), 1)
    fewest = min(candidates, 2)
    schedule: list[int] = []
    tries = 0
    while len(schedule) < simulations:
        for _ in range(max(simulations // (phases * candidates), 1)):
            schedule += [tries] * candidates
            tries += 1
        candidates = max(candidates // 2, fewest)
    return np.array(schedule[:simulations])


@part
class GumbelRoot(NamedTuple):
    """Sequential halving among actions that are drawn by the Gumbel-top-k trick.

    Its policy improves on the priors however few the simulations are (Danihelka et al. 2022).
    """

    schedules: Integers
    """Row m − 1 is for m candidates."""
    scratch: Floats
    """For each search and edge: the prior's logarithm, the noise g, and σ(completed Q)."""

    @classmethod
    def of(cls, simulations: int, searches: int, action_count: int) -> "GumbelRoot":
        counts = range(1, _MOST_CANDIDATES + 1)
        schedules = [halving_schedule(count, simulations) for count in counts]
        return cls(frozen(schedules, np.int64), np.zeros((searches, action_count, 3)))

    def begin(self, search: int, edges: Floats, rng: Generator) -> None:
        for i in range(len(edges)):
            self.scratch[search, i, _LOGIT] = math.log(edges[i, PRIOR] + _TINY)
            self.scratch[search, i, _GUMBEL] = -math.log(rng.standard_exponential() + _TINY)

    def select(self, search: int, edges: Floats, value: float, simulation: int) -> int:
        """`value` is the network's for the root."""
        tries = self.schedules[min(len(edges), len(self.schedules)) - 1, simulation]
        return self.best(search, edges, value, tries)

    def conclude(
        self, search: int, edges: Floats, value: float, policy: Floats, rng: Generator
    ) -> int:
        """Write π′ = softmax(log p + σ(completed Q)), and return the candidate that is left."""
        chosen = self.best(search, edges, value, _most_tries(edges))
        own = self.scratch[search]
        largest = -math.inf
        for i in range(len(edges)):
            policy[i] = own[i, _LOGIT] + own[i, _ADVANTAGE]
            largest = max(largest, policy[i])
        total = 0.0
        for i in range(len(edges)):
            policy[i] = math.exp(policy[i] - largest)
            total += policy[i]
        for i in range(len(edges)):
            policy[i] /= total
        return chosen

    def best(self, search: int, edges: Floats, value: float, tries: float) -> int:
        """The largest g + log p + σ(completed Q), among the edges with so many tries."""
        own = self.scratch[search]
        _scale_values(edges, mixed_value(edges, value), own[:, _ADVANTAGE])
        best_score = -math.inf
        best = 0
        for i in range(len(edges)):
            score = own[i, _GUMBEL] + own[i, _LOGIT] + own[i, _ADVANTAGE]
            if edges[i, TRIES] == tries and score > best_score:
                best_score = score
                best = i
        return best


@part
def _most_tries(edges: Floats) -> float:
    most = 0.0
    for i in range(len(edges)):
        most = max(most, edges[i, TRIES])
    return most


@part
def mixed_value(edges: Floats, value: float) -> float:
    """An untried action's Q: at first the network's `value`, and more and more the mean Q."""
    tries = 0.0
    weight = 0.0
    total = 0.0
    for i in range(len(edges)):
        if edges[i, TRIES]:
            tries += edges[i, TRIES]
            weight += edges[i, PRIOR] + _TINY
            total += (edges[i, PRIOR] + _TINY) * edges[i, Q]
    return (value + tries * total / weight) / (1 + tries) if tries else value


@part
def _scale_values(edges: Floats, untried: float, out: Floats) -> None:
    """σ(q) = (c_visit + max N) c_scale q, where the completed q are first scaled to 0..1."""
    lowest = math.inf
    highest = -math.inf
    for i in range(len(edges)):
        out[i] = edges[i, Q] if edges[i, TRIES] else untried
        lowest = min(lowest, out[i])
        highest = max(highest, out[i])
    rounding = 1e-9 * abs(highest) + 1e-100
    factor = (_C_VISIT + _most_tries(edges)) * _C_SCALE / (highest - lowest + rounding)
    for i in range(len(edges)):
        out[i] = factor * (out[i] - lowest)


@part
class DirichletRoot(NamedTuple):
    """PUCT with Dirichlet noise in the priors. Its policy is the share of the visits."""

    scratch: Floats

    def begin(self, search: int, edges: Floats, rng: Generator) -> None:
        total = _TINY
        for i in range(len(edges)):
            self.scratch[i] = rng.standard_gamma(_NOISE_CONCENTRATION / len(edges))
            total += self.scratch[i]
        for i in range(len(edges)):
            edges[i, PRIOR] += _NOISE_SHARE * (self.scratch[i] / total - edges[i, PRIOR])

    def select(self, search: int, edges: Floats, value: float, simulation: int) -> int:
        return NONE

    def conclude(
        self, search: int, edges: Floats, value: float, policy: Floats, rng: Generator
    ) -> int:
        """Write π′ ∝ N(s, ·), and return a draw from it."""
        total = 0.0
        for i in range(len(edges)):
            total += edges[i, TRIES]
        remaining = rng.random() * total
        chosen = 0
        for i in range(len(edges)):
            policy[i] = edges[i, TRIES] / total
            if remaining >= 0 and edges[i, TRIES]:
                chosen = i
                remaining -= edges[i, TRIES]
        return chosen
