"""Several measures in one model: giving them, choosing the objective, and keeping their names."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import sterling as sl
from sterling import SterlingError


class Amounts(NamedTuple):
    cost: float
    repairs: int


def wear(level, repair):
    """Its outcomes give their measures in each of the ways that a function can."""
    if repair:
        yield 1.0, 0, Amounts(5.0, 1)
    elif level == 0:
        yield 1.0, 1, 0
    else:
        running = {"repairs": False, "cost": level**2}
        yield 0.6, level, running
        if level == 20:
            yield 0.4, level, {"cost": 1.0, "repiars": 0.0}
        else:
            yield 0.4, level + (level != 3), {"cost": level**2 + 0.5, "repairs": 0.0}


WEAR = pd.DataFrame(
    [(0, 0, 1, 1.0, 0.0, 0.0)]
    + [(s, 1, 0, 1.0, 5.0, 1.0) for s in range(4)]
    + [(s, 0, s, 0.6, s * s, 0.0) for s in range(1, 4)]
    + [(s, 0, min(s + 1, 3), 0.4, s * s + 0.5, 0.0) for s in range(1, 4)],
    columns=["state", "action", "next_state", "probability", "cost", "repairs"],
)


def rows(frame):
    return sorted(map(tuple, frame.to_numpy(float)))


@pytest.fixture(scope="module")
def model():
    return sl.MDP.from_function(wear, [0, 1], 0, 0.9)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_function_gives_measures_by_name(compiled):
    function = sl.part(wear) if compiled else wear
    built = sl.MDP.from_function(function, [0, 1], 0, 0.9)
    assert (built.measures, built.minimize) == (("cost", "repairs"), True)
    assert list(built.to_frame()) == list(WEAR)
    assert rows(built.to_frame()) == rows(WEAR)
    with pytest.raises(SterlingError, match="'cost', 'repiars', and another outcome's are"):
        sl.MDP.from_function(function, [0, 1], [0, 19], 0.9)


def test_a_large_model_keeps_the_mean_of_each_measure():
    def outcomes(stock, order):
        for demand in range(10):
            sold = min(stock, demand)
            yield 0.1, min(stock - sold + order, 2_999), {"profit": 3 * sold - order, "sold": sold}

    large = sl.MDP.from_function(outcomes, [0, 7], None, 0.9, states=range(3_000))
    assert large.transitions.given.is_shared
    frame = large.to_frame()
    both = large.weighted(profit=0.1, sold=-2).with_measures(orders=lambda _, order: order)
    changed = both.to_frame()
    expected = 0.1 * frame["maximize profit"] - 2 * frame["sold"]
    assert np.allclose(changed["maximize 0.1 profit - 2 sold"], expected, rtol=0, atol=1e-12)
    assert changed["profit"].equals(frame["maximize profit"])
    assert (changed["orders"] == frame["action"]).all()


def test_a_dict_may_be_changed_and_yielded_again():
    def outcomes(state, action):
        amounts = {"gain": 1, "loss": 0}
        yield 0.5, 0, amounts
        amounts["loss"] = 4
        yield 0.5, 0, amounts

    assert sl.MDP.from_function(outcomes, [0], 0).to_frame()["loss"].tolist() == [0, 4]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"cost": 1}, "Its measures are 'cost', and another"),
        ({"cost": 1, "time": 2, "fuel": 3}, "'fuel', and another"),
        (3, "Give those here too"),
        ({}, "has no measures"),
        ({"cost": 1, "time": "soon"}, "'time' must be one number"),
        ({"cost": 1, "time": None}, "'time' .* must be"),
        ({"cost": 1, "time": np.inf}, "'time' of state 0, action 0 is inf"),
        ((1, 2), "a dict or a NamedTuple"),
    ],
)
def test_outcomes_that_disagree_are_refused(second, message):
    outcomes = [(0.5, 0, {"cost": 1, "time": 2}), (0.5, 0, second)]
    with pytest.raises(SterlingError, match=message):
        sl.MDP.from_function(lambda state, action: outcomes, [0], 0)


def test_the_direction_of_a_new_objective(model):
    health = model.with_measures(life_years=1)
    for changed, objective, minimize in [
        (health.replace(reward="life_years"), "life_years", False),
        (health.replace(reward="life_years").replace(reward="cost"), "cost", True),
        (health.replace(reward="repairs"), "repairs", True),
        (health.replace(reward="repairs", minimize=False), "repairs", False),
        (health.replace(minimize=False), "cost", False),
        (health.weighted(cost=-1, life_years=2), "2 life_years - cost", False),
    ]:
        assert (changed.measures[0], changed.minimize) == (objective, minimize)
        assert set(changed.measures) == {objective, *health.measures}
        words = f"{'minimize' if minimize else 'maximize'} {objective}"
        for summary in (changed, sl.solve(changed), sl.evaluate("random", changed)):
            assert words in repr(summary)
    assert "minimize=False would maximize 'repairs'" in repr(model.replace(reward="repairs"))
    assert model.replace(reward=1, minimize=False).measures == ("reward", "cost", "repairs")
    with pytest.raises(SterlingError, match="'cost', is the objective, but minimize=False"):
        sl.MDP.from_function(wear, [0, 1], 0, minimize=False)


def test_a_weighted_objective_is_that_of_the_weighted_table(model):
    table = WEAR.assign(cost=WEAR.cost + 30 * WEAR.repairs)
    expected = sl.solve(sl.MDP.from_table(table, 0.9), tolerance=1e-10).values
    weighted = model.weighted({"cost": 1}, repairs=30, minimize=True)
    assert sl.solve(weighted).values == pytest.approx(expected)
    assert sl.solve(model.weighted(cost=-1, repairs=-30)).values == pytest.approx(-expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.weighted(repair=1), "Did you mean 'repairs'"),
        (lambda m: m.weighted(), "at least one"),
        (lambda m: m.weighted(cost=np.nan), "weight of 'cost'"),
        (lambda m: m.weighted({"cost": 1}, cost=2), "two weights"),
        (lambda m: m.replace(reward="costs"), "Did you mean 'cost'"),
        (lambda m: m.with_measures(cost=1), "already"),
        (lambda m: m.with_measures({3: 1}), "must be text"),
        (lambda m: m.with_measures(age=[1, 2]), "age has shape"),
        (lambda m: m.with_measures(age=lambda level: np.inf), "'age' .* finite"),
    ],
)
def test_bad_changes_are_refused(model, change, message):
    with pytest.raises(SterlingError, match=message):
        change(model)


def test_measures_are_attached_in_any_form(model):
    frame = model.with_measures(
        {"by state": [0, 1, 2, 3]},
        by_pair=np.arange(8).reshape(4, 2),
        moves=lambda level, repair, then: then - level,
        worst={3: 7},
    ).to_frame()
    assert (frame["by state"] == frame.state).all()
    assert (frame.by_pair == 2 * frame.state + frame.action).all()
    assert (frame.moves == frame.next_state - frame.state).all()
    assert (frame.worst == 7 * (frame.state == 3)).all()

    walk = sl.MRP([[0.5, 0.5], [0, 1]], [-1, 0], discount=1)
    assert sl.solve(walk.with_measures(steps=1)).measures["steps"] == pytest.approx(2)
    with pytest.raises(SterlingError, match="terminal state 1, where nothing accrues"):
        walk.with_measures(ends={1: 1})


@pytest.mark.parametrize("name", ["model.npz", "model.csv", "model.xlsx"])
def test_names_and_direction_survive_a_file(model, tmp_path, name):
    for one in (model.weighted(cost=-1, repairs=-2), model.replace(reward="repairs")):
        one.save(tmp_path / name)
        again = sl.read_model(tmp_path / name)
        assert (again.measures, again.minimize) == (one.measures, one.minimize)
        assert rows(again.to_frame()) == rows(one.to_frame())


def test_a_table_names_its_objective():
    table = WEAR.rename(columns={"repairs": "Maximise visits"})
    assert sl.MDP.from_table(table).measures == ("visits", "cost")
    assert sl.MDP.from_table(WEAR, columns={"reward": "repairs"}).measures == ("repairs", "cost")
    with pytest.raises(SterlingError, match="several objectives"):
        sl.MDP.from_table(table.rename(columns={"cost": "minimize cost"}))


def test_names_survive_a_policy_and_a_restriction(model):
    weighted = model.weighted(cost=-1, repairs=-2)
    assert weighted.under("random").measures == weighted.measures
    assert weighted.restrict({3: [1]}).measures == weighted.measures


def test_a_measure_accrues_where_the_objective_has_stopped():
    def outcomes(state, action):
        if state == "sick":
            yield 1, "cured", {"cost": 10, "qaly": 0.5}
        else:
            yield 1, "cured", {"cost": 0, "qaly": 1 if action == "walk" else 0.8}

    cure = sl.MDP.from_function(outcomes, ["rest", "walk"], "sick", 0.9)
    assert sl.evaluate(lambda _: "walk", cure).measures == pytest.approx({"cost": 10, "qaly": 9.5})
    assert sl.solve(cure.replace(reward="qaly")).start_value == pytest.approx(9.5)
    assert sl.solve(cure, discount=1).measures == pytest.approx({"cost": 10, "qaly": np.inf})
    assert sl.evaluate(lambda _: "rest", cure).trace(3)["qaly"][3] == pytest.approx(1.868)


def test_a_reward_that_is_paid_once_stays_so_as_a_measure():
    walk = sl.MRP([[0.5, 0.5], [0, 1]], [-1, 10], discount=1, terminal=[1])
    estimate = sl.evaluate("random", walk, reward=[0, 3])
    assert estimate.measures == pytest.approx({"measure": 3, "reward": 8})


def test_a_simulator_reports_each_measure_of_the_same_episodes():
    def outcomes(level, repair):
        for then in (0, 1):
            yield 0.5, then, {"cost": 2 * then + 3 * repair, "worn": then, "repairs": repair}

    simulator = sl.Simulator.from_function(outcomes, [0, 1], 0, states=range(2))
    assert simulator.minimize
    estimate = sl.evaluate(lambda level: level, simulator, episodes=100, horizon=10, seed=0)
    cost, worn, repairs = estimate.measures.values()
    assert cost == pytest.approx(2 * worn + 3 * repairs)
    assert worn.low < 5 < worn.high
    assert "'repairs'" in repr(estimate)


@pytest.mark.parametrize("name", ["total_cost", "Holding costs", "totalCost", "losses", "downtime"])
@pytest.mark.parametrize("build", [sl.MDP.from_function, sl.MDP.from_rates])
def test_a_first_measure_that_sounds_like_a_cost_is_not_maximized_unasked(name, build):
    def outcomes(state, action):
        yield 1, state, {name: action}

    with pytest.raises(SterlingError, match="Give minimize=True"):
        build(outcomes, [1, 2], 0)
    for minimize, best in [(True, 1), (False, 2)]:
        solution = sl.solve(build(outcomes, [1, 2], 0, minimize=minimize), criterion="average")
        assert solution.start_value == pytest.approx(best)


def test_only_a_whole_word_sounds_like_a_cost():
    model = sl.MDP.from_function(lambda state, _: [(1, state, {"costumes": 1})], ["sew"], 0)
    assert not model.minimize


@pytest.mark.parametrize(
    ("weights", "best"),
    [({"cost": 1, "repairs": 10}, 2), ({"cost": -1, "repairs": -10}, -2), ({"repairs": 1}, 1)],
)
def test_a_weighted_sum_of_costs_is_minimized(weights, best):
    amounts = {"cheap": Amounts(1, 1), "sturdy": Amounts(2, 0)}
    model = sl.MDP.from_function(lambda _, kind: [(1, 0, amounts[kind])], list(amounts), 0, 0)
    assert sl.solve(model.weighted(weights)).start_value == pytest.approx(best)
