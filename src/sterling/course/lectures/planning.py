"""Lecture 3: dynamic programming."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "Evaluating a policy, sweep by sweep",
    r"v_{k+1}(s) = \sum_a \pi(a \mid s) \left[R(s, a) + "
    r"\gamma \sum_{s'} P(s' \mid s, a)\, v_k(s')\right]",
    source="Sutton and Barto, example 4.1",
)
def policy_evaluation(show: Show) -> None:
    """Each step costs 1 until a corner is reached, and the policy moves at random. A sweep backs up
    every cell once, so news of the corners spreads by one cell a sweep.

    The arrows are greedy for the values so far. They are optimal after three sweeps, long before
    the values have settled. Move the slider to watch.
    """
    world = sl.problems.gridworld_4x4()
    sweeps = list(sl.sweeps(world, policy="random"))
    hasty = sl.evaluate(sweeps[2].policy, world)

    show.near("Top row after 2 sweeps", sweeps[1].values[:4], [0, -1.75, -2, -2])
    show.near("After 10", sweeps[9].values[:4], [0, -6.137970, -8.352356, -8.967316])
    show.near("In the limit", sweeps[-1].values[:4], [0, -14, -20, -22])
    show.near("The greedy policy after 3, second row", hasty.values[4:8], [-1, -2, -3, -2])
    show.correction("The book and the slides cut −1.75 short, to −1.7.")
    frames = []
    for sweep in [*sweeps[:5], *(sweeps[k - 1] for k in (10, 20, 50)), sweeps[-1]]:
        ahead = sl.solve(world, horizon=1, terminal_values=sweep.values.round(6))
        moves = {cell: ahead.best_actions(cell) for cell in world.states[1:-1]}
        values = dict(zip(world.states, sweep.values, strict=True))
        title = f"The random policy after sweep {sweep.iteration}"
        frames.append((sweep.iteration, draw.grid(title, "Value", values, moves, (-22, 0))))
    show.slider("Sweep", frames)


@example(
    "Jack's car rental",
    r"\pi_{k+1}(s) = \mathrm{arg\,max}_a\; q_{\pi_k}(s, a)",
    source="Sutton and Barto, example 4.2",
)
def policy_iteration(show: Show) -> None:
    """Jack rents cars at two sites, for 10 each, and can move up to five overnight, for 2 each.
    Policy iteration starts from never moving a car. It evaluates the policy exactly, acts greedily
    on those values, and repeats. Four improvements reach the optimum.
    """
    rental = sl.problems.jacks_car_rental()
    rounds = list(sl.sweeps(rental, "policy_iteration", initial_policy=lambda cars: 0))

    show.same("States that change in each round", [r.changes for r in rounds], [318, 272, 79, 8, 0])
    corners = rounds[-1].values[[0, 220, -1]]
    show.near(
        "Values with 0, 10 and 20 cars at each", corners, [421.4141, 574.9483, 636.9896], 1e-4
    )
    show.correction("The book's plot of the values ends at 612, but the largest is 637.")
    sites, frames = ("Cars at the second site", "Cars at the first site"), []
    for done in rounds[:-1]:
        moved = {cars[::-1]: done.policy(cars) for cars in rental.states}
        names = f"The policy after improvement {done.iteration}", *sites
        figure = draw.heat(names, "Cars moved to the second", moved, choices=range(-5, 6))
        frames.append((done.iteration, figure))
    show.slider("Improvement", frames)
    values = {cars[::-1]: v for cars, v in zip(rental.states, rounds[-1].values, strict=True)}
    show.figure(draw.heat(("The optimal values", *sites), "Value", values))


@example(
    "The gambler",
    r"v_{k+1}(s) = \max_a \left[R(s, a) + \gamma \sum_{s'} P(s' \mid s, a)\, v_k(s')\right]",
    source="Sutton and Barto, example 4.3",
)
def value_iteration(show: Show) -> None:
    """A gambler stakes whole dollars on a coin that wins 40% of the time, until broke or at 100.
    After k sweeps of value iteration, a state's value is the chance of winning within k bets.

    With the odds against, it is best to bet boldly and get it over. Many stakes tie.
    """
    game = sl.problems.gambler()
    sweeps = list(sl.sweeps(game, "value_iteration"))
    best = sl.solve(game, tolerance=1e-9)

    show.near("Values at 25, 50 and 75", sweeps[-1].values[[25, 50, 75]], [0.16, 0.4, 0.64])
    show.near("At 1 and 99", sweeps[-1].values[[1, 99]], [0.002066, 0.964333])
    show.same("The best stakes at 64", best.best_actions(64), [11, 14, 36])
    show.same("States with a tie", (best.to_frame()["margin"] == 0).sum(), 72)
    show.correction("The book's spiky policy is right, but is only one of very many that tie.")
    capital, limit, frames = range(1, 100), {"optimal": best.values[1:100]}, []
    for sweep in [*sweeps[:6], sweeps[9], sweeps[-1]]:
        names = f"Value iteration after sweep {sweep.iteration}", "Capital", "Chance of winning"
        figure = draw.lines(names, capital, {"so far": sweep.values[1:100]}, limit)
        frames.append((sweep.iteration, figure))
    show.slider("Sweep", frames)
    axes = draw.axes_of("Every optimal stake", "Capital", "Stake")
    held, staked = np.transpose([(s, a) for s in capital for a in best.best_actions(s)])
    axes.scatter(held, staked, s=14)
    show.figure(draw.finished(axes))


@example(
    "Managing a forest",
    r"\Vert v_k - v_* \Vert_\infty \leq \gamma^k\, \Vert v_0 - v_* \Vert_\infty",
    source="Chadès and others 2014",
)
def contraction(show: Show) -> None:
    """Each year a forest is cut or left to grow, at the risk of fire. A backup is a contraction: it
    shrinks the distance to the optimal values by γ = 0.9 at least. That is why dynamic programming
    converges from any start, and why a solver can prove how far off it still is.
    """
    best = sl.solve("forest", tolerance=1e-10)
    errors = {}
    for method in ("value_iteration", "in_place"):
        sweeps = list(sl.sweeps("forest", method))[:50]
        errors[method] = np.array([np.abs(s.values - best.values).max() for s in sweeps])
    bound = best.values.max() * 0.9 ** np.arange(1, 51)

    show.near("Optimal values", best.values, [26.244, 29.484, 33.484])
    show.same("Optimal actions", best.choices, ["wait"] * 3)
    show.between("Largest error over its bound", (errors["value_iteration"] / bound).max(), 0, 1)
    named = {method.replace("_", " "): own for method, own in errors.items()}
    names = "Errors shrink geometrically", "Sweep", "Largest error"
    show.figure(draw.lines(names, range(1, 51), named, {"the bound": bound}, yscale="log"))


@example(
    "The racetrack",
    r"v(S_t) \leftarrow \max_a \left[R(S_t, a) + \gamma \sum_{s'} P(s' \mid S_t, a)\, v(s')\right]",
    source="After Sutton and Barto, exercise 5.12",
)
def real_time(show: Show) -> None:
    """A car races from the bottom row to the top right, and one time in ten its controls slip. Each
    cell has 25 states, one for each speed. Real-time dynamic programming starts from hopeful values
    and backs up only the states that it drives through. It proves the start's value without
    settling most of the others.
    """
    track = sl.problems.racetrack(slip=0.1)
    found = sl.solve(track, "real_time")
    settled = [car for car, v in zip(track.states, found.values, strict=True) if not np.isnan(v)]

    show.near("Mean steps to the finish", -found.start_value, 6.055957)
    starts = [-found.value((8, column, 0, 0)) for column in (1, 2, 3)]
    show.near("From each start", starts, [5.386700, 6.338274, 6.442898])
    cells = {car[:2]: sum(other[:2] == car[:2] for other in settled) for car in track.states}
    title = f"The policy reaches {len(settled)} of 1,000 states"
    show.figure(draw.grid(title, "Speeds reached, of 25", cells))
