"""Lecture 5: control on-policy and off-policy."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    5,
    "Model-free control",
    question="How can an agent find a good policy by trial and error alone?",
    answer="""
    Without a model, the value of a state does not say which action leads to it. So the agent
    learns the values of actions, Q(s, a), and mostly takes the one that looks best. It must also
    try the others now and then, or it would never find out that it was wrong.
    """,
    terms={
        "ε-greedy": "Take a random action with the probability ε (epsilon), and otherwise the one "
        "that looks best.",
        "On-policy": "Learning the values of the policy that is being followed, as SARSA does.",
        "Off-policy": "Learning about one policy, the *target*, while following another, the "
        "*behavior*. Q-learning learns about the greedy policy while it explores.",
        "SARSA": "TD for action values. Its name lists what one update uses: a state, an action, "
        "a reward, the next state S′ and the next action A′.",
        "Importance sampling": "Weighting experience, to make up for its coming from another "
        "policy.",
    },
)

blackjack = lecture.example(
    "blackjack-control",
    "Learning to play blackjack",
    methods="Monte Carlo control",
    source="Sutton and Barto, example 5.3",
)
blackjack.text("""
    This is the blackjack of lecture 4, but now the player wants the best policy. After every
    episode, Monte Carlo control updates its action values, and becomes greedy for them. To keep
    trying everything, it uses *exploring starts*: each episode begins with a random hand and a
    random first action.
""")
blackjack.equation(
    "Evaluate: a running mean of the returns",
    r"Q(S_t, A_t) \leftarrow Q(S_t, A_t) + \frac{1}{N(S_t, A_t)}\, [G_t - Q(S_t, A_t)]",
    "Q of the state and action moves toward the return, by one over the number of their visits.",
)
blackjack.equation(
    "Improve: be greedy",
    r"\pi(s) \leftarrow \mathrm{arg\,max}_a\; Q(s, a)",
    "The policy takes, in each state, the action with the highest Q.",
)


@blackjack.demo(Slider("episodes", "Episodes", [10_000, 100_000, 1_000_000, 10_000_000]))
def learning_blackjack(checks: Checks, episodes: int = 10_000_000) -> None:
    """Without a usable ace, the player sticks early when the dealer shows 2 to 6, and hopes that
    the dealer goes bust. With one, a hit cannot bust, so the player hits for longer. The hands on
    the border are nearly ties, so they are the last to settle, and cost little if they are wrong.
    """
    game = sl.problems.blackjack(naturals=False)  # 21 in two cards is like any other 21.
    agent = sl.MonteCarloControl(exploring_starts=True)
    learner = sl.train(agent, game, episodes=episodes, seed=0)
    best = sl.solve(game)
    agreed = sum(learner.policy(hand) == best.policy(hand) for hand in game.states)
    print(f"It plays {agreed} of the 200 hands optimally")
    figure = learner.plot_policy()
    figure.suptitle(f"The policy after {episodes:,} episodes")
    figure.show()

    # Known results.
    if episodes == 10_000_000:
        checks.between("Hands of 200 that it plays optimally", agreed, 196, 200)
        usual = sl.problems.blackjack()
        topic = "The value of the game, if 21 in two cards beats any other 21"
        checks.near(topic, sl.solve(usual).start_value, {"optimal policy": -0.043113})
        learned = sl.evaluate({hand: learner.policy(hand) for hand in game.states}, usual)
        checks.near(topic, learned.value, {"learned policy": -0.043113}, 0.002)


windy = lecture.example(
    "windy-gridworld",
    "The windy gridworld",
    methods="SARSA, n-step SARSA",
    source="Sutton and Barto, example 6.5",
)
windy.text("""
    The agent must cross a grid, and each step costs 1. In the middle columns, a wind pushes it one
    or two cells upward with every move.
""")


@windy.demo()
def the_wind(checks: Checks) -> None:
    """The small arrows are the wind, with its strength. The goal cannot be reached head-on. The
    shortest route lets the wind carry it to the top, goes down the calm right edge, and comes back.
    """
    world = sl.problems.windy_gridworld()
    best = sl.solve(world)
    print(f"The shortest route takes {-best.start_value:.0f} steps")
    world.plot(policies={"shortest route": best.policy}).show()

    # Known results.
    king = sl.solve(sl.problems.windy_gridworld(king=True))
    known = {"with four moves": 15, "with diagonal moves too": 7}
    checks.near("Steps on the shortest route", [-best.start_value, -king.start_value], known)


windy.text("""
    Some policies never arrive, and Monte Carlo would wait for ever to learn that. SARSA updates at
    every step, so it finds out within the episode that it is going in circles. With n steps in its
    target, as in lecture 4, news of the goal travels back faster.
