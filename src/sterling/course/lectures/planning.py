"""Lecture 3: dynamic programming."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    3,
    "Dynamic programming",
    question="If we know the model, how do we compute the best policy?",
    answer="""
    We turn the Bellman equation into an assignment. Start from any guess of the values, replace
    each by its reward plus the guessed value of what follows, and repeat. Nothing is learned from
    experience here, so this is called *planning*.
    """,
    terms={
        "Backup": "Replacing one state's value by the right side of a Bellman equation.",
        "Sweep": "One backup of every state. vₖ stands for the values after k sweeps.",
        "Greedy policy": "The policy that takes the action that looks best by some given values.",
        "Policy iteration": "Evaluate a policy, make it greedy for its own values, and repeat.",
        "Value iteration": "Back up each state with its best action, and keep no policy at all.",
    },
)

corners = lecture.example(
    "policy-evaluation",
    "A small grid with two exits",
    methods="Iterative policy evaluation",
    source="Sutton and Barto, example 4.1",
)
corners.text("""
    The agent is somewhere on a grid of four by four cells. Each move costs 1, and the episode ends
    in the top left or the bottom right corner. Nothing is discounted, so a cell's value is minus
    the mean number of steps to a corner. We evaluate the policy that moves at random, starting from
    values of 0.
""")
corners.equation(
    "One sweep of policy evaluation",
    r"v_{k+1}(s) = \sum_a \pi(a \mid s) \left[R(s, a) + "
    r"\gamma \sum_{s'} P(s' \mid s, a)\, v_k(s')\right]",
    "The new value of s is the mean, over the policy's actions, of the reward plus gamma times the "
    "mean old value of the next state.",
)


@corners.demo(Slider("sweeps", "Sweeps k", [1, 2, 3, 5, 10, 30, 300]))
def evaluating(checks: Checks, sweeps: int = 3) -> None:
    """The first figure has the random policy's values so far. News of the corners spreads by one
    cell in each sweep. The second figure is *not* the random policy: it is the policy that would be
    greedy for those values. It is optimal after three sweeps, long before the values have settled.
    """
    for sweep in sl.sweeps("gridworld-4x4", policy="random"):
        if sweep.iteration >= sweeps:
            break
    print("The top row's values:", sweep.values[:4].round(2))
    values = sweep.plot_values(limits=(-22, 0))
    values.suptitle(f"Values of the random policy, sweep {sweep.iteration}")
    values.show()
    greedy = sweep.plot_policy()
    greedy.suptitle("The greedy policy for those values")
    greedy.show()

    # Known results.
    known = {2: [-1.75, -2, -2], 10: [-6.137970, -8.352356, -8.967316], 300: [-14.0, -20, -22]}
    if sweeps in known:
        cells = {f"cell (0, {column})": value for column, value in enumerate(known[sweeps], 1)}
        *_, last = sl.sweeps("gridworld-4x4", policy="random")
        values_then = last.values if sweeps == 300 else sweep.values
        when = "in the limit" if sweeps == 300 else f"after {sweeps} sweeps"
        checks.near(f"Values {when}", values_then[1:4], cells)
    if sweeps == 3:
        hasty = sl.evaluate(sweep.policy, sl.problems.gridworld_4x4())
        optimal = {f"cell (1, {column})": value for column, value in enumerate([-1, -2, -3, -2])}
        checks.near("Values of the greedy policy of sweep 3", hasty.values[4:8], optimal)


corners.correction("After two sweeps, the book and the slides show −1.7 where the value is −1.75.")

rental = lecture.example(
    "policy-iteration",
    "Jack's car rental",
    methods="Policy iteration",
    source="Sutton and Barto, example 4.2",
)
rental.text("""
    Jack rents out cars at two sites, for 10 each. Overnight he can move up to five cars from one
    site to the other, for 2 each. The state is the number of cars at each site, from 0 to 20, and γ
    is 0.9. Requests and returns are random, with these means.

    | site | requests per day | returns per day |
    |---|---|---|
    | first | 3 | 3 |
    | second | 4 | 2 |

    Policy iteration starts from never moving a car. It evaluates that policy exactly, acts greedily
    on those values, and repeats until nothing changes.
