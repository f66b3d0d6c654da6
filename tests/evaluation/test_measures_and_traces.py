"""Every measure of a policy, its cohort over time, and a chain's distribution."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import sterling as sl
from sterling import SterlingError
from sterling.models import powers
from sterling.policies.advice import AdviceByStage, AdviceTable

SIZE = 6


def random_case(seed, ends):
    """A model, a policy, and its chain with each measure's mean. With `ends`, state 0 is final."""
    rng = np.random.default_rng(seed)
    P = rng.random((SIZE, 2, SIZE)) * (rng.random((SIZE, 2, SIZE)) < 0.5)
    P[:, :, 0] += 0.1
    P /= P.sum(axis=2, keepdims=True)
    amounts = {name: rng.normal(size=P.shape) for name in ("cost", "waste", "time")}

    def outcomes(s, a):
        for then in range(SIZE):
            yield P[s, a, then], then, {name: one[s, a, then] for name, one in amounts.items()}

    start = {1: 0.25, 2: 0.75}
    model = sl.MDP.from_function(
        outcomes, [0, 1], start, states=range(SIZE), terminal=[0] if ends else None
    )
    policy = rng.dirichlet([1, 1], SIZE) if seed % 2 else np.eye(2)[rng.integers(2, size=SIZE)]
    if ends:
        P[0] = np.eye(SIZE)[0]
        for one in amounts.values():
            one[0] = 0
    return model, policy, P, amounts


def chain_of(policy, P, amounts):
    means = {name: np.einsum("sa,sat,sat->s", policy, P, one) for name, one in amounts.items()}
    return np.einsum("sa,sat->st", policy, P), means


def assert_within_bounds(measures, expected):
    assert list(measures) == list(expected)
    for name, value in measures.items():
        assert value.low - 1e-13 <= expected[name] <= value.high + 1e-13
        assert value.margin < 1e-5


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", [{"discount": 0.9}, {"discount": 1}, {"criterion": "average"}])
def test_measures_agree_with_linear_algebra(seed, options):
    discount = options.get("discount")
    model, policy, P, amounts = random_case(seed, ends=discount == 1)

    def expected(policy):
        chain, means = chain_of(policy, P, amounts)
        if discount is None:
            weights = np.linalg.matrix_power(chain, 1_024)[0]
            weights /= weights.sum()
        else:
            chain[0] *= discount < 1
            weights = np.linalg.solve(np.eye(SIZE) - discount * chain.T, model.start)
        return {name: weights @ mean for name, mean in means.items()}

    assert_within_bounds(sl.evaluate(policy, model, **options).measures, expected(policy))
    solution = sl.solve(model, **options)
    best = np.eye(2)[[choice or 0 for choice in solution.choices]]
    assert_within_bounds(solution.measures, expected(best))


@pytest.mark.parametrize("seed", range(4))
def test_a_trace_agrees_with_powers_of_the_matrix(seed):
    model, _, P, amounts = random_case(seed, ends=seed < 2)
    final = np.arange(SIZE) * 0.3
    solution = sl.solve(model, horizon=7, discount=0.8, terminal_values=final)
    discounts = {"cost": 0.8, "waste": 1, "time": 0.5}
    estimate = sl.evaluate(solution, model, horizon=7, discount=discounts, terminal_values=final)
    trace = estimate.trace()
    assert list(trace) == [*range(SIZE), *amounts]

    present, totals = model.start, dict.fromkeys(amounts, 0.0)
    for step, choices in enumerate(solution.choices):
        assert trace.loc[step].tolist() == pytest.approx([*present, *totals.values()])
        chain, means = chain_of(np.eye(2)[[choice or 0 for choice in choices]], P, amounts)
        for name in totals:
            totals[name] += discounts[name] ** step * present @ means[name]
        present = present @ chain
    totals["cost"] += 0.8**7 * present @ final
    assert trace.loc[7].tolist() == pytest.approx([*present, *totals.values()])
    assert_within_bounds(estimate.measures, totals)
    assert solution.trace()["cost"].tolist() == pytest.approx(trace["cost"].tolist())


def test_the_bound_over_a_horizon_holds_in_exact_arithmetic():
    stay, pay = 1 / 3, 0.1
    model = sl.MRP([[stay, 1 - stay], [1 - stay, stay]], [1, 1], start=0)
    found = sl.solve(model.with_measures(pay=[pay, -pay]), horizon=200).measures["pay"]
    swing = Fraction(stay) - Fraction(1 - stay)
    exact = Fraction(pay) * sum(swing**step for step in range(200))
    assert abs(Fraction(found) - exact) <= found.margin < 1e-10


