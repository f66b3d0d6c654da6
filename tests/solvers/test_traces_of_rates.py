"""The trace of a model of rates, against closed forms and the solvers' own values."""

import math

import numpy as np
import pytest
from scipy import stats

import sterling as sl


def illness(rate=0.5, **options):
    """The drug halves the rate of dying. The funeral costs 10."""

    def events(_, action):
        yield rate / 2 if action == "drug" else rate, "dead", {"cost": 10}

    def accruing(_, action):
        return {"cost": 3 * (action == "drug"), "qaly": 0.8}

    actions = ["none", "drug"]
    return sl.MDP.from_rates(events, actions, "ill", accruing, terminal=["dead"], **options)


def years_lived(rate, time):
    return -np.expm1(-rate * time) / rate


def test_survival_is_exponential_and_each_measure_has_its_discount():
    discount = {"cost": math.exp(-0.1), "qaly": 1, "time": 1}
    model = illness().weighted(qaly=100, cost=-1)
    estimate = sl.evaluate({"ill": "drug"}, model, discount=discount)
    trace = estimate.trace(6).reset_index()
    time = np.arange(7)
    cost, qaly = (3 + 0.25 * 10) * years_lived(0.35, time), 0.8 * years_lived(0.25, time)
    assert trace["time"].tolist() == time.tolist()
    assert trace["ill"].tolist() == pytest.approx(np.exp(-0.25 * time), rel=1e-12)
    assert trace["dead"].tolist() == pytest.approx(-np.expm1(-0.25 * time), rel=1e-12)
    assert trace["cost"].tolist() == pytest.approx(cost, rel=1e-12)
    assert trace["100 qaly - cost"].tolist() == pytest.approx(100 * qaly - cost, rel=1e-12)
    assert trace["time so far"].tolist() == pytest.approx(years_lived(0.25, time), rel=1e-12)


def test_an_action_that_was_drawn_holds_until_the_next_event():
    model = illness(discount=1)
    time = np.arange(5)
    alive = (np.exp(-0.5 * time) + np.exp(-0.25 * time)) / 2
    for result in sl.evaluate("random", model), sl.solve(model.under("random")):
        assert result.trace(4)["ill"].tolist() == pytest.approx(alive, rel=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_trace_ends_at_the_measures(seed):
    rng = np.random.default_rng(seed)
    rates, paid = rng.uniform(0, 3, (2, 4, 2, 4))
    model = sl.MDP.from_rates(
        lambda s, a: [(rates[s, a, t], t, paid[s, a, t], t == 3 == s) for t in range(4)],
        range(2),
        0,
        lambda s, a: a - s,
        discount=0.5,
    )
    for result in sl.solve(model), sl.evaluate("random", model):
        last = result.trace(50).iloc[-1]
        reward = result.measures["reward"]
        assert abs(last["reward"] - reward) <= reward.margin + 1e-11
        assert last[[0, 1, 2, 3, "ended"]].sum() == pytest.approx(1)


def test_arrivals_are_poisson_in_a_model_too_large_for_a_dense_matrix():
    model = sl.MDP.from_rates(lambda count, _: [(4, count + 1, 1)], ["wait"], 0, terminal=[600])
    last = sl.evaluate("random", model, discount=1).trace(2).iloc[-1]
    assert last[list(range(30))].tolist() == pytest.approx(stats.poisson(8).pmf(range(30)))
    assert last["reward"] == pytest.approx(8)


def test_events_too_fast_to_follow_are_refused():
    with pytest.raises(sl.SterlingError, match="shorter unit of time"):
        sl.evaluate({"ill": "none"}, illness(1e12, discount=1)).trace(2)
