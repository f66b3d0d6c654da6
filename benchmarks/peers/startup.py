"""A whole process that solves a model of two states with QuantEcon."""

import subprocess
import sys

from benchmarks.timing import best_of

SCRIPT = """
import quantecon
R, Q = [[5, 10], [-1, -1e9]], [[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]]
quantecon.markov.DiscreteDP(R, Q, 0.95).solve()
"""


def two_states():
    def run():
        subprocess.run([sys.executable, "-c", SCRIPT], check=True, capture_output=True)

    return {"seconds": best_of(run, least=5, seconds=0)[0]}
