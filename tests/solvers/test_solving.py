import itertools

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse

import sterling as sl
from sterling.compiled import threads
from sterling.solvers.methods import METHODS


def model_of(spec, start=None, discount=None):
    """From {state: {action: outcomes}}."""
    return sl.MDP.from_function(
        lambda s, a: spec[s][a], lambda s: spec.get(s, {}), start or list(spec), discount
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("P", "R", "discount", "values"),
    [
        ([[[1]]], [[1]], 0.999, [1000]),
        ([[[1], [1]]], [[-np.inf, -5]], 0.5, [-10]),
        (np.full((2, 3, 2), 0.5), np.zeros(2), 0.9, [0, 0]),
        (np.full((2, 3, 2), 0.5), np.ones(2), 0.9, [10, 10]),
        (np.full((2, 3, 2), 0.5), [[1, 2, 3], [6, 5, 4]], 0, [3, 6]),
        ([[[1]]], [[0]], 1, [0]),
        ([[[0.9, 0.1]], [[0, 1]]], [-10, 0], 1, [-100, 0]),
    ],
)
def test_small_cases(P, R, discount, values, method):
    solution = sl.solve(sl.MDP.from_arrays(P, R, discount, axes="sas"), method)
    assert solution.error_bound <= 1e-6
    assert np.abs(solution.values - values).max() <= solution.error_bound
    assert solution.method == method


def test_policy_iteration_ends_despite_ties():
    assert sl.solve("FrozenLake-v1", "policy_iteration").iterations < 10


def test_a_periodic_chain():
    solution = sl.solve(sl.MRP([[0, 1], [1, 0]], [1, 0]), criterion="average")
    assert solution.gain == pytest.approx([0.5, 0.5])
    assert solution.values == pytest.approx([0.25, -0.25])


def test_the_average_reward_takes_the_cheaper_way_to_the_better_class():
    spec = {
        "home": {"rich": [(1, "poor", 100)], "dear": [(1, "good", -9)], "cheap": [(1, "good", -1)]},
        "poor": {"stay": [(1, "poor", 1)]},
        "good": {"stay": [(1, "good", 2)]},
    }
    solution = sl.solve(model_of(spec), criterion="average")
    assert solution.gain == pytest.approx([2, 1, 2])
    assert solution.best_actions("home") == ["cheap"]
    assert solution.value("home") == pytest.approx(-3)


def test_cycles_at_discount_one():
    def cycle(there, back):
        return {
            "a": {"go": [(1, "b", there)], "quit": [(1, "end", 1)]},
            "b": {"go": [(1, "a", back)]},
        }

    with pytest.raises(sl.SterlingError, match=r"'a' is on a cycle.*discount.*horizon.*average"):
        sl.solve(model_of(cycle(2, -1)), discount=1)
    with pytest.raises(sl.SterlingError, match="cannot be told from 0"):
        sl.solve(model_of(cycle(1, -1)), discount=1)
    assert sl.solve(model_of(cycle(1, -1.000001)), discount=1).value("a") == pytest.approx(1)


