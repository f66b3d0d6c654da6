"""`goal=`, `avoid=` and the probability criterion, in `solve` and `evaluate`."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sterling as sl
from sterling import SterlingError

CHANCE = {"criterion": "probability"}
COLUMNS = ["state", "action", "next_state", "probability", "cost"]


def model_of(rows, **options):
    return sl.MDP.from_table(pd.DataFrame(rows, columns=COLUMNS), **options)


@pytest.fixture(scope="module")
def courier():
    rows = [
        ("depot", "wait", "depot", 1, 0),
        ("depot", "road", "town", 0.5, 2),
        ("depot", "road", "depot", 0.5, 2),
        ("depot", "ferry", "delivered", 0.98, 1),
        ("depot", "ferry", "lost", 0.02, 1),
        ("town", "wait", "town", 1, 0),
        ("town", "road", "delivered", 1, 3),
    ]
    return model_of(rows, discount=0.9, start="depot")


def test_waiting_is_no_way_to_a_goal(courier):
    solution = sl.solve(courier, goal="delivered")
    assert dict(zip(courier.states, solution.values, strict=True)) == pytest.approx(
        {"depot": 7, "town": 3, "delivered": 0, "lost": np.inf}
    )
    assert solution.q[0].tolist() == pytest.approx([7, 7, np.inf])
    assert solution.best_actions("depot") == ["road"]
    assert solution.to_frame().tied_actions.map(len).sum() == 0
    assert (solution.criterion, solution.discount, solution.relative_bound) == ("total", 1, None)
    assert "lowest total cost until the goal" in repr(solution)
    assert "'delivered'" in repr(solution)


def test_every_form_of_goal(courier):
    flags = np.array([state == "town" for state in courier.states])
    series = pd.Series(flags, list(courier.states))[::-1]
    for goal in ["town", ["town"], {"town"}, flags, list(flags), series, lambda s: s == "town"]:
        solution = sl.solve(courier, goal=goal)
        assert solution.start_value == pytest.approx(4)
        assert solution.goal.tolist() == flags.tolist()
        assert solution.choices[1] is None


def test_a_probability_is_maximized_on_a_model_of_costs(courier):
    best = sl.solve(courier, goal="delivered", avoid="town", **CHANCE)
    assert (best.start_value, best.policy("depot")) == (pytest.approx(0.98), "ferry")
    assert best.q[0].tolist() == pytest.approx([0.98, 0.49, 0.98])
    assert best.best_actions("depot") == ["ferry"]
    assert "highest probability" in repr(best)
    assert "relative bound" in repr(best)
    worst = sl.solve(courier, goal="delivered", minimize=True, **CHANCE)
    assert (worst.start_value, worst.value("delivered"), worst.policy("depot")) == (0, 1, "wait")
    assert worst.q[1].tolist() == [0, 1, np.inf]


@pytest.mark.parametrize("horizon", [None, 3])
def test_small_probabilities_are_told_apart(horizon):
    rows = [
        ("start", action, next_state, probability, 0)
        for action, chance in [("low", 1e-20), ("high", 2e-20)]
        for next_state, probability in [("won", chance), ("over", 1)]
    ]
    solution = sl.solve(model_of(rows), goal="won", horizon=horizon, **CHANCE)
    assert solution.start_value == pytest.approx(2e-20, rel=solution.relative_bound, abs=0)
    assert solution.relative_bound <= 1e-6
    assert solution.best_actions("start") == ["high"]
    estimate = sl.evaluate("random", model_of(rows), goal="won", horizon=horizon, **CHANCE)
    assert 1.49e-20 < estimate.low <= 1.5e-20 <= estimate.high < 1.51e-20


@pytest.mark.parametrize("horizon", [None, 1])
def test_rounding_takes_no_probability_past_one(horizon):
    rows = np.random.default_rng(0).dirichlet(np.ones(9), 40)
    P = np.block([[np.zeros((40, 40)), rows], [np.zeros((9, 40)), np.eye(9)]])
    process = sl.MRP(P, np.zeros(49))
    asked = {"goal": range(40, 49), "horizon": horizon, **CHANCE}
    solution = sl.solve(process, **asked)
    estimate = sl.evaluate("random", process, **asked)
    for values in [solution.values, solution.start_value, estimate.values, estimate.value]:
        assert np.max(values) <= 1
        assert np.max(values) == pytest.approx(1)


def test_a_small_total_is_known_to_six_digits():
    rows = [
        ("start", "go", "done", 1 - 1e-7, 0),
        ("start", "go", 0, 1e-7, 0),
        *[(i, "go", (i + 1) % 50, 0.99, 1) for i in range(50)],
        *[(i, "go", "done", 0.01, 1) for i in range(50)],
    ]
    solution = sl.solve(model_of(rows, start="start"), "value_iteration", goal="done")
    assert abs(solution.start_value - 1e-5) <= solution.error_bound <= 1e-11


def test_minimize_turns_the_direction(courier):
    rows = [(0, "cheap", 1, 1, 1), (0, "dear", 1, 1, 5)]
    model = model_of(rows, discount=0.5)
    assert sl.solve(model, minimize=False).policy(0) == "dear"
    assert sl.solve(model, goal=1, minimize=False).start_value == pytest.approx(5)
    assert sl.solve(model, goal=1, minimize=True).start_value == pytest.approx(1)


def test_a_goal_that_has_a_reward_pays_it():
    P = [[0.5, 0.25, 0.25], [0, 1, 0], [0, 0, 1]]
    process = sl.MRP(P, [-1, 10, 20], terminal=[1, 2])
    assert sl.solve(process, goal=[1, 2]).values == pytest.approx([13, 10, 20])
    estimate = sl.evaluate("random", process, goal=[1, 2], seed=0)
    assert estimate.value == pytest.approx(13)
    assert estimate.returns.mean() == pytest.approx(13, abs=0.3)
    assert sl.solve(process, goal=[1], **CHANCE).values == pytest.approx([0.5, 1, 0])


def test_an_outcome_that_terminates_reaches_its_goal():
    lake = sl.MDP.from_gymnasium("FrozenLake-v1")
    solution = sl.solve(lake, goal=15, **CHANCE)
    assert solution.start_value == pytest.approx(14 / 17)
    assert sl.evaluate(solution, lake, goal=15, **CHANCE).value == pytest.approx(14 / 17)
    in_time = sl.solve(lake, goal=15, horizon=100, **CHANCE)
    assert in_time.start_value == pytest.approx(sl.solve(lake, discount=1, horizon=100).start_value)
    words = [text.get_text() for text in solution.plot().axes[0].texts]
    assert (words.count("goal"), words.count("end")) == (1, 4)


def test_a_markov_chain_has_probabilities():
    chain = sl.MarkovChain([[0.2, 0.2, 0.6], [0, 1, 0], [0, 0, 1]])
    assert sl.solve(chain, goal=1, **CHANCE).start_value == pytest.approx(0.25)


def test_some_starts_may_be_hopeless(courier):
    anywhere = courier.replace(start=None)
    solution = sl.solve(anywhere, goal="delivered", avoid=lambda state: state == "depot")
    assert (solution.start_value, solution.value("town")) == (np.inf, pytest.approx(3))
    assert sl.solve(courier, goal="depot").start_value == 0
    assert "inf, since no policy surely reaches the goal" in repr(sl.solve(courier, goal="lost"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (CHANCE, "needs the states to reach"),
        ({"avoid": "lost"}, "avoid= needs goal="),
        ({"goal": []}, "none of the model's states"),
        ({"goal": "deliverd"}, "goal= names 'deliverd'"),
        ({"goal": [True, False]}, "2 flags for 4 states"),
        ({"goal": "town", "avoid": ["town"]}, "'town' is both"),
        ({"goal": "town", "discount": 0.9}, "A discount does not go"),
        ({"goal": "town", "discount": 0.9, **CHANCE}, "A discount does not go"),
        ({"goal": "town", "criterion": "average"}, "'average' does not go"),
        ({"goal": "town", "horizon": 3}, "criterion='probability'"),
        ({"goal": "town", "horizon": 3, "terminal_values": 1, **CHANCE}, "no part"),
        ({"goal": "town", "minimize": "yes"}, "True or False"),
    ],
)
def test_what_does_not_go_together(courier, arguments, message):
    with pytest.raises(SterlingError, match=message):
        sl.solve(courier, **arguments)
    with pytest.raises(SterlingError, match=message):
        sl.evaluate("random", courier, **arguments)


def test_further_refusals(courier):
    with pytest.raises(SterlingError, match="warm start"):
        sl.solve(courier, initial_policy="random", goal="lost", **CHANCE)
    with pytest.raises(SterlingError, match="backward induction"):
        sl.solve(courier, "policy_iteration", goal="lost", horizon=2, **CHANCE)
    with pytest.raises(SterlingError, match="minimize=True"):
        sl.solve(model_of([(0, "stay", 0, 1, 1), (0, "go", 1, 1, 1)]), goal=1, minimize=False)
    with pytest.raises(SterlingError, match="goal= is not for a POMDP"):
        sl.solve("tiger", goal=0)
    with pytest.raises(SterlingError, match="need a model"):
        sl.evaluate("random", "FrozenLake-v1", goal=15)
    with pytest.raises(SterlingError, match="reward= has no part"):
        sl.evaluate("random", courier, goal="lost", reward=1, **CHANCE)


def test_evaluating_stops_at_the_goal(courier, tmp_path):
    estimate = sl.evaluate({"depot": "road"}, courier, goal="town", seed=0)
    assert (estimate.value, estimate.visits.tolist()) == (
        pytest.approx(4),
        pytest.approx([2, 0, 0, 0]),
    )
    assert estimate.returns.mean() == pytest.approx(4, abs=0.2)
    assert sl.evaluate({"depot": "road"}, courier, goal="town", reward=1).value == pytest.approx(2)
    soon = sl.evaluate(lambda state, step: "road", courier, goal="town", horizon=2, **CHANCE)
    assert (soon.value, soon.visits.tolist()) == (
        pytest.approx(0.75),
        pytest.approx([1.5, 0, 0, 0]),
    )
    assert soon.returns.mean() == pytest.approx(0.75, abs=0.05)

    sl.solve(courier, goal="town").save(tmp_path / "policy.csv")
    assert "goal: 'town'" in pd.read_csv(tmp_path / "policy.csv").criterion[0]
    assert sl.evaluate(tmp_path / "policy.csv", courier, goal="town").value == pytest.approx(4)


def test_a_policy_that_may_miss_the_goal(courier):
    for action in ["wait", "ferry"]:
        estimate = sl.evaluate({"depot": action}, courier, goal="delivered")
        assert estimate.value == np.inf
        assert "may miss the goal" in repr(estimate)
        with pytest.raises(SterlingError, match="may miss the goal"):
            estimate.quantile(0.5)
    both = repr(sl.evaluate({"depot": "wait"}, courier, goal="town", baseline={"depot": "ferry"}))
    assert "both policies may miss the goal" in both
    assert "nan" not in both


def test_a_choice_between_two_endings_is_a_real_one():
    model = model_of([(0, "left", "won", 1, 0), (0, "right", "over", 1, 0), (1, "left", 0, 1, 0)])
    with pytest.raises(SterlingError, match="no available action in state 0"):
        sl.evaluate({1: "left"}, model, goal="won", **CHANCE)


def probabilities(P, choices, steps):
    """Of reaching state 0 before state 1, by the powers of a policy's matrix."""
    matrix = P[np.arange(len(P)), choices]
    matrix[:2] = np.eye(len(P))[:2]
    return np.linalg.matrix_power(matrix, steps)[:, 0]


