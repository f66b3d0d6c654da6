"""Robust and logit solving, against published answers, closed forms and identities."""

import math

import numpy as np
import pandas as pd
import pytest
from exact_backups import Game
from scipy.special import logsumexp
from test_backup_bounds import assert_within, model_of
from test_discounted import random_spec

import sterling as sl
from sterling import SterlingError
from sterling.solvers.backups import newton
from sterling.solvers.methods import adaptive

BACKUPS = [{"ambiguity": 0.3}, {"temperature": 2}, {"ambiguity": 0.3, "temperature": 2}]


def machine():
    rows = [
        ("new", "run", "new", 0.7, 0, 0),
        ("new", "run", "worn", 0.3, 0, 0),
        ("worn", "run", "worn", 0.6, 2, 0),
        ("worn", "run", "broken", 0.4, 9, 3),
        ("worn", "repair", "new", 1, 5, 1),
        ("broken", "replace", "new", 1, 20, 4),
    ]
    columns = ["state", "action", "next_state", "probability", "cost", "downtime"]
    return sl.MDP.from_table(pd.DataFrame(rows, columns=columns), discount=0.95, start="new")


@pytest.mark.parametrize(
    ("distance", "value"), [(0, 6137.931464), (0.1, 2543.488339), (0.3, 118.668992)]
)
def test_robust_river_swim(distance, value):
    assert sl.solve("river-swim", ambiguity=distance).value(0) == pytest.approx(value, abs=2e-6)


def test_rusts_bus_engines():
    def outcomes(mileage, action):
        cost, start = (0.002293 * mileage, mileage) if action == "keep" else (10.075, 0)
        return [(n / 4292, min(start + i, 89), cost) for i, n in enumerate([1682, 2555, 55])]

    buses = sl.MDP.from_function(outcomes, ["keep", "replace"], 0, 0.9999, minimize=True)
    solution = sl.solve(buses, temperature=1)
    replacing = [solution.probabilities[buses.states.index(x), 1] for x in (0, 30, 60, 89)]
    assert replacing == pytest.approx([4.21177e-5, 0.00434816, 0.0345203, 0.0727027], rel=2e-6)
    assert solution.error_bound <= 1e-6


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(("distance", "moved"), [(0, 0), (0.2, 0.1), (1, 0.5), (2, 0.5), (9, 0.5)])
def test_outcomes_with_one_next_state_keep_their_own_rewards(minimize, distance, moved):
    coin = sl.MDP.from_function(
        lambda *_: [(0.5, 0, 1), (0.5, 0, 3)], ["toss"], 0, 0.5, minimize=minimize
    )
    step = 2 + 2 * moved if minimize else 2 - 2 * moved
    assert sl.solve(coin, ambiguity=distance).start_value == pytest.approx(2 * step)


@pytest.mark.parametrize("shape", ["acyclic", "reset", "queue", "sure", "any"])
def test_each_way_of_solving_a_large_model(shape, monkeypatch):
    monkeypatch.setattr(adaptive, "_TINY", 0)
    for seed, backup in enumerate(BACKUPS * 2):
        spec = random_spec(shape, np.random.default_rng(seed))
        model = model_of(spec, 1)
        solution = sl.solve(model, discount=0.999, **backup)
        distance, temperature = backup.get("ambiguity", 0), backup.get("temperature", 0)
        best = Game(spec, 0.999, lambda *_, d=distance: d, temperature).optimum()
        assert solution.error_bound <= 1e-6
        assert_within(model, solution.values, 1, best, solution.error_bound)


@pytest.mark.parametrize("gives_up_newton", [False, True])
@pytest.mark.parametrize("backup", [*BACKUPS, {"temperature": 0.1}, {"ambiguity": 0.9}])
def test_a_long_walk_to_an_end_solves_its_equations(backup, gives_up_newton, monkeypatch):
    """Either way has a cost of 1 and may slip, so nature moves probability to the worse side."""
    monkeypatch.setattr(adaptive, "_TINY", 0)
    if gives_up_newton:
        monkeypatch.setattr(newton, "_MOST_IDLE_ROUNDS", 0)
    size = 400

    def outcomes(place, way):
        return [(p, min(place + m, size), -1) for p, m in [(0.8, way), (0.2, -way)] if place]

    model = sl.MDP.from_function(outcomes, lambda s: [-1, 1] if s else [], size, 0.999)
    solution = sl.solve(model, **backup)
    values = np.array([solution.value(place) for place in range(size + 1)])
    down, up = values[:-1], np.append(values[2:], values[-1])
    distance, temperature = backup.get("ambiguity", 0), backup.get("temperature", 1e-30)
    q = []
    for aim, slip in [(down, up), (up, down)]:
        moved = np.minimum(distance / 2, np.where(aim > slip, 0.8, 0.2))
        q.append(-1 + 0.999 * (0.8 * aim + 0.2 * slip - moved * abs(aim - slip)))
    improved = temperature * logsumexp(np.array(q) / temperature, axis=0)
    assert np.abs(improved - values[1:]).max() < 1e-8
    assert solution.error_bound <= 1e-6


