import re
import tracemalloc
from typing import NamedTuple

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, strategies as st
from scipy import sparse

import sterling as sl

P = np.array([[[0.7, 0.3], [1, 0], [0, 1]], [[0, 1], [0.5, 0.5], [1, 0]]])
R = np.array([[5.0, 4, 0], [1, -1, -3]])


def table(*rows, last="reward"):
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", last])


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 4))
def test_every_form_gives_the_same_model(seed, size, width):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(size), (size, width)) * (rng.random((size, width, size)) < 0.7)
    P[..., 0] += 1 - P.sum(axis=2)
    P, R = np.maximum(P, 0), rng.normal(size=P.shape)
    by_action = [list(map(sparse.csr_array, a.transpose(1, 0, 2))) for a in (P, R)]
    state, action = np.divmod(order := rng.permutation(size * width), width)
    model = sl.MDP.from_arrays(P, R, 0.9, axes="sas")
    others = [
        sl.MDP.from_arrays(P, (P * R).sum(axis=2), 0.9, axes="sas"),
        sl.MDP.from_arrays(P.transpose(1, 0, 2), R.transpose(1, 0, 2), 0.9, axes="ass"),
        sl.MDP.from_arrays(P.transpose(0, 2, 1), R.transpose(0, 2, 1), 0.9, axes="ssa"),
        sl.MDP.from_arrays(*by_action, 0.9),
        sl.MDP.from_pairs(state, action, *(a.reshape(-1, size)[order] for a in (P, R)), 0.9),
        sl.MDP.from_table(model.to_frame().sample(frac=1, random_state=0), 0.9),
        sl.MDP.from_function(
            lambda s, a: zip(P[s, a], range(size), R[s, a], strict=True),
            range(width),
            range(size),
            0.9,
        ),
    ]
    q = sl.solve(model).q
    assert q == pytest.approx((P * (R + 0.9 * q.max(axis=1))).sum(axis=2), abs=1e-5)
    for other in others:
        assert sl.solve(other).q == pytest.approx(q, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((P * 0.9, R), {}, "state 0, action 0 sum to 0.9, not 1"),
        ((P * np.nan, R), {}, "probability of state 0, action 0 is nan"),
        ((P * [2, -1], R), {}, "must be from 0 to 1"),
        ((P, R * np.nan), {}, "reward of state 0, action 0 is nan"),
        ((P, R + np.inf), {}, "is inf"),
        ((P, R.T), {}, "R has shape (3, 2). It must be (2, 3)"),
        ((P[0], R), {}, "three axes"),
        ((np.ones((2, 3, 4)), R), {}, "two of its axes"),
        ((P[:, :2], R[:, :2]), {}, "more than one way"),
        ((P, R), {"axes": "ass"}, "does not fit"),
        ((P, R), {"axes": "sa"}, "Unknown axes"),
        ((P, R, 1.5), {}, "discount must be"),
        ((P, R), {"start": 7}, "not a state"),
        ((P, R), {"start": [0.5, 0.4]}, "sum to 0.9"),
        ((P, R), {"available": [1, 1]}, "available must hold"),
        ((P, R), {"states": ["a", "a"]}, "different"),
        (([[[1], [1, 2]]], R), {}, "rows of equal length"),
    ],
)
def test_bad_arrays(arguments, options, message):
    with pytest.raises(sl.SterlingError, match=re.escape(message)):
        sl.MDP.from_arrays(*arguments, **options)


def test_bad_pairs():
    with pytest.raises(sl.SterlingError, match="given twice"):
        sl.MDP.from_pairs([0, 0], ["a", "a"], [[1.0], [1.0]], [1, 2])
    with pytest.raises(sl.SterlingError, match="integers from 0 to 0"):
        sl.MDP.from_pairs([1], ["a"], [[1.0]], [1])
    broken = sparse.csr_array([[1.0]])
    broken.indices[0] = 5
    with pytest.raises(sl.SterlingError, match="not a valid sparse matrix"):
        sl.MDP.from_pairs([0], ["a"], broken, [1])


@pytest.mark.parametrize("third", [np.float32(1 / 3), 0.333333])
def test_rounded_rows_are_rescaled(third):
    model = sl.MDP.from_arrays(np.full((3, 1, 3), third), np.ones(3), 0.999)
    assert sl.solve(model).values == pytest.approx(1000, abs=1e-6)


def test_a_model_does_not_share_the_callers_arrays():
    rows, rewards = sparse.csr_array([[0.5, 0.5], [0, 1.0]]), np.array([1.0, 2.0])
    model = sl.MDP.from_pairs([0, 1], [0, 0], rows, rewards, 0.5)
    before = sl.solve(model).values
    rows.data[:], rows.indices[:], rewards[:] = 0, 0, 0
    assert (sl.solve(model).values == before).all()


