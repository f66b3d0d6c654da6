"""Lecture 7: policies that are learned directly, and may be random."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    7,
    "Policy gradients",
    question="Can we improve a policy directly, rather than through its values?",
    answer="""
    We give the policy parameters of its own, and nudge them so that actions which turned out well
    become more likely. A policy learned in this way can be *stochastic*: it can toss a coin on
    purpose. The first examples show why that matters, since a greedy policy never can.
    """,
    terms={
        "Parameters, θ": "Theta: the numbers that set the probability of each action.",
        "Objective, J": "The value of the policy from the start, which we want to raise.",
        "Score, ∇ log π": "The direction in which θ must move to make an action more likely.",
        "REINFORCE": "Move along the score of each action, in proportion to the return after it.",
        "Baseline": "An estimate V(s) that is subtracted from the return, to reduce the noise.",
        "Actor-critic": "The *actor* is the policy. A *critic* learns values by TD, and its TD "
        "error takes the place of the return.",
    },
)

game = lecture.example(
    "rock-paper-scissors",
    "Rock, paper, scissors",
    methods="Why be random: a rival",
    source="Silver, lecture 7",
)
game.text("""
    Any fixed move loses to a rival who knows it, so the best policy is a random mix. In the usual
    game, the mix is even. Here a win of rock over scissors may pay more than the other wins. The
    best mix is the one that earns most against the rival's best reply b.

    We find it by *fictitious play*: each of two greedy learners plays its best reply to all that
    the other has played so far.
""")
game.equation(
    "The best mix",
    r"\pi_* = \mathrm{arg\,max}_\pi\; \min_b\; \sum_a \pi(a)\, R(a, b)",
    "Pi star is the policy that maximizes the least, over the rival's moves b, of the mean reward.",
)


@game.demo(Slider("rock_pays", "A win by rock pays", [1, 2, 4]), rounds=2_000)
def mixing(checks: Checks, rock_pays: float = 2, rounds: int = 10_000) -> None:
    """Neither learner ever settles on a move, but the shares of its moves do settle. When rock pays
    more, it is *paper* that gets played more, since it guards against rock. Rock and scissors end
    with the same share.
    """
    payoff = np.array([[0, -1, rock_pays], [1, 0, -1], [-rock_pays, 1, 0]])
    players = [sl.Learner(sl.EpsilonGreedy(epsilon=0), 1, 3, seed=seed) for seed in (0, 1)]
    played = np.zeros((rounds, 3))
    for turn in range(rounds):
        first, second = (player.decide().action for player in players)
        played[turn, first] = 1
        for move in range(3):  # Each player sees what every move would have paid.
            players[0].record(None, move, payoff[move, second])
            players[1].record(None, move, payoff[move, first])
    counts = np.arange(1, rounds + 1)
    shares = played.cumsum(axis=0) / counts[:, None]
    print("The shares of rock, paper and scissors:", shares[-1].round(3))

    plt.semilogx(counts, shares, label=["rock", "paper", "scissors"])
    plt.title("Fictitious play")
    plt.xlabel("Rounds")
    plt.ylabel("Share of the moves so far")
    plt.legend()
    plt.show()

    # Known results.
    if rock_pays == 2:
        known = {"rock": 0.25, "paper": 0.5, "scissors": 0.25}
        checks.near("The shares when rock pays 2", shares[-1], known, 2 / rounds**0.5)


aliased = lecture.example(
    "aliased-gridworld",
    "The aliased gridworld",
    methods="REINFORCE with a baseline",
    source="Silver, lecture 7",
)
aliased.text("""
    Five cells lie in a row. Going south from the middle one finds money, and going south from
    either end finds a skull. Both end the episode, which starts in a random cell, and γ is 0.9. The
    agent sees only the walls beside it, so cells 1 and 3 look the same: they are *aliased*.
    Whatever it does in one of them, it must also do in the other.
