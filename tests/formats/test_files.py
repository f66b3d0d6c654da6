import gzip
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, strategies as st

import sterling as sl
from sterling.formats import delimited
from sterling.policies.forms import as_policy

CLEAN = """state,action,next_state,probability,reward
NA,run,NA,0.75,10.5
NA,run,usé,0.25,1200.5
usé,run,usé,1,-2
usé,repair,NA,1,-1500
"""
FORMATS = ["csv", "csv.gz", "tsv", "xlsx", "parquet", "npz"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="model.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return sl.read_model(tmp_path / name, 0.9, **options)

    return read


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,,,,\n"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("usé", "use\u0301", 1),
        "Machine, 2024\n\nExported;by;someone\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("state,action,next_state,probability", "STATE,Action,Next State,Prob"),
        CLEAN.replace("state,action,next_state,probability,reward", "s,a,sp,p,r"),
        CLEAN.replace("state,action,next_state", "from,action,to"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
        *(SEMICOLONS.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(CLEAN).states == ["NA", "usé"]
    pd.testing.assert_frame_equal(read(content).to_frame(), read(CLEAN).to_frame())


def test_utf_8_is_never_mistaken_for_another_encoding(read):
    assert read("s,a,sp,p,r\nö,−,ö,1,−2").to_frame().iloc[0].tolist() == ["ö", "−", "ö", 1, -2]


def test_other_encodings_and_headings(read):
    assert (
        read(CLEAN.replace("usé", "износ").encode("cp1251"), encoding="cp1251").states[1] == "износ"
    )
    renamed = CLEAN.replace("next_state", "later").replace("reward", "loss")
    assert read(renamed, columns={"next_state": "later", "cost": "loss"}).minimize
    assert read(gzip.compress(CLEAN.encode()), "model.CSV.GZ").actions == ["run", "repair"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Title\n\n" + CLEAN.replace("\nusé,run,usé,1", "\n\nusé,run,usé,0.9"),
            r"line 7: .*'usé', action 'run' sum to 0.9,",
        ),
        (CLEAN.replace("0.25", "nan"), "line 3: a probability"),
        (CLEAN.replace("-2", ""), "line 4: 'reward' is '', which is not a plain number"),
        (CLEAN.replace("-2", "$2"), "line 4: 'reward'"),
        (CLEAN.replace("-1500", '"-1,500"'), "line 5: .*thousands"),
        (CLEAN.replace("1200.5", '"1,200.5"'), "line 3: 'reward' is '1,200.5'"),
        (SEMICOLONS.replace("-1500", "-1.500"), "line 5: .*one decimal mark"),
        (CLEAN.replace("repair", ""), "line 5: 'action' is '', but needs a value"),
        (CLEAN.replace("repair,NA", "repair,na"), "line 5: the next state 'na' has no rows"),
        (CLEAN + "Total,9\n", "line 6 has 2 cells"),
        (CLEAN.replace("probability", "odds"), "no 'probability' column.*'odds'.*columns="),
        (CLEAN.replace("state,action,next_state", "s,from,next_state"), "could each be the state"),
        (CLEAN.split()[0], "no rows"),
        ("", "empty"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(sl.SterlingError, match=message):
        read(content)


@pytest.mark.parametrize("ending", FORMATS)
def test_damaged_and_missing_files(read, tmp_path, ending):
    with pytest.raises(sl.SterlingError, match="No such file"):
        sl.read_model(tmp_path / f"missing.{ending}")
    read(CLEAN).save(path := tmp_path / f"whole.{ending}")
    with pytest.raises(sl.SterlingError):
        read(path.read_bytes()[:30], f"cut.{ending}")


@given(st.lists(st.tuples(st.integers(0, 130), st.binary(max_size=3)), min_size=1, max_size=4))
def test_only_clear_errors_come_out_of_the_reader(tmp_path_factory, edits):
    content = bytearray(CLEAN.encode())
    for at, insert in edits:
        content[at : at + 1] = insert
    (path := tmp_path_factory.getbasetemp() / "fuzzed.csv").write_bytes(content)
    try:
        frame = sl.read_model(path).to_frame()
    except sl.SterlingError:
        return
    assert frame.groupby(
        ["state", "action"], sort=False
    ).probability.sum().to_numpy() == pytest.approx(1)


def test_the_size_limit_counts_unpacked_text(read, monkeypatch):
    monkeypatch.setattr(delimited, "MOST_BYTES", 10_000)
    with pytest.raises(sl.SterlingError, match="holds more than"):
        read(gzip.compress((CLEAN + "\n" * 20_000).encode()), "model.csv.gz")


def test_a_file_of_many_blocks(read):
    size = 150_000
    rows = "".join(f"{s},go,{(s + 1) % size},1,{s}\n" for s in range(size))
    model = read("s,a,sp,p,r\n" + rows)
    assert model.states == range(size)
    assert (model.to_frame().reward == np.arange(size)).all()
    assert read("s,a,sp,p,r\n" + rows + "007,go,7,1,0").states[-1] == "007"


def test_a_workbook_with_notes_and_a_title(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "About this model")
        sheet = book.add_worksheet("Model")
        sheet.write(0, 0, "Machine")
        for row, line in enumerate(
            ["from,action,to,p,cost", "1,run,2,1,3", "", "2,run,1,0.5,4"], 2
        ):
            sheet.write_row(row, 1, [float(c) if c[:1].isdigit() else c for c in line.split(",")])
    with pytest.raises(sl.SterlingError, match=r"sheet 'Model', row 6: .*state 2, action 'run'"):
        sl.read_model(path)


class Place(NamedTuple):
    value: int
    zone: str


class Epidemic(NamedTuple):
    s: int
    i: int
    r: int


class Stock(NamedTuple):
    stock: int


AWKWARD = ["=1+1", "+x", "-", "@a", "'=b", "NA", "007", "1.10", 'a,"b"\nc', "日本", "http://a.b"]


def ring(states, actions=("stay", "move")):
    def outcomes(state, action):
        at = states.index(state)
        return [
            (0.25, state, 0.1, action == actions[0]),
            (0.75, states[at - 1], at * (action == actions[1])),
        ]

    return sl.MDP.from_function(outcomes, actions, states, 0.9, minimize=True)


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize(
    "model",
    [
        ring(AWKWARD, ["=A1", "-1+"]),
        ring([3, 1, -20]),
        ring([0.5, 1.5], [False, True]),
        ring([Place(1, "a"), Place(2, "a"), Place(1, "=b")]),
        ring([Stock(4), Stock(2)]),
        ring([Epidemic(1, 0, 2), Epidemic(1, 1, 2)]),
    ],
)
def test_round_trips(model, ending, tmp_path):
    model.save(path := tmp_path / f"model.{ending}")
    again = sl.read_model(path, 0.9)
    assert (again.states, again.actions, again.minimize) == (model.states, model.actions, True)
    pd.testing.assert_frame_equal(again.to_frame(), model.to_frame())
    if ending != "npz":
        mixed = np.tile([0.25, 0.75], (len(model.states), 1))
        mixed = as_policy(mixed, model.states, model.actions)
        for result, horizon in [
            (sl.solve(model), None),
            (sl.solve(model, horizon=3), 3),
            (mixed, None),
        ]:
            result.save(path := tmp_path / f"policy.{ending}")
            assert sl.evaluate(path, again, baseline=result, horizon=horizon).difference == 0


def test_tuples_and_mixed_labels_match_by_their_text(tmp_path):
    model = ring([(0, 1), "1", 2], [(0, -1), (1, 0)])
    for ending in ("csv", "parquet", "xlsx"):
        (best := sl.solve(model)).save(path := tmp_path / f"policy.{ending}")
        assert sl.evaluate(path, model).value == pytest.approx(best.start_value, abs=1e-6)


def test_no_cell_is_a_formula(tmp_path):
    sl.solve(ring(AWKWARD, ["=A1", "-1+"])).save(path := tmp_path / "policy.csv")
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)[["state", "action"]].to_numpy()
    assert not [cell for cell in cells.flat if cell[0] in "=+-@"]


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.csv").write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(sl.SterlingError, match="No space left"):
        sl.problems.forest().save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_model_of_format_1_loads():
    model = sl.read_model(Path(__file__).parents[1] / "fixtures" / "model-1.npz")
    original = sl.read_model(Path(__file__).parents[2] / "examples" / "machine.csv")
    assert (model.discount, model.start.tolist()) == (0.95, [1, 0, 0])
    pd.testing.assert_frame_equal(model.to_frame(), original.to_frame())


def test_fields_whose_names_are_also_short_headings(read):
    assert read("s,i,action,next_s,next_i,p,reward\n1,0,go,1,1,1,5").states == [(1, 0), (1, 1)]


@pytest.mark.parametrize("states", [["a", None], ["a", ""], [1, "1"]])
def test_labels_that_a_table_would_lose(states, tmp_path):
    with pytest.raises(sl.SterlingError, match=r"save the model as \.npz"):
        ring(states).save(tmp_path / "model.csv")
    ring(states).save(tmp_path / "model.npz")
    assert sl.read_model(tmp_path / "model.npz").states == states


def test_a_saved_model_with_a_dead_end_a_prize_and_evidence_loads():
    model = sl.read_model(Path(__file__).parents[1] / "fixtures" / "model-1-endings.npz")
    assert sl.solve(model).values.tolist() == [4, -np.inf, 10]
    assert (model.evidence, model.start.tolist()) == ("12 steps", [1, 0, 0])
    assert sl.evaluate(["right", None, None], model, reward=1).value == 1
