"""Visits under a policy, against dense linear algebra."""

import numpy as np
import pytest

import sterling as sl
from sterling.solvers.occupancy import long_run, occupancy
from sterling.solvers.problem import NO_PAIR, BellmanSystem


def chain(P, discount):
    transitions = sl.MRP(P, np.ones(len(P))).transitions
    system = BellmanSystem.of(transitions, discount)
    return system, np.where(system.has_action(), transitions.pairs[:-1], NO_PAIR)


def random_matrix(rng, size, most):
    P = np.zeros((size, size))
    for row in P:
        successors = rng.integers(size, size=rng.integers(1, most + 1))
        row[successors] = rng.random(len(successors)) + 0.1
    return P / P.sum(axis=1, keepdims=True)


def limit_of(P):
    limit = (P + np.eye(len(P))) / 2
    for _ in range(30):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    return limit


@pytest.mark.parametrize(("size", "most", "count"), [(6, 2, 40), (450, 4, 2)])
def test_visits_and_shares_solve_the_transposed_equations(size, most, count):
    rng = np.random.default_rng(size)
    for _ in range(count):
        P = random_matrix(rng, size, most)
        start = np.bincount(rng.integers(size, size=2), minlength=size) / 2
        expected = np.linalg.solve(np.eye(size) - 0.9 * P.T, start)
        assert occupancy(*chain(P, 0.9), start) == pytest.approx(expected, abs=1e-10)

        shares = start @ limit_of(P)
        assert long_run(*chain(P, 1.0), start) == pytest.approx(shares, abs=1e-9)
        totals = occupancy(*chain(P, 1.0), start)
        passing = shares < 1e-30
        assert np.isinf(totals[~passing]).all()
        finite = np.where(np.isinf(totals), 0, totals)
        assert totals[passing] == pytest.approx((start + finite @ P)[passing], rel=1e-9)


def test_a_long_queue_has_its_geometric_shares_from_a_start_that_it_never_sees_again():
    size = 1_500
    P = np.diag(np.full(size - 1, 0.3), 1) + np.diag(np.full(size - 1, 0.6), -1)
    P += np.diag(1 - P.sum(axis=1))
    shares = long_run(*chain(P, 1.0), np.eye(size)[-1])
    assert shares == pytest.approx(0.5 ** np.arange(1, size + 1), abs=1e-12)