""")


@aliased.demo()
def the_cells() -> None:
    """The money lies east of cell 1, and west of cell 3. An agent that always goes east in both is
    trapped between cells 3 and 4, and one that always goes west is trapped between 0 and 1.
    """
    world = sl.problems.aliased_gridworld()
    print("What the agent sees, with a row for each cell:", world.features, sep="\n")
    cells = """
        .....
        X#G#X
    """
    picture = sl.problems.gridworld(cells, step_reward=0, endings={"G": 1, "X": -1})
    figure = picture.plot()
    figure.suptitle("The aliased gridworld")
    figure.show()


aliased.equation(
    "The REINFORCE update, with the baseline V",
    r"\theta \leftarrow \theta + \alpha\, \gamma^t\, [G_t - "
    r"V(S_t)]\, \nabla_\theta \log \pi_\theta(A_t \mid S_t)",
    "Theta moves by alpha, times gamma to the power t, times the return minus the baseline, times "
    "the gradient of the log probability of the action that was taken.",
)


@aliased.demo(Slider("steps", "Steps of training", [100, 1_000, 10_000, 100_000, 500_000]))
def tossing(checks: Checks, steps: int = 500_000) -> None:
    """The policy starts by taking every action equally often. It becomes sure in cells 0, 2 and 4.
    In the two cells that look alike, it learns to toss a coin between east and west, so it always
    gets to the money in the end.
    """
    world = sl.problems.aliased_gridworld()
    policy = sl.train(sl.Reinforce(), world, steps=steps, seed=0).policy
    mixed, greedy = sl.evaluate(policy, world), sl.evaluate(policy.greedy(), world)
    print(f"The policy is worth {mixed.value:.3f}, and {greedy.value:.3f} if it is made greedy")

    probabilities = np.array([policy.probabilities(cell) for cell in range(5)])
    plt.figure(layout="constrained")
    for index, action in enumerate(world.actions):
        plt.bar(np.arange(5) + 0.2 * index - 0.3, probabilities[:, index], width=0.2, label=action)
    plt.title(f"The policy after {steps:,} steps")
    plt.xlabel("Cell")
    plt.ylabel("Probability")
    plt.ylim(0, 1)
    plt.figlegend(loc="outside lower center", ncols=4)
    plt.show()

    # Known results.
    if steps == 500_000:
        checks.near("The learned policy's value", mixed.value, 0.774790, 0.005)
        checks.near("The value of the same policy, made greedy", greedy.value, 0.542)


corridor = lecture.example(
    "short-corridor",
    "The short corridor",
    methods="Actor-critic, natural gradient",
    source="Sutton and Barto, example 13.1",
)
corridor.text("""
    A corridor has three cells, and each step costs 1 until the agent gets out on the right. In the
    middle cell, the two moves are swapped. All three cells look alike, so a policy is just one
    number: its probability of choosing *right*.
""")


@corridor.demo()
def every_policy(checks: Checks) -> None:
    """Always choosing right bounces between cells 0 and 1 for ever, and always choosing left never
    leaves cell 0. The curve is the objective J. It has one smooth top, for a gradient to climb.
    """
    corridor = sl.problems.short_corridor()
    corridor.plot().show()

    rights = np.linspace(0.05, 0.95, 181)
    values = np.array([sl.evaluate([[1 - p, p]] * 3, corridor).value for p in rights])
    best = rights[values.argmax()]
    print(f"The best probability is {best:.3f}, which is worth {values.max():.2f}")
    plt.figure()
    plt.plot(rights, values)
    plt.plot(best, values.max(), "o", label="the best policy")
    plt.title("The value of every policy")
    plt.xlabel("Probability of choosing right")
    plt.ylabel("Value of the start")
    plt.legend(loc="lower center")
    plt.show()

    # Known results.
    checks.near("The best probability, 2 − √2", best, 0.585786, 0.005)
    known = {"5% right": -82.1053, "95% right": -44.2105}
    checks.near("The value of a policy", values[[0, -1]], known, 1e-4)


corridor.text("""
    Three learners start from choosing right 5% of the time. REINFORCE waits for whole returns. The
    actor-critic uses its critic's TD error δ at every step. The *natural* gradient rescales the
    step, so that it does not shrink where the policy is nearly sure.
""")
corridor.equation(
    "The policy gradient, as an actor-critic estimates it",
    r"\nabla_\theta J = \mathbb{E}_\pi[\nabla_\theta \log \pi_\theta(A \mid S)\; \delta]",
    "The gradient of J is the mean of the gradient of the log probability of the action, times the "
    "TD error.",
)


@corridor.demo(runs=20)
def climbing(checks: Checks, runs: int = 100) -> None:
    """Each curve is the exact value of a learner's current policy. All three start at −82, and are
    first measured after 1,000 steps. They climb to the top of the curve above, which no greedy
    policy could reach. Each has its default step size, so their speeds are no general ranking.
    """
    corridor = sl.problems.short_corridor()
    start = [[np.log(19), 0]]  # Left is 19 times as likely as right.
    agents = {
        "REINFORCE": sl.Reinforce(initial_preference=start),
        "actor-critic": sl.ActorCritic(initial_preference=start),
        "natural actor-critic": sl.NaturalActorCritic(initial_preference=start),
    }
    metric = {"value of the policy": lambda learner: sl.evaluate(learner.policy, corridor).value}
    table = sl.compare(agents, corridor, steps=20_000, seeds=runs, metric=metric)
    print(table.to_frame()[["agent", "final"]])
    table.plot(levels={"the best policy": -11.657}).show()

    # Known results.
    known = dict.fromkeys(agents, -11.656854)
    checks.near("The value after 20,000 steps", table.to_frame()["final"], known, 0.3)


corridor.correction("The book gives the best value as −11.6. It is −11.657.")
