"""Round robins and their ratings, against closed forms and simulated outcomes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st

import sterling as sl
from sterling.evaluation import ratings

TIC_TAC_TOE = sl.problems.tic_tac_toe()


class Showdown:
    """Chance deals a card. Each player then bids, and the card and the bids decide who wins."""

    def start(self, out, rng):
        out[:] = rng.integers(4), 0, 0

    def player(self, state):
        return int(state[2])

    def sample(self, state, bid, out, rng):
        out[1], out[2] = bid, 1 - state[2]
        return state[2] * (state[0] - 1.5 + 2 * (state[1] - bid)), bool(state[2])


SHOWDOWN = sl.Game(Showdown(), spaces.MultiDiscrete([4, 2, 2]), 2)


def lowest(board, mask):
    return int(np.flatnonzero(mask)[0])


def highest(board, mask):
    return int(np.flatnonzero(mask)[-1])


def simulated(elo, openings, rng, *, correlated=False):
    """Games by the Bradley-Terry model. If `correlated`, an opening decides both of its games."""
    scores = np.zeros((len(elo), len(elo), openings, 2))
    for i, j in itertools.combinations(range(len(elo)), 2):
        luck = rng.random((openings, 1 if correlated else 2))
        scores[i, j] = np.where(luck < 1 / (1 + 10 ** ((elo[j] - elo[i]) / 400)), 1, -1)
        scores[j, i] = -scores[i, j, :, ::-1]
    return sl.Tournament("a game", tuple("abcdef"[: len(elo)]), scores, 0, 0)


@settings(max_examples=20)
@given(lead=st.integers(-2_000, 2_000), openings=st.integers(1, 200))
def test_two_players_differ_by_their_log_odds_with_half_a_game_added(lead, openings):
    tournament = simulated([lead, 0], openings, np.random.default_rng(0))
    pair = tournament.pair("a", "b")
    difference = 400 * np.log10((pair.wins + 0.5) / (pair.losses + 0.5))
    assert pair.rating_difference == pytest.approx(difference, abs=1e-3)
    assert tournament.ratings["b"] == pytest.approx(-difference / 2, abs=1e-3)
    assert np.isfinite(pair.rating_difference.margin)
    assert 0 <= pair.share.low <= pair.wins / tournament.games + 1e-12
    assert pair.share <= pair.share.high <= 1


def test_several_ratings_maximize_the_penalized_likelihood():
    from scipy.optimize import minimize

    tournament = simulated([0, 100, 300, 3_000], 10, np.random.default_rng(0))
    i, j = np.triu_indices(4, 1)
    wins = (tournament.scores[i, j] > 0).sum(axis=(1, 2))
    design = (np.eye(4)[i] - np.eye(4)[j])[:, 1:]

    def loss(strengths):
        p = 1 / (1 + np.exp(-design @ strengths))
        penalty = np.linalg.slogdet(design.T * p * (1 - p) @ design)[1] / 2
        return -(wins @ np.log(p) + (20 - wins) @ np.log(1 - p) + penalty)

    best = np.append(0, minimize(loss, np.zeros(3)).x) * 400 / np.log(10)
    assert [tournament.ratings[name] for name in "abcd"] == pytest.approx(
        best - best.mean(), abs=0.1
    )
    assert tournament.pair("d", "c").rating_difference.low > 0


@pytest.mark.parametrize("correlated", [False, True])
def test_the_intervals_cover_the_truth(correlated, monkeypatch):
    monkeypatch.setattr(ratings, "_DRAWS", 400)
    rng = np.random.default_rng(0)
    elo = {"a": -200, "b": 0, "c": 200}
    rated, shared = [], []
    for _ in range(200):
        tournament = simulated(list(elo.values()), 40, rng, correlated=correlated)
        rated += [one.low <= elo[name] <= one.high for name, one in tournament.ratings.items()]
        share = tournament.pair("b", "a").share
        shared.append(share.low <= 1 / (1 + 10**-0.5) <= share.high)
    assert 0.92 <= np.mean(rated) <= 0.98
    assert np.mean(shared) >= 0.92


def test_each_opening_and_each_deal_is_played_from_both_seats():
    for game, opening in [(TIC_TAC_TOE, None), (SHOWDOWN, 0)]:
        tournament = sl.play(game, {"a": lowest, "b": lowest}, games=40, seed=0, opening=opening)
        as_first, as_second = tournament.scores[0, 1].T
        assert (as_first == -as_second).all()
        assert len(set(as_first)) > 1
        assert tournament.ratings["a"].low < 0 == tournament.ratings["a"]


def test_a_better_player_wins_from_either_seat():
    pair = sl.play(SHOWDOWN, [lowest, highest], games=10, opening=0).pair("highest", "lowest")
    assert (pair.wins, pair.draws, pair.losses, pair.share) == (10, 0, 0, 1)


@pytest.mark.parametrize(
    ("game", "moves"), [("tic-tac-toe", 2), ("connect-four", 3), ("othello", 4)]
)
def test_the_default_opening(game, moves):
    """They have 72, 343 and 244 openings. A third move is too much of tic-tac-toe."""
    assert sl.play(game, [lowest, highest], games=2).opening == moves


def test_the_table_the_summary_and_the_picture(tmp_path):
    players = {"$low\x1b$": lowest, "high": highest, "chance": "random"}
    tournament = sl.play(TIC_TAC_TOE, players, games=10, seed=1)
    assert (tournament.scores == sl.play(TIC_TAC_TOE, players, games=10, seed=1).scores).all()
    assert "\x1b" not in repr(tournament) + repr(tournament.pair("high", "$low\x1b$"))
    tournament.save(tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv")
    assert len(table) == 6
    assert (table.wins + table.draws + table.losses == 10).all()
    assert table.share.tolist() == pytest.approx((table.wins + table.draws / 2) / 10)
    assert table.rating.is_monotonic_decreasing
    tournament.plot(tmp_path / "ratings.svg")


def test_a_list_of_players_is_named(interpreted):
    players = ["random", "random", sl.AlphaBeta(depth=1), lowest]
    names = sl.play(TIC_TAC_TOE, players, games=2).players
    assert names == ("random #1", "random #2", "AlphaBeta(depth=1)", "lowest")


def test_a_result_whose_policy_searches_is_shown_the_position(interpreted):
    class Result:
        policy = sl.Searcher(sl.AlphaBeta(depth=2), SHOWDOWN)

    assert sl.play(SHOWDOWN, lowest, Result(), games=3).losses == 3


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["random"], {}, "no second player"),
        ([{"alone": "random"}], {}, "no second player"),
        ([[0, 1, 2]], {}, "no second player"),
        ([{(0,) * 9: 4}], {}, "name must be text"),
        ([[lowest, highest], 20], {}, "games=100"),
        ([[lowest, highest]], {"games": 5}, "must be even"),
        ([[lowest, highest]], {"games": 10**12}, "Lower games"),
        ([[lowest, highest]], {"opening": 9}, "Lower opening"),
        ([{"a": lowest, "b": sl.MCTS}], {}, "The player 'b': .* instance"),
        ([{"a": lowest, "b": lambda board: 0}], {}, "'a' against 'b': 0 is not a legal move"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.play(TIC_TAC_TOE, *arguments, **options)
