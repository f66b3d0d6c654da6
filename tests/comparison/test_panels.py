"""Comparisons over several problems, metrics and discounts."""

import functools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from matplotlib.colors import to_rgb

import sterling as sl
from sterling.comparison import format_1
from sterling.comparison.experiment import Trial
from sterling.comparison.result import TrialResult
from sterling.comparison.store import ComparisonStore

AGENTS = {"sarsa": sl.Sarsa(), "q": sl.QLearning()}
PROBLEMS = {"cliff": "cliff-walking", "windy": "windy-gridworld"}
OPTIONS = {"steps": 3_000, "seeds": 2, "points": 3}


@pytest.fixture
def compare():
    """`compare`, in a thread of this process."""
    with ThreadPoolExecutor(1) as executor:
        yield functools.partial(sl.compare, executor=executor)


def episodes(learner):
    return learner.episodes


def test_each_panel_is_the_comparison_of_its_problem_and_metric_alone(compare):
    metrics = {"return": "return", "greedy": "greedy", "episodes": episodes}
    table = compare(AGENTS, PROBLEMS, metric=list(metrics.values()), **OPTIONS)
    assert (table.problems, table.metrics) == (list(PROBLEMS), list(metrics))
    assert table.labels == list(AGENTS)
    for name, problem in PROBLEMS.items():
        for key, metric in metrics.items():
            alone = compare(AGENTS, problem, metric=metric, **OPTIONS)
            for whole, part in [
                (table.to_frame(), alone.to_frame()),
                (table.runs, alone.runs),
                (table.curves, alone.curves),
            ]:
                rows = whole[(whole["problem"] == name) & (whole["metric"] == key)]
                assert rows[part.columns].reset_index(drop=True).equals(part)
            gap = table.difference("q", "sarsa", problem=name, metric=key)
            assert gap.value == alone.difference("q", "sarsa").value
    with pytest.raises(sl.SterlingError, match="Say which metric"):
        table.difference("q", "sarsa", problem="cliff")
    assert "windy: greedy policy's return (100 episodes of at most 1,000 steps" in repr(table)
    assert [axes.get_title() for axes in table.plot().axes] == ["cliff", "windy"] * 3


def test_the_greedy_return_is_undiscounted_and_does_not_explore(compare):
    agent = sl.QLearning(epsilon=0.3)
    options = {"steps": 30_000, "seeds": 1, "points": 2, "discount": 0.95}
    table = compare(agent, "cliff-walking", metric=["return", "greedy"], **options)
    exploring, greedy = table.runs["final"]
    assert exploring < -50
    assert greedy == -13


def test_the_greedy_return_starts_where_the_problem_does(compare, interpreted):
    model = sl.MDP.from_function(
        lambda state, _: [(1, state, state, True)], ["go"], 1, states=range(1, 6)
    )
    agent = sl.MonteCarloControl(exploring_starts=True)
    table = compare(agent, model, 50, discount=1, seeds=1, points=1, metric=["return", "greedy"])
    anywhere, from_start = table.runs["final"]
    assert anywhere > 2
    assert from_start == 1