def test_a_game_is_solved_even_if_newtons_method_is_given_up(monkeypatch):
    expected = sl.solve("river-swim", ambiguity=0.3, temperature=1).values
    monkeypatch.setattr(newton, "_MOST_IDLE_ROUNDS", 0)
    assert sl.solve("river-swim", ambiguity=0.3, temperature=1).values == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [None, 4])
@pytest.mark.parametrize("backup", BACKUPS)
def test_q_visits_and_the_nominal_value_agree_with_the_values(backup, horizon):
    model = machine()
    solution = sl.solve(model, horizon=horizon, **backup)
    temperature = backup.get("temperature", 0)
    best = -temperature * logsumexp(-solution.q / 2, -1) if temperature else solution.q.min(-1)
    assert best == pytest.approx(solution.values[:horizon], abs=1e-5)
    nominal = sl.evaluate(solution, model, horizon=horizon)
    assert solution.nominal_value == pytest.approx(nominal.value)

    worst = sl.evaluate(solution, model, horizon=horizon, ambiguity=backup.get("ambiguity"))
    visits = np.atleast_2d(solution.visits).sum(axis=0)
    shares = np.where(solution.probabilities > 0, solution.probabilities, 1)
    entropy = -(solution.visits * (shares * np.log(shares)).sum(-1)).sum()
    assert worst.value - temperature * entropy == pytest.approx(solution.start_value, abs=1e-5)
    assert worst.visits == pytest.approx(visits)
    assert solution.to_frame().visits.sum() == pytest.approx(visits.sum())


def test_the_worst_case_is_a_model_in_which_the_policy_is_optimal():
    solution = sl.solve(machine(), ambiguity=0.2)
    worst = solution.worst_case
    assert worst.to_frame().probability.tolist() == pytest.approx([0.6, 0.4, 0.5, 0.5, 1, 1])
    plain = sl.solve(worst)
    assert plain.values == pytest.approx(solution.values)
    assert plain.measures["downtime"] == pytest.approx(solution.measures["downtime"])
    estimate = sl.evaluate(solution, machine(), ambiguity=0.2, episodes=2_000, seed=0)
    assert estimate.returns.mean() == pytest.approx(solution.start_value, rel=0.03)


def test_the_worst_case_over_a_horizon_depends_on_the_step():
    def outcomes(state, action):
        paid = {"points": float(state == "a"), "stays": float(state == "b")}
        return [(0.5, "a", paid), (0.5, "b", paid)]

    # State b is the worse one until the last step, after which it pays 5.
    model = sl.MDP.from_function(outcomes, ["go"], "a", discount=1)
    arguments = {"horizon": 3, "terminal_values": {"b": 5}, "ambiguity": 0.4}
    solution = sl.solve(model, **arguments)
    estimate = sl.evaluate("random", model, episodes=2_000, seed=0, **arguments)
    for result in (solution, estimate):
        assert result.trace().b.tolist() == pytest.approx([0, 0.7, 0.7, 0.3])
        assert dict(result.measures) == pytest.approx({"points": 1.6 + 0.3 * 5, "stays": 1.4})
    assert solution.nominal_value == pytest.approx(2 + 0.5 * 5)
    assert estimate.returns.mean() == pytest.approx(3.1, rel=0.05)
    plain = sl.solve(solution.worst_case, terminal_values={"b": 5})
    assert plain.values == pytest.approx(solution.values)
    with pytest.raises(SterlingError, match="too many to list"):
        sl.solve(model, horizon=6_000, ambiguity=0.4).trace()


