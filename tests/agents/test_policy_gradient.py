"""Policy-gradient agents against exact gradients and exact optima."""

import gymnasium
import numpy as np
import pytest
from envs import Scripted
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings, strategies as st
from scipy import stats

import sterling as sl
from sterling.policies.distributions import Gaussian, Softmax
from sterling.simulators.env import EnvId
from sterling.spaces import Vector

WEIGHTS = np.random.default_rng(1).normal(0, 0.5, (4, 2))


def random_model(seed=0, ending=False, minimize=False):
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2))
    if ending:
        P[3], R[3] = np.eye(4)[3], 0
    return sl.MDP.from_arrays(P, R, 0.7, axes="sas", start=0, minimize=minimize)


def slopes(function, at):
    steps = 1e-4 * np.eye(at.size).reshape(-1, *at.shape)
    return (
        np.reshape([function(at + step) - function(at - step) for step in steps], at.shape) / 2e-4
    )


@settings(max_examples=12)
@given(
    seed=st.integers(0, 99),
    objective=st.sampled_from(["start_value", "average_value", "average_reward"]),
    minimize=st.booleans(),
)
def test_the_exact_gradient_is_the_slope_of_the_objective(seed, objective, minimize):
    model = random_model(seed, objective == "start_value" and seed % 2, minimize)
    features = np.random.default_rng(seed).normal(size=(4, 3))

    def exact(weights):
        return sl.policy_gradient(model, weights, features=features, objective=objective)

    found = slopes(lambda weights: exact(weights).value, WEIGHTS[:3])
    assert exact(WEIGHTS[:3]).gradient == pytest.approx(found, abs=1e-4)


@pytest.mark.parametrize(
    ("agent", "given"),
    [
        (sl.Reinforce, {"baseline": False}),
        (sl.Reinforce, {}),
        (sl.ActorCritic, {}),
        (sl.ActorCritic, {"trace_decay": 0.8}),
        (sl.ActorCritic, {"critic": "q"}),
        (sl.ActorCritic, {"critic": "advantage"}),
        (sl.ActorCritic, {"objective": "average_value"}),
        (sl.ActorCritic, {"objective": "average_reward", "trace_decay": 0.5}),
        (sl.ActorCritic, {"objective": "average_reward", "critic": "advantage"}),
    ],
)
def test_sampled_updates_average_to_the_exact_one(agent, given):
    objective = given.get("objective", "start_value")
    model, episodic = random_model(ending=objective == "start_value"), objective == "start_value"
    agent = agent(step_size=1e-9, critic_step_size=1e-3, initial_preference=WEIGHTS, **given)
    learner = sl.train(agent, model, 3e6, seed=0)
    mean = (learner.weights - WEIGHTS) / 1e-9 / (learner.episodes if episodic else learner.steps)
    exact = sl.policy_gradient(model, WEIGHTS, objective=objective).update
    assert mean == pytest.approx(exact, abs=0.03 * np.abs(exact).max())