class Careless(gymnasium.Env):
    """It draws from NumPy's global generator."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            np.random.seed(seed % 2**32)
        return 0, {}

    def step(self, action):
        return 0, action + np.random.rand(), True, False, {}


def test_the_greedy_return_leaves_an_env_s_run_as_it_was(compare, interpreted):
    options = {"steps": 40, "seeds": 1, "points": 4}
    both = compare(sl.QLearning(), Careless, metric=["return", "greedy"], **options)
    alone = compare(sl.QLearning(), Careless, **options)
    assert both.curves["mean"].tolist()[:4] == alone.curves["mean"].tolist()


def test_the_discount_is_a_setting_of_the_agents_that_use_one(compare, interpreted):
    agents = {"q": sl.QLearning(), "average": sl.DifferentialSarsa()}
    options = {"steps": 5, "seeds": 1, "points": 1, "metric": lambda learner: learner.discount}
    table = compare(agents, "forest", settings={"discount": [0, 0.5]}, **options)
    assert table.labels == ["q, discount=0", "q, discount=0.5", "average"]
    assert table.runs["final"].tolist() == [0, 0.5, 1]
    assert table.discount is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"discount": [0.5]}, "discount": 0.9}, "both as discount="),
        ({"settings": {"discount": [1.5]}}, "discount"),
        ({"agents": sl.UCB(), "settings": {"discount": [0.5]}}, "None of these agents"),
        ({"problem": {}}, "at least one problem"),
        ({"problem": ["forest", "student"]}, "need names"),
        ({"max_episode_steps": {"clif": 5}}, "cliff"),
        ({"metric": []}, "at least one metric"),
        ({"metric": ["return", "return"]}, "twice"),
        ({"metric": ["return", "gredy"]}, "greedy"),
        ({"agents": sl.TD(), "metric": "greedy"}, "one that is given"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.compare(**{"agents": AGENTS, "problem": PROBLEMS} | OPTIONS | change)


def test_each_problem_may_have_its_own_time_limit():
    limits = {"cliff": 3, "windy": 5}
    table = sl.compare(AGENTS, PROBLEMS, metric="length", max_episode_steps=limits, **OPTIONS)
    assert table.to_frame()["mean"].tolist() == pytest.approx([3, 3, 5, 5])


def test_a_folder_keeps_every_panel(tmp_path):
    case = OPTIONS | {"agents": AGENTS, "problem": PROBLEMS, "metric": ["return", "greedy"]}
    case |= {"settings": {"discount": [0.9, 0.99]}}
    whole = sl.compare(**case)
    sl.compare(**case | {"seeds": 1}, out=tmp_path)
    for table in (sl.compare(**case, out=tmp_path), sl.load(tmp_path)):
        assert table.runs.equals(whole.runs)
        assert repr(table) == repr(whole)
    for change, name in [
        ({"problem": dict(reversed(PROBLEMS.items()))}, "problem"),
        ({"metric": ["greedy", "return"]}, "metric"),
        ({"settings": {"discount": [0.9, 0.95]}}, "agents"),
        ({"max_episode_steps": {"windy": 50}}, "max_episode_steps"),
    ]:
        with pytest.raises(sl.SterlingError, match=f"differs in: {name}"):
            sl.compare(**case | change, out=tmp_path)
    (tmp_path / "agent-7-seed-1.npz").unlink()
    assert sl.load(tmp_path).seeds == [0]


def test_the_networks_of_format_1_are_not_mixed_with_today_s(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / "experiment-1"
    folder = shutil.copytree(fixture, tmp_path / "runs")
    agent = sl.DQN(function=sl.Network(8))
    manifest = json.loads((folder / "experiment.json").read_text())
    manifest["agents"] = format_1.digest([("DQN", agent)])
    (folder / "experiment.json").write_text(json.dumps(manifest))
    with pytest.raises(sl.SterlingError, match="did not normalize"):
        sl.compare(agent, "cliff-walking", episodes=20, seeds=2, points=2, out=folder)
    assert json.loads((folder / "experiment.json").read_text()) == manifest


def test_a_folder_of_format_1_is_not_resumed_by_an_agent_that_now_learns_otherwise(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / "experiment-1"
    folder = shutil.copytree(fixture, tmp_path / "runs")
    agents = {"sarsa": sl.Sarsa(epsilon=0.1), "q": sl.QLearning(epsilon=0.1)}
    store = ComparisonStore(folder)
    store.save(Trial(1, 0), TrialResult(np.array([[-200.0, -50.0]]), np.array([-125.0])))
    with pytest.raises(sl.SterlingError, match="q no longer makes the run of seed 0"):
        sl.compare(agents, "cliff-walking", episodes=20, seeds=2, points=2, out=folder)


@pytest.mark.parametrize(
    ("values", "scale"),
    [([0.07, 0.2, 0.7], "log"), ([0.1, 0.5, 0.9], "linear"), ([0, 0.01, 0.1], "symlog")],
)
def test_a_setting_that_spans_a_decade_gets_a_log_axis(values, scale):
    table = sl.compare(
        AGENTS, "cliff-walking", 200, seeds=1, points=20, settings={"epsilon": values}
    )
    assert table.plot(against="epsilon").axes[0].get_xscale() == scale
    assert table.plot().axes[0].get_xscale() == "linear"


def test_many_curves_can_be_told_apart():
    grid = {"epsilon": np.linspace(0, 1, 15)}
    table = sl.compare(AGENTS, "cliff-walking", 10, seeds=1, points=2, settings=grid)
    lines = table.plot().axes[0].lines
    assert len(lines) == 30
    for index, one in enumerate(lines):
        for other in lines[:index]:
            distance = np.linalg.norm(
                np.subtract(to_rgb(one.get_color()), to_rgb(other.get_color()))
            )
            assert distance > 0.25 or one.get_linestyle() != other.get_linestyle()
