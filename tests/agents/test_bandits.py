"""Bandits against published results, and as a live service."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import optimize, special

import sterling as sl

COINS = sl.Bandit.bernoulli([0.7, 0.5, 0.3])


@pytest.mark.parametrize(
    ("agent", "reward", "best", "overall"),
    [
        (sl.EpsilonGreedy(epsilon=0), 1.03, 0.35, 1.02),
        (sl.EpsilonGreedy(epsilon=0.01), 1.30, 0.59, 1.18),
        (sl.EpsilonGreedy(), 1.37, 0.79, 1.31),
        (sl.EpsilonGreedy(epsilon=0, initial_value=5, step_size=0.1), 1.51, 0.86, 1.30),
        (sl.UCB(exploration=2), 1.49, 0.85, 1.39),
        (sl.UCB(exploration=1), 1.52, 0.93, 1.48),
        (sl.GradientBandit(step_size=0.25), 1.48, 0.79, 1.40),
    ],
)
def test_the_ten_armed_testbed(agent, reward, best, overall):
    rewards, shares = (
        sl.compare(agent, "testbed", 1_000, seeds=1_000, points=10, metric=metric).runs
        for metric in ("return", "best_arm")
    )
    assert (rewards["final"].mean(), rewards["mean"].mean()) == pytest.approx(
        (reward, overall), abs=0.06
    )
    assert shares["final"].mean() == pytest.approx(best, abs=0.05)


def test_regret_on_bernoulli_arms(tmp_path):
    agents = {
        "ucb1": sl.UCB(),
        "thompson": sl.ThompsonSampling(),
        "kl": sl.UCB(variant="kl"),
        "bayes": sl.UCB(variant="bayes"),
        "epsilon": sl.EpsilonGreedy(),
        "decaying": sl.EpsilonGreedy(epsilon=sl.Visits(scale=75, per="step")),
    }
    table = sl.compare(agents, COINS, 10_000, seeds=100, metric="regret")
    regret = table.to_frame().set_index("agent")["final"]
    assert regret["ucb1"] == pytest.approx(97.5, abs=4 * 1.6 + 0.3 * 16)
    assert regret["thompson"] == pytest.approx(19.3, abs=4 * 0.8 + 0.3 * 8)
    assert max(regret[["kl", "bayes", "decaying"]]) < regret["ucb1"] < 200 <= regret["epsilon"]
    assert COINS.lower_bound == pytest.approx(3.474414)
    [legend] = table.plot(tmp_path / "regret.png").legends
    assert "Lai-Robbins" in legend.texts[-1].get_text()


def test_regret_is_the_sum_of_the_gaps():
    learner = sl.train(sl.EpsilonGreedy(epsilon=0.5), sl.Bandit.gaussian([1, 3], std=0), 70_000)
    assert learner.regret == pytest.approx(np.cumsum(3 - learner.returns))
    assert learner.policy(0) == 1


@pytest.mark.parametrize(
    ("discount", "indices"),
    [
        (0.9, [0.702889, 0.500129, 0.800056, 0.634633]),
        (0.99, [0.869860, 0.700543, 0.910177, 0.784359]),
    ],
)
def test_gittins_indices(discount, indices):
    found = [sl.gittins_index(a, b, discount) for a, b in [(1, 1), (1, 2), (2, 1), (2, 2)]]
    assert found == pytest.approx(indices, abs=2e-6)
    assert sl.gittins_index(2, 3, 0) == pytest.approx(0.4)


@pytest.mark.parametrize("agent", [sl.Gittins(), sl.UCB(variant="kl"), sl.LinUCB(exploration=0.7)])
def test_each_pull_has_the_highest_index(agent):
    def index(wins, pulls, time):
        if isinstance(agent, sl.Gittins):
            return sl.gittins_index(1 + wins, 1 + pulls - wins, 0.8)
        if isinstance(agent, sl.LinUCB):
            return wins / (pulls + 1) + 0.7 / np.sqrt(pulls + 1)
        if wins == pulls:
            return 1.0 if pulls else np.inf

        def excess(q, p=wins / pulls):
            return pulls * (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)) - np.log(time)

        return optimize.brentq(excess, wins / pulls, 1 - 1e-15)

    live = sl.Learner(agent, 1, 3, discount=0.8, seed=0)
    rng = np.random.default_rng(0)
    wins, pulls = np.zeros((2, 3))
    for time in range(1, 120):
        arm = live.decide().action
        indices = [index(wins[a], pulls[a], time) for a in range(3)]
        assert indices[arm] >= max(indices) - 1e-3
        reward = float(rng.random() < [0.4, 0.5, 0.6][arm])
        live.record(None, arm, reward)
        wins[arm] += reward
        pulls[arm] += 1


def test_a_constant_step_size_tracks_a_drifting_bandit():
    agents = {"mean": sl.EpsilonGreedy(), "step": sl.EpsilonGreedy(step_size=0.1)}
    table = sl.compare(agents, sl.Bandit.drifting(np.zeros(10)), 10_000, seeds=50, metric="regret")
    assert table.difference("mean", "step").low > 0


def test_lin_ucb_learns_a_contextual_bandit(tmp_path):
    weights = np.random.default_rng(0).normal(size=(4, 3))
    learner = sl.train(
        sl.LinUCB(), sl.Bandit.contextual(weights), 5_000, seed=0, checkpoint=tmp_path / "f"
    )
    assert learner.regret[-1] - learner.regret[2_500] < learner.regret[2_500] / 3
    assert pytest.approx(weights, abs=0.5) == learner.weights[:3].T
    assert (sl.load(tmp_path / "f").train(99).regret == learner.train(99).regret).all()


@pytest.mark.parametrize("offset", [0, 10])
def test_lin_ucb_finds_the_best_arm_whatever_the_units_of_the_rewards(offset):
    means = offset + np.array([1, 1.5, 2])
    for seed in range(8):
        small, large = (
            sl.train(sl.LinUCB(), sl.Bandit.gaussian(unit * means, std=unit), 3_000, seed=seed)
            for unit in (1 / 128, 128)
        )
        assert large.policy(0) == 2
        assert large.regret[-1] / 128 == pytest.approx(small.regret[-1] * 128)
        assert large.regret[-1] / 128 < 200


def pulls_of_lin_ucb(agent, rewards=(1, 0), contexts=1):
    """The arms that it pulls, if the rewards have this scale and offset, and the contexts this."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(3, 2))
    live = sl.Learner(agent, spaces.Box(-np.abs(contexts), contexts, (2,), np.float64), 3, seed=0)
    for pull in range(60):
        x = rng.uniform(-1, 1, 2)
        arm = live.decide(x * contexts).action if pull >= 12 else pull % 3
        reward = weights[arm] @ x + rng.normal()
        live.record(x * contexts, arm, rewards[0] * reward + rewards[1])
        yield arm


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("features", [None, sl.Tiles(2, 2), sl.Fourier(1)])
def test_lin_ucb_pulls_the_same_arms_in_any_units(features):
    agent = sl.LinUCB(features=features)
    plain = list(pulls_of_lin_ucb(agent))
    assert list(pulls_of_lin_ucb(agent, (0.01, 1000), np.array([1e-6, 1e6]))) == plain
    assert list(pulls_of_lin_ucb(agent, (100, -1e5), 0.01)) == plain


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("regularization", [None, 5])
@pytest.mark.parametrize("is_live", [False, True])
def test_the_weights_of_lin_ucb_are_a_ridge_regression_toward_the_mean(regularization, is_live):
    rng = np.random.default_rng(0)
    x, arms = 30 * rng.normal(size=40), np.arange(40) % 2
    rewards = 1000 + arms * x + rng.normal(size=40)
    log = sl.Log({"x": x, "action": arms, "reward": rewards}, {"state": ["x"]})
    agent = sl.LinUCB(regularization=regularization)
    learner = sl.Learner(agent, log.states, 2).warm_start(log) if is_live else sl.train(agent, log)
    ridge = np.diag([5, 5] if regularization else [0 if is_live else x.var(), 0])
    for arm in (0, 1):
        rows = np.column_stack([x, np.ones(40)])[arms == arm]
        deviations = rewards[arms == arm] - rewards.mean()
        slope, level = np.linalg.solve(rows.T @ rows + ridge, rows.T @ deviations)
        assert learner.weights[:, arm] == pytest.approx([slope, level + rewards.mean()], abs=1e-5)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("features", [None, lambda x: [x[0], 1]])
