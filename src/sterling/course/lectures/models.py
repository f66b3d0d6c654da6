"""Lecture 8: learned models, Dyna and search."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    8,
    "Learning and planning",
    question="Can an agent get more from its experience by learning a model, and thinking ahead?",
    answer="""
    Real steps are often costly, and imagined ones are cheap. So the agent learns how the
    environment behaves, and then practices in that model with the methods of the earlier lectures.
    It can practice everywhere, or only from the state that it is in now, which is called *search*.
    """,
    terms={
        "Model-based": "Learning a model from experience, and planning with it.",
        "Table lookup": "The simplest model: count what each action has led to in each state.",
        "Dyna": "Learning from each real step, and then from some imagined ones.",
        "Rollout": "An episode that is imagined from some state to the end, often by random moves.",
        "MCTS": "Monte Carlo tree search: growing a tree of moves toward the best rollouts.",
    },
)

eight = lecture.example(
    "table-lookup",
    "A model from eight episodes",
    methods="Sample-based planning",
    source="Silver, lecture 8",
)
eight.text("""
    These are the eight episodes of lecture 4. A was seen once, and led to B. B paid 1 six times,
    and 0 twice. We count them into a model, and let Monte Carlo learn from episodes that the model
    makes up.
""")
eight.equation(
    "The table lookup model, from the counts N",
    r"\hat P(s', r \mid s, a) = \frac{N(s, a, s', r)}{N(s, a)}",
    "The estimated probability of a next state and a reward is the share of the tries of that "
    "action that had that outcome.",
)


@eight.demo()
def imagining(checks: Checks) -> None:
    """Each imagined episode from A returns 1 or 0, so the estimates are noisy at first. On the real
    episodes, Monte Carlo thought A worth 0. On imagined ones it comes to 0.75, as batch TD did,
    because the model joins A to everything that has ever followed B.
    """
    steps = {
        "episode": [0, 0, 1, 2, 3, 4, 5, 6, 7],
        "state": list("ABBBBBBBB"),
        "action": ["go"] * 9,
        "reward": [0, 0, 1, 1, 1, 1, 1, 1, 0],
    }
    model = sl.MDP.from_log(sl.Log(steps, ends="terminated"), discount=1).replace(start="A")
    diagram = model.plot()
    diagram.suptitle("The model that the counts give")
    diagram.show()

    plt.figure()
    plt.axhline(0.75, color="gray", linestyle="--", label="the model's exact value")
    counts = np.arange(1, 201)
    for seed in range(5):
        learner = sl.train(sl.MonteCarlo(), model, episodes=0, seed=seed)
        plt.semilogx(counts, [learner.train(episodes=1).value("A") for _ in counts], linewidth=1.3)
        print("The first imagined returns:", learner.returns[:10])
    plt.title("Five runs of Monte Carlo in the model")
    plt.xlabel("Imagined episodes")
    plt.ylabel("Estimated value of A")
    plt.ylim(0, 1.05)
    plt.legend(loc="lower right")
    plt.show()

    # Known results.
    checks.near("Values in the model", sl.solve(model).values[:2], {"A": 0.75, "B": 0.75})
    checks.same("The returns that the model imagines", sorted(set(learner.returns)), [0.0, 1.0])
    longer = learner.train(episodes=10_000)
    checks.near("The value of A after 10,200 imagined episodes", longer.value("A"), 0.75, 0.02)


maze = lecture.example(
    "dyna-maze",
    "A maze",
    methods="Dyna-Q",
    source="Sutton and Barto, example 8.1",
)
maze.text("""
    In this maze only the goal pays, and γ is 0.95. The agent knows nothing of the walls, so its
    first episode is a long random walk.
""")


@maze.demo()
def the_maze(checks: Checks) -> None:
    """The shortest route takes 14 steps."""
    maze = sl.problems.dyna_maze()
    best = sl.solve(maze)
    print(f"The start is worth {best.start_value:.4f}, which is γ to the power 13")
    maze.plot(policies={"a shortest route": best.policy}).show()

    # Known results.
    checks.near("The start's value, γ¹³", best.start_value, 0.513342)


maze.text("""
    Dyna-Q is Q-learning that also remembers what each move did. After every real step, it makes
    some *planning steps*: it picks an earlier state and action at random, asks its model what
    follows, and makes the same update as for a real step.
