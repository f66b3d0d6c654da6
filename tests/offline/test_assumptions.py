"""Logs that break an assumption. Each true value follows from the generator."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import sterling as sl
from sterling.offline import estimators
from sterling.offline.importance import ImportanceWeights
from sterling.offline.logged_data import LoggedData
from sterling.offline.markov_tests import dependence


def always(state):
    return 1


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def panel(action, reward, state=0, ends="truncated", **others):
    """From arrays with a row for each episode."""
    episode = np.arange(len(action))[:, None]
    columns = {"episode": episode, "state": state, "action": action, "reward": reward, **others}
    flat = {name: np.broadcast_to(x, action.shape).ravel() for name, x in columns.items()}
    return sl.Log(flat, ends=ends)


def trial(patients, seed):
    """Treating first raises the chance of a response, worth 2. Treating second costs 0.6."""
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=(patients, 2))
    response = rng.random(patients) < 0.3 + 0.4 * action[:, 0]
    outcome = 2 * response - 0.6 * action[:, 1] + rng.normal(size=patients)
    state = np.column_stack([rng.integers(2, size=patients), response])
    return panel(action, outcome[:, None] * [0, 1], state, "terminated")


def promotions(stores, weeks, seed, spread=0.0, borrowed=0.0):
    rng = np.random.default_rng(seed)
    action = rng.integers(2, size=(stores, weeks))
    earlier = np.pad(action, [(0, 0), (1, 0)])[:, :-1]
    effect = 0.3 + spread * rng.normal(size=(stores, 1))
    reward = effect * action - borrowed * earlier + rng.normal(size=action.shape)
    return panel(action, reward, rng.integers(2, size=action.shape))


@settings(max_examples=15)
@given(seed=st.integers(0, 999))
def test_doubly_robust_estimators_match_their_papers(seed):
    """DR by the recursion of Jiang and Li, and WDR by equation 2 of Thomas and Brunskill."""
    rng = np.random.default_rng(seed)
    rho = rng.uniform(0.2, 2, (6, 4))
    reward, q, v = rng.normal(size=(3, 6, 4))
    data = LoggedData(panel(np.zeros((6, 4), int), reward, ends="terminated"), 0.9)
    weights = ImportanceWeights.of(data, rho.ravel())
    following = np.pad(v[:, 1:], [(0, 0), (0, 1)])
    model = estimators.FittedValues(v[:, 0], q.ravel(), following.ravel())

    value = np.zeros(6)
    for t in reversed(range(4)):
        value = v[:, t] + rho[:, t] * (reward[:, t] + 0.9 * value - q[:, t])
    found = estimators.doubly_robust(weights, reward.ravel(), model)
    assert found.value == pytest.approx(value.mean())

    w = rho.cumprod(axis=1) / rho.cumprod(axis=1).sum(axis=0)
    earlier = np.column_stack([np.full(6, 1 / 6), w[:, :-1]])
    expected = ((w * reward - w * q + earlier * v) * 0.9 ** np.arange(4)).sum()
    found = estimators.weighted_doubly_robust(weights, reward.ravel(), model)
    assert found.value == pytest.approx(expected)


def test_stages_that_differ_are_told_apart(tmp_path):
    assert sum(covers(sl.evaluate(always, trial(200, s), discount=1), 0.8) for s in range(40)) >= 36
    log = trial(3_000, 0)
    better = sl.improve(log, 1)
    assert [better.policy(s, step=t) for t in (0, 1) for s in (0, 1)] == [1, 1, 0, 0]
    assert covers(better.difference, 0.7)
    with pytest.raises(sl.SterlingError, match="step="):
        better.policy(0)
    better.policy.save(tmp_path / "policy.csv")
    again = sl.evaluate(tmp_path / "policy.csv", log, discount=1)
    assert (again.value, again.episodes) == (pytest.approx(better.estimate.value), 1_500)
    assert covers(sl.evaluate(lambda state, step: 1 - step, log, discount=1), 1.4)


def test_a_policy_by_stages_has_a_value_without_a_horizon():
    """In the log, acting pays 1 at first and costs 1 later. In the model it always pays."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=(400, 3))
    better = sl.improve(panel(action, action * [1, -1, -1] + rng.normal(0, 0.1, (400, 3))), 0.5)
    model = sl.MDP.from_arrays(np.ones((2, 1, 1)), [[2, 3]], 0.5)
    exact = sl.evaluate(better, model, episodes=5)
    assert [exact.value, *exact.visits, exact.returns[0]] == pytest.approx([5, 2, 5], abs=0.01)


def test_intervals_allow_for_units_that_differ():
    found = [sl.evaluate(always, promotions(8, 100, s, spread=1), discount=0.9) for s in range(40)]
    assert sum(covers(one, 3) for one in found) >= 35
    assert np.median([one.high - one.low for one in found]) < 20  # Student's is about 17.


