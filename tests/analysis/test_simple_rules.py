"""`Solution.rules`, against `evaluate`, brute force, and the printed text read as Python."""

import enum
import itertools
import pickle
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import sterling as sl


@pytest.fixture(scope="module")
def jacks():
    solution = sl.solve("jacks-car-rental")
    return solution.model, solution.rules(max_rules=8)


def test_eight_rules_lose_under_a_hundredth_on_jacks_car_rental(jacks):
    model, simple = jacks
    optimum = sl.solve(model).start_value
    value = sl.evaluate(lambda cars: simple(cars), model).value
    assert len(simple.rules) <= 8
    assert simple.loss == pytest.approx(optimum - value, abs=1e-6)
    assert simple.relative_loss == pytest.approx(simple.loss / optimum)
    assert simple.relative_loss < 0.01
    assert list(simple.losses.values()) == sorted(simple.losses.values(), reverse=True)
    assert simple.shares.sum() == pytest.approx(1)


def test_five_rules_lose_under_a_thousandth_on_perishable_stock():
    solution = sl.solve(sl.problems.perishable(life=3))
    simple = solution.rules(max_rules=5)
    assert len(simple.rules) <= 5
    assert sl.evaluate(simple, solution.model).value < 1.001 * solution.start_value


def test_the_printed_rules_are_the_policy(jacks):
    model, simple = jacks
    lines = re.findall(r"^  (?:else )?(?:if (.*)|else): (.*?)  \(", str(simple), re.M)
    assert len(lines) == len(simple.rules)
    lowest, highest = re.search(r"from (max.*) to (min.*)\.", str(simple)).groups()
    for cars in model.states:
        names = cars._asdict()
        action = next(action for test, action in lines if eval(test or "True", names))
        assert simple(cars) == eval(f"min(max({action}, {lowest}), {highest})", names)


def test_rules_are_a_policy_for_every_verb(jacks):
    model, simple = jacks
    assert simple((20, 0)) == simple({"first": 20, "second": 0}) == 5
    assert simple((20, 0), mask=np.arange(-5, 6) < 3) == 2
    assert simple.advice(pd.DataFrame({"first": [20, 3], "second": [0, 3]})).tolist() == [5, 0]
    assert pickle.loads(pickle.dumps(simple))((20, 0)) == 5
    assert sl.solve(model, initial_policy=simple).start_value == pytest.approx(simple.optimum)
    log = sl.collect(simple, model, steps=50, seed=0).to_frame()
    assert log.action.tolist() == simple.advice(log[["first", "second"]]).tolist()
    table = sl.Policy.deterministic(
        model.states, model.actions, np.array([simple(s) + 5 for s in model.states])
    )
    on_env = [
        sl.evaluate(one, model.to_gymnasium(), 2, horizon=9, seed=0) for one in (simple, table)
    ]
    assert on_env[0].value == on_env[1].value
    with pytest.raises(sl.SterlingError, match="need a number for 'second'"):
        simple.advice(pd.DataFrame({"first": [20, 3], "second": [0, None]}))
    smaller = sl.problems.jacks_car_rental(most_moved=2)
    clipped = sl.evaluate(lambda cars: np.clip(simple(cars), -2, 2), smaller)
    assert sl.evaluate(simple, smaller).value == pytest.approx(clipped.value)


def test_without_sums_each_condition_has_one_field(jacks):
    rules = sl.solve(jacks[0]).rules(3, sums=False).rules
    assert {c.covariate for rule in rules for c in rule.conditions} <= {"first", "second"}
    assert all(rule.formula is None for rule in rules)


class Color(enum.Enum):
    RED = 1
    BLUE = 2


class Cell(NamedTuple):
    step: int
    kind: str
    is_open: bool


@dataclass(frozen=True)
class Truck:
    load: int
    color: Color


STATES = {
    "integers": range(8),
    "fractions": [i * 0.1 for i in range(8)],
    "text": ["a", "b, c", "1", "=d", 'e"', "True", "é", "-h"],
    "tuples": list(itertools.product([0, 1], [-1, 0.5, 2, 3])),
    "named": list(itertools.starmap(Cell, itertools.product([0, 1], "xy", [False, True]))),
    "objects": list(itertools.starmap(Truck, itertools.product(range(4), Color))),
    "mixed": [0, 1, "out", (0, 1), (1, 1), (2, (3, "z")), (2, (4, "z")), ()],
}
ACTIONS = [range(4), ["go", "stop", "wait", "7"], [-1, 0.25, 3, 10], [(0, 1), (1, 0), (1, 1), "no"]]