""")
maze.equation(
    "A planning step imagines an outcome",
    r"R, S' \sim \mathrm{model}(S, A)",
    "A reward and a next state are drawn from the model, for an earlier state and action.",
)
maze.equation(
    "It then learns as Q-learning does",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R + \gamma \max_a Q(S', a) - Q(S, A)]",
    "Q of the state and action moves by alpha toward the reward plus gamma times the largest Q in "
    "the next state.",
)


@maze.demo(Slider("planning_steps", "Planning steps", [0, 1, 5, 50]))
def planning(checks: Checks, planning_steps: int = 5, runs: int = 30) -> None:
    """The first figure is the policy after only two episodes. A cell with four arrows has learned
    nothing yet. Without planning, each episode teaches one more cell. With 50 planning steps, the
    news reaches most of the maze, and the third episode is already near the shortest route.
    """
    agent = sl.Dyna(planning_steps=planning_steps)
    sl.train(agent, "dyna-maze", episodes=2, seed=0).plot_policy().show()

    agents = {"plain Q-learning": sl.Dyna(planning_steps=0), "Dyna-Q": agent}
    table = sl.compare(agents, "dyna-maze", episodes=50, seeds=runs, metric="length")
    first = table.curves.query("agent == 'Dyna-Q' and mean < 25")["episodes"].min()
    print(f"Episode {first} is the first to take fewer than 25 steps")
    table.plot(levels={"shortest route": 14}, log=True, limits=(10, 2_000)).show()

    # Known results.
    known = {0: (25, 5), 5: (5, 1), 50: (3, 1)}
    if planning_steps in known:
        episode, margin = known[planning_steps]
        case = {f"{planning_steps} planning steps": episode}
        checks.near("The first episode under 25 steps", first, case, margin)


stale = lecture.example(
    "changing-mazes",
    "When the model goes stale",
    methods="Dyna-Q+",
    source="Sutton and Barto, examples 8.2 and 8.3",
)
stale.text("""
    A wall runs across each of two mazes, and it moves while the agent learns. In the *blocking*
    maze, the gap on the right closes after 1,000 steps, and one opens on the left. In the
    *shortcut* maze, the gap on the left stays, and a second one opens on the right after 3,000.
""")


@stale.demo()
def the_gaps() -> None:
    """The way through the right gap is the short one. The blocking maze goes from the first map to
    the second. The shortcut maze starts as the second, and then gains the first one's gap too.
    """
    for side, wall in [("right", "########."), ("left", ".########")]:
        rows = ["........G", ".........", ".........", wall, ".........", "...S....."]
        maze = sl.problems.gridworld("\n".join(rows), 0, {"G": 1}, discount=0.95)
        best = sl.solve(maze)
        print(f"With the gap on the {side}, the start is worth {best.start_value:.2f}")
        figure = maze.plot(policies={"a shortest route": best.policy})
        figure.suptitle(f"The gap is on the {side}")
        figure.show()


stale.text("""
    Dyna-Q trusts its model, which now is wrong. Dyna-Q+ plans with a small bonus for each move that
    it has not really tried for τ (tau) steps, so sooner or later it goes to look. The number κ
    (kappa) sets the size of the bonus.