def test_a_million_states_stay_sparse():
    size = 1_000_000
    forward = sparse.csr_array((np.ones(size), np.roll(np.arange(size), -1), np.arange(size + 1)))
    tracemalloc.start()
    solution = sl.solve(sl.MDP.from_arrays([forward, sparse.eye_array(size)], np.ones(size), 0.5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * size
    assert np.abs(solution.values - 2).max() < 1e-6


def test_labels_stay_as_typed():
    model = sl.MDP.from_table(table((7, "b", 1, 1, 0), (1, "a", 3, 1, 0)))
    assert (model.states, model.actions) == ([1, 3, 7], ["b", "a"])
    assert model.terminal.tolist() == [False, True, False]
    assert model.start.tolist() == [0.5, 0, 0.5]


def test_repeated_outcomes_add_up_and_keep_their_rewards():
    model = sl.MDP.from_table(table((0, 0, 1, 0.25, 8), (0, 0, 1, 0.75, -4)), 1)
    estimate = sl.evaluate("random", model, seed=0)
    assert estimate.value == -1
    assert set(estimate.returns) == {8, -4}
    assert (estimate.returns == 8).mean() == pytest.approx(0.25, abs=0.02)


def test_costs_are_minimized_and_reported_as_costs():
    rows = [("on", "cheap", "on", 1, 2), ("on", "dear", "on", 1, 3), ("on", "no", "on", 1, np.inf)]
    model = sl.MDP.from_table(table(*rows, last="cost"), 0.5)
    solution = sl.solve(model)
    assert solution.q[0] == pytest.approx([4, 5, np.inf])
    assert solution.to_frame().margin[0] == pytest.approx(1)
    assert sl.evaluate(["dear"], model).value == pytest.approx(6)
    learner = sl.train(sl.QLearning(), model, 5_000, seed=0, max_episode_steps=1)
    assert learner.q[0] == pytest.approx([4, 5, np.inf])
    assert set(learner.returns) == {2, 3}


class Shelf(NamedTuple):
    fresh: int
    old: int


def test_from_function_finds_only_what_can_happen():
    def outcomes(shelf, order):
        return [(1.0, Shelf(order, shelf.fresh), 1.0, order == 2), (0.0, Shelf(9, 9), 0.0)]

    model = sl.MDP.from_function(outcomes, [1, 2], Shelf(0, 0))
    assert set(model.states) == {(0, 0), *((a, b) for a in (1, 2) for b in (0, 1, 2))}
    assert list(model.to_frame())[:5] == ["fresh", "old", "action", "next_fresh", "next_old"]


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda s, a: [(1.0, s + 1, 0)], "More than 1,000 states"),
        (lambda s, a: [(0.5, s, 1)], "state 0, action 'go' sum to 0.5"),
        (lambda s, a: [(1.0, s)], r"outcomes\(0, 'go'\) gave \(1.0, 0\)"),
        (lambda s, a: (1.0, s, 0), "Each outcome must be"),
        (lambda s, a: [(1.0, [s], 0)], "hashable state"),
        (lambda s, a: [(1.0, s, "x")], "Each outcome must be"),
        (lambda s, a: None, "gave None"),
    ],
)
def test_bad_functions(outcomes, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.MDP.from_function(outcomes, ["go"], 0, max_states=1_000)


def test_a_functions_own_error_comes_out():
    with pytest.raises(ZeroDivisionError):
        sl.MDP.from_function(lambda s, a: [(1.0, s, 1 / s)], ["go"], 0)


def test_envs_whose_table_is_not_the_truth_are_refused():
    with pytest.raises(sl.SterlingError, match="fickle_passenger"):
        sl.MDP.from_gymnasium("Taxi-v4", fickle_passenger=True)
    with pytest.raises(sl.SterlingError, match="wrapper ClipReward"):
        sl.MDP.from_gymnasium(gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), -1, 1))
    with pytest.raises(sl.SterlingError, match="no table"):
        sl.MDP.from_gymnasium("Blackjack-v1")
    assert "ignored; give horizon=100" in repr(sl.solve("FrozenLake-v1"))


@pytest.mark.parametrize("name", ["gambler", "student", "chain-walk", "inventory", "blackjack"])
def test_to_gymnasium(name):
    model = sl.problems.CATALOG[name]().replace(discount=0.8)
    check_env(model.to_gymnasium())
    best = sl.solve(model)
    simulated = sl.evaluate(best.policy, model.to_gymnasium(), 300, discount=0.8, seed=0)
    assert (
        abs(simulated.value - model.sign * best.start_value) < 2 * simulated.interval.margin + 1e-9
    )


