"""Lecture 6: values as functions of features."""

import matplotlib.pyplot as plt
import numpy as np

import sterling as sl
from sterling.course.checking import Checks
from sterling.course.lecture import Lecture, Slider

lecture = Lecture(
    6,
    "Function approximation",
    question="What can we do when there are too many states for a table?",
    answer="""
    We describe each state by a few numbers, and learn a function of those. One update then changes
    the values of many similar states, so the agent can judge states that it has never seen. The
    price is that the values can no longer all be right, and that some methods can diverge.
    """,
    terms={
        "Features, x(s)": "The numbers that describe a state.",
        "Weights, w": "The numbers that are learned. v̂(s, w) is the value that they give to s.",
        "Linear function": "The value is the sum of each feature times its weight, x(s) · w.",
        "Gradient, ∇": "The direction in which to move the weights to raise something fastest. For "
        "a linear function, the gradient of the value is just x(s).",
        "Least squares": "Solving for the best weights at once, from all the experience so far.",
    },
)

groups = lecture.example(
    "aggregation",
    "Ten weights for a thousand states",
    methods="Gradient Monte Carlo, semi-gradient TD",
    source="Sutton and Barto, examples 9.1 and 9.2",
)
groups.text("""
    The random walk now has 1,000 states, and each step jumps up to 100 of them to either side. The
    walk starts at 500. The left end pays −1, and the right end pays 1. We use the simplest
    approximation, *state aggregation*: neighboring states are put in groups, and each group shares
    one weight.

    TD's target depends on the weights too, but its update ignores that, so it is called a
    *semi-gradient* method.
""")
groups.equation(
    "A gradient step toward a target, which is Monte Carlo's or TD's",
    r"w \leftarrow w + \alpha\, [\mathrm{target} - \hat v(S, w)]\, \nabla_w \hat v(S, w)",
    "The weights move by alpha, times the target minus the estimated value, times the gradient of "
    "the estimated value.",
)


@groups.demo(Slider("groups", "Groups", [2, 5, 10, 25]))
def aggregating(checks: Checks, groups: int = 10, episodes: int = 100_000) -> None:
    """Monte Carlo finds the staircase that fits the true line best, where the walk spends its time.
    TD bootstraps from the staircase itself, and settles on a flatter one. More groups bring both
    nearer to the truth. TD's staircase is a little lopsided, because the start lies just left of
    the middle.
    """
    walk = sl.problems.random_walk_1000()
    function = sl.Linear(sl.Aggregate(groups))
    agent = sl.MonteCarlo(first_visit=False, function=function)
    monte_carlo = sl.train(agent, walk, episodes=episodes, seed=0)
    td = sl.train(sl.TD(function=function), walk, episodes=episodes, seed=0)
    true_values = sl.evaluate("random", walk).values
    print(f"The last weight: {monte_carlo.weights[-1]:.2f} by MC, and {td.weights[-1]:.2f} by TD")
    figure = monte_carlo.plot_values(beside={"TD(0)": td.values, "true values": true_values})
    figure.suptitle(f"State aggregation in {groups} groups")
    figure.show()

    # Known results.
    if groups == 10:
        known = {"state 1": -0.92196, "state 100": -0.754177, "state 250": -0.472702}
        checks.near("True values", true_values[[0, 99, 249]], known)
        names = [f"group {group} of 10" for group in (1, 4, 7, 10)]
        known = dict(zip(names, [-0.8301, -0.2791, 0.2791, 0.8301], strict=True))
        checks.near("Monte Carlo's weights", monte_carlo.weights[::3], known, 0.03)
        known = dict(zip(names, [-0.6932, -0.1458, 0.2497, 0.7305], strict=True))
        checks.near("TD's weights", td.weights[::3], known, 0.03)


car = lecture.example(
    "mountain-car",
    "The mountain car",
    methods="SARSA with tile coding",
    source="Sutton and Barto, example 10.1",
)
car.text("""
    A car must reach the flag on top of a hill, but its engine is too weak to climb straight up. It
    can push left, push right or coast, and each step costs 1. Its state is its position and its
    velocity, which are continuous.
""")


@car.demo()
def the_mountain() -> None:
    """The car must first back up the left slope, away from the flag, to gather speed."""
    push_right = 2
    flat_out = sl.evaluate(lambda state: push_right, "MountainCar-v0", episodes=5, seed=0)
    print(f"Always pushing right earns {flat_out.value:.0f}: it is cut off after 200 steps")
    positions = np.linspace(-1.2, 0.6)
    plt.plot(positions, np.sin(3 * positions), color="gray")
    plt.plot(-0.52, -0.92, "o", markersize=14, label="the car starts here")
    plt.plot(0.5, 1.1, ">", markersize=14, label="the flag")
    plt.title("The mountain")
    plt.xlabel("Position")
    plt.ylabel("Height")
    plt.legend()
    plt.show()