def test_hiv_therapy_with_costs_discounted_and_life_years_not():
    """Briggs, Claxton and Sculpher (2006)."""
    counts = np.array([[1251, 350, 116, 17], [0, 731, 512, 15], [0, 0, 1312, 437]])

    def outcomes(state, therapy):
        P = counts[state] / counts[state].sum()
        if therapy == "combination":
            P = 0.509 * P + (1 - 0.509) * np.eye(4)[state]
        drugs = 2278 + 2086.5 * (therapy == "combination")
        for then, care in enumerate([2756, 3052, 9007]):
            yield P[then], then, {"cost": (care + drugs) / 1.06, "life_years": 1}
        yield P[3], 3, 0

    model = sl.MDP.from_function(outcomes, ["mono", "combination"], 0, 1 / 1.06, terminal=[3])
    estimate = sl.evaluate(
        lambda state, step: "combination" if step < 2 else "mono",
        model,
        horizon=20,
        discount={"life_years": 1},
        baseline=lambda state: "mono",
    )
    gained = estimate.measures["life_years"] - estimate.baseline.measures["life_years"]
    assert estimate.difference / gained == pytest.approx(6275.9556, abs=1e-4)
    assert "at discount 1; baseline 7.9912; difference 0.94618" in repr(estimate)


def test_measures_until_a_goal():
    model, policy, P, amounts = random_case(1, ends=False)
    chain, means = chain_of(policy, P, amounts)
    chain[0] = 0
    visits = np.linalg.solve(np.eye(SIZE) - chain.T, model.start)
    expected = {name: visits[1:] @ mean[1:] for name, mean in means.items()}
    for criterion in ("total", "probability"):
        estimate = sl.evaluate(policy, model, goal=0, criterion=criterion)
        assert_within_bounds(estimate.measures, expected)
        assert estimate.trace(400).loc[400, 0] == pytest.approx(1)


def test_measures_of_logit_and_robust_solutions():
    model, _, P, amounts = random_case(0, ends=False)

    def expected(policy, P):
        chain, means = chain_of(policy, P, amounts)
        visits = np.linalg.solve(np.eye(SIZE) - 0.9 * chain.T, model.start)
        return {name: visits @ mean for name, mean in means.items()}

    logit = sl.solve(model, discount=0.9, temperature=1)
    assert_within_bounds(logit.measures, expected(logit.probabilities, P))
    robust = sl.solve(model, discount=0.9, ambiguity=0.3)
    frame, worst = robust.worst_case.to_frame(), np.zeros_like(P)
    worst[frame.state, frame.action, frame.next_state] = frame.probability
    assert_within_bounds(robust.measures, expected(robust.probabilities, worst))
    over_horizon = sl.solve(model, horizon=3, ambiguity=0.3)
    assert over_horizon.trace()["cost"][3] == pytest.approx(over_horizon.start_value)
    again = sl.evaluate(over_horizon, model, horizon=3, ambiguity=0.3)
    assert again.measures == pytest.approx(dict(over_horizon.measures))


@pytest.mark.parametrize("options", [{"discount": 0.9}, {"criterion": "average"}, {"horizon": 5}])
def test_with_durations_each_measure_is_what_it_is_as_the_objective(options):
    model, policy, *_ = random_case(3, ends=False)
    model = model.with_measures(days=lambda s, a, then: 1 + s + 3 * a * then)
    model = model.replace(duration="days", discount=None if "criterion" in options else 0.9)
    expected = {
        name: sl.evaluate(policy, model, reward=name, **options).value for name in model.measures
    }
    assert sl.evaluate(policy, model, **options).measures == pytest.approx(expected)


def test_a_trace_of_dynamics_that_depend_on_the_step():
    def outcomes(state, action, age):
        yield 1 - age / 4, "alive", {"cost": age, "years": 1}
        yield age / 4, "dead", 0

    model = sl.MDP.from_function(outcomes, ["go"], "alive", horizon=4, terminal=["dead"])
    trace = sl.solve(model).trace()
    alive = np.cumprod([1, 1, 3 / 4, 2 / 4, 1 / 4])
    assert trace["alive"].tolist() == pytest.approx(alive)
    assert trace["years"].tolist() == pytest.approx(np.cumsum(alive) - 1)
    assert trace["cost"][4] == pytest.approx(alive[1:] @ np.arange(4))