def test_lin_ucb_recovers_from_a_first_context_that_hides_the_scale(features):
    live = sl.Learner(sl.LinUCB(features=features), spaces.Box(-1e6, 1e6, (1,)), 2, seed=0)
    for x in [1e-17, *np.random.default_rng(0).uniform(-1e6, 1e6, 30)]:
        arm = live.decide([x]).action
        live.record([x], arm, 1000 + arm * x / 1e6)
    assert [live.policy([x]) for x in (-1e5, 1e5)] == [0, 1]


class Offers(gymnasium.Env):
    """It pays for the arm that matches the context, and ends its first `episodes` at once."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, episodes):
        self.episodes = episodes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context = int(self.np_random.integers(2))
        return self.context, {}

    def step(self, arm):
        self.episodes -= 1
        return self.context, float(arm == self.context), self.episodes >= 0, False, {}


@pytest.mark.usefixtures("interpreted")
def test_an_env_is_a_bandit_for_as_long_as_its_episodes_end_at_once():
    learner = sl.train(sl.UCB(), Offers(50), 50, seed=0)
    assert [learner.policy(context) for context in (0, 1)] == [0, 1]
    with pytest.raises(sl.SterlingError, match="UCB is for bandits"):
        learner.train(1)


def test_lin_ucb_that_was_saved_with_a_fixed_bound_loads_with_the_default(tmp_path):
    saved = sl.train(sl.LinUCB(exploration=1), sl.Bandit.gaussian([1, 2]), 50, seed=0)
    saved.save(tmp_path / "learner")
    loaded = sl.load(tmp_path / "learner", agent=sl.LinUCB())
    assert (loaded.weights == saved.weights).all()
    assert loaded.train(1).weights == pytest.approx(saved.weights, abs=0.5)


def test_the_late_regret_of_lin_ucb_is_under_ten():
    """One run's regret is noisy, and is under 10 in about three of five. So this is the median."""
    bandit = sl.Bandit.contextual(np.random.default_rng(0).normal(size=(4, 3)))
    regrets = [sl.train(sl.LinUCB(), bandit, 5_000, seed=seed).regret for seed in range(200)]
    assert np.median([regret[-1] - regret[2_500] for regret in regrets]) < 10