car.text("""
    *Tile coding* turns those two numbers into features. Eight grids of eight by eight tiles are
    laid over the states, each shifted a little, and a state switches on one tile in each grid. The
    values start at 0, which is too high, so untried states look best, and ε can be 0.
""")
car.equation(
    "SARSA with a linear function",
    r"w \leftarrow w + \alpha\, [R + \gamma \hat q(S', A', w) - \hat q(S, A, w)]\; x(S, A)",
    "The weights move by alpha, times the TD error of the action values, times the features of the "
    "state and action.",
)


@car.demo(Slider("episodes", "Episodes", [1, 10, 100, 1_000, 5_000]))
def climbing(episodes: int = 1_000) -> None:
    """The color is the learned value, which is minus the steps still to go. At first, only the
    states that the car has rocked through have dropped below 0. In the end, the worst place to be
    is at rest in the valley, near the position −0.5. Some corners stay at 0 only because the car
    never gets there.
    """
    agent = sl.Sarsa(step_size=0.5 / 8, epsilon=0, function=sl.Linear(sl.Tiles(8, 8)))
    learner = sl.train(
        agent, "MountainCar-v0", episodes=episodes, seed=0, discount=1, max_episode_steps=100_000
    )
    print(f"The last episode took {learner.lengths[-1]} steps")
    figure = learner.plot_values(fields=("state[1]", "state[0]"), limits=(-130, 0))
    figure.axes[0].set(xlabel="Position", ylabel="Velocity")
    figure.show()


@car.demo(runs=10)
def climbing_faster(checks: Checks, runs: int = 100) -> None:
    """The first episodes take many hundreds of steps. A good policy, which backs up the left slope
    and then drives hard to the right, takes little more than 100.
    """
    agent = sl.Sarsa(step_size=0.5 / 8, epsilon=0, function=sl.Linear(sl.Tiles(8, 8)))
    table = sl.compare(
        agent,
        "MountainCar-v0",
        episodes=500,
        seeds=runs,
        metric="length",
        discount=1,
        max_episode_steps=100_000,
    )
    late = table.curves.query("episodes > 400")["mean"].mean()
    print(f"After episode 400, an episode takes {late:.0f} steps")
    table.plot(limits=(0, 1_000)).show()

    # Known results.
    checks.simulated("Steps per episode, in episodes 401 to 500", late, 118, 3.4, runs)


baird = lecture.example(
    "baird",
    "Baird's counterexample",
    methods="Divergence, gradient TD",
    source="Baird 1995; Sutton and Barto, sections 11.2 and 11.7",
)
baird.text("""
    There are seven states, and every reward is 0, so every true value is 0. The action *solid*
    leads to the seventh state, and *dashed* leads to any of the other six. We want the values of
    always taking solid, with γ = 0.99, but we watch a behavior that takes it one time in seven.
""")


@baird.demo()
def the_star() -> None:
    """Each circle shows how its state's value is made from eight weights, and the arrows are the
    target policy. Weights of 0 would be exactly right. Notice that w₈ is shared by all the states.
    """
    print("The features, with a row for each state:", sl.problems.baird_features(), sep="\n")
    names = [f"2w{index}+w₈" for index in "₁₂₃₄₅₆"] + ["w₇+2w₈"]
    star = sl.MarkovChain([[0, 0, 0, 0, 0, 0, 1]] * 7, states=names)
    angles = np.linspace(0, 2 * np.pi, 6, endpoint=False)
    places = [*np.column_stack([np.cos(angles), 0.7 * np.sin(angles)]), (0, 0)]
    figure = star.plot(positions=dict(zip(names, places, strict=True)))
    figure.suptitle("Baird's star")
    figure.show()


baird.text("""
    TD diverges here. That takes three things together, the *deadly triad*: bootstrapping, function
    approximation, and learning off-policy. Gradient TD, in the form called TDC, adds a correction
    so that the update follows the true gradient of the *projected Bellman error*: the part of the
    mean TD error that the features could remove. It learns that part as h · x, with a second vector
    h and a second step size β. The weight ρ is that of importance sampling, and x′ is the next
    state's features.
""")
baird.equation(
    "Off-policy TD",
    r"w \leftarrow w + \alpha \rho\, \delta\, x",
    "The weights move by alpha times rho times the TD error times the features.",
)
baird.equation(
    "TD with gradient correction (TDC)",
    r"w \leftarrow w + \alpha \rho\, [\delta\, x - \gamma\, (h \cdot x)\, x']",
    "The weights move by alpha times rho, times the TD error times the features, minus gamma times "
    "h dot x times the next features.",
)
baird.equation(
    "TDC's second vector",
    r"h \leftarrow h + \beta\, (\rho\, \delta - h \cdot x)\, x",
    "h moves by beta, times rho delta minus h dot x, times the features.",
)


