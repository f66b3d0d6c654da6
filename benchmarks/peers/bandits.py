"""The 10-armed testbed by other libraries: epsilon-greedy at 0.1, or UCB with c = 2."""

import math

import numpy as np

from benchmarks.timing import best_of

ARMS, PULLS, EPSILON, C = 10, 1_000, 0.1, 2.0


def numpy_runs(rule, runs):
    """All the runs advance together, in flat arrays, which index fastest."""
    rng = np.random.default_rng(0)
    means, first = rng.standard_normal(runs * ARMS), np.arange(runs) * ARMS

    def run():
        q, counts, widths = np.zeros((3, runs * ARMS))
        rewards = np.empty((PULLS, runs))
        for t in range(PULLS):
            if rule == "epsilon":
                arm = q.reshape(runs, ARMS).argmax(axis=1)
                exploring = np.flatnonzero(rng.random(runs) < EPSILON)
                arm[exploring] = rng.integers(ARMS, size=len(exploring))
            elif t < ARMS:
                arm = t
            else:
                arm = (q + C * math.sqrt(math.log(t)) * widths).reshape(runs, ARMS).argmax(axis=1)
            i = first + arm
            rewards[t] = reward = means[i] + rng.standard_normal(runs)
            counts[i] = count = counts[i] + 1
            q[i] += (reward - q[i]) / count
            if rule == "ucb":
                widths[i] = 1 / np.sqrt(count)
        return rewards

    seconds, rewards = best_of(run)
    return {"seconds": seconds / rewards.size, "return": rewards[-100:].mean()}


def mabwiser(rule, pulls):
    from mabwiser.mab import MAB, LearningPolicy

    # Its UCB has 2 ln t under the root.
    policies = {
        "epsilon": LearningPolicy.EpsilonGreedy(EPSILON),
        "ucb": LearningPolicy.UCB1(C / math.sqrt(2)),
    }
    rng, arms = np.random.default_rng(0), list(range(ARMS))
    means, noise, agent = rng.normal(size=ARMS), rng.normal(size=pulls), MAB(arms, policies[rule])
    agent.fit(arms, means)

    def run():
        for luck in noise:
            arm = agent.predict()
            agent.partial_fit([arm], [means[arm] + luck])

    return {"seconds": best_of(run)[0] / pulls}