def test_carry_over_is_modeled_and_not_borrowed_from():
    """A promotion gains 0.3 and takes 0.6 from the next week."""
    log = promotions(100, 100, 0, borrowed=0.6)
    estimate = sl.evaluate(always, log, discount=0.9)
    assert covers(estimate, 3 - 5.4)
    assert estimate.high - estimate.low < 2
    assert "the last 1 action" in repr(estimate)
    assert sl.improve(log, 0.9).policy.batch([0, 1]).tolist() == [0, 0]


def test_one_long_episode_has_an_interval():
    estimate = sl.evaluate(always, promotions(1, 5_000, 0), discount=0.9)
    assert 2 < estimate.low < 3 < estimate.high < 4


def test_rare_events_seldom_pass_for_a_dependence():
    rng = np.random.default_rng(0)
    cells = rng.integers(8, size=(2, 3_000))
    p_values = [dependence(1.0 * (rng.random(3_000) < 0.01), *cells) for _ in range(300)]
    assert np.mean(np.array(p_values) < 0.01) <= 0.02


@settings(max_examples=10)
@given(seed=st.integers(0, 999), unit=st.sampled_from([1e-6, 1e6]))
def test_an_estimate_does_not_depend_on_the_unit(seed, unit):
    frame = promotions(30, 20, seed, borrowed=0.3).to_frame()
    one, scaled = (
        sl.evaluate(always, sl.Log(frame.assign(reward=frame.reward * u)), discount=0.9)
        for u in (1, unit)
    )
    assert (scaled.low / unit, scaled.high / unit) == pytest.approx((one.low, one.high))


def test_logged_probabilities_say_what_is_supported():
    rng = np.random.default_rng(0)
    columns = {"state": np.arange(3_000), "action": rng.integers(3, size=3_000), "p": 1 / 3}
    columns["reward"] = rng.random(3_000)
    randomized = sl.evaluate(always, sl.Log(columns))
    assert randomized.unsupported == 0
    assert randomized.high - randomized.low < 0.05
    barred = columns["state"] < 600
    columns |= {"action": np.where(barred, 0, columns["action"]), "p": np.where(barred, 1, 1 / 3)}
    assert sl.evaluate(always, sl.Log(columns)).unsupported == pytest.approx(0.2, abs=0.04)


def test_acting_as_before_changes_nothing():
    log = promotions(40, 20, 0)
    same = sl.evaluate(lambda state: "as before", log, discount=0.9, baseline="logged").difference
    assert (same.low, same.value, same.high) == (0, 0, 0)
    with pytest.raises(sl.SterlingError, match="probability 1"):
        sl.evaluate(lambda state: {"as before": 0.5, 1: 0.5}, log, discount=0.9)


def test_a_thin_state_borrows_only_actions_that_states_share():
    rng = np.random.default_rng(0)
    state = np.append(rng.integers(4, size=400), 9)
    reward = rng.normal(size=401)
    shared = sl.improve(sl.Log({"state": state, "action": rng.integers(4, size=401), "r": reward}))
    assert (shared.policy.probabilities(9) > 0).all()
    action = 2 * (state % 2) + rng.integers(2, size=401)
    apart = sl.improve(sl.Log({"state": state, "action": action, "r": reward})).policy
    assert apart.to_frame().query("state == 9").action.tolist() == ["as before"]
    assert apart.advice(9) is apart.advice("unheard of") is None


def test_a_policy_is_evaluated_only_on_episodes_that_did_not_choose_it():
    log = promotions(60, 20, 0)
    learner = sl.train(sl.FittedQ(), log.select(slice(20)), discount=0.9)
    estimate = sl.evaluate(learner, log, discount=0.9)
    assert estimate.episodes == 40
    assert "20 episodes that chose" in repr(estimate)
    with pytest.raises(sl.SterlingError, match="same episodes"):
        sl.evaluate(sl.solve(sl.MDP.from_log(log, 0.9)), log, discount=0.9)
    assert sl.evaluate(learner, promotions(60, 20, 1), discount=0.9).episodes == 60


def test_returns_that_never_varied_say_nothing_of_another_policy():
    rng = np.random.default_rng(0)
    log = panel(rng.integers(2, size=(10, 50)), -1.0, rng.random((10, 50)))
    assert sl.evaluate(always, log, discount=0.9).high == np.inf


def test_available_may_be_a_table():
    rng = np.random.default_rng(0)
    action = rng.integers(3, size=600)
    log = sl.Log({"state": rng.choice(["a", "b"], 600), "action": action, "reward": action})
    table = pd.DataFrame({"state": ["a", "a"], "action": [0, 1]})
    assert sl.improve(log, available=table).policy.batch(["a", "b"]).tolist() == [1, 2]
    with pytest.raises(sl.SterlingError, match="'site'"):
        sl.improve(log, available=table.assign(site=1))