@baird.demo(Slider("step_size", "TD's step size α", [0.001, 0.003, 0.01, 0.03]), runs=100)
def diverging(checks: Checks, step_size: float = 0.01, runs: int = 200) -> None:
    """TD's error grows without limit, and a smaller step size only makes it grow more slowly. TDC
    stays bounded. Its error lingers near 2, because the values have all become nearly equal, and
    with γ = 0.99 that leaves almost no TD error to learn from.
    """
    function = sl.Linear(sl.problems.baird_features())
    weights = [1, 1, 1, 1, 1, 1, 10, 1]
    target, behavior = ["solid"] * 7, [[6 / 7, 1 / 7]] * 7
    shared: dict = {"function": function, "initial_value": weights}
    shared |= {"policy": target, "behavior": behavior}
    agents = {
        "TD(0)": sl.TD(step_size=step_size, **shared),
        "TDC": sl.GradientTD(step_size=0.005, second_step_size=0.05, **shared),
    }
    table = sl.compare(agents, "baird", steps=1_000, seeds=runs, metric="value_error", points=10)
    print(table.to_frame()[["agent", "final"]])
    table.plot(log=True, limits=(1, 1e5)).show()

    # Known results.
    if step_size == 0.01:
        known = {"TD, as by its expected updates": 581.3551, "TDC": 1.935}
        topic = "The error after 1,000 steps, which began at 5.32"
        checks.near(topic, table.to_frame()["final"], known, [600 / runs**0.5, 0.4])
        values = sl.train(agents["TDC"], "baird", steps=20_000, seed=0).values
        residual = np.sqrt(np.mean((0.99 * values[6] - values) ** 2))
        checks.near("TDC's projected Bellman error, which began at 8.22", residual, 0, 0.02)


boyan = lecture.example(
    "boyan",
    "Boyan's chain",
    methods="Least-squares TD (LSTD)",
    source="Boyan 2002",
)
boyan.text("""
    A counter starts at 12, and drops by one or by two at each step until it reaches 0. Each step
    costs 3, except that the step from 1 costs 2. The true value of state s is −2s.
""")


@boyan.demo()
def the_tents() -> None:
    """There are four features, shaped like tents. Each weight is the value at its tent's peak, and
    the values between the peaks lie on straight lines. The true values do too, so they fit exactly.
    """
    features = sl.problems.boyan_features()
    print("The features of state 9:", features[9])
    plt.figure(figsize=(6.4, 3), layout="constrained")
    plt.plot(features, "o-")
    plt.title("The four features of Boyan's chain")
    plt.xlabel("State")
    plt.ylabel("Feature")
    plt.show()


boyan.text("""
    TD creeps toward the weights at which its updates cancel out. Least-squares TD solves for those
    weights directly, so it needs no step size.
""")
boyan.equation(
    "The LSTD solution",
    r"w = \left(\sum_t x_t\, (x_t - \gamma x_{t+1})^\top\right)^{-1} \sum_t x_t R_{t+1}",
    "The weights are the inverse of the sum of x times x minus gamma times the next x, transposed, "
    "times the sum of x times the reward.",
)


@boyan.demo(Slider("step_size", "TD's step size α", [0.01, 0.03, 0.1, 0.3]), runs=10)
def solving(checks: Checks, step_size: float = 0.03, runs: int = 100) -> None:
    """No step size lets TD catch up. A small one is slow to start, and a large one levels off in
    noise. LSTD gets the most from each episode, but its work grows with the square of the number of
    features.
    """
    function = sl.Linear(sl.problems.boyan_features())
    agents = {
        "LSTD": sl.LSTD(function=function),
        "TD": sl.TD(step_size=step_size, function=function),
    }
    table = sl.compare(agents, "boyan", episodes=300, seeds=runs, metric="value_error")
    print(table.to_frame()[["agent", "final"]])
    table.plot(log=True, limits=(0.05, 20)).show()

    # Known results.
    if step_size == 0.03:
        weights = sl.train(agents["LSTD"], "boyan", episodes=100_000, seed=0).weights
        known = {f"the tent over {state}": -2 * state for state in (12, 8, 4, 0)}
        checks.near("LSTD's weights after 100,000 episodes", weights, known, 0.1)
        lead = table.difference("TD", "LSTD", final=True)
        topic = "LSTD's lead over TD with α = 0.03 at episode 300, at the low end of its interval"
        checks.between(topic, lead.low, 0, np.inf)


