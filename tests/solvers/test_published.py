"""Published results of prediction and control. A simulated figure has four standard errors."""

import gymnasium
import numpy as np
import pytest

import sterling as sl
from sterling import problems

BAIRD = {
    "function": sl.Linear(problems.baird_features()),
    "initial_value": [1, 1, 1, 1, 1, 1, 10, 1],
    "policy": ["solid"] * 7,
    "behavior": [[6 / 7, 1 / 7]] * 7,
}


def test_the_ab_example():
    episodes = [["A", 0, "B", 0], *[["B", 1]] * 6, ["B", 0]]
    assert sl.train_batch(sl.MonteCarlo(), episodes, 1).values == pytest.approx([0, 0.75])
    assert sl.train_batch(sl.TD(), episodes, 1).values == pytest.approx([0.75, 0.75])


@pytest.mark.parametrize(
    ("agent", "values"), [(sl.MonteCarlo, [43, 38, 23, 13, 3]), (sl.TD, [40, 30, 20, 13, 3])]
)
def test_driving_home(agent, values):
    live = sl.Learner(agent(step_size=1, initial_value=[30, 35, 15, 10, 3, 0]), 6, 1, discount=1)
    for place, minutes in enumerate([5, 15, 10, 10, 3]):
        live.act(place)
        live.observe(minutes, place + 1, terminated=place == 4)
    assert live.values[:5].tolist() == values


def test_the_walks_have_their_exact_values():
    assert sl.solve("random-walk").values == pytest.approx(np.arange(1, 6) / 6, abs=1e-6)
    assert sl.solve("random-walk-19").values == pytest.approx(np.arange(-9, 10) / 10, abs=1e-6)
    long = sl.evaluate("random", "random-walk-1000")
    assert long.values[[0, 99, 249, 499]] == pytest.approx(
        [-0.921960, -0.754177, -0.472702, -0.000943], abs=1e-6
    )
    lengths = [
        sl.evaluate("random", name, reward=1).value for name in ("random-walk", "random-walk-19")
    ]
    assert [*lengths, long.visits.sum()] == pytest.approx([9, 100, 83.1524], abs=1e-4)


def test_td_beats_monte_carlo_on_the_short_walk():
    for agent, rates, errors in [
        (sl.TD(initial_value=0.5), [0.05, 0.1, 0.15], [0.036, 0.055, 0.071]),
        (
            sl.MonteCarlo(initial_value=0.5, first_visit=False),
            [0.01, 0.02, 0.04],
            [0.097, 0.082, 0.106],
        ),
    ]:
        options = {"settings": {"step_size": rates}, "metric": "value_error", "points": 1}
        table = sl.compare(agent, "random-walk", episodes=100, seeds=300, **options)
        assert table.to_frame().final.tolist() == pytest.approx(errors, abs=0.012)


@pytest.mark.parametrize(
    ("problem", "kind", "name", "best"),
    [
        (
            "19",
            {},
            "n",
            {
                1: (0.8, 0.345),
                2: (0.6, 0.277),
                4: (0.4, 0.264),
                16: (0.15, 0.317),
                64: (0.05, 0.413),
            },
        ),
        (
            "19",
            {"view": "forward", "online": False, "summed": False},
            "trace_decay",
            {
                0: (0.8, 0.345),
                0.4: (0.8, 0.275),
                0.8: (0.4, 0.258),
                0.95: (0.15, 0.321),
                1: (0.02, 0.490),
            },
        ),
        (
            "19",
            {},
            "trace_decay",
            {0.4: (0.7, 0.270), 0.8: (0.3, 0.263), 0.95: (0.1, 0.334), 1: (0.02, 0.504)},
        ),
        (
            "19",
            {"trace": "true_online"},
            "trace_decay",
            {0.4: (0.7, 0.275), 0.8: (0.4, 0.255), 0.95: (0.2, 0.315)},
        ),
        (
            "1000",
            {"function": sl.Linear(sl.Aggregate(20))},
            "n",
            {1: (0.8, 0.352), 4: (0.4, 0.286), 16: (0.15, 0.335)},
        ),
    ],
)
def test_the_random_walk_curves(problem, kind, name, best):
    agents = {str(x): sl.TD(step_size=rate, **kind, **{name: x}) for x, (rate, _) in best.items()}
    table = sl.compare(
        agents, f"random-walk-{problem}", episodes=10, seeds=200, metric="value_error"
    )
    errors = table.to_frame()
    margins = errors.high - errors.low + 0.01
    assert (np.abs(errors["mean"] - [error for _, error in best.values()]) < margins).all(), errors