def test_restrict():
    model = sl.MDP.from_arrays(P, R, 0.9)
    mask = [[False, True, True], [True, True, True]]
    for available in (mask, {0: [1, 2]}, lambda s: range(s == 0, 3)):
        assert model.restrict(available).available.tolist() == mask
    with pytest.raises(sl.SterlingError, match="state 0 with no action"):
        model.restrict({0: []})


def test_chains():
    chain = sl.MarkovChain([[0, 0.25, 0, 0.75], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], start=0)
    assert chain.classes() == [[0], [1, 2], [3]]
    assert chain.recurrent_classes() == [[1, 2], [3]]
    assert chain.long_run() == pytest.approx([0, 0.125, 0.125, 0.75])
    assert chain.visits().tolist() == [1, np.inf, np.inf, np.inf]
    assert chain.sample(4, start=1) == [1, 2, 1, 2, 1]
    assert chain.sample(4, start=3) == [3]
    with pytest.raises(sl.SterlingError, match="2 recurrent classes"):
        chain.stationary()


@pytest.mark.parametrize("size", [4, 5_000])
def test_stationary_distribution_of_a_queue(size):
    up, down = np.full(size - 1, 0.3), np.full(size - 1, 0.4)
    moves = sparse.diags_array([up, down], offsets=[1, -1])
    chain = sl.MarkovChain(moves + sparse.diags_array(1 - moves.sum(axis=1)))
    shares = 0.75 ** np.arange(min(size, 200))
    assert chain.stationary()[:200] == pytest.approx(shares / shares.sum(), abs=1e-9)
    path = chain.sample(200_000, start=0, seed=0)
    assert path.count(0) / len(path) == pytest.approx(1 / shares.sum(), abs=0.02)


def walk(up):
    moves = sparse.diags_array([up[:-1], 1 - up[1:]], offsets=[1, -1])
    return moves + sparse.diags_array(1 - moves.sum(axis=1))


def test_chains_with_very_rare_moves():
    wells = sl.MarkovChain(walk(np.repeat([0.3, 0.7], 100)))
    assert wells.stationary()[:100].sum() == pytest.approx(0.5)
    leaky = sl.MarkovChain([[1 - 2e-16, 1e-16, 1e-16], [0, 1, 0], [0, 0, 1]], start=0)
    assert leaky.long_run() == pytest.approx([0, 0.5, 0.5])
    assert sl.MarkovChain(walk(np.full(1_500, 0.9))).stationary()[-1] == pytest.approx(8 / 9)
    with pytest.raises(sl.SterlingError, match="too rare"):
        sl.MarkovChain(walk(np.repeat([0.3, 0.7], 3_000))).stationary()


def test_a_frame_is_read_by_its_labels():
    frame = pd.DataFrame([[0.1, 0.9], [0.5, 0.5]], ["sun", "rain"], ["rain", "sun"])
    assert sl.MarkovChain(frame).stationary() == pytest.approx([5 / 6, 1 / 6])


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("jacks-car-rental", {"requests": 3}),
        ("gridworld", {"endings": 3}),
        ("chain-walk", {"length": 5}),
        ("inventory", {"unit_cost": "two"}),
    ],
)
def test_bad_parameters(name, parameters):
    with pytest.raises(sl.SterlingError, match="must be"):
        sl.problems.CATALOG[name](**parameters)


@given(st.integers(0, 2**32), st.integers(2, 12), st.sampled_from(["%.3f", "%.4f", "%.5f", "%.4g"]))
def test_whatever_rounding_explains_is_accepted(seed, size, form):
    exact = np.random.default_rng(seed).dirichlet(np.ones(size), size)
    typed = np.char.mod(form, exact).astype(float)
    # Where all of a row's numbers happen to end in 0, nothing shows that they were rounded.
    typed = np.where((typed == typed.round(2)).all(axis=1, keepdims=True), exact, typed)
    assert sl.MarkovChain(typed).P.toarray() == pytest.approx(exact, abs=0.005)
    assert sl.MarkovChain(typed.astype(np.float32), start=typed[0]).P.sum() == pytest.approx(size)


