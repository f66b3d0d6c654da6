"""The layouts, notations and encodings in which people keep models."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import python_calamine
import xlsxwriter
from hypothesis import given, strategies as st
from pyarrow import parquet

import sterling as sl


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file(text, name="model.csv"):
    Path(name).write_text(text.replace("/ ", "\n"), "utf-8")
    return name


def workbook(name="book.xlsx", hidden=(), **sheets):
    with xlsxwriter.Workbook(name) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
                for column, cell in enumerate(row):
                    if str(cell).startswith("#"):
                        sheet.write_formula(number, column, "=NA()", None, cell)
            if title in hidden:
                sheet.hide()
    return name


HEADER = ["state", "action", "next_state", "probability", "cost"]
MOVES = "new,run,new,0.75/ new,run,worn,0.25/ worn,run,worn,1/ worn,repair,new,1"
WITH_HEADER = "state,action,next_state,probability/ " + MOVES
POSITIONS = {"state": 0, "action": 1, "next_state": 2, "probability": 3}
P = np.array([[[0.75, 0.25], [0, 1]], [[0, 1], [1, 0]]])
R = np.array([[10, -np.inf], [2, -4]])
VALUES = sl.solve(sl.MDP.from_arrays(P, R, 0.9, axes="sas")).values
BY_PAIR = "state,action,reward/ worn,repair,-4/ worn,run,2/ new,run,10"


def values(model):
    solution = sl.solve(model, discount=0.9)
    return pytest.approx([solution.value("new"), solution.value("worn")], abs=1e-5)


@pytest.mark.parametrize(
    "rewards",
    [
        BY_PAIR,
        BY_PAIR.partition("/ ")[2],
        "Rewards by hand/ / " + BY_PAIR.replace(",", ";"),
        BY_PAIR + "/ new,repair,0",
        ",repair,run/ worn,-4,2/ new,,10",
        "state,Repair,Run,Comment/ worn,-4,2,dear/ new,,10,",
        "to,from,a,reward/ new,new,run,10/ worn,new,run,10/ worn,worn,run,2/ new,worn,repair,-4",
        "new,run,new,10/ new,run,worn,10/ worn,run,worn,2/ worn,run,new,9/ worn,repair,new,-4",
    ],
)
def test_rewards_in_a_second_file(rewards):
    second = file(rewards, "rewards.csv")
    assert values(sl.read_model(file(WITH_HEADER), rewards=second)) == VALUES
    bare = sl.read_model(file(MOVES), columns=POSITIONS, rewards=second)
    assert values(bare) == VALUES
    assert "from rewards.csv, by state and action" in repr(bare)


def test_rewards_by_state_and_in_other_forms():
    right = sl.solve(sl.MDP.from_arrays(P, np.where(np.isinf(R), R, [[3], [0]]), 0.9, axes="sas"))
    forms = ["state,reward/ new,3", "new,3/ worn,0", ",reward/ worn,0/ new,3"]
    forms = [file(text, f"{number}.csv") for number, text in enumerate(forms)]
    forms += [
        {"new": 3},
        pd.DataFrame({"state": ["new"], "reward": [3]}),
        lambda s: 3 * (s == "new"),
    ]
    for rewards in forms:
        assert right.values == values(sl.read_model(file(WITH_HEADER), rewards=rewards))
    assert "0 for 2 actions that it does not list" in repr(
        sl.read_model("model.csv", rewards="0.csv")
    )
    losses = file("state,loss/ new,3", "losses.csv")
    assert sl.read_model("model.csv", rewards=losses, columns={"cost": "loss"}).minimize
    walk = file("0,go,1,1/ 1,go,2,1")
    model = sl.read_model(walk, 0.5, columns=POSITIONS, rewards=file("1/ 2/ 8", "r.csv"), start=0)
    assert sl.solve(model).start_value == 1 + 0.5 * 2 + 0.25 * 8


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        (BY_PAIR + "/ new,repair,5", "line 5: this reward can never be paid"),
        (BY_PAIR + "/ wron,run,5", "line 5: the model has no state 'wron'"),
        (BY_PAIR + "/ new,run,5", "line 5 gives another reward .* as line 4"),
        ("state,run,repiar/ new,1,0/ worn,1,2", "'repiar' has numbers, but is not one of"),
        (",run,repair/ new,1,/ worn,1,", "line 3: 'repair' is '', but that action is available"),
        ("state,choice,reward/ worn,repair,1", "'choice' looks like the action"),
        ("worn,,1/ worn,run,2/ new,run,3", "line 1"),
        ("state,utility/ new,1", "no 'reward' column"),
        ("a,b,c,d,e,5/ a,b,c,d,e,6", "has no header"),
    ],
)
def test_bad_rewards(rewards, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.read_model(file(WITH_HEADER), rewards=file(rewards, "rewards.csv"))


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", "   "])
@pytest.mark.parametrize("above", ["", "A title/ ", "0,1,2,3,4/ ", "i,u,j,chance,gain/ "])
def test_columns_by_position(separator, above):
    rows = "new,run,new,0.75,10/ new,run,worn,0.25,10/ worn,run,worn,1,2/ worn,repair,new,1,-4"
    path = file((above + rows).replace(",", separator))
    assert values(sl.read_model(path, columns=POSITIONS | {"reward": 4})) == VALUES


def test_a_table_with_no_header_is_named_as_such():
    with pytest.raises(sl.SterlingError, match="no header, give the position"):
        sl.read_model(file(MOVES))
    with pytest.raises(sl.SterlingError, match=r"no 'reward' column.*rewards="):
        sl.read_model(file(WITH_HEADER))
    with pytest.raises(sl.SterlingError, match=r"line 1: 'column 3' is 'O\.75'"):
        sl.read_model(file("a,x,a,O.75,1/ a,x,b,0.25,1"), columns=POSITIONS | {"reward": 4})
    log = sl.read_log(file("x,1/ y,4/ y,2"), columns={"action": 0, "reward": 1})
    assert log.to_frame().reward.tolist() == [1, 4, 2]


@pytest.mark.parametrize(
    ("text", "states"),
    [
        (",sun,rain/ sun,0.9,0.1/ rain,0.5,0.5", ["sun", "rain"]),
        ("from\\to,rain,sun/ sun,0.1,0.9/ rain,0.5,0.5", ["sun", "rain"]),
        ("Weather, by day/ / ;sun;rain/ sun;0,9;0,1/ rain;0,5;0,5", ["sun", "rain"]),
        ("From,sun,rain,Total/ sun,90%,10%,100%/ rain,1/2,1/2,1", ["sun", "rain"]),
        ('"sun" "rain"/ "sun" 0.9 0.1/ "rain" 0.5 0.5', ["sun", "rain"]),
        ("sun,rain/ 0.9,0.1/ 0.5,0.5", ["sun", "rain"]),
        ("sun,0.9,0.1/ rain,0.5,0.5", ["sun", "rain"]),
        (",sun,rain,/ sun,0.9,0.1,checked/ rain,0.5,0.5,", ["sun", "rain"]),
        (",sun,rain/ sun,0.9,0.1/ rain,0.5,0.5/ ,,/ Source: Met Office,,", ["sun", "rain"]),
        (",To_S,To_R/ From_S,0.9,0.1/ From_R,0.5,0.5", ["From_S", "From_R"]),
        (",X2,X1/ 1,0.1,0.9/ 2,0.5,0.5", [1, 2]),
        (",SUN,Rain/ sun,0.9,0.1/ rain,0.5,0.5", ["sun", "rain"]),
        ("sun,rain,/ 0.9,0.1,sun/ 0.5,0.5,rain", ["sun", "rain"]),
        ("state,S,R/ S,0.9,0.1/ R,0.5,0.5", ["S", "R"]),
        (",A,C/ A,0.9,0.1/ C,0.5,0.5", ["A", "C"]),
        (",0,1/ 0,0.9,0.1/ 1,0.5,0.5", [0, 1]),
        ("state,1,2/ 1,0.9,0.1/ 2,0.5,0.5", [1, 2]),
        ("0,1/ 0.9,0.1/ 0.5,0.5", [0, 1]),
        ("9.0e-01 1.0e-01/ 5.0e-01 5.0e-01", [0, 1]),
        ("from,to,p/ a,a,0.9/ a,b,0.1/ b,a,0.5/ b,b,0.5", ["a", "b"]),
    ],
)
def test_a_matrix_is_a_markov_chain(text, states):
    chain = sl.read_model(file(text))
    assert isinstance(chain, sl.MarkovChain)
    assert chain.states == states
    assert chain.stationary() == pytest.approx([5 / 6, 1 / 6])
    chain.save("again.csv")
    assert sl.read_model("again.csv").to_frame().equals(chain.to_frame())


@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from(["csv", "parquet"]))
def test_any_saved_frame_is_read_by_its_labels(tmp_path_factory, seed, size, ending):
    rng = np.random.default_rng(seed)
    names = rng.permutation(["S", "I", "R", "A", "C", "P", "well", "ill"])[:size].tolist()
    chances = rng.dirichlet(np.ones(size), size)
    frame = pd.DataFrame(chances, names, names).iloc[:, rng.permutation(size)]
    path = tmp_path_factory.getbasetemp() / f"matrix.{ending}"
    frame.to_csv(path) if ending == "csv" else frame.to_parquet(path)
    chain = sl.read_model(path)
    assert chain.states == names
    assert chain.P.toarray() == pytest.approx(chances)


def test_a_matrix_with_rewards_and_a_state_that_has_no_row():
    text = ",S,I,R,cost,days/ S,0.5,0.5,,1,7/ I,,0.75,0.25,10,7"
    process = sl.read_model(file(text), 1, start="S")
    assert (type(process), process.minimize) == (sl.MRP, True)
    assert sl.solve(process).start_value == pytest.approx(2 * 1 + 4 * 10)
    assert sl.evaluate("random", process, reward="days").value == pytest.approx(6 * 7)
    chain = file(",a,b/ a,0.5,0.5/ b,0,1")
    assert sl.solve(sl.read_model(chain, 1, rewards={"a": 3})).value("a") == pytest.approx(6)
    with pytest.raises(sl.SterlingError, match="discount= needs rewards"):
        sl.read_model(chain, 0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b/ a,0.9,0.5/ b,0.1,0.5", "line 2: .*transpose"),
        (",a,b/ a,90,10/ b,50,50", "percentages"),
        (",a,b/ a,0.5,x/ b,0,1", "line 2: 'b' is 'x'"),
        (",a,b/ a,1,0/ b,0,1/ a,0,1/ b,1,0", "line 4: this state has had a row already"),
        (",new,old,wron/ new,0,0.5,0.5/ old,1,0,0/ worn,1,0,0", "'wron' has no rows"),
        (",a,b,D/ a,0,1,0/ b,0,0,1/ Default,1,0,0", "no column for 'Default'.*no row for 'D'"),
        (",x,y/ a,0,1/ b,1,0", "not a matrix with the same states"),
        ("s,a,sp,p,r/ a,run,a,0.5,1/ a,Run,b,0.5,1", "also the action 'Run': spell them alike"),
        (",a,b,reward,utility/ a,0.5,0.4,1,0.1/ b,0.1,0.9,2,0", "sum to 0.9"),
        ("From,To,Prob,Zone/ a,a,1,x/ a,a,1,y", "stacks several chains"),
        ("0,0,1,0,0.5/ 0,0,0,0,0.5/ 1,0,0,0,1", "no header, give the position"),
        ("state,move,next_state,p/ a,x,a,1/ a,y,a,1", "no 'action' column"),
    ],
)
def test_bad_matrices(text, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.read_model(file(text))


def test_a_matrix_for_each_action():
    rewards = file(BY_PAIR, "rewards.csv")
    run, repair = ",new,worn/ new,0.75,0.25/ worn,0,1", ",worn,new/ worn,,1/ new,,"
    files = {"run": file(run, "run.csv"), "repair": file(repair, "repair.csv")}
    assert values(sl.read_model(files, rewards=rewards)) == VALUES
    stacked = (
        "action,state,new,worn,reward/ run,new,0.75,0.25,10/ run,worn,0,1,2/ repair,worn,1,0,-4"
    )
    assert values(sl.read_model(file(stacked))) == VALUES
    book = workbook(
        run=[["", "new", "worn"], ["new", 0.75, 0.25], ["worn", 0, 1]],
        repair=[[], ["", "", "new", "worn"], ["", "worn", 1, 0]],
        pay=[["", "run", "repair"], ["new", 10], ["worn", 2, -4]],
    )
    assert values(sl.read_model(book, sheet=["run", "repair"], rewards="pay")) == VALUES
    with pytest.raises(sl.SterlingError, match=r"could each be the table.*list them all"):
        sl.read_model(book)


def cost_of(cell, other="270", separator=";", chance="1", **options):
    rows = [HEADER, ["a", "x", "b", chance, cell], ["a", "y", "b", "1", other]]
    model = sl.read_model(file("/ ".join(map(separator.join, rows))), **options)
    return model.to_frame().cost[0]


@pytest.mark.parametrize(
    ("cell", "options", "right"),
    [
        ("2.400", {"decimal": ","}, 2400),
        ("2.400", {"decimal": "."}, 2.4),
        ("1.234.567,5", {"decimal": ","}, 1_234_567.5),
        ("-1\u00a0234,5", {"decimal": ","}, -1234.5),
        ("1,234.5", {"decimal": "."}, 1234.5),
        ("1'234", {"decimal": "."}, 1234),
        ("2,400", {"decimal": ","}, 2.4),
        ("2,400", {"other": "0,5"}, 2.4),
        ("2.400", {"other": "0.5"}, 2.4),
        ("2.400", {"chance": "1.000"}, 2.4),
        ("2.125", {"separator": ","}, 2.125),
        ("2.400", {}, None),
        ("2.125", {"separator": "\t"}, None),
        ("2.400", {"separator": ","}, None),
        ("2,400", {}, None),
        ("2.400", {"other": "0,5"}, None),
        ("1 200", {}, None),
        ("2.4", {"decimal": ","}, None),
        ("12,34.5", {"decimal": "."}, None),
    ],
)
def test_separators_of_thousands(cell, options, right):
    if right is not None:
        assert cost_of(cell, **options) == right
    else:
        with pytest.raises(sl.SterlingError, match=r"line 2: 'cost' is .*decimal="):
            cost_of(cell, **options)


@pytest.mark.parametrize(
    ("separator", "thousand", "decimal", "label"),
    [(",", '"1,000"', None, "1,000"), (";", "1.000", None, "1.000"), (";", "1.000", ",", 1000)],
)
def test_the_label_one_thousand_is_not_one(separator, thousand, decimal, label):
    text = f"action{separator}reward/ 1{separator}0/ {thousand}{separator}10"
    assert set(sl.read_log(file(text), decimal=decimal).actions) == {1, label}


def test_a_workbooks_numbers_have_no_notation():
    rows = [HEADER, [1.125, "x", "b", 1, 2.125], [1.125, "y", "b", 1, "2.400"]]
    model = sl.read_model(workbook(a=rows), decimal=",")
    assert (model.states[0], model.to_frame().cost.tolist()) == (1.125, [2.125, 2400])
    with pytest.raises(sl.SterlingError, match=r"row 3: 'cost' is '2.400'.*decimal="):
        sl.read_model("book.xlsx")


@pytest.mark.parametrize("column", range(7))
def test_error_cells_are_refused(column):
    rows = [
        [*HEADER, "terminated", "waste"],
        ["a", "x", "a", 1, 1, 0, 5],
        ["a", "y", "a", 1, 1, 0, 5],
    ]
    rows[2][column] = "#N/A"
    text = "/ ".join(",".join(map(str, row)) for row in rows)
    for path in (workbook(a=rows), file(text)):
        with pytest.raises(sl.SterlingError, match=r"3: .*'#N/A', which is a spreadsheet's error"):
            sl.read_model(path)


def test_sheets():
    old = [[*HEADER, "terminated"], ["on", "run", "on", 1, 300, 0]]
    book = workbook(now=[HEADER, ["on", "run", "on", 1, 3]], old=old, hidden=["old"])
    assert sl.solve(sl.read_model(book, 0)).start_value == 3
    assert "sheet        'now', not 'old'" in repr(sl.solve(sl.read_model(book, 0)))
    assert sl.solve(sl.read_model(book, 0, sheet="Old")).start_value == 300
    with pytest.raises(sl.SterlingError, match="Did you mean 'now'"):
        sl.read_model(book, sheet="nov")
    log = workbook(x=[["action", "reward"], ["a", 1]], y=[["action", "reward"], ["a", 2]])
    assert sl.read_log(log, sheet="y").to_frame().reward.tolist() == [2]


def test_a_merged_cell_stands_in_each_of_its_rows():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.merge_range(1, 0, 2, 0, "on")
        sheet.write_row(1, 1, ["run", "on", 1, 3])
        sheet.write_row(2, 1, ["rest", "on", 1, 1])
    assert sl.read_model("book.xlsx").available.tolist() == [[True, True]]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp932", ["低", "中", "高"]),
        ("cp949", ["낮음", "보통", "높음"]),
        ("gb18030", ["良好", "磨损", "故障"]),
        ("big5", ["良好", "磨損", "故障"]),
        ("cp1250", ["nový", "opotřebený", "rozbitý"]),
        ("cp1251", ["новый", "изношен", "сломан"]),
        ("cp1252", ["neuf", "usé", "cassé"]),
        ("cp1252", ["più", "città", "rotto"]),
        ("cp1253", ["νέο", "φθαρμένο", "σπασμένο"]),
        ("cp1254", ["yeni", "aşınmış", "kırık"]),
        ("utf-16", ["低", "中", "高"]),
        ("utf-16-be", ["a", "b", "c"]),
        ("utf-32", ["低", "é", "c"]),
    ],
)
def test_common_encodings(encoding, labels):
    rows = [",".join(HEADER), *(f"{labels[i - 1]},run{i},{labels[i]},1,{i}" for i in range(3))]
    Path("model.csv").write_bytes("\r\n".join(rows).encode(encoding))
    model = sl.read_model("model.csv")
    assert set(model.states) == set(labels)
    assert ("encoding" in repr(model)) != encoding.startswith("utf")


def test_decoding_sees_the_whole_file_and_loses_nothing():
    rows = "".join(f"s{s},go,s{s + 1},1,0\n" for s in range(20_000))
    path = file(f"{','.join(HEADER)}\n{rows}s20000,go,低,1,0")
    assert sl.read_model(path).states[-1] == "低"
    for encoding, label in [("cp1252", "usé et cassé"), ("cp1251", "изношен"), ("cp932", "故障中")]:
        Path("late.csv").write_bytes(
            Path(path).read_text("utf-8").replace("低", label).encode(encoding)
        )
        assert sl.read_model("late.csv").states[-1] == label
    with pytest.raises(sl.SterlingError, match="encoding=ascii"):
        sl.read_model(path, encoding="ascii")
    Path(path).write_bytes(Path(workbook(a=[HEADER])).read_bytes())
    with pytest.raises(sl.SterlingError, match="encoding"):
        sl.read_model(path)


@pytest.mark.parametrize("nested", [[[1], [2, 3]], [{"k": 1}, {"k": 2}], [[{"k": [1]}], None]])
def test_nested_columns_of_parquet(nested):
    frame = pd.DataFrame({"action": ["x", "y"], "reward": [1.0, 4.0], "tags": nested})
    frame.to_parquet("log.parquet")
    assert "unused columns  'tags'" in repr(sl.read_log("log.parquet"))
    frame.assign(state=0, next_state=0, probability=1).to_parquet("model.parquet")
    assert sl.solve(sl.read_model("model.parquet", 0)).start_value == 4


@pytest.mark.parametrize("cells", [[[0, 1], [2, 3]], [{"x": 0, "y": 1}, {"x": 2, "y": 3}]])
def test_a_nested_column_may_hold_the_states(cells):
    columns = {"state": cells, "action": "go", "next_state": cells[::-1], "p": 1, "reward": 1}
    pd.DataFrame(columns).to_parquet("model.parquet")
    assert sl.read_model("model.parquet").states == [(0, 1), (2, 3)]


def test_a_summary_says_how_the_table_was_read():
    text = "Title/ from,action,to,p,cost,waste,note,half/ a,x,b,1,2,3,hello,1/ a,y,b,1,2,3,,"
    summary = repr(sl.solve(sl.read_model(file(text), 0.9)))
    for fact in [
        "skipped +1 row above the table",
        "columns +state = 'from', next_state = 'to', probability = 'p'",
        "unused columns +'note', 'half'",
        "'waste' +3.0000",
        "terminal +'b'",
    ]:
        assert re.search(fact, summary)


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("csv", {"sheet": "a"}),
        ("xlsx", {"encoding": "cp1252"}),
        ("parquet", {"encoding": "cp1252"}),
        ("npz", {"encoding": "cp1252"}),
        ("npz", {"columns": {"state": "s"}}),
        ("mdp", {"terminal": [0]}),
        ("mdp", {"decimal": ","}),
        ("csv", {"rewards": "forest.csv"}),
        ("csv", {"columns": {"reward": ["reward", "probability"]}}),
    ],
)
def test_options_that_would_have_no_effect(ending, options):
    sl.problems.forest().save(f"forest.{ending}")
    with pytest.raises(sl.SterlingError, match=next(iter(options))):
        sl.read_model(f"forest.{ending}", **options)


@pytest.mark.parametrize("verb", [sl.solve, lambda model: sl.evaluate("random", model)])
def test_a_saved_result_says_what_it_rests_on(verb):
    result = verb(sl.problems.inventory(capacity=3))
    right = {"criterion": "discounted cost", "discount": 0.95, "error_bound": result.error_bound}
    for ending in ("csv", "xlsx", "parquet"):
        result.save(f"result.{ending}")
    assert pd.read_csv("result.csv").iloc[-1][list(right)].to_dict() == pytest.approx(right)
    book = python_calamine.CalamineWorkbook.from_path("result.xlsx")
    about = dict(book.get_sheet_by_name("About", load_merged_cells=False).to_python())
    assert {name: about[name] for name in right} == pytest.approx(right)
    assert book.get_sheet_by_index(0, load_merged_cells=False).to_python()[0] == list(
        result.to_frame()
    )
    assert parquet.read_schema("result.parquet").metadata[b"discount"] == b"0.95"


def test_no_result_overwrites_its_input():
    rewards = file(BY_PAIR, "rewards.csv")
    model = sl.read_model(file(WITH_HEADER), 0.9, rewards=rewards).replace(start="new")
    os.link("model.csv", "link.csv")
    best, learner = sl.solve(model), sl.train(sl.QLearning(), model, 10)
    results = [best, best.policy, sl.evaluate(best, model), learner, learner.policy]
    results += [
        sl.search(sl.MCTS(), model),
        sl.collect(best, model, steps=5),
        next(sl.sweeps(model)),
    ]
    for result in results:
        for path in ("model.csv", "./link.csv", rewards):
            with pytest.raises(sl.SterlingError, match="is an input"):
                result.save(path)
    with pytest.raises(sl.SterlingError, match="is an input"):
        sl.train(sl.QLearning(), model, 10, checkpoint="model.csv")
    best.policy.save("policy.csv")
    with pytest.raises(sl.SterlingError, match="is an input"):
        sl.evaluate("policy.csv", model).save("policy.csv")
    with pytest.raises(sl.SterlingError, match="is an input"):
        sl.train(sl.TD(policy="policy.csv"), model, 10, checkpoint="policy.csv")
    assert values(sl.read_model("model.csv", rewards=rewards)) == VALUES


@pytest.mark.parametrize(
    "first", ["a,x,z,#N/A,1", "a,x,z,O.5,O.5", "q,y,z,,1", "q,y,,1,1", "q,y,z,1,"]
)
def test_a_faulty_first_row_is_no_header(first):
    with pytest.raises(sl.SterlingError, match="line 1"):
        sl.read_model(file(f"{first}/ a,w,a,1,2"), columns=POSITIONS | {"reward": 4})


def test_one_column_of_rewards():
    matrix = file(",30,20,10/ 30,1,0,0/ 20,0,1,0/ 10,0,0,1")
    for text, decimal in [("reward/ 1,5/ 2,5/ 0,25", None), ("1,5/ 2,5/ 0,25", ",")]:
        process = sl.read_model(matrix, rewards=file(text, "r.csv"), decimal=decimal)
        assert dict(zip(process.states, process.R, strict=True)) == {30: 1.5, 20: 2.5, 10: 0.25}


def test_a_deterministic_matrix_with_no_labels_for_its_rows():
    pd.DataFrame(np.eye(3, dtype=int)[[1, 2, 0]]).to_csv("cycle.csv", index=False)
    assert sl.read_model("cycle.csv").sample(3, start=0) == [0, 1, 2, 0]


def test_a_grid_that_is_named_for_costs():
    grid = file(",run,repair/ new,1,/ worn,5,2", "Costs.csv")
    with pytest.raises(sl.SterlingError, match="minimize=True"):
        sl.read_model(file(WITH_HEADER), rewards=grid)
    assert sl.read_model("model.csv", rewards=grid, minimize=True).minimize
    by_action = sl.read_model("model.csv", 0, rewards={"run": 1, "repair": 3})
    assert sl.solve(by_action).values.tolist() == [1, 3]


@pytest.mark.parametrize("value", [0, "", 7])
def test_a_formula_must_have_been_calculated(value):
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write_row(1, 0, ["on", "run", "on", 1])
        sheet.write_formula(1, 4, "=3+4", None, value)
    if value:
        assert sl.solve(sl.read_model("book.xlsx", 0)).start_value == 7
    else:
        with pytest.raises(sl.SterlingError, match=r"row 2: 'cost' .*never been calculated"):
            sl.read_model("book.xlsx")


def test_columns_may_name_those_of_a_matrix():
    path = file("grade,a,b,loss/ a,0.5,0.5,3/ b,0,1,0")
    process = sl.read_model(path, 1, columns={"state": "grade", "cost": "loss"})
    assert sl.solve(process).start_value == pytest.approx(6)
