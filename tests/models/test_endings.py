"""Where episodes end: dead ends, terminal states and their rewards, and misspelled states."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import sterling as sl
from sterling.solvers.methods import METHODS
from sterling.spaces.spelling import look_alikes

COLUMNS = ["state", "action", "next_state", "probability"]


def table(*rows, last="reward"):
    return pd.DataFrame(rows, columns=[*COLUMNS, last])


def growth(**options):
    """With log utility, every action at zero capital has the reward -inf."""
    capital = np.linspace(0, 2, 41)
    consumed = capital[:, None] ** 0.65 - capital[None, :]
    R = np.where(consumed > 0, np.log(np.maximum(consumed, 1e-300)), -np.inf)
    return sl.MDP.from_arrays(np.tile(np.eye(41), (41, 1, 1)), R, 0.95, axes="sas", **options), R


MUD = table(
    ("yard", "cheap", "ditch", 1, 1.0),
    ("yard", "dear", "road", 1, 5.0),
    ("ditch", "cheap", "mud", 1, 1.0),
    ("ditch", "dear", "mud", 0.01, 2.0),
    ("ditch", "dear", "road", 0.99, 2.0),
    ("mud", "cheap", "mud", 1, np.inf),
    ("mud", "dear", "road", 1, np.inf),
    last="cost",
)


def test_a_dead_end_is_worth_minus_infinity():
    model, R = growth()
    right = np.zeros(41)
    for _ in range(1_000):
        right = (R + 0.95 * right).max(axis=1)
    solution = sl.solve(model)
    assert solution.values == pytest.approx(right, abs=1e-5)
    assert solution.value(0) == -np.inf
    assert solution.start_value == pytest.approx(right[1:].mean(), abs=1e-5)
    assert (model.dead_ends.sum(), model.terminal.sum()) == (1, 0)
    assert "dead ends    0, worth -inf" in repr(solution)
    assert sl.solve(growth(available=np.isfinite(R))[0]).value(0) == -np.inf
    assert sl.solve(growth(terminal=[0])[0]).value(0) == 0


def backups(P, R, discount, steps):
    """Each row has the values with one step fewer left."""
    values = [np.zeros(len(R))]
    for _ in range(steps):
        ahead = (P * np.where(P > 0, values[0], 0)).sum(axis=2)
        values.insert(0, (R + discount * ahead if discount else R).max(axis=1))
    return np.array(values)


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from(list(METHODS)), st.sampled_from([0, 0.6]))
def test_dead_ends_agree_with_brute_force(seed, method, discount):
    rng = np.random.default_rng(seed)
    size, width = rng.integers(2, 7), rng.integers(1, 4)
    P = np.zeros((size, width, size))
    for state, action in np.ndindex(size, width):
        np.add.at(P[state, action], rng.integers(size, size=2), [0.25, 0.75])
    R = np.where(rng.random((size, width)) < 0.2, -np.inf, rng.normal(size=(size, width)) ** 5)
    R[0] = -np.inf
    start = np.full(size, 1 / size)
    model = sl.MDP.from_arrays(P, R, discount, axes="sas", start=start)
    for horizon, right in [(None, backups(P, R, discount, 60)[0]), (4, backups(P, R, discount, 4))]:
        solution = sl.solve(model, method, horizon=horizon)
        known = ~np.isnan(solution.values)  # real_time covers only what its policy reaches.
        assert np.atleast_2d(known)[0].all()
        assert solution.values[known] == pytest.approx(right[known], abs=1e-5)
        assert not np.isnan(solution.to_frame().value[:size]).any()
        if method != "real_time":
            followed = sl.evaluate(solution.policy, model, horizon=horizon)
            assert followed.values == pytest.approx(right, abs=1e-5)
    average = sl.solve(model, method, criterion="average")
    assert (np.isinf(average.gain) == np.isinf(backups(P, R, 1, size + 1)[0])).all()
    assert not np.isnan(average.q).any()


@pytest.mark.parametrize("options", [{"discount": 0.9}, {"discount": 1}, {"horizon": 5}])
def test_all_that_risks_a_dead_end_is_as_bad(options):
    model = sl.MDP.from_table(MUD, start="yard")
    solution = sl.solve(model, **options)
    assert (solution.start_value, solution.value("ditch")) == pytest.approx((5, np.inf))
    assert solution.best_actions("yard") == ["dear"]
    risky = sl.evaluate({"yard": "cheap"}, model, **options)
    assert risky.value == np.inf
    with pytest.raises(sl.SterlingError, match="dead end"):
        risky.quantile(0.5)
    assert set(sl.evaluate(solution, model, **options).returns) == {5}


def test_a_dead_end_beyond_the_horizon_costs_nothing():
    model = sl.MDP.from_table(MUD, 1, start="yard")
    plan = sl.solve(model, horizon=2)
    assert plan.start_value == 2
    assert set(sl.evaluate(plan, model, horizon=2).returns) == {2}


def test_learners_and_sweeps_keep_clear_of_dead_ends():
    model = sl.MDP.from_table(MUD, 0.9, start="yard")
    learner = sl.train(sl.QLearning(), model, 500, seed=0)
    assert (learner.policy("yard"), learner.value("mud")) == ("dear", np.inf)
    assert sl.search(sl.MCTS(), model, seed=0).action == "dear"
    assert sl.evaluate(sl.MCTS(), model, seed=0).value == pytest.approx(5)
    assert model.to_gymnasium().reset(seed=0)[1]["action_mask"].tolist() == [0, 1]
    assert list(sl.sweeps(model))[-1].values.tolist() == [5, np.inf, np.inf, 0]
    with pytest.raises(sl.SterlingError, match="dead end"):
        sl.search(sl.MCTS(), model, "ditch")
    warm = sl.solve(model, initial_policy={"yard": "cheap"}, initial_values=sl.solve(model))
    assert warm.start_value == pytest.approx(5)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "npz"])
def test_dead_ends_survive_saving_and_changes(ending, tmp_path):
    sl.MDP.from_table(MUD).save(path := tmp_path / f"mud.{ending}")
    model = sl.read_model(path, 0.9)
    for changed in (model, model.replace(reward=1), model.restrict({"yard": "dear"})):
        assert sl.solve(changed).value("mud") == np.inf


FORK = table(("fork", "left", "pit", 1, 0), ("fork", "right", "prize", 1, 0))
PRIZES = {"fork": -0.04, "pit": -1, "prize": 1}


@pytest.mark.parametrize("discount", [1, 0.5])
@pytest.mark.parametrize("reward", [PRIZES, PRIZES.get, pd.Series(PRIZES)[::-1], [-0.04, -1, 1]])
def test_a_terminal_state_pays_once(reward, discount):
    model = sl.MDP.from_table(FORK, 0.9).replace(reward=reward).replace(discount=discount)
    solution = sl.solve(model)
    assert solution.values == pytest.approx([discount - 0.04, -1, 1])
    assert solution.start_value == pytest.approx(discount - 0.04)
    assert "terminal, paid once  'pit', 'prize'" in repr(solution)
    assert sl.evaluate(solution, model, reward=1).value == 1


def test_arrays_pay_a_terminal_state_once():
    P = np.zeros((3, 2, 3))
    P[0] = [[0, 0.1, 0.9], [0, 0.6, 0.4]]
    for ending in ({"available": P.sum(axis=2) > 0}, {"terminal": [1, 2]}):
        model = sl.MDP.from_arrays(P, [-1, 50, -20], 1, axes="sas", **ending)
        assert sl.solve(model).start_value == pytest.approx(-1 + 0.6 * 50 - 0.4 * 20)
        with pytest.raises(sl.SterlingError, match="terminal"):
            sl.MDP.from_arrays(P, [[-1, -1], [50, 50], [0, 0]], axes="sas", **ending)
        steps = sl.MDP.from_arrays(P, np.full((3, 2), -1), 1, axes="sas", **ending)
        assert sl.solve(steps).start_value == -1


def test_the_terminal_states_of_envs():
    lake = sl.MDP.from_gymnasium("FrozenLake-v1", 0.5, is_slippery=False)
    assert sl.solve(lake.replace(reward={15: 64})).start_value == pytest.approx(1)
    with pytest.raises(sl.SterlingError, match="every move into it is terminal"):
        sl.MDP.from_gymnasium("CliffWalking-v1").replace(reward={47: 10})


def test_a_function_need_not_be_defined_in_a_terminal_state():
    model = sl.MDP.from_table(FORK, 1)
    assert sl.evaluate("random", model, reward={"fork": 3}.__getitem__).value == 3


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        *((slip, "broken") for slip in ["brokn", "brokken", "borken", "brocen", "Broken."]),
        ("in-repair", "in repair"),
        ("use", "usé"),
        ("nwe", "new"),
        ("s01", "s1"),
        ("01", 1),
        ("1", 1),
        ("сломаан", "сломан"),
        (("wron", 3), ("worn", 3)),
    ],
)
def test_slips_are_seen(slip, meant):
    assert list(look_alikes([slip], ["other", 77, meant])) == [(slip, meant)]


@pytest.mark.parametrize(
    ("end", "others"),
    [
        ("done", ["broken", "new"]),
        ("s10", ["s1", "s0"]),
        ("s-1", ["s1"]),
        ("room_c", ["room_a"]),
        ("stateT", ["stateA"]),
        ("B", ["A"]),
        ("HHH", ["HHT", "HTT", "HT"]),
        ("unemployed", ["employed"]),
        (("worn", 4), [("worn", 3)]),
        ("AA-", ["AA+", "AA"]),
    ],
)
def test_other_labels_are_no_slips(end, others):
    assert not list(look_alikes([end], others))


SALE = table(("new", "keep", "old", 1, 2), ("old", "sell", "sold", 1, 5))


def test_terminal_says_which_states_really_end(tmp_path):
    with pytest.raises(sl.SterlingError, match=r"row 1: .*'sold' has no rows.*'old'.*terminal="):
        sl.MDP.from_table(SALE)
    for terminal in ("sold", ["sold"], {"sold"}, [False, False, True], lambda s: s == "sold"):
        model = sl.MDP.from_table(SALE, 1, terminal=terminal, start="new")
        assert sl.solve(model).start_value == 7
    assert "terminal     'sold'" in repr(model)
    model.save(tmp_path / "sale.csv")
    assert sl.read_model(tmp_path / "sale.csv").terminal.tolist() == [False, False, True]
    for terminal, message in [
        ([], "'sold' has no rows, and terminal= does not name it"),
        (["sold", "solt"], "names 'solt'"),
        (["sold", "old"], "has the reward 5, but terminal= ends episodes"),
    ]:
        with pytest.raises(sl.SterlingError, match=message):
            sl.MDP.from_table(SALE, terminal=terminal)


def test_a_function_has_terminal_states_too():
    moves = {"new": "worn", "worn": "wron"}
    arguments = lambda s, a: [(1, moves[s], 1)], lambda s: ["go"] * (s in moves), "new", 1
    with pytest.raises(sl.SterlingError, match="'wron' has no rows"):
        sl.MDP.from_function(*arguments)
    walk = sl.MDP.from_function(
        lambda s, a: [(1, s + 1, 1)], ["go"], 0, 1, terminal=lambda s: s > 3
    )
    assert sl.solve(walk).start_value == 4


def test_a_misspelled_state_takes_no_actions_away():
    rows = table(("worn", "run", "worn", 1, -5), ("wrn", "repair", "worn", 1, -1))
    with pytest.raises(sl.SterlingError, match="row 1: nothing leads to the state 'wrn'"):
        sl.MDP.from_table(rows)
    assert len(sl.MDP.from_table(rows, start="wrn").states) == 2


@pytest.mark.parametrize("fourth", [0.8, "no", None, 2, {}])
def test_the_fourth_item_of_an_outcome_is_a_flag(fourth):
    def value(flag):
        model = sl.MDP.from_function(lambda s, a: [(1, 0, 100, flag)], [0], 0, 0.9)
        return sl.solve(model).start_value

    flags = (True, 1, np.True_, False, 0)
    assert list(map(value, flags)) == pytest.approx([100, 100, 100, 1000, 1000])
    with pytest.raises(sl.SterlingError, match="True or False for terminated"):
        value(fourth)
    env = gymnasium.make("FrozenLake-v1")
    env.unwrapped.P[0][0] = [(1.0, 0, 0.0, fourth)]
    with pytest.raises(sl.SterlingError, match="terminated must be True or False"):
        sl.MDP.from_gymnasium(env)


def test_a_total_reward_is_also_given_within_the_envs_time_limit():
    solution = sl.solve("FrozenLake8x8-v1", discount=1)
    earned = sl.evaluate(solution, solution.model, horizon=200, discount=1).value
    assert solution.start_value == pytest.approx(1)
    assert solution.value_within_time_limit == pytest.approx(earned)
    assert f"{earned:.5g}, which this policy earns within the time limit of 200" in repr(solution)
    assert sl.solve("FrozenLake8x8-v1").value_within_time_limit is None


def test_a_prize_on_the_way_to_a_dead_end_counts_within_the_horizon():
    rows = [("s", "stay", "s", 1, 1), ("s", "go", "last", 1, 0), ("last", "go", "dead", 1, 100)]
    model = sl.MDP.from_table(table(*rows, ("dead", "go", "dead", 1, -np.inf)), start="s")
    assert [sl.solve(model, horizon=steps).start_value for steps in (1, 2, 3)] == [1, 100, 101]


def test_a_dead_end_needs_no_moves(tmp_path):
    moves = table(("s", "go", "pit", 1, 0), ("s", "safe", "s", 1, 0)).drop(columns="reward")
    moves.to_csv(path := tmp_path / "moves.csv", index=False)
    R = pd.DataFrame([[0, -1], [-np.inf, -np.inf]], ["s", "pit"], ["go", "safe"])
    R.to_csv(tmp_path / "grid.csv")
    P = np.array([[[0, 1], [1, 0]], [[0, 0], [0, 0]]])
    frames = {
        "go": pd.DataFrame({"pit": [1], "s": [0]}, ["s"]),
        "safe": pd.DataFrame({"s": [1]}, ["s"]),
    }
    per_move = np.repeat(R.to_numpy()[:, :, None], 2, axis=2)
    for model in [
        sl.read_model(path, rewards=tmp_path / "grid.csv"),
        sl.read_model(path, rewards=R),
        sl.read_model(path, rewards={"s": -1, "pit": -np.inf}),
        sl.MDP.from_arrays(frames, R),
        sl.MDP.from_arrays(P, per_move, axes="sas", available=P.any(axis=2)),
    ]:
        assert sl.solve(model, discount=0.9).values == pytest.approx([-10, -np.inf])


def test_a_risky_policy_is_measured_but_never_swapped_for_a_safe_one():
    model = sl.MDP.from_table(MUD, 1, start="yard")
    risky = {"yard": "cheap", "ditch": "dear"}
    assert sl.evaluate(risky, model, reward={"mud": 1}).value == pytest.approx(0.01)
    for follow in (
        lambda: sl.collect(risky, model, 5),
        lambda: sl.train(sl.TD(policy=risky), model, 5),
    ):
        with pytest.raises(sl.SterlingError, match="'cheap', which risks a dead end"):
            follow()


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "category"])
def test_flags_of_terminal_states_go_by_label(dtype):
    flags = pd.Series({"c": True, "b": False, "a": False}).astype(dtype)
    chain = sl.MarkovChain(np.full((3, 3), 1 / 3), states=["a", "b", "c"], terminal=flags)
    assert chain.recurrent_classes() == [["c"]]


@pytest.mark.parametrize("terminal", [np.array([0, 0, 1]), [False, True]])
def test_flags_are_not_taken_for_states(terminal):
    with pytest.raises(sl.SterlingError, match="flags"):
        sl.MarkovChain(np.full((3, 3), 1 / 3), terminal=terminal)


def test_other_rewards_of_terminal_states():
    P, R = np.zeros((2, 1, 2)), np.zeros((2, 1, 2))
    P[0, 0, 1], R[1] = 1, 10
    for build in [
        lambda: sl.MDP.from_arrays(P, R, axes="sas", terminal=np.array(1)),
        lambda: sl.MRP(P[:, 0], R[:, 0], terminal=[1]),
        lambda: sl.MDP.from_table(FORK).replace(reward=lambda s, a: 9 if s == "pit" else -1),
    ]:
        with pytest.raises(sl.SterlingError, match="terminal state"):
            build()
    chain = sl.MRP([[0, 1], [0, 1]], [-1, 10], 1, terminal=[1]).chain
    assert (chain.long_run().tolist(), chain.sample(5)) == ([0, 1], [0, 1])
    by_action = sl.MDP.from_arrays(
        np.full((2, 2, 2), 0.5), [[3, 1]] * 2, 1, axes="sas", terminal=[1]
    )
    assert sl.solve(by_action).start_value == pytest.approx(6)


@pytest.mark.parametrize("blank", [".", " ", "-", "_"])
def test_generated_labels_are_no_slips(blank):
    def moves(board):
        is_won = "XXX" in (board[:3], board[3:]) or "OOO" in (board[:3], board[3:])
        return [] if is_won else [at for at, mark in enumerate(board) if mark == blank]

    def outcomes(board, at):
        return [(1, board[:at] + "XO"[board.count(blank) % 2] + board[at + 1 :], 1)]

    assert sl.solve(sl.MDP.from_function(outcomes, moves, blank * 6, 1)).start_value == 6
    listed = {"states": ["hold", "sold"], "available": [[1], [0]]}
    assert sl.MDP.from_arrays([[[0, 1]], [[0, 0]]], [1, 0], **listed).terminal[1]
