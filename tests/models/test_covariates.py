"""States of named columns, in which numbers and text mix."""

import json
import pickle
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import sterling as sl
from sterling.spaces import Covariates, storage

PEOPLE = {
    "age": [61, 35, 47, 35],
    "blood pressure": [120.5, 99.0, 131.25, 110.0],
    "size": ["large", "small", "small", "medium"],
    "smokes": [True, False, False, True],
}


def log_of(columns, continuous=True, **others):
    count = len(next(iter(columns.values())))
    steps = {"action": np.arange(count) % 2, "reward": np.arange(count), **others}
    ends = "truncated" if others else None
    return sl.Log(columns | steps, {"state": list(columns)}, ends, continuous=continuous)


def test_a_mixed_state_keeps_its_names_and_types():
    log = log_of(PEOPLE)
    state = log.states.decode(log.rows.state[0])
    assert (state.age, state["blood pressure"], state.size, state[3]) == (61, 120.5, "large", True)
    assert list(map(type, state)) == [int, float, str, bool]
    assert pickle.loads(pickle.dumps(state)).size == "large"
    assert log.states.design(log.rows.state)[0].tolist() == [61, 120.5, 1, 0, 0, 1]
    assert log.states.design_columns[1:3] == [("blood pressure", None), ("size", "large")]
    table = log.states.table(log.rows.state)
    assert {name: column.tolist() for name, column in table.items()} == PEOPLE
    with pytest.raises(AttributeError, match=r"no 'sex'. Its columns are 'age'"):
        _ = state.sex


def test_a_state_of_numbers_is_an_array():
    log = log_of({"count": [2, 0], "mean": [0.5, 1.5], "size": [1, 3]})
    state = log.states.decode(log.rows.state[0])
    assert ("abc"[state.count], state.mean, state.size, "abc"[state[2]]) == ("c", 0.5, 1, "b")
    assert (np.ones(3) @ state, state.sum(), np.mean(state[:2]), np.mean(state)) == pytest.approx(
        (3.5, 3.5, 1.25, 3.5 / 3)
    )
    for derived in (state * 2, state[::-1], np.sort(state), state.copy(), np.cumsum(state)):
        assert (derived.size, derived.mean() > 1) == (3, True)
    assert {(2, 0.5, 1): "found"}[state] == "found"
    assert pickle.loads(pickle.dumps(state)).mean == 0.5


def test_states_are_encoded_by_name_or_by_position():
    log = log_of({"age": [61, 35], "sex": ["f", "m"]})
    states = log.states
    named = {"sex": "m", "age": 35}
    swapped = namedtuple("Person", named)(**named)
    record = states.decode(log.rows.state[1])
    for form in (named, pd.Series(named), swapped, record, (35, "m"), np.array([35, "m"], object)):
        assert states.encode(form, "state").tolist() == [35, 0, 1]
    frame = pd.DataFrame({"other": 0, "sex": ["m", "x"], "age": [35, 1.5]})
    assert states.encode_all(frame, "state").tolist() == [[35, 0, 1], [1.5, 0, 0]]
    with pytest.raises(sl.SterlingError, match="has no 'sex'"):
        states.encode({"age": 35, "gender": "m"}, "state")
    with pytest.raises(sl.SterlingError, match="'age' is 'm', but must be a finite number"):
        states.encode(("m", 35), "state")


@pytest.mark.parametrize("seed", range(3))
def test_every_form_of_a_log_has_the_same_states(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "town": [f"town {i}" for i in rng.integers(120, size=300)],
        "visits": rng.integers(-3, 9, size=300).tolist(),
        "member": (rng.random(300) < 0.5).tolist(),
    }
    episode = np.arange(300) // 3
    log = log_of(columns, episode=episode)
    labeled = log_of(columns, continuous=False, episode=episode)
    rows = list(zip(*columns.values(), strict=True))
    assert log.states.size == 53
    assert [log.states.decode(row) for row in log.rows.state] == rows
    assert [log.states.label(row) for row in log.rows.state] == rows
    assert np.array_equal(log.states.encode_all(rows, "state"), log.rows.state)
    assert log.as_labels().to_frame().equals(labeled.to_frame())
    assert labeled.as_covariates().to_frame().equals(log.to_frame())
    assert log.select([1, 2]).as_labels().selected_from[0] is log

    other = log_of({name: column[:99:-1] for name, column in reversed(columns.items())})
    converted = other.in_terms_of(log.states, log.actions)
    assert np.array_equal(converted.rows.state, log.rows.state[:99:-1])
    assert np.array_equal(labeled.in_terms_of(log.states, log.actions).rows.state, log.rows.state)


def test_the_space_is_saved_and_restored():
    states = log_of(PEOPLE).states
    described = json.loads(json.dumps(storage.describe(states)))
    for again in (storage.restore_space(described), pickle.loads(pickle.dumps(states))):
        assert isinstance(again, Covariates)
        assert again == states


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("other", ["weeks", "p"])
def test_a_saved_log_keeps_its_covariates(other, suffix, tmp_path):
    log = log_of(PEOPLE | {other: [1, 2, 3, 4]}, episode=[0, 0, 1, 1])
    log.save(tmp_path / f"log{suffix}")
    again = sl.read_log(tmp_path / f"log{suffix}")
    assert again.states == log.states
    assert again.to_frame().equals(log.to_frame())


def column_from_file(cells, folder):
    rows = "".join(f"{cell};go;1\n" for cell in cells)
    (folder / "log.csv").write_text(f"x;action;reward\n{rows}", "utf-8")
    log = sl.read_log(folder / "log.csv", {"state": "x"}, continuous=True)
    return log.states.table(log.rows.state)["x"].tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["TRUE", "false", "FALSE"], [True, False, False]),
        (["0,5", "2"], [0.5, 2]),
        (["007", "012"], ["007", "012"]),
        (["9007199254740993", "5"], [9007199254740993, 5]),
    ],
)
def test_cells_of_text_are_read_as_what_they_mean(cells, values, tmp_path):
    assert column_from_file(cells, tmp_path) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "TRUE", "FALSE"],
        ["2024-03-01", "3", "4"],
        ["10\u00a0249", "9\u00a0100", "12"],
        [f"{weight} kg" for weight in range(50, 90)],
        [f"${price}" for price in range(50, 90)],
    ],
)
def test_numbers_and_booleans_never_become_levels(cells, tmp_path):
    with pytest.raises(sl.SterlingError, match="line 2: 'x' is"):
        column_from_file(cells, tmp_path)
