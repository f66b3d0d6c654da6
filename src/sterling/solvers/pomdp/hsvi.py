"""Heuristic search value iteration (Smith and Simmons 2005; Kurniawati, Hsu and Lee 2008).

A trial follows the action with the highest upper bound, and the observation that adds most to the
gap, and then backs both bounds up along its path.
"""

from typing import NamedTuple

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.simulators.pomdp import SparseRows
from sterling.solvers.pomdp.bounds import FIRST, KEY, NONE, STOP, Lower, Upper


@part
class Belief(NamedTuple):
    states: Integers
    chances: Floats


@part
class Branches(NamedTuple):
    """What one action makes of a belief: for each observation, a belief that sums to its chance."""

    moves: SparseRows
    shows: SparseRows
    rewards: Floats
    predicted: Floats
    reached: Integers
    counts: Integers
    states: Integers
    chances: Floats

    def expand(self, belief: Belief, action: int) -> float:
        """Returns the mean reward."""
        moves, shows, width, count, reward = self.moves, self.shows, self.rewards.shape[1], 0, 0.0
        for k, state in enumerate(belief.states):
            row, chance = state * width + action, belief.chances[k]
            reward += chance * self.rewards[state, action]
            for i in range(moves.offsets[row], moves.offsets[row + 1]):
                after, flow = moves.columns[i], chance * moves.values[i]
                self.reached[count] = after
                count += self.predicted[after] == 0 and flow > 0
                self.predicted[after] += flow
        for seen in range(len(self.counts)):
            self.counts[seen] = 0
        for after in self.reached[:count]:
            row, chance = after * width + action, self.predicted[after]
            self.predicted[after] = 0
            for i in range(shows.offsets[row], shows.offsets[row + 1]):
                seen = shows.columns[i]
                self.states[seen, self.counts[seen]] = after
                self.chances[seen, self.counts[seen]] = chance * shows.values[i]
                self.counts[seen] += 1
        return reward

    def after(self, seen: int) -> Belief:
        return Belief(
            self.states[seen][: self.counts[seen]], self.chances[seen][: self.counts[seen]]
        )


