"""Sensitivity analysis, against closed forms and against solving each draw on its own."""

from concurrent.futures import ThreadPoolExecutor

import loky
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import sterling as sl

BETS = {"safe": ["safe"], "bold": ["bold"]}


def bet(chance, prize=10.0, sign=1, discount=0.9):
    """Safe is worth 30, and bold is worth 10 · chance · prize."""
    outcomes = {"safe": [(1, 0, 3 * sign)], "bold": [(chance, 0, prize * sign), (1 - chance, 0, 0)]}
    return sl.MDP.from_function(
        lambda _, action: outcomes[action], list(outcomes), 0, discount, minimize=sign < 0
    )


def wear(p=0.3, price=10.0, size=8):
    def outcomes(level, action):
        if action == "repair":
            yield 1, 0, {"cost": price, "repairs": 1}
        else:
            yield 1 - p, level, {"cost": level, "repairs": 0}
            yield p, min(level + 1, size - 1), {"cost": level, "repairs": 0}

    return sl.MDP.from_function(outcomes, ["run", "repair"], 0, 0.9)


def threshold(level):
    return lambda state: "repair" if state >= level else "run"


RULES = {"early": threshold(2), "late": threshold(4)}


def models_of(result, build):
    return [build(**row) for row in result.parameters.to_dict("records")]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bet_has_its_closed_form_as_rewards_and_as_costs(sign):
    result = sl.sensitivity(bet, {"chance": (0.2, 0.6), "sign": sign}, BETS, draws=400)
    chance = result.parameters["chance"].to_numpy()
    assert result.values["bold"].to_numpy() == pytest.approx(sign * 100 * chance)
    assert result.means["safe"] == pytest.approx(sign * 30)
    assert result.best == "bold"
    assert result.acceptability["safe"] == np.mean(chance < 0.3)
    assert result.value_of_information == pytest.approx(np.maximum(30 - 100 * chance, 0).mean())
    errors = result.standard_errors
    assert abs(result.value_of_information - 1.25) < 3 * errors.value_of_information
    assert errors.acceptability["safe"] == pytest.approx(np.sqrt(0.25 * 0.75 / 400), rel=0.1)
    assert errors.means["bold"] == pytest.approx(40 / np.sqrt(12 * 400), rel=0.1)
    assert errors.value_of_information == pytest.approx(np.sqrt((25 / 3 - 1.25**2) / 400), rel=0.2)
    assert result.tornado.loc["chance"].tolist() == pytest.approx([0.2, 0.4, 0.6, -10, 30, 40])
    assert result.switches == [("chance", pytest.approx(0.3, abs=1e-5), "safe", "bold")]
    assert result.one_way["bold"].tolist() == pytest.approx(sign * 100 * result.one_way["at"])


def test_without_policies_the_base_policy_meets_each_draws_optimum():
    result = sl.sensitivity(bet, {"chance": (0.2, 0.6), "prize": (9, 11)}, draws=150)
    bold = 10 * result.parameters.prod(axis=1).to_numpy()
    assert result.values["base"].to_numpy() == pytest.approx(bold)
    assert result.values["optimal"].to_numpy() == pytest.approx(np.maximum(bold, 30))
    assert result.acceptability == {"base": np.mean(bold > 30)}
    assert result.value_of_information == pytest.approx(np.maximum(30 - bold, 0).mean())
    assert result.tornado["swing"].to_dict() == pytest.approx({"chance": 30, "prize": 8})
    assert list(result.tornado.index) == ["chance", "prize"]
    assert result.switches == [("chance", pytest.approx(0.3, abs=1e-5), "optimal", "base")]
    assert result.policy(0) == "bold"


