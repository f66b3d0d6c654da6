"""pandas objects are read by label, wherever they are given, and nothing is shared with them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

import sterling as sl

STATES, ACTIONS = ["low", "mid", "high"], ["wait", "order"]


class Case:
    """A random model, with its arrays as pandas objects whose labels come in random orders."""

    def __init__(self, seed, states=STATES, actions=ACTIONS):
        self.rng, self.states, self.actions = np.random.default_rng(seed), states, actions
        self.P, self.R = self.rng.dirichlet(np.ones(3), (2, 3)), self.rng.normal(size=(3, 2))
        self.labels = {"states": states, "actions": actions}
        self.model = sl.MDP.from_arrays(self.P, self.R, 0.8, axes="ass", **self.labels)

    def frame(self, values, rows=None, columns=None):
        frame = pd.DataFrame(values, rows or self.states, columns or self.actions)
        return frame.iloc[self.rng.permutation(len(frame)), self.rng.permutation(frame.shape[1])]

    def series(self, values):
        return pd.Series(values, self.states).iloc[self.rng.permutation(3)]

    def squares(self, arrays):
        return [self.frame(array, columns=self.states) for array in arrays]

    def values(self, model):
        solution = sl.solve(model)
        return pytest.approx([solution.value(state) for state in self.states], abs=1e-5)


cases = st.builds(
    Case, st.integers(0, 2**32), st.sampled_from([STATES, [2, 0, 1], [5, 7, 6]]), st.just(ACTIONS)
)


@given(cases)
def test_from_arrays(case):
    right, frames = sl.solve(case.model).values, case.squares(case.P)
    by_action = dict(zip(ACTIONS[::-1], frames[::-1], strict=True))
    per_move = np.repeat(case.R.T[:, :, None], 3, axis=2)
    forms = [
        case.frame(case.R),
        case.frame(case.R).T,
        case.frame(case.R).stack(),
        {"order": case.series(case.R[:, 1]), "wait": case.series(case.R[:, 0])},
        dict(zip(ACTIONS, case.squares(per_move), strict=True)),
    ]
    for R in forms:
        assert right == case.values(sl.MDP.from_arrays(by_action, R, 0.8))
        assert right == case.values(sl.MDP.from_arrays(frames, R, 0.8, **case.labels))
        assert right == case.values(sl.MDP.from_arrays(case.P, R, 0.8, axes="ass", **case.labels))
    allowed = np.array([[1, 0], [1, 1], [0, 1]], bool)
    options = {"axes": "ass", "available": case.frame(allowed), "start": case.series([0, 0, 1])}
    model = sl.MDP.from_arrays(case.P, case.R, **options, **case.labels)
    assert (model.available == allowed).all()
    assert model.start.tolist() == [0, 0, 1]
    assert (case.model.restrict(case.frame(allowed)).available == allowed).all()


@given(cases)
def test_chains_pairs_and_pomdps(case):
    [P], rewards = case.squares(case.P[:1]), case.R[:, 0]
    right = np.linalg.solve(np.eye(3) - 0.8 * case.P[0], rewards)
    for R in (
        case.series(rewards),
        case.series(rewards).to_dict(),
        case.series(rewards).to_frame(),
    ):
        assert right == case.values(sl.MRP(P, R, 0.8))

    index = pd.MultiIndex.from_product([ACTIONS, case.states])
    rows = pd.DataFrame(case.P.reshape(6, 3), index, case.states).iloc[:, ::-1]
    paid = pd.Series(case.R.T.ravel(), index).sample(frac=1, random_state=0)
    pairs = sl.MDP.from_pairs(index.get_level_values(1), index.get_level_values(0), rows, paid, 0.8)
    assert sl.solve(case.model).values == case.values(pairs)

    shows = case.rng.dirichlet(np.ones(2), (2, 3))
    frames = {a: case.frame(o, columns=["dim", "lit"]) for a, o in zip(ACTIONS, shows, strict=True)}
    hidden = sl.POMDP.from_arrays(case.P, frames, case.R, axes="ass", **case.labels)
    weights = case.P[1, 0] * shows[1, :, 1]
    assert hidden.update(case.states[0], "order", "lit") == pytest.approx(weights / weights.sum())


@given(cases)
def test_the_arguments_of_verbs(case):
    model, chances = case.model, case.rng.dirichlet(np.ones(2), 3)
    other, final = case.rng.normal(size=(3, 2)), case.rng.normal(size=3)
    right = sl.evaluate(chances, model, reward=other).values
    labelled = sl.evaluate(case.frame(chances), model, reward=case.frame(other))
    assert labelled.values == pytest.approx(right)
    plan = sl.solve(model, horizon=2, terminal_values=case.series(final))
    assert plan.values[2].tolist() == final.tolist()
    choices = ["wait", "order", "order"]
    assert sl.evaluate(case.series(choices), model).value == sl.evaluate(choices, model).value
    gradient = sl.policy_gradient(model, case.frame(other)).gradient
    assert gradient == pytest.approx(sl.policy_gradient(model, other).gradient)
    only_wait = pd.Series({"order": False, "wait": True})
    assert sl.solve(model).policy(case.states[0], only_wait) == "wait"


def test_the_settings_of_agents(tmp_path):
    case = Case(0)
    start = sl.train(sl.QLearning(initial_value=case.frame(case.R)), case.model, 0)
    assert (start.q == case.R).all()
    features = pd.DataFrame(np.diag([1.0, 2, 3]), STATES)
    plain, labelled = (
        sl.train(sl.QLearning(function=sl.Linear(form)), case.model, 200, seed=0)
        for form in (features.to_numpy(), features[::-1])
    )
    labelled.save(tmp_path / "run")
    assert (sl.load(tmp_path / "run").train(100).q == plain.train(100).q).all()

    bandit = sl.Learner(sl.UCB(), 1, ["a", "b"])
    bandit.record(None, "a", 1.0, mask=pd.Series({"b": False, "a": True}))
    assert bandit.decide(mask=pd.Series({"b": False, "a": True})).action == "a"


def test_labels_are_taken_from_pandas_objects():
    R = pd.DataFrame([[5.0, 10], [1, 0]], ["high", "low"], ["order", "wait"])
    solution = sl.solve(sl.MDP.from_arrays(np.full((2, 2, 2), 0.5), R, 0, axes="sas"))
    assert (solution.policy("high"), solution.value("low")) == ("wait", 1)
    as_read = pd.DataFrame([[0.1, 0.9], [0.5, 0.5]], [1, 2], ["2", "1"])
    assert sl.MarkovChain(as_read).stationary() == pytest.approx([5 / 6, 1 / 6])
    unnamed_rows = pd.DataFrame([[0.9, 0.1], [0.5, 0.5]], columns=["sun", "rain"])
    chain = sl.MarkovChain(unnamed_rows, states=["rain", "sun"])
    assert chain.stationary() == pytest.approx([1 / 6, 5 / 6])


def test_frames_that_lack_rows_or_columns():
    rows = [[0.0, 0.6, 0.4], [0.5, 0.2, 0.3], [0.2, 0.4, 0.4]]
    P = pd.DataFrame(rows, ["door", "hall", "shelf"], ["exit", "hall", "shelf"])
    with pytest.raises(sl.SterlingError, match=r"no column for 'door'.*no row for 'exit'"):
        sl.MarkovChain(P)
    assert sl.MarkovChain(P, terminal="exit").recurrent_classes() == [["exit"]]
    run = pd.DataFrame([[0.5, 0.5], [None, 1]], ["new", "worn"], ["new", "worn"])
    repair = pd.DataFrame([[1]], ["worn"], ["new"])
    model = sl.MDP.from_arrays({"run": run, "repair": repair}, {"new": 1, "worn": 0})
    assert model.available.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    ("R", "message"),
    [
        (pd.Series({"low": 1, "mid": 2, "hihg": 3}), "label 'hihg', which is not one of"),
        (pd.Series({"low": 1, "mid": 2}), "reward of state 'high', action 'wait' is nan"),
        (pd.Series([1, 2, 3], ["low", "low", "mid"]), "must all be different"),
        ({"wait": 1, "sell": 2}, "keys .* and the actions are"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), "masked entries"),
    ],
)
def test_labels_that_do_not_fit(R, message):
    case = Case(0)
    with pytest.raises(sl.SterlingError, match=message):
        sl.MDP.from_arrays(case.P, R, axes="ass", **case.labels)


def test_a_warm_start_from_another_model_goes_by_label():
    small, large = (sl.problems.forest(ages=ages) for ages in (3, 5))
    warm = sl.solve(large, initial_values=sl.solve(small))
    assert warm.values == pytest.approx(sl.solve(large).values, abs=1e-5)


def test_nothing_is_shared_with_a_frame():
    columns = {"state": [0, 1], "action": [0, 1], "next_state": [1, 0], "probability": [1.0, 1]}
    columns |= {"reward": [1.0, 2], "terminated": [False, True], "waste": [3.0, 4]}
    arrays = {name: np.array(values) for name, values in columns.items()}
    frame = pd.DataFrame(arrays, copy=False)
    made = sl.MDP.from_table(frame), sl.Log(frame)
    before = [one.to_frame() for one in made]
    for array in arrays.values():
        array[:] = 10**6
    assert all(one.to_frame().equals(old) for one, old in zip(made, before, strict=True))


def broken(form):
    matrix = sparse.eye_array(3, format=form)
    if form == "coo":
        matrix.col[2] = 10**9
    elif form == "lil":
        matrix.rows[2] = [10**9]
    else:
        matrix.indices[2] = 10**9
    return matrix


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "lil"])
@pytest.mark.parametrize(
    "use",
    [
        lambda bad: sl.MarkovChain(bad),
        lambda bad: sl.MRP(np.eye(3), bad),
        lambda bad: sl.MDP.from_arrays([bad], [1, 2, 3]),
        lambda bad: sl.MDP.from_arrays([sparse.eye_array(3)], [bad]),
        lambda bad: sl.MDP.from_arrays(np.full((3, 3, 3), 1 / 3), bad, axes="sas"),
        lambda bad: sl.MDP.from_pairs([0, 1, 2], [0, 0, 0], bad, [1, 2, 3]),
        lambda bad: sl.MDP.from_pairs([0, 1, 2], [0, 0, 0], np.eye(3), bad),
        lambda bad: sl.train(sl.QLearning(function=sl.Linear(bad)), "forest", 1),
    ],
)
def test_sparse_indices_are_checked(use, form):
    with pytest.raises(sl.SterlingError, match="not a valid sparse matrix"):
        use(broken(form))


def test_a_state_of_a_linear_quadratic_problem():
    A = pd.DataFrame([[1, 0.1], [0, 1]], ["x", "v"], ["x", "v"])
    solution = sl.solve(sl.LinearQuadratic(A, [0, 1], 1, 1))
    assert solution.value(pd.Series({"v": 2, "x": 1})) == solution.value([1, 2])


def test_axes_that_count_from_zero_may_be_labels():
    moves = pd.crosstab(pd.Series([0, 0, 1, 1]), pd.Series([1, 2, 1, 2]), normalize="index")
    process = sl.MRP(moves, pd.Series({0: 1, 1: 1, 2: 0}), 0.9, terminal=[2])
    assert sl.solve(process).value(0) == pytest.approx(1 / 0.55)
    frames = {"wait": pd.DataFrame(np.eye(3)), "reset": pd.DataFrame([[1.0]], [2], [0])}
    assert sl.MDP.from_arrays(frames, [1, 2, 3]).available[:, 1].tolist() == [False, False, True]


def test_pairs_by_label():
    R = pd.Series({(1, "wait"): -1, (0, "sell"): 10, (0, "wait"): 5})
    pairs = [0, 0, 1], ["wait", "sell", "wait"], [[0.5, 0.5], [0, 1], [0, 1]]
    assert sl.solve(sl.MDP.from_pairs(*pairs, R, 0.95)).values == pytest.approx([-60 / 7, -20])
    P = pd.DataFrame(np.eye(2), columns=[20, 10])
    model = sl.MDP.from_pairs([20, 10], ["x", "x"], P, np.diag([1, 5]), 0.5)
    assert sl.solve(model).value(10) == pytest.approx(10)


def test_mappings_of_arrays():
    P = {"stay": np.eye(2), "swap": np.eye(2)[::-1]}
    assert sl.solve(sl.MDP.from_arrays(P, [0, 1], 0.5)).choices.tolist() == ["swap", "stay"]
    with pytest.raises(sl.SterlingError, match="could be states or actions"):
        sl.MDP.from_arrays(list(P.values()), {0: [5, 4], 1: [1, -3]}, axes="ass")
