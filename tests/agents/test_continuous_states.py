"""Planning with continuous states."""

import gymnasium
import numpy as np
import pytest

import sterling as sl

CART = {"A": [[1, 1], [0, 1]], "B": [0, 1]}


def test_the_riccati_solutions():
    scalar = sl.solve(sl.LinearQuadratic(1, 1))
    assert [scalar.P.item(), scalar.K.item()] == pytest.approx([1.618034, 0.618034])
    for discount, K in [(1, [0.422082, 1.243929]), (0.9, [0.388182, 1.181735])]:
        solution = sl.solve(sl.LinearQuadratic(**CART, discount=discount))
        assert solution.K[0] == pytest.approx(K, abs=1e-6)
        assert solution.residual < 1e-10


@pytest.mark.parametrize(
    ("A", "B", "Q"),
    [([[1.2, 0], [0, 0.5]], [1, 1], [[0, 0], [0, 1]]), (np.eye(2), [1, 0], [[1, -1], [-1, 1]])],
)
def test_what_costs_nothing_is_left_unsteady(A, B, Q):
    problem, P = sl.LinearQuadratic(A, B, Q), np.zeros((2, 2))
    A, B = problem.A, problem.B
    for _ in range(60):
        P = Q + A.T @ P @ (A - B @ np.linalg.solve(1 + B.T @ P @ B, B.T @ P @ A))
    np.testing.assert_allclose(sl.solve(problem).P, P, atol=1e-8)


def test_a_grid_of_a_random_problem_gives_a_steady_policy():
    problem, menu = sl.LinearQuadratic(1, 1, discount=0.9, noise=0.1), np.linspace(-2, 2, 41)
    result, exact = sl.discretize(problem, actions=menu, low=-4, high=4, seed=0), sl.solve(problem)
    assert len({result.policy([1.0]).item() for _ in range(5)}) == 1
    assert result.policy([1.0]) == pytest.approx(exact.policy([1.0]), abs=0.15)
    assert result.value([1.0]) == pytest.approx(exact.value([1.0]), rel=0.1)


def test_the_simulator_earns_the_exact_value():
    problem = sl.LinearQuadratic(**CART, discount=0.9, noise=[[0.2, 0.1], [0.1, 0.3]])
    solution = sl.solve(problem)
    estimate = sl.evaluate(solution.policy, problem, 1_000, seed=0)
    assert solution.start_value == pytest.approx(estimate.value, abs=estimate.high - estimate.low)


def test_a_gaussian_policy_gradient_nears_the_optimum():
    problem = sl.LinearQuadratic(0.9, 1, discount=0.9, noise=0.1)
    learner, best = sl.train(sl.PPO(), problem, 200_000, seed=0), sl.solve(problem)
    estimate = sl.evaluate(learner, problem, 1_000, seed=0, baseline=best.policy)
    assert estimate.difference.value > 0.1 * best.start_value


@pytest.mark.parametrize("method", [sl.fitted_value_iteration, sl.discretize])
def test_mountain_car(method):
    result = method("MountainCar-v0", seed=0)
    assert sl.evaluate(result.policy, gymnasium.make("MountainCar-v0"), 50, seed=0).value >= -110
    assert 0 < result.residual < 5
    assert "none is proved" in repr(result)


def test_a_grid_nears_the_exact_value():
    problem = sl.LinearQuadratic(1, 1, discount=0.9)
    menu, exact = np.linspace(-2, 2, 81)[:, None], sl.solve(problem)
    result = sl.discretize(problem, 301, actions=menu, low=-3, high=3)
    for x in (-2.0, 0.5):
        assert result.value([x]) == pytest.approx(exact.value([x]), abs=0.01)
        assert result.policy([x]) == pytest.approx(exact.policy([x]), abs=0.05)


def fitted_value(regressor):
    problem = sl.LinearQuadratic(1, 1, discount=0.9)
    options = {"iterations": 4, "actions": [-1, 0, 1], "low": -3, "high": 3, "seed": 0}
    return sl.fitted_value_iteration(problem, regressor, 100, **options).value([2.0])


def test_a_random_regressor_follows_the_seed_and_is_left_as_it_was():
    from sklearn.ensemble import ExtraTreesRegressor

    regressor = ExtraTreesRegressor(3, min_samples_leaf=5)
    assert fitted_value(regressor) == fitted_value(regressor)
    assert regressor.random_state is None
    assert not hasattr(regressor, "estimators_")


def test_each_iteration_fits_a_regressor_from_scratch():
    from sklearn.ensemble import GradientBoostingRegressor

    cold, warm = (
        fitted_value(GradientBoostingRegressor(n_estimators=10, warm_start=on, random_state=0))
        for on in (False, True)
    )
    assert warm == cold


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.solve(sl.LinearQuadratic(2, 0)), "No policy"),
        (
            lambda: sl.solve(sl.LinearQuadratic(1.1 * np.eye(2), [1, 0.3], discount=0.9)),
            "No policy",
        ),
        (lambda: sl.solve(sl.LinearQuadratic(1, 1, noise=1)), "infinite"),
        (lambda: sl.LinearQuadratic(1, 1, Q=-1), "negative eigenvalue"),
        (lambda: sl.LinearQuadratic(np.eye(2), [1, 2, 3]), "as many rows"),
        (lambda: sl.discretize("Taxi-v4"), "continuous states"),
        (lambda: sl.discretize("CartPole-v1"), "no bounds"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()
