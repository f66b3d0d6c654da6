"""Linear features against their definitions, and the agents that learn with them."""

import gymnasium
import numpy as np
import pytest
from envs import Scripted, endless
from gymnasium import spaces
from hypothesis import given, strategies as st
from scipy import sparse

import sterling as sl
from sterling.agents import AGENTS

SQUARE = spaces.Box(-2, 2, (2,), np.float64)
KINDS = [sl.Tiles(4, 5), sl.Aggregate((3, 4)), sl.Fourier(2), sl.Polynomial(3), sl.RadialBasis(4)]


def features_at(features, point, space=SQUARE):
    """One step toward 1, with α = 1 from weights of 0, leaves x in the weights."""
    live = sl.Learner(sl.TD(step_size=1, function=sl.Linear(features)), space, 1)
    live.act(np.array(point))
    live.observe(1, np.array(point), True)
    return live.weights


@given(st.floats(-2, 2), st.floats(-2, 2))
def test_features_by_their_definitions(a, b):
    u, v = (a + 2) / 4, (b + 2) / 4
    cosines = [np.cos(np.pi * (i * u + j * v)) for i in range(3) for j in range(3)]
    assert features_at(sl.Fourier(2), [a, b]) == pytest.approx(cosines)
    powers = [1, a / 2, b / 2, a * a / 4, a * b / 4, b * b / 4]
    assert features_at(sl.Polynomial(2), [a, b]) == pytest.approx(powers)
    bumps = [
        np.exp(-((u - i) ** 2 + (v - j) ** 2) / (2 * 0.25**2))
        for i in (0, 0.5, 1)
        for j in (0, 0.5, 1)
    ]
    assert features_at(sl.RadialBasis(3, 0.5), [a, b]) == pytest.approx(bumps)
    group = min(int(3 * u), 2) * 4 + min(int(4 * v), 3)
    assert features_at(sl.Aggregate((3, 4)), [a, b]).tolist() == np.eye(12)[group].tolist()
    assert features_at(lambda s: [s[0], 0, 1], [a, b]).tolist() == [a, 0, 1]
    assert features_at(sl.Tiles(4, 5), [a, b]).reshape(4, -1).sum(axis=1).tolist() == [1] * 4


def test_tiles_generalize_over_one_tile_and_clip():
    here = features_at(sl.Tiles(8, 4), [0.01, 0.01])
    shared = [here @ features_at(sl.Tiles(8, 4), [0.01 + d, 0.01]) for d in (0, 0.25, 0.5, 1)]
    assert shared == [8, 6, 4, 0]
    assert (features_at(sl.Tiles(), [9, -9]) == features_at(sl.Tiles(), [2, -2])).all()
    hashed = features_at(sl.Tiles(), np.zeros(12), spaces.Box(-1, 1, (12,)))
    assert (len(hashed), hashed.sum()) == (2**20, 8)


@pytest.mark.parametrize("features", [*KINDS, lambda s: [1, *s]], ids=lambda f: type(f).__name__)
@pytest.mark.parametrize("agent", [sl.TD, sl.MonteCarlo, sl.LSTD, sl.Sarsa, sl.GradientQ])
def test_default_step_sizes_learn(agent, features):
    class Plane(Scripted):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.first = self.np_random.uniform(-2, 2, 2)
            return self.first, {}

    env = Plane(
        lambda env, action: (env.first, env.first.sum(), True, False, {}),
        None,
        SQUARE,
        spaces.Discrete(1),
    )
    learner = sl.train(agent(function=sl.Linear(features)), env, 6_000, seed=0)
    points = np.random.default_rng(0).uniform(-2, 2, (100, 2))
    assert np.std([learner.value(point) - point.sum() for point in points]) < 0.65


@pytest.mark.parametrize("features", KINDS[:4], ids=lambda f: type(f).__name__)
def test_a_number_as_the_initial_value(features):
    live = sl.Learner(sl.QLearning(initial_value=7, function=sl.Linear(features)), SQUARE, 2)
    assert live.value(np.array([0.3, -1.0])) == pytest.approx(7)


