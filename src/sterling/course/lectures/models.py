"""Lecture 8: learned models, Dyna and search."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "A model from eight episodes",
    r"\hat P(s' \mid s, a) = \frac{N(s, a, s')}{N(s, a)}",
    source="Silver, lecture 8",
    runs=10,
)
def table_lookup(show: Show, runs: int = 100) -> None:
    """The eight episodes of A and B are counted into a model, and Monte Carlo learns from episodes
    that the model makes up. On the real episodes it thought A worth 0. On imagined ones it agrees
    with TD, because the model joins A to everything that has followed B.
    """
    log = sl.Log(
        {
            "episode": [0, 0, 1, 2, 3, 4, 5, 6, 7],
            "state": list("ABBBBBBBB"),
            "action": ["go"] * 9,
            "reward": [0, 0, 1, 1, 1, 1, 1, 1, 0],
        },
        ends="terminated",
    )
    model = sl.MDP.from_log(log, discount=1).replace(start={"A": 0.5, "B": 0.5})
    table = sl.compare(
        sl.MonteCarlo(),
        model,
        episodes=100,
        points=100,
        seeds=runs,
        metric=lambda one: one.value("A"),
    )

    show.near("A and B in the model", sl.solve(model).values[:2], [0.75, 0.75])
    show.simulated("A, by imagined episodes", table.to_frame()["final"][0], 0.75, 0.07, runs)
    names = "Sample-based planning", "Imagined episodes", "Value of A"
    curves, known = table.curves.assign(agent="Monte Carlo"), {"the model's": 0.75}
    show.figure(draw.curves(names, curves, "episodes", known=known, ylim=(0, 1)))


@example(
    "Dyna in a maze",
    r"R, S' \sim \mathrm{model}(S, A)",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R + \gamma \max_a Q(S', a) - Q(S, A)]",
    source="Sutton and Barto, example 8.1",
)
def dyna_maze(show: Show, runs: int = 30) -> None:
    """Only the goal pays. Plain Q-learning passes that news back by one cell an episode. Dyna also
    remembers what each move did, and after every real step replays a few at random. With 50
    replays a step, it is near the shortest path by the third episode.
    """
    agents = {f"{n} replays": sl.Dyna(planning_steps=n) for n in (0, 5, 50)}
    curves = sl.compare(agents, "dyna-maze", episodes=50, seeds=runs, metric="length").curves
    best = sl.solve("dyna-maze")

    firsts = curves[curves["mean"] < 25].groupby("agent")["episodes"].min()
    show.near("First episode under 25 steps", firsts[list(agents)], [25, 5, 3], [5, 1, 1])
    show.near("The start's value, γ¹³", best.start_value, 0.513342)
    names = "Planning saves real steps", "Episodes", "Steps an episode"
    show.figure(draw.curves(names, curves, "episodes", known={"shortest": 14}, yscale="log"))
    values = dict(zip(best.model.states, best.values, strict=True))
    moves = {cell: [best.policy(cell)] for cell in values if values[cell] > 0}
    show.figure(draw.grid("The maze, from row 2, column 0", "Optimal value", values, moves))


@example(
    "When the model goes stale",
    r"R^+ = R + \kappa \sqrt{\tau(S, A)}",
    source="Sutton and Barto, examples 8.2 and 8.3",
    runs=20,
)
def changing_mazes(show: Show, runs: int = 100) -> None:
    """In the first maze, the short way is blocked after 1,000 steps. In the second, a shortcut
    opens after 3,000. Dyna-Q trusts its model, so it is slow to recover, and never finds the
    shortcut. Dyna-Q+ plans with a bonus for moves that it has not tried for τ steps, and so goes to
    look.
    """
    inner, model = sl.QLearning(step_size=1, epsilon=0.1), sl.TableLookup(forgetting=1)
    agents = {
        name: sl.Dyna(agent=inner, model=model, planning_steps=50, bonus=bonus)
        for name, bonus in [("Dyna-Q+", 0.001), ("Dyna-Q", 0)]
    }
    blocking, shortcut = (
        sl.compare(agents, maze, steps, seeds=runs, metric=lambda one: one.episodes, points=30)
        for maze, steps in [("blocking-maze", 3_000), ("shortcut-maze", 6_000)]
    )

    show.simulated("Goals, blocking", blocking.to_frame()["final"], [161, 82], [8, 44], runs)
    show.simulated("Goals, shortcut", shortcut.to_frame()["final"], [366, 291], [9, 26], runs)
    for title, table in [("The way is blocked", blocking), ("A shortcut opens", shortcut)]:
        show.figure(draw.curves((title, "Steps", "Goals reached"), table.curves, "steps"))


@example(
    "Growing a search tree",
    r"A = \mathrm{arg\,max}_a \left[Q(s, a) + c\, \sqrt{\ln N(s) \,/\, N(s, a)}\,\right]",
    source="Kocsis and Szepesvári 2006",
)
def tree_search(show: Show) -> None:
    """In tic-tac-toe, X has taken a corner. The cells are numbered 0 to 8 by rows, and only the
    center, 4, saves O. Each simulation of Monte Carlo tree search walks down the tree, adds one
    position, and plays on at random. The tree grows where the results look good, so most of it
    ends up under the right move.
    """
    game = sl.problems.tic_tac_toe()
    position, choices, trees = game.after([0]), {}, {}
    for simulations in (8, 20, 50, 100, 300, 1_000, 3_000, 10_000):
        searcher = sl.Searcher(sl.MCTS(simulations=simulations), game, seed=0)
        choices[simulations], trees[simulations] = searcher.search(position), searcher.tree(depth=4)
    exact = sl.search(sl.ForwardSearch(depth=8), game, position)

    show.near("The game's value, by alpha-beta", sl.search(sl.AlphaBeta(), game).value, 0)
    show.same("Replies that draw, by full search", np.flatnonzero(exact.q == 0), [4])
    show.same("The reply of MCTS", choices[10_000].action, 4)
    frames = ((n, draw.tree(f"The tree after {n:,} simulations", trees[n], 4)) for n in trees)
    show.slider("Simulations", frames)
