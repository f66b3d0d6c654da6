"""Estimates, improvements and policies from logs, against exact values."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.tree import DecisionTreeRegressor

import sterling as sl
from sterling.offline.estimating import METHODS


def random_problem(seed, ending=True, minimize=False):
    """A model, a behavior and a policy."""
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3, 5))
    if ending:
        P[4], R[4] = np.eye(5)[4], 0
    model = sl.MDP.from_arrays(P, R, 0.9, axes="sas", minimize=minimize)
    return model, *rng.dirichlet(np.full(3, 8.0), (2, 5))


def without_probabilities(log):
    return log.with_actions(log.actions, log.rows.action)


@settings(max_examples=20)
@given(seed=st.integers(0, 999))
def test_the_estimators_match_their_equations(seed):
    model, behavior, policy = random_problem(seed)
    log = sl.collect(behavior, model, 40, seed)
    rows, longest = log.rows, log.lengths.max()
    ratios, rewards = np.ones((40, longest)), np.zeros((40, longest))
    at = log.episode, log.to_frame()["step"]
    ratios[at], rewards[at] = policy[rows.state, rows.action] / rows.probability, rows.reward
    W, paid = ratios.cumprod(axis=1), rewards * 0.9 ** np.arange(longest)
    expected = {
        "ordinary": np.mean(W[:, -1] * paid.sum(axis=1)),
        "weighted": np.average(paid.sum(axis=1), weights=W[:, -1]),
        "per_decision": (W * paid).sum(axis=1).mean(),
    }
    for method, value in expected.items():
        assert sl.evaluate(policy, log, discount=0.9, method=method).value == pytest.approx(value)
        own = sl.evaluate(behavior, log, discount=0.9, method=method)
        assert (own.value, own.effective_sample_size) == pytest.approx(
            (paid.sum(axis=1).mean(), 40)
        )
    direct = sl.evaluate(policy, log, discount=0.9, method="direct")
    if not direct.unsupported:
        assert direct.value == pytest.approx(sl.evaluate(policy, sl.MDP.from_log(log, 0.9)).value)


@pytest.mark.parametrize(
    ("method", "ending", "logged"),
    [
        *((method, True, True) for method in METHODS),
        ("auto", True, False),
        ("weighted", True, False),
        ("auto", False, True),
        ("doubly_robust", False, True),
        ("per_decision", False, True),
    ],
)
def test_intervals_cover_the_exact_value(method, ending, logged):
    covered, paired, widths = 0, 0, []
    for seed in range(100):
        model, behavior, policy = random_problem(seed, ending, minimize=seed % 2)
        log = sl.collect(behavior, model, 400, seed, max_episode_steps=None if ending else 25)
        log = log if logged else without_probabilities(log)
        found = sl.evaluate(policy, log, discount=0.9, method=method, baseline="logged")
        exact = sl.evaluate(policy, model, baseline=behavior)
        covered += found.low <= exact.value <= found.high
        paired += found.difference.low <= exact.difference <= found.difference.high
        widths.append(found.high - found.low)
        assert found.behavior_estimated != logged
    assert min(covered, paired) >= 88
    assert np.median(widths) < (1 if method in ("auto", "direct") else 8)


def test_doubly_robust_is_exact_in_a_deterministic_world():
    model = sl.problems.gridworld("S..G", discount=0.9)
    policy = np.tile([0.1, 0.1, 0.1, 0.7], (4, 1))
    log = sl.collect("random", model, 500, seed=0)
    for method in ("doubly_robust", "weighted_doubly_robust", "direct"):
        found = sl.evaluate(policy, log, discount=0.9, method=method)
        assert found.value == pytest.approx(sl.evaluate(policy, model).value)


def test_a_hidden_state_does_not_fool_the_default():
    """The first action decides the second reward, but the log shows one state for both cases."""
    rng, rows = np.random.default_rng(0), []
    for episode, (first, second) in enumerate(rng.integers(2, size=(2_000, 2))):
        rows += [(episode, "a", first, 0, 0.5), (episode, "b", second, first, 0.5)]
    names = ["episode", "state", "action", "reward", "probability"]
    log = sl.Log([dict(zip(names, row, strict=True)) for row in rows], ends="terminated")
    found = sl.evaluate(lambda state: 1, log, discount=1)
    assert (found.method, found.value) == ("weighted_doubly_robust", pytest.approx(1, abs=0.02))


def test_long_episodes_do_not_overflow():
    steps = {"episode": np.repeat([0, 1, 2], 2_000), "state": 0, "action": 1, "probability": 0.5}
    log = sl.Log(steps | {"reward": np.repeat([1.0, 2, 3], 2_000)}, ends="terminated")
    for method in METHODS:
        found = sl.evaluate(lambda state: 1, log, discount=1, method=method)
        assert np.isfinite([found.value, found.low, found.high]).all()
        assert "weighted" not in method or 2_000 <= found.value <= 6_000


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("logged", [{}, {"probability": 1.0}])
def test_actions_that_the_log_lacks_can_return_anything(method, logged):
    log = sl.Log({"action": "old", "reward": np.tile([4.0, 6.0], 500), **logged})
    new = sl.evaluate(lambda _: "new", log, method=method, return_range=(2, 10))
    assert (new.unsupported, new.low <= 2, new.high >= 10) == (1, True, True)
    half = sl.evaluate({0: {"old": 0.5, "new": 0.5}}, log, method=method, return_range=(2, 10))
    assert half.unsupported == pytest.approx(0.5)
    assert half.low < 3.5 < 7.5 < half.high
    assert "50.00%" in repr(half)


def test_a_log_that_cannot_tell_gives_no_narrow_interval():
    constant = sl.Log({"action": ["a"] * 50, "reward": 7})
    assert sl.evaluate(lambda _: "b", constant).high == np.inf
    assert sl.evaluate(lambda _: "a", sl.Log({"action": ["a"] * 50, "reward": 0})).high > 0.02
    log = sl.collect("random", "gridworld-4x4", 200, seed=0)
    assert sl.evaluate(lambda cell: "up", log, discount=1).low == -np.inf


def patients(count, seed, logged=True):
    """Treating pays x − 0.5, and doctors treat those with a high x more often."""
    rng = np.random.default_rng(seed)
    x, other = rng.random((2, count))
    treated = rng.random(count) < 0.2 + 0.6 * x
    frame = {"x": x, "z": other, "action": 1 * treated}
    frame["reward"] = np.sin(5 * x) + treated * (x - 0.5) + rng.normal(0, 0.2, count)
    frame |= {"probability": np.where(treated, 0.2 + 0.6 * x, 0.8 - 0.6 * x)} if logged else {}
    return sl.Log(frame, columns={"state": ["x", "z"]})


UNTREATED = (1 - np.cos(5)) / 5


@pytest.mark.parametrize("logged", [True, False])
def test_intervals_on_features(logged):
    found = [
        sl.evaluate(lambda s: int(s[0] > 0.5), patients(1_000, seed, logged)) for seed in range(20)
    ]
    assert sum(one.low < UNTREATED + 1 / 8 < one.high for one in found) >= 17
    assert max(one.high - one.low for one in found) < 0.2


def test_improving_on_features():
    better = sl.improve(patients(8_000, 0))
    assert better.difference.low > 0
    assert [better.policy([x, 0.5]) for x in (0.1, 0.9)] == [0, 1]


@pytest.mark.parametrize(
    "function", [None, sl.Linear(sl.Tiles(4, 4)), DecisionTreeRegressor(min_samples_leaf=100)]
)
def test_fitted_q_on_features(function):
    learner = sl.train(sl.FittedQ(function=function), patients(4_000, 0), seed=0)
    assert learner.policy.batch(np.array([[0.2, 0.5], [0.8, 0.5]])).tolist() == [0, 1]
    assert learner.value([0.8, 0.5]) == pytest.approx(np.sin(4) + 0.3, abs=0.2)


def test_lspi_on_the_chain_walk():
    model, centers = sl.problems.chain_walk(), np.linspace(1, 50, 10)
    bumps = np.exp(-((np.arange(1, 51)[:, None] - centers) ** 2) / 32)
    log = sl.collect("random", model, steps=10_000, seed=0, max_episode_steps=20)
    learner = sl.train(
        sl.LSPI(function=sl.Linear(np.column_stack([bumps, np.ones(50)]))), log, discount=0.8
    )
    assert sl.evaluate(learner, model).value > 0.9 * sl.solve(model).start_value


@pytest.mark.parametrize(
    "agent", [sl.FittedQ(), sl.LSPI(), sl.QLearning(), sl.FittedQ(function=DecisionTreeRegressor())]
)
def test_learning_from_a_log_keeps_to_its_actions(agent, tmp_path):
    model = sl.problems.inventory(capacity=4, demand=2, discount=0.8)
    log = sl.collect("random", model, 300, seed=0, max_episode_steps=20)
    exact, learner = sl.solve(sl.MDP.from_log(log, 0.8)), sl.train(agent, log, discount=0.8, seed=0)
    assert learner.q == pytest.approx(exact.q, rel=0.03)
    learner.save(tmp_path / "file")
    assert (sl.load(tmp_path / "file", agent=agent).q == learner.q).all()


def test_prediction_by_replay(tmp_path):
    model, behavior, policy = random_problem(0)
    log = sl.collect(behavior, model, 20_000, seed=0)
    learner = sl.train(sl.TD(policy=policy), log, discount=0.9, seed=0, checkpoint=tmp_path / "f")
    assert learner.values == pytest.approx(sl.evaluate(policy, model).values, abs=0.06)
    assert (sl.load(tmp_path / "f", problem=log).train(99).values == learner.train(99).values).all()


def test_improve_is_safe_and_its_estimate_is_not_inflated():
    gains, errors = [], []
    for seed in range(40):
        model, behavior, _ = random_problem(seed, minimize=seed % 2)
        better = sl.improve(sl.collect(behavior, model, 600, seed), 0.9, behavior=behavior)
        exact = sl.evaluate(better, model, baseline=behavior)
        gains.append(model.sign * exact.difference)
        errors.append(
            model.sign * (better.estimate.value - exact.value) / better.estimate.standard_error
        )
    assert (np.array(gains) > 0).sum() >= 38
    assert abs(np.mean(errors)) < 0.5


def test_improve_leaves_noise_alone_and_respects_availability():
    rng = np.random.default_rng(0)
    noise = [
        {
            "state": rng.integers(20, size=2_000),
            "action": rng.integers(5, size=2_000),
            "reward": rng.normal(size=2_000),
        }
        for _ in range(40)
    ]
    assert sum(sl.improve(sl.Log(rows)).changed > 0 for rows in noise) <= 6
    rows = noise[0] | {"reward": noise[0]["action"]}
    assert set(sl.improve(sl.Log(rows), available=lambda _: [0, 1, 2]).policy.batch(range(20))) == {
        2
    }


def test_the_commands(tmp_path):
    def run(command):
        words = [sys.executable, "-m", "sterling", *command.split()]
        return json.loads(subprocess.check_output(words, cwd=tmp_path))

    model = sl.problems.machine_replacement()
    sl.collect("random", model, 2_000, 0, max_episode_steps=10).save(tmp_path / "log.csv")
    better = run("improve log.csv --discount 0.9 --out policy.csv --plot changes.png --json")
    found = run("evaluate policy.csv log.csv --discount 0.9 --baseline logged --json")
    exact = sl.evaluate(tmp_path / "policy.csv", model, discount=0.9).value
    assert better["estimate"]["low"] < exact < better["estimate"]["high"]
    assert (found["method"], model.sign * found["difference"]["value"] > 0) == ("direct", True)


CUT = sl.Log({"s": [0, 1], "a": [0, 1], "r": [0, 1], "sp": [1, 0]})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.evaluate("random", CUT), "discount="),
        (lambda: sl.train(sl.QLearning(), CUT), "discount="),
        (lambda: sl.improve(CUT), "discount="),
        (lambda: sl.evaluate("random", CUT, discount=1), "no total"),
        (lambda: sl.evaluate("random", CUT, discount=0.5, method="magic"), "method"),
        (lambda: sl.evaluate("random", CUT, discount=0.5, horizon=3), "On a log"),
        (lambda: sl.evaluate("random", patients(9, 0), return_range=(5, 6)), "outside"),
        (lambda: sl.evaluate("logged", "forest"), "need a log"),
        (lambda: sl.train(sl.Sarsa(), CUT, discount=0.5), "off-policy"),
        (lambda: sl.train(sl.TD(), CUT, discount=0.5), "does not show"),
        (lambda: sl.train(sl.FittedQ(), "forest"), "collect"),
        (lambda: sl.improve("forest"), "takes a Log"),
        (lambda: sl.MDP.from_log(patients(9, 0)), "not features"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()


@pytest.mark.parametrize("most", [2, 3, "any"])
def test_cuts_without_next_states_do_not_favor_endings(most):
    rng = np.random.default_rng(0)
    lives = rng.geometric(0.2, 20_000)
    seen = np.minimum(lives, rng.integers(2, 6, len(lives)) if most == "any" else most)
    episode = np.repeat(np.arange(len(lives)), seen)
    step = np.arange(len(episode)) - np.repeat(seen.cumsum() - seen, seen)
    ones = np.ones(len(step), int)
    columns = {"episode": episode, "state": ones, "action": ones, "reward": ones}
    log = sl.Log(columns | {"terminated": step + 1 == lives[episode]})
    estimate = sl.evaluate("random", log, discount=0.9)
    assert estimate.low <= 1 / 0.28 <= estimate.high <= estimate.low + 0.3
    assert sl.solve(sl.MDP.from_log(log, 0.9)).start_value == pytest.approx(1 / 0.28, abs=0.1)


@pytest.mark.parametrize("length", [1, 8])
def test_a_ramped_experiment_is_not_confounded(length):
    """B is 0.1 worse, but was mostly taken late, when all rewards were higher."""
    rng, size = np.random.default_rng(0), 10_000 * length
    late = np.repeat(rng.random(10_000) < 0.5, length)
    chance = np.where(late, 0.8, 0.2)
    took = rng.random(size) < chance
    episode, state = np.divmod(np.arange(size), length)
    columns = {"episode": episode, "state": state, "action": np.where(took, "B", "A")}
    columns["reward"] = 1.0 * (rng.random(size) < 0.2 + 0.4 * late - 0.1 * took)
    log = sl.Log(columns | {"probability": np.where(took, chance, 1 - chance)}, ends="terminated")
    estimate, better = sl.evaluate(lambda state: "B", log, discount=1), sl.improve(log, 1)
    assert estimate.low <= 0.3 * length <= estimate.high
    assert {better.policy(state) for state in range(length)} == {"A"}
    assert better.difference.low <= 0.05 * length <= better.difference.high


@pytest.mark.parametrize(
    "rule",
    [
        lambda X: X[:, 0] > 0,
        lambda X: X[:, 0] * X[:, 1] > 0,
        lambda X: np.sin(2 * X[:, 0]) > X[:, 1],
    ],
)
def test_a_threshold_in_the_features_does_not_confound(rule):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8))
    treated = rng.random(len(X)) < np.where(rule(X), 0.8, 0.2)
    reward = 0.1 * treated - rule(X) + 0.3 * rng.normal(size=len(X))
    features = {f"state_{i}": x for i, x in enumerate(X.T)}
    log = sl.Log(features | {"action": 1 * treated, "reward": reward})
    estimate, better = sl.evaluate(lambda state: 1, log), sl.improve(log)
    assert estimate.low <= -0.4 <= estimate.high
    advice = [better.policy.advice(x) for x in X[:300]]
    assert advice.count(1) > 5 * advice.count(0)
    assert not better.is_worse


def test_the_logged_value_on_features_goes_on_after_a_cut():
    rng = np.random.default_rng(0)
    columns = {"episode": np.arange(5_000) // 10, "state": rng.normal(size=5_000)}
    columns |= {"action": rng.integers(2, size=5_000), "reward": rng.normal(1, 0.1, 5_000)}
    estimate = sl.evaluate("logged", sl.Log(columns, ends="truncated"), discount=0.9)
    assert estimate.value == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("paid", ["reward", "cost"])
def test_a_rare_event_that_was_never_seen_may_go_either_way(paid):
    estimate = sl.evaluate("random", sl.Log({"action": ["a"] * 50, paid: [0] * 50}))
    assert estimate.low < -0.02
    assert estimate.high > 0.02


def test_a_return_range_that_the_log_exceeds_does_not_clip():
    log = sl.collect("random", sl.problems.machine_replacement(), 200, 0, max_episode_steps=10)
    plain, given = (
        sl.evaluate("random", log, discount=0.9, return_range=r) for r in (None, (1, 6))
    )
    assert given.high >= plain.high > plain.value


def test_mistaken_arguments_are_refused():
    log = sl.collect("random", sl.problems.machine_replacement(), 20, 0, max_episode_steps=10)
    for available in (lambda s: ["misspelt"], lambda s: None, lambda s: [True, False], {"?": []}):
        with pytest.raises(sl.SterlingError, match="available"):
            sl.improve(log, 0.9, available)
    for episodes in ([999], ["P1"], slice(1_000, None)):
        with pytest.raises(sl.SterlingError, match="positions"):
            log.select(episodes)
    with pytest.raises(sl.SterlingError, match="finite"):
        sl.evaluate("random", log, discount=0.9, return_range=(0, np.inf))


def test_a_noisy_copy_of_the_behavior_does_no_harm():
    """Many states with small advantages, of which no single one is significant."""
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.4, 0.6, (300, 4))
    model = sl.MDP.from_function(
        lambda s, a: [(chances[s, a], s, 1, True), (1 - chances[s, a], s, 0, True)],
        range(4),
        start=list(range(300)),
        discount=1,
    )
    for seed in range(10):
        log = without_probabilities(sl.collect("random", model, 12_000, seed))
        better = sl.improve(log, 1)
        assert better.changed < 0.01
        assert sl.evaluate(better, model, baseline="random").difference > 0


def test_the_copy_of_a_behavior_stays_within_its_error():
    rare = sl.Log({"action": ["a"] * 39 + ["b"], "reward": [0, 1] * 19 + [0, 9]})
    for seed in range(4):
        if not (better := sl.improve(rare, seed=seed)).changed:
            assert better.policy.probabilities(0)[1] < 0.09
    noise = np.random.default_rng(0).normal(size=20)
    known = sl.Log({"action": ["a", "b"] * 10, "reward": noise, "probability": [0.495] * 20})
    assert sl.improve(known).policy.probabilities(0) == pytest.approx([0.5, 0.5], abs=0.0101)


def test_a_hidden_state_is_noticed_without_probabilities():
    actions = np.random.default_rng(0).integers(2, size=(3_000, 2))
    rows = {"episode": np.repeat(np.arange(3_000), 2), "state": np.tile([0, 1], 3_000)}
    rows |= {"action": actions.ravel(), "reward": (actions[:, :1] * [0, 1]).ravel()}
    estimate = sl.evaluate([1, 1], sl.Log(rows, ends="terminated"), discount=1)
    assert 0.9 < estimate.low <= 1 <= estimate.high + 1e-9
