"""Coverage, width and false claims on logs that break one assumption at a time.

python run.py benchmark assumptions [--repeats 200] [WORD...]

Only the families whose names hold one of the words are run.
"""

import argparse
import functools
import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each process has a core.

import numpy as np
import pandas as pd

import sterling as sl
from benchmarks.quality.worlds import FAMILIES

LONGEST = 70
"""A discount of 0.9 leaves under a thousandth after so many steps."""


def draw(probabilities, rng):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def simulated(family, policy, episodes, rng):
    """A frame of the steps. `policy(states, step)` gives a row of probabilities for each state."""
    steps = []

    def act(state, step):
        probabilities = policy(state, step)
        action = draw(probabilities, rng)
        taken = probabilities[np.arange(episodes), action]
        steps.append({"state": state, "action": action, "probability": taken})
        return action

    for step, reward in enumerate(family.world(episodes, rng, act)):
        steps[-1] |= {"reward": reward, "episode": np.arange(episodes)}
        steps[-1]["step"] = np.full(episodes, step)
    return {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}


def thompson(family, rng):
    """The steps of Thompson sampling, which leaves each arm a probability of at least 1%."""
    totals, counts, batches = np.zeros(3), np.ones(3), []
    for _ in range(family.episodes // 20):
        draws = rng.normal(totals / counts, counts**-0.5, (300, 3))
        chances = 0.01 + 0.97 * np.bincount(draws.argmax(axis=1), minlength=3) / 300
        batch = simulated(family, lambda state, _, b=chances: np.tile(b, (20, 1)), 20, rng)
        np.add.at(totals, batch["action"], batch["reward"])
        np.add.at(counts, batch["action"], 1)
        batches.append(pd.DataFrame(batch).drop(columns=["episode", "step"]))
    return dict(pd.concat(batches, ignore_index=True))


def value_of(family, policy, episodes):
    """By simulation, with the same random numbers for every policy."""
    world, acting = np.random.default_rng(1).spawn(2)
    rewards = family.world(episodes, world, lambda s, step: draw(policy(s, step), acting))
    return sum(family.discount**t * r.mean() for t, r in zip(range(LONGEST), rewards, strict=False))


def tabulated(function):
    """A deterministic function of one state, as a policy over many."""

    def policy(states, step):
        if states.ndim > 1:
            return np.eye(3)[
                np.broadcast_to(np.vectorize(function, signature="(n)->()")(states), len(states))
            ]
        return np.eye(3)[[function(state) for state in range(states.max() + 1)]][states]

    return policy


@functools.cache
def truth(name):
    family = FAMILIES[name]
    episodes = 4_000_000 if family.discount == 1 else 200_000
    if "covariates" in name or "confounding" in name:
        episodes //= 10
    return value_of(family, tabulated(family.target), episodes)


def gain_of(better, family, behavior):
    """The true gain of an improvement. Rules act as the true behavior where they say so."""

    def improved(states, step):
        if states.ndim == 1:
            at = {"step": step} if better.policy.depends_on_step else {}
            table = [better.policy.probabilities(s, **at) for s in range(states.max() + 1)]
            return np.array(table)[states]
        advice = better.policy.advice(pd.DataFrame(states).add_prefix("state_"), step)
        advised = advice[:, None] == np.arange(2)
        return np.where(advised.any(axis=1, keepdims=True), advised, behavior(states, step))

    episodes = 50_000 if family.discount == 1 else 4_000
    return value_of(family, improved, episodes) - value_of(family, behavior, episodes)


def repeat(name, logged, seed):
    family = FAMILIES[name]
    rng = np.random.default_rng([seed, logged])
    behavior = family.behavior
    if behavior is None:
        columns = thompson(family, rng)
        shares = np.bincount(columns["action"]) / family.episodes

        def behavior(states, step):
            return np.tile(shares, (len(states), 1))
    else:
        columns = simulated(family, behavior, family.episodes, rng)
    if not logged:
        del columns["probability"]
    ends = "terminated" if family.discount == 1 else "truncated"
    log = sl.Log(columns, ends=ends if "episode" in columns else None)
    estimate = sl.evaluate(family.target, log, discount=family.discount)
    better = sl.improve(log, family.discount, seed=seed)
    gain = gain_of(better, family, behavior) if better.changed else 0.0
    is_false_claim = better.difference.low > 0 and gain < 0
    return estimate.value, estimate.low, estimate.high, is_false_claim, gain


def main(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args(words)
    names = [n for n in FAMILIES if not arguments.words or any(w in n for w in arguments.words)]
    repeat("stages differ: 2 stages, 300 patients", True, 0)
    print("| family | probabilities | covered | width | ÷ RMS error | false claims | mean gain |")
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for name, logged in itertools.product(names, [True, False]):
            runs = pool.map(functools.partial(repeat, name, logged), range(arguments.repeats))
            exact = truth(name)
            value, low, high, false_claims, gain = np.array(list(runs)).T
            width = np.median(high - low)
            cells = [
                name,
                "logged" if logged else "not",
                f"{np.mean((low <= exact) & (exact <= high)):.1%}",
                f"{width:.2g}",
                f"{width / np.sqrt(np.mean((value - exact) ** 2)):.1f}",
                f"{false_claims.mean():.1%}",
                f"{gain.mean():+.2g}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
