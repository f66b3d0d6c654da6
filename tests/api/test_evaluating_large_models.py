"""On a large model, a policy is first evaluated in the states that it reaches."""

import numpy as np
import pytest

import sterling as sl
from sterling.evaluation import exact
from sterling.models import assembling, induced

SIZE = 40


def outcomes(state, order):
    due, stock = state
    for demand, chance in enumerate([0.3, 0.4, 0.3]):
        left = max(stock - demand, 0)
        yield chance, (order, min(left + due, SIZE - 1)), left + 4 * max(demand - stock, 0)


def shop():
    box = (range(SIZE),) * 2
    return sl.MDP.from_function(outcomes, range(4), (0, 0), 0.9, states=box, minimize=True)


@pytest.fixture
def in_part(monkeypatch):
    """Call it to treat every model as large from then on."""

    def from_now_on():
        monkeypatch.setattr(exact, "_MANY_STATES", 0)
        monkeypatch.setattr(induced, "_STATES_PER_ROUND", 1)

    return from_now_on


def base_stock(state):
    return min(max(5 - sum(state), 0), 3)


def mixed(state):
    return {0: 0.5, 1: 0.25, 2: 0.25} if sum(state) < 6 else 0


@pytest.mark.parametrize("policy", [base_stock, mixed])
@pytest.mark.parametrize(
    "question",
    [
        {},
        {"criterion": "average"},
        {"horizon": 7},
        {"goal": [(0, 3)]},
        {"criterion": "probability", "goal": [(0, 3)], "avoid": [(0, 2)]},
        {"criterion": "probability", "goal": [(30, 30)], "horizon": 4},
    ],
    ids=str,
)
def test_the_value_is_the_same_as_over_all_states(policy, question, in_part):
    model = shop()
    whole = sl.evaluate(policy, model, **question)
    in_part()
    asked = set()

    def watched(state):
        asked.add(state)
        return policy(state)

    found = sl.evaluate(watched, model, **question)
    assert found.value == pytest.approx(whole.value, abs=1e-8)
    assert len(asked) < 40
    assert np.allclose(found.values, whole.values, atol=1e-8)
    assert np.allclose(found.visits, whole.visits)


def test_rules_that_are_made_in_a_loop_keep_their_own_values(in_part):
    model = shop()
    expected = sl.evaluate(lambda state: int(sum(state) < 3), model, seed=0)
    in_part()
    estimates = []
    for level in (3, 6):
        estimates.append(sl.evaluate(lambda state: int(sum(state) < level), model, seed=0))  # noqa: B023
    assert np.allclose(estimates[0].values, expected.values)
    assert np.array_equal(estimates[0].returns, expected.returns)


def test_a_rule_that_has_changed_is_not_given_the_values_of_another(in_part):
    in_part()
    settings = {"level": 3}
    estimate = sl.evaluate(lambda state: int(sum(state) < settings["level"]), shop())
    settings["level"] = 6
    with pytest.raises(sl.SterlingError, match="has changed since it was evaluated"):
        estimate.to_frame()


def test_a_gap_in_the_policy_is_named(in_part):
    in_part()
    with pytest.raises(sl.SterlingError, match=r"no available action in state \(1, 0\)"):
        sl.evaluate({(0, 0): 1}, shop())


@pytest.mark.parametrize("policy", [base_stock, mixed, "random"])
def test_the_process_of_shared_rows_is_that_of_plain_rows(policy, monkeypatch):
    plain = shop().under(policy)
    monkeypatch.setattr(assembling, "SMALL", 0)
    monkeypatch.setattr(induced, "BATCH_OUTCOMES", 0)
    monkeypatch.setattr("sterling.models.rows.BATCH_OUTCOMES", 500)
    model = shop()
    assert model.transitions.given.is_shared
    shared = model.under(policy)
    assert abs(shared.P - plain.P).max() < 1e-15
    assert np.allclose(shared.R, plain.R, rtol=1e-14)


def test_a_rule_may_fill_the_same_dict_for_each_state():
    chances = {}

    def refilling(state):
        chances.clear()
        chances[base_stock(state)] = 1.0
        return chances

    model = shop()
    assert sl.evaluate(refilling, model).value == sl.evaluate(base_stock, model).value
