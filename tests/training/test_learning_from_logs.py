"""What a learner, a model or a solution keeps of the log that it came from."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import sterling as sl
from sterling.comparison.digests import Digester
from sterling.formats.tables import read_table
from sterling.models.log_identity import episodes_that_chose
from sterling.policies.provenance import read_provenance

FIRST_HALF = [True] * 100 + [False] * 100


def pulls(seed=0, rows=200):
    rng = np.random.default_rng(seed)
    columns = {"state": rng.integers(2, size=rows), "action": rng.integers(3, size=rows)}
    return pd.DataFrame(columns | {"reward": rng.normal(size=rows)})


def people(rows=400):
    """Treating helps those from the north by 1, and harms the others as much."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 80, rows), "town": rng.choice(["n", "s"], rows)})
    frame["action"] = rng.choice(["treat", "wait"], rows)
    frame["reward"] = (frame.action == "treat") * np.where(frame.town == "n", 1.0, -1.0)
    return sl.Log(frame, {"state": ["age", "town"]}, continuous=True)


def chosen_by(policy, frame):
    return episodes_that_chose(policy.provenance, sl.Log(frame)).tolist()


def reloaded(learner, path):
    learner.save(path / "learner.sterling")
    return sl.load(path / "learner.sterling")


def reread(model, path):
    model.save(path / "model.npz")
    return sl.read_model(path / "model.npz")


def model_of(log):
    return sl.MDP.from_log(log, 0.5)


