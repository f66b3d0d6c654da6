"""How positions print."""

from dataclasses import replace

import pytest
from gymnasium import spaces

import sterling as sl

TIC_TAC_TOE = sl.problems.tic_tac_toe()
CONNECT_FOUR = sl.problems.connect_four()


def rows(position):
    return ["".join(line.split()) for line in position.board.splitlines()]


def test_the_catalogs_boards_show_the_pieces_and_the_moves():
    assert rows(TIC_TAC_TOE.after([4, 0]))[:3] == ["O12", "3X5", "678"]
    assert rows(CONNECT_FOUR.after([3, 3, 4]))[4:7] == ["...O...", "...XX..", "0123456"]
    assert rows(sl.problems.othello().after([8]))[1:4] == [".7X9..", "..XX..", ".19XO.."]
    position = CONNECT_FOUR.after([3])
    assert str(position) == repr(position)
    assert repr(position).endswith(position.board)


def test_a_game_without_a_board_shows_its_observation():
    plain = replace(TIC_TAC_TOE, board=None)
    assert plain.after([4]).board == "[0 0 0 0 1 0 0 0 0]"
    square = replace(plain, observation_space=spaces.Box(0, 2, (3, 3)))
    assert rows(square.after([4, 0])) == ["2..|.12", ".1.|3.5", "...|678"]
    columns = replace(CONNECT_FOUR, board=None)
    assert rows(columns.after([3] * 6))[5:] == ["...1...", "-------", "012456"]


def test_a_users_board_is_text():
    game = replace(TIC_TAC_TOE, board=lambda position: f"\x1b[2J\n{position.moves}")
    assert game.after([4]).board == "\\x1b[2J\n[4]"
    with pytest.raises(sl.SterlingError, match="must return text"):
        repr(replace(TIC_TAC_TOE, board=lambda position: None).after())
    with pytest.raises(sl.SterlingError, match="must be a function"):
        replace(TIC_TAC_TOE, board="XO")
