"""Lecture 10: minimax search, self-play, and search that learns."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show

_LOST = "Games lost to random moves, %"


@example(
    "Minimax and alpha-beta",
    r"v_*(s) = \max_{\pi^1}\, \min_{\pi^2}\, v_{\pi}(s)",
    source="Silver, lecture 10; Knuth and Moore 1975",
)
def minimax(show: Show) -> None:
    """In tic-tac-toe, X scores 1 for three in a row, and −1 if O gets there first. The minimax
    value is what X scores when both play perfectly. Minimax search finds it by trying every move
    of both players to the end of the game.

    Alpha-beta gives up on a move as soon as one reply shows it to be no better than a move that it
    has already found. It gets the same values from a small part of the tree, and the saving grows
    with the depth.
    """
    depths = range(1, 10)
    found = {
        name: [sl.search(planner(depth=depth), "tic-tac-toe") for depth in depths]
        for name, planner in [("minimax", sl.ForwardSearch), ("alpha-beta", sl.AlphaBeta)]
    }

    moves = {name: [choice.simulations for choice in found[name]] for name in found}
    show.same("Moves in the whole game tree", moves["minimax"][-1], 549_945)
    show.near("The value of each first move, by minimax", found["minimax"][-1].q, [0] * 9)
    show.near("The same, by alpha-beta", found["alpha-beta"][-1].q, [0] * 9)
    names = "Pruning saves most of the search", "Depth", "Moves tried"
    show.figure(draw.lines(names, depths, moves, yscale="log"))


@example(
    "Self-play TD",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R - \max_a Q(S', a) - Q(S, A)]",
    source="Silver, lecture 10; Tesauro 1995",
    games=200,
)
def self_play(show: Show, games: int = 1_000) -> None:
    """One table plays both sides of tic-tac-toe, and holds the values of whoever is to move. The
    next position is the opponent's, so its value enters the target with a minus sign. That is the
    only change to Q-learning, and the values go to the minimax ones.

    The learner is tested as O, the harder side, against an X that moves at random. It has never
    trained against that player, yet in the end it does not lose.
    """
    learner = sl.train(sl.QLearning(), "tic-tac-toe", steps=0, seed=0)
    steps, lost = [1_000, 10_000, 30_000, 100_000, 300_000, 1_000_000], []
    for total in steps:
        learner.train(total - learner.steps)
        lost.append(100 * sl.play("tic-tac-toe", "random", learner, games, seed=0).wins / games)

    show.near("Games lost after a million moves, %", lost[-1], 0)
    show.near("The value of the empty board", learner.value([0] * 9), 0, 0.05)
    names = "Learning by playing itself", "Moves of self-play", _LOST
    show.figure(draw.lines(names, steps, {"Q-learning": lost}, xscale="log"))


@example(
    "TD-root, TD-leaf and TreeStrap",
    r"\mathrm{TD\ root:}\ \ v(S_t) \leftarrow v_+(S_{t+1})",
    r"\mathrm{TD\ leaf:}\ \ v(\mathrm{leaf}(S_t)) \leftarrow v_+(S_{t+1})",
    r"\mathrm{TreeStrap:}\ \ v(s) \leftarrow v_+(s),\ \ s \in \mathrm{nodes}(S_t)",
    source="Silver, lecture 10; Veness, Silver, Uther and Blair 2009",
    games=200,
)
def learning_from_search(show: Show, games: int = 1_000) -> None:
    """Now each move comes from an alpha-beta search, three moves deep, with the learned values v at
    its leaves. The result of that search, v₊, is a better estimate than v, so it can be the target.

    TD-root updates the position on the board. TD-leaf updates the leaf from which the search took
    its value. TreeStrap updates every position within the search, so it learns many values from
    each move, and needs the fewest games. TD-leaf is the slowest here. Its leaves are seldom
    positions that come up in play, and a table cannot carry what it learns of them over to others.
    """
    steps, lost = [100, 1_000, 3_000, 10_000, 30_000, 100_000], {}
    for name in ("TD-root", "TD-leaf", "TreeStrap"):
        agent = sl.TreeStrap(variant=name.lower().replace("-", "_"), depth=3)
        learner = sl.train(agent, "tic-tac-toe", steps=0, seed=0)
        matches = (
            sl.play("tic-tac-toe", "random", learner.train(total - learner.steps), games, seed=0)
            for total in steps
        )
        lost[name] = [100 * match.wins / games for match in matches]

    show.same("Fewest losses in all", min(lost, key=lambda name: sum(lost[name])), "TreeStrap")
    show.between("Games that TreeStrap loses in the end, %", lost["TreeStrap"][-1], 0, 1)
    names = "Search as the teacher", "Moves of self-play", _LOST
    show.figure(draw.lines(names, steps, lost, xscale="log"))


@example(
    "Search that learns",
    r"\ell = (z - v(s))^2 - \sum_a \pi'(a)\, \log p(a \mid s)",
    source="Silver et al. 2018",
    games=200,
)
def alpha_zero(show: Show, games: int = 1_000) -> None:
    """AlphaZero closes the loop. A network suggests moves, p, and values positions, v. A Monte
    Carlo tree search that it guides finds a better policy, π′, and plays by that. The network then
    learns to predict π′ and the outcome z, which makes the next search better still.

    The curves show the network as O, alone and with a search of 50 simulations. The search covers
    for a poor network at first. Later the network has taken in what the search knew.
    """
    learner = sl.train(sl.AlphaZero(function=sl.Network(128, 64)), "tic-tac-toe", steps=0, seed=0)
    steps = [1_024, 4_096, 16_384, 65_536]
    alone: list[float] = []
    searching: list[float] = []
    for total in steps:
        learner.train(total - learner.steps)
        planner = sl.MCTS(priors=learner, value=learner, simulations=50)
        for player, lost in [(learner, alone), (planner, searching)]:
            lost.append(100 * sl.play("tic-tac-toe", "random", player, games, seed=0).wins / games)

    show.between("Games that the network alone loses in the end, %", alone[-1], 0, 2)
    show.between("Losses that the search saves at first, %", alone[0] - searching[0], 10, np.inf)
    names = "A network learns from its search", "Moves of self-play", _LOST
    curves = {"the network alone": alone, "with search": searching}
    show.figure(draw.lines(names, steps, curves, xscale="log"))