WAYS = {
    "fitted": lambda log, _: sl.train(sl.FittedQ(), log).policy,
    "greedy": lambda log, _: sl.train(sl.LSPI(), log).latest_policy.greedy(),
    "bandit": lambda log, _: sl.train(sl.UCB(), log).policy,
    "loaded": lambda log, path: reloaded(sl.train(sl.FittedQ(), log), path).policy,
    "warm start": lambda log, _: sl.Learner(sl.UCB(), 2, 3).warm_start(log).policy,
    "solved": lambda log, _: sl.solve(model_of(log).replace(discount=0.9)).policy,
    "horizon": lambda log, _: sl.solve(model_of(log), horizon=2).policy,
    "one stage": lambda log, _: sl.solve(model_of(log), horizon=2).policy.at(1),
    "model's file": lambda log, path: sl.solve(reread(model_of(log), path)).policy,
    "trained on a model": lambda log, path: (
        reloaded(sl.train(sl.QLearning(), model_of(log), 10), path).policy
    ),
    "searcher": lambda log, _: sl.Searcher(sl.MCTS(), model_of(log)),
    "table lookup": lambda log, _: sl.solve(sl.TableLookup().fit(log)).policy,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_policy_remembers_the_rows_that_chose_it(way, tmp_path):
    assert chosen_by(WAYS[way](sl.Log(pulls()[:100]), tmp_path), pulls()) == FIRST_HALF


def test_a_policy_on_covariates_remembers_them_too():
    log = people()
    policy = sl.train(sl.LSPI(), log.select(slice(100))).policy
    for same in (policy, pickle.loads(pickle.dumps(policy.greedy()))):
        assert episodes_that_chose(same.provenance, log).sum() == 100


def test_learning_the_values_of_a_given_policy_does_not_choose_it():
    log = sl.Log(pulls())
    assert sl.train(sl.TD(policy=[0, 1]), log, 0).policy.provenance is None
    given = sl.train(sl.FittedQ(), sl.Log(pulls()[:100])).policy
    assert chosen_by(sl.train(sl.TD(policy=given), log, 0).policy, pulls()) == FIRST_HALF


@pytest.mark.parametrize("horizon", [None, 2])
def test_only_the_file_of_a_solution_gains_a_column(horizon, tmp_path):
    solution = sl.solve(model_of(sl.Log(pulls()[:100])), horizon=horizon)
    for result in (solution, solution.policy):
        assert "chosen_from" not in result.to_frame()
        result.save(tmp_path / "policy.csv")
        provenance = read_provenance(read_table(tmp_path / "policy.csv", {}))
        assert episodes_that_chose(provenance, sl.Log(pulls())).tolist() == FIRST_HALF


# Bandit agents


@pytest.mark.parametrize("steps", [None, 10_000])
def test_a_bandit_agent_learns_from_each_row_once(steps, caplog):
    frame = pulls()
    means = frame.pivot_table("reward", "state", "action").to_numpy()
    for seed in range(3):
        learner = sl.train(sl.UCB(), sl.Log(frame), steps, seed=seed).train()
        assert learner.returns.tolist() == frame.reward.tolist()
        assert learner.q == pytest.approx(means)
    assert ("each row once" in caplog.text) == (steps is not None)


@pytest.mark.parametrize(
    ("first", "then", "learned"),
    [
        (pulls(), pulls(), pulls()),
        (pulls()[:60], pulls(), pulls()),
        (pulls()[:60], pulls(1, 60), pd.concat([pulls()[:60], pulls(1, 60)])),
    ],
    ids=["the same log", "a log that has grown", "another log"],
)
def test_a_loaded_bandit_agent_goes_on_with_the_rows_that_it_lacks(first, then, learned, tmp_path):
    sl.train(sl.UCB(), sl.Log(first), 60).save(tmp_path / "saved")
    learner = sl.load(tmp_path / "saved", problem=sl.Log(then)).train()
    assert learner.returns.tolist() == learned.reward.tolist()
    assert all(chosen_by(learner.policy, first) + chosen_by(learner.policy, then))


@pytest.mark.parametrize(
    ("agent", "steps"),
    [(sl.UCB(), 5), (sl.EpsilonGreedy(step_size=0.1), None), (sl.LinUCB(), None)],
)
def test_a_rare_arm_does_not_look_cheap(agent, steps):
    log = sl.Log({"action": ["usual"] * 30 + ["rare"], "cost": [8] * 30 + [9]})
    assert sl.train(agent, log, steps).policy(0) == "usual"


# Covariates


def test_methods_that_keep_a_table_take_whole_covariates_as_labels():
    log = people()
    policies = [
        sl.train(sl.UCB(), log).policy,
        sl.train(sl.FittedQ(function=sl.Table()), log).policy,
        sl.solve(model_of(log)).policy,
        sl.solve(sl.TableLookup().fit(log)).policy,
    ]
    tried_both = np.flatnonzero(log.as_labels().counts().all(axis=1))
    for policy in policies:
        assert episodes_that_chose(policy.provenance, log).all()
        for state in log.as_labels().states.take(tried_both):
            assert policy(state) == ("treat" if state.town == "n" else "wait")
    for agent in (sl.Dyna(), sl.PrioritizedSweeping()):
        assert agent.needs_finite_states()


@pytest.mark.parametrize("agent", [sl.LSPI(), sl.FittedQ(function=LinearRegression())])
def test_a_policy_on_covariates_takes_a_state_in_any_form(agent):
    policy = sl.train(agent, people()).policy
    frame = pd.DataFrame({"town": ["n", "s"], "age": [40, 50]})
    assert policy({"town": "n", "age": 40}) == policy((40, "n")) == "treat"
    assert policy(frame.iloc[1]) == "wait"
    assert policy.batch(frame).tolist() == ["treat", "wait"]


def test_summaries_say_how_the_log_was_read():
    log = sl.Log(pulls().assign(weather="dry"))
    fitted = sl.TableLookup().fit(log)
    learners = [sl.train(sl.FittedQ(), log), sl.train(sl.QLearning(), model_of(log), 0)]
    for result in (*learners, fitted, sl.solve(fitted), sl.solve(model_of(log))):
        assert "'weather'" in repr(result)


def test_a_comparison_knows_a_log_whatever_its_covariates_are_called():
    frame = pulls().assign(dose=np.arange(200) / 8, size=np.arange(200) / 8)
    logs = [sl.Log(frame, {"state": name}, continuous=True) for name in ("dose", "size")]
    assert Digester().digest(logs[0]) == Digester().digest(logs[1])
