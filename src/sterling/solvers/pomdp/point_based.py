"""The point-based solver's start, its memory and its clock."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, members, owners
from sterling.compiled import bind
from sterling.models.pomdp import POMDP
from sterling.models.reachability import spread
from sterling.simulators.pomdp import SparseRows
from sterling.solvers.pomdp.bounds import NONE, Lower, Upper
from sterling.solvers.pomdp.hsvi import Belief, Branches, Solver, rehash, run_trials
from sterling.solvers.pomdp.policy import BeliefPolicy

MOST_BYTES = 2 * 2**30
"""The solver stops, with the bounds that it has, before its arrays take more."""
_LONGEST_TRIAL, _CHUNK_SECONDS = 1_000, 0.05
_SHARES = (0.8, 0.8, 0.8, 0.3)
"""Shallow trials lower the upper bound soonest, and deep ones find better plans."""


def informed(model: POMDP, rewards: Floats, discount: float, q: Floats, until: float) -> Floats:
    """From any upper bound: Q(s, a) ← r + γ Σ_o max_a′ Σ_s′ P(s′ | s, a) O(o | a, s′) Q(s′, a′)"""
    from scipy import sparse

    P, shows, width = model.P, model.O, len(model.actions)
    pair = owners(P.indptr).astype(np.int64)
    arrivals = P.indices * width + pair % width
    if np.diff(shows.indptr)[arrivals].sum(dtype=np.int64) > MOST_BYTES / 100:
        return q
    entries, offsets = members(shows.indptr, arrivals)
    move = owners(offsets)
    keys, row = np.unique(pair[move] * shows.shape[1] + shows.indices[entries], return_inverse=True)
    joint = sparse.csr_array(
        (P.data[move] * shows.data[entries], (row, P.indices[move])), (len(keys), len(q))
    )
    while time.perf_counter() < until:
        ahead = np.bincount(keys // shows.shape[1], (joint @ q).max(axis=1)).reshape(q.shape)
        q, before = np.minimum(q, rewards + discount * ahead), q
        if (before - q).max() <= 1e-7 * (1 - discount) * np.abs(q).max():
            break
    return q


def _longer(array: Any, size: int) -> Any:
    longer = np.empty((size, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array[:size]
    return longer


class PointBased:
    def __init__(
        self, model: POMDP, rewards: Floats, discount: float, q: Floats, blind: Floats
    ) -> None:
        """`q` is an upper bound, and `blind` holds the value of taking each action for ever."""
        (size, width), count = rewards.shape, len(model.observations)
        checks.fits_in_memory(
            "This POMDP", 12 * size * count + 8e3 * (size + width * count), "Merge observations."
        )
        self.model, support = model, np.flatnonzero(model.start)
        self._start = Belief(support.astype(np.uint32), model.start[support])
        self._longest = min(_LONGEST_TRIAL, math.ceil(-25 / math.log(max(discount, 1e-3))))
        lists = (
            np.zeros(size + 1, np.uint32),
            np.zeros(count, np.int64),
            np.zeros((count, size), np.uint32),
        )
        branches = Branches(
            SparseRows.of(model.P),
            SparseRows.of(model.O),
            rewards,
            np.zeros(size),
            *lists,
            np.zeros((count, size)),
        )
        upper = Upper(
            informed=np.ascontiguousarray(q),
            corners=q.max(axis=1),
            used=np.zeros(3, np.int64),
            latest=np.full(size, NONE),
            table=np.full(1, NONE),
            scratch=np.zeros(size),
            scratch_q=np.zeros(width),
            states=np.zeros(0, np.uint32),
            chances=np.zeros(0),
            inverses=np.zeros(0),
            points=np.zeros((0, 6), np.int64),
            dips=np.zeros(0),
        )
        each = np.arange(width)
        lower = Lower(
            np.array([width, width]),
            blind,
            each,
            np.ones(width, bool),
            np.zeros(width),
            blind.T.copy(),
            each,
            np.repeat(each[:, None], count, axis=1),
        )
        self._solver = Solver(
            discount=max(discount, 1e-300),
            branches=branches,
            upper=upper,
            lower=lower,
            path=np.zeros(self._longest, np.int64),
            followers=np.zeros(count, np.int64),
            ahead=np.zeros(size),
            gaps=np.zeros(2),
            q=np.zeros((0, width)),
            checked=np.zeros((0, width), np.int64),
            above=np.zeros((0, width, count)),
        )
        self._make_room()

    def _needed(self, plans: Any) -> Flags:
        """The given plans, and all that they go on with."""
        from scipy import sparse

        lower = self._solver.lower
        count, successors = lower.used[0], lower.successors[: lower.used[0]]
        offsets = np.arange(count + 1) * successors.shape[1]
        graph = sparse.csr_array(
            (np.ones(successors.size), successors.ravel(), offsets), (count, count)
        )
        return spread(graph, np.isin(np.arange(count), plans))

    def _pruned(self) -> Lower:
        lower, spare = self._solver.lower, 2 * self._longest + 2
        plans = lower.plan_of[: lower.used[1]][lower.wanted[: lower.used[1]]]
        if len(lower.actions) - lower.used[0] < spare + len(plans):
            kept = self._needed(plans)
            ranks, count = np.cumsum(kept) - 1, int(kept.sum())
            arrays = lower.vectors, lower.actions, lower.successors
            vectors, actions, successors = (
                _longer(a[: len(kept)][kept], 2 * count + spare + len(plans)) for a in arrays
            )
            successors[:count], plans, lower.used[0] = (
                ranks[successors[:count]],
                ranks[plans],
                count,
            )
            lower = lower._replace(vectors=vectors, actions=actions, successors=successors)
        size, lower.used[1] = len(plans) * 3 // 2 + self._longest + 200, len(plans)
        active = np.empty((lower.vectors.shape[1], size))
        active[:, : len(plans)] = lower.vectors[plans].T
        own = {
            "plan_of": _longer(plans, size),
            "wanted": np.zeros(size, bool),
            "scores": np.zeros(size),
        }
        return lower._replace(active=active, **own)

    def _make_room(self) -> None:
        solver, upper, spare = self._solver, self._solver.upper, 2 * self._longest + 2
        if not solver.has_room(self._longest, 0):
            solver = solver._replace(lower=self._pruned())
        if len(upper.states) - upper.used[1] < spare * len(upper.corners):
            size = 2 * upper.used[1] + 2 * spare * len(upper.corners)
            upper = upper._replace(
                **{n: _longer(getattr(upper, n), size) for n in ("states", "chances", "inverses")}
            )
        if len(upper.dips) - upper.used[0] < spare:
            size = 2 * int(upper.used[0]) + 4 * spare
            upper = upper._replace(
                table=np.full(2 << size.bit_length(), NONE),
                points=_longer(upper.points, size),
                dips=_longer(upper.dips, size),
            )
            solver = solver._replace(
                **{n: _longer(getattr(solver, n), size) for n in ("q", "checked", "above")}
            )
            rehash(upper)
        self._solver = solver._replace(upper=upper)

    def run(self, tolerance: float, left: Callable[[], float]) -> Iterator[tuple[float, float]]:
        """The start's lower and upper bound after each chunk, while time and memory are left."""
        trials, turn, seen = 0, 0, None
        while True:
            began, solver = time.perf_counter(), self._solver
            share = _SHARES[turn % len(_SHARES)]
            asked = max(int(trials * share), min(trials, 1))
            done = bind(run_trials, solver, self._start, asked, tolerance, share)()
            low, high = solver.gaps.tolist()
            yield low, high
            taken = (
                solver.above.nbytes + solver.lower.vectors.nbytes + 5 * solver.upper.states.nbytes
            )
            state, before = (solver.upper.used[2], solver.lower.used[0], solver.upper.used[0]), seen
            seen = state if share == min(_SHARES) else seen
            stalled = share == min(_SHARES) and state == before
            if high - low <= tolerance or left() <= 0 or taken > MOST_BYTES / 2 or stalled:
                return
            pace = max(done, 1) / share / (time.perf_counter() - began)
            trials, turn = (
                max(1, min(4 * trials, int(pace * min(_CHUNK_SECONDS, left())))),
                turn + 1,
            )
            self._make_room()

    def policy(self) -> BeliefPolicy:
        lower = self._solver.lower
        values = self._start.chances @ lower.active[self._start.states, : lower.used[1]]
        kept = np.flatnonzero(self._needed([lower.plan_of[values.argmax()]]))
        kept = np.union1d(kept, np.flatnonzero(self._needed(lower.plan_of[: lower.used[1]])))
        return BeliefPolicy(
            self.model, np.ascontiguousarray(lower.vectors[kept].T), lower.actions[kept]
        )