def test_the_limits_of_state_aggregation():
    model = problems.random_walk_1000()
    groups = {"function": sl.Linear(sl.Aggregate(10))}
    mean = [-0.8301, -0.6516, -0.4661, -0.2791, -0.0867, 0.0928, 0.2791, 0.4661, 0.6516, 0.8301]
    fixed = [-0.6932, -0.4805, -0.3033, -0.1458, -0.0009, 0.1224, 0.2497, 0.3881, 0.5437, 0.7305]
    for agent, limit in [
        (sl.MonteCarlo(first_visit=False, **groups), mean),
        (sl.LSTD(trace_decay=1, **groups), mean),
        (sl.TD(**groups), fixed),
        (sl.LSTD(**groups), fixed),
    ]:
        assert sl.train(agent, model, episodes=100_000, seed=0).weights == pytest.approx(
            limit, abs=0.03
        )


@pytest.mark.parametrize("agent", [sl.TD, sl.LSTD])
@pytest.mark.parametrize("decay", [0, 0.8])
def test_boyan(agent, decay):
    fading = {"step_size": sl.Visits(1_000, "step", start=0.1)} if agent is sl.TD else {}
    agent = agent(trace_decay=decay, **fading, function=sl.Linear(problems.boyan_features()))
    weights = sl.train(agent, "boyan", episodes=200_000, seed=0).weights
    assert weights == pytest.approx([-24, -16, -8, 0], abs=0.1)


def test_baird_diverges_under_td_and_not_under_tdc():
    td = sl.train(sl.TD(step_size=0.01, **BAIRD), "baird", 0, seed=0)
    assert np.sqrt(np.mean(td.values**2)) == pytest.approx(5.318432)
    runs = [sl.train(td.agent, "baird", 1_000, seed=seed).weights for seed in range(200)]
    assert np.mean(runs, axis=0) == pytest.approx([114.4337] * 6 + [6.85, 335.0012], rel=0.05)
    with pytest.raises(sl.Diverged, match=r"after [\d,]+ steps.*off-policy"):
        td.train(10_000_000)
    for variant in ("tdc", "gtd2"):
        agent = sl.GradientTD(step_size=0.005, second_step_size=0.05, variant=variant, **BAIRD)
        values = sl.train(agent, "baird", 20_000, seed=0).values
        # These features can give any values, so the projected Bellman error is the plain one.
        assert np.sqrt(np.mean((0.99 * values[6] - values) ** 2)) < 0.02
        assert np.sqrt(np.mean(values**2)) < 5.318432


@pytest.mark.parametrize("weighting", ["weighted", "ordinary", "per_decision"])
def test_blackjack_by_importance_sampling(weighting):
    model = problems.blackjack().replace(start=(13, 2, True))
    agent = sl.MonteCarlo(
        policy=lambda hand: "stick" if hand.total >= 20 else "hit",
        behavior="random",
        weighting=weighting,
    )
    value = sl.train(agent, model, episodes=5e6, seed=0).value((13, 2, True))
    assert value == pytest.approx(-0.277204, abs=0.006)


def test_weighted_sampling_where_the_variance_is_infinite_or_the_ratio_overflows():
    def outcomes(state, action):
        return [(1, "end", 0)] if action == "right" else [(0.9, state, 0), (0.1, "end", 1)]

    model = sl.MDP.from_function(outcomes, lambda s: ["left", "right"] if s == 0 else [], 0, 1)
    agent = sl.MonteCarlo(policy={0: "left"}, behavior="random")
    assert sl.train(agent, model, episodes=1_000, seed=0).value(0) == pytest.approx(1, abs=1e-12)

    live = sl.Learner(sl.MonteCarlo(policy=[0], behavior="random"), 1, 2, discount=1, seed=0)
    for reward, length in [(1, 2_000), (3, 2_001)]:
        for step in range(1, length + 1):
            while live.act(0) != 0:
                pass
            is_last = step == length
            live.observe(reward if is_last else 0, 0, is_last)
    assert live.value(0) == pytest.approx((1 + 2 * 3) / 3)


@pytest.mark.parametrize("settings", [{}, {"exploring_starts": True}, {"behavior": "random"}])
def test_monte_carlo_control_at_blackjack(settings):
    learner = sl.train(sl.MonteCarloControl(**settings), "blackjack", episodes=3e6, seed=0)
    assert sl.evaluate(learner, "blackjack").value > -0.043113 - 0.002


