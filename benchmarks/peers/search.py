"""OpenSpiel's C++ UCT from the empty board: one random rollout a leaf, c = sqrt(2), no solver."""

import math

import pyspiel

from benchmarks.timing import best_of


def bot(game, simulations, seed, solve=False):
    evaluator = pyspiel.RandomRolloutEvaluator(1, seed)
    return pyspiel.MCTSBot(game, evaluator, math.sqrt(2), simulations, 1_000, solve, seed, False)


def search(name, searches):
    game = pyspiel.load_game(name)
    player = bot(game, 10_000, 0)
    seconds, _ = best_of(
        lambda: [player.mcts_search(game.new_initial_state()).action for _ in range(searches)]
    )
    return {"seconds": seconds / searches / 10_000}
