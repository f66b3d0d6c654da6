"""A run in which no episode terminates says so."""

import pytest

import sterling as sl

pytestmark = pytest.mark.usefixtures("interpreted")


def corridor(length):
    def outcomes(cell, action):
        return [(1, (cell + 1) % length, -1, cell + 1 == length)]

    return sl.MDP.from_function(outcomes, ["on"], start=0, discount=0.9)


@pytest.mark.parametrize(
    ("steps", "limit", "words"),
    [
        (4, None, "no episode has ended, although the problem has terminal states"),
        (20, 4, "every episode was cut off, and none has terminated, although"),
    ],
)
def test_the_summary_says_that_no_episode_terminated(steps, limit, words, tmp_path):
    learner = sl.train(sl.QLearning(), corridor(5), steps, seed=0, max_episode_steps=limit)
    assert words in repr(learner)
    learner.save(tmp_path / "learner")
    assert sl.load(tmp_path / "learner").warning == learner.warning


def test_an_episode_that_terminates_at_its_time_limit_counts(tmp_path):
    learner = sl.train(sl.QLearning(), corridor(5), 20, seed=0, max_episode_steps=5)
    learner.save(tmp_path / "learner")
    assert learner.warning is None
    assert "warning" not in repr(sl.load(tmp_path / "learner"))


def test_a_model_that_never_ends_and_a_run_that_has_not_begun_get_no_warning():
    assert sl.train(sl.QLearning(), "forest", 20, seed=0, max_episode_steps=5).warning is None
    assert sl.train(sl.QLearning(), corridor(5), 0, seed=0).warning is None


def test_a_problem_with_no_model_may_have_a_goal():
    learner = sl.Learner(sl.QLearning(), 1, 1, seed=0)
    learner.act(0)
    learner.observe(0, 0, truncated=True)
    assert "if the problem has a goal" in learner.warning
    learner.act(0)
    learner.observe(0, 0, terminated=True)
    assert learner.warning is None


def test_a_learner_is_let_out_of_an_absorbing_state():
    def outcomes(state, action):
        if state == "broken":
            return [(1, "broken", -1)]
        if action == "risk":
            return [(0.5, "broken", 0), (0.5, state, 1)]
        return [(1, min(state + 1, 3), state)]

    model = sl.MDP.from_function(outcomes, ["risk", "care"], start=0, discount=0.9)
    learner = sl.train(sl.QLearning(), model, 10_000, seed=0)
    assert set(learner.lengths) == {100}
    assert sl.evaluate(learner.policy, model).value == pytest.approx(sl.solve(model).start_value)


def test_a_model_with_no_absorbing_state_gets_no_time_limit():
    assert sl.train(sl.QLearning(), "forest", 2_000, seed=0).episodes == 0
    assert sl.train(sl.QLearning(), corridor(300), 300, seed=0).lengths.tolist() == [300]
