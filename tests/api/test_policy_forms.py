"""Every form of policy is the same policy in every verb, on every kind of problem."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import sterling as sl

TABLE = [[0.0, 1.0], [0.0, 1.0]]


def switch():
    """The action is the next state. Always taking 1 pays 1, 2, 2...: 3 at a discount of 0.5."""
    P = np.tile(np.eye(2), (2, 1, 1))
    return sl.MDP.from_arrays(P, [[0, 1], [0, 2]], discount=0.5, axes="sas", start=0)


class Switch(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, self.state = action * (1.0 + self.state), int(action)
        return self.state, reward, False, False, {}


class Wrapper:
    """A callable that happens to have an attribute named policy."""

    policy = (0, 0)

    def __call__(self, state):
        return 1


def learner():
    return sl.train(sl.QLearning(), switch(), steps=5_000, seed=0)


def saved(result, name):
    result.save(name)
    return name


FORMS = {
    "solution": lambda: sl.solve(switch()),
    "Policy": lambda: sl.solve(switch()).policy,
    "learner": learner,
    "list": lambda: [1, 1],
    "array": lambda: np.array(TABLE),
    "dict": lambda: {0: 1, 1: {1: 1.0}},
    "Series": lambda: pd.Series({1: 1, 0: 1}),
    "frame of probabilities": lambda: pd.DataFrame(TABLE),
    "frame of rows": lambda: pd.DataFrame({"state": [0, 1], "action": [1, 1]}),
    "table file": lambda: saved(sl.solve(switch()).policy, "policy.csv"),
    "function": lambda: lambda state: 1,
    "function of a dict": lambda: lambda state: {0: 0.0, 1: 1.0},
    "function of a Series": lambda: lambda state: pd.Series({1: 1.0}),
    "function with mask": lambda: lambda state, mask: int(np.flatnonzero(mask)[-1]),
    "callable object": Wrapper,
    "Searcher": lambda: sl.Searcher(sl.ForwardSearch(depth=3), switch(), seed=0),
}


def log():
    return sl.collect("random", switch(), episodes=200, seed=0, max_episode_steps=10)


def mean_action(policy, problem):
    rows = sl.collect(policy, problem, steps=20, seed=0).to_frame()
    return rows["action"].mean()


def predicted(policy, problem):
    agent = sl.TD(policy=policy, step_size=0.5)
    return sl.train(agent, problem, steps=500, discount=0.5, seed=0, max_episode_steps=5).values[0]


def rolled_out(policy):
    planner = sl.MonteCarloSearch(simulations=4, rollout=policy, depth=30)
    return sl.search(planner, switch(), seed=0).value


USES = {
    "evaluate, model": (lambda p: sl.evaluate(p, switch()).value, 3),
    "evaluate, horizon": (lambda p: sl.evaluate(p, switch(), horizon=2).value, 2),
    "evaluate, env": (lambda p: sl.evaluate(p, Switch, 3, 0.5, seed=0).value, 3),
    "evaluate, log": (lambda p: sl.evaluate(p, log(), discount=0.5, method="direct").value, 3),
    "baseline": (lambda p: sl.evaluate([0, 0], switch(), baseline=p).difference, -3),
    "under": (lambda p: sl.solve(switch().under(p)).start_value, 3),
    "warm start": (lambda p: sl.solve(switch(), initial_policy=p).start_value, 3),
    "collect, model": (lambda p: mean_action(p, switch()), 1),
    "collect, env": (lambda p: mean_action(p, Switch), 1),
    "train, model": (lambda p: predicted(p, switch()), 3),
    "train, env": (lambda p: predicted(p, Switch), 3),
    "train, log": (lambda p: predicted(p, log()), 3),
    "search": (rolled_out, 3),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_verb(form, use):
    verb, expected = USES[use]
    assert verb(FORMS[form]()) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("use", [use for use in USES if use.startswith(("evaluate", "collect"))])
def test_a_saved_learner_is_its_policy(use):
    verb, expected = USES[use]
    assert verb(saved(learner(), "learner.sterling")) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("problem", [switch(), Switch], ids=["model", "env"])
def test_a_planner_is_a_policy(problem):
    planner = sl.ForwardSearch(depth=2)
    assert mean_action(planner, problem) == 1
    assert sl.evaluate(planner, problem, 2, 0.5, seed=0, horizon=2).value == pytest.approx(2)


@pytest.mark.parametrize("problem", [switch(), Switch], ids=["model", "env"])
def test_each_episode_counts_its_steps_from_zero(problem):
    def patient(state, step):
        return int(step >= 2)

    assert sl.evaluate(patient, problem, 2, discount=1, horizon=4).value == pytest.approx(3)
    rows = sl.collect(patient, problem, episodes=2, seed=0, max_episode_steps=4).to_frame()
    assert list(rows["action"]) == [0, 0, 1, 1] * 2


def test_a_policy_for_a_horizon_is_collected_for_that_long():
    collected = sl.collect(sl.solve(switch(), horizon=3), switch(), episodes=2, seed=0)
    assert list(collected.to_frame()["reward"]) == [1, 2, 2] * 2


def test_a_policy_over_beliefs_is_collected():
    """The best policy for the tiger listens until it is sure, and so seldom meets it."""
    tiger = sl.problems.tiger()
    rows = sl.collect(sl.solve(tiger), tiger, steps=2_000, seed=0).to_frame()
    assert (rows["reward"] == -100).mean() < 0.02 < (rows["reward"] == 10).mean()


@pytest.mark.parametrize("problem", [switch, Switch, log], ids=["model", "env", "log"])
def test_a_step_that_is_not_known_is_refused(problem):
    agent = sl.TD(policy=lambda state, step: 1)
    with pytest.raises(sl.SterlingError, match="step"):
        sl.train(agent, problem if problem is Switch else problem(), steps=10, discount=0.5)


def first_free(observation, mask):
    return int(np.flatnonzero(mask)[0])


def test_players_who_repeat_one_game_play_it_from_the_start():
    match = sl.play("tic-tac-toe", first_free, first_free, games=20, seed=0)
    assert (match.opening, match.wins) == (0, 20)
    assert match.score.low < 1 == match.score.high
    assert "Every game was the same" in repr(match)
    varied = sl.play("tic-tac-toe", first_free, "random", games=20, seed=0)
    assert varied.opening == 0
    assert "note" not in repr(varied)


def test_an_opening_that_is_given_varies_the_games():
    match = sl.play("tic-tac-toe", first_free, first_free, games=100, seed=0, opening=1)
    assert (match.opening, len(match.scores)) == (1, 100)
    assert 0 < match.wins < 100
    assert "1 move at random" in repr(match)
    assert "may favor one seat" in repr(match)


def test_a_match_of_wins_and_losses_has_an_interval_within_them():
    # After 100 wins, the exact binomial interval still allows 3.6% of losses.
    assert sl.Match("game", np.ones(100), seed=0).score.low < 1 - 2 * 0.036
    assert sl.Match("game", np.array([-1.0, -1, 1]), seed=0).score.low == -1
    assert sl.Match("game", np.array([1.0, 1, 2]), seed=0).score.high > 2


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("game", ["tic_tac_toe", "connect_four"])
def test_a_learned_policy_takes_a_position_and_keeps_to_its_legal_moves(game):
    game = getattr(sl.problems, game)()
    function = sl.Linear(lambda board: np.ravel(board)) if game.name == "connect-four" else None
    policy = sl.train(sl.QLearning(function=function), game, steps=5, seed=0).policy
    position = game.after([0] * 6 if function else [0, 1])
    assert policy(position) == policy(position.observation, position.mask)
    assert policy.probabilities(position)[position.mask].sum() == pytest.approx(1)
    assert policy(position, np.isin(range(len(position.mask)), [0, 5])) == 5


def test_a_player_may_count_the_moves():
    def in_order(observation, step):
        return step

    assert sl.play("tic-tac-toe", in_order, in_order, games=2).wins == 2


def test_keep_best_keeps_a_player_that_is_good_from_both_seats():
    trained = sl.train(sl.QLearning(), "tic-tac-toe", steps=1_000_000, seed=0, keep_best=50_000)

    def losses(policy):
        first = sl.play("tic-tac-toe", policy, "random", games=500, seed=0)
        second = sl.play("tic-tac-toe", "random", policy, games=500, seed=0)
        return np.array([first.losses, second.wins])

    assert max(losses(trained.policy) - losses(trained.latest_policy)) <= 10


def test_a_summary_says_that_a_log_has_no_masks():
    assert "offered every action" in repr(sl.evaluate(first_free, log(), discount=0.5))
    assert "offered every action" not in repr(sl.evaluate(lambda state: 0, log(), discount=0.5))


def test_a_policy_for_a_horizon_works_on_its_models_env():
    P = np.tile(np.eye(2), (2, 1, 1))
    labels = {"states": ["off", "on"], "actions": ["stop", "go"]}
    model = sl.MDP.from_arrays(P, [[0, 1], [0, 2]], axes="sas", start="off", **labels)
    solution = sl.solve(model, horizon=3)
    assert sl.evaluate(solution, model.to_gymnasium(), episodes=2, horizon=3).value == 5