def test_cart_pole_asks_for_bounds_and_then_learns():
    with pytest.raises(sl.SterlingError, match=r"dimensions \[1, 3\].*low="):
        sl.train(sl.Sarsa(), "CartPole-v1", 1)
    high = np.array([2.4, 3, 0.21, 3.5])
    agent = sl.Sarsa(trace_decay=0.9, function=sl.Linear(sl.Tiles(8, 4, low=-high, high=high)))
    learner = sl.train(agent, "CartPole-v1", 300_000, seed=0)
    assert sl.evaluate(learner, gymnasium.make("CartPole-v1"), 10, seed=0).value > 300


def pump(observation):
    return {2 if observation[1] >= 0 else 0: 0.9, 1: 0.1}


@pytest.mark.parametrize(
    "agent",
    [
        sl.Sarsa(trace_decay=0.9, trace="true_online"),
        sl.Sarsa(n=4, function=sl.Linear(sl.Fourier(3))),
        sl.MonteCarloControl(),
        sl.LSTD(trace_decay=0.5, function=sl.Linear(sl.RadialBasis(4))),
        sl.TD(policy=pump, behavior="random", function=sl.Linear(lambda s: [1, *s])),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_resuming_on_a_twin_is_bit_for_bit(agent, tmp_path):
    options = {"seed": 0, "max_episode_steps": 10_000}
    whole = sl.train(agent, "MountainCar-v0", 12_000, **options)
    sl.train(agent, "MountainCar-v0", 9_000, checkpoint=tmp_path / "learner", **options)
    resumed = sl.load(tmp_path / "learner", agent=agent if isinstance(agent, sl.TD) else None)
    assert whole.weights.any()
    assert (resumed.train(3_000).weights == whole.weights).all()
    assert resumed.value(np.array([-0.5, 0])) == whole.value(np.array([-0.5, 0]))


def test_a_policy_over_features_is_a_snapshot():
    learner = sl.train(sl.Sarsa(trace_decay=0.9), "MountainCar-v0", 20_000, seed=0)
    policy = learner.policy
    before = sl.evaluate(learner, "MountainCar-v0", 20, seed=0).returns
    learner.train(50_000)
    assert (sl.evaluate(policy.__call__, "MountainCar-v0", 20, seed=0).returns == before).all()
    assert policy(np.zeros(2), mask=[0, 1, 0]) == 1
    with pytest.raises(sl.SterlingError, match=r"value\(observation\)"):
        _ = learner.values


def test_a_functions_own_error_comes_out():
    def features(observation):
        return [1 / int(abs(observation[1]) != 0)]

    with pytest.raises(ZeroDivisionError):
        sl.train(sl.TD(function=sl.Linear(features)), "MountainCar-v0", 10)


@pytest.mark.parametrize(
    "agent",
    [
        *(
            agent(function=sl.Linear(sl.Fourier(5)))
            for agent in AGENTS.values()
            if hasattr(agent, "function") and not agent.fits_at_once
            if agent not in (sl.A3C, sl.SAC, sl.TD3, sl.AlphaZero, sl.TreeStrap)
        ),
        sl.A3C(function=sl.Linear(sl.Fourier(5)), threads=1),
        sl.TD(n=(2, 4)),
        sl.TD(trace_decay=0.9, trace="true_online"),
        sl.TD(trace_decay=0.5, view="forward", online=False, step_size=0.01),
        sl.MonteCarlo(behavior="random", weighting="ordinary"),
        sl.MonteCarloControl(behavior="random"),
        sl.Sarsa(trace_decay=0.9, trace="replacing"),
        sl.Sarsa(trace_decay=0.5, view="forward"),
        sl.QLearning(trace_decay=0.9),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_the_contract_holds_for_variants(agent):
    sl.check_agent(agent)


@pytest.mark.parametrize("agent", [sl.TD, sl.Sarsa, sl.QLearning, sl.EmphaticTD, sl.GradientTD])
def test_traces_are_cleared_after_a_time_limit(agent):
    live = sl.Learner(agent(trace_decay=1, step_size=0.5), 2, 1, discount=1)
    for state, reward in enumerate([0, 1]):
        live.act(state)
        live.observe(reward, state, truncated=True)
    assert live.values.tolist() == [0, 0.5]


@pytest.mark.parametrize(
    ("make", "problem", "message"),
    [
        (
            lambda: sl.TD(policy=["wait"] * 3, behavior=["cut"] * 3),
            "forest",
            "never takes the action 'wait'",
        ),
        (
            lambda: sl.QLearning(behavior=["cut"] * 3),
            "forest",
            "never takes the action 'wait' in state 0",
        ),
        (lambda: sl.TD(n=3, trace_decay=0.5), "forest", "either n"),
        (lambda: sl.TD(trace="true_online", behavior="random"), "forest", "on-policy"),
        (lambda: sl.Sarsa(trace="replacing", function=sl.Linear(sl.Fourier())), "forest", "0 or 1"),
        (lambda: sl.QLearning(trace="true_online"), "forest", "use Sarsa"),
        (lambda: sl.TD(function=sl.Linear(np.eye(4))), "forest", "each of the 3 states"),
        (lambda: sl.TD(function=sl.Linear(np.eye(4))), "MountainCar-v0", "finite observation"),
        (lambda: sl.TD(function=sl.Tiles()), "forest", "Linear"),
        (lambda: sl.TD(function=sl.Linear(sl.Tiles())), "student", "numbers or tuples"),
        (lambda: sl.TD(function=sl.Linear(sl.Fourier(9))), "Acrobot-v1", "1,000,000 features"),
        (lambda: sl.LSTD(), "Acrobot-v1", "at most 5,000"),
        (lambda: sl.Sarsa(epsilon=sl.Visits(per="state")), "MountainCar-v0", "per='step'"),
        (lambda: sl.Sarsa(), "Pendulum-v1", "finite action space"),
        (lambda: sl.DifferentialSarsa(), "gambler", "never end"),
        (lambda: sl.MonteCarloControl(exploring_starts=True), endless, "needs a model"),
    ],
)
def test_combinations_that_make_no_sense(make, problem, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.train(make(), problem, 0)


@pytest.mark.parametrize(
    ("problem", "policy", "message"),
    [
        ("blackjack", lambda hand: "Stick", "no available action in state .*'stick', 'hit'"),
        (endless, lambda state: "up", "no available action in state 0"),
        (endless, {1: 0}, "no available action in state 0, which was reached"),
    ],
)
@pytest.mark.parametrize("agent", [sl.TD, sl.QLearning])
def test_a_policy_without_a_valid_action(agent, problem, policy, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.train(agent(policy=policy), problem, 10)


@pytest.mark.parametrize(("space", "seen"), [(1, 0), (SQUARE, np.zeros(2))])
def test_a_policy_is_given_the_real_mask(space, seen):
    live = sl.Learner(sl.TD(policy=lambda _, mask: int(np.flatnonzero(mask)[-1])), space, 3)
    assert [live.act(seen, mask) for mask in ([1, 1, 0], [1, 0, 0], None)] == [1, 0, 2]


def test_a_behavior_that_misses_an_action_on_a_continuous_space():
    with pytest.raises(sl.SterlingError, match="behavior never takes"):
        sl.train(sl.TD(policy=lambda _: 2, behavior=lambda _: 0), "MountainCar-v0", 1)


def test_sparse_features_are_saved(tmp_path):
    agent = sl.TD(function=sl.Linear(sparse.eye_array(5, 4)))
    learner = sl.train(agent, "random-walk", 100, checkpoint=tmp_path / "learner")
    assert (sl.load(tmp_path / "learner").values == learner.values).all()


@pytest.mark.parametrize(
    ("agent", "problem"),
    [
        (sl.MonteCarloControl(), sl.problems.windy_gridworld),
        (sl.MonteCarloControl(exploring_starts=True), sl.problems.gridworld),
        (sl.GradientQ(), sl.problems.gridworld),
    ],
)
def test_defaults_find_a_way_where_episodes_have_no_time_limit(agent, problem):
    model = problem(discount=0.99)
    table = sl.compare(agent, model, 2e6, seeds=3, metric="gap", points=1)
    own = (
        sl.solve(model).start_value - sl.evaluate(sl.train(agent, model, 2e6, seed=0), model).value
    )
    assert table.runs.final[0] == pytest.approx(own, abs=1e-6)
    assert table.runs.final.max() < 4


def test_monte_carlo_needs_episodes_that_end():
    with pytest.raises(sl.SterlingError, match="max_episode_steps"):
        sl.train(sl.MonteCarlo(), "forest", 100)