def test_quitting_smoking_in_nhefs(data):
    names = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active"]
    for state in (names, [*names, "wt71"]):
        roles = {"state": state, "action": "qsmk", "reward": "wt82_71"}
        log = sl.read_log(data / "logs" / "nhefs.csv", roles)
        effect = sl.evaluate(always, log, baseline=lambda person: 0).difference
        assert effect == pytest.approx(3.4, abs=0.3)
        assert effect.high - effect.low < 3


def test_users_columns_do_not_widen_the_open_bandit_interval(data):
    roles = {"action": "item_id", "reward": "click"}
    users = {"state": [f"user_feature_{i}" for i in range(4)]}
    path = data / "logs" / "obd_men_bts.csv.gz"
    plain, with_users = (
        sl.evaluate("random", sl.read_log(path, r)) for r in (roles, roles | users)
    )
    assert with_users.high - with_users.low < 1.2 * (plain.high - plain.low)


@pytest.mark.parametrize("as_covariates", [False, True])
def test_dropouts_still_count_among_those_who_began(as_covariates):
    """Treating first costs the sick 2, and most of them drop out before the outcome."""
    rng = np.random.default_rng(0)
    sick, first = rng.integers(2, size=(2, 3_000))
    stays = rng.random(3_000) > 0.6 * sick
    start = pd.DataFrame({"episode": range(3_000), "state": sick, "action": first, "reward": 0.0})
    end = start.assign(state=2 + 2 * sick + first, action=0, terminated=True)
    end["reward"] = 5 - 3 * sick + first * (1 - 3 * sick) + rng.normal(size=3_000)
    log = sl.Log(pd.concat([start.assign(terminated=False), end[stays]]), continuous=as_covariates)
    found = sl.evaluate(lambda state, step: 1 - step, log, discount=1, baseline="logged")
    assert (found.value, found.baseline.value) == pytest.approx((3, 3.25), abs=0.15)
    assert found.high - found.low < 0.6


def test_a_confounder_with_many_levels_is_adjusted_for():
    rng = np.random.default_rng(0)
    site = rng.integers(150, size=3_000)
    quality = rng.random(150)[site]
    frame = pd.DataFrame({"site": [f"h{i}" for i in site], "age": rng.normal(size=3_000)})
    frame["action"] = 1 * (rng.random(3_000) < 0.2 + 0.6 * quality)
    frame["reward"] = 3 * quality + rng.normal(0, 0.5, 3_000)
    log = sl.Log(frame, {"state": ["site", "age"]})
    assert abs(sl.evaluate(always, log, baseline=lambda state: 0).difference) < 0.06


@pytest.mark.parametrize("logged", [False, True])
def test_an_action_is_not_advised_where_it_was_never_taken(logged):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 90, 1_200)
    choices = np.where(age > 78, 2, 3)
    action = rng.integers(choices)
    columns = {"state": age, "action": action, "reward": (action == 2) + rng.normal(0, 0.3, 1_200)}
    log = sl.Log(columns | ({"probability": 1 / choices} if logged else {}))
    assert sl.evaluate(lambda state: 2, log).unsupported == pytest.approx(12 / 70, abs=0.05)
    policy = sl.improve(log).policy
    assert (policy.advice([50]), policy.advice([85]) == 2) == (2, False)


@pytest.mark.parametrize("as_covariates", [False, True])
def test_later_advice_fits_the_earlier(as_covariates):
    """Action 1 is best at first. It is then worth 1 again, but after action 0 it costs 2."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=(2_000, 2))
    outcome = action[:, 0] + action[:, 1] * (3 * action[:, 0] - 2) + rng.normal(0, 0.3, 2_000)
    log = panel(action, outcome[:, None] * [0, 1], np.arange(2), "terminated")
    better = sl.improve(log.as_covariates() if as_covariates else log, 1)
    assert covers(better.estimate, 2)


def test_advice_takes_states_by_name():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.choice(["f", "m"], 400), "ward": rng.integers(2, size=400)})
    frame["action"] = frame["reward"] = rng.integers(2, size=400)
    log = sl.Log(frame, {"state": ["sex", "ward"]})
    policy = sl.improve(log).policy
    assert set(policy.advice(frame)) == {policy.advice({"ward": 0, "sex": "f"})} == {1}
    for wrong in ("f", {"sex": "f"}, ("F", 0)):
        with pytest.raises(sl.SterlingError, match="state"):
            policy.advice(wrong)
    with pytest.raises(sl.SterlingError, match="behavior would take"):
        sl.improve(log, behavior=lambda state: {0: 0.9, 1: 0.1})
    with pytest.raises(sl.SterlingError, match="elsewhere written 'f'"):
        sl.improve(log, available=pd.DataFrame({"sex": ["F", "m"], "action": [0, 1]}))
