"""Building, saving and refusing models with rates, durations or steps."""

import functools
import json
import math
import sys

import numpy as np
import pytest

import sterling as sl
from sterling.cli.main import main


def machine():
    def events(state, action):
        if state == "up":
            yield 0.1, "down", {"cost": 0, "failures": 1}
        elif action == "repair":
            yield 2, "up", {"cost": 5, "failures": 0}

    def per_time(state, _):
        return {"downtime": state == "down", "cost": 3 * (state == "down")}

    return sl.MDP.from_rates(events, ["wait", "repair"], "up", per_time, 0.9)


def truck():
    def trips(place, ride):
        yield 1, place, {"fare": 100 + 200 * ride, "days": 1 + 3 * ride}

    return sl.MDP.from_function(trips, [0, 1], "depot", 0.9).replace(duration="days")


def shop():
    def season(stock, price, week):
        buys = (0.9 - 0.1 * week) * {10: 0.5, 6: 1}[price]
        yield buys, stock - 1, {"revenue": price, "sold": 1}
        yield 1 - buys, stock, 0

    return sl.MDP.from_function(season, [10, 6], 2, 0.9, horizon=6, terminal=[0])


KINDS = machine, truck, shop


def test_measures_of_events_and_of_time():
    measures = sl.solve(machine(), criterion="average").measures
    cycle = 10 + 0.5
    expected = {"cost": 6.5 / cycle, "failures": 1 / cycle, "downtime": 0.5 / cycle, "time": 1}
    assert dict(measures) == pytest.approx(expected)
    interest = -math.log(0.9)
    never_repaired = sl.evaluate(lambda _: "wait", machine())
    assert never_repaired.values == pytest.approx(
        3 / interest * np.array([0.1 / (0.1 + interest), 1])
    )


def test_time_until_the_end():
    stages = sl.MDP.from_rates(lambda s, _: [(2, s + 1, 0)] if s < 3 else [], ["go"], 0)
    assert sl.solve(stages.replace(reward="time"), discount=1).start_value == pytest.approx(1.5)


def test_a_tiny_gain_keeps_its_digits():
    def events(state, _):
        yield (1e-9, 1, 1) if state == 0 else (3e-9, 0, 0)

    solution = sl.solve(sl.MDP.from_rates(events, ["go"], 0), criterion="average")
    assert solution.start_value == pytest.approx(0.75e-9, rel=1e-6, abs=0)


@pytest.mark.parametrize("ending", ["npz", "csv", "parquet"])
@pytest.mark.parametrize("build", [*KINDS, lambda: truck().replace(reward="days")])
def test_saving(build, ending, tmp_path):
    model = build()
    model.save(path := tmp_path / f"model.{ending}")
    read = sl.read_model(path, 0.9, start=model.states[model.start.argmax()])
    assert (read.horizon, read.clock) == (model.horizon, model.clock)
    assert dict(sl.solve(read).measures) == pytest.approx(dict(sl.solve(model).measures))


def test_a_table_of_rates():
    table = {"state": [0, 1], "action": "go", "next_state": [1, 0], "per hour": [0.1, 2]}
    model = sl.MDP.from_table(table | {"cost_rate": [0, 21]}, columns={"rate": "per hour"})
    assert model.minimize
    assert sl.solve(model, criterion="average").start_value == pytest.approx(1)


ILLNESS = {"state": ["well", "sick"], "next_state": ["sick", "dead"], "rate": [0.1, 0.5]}
ILLNESS |= {"action": "wait", "cost_rate": [10, 2_000], "qaly_rate": [1, 0.5]}


@pytest.mark.parametrize(
    ("columns", "qaly"),
    [({}, 11), ({"qaly": [-0.25, 0]}, 10.75), ({"maximize qaly": [-0.25, 0]}, 10.75)],
)
def test_each_measure_of_a_table_may_be_paid_per_unit_of_time(columns, qaly):
    model = sl.MDP.from_table(ILLNESS | {"cost": [0, 100]} | columns, start="well")
    expected = {"cost": 10 * 10 + 2 * 2_000 + 100, "qaly": qaly, "time": 12}
    assert dict(sl.solve(model, discount=1).measures) == pytest.approx(expected)


def test_a_measure_that_would_be_read_as_paid_per_time_is_not_saved_as_a_table(tmp_path):
    model = sl.MDP.from_rates(lambda s, _: [(1, 1 - s, {"cost": 1, "hit_rate": s})], ["go"], 0)
    with pytest.raises(sl.SterlingError, match="'hit_rate'"):
        model.save(tmp_path / "model.csv")


ROWS = {"state": list("aaba"), "action": "x", "next_state": list("baaa"), "probability": 1}
ROWS["reward"] = [1, 2, 4, 8]


