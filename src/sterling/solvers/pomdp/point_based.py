"""Running HSVI from Python: in chunks against the clock, with pruning and room to grow.

Compiled code cannot allocate, so its arrays are enlarged between chunks. The constants are ours.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import bind
from sterling.models.pomdp import POMDP
from sterling.models.reachability import spread
from sterling.probabilities import effective_horizon
from sterling.solvers.pomdp.hsvi import HSVI, BeliefUpdate, SparseBelief, run_trials
from sterling.solvers.pomdp.lower_bound import ACTIVE, STORED, AlphaVectors
from sterling.solvers.pomdp.policy import BeliefPolicy
from sterling.solvers.pomdp.upper_bound import CLOCK, ENTRIES, NONE, POINTS, SawtoothBound, rehash

MOST_BYTES = 2 * 2**30
"""The solver stops, with the bounds that it has, before its arrays take more."""

_LONGEST_TRIAL = 1_000
_NEGLIGIBLE = math.exp(-25)
"""A trial goes no deeper than where the discount has fallen to this."""

_SPARE_ACTIVE = 200
_CHUNK_SECONDS = 0.05
_MOST_GROWTH = 4
"""A chunk has at most this multiple of the trials of the one before."""

_SHALLOW, _DEEP = 0.8, 0.3
_SHARES = (_SHALLOW, _SHALLOW, _SHALLOW, _DEEP)
"""The share of the gap at which each chunk in turn aims. Shallow trials lower the upper bound
soonest, and deep ones find better plans."""


class PointBasedSolver:
    def __init__(
        self, model: POMDP, rewards: Floats, discount: float, upper_q: Floats, blind: Floats
    ) -> None:
        """`upper_q` is an upper bound, and `blind` the value of taking each action for ever."""
        num_states, num_actions = rewards.shape
        num_observations = len(model.observations)
        for_updates = 12 * num_states * num_observations
        for_first_points = 8e3 * (num_states + num_actions * num_observations)
        checks.fits_in_memory("This POMDP", for_updates + for_first_points, "Merge observations.")
        self._model = model
        support = np.flatnonzero(model.start)
        self._start = SparseBelief(support.astype(np.uint32), model.start[support])
        self._longest = min(_LONGEST_TRIAL, effective_horizon(max(discount, 1e-3), _NEGLIGIBLE))
        self._spare = 2 * self._longest + 2
        """The plans and the points for which there is always room before a chunk."""
        self._hsvi = HSVI(
            discount=max(discount, 1e-300),  # Trials divide by it.
            update=BeliefUpdate.of(model, rewards),
            upper=SawtoothBound.without_points(upper_q),
            lower=AlphaVectors.of_blind_policies(blind, num_observations),
            upper_q=np.zeros((0, num_actions)),
            updated_at=np.zeros((0, num_actions), np.int64),
            upper_next=np.zeros((0, num_actions, num_observations)),
            start_bounds=np.zeros(2),
            scratch_path=np.zeros(self._longest, np.int64),
            scratch_successors=np.zeros(num_observations, np.int64),
            scratch_next_values=np.zeros(num_states),
        )
        self._make_room()

    def run(
        self, tolerance: float, seconds_left: Callable[[], float]
    ) -> Iterator[tuple[float, float]]:
        """The start's lower and upper bound after each chunk, while time and memory are left.

        The first chunk has no trials, and only compiles.
        """
        trials = 0
        progress_before = None
        for share in itertools.cycle(_SHARES):
            began = time.perf_counter()
            asked = max(int(trials * share), 1) if trials else 0
            done = bind(run_trials, self._hsvi, self._start, asked, tolerance, share)()
            low, high = self._hsvi.start_bounds.tolist()
            yield low, high
            has_stalled = False
            if share == _DEEP:
                has_stalled = self._progress() == progress_before
                progress_before = self._progress()
            if high - low <= tolerance or seconds_left() <= 0 or self._is_full() or has_stalled:
                return
            pace = max(done, 1) / share / (time.perf_counter() - began)
            in_time = int(pace * min(_CHUNK_SECONDS, seconds_left()))
            trials = max(1, min(_MOST_GROWTH * trials, in_time))
            self._make_room()

    def policy(self) -> BeliefPolicy:
        """The active plans, and all that they go on with."""
        lower = self._hsvi.lower
        kept = np.flatnonzero(self._with_successors(lower.plan_of[: lower.counters[ACTIVE]]))
        vectors = np.ascontiguousarray(lower.vectors[kept].T)
        return BeliefPolicy(self._model, vectors, lower.actions[kept])

    def _progress(self) -> tuple[int, int, int]:
        """Counts that change whenever a trial does anything."""
        upper, lower = self._hsvi.upper, self._hsvi.lower
        return upper.counters[CLOCK], upper.counters[POINTS], lower.counters[STORED]

    def _is_full(self) -> bool:
        """Whether doubling the arrays could take them past `MOST_BYTES`."""
        hsvi = self._hsvi
        entries = 5 * hsvi.upper.states.nbytes  # Each state of 4 bytes comes with two floats.
        return hsvi.upper_next.nbytes + hsvi.lower.vectors.nbytes + entries > MOST_BYTES / 2

    def _make_room(self) -> None:
        hsvi = self._hsvi
        if not hsvi.has_room(self._longest, 0):
            hsvi = hsvi._replace(lower=self._pruned())
        upper = hsvi.upper
        spare_entries = self._spare * len(upper.corners)
        if len(upper.states) - upper.counters[ENTRIES] < spare_entries:
            size = 2 * upper.counters[ENTRIES] + 2 * spare_entries
            upper = upper._replace(
                states=_resized(upper.states, size),
                probabilities=_resized(upper.probabilities, size),
                reciprocals=_resized(upper.reciprocals, size),
            )
        if len(upper.dips) - upper.counters[POINTS] < self._spare:
            size = 2 * int(upper.counters[POINTS]) + 4 * self._spare
            upper = upper._replace(
                hash_table=np.full(2 << size.bit_length(), NONE),
                points=_resized(upper.points, size),
                dips=_resized(upper.dips, size),
            )
            rehash(upper)
            hsvi = hsvi._replace(
                upper_q=_resized(hsvi.upper_q, size),
                updated_at=_resized(hsvi.updated_at, size),
                upper_next=_resized(hsvi.upper_next, size),
            )
        self._hsvi = hsvi._replace(upper=upper)

    def _pruned(self) -> AlphaVectors:
        """The lower bound with only the plans that were best somewhere left active.

        If the store is nearly full, the plans that none of those goes on with are dropped from it.
        """
        lower = self._hsvi.lower
        num_active = lower.counters[ACTIVE]
        plans = lower.plan_of[:num_active][lower.was_best[:num_active]]
        spare = self._spare + len(plans)
        if len(lower.actions) - lower.counters[STORED] < spare:
            is_kept = self._with_successors(plans)
            kept = np.flatnonzero(is_kept)
            new_number = np.cumsum(is_kept) - 1
            size = 2 * len(kept) + spare
            lower = lower._replace(
                vectors=_resized(lower.vectors[kept], size),
                actions=_resized(lower.actions[kept], size),
                successors=_resized(new_number[lower.successors[kept]], size),
            )
            lower.counters[STORED] = len(kept)
            plans = new_number[plans]
        lower.counters[ACTIVE] = len(plans)
        size = len(plans) * 3 // 2 + self._longest + _SPARE_ACTIVE
        active = np.empty((lower.vectors.shape[1], size))
        active[:, : len(plans)] = lower.vectors[plans].T
        return lower._replace(
            active=active,
            plan_of=_resized(plans, size),
            was_best=np.zeros(size, bool),
            scratch_scores=np.zeros(size),
        )

    def _with_successors(self, plans: Integers) -> Flags:
        """Which stored plans are among the given ones, or follow them sooner or later."""
        from scipy import sparse

        lower = self._hsvi.lower
        count = lower.counters[STORED]
        successors = lower.successors[:count]
        offsets = np.arange(count + 1) * successors.shape[1]
        graph = sparse.csr_array(
            (np.ones(successors.size), successors.ravel(), offsets), (count, count)
        )
        return spread(graph, np.isin(np.arange(count), plans))


def _resized(array: Array, rows: int) -> Array:
    """A copy with so many rows. Those that are new hold anything."""
    resized = np.empty((rows, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array[:rows]
    return resized
