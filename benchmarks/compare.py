"""Time each workload for Sterling and for its fastest peer, one after the other.

Run it with `python run.py benchmark [WORKLOAD...]`, which installs both sides.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import best_of

HERE = Path(__file__).parent
ENVIRONMENT = {
    k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}

# The peers' fastest methods, as regular expressions. --every-method searches them all again.
WINNERS = {
    "garnet": "quantecon/mpi-k5",
    "grid": "storm/topological",
    "inventory": "quantecon/pi",
    "tandem": "quantecon/mpi-k100",
    "small": "storm/topological",
    "dense": "quantecon-dense/mpi-k5",
}
OTHER_WINNERS = {
    "forest": "storm/vi|quantecon/pi",
    "stopping": "storm/(vi|topological)",
    "queue": "quantecon/pi",
    "routes": "quantecon/mpi-k5",
}

TWO_STATES = """
import quantecon
R, Q = [[5, 10], [-1, -1e9]], [[[0.5, 0.5], [0, 1]], [[0, 1], [0.5, 0.5]]]
quantecon.markov.DiscreteDP(R, Q, 0.95).solve()
"""


class Bench:
    def __init__(self, peers, folder, every_method):
        self.peers, self.folder, self.every_method = peers, Path(folder), every_method

    def call(self, module, function, *arguments):
        python = self.peers if module.startswith("peer") else sys.executable
        command = [python, HERE / "timing.py", module, function, json.dumps(arguments)]
        output = subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE).stdout
        return json.loads(output.splitlines()[-1])

    def tabular(self):
        ours = self.call("ours", "learn", 10**7, False)
        row("tabular", "JAX scan", self.call("peer_learners", "jax_scan", 10**7), ours, 2)

    def env(self):
        ours = self.call("ours", "learn", 500_000, True)
        row(
            "Python env", "NumPy loop", self.call("peer_learners", "numpy_loop", 500_000), ours, 0.9
        )
        row("Python env", "MushroomRL", self.call("peer_learners", "mushroom", 500_000), ours, 2)

    def linear(self):
        peer = self.call("peer_linear", "numpy_runs", 200_000, 5)
        row("linear", "NumPy", peer, self.call("ours", "linear", 200_000, 5), 30)

    def seeds(self):
        peer = self.call("peer_learners", "jax_scan", 500_000, 100)
        row("seeds", "JAX vmap", peer, self.call("ours", "seeds", 500_000, 100), 4)

    def dqn(self):
        peer = self.call("peer_deep", "learn", "dqn", 100_000, 5, 1_000)
        for buffer in (1_000, 100_000, 1_000_000):
            ours = self.call("ours", "deep", "dqn", 100_000, 5, buffer)
            row(f"DQN, buffer of {buffer:,}", "rejax, buffer of 1,000", peer, ours, 2)

    def ppo(self):
        peer = self.call("peer_deep", "learn", "ppo", 100_000, 5)
        row("PPO", "rejax", peer, self.call("ours", "deep", "ppo", 100_000, 5), 2)

    def a3c(self):
        one, two = (self.call("ours", "asynchronous", 10**6, threads) for threads in (1, 2))
        row("A3C, two threads", "one thread", one, two, 1.6)

    def search(self):
        for name, searches, target in [("tic_tac_toe", 100, 2), ("connect_four", 20, 4)]:
            peer = self.call("peer_search", "search", name, searches)
            row(
                f"search: {name}",
                "OpenSpiel",
                peer,
                self.call("ours", "search", name, searches),
                target,
            )

    def bandit(self):
        for rule in ("epsilon", "ucb"):
            peer = self.call("peer_bandits", "numpy_runs", rule, 2_000)
            row(
                f"bandit: {rule}, one run",
                "NumPy",
                peer,
                self.call("ours", "long_bandit", rule, 10**7),
                2,
            )
            ours = self.call("ours", "many_bandits", rule, 2_000)
            row(f"bandit: {rule}, 2,000 runs", "NumPy", peer, ours, 1)
            peer = self.call("peer_bandits", "mabwiser", rule, 5_000)
            row(
                f"bandit: {rule}, live",
                "MABWiser",
                peer,
                self.call("ours", "live_bandit", rule, 5_000),
                2,
            )

    def log(self):
        self.call("ours", "write_log", path := str(self.folder / "log.csv"), 10**7)
        peer, ours = self.call("peer_readers", "read", path), self.call("ours", "estimate", path)
        row("log: read and estimate", "pandas.read_csv", peer, ours, 1 / 5)

    def startup(self):
        def process(*command, cache="warm", least=5):
            environment = ENVIRONMENT | {"STERLING_CACHE_DIR": str(self.folder / cache)}
            options = {"env": environment, "check": True, "capture_output": True}
            return {"seconds": best_of(lambda: subprocess.run(command, **options), least, 0)[0]}

        peer, sterling = (
            process(self.peers, "-c", TWO_STATES),
            Path(sys.executable).with_name("sterling"),
        )
        for words in ("solve Taxi-v4", "train q-learning Taxi-v4 --steps 1e6"):
            name = words.split()[0]
            first = process(sterling, *words.split(), cache=name, least=1)
            row(f"start-up: {name}, first run", "QuantEcon script", peer, first, 1 / 10)
            row(
                f"start-up: {name}",
                "QuantEcon script",
                peer,
                process(sterling, *words.split(), cache=name),
                1,
            )
        row("start-up: --help", "QuantEcon script", peer, process(sterling, "--help"), 1 / 0.3)

    def _solve(self, name, methods, target):
        truth = str(self.folder / "truth.npy")
        ours = self.call("ours", "solve", name, truth)
        peer = self.call(
            "peer_solvers", "fastest", name, truth, ".*" if self.every_method else methods
        )
        note = f"extra memory {ours['memory']:.2f} of the model's" * (name == "scale")
        return row(f"solve: {name}", peer["peer"], peer, ours, target, note)

    def solve(self):
        for ending in ("", "-shuffled"):
            ratios = [
                self._solve(name + ending, methods, 1 if name == "small" else 2)
                for name, methods in WINNERS.items()
            ]
            mean, target = statistics.geometric_mean(ratios), "" if ending else "4"
            print(f"| solve{ending}: geometric mean | | | | {mean:.2f} | {target} | |")

    def families(self):
        for name, methods in OTHER_WINNERS.items():
            for ending in ("", "-shuffled"):
                self._solve(name + ending, methods, 2)

    def scale(self):
        self._solve("scale", "quantecon/mpi(-k5)?", 2)

    def reading(self):
        path = str(self.folder / "model.csv")
        for kind, labels in [("integer", False), ("text", True)]:
            self.call("models", "write_table", path, labels)
            peer, ours = self.call("peer_readers", "read", path), self.call("ours", "read", path)
            row(f"reading: CSV, {kind} states", "pandas.read_csv", peer, ours, 1)
        peer, ours = self.call("peer_readers", "call"), self.call("ours", "explore")
        row("reading: from_function", "calling the function", peer, ours, 0.5)


def row(workload, name, peer, ours, target, note=""):
    ratio = peer["seconds"] / ours["seconds"]
    if "return" in ours:
        note = f"per step; returns {peer['return']:.2f} and {ours['return']:.2f}"
    verdict = "; ".join(filter(None, ["met" if ratio >= target else "SHORT", note]))
    times = " | ".join(duration(side["seconds"]) for side in (peer, ours))
    print(f"| {workload} | {name} | {times} | {ratio:.2f} | {target:.2g} | {verdict} |", flush=True)
    return ratio


def duration(seconds):
    unit, size = next(
        u for u in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= u[1]
    )
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def main():
    workloads = [
        "tabular",
        "env",
        "linear",
        "seeds",
        "dqn",
        "ppo",
        "a3c",
        "search",
        "bandit",
        "log",
        "startup",
        "solve",
        "families",
        "scale",
        "reading",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(workloads)}")
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("--every-method", action="store_true", help="try all the peers' methods")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(workloads):
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    print("| workload | peer | peer's time | Sterling's | ratio | target | |")
    print("|---|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.peers, folder, arguments.every_method)
        for workload in arguments.workloads or workloads:
            getattr(bench, workload)()


if __name__ == "__main__":
    main()