def random_model(seed, lean, pay):
    """Its rows lean between two random ones. State 3 is terminal, and 2 has one action."""
    rng = np.random.default_rng(seed)
    ends = rng.dirichlet(np.ones(4), (2, 4, 2)) * (rng.random((2, 4, 2, 4)) < 0.7)
    ends[..., 3] += 0.05
    ends /= ends.sum(axis=-1, keepdims=True)
    rewards = rng.integers(-3, 4, (4, 2)) + pay * rng.integers(0, 2, (4, 2))
    rewards[2, 1], rewards[3] = -np.inf, 0
    P = (1 - lean) * ends[0] + lean * ends[1]
    return sl.MDP.from_arrays(P, rewards, axes="sas", start=[lean, 1 - lean, 0, 0], terminal=[3])


QUESTIONS = [
    {"discount": 0.9},
    {"discount": 1, "minimize": True},
    {"horizon": 4, "terminal_values": [1, 2, 3, 0]},
    {"criterion": "average"},
    {"goal": [3]},
    {"criterion": "probability", "goal": [2], "avoid": [3]},
    {"criterion": "probability", "goal": [2], "horizon": 3, "minimize": True},
]


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_draws_in_a_batch_have_the_values_that_they_have_alone(question, seed):
    def build(lean, pay):
        return random_model(seed, lean, pay)

    parameters = {"lean": np.array([0, 0.2, 0.7, 1]), "pay": stats.norm(0, 2)}
    policies = {"table": {0: 1, 1: 0}, "mixed": "random", "rule": lambda state: state % 2}
    if "horizon" in question:
        policies["by step"] = lambda state, step: step % 2
    compared = sl.sensitivity(build, parameters, policies, seed=seed, one_way=False, **question)
    alone = sl.sensitivity(build, parameters, seed=seed, one_way=False, **question)
    for draw, model in enumerate(models_of(alone, build)):
        for name, policy in policies.items():
            expected = sl.evaluate(policy, model, **question).value
            assert compared.values[name][draw] == pytest.approx(expected, abs=1e-7)
        optimum = sl.solve(model, **question).start_value
        assert alone.values["optimal"][draw] == pytest.approx(optimum, abs=1e-5)
        base = sl.evaluate(alone.policy, model, **question).value
        assert alone.values["base"][draw] == pytest.approx(base, abs=1e-7)
    assert sum(compared.acceptability.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "question", [{}, {"criterion": "average"}, {"horizon": 6, "discount": {"repairs": 1}}], ids=str
)
def test_each_measure_of_each_policy_where_the_states_differ(question):
    parameters = {"p": stats.beta(2, 8), "size": range(3, 7)}
    result = sl.sensitivity(wear, parameters, RULES, draws=8, one_way=False, **question)
    assert result.parameters["size"].nunique() > 2
    for draw, model in enumerate(models_of(result, wear)):
        for name, rule in RULES.items():
            for measure in model.measures:
                expected = sl.evaluate(rule, model, **question).measures[measure].value
                assert result.measures[measure][name][draw] == pytest.approx(expected, abs=1e-7)


def aging(p):
    def outcomes(level, action, step):
        risk = p * (step + 1) / 4
        if action == "repair":
            yield 1, 0, {"cost": 3 - step / 2, "repairs": 1}
        else:
            yield 1 - risk, level, {"cost": level, "repairs": 0}
            yield risk, level + 2, {"cost": level + 2, "repairs": 0}

    return sl.MDP.from_function(outcomes, ["run", "repair"], 0, horizon=4)


def in_continuous_time(p):
    def events(level, action):
        yield (3, 0, {"cost": 4, "repairs": 1}) if action == "repair" else (p, min(level + 1, 5), 0)

    return sl.MDP.from_rates(events, ["run", "repair"], 0, lambda level, _: {"cost": level}, 0.9)


def with_slow_repairs(p):
    def outcomes(level, action):
        if action == "repair":
            yield 1, 0, {"cost": 4, "days": 5 * p}
        else:
            yield 1, min(level + 1, 5), {"cost": level, "days": 1}

    return sl.MDP.from_function(outcomes, ["run", "repair"], 0, 0.9).replace(duration="days")