""")
rental.equation(
    "Policy improvement",
    r"\pi_{k+1}(s) = \mathrm{arg\,max}_a\; q_{\pi_k}(s, a)",
    "The next policy takes, in each state, the action with the highest value under the current "
    "policy.",
)


@rental.demo(Slider("improvements", "Improvements", [1, 2, 3, 4]))
def improving(checks: Checks, improvements: int = 4) -> None:
    """The color is the number of cars to move from the first site to the second. Red sends cars to
    the second site, which runs short more often, and blue sends them back. The first improvement
    already has the right shape, and the fourth is optimal.
    """
    rental = sl.problems.jacks_car_rental()
    for latest in sl.sweeps(rental, "policy_iteration", initial_policy=lambda cars: 0):
        if latest.iteration >= improvements:
            break
    print(f"This improvement changed the action in {latest.changes} of 441 states")
    figure = latest.plot_policy()
    figure.suptitle(f"The policy after improvement {latest.iteration}")
    figure.axes[0].set(xlabel="Cars at the second site", ylabel="Cars at the first site")
    figure.axes[1].set(ylabel="Cars moved to the second site")
    figure.show()

    # Known results.
    if improvements == 4:
        history = list(sl.sweeps(rental, "policy_iteration", initial_policy=lambda cars: 0))
        known = {f"improvement {k}": count for k, count in enumerate([318, 272, 79, 8, 0], 1)}
        checks.same("States whose action changes", [one.changes for one in history], known)
        values = {"no cars": 421.4141, "10 cars at each": 574.9483, "20 cars at each": 636.9896}
        checks.near("Optimal values", history[-1].values[[0, 220, -1]], values, 1e-4)


@rental.demo()
def rental_values() -> None:
    """The optimal values are Jack's discounted earnings from each state. More cars are always
    better, but each further car adds less.
    """
    best = sl.solve("jacks-car-rental")
    print(f"With no cars: ${best.value((0, 0)):.0f}. With 20 at each: ${best.value((20, 20)):.0f}")
    figure = best.plot_values()
    figure.axes[0].set(xlabel="Cars at the second site", ylabel="Cars at the first site")
    figure.show()


rental.correction("The book's plot of these values ends at 612, but the largest is 637.")

gambler = lecture.example(
    "value-iteration",
    "The gambler",
    methods="Value iteration",
    source="Sutton and Barto, example 4.3",
)
gambler.text("""
    A gambler stakes whole dollars on a coin that wins 40% of the time. A win adds the stake to the
    capital, and a loss takes it away. The game ends at 0 or at 100, and only reaching 100 pays,
    with a reward of 1. The value of a capital is therefore the probability of getting there.
""")
gambler.equation(
    "One sweep of value iteration",
    r"v_{k+1}(s) = \max_a \left[R(s, a) + \gamma \sum_{s'} P(s' \mid s, a)\, v_k(s')\right]",
    "The new value of s is the maximum, over actions, of the reward plus gamma times the mean old "
    "value of the next state.",
)


@gambler.demo(Slider("sweeps", "Sweeps k", [1, 2, 3, 4, 5, 7, 10]))
def iterating(checks: Checks, sweeps: int = 3) -> None:
    """After k sweeps, a value is the probability of winning within k bets. One bet can win only
    from 50 or more, so the first sweep is a single step. Each sweep halves the width of the steps.
    """
    for sweep in sl.sweeps("gambler", "value_iteration"):
        if sweep.iteration >= sweeps:
            break
    best = sl.solve("gambler")
    print(f"From $45: {sweep.values[45]:.4f} so far, and {best.value(45):.4f} in the end")
    figure = sweep.plot_values(beside={"optimal": best.values})
    figure.suptitle(f"The values after sweep {sweep.iteration}")
    figure.axes[0].set(xlabel="Capital", ylabel="Probability of winning")
    figure.show()

    # Known results.
    if sweeps == 3:
        known = {"$1": 0.002066, "$25": 0.16, "$50": 0.4, "$75": 0.64, "$99": 0.964333}
        *_, last = sl.sweeps("gambler", "value_iteration")
        checks.near("Values in the limit", last.values[[1, 25, 50, 75, 99]], known)


@gambler.demo(Slider("win", "Probability of a win", [0.25, 0.4, 0.49, 0.51]))
def stakes(checks: Checks, win: float = 0.4) -> None:
    """Every optimal stake is marked. With the odds against, it is best to bet boldly and get it
    over with, and many stakes tie. As soon as the coin favors the gambler, the best stake is 1,
    which lets the odds do their work. With far better odds, many small stakes win so surely that
    they tie again, to the solver's precision.
    """
    best = sl.solve(sl.problems.gambler(win), tolerance=1e-9)
    print("The best stakes with $64:", best.best_actions(64))
    figure = best.plot_policy()
    figure.axes[0].set(xlabel="Capital", ylabel="Stake")
    figure.show()

    # Known results.
    if win == 0.4:
        checks.same("The best stakes with $64", best.best_actions(64), [11, 14, 36])
        checks.same("Capitals at which stakes tie", (best.to_frame()["margin"] == 0).sum(), 72)


gambler.correction("The book's spiky policy is optimal, but is only one of very many that tie.")

forest = lecture.example(
    "contraction",
    "Managing a forest",
    methods="Contraction, in-place sweeps",
    source="Chadès and others 2014",
)
forest.text("""
    A forest is young (0), middle-aged (1) or old (2). Each year you either cut it and sell the
    wood, or wait for it to grow. An old forest pays for being left standing, but a fire takes any
    forest back to 0 one year in ten.