""")
windy.equation(
    "The SARSA update",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R + \gamma Q(S', A') - Q(S, A)]",
    "Q of the state and action moves by alpha toward the reward plus gamma times Q of the next "
    "state and the next action.",
)


@windy.demo(Slider("n", "Steps in the target n", [1, 2, 4, 8]), runs=30)
def crossing(checks: Checks, n: int = 1, runs: int = 100) -> None:
    """The first episodes take hundreds or thousands of steps, and then the curve steepens as the
    trips get shorter. Two steps in the target finish the 170 episodes sooner than one. With this
    large a step size, longer targets bring in too much noise.
    """
    agent = sl.Sarsa(n=n, step_size=0.5, epsilon=0.1)
    learners = [sl.train(agent, "windy-gridworld", episodes=170, seed=s) for s in range(runs)]
    steps = np.mean([np.cumsum(learner.lengths) for learner in learners], axis=0)
    print(f"170 episodes take {steps[-1]:,.0f} steps")
    plt.plot(steps, np.arange(1, 171))
    plt.title(f"{n}-step SARSA, mean of {runs} runs")
    plt.xlabel("Steps")
    plt.ylabel("Episodes finished")
    plt.xlim(0, 12_000)
    plt.show()

    # Known results.
    if n == 1:
        checks.simulated("Steps that SARSA takes for 170 episodes", steps[-1], 8_220, 230, runs)


cliff = lecture.example(
    "cliff",
    "Walking by a cliff",
    methods="Q-learning, expected SARSA",
    source="Sutton and Barto, example 6.6",
)
cliff.text("""
    Each step costs 1, and the shortest way to the goal runs along the edge of a cliff. A step over
    the edge costs 100, and sends the agent back to the start.

    Q-learning differs from SARSA in one place. Its target uses the *best* next action, whichever
    action the agent goes on to take. Expected SARSA uses the mean over the next actions of its own
    ε-greedy policy.
""")
cliff.equation(
    "The Q-learning update",
    r"Q(S, A) \leftarrow Q(S, A) + \alpha\, [R + \gamma \max_a Q(S', a) - Q(S, A)]",
    "Q of the state and action moves by alpha toward the reward plus gamma times the largest Q in "
    "the next state.",
)


@cliff.demo(Slider("epsilon", "Exploration ε", [0.001, 0.01, 0.1, 0.3]))
def routes(checks: Checks, epsilon: float = 0.1) -> None:
    """These are the routes that the two have learned. Q-learning's values assume that it will stop
    exploring, so it walks on the edge at any ε. SARSA's values include its own random steps, so the
    more it explores, the wider the berth that it gives the cliff.
    """
    cliff = sl.problems.cliff_walking()
    policies = {}
    for name, method in [("Q-learning", sl.QLearning), ("SARSA", sl.Sarsa)]:
        agent = method(step_size=0.02, epsilon=epsilon)
        policies[name] = sl.train(agent, cliff, episodes=50_000, seed=0).policy
        print(
            f"Without exploring, {name} would earn {sl.evaluate(policies[name], cliff).value:.0f}"
        )
    cliff.plot(policies=policies).show()

    # Known results.
    if epsilon == 0.1:
        greedy = sl.evaluate(policies["Q-learning"], cliff)
        checks.near("The return of Q-learning's greedy policy", greedy.value, -13)


@cliff.demo(Slider("epsilon", "Exploration ε", [0.001, 0.01, 0.1, 0.3]), runs=30)
def falling(checks: Checks, epsilon: float = 0.1, runs: int = 500) -> None:
    """These are the returns *while* learning, now with the book's larger step size and 500
    episodes. Q-learning knows the best route, but a random step on that route is often a fall, so
    at ε = 0.1 it earns the least. With a tiny ε, falls are rare, and it slightly overtakes SARSA.
    """
    methods = {"Q-learning": sl.QLearning, "SARSA": sl.Sarsa, "expected SARSA": sl.ExpectedSarsa}
    agents = {name: method(step_size=0.5, epsilon=epsilon) for name, method in methods.items()}
    table = sl.compare(agents, "cliff-walking", episodes=500, seeds=runs)
    late = table.curves.query("episodes > 100").groupby("agent", sort=False)["mean"].mean()
    print("The mean return after episode 100:", late.round(1).to_dict())
    table.plot(levels={"shortest route": -13}, limits=(-220, 0)).show()

    # Known results.
    if epsilon == 0.1:
        known = {"Q-learning": -49.9, "SARSA": -27.7, "expected SARSA": -21.1}
        topic = "The mean return of episodes 101 to 500, at ε = 0.1"
        checks.simulated(topic, late, known, [3.7, 4.1, 1.0], runs)


watching = lecture.example(
    "importance-sampling",
    "Learning from another player",
    methods="Importance sampling",
    source="Sutton and Barto, example 5.4",
)
watching.text("""
    We want the value of one blackjack hand, a 13 with a usable ace against the dealer's 2, for a
    player π who sticks only on 20 or 21. But we can only watch a player b who tosses a coin. So we
    weight each return G by ρ (rho), which says how much likelier our player was to act that way.
