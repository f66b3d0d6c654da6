"""Robust and logit bounds are proofs: checked on random models against answers in 60 digits."""

import os
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pytest
from exact_backups import Game
from scipy.optimize import linprog
from sharing import always_shared
from test_bounds import random_spec

import sterling as sl

MODELS = int(os.environ.get("STERLING_TEST_MODELS", 500)) // 5


def model_of(spec, sign):
    """With a sign of -1, the same model in costs."""

    def outcomes(state, action):
        return [(p, to, sign * reward, ends) for p, to, reward, ends in spec[state][action]]

    start = dict.fromkeys(spec, 1 / len(spec))
    return sl.MDP.from_function(outcomes, spec.__getitem__, start, minimize=sign < 0)


def cases(seed):
    """A model, its sign, its ambiguity, and the function by which the oracle reads that."""
    for index in range(MODELS):
        rng = np.random.default_rng([seed, index])
        spec = random_spec(rng)
        table = rng.choice([0, 1e-9, 0.1, 0.5, 2 / 3, 1, 1.9, 2, 7], (len(spec), 3))
        is_one_number = rng.random() < 0.5
        if is_one_number:
            table[:] = table[0, 0]
        sign = int(rng.choice([1, -1]))

        def distance(state, action, table=table):
            return float(table[state, action])

        with always_shared() if index % 3 == 0 else nullcontext():
            model = model_of(spec, sign)
            yield rng, spec, model, sign, table[0, 0] if is_one_number else distance, distance


def weights_of(model, probabilities):
    rows = dict(zip(model.states, probabilities.tolist(), strict=True))
    return [dict(zip(model.actions, rows[state], strict=True)) for state in sorted(rows)]


def assert_within(model, values, sign, truth, bound):
    for state, value in zip(model.states, values.tolist(), strict=True):
        assert abs(sign * Decimal(value) - truth[state]) <= bound


def largest_reward(spec):
    return max(abs(o[2]) for actions in spec.values() for row in actions.values() for o in row)


def random_temperature(rng):
    return float(rng.choice([0, 0, 0, 1e-300, 1e-12, 1e-3, 1, 1, 30, 1e9]))


def test_the_discounted_values_and_the_policy_are_within_the_bound():
    for rng, spec, model, sign, ambiguity, distance in cases(1):
        discount = float(rng.choice([0, 0.5, 0.9, 0.99, 0.9999]))
        temperature = random_temperature(rng)
        game = Game(spec, discount, distance, temperature)
        best = game.optimum()
        size = max(float(max(map(abs, best))), temperature, largest_reward(spec))
        for method in ("auto", "policy_iteration", "value_iteration")[: 2 + (discount < 0.99)]:
            solution = sl.solve(
                model, method, discount=discount, ambiguity=ambiguity, temperature=temperature
            )
            assert solution.error_bound <= max(1e-6, 1e-7 * size)
            assert_within(model, solution.values, sign, best, solution.error_bound)
            earned = game.value_of(weights_of(model, solution.probabilities))
            assert max(a - b for a, b in zip(best, earned, strict=True)) <= solution.error_bound


def test_the_values_and_the_policy_over_a_horizon_are_within_the_bound():
    for rng, spec, model, sign, ambiguity, distance in cases(2):
        discount, horizon = float(rng.choice([0.5, 1])), int(rng.integers(1, 6))
        temperature = random_temperature(rng)
        game = Game(spec, discount, distance, temperature)
        solution = sl.solve(
            model, discount=discount, horizon=horizon, ambiguity=ambiguity, temperature=temperature
        )
        best = game.over(horizon)
        assert_within(model, solution.values[0], sign, best, solution.error_bound)
        earned = game.over(horizon, [weights_of(model, one) for one in solution.probabilities])
        assert max(a - b for a, b in zip(best, earned, strict=True)) <= solution.error_bound


def test_the_worst_case_of_a_policy_that_randomizes_is_within_the_bound():
    for rng, spec, model, sign, ambiguity, distance in cases(3):
        discount = float(rng.choice([0, 0.9, 0.9999]))
        horizon = rng.choice([None, None, 3])
        weights = rng.choice([1e-9, 1, 2], model.available.shape) * model.available
        policy = [weights_of(model, weights)] * 3
        game = Game(spec, discount, distance, 0)
        truth = game.over(3, policy) if horizon else game.value_of(policy[0])

        def shares(state, rows=policy[0]):
            return {a: w / sum(rows[state].values()) for a, w in rows[state].items() if w}

        found = sl.evaluate(shares, model, discount=discount, horizon=horizon, ambiguity=ambiguity)
        assert_within(model, np.atleast_2d(found.values)[0], sign, truth, found.error_bound)


def least_mean(worths, chances, distance):
    """min z · x over the distributions x within `distance` of `chances`, as a linear program."""
    count = len(worths)
    one, zeros, ones = np.eye(count), np.zeros(count), np.ones(count)
    limits = np.block([[one, -one], [-one, -one], [zeros, ones]])
    room = np.concatenate([chances, -chances, [distance]])
    return linprog(np.append(worths, zeros), limits, room, [np.append(ones, zeros)], [1]).fun


@pytest.mark.parametrize("seed", range(4))
def test_long_rows_with_ties_solve_the_equations_of_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    size, count = 8, 40
    chances = (
        rng.dirichlet(np.ones(count), (size, 2)) if seed % 2 else np.full((size, 2, 40), 0.025)
    )
    successors = rng.integers(size, size=chances.shape)
    rewards = rng.integers(3, size=chances.shape)
    distances = rng.choice([0.05, 0.5, 1, 1.95, 2], (size, 2))

    def outcomes(state, action):
        columns = chances[state, action], successors[state, action], rewards[state, action]
        return zip(*(column.tolist() for column in columns), strict=True)

    model = sl.MDP.from_function(outcomes, [0, 1], dict.fromkeys(range(size), 1 / size), 0.9)
    solution = sl.solve(model, ambiguity=lambda state, action: distances[state, action])
    values = np.array([solution.value(state) for state in range(size)])
    for row, state in enumerate(model.states):
        worths = rewards[state] + 0.9 * values[successors[state]]
        q = list(map(least_mean, worths, chances[state], distances[state]))
        assert solution.q[row] == pytest.approx(q, abs=1e-6)
        assert values[state] == pytest.approx(max(q), abs=1e-6)
