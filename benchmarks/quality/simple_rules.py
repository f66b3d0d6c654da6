"""What a few rules lose, and how long they take: python run.py benchmark simple-rules"""

import argparse

import sterling as sl
from benchmarks.timing import duration, stopwatch

MODELS = {
    "Jack's car rental": (sl.problems.jacks_car_rental, {}, 8, 0.01),
    "perishable, life 3": (lambda: sl.problems.perishable(3), {}, 5, 0.001),
    "perishable, life 4": (lambda: sl.problems.perishable(4), {}, 5, None),
    "lost sales, lead time 4": (
        lambda: sl.problems.lost_sales(4),
        {"criterion": "average"},
        5,
        None,
    ),
}
"""How to build each, what to optimize, the most rules, and any target for the relative loss."""


def main(words):
    argparse.ArgumentParser(description=__doc__).parse_args(words)
    sl.solve("jacks-car-rental").rules(1)
    print("| model | states | rules | loss | target | time |\n|---|--:|--:|--:|--:|--:|")
    for name, (build, options, most, target) in MODELS.items():
        solution = sl.solve(build(), **options)
        with stopwatch() as watch:
            simple = solution.rules(most)
        aim = "" if target is None else f"{target:.1%}"
        print(
            f"| {name} | {len(solution.model.states):,} | {len(simple.rules)} | "
            f"{simple.relative_loss:.4%} | {aim} | {duration(watch.seconds)} |"
        )
