"""Lecture 9: exploration and exploitation."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    9,
    "Exploration",
    question="When should an agent try something new, and when should it use what it knows?",
    answer="""
    Trying an action that looks worse costs reward now, but may reveal that it is better. Random
    exploration pays that cost blindly. The better methods keep track of how unsure they are, and
    explore only where the truth might surprise them.
    """,
    terms={
        "Bandit": "A problem with one state. Its actions are called *arms*, as on slot machines, "
        "and each *pull* pays a random reward.",
        "Regret": "The reward that has been lost so far by not always pulling the best arm.",
        "Optimism": "Assuming the best about whatever is still unknown.",
        "UCB": "Upper confidence bound: pull the arm whose mean could plausibly be highest.",
        "Thompson sampling": "Draw a guess of each arm's mean from your beliefs. Pull the best.",
    },
)

arms = lecture.example(
    "testbed",
    "The ten-armed testbed",
    methods="ε-greedy, optimism, UCB",
    source="Sutton and Barto, sections 2.3 to 2.8",
)
arms.text("""
    A bandit has ten arms. The mean of each is drawn from a standard normal distribution, and each
    pull pays that mean plus noise of the same spread. Every run gets a new bandit.
""")


@arms.demo()
def the_arms() -> None:
    """This is one such bandit. Each shape is the distribution of an arm's rewards, with a line at
    its mean. They overlap so much that a few pulls cannot tell which arm is best.
    """
    rng = np.random.default_rng(5)
    means = rng.normal(size=10)
    print(f"The best arm is {means.argmax()}, with the mean {means.max():.2f}")
    rewards = rng.normal(means, size=(2_000, 10))
    plt.violinplot(rewards, np.arange(10), showmeans=True, showextrema=False, points=40)
    plt.title("One bandit of the testbed")
    plt.xticks(range(10))
    plt.xlabel("Arm")
    plt.ylabel("Reward")
    plt.show()


@arms.demo(Slider("epsilon", "Exploration ε", [0.003, 0.01, 0.03, 0.1, 0.3]), runs=200)
def exploring_blindly(epsilon: float = 0.1, runs: int = 2_000) -> None:
    """The greedy learner locks on to the first arm that looks good, which is the best in only a
    third of the runs. A small ε finds the best arm slowly. A large ε finds it fast, but goes on
    wasting that share of its pulls for ever.
    """
    agents = {
        "greedy": sl.EpsilonGreedy(epsilon=0),
        f"ε = {epsilon}": sl.EpsilonGreedy(epsilon=epsilon),
    }
    table = sl.compare(agents, "testbed", steps=1_000, seeds=runs, metric="best_arm")
    print(table.to_frame()[["agent", "final"]])
    table.plot(limits=(0, 1)).show()


arms.text("""
    Three methods spend their tries more wisely. An *optimistic* learner starts with estimates of 5,
    so every arm disappoints until it has been tried enough. UCB adds a bonus that shrinks with an
    arm's pulls N. A *gradient* bandit learns a stochastic policy, as in lecture 7.
