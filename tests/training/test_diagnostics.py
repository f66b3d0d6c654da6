"""What agents report as they learn."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import sterling as sl
from sterling.loop.diagnostics import Diagnostic


@given(steps=st.integers(1, 10**12), seed=st.integers(0, 2**32))
def test_each_row_is_the_mean_of_its_stretch(steps, seed):
    rng = np.random.default_rng(seed)
    clock = np.zeros(2, np.int64)
    diagnostic = Diagnostic.on(clock)
    times = (steps ** rng.random(100)).astype(np.int64) - 1
    numbers = rng.normal(size=100)
    for clock[0], number in zip(times, numbers, strict=True):
        diagnostic.add(number)
    clock[0] = steps
    ends, means = diagnostic.means()
    assert len(ends) <= 256
    assert ends[-1] == steps
    assert len(set(np.diff([0, *ends[:-1]]))) <= 1
    row = np.searchsorted(ends, times, side="right")
    assert np.flatnonzero(np.isfinite(means)).tolist() == sorted(set(row))
    assert means[row] == pytest.approx([numbers[row == each].mean() for each in row])


def test_ppo_reports_what_its_policy_and_critic_do(tmp_path):
    learner = sl.train(sl.PPO(), "CartPole-v1", steps=20_480, seed=0)
    frame = learner.diagnostics
    assert frame.index.tolist() == list(range(1_024, 20_481, 1_024))
    assert frame["entropy"].iloc[0] == pytest.approx(np.log(2), abs=0.01)
    assert frame["entropy"].iloc[-1] < 0.65
    assert frame["explained_variance"].iloc[0] == pytest.approx(0)  # The first values are all 0.
    assert 0.3 < frame["explained_variance"].max() <= 1
    assert frame["kl"].between(1e-5, 0.1).all()
    assert frame["clip_fraction"].between(0, 0.5).all()
    assert (frame["policy_loss"] < 0).all()
    assert len(learner.plot_diagnostics().axes) == len(frame.columns)

    learner.save(tmp_path / "learner")
    assert sl.load(tmp_path / "learner").diagnostics.equals(frame)


def test_values_are_reported_as_costs_where_the_problem_has_costs():
    model = sl.MDP.from_arrays(np.ones((1, 1, 1)), [3.0], 0.5, axes="sas", minimize=True)
    frame = sl.train(sl.DQN(), model, steps=20_000, seed=0).diagnostics
    assert frame["value"].iloc[-1] == pytest.approx(6, abs=1e-3)
    assert frame["value_loss"].iloc[-1] < 1e-6 < frame["value_loss"].iloc[0]


def test_there_is_no_plot_before_the_first_update():
    learner = sl.Learner(sl.DQN(), 2, 2)
    assert learner.diagnostics.empty
    with pytest.raises(sl.SterlingError, match="no update yet"):
        learner.plot_diagnostics()


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("agent", "given"),
    [
        (sl.Reinforce, {}),
        (sl.ActorCritic, {}),
        (sl.ActorCritic, {"critic": "advantage"}),
        (sl.NaturalActorCritic, {}),
    ],
)
def test_a_policy_and_a_critic_that_stand_still_report_their_exact_figures(agent, given):
    """Every episode is one step that pays 3, by one of two actions. The critic says 0."""
    model = sl.MDP.from_function(lambda *_: [(1, 0, 3, True)], [0, 1], start=0, discount=0.9)
    agent = agent(step_size=1e-12, critic_step_size=1e-12, **given)
    frame = sl.train(agent, model, steps=256, seed=0).diagnostics
    assert frame.index.tolist() == [128, 256]
    expected = {"entropy": np.log(2), "value": 0, "value_loss": 4.5}
    assert frame.mean().to_dict() == pytest.approx(expected, abs=1e-6)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    "agent", [sl.FiniteDifference(perturbation=1e-6), sl.Reinforce(baseline=False, step_size=1e-12)]
)
def test_an_agent_with_no_critic_reports_only_its_entropy(agent):
    model = sl.MDP.from_function(lambda *_: [(1, 0, 3, True)], [0, 1], start=0, discount=0.9)
    frame = sl.train(agent, model, steps=128, seed=0).diagnostics
    assert frame.mean().to_dict() == pytest.approx({"entropy": np.log(2)}, abs=1e-5)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("rate", ["epsilon", "temperature"])
def test_dqn_reports_its_rates(rate):
    settings = {rate: sl.Decay(1, 0, steps=10), "step_size": 0.25, "replay": False}
    learner = sl.Learner(sl.DQN(**settings), 2, 2, seed=0)
    for _ in range(5):
        learner.act(0)
        learner.observe(1.0, 0, False, False)
    assert list(learner.diagnostics) == ["value_loss", "value", "step_size", rate]
    assert learner.diagnostics[["step_size", rate]].iloc[0].tolist() == pytest.approx([0.25, 0.8])
