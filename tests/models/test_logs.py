"""Reading, writing and collecting logs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import sterling as sl

HEADER = "episode,step,state,action,reward,next_state,terminated,probability\n"
GOOD = HEADER + "a,0,x,go,1,y,no,0.5\na,1,y,stay,2,,yes,0.25\nb,0,x,stay,3,x,no,0.5\n"


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_text(text)
    return sl.read_log(tmp_path / "log.csv", **options)


def test_a_log_is_read_in_any_order_and_spelling(tmp_path):
    frame = read(tmp_path, GOOD).to_frame()
    assert frame[["step", "reward", "terminated", "truncated"]].T.values.tolist() == [
        [0, 1, 0],
        [1, 2, 3],
        [0, 1, 0],
        [0, 0, 1],
    ]
    messy = (
        "Visits in March\n\nPatient;Time;State;Action;Reward;Terminated;Propensity;Note\n"
        "7;2024-03-02;y;stay;2;TRUE;0,25;fine\n;;;;;;;\n9;2024-03-01;x;stay;3;FALSE;0,5;\n"
        "7;2024-03-01;x;go;1;FALSE;0,5;\n"
    )
    log = read(tmp_path, messy, columns={"episode": "patient"})
    assert log.to_frame().drop(columns="next_state").equals(frame.drop(columns="next_state"))
    assert "'Note'" in repr(log)


@given(seed=st.integers(0, 999), with_next=st.booleans())
def test_shuffled_rows_give_the_same_log(seed, with_next):
    frame = sl.collect("random", "student", 5, seed).to_frame()
    frame = frame if with_next else frame.drop(columns="next_state")
    again = sl.Log(frame.sample(frac=1, random_state=seed)).to_frame()
    kept = ["episode", "step", "state", "action", "reward", "terminated", "probability"]
    assert again[kept].astype(str).equals(frame[kept].astype(str))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("problem", ["windy-gridworld", "inventory", "CartPole-v1"])
def test_a_saved_log_reads_back(problem, suffix, tmp_path):
    log = sl.collect("random", problem, steps=300, seed=0, max_episode_steps=40)
    log.save(path := tmp_path / f"log.{suffix}")
    pd.testing.assert_frame_equal(sl.read_log(path).to_frame(), log.to_frame(), check_dtype=False)


def test_rows_without_episodes():
    pulls = sl.Log({"arm": [1, 2, 1], "reward": [0, 1, 1], "time": [5, 5, 4]})
    assert (pulls.episodes, pulls.is_bandit) == (3, True)
    steps = sl.Log({"s": [1, 2, 1], "a": [0] * 3, "r": [0, 1, 1], "sp": [2, 3, 2]})
    assert (steps.lengths.tolist(), steps.rows.terminated.any()) == ([2, 1], False)
    flagged = sl.Log(
        {"s": [1, 2, 1], "a": [0] * 3, "r": [0, 1, 1], "done": [0, 1, 0]}, ends="terminated"
    )
    assert flagged.rows.terminated.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "0", r"line 3: 'probability' is '0'"),
        ("0.25", "1.5", r"line 3: 'probability' is '1.5'"),
        ("stay,2", "stay,", r"line 3: 'reward' is ''"),
        ("stay,2", "stay,nan", r"line 3: 'reward'"),
        ("a,1,y", "a,0,y", r"line 3: 'step' is '0', as it is at line 2"),
        ("1,y,no", "1,z,no", r"line 2: the next state is not .* line 3"),
        ("1,y,no", "1,y,yes", r"line 2: the episode ends here"),
        ("b,0,x", "b,0,", r"line 4: 'state'"),
        ("b,0,x", "b,soon,x", r"'step' .* neither a number nor a time"),
        ("terminated", "comment", "ends='terminated'"),
        ("terminated", "done", "ends='terminated'"),
        ("action,", "choice,", "no 'action' column"),
    ],
)
def test_faults_are_named_with_their_line(old, new, message, tmp_path):
    with pytest.raises(sl.SterlingError, match=message):
        read(tmp_path, GOOD.replace(old, new))


def test_collected_probabilities_are_the_policys():
    chances = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    rows = sl.collect(chances, "forest", steps=20_000, seed=0).rows
    assert rows.probability == pytest.approx(chances[rows.state, rows.action])
    assert rows.action[rows.state == 0].mean() == pytest.approx(0.1, abs=0.02)


def test_the_model_of_a_bare_list(data):
    log = sl.read_log(data / "logs" / "aa228_small.csv")
    solution = sl.solve(sl.MDP.from_log(log, 0.95))
    assert (log.episodes, solution.value(1), solution.values.mean()) == pytest.approx(
        (495, 25.369620, 36.913127)
    )
    for agent in (sl.FittedQ(), sl.LSPI(), sl.FittedQ(iterations=500)):
        assert sl.train(agent, log, discount=0.95).values == pytest.approx(
            solution.values, abs=1e-3
        )


def test_the_open_bandit_logs(data):
    names = {"action": "item_id", "reward": "click"}
    uniform, thompson = (
        sl.read_log(data / "logs" / f"obd_men_{n}.csv.gz", names) for n in ("random", "bts")
    )
    own = sl.evaluate("logged", uniform)
    assert (own.value, own.standard_error) == pytest.approx((0.0046, 0.00068), abs=5e-6)
    assert sl.evaluate("logged", thompson).value == pytest.approx(0.0069)
    plain, weighted = (sl.evaluate("random", thompson, method=m) for m in ("ordinary", "weighted"))
    assert (plain.value, plain.standard_error, weighted.value) == pytest.approx(
        (0.00300863, 0.00077394, 0.00318942), abs=1e-8
    )
    assert plain.effective_sample_size == pytest.approx(655.7, abs=0.05)
    default = sl.evaluate("random", thompson)
    assert 0 < default.low < 0.0046 < default.high < 0.01


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("state", [["sex", "stage"], ["stage"], ["weight"]])
def test_a_cut_log_keeps_its_state_when_saved(state, suffix, tmp_path):
    columns = {"sex": list("ffmm"), "stage": [1, 2, 1, 3], "weight": [0.5, 1.5, 2.5, 3.5]}
    columns |= {"episode": [0, 0, 1, 1], "action": list("abab"), "reward": [1, 2, 3, 4]}
    log = sl.Log(columns, {"state": state}, "truncated")
    log.save(tmp_path / f"log{suffix}")
    again = sl.read_log(tmp_path / f"log{suffix}")
    assert again.to_frame().equals(log.to_frame())
    assert again.rows.followed.tolist() == [True, False, True, False]


def test_missing_episodes_and_repeated_steps_are_refused():
    columns = {"step": [1, 2, 2, 3], "action": list("abab"), "reward": [1, 2, 3, 4]}
    with pytest.raises(sl.SterlingError, match="no column of episodes"):
        sl.Log(columns, ends="terminated")
    with pytest.raises(sl.SterlingError, match="row before"):
        sl.Log(columns | {"terminated": [0, 0, 0, 1]})


@pytest.mark.parametrize("slip", ["Wait", "wait.", "ｗａｉｔ"])
def test_a_slip_of_typing_is_no_new_action(slip, tmp_path):
    (path := tmp_path / "log.csv").write_text(f"action,reward\nwait,1\ngo,2\n{slip},3\n", "utf-8")
    with pytest.raises(sl.SterlingError, match=r"line 4: .* is elsewhere written 'wait'"):
        sl.read_log(path)


def test_only_labels_are_counted():
    columns = {"state": [0.5, 1.5, 0.5], "action": list("aba"), "reward": [1, 2, 3]}
    assert sl.Log(columns, continuous=False).counts().tolist() == [[2, 0], [0, 1]]
    with pytest.raises(sl.SterlingError, match="labels, not features"):
        sl.Log(columns, continuous=True).counts()


def test_a_planner_that_samples_logs_no_probabilities():
    log = sl.collect(sl.MCTS(simulations=4), "CartPole-v1", steps=20, seed=0)
    assert log.rows.probability is None
    assert "its probabilities are unknown" in " ".join(repr(log).split())


def test_a_planner_whose_actions_are_sure_logs_the_probability_1():
    exhaustive = sl.collect(sl.ForwardSearch(depth=2), "CartPole-v1", steps=20, seed=0)
    assert (exhaustive.rows.probability == 1).all()
    tabulated = sl.collect(sl.MCTS(simulations=4), "forest", steps=200, seed=0)
    assert (tabulated.rows.probability == 1).all()
    assert ((tabulated.counts() > 0).sum(axis=1) <= 1).all()
