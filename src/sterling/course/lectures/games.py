"""Lecture 10: minimax search, self-play, and search that learns."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    10,
    "Classic games",
    question="How does a program learn to play a game, with no one to teach it?",
    answer="""
    It plays against itself. In a game of two players, one's gain is the other's loss, so one value
    function serves both. The strongest programs join that learning with search: the search makes
    the moves better, and the learning makes the search better.
    """,
    terms={
        "Zero-sum game": "A game in which one player wins exactly what the other loses.",
        "Minimax value": "The result of a position when both players play perfectly.",
        "Self-play": "Learning from games in which the same agent makes the moves of both sides.",
        "Root and leaf": "The position that a search starts from, and one at which it stops.",
        "Depth": "How many moves, of either player, a search looks ahead.",
    },
)

minimax = lecture.example(
    "minimax",
    "Solving tic-tac-toe",
    methods="Minimax and alpha-beta",
    source="Silver, lecture 10; Knuth and Moore 1975",
)
minimax.text("""
    All the examples of this lecture play tic-tac-toe. X and O take turns to mark a free cell, and
    three marks in a line win. A win counts 1, a draw 0 and a loss −1. *Minimax* search tries every
    move of both players, and assumes that each takes what is best for itself.
""")
minimax.equation(
    "The minimax value, for the first player",
    r"v_*(s) = \max_{\pi^1}\, \min_{\pi^2}\, v_{\pi}(s)",
    "v star of s is the maximum over the first player's policies, of the minimum over the second "
    "player's policies, of the value.",
)


@minimax.demo(Slider("depth", "Depth of the search", [2, 3, 4, 5]))
def looking_ahead(depth: int = 3) -> None:
    """X is to move. At depth 2 the search sees no end of the game, so it values every move at 0. At
    depth 3 it sees that moves 3 and 4 win, by making two threats at once. At depth 4 it sees that
    move 8 loses, and at depth 5 it finds two slower wins.
    """
    game = sl.problems.tic_tac_toe()
    position = game.after([0, 1, 5, 2])
    position.plot().show()

    moves = sl.search(sl.ForwardSearch(depth=depth), game, position).to_frame()
    print("The moves that are seen to win:", moves.query("q == 1")["action"].tolist())
    plt.figure(figsize=(6.4, 3), layout="constrained")
    plt.stem(moves["action"], moves["q"], basefmt="gray")
    plt.title(f"What a search of depth {depth} finds")
    plt.xlabel("X's move")
    plt.ylabel("Value for X")
    plt.ylim(-1.1, 1.1)
    plt.show()


minimax.text("""
    *Alpha-beta* search gives up on a move as soon as one reply shows it to be no better than a move
    that it has already found. It gets the same values from a small part of the tree.
""")


@minimax.demo()
def pruning(checks: Checks) -> None:
    """Both search from the empty board, and depth 9 reaches the end of every game. The axis is
    logarithmic, so the widening gap means that the saving grows with the depth.
    """
    depths = range(1, 10)
    deepest = {}
    for name, planner in [("minimax", sl.ForwardSearch), ("alpha-beta", sl.AlphaBeta)]:
        choices = [sl.search(planner(depth=depth), "tic-tac-toe") for depth in depths]
        deepest[name] = choices[-1]
        print(f"{name} tries {choices[-1].simulations:,} moves, and finds {choices[-1].value}")
        plt.semilogy(depths, [choice.simulations for choice in choices], "o-", label=name)
    plt.title("Pruning saves most of the search")
    plt.xlabel("Depth")
    plt.ylabel("Moves tried")
    plt.legend()
    plt.show()

    # Known results.
    checks.same("Moves in the whole game tree", deepest["minimax"].simulations, 549_945)
    for name, choice in deepest.items():
        extremes = [choice.q.min(), choice.q.max()]
        checks.near(f"The value of a first move, by {name}", extremes, {"worst": 0, "best": 0})


itself = lecture.example(
    "self-play",
    "Playing against itself",
    methods="Self-play TD",
    source="Silver, lecture 10; Tesauro 1995",
)
itself.text("""
    One table of action values plays both sides, and holds the values of whoever is to move. The
    next position belongs to the opponent, so its value enters the target with a minus sign. That is
    the only change to Q-learning, and the values go to the minimax ones.
""")
itself.equation(
    "Q-learning in self-play",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R - \max_a Q(S', a) - Q(S, A)]",
    "Q of the position and move goes by alpha toward the reward minus the largest Q in the next "
    "position.",
)


@itself.demo(games=200)
def playing_itself(checks: Checks, games: int = 1_000) -> None:
    """The learner is tested as O, the harder side, against an X that moves at random. It has never
    trained against that player, yet in the end it does not lose.
    """
    learner = sl.train(sl.QLearning(), "tic-tac-toe", steps=0, seed=0)
    totals = [1_000, 10_000, 30_000, 100_000, 300_000, 1_000_000]
    lost = []
    for total in totals:
        learner.train(total - learner.steps)
        match = sl.play("tic-tac-toe", "random", learner, games, seed=0)
        lost.append(100 * match.wins / games)  # The wins are those of the first player.
    print(f"In the end, it loses {lost[-1]}% of the games")
    plt.semilogx(totals, lost, "o-")
    plt.title("Q-learning by self-play")
    plt.xlabel("Moves of self-play")
    plt.ylabel("Games lost to random moves, %")
    plt.show()

    # Known results.
    checks.near("Games lost after a million moves, %", lost[-1], 0)
    checks.near("The value of the empty board", learner.value([0] * 9), 0, 0.05)


teacher = lecture.example(
    "learning-from-search",
    "Search as the teacher",
    methods="TD-root, TD-leaf, TreeStrap",
    source="Silver, lecture 10; Veness, Silver, Uther and Blair 2009",
)
teacher.text("""
    Now each move comes from an alpha-beta search, three moves deep, with the learned values v at
    its leaves. The result of that search, v₊, is a better estimate than v, so it can be the target.
    The three methods differ in which positions they update.
