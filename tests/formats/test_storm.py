"""PRISM, JANI and DRN files."""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import sterling as sl
from sterling import SterlingError

stormpy = pytest.importorskip("stormpy")

COURIER = Path(__file__).parents[2] / "examples" / "courier.prism"
LEGS = {"legs": 3}
SINKING = 1 - 0.98**3


def courier(formula=None, **options):
    return sl.read_model(COURIER, constants=LEGS, property=formula, **options)


@pytest.fixture
def written(tmp_path):
    def write(body, kind="mdp", after=""):
        path = tmp_path / "model.nm"
        path.write_text(f"{kind}\nmodule m\n{body}\nendmodule\n{after}")
        return path

    return write


def test_states_actions_labels_and_measures(capfd):
    model = courier()
    assert (model.states[0].leg, model.states[0].sunk, len(model.states)) == (0, False, 7)
    assert [model.states.find(state) for state in model.states] == list(range(7))
    for absent in [(3, True), (0.5, False), (256, False), (0,), "0", 0]:
        assert absent not in model.states
    assert list(model.actions) == ["ferry", "road", "wait"]
    assert model.goals.sets["lost"].tolist() == [state.sunk for state in model.states]
    assert list(model.to_frame())[:3] == ["leg", "sunk", "action"]

    assert (model.minimize, courier(rewards="days").minimize) == (True, False)
    with pytest.raises(SterlingError, match="one of the labels 'delivered'"):
        sl.solve(model)
    solution = sl.solve(model, goal="delivered")
    assert solution.start_value == pytest.approx(12)
    assert sl.evaluate(solution, model, goal="delivered", reward="days").value == pytest.approx(6)
    assert solution.measures == pytest.approx({model.measures[0]: 12, "days": 6})
    assert courier(rewards="days").measures == model.measures[::-1]
    either = sl.solve(courier(rewards="days", minimize=True), goal=["lost", (3, False)])
    assert either.start_value == pytest.approx(SINKING / 0.02)
    with pytest.raises(SterlingError, match="Did you mean 'delivered'"):
        sl.solve(model, goal="deliverd")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ('Pmax=? [ F "lost" ]', SINKING),
        ('Pmin=? [ F "delivered" ]', 0),
        ('Pmax=? [ leg < legs - 1 U "lost" ]', 1 - 0.98**2),
        ('Pmax=? [ !"lost" U<=3 "delivered" ]', 0.98**3),
        ("Pmax=? [ F<3 leg=3 ]", 0),
        ("Pmax=? [ F leg=7 ]", 0),
        ('Rmin=? [ F "delivered" ]', 12),
        ('Rmin=? [ F "lost" ]', np.inf),
        ('R{"days"}min=? [ F "delivered" ]', 6),
        ('Tmin=? [ F leg=1 | "lost" ]', 1),
    ],
)
def test_a_property_is_answered(formula, value, tmp_path):
    model = courier(formula)
    solution = sl.solve(model)
    assert solution.start_value == pytest.approx(value)
    assert sl.evaluate(solution, model).value == pytest.approx(value)
    model.save(tmp_path / "saved.npz")
    saved = sl.read_model(tmp_path / "saved.npz")
    assert sl.solve(saved).start_value == pytest.approx(value)
    assert list(saved.goals.sets) == list(model.goals.sets)
    assert repr(saved) == repr(model)


