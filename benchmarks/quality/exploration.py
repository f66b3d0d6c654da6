"""Exploration under skewed rewards: python run.py benchmark exploration [PART...]

`tuning` has the problems on which the rules of MCTS, UCB, Thompson sampling and posterior sampling
were chosen, and `confirming` those on which they were not. Each takes about a minute.
"""

import numpy as np

import sterling as sl
from benchmarks.timing import parts_to_run

SEEDS = 100
SEEDS_OF_MDPS = 5
PULLS = 10_000


def sure(amount):
    return {amount: 1}


def gamble(prize, chance, otherwise=0):
    return {prize: chance, otherwise: 1 - chance}


def noisy(arm, noise):
    """The arm, with each of its amounts spread over three."""
    shifts = (-noise, 0, noise)
    return {amount + shift: chance / 3 for amount, chance in arm.items() for shift in shifts}


def lottery(arms, depth=0):
    """The last of `arms` is the best. Each is a dict of the amounts' probabilities.

    They are reached by taking the last action `depth` times. Any other action pays as arm 0 does.
    """
    last = len(arms) - 1

    def outcomes(level, action):
        if level < depth and action == last:
            return [(1, level + 1, 0, False)]
        arm = arms[action] if level == depth else arms[0]
        return [(chance, level, amount, True) for amount, chance in arm.items()]

    return sl.MDP.from_function(outcomes, range(len(arms)), start=0, discount=1)


def deep_sea(size, prize, offset=0):
    """Only going right at every step finds the prize (Osband, Van Roy, Russo and Wen 2019)."""
    right = np.random.default_rng(size).integers(2, size=(size, size))
    last = size - 1

    def outcomes(cell, action):
        row, column = cell
        if action == right[cell]:
            reward = prize * ((column == last) - 0.01 / size)
            column = min(column + 1, last)
        else:
            reward = 0
            column = max(column - 1, 0)
        return [(1, (min(row + 1, last), column), reward + offset, row == last)]

    return sl.MDP.from_function(outcomes, [0, 1], start=(0, 0), discount=0.99)


def searches(model):
    """The number of seeds on which the default search takes the last action."""
    best = len(model.actions) - 1
    return sum(sl.search(sl.MCTS(), model, 0, seed=seed).action == best for seed in range(SEEDS))


def lotteries(named_arms):
    print(f"Seeds of {SEEDS} that prefer the best arm: MCTS, UCB, Thompson sampling")
    for name, arms in named_arms.items():
        model = lottery(arms)
        counts = [searches(model)]
        for agent in (sl.UCB(), sl.ThompsonSampling()):
            learners = (sl.train(agent, model, PULLS, seed=seed) for seed in range(SEEDS))
            counts.append(sum(learner.policy(0) == len(arms) - 1 for learner in learners))
        print(f"  {name}: {counts}", flush=True)


def trees(named_models):
    print(f"Seeds of {SEEDS} on which MCTS heads for the gamble")
    for name, model in named_models.items():
        print(f"  {name}: {searches(model)}", flush=True)


def regrets(named_bandits):
    print(f"Mean regret after {PULLS:,} pulls: UCB, Thompson sampling")
    for name, bandit in named_bandits.items():
        means = [
            np.mean([sl.train(agent, bandit, PULLS, seed=s).regret[-1] for s in range(SEEDS)])
            for agent in (sl.UCB(), sl.ThompsonSampling())
        ]
        print(f"  {name}: {np.round(means, 1)}", flush=True)


def sampled(model, steps, **options):
    agent = sl.PosteriorSampling()
    return [sl.train(agent, model, steps, seed=seed, **options) for seed in range(SEEDS_OF_MDPS)]


def deep_seas(*cases):
    print("Posterior sampling: the worst seed's share of the prize in episodes 9,001 to 10,000")
    for size, prize, offset in cases:
        learners = sampled(deep_sea(size, prize, offset), 10_000 * size)
        worst = min(learner.returns[-1_000:].mean() for learner in learners) - size * offset
        print(f"  DeepSea {size}, prize {prize}, offset {offset}: {worst / prize:.3f}", flush=True)