def with_dead_ends(p):
    def outcomes(level, action):
        if action == "repair":
            yield 1, 0, (4 if level < 4 else np.inf)
        else:
            yield 1 - p, level, (level if level < 4 else np.inf)
            yield p, min(level + 1, 4), level

    return sl.MDP.from_function(outcomes, ["run", "repair"], 0, 0.9, minimize=True)


@pytest.mark.parametrize(
    ("build", "question"),
    [
        (aging, {}),
        (aging, {"discount": {"cost": 0.9}}),
        (in_continuous_time, {}),
        (in_continuous_time, {"criterion": "average"}),
        (with_slow_repairs, {}),
        (with_slow_repairs, {"criterion": "average"}),
        (with_dead_ends, {}),
    ],
)
def test_other_kinds_of_model_in_a_batch(build, question):
    draws = {"p": [0.1, 0.5, 0.9]}
    policies = RULES | {"mixed": "random"}
    compared = sl.sensitivity(build, draws, policies, one_way=False, **question)
    alone = sl.sensitivity(build, draws, one_way=False, **question)
    for draw, model in enumerate(models_of(alone, build)):
        optimal = sl.solve(model, **{"discount": 0.9} if "discount" in question else question)
        for result, named in [(compared, policies), (alone, {"optimal": optimal})]:
            for name, policy in named.items():
                for measure, expected in sl.evaluate(policy, model, **question).measures.items():
                    found = result.measures[measure][name][draw]
                    assert found == pytest.approx(expected.value, abs=1e-7)


@pytest.mark.parametrize("build", [wear, aging, in_continuous_time])
def test_a_policy_is_asked_once_for_many_draws(build):
    asked = []

    def rule(state):
        asked.append(state)
        return "run"

    sl.sensitivity(build, {"p": (0.1, 0.9)}, {"run": rule}, draws=40, one_way=False)
    assert asked.count(0) < 40


def test_a_state_may_be_terminal_in_only_some_draws():
    def build(pay):
        def outcomes(state, action):
            return [(1, "end", 1 if state == "start" else pay * action)]

        return sl.MDP.from_function(outcomes, [1, 2], "start", 0.5)

    pays = np.array([0.0, 3.0, 0.0, -1.0])
    result = sl.sensitivity(build, {"pay": pays}, {"two": lambda state: 2}, one_way=False)
    assert result.values["two"].to_numpy() == pytest.approx(1 + 2 * pays)


def test_a_weight_of_the_objective_may_be_uncertain():
    def build(weight):
        return wear().weighted(cost=1, repairs=weight, minimize=True)

    result = sl.sensitivity(build, {"weight": (0, 50)}, RULES, draws=5, one_way=False)
    cost, repairs = result.measures["cost"], result.measures["repairs"]
    expected = cost + repairs.mul(result.parameters["weight"], axis=0)
    assert result.values.to_numpy() == pytest.approx(expected.to_numpy())
    assert list(result.measures) == ["objective", "cost", "repairs"]


def test_a_measure_without_a_bound_leaves_the_others():
    def build(leaving):
        def outcomes(state, _):
            yield 1 - leaving, state, {"cost": 0, "days": 1}
            yield leaving, state, {"cost": 0, "days": 1}, True

        return sl.MDP.from_function(outcomes, ["wait"], 0, 1)

    result = sl.sensitivity(build, {"leaving": [0.5, 0, 0.25]}, {"wait": ["wait"]})
    assert result.measures["days"]["wait"].tolist() == pytest.approx([2, np.nan, 4], nan_ok=True)
    assert result.means == {"wait": 0}


def test_the_base_policy_acts_optimally_in_states_that_it_never_had():
    result = sl.sensitivity(wear, {"size": np.array([2, 2, 2, 2, 9, 9]), "price": 40.0})
    assert result.base_case["size"] == 4
    large = wear(price=40.0, size=9)
    optimal = sl.solve(large).policy
    completed = [result.policy(s) if s < 4 else optimal(s) for s in range(9)]
    assert result.values["base"][5] == pytest.approx(sl.evaluate(completed, large).value)
    assert "in 2 draws" in str(result)
    with pytest.raises(sl.SterlingError, match=r"Draw 4 failed, with size=9.*state 4.*'run on'"):
        sl.sensitivity(wear, {"size": np.array([2, 2, 2, 2, 9, 9])}, {"run on": ["run"] * 4})