def test_easy21():
    model = problems.easy21()
    best = sl.solve(model)
    values = [sl.evaluate(policy, model).value for policy in (best, ["stick"] * 210, "random")]
    assert values == pytest.approx([0.063076, 0.044934, -0.101316], abs=1e-6)
    hits = [(10, 12)] * 3 + [(9, 13)] * 3 + [(9, 14), (8, 15), (8, 16), (7, 16)]
    for dealer, player in model.states:
        assert (best.policy((dealer, player)) == "hit") == (
            hits[dealer - 1][0] <= player <= hits[dealer - 1][1]
        )
    states = [model.states.index(state) for state in [(1, 1), (5, 10), (10, 16), (10, 21)]]
    q = [0.316756, -0.109687, 0.107738, 0.199956, -0.296773, -0.238628, 0.937562, -0.648650]
    assert best.q[states].ravel() == pytest.approx(q, abs=1e-6)

    assigned = {"step_size": sl.Visits(), "epsilon": sl.Visits(100, "state")}
    linear = {"step_size": 0.01, "epsilon": 0.05, "function": sl.Linear(problems.easy21_features)}
    agents = {
        "default": sl.MonteCarloControl(),
        "assigned": sl.MonteCarloControl(**assigned),
        "traces": sl.Sarsa(trace_decay=0.5, **assigned),
        "linear": sl.Sarsa(**linear),
    }
    table = sl.compare(agents, model, episodes=2e6, seeds=4, metric="gap", points=1).to_frame()
    default, assigned, traces, linear = 0.063076 - table.final
    assert default > 0.063076 - 0.002
    assert min(assigned, traces) > 0.044934, "they beat always sticking"
    assert linear > 0


def test_the_windy_gridworld():
    options = [{}, {"king": True}, {"king": True, "stay": True}]
    lengths = [sl.solve(problems.windy_gridworld(**o)).start_value for o in options]
    assert lengths == pytest.approx([-15, -7, -7])
    table = sl.compare(
        sl.Sarsa(step_size=0.5, epsilon=0.1),
        "windy-gridworld",
        episodes=170,
        seeds=100,
        metric="length",
    )
    assert 170 * table.to_frame()["mean"][0] == pytest.approx(8_220, abs=0.7 * 230)


def test_the_cliff():
    assert sl.solve("cliff-walking").start_value == pytest.approx(-13)
    agents = [
        agent(step_size=0.5, epsilon=0.1) for agent in (sl.QLearning, sl.Sarsa, sl.ExpectedSarsa)
    ]
    curves = sl.compare(agents, "cliff-walking", episodes=500, seeds=100).curves
    means = curves[curves.episodes > 100].groupby("agent", sort=False)["mean"].mean()
    assert (np.abs(means - [-49.9, -27.7, -21.1]) < 0.7 * np.array([3.7, 4.1, 1.0])).all()
    q_learner = sl.train(agents[0], "cliff-walking", episodes=500, seed=0)
    assert sl.evaluate(q_learner, "cliff-walking").value == -13


def test_maximization_bias():
    agents = [agent(step_size=0.1, epsilon=0.1) for agent in (sl.QLearning, sl.DoubleQLearning)]
    table = sl.compare(
        agents, "maximization-bias", episodes=300, seeds=1_000, metric="length", points=300
    )
    single, double = table.curves["mean"].to_numpy().reshape(2, 300) - 1
    assert single[[20, 99, 299]] == pytest.approx([0.94, 0.46, 0.12], abs=0.06)
    assert double[[0, 99, 299]] == pytest.approx([0.5, 0.09, 0.07], abs=0.06)


def test_access_control():
    agent = sl.DifferentialSarsa(step_size=0.01, gain_step_size=0.01, epsilon=0.1)
    learner = sl.train(agent, "access-control", 2e6, seed=0, max_episode_steps=1e6)
    assert learner.returns[-1] / 1e6 == pytest.approx(2.634, abs=0.015)
    learner = sl.train(sl.DifferentialSarsa(), "access-control", 5e6, seed=0)
    assert sl.evaluate(learner, "access-control", criterion="average").value > 0.99 * 2.747642
    assert learner.gain == pytest.approx(2.74, abs=0.05)


def test_mountain_car_as_in_the_book():
    agent = sl.Sarsa(step_size=0.5 / 8, epsilon=0, function=sl.Linear(sl.Tiles(8, 8)))
    table = sl.compare(
        agent, "MountainCar-v0", episodes=500, seeds=20, points=5, discount=1, max_episode_steps=1e5
    )
    assert table.to_frame().final[0] == pytest.approx(-118, abs=4)


def test_default_sarsa_lambda_solves_mountain_car():
    env = gymnasium.make("MountainCar-v0")
    learners = (
        sl.train(sl.Sarsa(trace_decay=0.9), "MountainCar-v0", 500_000, seed=s) for s in range(10)
    )
    assert sum(sl.evaluate(learner, env, 100, seed=0).value >= -110 for learner in learners) >= 8