def test_finite_differences_average_to_the_gradient():
    agent = sl.FiniteDifference(step_size=1e-9, initial_preference=WEIGHTS)
    learner = sl.train(agent, model := random_model(ending=True), 1e7, seed=0)
    exact = sl.policy_gradient(model, WEIGHTS).gradient
    mean = (learner.weights - WEIGHTS) / 1e-9 / (learner.episodes // 16)
    assert mean == pytest.approx(exact, abs=0.1 * np.abs(exact).max())


def test_the_natural_gradient_of_a_table_is_the_advantage():
    model = random_model(ending=True)
    agent = sl.NaturalActorCritic(
        step_size=1e-9, critic_step_size=1e-3, update_every=1, initial_preference=WEIGHTS
    )
    mean = (sl.train(agent, model, 2e6, seed=0).weights - WEIGHTS) / 1e-9 / 2e6
    exact = sl.policy_gradient(model, WEIGHTS)
    probabilities = np.array([exact.policy.probabilities(state) for state in range(3)])
    advantage = (
        exact.gradient[:3] / probabilities / sl.evaluate(exact.policy, model).visits[:3, None]
    )
    assert np.diff(mean[:3]) == pytest.approx(np.diff(advantage), abs=0.03)


@pytest.mark.parametrize("agent", [sl.Reinforce, sl.ActorCritic, sl.NaturalActorCritic])
def test_the_stochastic_optimum_of_aliased_states(agent):
    for seed in range(3):
        stuck = agent(initial_preference=[[1.5, -1.5]])
        corridor = sl.train(stuck, "short-corridor", 1e6, seed=seed)
        assert corridor.policy.probabilities(0)[1] == pytest.approx(2 - 2**0.5, abs=0.06)
        grid = sl.train(agent(), "aliased-gridworld", 1e6, seed=seed)
        assert 0.77 < sl.evaluate(grid, "aliased-gridworld").value <= 0.774791
        assert sl.evaluate(grid.policy.greedy(), "aliased-gridworld").value < 0.543


def test_the_known_values_of_the_aliased_problems():
    best = sl.policy_gradient("short-corridor", np.log([[2**0.5 - 1, 2 - 2**0.5]]))
    assert best.value == pytest.approx(-11.656854)
    assert best.gradient == pytest.approx(np.zeros((1, 2)), abs=1e-6)
    sides = {"east": 0.5, "west": 0.5}
    values = sl.evaluate(["east", sides, "south", sides, "west"], "aliased-gridworld").values
    assert values == pytest.approx([0.680672, 0.756303, 1, 0.756303, 0.680672], abs=1e-6)


def test_the_start_value_is_learned_on_a_problem_that_never_ends():
    learner = sl.train(sl.ActorCritic(), model := random_model(), 1e6, seed=0)
    assert sl.evaluate(learner, model).value == pytest.approx(sl.solve(model).start_value, abs=0.02)


@given(seed=st.integers(0, 999))
def test_scores_are_the_slopes_of_the_log_probabilities(seed):
    rng, actions = np.random.default_rng(seed), np.array([0, 2, 3])
    gaussian = Gaussian.over(Vector(spaces.Box(np.float32([-1, 0]), np.float32([3, 1]))), 0.7)
    outputs, score = rng.normal(0, 0.7, 4), np.zeros(4)
    for policy in (Softmax(np.zeros(4)), gaussian):
        action = policy.draw(outputs, actions, rng)
        found = slopes(lambda at, p=policy, a=action: p.score(at, actions, a, score), outputs)
        log_probability = policy.score(outputs, actions, action, score)
        assert score == pytest.approx(found, abs=1e-4)
    sigma, half = 0.7 * np.exp(4 * np.tanh(outputs[2:] / 4)), np.array([2, 0.5])
    normal, unit = stats.norm(outputs[:2], sigma), (action[0] - [1, 0.5]) / half
    each = np.select(
        [unit == 1, unit == -1], [normal.logsf(1), normal.logcdf(-1)], normal.logpdf(unit)
    )
    assert log_probability == pytest.approx(each.sum())


def test_the_slope_of_the_entropy():
    policy, outputs, out = Softmax(np.zeros(3)), np.array([0.3, -1, 2]), np.zeros(3)
    policy.score(outputs, [0, 1, 2], 0, np.zeros(3))
    policy.add_entropy_gradient(outputs, [0, 1, 2], 1.0, out)
    assert out == pytest.approx(slopes(lambda at: stats.entropy(np.exp(at)), outputs), abs=1e-6)


def aiming():
    """The best action is 1.5 in state 0, and on the bound in state 1."""

    def answer(env, action):
        state = (env.age - 1) % 2
        return 1 - state, -float((action[0] - [1.5, -5][state]) ** 2), env.age == 2, False, {}

    return Scripted(answer, actions=spaces.Box(-2, 4, (1,)))


def test_a_gaussian_policy_over_a_table():
    policy = sl.train(sl.ActorCritic(), aiming(), 30_000, seed=0).policy
    assert policy.greedy().batch([0, 1]) == pytest.approx(np.array([[1.5], [-2]]), abs=0.15)


def test_ppo_swings_the_pendulum_up():
    learner = sl.train(sl.PPO(), "Pendulum-v1", 300_000, seed=0, keep_best=20_000)
    assert sl.evaluate(learner, "Pendulum-v1", 100, seed=0).value > -250


@pytest.mark.parametrize("agent", [sl.PPO(), sl.A3C(threads=2), sl.Reinforce()])
def test_balancing_the_pole(agent):
    learner = sl.train(agent, "CartPole-v1", 100_000, seed=0, keep_best=True)
    assert learner.steps == 100_000
    assert 0 <= learner.steps - learner.lengths.sum() < 8 * 500
    assert (learner.returns == learner.lengths).all()
    assert sl.evaluate(learner, "CartPole-v1", 50, seed=0).value > 450


def test_a3c_with_one_thread_is_a2c_with_one_env():
    agents = sl.A3C(threads=1, rollout=5), sl.A2C(envs=1, rollout=5)
    one, other = (sl.train(agent, "forest", 2_000, seed=0) for agent in agents)
    assert (one.weights == other.weights).all()


def test_generalized_advantages():
    agent = sl.A2C(rollout=7, trace_decay=0.6, step_size=1e-30, critic_step_size=1e-30)
    live, values = sl.Learner(agent, 8, 2, discount=0.9), np.arange(8.0) / 3
    live._run.rule.v.optimizer.weights[:] = values
    # The episodes terminate, reach a time limit, and are abandoned before state 6.
    steps = [
        (0, 1, 0, 0),
        (1, 2, 1, 0),
        (2, 3, 0, 0),
        (3, 4, 0, 1),
        (4, 5, 0, 0),
        (6, 7, 0, 0),
        (7, 0, 0, 0),
    ]
    for state, after, *flags in steps:
        live.act(state)
        live.observe(state**2, after, *flags)
    d = [s**2 + 0.9 * values[after] * (1 - ends) - values[s] for s, after, ends, _ in steps]
    expected = [d[0] + 0.54 * d[1], d[1], d[2] + 0.54 * d[3], d[3], 0, d[5] + 0.54 * d[6], d[6]]
    assert live._run.rule.rollout.scratch_advantage == pytest.approx(expected, abs=1e-5)


def counting(length):
    """It counts to `length` with one action masked, and an odd length ends by a time limit."""

    def answer(env, action):
        assert env.age == 1 or action == (env.age - 1) % 2
        ends, info = env.age == length, {"action_mask": np.eye(2, dtype=np.int8)[env.age % 2]}
        return env.age, 1.0, ends and length % 2 == 0, ends and length % 2 == 1, info

    return Scripted(answer, observations=spaces.Discrete(9))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_transition_of_a_vector_env_crosses_a_reset(mode):
    env = SyncVectorEnv([lambda n=n: counting(n) for n in (2, 3, 5)], autoreset_mode=mode)
    learner = sl.train(sl.PPO(rollout=500, critic_step_size=0.01), env, 300, seed=0)
    assert learner.steps == sum(len(one.taken) for one in env.envs) < 303
    assert set(learner.lengths) == set(learner.returns) == {2, 3, 5}
    rollout = learner._run.rule.rollout
    for row, length in enumerate((2, 3, 5)):
        kept = np.arange(row, rollout.size[0], 3)
        kept = kept[~rollout.idle[kept]]
        assert (rollout.states[kept] == np.arange(len(kept)) % length).all()
        assert (rollout.last[kept] == (rollout.states[kept] == length - 1)).all()
        assert (rollout.discount[kept] == 0).any() == (length == 2)


def test_several_envs_resume_bit_for_bit(tmp_path):
    problem, agent = (
        EnvId("Taxi-v4", {"fickle_passenger": True, "is_rainy": False}),
        sl.PPO(rollout=9),
    )
    sl.train(agent, problem, 501, seed=0, checkpoint=tmp_path / "file")
    resumed, whole = sl.load(tmp_path / "file").train(499), sl.train(agent, problem, 1_000, seed=0)
    assert resumed.steps == 1_000
    assert (resumed.weights == whole.weights).all()
    assert (
        sl.load(tmp_path / "file", problem="live").values == sl.load(tmp_path / "file").values
    ).all()


def test_a_table_policy_draws_in_batches():
    policy = sl.policy_gradient(random_model(), WEIGHTS).policy
    shares = policy.batch([2, 0] * 10_000).reshape(-1, 2).mean(axis=0)
    assert shares == pytest.approx([policy.probabilities(s)[1] for s in (2, 0)], abs=0.03)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.train(sl.PPO(envs=4), gymnasium.make("CartPole-v1"), 1), "envs=4"),
        (lambda: sl.train(sl.A3C(threads=2), gymnasium.make("CartPole-v1"), 1), "threads=2"),
        (
            lambda: sl.train(sl.PPO(), gymnasium.make_vec("Taxi-v4", 2), max_episode_steps=5),
            "make_vec",
        ),
        (lambda: sl.train(sl.PPO(rollout=1e12), "CartPole-v1", 1), "Lower rollout"),
        (lambda: sl.train(sl.ActorCritic(critic="q"), "Pendulum-v1", 1), "finite action"),
        (lambda: sl.train(sl.ActorCritic(objective="average_reward"), "student", 1), "never end"),
        (lambda: sl.train(sl.FiniteDifference(function=sl.Network()), "forest", 1), "Reinforce"),
        (lambda: sl.train(sl.Reinforce(baseline=False), "student", 1).values, "no values"),
        (lambda: sl.ActorCritic(critic="q", trace_decay=0.5), "critic='td'"),
        (lambda: sl.policy_gradient("student", objective="average_value"), "never end"),
        (lambda: sl.policy_gradient("student", np.ones((2, 2))), "shape"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()


@pytest.mark.parametrize(
    ("low", "high", "is_stuck"),
    [(10, np.inf, True), (-np.inf, -10, True), (0, np.inf, False), (10, 20, False)],
)
def test_actions_that_would_all_be_clipped_get_a_warning(low, high, is_stuck, caplog):
    sl.Learner(sl.Reinforce(), 1, spaces.Box(low, high, (1,)), seed=0)
    assert ("Give the action space both bounds" in caplog.text) == is_stuck