def test_the_base_policy_goes_on_where_its_own_episodes_ended():
    def build(legs):
        def outcomes(leg, speed):
            yield 1, leg + 1, (2 - speed if leg < 3 else speed)

        speeds = [0, 1, 2] if legs > 2 else [1, 2]
        return sl.MDP.from_function(outcomes, speeds, 0, 1, terminal=[legs])

    result = sl.sensitivity(build, {"legs": [2, 3, 4]})
    assert result.values["base"].tolist() == pytest.approx([2, 6, 8])


def test_a_lottery_is_worth_the_mean_of_its_policies():
    safe, bold = sl.solve(bet(0)).policy, sl.solve(bet(1)).policy
    lottery = sl.Lottery((safe, bold), np.array([0.25, 0.75]))
    result = sl.sensitivity(bet, {"chance": [0, 0.4, 1]}, {"drawn": lottery}, one_way=False)
    assert result.values["drawn"].tolist() == pytest.approx([7.5, 37.5, 82.5])


def test_policies_that_tie_share_the_draw():
    policies = BETS | {"bold too": lambda _: "bold"}
    result = sl.sensitivity(bet, {"chance": np.array([0.1, 0.3, 0.5, 0.6])}, policies)
    assert result.acceptability == pytest.approx({"safe": 1 / 3, "bold": 1 / 3, "bold too": 1 / 3})
    best = ["safe", "safe | bold | bold too", "bold | bold too", "bold | bold too"]
    assert result.to_frame()["best"].tolist() == best
    assert [switch[2:] for switch in result.switches] == [("safe", "bold")]
    assert "bold, tied with bold too" in str(result)


def test_a_policy_that_may_miss_the_goal_is_infinitely_bad(tmp_path):
    def build(risk):
        outcomes = {"walk": [(1, "home", 5)], "jump": [(1 - risk, "home", 1), (risk, "lost", 1)]}

        def moves(state, action):
            return outcomes[action] if state == "out" else [(1, state, 0)]

        return sl.MDP.from_function(moves, list(outcomes), "out", minimize=True)

    policies = {"jump": lambda _: "jump", "walk": lambda _: "walk"}
    result = sl.sensitivity(build, {"risk": np.array([0, 0, 0.1, 0.2])}, policies, goal="home")
    assert result.values["jump"].tolist() == [1, 1, np.inf, np.inf]
    assert (result.best, result.value_of_information) == ("walk", pytest.approx(2))
    assert "infinite values" in str(result)
    result.plot(tmp_path / "infinite.png")


def test_an_entry_of_a_dirichlet_row_moves_with_the_rest_in_proportion(tmp_path):
    seen = []

    def build(row):
        seen.append(row.copy())
        model = bet(row[0])
        row[:] = np.nan
        return model

    result = sl.sensitivity(build, {"row": stats.dirichlet([4, 2, 4])}, BETS, draws=20)
    assert np.sum(seen, axis=1) == pytest.approx(1)
    assert result.base_case["row"] == pytest.approx([0.4, 0.2, 0.4])
    first = result.tornado.loc["row[0]"]
    assert [first.low, first.high] == pytest.approx(stats.beta(4, 6).ppf([0.025, 0.975]), abs=0.01)
    switches = {switch.parameter: switch.value for switch in result.switches}
    assert switches == pytest.approx({"row[0]": 0.3, "row[1]": 0.4, "row[2]": 0.55}, abs=1e-4)

    result.parameters.to_csv(tmp_path / "draws.csv")
    for table in (result.parameters, tmp_path / "draws.csv"):
        again = sl.sensitivity(build, table, BETS, one_way=False)
        assert again.values.to_numpy() == pytest.approx(result.values.to_numpy())
    with pytest.raises(sl.SterlingError, match=r"draws\.csv"):
        again.save(tmp_path / "draws.csv")


