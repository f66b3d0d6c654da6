"""Symmetries, against boards that NumPy turns and mirrors."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st

import sterling as sl
from sterling.inputs.problems import source_of
from sterling.simulators.symmetries import symmetries_of

TIC_TAC_TOE = sl.problems.tic_tac_toe()
CONNECT_FOUR = sl.problems.connect_four()
OTHELLO = sl.problems.othello()
SQUARE = np.arange(9).reshape(3, 3)


class Piles:
    """Take a stone from one of two piles. Each pile has its own pay, and may lose two by chance."""

    def __init__(self, pay=(1, 1), limit=(0, 0), slips=False):
        self.pay, self.limit, self.slips = pay, limit, slips

    def start(self, out, rng):
        out[:] = 3, 3, 0

    def player(self, state):
        return int(state[2])

    def actions(self, state, out):
        piles = [pile for pile in (0, 1) if state[pile] > self.limit[pile]]
        out[: len(piles)] = piles
        return len(piles)

    def sample(self, state, pile, out, rng):
        out[pile] = max(state[pile] - 1 - (self.slips and rng.integers(2)), 0)
        out[2] = 1 - state[2]
        return self.pay[pile], (out[:2] <= self.limit).all()


def piles(cells=(1, 0, 2), **rules):
    return sl.Game(Piles(**rules), spaces.MultiDiscrete([4, 4, 2]), 2, symmetries=[(cells, [1, 0])])


@pytest.mark.parametrize(
    ("problem", "count", "numbers", "actions"),
    [
        (TIC_TAC_TOE, 8, 9, 9),
        (CONNECT_FOUR, 2, 42, 7),
        (OTHELLO, 8, 36, 37),
        (piles(), 2, 3, 2),
        (piles(slips=True), 2, 3, 2),
        (replace(TIC_TAC_TOE, symmetries=[(SQUARE, SQUARE), *[(SQUARE.T, SQUARE.T)] * 2]), 2, 9, 9),
        (replace(CONNECT_FOUR, symmetries=[]), 1, 42, 7),
        ("cliff-walking", 1, 1, 4),
        ("CartPole-v1", 1, 4, 2),
    ],
)
def test_the_identity_comes_first_and_none_is_repeated(problem, count, numbers, actions):
    cells, moves = symmetries_of(source_of(problem))
    assert (cells.shape, moves.shape) == ((count, numbers), (count, actions))
    for table in (cells, moves):
        assert table.dtype == np.int64
        assert not table.flags.writeable
        assert table[0].tolist() == list(range(table.shape[1]))


@settings(max_examples=5)
@given(order=st.permutations(range(9)))
def test_only_the_squares_own_symmetries_pass(order):
    game = replace(TIC_TAC_TOE, symmetries=[(order, order)])
    images = [np.rot90(side, k).ravel().tolist() for side in (SQUARE, SQUARE.T) for k in range(4)]
    if order in images:
        symmetries_of(source_of(game))
    else:
        with pytest.raises(sl.SterlingError, match=r"symmetries\[0\] is not a symmetry"):
            symmetries_of(source_of(game))


def turned_the_wrong_way():
    """A quarter turn changes Othello's start, so it is caught only together with a reflection."""
    cells = np.arange(36).reshape(6, 6)
    turn = np.rot90(cells), np.append(np.rot90(cells, -1), 36)
    return replace(OTHELLO, symmetries=[turn, (cells[::-1], np.append(cells[::-1], 36))])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(TIC_TAC_TOE, symmetries=(SQUARE, SQUARE)), "goes in a list"),
        (lambda: replace(TIC_TAC_TOE, symmetries=[(SQUARE + 1, SQUARE)]), "0 is missing"),
        (lambda: replace(TIC_TAC_TOE, symmetries=[(SQUARE, "abc")]), "real numbers"),
        (lambda: replace(TIC_TAC_TOE, symmetries=[(range(8), SQUARE)]), "8 cells. It needs 9"),
        (lambda: replace(OTHELLO, symmetries=[(range(36), range(36))]), "36 moves. It needs 37"),
        (lambda: piles(cells=(2, 1, 0)), "range in observation_space"),
        (lambda: piles(cells=(0, 1, 2)), "observations do not match"),
        (lambda: piles(pay=(1, 2)), "rewards add up to"),
        (lambda: piles(limit=(0, 1)), "legal moves do not match"),
        (turned_the_wrong_way, r"symmetries\[0\] followed by symmetries\[1\]"),
        (lambda: "Pendulum-v1", "finite actions"),
    ],
)
def test_a_wrong_symmetry_is_refused(make, message):
    with pytest.raises(sl.SterlingError, match=message):
        symmetries_of(source_of(make()))
