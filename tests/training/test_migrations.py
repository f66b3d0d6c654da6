"""Saved learners of every format load, give the same policy and values, and train on."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from saved_learners import (
    FIXTURES,
    LEARNED,
    ON_VECTORS,
    ONLY_IN_FORMAT_2,
    agent_with_a_module,
    load,
)

import sterling as sl
from sterling.agents import AGENTS
from sterling.compiled import arrays_of, parts_of
from sterling.functions.values import trace_for
from sterling.training import migrations


def version_of(path):
    return json.loads(np.load(path)["header"].tobytes())["version"]


def test_every_agent_has_a_fixture_of_each_format():
    assert set(AGENTS) <= {*LEARNED, *ONLY_IN_FORMAT_2}
    for version in (1, 2):
        assert {version_of(FIXTURES / f"{name}-{version}.sterling") for name in LEARNED} == {
            version
        }


def test_learners_are_saved_in_format_2_and_models_in_format_1(tmp_path):
    load("sarsa", 1).save(tmp_path / "learner")
    sl.problems.forest().save(tmp_path / "model.npz")
    assert version_of(tmp_path / "learner") == 2
    assert version_of(tmp_path / "model.npz") == 1


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", LEARNED)
def test_a_saved_learner_has_the_values_and_the_policy_that_it_had(name, version):
    learner, expected = load(name, version), LEARNED[name]
    policy = np.array([learner.policy.probabilities(state) for state in learner.states])
    assert policy == pytest.approx(np.array(expected["policy"]), abs=1e-6)
    if expected["values"] is not None:
        assert learner.values == pytest.approx(expected["values"], rel=1e-5)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("name", ON_VECTORS)
def test_a_saved_network_scales_its_observations_as_it_did(name):
    expected = ON_VECTORS[name]
    for version in [2] if name in ONLY_IN_FORMAT_2 else [1, 2]:
        learner = load(name, version)
        actions = learner.policy.greedy().batch(expected["observations"])
        assert actions == pytest.approx(np.array(expected["actions"]), abs=1e-5)
        for observation, value in zip(
            expected["observations"], expected.get("values", ()), strict=False
        ):
            assert learner.value(observation) == pytest.approx(value, rel=1e-4)
        before = learner.latest_policy.snapshot.state()
        after = learner.train(800 if name == "ppo-vectors" else 40).latest_policy.snapshot.state()
        assert (after["weights"] != before["weights"]).any()
        assert (after["scaling"] == before["scaling"]).all() == (name not in ONLY_IN_FORMAT_2)


@pytest.mark.parametrize("name", LEARNED)
def test_both_formats_give_the_same_arrays(name):
    old, new = (arrays_of(load(name, version)._run.actor, "agent") for version in (1, 2))
    np.testing.assert_equal(old, new)


LEARN_OTHERWISE_NOW = ["a2c", "a3c", "actor-critic", "ppo", "posterior-sampling", "reinforce"]
"""A new run of these no longer takes the steps that one did when format 1 was current."""
LEARN_AS_THEY_DID = [
    name
    for name, agent in AGENTS.items()
    if not (agent.fits_at_once or name in {*LEARN_OTHERWISE_NOW, *ONLY_IN_FORMAT_2})
]


@pytest.mark.parametrize("name", LEARN_OTHERWISE_NOW)
def test_learners_of_format_1_train_on_with_the_present_rule(name, tmp_path):
    learner = load(name, 1)
    before = learner.weights
    learner.train(40).save(tmp_path / "learner")
    resumed = sl.load(tmp_path / "learner").train(1_100)
    assert (resumed.weights == load(name, 1).train(1_140).weights).all()
    assert (resumed.weights != before).any()


@pytest.mark.parametrize("name", LEARN_AS_THEY_DID)
def test_learners_of_format_1_go_on_as_if_they_had_never_stopped(name):
    resumed = load(name, 1)
    if name == "monte-carlo-control":  # Its defaults have changed, so it is given the old ones.
        epsilon = sl.Visits(scale=100, per="state", power=0.5)
        agent = sl.MonteCarloControl(step_size=sl.Visits(scale=4), epsilon=epsilon)
        resumed = sl.load(FIXTURES / f"{name}-1.sterling", agent=agent)
    assert 500 <= resumed.steps < 508
    tolerance = 1e-4 if name == "dqn" else 1e-9  # It learns in float32.
    problem = sl.Bandit.bernoulli([0.4, 0.6]) if resumed.agent.for_bandits else "forest"
    fresh = sl.train(resumed.agent, problem, 600, seed=1, max_episode_steps=7)
    assert resumed.train(100).weights == pytest.approx(fresh.weights, abs=tolerance)


def test_monte_carlo_control_of_format_1_trains_on_with_the_new_default():
    learner = load("monte-carlo-control", 1).train(100)
    assert learner._run.rule.behavior.epsilon.at(0, 0) == pytest.approx(1 / (1 + 600 / 150_000))


def test_a_learner_of_format_1_with_a_module_trains_on():
    old, new = (load("dqn-module", version).train(20) for version in (1, 2))
    assert old.steps == 520
    assert (old.values == new.values).all()
    assert old.values != pytest.approx(LEARNED["dqn-module"]["values"], rel=1e-3)


def test_only_format_1_takes_frozen_parameters_from_the_module_that_is_given():
    def values(version):
        path = FIXTURES / f"dqn-module-{version}.sterling"
        return sl.load(path, agent=agent_with_a_module(frozen_scale=-1.0)).values

    expected = pytest.approx(LEARNED["dqn-module"]["values"], rel=1e-5)
    assert values(2) == expected
    assert values(1) != expected


def test_every_row_of_the_table_applies_to_a_fixture():
    """A row whose class or field has been renamed since would do nothing."""
    applied = set()
    for name in LEARNED:
        for part in parts_of(load(name, 1)._run.actor, tuple):
            for owner, old, new in migrations.RENAMED:
                if type(part).__name__ == owner and new.split(".")[0] in part._fields:
                    applied.add((owner, old, new))
    assert applied == set(migrations.RENAMED)


class Trace(NamedTuple):
    """A user's rule, named like one of our parts, that also holds such a part."""

    q: object
    entries: np.ndarray
    others: tuple

    def act(self, state, actions, rng):
        return actions[0]

    def learn(self, step, rng):
        pass


@dataclass(frozen=True)
class Own(sl.Agent):
    def build(self, task):
        q = task.action_values(0.1)
        return Trace(q, np.zeros(1), (trace_for(q),))


def test_our_parts_are_migrated_within_a_users_rule_and_its_own_fields_are_not():
    actor = sl.Learner(Own(), 3, 2)._run.actor
    old = {"agent.rule.entries": 1, "agent.rule.amount": 2, "agent.rule.others.0.amount": 3}
    new = {"agent.rule.entries": 1, "agent.rule.amount": 2, "agent.rule.others.0.entries": 3}
    assert migrations.from_format_1(old, actor, "agent") == new