def random_model(states, actions, seed):
    """Each state lacks some of the actions, and one that is left ends the episode at times."""
    rng = np.random.default_rng(seed)
    table = {}
    for state in states:
        table[state] = {}
        for action in np.sort(rng.choice(4, rng.integers(2, 5), replace=False)):
            first, second = rng.choice(len(states), 2, replace=False)
            reward = rng.normal()
            table[state][actions[action]] = [
                (0.6, states[first], reward),
                (0.4, states[second], reward),
            ]
    start = dict.fromkeys(states, 1 / len(states))
    model = sl.MDP.from_function(lambda s, a: table[s][a], lambda s: list(table[s]), start, 0.9)
    return model, table


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*STATES, *STATES])))
def test_any_labels_give_available_actions_and_save_and_load(kind, seed, tmp_path):
    model, table = random_model(STATES[kind], ACTIONS[seed % 4], seed)
    simple = sl.solve(model).rules(max_rules=3)
    assert len(simple.rules) <= 3
    assert all(simple(state) in table[state] for state in table)
    path = tmp_path / ["a.csv", "a.xlsx", "a.parquet", "a.tsv"][seed // 2 % 4]
    simple.save(path)
    for policy in (simple, {s: simple(s) for s in table}, path, sl.load(path), simple.to_frame()):
        assert sl.evaluate(policy, model).value == pytest.approx(simple.value, abs=1e-7)
    assert sl.solve(model).rules(max_rules=16).loss < 1e-6


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "average"},
        {"horizon": 4},
        {"horizon": 3, "terminal_values": np.arange(8.0), "discount": 1},
        {"minimize": True},
        {"ambiguity": 0.3},
        {"ambiguity": 0.3, "horizon": 3},
        {"criterion": "probability", "goal": [7], "avoid": [0]},
        {"criterion": "probability", "goal": [7], "horizon": 3, "minimize": True},
    ],
    ids=str,
)
def test_the_loss_is_exact_by_every_criterion(options):
    model, _ = random_model(range(8), range(4), 5)
    solution = sl.solve(model, **options)
    for most in (2, 24):
        simple = solution.rules(most)
        value = sl.evaluate(simple, model, **options).value
        assert simple.loss == pytest.approx(abs(solution.start_value - value), abs=1e-6)
    assert simple.loss < 1e-6


@pytest.mark.parametrize("options", [{}, {"goal": [(3, 11)]}])
def test_rules_that_never_end_lose_everything(options):
    solution = sl.solve("cliff-walking", **options)
    assert solution.rules(1).loss == np.inf
    assert "may never end" in str(solution.rules(1))
    assert (len(solution.rules(9).rules), solution.rules(9).value) == (3, pytest.approx(-13))


def test_rules_find_a_threshold_and_keep_clear_of_a_dead_end():
    def outcomes(wear, action):
        if wear == 3:
            return [(1, wear, np.inf)]
        return [(1, 0, 5)] if action == "repair" else [(0.6, wear, wear), (0.4, wear + 1, wear)]

    model = sl.MDP.from_function(outcomes, ["run", "repair"], 0, 0.5, minimize=True)
    simple = sl.solve(model).rules()
    assert "if state <= 1: run" in str(simple)
    assert (len(simple.rules), simple(2), simple(3), simple(50)) == (2, "repair", None, "repair")


def test_rules_over_a_horizon_read_the_step(tmp_path):
    solution = sl.solve("forest", horizon=10)
    simple = solution.rules()
    assert simple.loss < 1e-9
    simple.save(tmp_path / "rules.csv")
    loaded = sl.load(tmp_path / "rules.csv")
    assert [loaded(1, step=step) for step in (0, 9)] == ["wait", "cut"]
    with pytest.raises(sl.SterlingError, match="Give step="):
        simple(1)


