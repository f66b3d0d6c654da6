"""The rules that `improve` finds on covariates, and their tables."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from typer.testing import CliRunner

import sterling as sl
from sterling.cli.main import app
from sterling.offline import policy_tree

ROLES = {"state": ["age", "ward", "blood pressure"]}


def patients(count=1_500, seed=0):
    """The drug helps those over 60, and everybody in the north ward. It harms the rest."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.integers(30, 90, count)})
    frame["ward"] = rng.choice(["north", "=south", "east"], count)
    frame["blood pressure"] = rng.normal(120, 10, count)
    treated = rng.random(count) < 0.5
    frame["action"] = np.where(treated, "drug", "rest")
    effect = np.where((frame.age > 60) | (frame.ward == "north"), 1, -1)
    return frame.assign(reward=treated * effect + rng.normal(0, 0.5, count), probability=0.5)


def right_advice(frame):
    return np.where((frame.age > 60) | (frame.ward == "north"), "drug", "rest").tolist()


@pytest.fixture(scope="module")
def log():
    return sl.Log(patients(), ROLES)


@pytest.fixture(scope="module")
def better(log):
    return sl.improve(log)


def test_the_rules_say_whom_to_treat(better):
    others = patients(300, seed=1)
    assert better.policy.advice(others).tolist() == right_advice(others)
    assert len(better.policy.rules) == 3
    assert "age > 60" in repr(better)
    assert "unused columns" in repr(better)
    assert better.difference == pytest.approx(0.5, abs=0.15)  # Its standard error is 0.05.
    for case in ((70, "east", 120.0), {"ward": "east", "age": 70, "blood pressure": 0}):
        assert better.policy(case) == pickle.loads(pickle.dumps(better.policy))(case) == "drug"


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_rules_read_back(better, log, ending, tmp_path):
    better.policy.save(path := tmp_path / f"rules.{ending}")
    others = patients(100, seed=1)
    assert sl.load(path).advice(others).tolist() == right_advice(others)
    again = sl.evaluate(path, log)
    assert (again.value, again.episodes) == (pytest.approx(better.estimate.value), 375)


HEADER = "covariate_1;test_1;value_1;action\n"


def test_rules_may_be_written_by_hand(tmp_path):
    (path := tmp_path / "rules.csv").write_text(f"{HEADER}dose;Above;1,5;stop\n\n;;;As before\n")
    assert [sl.load(path).advice({"dose": dose}) for dose in (1.5, 1.6)] == [None, "stop"]
    with pytest.raises(sl.SterlingError, match="'dose'"):
        sl.load(path).advice({"age": 3})
    path.write_text(f"{HEADER}smokes;is;TRUE;stop\nsex;is;F;go\n")
    assert sl.load(path).advice({"smokes": True, "sex": "m"}) == "stop"
    with pytest.raises(sl.SterlingError, match="elsewhere written 'f'"):
        sl.load(path).advice({"smokes": False, "sex": "f"})


@pytest.mark.parametrize(
    ("row", "message"),
    [("dose;over;1;stop", "none of"), ("dose;above;;stop", "needs a"), ("dose;above;x;a", "'x'")],
)
def test_a_faulty_rule_is_named(row, message, tmp_path):
    (path := tmp_path / "rules.csv").write_text(HEADER + row)
    with pytest.raises(sl.SterlingError, match=f"line 2.*{message}"):
        sl.load(path)


def test_noise_seldom_changes_anything():
    logs = (patients(400, seed) for seed in range(10))
    noise = np.random.default_rng(99).normal(size=400)
    found = [sl.improve(sl.Log(frame.assign(reward=noise), ROLES)) for frame in logs]
    unchanged = [one for one in found if not one.changed]
    assert len(unchanged) >= 8
    assert (unchanged[0].difference.low, unchanged[0].difference.high) == (0, 0)
    assert unchanged[0].policy.probabilities((50, "east", 120)).tolist() == [0.5, 0.5]


def test_depth_and_availability_are_kept_to(log):
    assert all(len(rule.conditions) <= 1 for rule in sl.improve(log, depth=1).policy.rules)
    policy = sl.improve(log, available=lambda s: ["rest"] if s.age > 75 else log.actions).policy
    assert [policy((age, "east", 120)) for age in (40, 70, 76)] == ["rest", "drug", "rest"]


