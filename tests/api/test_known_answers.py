"""Published and exactly computed answers for the catalog's problems and Gymnasium's."""

import itertools

import numpy as np
import pandas as pd
import pytest

import sterling as sl
from sterling import problems
from sterling.solvers.methods import METHODS


def near(expected, digits=6):
    return pytest.approx(expected, abs=1.1 * 10.0**-digits)


@pytest.mark.parametrize("method", ["auto", "direct", "iterative"])
@pytest.mark.parametrize(
    ("discount", "values"),
    [
        (0, [-2, -2, -2, 10, 1, -1, 0]),
        (0.9, [-5.012729, 0.942655, 4.087021, 10, 1.908392, -7.637608, 0]),
        (1, [-12.543210, 1.456790, 4.320988, 10, 0.802469, -22.543210, 0]),
    ],
)
def test_student_mrp(discount, values, method):
    assert sl.solve(problems.student_mrp(discount), method, 1e-8).values == near(values)


def test_a_day_of_the_student_mrp():
    process = problems.student_mrp()
    rewards = [process.R[process.states.index(s)] for s in ("C1", "C2", "C3", "Pass", "Sleep")]
    assert np.polyval(rewards[::-1], 0.5) == -2.25


def test_student():
    model = problems.student()
    assert model.states == ["C1", "C2", "C3", "FB", "Sleep"]
    random = sl.evaluate("random", model).values
    assert random == near([-1.307692, 2.692308, 7.384615, -2.307692, 0])
    solution = sl.solve(model)
    assert solution.values == near([6, 8, 10, 6, 0])
    one_step = sl.solve(model, horizon=1, terminal_values=random)
    pairs = {
        ("C1", "study"): (6, 0.692308),
        ("C1", "facebook"): (5, -3.307692),
        ("C2", "study"): (8, 5.384615),
        ("C2", "sleep"): (0, 0),
        ("C3", "study"): (10, 10),
        ("C3", "pub"): (9.4, 4.769231),
        ("FB", "quit"): (6, -1.307692),
        ("FB", "facebook"): (5, -3.307692),
    }
    for (state, action), expected in pairs.items():
        at = model.states.index(state), model.actions.index(action)
        assert (solution.q[at], one_step.q[0][at]) == near(expected)


def test_gridworld_5x5():
    model = problems.gridworld_5x5()
    random = """3.3090 8.7893 4.4276 5.3224 1.4922  1.5216 2.9923 2.2501 1.9076 0.5474
        0.0508 0.7382 0.6731 0.3582 -0.4031  -0.9736 -0.4355 -0.3549 -0.5856 -1.1831
        -1.8577 -1.3452 -1.2293 -1.4229 -1.9752"""
    best = """21.9775 24.4194 21.9775 19.4194 17.4775  19.7797 21.9775 19.7797 17.8018 16.0216
        17.8018 19.7797 17.8018 16.0216 14.4194  16.0216 17.8018 16.0216 14.4194 12.9775
        14.4194 16.0216 14.4194 12.9775 11.6797"""
    assert sl.evaluate("random", model).values == near(np.array(random.split(), float), 4)
    assert sl.solve(model).values == near(np.array(best.split(), float), 4)
    assert sl.solve(model).value((0, 1)) == near(10 / (1 - 0.9**5))


def test_gridworld_4x4():
    model = problems.gridworld_4x4()
    random = [0, -14, -20, -22, -14, -18, -20, -20, -20, -20, -18, -14, -22, -20, -14, 0]
    assert sl.evaluate("random", model).values == near(random)
    best = sl.solve(model)
    assert best.values == near([-min(r + c, 6 - r - c) for r, c in model.states])
    steps = list(itertools.islice(sl.sweeps(model, policy="random"), 10))
    assert steps[1].values[:4] == near([0, -1.75, -2, -2])
    assert steps[2].values[:4] == near([0, -2.4375, -2.9375, -3])
    assert steps[9].values[:4] == near([0, -6.137970, -8.352356, -8.967316])
    assert sl.evaluate(steps[2].policy, model).values == near(best.values)


