"""A model whose rows are stored once is the model whose rows are all listed."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from sharing import always_shared

import sterling as sl
from sterling.formats import archive
from sterling.solvers.methods import METHODS

FIXTURES = Path(__file__).parents[1] / "fixtures"


def repeating_table(seed, size=14):
    """Moves that repeat from state to state, with equal next states, ends and a dead end."""
    rng = np.random.default_rng(seed)
    table = []
    for action in "abc":
        count = rng.integers(1, 5)
        moves = rng.integers(-2, 3, count)
        chances = rng.multinomial(8 - count, np.ones(count) / count) / 8 + 1 / 8
        pay = rng.integers(-4, 0, count) / rng.choice([1, 10])
        ends = rng.random(count) < 0.15
        for state, k in itertools.product(range(1, size), range(count)):
            after = int(np.clip(state + moves[k], 0, size - 1))
            reward = -np.inf if state == size - 1 and seed % 3 == 0 else pay[k] - state % 3
            table.append((state, action, after, chances[k], reward, ends[k], float(k)))
    names = ["state", "action", "next_state", "probability", "reward", "terminated", "wear"]
    return pd.DataFrame(table, columns=names)


def both(seed):
    table = repeating_table(seed)
    listed = sl.MDP.from_table(table, 0.9, start=2)
    with always_shared():
        return listed, sl.MDP.from_table(table, 0.9, start=2)


def outcome_of(call):
    try:
        return call()
    except sl.SterlingError as error:
        return str(error)


def assert_agree(one, other):
    if isinstance(one, str) or isinstance(other, str):
        assert one == other
    else:
        bound = one.error_bound + other.error_bound
        np.testing.assert_allclose(one.values, other.values, rtol=0, atol=bound + 1e-7)


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_sharing_changes_no_number_and_no_answer(seed):
    listed, shared = both(seed)
    pd.testing.assert_frame_equal(shared.to_frame(), listed.to_frame(), check_exact=True)
    assert np.array_equal(shared.terminal, listed.terminal)
    assert np.array_equal(shared.dead_ends, listed.dead_ends)
    by_action = np.arange(listed.available.size).reshape(-1, 3) * listed.available
    questions = [
        sl.solve,
        lambda model: sl.solve(model, horizon=4),
        lambda model: sl.solve(model, criterion="total"),
        lambda model: sl.solve(model.restrict({5: ["b"], 6: ["a", "c"]})),
        lambda model: sl.solve(model.replace(reward=by_action)),
        lambda model: sl.solve(model.replace(reward="wear")),
        lambda model: sl.solve(model.under("random")),
        lambda model: sl.solve(model.under(lambda state: "abc"[state % 3])),
    ]
    for ask in questions:
        expected = outcome_of(lambda ask=ask: ask(listed))
        with always_shared():
            assert_agree(outcome_of(lambda ask=ask: ask(shared)), expected)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_solves_shared_rows(method):
    listed, shared = both(1)
    assert shared.transitions.given.is_shared
    found = sl.solve(shared, method)
    assert abs(found.start_value - sl.solve(listed).start_value) <= 2e-6


def test_a_seed_draws_the_same_episodes_from_shared_rows():
    runs = [sl.train(sl.QLearning(), model, steps=2_000, seed=3) for model in both(4)]
    assert np.array_equal(runs[0].returns, runs[1].returns)
    assert np.array_equal(runs[0].q, runs[1].q)


def shop(stock, order):
    for demand in range(20):
        left = max(min(stock + order, 999) - demand, 0)
        yield 0.05, left, order + 0.25 * left


def test_rows_that_repeat_up_to_a_shift_are_stored_once():
    model = sl.MDP.from_function(shop, range(5), 0, 0.9, minimize=True)
    stored = model.transitions
    assert stored.num_outcomes == 100_000
    # Only the 19 lowest levels of stock have rows of their own.
    assert len(stored.given.distance) == 20 * 20
    assert len(stored.given.probability) == 20
    assert len(stored.rewards.excess) <= 2 * 20 * 20  # A cost of 0 has no other row's base.
    assert stored.traits.outcomes < stored.num_outcomes
    assert model.to_frame().iloc[-1].tolist() == [999, 4, 980, 0.05, 249]


def test_rows_that_never_repeat_are_stored_plainly():
    rng = np.random.default_rng(0)
    P = rng.dirichlet(np.ones(200), (200, 2))
    model = sl.MDP.from_arrays(P, rng.random((200, 2)), 0.9, axes="sas")
    assert not model.transitions.given.is_shared
    assert model.transitions.rows is model.transitions.given
    assert np.allclose(model.to_frame()["probability"], P.ravel(), rtol=1e-14, atol=0)


def test_a_late_row_of_a_large_function_is_checked():
    def leaky(stock, order):
        return list(shop(stock, order))[(stock, order) == (990, 3) :]

    with pytest.raises(sl.SterlingError, match=r"state 990, action 3 sum to 0\.95"):
        sl.MDP.from_function(leaky, range(5), 0)


def test_a_large_function_names_its_terminal_states():
    def orders(stock):
        return [] if stock == 999 else range(5)

    with pytest.raises(sl.SterlingError, match="next state 999 has no rows"):
        sl.MDP.from_function(shop, orders, 0, terminal=[998])
    model = sl.MDP.from_function(shop, orders, 0, terminal=[998, 999])
    assert np.flatnonzero(model.terminal).tolist() == [998, 999]


def test_a_shared_model_is_saved_shared_and_whole(tmp_path):
    model = sl.MDP.from_function(shop, range(5), 0, 0.9, minimize=True)
    model.save(tmp_path / "shop.npz")
    assert (tmp_path / "shop.npz").stat().st_size < 50_000
    read = sl.read_model(tmp_path / "shop.npz")
    pd.testing.assert_frame_equal(read.to_frame(), model.to_frame(), check_exact=True)
    assert np.array_equal(sl.solve(read).values, sl.solve(model).values)


def test_format_2_opens():
    model = sl.read_model(FIXTURES / "model-2.npz")
    listed, _ = both(3)
    assert model.transitions.given.is_shared
    pd.testing.assert_frame_equal(model.to_frame(), listed.to_frame(), check_exact=True)
    assert model.discount == 0.9
    assert model.start[2] == 1


@pytest.mark.parametrize(
    "name", ["rows.shift", "rows.pattern", "rows.probability", "rewards.first", "pairs", "action"]
)
def test_arrays_that_do_not_fit_are_refused(name, tmp_path):
    arrays = archive.read_arrays(FIXTURES / "model-2.npz")
    header = archive.unpack("model-2.npz", "model", arrays)
    arrays[f"model.{name}"][-1] += 200
    archive.write_archive(tmp_path / "edited.npz", "model", header, arrays)
    with pytest.raises(sl.SterlingError, match="damaged"):
        sl.read_model(tmp_path / "edited.npz")


@pytest.mark.parametrize("size", [10, 30_000])
def test_a_model_keeps_no_view_of_its_frame(size):
    rng = np.random.default_rng(0)
    columns = {
        "state": np.repeat(np.arange(size), 2),
        "action": np.zeros(2 * size, int),
        "next_state": rng.integers(size, size=2 * size),
        "probability": np.tile([0.25, 0.75], size),
        "reward": rng.random(2 * size),
        "wear": rng.random(2 * size),
    }
    model = sl.MDP.from_table(pd.DataFrame(columns, copy=False))
    before = model.to_frame()
    for column in columns.values():
        column[:] = 0
    assert model.to_frame().equals(before)