""")
teacher.equation(
    "TD-root updates the position on the board",
    r"v(S_t) \leftarrow v_+(S_{t+1})",
    "The value of this position moves toward the search value of the next position.",
)
teacher.equation(
    "TD-leaf updates the leaf that the search took its value from",
    r"v(\mathrm{leaf}(S_t)) \leftarrow v_+(S_{t+1})",
    "The value of this search's leaf moves toward the search value of the next position.",
)
teacher.equation(
    "TreeStrap updates every position within the search",
    r"v(s) \leftarrow v_+(s), \quad s \in \mathrm{nodes}(S_t)",
    "The value of every position s in this search moves toward its own search value.",
)


@teacher.demo(games=100)
def strapping(checks: Checks, games: int = 400) -> None:
    """Each curve is one run. TreeStrap learns many values from each move, so it needs the fewest
    games. TD-leaf is still losing games at the end. Its leaves are seldom positions that come up in
    play, and a table cannot carry what it learns of them over to other positions.
    """
    totals = [100, 1_000, 3_000, 10_000, 30_000, 100_000]
    lost = {}
    for name, variant in [
        ("TD-root", "td_root"),
        ("TD-leaf", "td_leaf"),
        ("TreeStrap", "treestrap"),
    ]:
        learner = sl.train(sl.TreeStrap(variant=variant, depth=3), "tic-tac-toe", steps=0, seed=0)
        wins = []
        for total in totals:
            learner.train(total - learner.steps)
            wins.append(sl.play("tic-tac-toe", "random", learner, games, seed=0).wins)
        lost[name] = 100 * np.array(wins) / games
        print(f"In the end, {name} loses {lost[name][-1]}% of the games")
        plt.semilogx(totals, lost[name], "o-", label=name)
    plt.title("Learning from a search of depth 3")
    plt.xlabel("Moves of self-play")
    plt.ylabel("Games lost to random moves, %")
    plt.legend()
    plt.show()

    # Known results.
    fewest = min(lost, key=lambda name: lost[name].sum())
    checks.same("The method with the fewest losses in all", fewest, "TreeStrap")
    checks.between("Games that TreeStrap loses in the end, %", lost["TreeStrap"][-1], 0, 1)


zero = lecture.example(
    "alpha-zero",
    "Search that learns",
    methods="AlphaZero",
    source="Silver and others 2018",
)
zero.text("""
    AlphaZero came after the course, and closes its loop. A neural network suggests moves, with the
    probabilities p, and values positions, with v. A Monte Carlo tree search that the network guides
    finds a better policy π′, and plays by it. The network then learns to predict π′ and the game's
    outcome z, which makes the next search better still.
""")
zero.equation(
    "The loss that the network minimizes",
    r"\ell = (z - v(s))^2 - \sum_a \pi'(a)\, \log p(a \mid s)",
    "The loss is the squared difference between the outcome and the value, minus the sum over "
    "moves of the search's probability times the log of the network's probability.",
)


@zero.demo(games=200)
def closing_the_loop(checks: Checks, games: int = 500) -> None:
    """The network plays O, alone and with a search of 50 simulations. At first, the search covers
    for a poor network. Later the network has taken in what the search knew, and hardly needs it.
    """
    agent = sl.AlphaZero(function=sl.Network(128, 64))
    learner = sl.train(agent, "tic-tac-toe", steps=0, seed=0)
    totals = [1_024, 4_096, 16_384, 65_536]
    alone, searching = [], []
    for total in totals:
        learner.train(total - learner.steps)
        planner = sl.MCTS(priors=learner, value=learner, simulations=50)
        alone.append(100 * sl.play("tic-tac-toe", "random", learner, games, seed=0).wins / games)
        searching.append(
            100 * sl.play("tic-tac-toe", "random", planner, games, seed=0).wins / games
        )
    print(f"In the end, the network alone loses {alone[-1]}% of the games")
    plt.semilogx(totals, alone, "o-", label="the network alone")
    plt.semilogx(totals, searching, "o-", label="with search")
    plt.title("A network learns from its own search")
    plt.xlabel("Moves of self-play")
    plt.ylabel("Games lost to random moves, %")
    plt.legend()
    plt.show()

    # Known results.
    checks.between("Games that the network alone loses in the end, %", alone[-1], 0, 2)
    checks.between("Losses that the search saves at first, %", alone[0] - searching[0], 10, np.inf)