""")
watching.equation(
    "The weight of an episode",
    r"\rho = \prod_t \frac{\pi(A_t \mid S_t)}{b(A_t \mid S_t)}",
    "Rho is the product, over the steps, of the target policy's probability of the action divided "
    "by the behavior's.",
)
watching.equation(
    "Two ways to average N episodes",
    r"V_{\mathrm{ordinary}} = \frac{\sum \rho\, G}{N}, \qquad "
    r"V_{\mathrm{weighted}} = \frac{\sum \rho\, G}{\sum \rho}",
    "The ordinary estimate is the sum of rho times G, divided by the number of episodes. The "
    "weighted estimate divides by the sum of rho instead.",
)


@watching.demo()
def watching_blackjack(checks: Checks, runs: int = 100) -> None:
    """The ordinary estimate is unbiased, but one lucky episode can have a huge weight. The weighted
    estimate always stays between the smallest and the largest return, so its early error is much
    lower. After enough episodes, the two agree.
    """
    hand = 13, 2, True
    game = sl.problems.blackjack().replace(start=hand)
    cautious = {state: "stick" if state.total >= 20 else "hit" for state in game.states}
    exact = sl.evaluate(cautious, game).value
    print(f"The exact value is {exact:.4f}")
    counts = [1, 2, 3, 10, 30, 100, 300, 1_000, 3_000, 10_000]
    estimates = {}
    for weighting in ("ordinary", "weighted"):
        agent = sl.MonteCarlo(policy=cautious, behavior="random", weighting=weighting)
        estimates[weighting] = np.zeros((runs, len(counts)))
        for seed in range(runs):
            learner = sl.train(agent, game, episodes=0, seed=seed)
            for column, count in enumerate(counts):
                learner.train(episodes=count - learner.episodes)
                estimates[weighting][seed, column] = learner.value(hand)
        errors = np.mean((estimates[weighting] - exact) ** 2, axis=0)
        plt.loglog(counts, errors, "o-", label=weighting)
    plt.title(f"Importance sampling, over {runs} runs")
    plt.xlabel("Episodes watched")
    plt.ylabel("Mean squared error")
    plt.legend()
    plt.show()

    # Known results.
    checks.near("The exact value", exact, -0.277204)
    finals = [found[:, -1].mean() for found in estimates.values()]
    known = dict.fromkeys(estimates, -0.277204)
    checks.simulated("The estimate after 10,000 episodes", finals, known, 0.03, runs)
    ordinary, weighted = (((found[:, :3] - exact) ** 2).sum() for found in estimates.values())
    topic = "The weighted error as a share of the ordinary, in episodes 1 to 3"
    checks.between(topic, weighted / ordinary, 0, 1)


watching.correction("The book's −0.27726 comes from a simulation. The exact value is −0.277204.")

loop = lecture.example(
    "infinite-variance",
    "A loop that doubles the weight",
    methods="Infinite variance",
    source="Sutton and Barto, example 5.5",
)
loop.text("""
    There is one state. Going right ends the episode, and pays nothing. Going left loops back nine
    times in ten, and otherwise ends the episode and pays 1. The target policy always goes left, so
    its value is 1. Again we watch a player who tosses a coin, so each loop doubles the weight ρ.
