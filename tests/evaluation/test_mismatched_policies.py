"""Policies that are not quite what their problem expects."""

import numpy as np
import pytest
from gymnasium.spaces import Box

import sterling as sl


class PaysItsAction:
    def start(self, out, rng):
        out[0] = rng.random()

    def sample(self, state, action, out, rng):
        return float(np.sum(action)), True


def motor(strength):
    return sl.Simulator(PaysItsAction(), Box(0, 1, (1,)), Box(-strength, strength, (1,)))


def choice():
    return sl.Simulator(PaysItsAction(), Box(0, 1, (1,)), 2)


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "sterling"]


@pytest.mark.parametrize("strength", [1, 20])
def test_a_policy_that_learned_other_action_bounds_gets_a_warning(strength, caplog):
    policy = sl.train(sl.Reinforce(), motor(5), episodes=20, seed=0).policy.greedy()
    caplog.clear()
    at_home = sl.evaluate(policy, motor(5), episodes=5, seed=0)
    assert not warnings_in(caplog)

    elsewhere = sl.evaluate(policy, motor(strength), episodes=5, seed=0)
    [warning] = warnings_in(caplog)
    assert "Box(-5.0, 5.0" in warning
    assert f"Box(-{strength}.0, {strength}.0" in warning
    assert elsewhere.value == pytest.approx(at_home.value)


def test_a_function_that_leaves_the_action_bounds_gets_one_warning(caplog):
    assert sl.evaluate(lambda seen: [0.1], motor(0.1), episodes=5).value == pytest.approx(0.1)
    assert not warnings_in(caplog)

    assert sl.evaluate(lambda seen: [5.0], motor(1), episodes=5).value == 5
    [warning] = warnings_in(caplog)
    assert "outside Box(-1.0, 1.0" in warning


def test_a_function_that_draws_its_actions_is_not_logged_as_certain():
    rng = np.random.default_rng(0)
    log = sl.collect(lambda seen: int(rng.random() < 0.5), choice(), episodes=400, seed=0)
    assert "probability" not in log.to_frame()
    assert "probabilities are unknown" in repr(log)

    estimate = sl.evaluate(lambda seen: 1, log, method="ordinary", behavior_model="constant")
    assert estimate.value == pytest.approx(1, abs=0.05)
    assert estimate.unsupported == 0


def test_a_function_that_follows_a_script_is_logged_as_it_acted():
    script = iter([1, 0, 0, 1])
    frame = sl.collect(lambda seen: next(script), choice(), episodes=4, seed=0).to_frame()
    assert frame["action"].tolist() == [1, 0, 0, 1]
    assert "probability" not in frame


def test_a_function_whose_probabilities_are_known_keeps_them():
    def threshold(seen):
        seen -= 0.5  # This changes the argument in place.
        return int(seen[0] > 0)

    for policy, probability in [(threshold, 1), (lambda seen: {0: 0.5, 1: 0.5}, 0.5)]:
        frame = sl.collect(policy, choice(), episodes=20, seed=0).to_frame()
        assert (frame["probability"] == probability).all()