@pytest.mark.parametrize("seed", range(12))
def test_against_every_policy(seed):
    rng = np.random.default_rng(seed)
    P = np.eye(6)[rng.integers(6, size=(6, 2, 2))].mean(axis=2)
    model = sl.MDP.from_arrays(P, rng.integers(2, size=(6, 2)), axes="sas", start=5, minimize=True)
    asked = {"goal": [0], "avoid": [1], **CHANCE}
    policies = [(0, 0, *rest) for rest in itertools.product(range(2), repeat=4)]
    values = {policy: probabilities(P, policy, 2**14) for policy in policies}
    for minimize, best_of in [(False, np.max), (True, np.min)]:
        solution = sl.solve(model, minimize=minimize, **asked)
        best = best_of(list(values.values()), axis=0)
        assert solution.values == pytest.approx(best, abs=1e-6)
        tied = [solution.best_actions(state) or [0] for state in range(6)]
        for policy in itertools.product(*tied):
            assert values[policy] == pytest.approx(best, abs=1e-6)

        by_induction = np.eye(6)[0]
        for _ in range(3):
            by_induction[2:] = best_of(P @ by_induction, axis=1)[2:]
        in_time = sl.solve(model, minimize=minimize, horizon=3, **asked)
        assert in_time.values[0] == pytest.approx(by_induction)
        assert sl.evaluate(in_time, model, horizon=3, **asked).values[0] == pytest.approx(
            by_induction
        )
    policy = policies[seed]
    assert sl.evaluate(list(policy), model, **asked).values == pytest.approx(
        values[policy], abs=1e-9
    )


def test_a_least_probability_of_0_behind_a_rare_move_is_exact():
    def outcomes(state, action):
        if state == "up":
            return [(1 - 1e-15, "up", 0), (1e-15, "choose", 0)]
        return [(1, ["fail", "safe"][action], 0)]

    model = sl.MDP.from_function(outcomes, [0, 1], "up", terminal=["fail", "safe"])
    solution = sl.solve(model, criterion="probability", goal="fail", minimize=True, tolerance=1e-6)
    assert solution.start_value == 0
    assert solution.relative_bound <= 1e-6