def test_arguments_replace_their_part_of_a_property():
    model = courier('Pmin=? [ F "delivered" ]')
    assert sl.solve(model, minimize=False).start_value == pytest.approx(1)
    assert sl.solve(model, minimize=False, horizon=3).start_value == pytest.approx(0.98**3)
    assert sl.solve(model, criterion="total", minimize=True).start_value == pytest.approx(12)
    assert sl.solve(courier('Rmin=? [F "delivered"]'), criterion="probability").start_value == 1
    with pytest.raises(SterlingError, match="explored only until"):
        sl.solve(courier("Pmax=? [ F leg=1 ]"), goal="delivered")
    with pytest.raises(SterlingError, match="without property="):
        sl.solve(model, discount=0.9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constants": None}, "leaves legs undefined"),
        ({"constants": {"leg": 3}}, "Did you mean 'legs'"),
        ({"constants": {"legs": 2.5}}, "must be a whole number"),
        ({"constants": "legs=3"}, "must be a dict"),
        ({"rewards": "costs"}, "Did you mean 'cost'"),
        ({"terminal": [0]}, "is for a table"),
        ({"property": "delivered"}, "must be a formula"),
        ({"property": 'Pmax=? [ F "delivred" ]'}, "Did you mean 'delivered'"),
        ({"property": "Pmax=? [ F delivered ]"}, "double quotes"),
        ({"property": 'P=? [ F "lost" ]'}, "needs min or max"),
        ({"property": 'P>0.5 [ F "lost" ]'}, "threshold"),
        ({"property": 'Pmax=? [ F P>0.5 [ X "lost" ] ]'}, "nested"),
        ({"property": 'Pmax=? [ F G "lost" ]'}, "nested"),
        ({"property": 'Pmax=? [ G "lost" ]'}, "always holds"),
        ({"property": 'Pmax=? [ F[1,3] "lost" ]'}, "lower bound"),
        ({"property": 'Pmax=? [ F{"cost"}<=3 "lost" ]'}, "bound on a reward"),
        ({"property": 'filter(max, Pmax=? [ F "lost" ], leg=1)'}, "filter"),
        ({"property": "Rmin=? [ LRA ]"}, "has no goal"),
        ({"property": 'Rmax=? [ F "delivered" ]'}, "is infinite"),
        ({"property": 'R{"time"}min=? [ F "lost" ]'}, "Unknown reward structure 'time'"),
        ({"property": 'Rmin=? [ F "lost" ]', "minimize": False}, "contradicts"),
        ({"property": 'Tmin=? [ F "lost" ]', "rewards": "days"}, "Leave out rewards="),
        ({"property": 'Rmin=? [ F "lost" ]', "discount": 0.9}, "undiscounted"),
    ],
)
def test_what_cannot_be_answered_is_refused(arguments, message, capfd):
    with pytest.raises(SterlingError, match=message):
        sl.read_model(COURIER, **{"constants": LEGS} | arguments)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("ctmc", "x : [0..1]; [] x=0 -> 2 : (x'=1);", "continuous-time"),
        ("mdp", "x : [0..1];\n[] x=0 -> (x'=1)", "error at 5:1"),
        ("mdp", "x : [0..3]; [] true -> (x'=x+1);", r"out of its range, in the state \[x=3\]"),
        ("mdp", "x : [0..1]; [] x=0 -> (x'=mod(1, x));", "model.nm"),  # Storm itself crashes.
        ("mdp", "x : [0..1]; [] x=0 -> 0.5 : (x'=1) + 0.4 : true;", "sum to 0.9"),
    ],
)
def test_a_faulty_file_is_refused(written, kind, body, message):
    with pytest.raises(SterlingError, match=message):
        sl.read_model(written(body, kind))


def test_without_stormpy_or_with_another_file(monkeypatch):
    with pytest.raises(SterlingError, match="property= is for a PRISM"):
        sl.read_model(COURIER.with_name("machine.csv"), property="cheap")
    monkeypatch.setitem(sys.modules, "stormpy", None)
    with pytest.raises(SterlingError, match=r"pip install '\.\[storm\]'"):
        courier()


def test_a_chain_with_several_initial_states(written):
    body = "x : [-1..2]; [] x>-1 & x<2 -> 1/3 : (x'=x+1) + 1/3 : (x'=x-1) + 1/3 : true;"
    path = written(body, "dtmc", "init x=0 | x=1 endinit")
    with pytest.raises(SterlingError, match="2 initial states"):
        sl.read_model(path)
    for start, value in [("init", 1 / 2), ((1,), 2 / 3)]:
        chain = sl.read_model(path, property="P=? [ F x=2 ]", start=start)
        assert isinstance(chain, sl.MRP)
        assert sl.solve(chain).start_value == pytest.approx(value)
    [curve] = sl.solve(chain).plot().axes[0].lines
    assert curve.get_ydata()[1:] == pytest.approx([1 / 3, 2 / 3, 1])


def test_a_total_that_a_chain_may_miss_is_plus_infinity(written):
    path = written("x : [0..2]; [] x=0 -> 0.5 : (x'=1) + 0.5 : (x'=2);", "dtmc")
    assert sl.solve(sl.read_model(path, property="Tmax=? [ F x=1 ]")).start_value == np.inf


def test_fields_are_in_the_order_of_the_file(written):
    body = "x : [0..1]; up : bool; [] x=0 -> (x'=1);"
    model = sl.read_model(written(body, after="module n = m [up=down, x=y] endmodule"))
    assert model.states.fields == ("x", "up", "y", "down")


def test_a_wide_state_is_printed_short(written):
    body = "".join(f"variable{i} : [0..9];" for i in range(50))
    model = sl.read_model(written(f"{body} [] variable0 < 9 -> (variable0' = variable0 + 1);"))
    assert max(map(len, repr(model).splitlines())) < 300


def test_choices_with_one_name_or_none_and_wide_variables(written):
    body = """on : bool; x : [-300..70000] init 0; lambda : int init -5;
        [] x=0 -> (x'=-300); [go] x=0 -> (x'=70000); [] x=0 -> (x'=1) & (on'=true);
        [go] x=0 -> (x'=2) & (lambda'=-500000000);"""
    model = sl.read_model(written(body))
    moves = model.to_frame().query("x == 0").set_index("action")
    assert moves.next_x.to_dict() == {"choice 1": -300, "choice 2": 1, "go": 70000, "go (2)": 2}
    assert moves.next_lambda_.tolist() == [-5, -5, -5, -500_000_000]
    assert moves.next_on.tolist() == [False, True, False, False]


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """The courier in each format."""
    folder = tmp_path_factory.mktemp("formats")
    program, _ = stormpy.instantiate_constants(stormpy.parse_prism_program(COURIER), LEGS)
    properties = stormpy.parse_properties('"days": R{"days"}min=? [ F "delivered" ]', program)
    stormpy.io.export_jani_to_file(folder / "model.jani", *program.to_jani(properties))
    built = stormpy.build_model(program, options=stormpy.BuilderOptions(build_full=True))
    stormpy.io.export_to_drn(built, folder / "model.drn")
    texts = {path.suffix: path.read_text("utf-8") for path in folder.iterdir()}
    return texts | {".prism": COURIER.read_text().replace("int legs", "int legs = 3")}