def test_measures_of_advice_that_changes_and_then_stays():
    model, _, P, amounts = random_case(2, ends=False)
    early, late = (sl.solve(model, discount=0.9, minimize=one).policy for one in (True, False))
    flags = [np.ones(SIZE, bool)] * 3
    advice = AdviceByStage.of(
        3, (0, 2), tuple(AdviceTable.of(one, *flags) for one in (early, late))
    )
    first, last = (np.eye(2)[list(map(one, range(SIZE)))] for one in (early, late))
    (chain, means), (last_chain, last_means) = (chain_of(one, P, amounts) for one in (first, last))
    values = np.linalg.solve(np.eye(SIZE) - 0.9 * last_chain, last_means["waste"])
    for _ in range(2):
        values = means["waste"] + 0.9 * chain @ values
    found = sl.evaluate(advice, model, discount=0.9).measures["waste"]
    assert found == pytest.approx(model.start @ values)


def test_a_total_without_a_limit():
    swing = sl.MRP([[0, 1], [1, 0]], [0, 0], 1).with_measures(up=[1, 0], down=-1, both=[1, -1])
    measures = sl.solve(swing).measures
    assert (measures["up"], measures["down"]) == (np.inf, -np.inf)
    assert np.isnan(measures["both"])
    assert measures.get("upp") is None
    with pytest.raises(SterlingError, match="Did you mean 'up'"):
        measures["upp"]


def test_a_policy_that_has_changed_is_not_measured():
    model, *_ = random_case(0, ends=False)
    choices = [0] * SIZE
    estimate = sl.evaluate(lambda state: choices[state], model, discount=0.9)
    choices[:] = [1] * SIZE
    with pytest.raises(SterlingError, match="has changed since"):
        estimate.measures["waste"]


def test_where_a_cohort_ends():
    moves = [(0.5, "cost", 1), (0.25, "won", 1, True), (0.125, "cost", 1, True), (0.125, "ruin", 1)]
    outcomes = {"cost": moves, "ruin": [(1, "ruin", np.inf)]}
    model = sl.MDP.from_function(
        lambda state, _: outcomes[state], ["go"], "cost", minimize=True, terminal=["won"]
    )
    trace = sl.evaluate("random", model, horizon=2).trace()
    shares = {"cost": 0.25, "won": 0.375, "ruin": 0.1875, "ended": 0.1875}
    assert trace.loc[2].to_dict() == shares | {"cost so far": np.inf}
    assert trace.loc[1, "cost so far"] == 1


