"""Connect four: alpha-beta with learned values against alpha-beta without, at equal depth.

python run.py benchmark tree-strap [--steps N] [--games N] [--seeds N] [--depths D ...]
"""

import argparse

import sterling as sl
from sterling.agents.self_play.tree_strap import VARIANTS

GAME = "connect-four"
OPENING = 2
"""So many moves at the start of each game are random."""


def results(learner, depth, games, seed):
    """The wins, draws and losses of the search with learned values, over both seats."""
    trained = sl.AlphaBeta(depth=depth, value=learner)
    plain = sl.AlphaBeta(depth=depth)
    first = sl.play(GAME, trained, plain, games // 2, seed, opening=OPENING)
    second = sl.play(GAME, plain, trained, games // 2, seed, opening=OPENING)
    return first.wins + second.losses, first.draws + second.draws, first.losses + second.wins


def main(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--games", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 3, 4])
    options = parser.parse_args(words)
    print("| variant | seed | depth of both players | won | drawn | lost | share won |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for variant in VARIANTS:
        for seed in range(options.seeds):
            learner = sl.train(sl.TreeStrap(variant=variant), GAME, options.steps, seed=seed)
            for depth in options.depths:
                won, drawn, lost = results(learner, depth, options.games, seed)
                share = won / (won + drawn + lost)
                print(f"| {variant} | {seed} | {depth} | {won} | {drawn} | {lost} | {share:.1%} |")
