"""Lecture 6: values as functions of features."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "Ten weights for a thousand states",
    r"w \leftarrow w + \alpha\, [\mathrm{target} - \hat v(S, w)]\, \nabla_w \hat v(S, w)",
    source="Sutton and Barto, examples 9.1 and 9.2",
)
def aggregation(show: Show, episodes: int = 100_000) -> None:
    """A walk over 1,000 states jumps up to 100 at a time, and pays −1 at the left end and 1 at the
    right. Each hundred states share a weight. Monte Carlo finds the best such staircase. TD
    bootstraps from the staircase itself, and settles on a flatter one.
    """
    groups = sl.Linear(sl.Aggregate(10))
    agents = {
        "Monte Carlo": sl.MonteCarlo(first_visit=False, function=groups),
        "TD(0)": sl.TD(function=groups),
    }
    learners = {
        name: sl.train(agent, "random-walk-1000", episodes=episodes, seed=0)
        for name, agent in agents.items()
    }
    truth = sl.evaluate("random", sl.problems.random_walk_1000()).values

    show.near(
        "True values at 1, 100 and 250", truth[[0, 99, 249]], [-0.92196, -0.754177, -0.472702]
    )
    mean, fixed = (learner.weights[::3] for learner in learners.values())
    show.near("Monte Carlo, groups 1, 4, 7, 10", mean, [-0.8301, -0.2791, 0.2791, 0.8301], 0.03)
    show.near("TD(0)", fixed, [-0.6932, -0.1458, 0.2497, 0.7305], 0.03)
    values = {name: learner.values for name, learner in learners.items()}
    names = "State aggregation", "State", "Value"
    show.figure(draw.lines(names, range(1, 1_001), values, {"true": truth}))


@example(
    "The mountain car",
    r"w \leftarrow w + \alpha\, [R + \gamma \hat q(S', A', w) - \hat q(S, A, w)]\; x(S, A)",
    source="Sutton and Barto, example 10.1",
    runs=10,
)
def mountain_car(show: Show, runs: int = 100) -> None:
    """The car is too weak to climb the hill, so it must first back up the other side. Its position
    and speed are continuous, and eight shifted grids of tiles turn them into features. Every step
    costs 1 and the values start at 0, so untried states look best, and no other exploring is
    needed.
    """
    agent = sl.Sarsa(step_size=0.5 / 8, epsilon=0, function=sl.Linear(sl.Tiles(8, 8)))
    task: dict = {"problem": "MountainCar-v0", "discount": 1, "max_episode_steps": 10**5}
    curves = sl.compare(agent, episodes=500, seeds=runs, metric="length", **task).curves
    learners = [sl.train(agent, episodes=n, seed=0, **task) for n in (1, 10, 100, 1_000, 9_000)]

    late = curves["mean"][curves["episodes"] > 400].mean()
    show.simulated("Steps an episode, from 401 to 500", late, 118, 3.4, runs)
    names = "SARSA with tiles", "Episodes", "Steps an episode"
    show.figure(draw.curves(names, curves.assign(agent=""), "episodes", ylim=(0, 800)))
    cars = [(x, u) for x in np.linspace(-1.2, 0.5, 36) for u in np.linspace(-0.07, 0.07, 36)]
    frames = []
    for learner in learners:
        names = f"Steps to go, as of episode {learner.episodes:,}", "Position", "Speed"
        costs = {car: -learner.value(car) for car in cars}
        frames.append((learner.episodes, draw.heat(names, "Estimate", costs, (0, 125))))
    show.slider("Episode", frames)


@example(
    "Baird's counterexample",
    r"\mathrm{TD:}\quad w \leftarrow w + \alpha \rho\, \delta\, x",
    r"\mathrm{TDC:}\quad w \leftarrow w + \alpha \rho\, [\delta\, x - \gamma\, (h \cdot x)\, x']",
    source="Baird 1995; Sutton and Barto, sections 11.2 and 11.7",
    runs=100,
)
def baird(show: Show, runs: int = 200) -> None:
    """Every reward is 0, and the features can represent that exactly. Yet TD's weights grow without
    limit, at any step size. It takes three things together: bootstrapping, features, and learning
    off-policy. Gradient TD follows a true gradient, and stays bounded, though its error lingers.
    """
    shared: dict = {
        "function": sl.Linear(sl.problems.baird_features()),
        "initial_value": [1, 1, 1, 1, 1, 1, 10, 1],
        "policy": ["solid"] * 7,
        "behavior": [[6 / 7, 1 / 7]] * 7,
    }
    agents = {
        "TD(0)": sl.TD(step_size=0.01, **shared),
        "TDC": sl.GradientTD(step_size=0.005, second_step_size=0.05, **shared),
    }
    table = sl.compare(agents, "baird", steps=1_000, seeds=runs, metric="value_error")

    show.figure(
        draw.curves(
            ("Off-policy TD diverges", "Steps", "RMS error"), table.curves, "steps", yscale="log"
        )
    )
    td, tdc = table.to_frame()["final"]
    show.near("TD's error after 1,000 steps, as by expected updates", td, 581.3551, 600 / runs**0.5)
    show.near("TDC's, which began at 5.318432", tdc, 1.935, 0.4)
    values = sl.train(agents["TDC"], "baird", steps=20_000, seed=0).values
    residual = np.sqrt(np.mean((0.99 * values[6] - values) ** 2))
    show.near("TDC's projected Bellman error, down from 8.2214", residual, 0, 0.02)


@example(
    "Least squares on Boyan's chain",
    r"w = \left(\sum_t x_t\, (x_t - \gamma x_{t+1})^\top\right)^{-1} \sum_t x_t R_{t+1}",
    source="Boyan 2002",
    runs=10,
)
def boyan(show: Show, runs: int = 100) -> None:
    """Thirteen states count down to 0, and four features can represent their values exactly. TD
    creeps toward the weights at which its updates cancel. LSTD solves for those weights, so it has
    no step size, and gets the most from each episode.
    """
    features = sl.Linear(sl.problems.boyan_features())
    agents: dict[str, sl.Agent] = {"LSTD": sl.LSTD(function=features)}
    agents |= {f"TD, α = {rate}": sl.TD(step_size=rate, function=features) for rate in (0.03, 0.1)}
    table = sl.compare(agents, "boyan", episodes=300, seeds=runs, metric="value_error")
    weights = sl.train(agents["LSTD"], "boyan", episodes=100_000, seed=0).weights

    show.near("LSTD's weights after 100,000 episodes", weights, [-24, -16, -8, 0], 0.1)
    lead = table.difference("TD, α = 0.03", "LSTD", final=True)
    show.between("Its lead over the better TD at episode 300, at least", lead.low, 0, np.inf)
    names = "Solving beats stepping", "Episodes", "RMS error"
    show.figure(draw.curves(names, table.curves, "episodes", yscale="log"))


@example(
    "Least-squares policy iteration",
    r"w \leftarrow \mathrm{LSTDQ}(\mathrm{data}, \pi), \qquad "
    r"\pi(s) \leftarrow \mathrm{arg\,max}_a\; x(s, a) \cdot w",
    source="Lagoudakis and Parr 2003",
)
def chain_walk(show: Show, steps: int = 10_000) -> None:
    """States 10 and 41 of a chain of 50 pay 1, and a move goes astray one time in ten. LSPI sees
    only a log of random moves, and has ten Gaussian bumps and a constant for each action. It
    evaluates and improves its policy on that same log until the policy stops changing. The bumps
    are too wide for the values' peaks, but they rank the actions well.
    """
    chain = sl.problems.chain_walk()
    log = sl.collect("random", chain, steps=steps, seed=0, max_episode_steps=20)
    bumps = np.exp(-((np.arange(1, 51)[:, None] - np.linspace(1, 50, 10)) ** 2) / 32)
    agent = sl.LSPI(function=sl.Linear(np.column_stack([bumps, np.ones(50)])))
    learner, best = sl.train(agent, log, discount=0.8), sl.solve(chain)
    earned = sl.evaluate(learner.policy, chain)

    show.near(
        "Optimal values at 1, 10 and 25", best.values[[0, 9, 24]], [0.243151, 2.588377, 0.049533]
    )
    show.between("LSPI's share of the optimal value", earned.value / best.start_value, 0.9, 1)
    values = {"LSPI's estimate": learner.values, "what it earns": earned.values}
    names = "The chain walk", "State", "Value"
    show.figure(draw.lines(names, range(1, 51), values, {"optimal": best.values}))


@example(
    "Learning without a discount",
    r"\delta = R - \bar R + Q(S', A') - Q(S, A), \qquad \bar R \leftarrow \bar R + \beta\, \delta",
    source="Sutton and Barto, example 10.2",
)
def differential_sarsa(show: Show, steps: int = 2_000_000) -> None:
    """This is the queue of lecture 2, now with no model. Differential SARSA measures each reward
    against its running estimate of the average. That estimate is noisy, so the reward that was
    really earned is the figure to judge by. Exploring keeps it below the optimal gain.
    """
    agent = sl.DifferentialSarsa(step_size=0.01, gain_step_size=0.01, epsilon=0.1)
    learner = sl.train(agent, "access-control", steps=steps, seed=0, max_episode_steps=20_000)
    earned = learner.returns / 20_000

    show.near(
        "Reward a step, over the second half", earned[len(earned) // 2 :].mean(), 2.634, 0.015
    )
    show.correction("The book's 2.31 is one run's last estimate. The optimal gain is 2.747642.")
    best = sl.solve("access-control", criterion="average").start_value
    names = "Differential SARSA", "Steps", "Reward a step"
    show.figure(
        draw.lines(names, np.cumsum(learner.lengths), {"earned": earned}, {"optimal": best})
    )