def test_stages_have_their_own_rules(tmp_path):
    rng = np.random.default_rng(0)
    x, action, step = rng.normal(size=2_000), rng.integers(2, size=2_000), np.arange(2_000) % 2
    reward = action * np.where(step, -np.sign(x), 1) + rng.normal(0, 0.3, 2_000)
    columns = {"state": x, "action": action, "reward": reward, "terminated": step, "p": 0.5}
    policy = sl.improve(sl.Log(columns), 1).policy
    policy.save(tmp_path / "rules.csv")
    for rules in (policy, sl.load(tmp_path / "rules.csv")):
        assert [rules([x], step=t) for t in (0, 1) for x in (-1, 1)] == [1, 1, 1, 0]
        with pytest.raises(sl.SterlingError, match="step="):
            rules([1])


@pytest.mark.parametrize(
    ("outcome", "behavior", "is_right"),
    [
        (LinearRegression(), DummyClassifier(), True),
        (DummyRegressor(), LogisticRegression(), True),
        ("constant", "constant", False),
    ],
)
def test_one_right_model_is_enough(outcome, behavior, is_right):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4_000)
    action = 1 * (rng.random(4_000) < 1 / (1 + np.exp(-x)))
    log = sl.Log({"state": x, "action": action, "reward": x + action + rng.normal(size=4_000)})
    found = sl.evaluate(lambda s: 1, log, outcome_model=outcome, behavior_model=behavior)
    assert (abs(found.value - 1) < 0.1) == is_right


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"behavior_model": LogisticRegression()}, "logged"),
        ({"outcome_model": LinearRegression}, "regressor"),
        ({"outcome_model": LogisticRegression()}, "regressor"),
        ({"available": lambda s: ["Drug", "rest"]}, "elsewhere written 'drug'"),
        ({"available": lambda s, step: ["rest"]}, "state alone"),
        ({"outcome_model": "forest"}, "outcome_model"),
        ({"depth": 9}, "at most"),
        ({"available": lambda s: ["misspelt"]}, "available"),
    ],
)
def test_bad_arguments(log, arguments, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.improve(log, **arguments)


@settings(max_examples=15)
@given(seed=st.integers(0, 999))
def test_the_search_finds_the_best_tree_of_depth_two(seed):
    """Each of 27 cells has a sure gain for each action, and brute force tries every tree."""
    rng = np.random.default_rng(seed)
    cells = np.array(list(itertools.product(range(3), repeat=3)), float)
    of_cells = np.column_stack([rng.normal(size=(27, 2)), np.zeros(27)])
    X, gains = np.repeat(cells, 400, axis=0), np.repeat(of_cells, 400, axis=0)
    rows = np.arange(len(X))
    scores = policy_tree.Scores(X, gains, np.zeros(gains.shape, bool), rows % 2, rows, rows % 4)

    def best(inside, depth):
        if depth == 0:
            return of_cells[inside].sum(axis=0).max()
        sides = [cells[:, column] <= at for column in range(3) for at in (0, 1)]
        return max(best(inside & s, depth - 1) + best(inside & ~s, depth - 1) for s in sides)

    tree = policy_tree._Grower(scores, policy_tree._Grid(X), rows, 0.0).grow(rows, 2)
    found = of_cells[np.arange(27), policy_tree.choices(tree, cells)].sum()
    # A leaf or a split that gains under a standard error is dropped, which loses at most this.
    assert found == pytest.approx(best(np.ones(27, bool), 2), abs=0.4)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients().drop(columns="blood pressure").to_csv("log.csv", index=False)
    words = (
        "improve log.csv --column state=age --continuous --depth 1 --outcome-model linear --json"
    )

    def rules(more=""):
        return json.loads(CliRunner().invoke(app, f"{words} {more}".split()).stdout)["rules"]

    assert rules("--out rules.csv") == ["if age <= 60: rest", "if age > 60: drug"]
    assert rules("--available rest") == ["always: rest"]
    assert sl.load("rules.csv").advice(61) == "drug"
