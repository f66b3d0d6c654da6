"""POMDPs: their files, beliefs, solvers and views."""

import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import sterling as sl

TIGER = """# The tiger problem
discount: 0.95  values: reward
states: tiger-left tiger-right
actions: listen open-left open-right
observations: hear-left hear-right
T: * uniform
T: listen identity
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : 0 : * : * -100
R: 2:tiger-right:* -100 -100
"""
# The bounds of SARSOP, the value with the state in view, and the value of four steps.
FILES = {
    "tiger.95.POMDP": (19.3714, 19.3714, 200, 1.795544),
    "1d.POMDP": (1.26034, 1.26035, 1.774194, 0.816406),
    "4x3.95.POMDP": (1.88988, 1.88991, 2.481436, 0.047307),
    "shuttle.95.POMDP": (32.8897, 32.8897, 32.889725, 1.440390),
    "parr95.95.POMDP": (7.20103, 7.20104, 12.655565, 0.9025),
    "bridge-repair.POMDP": (5705.39, 5705.39, 5326.667762, 1649.4951),
    "partpainting.POMDP": (3.2936, 3.29361, 12.753623, 0.552585),
    "4x4.pomdp": (3.73227, 3.73228, 4.673038, 0.504395),
    "heavenhell_1.pomdp": (13.8586, 13.8586, 32.998889, 0),
    "light_maze.POMDP": (0.857375, 0.857375, 0.9025, 0.857375),
    "three_state.pomdp": (20.8266, 20.8266, 30, 7.08742),
    "Hallway.pomdp": (0.971196, 1.21933, 1.535773, None),
    "TagAvoid.pomdp": (-6.31902, -1.48801, 2.160487, None),
}


def random_pomdp(seed, minimize=False):
    rng = np.random.default_rng(seed)
    P, shows = rng.dirichlet(np.full(3, 0.5), (2, 3)), rng.dirichlet(np.full(2, 0.5), (2, 3))
    R = rng.normal(size=(3, 2))
    return sl.POMDP.from_arrays(P, shows, R, 0.6, axes="ass", minimize=minimize), P, shows, R


def read(text, folder, name="model.pomdp"):
    (folder / name).write_text(text, "utf-8")
    return sl.read_model(folder / name)


def same(one, other):
    matrices = all(abs(getattr(one, m) - getattr(other, m)).max() < 1e-12 for m in "PO")
    rewards = np.allclose(one.mdp.transitions.reward, other.mdp.transitions.reward)
    return matrices and rewards and np.allclose(one.start, other.start)


@pytest.mark.parametrize("name", FILES)
def test_public_files(name, data, tmp_path):
    model, (low, high, seen, short) = sl.read_model(data / "cassandra" / name), FILES[name]
    discount = min(model.discount, 0.95) if "bridge" in name else None
    assert sl.solve(model.mdp, discount=discount).start_value == pytest.approx(seen, abs=2e-5)
    if short is not None:
        assert sl.solve(model, horizon=4).start_value == pytest.approx(short, abs=1e-5)
    solution = sl.solve(model, discount=discount, time_limit=0.3)
    assert solution.low <= high + 1e-5 * abs(high)
    assert solution.high >= low - 1e-5 * abs(low)
    estimate = sl.evaluate(solution, model, 300, discount=discount, seed=0)
    shortfall = model.mdp.sign * (solution.start_value - estimate.value)
    assert shortfall <= estimate.high - estimate.low + 2e-3 * abs(low)
    model.save(tmp_path / "again.pomdp")
    assert same(model, sl.read_model(tmp_path / "again.pomdp"))


def test_the_public_mdp_and_the_invalid_file(data):
    model = sl.read_model(data / "cassandra" / "test12.mdp")
    assert sl.solve(model).start_value == pytest.approx(15.789474)
    with pytest.raises(sl.SterlingError, match="line 22"):
        sl.read_model(data / "cassandra" / "ejs7.POMDP")


def test_tiger(tmp_path):
    model = read(TIGER, tmp_path)
    assert same(model, sl.problems.tiger())
    once = model.update(None, "listen", "hear-left")
    twice = model.update(once, "listen", "hear-left")
    assert [once[0], twice[0]] == pytest.approx([0.85, 0.969799], abs=1e-6)
    solution = sl.solve(model, tolerance=1e-5)
    assert solution.error_bound <= 1e-5
    values = [solution.value(belief) for belief in (None, once, twice)]
    assert values == pytest.approx([19.371368, 21.443546, 25.080652], abs=1e-4)
    short = [sl.solve(model, horizon=steps, discount=1).start_value for steps in range(1, 6)]
    assert short == pytest.approx([-1, -2, 2.72, 2.42125, 3.60915], abs=1e-5)
    assert sl.solve(model, "qmdp").high == pytest.approx(189)

    tracker, taken = solution.policy.tracker(), []
    for heard in ["hear-left", "hear-right", "hear-right", "hear-right", "hear-left"]:
        taken.append(tracker.act())
        tracker.observe(heard)
    assert taken == ["listen"] * 4 + ["open-left"]