@part
class Solver(NamedTuple):
    discount: float
    branches: Branches
    upper: Upper
    lower: Lower
    path: Integers
    followers: Integers
    ahead: Floats
    gaps: Floats
    q: Floats
    """For each point and action, an upper bound."""
    checked: Integers
    """When it was worked out."""
    above: Floats
    """The same for each observation after it."""

    def belief(self, point: int) -> Belief:
        first, stop = self.upper.points[point, FIRST], self.upper.points[point, STOP]
        return Belief(self.upper.states[first:stop], self.upper.chances[first:stop])

    def point_at(self, belief: Belief, total: float) -> int:
        count = self.upper.used[0]
        point = self.upper.point_at(belief.states, belief.chances, total)
        if point == count:
            own = self.belief(point)
            self.upper.first_guess(own.states, own.chances)
            for action in range(self.q.shape[1]):
                self.q[point, action], self.checked[point, action] = (
                    self.upper.scratch_q[action],
                    NONE,
                )
        return point

    def back_up_upper(self, point: int) -> int:
        """Only the action that looks best is brought up to date, until one stays best."""
        q, checked, now = self.q[point], self.checked[point], self.upper.used[2]
        while True:
            action = 0
            for other in range(1, len(q)):
                action = other if q[other] > q[action] else action
            if checked[action] == now:
                self.upper.lower_to(point, q[action])
                return action
            value, above = (
                self.branches.expand(self.belief(point), action),
                self.above[point, action],
            )
            for seen in range(len(above)):
                states, chances = self.branches.after(seen)
                if len(states):
                    known = (
                        self.upper.first_guess(states, chances)
                        if checked[action] == NONE
                        else above[seen]
                    )
                    above[seen] = self.upper.tightened(states, chances, known, checked[action])
                    value += self.discount * above[seen]
            q[action], checked[action] = min(q[action], value), now

    def back_up_lower(self, point: int) -> None:
        """α(s) = r(s, a) + γ Σ P(s′ | s, a) O(o | a, s′) α_o(s′), for the best action."""
        lower, belief, choice = self.lower, self.belief(point), NONE
        usual, best = lower.best(belief.states, belief.chances)
        successors, best = lower.successors[lower.used[0]], best + 1e-13 * abs(best)
        for action in range(self.q.shape[1]):
            if self.q[point, action] <= best:
                continue
            value = self.branches.expand(belief, action)
            for seen in range(len(successors)):
                states, chances = self.branches.after(seen)
                self.followers[seen], below = (
                    lower.best(states, chances) if len(states) else (usual, 0.0)
                )
                value += self.discount * below
            if value > best:
                best, choice = value, action
                for seen in range(len(successors)):
                    successors[seen] = self.followers[seen]
        if choice != NONE:
            self.write_plan(choice, successors)

    def write_plan(self, action: int, successors: Integers) -> None:
        moves, shows, rewards = self.branches.moves, self.branches.shows, self.branches.rewards
        vectors, plan, width = self.lower.vectors, self.lower.used[0], rewards.shape[1]
        for state in range(len(rewards)):
            total, row = 0.0, state * width + action
            for i in range(shows.offsets[row], shows.offsets[row + 1]):
                total += shows.values[i] * vectors[successors[shows.columns[i]], state]
            self.ahead[state] = total
        for state in range(len(rewards)):
            total, row = 0.0, state * width + action
            for i in range(moves.offsets[row], moves.offsets[row + 1]):
                total += moves.values[i] * self.ahead[moves.columns[i]]
            vectors[plan, state] = rewards[state, action] + self.discount * total
        self.lower.actions[plan] = action
        self.lower.activate()

    def trial(self, allowed: float) -> None:
        """It stops where the gap is within `allowed`, which grows by 1 / γ at each step."""
        point, depth = 0, 0
        while True:
            self.path[depth], depth = point, depth + 1
            action, allowed = self.back_up_upper(point), allowed / self.discount
            self.branches.expand(self.belief(point), action)
            excess, choice, chance = 0.0, NONE, 0.0
            for seen in range(self.above.shape[2]):
                states, chances = self.branches.after(seen)
                if len(states):
                    total = 0.0
                    for own in chances:
                        total += own
                    gap = self.above[point, action, seen] - self.lower.best(states, chances)[1]
                    if gap - total * allowed > excess:
                        excess, choice, chance = gap - total * allowed, seen, total
            if choice == NONE or depth == len(self.path) or not self.has_room(depth + 1, 1):
                break
            point = self.point_at(self.branches.after(choice), chance)
        for step in range(depth - 1, -1, -1):
            self.back_up_upper(self.path[step])
            self.back_up_lower(self.path[step])

    def has_room(self, plans: int, points: int) -> bool:
        upper, lower = self.upper, self.lower
        spare = min(len(lower.actions) - lower.used[0], len(lower.plan_of) - lower.used[1])
        entries = (len(upper.states) - upper.used[1]) // len(upper.corners)
        return spare > plans and min(len(upper.dips) - upper.used[0], entries) >= points

    def measure(self) -> float:
        """Write the start's bounds to `gaps`, and return their distance."""
        states, chances = self.belief(0)
        self.gaps[0] = self.lower.best(states, chances)[1]
        self.gaps[1] = self.upper.tightened(
            states, chances, self.upper.first_guess(states, chances), NONE
        )
        return self.gaps[1] - self.gaps[0]


@kernel
def run_trials(solver: Solver, start: Belief, trials: int, tolerance: float, share: float) -> int:
    """Each trial aims at a `share` of the gap. Returns how many there was room for."""
    if solver.upper.used[0] == 0:
        solver.point_at(start, 1.0)
    done = 0
    while done < trials:
        gap = solver.measure()
        if gap <= tolerance or not solver.has_room(len(solver.path), len(solver.path)):
            break
        solver.trial(max(share * gap, 0.9 * tolerance))
        done += 1
    solver.measure()
    return done


@kernel
def rehash(upper: Upper) -> None:
    for point in range(upper.used[0]):
        upper.table[upper.slot(upper.points[point, KEY])] = point
