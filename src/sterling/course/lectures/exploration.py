"""Lecture 9: exploration and exploitation."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "The ten-armed testbed",
    r"A_t = \mathrm{arg\,max}_a \left[Q_t(a) + c\, \sqrt{\ln t \,/\, N_t(a)}\,\right]",
    source="Sutton and Barto, sections 2.3 to 2.8",
    runs=500,
)
def testbed(show: Show, runs: int = 2_000) -> None:  # noqa: PT028
    """Each run has ten arms with unknown means. A greedy learner locks on to the first that looks
    good. ε-greedy goes on trying arms, but blindly and for ever. A hopeful start, or a bonus for
    doubt as in the equation, spends the tries where they may pay.
    """
    agents = {
        "greedy": sl.EpsilonGreedy(epsilon=0),
        "ε = 0.01": sl.EpsilonGreedy(epsilon=0.01),
        "ε = 0.1": sl.EpsilonGreedy(epsilon=0.1),
        "hopeful": sl.EpsilonGreedy(epsilon=0, initial_value=5, step_size=0.1),
        "UCB, c = 2": sl.UCB(exploration=2),
        "gradient": sl.GradientBandit(step_size=0.25),
    }
    rewards, shares = (
        sl.compare(agents, "testbed", steps=1_000, seeds=runs, metric=metric).curves
        for metric in ("return", "best_arm")
    )

    for name, curves, known, margin in [
        ("Reward", rewards, [1.03, 1.30, 1.37, 1.51, 1.49, 1.48], 0.06),
        ("Share on the best arm", shares, [0.35, 0.59, 0.79, 0.86, 0.85, 0.79], 0.05),
    ]:
        show.figure(draw.curves((f"Mean of {runs:,} bandits", "Pulls", name), curves, "steps"))
        late = curves[curves["steps"] > 900].groupby("agent", sort=False)["mean"].mean()
        show.near(f"{name}, pulls 901 to 1,000", late, known, margin * (2_000 / runs) ** 0.5)
        ranked = late[["greedy", "ε = 0.01", "ε = 0.1", "UCB, c = 2"]].sort_values().index
        show.same("From worst to best", ranked, ["greedy", "ε = 0.01", "ε = 0.1", "UCB, c = 2"])


@example(
    "Regret",
    r"\liminf_{T \rightarrow \infty}\; \frac{L_T}{\ln T} "
    r"\geq \sum_a \frac{\Delta_a}{\mathrm{KL}(p_a, p_*)}",
    source="Lai and Robbins 1985",
    runs=30,
)
def regret(show: Show, runs: int = 300) -> None:
    """Three coins win 70%, 50% and 30% of the time. Regret is what is lost by not always taking the
    first. A fixed ε loses at a steady rate. UCB and Thompson sampling lose only as the logarithm of
    time, which no method can beat in the long run. The bound holds in the limit, so a good method
    can be below it for a long while.
    """
    coins = sl.Bandit.bernoulli([0.7, 0.5, 0.3])
    agents = {"ε = 0.1": sl.EpsilonGreedy(), "UCB1": sl.UCB(), "Thompson": sl.ThompsonSampling()}
    table = sl.compare(agents, coins, steps=10_000, seeds=runs, metric="regret")

    show.near("The bound's constant", coins.lower_bound or np.nan, 3.474414)
    fixed, ucb, thompson = table.to_frame()["final"]
    show.between("ε-greedy's regret, 0.2 ε a pull or more", fixed, 200 - 60 / runs**0.5, np.inf)
    show.simulated("UCB1's and Thompson's", [ucb, thompson], [97.5, 19.3], [16, 8], runs)
    bound = {"Lai-Robbins": coins.lower_bound * np.log(table.curves["steps"].unique())}
    names = "Linear and logarithmic regret", "Pulls", "Total regret"
    show.figure(draw.curves(names, table.curves, "steps", known=bound))


@example(
    "The value of information",
    r"\nu(s) = \max_\tau\; \mathbb{E}\left[\sum_{t < \tau} \gamma^t R_t\right] "
    r"/\; \mathbb{E}\left[\sum_{t < \tau} \gamma^t\right]",
    source="Gittins 1979",
)
def gittins(show: Show) -> None:
    """What you believe about a coin is itself a state, and a toss moves it. Solving that MDP gives
    the Gittins index: the sure pay that is just as good as trying the coin. It exceeds the coin's
    mean by what there is to learn, which is more for a newer coin and a more patient player.
    """
    tosses = range(0, 41, 2)
    indices = {
        discount: [sl.gittins_index(1 + n // 2, 1 + n // 2, discount) for n in tosses]
        for discount in (0.9, 0.99)
    }

    show.near("After 0 and 2 tosses, γ = 0.9", indices[0.9][:2], [0.702889, 0.634633], 2e-6)
    show.near("With γ = 0.99", indices[0.99][:2], [0.869860, 0.784359], 2e-6)
    names = "A coin that has won half its tosses", "Tosses so far", "Gittins index"
    named = {f"γ = {discount}": own for discount, own in indices.items()}
    show.figure(draw.lines(names, tosses, named, {"its mean": 0.5}))


@example(
    "Swimming up a river",
    r"Q(s, a) = \frac{R_{\max}}{1 - \gamma} \quad \mathrm{while} \;\; N(s, a) < m",
    source="Strehl and Littman 2008; Osband, Russo and Van Roy 2013",
    runs=10,
)
def river_swim(show: Show, runs: int = 50) -> None:
    """A crumb lies at the bank, and a feast five steps upstream, against the current. Random moves
    almost never get there. R-max takes whatever it has not tried to be the best possible, and
    posterior sampling acts on one plausible river at a time. Both make long, purposeful trips.
    """
    river = sl.problems.river_swim(version="osband")
    agents = {
        "ε-greedy Q-learning": sl.QLearning(step_size=0.1, epsilon=0.1),
        "R-max": sl.RMax(),
        "posterior sampling": sl.PosteriorSampling(),
    }
    table = sl.compare(agents, river, steps=20_000, seeds=runs, max_episode_steps=500, points=40)
    gain = sl.solve(river, criterion="average").start_value

    show.near("The optimal gain", gain, 0.428622)
    stuck, *found = table.to_frame()["final"] / 500
    show.near(
        "Reward a step at the end, R-max and sampling", found, [gain] * 2, 0.02 + 0.2 / runs**0.5
    )
    show.between("ε-greedy's", stuck, 0, gain / 2)
    names = "Deep exploration", "Steps", "Reward in 500 steps"
    show.figure(draw.curves(names, table.curves, "steps", known={"optimal rate": 500 * gain}))
