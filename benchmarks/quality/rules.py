"""The rules of `improve` beside EconML's policy tree, on the same simulated trials.

python run.py benchmark rules [--rows 1000 4000] [--repeats 20]

A cell has the policy's mean true gain over choosing at random, and the median time of a fit.
"""

import argparse
import json
import subprocess

import numpy as np
import pandas as pd

import sterling as sl
from benchmarks.quality.trials import TRIALS, gain, simulate
from benchmarks.timing import duration, stopwatch


def ours(name, rows, repeats):
    trial = TRIALS[name]
    results = []
    for seed in [0, *range(repeats)]:
        X, action, reward = simulate(trial, rows, seed)
        with stopwatch() as watch:
            log = sl.Log({"state": X, "action": action, "reward": reward, "p": 1 / trial.arms})
            policy = sl.improve(log).policy

        def advised(X, policy=policy):
            chosen = policy.advice(pd.DataFrame(X).add_prefix("state_"))[:, None] == range(
                trial.arms
            )
            return np.where(chosen.any(axis=1, keepdims=True), chosen, 1 / trial.arms)

        results.append([gain(trial, advised), watch.seconds])
    return results[1:]


def econml(python, *arguments):
    words = [python, "-m", "benchmarks.timing", "peers.policy_trees", "race", json.dumps(arguments)]
    return json.loads(subprocess.check_output(words))


def main(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 4_000])
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--peers", metavar="PYTHON", required=True)
    arguments = parser.parse_args(words)
    print("| trial | rows | Sterling | EconML | EconML, linear and tuned |")
    for rows in arguments.rows:
        for name in TRIALS:
            given = name, rows, arguments.repeats
            sides = [ours(*given)]
            sides += [econml(arguments.peers, setting, *given) for setting in ("default", "tuned")]
            cells = [
                f"{np.mean(side, axis=0)[0]:.3f}, {duration(np.median(side, axis=0)[1])}"
                for side in sides
            ]
            print(f"| {name} | {rows:,} | {' | '.join(cells)} |", flush=True)