""")
stale.equation(
    "The reward that Dyna-Q+ imagines",
    r"R^+ = R + \kappa \sqrt{\tau(S, A)}",
    "The imagined reward is the model's reward, plus kappa times the square root of the time since "
    "the action was last tried.",
)


@stale.demo(runs=20)
def adapting(checks: Checks, bonus: float = 0.001, runs: int = 100) -> None:
    """The slope is the rate of reaching the goal. When the way is blocked, both curves go flat, and
    Dyna-Q+ recovers sooner. When the shortcut opens, only Dyna-Q+ steepens. Dyna-Q has a route that
    still works, so it never finds the better one.
    """
    inner, model = sl.QLearning(step_size=1, epsilon=0.1), sl.TableLookup(forgetting=1)
    agents = {
        "Dyna-Q+": sl.Dyna(agent=inner, model=model, planning_steps=50, bonus=bonus),
        "Dyna-Q": sl.Dyna(agent=inner, model=model, planning_steps=50),
    }
    metric = {"goals reached": lambda learner: learner.episodes}
    tables = {}
    for maze, change, steps in [("blocking-maze", 1_000, 3_000), ("shortcut-maze", 3_000, 6_000)]:
        tables[maze] = sl.compare(agents, maze, steps, seeds=runs, metric=metric, points=30)
        print(maze, tables[maze].to_frame()[["agent", "final"]], sep="\n")
        figure = tables[maze].plot()
        figure.axes[0].axvline(change, color="gray", linestyle=":")
        figure.axes[0].set_xlabel("Steps (the wall moves at the dotted line)")
        figure.show()

    # Known results.
    for maze, goals, deviations in [
        ("blocking-maze", [161, 82], [8, 44]),
        ("shortcut-maze", [366, 291], [9, 26]),
    ]:
        known = dict(zip(agents, goals, strict=True))
        found = tables[maze].to_frame()["final"]
        checks.simulated(f"Goals in the {maze.replace('-', ' ')}", found, known, deviations, runs)


tree = lecture.example(
    "tree-search",
    "Growing a search tree",
    methods="Monte Carlo tree search (UCT)",
    source="Kocsis and Szepesvári 2006",
)
tree.text("""
    In tic-tac-toe, X has taken a corner, and it is O's turn. A win counts 1, a draw 0 and a loss
    −1.
""")


@tree.demo()
def the_corner(checks: Checks) -> None:
    """The free cells have the numbers of their moves. A full search shows that only the center, 4,
    saves O. Every other reply loses against perfect play.
    """
    game = sl.problems.tic_tac_toe()
    position = game.after([0])
    exact = sl.search(sl.ForwardSearch(depth=8), game, position)
    print(exact.to_frame()[["action", "q"]].to_string(index=False))
    position.plot().show()

    # Known results.
    checks.near("The value of the game, by alpha-beta", sl.search(sl.AlphaBeta(), game).value, 0)
    checks.same("The replies that draw", np.flatnonzero(exact.q == 0), [4])


tree.text("""
    Monte Carlo tree search finds this without trying everything. Each *simulation* walks down the
    tree, adds one new position to it, and plays a random rollout from there. The result updates the
    mean Q and the count N of each move on the way. In the tree it follows the UCT rule, which
    favors moves that have done well and moves that have seldom been tried. The constant c weighs
    the two.
""")
tree.equation(
    "The UCT rule: upper confidence bounds applied to trees",
    r"A = \mathrm{arg\,max}_a \left[Q(s, a) + c\, \sqrt{\frac{\ln N(s)}{N(s, a)}}\,\right]",
    "Take the action that maximizes Q plus c times the square root of a fraction, with the log of "
    "the state's visits above, and the action's visits below.",
)


@tree.demo(Slider("simulations", "Simulations", [8, 30, 100, 300, 1_000]))
def growing(checks: Checks, simulations: int = 1_000) -> None:
    """The top is the position above, and the numbers are O's replies. Each reply and all that
    follows it have the color of its mean result for O. The first eight simulations try each reply
    once. Then the tree grows where the results look best. In this run, a few lucky rollouts mislead
    it for a while, but of 1,000 simulations, over half go to the center.
    """
    game = sl.problems.tic_tac_toe()
    searcher = sl.Searcher(sl.MCTS(simulations=simulations), game, seed=0)
    choice = searcher.search(game.after([0]))
    print(f"It replies {choice.action}. The visits of the replies 1 to 8:", choice.visits[1:])
    figure = searcher.plot_tree(limits=(-1, 0))
    figure.axes[0].set_ylim(8.3, -0.1)
    figure.show()

    # Known results.
    if simulations == 1_000:
        checks.same("The reply of MCTS after 1,000 simulations", choice.action, 4)