""")
loop.equation(
    "ρG has the right mean, and an infinite variance",
    r"\mathbb{E}[\rho\, G] = 1, \qquad \mathbb{E}[(\rho\, G)^2] = 0.2 \sum_k 1.8^k = \infty",
    "The mean of rho times G is one. The mean of its square is 0.2 times the sum of the powers of "
    "1.8, which is infinite.",
)


@loop.demo(episodes=100_000)
def looping(checks: Checks, episodes: int = 3_000_000) -> None:
    """Each thin line is one run of ordinary importance sampling. They sink below 1 for long
    stretches, and then jump when a rare long episode comes, however many have gone before. The
    weighted estimate is exactly 1 as soon as it has seen one episode that went left throughout.
    """
    outcomes = {  # Each has a probability, a next state, a reward, and whether the episode ends.
        "left": [(0.9, "here", 0, False), (0.1, "here", 1, True)],
        "right": [(1, "here", 0, True)],
    }
    model = sl.MDP.from_function(lambda _, way: outcomes[way], list(outcomes), "here", discount=1)
    diagram = model.plot()
    diagram.suptitle("One state, and two actions")
    diagram.show()

    counts = np.unique(np.geomspace(10, episodes, 120).astype(int))
    plt.figure()
    for seed, weighting in enumerate(["weighted"] + ["ordinary"] * 5):
        agent = sl.MonteCarlo(policy=["left"], behavior="random", weighting=weighting)
        learner = sl.train(agent, model, episodes=0, seed=seed)
        estimates = [learner.train(episodes=n - learner.episodes).value("here") for n in counts]
        print(f"The last {weighting} estimate is {estimates[-1]:.3f}")
        if weighting == "weighted":
            plt.semilogx(counts, estimates, color="gray", linewidth=6, alpha=0.5, label="weighted")
            weighted = estimates[-1]
        else:
            plt.semilogx(counts, estimates, linewidth=1.2)
    plt.title("Five ordinary estimates of the value 1")
    plt.xlabel("Episodes watched")
    plt.ylabel("Estimate")
    plt.ylim(-0.05, 3)
    plt.legend()
    plt.show()

    # Known results.
    checks.near("The weighted estimate", weighted, 1)


bias = lecture.example(
    "maximization-bias",
    "Drawn to a losing gamble",
    methods="Double Q-learning",
    source="Sutton and Barto, example 6.7",
)
bias.text("""
    From A, going right ends the episode with nothing. Going left leads to B, which offers a choice
    of gambles. Each pays a random amount, with a mean of −0.1 and a standard deviation of 1.
""")


@bias.demo()
def the_gambles() -> None:
    """Every gamble loses on average, so the best policy goes right."""
    model = sl.problems.maximization_bias()
    print("The best action in A is", sl.solve(model).policy("A"))
    model.plot(positions={"B": (0, 0), "A": (1, 1), "end": (2, 0)}).show()


bias.text("""
    The largest of several noisy estimates tends to be too high, which is called *maximization
    bias*. Double Q-learning keeps two tables. It picks the best action with one and values it with
    the other, so a lucky estimate cannot vouch for itself. The tables swap roles at random.