def test_each_kind_of_distribution_and_its_base():
    parameters = {
        "new": stats.Normal(mu=2, sigma=1),
        "count": stats.poisson(3.2),
        "heavy": stats.cauchy(5),
        "pair": stats.multivariate_normal([1, 2]),
    }

    def build(count, **_):
        assert type(count) is int
        return bet(0.3, 3 * count)

    result = sl.sensitivity(build, parameters, BETS, draws=5)
    assert result.base_case.pop("pair").tolist() == [1, 2]
    assert result.base_case == {"new": 2, "count": 3, "heavy": 5}
    assert result.tornado.loc["new", "high"] == pytest.approx(3.959964)
    assert result.switches == [("count", 3.5, "safe", "bold")]
    fewer = sl.sensitivity(build, {"count": stats.poisson(3.2)}, draws=5, one_way=False)
    assert fewer.parameters["count"].equals(result.parameters["count"])


def test_cost_effectiveness_has_its_closed_form(tmp_path):
    def build(price, gain):
        amounts = {"none": {"cost": 10, "qaly": 1}, "drug": {"cost": 10 + price, "qaly": 1 + gain}}
        return sl.MDP.from_function(lambda _, a: [(1, 0, amounts[a])], list(amounts), 0, 0.5)

    policies = {"none": ["none"], "drug": ["drug"]}
    parameters = {"price": (50, 150), "gain": stats.norm(0.5, 0.3)}
    result = sl.sensitivity(build, parameters, policies, draws=100, one_way=False)
    curves = result.cost_effectiveness("cost", "qaly")
    price, gain = result.parameters.to_numpy().T
    benefit = 2 * (curves.willingness[:, None] * gain - price)
    assert curves.acceptability["drug"] == pytest.approx((benefit > 0).mean(axis=1))
    perfect = np.maximum(benefit, 0).mean(axis=1) - np.maximum(benefit.mean(axis=1), 0)
    assert curves.value_of_information == pytest.approx(perfect)
    assert curves.best == np.where(benefit.mean(axis=1) > 0, "drug", "none").tolist()
    assert {"drug", "none"} == set(curves.best)
    assert result.cost_effectiveness("cost", "qaly", 1e4).best == ["drug"]
    curves.save(tmp_path / "curves.csv")
    assert pd.read_csv(tmp_path / "curves.csv")["P(none)"][0] == 1
    with pytest.raises(sl.SterlingError, match="Did you mean 'qaly'"):
        result.cost_effectiveness("cost", "qalys")


def test_no_result_depends_on_the_executor():
    size = 8

    def build(p, price):
        rows = np.eye(size) * (1 - p) + np.eye(size, k=1) * p
        rows[-1, -1] = 1
        costs = np.column_stack([np.arange(size), np.full(size, price)])
        return sl.MDP.from_arrays([rows, np.eye(size)[[0] * size]], costs, minimize=True)

    def run(executor):
        parameters = {"p": stats.beta(2, 8), "price": (2, 6)}
        return sl.sensitivity(build, parameters, draws=120, horizon=5, executor=executor)

    here = run(None)
    for executor in (ThreadPoolExecutor(2), loky.ProcessPoolExecutor(1)):
        with executor:
            there = run(executor)
        assert there.to_frame().equals(here.to_frame())
        assert there.switches == here.switches != []