@pytest.mark.parametrize(
    ("row", "is_explained"),
    [
        ([0.3333] * 3, True),
        ([0.167, 0.3333, 0.5], True),
        ([0.033] * 30, True),
        ([0.33] * 3, False),
        ([0.5, 0.499], False),
        ([0.5, 0.4996], False),
        ([0.3333, 0.3333, 0.3324], False),
        ([0.001] * 900, False),
    ],
)
def test_sums_that_rounding_explains_or_not(row, is_explained):
    rows = table(*((0, "go", to, chance, 3) for to, chance in enumerate(row)))
    if is_explained:
        assert "rescaled" in repr(sl.MDP.from_table(rows))
    else:
        with pytest.raises(sl.SterlingError, match="sum to"):
            sl.MDP.from_table(rows)


def test_rounded_policies_and_observations():
    model, thirds = sl.MDP.from_arrays(P, R, 0.9), np.full((2, 3), 0.333)
    assert sl.evaluate(thirds, model).value == pytest.approx(sl.evaluate("random", model).value)
    assert sl.POMDP.from_arrays(P, np.full((3, 2, 3), 0.333), R).O.sum() == pytest.approx(6)


@pytest.mark.parametrize(
    ("P", "R", "message"),
    [
        ([[0.5, 0.4], [0, 1]], [1, 2], "state 0 sum to 0.9"),
        ([[0, 0], [0, 1]], [1, 2], "name it in terminal="),
        ([[0.9, 0.5], [0.1, 0.5]], [1, 2], "transpose P"),
        ([[90, 10], [50, 50]], [1, 2], "Divide percentages by 100"),
        (np.eye(2), [1, np.nan], "reward of state 1 is nan"),
        (np.eye(2), [1, 2, 3], "for each state"),
        (np.ones((2, 3)) / 3, [1, 2], "must be square"),
    ],
)
def test_messages_about_a_chain_mention_no_action(P, R, message):
    with pytest.raises(sl.SterlingError, match=message) as failure:
        sl.MRP(P, R)
    assert not re.search("action|pair|'go'", str(failure.value))
    assert "action" not in repr(sl.solve("student-mrp"))


def test_a_fitted_model_proves_nothing_about_the_world(tmp_path):
    log = sl.collect("random", "forest", episodes=4, seed=0, max_episode_steps=25)
    model = sl.MDP.from_log(log, 0.9)
    model.save(tmp_path / "fitted.npz")
    for fitted in (model, sl.read_model(tmp_path / "fitted.npz"), sl.TableLookup().fit(log)):
        summary = repr(sl.solve(fitted))
        assert "proven" not in summary
        assert "fitted to    100 steps" in summary
    fewest = log.counts().min()
    assert "in 4 episodes; 6 pairs of state and action, with a median of" in repr(model)
    assert f"{fewest} at the least" in repr(model.under("random"))
    assert "exact for the fitted model" in repr(sl.evaluate("random", model))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sl.MDP.from_arrays(P, R, minimize="no"), "minimize must be True or False"),
        (lambda: sl.MDP.from_arrays(P, R, states={"a", "b"}), "no order"),
        (lambda: sl.MDP.from_arrays(P, R, states="ab"), "must be a list"),
        (lambda: sl.MDP.from_arrays(P, R).restrict({0: [True, False, True]}), "not flags"),
        (lambda: sl.solve("forest", horizon=3, initial_values=[1, 2, 3]), "terminal_values="),
        (lambda: sl.solve("forest", criterion="average", initial_policy="random"), "warm start"),
        (lambda: sl.solve("forest", "real_time", initial_values=[1, 2, 3]), "warm start"),
        (lambda: sl.solve("student", criterion="discounted", horizon=3), "discount below 1"),
        (lambda: sl.solve("tiger", "qmdp", time_limit=1), "time_limit= is for the point-based"),
        (lambda: sl.sweeps("forest", initial_policy="random"), "is for policy iteration"),
        (lambda: sl.evaluate("random", "forest", 5, criterion="average"), "episodes="),
    ],
)
def test_arguments_that_would_have_no_effect(call, message):
    with pytest.raises(sl.SterlingError, match=message):
        call()


def test_a_horizon_says_that_it_needs_no_method():
    assert "backward induction" in repr(sl.evaluate("random", "forest", horizon=3, method="direct"))


def test_a_policys_unknown_states_are_named():
    policy = {0: "wait", 1: "wait", 2: "wait", 22: "cut"}
    assert "not in the model  the policy's 22" in repr(sl.evaluate(policy, "forest"))


def test_a_changed_process_has_a_chain_of_its_own():
    process = sl.MRP(np.eye(2), [1, 2], 0.5, start=0)
    assert process.chain.long_run().tolist() == [1, 0]
    changed = process.replace(start=1)
    assert isinstance(changed, sl.MRP)
    assert changed.chain.long_run().tolist() == [0, 1]
    assert (changed.R.tolist(), changed.discount) == ([1, 2], 0.5)
    assert process.start.tolist() == [1, 0]