chain = lecture.example(
    "chain-walk",
    "The chain walk",
    methods="Least-squares policy iteration (LSPI)",
    source="Lagoudakis and Parr 2003",
)
chain.text("""
    Fifty states lie in a row, and states 10 and 41 pay 1. The agent steps left or right, but one
    move in ten goes the wrong way, and γ is 0.8. We have only a log of random moves.

    LSPI is policy iteration on that log. It evaluates its policy with LSTDQ, which is LSTD for
    action values, and then becomes greedy. Its features are ten Gaussian bumps and a constant.
""")
chain.equation(
    "One iteration of LSPI",
    r"w \leftarrow \mathrm{LSTDQ}(\mathrm{log}, \pi), \qquad "
    r"\pi(s) \leftarrow \mathrm{arg\,max}_a\; x(s, a) \cdot w",
    "The weights become the LSTDQ solution for the log and the policy. Then the policy takes the "
    "action whose features give the highest value.",
)


@chain.demo(Slider("steps", "Steps in the log", [1_000, 3_000, 10_000, 100_000]))
def fitting(checks: Checks, steps: int = 10_000) -> None:
    """The bumps are too wide to follow the sharp peaks, so LSPI's own estimate is poor even with a
    long log. Yet from 3,000 steps on, the true value of its policy is close to optimal. To act
    well, it only has to know which way is uphill.
    """
    chain = sl.problems.chain_walk()
    log = sl.collect("random", chain, steps=steps, seed=0, max_episode_steps=20)
    bumps = np.exp(-((np.arange(1, 51)[:, None] - np.linspace(1, 50, 10)) ** 2) / 32)
    agent = sl.LSPI(function=sl.Linear(np.column_stack([bumps, np.ones(50)])))
    learner = sl.train(agent, log, discount=0.8)
    earned, best = sl.evaluate(learner.policy, chain), sl.solve(chain)
    print(f"The policy earns {earned.value / best.start_value:.1%} of the optimal value")
    others = {"optimal values": best.values, "LSPI's estimate": learner.values}
    figure = earned.plot_values(beside=others, limits=(-0.5, 3))
    figure.suptitle(f"LSPI on a log of {steps:,} steps")
    figure.show()

    # Known results.
    if steps == 10_000:
        known = {"state 1": 0.243151, "state 10": 2.588377, "state 25": 0.049533}
        checks.near("Optimal values", best.values[[0, 9, 24]], known)
        checks.between("LSPI's share of the optimal value", earned.value / best.start_value, 0.9, 1)


queue = lecture.example(
    "differential-sarsa",
    "Learning without a discount",
    methods="Differential SARSA",
    source="Sutton and Barto, example 10.2",
)
queue.text("""
    This is the line of customers from lecture 2, but now the agent has no model. Differential SARSA
    measures each reward against R̄, its running estimate of the average reward, which has a step
    size β of its own.
""")
queue.equation(
    "The differential TD error, and the update of the average",
    r"\delta = R - \bar R + Q(S', A') - Q(S, A), \qquad \bar R \leftarrow \bar R + \beta\, \delta",
    "Delta is the reward minus the average reward, plus Q of the next state and action, minus Q of "
    "this one. The average reward moves by beta times delta.",
)


@queue.demo(Slider("epsilon", "Exploration ε", [0.01, 0.1, 0.3]))
def serving(checks: Checks, epsilon: float = 0.1, steps: int = 2_000_000) -> None:
    """Each point is the reward that was really earned, over 20,000 steps. On average it stays below
    the optimal gain, because a share ε of the actions is random.
    """
    agent = sl.DifferentialSarsa(step_size=0.01, gain_step_size=0.01, epsilon=epsilon)
    learner = sl.train(agent, "access-control", steps=steps, seed=0, max_episode_steps=20_000)
    earned = learner.returns / 20_000
    late = earned[len(earned) // 2 :].mean()
    print(f"In the second half, it earns {late:.3f} per step")
    best = sl.solve("access-control", criterion="average")
    plt.plot(np.cumsum(learner.lengths) / 1e6, earned, label="earned")
    plt.axhline(best.start_value, color="gray", linestyle="--", zorder=1, label="optimal gain")
    plt.title("Differential SARSA")
    plt.xlabel("Millions of steps")
    plt.ylabel("Reward per step")
    plt.ylim(2.1, 2.9)
    plt.legend(loc="lower right")
    plt.show()

    # Known results.
    if epsilon == 0.1:
        checks.near("The reward per step in the second half, at ε = 0.1", late, 2.634, 0.015)


queue.correction("""
    The book's 2.31 is the last value of R̄ in one run, which is noisy. The optimal gain is
    2.747642.
""")
