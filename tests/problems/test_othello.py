"""Othello, against its rules written out cell by cell."""

import itertools

import numpy as np
from hypothesis import example, given, settings, strategies as st

import sterling as sl

OTHELLO = sl.problems.othello()


def flips(board, side, cell):
    found = []
    for down, right in itertools.product((-1, 0, 1), repeat=2):
        row, column = divmod(cell, 6)
        line = []
        while 0 <= (row := row + down) < 6 and 0 <= (column := column + right) < 6:
            if board[row, column] != -side:
                found += line if board[row, column] == side else []
                break
            line.append(6 * row + column)
    return found


def placements(board, side):
    return [cell for cell in range(36) if not board.flat[cell] and flips(board, side, cell)]


@settings(max_examples=20)
@given(seed=st.integers(0, 9_999))
@example(seed=0)
def test_the_rules_and_their_symmetries(seed):
    rng = np.random.default_rng(seed)
    cells, moves = map(np.array, OTHELLO.symmetries[seed % 7])
    position = OTHELLO.after()
    board = np.zeros((6, 6), int)
    board[2:4, 2:4] = [[-1, 1], [1, -1]]
    side = 1
    while placements(board, 1) or placements(board, -1):
        assert position.score == 0
        assert position.legal == (placements(board, side) or [36])
        assert (position.observation == side * board).all()
        mirrored = placements(board.ravel()[cells].reshape(6, 6), side) or [36]
        assert np.flatnonzero(position.mask[moves]).tolist() == mirrored
        move = int(rng.choice(position.legal))
        if move != 36:
            board.flat[[move, *flips(board, side, move)]] = side
        position.play(move)
        side = -side
    assert position.over
    assert position.score == np.sign(board.sum())


def test_the_compiled_rules_count_the_published_lines():
    """Within four moves, the lines are those of the 8 by 8 board: 4, 12, 56 and 244."""
    choice = sl.search(sl.ForwardSearch(depth=4), OTHELLO)
    assert choice.simulations == 4 + 12 + 56 + 244