@pytest.mark.parametrize("rewards", [[1, 0, 0, 1, 1, 0], [0.5, 2, -1, 1.5, 1, 0]])
@pytest.mark.parametrize(
    "agent", [sl.EpsilonGreedy(epsilon=0.4), sl.ThompsonSampling(), sl.GradientBandit()]
)
def test_a_decision_has_its_probability(agent, rewards):
    live = sl.Learner(agent, 1, ["a", "b", "c", "d"], seed=0)
    for arm, reward in zip("abcabc", rewards, strict=True):
        live.record(None, arm, reward)
    decisions = [live.decide(mask=[1, 1, 1, 0]) for _ in range(4_000)]
    one_for_each_arm = {decision.action: decision for decision in decisions}
    chances = {arm: decision.probability for arm, decision in one_for_each_arm.items()}
    assert sum(chances.values()) == pytest.approx(1, abs=2e-3)
    for arm in "abcd":
        share = np.mean([decision.action == arm for decision in decisions])
        assert share == pytest.approx(chances.get(arm, 0), abs=0.025)


def test_rewards_arrive_late_and_from_many_threads():
    live = sl.Learner(sl.EpsilonGreedy(), ["day", "night"], 2, seed=0)
    pending = [(when, live.decide(when).action) for when in ["day", "night"] * 500]

    def record(decision):
        when, arm = decision
        live.record(when, arm, arm + 5 if when == "day" else arm)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, reversed(pending)))
    assert (live.steps, live.q.tolist()) == (1_000, [[5, 6], [0, 1]])


@pytest.mark.parametrize("agent", [sl.ThompsonSampling(), sl.UCB(variant="bayes")])
def test_equal_first_rewards_do_not_rule_an_arm_out(agent):
    def outcomes(_, arm):
        return [(0.3, 0, 10, True), (0.7, 0, 0, True)] if arm else [(1, 0, 0.5, True)]

    model = sl.MDP.from_function(outcomes, [0, 1], 0, 1)
    assert sum(sl.train(agent, model, 3_000, seed=seed).policy(0) for seed in range(20)) >= 15


def test_the_gradient_bandit_learns_a_model_of_one_step():
    model = sl.MDP.from_function(lambda _, arm: [(1, "end", arm)], {0: [0, 1], "end": []}.get, 0, 1)
    assert sl.train(sl.GradientBandit(), model, 5_000, seed=0).policy.probabilities(0)[1] > 0.99


def test_a_log_gives_a_warm_start():
    log = sl.Log({"action": ["b", "a", "b"], "reward": [1, 0, 2]})
    live = sl.Learner(sl.UCB(), 1, ["a", "b", "new"], seed=0).warm_start(log)
    assert (live.q.tolist(), live.decide().action) == ([[0, 1.5, 0]], "new")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.Bandit.bernoulli([0.5, 1.5]), "probabilities"),
        (lambda: sl.Bandit.gaussian([]), "each arm"),
        (lambda: sl.train(sl.UCB(), "forest", 1), "for bandits"),
        (lambda: sl.train(sl.UCB(variant="kl"), "testbed", 99), "from 0 to 1"),
        (lambda: sl.train(sl.Gittins(), "testbed", 99, discount=0.5), "0 or 1"),
        (lambda: sl.Learner(sl.QLearning(), 1, 2).decide(), "bandit agents"),
        (lambda: sl.Learner(sl.UCB(), 1, 2).record(None, 2, 0), "Unknown action"),
        (lambda: sl.Learner(sl.UCB(), 1, 2).decide(mask=[0, 0]), "no action"),
        (lambda: sl.Learner(sl.LinUCB(), spaces.Box(0, 1, (2,)), 2).decide(), "observation"),
        (lambda: sl.compare(sl.QLearning(), "forest", 9, metric="regret"), "needs a Bandit"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        make()
