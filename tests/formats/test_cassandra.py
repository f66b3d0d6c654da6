"""Cassandra's format: what is read, against a plain reading of the rules, and what is written."""

import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import sterling as sl

SIZES = {"states": 3, "actions": 2, "observations": 2}


def random_statement(rng, keyword, table):
    """Write to a dense table, whose axes are in the file's order, and return the statement."""
    given = rng.integers(max(1, table.ndim - 2), table.ndim + 1)
    places = [rng.choice(["*", *range(size)]) for size in table.shape[:given]]
    cells, shape = tuple(slice(None) if p == "*" else int(p) for p in places), table.shape[given:]
    values = rng.choice([0, 0.25, 0.5] if keyword != "R" else [0, -1.5, 2], shape)
    text = " ".join(map(str, np.ravel(values)))
    if keyword != "R" and shape and rng.random() < 0.3:
        values, text = np.full(shape, 1 / shape[-1]), "uniform"
    elif keyword == "T" and len(shape) == 2 and rng.random() < 0.5:
        values, text = np.eye(3), "identity"
    elif keyword == "T" and len(shape) == 1 and rng.random() < 0.3:
        values, text = [0.5, 0, 0.5], "reset"
    table[cells] = values
    colon = rng.choice([":", " : "])
    return f"{keyword}:{colon.join(places)}{rng.choice([' ', chr(10), ' # note' + chr(13)])}{text}"


@settings(max_examples=200)
@given(st.integers(0, 2**32), st.booleans())
def test_later_statements_replace_earlier_ones(tmp_path_factory, seed, hidden):
    rng = np.random.default_rng(seed)
    tables = {"T": np.zeros((2, 3, 3)), "R": np.zeros((2, 3, 3, 2)[: 3 + hidden])}
    tables |= {"O": np.zeros((2, 3, 2))} if hidden else {}
    lines = [f"{kind}: {size}" for kind, size in SIZES.items() if hidden or kind != "observations"]
    lines.append("start exclude: 1")
    lines += [random_statement(rng, key, tables[key]) for key in rng.choice(list(tables), 12)]
    for key in sorted(tables.keys() - {"R"}):
        for action, state in np.ndindex(2, 3):
            row = tables[key][action, state]
            row[1:] *= row[1:].sum() <= 1
            if not row[1:].any():
                lines.append(f"{key}: {action} : {state} : * 0")
            row[0] = 1 - row[1:].sum()
            lines.append(f"{key}: {action} : {state} : 0 {row[0]}")
    (path := tmp_path_factory.getbasetemp() / "random.pomdp").write_text("\n".join(lines))
    model = sl.read_model(path)
    paid = (tables["R"] * tables["O"][:, None]).sum(axis=3) if hidden else tables["R"]
    right = sl.MDP.from_arrays(tables["T"], paid, axes="ass").to_frame()
    assert (model.mdp if hidden else model).to_frame().to_numpy() == pytest.approx(right.to_numpy())
    if hidden:
        assert model.O.toarray() == pytest.approx(tables["O"].swapaxes(0, 1).reshape(6, 2))


HEAD = "discount: 0.5 values: reward states: a T actions: x start: a\nT: * identity\n"


@pytest.mark.parametrize(
    "statement",
    [
        "R:x:a:*-1",
        "R:0:0:0-1",
        "R: x : a : a - 1",
        "R: x : a : a : -1",
        "R: x:a:*:* -1e+0",
        "R:x:a -1+0",
    ],
)
def test_signs_and_colons(statement, tmp_path):
    (path := tmp_path / "a.mdp").write_text(HEAD + statement + "\nT: x : T : T : 1.0")
    assert sl.solve(sl.read_model(path)).start_value == pytest.approx(-2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected a header"),
        (HEAD + "R: x : b : a 1", "line 3: expected one of the 2 states.*found 'b'"),
        (HEAD + "R: x : a\n1", "line 4: this statement needs 2 numbers, and has 1"),
        (HEAD + "R: x : a : a 1 2", "line 3: expected a statement.*found '2'"),
        (HEAD + "T: x : a : a 1.5", "line 3: expected a probability"),
        (
            HEAD + "\r\nT: x : a : T 0.5",
            "line 4: the T row of action 'x' and state 'a' sums to 1.5",
        ),
        (HEAD + "O: * uniform", "line 3: O: needs 'observations:'"),
        (HEAD + "states: 2", "line 3: states: comes twice"),
        (HEAD + "R: x :", "found the end of the file"),
        ("states: 100000 actions: 1 T: * uniform", "over 100,000,000 probabilities"),
    ],
)
def test_faults_are_named(text, message, tmp_path):
    (path := tmp_path / "a.mdp").write_bytes(text.encode())
    with pytest.raises(sl.SterlingError, match=message):
        sl.read_model(path)


NAME, WHOLE, REAL = r"[A-Za-z][\w-]*", r"\d+", r"\d+(\.\d*)?(e[+-]?\d+)?"


def grammar(hidden):
    """The part of pomdp-solve's grammar that Sterling needs, from its scanner and its parser."""
    names, place = rf"({WHOLE}|{NAME}( {NAME})*)", rf"{WHOLE} : {WHOLE} : {WHOLE}"
    start = rf"{REAL}( {REAL})*" if hidden else rf"({WHOLE}|{NAME})"
    header = rf"discount: {REAL}\nvalues: (reward|cost)\nstates: {names}\nactions: {names}\n"
    header += rf"observations: {names}\n" if hidden else ""
    body = rf"[TO]: {place} {REAL}|R: {place} : \* -?{REAL}"
    body = body if hidden else rf"T: {place} {REAL}|R: {place} -?{REAL}"
    return re.compile(rf"{header}(start: {start}\n)?(#.*\n)?(({body})\n)*", re.ASCII)


def rooms(start=None, states=("hall", "study"), discount=0.9):
    P = np.stack([np.eye(2), np.eye(2)[::-1]], axis=1)
    return sl.MDP.from_arrays(P, [-1e-7, 2], discount, axes="sas", start=start, states=states)


@pytest.mark.parametrize(
    "model", [rooms(), rooms("study"), rooms([0.25, 0.75]), rooms(1, [0, 1]), sl.problems.tiger()]
)
def test_what_is_written_is_in_the_grammar(model, tmp_path):
    hidden = isinstance(model, sl.POMDP)
    model.save(path := tmp_path / ("a.pomdp" if hidden else "a.mdp"))
    assert grammar(hidden).fullmatch(path.read_text())
    again = sl.read_model(path)
    assert (again.states, again.start.tolist()) == (model.states, model.start.tolist())
    assert sl.solve(again, horizon=3).start_value == sl.solve(model, horizon=3).start_value


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (rooms(discount=None), "needs a discount"),
        *((rooms(states=["hall", name]), "cannot hold") for name in ("café", "a.b", "reset", 1)),
    ],
)
def test_what_the_grammar_cannot_hold_is_refused(model, message, tmp_path):
    with pytest.raises(sl.SterlingError, match=message):
        model.save(tmp_path / "a.mdp")


def test_a_start_distribution_that_an_earlier_release_wrote(tmp_path):
    (path := tmp_path / "a.mdp").write_text(
        "states: café a.b\nactions: 1\nstart: 0.25 0.75\nT: 0 identity"
    )
    assert sl.read_model(path).start.tolist() == [0.25, 0.75]
