"""Lecture 5: control on-policy and off-policy."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "Learning to play blackjack",
    r"Q(S_t, A_t) \leftarrow Q(S_t, A_t) + \alpha\, [G_t - Q(S_t, A_t)]",
    r"\pi(s) \leftarrow \mathrm{arg\,max}_a\; Q(s, a)",
    source="Sutton and Barto, example 5.3",
)
def blackjack_control(show: Show, episodes: int = 10_000_000) -> None:
    """Monte Carlo control improves its policy after every episode, by acting greedily on its own
    action values. To keep trying everything, each episode starts from a random hand and action. A
    few hands are nearly ties, so sampling may get those wrong at almost no cost.
    """
    game = sl.problems.blackjack()
    agent = sl.MonteCarloControl(exploring_starts=True)
    learner = sl.train(agent, game, episodes=episodes, seed=0)
    learned, best = sl.evaluate(learner.policy, game), sl.solve(game)

    show.near("The optimal policy's value", best.start_value, -0.043113)
    show.near("The learned policy's", learned.value, -0.043113, 0.002)
    agreed = sum(
        learner.policy(hand) == best.policy(hand) for hand in game.states if hand.total < 22
    )
    show.between("Hands of 200 that it plays optimally", agreed, 196, 200)
    for ace, title in [(False, "no usable ace"), (True, "a usable ace")]:
        hands = [hand for hand in game.states if hand.usable_ace == ace and hand.total < 22]
        actions = {(hand.dealer, hand.total): learner.policy(hand) for hand in hands}
        names = f"The learned policy, with {title}", "Dealer's card", "Player's sum"
        show.figure(draw.heat(names, "Action", actions, choices=["hit", "stick"]))


@example(
    "The windy gridworld",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R + \gamma Q(S', A') - Q(S, A)]",
    source="Sutton and Barto, example 6.5",
    runs=30,
)
def windy_gridworld(show: Show, runs: int = 100) -> None:
    """A wind in the middle columns blows the agent upward, and each step costs 1. Some policies
    never arrive, which would stall Monte Carlo. SARSA learns within the episode that they are bad.
    The curve steepens as the trips get shorter.
    """
    agent = sl.Sarsa(step_size=0.5, epsilon=0.1)
    learners = [sl.train(agent, "windy-gridworld", episodes=170, seed=s) for s in range(runs)]
    steps = np.mean([np.cumsum(learner.lengths) for learner in learners], axis=0)
    best = sl.solve("windy-gridworld")

    show.simulated("Steps for 170 episodes", steps[-1], 8_220, 230, runs)
    show.near("The shortest path", -best.start_value, 15)
    king = sl.solve(sl.problems.windy_gridworld(king=True))
    show.near("With a king's moves", -king.start_value, 7)
    names = f"SARSA, mean of {runs} runs", "Steps", "Episodes finished"
    show.figure(draw.lines(names, steps, {"": np.arange(1, 171)}))
    cells = dict(zip(best.model.states, -best.values, strict=True))
    moves = {cell: [best.policy(cell)] for cell in cells if cells[cell] > 0}
    show.figure(draw.grid("The optimal moves, to row 3, column 7", "Steps to go", cells, moves))


@example(
    "Walking by a cliff",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R + \gamma \max_a Q(S', a) - Q(S, A)]",
    source="Sutton and Barto, example 6.6",
    runs=30,
)
def cliff(show: Show, runs: int = 500) -> None:
    """The shortest way runs along a cliff, and a fall costs 100. Q-learning learns that way, since
    its target assumes no more exploring. It then explores, and falls. SARSA learns the value of
    what it really does, keeps its distance, and earns more while learning.
    """
    kinds = {"Q-learning": sl.QLearning, "SARSA": sl.Sarsa, "expected SARSA": sl.ExpectedSarsa}
    agents = {name: kind(step_size=0.5, epsilon=0.1) for name, kind in kinds.items()}
    curves = sl.compare(agents, "cliff-walking", episodes=500, seeds=runs).curves
    greedy = sl.train(agents["Q-learning"], "cliff-walking", episodes=500, seed=0).policy

    names = "Returns while exploring", "Episodes", "Return"
    show.figure(draw.curves(names, curves, "episodes", known={"optimal": -13}, ylim=(-100, 0)))
    late = curves[curves["episodes"] > 100].groupby("agent")["mean"].mean()
    for name, known, deviation in zip(agents, [-49.9, -27.7, -21.1], [3.7, 4.1, 1.0], strict=True):
        show.simulated(f"Episodes 101 to 500, {name}", late[name], known, deviation, runs)
    show.near("Q-learning's greedy policy", sl.evaluate(greedy, "cliff-walking").value, -13)


@example(
    "Learning from another player",
    r"\rho = \prod_t \frac{\pi(A_t \mid S_t)}{b(A_t \mid S_t)}",
    r"V_{\mathrm{ordinary}} = \frac{\sum \rho\, G}{N}, \qquad "
    r"V_{\mathrm{weighted}} = \frac{\sum \rho\, G}{\sum \rho}",
    source="Sutton and Barto, example 5.4",
)
def importance_sampling(show: Show, runs: int = 100) -> None:
    """We want the value of one blackjack hand, a soft 13 against a 2, for a player who sticks on
    20. We only get to watch a player who tosses a coin. Each return is weighted by how much
    likelier our player was to have produced it. Dividing by the weights adds a little bias, and
    removes a lot of early noise.
    """
    game = sl.problems.blackjack().replace(start=(13, 2, True))
    cautious = {hand: "stick" if hand.total >= 20 else "hit" for hand in game.states}
    counts, estimates = np.unique(np.geomspace(1, 10_000, 21).astype(int)), {}
    for weighting in ("ordinary", "weighted"):
        agent = sl.MonteCarlo(policy=cautious, behavior="random", weighting=weighting)
        learners = [sl.train(agent, game, episodes=0, seed=seed) for seed in range(runs)]
        estimates[weighting] = np.array(
            [
                [one.train(episodes=n - one.episodes).value((13, 2, True)) for n in counts]
                for one in learners
            ]
        )

    show.near("The exact value", exact := sl.evaluate(cautious, game).value, -0.277204)
    for weighting, found in estimates.items():
        show.simulated(
            f"After 10,000 episodes, {weighting}", found[:, -1].mean(), exact, 0.03, runs
        )
    show.correction("The book's −0.27726 is itself a simulation. The exact value is −0.277204.")
    errors = {name: ((found - exact) ** 2).mean(axis=0) for name, found in estimates.items()}
    early = errors["weighted"][:3].sum() / errors["ordinary"][:3].sum()
    show.between("Weighted over ordinary error, in the first three episodes", early, 0, 1)
    names = "Importance sampling", "Episodes", "Mean squared error"
    show.figure(draw.lines(names, counts, errors, xscale="log", yscale="log"))


@example(
    "Infinite variance",
    r"\mathbb{E}[\rho\, G] = 1, \qquad \mathbb{E}[(\rho\, G)^2] = 0.2 \sum_k 1.8^k = \infty",
    source="Sutton and Barto, example 5.5",
    episodes=100_000,
)
def infinite_variance(show: Show, episodes: int = 10_000_000) -> None:
    """Going left loops back nine times in ten, and otherwise pays 1. Going right pays nothing. The
    policy always goes left, so its value is 1, but we watch a coin-tosser. Each loop doubles the
    weight, so the ordinary estimate still jumps after millions of episodes. The weighted one is
    exact as soon as it has seen a single episode that went left throughout.
    """
    loop = {
        "left": [(0.9, "here", 0, False), (0.1, "here", 1, True)],
        "right": [(1, "here", 0, True)],
    }
    model = sl.MDP.from_function(lambda _, way: loop[way], list(loop), start="here", discount=1)
    counts, estimates = np.unique(np.geomspace(10, episodes, 120).astype(int)), {}
    for seed, weighting in enumerate(["ordinary"] * 5 + ["weighted"]):
        agent = sl.MonteCarlo(policy=["left"], behavior="random", weighting=weighting)
        one = sl.train(agent, model, episodes=0, seed=seed)
        estimates[seed] = [one.train(episodes=n - one.episodes).value("here") for n in counts]

    show.near("The weighted estimate", estimates[5][-1], 1)
    ordinary = {f"run {seed + 1}": estimates[seed] for seed in range(5)}
    names = "Five ordinary estimates of 1", "Episodes", "Estimate"
    weighted = {"weighted": estimates[5]}
    show.figure(draw.lines(names, counts, ordinary, weighted, xscale="log", ylim=(-0.05, 3)))


@example(
    "Maximization bias",
    r"Q_1(S, A) \leftarrow Q_1(S, A) + \alpha\, [R + \gamma "
    r"Q_2(S', \mathrm{arg\,max}_a Q_1(S', a)) - Q_1(S, A)]",
    source="Sutton and Barto, example 6.7",
    runs=300,
)
def maximization_bias(show: Show, runs: int = 10_000) -> None:
    """Going right ends the episode. Going left offers ten gambles, each of which loses a little on
    average. The best of ten noisy estimates looks like a win, so Q-learning goes left. Double
    Q-learning picks the gamble with one table and values it with another, and is not fooled.
    """
    kinds = {"Q-learning": sl.QLearning, "double Q-learning": sl.DoubleQLearning}
    agents = {name: kind(step_size=0.1, epsilon=0.1) for name, kind in kinds.items()}
    left = sl.compare(
        agents, "maximization-bias", episodes=300, seeds=runs, metric="length", points=300
    ).curves
    left[["mean", "low", "high"]] -= 1  # Going left takes a second step.

    names = "Drawn to a losing gamble", "Episodes", "Share that go left"
    show.figure(draw.curves(names, left, "episodes", known={"ideal": 0.05}, ylim=(0, 1)))
    (single, double), margin = left["mean"].to_numpy().reshape(2, -1), 0.01 + 2 / runs**0.5
    show.near(
        "Q-learning, episodes 21, 100, 300", single[[20, 99, 299]], [0.94, 0.46, 0.12], margin
    )
    show.near("Double, episodes 1, 100, 300", double[[0, 99, 299]], [0.5, 0.09, 0.07], margin)


@example(
    "Easy21",
    r"\alpha = \frac{1}{N(s, a)}, \qquad \epsilon = \frac{100}{100 + N(s)}",
    source="The course's assignment",
    runs=5,
)
def easy21(show: Show, runs: int = 100) -> None:
    """This cousin of blackjack has red cards that subtract, and a sum below 1 is bust too. Sticking
    on a low sum can therefore be right. The assignment runs SARSA(λ) for 1,000 episodes at each λ.
    Its answers were never published, so these are measured against the exact solution.
    """
    game = sl.problems.easy21()
    best = sl.solve(game)
    agent = sl.Sarsa(step_size=sl.Visits(), epsilon=sl.Visits(scale=100, per="state"))
    table = sl.compare(
        agent,
        game,
        episodes=1_000,
        seeds=runs,
        settings={"trace_decay": np.arange(11) / 10},
        metric=lambda learner: np.mean((learner.q - best.q) ** 2),
        points=1,
    )

    others = [sl.evaluate(policy, game).value for policy in (["stick"] * 210, "random")]
    known = [0.063076, 0.044934, -0.101316]
    show.near("Optimal, always sticking and random", [best.start_value, *others], known)
    hits = [total for total in range(1, 22) if best.policy((5, total)) == "hit"]
    show.same("Sums to hit on against a 5", hits, [9, 10, 11, 12, 13])
    actions = {tuple(state): best.policy(state) for state in game.states}
    names = "The optimal policy", "Dealer's card", "Player's sum"
    show.figure(draw.heat(names, "Action", actions, choices=["hit", "stick"]))
    names = "SARSA(λ) after 1,000 episodes", "λ", "Mean squared error of Q"
    show.figure(draw.curves(names, table.to_frame().assign(agent=""), "trace_decay"))
