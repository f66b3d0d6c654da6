from pathlib import Path

import gymnasium
import numpy as np
import pytest
from envs import endless

import sterling as sl
from sterling.evaluation import simulation


@pytest.fixture
def machine():
    return sl.read_model(Path(__file__).parents[2] / "examples" / "machine.csv", 0.9, start="new")


def test_every_form_of_policy(machine, tmp_path):
    best = sl.solve(machine)
    best.save(tmp_path / "policy.csv")
    actions = ["run", "repair", "replace"]
    forms = [
        best,
        best.policy,
        best.to_frame(),
        tmp_path / "policy.csv",
        actions,
        np.array(actions),
    ]
    forms += [np.eye(3), {"worn": "repair"}, {"worn": {"repair": 1.0}}, lambda state: "repair"]
    forms += [lambda state, mask: actions[mask.nonzero()[0][-1]], best.policy.to_frame()[::-1]]
    for form in forms:
        assert sl.evaluate(form, machine).values == pytest.approx(best.values, abs=1e-6)


def test_a_mixed_policy(machine):
    P = np.array([[0.7, 0.3, 0], [0.5, 0.3, 0.2], [1, 0, 0]])
    values = np.linalg.solve(np.eye(3) - 0.9 * P, [0, 3.5, 20])
    for form in ("random", np.full((3, 3), 1 / 3), lambda state: {"run": 0.5, "repair": 0.5}):
        assert sl.evaluate(form, machine).values == pytest.approx(values)
    assert "unavailable actions  dropped in 1 state" in repr(
        sl.evaluate(np.full((3, 3), 1 / 3), machine)
    )
    assert machine.under("random").P.toarray() == pytest.approx(P)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"new": "run"}, "no available action in state 'worn'.*'run', 'repair'"),
        ({"worn": "fix"}, "no available action in state 'worn'"),
        ({"worn": {"run": 0.5, "fix": 0.5}}, "Unknown action 'fix'"),
        ({"worn": {"run": 0.5}}, "sum to 0.5"),
        ({"old": "run"}, "None of the policy's states"),
        (["run"], "1 entries"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        ("best", "neither a file"),
        (7, "A policy is"),
        (lambda state, turns=iter(["run", "repair"]): next(turns), "return a dict"),  # noqa: B008
    ],
)
def test_bad_policies(machine, policy, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.evaluate(policy, machine)


@pytest.mark.parametrize("options", [{}, {"horizon": 5}])
def test_states_that_are_not_reached_need_no_action(options):
    estimate = sl.evaluate({"C1": "study", "C2": "sleep"}, "student", **options)
    assert np.atleast_2d(estimate.values)[0] == pytest.approx(
        [-2, 0, np.nan, np.nan, 0], nan_ok=True
    )
    assert estimate.visits.tolist() == [1, 1, 0, 0, 0]
    with pytest.raises(sl.SterlingError, match="state 'C3'"):
        sl.evaluate({"C1": "study", "C2": "study"}, "student", **options)


def test_a_policy_that_never_ends():
    looping = {"C1": "study", "C2": "sleep", "C3": "study", "FB": "facebook"}
    assert sl.evaluate(looping, "student").values.tolist() == [-2, 0, 10, -np.inf, 0]
    with pytest.raises(sl.SterlingError, match="may never end"):
        sl.evaluate(looping | {"C1": "facebook"}, "student")
    assert (
        sl.evaluate(
            [0] * 16, sl.MDP.from_gymnasium("FrozenLake-v1", 1, is_slippery=False)
        ).quantile(1)
        == 0
    )


def test_a_greedy_policy_takes_its_next_best(machine):
    policy = sl.solve(machine).policy
    assert policy("worn", mask=[1, 0, 1]) == "run"
    assert policy.probabilities("worn").tolist() == [0, 1, 0]
    stubborn = machine.restrict({"worn": ["run"]})
    assert sl.evaluate(policy, stubborn, baseline={"worn": "run"}).difference == 0


@pytest.mark.parametrize("options", [{}, {"horizon": 7}, {"criterion": "average"}])
def test_visits_and_other_measures(machine, options):
    policy, costs = {"worn": "run"}, np.array([0, 2, 20])
    estimate = sl.evaluate(policy, machine, **options)
    assert estimate.visits @ costs == pytest.approx(estimate.value)
    broken = [0, 0, 4]
    forms = [
        "downtime",
        broken,
        {"broken": 4},
        np.diag(broken),
        lambda state: 4 * (state == "broken"),
    ]
    forms += [
        lambda s, a: 4 * (a == "replace"),
        lambda s, a, to: 4 * (s == "broken" and to == "new"),
    ]
    for reward in forms:
        value = sl.evaluate(policy, machine, reward=reward, **options).value
        assert value == pytest.approx(estimate.visits @ broken)


def test_counting_steps_stops_at_terminal_states():
    assert sl.evaluate("random", "gridworld-4x4", reward=1).values[1] == pytest.approx(14)


@pytest.mark.parametrize("options", [{}, {"horizon": 6, "terminal_values": {"worn": 30}}])
def test_sampled_returns_agree_with_the_exact_value(machine, options):
    for policy in (sl.solve(machine, **options), "random"):
        estimate = sl.evaluate(policy, machine, seed=0, **options)
        assert abs(estimate.returns.mean() - estimate.value) < 4 * estimate.returns.std() / 100


def test_intervals_cover_the_exact_value():
    model = sl.MDP.from_gymnasium("FrozenLake-v1", 1)
    policy, other = sl.solve(model, horizon=100), sl.solve(model, discount=0.9)
    exact = sl.evaluate(policy, model, horizon=100, baseline=other)
    covered = np.zeros(2)
    for seed in range(100):
        found = sl.evaluate(other, "FrozenLake-v1", 200, seed=seed)
        paired = sl.evaluate(policy, "FrozenLake-v1", 100, seed=seed, baseline=other).difference
        covered += [
            found.low <= exact.baseline.value <= found.high,
            paired.low <= exact.difference <= paired.high,
        ]
    assert (covered >= 85).all()


@pytest.mark.parametrize("problem", ["FrozenLake-v1", lambda: gymnasium.make("FrozenLake-v1")])
def test_a_baseline_has_the_same_luck(problem):
    policy = sl.solve("FrozenLake-v1").policy
    estimate = sl.evaluate(policy, problem, 50, baseline=policy.__call__)
    assert estimate.low < estimate.high
    assert (estimate.difference.low, estimate.difference.high) == (0, 0)


def test_continuous_spaces():
    estimate = sl.evaluate(lambda seen: np.zeros(1), "Pendulum-v1", 3, seed=0, baseline="random")
    again = sl.evaluate("random", "Pendulum-v1", 3, seed=0, baseline="random")
    assert (estimate.baseline.returns == again.returns).all()
    assert -2_000 < estimate.value < 0


def test_an_episode_that_does_not_end(monkeypatch):
    assert sl.evaluate("random", endless(), 2, discount=0.9).value == pytest.approx(10, abs=1e-7)
    assert sl.evaluate("random", endless(), 2, max_episode_steps=7).value == 7
    with pytest.raises(sl.SterlingError, match="not ended after 1,000,000 steps"):
        sl.evaluate([0] * 48, "CliffWalking-v1")
    monkeypatch.setattr(simulation, "LONGEST_EPISODE", 100)
    with pytest.raises(sl.SterlingError, match="not ended after 100 steps"):
        sl.evaluate("random", endless(), discount=0.999)


def test_a_policys_own_error_comes_out():
    with pytest.raises(KeyError):
        sl.evaluate(lambda state: {}[state], "Taxi-v4")
    with pytest.raises(sl.SterlingError, match="Unknown action"):
        sl.evaluate(lambda state: 6, "Taxi-v4")


def test_idling_is_not_ending():
    def outcomes(state, action):
        return [(1, state, 0)] if action == "wait" else [(1, 1 - state, 1)]

    model = sl.MDP.from_function(outcomes, ["wait", "go"], 0, 0.9)
    assert sl.evaluate({0: "wait"}, model).visits == pytest.approx([10, 0])


def test_a_measure_is_not_lost_in_a_terminal_state():
    with pytest.raises(sl.SterlingError, match="pays in state 1, but episodes end"):
        sl.evaluate("random", sl.MRP([[0.9, 0.1], [0, 1]], [0, 0], 0.9), reward=[0, 1])


def test_rare_returns_are_covered():
    lake = sl.MDP.from_gymnasium("FrozenLake8x8-v1", discount=1)
    truth = sl.evaluate("random", lake, horizon=200).value
    estimates = [sl.evaluate("random", "FrozenLake8x8-v1", seed=seed) for seed in range(100)]
    assert sum(one.low <= truth <= one.high for one in estimates) >= 95
    assert np.mean([one.high - one.low for one in estimates]) < 0.012


def test_the_summary_says_among_which_actions_random_draws(machine):
    def summary(*arguments, **named):
        return " ".join(repr(sl.evaluate(*arguments, episodes=2, seed=0, **named)).split())

    every, masked = "random among all 6 actions", "random among only the actions that are available"
    assert every in summary("random", "Taxi-v4")
    assert every in summary(lambda state: 0, "Taxi-v4", baseline="random")
    assert masked in summary("random", gymnasium.make("Taxi-v4"))
    assert masked in summary("random", machine)
    assert "random among" not in summary(lambda state: 0, "Taxi-v4")
