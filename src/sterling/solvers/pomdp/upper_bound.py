"""Upper bounds on the optimal value of a belief (Hauskrecht 2000).

A belief is given by its states and their weights. Every bound scales with the weights, which need
not sum to 1.
"""

import math
import time
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers, members, owners
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import mixed
from sterling.models.pomdp import POMDP

NONE = -1

GRAIN = 2.0**-44
"""Beliefs whose probabilities agree to within this are one point."""

KEY, FIRST, STOP, STAMP, OLDER, NEWER = range(6)
"""The columns of `SawtoothBound.points`: a point's hash, the range of its entries, the time of its
last change, and its neighbors in a doubly linked list."""

POINTS, ENTRIES, CLOCK = range(3)
"""The places in `SawtoothBound.counters`. The clock advances whenever a point is lowered."""

_SORTED_ENTRIES = 200
"""An entry moves forward by at most so many places, which keeps the sorting of a point linear."""

_MOST_JOINT_ENTRIES = 2**31 / 100
"""The fast informed bound is skipped where it would need more than about 2 GiB."""

_CONVERGED = 1e-7


def fast_informed_bound(
    model: POMDP, rewards: Floats, discount: float, q: Floats, deadline: float
) -> Floats:
    """Q(s, a) ← r + γ Σ_o max_a′ Σ_s′ P(s′ | s, a) O(o | a, s′) Q(s′, a′)

    `q` is any upper bound, and so is every iterate, so it is safe to stop at the `deadline`.
    """
    from scipy import sparse

    P, sensor = model.P, model.O
    num_actions = len(model.actions)
    num_observations = sensor.shape[1]
    pair = owners(P.indptr).astype(np.int64)
    sensor_rows = P.indices * num_actions + pair % num_actions
    if np.diff(sensor.indptr)[sensor_rows].sum(dtype=np.int64) > _MOST_JOINT_ENTRIES:
        return q

    # `joint` holds P(s′, o | s, a), with a row for each (s, a, o) that can happen.
    entries, offsets = members(sensor.indptr, sensor_rows)
    transition = owners(offsets)
    keys = pair[transition] * num_observations + sensor.indices[entries]
    keys, row = np.unique(keys, return_inverse=True)
    probabilities = P.data[transition] * sensor.data[entries]
    joint = sparse.csr_array((probabilities, (row, P.indices[transition])), (len(keys), len(q)))
    pair_of_row = keys // num_observations
    while time.perf_counter() < deadline:
        ahead = np.bincount(pair_of_row, (joint @ q).max(axis=1)).reshape(q.shape)
        before = q
        q = np.minimum(q, rewards + discount * ahead)
        if (before - q).max() <= _CONVERGED * (1 - discount) * np.abs(q).max():
            break
    return q


