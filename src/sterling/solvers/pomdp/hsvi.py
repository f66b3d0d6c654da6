"""Heuristic search value iteration, or HSVI (Smith and Simmons 2005; Kurniawati et al. 2008).

A trial follows the action with the highest upper bound, and the observation that adds most to the
gap between the bounds. It then backs both bounds up along its path.
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, Integers
from sterling.compiled import kernel, part
from sterling.models.pomdp import POMDP
from sterling.simulators.pomdp import SparseRows
from sterling.solvers.pomdp.lower_bound import ACTIVE, STORED, AlphaVectors
from sterling.solvers.pomdp.upper_bound import (
    CLOCK,
    ENTRIES,
    FIRST,
    NONE,
    POINTS,
    STOP,
    SawtoothBound,
)

START = 0
"""The point of the start belief."""

_LEAST_IMPROVEMENT = 1e-13
"""A new plan must beat the best one by this share, so that rounding alone adds none."""


@part
class SparseBelief(NamedTuple):
    states: Integers
    weights: Floats


@part
class BeliefUpdate(NamedTuple):
    """The beliefs that follow one action. Each sums to the probability of its observation."""

    transitions: SparseRows
    sensor: SparseRows
    rewards: Floats
    counts: Integers
    """The length of each observation's row of `states` and `weights`."""
    states: Integers
    weights: Floats
    scratch_predicted: Floats
    scratch_reached: Integers

    @classmethod
    def of(cls, model: POMDP, rewards: Floats) -> "BeliefUpdate":
        num_states = len(model.states)
        num_observations = len(model.observations)
        return cls(
            transitions=SparseRows.of(model.P),
            sensor=SparseRows.of(model.O),
            rewards=rewards,
            counts=np.zeros(num_observations, np.int64),
            states=np.zeros((num_observations, num_states), np.uint32),
            weights=np.zeros((num_observations, num_states)),
            scratch_predicted=np.zeros(num_states),
            scratch_reached=np.zeros(num_states + 1, np.uint32),
        )

    def expand(self, belief: SparseBelief, action: int) -> float:
        """Work out the belief after each observation, and return the expected reward."""
        transitions, sensor = self.transitions, self.sensor
        predicted, reached = self.scratch_predicted, self.scratch_reached
        num_actions = self.rewards.shape[1]
        reward = 0.0
        count = 0
        for k, state in enumerate(belief.states):
            weight = belief.weights[k]
            reward += weight * self.rewards[state, action]
            row = state * num_actions + action
            for i in range(transitions.offsets[row], transitions.offsets[row + 1]):
                next_state = transitions.columns[i]
                flow = weight * transitions.values[i]
                # To spare a branch, each state is written, and is overwritten unless it is new.
                reached[count] = next_state
                count += predicted[next_state] == 0 and flow > 0
                predicted[next_state] += flow
        for observation in range(len(self.counts)):
            self.counts[observation] = 0
        for next_state in reached[:count]:
            weight = predicted[next_state]
            predicted[next_state] = 0
            row = next_state * num_actions + action
            for i in range(sensor.offsets[row], sensor.offsets[row + 1]):
                observation = sensor.columns[i]
                self.states[observation, self.counts[observation]] = next_state
                self.weights[observation, self.counts[observation]] = weight * sensor.values[i]
                self.counts[observation] += 1
        return reward

    def after(self, observation: int) -> SparseBelief:
        count = self.counts[observation]
        return SparseBelief(self.states[observation][:count], self.weights[observation][:count])


