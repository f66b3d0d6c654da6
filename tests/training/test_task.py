"""What a task makes for an agent."""

import gymnasium
import numpy as np
import pandas as pd

import sterling as sl
from sterling.training import given_policies

TORQUE = gymnasium.spaces.Box(-1.0, 1.0, (1,))


def task_on(states, actions):
    return sl.Learner(sl.Reinforce(), states, actions)._run.task


def test_a_given_policy_is_converted_once(monkeypatch):
    converted = []
    as_policy = given_policies.as_policy

    def counting(given, *spaces):
        converted.append(given)
        return as_policy(given, *spaces)

    def echo(state):
        return state

    monkeypatch.setattr(given_policies, "as_policy", counting)
    learner = sl.Learner(sl.TD(policy=echo), 2, 2)
    assert [learner.policy(0), learner.policy(1)] == [0, 1]
    assert converted == [echo]


def test_a_new_policy_is_never_taken_for_one_that_was_freed():
    task = task_on(2, 2)
    for action in [0, 1, 0, 1]:
        assert task.policy_table([action, action]).argmax(axis=1).tolist() == [action, action]


def test_first_preferences_may_have_labels_where_actions_are_continuous():
    task = task_on(["a", "b"], TORQUE)
    theta = task.preferences(2, 0.1, pd.Series({"b": 2.0, "a": 1.0}), sl.Table())
    assert theta.weights.tolist() == [[1, 1], [2, 2]]


def test_a_summary_says_whether_the_returns_were_logged():
    model = sl.MDP.from_arrays(np.full((2, 2, 2), 0.5), np.eye(2), 0.5, axes="sas")
    log = sl.collect("random", model, episodes=5, seed=0, max_episode_steps=4)
    on_model = sl.train(sl.QLearning(), model, 20, seed=0, max_episode_steps=4)
    on_log = sl.train(sl.QLearning(), log, 20, discount=0.5, seed=0)
    assert "while exploring" in repr(on_model)
    assert "as logged" in repr(on_log)
