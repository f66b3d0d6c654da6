"""How strong default AlphaZero gets: python run.py benchmark alpha-zero [PART...]

`connect_four` and `othello` train for ten minutes, and then play plain MCTS at equal time.
`tic_tac_toe` trains for one, and then tries every line of play against the network alone.
"""

import time

import sterling as sl
from benchmarks.timing import parts_to_run

SECONDS_A_MOVE = 0.005
GAMES = 400


def trained(game, seconds):
    """The time includes compiling."""
    deadline = time.monotonic() + seconds
    learner = sl.train(
        sl.AlphaZero(), game, 10**12, seed=0, callback=lambda _: time.monotonic() > deadline
    )
    print(f"{game}: {learner.steps:,} moves and {learner.episodes:,} games in {seconds} s")
    return learner


def against_mcts(game, learner):
    players = {
        "AlphaZero": sl.MCTS(priors=learner, value=learner, seconds=SECONDS_A_MOVE),
        "MCTS": sl.MCTS(seconds=SECONDS_A_MOVE),
    }
    for name, planner in players.items():
        simulations = max(sl.search(planner, game).simulations for _ in range(5))
        print(f"  {name} makes {simulations:,} simulations for the first move")
    pair = sl.play(game, players, games=GAMES, seed=0).pair("AlphaZero", "MCTS")
    share = f"{pair.share.value:.1%} ({pair.share.low:.1%} to {pair.share.high:.1%})"
    print(f"  won {pair.wins}, drew {pair.draws} and lost {pair.losses}: {share}", flush=True)


def lost_lines(game, policy, seat, moves=()):
    """The number of games that the policy loses, over every sequence of the other's moves."""
    position = game.after(moves)
    if position.over:
        return int((1 - 2 * seat) * position.score < 0)
    is_own = position.player == seat
    options = [policy(position.observation, position.mask)] if is_own else position.legal
    return sum(lost_lines(game, policy, seat, (*moves, move)) for move in options)


def tic_tac_toe():
    game = sl.problems.tic_tac_toe()
    policy = trained("tic-tac-toe", 60).policy
    print(f"  lines that beat it as X and as O: {[lost_lines(game, policy, s) for s in (0, 1)]}")


def connect_four():
    against_mcts("connect-four", trained("connect-four", 600))


def othello():
    against_mcts("othello", trained("othello", 600))


def main(words):
    parts = [tic_tac_toe, connect_four, othello]
    for part in parts_to_run(words, __doc__, parts, default=parts):
        part()
