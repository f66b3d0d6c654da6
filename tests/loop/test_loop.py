"""What the loop promises, whatever the agent."""

import gymnasium
import numpy as np
import pytest
from envs import ONE_STEP_CONTROL, Scripted, endless
from gymnasium import spaces

import sterling as sl
from sterling.training import history

ALL = pytest.mark.parametrize("agent", ONE_STEP_CONTROL)


@ALL
def test_a_time_limit_is_not_termination(agent):
    for problem, limit in [(gymnasium.wrappers.TimeLimit(endless(), 5), None), (endless(), 5)]:
        result = sl.train(agent(step_size=0.5), problem, 3_000, None, 0.9, 0, limit)
        assert result.value(0) == pytest.approx(10)
        assert set(result.lengths) == set(result.returns) == {5}
    both = Scripted(lambda env, action: (0, 1.0, True, True, {}))
    assert sl.train(agent(), both, 500, discount=0.9, seed=0).value(0) == pytest.approx(1)


@ALL
def test_masks_of_an_env(agent):
    info = {"action_mask": np.array([0, 1, 0], np.int8)}
    env = Scripted(
        lambda env, action: (0, -1.0, False, False, info), actions=spaces.Discrete(3), info=info
    )
    result = sl.train(agent(step_size=0.5), env, 500, discount=0.5, seed=0)
    assert set(env.taken) == {1}
    assert result.q[0] == pytest.approx([-np.inf, -2, -np.inf])
    assert result.policy(0) == 1


def test_what_is_learned_under_masks_holds_without_them():
    result = sl.train(sl.QLearning(epsilon=0.5), gymnasium.make("Taxi-v4"), 60_000, seed=0)
    assert sl.evaluate(result, sl.MDP.from_gymnasium("Taxi-v4")).value > 6


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-5),
        spaces.MultiDiscrete([2, 3], start=[1, -1]),
        spaces.MultiBinary(2),
        spaces.Box(0, 1, (2, 1), np.int32),
        spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([2])]),
        spaces.Dict(b=spaces.Discrete(2, start=4), a=spaces.Tuple([spaces.MultiBinary(1)])),
    ],
    ids=lambda space: type(space).__name__,
)
def test_structured_spaces(space, tmp_path):
    """The right action is to repeat the observation."""

    class Echo(Scripted):
        def reset(self, *, seed=None, options=None):
            self.first = space.sample()
            return super().reset(seed=seed)

    def same(one, other):
        return float(np.array_equal(spaces.flatten(space, one), spaces.flatten(space, other)))

    space.seed(0)
    env = Echo(
        lambda env, action: (env.first, same(action, env.first), True, False, {}),
        None,
        space,
        space,
    )
    sl.train(sl.QLearning(), env, 1_000, seed=0).save(tmp_path / "learner")
    policy = sl.load(tmp_path / "learner").policy
    policy.save(tmp_path / "policy.csv")
    assert all(same(policy(seen), seen) for seen in [space.sample() for _ in range(20)])
    for form in (policy, tmp_path / "policy.csv", lambda seen: seen):
        assert sl.evaluate(form, env, 50).value == 1


def test_seeds():
    for problem in ("FrozenLake-v1", "Blackjack-v1", lambda: gymnasium.make("Taxi-v4")):
        first, again, other = (sl.train(sl.Sarsa(), problem, 3_000, seed=s) for s in (0, 0, 1))
        assert (first.q == again.q).all()
        assert not np.array_equal(first.returns, other.returns)
    unseeded = sl.train(sl.Sarsa(), "Taxi-v4", 1_000)
    assert (sl.train(sl.Sarsa(), "Taxi-v4", 1_000, seed=unseeded.seed).q == unseeded.q).all()


def test_an_env_is_seeded_once():
    env = endless()
    sl.train(sl.QLearning(), env, episodes=3, seed=0, max_episode_steps=2).train(episodes=2)
    assert [seed is None for seed in env.seeds] == [False, True, True, True, True]