def test_a_table_of_steps():
    model = sl.MDP.from_table(ROWS | {"step": [2030, 2031, 2031, 2032]})
    assert (model.horizon, sl.solve(model).start_value) == (3, 1 + 4 + 8)


def test_columns_that_are_only_measures():
    rows = {"state": [0, 1], "action": 0, "next_state": [1, 0], "probability": 1, "reward": 1}
    model = sl.MDP.from_table(rows | {"step": [1, 2], "rate": 3, "duration": 4})
    assert model.measures == ("reward", "step", "rate", "duration")
    assert (model.horizon, model.duration) == (None, None)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sterling", *arguments, "--json"])
        with pytest.raises(SystemExit, match="0"):
            main()
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    truck().replace(duration=None).save("truck.csv")
    machine().save("machine.csv")
    shop().save("shop.csv")
    daily = run("solve", "truck.csv", "--duration", "days", "--criterion", "average")
    assert daily["start_value"] == pytest.approx(100)
    mixed = run("evaluate", "random", "machine.csv", "--discount", "0.9", "--start", "up")
    assert mixed["value"] == pytest.approx(sl.evaluate("random", machine()).value)
    best = run("solve", "shop.csv", "--discount", "0.9", "--out", "policy.csv")
    followed = run("evaluate", "policy.csv", "shop.csv", "--discount", "0.9")
    assert best["start_value"] == pytest.approx(sl.solve(shop()).start_value)
    assert followed["value"] == pytest.approx(best["start_value"])


def test_a_step_model_agrees_with_its_unrolled_form():
    model, unrolled = shop(), shop().unrolled()
    for options in {}, {"temperature": 2}, {"ambiguity": 0.2}:
        expected = sl.solve(unrolled, **options)
        assert sl.solve(model, **options).start_value == pytest.approx(expected.start_value)
    solution = sl.solve(model)
    assert dict(solution.measures) == pytest.approx(dict(sl.solve(unrolled).measures))
    last = solution.trace().iloc[-1]
    assert last["revenue"] == pytest.approx(solution.start_value)
    assert 2 * last[0] + last[1] == pytest.approx(
        sl.evaluate(solution.policy, model, discount=1).measures["sold"]
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_random_step_model_has_the_value_of_its_recursion(seed):
    """It has impossible outcomes, unavailable actions, and both kinds of ending."""
    rng = np.random.default_rng(seed)
    states = ["dead", 7, 3, (1, 2), "ill"]

    @functools.cache
    def outcomes(state, action, step, /):
        if action == "risky" and rng.random() < 0.2:
            return [(1, "nowhere", -math.inf)]
        chances = rng.multinomial(4, [1 / 3] * 3) / 4
        return [
            (p, states[rng.integers(5)], {"qaly": rng.normal(), "visits": 1}, rng.random() < 0.1)
            for p in chances
        ]

    def worth(state, action, step):
        rows = outcomes(state, action, step)
        if len(rows) == 1:
            return -math.inf
        return sum(
            p * (amounts["qaly"] + (0 if ends else value(after, step + 1)))
            for p, after, amounts, ends in rows
        )

    @functools.cache
    def value(state, step):
        if state == "dead" or step == 5:
            return 0
        return max(worth(state, action, step) for action in ("safe", "risky"))

    model = sl.MDP.from_function(outcomes, ["safe", "risky"], 7, terminal="dead", horizon=5)
    assert sl.solve(model).start_value == pytest.approx(value(7, 0))


def test_steps_whose_rows_are_shared(tmp_path):
    def outcomes(stock, order, step):
        return [(0.02, max(min(stock + order, 509) - d, 0), d * step - order) for d in range(50)]

    model = sl.MDP.from_function(outcomes, [0, 30], None, states=range(510), horizon=2)
    model.save(tmp_path / "model.npz")
    for same in model, sl.read_model(tmp_path / "model.npz"), model.unrolled():
        assert sl.solve(same).start_value == pytest.approx(24.5)


@pytest.mark.parametrize("build", KINDS)
@pytest.mark.parametrize(
    "use",
    [
        lambda model: sl.train(sl.QLearning(), model, steps=10),
        lambda model: sl.search(sl.MCTS(), model),
        lambda model: sl.collect("random", model, episodes=1),
        lambda model: sl.sweeps(model),
        lambda model: sl.policy_gradient(model),
        lambda model: model.to_gymnasium(),
        lambda model: model.under("random").chain,
        lambda model: model.save("never written.mdp"),
    ],
)
def test_what_would_ignore_time_is_refused(build, use):
    with pytest.raises(sl.SterlingError, match=r"depends on the step|for one unit of time"):
        use(build())


def by_step(outcomes, horizon=3):
    return sl.MDP.from_function(outcomes, ["go"], 0, horizon=horizon)


def of_rates(events, reward_rate=None):
    return sl.MDP.from_rates(lambda *_: events, ["go"], 0, reward_rate)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: by_step(lambda s, a, t: [(1, s, t)], None), "give horizon="),
        (lambda: by_step(lambda s, a, t: [(1, s, t)], 10**12), "memory"),
        (lambda: by_step(lambda s, a, t: [(1 - t / 10, s, 0)]), "At step 1, .* sum to 0.9"),
        (lambda: by_step(lambda s, a, t: [(1, s, {"a": 1} if t else 1)]), "same measures"),
        (lambda: sl.solve(shop(), horizon=7), "dynamics for 6 steps"),
        (lambda: sl.solve(shop(), criterion="average"), "no long-run average"),
        (lambda: sl.solve(shop(), "policy_iteration"), "backward induction"),
        (lambda: shop().replace(start=1), "no actions at step 0"),
        (lambda: sl.MDP.from_table(ROWS | {"step": [0, 1, 1, 3]}), "no rows for step 2"),
        (lambda: sl.MDP.from_table(ROWS | {"step": [0, 1, 1, 2.5]}), "row 3: .* whole number"),
        (lambda: sl.MDP.from_table(ROWS | {"step": [0, 1, 2, 2]}), "none at the next"),
        (lambda: of_rates([(-1, 0, 0)]), "diagonal of a generator"),
        (lambda: of_rates([(math.nan, 0, 0)]), "is nan"),
        (lambda: of_rates([(1, 0)]), r"events\(0, 'go'\) .* \(rate, next_state, reward\)"),
        (lambda: of_rates([(1, 0, {"time": 1})]), "its own measure 'time'"),
        (lambda: of_rates([(1, 0, 2)], lambda *_: {"cost": 1}), "dict in both"),
        (lambda: of_rates([], lambda *_: None), r"reward_rate\(0, 'go'\) gave None"),
        (lambda: sl.solve(machine(), horizon=3), "events and not time"),
        (lambda: sl.solve(machine(), discount=0), "above 0"),
        (lambda: sl.solve(truck(), ambiguity=0.1), "one unit of time"),
        (lambda: machine().with_measures(more=1), "per event or per unit of time"),
        (lambda: machine().replace(duration="downtime"), "its own times"),
        (lambda: truck().with_measures(late=-1).replace(duration="late"), "must be 0, or"),
        (lambda: sl.solve(truck().with_measures(no=0).replace(duration="no")), "takes no time"),
        (
            lambda: sl.solve(
                truck().with_measures(no=0).replace(duration="no"), criterion="average"
            ),
            "no average per unit of time",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sl.SterlingError, match=message):
        call()


