"""What a log says of its gaps, its unused rows, its typos and its blanks."""

import re

import numpy as np
import pandas as pd
import pytest

import sterling as sl


def order_of(steps):
    rows = {"episode": 1, "step": steps, "action": 0, "reward": 1.0}
    return sl.Log(pd.DataFrame(rows), ends="truncated").reading()["order"]


def dates(frequency, count=40, **options):
    return pd.date_range("2025-01-06", periods=count, freq=frequency, **options)


SCHEDULES = {
    **{one: dates(one) for one in ("D", "B", "W", "4W", "30D", "MS", "ME", "BME", "QS", "YS")},
    "minutes": dates("5min"),
    "office hours": dates("bh", 100),
    "summer time": dates("D", 100, tz="Europe/Berlin"),
    "Sunday to Thursday": dates(pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")),
    "days as text": dates("D").strftime("%Y-%m-%d"),
    "months as text": dates("MS").strftime("%Y-%m"),
    "months as numbers": dates("MS").strftime("%Y%m").astype(int),
    "days as numbers": dates("B").strftime("%Y%m%d").astype(int),
    "tenths": np.arange(40) / 10,
    "durations": pd.to_timedelta(np.arange(40), "D"),
    "steps": np.arange(40),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_gaps_in_a_regular_schedule_are_counted(name):
    steps = pd.Series(SCHEDULES[name])
    assert order_of(steps) == "by 'step'"
    assert "has 3 gaps" in order_of(steps.drop([4, 11, 12, 13, 30]))


def test_a_short_log_tells_a_missing_day_from_a_weekend():
    assert "1 gap" in order_of(["2025-01-06", "2025-01-07", "2025-01-09", "2025-01-10"])
    assert "gap" not in order_of(["2025-01-09", "2025-01-10", "2025-01-13", "2025-01-14"])


@pytest.mark.parametrize(("fewest", "most"), [(1, 10), (1, 90), (20, 70), (30, 60)])
def test_irregular_visits_have_no_gaps(fewest, most):
    days = np.random.default_rng(0).integers(fewest, most, 200).cumsum()
    assert order_of(np.datetime64("2025-01-01") + days) == "by 'step'"


def tenants(count=60):
    rng = np.random.default_rng(0)
    months = dates("MS", 4).strftime("%Y-%m-%d")
    rows = pd.DataFrame({"episode": np.repeat(range(count), 4), "step": np.tile(months, count)})
    rows["state"] = rng.choice(["current", "arrears"], len(rows))
    rows["action"] = rng.choice(["letter", "call"], len(rows))
    rows["reward"] = rng.random(len(rows))
    rows["terminated"] = np.arange(len(rows)) % 8 == 7
    return rows


def test_every_result_tells_of_gaps_and_unused_rows():
    log = sl.Log(tenants().drop([1, 6]))
    estimate = sl.evaluate("random", log, discount=0.9, baseline="logged")
    model = sl.MDP.from_log(log, discount=0.9)
    for result in (log, estimate, estimate.baseline, sl.improve(log, discount=0.9), model):
        assert "has 2 gaps" in repr(result)
        counts = re.search(r"unused rows +(\d+) with no next state.* and (\d+) that", repr(result))
        assert int(counts[1]) == 30
        assert int(counts[1]) + int(counts[2]) == len(log) - len(log.followed())
    with pytest.raises(sl.SterlingError, match=r"MDP\.from_log"):
        estimate.quantile(0.05)


def test_an_estimate_does_not_count_the_first_rows_that_it_uses():
    log = sl.Log(tenants().drop([1, 2, 3]).assign(terminated=False))
    assert log.reading()["unused rows"].startswith("60 ")
    assert sl.evaluate("logged", log, discount=0.9).reading["unused rows"].startswith("59 ")
    whole = sl.Log(tenants().drop(columns="terminated"), ends="terminated")
    assert "unused rows" not in whole.reading()


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("state", [["state"], ["state", "floor"]])
def test_a_typo_is_named(state, continuous, caplog):
    rows = tenants().assign(floor=np.arange(240) % 3)
    assert "possible typos" not in sl.Log(rows, {"state": state}, continuous=continuous).reading()
    assert not caplog.text
    rows.loc[5, "state"] = "arears"
    rows.loc[[8, 9], "action"] = "leter"
    line = sl.Log(rows, {"state": state}, continuous=continuous).reading()["possible typos"]
    assert line.startswith("'arears' (1 row) for 'arrears', 'leter' (2 rows) for 'letter';")
    assert line in caplog.text


def test_common_words_that_are_alike_are_no_typos():
    rows = tenants().replace({"letter": "hire", "call": "fire"})
    rows["state"] = ["room_a"] * 239 + ["room_b"]
    assert "possible typos" not in sl.Log(rows).reading()


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("column", ["state", "action"])
def test_the_advice_on_a_blank_makes_no_gap(column, continuous):
    rows = tenants()
    rows.loc[5, column] = None
    with pytest.raises(sl.SterlingError, match=r"row 5.*end the episode at the row before"):
        sl.Log(rows, continuous=continuous)
    with pytest.raises(sl.SterlingError, match="or remove the row"):
        sl.Log(rows[["state", "action", "reward"]], continuous=continuous)


@pytest.mark.parametrize(
    ("heading", "warns"), [("Cost (EUR)", True), ("Profit or loss", False), ("Costume", False)]
)
def test_a_cost_that_is_given_as_the_reward_gets_a_warning(heading, warns, tmp_path, caplog):
    rows = pd.DataFrame({"state": [0], "action": 0, "next_state": 0, "probability": 1, heading: 5})
    rows.to_csv(path := tmp_path / "model.csv", index=False)
    as_reward = {"reward": heading}
    sl.read_model(path, columns={"cost": heading})
    sl.read_model(path, columns=as_reward, minimize=True)
    sl.read_model(path, columns=as_reward, minimize=False)
    sl.read_log(path, {"cost": heading})
    assert not caplog.text
    assert not sl.read_model(path, columns=as_reward).minimize
    sl.MDP.from_table(rows, columns=as_reward)
    sl.read_log(path, as_reward)
    sl.Log(rows, {"reward": 4})
    assert caplog.text.count(f"columns={{'cost': {heading!r}}}") == 4 * warns


def test_unknown_headings_are_met_with_columns(tmp_path):
    (path := tmp_path / "model.csv").write_text(",From here,Work,To there,Chance\n0,a,go,a,1\n")
    with pytest.raises(sl.SterlingError, match=r"model.csv has no 'probability' column.*columns="):
        sl.read_model(path)
