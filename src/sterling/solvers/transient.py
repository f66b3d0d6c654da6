"""A cohort in a model of rates, at whole units of time: Kolmogorov's forward equations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import expm_multiply

from sterling.arrays import Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.models.reachability import spread
from sterling.models.successors import with_endings
from sterling.solvers.followed import FollowedPolicy

_DENSE = 500
"""The exponential of a matrix with at most so many rows takes a fraction of a second."""

_FASTEST_RATE = 1e8
"""A matrix exponential is off by about an epsilon for each event in a unit of time."""

_MOST_WORK = 1e10
"""A sparse exponential reads its matrix a few times for each event. This takes some minutes."""


@dataclass(frozen=True, eq=False)
class PhaseChain:
    """The continuous-time Markov chain that a policy induces, as far as the start can lead.

    An action holds until the next event, so a state has a phase for each mean time that a policy
    may wait there. A state in which the policy stops has one phase, and so has the end.
    """

    followed: FollowedPolicy
    state: Integers
    """That of each phase."""
    start: Floats
    generator: sparse.csr_array
    accrual: dict[str, Floats]
    """What each phase yields of a measure per unit of time, the amounts of its events included."""

    @classmethod
    def of(cls, followed: FollowedPolicy) -> PhaseChain:
        model, transitions = followed.model, followed.model.transitions
        assert model.clock is not None
        stops = followed.stops(0)
        rows = with_endings(transitions.given, transitions.terminated, transitions.terminal, stops)
        offsets, successor, probability = rows.listed()
        pair = owners(offsets)
        source = owners(transitions.pairs)[pair]
        chance = followed.weights(0)[pair] * probability
        taken = np.flatnonzero((chance > 0) & ~stops[source])
        source, chance = source[taken], chance[taken]
        wait = model._outcome_amounts(model.clock.measure)[taken]

        size = len(model.states) + 1
        idle = np.setdiff1d(np.arange(size), source)
        keys = np.column_stack([np.append(source, idle), np.append(wait, np.zeros(len(idle)))])
        phases, phase = np.unique(keys, axis=0, return_inverse=True)
        count = len(phases)
        state = phases[:, 0].astype(np.int64)
        entry = np.bincount(phase, np.append(chance, np.ones(len(idle))))
        entering = sparse.csr_array((entry, (state, np.arange(count))), (size, count))

        phase = phase[: len(taken)]
        rate = np.divide(chance / entry[phase], wait, out=np.zeros(len(wait)), where=wait > 0)
        moves = sparse.csr_array((rate, (phase, successor[taken])), (count, size)) @ entering
        # An event that changes nothing may be frequent, and would only add rounding.
        moves -= sparse.diags_array(moves.diagonal())
        moves.eliminate_zeros()
        start = np.append(model.start, 0.0) @ entering
        reached = np.flatnonzero(spread(moves, start > 0))
        is_stuck = np.zeros(size, bool)
        is_stuck[np.intersect1d(state[reached], idle)] = True
        followed.check_acts(is_stuck[:-1], 0)

        moves = moves[reached][:, reached]
        generator = sparse.csr_array(moves - sparse.diags_array(moves.sum(axis=1)))
        accrual: dict[str, Floats] = {}
        for name in model.measures:
            by_event = rate * model._outcome_amounts(name)[taken]
            accrual[name] = np.bincount(phase, by_event, count)[reached].astype(float)
        return cls(followed, state[reached], start[reached], generator, accrual)

    def follow(self, steps: int, measures: list[str]) -> Iterator[tuple[Floats, Floats]]:
        """At each whole time, the probability of each state and of the end, and each measure."""
        self._check_rates(steps)
        model = self.followed.model
        discounts = np.array([self.followed.objective_of(name).discount for name in measures])
        yields = np.array(list(map(self._in_one_unit, measures, discounts)))
        advance = _exponential(self.generator.T)
        meets_dead_end = np.append(model.dead_ends, False)[self.state].any()
        present = self.start
        totals = np.zeros(len(measures))
        for time in range(steps + 1):
            yield np.bincount(self.state, present, len(model.states) + 1).astype(float), totals
            totals = totals + discounts**time * (yields @ present)
            if meets_dead_end and measures[0] == model.measures[0]:
                totals[0] = -model.sign * math.inf
            present = np.maximum(advance(present), 0.0)

    def _in_one_unit(self, measure: str, discount: float) -> Floats:
        """From each phase, ∫ γ^t exp(Q t) ρ dt up to time 1, by Van Loan's (1978) block matrix."""
        accrual = self.accrual[measure]
        count = len(accrual)
        scale = float(np.abs(accrual).max()) or 1.0
        decaying = self.generator + math.log(discount) * sparse.eye_array(count)
        column = sparse.csr_array(accrual[:, None] / scale)
        block = sparse.block_array([[decaying, column], [None, sparse.csr_array((1, 1))]])
        return scale * _exponential(block)(np.append(np.zeros(count), 1.0))[:-1]

    def _check_rates(self, steps: int) -> None:
        rates = -self.generator.diagonal()
        fastest = float(rates.max())
        is_slow = len(rates) >= _DENSE and fastest * self.generator.nnz * steps > _MOST_WORK
        if fastest > _FASTEST_RATE or is_slow:
            state = self.followed.model.states[self.state[rates.argmax()]]
            raise SterlingError(
                f"State {state!r} is left at the rate {fastest:.3g}, which is too many events for "
                "a trace. Give the rates for a shorter unit of time"
                f"{', or give fewer steps=' if fastest <= _FASTEST_RATE else ''}."
            )


def _exponential(matrix: sparse.sparray) -> Callable[[Floats], Floats]:
    """The product of exp(matrix) with a vector."""
    rows = sparse.csr_array(matrix)
    if rows.shape[0] <= _DENSE:
        whole = linalg.expm(rows.toarray())
        return lambda vector: whole @ vector
    return lambda vector: expm_multiply(rows, vector)