@pytest.mark.parametrize("backup", BACKUPS)
def test_a_model_that_depends_on_the_step_is_solved_as_its_unrolled_form(backup):
    def outcomes(stock, order, step):
        return [(p, min(max(stock + order - d, 0), 2), d - order) for d, p in demands[step]]

    demands = [[(0, 0.5), (1, 0.5)], [(0, 0.2), (2, 0.8)], [(1, 0.6), (2, 0.4)]]
    model = sl.MDP.from_function(outcomes, [0, 1], start=0, horizon=3)
    solution = sl.solve(model, **backup)
    unrolled = sl.solve(model.unrolled(), horizon=3, **backup)
    assert solution.start_value == pytest.approx(unrolled.start_value)
    assert solution.nominal_value == pytest.approx(unrolled.nominal_value)
    assert solution.probabilities[0, 0] == pytest.approx(unrolled.probabilities[0, 0])
    assert solution.to_frame().visits.sum() == pytest.approx(3)


def test_logit_choice_discounts_by_each_actions_duration():
    def outcomes(state, action):
        return [(1, 0, {"pay": action, "days": action})]

    model = sl.MDP.from_function(outcomes, [1, 3], 0, 0.9).replace(duration="days")
    value = sl.solve(model, temperature=2).start_value
    q = np.array([1 + 0.9 * value, 3 + 0.9**3 * value])
    assert value == pytest.approx(2 * logsumexp(q / 2))
    with pytest.raises(SterlingError, match="one unit of time"):
        sl.solve(model, ambiguity=0.1)


def test_a_tiny_temperature_is_solved_wherever_none_is():
    bets = {"pass": [(1, 0, 0)], "bet": [(0.5, 0, -1_000), (0.5, 0, 1_000)]}
    model = sl.MDP.from_function(lambda _, action: bets[action], list(bets), 0, 0.99)
    solution = sl.solve(model, ambiguity=0.1, temperature=1e-12)
    assert solution.probabilities.tolist() == [[1, 0]]


def test_rules_lose_what_their_own_worst_case_does():
    model = sl.problems.inventory()
    solution = sl.solve(model, ambiguity=0.4)
    rules = solution.rules(1)
    worst = sl.evaluate(rules, model, ambiguity=0.4).value
    assert rules.loss == pytest.approx(worst - solution.start_value)
    assert rules.loss > 0


def test_a_terminal_state_earns_no_entropy():
    def outcomes(state, action):
        return [(1, "over", {"a": 1, "b": 2, "c": 3}[action] if state == "on" else 0)]

    solution = sl.solve(sl.MDP.from_function(outcomes, list("abc"), "on", 0.9), temperature=1)
    assert solution.values == pytest.approx([logsumexp([1, 2, 3]), 0])
    assert solution.q == pytest.approx(np.array([[1, 2, 3], [0, 0, 0]]))


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("backup", BACKUPS)
def test_no_action_that_risks_a_dead_end_is_taken(backup, horizon):
    def outcomes(state, action):
        if state == "lost":
            return [(1, "lost", -math.inf)]
        return [(0.99, "on", 9), (0.01, "lost", 9)] if action == "risk" else [(1, "on", 1)]

    model = sl.MDP.from_function(outcomes, ["risk", "wait"], "on", 0.5)
    solution = sl.solve(model, horizon=horizon, **backup)
    assert solution.probabilities.reshape(-1, 2, 2)[0, 0].tolist() == [0, 1]
    assert solution.value("lost") == -math.inf
    assert horizon or solution.start_value == pytest.approx(2) == solution.nominal_value
    assert sl.evaluate("random", model, horizon=horizon, ambiguity=0.1).value == -math.inf


def test_each_form_of_ambiguity_means_the_same(tmp_path):
    model = machine()
    listed = pd.DataFrame({"state": ["worn", "new"], "action": "run", "ambiguity": [0.4, 0.1]})
    listed.to_csv(tmp_path / "doubt.csv", index=False)
    by_state = {"new": 0.1, "worn": 0.4}
    table = model.to_frame()
    with_column = sl.MDP.from_table(
        table.assign(doubt=table.state.map(by_state).fillna(0)), discount=0.95
    )
    forms = [
        [0.1, 0.4, 0],
        np.array([[0.1, 0, 0], [0.4, 0, 0], [0, 0, 0]]),
        by_state,
        pd.Series(by_state),
        {("new", "run"): 0.1, ("worn", "run"): 0.4},
        {"new": {"run": 0.1}, "worn": {"run": 0.4}},
        lambda state: by_state.get(state, 0),
        lambda state, action: by_state.get(state, 0) * (action == "run"),
        listed,
        tmp_path / "doubt.csv",
    ]
    solutions = [sl.solve(model, ambiguity=form) for form in forms]
    for solution in [*solutions, sl.solve(with_column, ambiguity="doubt")]:
        probabilities = solution.worst_case.to_frame().probability.tolist()
        assert probabilities == pytest.approx([0.65, 0.35, 0.4, 0.6, 1, 1])
    with pytest.raises(SterlingError, match=r"doubt\.csv"):
        solutions[-1].save(tmp_path / "doubt.csv")


