"""Short runs share one set of parts, and each is still just what `train` gives for its seed."""

from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from hypothesis import given, strategies as st

import sterling as sl
from sterling.agents import AGENTS
from sterling.comparison import experiment
from sterling.loop.growing import NEVER
from sterling.loop.seeding import first_states, generators, state_of
from sterling.training.repetition import Repetition, may_repeat
from sterling.training.run_training import Duration


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, max_size=3))
def test_many_generators_begin_as_numpys_do(seeds):
    for seed, states in zip(seeds, first_states(seeds), strict=True):
        rngs = generators(seed)[:2]
        assert states[:, :4].tolist() == [
            rng.bit_generator.state["state"]["state"].tolist() for rng in rngs
        ]
        assert states.tolist() == [state_of(rng).tolist() for rng in rngs]


NOT_REPEATED = {"a2c", "a3c", "ppo", "sac", "td3", "alpha-zero", "tree-strap", "posterior-sampling"}
"""They have networks or several envs, or pause the loop before each slow step."""


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    "name",
    [name for name, kind in AGENTS.items() if not (kind.fits_at_once or name in NOT_REPEATED)],
)
@pytest.mark.parametrize("length", [{"steps": 40}, {"episodes": 6}], ids=str)
def test_every_agent_leaves_nothing_behind_for_the_next_run(name, length):
    """By episodes, the runs get room for thousands of steps, which enlarges their parts."""
    agent = AGENTS[name](**{"buffer_size": 100} if name == "dqn" else {})
    problem = sl.Bandit.bernoulli([0.2, 0.7, 0.5]) if agent.for_bandits else "student"
    problem = "forest" if agent.averages else problem
    options = {"discount": 0.5} if agent.uses_discount and not agent.averages else {}
    options |= {} if agent.for_bandits else {"max_episode_steps": 6}
    seeds = [4, 0, 4, 2**40]
    runs = [sl.train(agent, problem, 0, seed=seed, **options)._run for seed in (1, 2)]
    budget = Duration(length.get("steps", NEVER), length.get("episodes", NEVER))
    repetition = Repetition.of(*runs, budget, Duration(min(budget.steps, 2_222), 40))
    batches = repetition.batches(seeds, 3)
    found = [
        (records.returns[i, :count].tolist(), records.lengths[i, :count].tolist(), is_done[i])
        for records, is_done in batches
        for i, count in enumerate(records.counts)
    ]
    learners = [sl.train(agent, problem, seed=seed, **length, **options) for seed in seeds]
    assert found == [(one.returns.tolist(), one.lengths.tolist(), True) for one in learners]


@pytest.fixture
def compared(monkeypatch):
    """Compare with and without repetition, check that both agree, and count the runs built."""
    build, built = experiment.Experiment.build, []
    monkeypatch.setattr(experiment, "_CALL_SECONDS", 1e6)
    monkeypatch.setattr(
        experiment.Experiment,
        "build",
        lambda *given, **named: built.append(1) or build(*given, **named),
    )
    monkeypatch.setattr("sterling.comparison.executors._BATCHES_PER_CORE", 1e-3)

    def compared(*arguments, **options):
        shared = sl.compare(*arguments, seeds=40, **options)
        count = len(built)
        monkeypatch.setattr(experiment, "_LEAST_REPEATED_RUNS", NEVER)
        alone = sl.compare(*arguments, seeds=40, **options)
        np.testing.assert_array_equal(shared._curves, alone._curves)
        assert shared.runs.equals(alone.runs)
        return shared, count

    return compared


@pytest.mark.parametrize("problem", ["testbed", sl.Bandit.drifting([0.0, 0.1], drift=0.1)])
def test_each_seed_has_its_own_bandit(compared, problem):
    metrics = ["return", "regret", "best_arm"]
    table, built = compared(sl.EpsilonGreedy(), problem, 50, metric=metrics, points=7)
    assert built == 4
    regrets = table.runs.query("metric == 'regret'")["final"]
    assert regrets.iloc[33] == sl.train(sl.EpsilonGreedy(), problem, 50, seed=33).regret[-1]


@pytest.mark.parametrize("length", [{"steps": 300}, {"episodes": 5}])
def test_a_parameter_study(compared, length):
    settings = {"step_size": [0.1, sl.Visits()], "epsilon": [sl.Decay(1, 0.1, episodes=3)]}
    metrics = ["return", "length"]
    _, built = compared(
        sl.QLearning(), "cliff-walking", settings=settings, metric=metrics, **length
    )
    assert built < 30


def test_long_runs_of_an_agent_that_keeps_whole_episodes(compared):
    _, built = compared(sl.MonteCarloControl(), "cliff-walking", 10_000, max_episode_steps=50)
    assert built == 4


def test_a_run_that_is_far_longer_than_the_first_is_made_alone(compared):
    outcomes = {
        "start": [(0.8, "start", 1, True), (0.2, "maze", 0)],
        "maze": [(0.02, "maze", 1, True), (0.98, "maze", -1)],
    }
    model = sl.MDP.from_function(lambda state, _: outcomes[state], ["go"], "start", 0.9)
    table, built = compared(sl.QLearning(), model, episodes=1, metric="length")
    assert 4 < built < 20
    assert table.runs["mean"].max() > 50


@sl.part
class _Overflowing(NamedTuple):
    q: np.ndarray

    def act(self, state, actions, rng):
        return actions[0]

    def learn(self, step, rng):
        if rng.random() < 0.02:
            self.q[0, 0] = np.inf
        if rng.random() < 0.02:
            raise FloatingPointError


@dataclass(frozen=True)
class _Unsteady(sl.Agent):
    def build(self, task):
        return _Overflowing(np.zeros(task.shape))


@pytest.mark.usefixtures("interpreted")
def test_runs_that_diverge_are_reported_and_the_others_go_on(compared):
    table, built = compared(_Unsteady(), "student", 10)
    failed = int(table.runs["mean"].isna().sum())
    assert 5 < failed < 30
    assert built == 4 + failed


@dataclass(frozen=True)
class _Drawn(sl.QLearning):
    def build(self, task):
        task.rng.spawn(1)[0].random()
        return super().build(task)


def test_parts_that_depend_on_the_seed_are_built_for_each_run():
    assert not may_repeat(sl.train(_Drawn(), "student", 0, seed=0)._run)
    with_weights = sl.QLearning(function=sl.Network(4))
    assert sl.Learner(with_weights, 3, 2)._run.task.depends_on_seed()
    assert may_repeat(sl.train(sl.QLearning(), "student", 0, seed=0)._run)


def test_a_python_env_is_built_for_each_run():
    """A repetition would make two more envs, and never close them."""
    env = gymnasium.make("FrozenLake-v1")
    assert not may_repeat(sl.train(sl.QLearning(), env, 0, seed=0)._run)