""")


@forest.demo()
def the_forest(checks: Checks) -> None:
    """Each arrow names its action, then its probability and its reward. Where two actions can lead
    to the same state, they share an arrow. At γ = 0.9 it is best to wait at every age.
    """
    forest = sl.problems.forest()
    best = sl.solve(forest, tolerance=1e-10)
    print("The optimal values:", best.values.round(3), "and actions:", best.choices)
    forest.plot().show()

    # Known results.
    checks.near("Optimal values", best.values, {"age 0": 26.244, "age 1": 29.484, "age 2": 33.484})
    checks.same("Optimal actions", best.choices, {f"age {age}": "wait" for age in range(3)})


forest.text("""
    Why does value iteration converge from any start? A sweep is a *contraction*: it multiplies the
    largest error by γ or less. The same fact lets a solver prove how far off it still is. An
    *in-place* sweep uses each new value at once, rather than in the next sweep. Where a state can
    lead back to itself, as the old forest does, Sterling's in-place sweep also solves that one
    equation exactly.
""")
forest.equation(
    "The largest error, over the states, after k sweeps",
    r"\Vert v_k - v_* \Vert_\infty \leq \gamma^k\, \Vert v_0 - v_* \Vert_\infty",
    "The largest difference between v k and v star is at most gamma to the power k, times the "
    "largest difference at the start.",
)


@forest.demo(Slider("discount", "Discount γ", [0.7, 0.8, 0.9, 0.95, 0.99]))
def contracting(checks: Checks, discount: float = 0.9) -> None:
    """On this logarithmic axis, an error that shrinks by a fixed factor is a straight line. Value
    iteration runs along the bound, and sweeping in place beats it. The nearer γ is to 1, the
    flatter the lines, and the more sweeps are needed.
    """
    forest = sl.problems.forest(discount=discount)
    optimal = sl.solve(forest, tolerance=1e-9).values
    counts = np.arange(1, 21)
    bound = optimal.max() * discount**counts
    plt.semilogy(counts, bound, color="gray", linewidth=7, alpha=0.4, label="the bound")
    errors = {}
    for method in ("value_iteration", "in_place"):
        sweeps = zip(counts, sl.sweeps(forest, method), strict=False)  # They stop if they converge.
        errors[method] = [np.abs(sweep.values - optimal).max() for _, sweep in sweeps]
        plt.semilogy(counts[: len(errors[method])], errors[method], label=method.replace("_", " "))
        print(f"The last error of {method} is {errors[method][-1]:.2g}")
    plt.title("Errors shrink geometrically")
    plt.xlabel("Sweeps")
    plt.ylabel("Largest error")
    plt.xticks([1, 5, 10, 15, 20])
    plt.ylim(1e-4, 1e3)
    plt.legend(loc="lower left")
    plt.show()

    # Known results.
    ratio = max(errors["value_iteration"] / bound)
    checks.between(f"The largest error as a share of its bound, γ = {discount}", ratio, 0, 1)


race = lecture.example(
    "real-time",
    "The racetrack",
    methods="Real-time dynamic programming",
    source="After Sutton and Barto, exercise 5.12",
)
race.text("""
    A car races from the bottom of a track to its top right. At each step it may change its speeds,
    upward and to the right, by one. One time in ten the controls slip, and nothing changes. Leaving
    the track puts the car back at the start. The track has 40 cells, and each cell has 25 states,
    one for each pair of speeds.

    Most of those 1,000 states never come up in a good race. Real-time dynamic programming starts
    from hopeful values, drives greedily, and backs up only the states that it drives through.
""")
race.equation(
    "The backup of the state that the car is in",
    r"v(S_t) \leftarrow \max_a \left[R(S_t, a) + \gamma \sum_{s'} P(s' \mid S_t, a)\, v(s')\right]",
    "The value of the current state becomes the maximum, over actions, of the reward plus gamma "
    "times the mean value of the next state.",
)


@race.demo()
def racing(checks: Checks) -> None:
    """Each cell shows how many of its 25 states the final policy can reach. Only those few need an
    exact value, and the solver proves the value of the start without settling the others.
    """
    track = """
        ###......F
        ##.......F
        #........F
        #....#####
        #...######
        #...######
        #...######
        #...######
        #SSS######
    """
    race = sl.problems.racetrack(track, slip=0.1)
    found = sl.solve(race, "real_time")
    reached = [car for car in race.states if not np.isnan(found.value(car))]
    print(f"A race takes {-found.start_value:.2f} steps, and can reach {len(reached)} states")

    cells = [(car.row, car.column) for car in reached]
    counts = {(car.row, car.column): cells.count((car.row, car.column)) for car in race.states}
    track_map = sl.problems.gridworld(track, endings={"F": 0})
    figure = track_map.plot(values=counts, label="States reached, of 25")
    figure.suptitle("The racetrack")
    figure.show()

    # Known results.
    checks.near("Mean steps to the finish", -found.start_value, 6.055957)
    starts = [-found.value((8, column, 0, 0)) for column in (1, 2, 3)]
    known = {"column 1": 5.386700, "column 2": 6.338274, "column 3": 6.442898}
    checks.near("Mean steps from each start", starts, known)