""")
arms.equation(
    "The UCB rule, at pull t",
    r"A_t = \mathrm{arg\,max}_a \left[Q_t(a) + c\, \sqrt{\frac{\ln t}{N_t(a)}}\,\right]",
    "Pull the arm that maximizes its mean reward so far, plus c times the square root of a "
    "fraction, with the log of t above, and the arm's number of pulls below.",
)


@arms.demo(runs=500)
def exploring_wisely(checks: Checks, runs: int = 2_000) -> None:
    """The three pay for their exploring at the start, and then earn more than the ε-greedy
    learners. Always pulling the best arm would earn 1.54 on average.
    """
    agents = {
        "greedy": sl.EpsilonGreedy(epsilon=0),
        "ε = 0.01": sl.EpsilonGreedy(epsilon=0.01),
        "ε = 0.1": sl.EpsilonGreedy(epsilon=0.1),
        "optimistic": sl.EpsilonGreedy(epsilon=0, initial_value=5, step_size=0.1),
        "UCB, c = 2": sl.UCB(exploration=2),
        "gradient": sl.GradientBandit(step_size=0.25),
    }
    table = sl.compare(agents, "testbed", steps=1_000, seeds=runs, points=50)
    print(table.to_frame()[["agent", "mean", "final"]])
    figure = table.plot(levels={"the best arm": 1.54}, limits=(0.6, 1.6))
    figure.axes[0].set(xlabel="Pulls", ylabel="Reward per pull")
    figure.show()

    # Known results.
    shares = sl.compare(agents, "testbed", steps=1_000, seeds=runs, points=50, metric="best_arm")
    order = ["greedy", "ε = 0.01", "ε = 0.1", "UCB, c = 2"]
    for name, curves, known, margin in [
        ("The reward", table.curves, [1.03, 1.30, 1.37, 1.51, 1.49, 1.48], 0.06),
        ("The share on the best arm", shares.curves, [0.35, 0.59, 0.79, 0.86, 0.85, 0.79], 0.05),
    ]:
        late = curves.query("steps > 900").groupby("agent", sort=False)["mean"].mean()
        cases = dict(zip(agents, known, strict=True))
        checks.near(f"{name}, in pulls 901 to 1,000", late, cases, margin * (2_000 / runs) ** 0.5)
        ranks = dict(zip(["worst", "third", "second", "best"], order, strict=True))
        checks.same(
            f"{name}: the order of greedy, both ε and UCB", late[order].sort_values().index, ranks
        )


coins = lecture.example(
    "regret",
    "Three coins",
    methods="Regret, UCB1, Thompson sampling",
    source="Lai and Robbins 1985",
)
coins.text("""
    Three coins win 70%, 50% and 30% of the time, and you do not know which is which. Each pull of a
    worse coin adds its *gap* Δ, which is 0.2 or 0.4, to the regret L.

    Lai and Robbins proved that in the long run, regret must grow at least as fast as the logarithm
    of the number of pulls T. The KL divergence in their bound measures how easily a coin is told
    from the best one.
""")
coins.equation(
    "The Lai-Robbins lower bound",
    r"\liminf_{T \rightarrow \infty}\; \frac{L_T}{\ln T} "
    r"\geq \sum_a \frac{\Delta_a}{\mathrm{KL}(p_a, p_*)}",
    "In the limit, the regret divided by the log of T is at least the sum, over the worse arms, of "
    "the gap divided by the KL divergence from the best arm.",
)


@coins.demo(Slider("epsilon", "Exploration ε", [0.01, 0.03, 0.1, 0.2]), runs=30)
def regretting(checks: Checks, epsilon: float = 0.1, runs: int = 300) -> None:
    """A fixed ε loses at a steady rate, so its regret ends as a straight line, which overtakes any
    logarithm sooner or later. A small ε has a gentler slope, but is slow to find the best coin.
    Thompson sampling and UCB1, which is UCB with c = √2, flatten out. The bound holds only in the
    limit, so a good method can be below it for a long while.
    """
    coins = sl.Bandit.bernoulli([0.7, 0.5, 0.3])
    agents = {
        f"ε = {epsilon}": sl.EpsilonGreedy(epsilon=epsilon),
        "UCB1": sl.UCB(variant="ucb1"),
        "Thompson sampling": sl.ThompsonSampling(),
    }
    table = sl.compare(agents, coins, steps=10_000, seeds=runs, metric="regret")
    print(table.to_frame()[["agent", "final"]])
    figure = table.plot(limits=(0, 250))
    figure.suptitle(f"Three coins: mean of {runs} runs")
    figure.show()

    # Known results.
    if epsilon == 0.1:
        checks.near("The constant of the bound", coins.lower_bound or np.nan, 3.474414)
        fixed, *others = table.to_frame()["final"]
        topic = "The regret of ε = 0.1, which loses at least 0.02 per pull"
        checks.between(topic, fixed, 200 - 60 / runs**0.5, np.inf)
        known = {"UCB1": 97.5, "Thompson sampling": 19.3}
        checks.simulated("The regret after 10,000 pulls", others, known, [16, 8], runs)


information = lecture.example(
    "gittins",
    "The value of information",
    methods="Gittins indices",
    source="Gittins 1979",
)
information.text("""
    You may toss a coin of unknown bias, which pays 1 for heads, or you may take a sure payment at
    every step. At first you think every bias equally likely, as if you had seen one head and one
    tail. What you believe about the coin is itself a state, and each toss moves it. Solving that
    MDP gives the *Gittins index* ν (nu): the sure payment that is just as good as trying the coin,
    when you may give up at any time τ. With many coins, it is optimal to toss the one with the
    highest index.
