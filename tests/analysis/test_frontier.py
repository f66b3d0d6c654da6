"""Frontiers, against the plain linear program and against tables by hand."""

import numpy as np
import pytest
from visits_program import ARGUMENTS, optimum, random_case, worn_machine

import sterling as sl
from sterling.analysis.frontier.dominance import DOMINATED, ranked


@pytest.mark.parametrize("criterion", ARGUMENTS)
def test_the_frontier_has_the_optimum_at_every_willingness(criterion):
    arguments = ARGUMENTS[criterion]
    for seed in range(6):
        case = random_case(seed, criterion)
        if not (optimum(case, {"a": -1}).success and optimum(case, {"b": 1}).success):
            with pytest.raises(sl.SterlingError, match="no end"):
                sl.frontier(case.model(), "a", "b", **arguments)
            continue
        found = sl.frontier(case.model(), "a", "b", **arguments)
        assert found.relative_bound < 1e-7
        assert (np.diff([found.costs, found.effects]) > 1e-9).all()
        assert (np.diff(found.ratios[1:]) > 0).all()
        for worth in [0, *found.ratios[1:], 1e4]:
            best = found.best(worth)
            net = worth * found.effects[best] - found.costs[best]
            assert net == pytest.approx(-optimum(case, {"a": -1, "b": worth}).fun, 1e-9, 1e-7)
        measures = sl.evaluate(found.policies[best], case.model(), **arguments).measures
        assert measures["b"] == pytest.approx(found.effects[best])


def test_a_frontier_that_is_cut_short_bounds_what_it_leaves_out():
    machine = worn_machine()
    whole = sl.frontier(machine, "cost", "repairs", minimize="repairs", criterion="average")
    assert whole.ratios[2] == pytest.approx(59)
    assert whole.to_frame()["changes"][1] == "run in 2"
    few = sl.frontier(
        machine, "cost", "repairs", minimize="repairs", criterion="average", max_policies=4
    )
    assert len(few.policies) == 4 < len(whole.policies)
    assert "left out" in repr(few)

    def is_matched(share):
        costs = whole.costs + share * np.ptp(few.costs)
        repairs = whole.effects + share * np.ptp(few.effects)
        return (costs >= np.interp(repairs, few.effects[::-1], few.costs[::-1]) - 1e-9).all()

    assert is_matched(few.relative_bound)
    assert not is_matched(0)


def test_given_policies_are_ranked_as_health_economists_do():
    amounts = {"none": (0, 1), "drug": (10, 2), "costly": (40, 1.5), "half": (45, 2.5)}
    amounts |= {"surgery": (60, 4), "copy": (60, 4), "between": (35, 3)}

    def once(_, action):
        yield 1, "end", dict(zip(("cost", "qaly"), amounts[action], strict=True))

    model = sl.MDP.from_function(once, list(amounts), "ill", 1, terminal=["end"])
    policies = {name: {"ill": name} for name in amounts if name != "between"}
    found = sl.frontier(model, "cost", "qaly", policies)
    assert found.status["costly"] == "dominated"
    assert found.status["half"] == "extendedly dominated"
    assert list(found.policies) == ["none", "drug", "surgery", "copy"]
    assert found.ratios == pytest.approx([np.nan, 10, 25, np.nan], nan_ok=True)
    assert [found.best(worth) for worth in (5, 20, 30)] == ["none", "drug", "surgery"]
    assert len(found.plot().axes[0].lines) == 3
    assert sl.frontier(model, "cost", "qaly").costs == pytest.approx([0, 10, 60])


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"effect": "cost"}, "two different"),
        ({"effect": "repair"}, "Did you mean"),
        ({"minimize": "repairs", "maximize": ["repairs"]}, "both"),
        ({"discount": {"repairs": 1}}, "needs policies="),
        ({"policies": ["random"]}, "a name"),
        ({"policies": {"odd": [0]}}, "The policy 'odd'"),
    ],
)
def test_refusals(arguments, fault):
    with pytest.raises(sl.SterlingError, match=fault):
        sl.frontier(worn_machine(), "cost", **{"effect": "repairs", "discount": 0.9} | arguments)


def test_dominance_is_that_of_comparing_every_pair():
    rng = np.random.default_rng(0)
    for _ in range(100):
        points = rng.integers(8, size=(rng.integers(1, 15), 2)).astype(float)
        margins = rng.choice([0, 0.5], points.shape)
        leads, doubts = points - points[:, None], margins + margins[:, None]
        beaten = ((leads >= -doubts).all(axis=2) & (leads > doubts).any(axis=2)).any(axis=1)
        assert [one == DOMINATED for one in ranked(points, margins).status] == beaten.tolist()


def test_an_effect_that_sounds_like_a_cost_is_not_maximized_unasked():
    amounts = {"cheap": {"cost": 1, "downtime": 5}, "quick": {"cost": 7, "downtime": 2}}
    model = sl.MDP.from_function(lambda _, way: [(1, 0, amounts[way])], list(amounts), 0, 0.5)
    with pytest.raises(sl.SterlingError, match="Give minimize='downtime'"):
        sl.frontier(model, "cost", "downtime")
    found = sl.frontier(model, "cost", "downtime", minimize="downtime")
    assert found.ratios[1] == pytest.approx((7 - 1) / (5 - 2))
    assert len(sl.frontier(model, "cost", "downtime", maximize="downtime").policies) == 1
