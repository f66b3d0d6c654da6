"""The diagnostics of the agents that learn values step by step, and of fitted Q iteration."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import sterling as sl
from sterling.loop.monitor import Sampler

pytestmark = pytest.mark.usefixtures("interpreted")

STILL = 1e-12
"""A step size at which the values stay where they start."""


def one_state(*rewards, **options):
    transitions = np.ones((1, len(rewards), 1))
    return sl.MDP.from_arrays(transitions, np.array([rewards], float), 0.5, axes="sas", **options)


@pytest.mark.parametrize(
    ("agent", "td_error"),
    [
        (sl.QLearning(step_size=STILL, initial_value=2), 3 + 1 - 2),
        (sl.Sarsa(behavior=[0], step_size=STILL, initial_value=[[2, 6]]), 3 + 1 - 2),
        (sl.QLearning(behavior=[0], policy=[0], step_size=STILL, initial_value=[[2, 6]]), 2),
        (sl.TD(policy=[0], step_size=STILL, initial_value=2, trace_decay=0.5), 3 + 1 - 2),
        (sl.TD(policy=[0], step_size=STILL, initial_value=2, function=sl.Network(2)), 2),
    ],
)
def test_the_loss_is_that_of_the_values_which_the_agent_learns(agent, td_error):
    frame = sl.train(agent, one_state(3, 3), steps=20, seed=0).diagnostics
    assert frame["value_loss"].tolist() == pytest.approx([td_error**2 / 2], rel=1e-4)
    assert frame["value"].tolist() == pytest.approx([2], rel=1e-4)
    assert frame["step_size"].tolist() == pytest.approx([STILL])


def test_q_learning_s_loss_looks_ahead_to_the_best_action():
    agent = sl.QLearning(epsilon=1, step_size=STILL, initial_value=[[2, 6]])
    frame = sl.train(agent, one_state(3, 7), steps=50, seed=0).diagnostics
    assert frame["value_loss"].tolist() == pytest.approx([4**2 / 2])


@pytest.mark.parametrize(
    "agent",
    [
        sl.DoubleQLearning(),
        sl.ExpectedSarsa(),
        sl.MonteCarloControl(),
        sl.DifferentialSarsa(),
        sl.Dyna(planning_steps=2),
        sl.PrioritizedSweeping(),
    ],
)
def test_the_loss_falls_as_the_values_are_learned(agent):
    model = sl.MDP.from_function(lambda *_: [(1, 0, 3, not agent.averages)], ["go"], 0)
    loss = sl.train(agent, model, steps=500, discount=1, seed=0).diagnostics["value_loss"]
    assert loss.iloc[-1] < loss.iloc[0] / 100


def test_the_rates_are_those_of_the_schedules():
    agent = sl.QLearning(epsilon=sl.Decay(1, 0, steps=512))
    frame = sl.train(agent, one_state(1, 2), steps=512, seed=0).diagnostics
    assert frame["epsilon"].tolist() == pytest.approx([7 / 8, 5 / 8, 3 / 8, 1 / 8], abs=0.06)
    assert frame["step_size"].is_monotonic_decreasing
    hot = sl.train(sl.Sarsa(temperature=2), one_state(1, 2), steps=9, seed=0)
    assert hot.diagnostics["temperature"].tolist() == [2]


def test_what_an_agent_does_not_use_is_not_reported():
    assert "step_size" not in sl.train(sl.MonteCarlo(), "random-walk", 50, seed=0).diagnostics
    assert sl.train(sl.LSTD(), "random-walk", 50, seed=0).diagnostics.empty


def test_a_loaded_learner_reports_as_one_that_never_stopped(tmp_path):
    whole = sl.train(sl.Sarsa(), "forest", steps=600, seed=0)
    sl.train(sl.Sarsa(), "forest", steps=250, seed=0).save(tmp_path / "learner")
    assert sl.load(tmp_path / "learner").train(350).diagnostics.equals(whole.diagnostics)


def test_the_samples_are_few_and_fall_on_every_phase():
    clock = np.zeros(2, np.int64)
    sampler = Sampler(clock, np.zeros(2, np.int64))
    sampled = []
    for clock[0] in range(40_000):
        if sampler.is_due() and sampler.take():
            sampled.append(clock[0])
    assert 390 < len(sampled) <= 400
    for period in (2, 3, 4, 5, 8, 9):
        shares = np.bincount(np.array(sampled) % period) / len(sampled)
        assert shares * period == pytest.approx(np.ones(period), abs=0.35)


@pytest.mark.parametrize(
    "function", [None, sl.Linear(np.ones((1, 1))), DecisionTreeRegressor()], ids=str
)
def test_fitted_q_reports_each_iteration(function, tmp_path):
    log = sl.collect("random", one_state(4), steps=20, seed=0)
    learner = sl.train(sl.FittedQ(function=function, iterations=3), log, discount=0.5, seed=0)
    frame = learner.diagnostics
    assert (frame.index.name, frame.index.tolist()) == ("iteration", [1, 2, 3])
    assert frame["value"].tolist() == pytest.approx([0, 4, 6], rel=1e-3)
    assert frame["value_loss"].tolist() == pytest.approx([8, 2, 0.5], rel=1e-3)
    if function is None:
        learner.save(tmp_path / "learner")
        assert sl.load(tmp_path / "learner").diagnostics.equals(frame)
