"""Lecture 7: policies that are learned directly, and may be random."""

import numpy as np

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "Rock, paper, scissors",
    r"\pi_* = \mathrm{arg\,max}_\pi\; \min_b\; \sum_a \pi(a)\, R(a, b)",
    source="Silver, lecture 7",
    rounds=2_000,
)
def rock_paper_scissors(show: Show, rounds: int = 10_000) -> None:
    """Any fixed move loses to a rival who knows it, so the best policy is random. Here rock wins
    double against scissors, which makes the right mix uneven. Two greedy learners each play their
    best reply to the other's past. Neither ever settles, but the shares of their moves do.
    """
    payoff = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
    players = [sl.Learner(sl.EpsilonGreedy(epsilon=0), 1, 3, seed=seed) for seed in (0, 1)]
    played = []
    for _ in range(rounds):
        played.append([player.decide().action for player in players])
        for player, rival in zip(players, played[-1][::-1], strict=True):
            for move in range(3):
                player.record(None, move, payoff[move, rival])
    shares = np.eye(3)[np.array(played)[:, 0]].cumsum(axis=0) / np.arange(1, rounds + 1)[:, None]

    show.near("Shares of rock, paper, scissors", shares[-1], [0.25, 0.5, 0.25], 2 / rounds**0.5)
    at = np.unique(np.geomspace(1, rounds, 500).astype(int))
    moves = dict(zip(["rock", "paper", "scissors"], shares[at - 1].T, strict=True))
    names = "Fictitious play", "Rounds", "Share of the moves so far"
    show.figure(draw.lines(names, at, moves, {"1/2": 0.5, "1/4": 0.25}, xscale="log"))


@example(
    "The aliased gridworld",
    r"\theta \leftarrow \theta + \alpha\, \gamma^t\, [G_t - "
    r"V(S_t)]\, \nabla_\theta \log \pi_\theta(A_t \mid S_t)",
    source="Silver, lecture 7",
)
def aliased_gridworld(show: Show, steps: int = 500_000) -> None:
    """Five cells lie in a row, with money under the middle one and a skull under each end. The
    agent sees only the walls beside it, so cells 1 and 3 look the same. Going the same way in both
    traps it on one side. REINFORCE learns to toss a coin there.
    """
    world = sl.problems.aliased_gridworld()
    policy = sl.train(sl.Reinforce(), world, steps=steps, seed=0).policy
    mixed, greedy = sl.evaluate(policy, world), sl.evaluate(policy.greedy(), world)

    show.near("The learned policy's value", mixed.value, 0.774790, 0.005)
    show.near("The same policy made greedy", greedy.value, 0.542)
    values = {"learned policy": mixed.values[:5], "made greedy": greedy.values[:5]}
    show.figure(draw.bars(("Randomness pays", "Cell", "Value"), list("01234"), values))
    chances = np.transpose([policy.probabilities(cell) for cell in range(5)])
    groups = dict(zip(world.actions, chances, strict=True))
    show.figure(draw.bars(("The learned policy", "Cell", "Probability"), list("01234"), groups))


@example(
    "The short corridor",
    r"\nabla_\theta J = \mathbb{E}_\pi[\nabla_\theta \log \pi_\theta(A \mid S)\; \delta]",
    source="Sutton and Barto, example 13.1",
    runs=20,
)
def short_corridor(show: Show, runs: int = 100) -> None:
    """Three cells look alike, and in the second the two moves are swapped. A policy is just its
    chance of going right, and both greedy ones never get out. The learners start at 5%, and climb
    the gradient. A critic's TD error, or a baseline, says whether an action did better than usual.
    """
    corridor, start = sl.problems.short_corridor(), [[np.log(19), 0]]
    chances = np.linspace(0.05, 0.95, 181)
    values = np.array([sl.evaluate([[1 - p, p]] * 3, corridor).value for p in chances])
    agents = {
        "REINFORCE": sl.Reinforce(initial_preference=start),
        "actor-critic": sl.ActorCritic(initial_preference=start),
        "natural actor-critic": sl.NaturalActorCritic(initial_preference=start),
    }
    table = sl.compare(
        agents,
        corridor,
        steps=20_000,
        points=40,
        seeds=runs,
        metric=lambda learner: sl.evaluate(learner.policy, corridor).value,
    )

    show.near("The best chance, 2 − √2", chances[values.argmax()], 0.585786, 0.005)
    show.near("Values at 5% and 95%", values[[0, -1]], [-82.1053, -44.2105], 1e-4)
    show.near("What the three learn", table.to_frame()["final"], [-11.656854] * 3, 0.3)
    show.correction("The book cuts the best value, −11.657, short to −11.6.")
    best = {"best": values.max()}
    names = "Every policy of the corridor", "Chance of going right", "Value"
    show.figure(draw.lines(names, chances, {"exact value": values}, best))
    names = "Climbing the gradient", "Steps", "The policy's exact value"
    show.figure(draw.curves(names, table.curves, "steps", known=best))