""")
bias.equation(
    "The target of double Q-learning, for the first table",
    r"R + \gamma\, Q_2(S', \mathrm{arg\,max}_a Q_1(S', a))",
    "The reward, plus gamma times the second table's value of the action that the first table "
    "thinks best in the next state.",
)


@bias.demo(Slider("gambles", "Gambles in B", [1, 3, 10, 30]), runs=300)
def gambling(checks: Checks, gambles: int = 10, runs: int = 10_000) -> None:
    """The more gambles there are, the likelier it is that one of them looks like a win, and the
    longer Q-learning goes left. Double Q-learning is not fooled. Neither can get below 5%, since
    half of their random actions go left.
    """
    model = sl.problems.maximization_bias(gambles)
    methods = {"Q-learning": sl.QLearning, "double Q-learning": sl.DoubleQLearning}
    agents = {name: method(step_size=0.1, epsilon=0.1) for name, method in methods.items()}
    table = sl.compare(agents, model, episodes=300, seeds=runs, metric="length", points=300)
    shares = {}
    plt.figure(layout="constrained")
    for name, curve in table.curves.groupby("agent", sort=False):
        shares[name] = curve["mean"].to_numpy() - 1  # Going left takes a second step.
        print(f"In episode 100, {name} goes left {shares[name][99]:.0%} of the time")
        plt.plot(curve["episodes"], shares[name], label=name)
    plt.axhline(0.05, color="gray", linestyle="--", zorder=1, label="the least possible")
    plt.title(f"Maximization bias, over {runs:,} runs")
    plt.xlabel("Episode")
    plt.ylabel("Share of the runs that go left")
    plt.ylim(0, 1)
    plt.figlegend(loc="outside lower center", ncols=2)
    plt.show()

    # Known results.
    if gambles == 10:
        for name, known in [
            ("Q-learning", {21: 0.94, 100: 0.46, 300: 0.12}),
            ("double Q-learning", {1: 0.5, 100: 0.09, 300: 0.07}),
        ]:
            found = shares[name][[episode - 1 for episode in known]]
            cases = {f"episode {episode}": share for episode, share in known.items()}
            checks.near(f"The share that goes left, {name}", found, cases, 0.01 + 2 / runs**0.5)


easy21 = lecture.example(
    "easy21",
    "Easy21",
    methods="SARSA(λ), fading exploration",
    source="The course's assignment",
)
easy21.text("""
    Easy21 is the course's own cousin of blackjack. Cards run from 1 to 10, and one in three is red.
    A red card is subtracted from your sum, and a sum below 1 is bust, as is one above 21. The
    dealer draws to 17 or more. A win pays 1, a tie 0 and a loss −1. The assignment's answers were
    never published, so we first solve the game exactly.
""")


@easy21.demo()
def solving_easy21(checks: Checks) -> None:
    """Unlike in blackjack, it is right to stick on a low sum: a red card could bust the player, and
    the dealer may well go bust instead. The player hits only in the middle, where a bust is
    unlikely.
    """
    game = sl.problems.easy21()
    best = sl.solve(game)
    print(f"The optimal policy earns {best.start_value:.4f} per game")
    figure = best.plot_policy(fields=("player", "dealer"))
    figure.axes[0].set(xlabel="The dealer's card", ylabel="The player's sum")
    figure.show()

    # Known results.
    others = [sl.evaluate(policy, game).value for policy in (["stick"] * 210, "random")]
    known = {"optimal": 0.063076, "always sticking": 0.044934, "random": -0.101316}
    checks.near("The value of a policy", [best.start_value, *others], known)
    hits = [total for total in range(1, 22) if best.policy((5, total)) == "hit"]
    checks.same("The sums to hit on, against a 5", hits, [9, 10, 11, 12, 13])


easy21.text("""
    The assignment runs SARSA(λ), which is SARSA with the eligibility traces of lecture 4. Its step
    size and its exploration both fade with the visits N. Exploring for ever, but less and less, is
    called *GLIE*: greedy in the limit, with infinite exploration.
""")
easy21.equation(
    "The assignment's schedules",
    r"\alpha = \frac{1}{N(s, a)}, \qquad \epsilon = \frac{100}{100 + N(s)}",
    "Alpha is one over the visits to the state and action. Epsilon is 100 over 100 plus the visits "
    "to the state.",
)


@easy21.demo(runs=5)
def learning_easy21(runs: int = 100) -> None:
    """The error is that of Q after 1,000 episodes, against the exact solution. Episodes of Easy21
    are very short, so there is little for a trace to carry back. A large λ mostly adds the noise of
    later random actions.
    """
    game = sl.problems.easy21()
    best = sl.solve(game)
    agent = sl.Sarsa(step_size=sl.Visits(), epsilon=sl.Visits(scale=100, per="state"))
    table = sl.compare(
        agent,
        game,
        episodes=1_000,
        seeds=runs,
        settings={"trace_decay": [0, 0.2, 0.4, 0.6, 0.8, 1]},
        metric=lambda learner: np.mean((learner.q - best.q) ** 2),
        points=1,
    )
    print(table.to_frame()[["trace_decay", "final"]])
    figure = table.plot(against="trace_decay")
    figure.axes[0].set(xlabel="Trace decay λ", ylabel="Mean squared error of Q")
    figure.show()