def test_rules_keep_to_actions_that_depend_on_the_step():
    def outcomes(stock, sold, step):
        return [(0.5, stock - sold + made, sold * (1 + step % 2)) for made in (0, 1)]

    def actions(stock, step):
        return range(min(stock, step + 1) + 1)

    model = sl.MDP.from_function(outcomes, actions, 3, horizon=4)
    solution = sl.solve(model)
    for most in (1, 8):
        simple = solution.rules(most)
        value = sl.evaluate(lambda stock, step, rules=simple: rules(stock, step=step), model).value
        assert (value, sl.evaluate(simple, model).value) == pytest.approx((simple.value,) * 2)
    assert simple.loss < 1e-9
    with pytest.raises(sl.SterlingError, match="Give step="):
        solution.rules(1)(3)


def test_rules_admit_to_naors_queue():
    def events(present, action):
        if action == "admit" and present < 12:
            yield 0.9, present + 1, 10
        yield 1.0, max(present - 1, 0), 0

    model = sl.MDP.from_rates(events, ["admit", "refuse"], start=0, reward_rate=lambda n, _: -n)
    simple = sl.solve(model, criterion="average").rules()
    assert re.search(r"if state <= 3: admit .*\n  else: refuse", str(simple))
    assert simple.value == pytest.approx(5.767771, abs=1e-6)


def test_the_plot_has_a_bar_for_each_number_of_rules(jacks, tmp_path):
    _, simple = jacks
    bars = simple.plot(tmp_path / "losses.svg").axes[0].patches
    assert [bar.get_height() for bar in bars] == list(simple.losses.values())


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("action", "first * 2", "not a field, nor a sum"),
        ("covariate_1", "open('x')", "not a field, nor a sum"),
        ("covariate_1", "third", "no field 'third'"),
        ("if_unavailable", "nearest of 5 to 1", "must list the actions"),
        ("if_unavailable", "first of [[", "must list the actions"),
        ("lowest", "(", "not a field"),
    ],
)
def test_an_edited_table_is_checked(jacks, column, cell, message):
    model, simple = jacks
    table = simple.to_frame().astype(object)
    table.loc[0, column] = cell
    with pytest.raises(sl.SterlingError, match=message):
        sl.evaluate(table, model)


@pytest.mark.parametrize(
    ("name", "options", "most", "message"),
    [
        ("forest", {}, 0, "max_rules"),
        ("forest", {}, 2.5, "max_rules"),
        ("forest", {}, 101, "at most 100"),
        ("forest", {"temperature": 1}, 5, "without temperature"),
        ("student-mrp", {}, 5, "no choice"),
        ("FrozenLake-v1", {"goal": [15]}, 5, "optimal value of the start is -inf"),
    ],
)
def test_refusals(name, options, most, message):
    solution = sl.solve(name, **options)
    with pytest.raises(sl.SterlingError, match=message):
        solution.rules(most)


def test_a_table_that_was_typed_by_hand(jacks):
    model, _ = jacks
    typed = {
        "covariate_1": ["first \N{EN DASH}\N{NO-BREAK SPACE}second", None],
        "test_1": ["above", None],
        "value_1": [4, None],
        "action": ["first - (second + 2)", 0],
        "if_unavailable": ["nearest of -5 to 5", None],
    }

    def rule(cars):
        return min(cars.first - cars.second - 2, 5) if cars.first - cars.second > 4 else 0

    expected = sl.evaluate(rule, model).value
    assert sl.evaluate(pd.DataFrame(typed), model).value == pytest.approx(expected)


def test_a_solution_with_hidden_states_refuses_to_give_rules():
    with pytest.raises(sl.SterlingError, match="which a POMDP hides"):
        sl.solve(sl.problems.tiger(), horizon=2).rules()


@pytest.mark.parametrize(
    ("criterion", "unreached"),
    [
        ({"discount": 0.9}, "1 of 4 states, where the rules may be poor: 0"),
        ({"criterion": "average"}, "1 of 4 states, where the rules may be poor: 0"),
        ({"discount": 1, "horizon": 2}, "2 of 4 states, where the rules may be poor: 0, 3"),
    ],
)
def test_the_summary_names_the_states_that_the_loss_says_nothing_of(criterion, unreached):
    rows = [(s, "on", min(s + 1, 3), 1, 1) for s in range(4)]
    rows += [(s, "back", 0, 1, 0) for s in range(4)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    text = str(sl.solve(sl.MDP.from_table(table, start=1), **criterion).rules(1))
    assert "measured from  state 1\n" in text
    assert f"never reached  {unreached}\n" in text