@settings(max_examples=15)
@given(seed=st.integers(0, 999), minimize=st.booleans())
def test_the_solvers_agree_with_enumeration(seed, minimize):
    model, P, shows, R = random_pomdp(seed, minimize)
    best = min if minimize else max

    def value(belief, steps):
        def q(a):
            after = (value(belief @ P[a] * shows[a, :, o], steps - 1) for o in range(2))
            return belief @ R[:, a] + 0.6 * sum(after)

        return best(map(q, range(2))) if steps else 0.0

    assert sl.solve(model, horizon=4).start_value == pytest.approx(value(model.start, 4))
    long, solution = sl.solve(model, horizon=9).start_value, sl.solve(model, tolerance=1e-3)
    rest = 0.6**9 / 0.4
    assert solution.error_bound <= 1e-3
    assert solution.low <= long + rest * R.max()
    assert solution.high >= long + rest * R.min()


@pytest.mark.parametrize(("horizon", "minimize"), [(None, False), (None, True), (3, True)])
def test_a_saved_policy_earns_its_value(horizon, minimize, tmp_path):
    model = random_pomdp(3, minimize)[0]
    solution = sl.solve(model, horizon=horizon)
    solution.policy.save(tmp_path / "policy.csv")
    own, saved = (
        sl.evaluate(p, model, 20_000, seed=0) for p in (solution, tmp_path / "policy.csv")
    )
    assert own.value == saved.value
    assert own.value == pytest.approx(solution.start_value, abs=own.high - own.low)


def test_discounts_near_one():
    assert sl.solve(sl.problems.tiger(discount=0.99), tolerance=0.01).error_bound <= 0.01
    sure = sl.solve(sl.problems.tiger(1, 0.999), time_limit=1)
    assert sure.low <= (-1 + 9.99) / (1 - 0.999**2) <= sure.high


def test_evaluations_are_fair():
    tiger = sl.problems.tiger()
    long, short = sl.solve(tiger), sl.solve(tiger, horizon=4)
    one, other = (
        sl.evaluate(a, tiger, baseline=b, seed=0) for a, b in [(long, short), (short, long)]
    )
    assert one.difference.value == -other.difference.value
    with pytest.raises(sl.SterlingError, match="tracker"):
        sl.evaluate(long, sl.problems.tiger(0.6))


def test_search_from_a_belief():
    tiger, planner = sl.problems.tiger(discount=0.75), sl.MCTS(simulations=50_000)
    beliefs = [0.5, 0.5], [0.999, 0.001], "tiger-right"
    taken = [sl.search(planner, tiger, b, seed=0).action for b in beliefs]
    assert taken == ["listen", "open-right", "open-left"]


def test_an_agent_does_better_with_more_in_view():
    tiger = sl.problems.tiger(discount=0.75)
    values = []
    for shown, function in [(1, None), ("belief", sl.Linear(sl.Aggregate(20)))]:
        view = tiger.showing(shown)
        learner = sl.train(sl.QLearning(function=function), view, 1_000_000, seed=0)
        values.append(sl.evaluate(learner, view, 20_000, seed=0).value)
    assert values[0] < 0
    assert values[1] == pytest.approx(1.933439, abs=0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.15 0.85", "0.25 0.85", "line 11"),
        ("T: listen", "T: whistle", "line 7"),
        ("0.15 0.85", "0.15", "line 1[12]"),
        ("states: tiger-left tiger-right", "states: 4000000000", "line 3.*10,000,000"),
    ],
)
def test_faults_are_named(old, new, message, tmp_path):
    with pytest.raises(sl.SterlingError, match=message):
        read(TIGER.replace(old, new), tmp_path)


WORDS = [*TIGER.split(), ":", "start", "start:", "include:", "reset", "1e999", "-1", "7", "é", "\0"]


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 90), st.lists(st.sampled_from(WORDS), max_size=2))))
def test_a_damaged_file_gives_a_model_or_a_clear_error(tmp_path_factory, changes):
    words = TIGER.split()[4:]
    for place, new in changes[:3]:
        words[place % len(words) : place % len(words) + 1] = new
    with contextlib.suppress(sl.SterlingError):
        model = read(" ".join(words), tmp_path_factory.getbasetemp())
        assert not isinstance(model, sl.POMDP) or np.allclose(model.O.sum(axis=1), 1)


def test_the_command(tmp_path):
    (tmp_path / "tiger.pomdp").write_text(TIGER)
    words = "solve tiger.pomdp --json --out policy.csv --plot gap.png"
    command = [sys.executable, "-m", "sterling", *words.split()]
    facts = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert facts["low"] <= 19.371368 <= facts["high"] <= facts["low"] + 1e-3
    assert (tmp_path / "gap.png").stat().st_size > 1_000
    assert (tmp_path / "policy.csv").read_text().startswith("action,value_in_tiger-left")


@pytest.mark.parametrize(
    ("left", "action"), [(0.5, "listen"), (0.85, "listen"), (0.999, "open-right")]
)
def test_default_search_of_the_tiger(left, action):
    choices = [sl.search(sl.MCTS(), "tiger", [left, 1 - left], seed) for seed in range(20)]
    assert sum(choice.action == action for choice in choices) >= 18


def test_a_model_learned_from_beliefs_keeps_actions_that_count_in_twos():
    P, shows = np.full((2, 2, 2), 0.5), np.full((2, 2, 2), 0.5)
    model = sl.POMDP.from_arrays(
        P, shows, [[2, 7], [2, 7]], 0.5, axes="ass", actions=range(1, 5, 2)
    )
    fitted = sl.LinearExpectation().fit(
        sl.collect("random", model.showing("belief"), steps=40, seed=0)
    )
    for action, reward in [(1, 2), (3, 7)]:
        estimate = sl.evaluate(lambda belief, a=action: a, fitted, 2, horizon=1, seed=0)
        assert estimate.value == pytest.approx(reward)
