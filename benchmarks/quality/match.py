"""Connect four against OpenSpiel's C++ MCTS with its solver on, at equal time a move.

After `pip install open-spiel`: python run.py benchmark match [GAMES]
"""

import argparse

import numpy as np

import sterling as sl
from benchmarks.timing import stopwatch

SIMULATIONS = 300
"""OpenSpiel's budget. Sterling gets the mean time that its moves have taken."""


def play(games):
    import pyspiel

    from benchmarks.peers.search import bot

    theirs, ours = pyspiel.load_game("connect_four"), sl.problems.connect_four()
    rival, scores, times = bot(theirs, SIMULATIONS, 0, solve=True), [], ([], [])
    sl.search(sl.MCTS(simulations=9_999), ours)
    with stopwatch() as first:
        rival.step(theirs.new_initial_state())
    for game in range(games):
        seconds = np.mean(times[1] or first.seconds)
        # What a move spends around the search itself comes out of the budget.
        excess = max(np.mean(times[0]) - seconds, 0) if game else 0
        searcher = sl.Searcher(sl.MCTS(seconds=max(seconds - 10 * excess, seconds / 2)), ours, game)
        state, position, seat = theirs.new_initial_state(), ours.after(), game % 2
        while not position.over:
            with stopwatch() as watch:
                move = searcher(position) if position.player == seat else rival.step(state)
            times[position.player != seat].append(watch.seconds)
            position.play(move)
            state.apply_action(move)
        scores.append(state.returns()[seat])
    losses, draws, wins = np.bincount(np.add(scores, 1).astype(int), minlength=3)
    print(f"won {wins}, drew {draws}, lost {losses}: {(wins + draws / 2) / games:.1%}")
    print("ms a move: Sterling {:.2f}, OpenSpiel {:.2f}".format(*(1e3 * np.mean(t) for t in times)))


def main(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="?", type=int, default=1_000)
    play(parser.parse_args(words).games)
