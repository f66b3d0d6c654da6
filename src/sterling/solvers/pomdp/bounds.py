"""The two bounds of a point-based solver. Both scale with a belief, which need not sum to 1."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.arithmetic import mixed
from sterling.solvers.pomdp.policy import best_vector

NONE = -1
GRAIN = 2.0**-44
"""Beliefs that agree to within this are one point."""
KEY, FIRST, STOP, STAMP, OLDER, NEWER = range(6)


@part
class Upper(NamedTuple):
    """The least of the fast informed bound and the sawtooth through the points (Hauskrecht 2000).

    Each point is listed under its likeliest state, with the latest to change first.
    """

    informed: Floats
    """(S, A)"""
    corners: Floats
    used: Integers
    """Points, their entries, and the clock."""
    latest: Integers
    table: Integers
    scratch: Floats
    scratch_q: Floats
    states: Integers
    chances: Floats
    inverses: Floats
    points: Integers
    dips: Floats
    """How far each point's value is below the corners'."""

    def plain(self, states: Integers, belief: Floats) -> float:
        total = 0.0
        for k in range(len(states)):
            total += belief[k] * self.corners[states[k]]
        return total

    def first_guess(self, states: Integers, belief: Floats) -> float:
        q, best = self.scratch_q, -math.inf
        for action in range(len(q)):
            q[action] = 0
        for k in range(len(states)):
            for action in range(len(q)):
                q[action] += belief[k] * self.informed[states[k], action]
        for value in q:
            best = max(best, value)
        return best

    def tightened(self, states: Integers, belief: Floats, known: float, since: int) -> float:
        """A bound that is `known`, lowered by the points that have changed `since`."""
        dense, plain = self.scratch, self.plain(states, belief)
        dip = max(plain - known, 0.0)
        for k in range(len(states)):
            dense[states[k]] = belief[k]
        for state in states:
            point = self.latest[state]
            while point != NONE and self.points[point, STAMP] > since:
                own, needed = self.dips[point], dip / self.dips[point]
                share, at, stop = math.inf, self.points[point, FIRST], self.points[point, STOP]
                while at < stop and share > needed:
                    share = min(
                        share, dense[self.states[np.uint64(at)]] * self.inverses[np.uint64(at)]
                    )
                    at += 1
                dip, point = max(dip, share * own), self.points[point, OLDER]
        for state in states:
            dense[state] = 0
        return min(known, plain - dip)

    def lower_to(self, point: int, value: float) -> None:
        own = self.points[point]
        entries = slice(own[FIRST], own[STOP])
        dip = self.plain(self.states[entries], self.chances[entries]) - value
        if dip <= self.dips[point]:
            return
        head = self.states[own[FIRST]]
        if self.latest[head] != point:
            if own[NEWER] != NONE:
                self.points[own[NEWER], OLDER] = own[OLDER]
            if own[OLDER] != NONE:
                self.points[own[OLDER], NEWER] = own[NEWER]
            own[OLDER], own[NEWER] = self.latest[head], NONE
            if own[OLDER] != NONE:
                self.points[own[OLDER], NEWER] = point
        self.used[2] += 1
        self.latest[head], own[STAMP], self.dips[point] = point, self.used[2], dip

    def slot(self, key: int) -> int:
        at = key & len(self.table) - 1
        while self.table[at] != NONE and self.points[self.table[at], KEY] != key:
            at = at + 1 & len(self.table) - 1
        return at

    def point_at(self, states: Integers, belief: Floats, total: float) -> int:
        """It is added if it is new, with its likeliest states first, which rule it out soonest."""
        key = 0
        for k in range(len(states)):
            key ^= mixed(mixed(1, int(states[k])), int(belief[k] / total / GRAIN + 0.5))
        slot = self.slot(key)
        if self.table[slot] != NONE:
            return self.table[slot]
        point, first = self.used[0], self.used[1]
        stop = first
        for k in range(len(states)):
            chance, at = belief[k] / total, stop
            if chance >= GRAIN / 2:  # Less would keep the point from bounding those it merges.
                while at > max(first, stop - 200) and self.chances[at - 1] < chance:
                    self.states[at], self.chances[at], at = (
                        self.states[at - 1],
                        self.chances[at - 1],
                        at - 1,
                    )
                self.states[at], self.chances[at], stop = states[k], chance, stop + 1
        for at in range(first, stop):
            self.inverses[at] = 1 / self.chances[at]
        own = self.points[point]
        own[KEY], own[FIRST], own[STOP], own[STAMP], own[OLDER], own[NEWER] = (
            key,
            first,
            stop,
            0,
            NONE,
            NONE,
        )
        self.table[slot], self.dips[point], self.used[0], self.used[1] = point, 0.0, point + 1, stop
        return point


@part
class Lower(NamedTuple):
    """Every plan that another goes on with is kept, so that the policy earns what its vector says.

    Only the plans that have lately been best somewhere are active, and searched.
    """

    used: Integers
    """Plans, and active ones."""
    active: Floats
    """(S, active plans)"""
    plan_of: Integers
    wanted: Flags
    scores: Floats
    vectors: Floats
    actions: Integers
    successors: Integers

    def best(self, states: Integers, belief: Floats) -> tuple[int, float]:
        column = best_vector(self.active, 0, self.used[1], states, belief, self.scores)
        self.wanted[column] = True
        return self.plan_of[column], self.scores[column]

    def activate(self) -> None:
        """Keep the plan that was written after the last."""
        plan, column = self.used[0], self.used[1]
        for state in range(len(self.active)):
            self.active[state, column] = self.vectors[plan, state]
        self.plan_of[column], self.wanted[column] = plan, True
        self.used[0], self.used[1] = plan + 1, column + 1
