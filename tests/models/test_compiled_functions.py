"""Models from a compiled function, and from a box of states."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
import pytest

import sterling as sl
from sterling.models import exploring, from_function

DEMAND = np.array([0.25, 0.0, 0.5, 0.25])


class Shelf(NamedTuple):
    on_order: int
    stock: int


def plain_shelf(shelf, order):
    if order + shelf.on_order > 4:
        yield 1.0, Shelf(99, 99), np.inf
        return
    for demand in range(len(DEMAND)):
        left = max(shelf.stock - demand, -2)
        after = Shelf(order, min(left + shelf.on_order, 5))
        if left == -2:
            yield DEMAND[demand], after, 9, demand == 3
        else:
            yield DEMAND[demand], after, abs(left) + 0.1 * order


def copy_of(function):
    return type(function)(function.__code__, function.__globals__, None, None, function.__closure__)


shelf = sl.part(copy_of(plain_shelf))
BOX = Shelf(range(4), range(-2, 6))


def assert_same(one, other):
    assert one.states == other.states
    assert one.actions == other.actions
    assert np.array_equal(one.terminal, other.terminal)
    assert np.array_equal(one.start, other.start)
    pd.testing.assert_frame_equal(
        one.to_frame(), other.to_frame(), check_exact=True, check_dtype=False
    )


@pytest.mark.parametrize("actions", [[3, 0, 2, 1], lambda state: range(4 - state.on_order)])
@pytest.mark.parametrize("terminal", [None, [Shelf(0, 5)], lambda state: state.stock == 5])
def test_compiling_changes_nothing(actions, terminal):
    arguments = {"discount": 0.9, "minimize": True, "terminal": terminal, "states": BOX}
    compiled = sl.MDP.from_function(shelf, actions, Shelf(0, 0), **arguments)
    assert_same(compiled, sl.MDP.from_function(plain_shelf, actions, Shelf(0, 0), **arguments))
    assert compiled.states[1] == Shelf(0, -1)
    assert compiled.states[1].stock == -1


def test_many_batches_give_the_model_that_one_gives(monkeypatch):
    whole = sl.MDP.from_function(shelf, range(4), None, 0.9, states=BOX, minimize=True)
    monkeypatch.setattr(from_function, "_BATCH_OUTCOMES", 12)
    batched = sl.MDP.from_function(shelf, range(4), None, 0.9, states=BOX, minimize=True)
    assert batched.transitions.given.is_shared
    assert_same(batched, whole)


def plain_walk(place, step):
    """It changes the array that it is given, and yields it twice."""
    for _ in range(2):
        place[step[0]] = min(place[step[0]] + step[1], 60 - place[1 - step[0]])
        yield 0.5, place, -1.0


walk = sl.part(copy_of(plain_walk))
STEPS = [(0, 1), (1, 3), (0, 7)]


@pytest.mark.parametrize("terminal", [None, lambda place: place.sum() == 60])
def test_a_search_finds_states_in_the_order_that_python_does(terminal, monkeypatch):
    monkeypatch.setattr(exploring, "_FIRST_ROOM", 4)
    monkeypatch.setattr(exploring, "_STATES_PER_TASK", 8)
    start = np.zeros(2, int)
    compiled = sl.MDP.from_function(walk, STEPS, start, 0.9, terminal=terminal)
    assert_same(compiled, sl.MDP.from_function(plain_walk, STEPS, start, 0.9, terminal=terminal))
    assert isinstance(compiled.states.decode(1), np.ndarray)


def test_many_reached_states_are_sorted_and_saved(monkeypatch, tmp_path):
    start = np.zeros(2, int)
    found = sl.solve(sl.MDP.from_function(walk, STEPS, start, 0.9))
    monkeypatch.setattr(from_function, "_MOST_UNSORTED", 10)
    model = sl.MDP.from_function(walk, STEPS, start, 0.9)
    assert list(model.states) == sorted(found.model.states)
    model.save(tmp_path / "walk.npz")
    read = sl.read_model(tmp_path / "walk.npz")
    assert_same(read, model)
    assert sl.solve(read).value((7, 3)) == pytest.approx(found.value((7, 3)), abs=2e-6)
    assert sl.evaluate(found.policy, read).value == pytest.approx(found.start_value, abs=2e-6)
    assert (0, 1) not in read.states


def test_a_search_without_end_is_stopped():
    with pytest.raises(sl.SterlingError, match="More than 50 states"):
        sl.MDP.from_function(walk, STEPS, np.zeros(2, int), max_states=50)


FAULT = np.zeros(1, int)
PRICES = np.ones(3)


@sl.part
def faulty(level, action):
    fault = FAULT[0] if level == 30 and action == "sell" else 0
    price = PRICES[3 * (fault == 1)]  # index
    yield 0.5, level, price
    yield 0.5 - 0.6 * (fault == 2) - 0.1 * (fault == 3), level + (fault == 4), price  # second
    if fault == 5:
        yield 0.0, -1, np.nan
        yield 1e-9, level, np.nan  # last


@pytest.mark.parametrize(
    ("fault", "marker", "cause"),
    [
        (1, "# index", "IndexError"),
        (2, "# second", "is -0.1"),
        (3, "yield 0.5, level, price", "sum to 0.9"),
        (4, "# second", r"leads to 31, which is outside states=, where it must be in range"),
        (5, "# last", "is nan|pays nan"),
    ],
)
@pytest.mark.parametrize("kind", ["model", "simulator"])
def test_an_error_names_the_state_the_action_and_the_line(fault, marker, cause, kind):
    with open(__file__) as file:
        line = next(i for i, text in enumerate(file, 1) if marker in text)
    FAULT[0] = fault
    arguments = faulty, ["keep", "sell"], 30, 0.9

    def use():
        if kind == "model":
            sl.MDP.from_function(*arguments, states=range(0, 50, 10))
        else:
            simulator = sl.Simulator.from_function(*arguments, states=range(0, 50, 10))
            sl.evaluate("random", simulator, episodes=5, seed=0)

    with pytest.raises(sl.SterlingError, match=cause) as raised:
        use()
    assert re.search(rf"line {line}\b.*state 30, action 'sell'", str(raised.value), re.DOTALL)


def test_a_fraction_in_a_state_is_refused_at_its_line():
    @sl.part
    def halving(level, action):
        yield 1.0, level / 2, 0.0

    with pytest.raises(sl.SterlingError, match=r"(?s)level / 2.*must be an integer"):
        sl.MDP.from_function(halving, [0], 8)


def test_yielded_arrays_are_freed():
    @sl.part
    def copying(state, action):
        for i in range(50):
            after = np.zeros(2_000, np.int64)[:1]
            after[0] = i
            yield 0.02, after, 1.0

    sl.MDP.from_function(copying, [0], np.zeros(1, int), states=[range(50)])
    before = psutil.Process().memory_info().rss
    sl.MDP.from_function(copying, [0], np.zeros(1, int), states=[range(900)])
    assert psutil.Process().memory_info().rss - before < 300e6  # They hold 720 MB in all.


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": (4, 8)}, "a range for each integer"),
        ({"states": (range(4), range(0))}, "must not be empty"),
        ({"states": (range(4), range(1, 6))}, "start state .* where stock must be in range"),
        ({"states": (range(4),)}, "is not made of 1 integers"),
        ({"states": Shelf(range(4), range(-1, 6))}, r"leads to .*stock=-2.* is outside"),
        ({"states": BOX, "max_states": 10}, "has 32 states, and max_states is 10"),
        ({"states": (range(10**6), range(10**6))}, "Simulator.from_function"),
        ({"start": None}, "start must be"),
    ],
)
def test_a_wrong_box_is_refused(changes, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.MDP.from_function(
            plain_shelf, range(4), **{"start": Shelf(0, 0)} | changes, minimize=True
        )


def test_rounded_rewards_are_shared_and_expectations_are_not_rounded(monkeypatch):
    @sl.part
    def holding(stock, order):
        for demand in range(8):
            left = max(stock - demand, 0)
            yield 0.125, left, 0.1 * left

    exact = sl.MDP.from_function(holding, [0], 0, 0.9, states=range(2_000))
    monkeypatch.setattr(from_function, "_BATCH_OUTCOMES", 800)
    monkeypatch.setattr(from_function, "_ROUNDED_FROM", 0)
    rounded = sl.MDP.from_function(holding, [0], 0, 0.9, states=range(2_000))
    assert len(rounded.transitions.rewards.excess) < 1_000
    assert np.array_equal(rounded.transitions.reward, exact.transitions.reward)
    assert np.allclose(rounded.to_frame()["reward"], exact.to_frame()["reward"], 1e-12, 0)


def orders(state):
    return range(min(4, 5 - state.on_order))


@pytest.mark.parametrize("outcomes", [shelf, plain_shelf])
def test_a_simulator_earns_what_its_model_says(outcomes):
    arguments = {"discount": 0.8, "states": BOX, "minimize": True, "terminal": [Shelf(0, 5)]}
    start = {Shelf(0, 0): 0.25, Shelf(2, 3): 0.75}
    model = sl.MDP.from_function(outcomes, orders, start, **arguments)
    simulator = sl.Simulator.from_function(outcomes, orders, start, **arguments)
    episodes = 20_000 if outcomes is shelf else 300
    simulated = sl.evaluate("random", simulator, episodes=episodes, seed=0)
    assert abs(simulated.value - sl.evaluate("random", model).value) < 2 * simulated.interval.margin


def test_a_learner_of_the_simulator_is_scored_on_the_model():
    arguments = {"discount": 0.8, "states": BOX, "minimize": True, "terminal": [Shelf(0, 5)]}
    model = sl.MDP.from_function(shelf, orders, None, **arguments)
    simulator = sl.Simulator.from_function(shelf, orders, None, **arguments, max_episode_steps=20)
    learner = sl.train(sl.QLearning(), simulator, steps=300_000, seed=0)
    assert sl.evaluate(learner.policy, model).value < 1.03 * sl.solve(model).start_value


def test_a_rule_is_given_the_users_states_when_there_are_too_many_to_number():
    box = Shelf(range(10**6), range(-2, 10**6))
    simulator = sl.Simulator.from_function(plain_shelf, range(3), Shelf(0, 5), 0.5, states=box)
    model = sl.MDP.from_function(plain_shelf, range(3), Shelf(0, 5), 0.5)

    def rule(state):
        return 2 * (state.stock < 3)

    simulated = sl.evaluate(rule, simulator, episodes=200, seed=0)
    assert abs(simulated.value - sl.evaluate(rule, model).value) < 2 * simulated.interval.margin


def test_a_search_of_the_simulator_finds_the_models_action():
    def outcomes(wear, repair):
        yield 0.9, 0 if repair else min(wear + 1, 5), 3 * repair + wear
        yield 0.1, wear, 3 * repair + wear

    arguments = {"states": range(6), "minimize": True}
    best = sl.solve(sl.MDP.from_function(outcomes, [0, 1], 0, 0.7, **arguments)).policy
    simulator = sl.Simulator.from_function(outcomes, [0, 1], 0, 0.7, **arguments)
    planner = sl.MCTS(simulations=500, depth=8)
    assert [sl.search(planner, simulator, wear, seed=0).action for wear in (0, 5)] == [0, 1]
    assert [best(0), best(5)] == [0, 1]


def test_rounding_the_rewards_of_outcomes_changes_no_value(monkeypatch):
    monkeypatch.setattr(from_function, "_ROUNDED_FROM", 0)

    @sl.part
    def outcomes(state, action):
        yield 1 - 1e-9, (state + 1) % 10, 0.0123 + 0.01 * action
        yield 1e-9, 0, 1e9 if action else 1 / 3

    model = sl.MDP.from_function(outcomes, [0, 1], 0, 0.9, states=range(60_000))
    steps = [(1 - 1e-9) * 0.0123 + 1e-9 / 3, (1 - 1e-9) * 0.0223 + 1]
    for policy, step in [
        (lambda _: 0, steps[0]),
        (lambda _: 1, steps[1]),
        ("random", sum(steps) / 2),
    ]:
        assert sl.evaluate(policy, model).value == pytest.approx(10 * step, rel=1e-14, abs=0)
    assert model.to_frame()["reward"][:4].tolist() == pytest.approx(
        [0.0123, 1 / 3, 0.0223, 1e9], rel=1e-10
    )


@sl.part
def decaying(age, _):
    yield 1.0, (age + 1) % 3, 2**-age


@pytest.mark.parametrize("kind", [sl.MDP, sl.Simulator])
def test_a_function_that_compiling_would_change_is_refused(kind):
    with pytest.raises(sl.SterlingError, match=r"mean reward of 0 when it is compiled, and 0\.2?5"):
        kind.from_function(decaying, [0], 0)


def test_a_simulator_with_no_box_finds_later_actions_and_takes_a_models_policy():
    def outcomes(wear, action):
        yield 1.0, 0 if action == "repair" else wear + 1, wear + 2 * (action == "repair")

    def actions(wear):
        return ["run"] * (wear < 4) + ["repair"] * (wear > 0)

    best = sl.solve(sl.MDP.from_function(outcomes, actions, 0, 0.5, minimize=True))
    simulator = sl.Simulator.from_function(outcomes, actions, 0, 0.5, minimize=True)
    assert list(simulator.action_space) == ["run", "repair"]
    found = sl.evaluate(best.policy, simulator, episodes=1)
    assert found.value == pytest.approx(best.start_value, abs=1e-4)