def test_car_rental():
    model = problems.jacks_car_rental()
    best = sl.solve(model)
    states = [(0, 0), (10, 10), (20, 20), (20, 0), (0, 20)]
    assert list(map(best.value, states)) == near(
        [421.4141, 574.9483, 636.9896, 554.9477, 567.7685], 4
    )
    moves = best.choices.reshape(21, 21).tolist()
    assert moves[20] == [5, 5, 5, 5, 4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1, 1, 0, 0, 0]
    assert moves[10] == [4, 4, 3, 3, 2, 1] + [0] * 15
    assert moves[0] == [0] * 8 + [-1, -1, -2, -2, -2, -3, -3, -3, -3, -3, -4, -4, -4]
    assert sl.evaluate(lambda cars: 0, model).values[[0, -1]] == near([407.1790, 611.4034], 4)
    steps = sl.sweeps(model, "policy_iteration", initial_policy=[0] * 441)
    assert [sweep.changes for sweep in steps] == [318, 272, 79, 8, 0]


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"real_time"}))
def test_gambler(method):
    best = sl.solve(problems.gambler(), method, tolerance=1e-9)
    values = {25: 0.16, 50: 0.4, 75: 0.64, 1: 0.002066, 10: 0.043463, 51: 0.403098, 99: 0.964333}
    assert {state: best.value(state) for state in values} == near(values)
    stakes = {25: [25], 50: [50], 75: [25], 51: [1, 49], 64: [11, 14, 36]}
    assert {state: best.best_actions(state) for state in stakes} == stakes
    assert (best.to_frame().margin == 0).sum() == 72
    assert all(min(s, 100 - s) in best.best_actions(s) for s in range(1, 100))


def test_gambler_at_other_odds():
    assert sl.solve(problems.gambler(0.25)).value(50) == near(0.25)
    lucky = sl.solve(problems.gambler(0.55))
    assert (lucky.value(1), lucky.value(10), lucky.policy(10)) == near((0.181818, 0.865569, 1))


@pytest.mark.parametrize("method", METHODS)
def test_forest(method):
    best = sl.solve("forest", method)
    assert best.values == near([26.244, 29.484, 33.484])
    assert best.q[:, 1] == near([23.6196, 24.6196, 25.6196])
    assert list(best.choices) == ["wait"] * 3


@pytest.mark.parametrize(
    ("slip", "values"), [(0, [-5, -6, -6]), (0.1, [-5.386700, -6.338274, -6.442898])]
)
def test_racetrack(slip, values):
    model = problems.racetrack(slip=slip)
    assert len(model.states) == 1_000
    for method in ("auto", "real_time"):
        best = sl.solve(model, method)
        assert [best.value((8, column, 0, 0)) for column in (1, 2, 3)] == near(values)
        assert best.start_value == near(np.mean(values))
    assert np.isnan(best.values).sum() > 800
    assert "that the policy reaches" in repr(best)


def test_blackjack():
    model = problems.blackjack()
    cautious = sl.evaluate(lambda hand: "stick" if hand.total >= 20 else "hit", model)
    states = [model.states.index(state) for state in [(13, 2, True), (20, 10, False)]]
    assert [*cautious.values[states], cautious.value] == near([-0.277204, 0.434958, -0.350111])
    best = sl.solve(model)
    assert best.start_value == near(-0.043113)
    assert (best.value((13, 2, True)), best.value((16, 10, False))) == near((0.046636, -0.569307))
    sticks = {
        False: [17, 13, 13, 12, 12, 12, 17, 17, 17, 17],
        True: [19, 18, 18, 18, 18, 18, 18, 18, 19, 19],
    }
    for hand in model.states:
        assert (best.policy(hand) == "stick") == (hand.total >= sticks[hand[2]][hand.dealer - 1])
    margins = best.to_frame().set_index(["total", "dealer", "usable_ace"]).margin
    assert (margins[12, 4, False], margins[16, 10, False]) == near((0.0025, 0.0065), 4)
    plain = problems.blackjack(naturals=False)
    assert (len(plain.states), sl.solve(plain).start_value) == near((200, -0.046556))


def test_chain_walk():
    best = sl.solve("chain-walk")
    assert list(map(best.value, (1, 10, 25))) == near([0.243151, 2.588377, 0.049533])
    for state in range(1, 51):
        action = "right" if state <= 9 or 26 <= state <= 41 else "left"
        assert best.best_actions(state) == (["left", "right"] if state in (10, 41) else [action])


def test_access_control():
    model = problems.access_control()
    best = sl.solve(model, criterion="average")
    assert best.gain == near(2.747642)
    for free, priority in model.states:
        accepts = free >= {1: 11, 2: 4, 4: 1, 8: 1}[priority]
        assert (best.policy((free, priority)) == "accept") == accepts
    assert sl.evaluate(lambda _: "accept", model, criterion="average").value == near(2.181413)