def log_of_draws(rng, chances, steps):
    """Each state has one action, and as many steps as `steps` says."""
    state = np.repeat(np.arange(len(steps)), steps)
    drawn = rng.choice(len(chances), len(state), p=chances)
    return sl.Log({"state": state, "action": 0 * state, "next_state": drawn, "reward": drawn})


def test_distances_from_counts_are_weissmans_and_outlast_saving(tmp_path):
    steps = np.array([100, 400, 1_600])
    log = log_of_draws(np.random.default_rng(0), [0.5, 0.3, 0.2], steps)
    model = sl.MDP.from_log(log, discount=0.9)
    expected = np.sqrt(2 * np.log((2**4 - 2) / (0.1 / 3)) / steps)
    assert model.ambiguity(0.9)[:, 0] == pytest.approx(expected)
    model.save(tmp_path / "model.npz")
    assert sl.read_model(tmp_path / "model.npz").ambiguity(0.9)[:, 0] == pytest.approx(expected)


def test_the_worst_case_from_counts_is_below_the_truth():
    rng = np.random.default_rng(1)
    for _ in range(20):
        model = sl.MDP.from_log(log_of_draws(rng, [0.5, 0.3, 0.2], [60] * 3), discount=0.9)
        assert sl.solve(model, ambiguity=model.ambiguity(0.99)).start_value < 0.7 / (1 - 0.9)


def test_a_saved_table_says_what_was_solved_and_is_a_policy(tmp_path):
    lake = sl.MDP.from_gymnasium("FrozenLake-v1")
    solution = sl.solve(lake, ambiguity=0.1, temperature=0.01)
    for words in ("worst case within an L1 distance of 0.1", "0.01, with a softmax policy"):
        assert words in repr(solution)
    figure = solution.plot()
    assert "temperature 0.01" in figure.get_suptitle() + figure.axes[0].get_title()
    solution.save(tmp_path / "policy.csv")
    assert "worst case" in pd.read_csv(tmp_path / "policy.csv").criterion[0]
    assert sl.evaluate(tmp_path / "policy.csv", lake).value == pytest.approx(solution.nominal_value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ambiguity": -0.1}, "at least 0"),
        ({"ambiguity": True}, "finite number"),
        ({"ambiguity": [0.1, math.nan, 0]}, "nan to action 'run' in state 'worn'"),
        ({"ambiguity": np.ones((3, 3, 3))}, r"not \(3,\) or \(3, 3\)"),
        ({"ambiguity": {"wron": 0.1}}, "Unknown state"),
        ({"ambiguity": {("new", "repair"): 0.1}}, "which state 'new' lacks"),
        ({"ambiguity": "downtime"}, "differs among the outcomes"),
        ({"ambiguity": "doubt"}, "neither a file nor"),
        ({"ambiguity": lambda state, action, after: 0}, r"\(state, action\)"),
        ({"temperature": -1}, "at least 0"),
        ({"temperature": 1, "criterion": "average"}, "discount below 1, or a horizon"),
        ({"ambiguity": 0.1, "discount": 1}, "discount below 1, or a horizon"),
        ({"ambiguity": 0.1, "goal": "broken"}, "until the goal"),
        ({"ambiguity": 0.1, "method": "linear_program"}, "cannot solve with ambiguity="),
        ({"temperature": 1, "method": "policy_iteration", "horizon": 2}, "over a horizon"),
    ],
)
def test_what_solve_refuses(arguments, message):
    with pytest.raises(SterlingError, match=message):
        sl.solve(machine(), **arguments)


def test_what_else_is_refused():
    with pytest.raises(SterlingError, match="not for a POMDP"):
        sl.solve("tiger", temperature=1)
    with pytest.raises(SterlingError, match="need a model"):
        sl.evaluate("random", "CartPole-v1", ambiguity=0.1)
    with pytest.raises(SterlingError, match="give minimize=True"):
        sl.evaluate("random", machine(), ambiguity=0.1, reward="downtime")
    with pytest.raises(SterlingError, match="no counts"):
        machine().ambiguity()