@pytest.mark.parametrize("ending", [".prism", ".jani", ".drn"])
def test_each_format_as_editors_save_it(texts, ending, tmp_path):
    text = texts[ending]
    files = {
        f"plain{ending}": text.encode(),
        f"WINDOWS{ending.upper()}": text.replace("\n", " \r\n").encode("utf-8-sig"),
        f"wide{ending}": text.encode("utf-16"),
        f"packed{ending}.gz": gzip.compress(text.encode()),
    }
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
        model = sl.read_model(tmp_path / name, property='R{"days"}min=? [ F "delivered" ]')
        solution = sl.solve(model)
        assert (solution.start_value, solution.choices[0]) == (pytest.approx(6), "road")
    (tmp_path / f"cut{ending}").write_text(text[: len(text) * 3 // 4])
    with pytest.raises(SterlingError, match="not a valid"):
        sl.read_model(tmp_path / f"cut{ending}")


def test_the_properties_of_a_jani_file(texts, tmp_path):
    path = tmp_path / "model.jani"
    contents = json.loads(texts[".jani"])
    [days] = contents["properties"]
    query = days["expression"]["values"]
    # Storm crashes on this valid property, which must not keep the others from being read.
    difference = {"op": "-", "left": 1, "right": {"op": "Pmax", "exp": {"op": "F", "exp": True}}}
    other = {"name": "other", "expression": days["expression"] | {"values": difference}}
    contents["properties"].append(other)
    for accumulate, reward, value in [(["exit"], "days", 6), (["steps"], 2, 12)]:
        query.update(accumulate=accumulate, exp=reward)
        path.write_text(json.dumps(contents))
        model = sl.read_model(path, property="days")
        assert sl.solve(model).start_value == pytest.approx(value)
    assert set(model.states.fields) == {"leg", "sunk"}
    assert "'days', 'other'" in repr(sl.read_model(path))
    with pytest.raises(SterlingError, match="Did you mean 'days'"):
        sl.read_model(path, property="day")
    with pytest.raises(SterlingError, match="property"):
        sl.read_model(path, property="other")


def test_an_array_of_a_jani_file(tmp_path):
    second = {"op": "aa", "exp": "a", "index": 1}
    filling = {"location": "here", "assignments": [{"ref": second, "value": True}]}
    halves = [one | {"probability": {"exp": 0.5}} for one in (filling, {"location": "here"})]
    automaton = {"name": "m", "locations": [{"name": "here"}], "initial-locations": ["here"]}
    array = {"name": "a", "type": {"kind": "array", "base": "bool"}}
    soon = {"op": "U", "left": True, "right": second, "step-bounds": {"upper": 2}}
    asked = {"op": "filter", "fun": "values", "states": {"op": "initial"}}
    contents = {
        "jani-version": 1,
        "name": "filling",
        "type": "dtmc",
        "features": ["arrays"],
        "variables": [array | {"initial-value": {"op": "av", "elements": [False, False]}}],
        "automata": [automaton | {"edges": [{"location": "here", "destinations": halves}]}],
        "system": {"elements": [{"automaton": "m"}]},
        "properties": [
            {"name": "soon", "expression": asked | {"values": {"op": "Pmin", "exp": soon}}}
        ],
    }
    (tmp_path / "model.jani").write_text(json.dumps(contents))
    model = sl.read_model(tmp_path / "model.jani", property="soon")
    assert model.states.fields == ("a_at_0", "a_at_1")
    assert sl.solve(model).start_value == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("file", "constants", "name", "reference"),
    [
        ("haddad-monmege", {"N": 20, "p": 0.7}, "target", 0.7),
        ("haddad-monmege", {"N": 20, "p": 0.7}, "exp_steps", 1_572_862),
        ("haddad-monmege", {"N": 100, "p": 0.7}, "target", 0.7),
        ("consensus.4", {"K": 4}, "disagree", 0.15607306398806395),
        ("consensus.4", {"K": 4}, "steps_min", 768),
        ("csma.3-2", {}, "time_min", 93.62411801295093),
        ("echoring", {"ITERATIONS": 2}, "MaxOffline1", 2.4103690055658e-07),
    ],
)
def test_the_quantitative_verification_benchmark_set(data, file, constants, name, reference):
    model = sl.read_model(data / "qvbs" / f"{file}.jani", constants=constants, property=name)
    solution = sl.solve(model)
    error = abs(solution.start_value - reference)
    assert error <= min(solution.error_bound + np.spacing(float(reference)), 1e-6 * reference)