def test_the_best_epsilon_greedy_access_control():
    frame = problems.access_control().to_frame()
    slips = frame[frame.free > 0].replace({"accept": "reject", "reject": "accept"})
    slips["probability"] *= 0.05
    frame.loc[frame.free > 0, "probability"] *= 0.95
    noisy = sl.MDP.from_table(pd.concat([frame, slips]))
    assert sl.solve(noisy, criterion="average").gain == near(2.646894)


@pytest.mark.parametrize(
    ("version", "gain", "left", "values"),
    [
        ("strehl", 668.807339, 5, near([6137.9315, 16795.5590], 4)),
        ("osband", 0.428622, 0.005, near([4.669300, 9.473156])),
    ],
)
def test_river_swim(version, gain, left, values):
    model = problems.river_swim(version=version)
    assert sl.solve(model).values[[0, 5]] == values
    best = sl.solve(model, criterion="average")
    assert best.gain == near(gain)
    assert set(best.choices) == {"right"}
    assert sl.evaluate(["left"] * 6, model, criterion="average").value == near(left)


def test_river_swim_paid_only_on_staying():
    model = problems.river_swim(version="osband").replace(reward=lambda s, a, to: s == to == 5)
    assert sl.solve(model, criterion="average").gain == near(0.257173)


def test_inventory_orders_up_to_one_level():
    model = problems.inventory()
    orders = sl.solve(model).choices
    assert len({stock + order for stock, order in enumerate(orders) if order}) == 1
    assert sl.evaluate([0] * 21, model).value == near(5 * 10 / (1 - 0.95))


def test_machine_replacement_by_renewal():
    """Replacing at level k makes cycles of k / wear periods."""
    costs = [(20 + sum(range(k)) / 0.3) / (k / 0.3) for k in range(1, 10)]
    assert sl.solve("machine-replacement", criterion="average").gain == near(min(costs))


@pytest.mark.parametrize(
    ("env", "options", "settings", "value"),
    [
        ("Taxi-v4", {}, {"discount": 0.99}, 6.3275),
        ("Taxi-v4", {}, {"discount": 1}, 7.93),
        ("Taxi-v4", {"is_rainy": True}, {"discount": 1}, 3.9546),
        ("CliffWalking-v1", {}, {"discount": 0.99}, -12.2479),
        ("FrozenLake-v1", {}, {"discount": 1}, 0.8235),
        ("FrozenLake-v1", {}, {"discount": 1, "horizon": 100}, 0.7442),
        ("FrozenLake-v1", {"is_slippery": False}, {"discount": 1}, 1),
    ],
)
def test_gymnasium(env, options, settings, value):
    model = sl.MDP.from_gymnasium(env, **options)
    best = sl.solve(model, **settings)
    assert best.start_value == near(value, 4)
    assert sl.evaluate(best.policy, model, **settings).value == near(value, 4)


@pytest.mark.parametrize(
    ("name", "first", "mean"),
    [
        ("riverswim_mdp", 6137.931464, 10577.767794),
        ("machine", -5.300472, -8.924537),
        ("ruin", 0, 13.168151),
        ("inventory1", 449.703131, 479.201182),
        ("population", 5305.106407, -4001.561683),
    ],
)
def test_public_tables(data, name, first, mean):
    values = sl.solve(sl.read_model(data / "tables" / f"{name}.csv", 0.95)).values
    assert (values[0], values.mean()) == near((first, mean))


def test_stacked_models(data):
    path = data / "tables" / "riverswim_outcomes.csv"
    with pytest.raises(sl.SterlingError, match=r"100 models.*'idoutcome'"):
        sl.read_model(path, 0.95)
    frame = pd.read_csv(path)
    for outcome, expected in enumerate([(151.022128, 502.972568), (489.328658, 955.630796)]):
        values = sl.solve(sl.MDP.from_table(frame[frame.idoutcome == outcome], 0.95)).values
        assert (values[0], values.mean()) == near(expected)


def test_icu_sepsis(data):
    folder = data / "icu-sepsis"
    model = sl.read_model(folder / "transitions.csv.gz", 1, start=folder / "start.csv")
    policies = [sl.solve(model), folder / "clinician.csv", "random"]
    estimates = [sl.evaluate(policy, model) for policy in policies]
    assert [e.value for e in estimates] == near([0.87514170, 0.78184489, 0.78007090], 8)
    assert [e.visits[:713].sum() for e in estimates] == near([10.9917, 9.2379, 9.4623], 4)
    with np.load(folder / "dynamics.npz") as arrays:
        same = sl.MDP.from_arrays(arrays["tx_mat"], arrays["r_mat"], 1, start=arrays["d_0"])
    assert sl.solve(same).start_value == near(0.87514170, 8)