def aging():
    """The states are numbers, so that a next state could pass for the step."""

    def outcomes(level, action, step):
        yield 0.5, level, action
        yield 0.5, 9, action

    return sl.MDP.from_function(outcomes, [0, 1], 7, horizon=3, terminal=[9])


@pytest.mark.parametrize(
    "amount",
    [
        lambda level, step: step * (level != 9),
        lambda level, action, step: step,
        lambda level, action, after, step: step,
    ],
)
def test_new_amounts_may_depend_on_the_step(amount):
    model, expected = aging(), pytest.approx(0 + 1 * 0.5 + 2 * 0.25)
    assert sl.evaluate("random", model.with_measures(age=amount)).measures["age"] == expected
    assert sl.evaluate("random", model.with_measures({"age": amount})).measures["age"] == expected
    assert sl.evaluate("random", model.replace(reward=amount)).value == expected
    assert sl.evaluate("random", model, reward=amount).value == expected


def test_a_restriction_may_depend_on_the_step():
    model = aging().restrict(lambda level, step: [0] if step == 0 else [0, 1])
    assert sl.solve(model).start_value == pytest.approx(0.5 + 0.25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: truck().with_measures(age=lambda s, a, step: step), "the same at every step"),
        (lambda: aging().with_measures(age=lambda step, s: step), "state first and step last"),
        (lambda: sl.evaluate(lambda level, year: 0, aging()), "step and mask by those names"),
        (lambda: aging().replace(discount={"reward": 0.9}), "give this dict to evaluate"),
        (lambda: sl.solve(aging()).trace(by={7: "alive"}), "give groups.get"),
        (lambda: sl.solve(aging()).trace(10**30), "steps must be less than"),
    ],
)
def test_a_misplaced_argument_is_explained(call, message):
    with pytest.raises(sl.SterlingError, match=message):
        call()


def test_a_column_that_may_count_the_steps_is_pointed_out(tmp_path):
    path = tmp_path / "ages.csv"
    path.write_text("age,state,action,next_state,probability,cost\n60,a,x,a,1,2\n61,a,x,a,1,3\n")
    with pytest.raises(sl.SterlingError, match="--column step=age"):
        sl.read_model(path)
    assert sl.solve(sl.read_model(path, columns={"step": "age"})).start_value == pytest.approx(5)
