"""Solving within limits, against the plain linear program and against answers by hand."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from visits_program import ARGUMENTS, NAMES, optimum, random_case, worn_machine

import sterling as sl

INFEASIBLE, UNBOUNDED = 2, 3


def test_the_repair_budget_needs_a_policy_that_randomizes():
    machine = worn_machine()
    solution = sl.solve(machine, criterion="average", at_most={"repairs": 0.1})
    assert solution.start_value == pytest.approx(3.1, abs=1e-9)
    assert solution.measures["repairs"] == pytest.approx(0.1, abs=1e-9)
    assert solution.prices == {"repairs": pytest.approx(59)}
    assert solution.policy.probabilities(3) == pytest.approx([15 / 19, 4 / 19])
    assert "randomizes in state 3" in repr(solution)

    penalized = [machine.weighted(cost=1, repairs=p, minimize=True) for p in (50, 70, 100, 200)]
    found = [sl.solve(model, criterion="average").measures for model in penalized]
    assert round(min(one["cost"] for one in found if one["repairs"] <= 0.1), 3) == 3.636


def random_limits(case, rng):
    """One to three. Some are at the edge of what can be reached, and some are beyond it."""
    limits = {"at_most": {}, "at_least": {}}
    for name in NAMES[1 : rng.integers(2, 5)]:
        lowest, highest = optimum(case, {name: -1}), optimum(case, {name: 1})
        low = lowest.fun if lowest.success else -5
        high = -highest.fun if highest.success else low + 10
        share = rng.choice([rng.uniform(-0.2, 1.2), 0, 0.5, 1], p=[0.7, 0.1, 0.1, 0.1])
        limits[rng.choice(list(limits))][name] = low + share * (high - low)
    return limits


@pytest.mark.parametrize("criterion", ARGUMENTS)
def test_random_models_agree_with_the_linear_program(criterion):
    arguments = ARGUMENTS[criterion]
    statuses = set()
    for seed in range(16):
        case = random_case(seed, criterion)
        model = case.model()
        limits = random_limits(case, np.random.default_rng(seed))
        truth = optimum(case, {"reward": 1}, **limits)
        statuses.add(truth.status)
        if not truth.success:
            fault = {INFEASIBLE: "infeasible", UNBOUNDED: "unbounded"}[truth.status]
            with pytest.raises(sl.SterlingError, match=fault):
                sl.solve(model, **limits, **arguments)
            continue
        solution = sl.solve(model, **limits, **arguments)
        assert abs(solution.start_value + truth.fun) <= solution.error_bound + 1e-9 <= 1e-6
        measures = sl.evaluate(solution, model, **arguments).measures
        assert measures["reward"] == pytest.approx(solution.start_value, abs=1e-8)
        assert all(measures[name] <= most + 1e-8 for name, most in limits["at_most"].items())
        assert all(measures[name] >= least - 1e-8 for name, least in limits["at_least"].items())

        # No change of the limits gains more than their prices say.
        changes = {name: 0.01 * (-1) ** (seed + i) for i, name in enumerate(solution.prices)}
        at_most = {name: most + changes[name] for name, most in limits["at_most"].items()}
        at_least = {name: least - changes[name] for name, least in limits["at_least"].items()}
        changed = optimum(case, {"reward": 1}, at_most, at_least)
        promised = sum(solution.prices[name] * change for name, change in changes.items())
        assert not changed.success or truth.fun - changed.fun <= promised + 1e-6
    assert {0, INFEASIBLE} <= statuses


@pytest.mark.parametrize(("is_ring", "count"), [(False, 1), (False, 3), (True, 1)])
def test_models_so_large_that_the_rounds_are_rough(is_ring, count):
    rng = np.random.default_rng(count)
    size, actions, discount = 320, 3, 0.97
    state = np.repeat(np.arange(size), actions)
    steps = rng.integers(-2, 3, (len(state), 4)) if is_ring else rng.integers(size, size=(960, 4))
    entries = rng.dirichlet(np.ones(4), len(state)).ravel()
    successors = ((state[:, None] + steps) % size).ravel()
    moves = sparse.csr_array((entries, (np.arange(len(entries)) // 4, successors)))
    reward, *amounts = rng.random((count + 1, size, actions))
    names = NAMES[1 : count + 1]
    model = sl.MDP.from_pairs(state, np.arange(960) % actions, moves, reward.ravel(), discount)
    model = model.with_measures(dict(zip(names, amounts, strict=True)))
    most = 0.42 / (1 - discount)

    balance = (sparse.eye_array(size).tocsr()[state] - discount * moves).T
    rows = np.reshape(amounts, (count, -1))
    truth = linprog(-reward.ravel(), rows, [most] * count, balance, model.start)
    solution = sl.solve(model, at_most=dict.fromkeys(names, most))
    assert abs(solution.start_value + truth.fun) <= solution.error_bound + 1e-8 <= 1e-6
    assert list(solution.prices.values()) == pytest.approx(-truth.ineqlin.marginals, abs=1e-3)
    table = solution.to_frame()
    assert table["visits"] @ amounts[0][table["state"], table["action"]] == pytest.approx(most)


def test_an_infeasible_limit_gives_the_best_that_can_be_reached():
    machine = worn_machine()
    with pytest.raises(sl.SterlingError, match=r"with repairs at most 0\.1 .* reached is 3\.1\.$"):
        sl.solve(machine, criterion="average", at_most={"repairs": 0.1, "cost": 3})
    with pytest.raises(sl.SterlingError, match=r"most that can be reached is 1\.$"):
        sl.solve(machine, criterion="average", at_least={"repairs": 2})

    with pytest.raises(sl.SterlingError) as refusal:
        sl.solve(machine, discount=0.9, at_most={"repairs": 0.5, "cost": 10})
    least = float(str(refusal.value).split()[-1].rstrip("."))
    solution = sl.solve(machine, discount=0.9, at_most={"repairs": 0.5, "cost": least})
    assert solution.start_value == pytest.approx(least)


def test_limits_that_do_not_bind_or_that_meet():
    machine = worn_machine()
    loose = sl.solve(machine, criterion="average", at_most={"repairs": 0.5})
    assert (loose.start_value, loose.prices) == (pytest.approx(1.25), {"repairs": 0})
    at_a_corner = sl.solve(machine, criterion="average", at_most={"repairs": 1 / 11})
    assert "does not randomize" in repr(at_a_corner)
    exactly = {"repairs": 0.1}
    both = sl.solve(machine, criterion="average", at_most=exactly, at_least=exactly)
    assert (both.start_value, both.prices["repairs"]) == pytest.approx((3.1, 59))


@pytest.mark.parametrize(("unit", "other"), [(1e7, 1e-6), (1e-7, 1e5)])
def test_the_units_of_the_measures_do_not_matter(unit, other):
    machine = worn_machine(unit, other)
    solution = sl.solve(machine, criterion="average", at_most={"repairs": 0.1 * other})
    assert solution.start_value == pytest.approx(3.1 * unit, rel=1e-9)
    assert solution.error_bound <= 1e-7 * unit


def test_a_lottery_where_no_policy_that_decides_in_each_state_is_as_good(tmp_path):
    machine = worn_machine().restrict({9: ["run"]})
    solution = sl.solve(machine, criterion="average", at_most={"repairs": 0.01})
    # Repairing at 8 makes a cycle of 21 steps, which costs 2.5 (0 + 1 + ... + 49) + 5.
    assert solution.start_value == pytest.approx(0.21 * 355 / 21 + 0.79 * 81)
    assert sorted(solution.policy.chances) == pytest.approx([0.21, 0.79])
    assert solution.trace(300)[9].iloc[-1] == pytest.approx(0.79)
    assert solution.policy.draw(seed=0)(0) == "run"
    with pytest.raises(sl.SterlingError, match="draw"):
        sl.collect(solution.policy, machine, steps=10)

    solution.save(tmp_path / "lottery.csv")
    again = sl.evaluate(tmp_path / "lottery.csv", machine, criterion="average")
    assert dict(again.measures) == pytest.approx({"cost": solution.start_value, "repairs": 0.01})
    assert again.visits == pytest.approx(solution.visits)


def of_choices(choices, **arguments):
    """`choices[state][action]` is the next state, the reward and the hours."""

    def outcomes(state, action):
        next_state, reward, hours = choices[state][action]
        yield 1, next_state, {"reward": reward, "hours": hours}

    return sl.MDP.from_function(
        outcomes, lambda state: choices.get(state, ()), "start", **arguments
    )


def test_a_limit_bounds_a_total_that_has_a_gainful_cycle():
    work = of_choices({"start": {"work": ("start", 3, 2), "stop": ("end", 1, 0)}}, discount=1)
    solution = sl.solve(work, at_most={"hours": 10})
    assert (solution.start_value, solution.prices["hours"]) == pytest.approx((16, 1.5))
    with pytest.raises(sl.SterlingError, match="unbounded"):
        sl.solve(work, at_least={"hours": 10})

    choices = {"start": {"go": ("far", -50, 0), "stop": ("end", 0, 0)}}
    choices["far"] = {"work": ("far", 3, 2), "stop": ("end", 0, 0)}
    with pytest.raises(sl.SterlingError, match="No policy is best"):
        sl.solve(of_choices(choices, discount=1), at_most={"hours": 10})


def test_waiting_for_ever_ends_a_total_only_if_it_takes_none_of_a_limited_measure():
    def waiting(hours):
        return of_choices(
            {"start": {"wait": ("start", 0, hours), "go": ("end", -4, 1)}}, discount=1
        )

    assert sl.solve(waiting(1), at_most={"hours": 5}).start_value == pytest.approx(-4)
    half = sl.solve(waiting(0), at_least={"hours": 0.5})
    assert half.start_value == pytest.approx(-2)
    assert isinstance(half.policy, sl.Lottery)


def test_goals_terminal_values_and_dead_ends():
    roads = {"toll": ("town", -6, 1), "lane": ("town", -2, 3), "quit": ("home", 0, 0)}
    trip = of_choices({"start": roads, "town": {"on": ("home", 99, 99)}})
    assert sl.solve(trip, goal="town", at_most={"hours": 2}).start_value == pytest.approx(-4)
    solution = sl.solve(trip, horizon=1, terminal_values={"town": 10}, at_most={"hours": 2})
    assert solution.start_value == pytest.approx(6)

    moves = np.array([[[0, 1], [1, 0], [1, 0]], [[0, 1]] * 3])
    rewards = np.array([[9, 2, 1], [-np.inf] * 3])
    risky = sl.MDP.from_arrays(moves, rewards, 0.5, start=0).with_measures(
        hours=np.array([[0, 1, 0], [0] * 3])
    )
    assert sl.solve(risky, at_most={"hours": 1}).start_value == pytest.approx(3)
    # Only the last of two steps may enter the dead end.
    assert sl.solve(risky, horizon=2, at_most={"hours": 0.5}).start_value == pytest.approx(6)


def test_with_durations_the_limit_is_per_unit_of_time():
    jobs = {"start": {"long": ("start", 12, 4), "short": ("start", 1, 1)}}
    shop = of_choices(jobs).with_measures(crane={"long": 1}).replace(duration="hours")
    solution = sl.solve(shop, criterion="average", at_most={"crane": 1 / 8})
    assert solution.start_value == pytest.approx(2)
    assert solution.policy.probabilities("start") == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"at_most": {"repair": 1}}, "Did you mean 'repairs'"),
        ({"at_most": 0.1}, "a limit for each measure"),
        ({"at_least": {"repairs": np.nan}}, "The limit on repairs"),
        ({"at_most": {"repairs": 1}, "temperature": 1}, "temperature= does not go"),
        ({"at_most": {"repairs": 1}, "method": "policy_iteration"}, "method= does not go"),
        ({"at_most": {"repairs": 1}, "tolerance": 1e-17}, "below what float64 can prove"),
    ],
)
def test_refusals(arguments, fault):
    with pytest.raises(sl.SterlingError, match=fault):
        sl.solve(worn_machine(), discount=0.9, **arguments)