""")
information.equation(
    "The Gittins index: the best discounted reward per discounted step",
    r"\nu(s) = \max_\tau\; \mathbb{E}\left[\sum_{t < \tau} \gamma^t R_t\right] "
    r"/\; \mathbb{E}\left[\sum_{t < \tau} \gamma^t\right]",
    "Nu of s is the maximum, over stopping times tau, of the mean discounted reward until tau, "
    "divided by the mean discounted time until tau.",
)


@information.demo(Slider("discount", "Discount γ", [0.5, 0.8, 0.9, 0.95, 0.99]))
def indices(checks: Checks, discount: float = 0.9) -> None:
    """This coin has come up heads in half of its tosses, so its next toss is worth 0.5. The index
    exceeds that by the value of what there is to learn. That is more for a coin that has seldom
    been tossed, and more for a patient player.
    """
    tosses = range(0, 31, 2)
    indices = [sl.gittins_index(1 + n / 2, 1 + n / 2, discount) for n in tosses]
    print(f"A coin that was never tossed has the index {indices[0]:.4f}")
    plt.plot(tosses, indices, "o-", label="Gittins index")
    plt.axhline(0.5, color="gray", linestyle="--", label="mean reward")
    plt.title("What an uncertain coin is worth")
    plt.xlabel("Tosses so far")
    plt.ylabel("Sure payment that is as good")
    plt.ylim(0.45, 0.9)
    plt.legend()
    plt.show()

    # Known results.
    known = {0.9: [0.702889, 0.634633], 0.99: [0.869860, 0.784359]}
    if discount in known:
        cases = dict(zip(["no toss", "two tosses"], known[discount], strict=True))
        checks.near(f"The index at γ = {discount}", indices[:2], cases, 2e-6)


river = lecture.example(
    "river-swim",
    "Swimming up a river",
    methods="R-max, posterior sampling",
    source="Strehl and Littman 2008; Osband, Russo and Van Roy 2013",
)
river.text("""
    In an MDP, one random action is seldom enough to find anything. A swimmer is at the left end of
    a river of six states. Going left always works, and staying at the bank pays a crumb of 0.005.
    Going right fights the current, but the far end pays 1.
""")


@river.demo()
def the_river(checks: Checks) -> None:
    """The river is drawn from top to bottom. A stroke to the right advances about one time in
    three, and a single stroke to the left undoes it. Random moves almost never reach state 5.
    """
    river = sl.problems.river_swim(version="osband")
    best = sl.solve(river, criterion="average")
    print(f"Always swimming right earns {best.start_value:.3f} per step")
    river.plot(positions={state: (0, -state) for state in river.states}).show()

    # Known results.
    checks.near("The optimal gain", best.start_value, 0.428622)


river.text("""
    Two methods learn a model, and plan long trips with it. R-max is optimistic: until it has tried
    an action m = 50 times, it assumes that the action leads to the best possible rewards. Posterior
    sampling is Thompson sampling for MDPs: it draws one plausible river, and acts on it for a
    while. All three learners use γ = 0.95, and are put back at the bank every 500 steps.
""")
river.equation(
    "The optimism of R-max",
    r"Q(s, a) = \frac{R_{\max}}{1 - \gamma} \quad \mathrm{while} \;\; N(s, a) < m",
    "Q is the largest reward divided by one minus gamma, while the action has been tried fewer "
    "than m times.",
)


@river.demo(runs=10)
def swimming(checks: Checks, runs: int = 50) -> None:
    """Q-learning with ε = 0.1 finds the crumb, and mostly stays with it. The other two make long,
    purposeful trips upstream, and soon earn nearly all that is possible.
    """
    river = sl.problems.river_swim(version="osband")
    agents = {
        "ε-greedy Q-learning": sl.QLearning(step_size=0.1, epsilon=0.1),
        "R-max": sl.RMax(),
        "posterior sampling": sl.PosteriorSampling(),
    }
    table = sl.compare(agents, river, steps=20_000, seeds=runs, max_episode_steps=500, points=40)
    print(table.to_frame()[["agent", "final"]])
    figure = table.plot(levels={"the optimal rate": 500 * 0.4286})
    figure.axes[0].set_ylabel("Reward in 500 steps")
    figure.show()

    # Known results.
    stuck, *found = table.to_frame()["final"] / 500
    known = {"R-max": 0.428622, "posterior sampling": 0.428622}
    checks.near("The reward per step at the end", found, known, 0.02 + 0.2 / runs**0.5)
    checks.between("The same for ε-greedy Q-learning", stuck, 0, 0.428622 / 2)