@part
class HSVI(NamedTuple):
    discount: float
    update: BeliefUpdate
    upper: SawtoothBound
    lower: AlphaVectors
    upper_q: Floats
    """An upper bound for each point and action."""
    updated_at: Integers
    """The clock of the upper bound when that was worked out, or NONE."""
    upper_next: Floats
    """An upper bound for the belief after each point, action and observation."""
    start_bounds: Floats
    """The lower and the upper bound of the start."""
    scratch_path: Integers
    scratch_successors: Integers
    scratch_next_values: Floats

    def belief(self, point: int) -> SparseBelief:
        first, stop = self.upper.points[point, FIRST], self.upper.points[point, STOP]
        return SparseBelief(self.upper.states[first:stop], self.upper.probabilities[first:stop])

    def point_of(self, belief: SparseBelief, total: float) -> int:
        """The point of a belief. A new one starts with the fast informed bound of each action."""
        next_new = self.upper.counters[POINTS]
        point = self.upper.find_or_add(belief.states, belief.weights, total)
        if point == next_new:
            states, weights = self.belief(point)
            self.upper.informed_value(states, weights)
            for action in range(self.upper_q.shape[1]):
                self.upper_q[point, action] = self.upper.scratch_q[action]
                self.updated_at[point, action] = NONE
        return point

    def back_up_upper(self, point: int) -> int:
        """Bring the action that looks best up to date, until one stays best. Returns that one."""
        q = self.upper_q[point]
        updated_at = self.updated_at[point]
        now = self.upper.counters[CLOCK]
        while True:
            action = 0
            for other in range(1, len(q)):
                if q[other] > q[action]:
                    action = other
            if updated_at[action] == now:
                self.upper.lower_to(point, q[action])
                return action
            value = self.update.expand(self.belief(point), action)
            upper_next = self.upper_next[point, action]
            since = updated_at[action]
            for observation in range(len(upper_next)):
                states, weights = self.update.after(observation)
                if len(states):
                    if since == NONE:
                        known = self.upper.informed_value(states, weights)
                    else:
                        known = upper_next[observation]
                    upper_next[observation] = self.upper.tightened(states, weights, known, since)
                    value += self.discount * upper_next[observation]
            q[action] = min(q[action], value)
            updated_at[action] = now

    def back_up_lower(self, point: int) -> None:
        """The point-based backup: add the best plan for this belief, if it beats all others."""
        lower = self.lower
        belief = self.belief(point)
        current_plan, best = lower.best(belief.states, belief.weights)
        best += _LEAST_IMPROVEMENT * abs(best)
        best_action = NONE
        successors = lower.successors[lower.counters[STORED]]
        for action in range(self.upper_q.shape[1]):
            if self.upper_q[point, action] <= best:
                continue
            value = self.update.expand(belief, action)
            for observation in range(len(successors)):
                states, weights = self.update.after(observation)
                if len(states):
                    plan, plan_value = lower.best(states, weights)
                    value += self.discount * plan_value
                else:  # The observation cannot happen from this belief, so any plan will do.
                    plan = current_plan
                self.scratch_successors[observation] = plan
            if value > best:
                best = value
                best_action = action
                for observation in range(len(successors)):
                    successors[observation] = self.scratch_successors[observation]
        if best_action != NONE:
            self.add_plan(best_action, successors)

    def add_plan(self, action: int, successors: Integers) -> None:
        """α(s) = r(s, a) + γ Σ P(s′ | s, a) O(o | a, s′) α_o(s′)"""
        transitions, sensor = self.update.transitions, self.update.sensor
        rewards = self.update.rewards
        num_states, num_actions = rewards.shape
        vectors = self.lower.vectors
        next_values = self.scratch_next_values
        for state in range(num_states):
            row = state * num_actions + action
            total = 0.0
            for i in range(sensor.offsets[row], sensor.offsets[row + 1]):
                total += sensor.values[i] * vectors[successors[sensor.columns[i]], state]
            next_values[state] = total
        plan = self.lower.counters[STORED]
        for state in range(num_states):
            row = state * num_actions + action
            total = 0.0
            for i in range(transitions.offsets[row], transitions.offsets[row + 1]):
                total += transitions.values[i] * next_values[transitions.columns[i]]
            vectors[plan, state] = rewards[state, action] + self.discount * total
        self.lower.actions[plan] = action
        self.lower.keep_new_plan()

    def widest_observation(self, point: int, action: int, allowed: float) -> tuple[int, float]:
        """The observation with the most excess uncertainty, or NONE, and its probability."""
        self.update.expand(self.belief(point), action)
        widest = NONE
        widest_probability = 0.0
        most_excess = 0.0
        for observation in range(self.upper_next.shape[2]):
            states, weights = self.update.after(observation)
            if len(states):
                probability = 0.0
                for weight in weights:
                    probability += weight
                _, lower = self.lower.best(states, weights)
                gap = self.upper_next[point, action, observation] - lower
                excess = gap - probability * allowed
                if excess > most_excess:
                    widest = observation
                    widest_probability = probability
                    most_excess = excess
        return widest, widest_probability

    def trial(self, allowed: float) -> None:
        """Descend until the gap is within `allowed`, which grows by 1 / γ at each step."""
        path = self.scratch_path
        point = START
        depth = 0
        while True:
            path[depth] = point
            depth += 1
            allowed /= self.discount
            action = self.back_up_upper(point)
            observation, probability = self.widest_observation(point, action, allowed)
            if observation == NONE or depth == len(path) or not self.has_room(depth + 1, 1):
                break
            point = self.point_of(self.update.after(observation), probability)
        for step in range(depth - 1, -1, -1):
            self.back_up_upper(path[step])
            self.back_up_lower(path[step])

    def has_room(self, plans: int, points: int) -> bool:
        upper, lower = self.upper, self.lower
        spare_stored = len(lower.actions) - lower.counters[STORED]
        spare_active = len(lower.plan_of) - lower.counters[ACTIVE]
        spare_points = len(upper.dips) - upper.counters[POINTS]
        spare_beliefs = (len(upper.states) - upper.counters[ENTRIES]) // len(upper.corners)
        return (
            min(spare_stored, spare_active) > plans and min(spare_points, spare_beliefs) >= points
        )

    def measure_gap(self) -> float:
        """Bring `start_bounds` up to date, and return their distance."""
        states, weights = self.belief(START)
        _, lower = self.lower.best(states, weights)
        informed = self.upper.informed_value(states, weights)
        upper = self.upper.tightened(states, weights, informed, NONE)
        self.start_bounds[0] = lower
        self.start_bounds[1] = upper
        return upper - lower


@kernel
def run_trials(hsvi: HSVI, start: SparseBelief, trials: int, tolerance: float, share: float) -> int:
    """Each trial aims to leave a `share` of the gap. Returns how many were run."""
    if hsvi.upper.counters[POINTS] == 0:
        hsvi.point_of(start, 1.0)
    longest = len(hsvi.scratch_path)
    done = 0
    while done < trials:
        gap = hsvi.measure_gap()
        if gap <= tolerance or not hsvi.has_room(longest, longest):
            break
        hsvi.trial(max(share * gap, 0.9 * tolerance))
        done += 1
    hsvi.measure_gap()
    return done
