"""Lecture 1: what is asked, of prediction and of control."""

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    1,
    "Introduction",
    question="What is a decision worth, when most of its rewards come later?",
    answer="""
    An *agent* acts in an *environment*, one step at a time. At step t it sees the state Sₜ, takes
    the action Aₜ, and receives the reward Rₜ₊₁ and the next state Sₜ₊₁. It wants as much reward as
    it can get in the long run, so a good action may be one that pays nothing now.
    """,
    terms={
        "Policy, π": "A rule for acting. π(a | s) is the probability of action a in state s.",
        "Discount, γ": "Gamma, a number from 0 to 1. A reward that comes k steps later than the "
        "next one counts γᵏ times as much. With 0 only the next reward counts, and near 1 the "
        "agent is patient.",
        "Return, G": "The sum of all the rewards that follow a step, each one discounted.",
        "Value, v(s)": "The mean return from state s, when the agent follows some policy.",
        "Model": "The rules of the environment: where each action leads, and what it pays.",
        "Prediction": "Finding the values of a given policy.",
        "Control": "Finding the *optimal* policy, whose value is highest in every state. A star, "
        "as in v∗, marks what is optimal.",
    },
)

grid = lecture.example(
    "prediction-and-control",
    "A grid with two prizes",
    methods="Prediction and control",
    source="Sutton and Barto, examples 3.5 and 3.8",
)
grid.text("""
    The agent walks on a grid of five by five cells, for ever. Its state is its cell, written as
    (row, column) and counted from 0 at the top left. Its actions are to move up, down, left or
    right. Two cells in the top row hold a prize.
""")


@grid.demo()
def the_grid() -> None:
    """Any move from (0, 1) pays 10, and carries the agent to the bottom of that column. Any move
    from (0, 3) pays 5, and carries it only two rows down. A move off the edge costs 1, and leaves
    the agent where it is.
    """
    world = sl.problems.gridworld_5x5()
    print(len(world.states), "states, and the actions", list(world.actions))
    world.plot().show()


grid.text("""
    **Prediction.** Suppose that the agent picks each of its four moves at random. What is each cell
    worth to it? The answer depends on how much it cares about the future.
""")
grid.equation(
    "The value of a state is the mean discounted return",
    r"v_\pi(s) = \mathbb{E}_\pi[R_{t+1} + \gamma R_{t+2} + \gamma^2 R_{t+3} + \ldots \mid S_t = s]",
    "v pi of s is the expectation, under pi, of the next reward, plus gamma times the reward after "
    "that, plus gamma squared times the one after that, and so on, given that the state is s.",
)


@grid.demo(Slider("discount", "Discount γ", [0, 0.5, 0.7, 0.9, 0.99]))
def random_policy(checks: Checks, discount: float = 0.9) -> None:
    """At γ = 0 a cell is worth only its next reward. As γ grows, the prizes lift the cells around
    them. At γ = 0.9 the larger prize's own cell is worth less than 10, because it drops the agent
    by the bottom edge, which a random walker keeps bumping into.
    """
    world = sl.problems.gridworld_5x5(discount)
    wandering = sl.evaluate("random", world)
    print(f"The mean value of a cell is {wandering.value:.2f}")
    figure = wandering.plot_values()
    figure.suptitle("The values of the random policy")
    figure.show()

    # Known results.
    if discount == 0.9:
        top_row = [3.3090, 8.7893, 4.4276, 5.3224, 1.4922]
        known = {f"cell (0, {column})": value for column, value in enumerate(top_row)}
        checks.near("Values of the random policy at γ = 0.9", wandering.values[:5], known, 1e-4)


grid.text("**Control.** Now the agent may choose. Which policy is best, and what is it worth?")
grid.equation(
    "The optimal value is the most that any policy achieves",
    r"v_*(s) = \max_\pi\, v_\pi(s)",
    "v star of s is the maximum, over policies pi, of v pi of s.",
)


@grid.demo(Slider("discount", "Discount γ", [0.1, 0.3, 0.5, 0.7, 0.9, 0.99]))
def optimal_policy(checks: Checks, discount: float = 0.9) -> None:
    """The arrows are the best moves, and a cell has several where they tie. At γ = 0.9 the agent
    goes round through the larger prize, once in five steps. Lower γ, and watch the right side of
    the grid: an impatient agent there takes the smaller prize, because it is nearer.
    """
    world = sl.problems.gridworld_5x5(discount)
    best = sl.solve(world)
    print(f"The larger prize's cell is worth {best.value((0, 1)):.2f}")
    print("The best moves from (1, 3) are", best.best_actions((1, 3)))
    best.plot().show()

    # Known results.
    if discount == 0.9:
        bottom_row = [14.4194, 16.0216, 14.4194, 12.9775, 11.6797]
        known = {f"cell (4, {column})": value for column, value in enumerate(bottom_row)}
        checks.near("Optimal values at γ = 0.9", best.values[-5:], known, 1e-4)
        topic = "The larger prize's cell, 10 / (1 − γ⁵)"
        checks.near(topic, best.value((0, 1)), 10 / (1 - 0.9**5))