def test_a_trace_by_field_or_function():
    solution = sl.solve("gridworld-4x4")
    whole = solution.trace(3)
    field = solution.model.states[0]._fields[0]
    by_row = solution.trace(3, by=field)
    assert by_row.equals(solution.trace(3, by=lambda cell: cell[0]))
    assert by_row[1].tolist() == pytest.approx(sum(whole[(1, column)] for column in range(4)))
    assert len(solution.plot_trace(steps=3).axes) == 2


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: sl.solve(m, discount=0.9).trace(), "needs steps="),
        (lambda m: sl.solve(m, horizon=3).trace(4), "the horizon is 3"),
        (lambda m: sl.solve(m, discount=0.9).trace(10**7), "at most 1,000,000 steps"),
        (lambda m: sl.solve(m, horizon=3).trace(by="age"), "Unknown field"),
        (lambda m: sl.solve(m, discount={"cost": 0.9}), "has one discount"),
        (lambda m: sl.evaluate("random", m, discount={"cost": 0.9}), "none for 'waste', 'time'"),
        (lambda m: sl.evaluate("random", m, discount={"costs": 1}), "Did you mean 'cost'"),
        (lambda m: sl.evaluate("random", m, discount={"time": 2}), "discount of 'time'"),
        (lambda m: sl.evaluate("random", m, discount={"time": 1}, ambiguity=0.1), "one number"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(SterlingError, match=message):
        ask(random_case(0, ends=False)[0])


@pytest.mark.parametrize("steps", [0, 1, 7, 10**9, 10**18])
def test_the_distribution_of_a_chain_of_two_states(steps):
    up, down = 2.0**-31, 2.0**-30
    chain = sl.MarkovChain([[1 - up, up], [down, 1 - down]])
    moved = -np.expm1(steps * np.log1p(-up - down)) / 3
    assert chain.distribution(steps, start=0) == pytest.approx([1 - moved, moved], rel=1e-12)


def test_the_distribution_of_a_periodic_chain():
    ring = sl.MarkovChain(np.roll(np.eye(7), 1, axis=1), start=0)
    assert ring.distribution(10**15 + 2).tolist() == np.eye(7)[(10**15 + 2) % 7].tolist()


def test_a_large_chain_is_followed_until_it_settles(monkeypatch):
    monkeypatch.setattr(powers, "_MOST_DENSE_STATES", 0)
    monkeypatch.setattr(powers, "_WORK_TO_SETTLE", 1e6)
    weather = sl.MarkovChain([[0.9, 0.1], [0.5, 0.5]], start=0)
    assert weather.distribution(10**12) == pytest.approx([5 / 6, 1 / 6], rel=1e-12)
    with pytest.raises(SterlingError, match="has not settled"):
        sl.MarkovChain(sparse.csr_array([[0, 1.0], [1, 0]]), start=0).distribution(10**12)


def illness(risk=0.2, horizon=None):
    """Each year costs 100 and yields 0.8 QALYs, or 300 and 0.9 with the drug."""

    def year(state, action):
        amounts = {"cost": 300, "qaly": 0.9} if action == "drug" else {"cost": 100, "qaly": 0.8}
        return [(1 - risk, "ill", amounts), (risk, "dead", amounts)]

    return sl.MDP.from_function(year, ["none", "drug"], "ill", terminal=["dead"], horizon=horizon)


@pytest.mark.parametrize("horizon", [None, 4])
def test_each_part_of_a_weighted_sum_has_its_own_discount(horizon, tmp_path):
    def benefit(risk, worth, cost=300, qaly=0.9):
        years = np.arange(horizon or 500)
        return ((1 - risk) ** years * (worth * qaly - cost * 0.9**years)).sum()

    def build(risk, worth):
        return illness(risk, horizon).weighted(qaly=worth, cost=-1)

    discount = {"cost": 0.9, "qaly": 1}
    build(0.2, 1000 / 3).save(tmp_path / "model.csv")
    model = sl.read_model(tmp_path / "model.csv", start="ill")
    expected = benefit(0.2, 1000 / 3)
    estimate = sl.evaluate({"ill": "drug"}, model, discount=discount)
    assert abs(estimate.value - expected) <= estimate.error_bound + 1e-12 < 1e-6
    assert estimate.trace(horizon or 200)[model.measures[0]].iloc[-1] == pytest.approx(expected)
    assert "0.9 for cost" in str(estimate)
    as_measure = sl.evaluate({"ill": "drug"}, model.replace(reward="cost"), discount=discount)
    assert as_measure.measures[model.measures[0]] == pytest.approx(expected)
    twice = model.weighted({model.measures[0]: 2})
    assert sl.evaluate({"ill": "drug"}, twice, discount=discount).value == pytest.approx(
        2 * expected
    )

    draws = {"risk": np.array([0.1, 0.2, 0.3]), "worth": np.array([500, 500, 4000])}
    policies = {"none": {"ill": "none"}, "drug": {"ill": "drug"}}
    result = sl.sensitivity(build, draws, policies, discount=discount, one_way=False)
    assert result.values["drug"].tolist() == pytest.approx(list(map(benefit, *draws.values())))
    with pytest.raises(sl.SterlingError, match="Give policies="):
        sl.sensitivity(build, draws, discount=discount)


def test_the_time_of_a_model_of_rates_needs_no_discount_of_its_own():
    model = sl.MDP.from_rates(
        lambda state, _: [(0.5, "dead", {"cost": 10})],
        ["wait"],
        "ill",
        lambda state, _: {"qaly": 0.8},
        terminal=["dead"],
    )
    discount = {"cost": np.exp(-0.04), "qaly": np.exp(-0.01)}
    measures = sl.evaluate("random", model, discount=discount).measures
    assert [measures["cost"], measures["qaly"]] == pytest.approx([5 / 0.54, 0.8 / 0.51])


def test_a_sum_whose_part_was_replaced_is_not_taken_apart():
    summed = illness().weighted(qaly=1000, cost=-1)
    changed = summed.replace(reward="cost").replace(reward=lambda state: 5)
    discount = {"cost": 0.9, "qaly": 1}
    with pytest.raises(sl.SterlingError, match="its amounts are not that sum"):
        sl.evaluate({"ill": "drug"}, changed, discount=discount)
    whole = sl.evaluate({"ill": "drug"}, changed, discount=discount | {summed.measures[0]: 1})
    assert whole.measures[summed.measures[0]] == pytest.approx(600 / 0.2)
