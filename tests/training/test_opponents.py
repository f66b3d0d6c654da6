"""Learning against a fixed player, against games that are worked out by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from tiny_games import STONES, pile

import sterling as sl
from sterling.policies.distributions import Argmax

pytestmark = pytest.mark.usefixtures("interpreted")

GAME = pile()


def take_one(observation):
    return 0


def take_most(observation, mask):
    return int(np.flatnonzero(mask)[-1])


def best_return(rules, seat, reply, state=(STONES, 0), moves_left=math.inf, own=None):
    """The most that a seat can earn against `reply`, or what it earns by `own`."""
    if moves_left == 0:
        return 0.0
    is_own = state[1] == seat
    follows = own if is_own else reply
    totals = []
    for move in rules.moves(state) if follows is None else [follows(state)]:
        after, reward, turn = rules.after(state, move)
        later = best_return(rules, seat, reply, after, moves_left - 1, own) if turn else 0.0
        totals.append((reward if is_own else -reward) + later)
    return max(totals)


def most(state):
    return min(state[0], 3) - 1


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32), limit=st.sampled_from([None, 4, 5]), costs=st.booleans())
def test_returns_are_the_learners_own_from_alternate_seats(seed, limit, costs):
    game = pile(seed, minimize=costs)
    game.dynamics.again[STONES, 0] = False  # Both seats then get a turn.
    agent = sl.TD(policy=take_one)
    learner = sl.train(agent, game, None, 4, None, 0, limit, opponent=take_most)
    expected = [
        best_return(game.dynamics, seat, most, moves_left=limit or math.inf, own=take_one)
        for seat in (0, 1)
    ]
    assert learner.returns == pytest.approx(expected * 2)


def test_q_learning_finds_the_best_reply_and_keep_best_judges_by_it():
    agent = sl.QLearning(step_size=1, epsilon=1)
    learner = sl.train(agent, GAME, 400, seed=0, opponent=take_most, keep_best=400)
    best = np.mean([best_return(GAME.dynamics, seat, most) for seat in (0, 1)])
    assert learner.evaluations[400] == pytest.approx(best)
    assert "the function take_most, from both seats" in repr(learner)


def test_every_form_of_player_makes_the_moves_that_it_makes_in_play(tmp_path):
    table = sl.train(sl.QLearning(), GAME, 10, seed=0, checkpoint=tmp_path / "table")
    function = sl.LearnedPolicy(
        table._run.learned().policy_function, Argmax(0), table.states, table.actions
    )
    strap = sl.train(sl.TreeStrap(), GAME, 10, seed=0).policy
    planner = sl.AlphaBeta(depth=3)
    for opponent in [table, table.policy, function, tmp_path / "table", planner, strap]:
        first = sl.play(GAME, take_one, opponent, 1).scores[0]
        second = sl.play(GAME, opponent, take_one, 1).scores[0]
        learner = sl.train(sl.TD(policy=take_one), GAME, episodes=2, opponent=opponent)
        assert learner.returns == pytest.approx([first, -second])


@pytest.mark.parametrize(
    "agent",
    [sl.PPO(envs=3, rollout=4), sl.DQN(learning_starts=8, batch_size=2), sl.Dyna()],
    ids=lambda agent: type(agent).__name__,
)
@pytest.mark.parametrize("opponent", ["random", sl.AlphaBeta(depth=1)], ids=["random", "planner"])
def test_a_saved_learner_goes_on_against_its_opponent(agent, opponent, tmp_path):
    game, path = pile(slip=0.3), tmp_path / "learner"
    learner = sl.train(agent, game, 15, seed=0, opponent=opponent, checkpoint=path)
    resumed = sl.load(path, problem=game).train(15)
    assert resumed.returns.tolist() == learner.train(15).returns.tolist()
    assert (resumed.weights == learner.weights).all()


def test_an_opponent_that_no_file_holds_is_asked_for(tmp_path):
    path = tmp_path / "learner"
    learner = sl.train(sl.QLearning(), GAME, 9, seed=0, opponent=take_most, checkpoint=path)
    sl.load(path).save(path)  # Even without its game, it knows that it had an opponent.
    loaded = sl.load(path, problem=GAME)
    assert sl.play(GAME, loaded, "random", 2).game == "pile"
    with pytest.raises(sl.SterlingError, match=r"against the function take_most.*opponent=\.\.\."):
        loaded.train(1)
    with pytest.raises(sl.SterlingError, match="problem=game"):
        sl.load(path, opponent="random")
    learner.save(path)
    resumed = sl.load(path, problem=GAME, opponent=take_most).train(9)
    assert (resumed.weights == learner.train(9).weights).all()


def test_keep_best_starts_afresh_against_another_opponent(tmp_path):
    path = tmp_path / "learner"
    sl.train(sl.QLearning(), GAME, 5, seed=0, opponent=take_most, keep_best=5, checkpoint=path)
    assert list(sl.load(path, problem=GAME).evaluations) == [5]
    assert list(sl.load(path, problem=GAME, opponent=take_most).evaluations) == [5]
    assert not sl.load(path, problem=GAME, opponent="random").evaluations


def test_a_game_in_which_the_learner_has_no_turn_is_passed_over():
    game = pile()
    game.dynamics.again[:] = True
    learner = sl.train(sl.TD(policy=take_one), game, episodes=3, opponent="random")
    assert learner.lengths.tolist() == [STONES] * 3


def fails(observation):
    raise ZeroDivisionError


@pytest.mark.parametrize(
    ("problem", "opponent", "error", "words"),
    [
        ("forest", "random", sl.SterlingError, "game of two players, and forest is not"),
        (GAME, sl.MCTS, sl.SterlingError, r"instance: MCTS\(\)"),
        (GAME, sl.QLearning(), sl.SterlingError, "neither a planner nor a policy"),
        (GAME, lambda _: 2, sl.SterlingError, "opponent chose the move 2, which is not legal"),
        (GAME, fails, ZeroDivisionError, None),
        (replace(GAME, name="heap"), sl.Searcher(sl.AlphaBeta(), GAME), sl.SterlingError, "heap"),
    ],
)
def test_refusals(problem, opponent, error, words):
    with pytest.raises(error, match=words):
        sl.train(sl.QLearning(), problem, 50, seed=0, opponent=opponent)