@pytest.mark.parametrize(
    ("build", "parameters", "options", "message"),
    [
        (bet, {"chance": [0.1, 1.25, 0.2]}, {}, r"Draw 1 failed, with chance=1.25: A probability"),
        (lambda x: bet(1 / x), {"x": [4, 0, 5]}, {}, "Draw 1 failed, with x=0: ZeroDivisionError"),
        (bet, {"chance": [0.1, 0.2, 0.3], "discount": [0.5, 1, 0.5]}, {}, "Draw 1 .* unbounded"),
        (bet, {"chance": [0.1, 0.2, 0.3], "sign": [1, 1, -1]}, {}, "Draw 2 .* minimized"),
        (
            lambda n: wear() if n < 9 else bet(1, sign=-1),
            {"n": [0, 0, 9]},
            {},
            "Draw 2 .* measures",
        ),
        (bet, {"chance": (0, 1), "price": (1, 2)}, {}, "unexpected keyword argument 'price'"),
        (bet, {"prize": (1, 2)}, {}, "missing a required argument: 'chance'"),
        (lambda x: None, {"x": (1, 2)}, {}, "The base case failed, with x=1.5"),
        (bet, {"chance": [0.2, 0.6]}, {}, "a range or two draws"),
        (bet, {"chance": (0.6, 0.2)}, {}, "high end of 'chance'"),
        (bet, {"chance": stats.beta}, {}, "cannot be drawn from"),
        (bet, {"chance": stats.beta(-1, 2)}, {}, "cannot be drawn from"),
        (bet, {"chance": [0.1, np.nan, 0.3]}, {}, "Draw 1 of 'chance' is nan"),
        (bet, {"chance": 0.5}, {}, "No parameter is uncertain"),
        (bet, {"chance": [0.1] * 3, "prize": [1] * 4}, {}, "'chance' has 3, 'prize' has 4"),
        (bet, {"chance": [0.1] * 3}, {"draws": 10}, "only 3 were given"),
        (bet, {"chance": (0, 1)}, {"draws": 1e13}, "GiB"),
        (bet, {"chance": (0, 1)}, {"policies": {0: "safe"}}, "0 is not text"),
        (bet, pd.DataFrame({"chance": [0.1, None]}), {}, "Draw 1 of 'chance' is nan"),
        (bet, pd.DataFrame({"x[0]": [1, 2], "x[2]": [1, 2]}), {}, "each entry of 'x'"),
    ],
)
def test_refusals(build, parameters, options, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.sensitivity(build, parameters, **options)


def test_a_table_of_draws_may_end_its_rows_with_a_separator(tmp_path):
    path = tmp_path / "draws.csv"
    path.write_text("chance,prize,\n0.25,8,\n0.5,12,\n")
    assert sl.sensitivity(bet, path, BETS).values["bold"].tolist() == pytest.approx([20, 60])
    path.write_text("chance,\n0.25,8\n0.5,12\n")
    with pytest.raises(sl.SterlingError, match="column 2 has no heading"):
        sl.sensitivity(bet, path, BETS)
    path.write_text("parameter,low,high\nchance,0.25,0.5\nprize,8,12\n")
    with pytest.raises(sl.SterlingError, match="a row for each parameter"):
        sl.sensitivity(bet, path, BETS)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_a_saved_result_gives_its_draws_again(tmp_path, ending):
    uncertain = {"chance": (0.1, 0.5), "prize": (8, 12)}
    first = sl.sensitivity(bet, uncertain, BETS, draws=4, one_way=False)
    first.save(tmp_path / f"result.{ending}")
    again = sl.sensitivity(bet, tmp_path / f"result.{ending}", BETS, one_way=False)
    pd.testing.assert_frame_equal(again.to_frame(), first.to_frame())


def test_without_policies_the_summary_calls_the_value_of_information_an_upper_bound():
    def build(chance):
        return bet(chance, prize=3 / chance * (1.5 if 0.48 < chance < 0.52 else 0.5))

    # Bold is best only near the base case, so it is the base policy, and safe loses far less.
    alone = sl.sensitivity(build, {"chance": (0.1, 0.9)}, draws=100, one_way=False)
    both = sl.sensitivity(build, {"chance": (0.1, 0.9)}, BETS, draws=100, one_way=False)
    share = alone.parameters["chance"].between(0.48, 0.52).mean()
    assert both.value_of_information == pytest.approx(15 * share)
    assert alone.value_of_information == pytest.approx(15 * (1 - share))
    assert "at most" in repr(alone)
    assert "at most" not in repr(both)
