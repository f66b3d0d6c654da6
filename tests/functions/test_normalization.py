"""What an agent with a network learns does not depend on the units of the problem."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import Phase, given, settings, strategies as st

import sterling as sl
from sterling.functions.networks.inputs import Scaled
from sterling.functions.networks.normalization import FIXED, Standardizer

pytestmark = pytest.mark.usefixtures("interpreted")

NETWORK = sl.Network(6, activation="tanh")
REPLAY = {"function": NETWORK, "batch_size": 4, "learning_starts": 20, "train_every": 2}
PROBES = np.random.default_rng(0).normal(size=(5, 2))


class Drift(gymnasium.Env):
    """Keep a point near 0. It is shown as shift + scale · x, and rewards are multiples of `pay`."""

    observation_space = spaces.Box(-1e30, 1e30, (2,), np.float64)

    def __init__(self, shift=0.0, scale=1.0, pay=1.0, continuous=False):
        self.shift, self.scale, self.pay = shift, scale, pay
        self.action_space = spaces.Box(0, 1, (1,)) if continuous else spaces.Discrete(2)

    def shown(self, x):
        return self.shift + self.scale * x

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.normal(size=2), 0
        return self.shown(self.x), {}

    def step(self, action):
        self.x = 0.8 * self.x + np.sum(action) - 0.5 + self.np_random.normal(0, 0.1, 2)
        self.steps += 1
        reward = -abs(self.x[0]) if self.steps > 2 else 0.0
        return self.shown(self.x), self.pay * reward, self.steps == 8, False, {}


def outputs(agent, **units):
    """The outputs of the policy's function at some points, in the units of the plain problem."""
    env = Drift(**units, continuous=agent.needs_continuous_actions)
    learned = sl.train(agent, env, steps=96, seed=0)._run.learned()
    unit = env.pay if learned.distribution is None else 1
    return learned.policy_function.table(env.shown(PROBES)) / unit


powers = st.floats(-8, 8).map(lambda power: 10.0**power)


@pytest.mark.parametrize(
    "agent",
    [
        sl.DQN(**REPLAY, target_every=10, dueling=True),
        sl.QLearning(function=NETWORK, epsilon=0.5),
        sl.Sarsa(function=NETWORK, epsilon=0.5, trace_decay=0.8),
        sl.TD(function=NETWORK),
        sl.Reinforce(function=NETWORK),
        sl.ActorCritic(function=NETWORK, trace_decay=0.5),
        sl.PPO(function=NETWORK, rollout=16, epochs=2, minibatches=2),
        sl.A2C(function=NETWORK, rollout=16),
        sl.SAC(**REPLAY),
        sl.TD3(**REPLAY),
    ],
    ids=lambda agent: type(agent).__name__,
)
@settings(max_examples=3, phases=[Phase.generate])
@given(shift=st.floats(-1e4, 1e4), scale=powers, pay=powers)
def test_learning_does_not_depend_on_units(agent, shift, scale, pay):
    plain = outputs(agent)
    scales = scale * np.array([1, 1e3])
    other = outputs(agent, shift=shift * scales, scale=scales, pay=1e3 * pay)
    assert np.ptp(plain) > 1e-3
    assert other == pytest.approx(plain, abs=1e-3 * np.ptp(plain))


def test_a_fit_to_a_log_does_not_depend_on_units(monkeypatch):
    monkeypatch.setattr("sterling.agents.batch.fitted_q._updates", lambda *_: 5)

    def values(**units):
        env = Drift(**units)
        log = sl.collect("random", env, steps=80, seed=0)
        learner = sl.train(sl.FittedQ(function=NETWORK, iterations=2), log, discount=0.9, seed=0)
        return [learner.value(point) / env.pay for point in env.shown(PROBES)]

    assert values(shift=100, scale=1e-3, pay=1e5) == pytest.approx(values(), rel=1e-3)


@given(st.integers(0, 2**32), st.integers(2, 300))
def test_inputs_are_standardized_and_none_is_far_out(seed, count):
    rng = np.random.default_rng(seed)
    rare = np.arange(count) == 0
    normal = rng.normal(5, 3, (4, count))
    states = np.column_stack([normal[0], np.full(count, 0.1), rare, *normal[1:]])
    start = Scaled(np.full(6, 1.0), np.full(6, 2.0))
    standardizer = Standardizer.of(start, np.array([0, 1, 2, 3, 3, FIXED]))
    scaled = standardizer.scaled()
    for state in states:
        standardizer.add(state)
    inputs = (states - scaled.center) * scaled.factor
    for group in inputs[:, 0], inputs[:, 3:5]:
        assert (group.mean(), group.std()) == pytest.approx((0, 1), abs=1e-9)
    assert not inputs[:, 1].any()
    assert inputs[0, 2] == pytest.approx(min((count - 1) ** 0.5, 10))
    assert inputs[:, 5] == pytest.approx(2 * (states[:, 5] - 1))


@pytest.mark.parametrize(
    "network", [sl.Network(hidden=(), normalize=False), sl.Network(hidden=(), low=-1, high=1)]
)
def test_the_scaling_can_be_fixed(network):
    learner = sl.train(sl.TD(function=network), Drift(shift=7), steps=20, seed=0)
    inputs = learner._run.rule.v.network.engine.inputs
    assert (inputs.center.tolist(), inputs.factor.tolist()) == ([0, 0], [1, 1])


def test_a_policy_keeps_the_scaling_that_it_had_and_so_does_a_file(tmp_path):
    agent = sl.DQN(**REPLAY)
    env = Drift(shift=50, pay=30)
    points = env.shown(PROBES)
    learner = sl.train(agent, env, steps=40, seed=0)
    policy = learner.policy
    before = policy.snapshot.table(points)
    learner.train(40)
    assert (policy.snapshot.table(points) == before).all()

    learner.save(tmp_path / "learner")
    loaded = sl.load(tmp_path / "learner").policy.snapshot
    assert (loaded.table(points) == learner.policy.snapshot.table(points)).all()
    w = learner.weights
    by_hand = np.tanh(points @ w["0.weight"] + w["0.bias"]) @ w["1.weight"] + w["1.bias"]
    assert by_hand == pytest.approx(loaded.table(points), abs=1e-4)


def test_the_best_policy_is_saved_with_its_own_scaling(tmp_path):
    learner = sl.train(sl.DQN(**REPLAY), lambda: Drift(), steps=0, seed=0, keep_best=30)
    learner._run.best.judge = lambda _: -learner.steps
    learner.train(80).save(tmp_path / "learner")
    loaded = sl.load(tmp_path / "learner", problem=lambda: Drift())
    kept = learner.policy.snapshot.table(PROBES)
    assert (loaded.policy.snapshot.table(PROBES) == kept).all()
    assert (loaded.latest_policy.snapshot.table(PROBES) != kept).all()


def test_a_rare_large_error_counts_in_full():
    """A clipped gradient would be the same for both errors."""

    def change(error, **settings):
        network = sl.Network(hidden=(), optimizer="sgd", **settings)
        v = sl.Learner(sl.TD(function=network, step_size=0.1), 1, 1)._run.rule.v
        v.move_toward(0, 0, error)
        return v.value(0, 0)

    assert change(1_000) == pytest.approx(10 * change(100))
    assert change(1_000, clip=10) == pytest.approx(change(100, clip=10))
