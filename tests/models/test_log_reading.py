"""What the reader of logs decides, what it refuses to guess, and what it says of both."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import sterling as sl
from sterling.cli.problems import ProblemOptions
from sterling.spaces import Covariates, Labels


def trial(rows=600, **state):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(values, rows) for name, values in state.items()}
    return pd.DataFrame(columns | {"action": rng.integers(2, size=rows), "reward": 1.0})


def refused(message):
    return pytest.raises(sl.SterlingError, match=message)


# Labels or covariates


@pytest.mark.parametrize(
    ("state", "steps", "kind"),
    [
        ({"sex": ["f", "m"], "stage": range(4)}, 1, Labels),
        ({"sex": ["f", "m"], "age": range(25)}, 1, Covariates),
        ({"sex": ["f", "m"], "age": range(25)}, 3, Labels),
        ({"sex": ["f", "m"], "dose": np.linspace(0, 1, 500)}, 3, Covariates),
        ({"row": range(14), "column": range(14)}, 1, Covariates),
        ({"row": range(14), "column": range(14)}, 3, Labels),
        ({"row": range(19), "column": range(19)}, 3, Covariates),
        ({"income": range(5_000)}, 1, Covariates),
        ({"income": range(5_000)}, 3, Labels),
        ({"income": range(50)}, 1, Labels),
        ({"context": range(5_000)}, 1, Labels),
        ({"town": [f"town {i}" for i in range(900)]}, 1, Labels),
    ],
)
def test_states_are_covariates_where_labels_would_be_too_fine(state, steps, kind):
    frame = trial(**state).assign(episode=np.arange(600) // steps)
    for continuous, expected in ((None, kind), (False, Labels), (True, Covariates)):
        log = sl.Log(frame, {"state": list(state)}, "terminated", continuous=continuous)
        assert type(log.states) is expected
        assert expected.__name__.lower() in log.reading()["states"]
        assert all(name in log.reading()["states"] for name in state)


@pytest.mark.parametrize("cents", [0, 0.25])
def test_one_covariate_is_also_its_number(cents):
    frame = trial(income=np.arange(100_000) + cents)
    log = sl.Log(frame, {"state": "income"})
    given = [log.states.decode(row) for row in log.rows.state]
    expected = (frame.income > 50_000).tolist()
    assert [int(income > 50_000) for income in given] == expected
    assert [s.income > 50_000 for s in given] == [s[0] > 50_000 for s in given] == expected


def test_whole_covariates_still_make_a_model():
    frame = trial(sex=["f", "m"], age=range(25))
    log = sl.Log(frame, {"state": ["sex", "age"]})
    labeled = sl.Log(frame, {"state": ["sex", "age"]}, continuous=False)
    assert np.array_equal(log.counts(), labeled.counts())
    model = sl.MDP.from_log(log, 0.9)
    assert model.to_frame().equals(sl.MDP.from_log(labeled, 0.9).to_frame())
    assert "unused columns: none" in repr(model)


@pytest.mark.parametrize("state", [["dose"], ["dose", "sex"], ["age", "sex"]])
@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf"])
def test_a_faulty_covariate_is_named_with_its_line(state, cell, tmp_path):
    frame = trial(dose=np.linspace(0, 1, 999), age=range(60), sex=["f", "m"]).astype(str)
    frame.loc[400, state[0]] = cell
    frame.to_csv(tmp_path / "log.csv", index=False)
    with refused(f"line 402: '{state[0]}' is '{cell}'"):
        sl.read_log(tmp_path / "log.csv", {"state": state})


def test_blank_text_and_dates_are_no_covariates():
    frame = trial(age=range(60), sex=["f", "m"], seen=pd.date_range("2024", periods=99))
    with refused("'seen' is .* a date or a time"):
        sl.Log(frame, {"state": ["age", "seen"]})
    with refused("'seen' is .* a date or a time"):
        sl.Log(frame.astype({"seen": str}), {"state": ["age", "seen"]})
    frame.loc[7, "sex"] = None
    with refused("row 7: 'sex' is .* needs a value"):
        sl.Log(frame, {"state": ["age", "sex"]})


def test_large_whole_covariates_must_follow_on_exactly():
    steps = {"n": [10**7, 10**7 + 2], "next_n": [10**7 + 1, 10**7], "a": 0, "r": 0}
    assert sl.Log(steps, ends="truncated", continuous=True).episodes == 2


# Order and episodes


def runs(years):
    return pd.DataFrame({"t": years, "state": 0, "action": 0, "reward": 1.0})


def test_steps_that_start_again_are_episodes_or_are_refused():
    frame = runs([1, 2, 3, 1, 2, 1, 2, 3])
    with refused("'t' starts again.*ends="):
        sl.Log(frame)
    assert sl.Log(frame, ends="truncated").lengths.tolist() == [3, 2, 3]
    assert sl.Log(frame, {"step": []}).reading()["unused columns"] == "'t'"
    with refused("'t' starts again"):
        sl.Log(frame[::-1])
    with refused("earlier than in the row before"):
        sl.Log(frame[::-1], ends="truncated")


@pytest.mark.parametrize(
    "times", [range(60), range(60, 0, -1), np.arange(60) // 7, trial(60, t=range(4)).t]
)
def test_the_times_of_single_decisions_are_only_unused(times):
    log = sl.Log(runs(times))
    assert (log.is_bandit, log.reading()["unused columns"]) == (True, "'t'")


DATES = pd.date_range("2023-10-05", periods=6, freq="20D")


@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [0, 3, 1, 4, 2, 5]])
@pytest.mark.parametrize(
    ("heading", "times"),
    [
        ("when", DATES),
        ("when", DATES.tz_localize("UTC")),
        ("when", DATES.date),
        ("when", DATES.to_period("D")),
        ("when", DATES.strftime("%Y-%m-%d")),
        ("when", DATES.strftime("%d/%m/%Y")),
        ("when", DATES.strftime("%m/%d/%Y")),
        ("when", DATES.strftime("%d %b %Y")),
        ("week", np.arange(6)),
    ],
)
def test_an_unused_date_must_go_forward(heading, times, order):
    frame = pd.DataFrame({heading: times, "state": range(6), "action": 0, "reward": 0})
    both = pd.concat([frame.assign(episode=0), frame.assign(episode=1)], ignore_index=True)
    assert sl.Log(both, ends="truncated").reading()["unused columns"] == repr(heading)
    mixed = both.iloc[np.r_[order, 6:12] if order[0] else np.c_[order, np.add(order, 6)].ravel()]
    with refused(f"'{heading}' is .* earlier than at row"):
        sl.Log(mixed, ends="truncated")
    assert sl.Log(mixed, {"step": []}, "truncated").rows.state[:6].tolist() == order


def test_a_cycle_or_a_second_date_says_nothing_of_the_order():
    steps = {"episode": 0, "action": 0, "reward": np.zeros(6)}
    assert sl.Log(steps | {"month": [10, 11, 12, 1, 2, 3]}, ends="truncated").episodes == 1
    assert sl.Log(steps | {"due": DATES[::-1], "date": DATES}, ends="truncated").episodes == 1


def corridor():
    rng, rows = np.random.default_rng(0), []
    for _ in range(30):
        cell = 0
        while cell != 3:
            move = int(rng.choice([-1, 1]))
            rows.append((cell, move, -1, cell := max(cell + move, 0)))
    return pd.DataFrame(rows, columns=["s", "a", "r", "sp"])


@pytest.mark.parametrize("shuffled", [False, True])
def test_ends_says_whether_a_state_with_no_rows_is_an_end(shuffled):
    frame = corridor().sample(frac=1, random_state=0) if shuffled else corridor()
    with refused("state 3 30 times.*ends="):
        sl.Log(frame)
    rows = sl.Log(frame, ends="terminated").rows
    assert np.array_equal(rows.terminated, frame.sp == 3)
    assert not sl.Log(frame, ends="truncated").rows.terminated.any()


def test_a_last_new_state_matters_only_if_its_reward_stands_out():
    steps = {"s": [0, 1, 0, 1], "a": 0, "sp": [1, 0, 1, 2]}
    assert not sl.Log(steps | {"r": [0, 1, 0, 1]}).rows.terminated.any()
    for reward in (9, -9):
        with refused("ends="):
            sl.Log(steps | {"r": [0, 1, 0, reward]})


@pytest.mark.parametrize("flags", [(1, 0, 0), (0, 0, 1)])
def test_flags_that_contradict_are_refused(flags):
    flagged = dict(zip(["terminated", "truncated", "done"], flags, strict=True))
    with refused("row 0: 'done'"):
        sl.Log([{"action": 0, "reward": 0} | flagged])


# Vectors

VECTORS = np.random.default_rng(0).random((240, 3))
REST = {"action": np.arange(240) % 2, "reward": np.arange(240.0), "terminal": VECTORS[:, 0] < 0.2}


def vector_log(form, folder):
    lists = pd.DataFrame({"state": VECTORS.tolist(), **REST})
    if form in ("parquet", "csv"):
        getattr(lists, f"to_{form}")(folder / f"log.{form}", index=False)
        return sl.read_log(folder / f"log.{form}")
    plurals = {f"{name}s": column[:, None] for name, column in REST.items()}
    extras = {"infos/qpos": VECTORS, "metadata/weight": np.eye(4), "metadata/name": b"SAC"}
    return sl.Log(
        {
            "array": {"state": VECTORS, **REST},
            "arrays": lists.assign(state=list(VECTORS)),
            "tuples": lists.assign(state=list(map(tuple, VECTORS))),
            "dict": {"state": {"x": VECTORS[:, 0], "y": VECTORS[:, 1:]}, **REST},
            "plurals": {"observations": VECTORS, **plurals, **extras},
            "next": {"states": VECTORS, "next_states": np.roll(VECTORS, -1, 0), **REST},
        }[form]
    )


@pytest.mark.parametrize(
    "form", ["array", "arrays", "tuples", "dict", "plurals", "next", "parquet", "csv"]
)
def test_every_layout_of_vectors_gives_the_same_rows(form, tmp_path):
    log = vector_log(form, tmp_path)
    names = ("x", "y_0", "y_1") if form == "dict" else ("state_0", "state_1", "state_2")
    assert log.states.names == names
    assert np.array_equal(log.rows.state, VECTORS)
    assert not np.shares_memory(log.rows.state, VECTORS)
    assert np.array_equal(log.rows.action, REST["action"])
    assert np.array_equal(log.rows.reward, REST["reward"])
    assert np.array_equal(log.rows.terminated, REST["terminal"])
    assert ("'infos/qpos'" in log.reading()["unused columns"]) == (form == "plurals")


def test_images_keep_their_shape_and_small_vectors_are_labels(tmp_path):
    images = np.arange(240 * 8, dtype=int).astype(np.uint8).reshape(240, 2, 2, 2)
    pd.DataFrame({"state": images.tolist(), **REST}).to_parquet(tmp_path / "log.parquet")
    for log in (sl.Log({"state": images, **REST}), sl.read_log(tmp_path / "log.parquet")):
        assert np.array_equal(log.states.decode(log.rows.state[5]), images[5])
    cells = sl.Log({"state": np.eye(2, dtype=int)[REST["action"]], **REST})
    assert repr(cells.states) == "[(1, 0), (0, 1)]"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": [*VECTORS[:-1], np.zeros(2)]}, r"row 239: 'state' .* shape \(2,\)"),
        ({"state": [*VECTORS[:-1], None]}, "row 239: 'state_0' .* needs a value"),
        ({"state": VECTORS[1:]}, "'state' has 239"),
        ({"reward": VECTORS}, "3 values in each row"),
    ],
)
def test_faulty_vectors_are_refused(change, message):
    with refused(message):
        sl.Log(REST | change)


class Dataset:
    """What Minari offers: two episodes of two steps, of which the first terminates."""

    action_space = spaces.Discrete(3, start=1)

    def __init__(self, space, observations):
        self.observation_space = space
        self.observations = observations

    def iterate_episodes(self):
        for ended in (True, False):
            yield SimpleNamespace(
                observations=self.observations,
                actions=np.array([3, 1]),
                rewards=np.array([0.5, 2]),
                terminations=np.array([False, ended]),
                truncations=np.array([False, not ended]),
                infos={"goal": np.zeros(3)},
            )


COUNTS, BOX = np.array([2, 0, 1]), spaces.Box(0, 1, (3,), float)


@pytest.mark.parametrize(
    ("space", "observations", "last"),
    [
        (spaces.Discrete(4), COUNTS, 1),
        (BOX, VECTORS[:3], VECTORS[2]),
        (spaces.Tuple([spaces.Discrete(3)] * 2), (COUNTS, COUNTS[::-1]), (1, 2)),
        (
            spaces.Dict(n=spaces.Discrete(3), x=BOX),
            {"x": VECTORS[:3], "n": COUNTS},
            {"n": 1, "x": VECTORS[2]},
        ),
    ],
)
def test_a_minari_dataset_keeps_its_spaces(space, observations, last):
    log = sl.Log(Dataset(space, observations))
    np.testing.assert_equal(log.states.decode(log.rows.next_state[-1]), last)
    assert (log.actions, log.rows.action.tolist()) == ([1, 2, 3], [2, 0, 2, 0])
    assert log.rows.terminated.tolist() == [False, True, False, False]
    assert log.reading()["unused columns"] == "'infos/goal'"
    with refused("episode 0: it has 2 observations"):
        sl.Log(Dataset(spaces.Discrete(4), COUNTS[:2]))


# What is said


def test_a_log_says_how_it_was_read():
    visits = {"pump": list("aabbb"), "t": [1, 2, 1, 2, 4], "wear": list("xyxyx"), "note": ""}
    visits |= {"action": 0, "cost": 1, "terminal": [0, 1, 0, 0, 0]}
    log = sl.Log(visits, {"episode": "pump", "state": "wear"})
    assert log.reading() == {
        "episodes": "2, by 'pump'",
        "order": "by 't', which has 1 gap; each row counts as one step, so missing rows bias the "
        "results",
        "endings": "1 ended and 1 cut off, by 'terminal'",
        "states": "2 labels of wear: 'x', 'y'",
        "columns": "state = 'wear'; action; cost; episode = 'pump'; step = 't'; "
        "terminated = 'terminal'",
        "unused columns": "'note'",
        "unused rows": "1 with no next state, where an episode was cut off",
    }
    assert all(line in repr(log) for line in log.reading().values())
    part = log.select(1).followed().as_covariates().reading()
    assert (part["episodes"], part["selected"]) == ("1, by 'pump'", "from 2 episodes")
    assert part["endings"].startswith("0 ended and 1 cut off")
    assert part["states"] == "covariates wear (text), made from labels"


def test_unused_columns_that_may_matter_are_pointed_out():
    lines = sl.Log(trial(60).assign(pump=np.arange(60) // 6, count=2)).reading()
    assert "'pump'" in lines["repeats"]
    assert "'count'" in lines["weights"]


def test_the_published_logs(data):
    names = {"action": "item_id", "reward": "click", "step": "timestamp"}
    users = ["position", *(f"user_feature_{i}" for i in range(4))]
    log = sl.read_log(data / "logs" / "obd_men_bts.csv.gz", names | {"state": users})
    assert (log.episodes, log.states.names) == (10_000, tuple(users))
    names = {"action": "qsmk", "reward": "wt82_71", "state": ["sex", "age", "smokeyrs"]}
    smokers = sl.read_log(data / "logs" / "nhefs.csv", names)
    assert repr(smokers.states.decode(smokers.rows.state[0])) == "State(sex=0, age=42, smokeyrs=29)"


@pytest.mark.parametrize(("given", "kind"), [(True, Covariates), (False, Labels)])
def test_the_command_line_chooses_labels_or_covariates(given, kind, tmp_path):
    trial(state=[0.5, 1.5]).to_csv(log := tmp_path / "log.csv", index=False)
    options = ProblemOptions(continuous=given)
    assert type(options.problem(str(log), may_be_log=True).states) is kind
    sl.problems.forest().save(model := tmp_path / "model.csv")
    for name in ("forest", str(model)):
        with refused(re.escape("--continuous is for" if given else "--no-continuous is for")):
            options.problem(name, may_be_log=True)