def rivers(version, *offsets):
    print("Posterior sampling: the share of the optimal gain in 20,000 steps")
    river = sl.problems.river_swim(version=version)
    gain = sl.solve(river, criterion="average").start_value
    table = river.to_frame()
    for offset in offsets:
        model = sl.MDP.from_table(table.assign(reward=table["reward"] + offset), 0.95, start=0)
        learners = sampled(model, 20_000, max_episode_steps=2_000)
        reward = np.mean([learner.returns.mean() for learner in learners]) / 2_000 - offset
        print(f"  RiverSwim ({version}), offset {offset}: {reward / gain:.3f}", flush=True)


def tuning():
    lotteries(
        {
            "1, or 10 at 30%": [sure(1), gamble(10, 0.3)],
            "5 at 50%, or 100 at 10%": [gamble(5, 0.5), gamble(100, 0.1)],
            "1, or 50 at 3%": [sure(1), gamble(50, 0.03)],
            "-1, or -10 at 5%": [sure(-1), gamble(-10, 0.05)],
            "1, or 20 at 10%, with noise": [noisy(sure(1), 0.3), noisy(gamble(20, 0.1), 0.3)],
        }
    )
    trees({f"1, or 10 at 30%, {n} deep": lottery([sure(1), gamble(10, 0.3)], n) for n in (1, 2)})
    regrets(
        {
            "Bernoulli 0.7, 0.5, 0.3": sl.Bandit.bernoulli([0.7, 0.5, 0.3]),
            "Gaussian 1, 0.5, 0": sl.Bandit.gaussian([1, 0.5, 0]),
            "Gaussian 5, 2, 0": sl.Bandit.gaussian([5, 2, 0]),
            "the testbed": "testbed",
        }
    )
    deep_seas((10, 1, 0), (8, 1, -5), (8, 1, 5))
    rivers("osband", 0, 100)


def confirming():
    lotteries(
        {
            "0.002, or 0.1 at 6%": [sure(0.002), gamble(0.1, 0.06)],
            "-997, or -800 at 4% over -1,000": [sure(-997), gamble(-800, 0.04, -1_000)],
            "1, or 500 at 1%": [sure(1), gamble(500, 0.01)],
            "3 with -400 at 2%, or 1": [gamble(-400, 0.02, 3), sure(1)],
            "-30, or -1,000 at 1%": [sure(-30), gamble(-1_000, 0.01)],
            "5 arms, 60 at 8%": [
                sure(2),
                gamble(3, 0.5),
                sure(1),
                gamble(8, 0.2),
                gamble(60, 0.08),
            ],
            "12 arms, 30 at 12%": [*(sure(n / 8) for n in range(11)), gamble(30, 0.12)],
            "2, or 80 at 7%, with noise": [noisy(sure(2), 1), noisy(gamble(80, 0.07), 0.5)],
        }
    )
    trees(
        {
            "1, or 25 at 15%, 3 deep": lottery([sure(1), gamble(25, 0.15)], 3),
            "1, or 8 at 40%, 6 deep": lottery([sure(1), gamble(8, 0.4)], 6),
            "4 actions, 20 at 20%, 2 deep": lottery([*[sure(1)] * 3, gamble(20, 0.2)], 2),
        }
    )
    regrets(
        {
            "Bernoulli 0.9, 0.1, 0.01": sl.Bandit.bernoulli([0.9, 0.1, 0.01]),
            "Bernoulli 0.05, 0.03, 0.02": sl.Bandit.bernoulli([0.05, 0.03, 0.02]),
            "Gaussian 0 to 1, 6 arms": sl.Bandit.gaussian(np.linspace(0, 1, 6)),
            "the same times 100": sl.Bandit.gaussian(np.linspace(0, 100, 6), std=100),
            "the same over 100": sl.Bandit.gaussian(np.linspace(0, 0.01, 6), std=0.01),
        }
    )
    deep_seas((6, 0.001, 0), (14, 1_000, 0), (20, 1, 0), (12, 3, -1_000), (9, 0.1, 40))
    rivers("strehl", 0, -1e6)


def main(words):
    for part in parts_to_run(words, __doc__, [tuning, confirming], default=[tuning, confirming]):
        part()
