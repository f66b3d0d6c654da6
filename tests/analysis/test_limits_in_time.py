"""Limits and frontiers of models with rates, durations or steps, against plain linear programs."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog

import sterling as sl

STATES, ACTIONS, STEPS = 4, 2, 3
LEAVING = np.repeat(np.eye(STATES), ACTIONS, axis=0)
"""A row for each pair, with 1 at its state."""


def by_pair(array):
    return array.reshape(STATES * ACTIONS, *array.shape[2:])


def random_numbers(rng, *shape):
    """Weights of next states, and the reward and the use of each pair."""
    weights = rng.random((*shape, STATES, ACTIONS, STATES)) + 0.1
    return weights, *rng.random((2, *shape, STATES, ACTIONS))


def stationary_program(net_outflow, time, discount):
    """The flow equations. For the average, the flows take one unit of time."""
    if discount is None:
        return np.vstack([net_outflow.T, time]), np.append(np.zeros(STATES), 1)
    return net_outflow.T, np.eye(STATES)[0]


def durations(rng, discount, instant=False):
    weights, reward, use = random_numbers(rng)
    P = weights / weights.sum(axis=2, keepdims=True)
    days = rng.integers(1, 6, P.shape)
    days[0, 0] *= not instant

    def outcomes(s, a):
        for to in range(STATES):
            yield (
                P[s, a, to],
                to,
                {"reward": reward[s, a], "use": use[s, a], "days": days[s, a, to]},
            )

    model = sl.MDP.from_function(outcomes, range(ACTIONS), 0).replace(duration="days")
    kept = by_pair(P * (discount or 1) ** days)
    flows = stationary_program(LEAVING - kept, by_pair((P * days).sum(axis=2)), discount)
    return model, flows, reward.ravel(), use.ravel()


def instants(rng, discount):
    return durations(rng, discount, instant=True)


def rates(rng, discount):
    rate, reward, use = random_numbers(rng)
    rate *= rng.integers(1, 6, (STATES, ACTIONS, 1))
    model = sl.MDP.from_rates(
        lambda s, a: [(rate[s, a, to], to, {"reward": reward[s, a]}) for to in range(STATES)],
        range(ACTIONS),
        0,
        lambda s, a: {"use": use[s, a]},
    )
    total = by_pair(rate.sum(axis=2))
    net_outflow = LEAVING * (total - math.log(discount or 1))[:, None] - by_pair(rate)
    flows = stationary_program(net_outflow, np.ones(len(total)), discount)
    return model, flows, total * reward.ravel(), use.ravel()


def steps(rng, discount):
    weights, reward, use = random_numbers(rng, STEPS)
    P = weights / weights.sum(axis=3, keepdims=True)

    def outcomes(s, a, t):
        amounts = {"reward": reward[t, s, a], "use": use[t, s, a]}
        return [(P[t, s, a, to], to, amounts) for to in range(STATES)]

    model = sl.MDP.from_function(outcomes, range(ACTIONS), 0, horizon=STEPS)
    balance = np.kron(np.eye(STEPS), LEAVING.T)
    for t in range(1, STEPS):
        rows, columns = t * STATES, (t - 1) * len(LEAVING)
        balance[rows : rows + STATES, columns : columns + len(LEAVING)] = (
            -discount * by_pair(P[t - 1]).T
        )
    return model, (balance, np.eye(STEPS * STATES)[0]), reward.ravel(), use.ravel()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("build", "discount"),
    [
        (durations, 0.9),
        (durations, None),
        (instants, 0.9),
        (rates, 0.9),
        (rates, None),
        (steps, 0.9),
    ],
)
def test_a_limit(build, discount, seed):
    model, (balance, start), reward, use = build(np.random.default_rng(seed), discount)
    objective = {"criterion": "average"} if discount is None else {"discount": discount}
    free = linprog(-reward, A_eq=balance, b_eq=start)
    least = linprog(use, A_eq=balance, b_eq=start).fun
    limit = 0.45 * least + 0.55 * use @ free.x + 1e-4
    best = -linprog(-reward, [use], [limit], balance, start).fun

    solution = sl.solve(model, at_most={"use": limit}, **objective)
    assert solution.start_value == pytest.approx(best, abs=1e-6)
    estimate = sl.evaluate(solution.policy, model, **objective)
    assert estimate.value == pytest.approx(best, abs=1e-6)
    assert sl.evaluate(solution.policy, model, reward="use", **objective).value <= limit + 1e-6
    visits = np.atleast_2d(solution.visits).sum(axis=0)
    assert visits == pytest.approx(estimate.visits, abs=1e-6)
