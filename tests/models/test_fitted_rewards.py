"""A model from a log draws the rewards that were logged."""

import numpy as np
import pytest

import sterling as sl


def one_step_model(rewards, state=0, column="reward"):
    zeros = np.zeros(len(rewards), int)
    steps = {"episode": np.arange(len(rewards)), "state": zeros + state, "action": zeros}
    return sl.MDP.from_log(sl.Log(steps | {column: rewards}, ends="terminated"), 1)


def test_example_6_4_pays_1_three_times_in_four(tmp_path):
    steps = {
        "episode": [0, 0, 1, 2, 3, 4, 5, 6, 7],
        "state": list("ABBBBBBBB"),
        "action": ["go"] * 9,
        "reward": [0, 0, 1, 1, 1, 1, 1, 1, 0],
    }
    sl.MDP.from_log(sl.Log(steps, ends="terminated"), 1).save(tmp_path / "model.npz")
    estimate = sl.evaluate("random", sl.read_model(tmp_path / "model.npz"), seed=0)
    assert estimate.values[:2] == pytest.approx([0.75, 0.75])
    assert set(estimate.returns) == {0, 1}
    assert estimate.returns.mean() == pytest.approx(0.75, abs=0.02)
    assert estimate.quantile([0.2, 0.3]).tolist() == [0, 1]


@pytest.mark.parametrize("column", ["reward", "cost"])
def test_discrete_rewards_keep_their_frequencies(column):
    rewards = np.random.default_rng(0).geometric(0.1, 2_000) / 10
    table = one_step_model(rewards, column=column).to_frame().sort_values(column)
    values, counts = np.unique(rewards, return_counts=True)
    assert table[column].tolist() == values.tolist()
    assert table.probability.tolist() == pytest.approx(counts / len(rewards))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: rng.lognormal(0, 2, n),
        lambda rng, n: rng.normal(size=n) - 1e4 * (rng.random(n) < 2e-4),
        lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.05),
    ],
)
def test_continuous_rewards_keep_their_mean_variance_and_quantiles(draw):
    rewards = draw(np.random.default_rng(0), 50_000)
    table = one_step_model(rewards).to_frame()
    level, probability = table.reward.to_numpy(), table.probability.to_numpy()
    assert len(table) <= 128
    assert probability @ level == pytest.approx(rewards.mean(), abs=1e-12)
    assert probability @ (level - rewards.mean()) ** 2 == pytest.approx(rewards.var(), rel=0.005)
    assert (level.min(), level.max()) == (rewards.min(), rewards.max())
    logged_share = np.searchsorted(np.sort(rewards), level, "right") / len(rewards)
    assert np.cumsum(probability) == pytest.approx(logged_share, abs=0.02)


def test_each_transition_keeps_its_own_rewards():
    rng = np.random.default_rng(0)
    state = rng.permutation(np.repeat(np.arange(5), [1, 7, 33, 128, 500]))
    rewards = rng.normal(state, state)
    model = one_step_model(rewards, state)
    table, values = model.to_frame(), sl.solve(model).values
    for one in range(5):
        assert values[model.states.find(one)] == pytest.approx(rewards[state == one].mean())
    for one in range(4):
        assert table.reward[table.state == one].tolist() == sorted(rewards[state == one])
