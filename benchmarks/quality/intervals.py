"""How often the default interval from a log covers the exact value, and `improve` does harm.

python run.py benchmark intervals [--repeats 200] [--icu-sepsis FOLDER]

FOLDER holds dynamics.npz of ICU-Sepsis (Choudhary, Gupta and Thomas 2024).
"""

import argparse
import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each process has a core.

import numpy as np

import sterling as sl

STUDIES = {}


def study(model, behavior, limit):
    """By default the behavior is 60% optimal. The near target moves a fifth of the way there."""
    policy, available = sl.solve(model).policy, model.available | model.terminal[:, None]
    best = np.array([policy.probabilities(state) for state in model.states])
    even = available / available.sum(axis=1, keepdims=True)
    behavior = 0.6 * best + 0.4 * even if behavior is None else behavior
    behavior, best = (np.where(model.terminal[:, None], even, x) for x in (behavior, best))
    targets = {"optimal": best, "near": 0.8 * behavior + 0.2 * best}
    exact = {
        name: sl.evaluate(x, model).value for name, x in (targets | {"logged": behavior}).items()
    }
    return model, behavior, limit, targets, exact


def repeat(name, episodes, seed):
    model, behavior, limit, targets, exact = STUDIES[name]
    log, estimates = sl.collect(behavior, model, episodes, seed, max_episode_steps=limit), []
    bare = log.with_actions(log.actions, log.rows.action)
    for own, (target, policy) in itertools.product((log, bare), targets.items()):
        e, truth = sl.evaluate(policy, own, discount=model.discount), exact[target]
        estimates.append(
            [e.low <= truth <= e.high, e.high - e.low, (e.value - truth) ** 2, e.unsupported]
        )
    gains = []
    calls = [(log, model, behavior), (log, model, None), (bare, model, None)]
    for own, available, given in [*calls, (log, None, None), (bare, None, None)]:
        better = sl.improve(own, model.discount, available, behavior=given)
        gains.append(model.sign * (sl.evaluate(better, model).value - exact["logged"]))
    return estimates, gains


def main(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--episodes", type=int, nargs="+", default=[100, 1_000, 10_000])
    parser.add_argument("--icu-sepsis", type=Path)
    arguments = parser.parse_args(words)
    STUDIES["inventory"] = study(sl.problems.inventory(discount=0.9), None, 10)
    room = "S...\n.#.X\n...G"
    STUDIES["gridworld"] = study(
        sl.problems.gridworld(room, endings={"G": 0, "X": -20}, slip=0.2), None, None
    )
    if arguments.icu_sepsis:
        data = np.load(arguments.icu_sepsis / "dynamics.npz")
        model = sl.MDP.from_arrays(data["tx_mat"], data["r_mat"], 1, axes="sas", start=data["d_0"])
        clinicians = data["expert_policy"] + ~data["expert_policy"].any(axis=1, keepdims=True) / 25
        STUDIES["ICU-Sepsis"] = study(model, clinicians, None)
    for name in STUDIES:
        repeat(name, 100, 0)
    harms = []
    print(
        "| model | episodes | "
        + " | ".join(f"{t}, {p}" for p in ("logged", "not") for t in ("optimal", "near"))
        + " | unsupported |"
    )
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for name, episodes in itertools.product(STUDIES, arguments.episodes):
            seeds = range(arguments.repeats)
            results = list(
                pool.map(repeat, itertools.repeat(name), itertools.repeat(episodes), seeds)
            )
            covered, width, squares, unsupported = np.mean([r[0] for r in results], axis=0).T
            cells = [
                f"{c:.1%} ({w / s**0.5:.1f})"
                for c, w, s in zip(covered, width, squares, strict=True)
            ]
            print(
                f"| {name} | {episodes:,} | {' | '.join(cells)} | {unsupported[2]:.1%} |",
                flush=True,
            )
            gains = np.array([r[1] for r in results]).T
            cells = [f"{(g < -1e-8).sum()} ({g.mean():+.2g}, worst {g.min():+.2g})" for g in gains]
            harms.append(f"| {name} | {episodes:,} | {' | '.join(cells)} |")
    told = "behavior given | probabilities logged | neither"
    print(f"\n| model | episodes | {told} | default, logged | default, not |", *harms, sep="\n")
