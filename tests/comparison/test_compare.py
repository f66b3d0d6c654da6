from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from scipy import stats

import sterling as sl
from sterling import problems
from sterling.comparison import statistics

AGENTS = {"sarsa": sl.Sarsa(epsilon=0.1), "q": sl.QLearning(epsilon=0.1)}


@pytest.mark.parametrize("problem", ["FrozenLake-v1", lambda: gymnasium.make("FrozenLake-v1")])
def test_each_run_is_what_train_gives(problem, monkeypatch):
    options = {
        "steps": 3_000,
        "seeds": [3, 9],
        "settings": {"step_size": [0.1, 0.5]},
        "metric": "length",
        "points": 2,
    }
    table = sl.compare(AGENTS, problem, **options)
    for run in table.runs.itertuples():
        agent = type(AGENTS[run.agent])(epsilon=0.1, step_size=run.step_size)
        lengths = sl.train(agent, problem, 3_000, seed=run.seed).lengths
        late = np.cumsum(lengths) > 1_500
        assert run.final == lengths[late].mean()
        assert run.mean == (lengths[~late].mean() + lengths[late].mean()) / 2
    monkeypatch.setattr("sterling.comparison.executors.cores", lambda: 1)
    assert sl.compare(AGENTS, problem, **options).curves.equals(table.curves)


def test_curves():
    learner = sl.train(AGENTS["q"], "cliff-walking", episodes=10, seed=0)
    table = sl.compare(AGENTS["q"], "cliff-walking", episodes=10, seeds=1, points=5)
    assert table.curves["mean"].tolist() == learner.returns.reshape(5, 2).mean(axis=1).tolist()
    assert table.to_frame().high[0] == np.inf
    counted = sl.compare(AGENTS, "forest", steps=10, points=4, metric=lambda learner: learner.steps)
    assert counted.curves["mean"].tolist() == pytest.approx([3, 5, 8, 10] * 2)


