"""Hidden and continuous states: python run.py benchmark planning [FOLDER]

FOLDER holds Hallway.pomdp and TagAvoid.pomdp, from the examples of SARSOP.
"""

import argparse
from pathlib import Path

import gymnasium

import sterling as sl
from benchmarks.timing import stopwatch

SARSOP = {"Hallway": (0.971196, 1.21933), "TagAvoid": (-6.31902, -1.48801)}
"""Its bounds after 7 s, on another machine."""


def hidden_states(folder):
    for name, (low, high) in SARSOP.items():
        model = sl.read_model(folder / f"{name}.pomdp")
        sl.solve(model, time_limit=0.1)
        solution = sl.solve(model, time_limit=3.5)
        seconds, lower, upper = solution.history.T
        as_narrow = seconds[upper - lower <= high - low].min(initial=float("inf"))
        earned = sl.evaluate(solution, model, 2_000, seed=0)
        print(
            f"{name}: {solution.low:.3f} to {solution.high:.3f}, as narrow as SARSOP after "
            f"{as_narrow:.2f} s; the policy earns {earned.low:.3f} to {earned.high:.3f}"
        )


def continuous_states():
    for method in (sl.fitted_value_iteration, sl.discretize):
        method("MountainCar-v0", seed=1)
        with stopwatch() as run:
            result = method("MountainCar-v0", seed=0)
        earned = sl.evaluate(result.policy, gymnasium.make("MountainCar-v0"), 100, seed=0)
        print(f"{method.__name__}: {run.seconds:.2f} s; the policy earns {earned.value:.1f}")


def main(words):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args(words).folder
    if folder is not None:
        hidden_states(folder)
    continuous_states()
