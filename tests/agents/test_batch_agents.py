"""FittedQ and LSPI against dynamic programming, and FittedQ's use of regressors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sterling as sl

BOTH = pytest.mark.parametrize("agent", [sl.FittedQ, sl.LSPI])


def log_of(rows):
    """Each row is an episode: a state, an action, a reward, a next state and whether it ended."""
    frame = pd.DataFrame(rows, columns=["state", "action", "reward", "next_state", "terminated"])
    return sl.Log(frame.assign(episode=frame.index))


def corridor(length):
    """Action 0 stays and action 1 moves on, at a cost of 1 each. The last move ends the episode."""
    stays = [(state, 0, -1.0, state, False) for state in range(length)]
    moves = [
        (state, 1, -1.0, min(state + 1, length - 1), state == length - 1) for state in range(length)
    ]
    return log_of(stays + moves)


@BOTH
@pytest.mark.parametrize(("states", "discount"), [(6, 0.999), (400, 0.95)])
def test_the_limit_on_a_table_is_the_optimum_of_the_counts(agent, states, discount):
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(states), (states, 3)), rng.normal(size=(states, 3))
    model = sl.MDP.from_arrays(P, R, discount, axes="sas", minimize=True)
    log = sl.collect("random", model, steps=20 * states, seed=0)
    exact = sl.solve(sl.MDP.from_log(log, discount))
    assert sl.train(agent(), log, discount=discount).q == pytest.approx(exact.q, rel=1e-5)


@BOTH
def test_a_long_undiscounted_corridor(agent):
    """LSPI starts from a policy that never ends, and improves one state in each iteration."""
    learner = sl.train(agent(), corridor(50), discount=1)
    assert learner.values == pytest.approx(np.arange(50) - 50, rel=1e-8)


def test_each_iteration_is_one_step_of_the_algorithm():
    log = corridor(5)
    three_backups = sl.train(sl.FittedQ(iterations=3), log, discount=1)
    assert three_backups.values == pytest.approx([-3, -3, -3, -2, -1])
    lstdq_of_staying = sl.train(sl.LSPI(iterations=1), log, discount=0.9)
    assert lstdq_of_staying.values == pytest.approx([-10, -10, -10, -10, -1])


@BOTH
@pytest.mark.parametrize("reward", [1.0, -1.0])
def test_unbounded_values_are_refused(agent, reward, monkeypatch):
    monkeypatch.setattr("sterling.agents.batch.tabular._MOST_ITERATIONS", 3_000)
    log = log_of([(0, 0, reward, 0, False), (1, 0, 0.0, 1, True)])
    with pytest.raises(sl.Diverged, match="lower discount"):
        sl.train(agent(), log, discount=1)


@pytest.fixture(scope="module")
def cart_pole():
    return sl.collect("random", "CartPole-v1", steps=300, seed=0)


def fitted_value(regressor, log, seed=0):
    agent = sl.FittedQ(function=regressor, iterations=4)
    return sl.train(agent, log, discount=0.99, seed=seed).value(np.zeros(4))


def trees(**settings):
    return ExtraTreesRegressor(3, min_samples_leaf=10, **settings)


@pytest.mark.parametrize(
    "regressor", [trees(), TransformedTargetRegressor(make_pipeline(StandardScaler(), trees()))]
)
def test_a_random_regressor_follows_the_seed(regressor, cart_pole):
    before = repr(regressor)
    first, again, other = (fitted_value(regressor, cart_pole, seed) for seed in (0, 0, 1))
    assert first == again != other
    assert repr(regressor) == before


def test_a_regressor_keeps_a_seed_of_its_own(cart_pole):
    regressor = trees(random_state=7)
    assert fitted_value(regressor, cart_pole, seed=0) == fitted_value(regressor, cart_pole, seed=1)


def test_a_warm_start_changes_nothing(cart_pole):
    cold, warm = (
        fitted_value(GradientBoostingRegressor(n_estimators=10, warm_start=on), cart_pole)
        for on in (False, True)
    )
    assert warm == cold


def test_any_object_with_fit_and_predict_is_fitted_from_scratch(cart_pole):
    class Mean:
        total = 0.0

        def fit(self, X, y):
            self.total += y.mean()

        def predict(self, X):
            return np.full(len(X), self.total)

    agent = sl.FittedQ(function=Mean(), iterations=3)
    assert sl.train(agent, cart_pole, discount=1e-9).value(np.zeros(4)) == pytest.approx(1)


@BOTH
@pytest.mark.parametrize("seed", range(25))
def test_free_cycles_with_no_discount(agent, seed):
    """Waiting costs nothing in some states. Moves lead onward to the end, with gains and losses."""
    rng = np.random.default_rng(seed)
    rows = []
    for state in range(6):
        wait = rng.integers(2)
        if rng.random() < 0.6:
            rows.append((state, wait, 0.0, state, False))
        onward = rng.integers(state + 1, 7)
        rows.append((state, 1 - wait, float(rng.integers(-3, 3)), min(onward, 5), onward == 6))
    best = np.zeros(6)
    for state, _, reward, onward, ended in reversed(rows):
        moving = reward + (0 if ended else best[onward])
        best[state] = max(0, best[state]) if onward == state and not ended else moving
    assert sl.train(agent(), log_of(rows), discount=1).values == pytest.approx(best, abs=1e-6)