class Fading(gymnasium.Env):
    """Action 0 returns 10 in one step for 200 steps, and then 0 in twenty. Action 1 always returns
    3 in twenty steps."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)
    clock = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.clock += 1
        if action == 0 and self.clock <= 200:
            return 0, 10.0, True, False, {}
        return 0, action * 3 / 20, self.clock % 20 == 0, False, {}


def test_by_steps_the_mean_is_that_of_the_curve():
    agents = {"early": sl.TD(policy=[0]), "steady": sl.TD(policy=[1])}
    with ThreadPoolExecutor(1) as executor:
        table = sl.compare(agents, Fading, steps=2_000, seeds=2, executor=executor)
        fine = sl.compare(agents["steady"], Fading, steps=100, seeds=1, executor=executor)
    assert table.to_frame()["mean"].tolist() == pytest.approx([1, 3])
    assert table.difference("steady", "early") == pytest.approx(2)
    assert fine.curves["mean"].isna().sum() == 19, "the first episode ends at step 20"
    assert fine.runs["mean"].item() == pytest.approx(3)


def test_exact_metrics():
    model = problems.machine_replacement()
    best, learner = sl.solve(model), sl.train(AGENTS["q"], model, 500, seed=0)
    expected = {
        "gap": sl.evaluate(learner, model).value - best.start_value,
        "value_error": np.sqrt(np.mean((learner.values - best.values) ** 2)),
    }
    for metric, value in expected.items():
        assert value > 0.1
        assert sl.compare(AGENTS["q"], model, 500, seeds=1, metric=metric).runs.final[
            0
        ] == pytest.approx(value)
    assert (
        sl.compare(AGENTS["q"], "cliff-walking", 10, seeds=3, metric="gap").to_frame()["mean"][0]
        == np.inf
    )


def test_differences_are_paired():
    table = sl.compare(AGENTS | {"again": AGENTS["q"]}, "cliff-walking", episodes=300, seeds=20)
    assert (table.difference("q", "again").low, table.difference("q", "again").high) == (0, 0)
    means = table.to_frame().set_index("agent")["mean"]
    assert 0 < table.difference("sarsa", "q").low < means["sarsa"] - means["q"]
    assert table.difference("sarsa", "q") == pytest.approx(means["sarsa"] - means["q"])


def test_a_diverging_run_does_not_lose_the_others(tmp_path, caplog):
    agent = sl.TD(function=sl.Linear(problems.boyan_features()))
    table = sl.compare(
        agent, "boyan", 5_000, seeds=4, settings={"step_size": [0.1, 50]}, metric="value_error"
    )
    frame = table.to_frame()
    assert frame.diverged.tolist() == [0, 4]
    assert frame.final[0] < 1
    assert "no longer finite after" in table.runs.failure.iloc[-1]
    assert "4 runs" in repr(table)
    steady, diverging = table.labels
    caplog.clear()
    table.difference(steady, steady)
    assert not caplog.records
    table.difference(steady, diverging)
    assert "leaves out 4 of 4 seeds" in caplog.text
    assert (
        table.plot(tmp_path / "study.png", against="step_size").axes[0].get_xlabel() == "step_size"
    )
    assert len(table.plot(tmp_path / "curves.png").axes[0].lines) == 2


@pytest.mark.parametrize("seeds", [5, 40, 1_200])
def test_intervals_cover_the_truth(seeds):
    samples = np.random.default_rng(0).normal(size=(seeds, 400))
    spread = statistics.mean(samples)
    assert 0.91 < np.mean((spread.low < 0) & (spread.high > 0)) < 0.98
    trimmed = [statistics.interquartile_mean(column) for column in samples.T]
    assert np.mean([one.low < 0 < one.high for one in trimmed]) > 0.91
    assert seeds % 4 or trimmed[0].value == pytest.approx(stats.trim_mean(samples[:, 0], 0.25))


@pytest.mark.parametrize("seeds", [2, 3])
def test_intervals_from_very_few_seeds_hold_students(seeds):
    samples = np.random.default_rng(0).normal(size=(seeds, 20_000))
    band = statistics.mean(samples)
    low, high = stats.t.interval(0.95, seeds - 1, samples.mean(axis=0), stats.sem(samples))
    assert (band.low <= low + 1e-9).all()
    assert (band.high >= high - 1e-9).all()
    assert 0.945 < np.mean((band.low < 0) & (band.high > 0)) < 0.965


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"stepsize": [1]}}, "Did you mean 'step_size'"),
        ({"settings": {"step_size": [0.1, 7]}}, "step_size must be"),
        ({"settings": {"step_size": 0.1}}, "to lists"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"episodes": 5}, "either steps"),
        ({"metric": "gap", "problem": "MountainCar-v0"}, "needs a model"),
        ({"problem": gymnasium.make("Taxi-v4")}, "a function that makes"),
        ({"agents": [sl.TD(), sl.TD()]}, "need names"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.compare(**{"agents": AGENTS, "problem": "forest", "steps": 1e15} | options)


def test_an_envs_class_is_a_function_that_makes_one():
    from gymnasium.envs.toy_text import FrozenLakeEnv

    lake = FrozenLakeEnv
    table = sl.compare(sl.Sarsa(), lake, 200, seeds=1, metric="length", points=1)
    assert table.runs["mean"][0] == sl.train(sl.Sarsa(), lake, 200, seed=0).lengths.mean()
    assert sl.search(sl.MCTS(simulations=20), lake, seed=0).visits.sum() == 20


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_score_is_that_of_the_policy_at_each_point(slip):
    maze = sl.problems.gridworld("S..\n..G", slip=slip, discount=0.9)
    best = sl.solve(maze).start_value
    metrics = {
        "gap": "gap",
        "by hand": lambda learner: best - sl.evaluate(learner.policy, maze).value,
        "greedy": "greedy",
        "walked": lambda learner: sl.evaluate(learner.policy, maze, discount=1, horizon=9).value,
    }
    table = sl.compare(
        AGENTS["q"], maze, 200, seeds=1, points=10, metric=metrics, max_episode_steps=9
    )
    means = table.runs.groupby("metric")["mean"].mean()
    assert means["gap"] == pytest.approx(means["by hand"], abs=1e-6)
    assert means["greedy"] == pytest.approx(means["walked"], abs=slip)