def test_an_id_keeps_its_time_limit_unless_it_is_given_another():
    lengths = [
        sl.train(
            sl.QLearning(epsilon=1), problem, episodes=20, seed=0, max_episode_steps=limit
        ).lengths.max()
        for problem, limit in [
            ("Taxi-v4", None),
            ("Taxi-v4", 300),
            (gymnasium.make("Taxi-v4"), 300),
        ]
    ]
    assert lengths == [200, 300, 200]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((2, 0, False, False, {}), "after action . in state 0: Unknown observation 2"),
        ((-1, 0, False, False, {}), "Unknown observation -1"),
        ((0.5, 0, False, False, {}), "Unknown observation 0.5"),
        ((0, np.nan, False, False, {}), "reward is nan"),
        ((0, None, False, False, {}), "reward is None"),
        ((0, 0, False, {}), "step must return"),
        ((0, 0, False, False, {"action_mask": [0, 0]}), "allows no action"),
        ((0, 0, False, False, {"action_mask": [1, 1, 1]}), "each of the 2 actions"),
    ],
)
def test_an_env_that_breaks_its_contract(step, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.train(sl.QLearning(), Scripted(lambda env, action: step), 10)


def test_an_envs_own_error_comes_out_and_loses_nothing(tmp_path):
    env = Scripted(lambda env, action: (0, 1 / (env.age - 8), False, False, {}))
    result = sl.train(sl.Sarsa(), env, 0)
    with pytest.raises(ZeroDivisionError):
        result.train(100, checkpoint=tmp_path / "learner")
    assert sl.load(tmp_path / "learner").steps == 7
    assert result.train(7).steps == 14


def test_a_table_needs_finite_spaces():
    with pytest.raises(sl.SterlingError, match="finite observation space"):
        sl.train(sl.QLearning(function=sl.Table()), "CartPole-v1", 10)
    with pytest.raises(sl.SterlingError, match="GiB of memory"):
        sl.Learner(sl.QLearning(), 2 * 10**9, 10**6)


def test_episodes_that_never_end(monkeypatch):
    monkeypatch.setattr("sterling.training.run_training.LONGEST_EPISODE", 1_000)
    with pytest.raises(sl.SterlingError, match="not ended after 1,000 steps"):
        sl.train(sl.QLearning(), "forest", episodes=1)


def test_long_histories_keep_block_means(monkeypatch):
    whole = sl.train(sl.QLearning(), "student", episodes=5_300, seed=0).returns
    monkeypatch.setattr(history, "MOST_ENTRIES", 4_000)
    frame = sl.train(sl.QLearning(), "student", episodes=1, seed=0).train(episodes=5_299).to_frame()
    assert frame["return"].tolist() == [
        whole[:1_000].mean(),
        whole[1_000:2_000].mean(),
        *whole[2_000:],
    ]
    assert frame.episode.tolist() == [1_000, *range(2_000, 5_301)]


@ALL
def test_live_learning_is_the_same_loop(agent):
    def answer(env, action):
        return (env.age + action) % 2, float(action), env.age == 5, env.age == 4 and action == 1, {}

    trained, env = sl.train(agent(), Scripted(answer), 500, seed=4), Scripted(answer)
    live, ended = sl.Learner(agent(), env.observation_space, env.action_space, seed=4), True
    for _ in range(500):
        seen = env.reset()[0] if ended else seen  # noqa: F821
        seen, reward, terminated, truncated, _ = env.step(live.act(seen))
        live.observe(reward, seen, terminated, truncated)
        ended = terminated or truncated
    assert (live.q == trained.q).all()
    assert live.to_frame().equals(trained.to_frame())


def test_live_mistakes_change_nothing():
    live = sl.Learner(sl.Sarsa(step_size=1), ["low", "high"], ["wait"], seed=0)
    with pytest.raises(sl.SterlingError, match="Call act first"):
        live.observe(1, "low")
    with pytest.raises(sl.SterlingError, match="Unknown observation 'mid'"):
        live.act("mid")
    assert live.act("low") == "wait"
    with pytest.raises(sl.SterlingError, match="reward is inf"):
        live.observe(np.inf, "high")
    live.observe(3, "high", terminated=True)
    assert (live.values.tolist(), live.steps) == ([3, 0], 1)
    with pytest.raises(sl.SterlingError, match="no simulator"):
        live.train(1)


def test_evaluating_on_the_training_env_does_no_harm():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    result = sl.train(sl.QLearning(step_size=1, epsilon=1), env, 30_000, seed=0)
    for _ in range(20):
        sl.evaluate(result, env, 1, seed=0)
        result.train(7)
    assert result.q == pytest.approx(sl.solve(sl.MDP.from_gymnasium(env)).q)


def test_a_state_keeps_every_action_that_it_has_offered():
    live = sl.Learner(sl.QLearning(), 1, 2, seed=0)
    for step in range(100):
        live.observe(10 * live.act(0, [1, 0] if step == 5 else None), 0, True)
    assert (live.policy(0), live.value(0)) == (1, 10)


def test_a_forgotten_next_mask_is_what_the_state_has_offered():
    live = sl.Learner(sl.QLearning(step_size=1), 1, 2, discount=0.5)
    for _ in range(60):
        live.act(0, [0, 1])
        live.observe(-1, 0)
    assert live.value(0) == pytest.approx(-2)


@pytest.mark.parametrize("mask", [[0, -np.inf, 0], [0, 1, 2], [np.nan, 1, 1], "abc"])
def test_a_mask_holds_only_ones_and_zeros(mask):
    with pytest.raises(sl.SterlingError, match="A mask holds"):
        sl.Learner(sl.QLearning(), 1, 3).act(0, mask)


@ALL
def test_episodes_that_are_abandoned_or_cut_off_with_an_empty_mask(agent):
    abandoned, cut = (sl.Learner(agent(step_size=0.5), 2, 1, discount=0.5, seed=0) for _ in "ab")
    for _ in range(200):
        abandoned.act(0)
        abandoned.observe(1, 1)
        cut.act(0)
        cut.observe(1, 0, truncated=True, next_mask=[0])
    assert (abandoned.value(0), cut.value(0)) == pytest.approx((1, 2))