def test_a_trap_that_can_be_avoided():
    spec = {
        "a": {"in": [(1, "trap", 5)], "out": [(1, "end", 1)]},
        "trap": {"stay": [(1, "trap", -1)]},
    }
    assert sl.solve(model_of(spec, "a", 1)).values.tolist() == [1, -np.inf, 0]
    with pytest.raises(sl.SterlingError, match="'trap' the episode may never end"):
        sl.solve(model_of(spec, None, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 1e-18}, "below what float64 can prove"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"method": "value-iteration"}, "Did you mean 'value_iteration'"),
        ({"criterion": "mean"}, "Unknown criterion"),
        ({"criterion": "average", "discount": 0.9}, "undiscounted"),
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 10**15}, "GiB of memory"),
        ({"terminal_values": [1, 2, 3]}, "Give horizon"),
        ({"initial_values": [1, 2]}, "initial_values must hold"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.solve("forest", **options)


def test_a_missing_discount_is_not_guessed():
    with pytest.raises(sl.SterlingError, match="has no discount"):
        sl.solve("access-control")


def test_tiny_rewards_are_solved_in_proportion():
    model = sl.problems.forest()
    tiny = model.replace(reward=1e-9 * sl.solve(model, horizon=1).q[0])
    assert sl.solve(tiny, "in_place").value(0) == pytest.approx(26.244e-9, rel=1e-6)


def test_value_iteration_contracts():
    residuals = sl.solve("gridworld-5x5", "value_iteration").residuals
    assert len(residuals) > 100
    assert (residuals[1:] <= 0.9 * residuals[:-1] + 1e-12).all()


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"auto"}))
def test_sweeps_reach_the_solution(method):
    steps = list(sl.sweeps("chain-walk", method))
    assert [step.iteration for step in steps] == list(range(1, len(steps) + 1))
    assert steps[-1].values == pytest.approx(sl.solve("chain-walk").values, abs=1e-6)


def test_value_and_q_iteration_take_the_same_steps():
    pairs = zip(
        *(sl.sweeps("inventory", m) for m in ("value_iteration", "q_iteration")), strict=True
    )
    assert all((one.values == other.values).all() for one, other in itertools.islice(pairs, 30))


@pytest.mark.parametrize("name", ["inventory", "racetrack"])
def test_warm_starts(name):
    cold = sl.solve(name, "value_iteration")
    for guess in ({"initial_values": cold}, {"initial_policy": cold.policy}):
        warm = sl.solve(name, "value_iteration", **guess)
        assert warm.iterations < cold.iterations / 4
        assert warm.values == pytest.approx(cold.values, abs=2e-6)
    wild = sl.solve(name, initial_values=np.random.default_rng(0).normal(0, 1e9, len(cold.values)))
    assert wild.values == pytest.approx(cold.values, abs=2e-6)


def test_terminal_values():
    model = sl.problems.forest(discount=0.5)
    solution = sl.solve(model, horizon=1, terminal_values={0: 100})
    assert solution.values.tolist() == [[50, 51, 52], [100, 0, 0]]
    assert solution.policy(2, step=0) == "cut"
    with pytest.raises(sl.SterlingError, match="step= from 0 to 0"):
        solution.policy(2)


def large_model(family, size=6_000, width=3):
    """Families that each take `auto` down another path, with the states shuffled."""
    rng, side = np.random.default_rng(0), int(size**0.5)
    state, action = np.divmod(np.arange(size * width), width)
    moves = {
        "random": rng.integers(size, size=(len(state), 20)),
        "sure": rng.integers(size, size=(len(state), 1)),
        "ring": ((state + 1 + action) % size)[:, None],
        "line": np.clip(state[:, None] + [-1, 1] * (action[:, None] + 1) // 2, 0, size - 1),
        "plane": np.clip(state[:, None] + [-1, 1, -side, side], 0, size - 1),
        "layers": np.minimum(state[:, None] + rng.integers(1, 50, (len(state), 3)), size - 1),
        "long rows": np.minimum(
            np.arange(60) + np.maximum(state - 40 + 5 * action, 0)[:, None], size - 1
        ),
    }[family]
    names = np.arange(size) if family == "long rows" else rng.permutation(size)
    chances = rng.dirichlet(np.ones(moves.shape[1]), len(state))
    rows = np.repeat(np.arange(len(state)), moves.shape[1])
    P = sparse.csr_array((chances.ravel(), (rows, names[moves].ravel())), (len(state), size))
    return names[state], action, P, -rng.random(len(state)) * (state < size - 1)


@pytest.mark.parametrize(
    "family", ["random", "sure", "ring", "line", "plane", "layers", "long rows"]
)
def test_large_models(family):
    state, action, P, R = large_model(family)
    model = sl.MDP.from_pairs(state, action, P, R, 0.999)

    def backup(values, discount):
        best = np.full(len(values), -np.inf)
        np.maximum.at(best, state, R + discount * (P @ values))
        return best

    for method in ("auto", "policy_iteration"):
        solution = sl.solve(model, method, 1e-7)
        assert np.abs(backup(solution.values, 0.999) - solution.values).max() < 2e-9
    assert sl.evaluate(solution.policy, model).values == pytest.approx(solution.values, abs=1e-7)
    average = sl.solve(model, criterion="average")
    assert average.error_bound <= 1e-6
    assert sl.evaluate(average.policy, model, criterion="average").gain == pytest.approx(
        average.gain, abs=1e-6
    )


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    model, results = sl.MDP.from_pairs(*large_model("random", 20_000), 0.9), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "cores", lambda count=count: count)
        results.append(sl.solve(model).values)
    assert (results[0] == results[1]).all()