@part
class SawtoothBound(NamedTuple):
    """The least of the fast informed bound and the sawtooth interpolation through a set of points.

    The optimal value is convex, so a bound at one point also bounds every belief that contains a
    share of it. Each point is listed under its likeliest state, with the latest to change first.
    """

    informed_q: Floats
    """The fast informed bound, (S, A)."""
    corners: Floats
    """The bound where each state is certain."""
    counters: Integers
    latest: Integers
    """The head of each state's list of points."""
    hash_table: Integers
    states: Integers
    """The entries of all the points, with `probabilities` and their `reciprocals`."""
    probabilities: Floats
    reciprocals: Floats
    points: Integers
    dips: Floats
    """How far each point's value is below the interpolation of the corners."""
    scratch_belief: Floats
    scratch_q: Floats

    @classmethod
    def without_points(cls, informed_q: Floats) -> "SawtoothBound":
        num_states, num_actions = informed_q.shape
        return cls(
            informed_q=np.ascontiguousarray(informed_q),
            corners=informed_q.max(axis=1),
            counters=np.zeros(3, np.int64),
            latest=np.full(num_states, NONE),
            hash_table=np.full(1, NONE),
            states=np.zeros(0, np.uint32),
            probabilities=np.zeros(0),
            reciprocals=np.zeros(0),
            points=np.zeros((0, 6), np.int64),
            dips=np.zeros(0),
            scratch_belief=np.zeros(num_states),
            scratch_q=np.zeros(num_actions),
        )

    def corner_value(self, states: Integers, belief: Floats) -> float:
        total = 0.0
        for k in range(len(states)):
            total += belief[k] * self.corners[states[k]]
        return total

    def informed_value(self, states: Integers, belief: Floats) -> float:
        """The fast informed bound. That of each action is left in `scratch_q`."""
        q = self.scratch_q
        for action in range(len(q)):
            q[action] = 0
        for k in range(len(states)):
            for action in range(len(q)):
                q[action] += belief[k] * self.informed_q[states[k], action]
        best = -math.inf
        for value in q:
            best = max(best, value)
        return best

    def tightened(self, states: Integers, belief: Floats, known: float, since: int) -> float:
        """A `known` bound, lowered by the points that have changed after the time `since`.

        A point c lowers the belief b by its dip, times the share min_s b(s) / c(s).
        """
        corner_value = self.corner_value(states, belief)
        dip = max(corner_value - known, 0.0)
        dense = self.scratch_belief
        for k in range(len(states)):
            dense[states[k]] = belief[k]
        for state in states:
            point = self.latest[state]
            while point != NONE and self.points[point, STAMP] > since:
                point_dip = self.dips[point]
                useful_share = dip / point_dip
                share = math.inf
                at, stop = self.points[point, FIRST], self.points[point, STOP]
                while at < stop and share > useful_share:
                    entry = np.uint64(at)  # An unsigned index is not tested for wrapping around.
                    share = min(share, dense[self.states[entry]] * self.reciprocals[entry])
                    at += 1
                dip = max(dip, share * point_dip)
                point = self.points[point, OLDER]
        for state in states:
            dense[state] = 0
        return min(known, corner_value - dip)

    def lower_to(self, point: int, value: float) -> None:
        """Give a point a new value if that is lower, and move it to the head of its list."""
        row = self.points[point]
        entries = slice(row[FIRST], row[STOP])
        dip = self.corner_value(self.states[entries], self.probabilities[entries]) - value
        if dip <= self.dips[point]:
            return
        state = self.states[row[FIRST]]
        if self.latest[state] != point:
            if row[NEWER] != NONE:
                self.points[row[NEWER], OLDER] = row[OLDER]
            if row[OLDER] != NONE:
                self.points[row[OLDER], NEWER] = row[NEWER]
            row[OLDER] = self.latest[state]
            row[NEWER] = NONE
            if row[OLDER] != NONE:
                self.points[row[OLDER], NEWER] = point
        self.latest[state] = point
        self.counters[CLOCK] += 1
        row[STAMP] = self.counters[CLOCK]
        self.dips[point] = dip

    def slot(self, key: int) -> int:
        """Where a key is in the hash table, or would be, by linear probing."""
        mask = len(self.hash_table) - 1
        at = key & mask
        while self.hash_table[at] != NONE and self.points[self.hash_table[at], KEY] != key:
            at = (at + 1) & mask
        return at

    def find_or_add(self, states: Integers, belief: Floats, total: float) -> int:
        """The point of a belief whose weights sum to `total`."""
        key = 0
        for k in range(len(states)):
            key ^= mixed(mixed(1, int(states[k])), int(belief[k] / total / GRAIN + 0.5))
        slot = self.slot(key)
        if self.hash_table[slot] != NONE:
            return self.hash_table[slot]

        # An insertion sort puts the likeliest states first, which rule the point out soonest.
        first = self.counters[ENTRIES]
        stop = first
        for k in range(len(states)):
            probability = belief[k] / total
            if probability >= GRAIN / 2:  # Less would keep the point from bounding those it merges.
                at = stop
                earliest = max(first, stop - _SORTED_ENTRIES)
                while at > earliest and self.probabilities[at - 1] < probability:
                    self.states[at] = self.states[at - 1]
                    self.probabilities[at] = self.probabilities[at - 1]
                    at -= 1
                self.states[at] = states[k]
                self.probabilities[at] = probability
                stop += 1
        for at in range(first, stop):
            self.reciprocals[at] = 1 / self.probabilities[at]

        point = self.counters[POINTS]
        row = self.points[point]
        row[KEY] = key
        row[FIRST] = first
        row[STOP] = stop
        row[STAMP] = 0
        row[OLDER] = row[NEWER] = NONE
        self.dips[point] = 0.0
        self.hash_table[slot] = point
        self.counters[POINTS] = point + 1
        self.counters[ENTRIES] = stop
        return point


@kernel
def rehash(upper: SawtoothBound) -> None:
    """Enter every point into an empty hash table."""
    for point in range(upper.counters[POINTS]):
        upper.hash_table[upper.slot(upper.points[point, KEY])] = point