@pytest.mark.parametrize(
    ("name", "options", "labels"),
    [
        ("gambler", {}, {"State", "Value", "Action"}),
        ("inventory", {"horizon": 3}, {"State", "step", "Cost", "Action"}),
        ("gridworld", {}, {"row", "column", "Value"}),
        ("FrozenLake-v1", {}, {"row", "column", "Value"}),
        ("blackjack", {}, {"total", "dealer", "Value", "Action"}),
        (
            "racetrack",
            {},
            {"row", "column", "up", "right", "Value", "Action"}
            | {"Share of the visits", "Share of the visits, by action"},
        ),
        (
            "access-control",
            {"criterion": "average"},
            {"free", "priority", "Value, beyond the average", "Action"},
        ),
        ("student-mrp", {}, {"State", "Value"}),
    ],
)
def test_plots(name, options, labels, tmp_path):
    solution = sl.solve(name, **options)
    axes = solution.plot(tmp_path / "policy.png").axes
    assert {text for one in axes for text in (one.get_xlabel(), one.get_ylabel())} - {""} == labels
    line = solution.plot_residuals(tmp_path / "residuals.svg").axes[0].lines[0]
    assert (line.get_ydata() == solution.residuals).all()


def test_labels_stay_text_in_plots_and_summaries(tmp_path):
    model = model_of(
        {r"$\nonsense{$": {"\x1b[31m$x^$": [(1, "end", 1)], "b": [(1, "end", 0)]}}, None, 1
    )
    solution = sl.solve(model)
    solution.plot(tmp_path / "policy.png")
    assert "\x1b" not in repr(model) + repr(solution) + solution.preview()
    assert r"<td>\x1b[31m$x^$</td>" in solution._repr_html_()


@pytest.mark.parametrize(
    ("size", "frozen", "seed"), [(30, 0.93, 2), (32, 0.9, 1), (50, 0.9, 2), (50, 0.95, 4)]
)
def test_lakes_where_ties_can_put_off_the_end_almost_for_ever(size, frozen, seed):
    lake = sl.MDP.from_gymnasium("FrozenLake-v1", 1, desc=generate_random_map(size, frozen, seed))
    solution = sl.solve(lake, tolerance=1e-6)
    assert solution.values.max() <= 1 + 1e-9
    assert sl.evaluate(solution, lake).values == pytest.approx(solution.values, abs=1e-6)
    assert (solution.values >= sl.solve(lake, discount=1 - 1e-11).values - 1e-6).all()
    assert sl.solve(lake, initial_values=solution).error_bound <= 1e-6


@pytest.mark.parametrize("method", ["modified_policy_iteration", "value_iteration"])
def test_a_method_that_would_take_too_long_hands_over_early(method):
    swing = sl.MDP.from_arrays([[[0, 1]], [[1, 0]]], [1, 0], 0.999999, axes="sas")
    solution = sl.solve(swing, method)
    assert solution.value(0) == pytest.approx(1 / (1 - 0.999999**2), rel=1e-9)
    assert solution.method == f"{method}, finished by auto"
    assert solution.iterations < 5_000
    assert sl.solve(swing, method, discount=0.999).method == method
