"""The rows of the table of speed: what Sterling does in each, what its peer does, and the target.

A workload is a generator of rows. It may also yield a `Call`, which prepares the rows after it.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import qvbs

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
    "replacement": "quantecon/pi",
    "queue": "quantecon/pi",
    "routes": "quantecon/mpi-k5",
}


class Options(NamedTuple):
    folder: Path
    """For temporary files."""
    every_method: bool


class Call(NamedTuple):
    """A function of a module under `benchmarks`, which is called in a process of its own."""

    module: str
    function: str
    arguments: tuple


class Row(NamedTuple):
    name: str
    ours: Call
    peer_name: str
    peer: Call
    target: float
    """For the peer's time over Sterling's."""


class GeometricMean(NamedTuple):
    """Of the ratios of the rows since the last such mean, or since the workload began."""

    name: str
    target: float | None


def ours(function, *arguments):
    return Call("speed.ours", function, arguments)


def peer(module, function, *arguments):
    return Call(f"peers.{module}", function, arguments)


def tabular(options):
    jax = peer("learners", "jax_scan", 10**7)
    yield Row("tabular", ours("learn", 10**7, False), "JAX scan", jax, 3.3)


def env(options):
    learn = ours("learn", 500_000, True)
    yield Row("Python env", learn, "NumPy loop", peer("learners", "numpy_loop", 500_000), 0.9)
    yield Row("Python env", learn, "MushroomRL", peer("learners", "mushroom", 500_000), 2)


def linear(options):
    numpy = peer("linear", "numpy_runs", 200_000, 5)
    yield Row("linear", ours("linear", 200_000, 5), "NumPy", numpy, 30)


def seeds(options):
    jax = peer("learners", "jax_scan", 500_000, 100)
    yield Row("seeds", ours("seeds", 500_000, 100), "JAX vmap", jax, 4)


def dqn(options):
    rejax = peer("deep", "learn", "dqn", 100_000, 5, 1_000)
    for buffer in (1_000, 100_000, 1_000_000):
        learn = ours("deep", "dqn", 100_000, 5, buffer)
        yield Row(f"DQN, buffer of {buffer:,}", learn, "rejax, buffer of 1,000", rejax, 4)


def ppo(options):
    rejax = peer("deep", "learn", "ppo", 100_000, 5)
    yield Row("PPO", ours("deep", "ppo", 100_000, 5), "rejax", rejax, 3)


def continuous(options):
    for name in ("SAC", "TD3"):
        for width, target in [(64, 2), (256, 1)]:
            step = Call("speed.continuous", "per_step", (name, width))
            rejax = peer("continuous", "per_step", name, width)
            yield Row(f"{name}, {width}×{width}", step, "rejax", rejax, target)
    solving = Call("speed.continuous", "until_solved", ())
    rejax = peer("continuous", "until_solved", "SAC", 64)
    yield Row("default SAC, until −200", solving, "rejax, 64×64", rejax, 2)


def a3c(options):
    one_thread = ours("asynchronous", 10**6, 1)
    yield Row("A3C, two threads", ours("asynchronous", 10**6, 2), "one thread", one_thread, 1.6)


def search(options):
    for game, searches, target in [("tic_tac_toe", 100, 2), ("connect_four", 20, 4)]:
        spiel = peer("search", "search", game, searches)
        yield Row(f"search: {game}", ours("search", game, searches), "OpenSpiel", spiel, target)


def self_play(options):
    for trains, name in [(False, "self-play"), (True, "self-play, with training")]:
        own = Call("speed.self_play", "per_simulation", (trains,))
        for devices, how in [(1, "one device"), (os.cpu_count(), "a device for each core")]:
            yield Row(name, own, f"mctx, {how}", peer("self_play", "per_simulation", devices), 2)


def bandit(options):
    for rule in ("epsilon", "ucb"):
        name = f"bandit: {rule}"
        numpy = peer("bandits", "numpy_runs", rule, 2_000)
        mabwiser = peer("bandits", "mabwiser", rule, 5_000)
        yield Row(f"{name}, one run", ours("long_bandit", rule, 10**7), "NumPy", numpy, 2)
        yield Row(f"{name}, 2,000 runs", ours("many_bandits", rule, 2_000), "NumPy", numpy, 1)
        yield Row(f"{name}, live", ours("live_bandit", rule, 5_000), "MABWiser", mabwiser, 2)


def log(options):
    path = str(options.folder / "log.csv")
    yield ours("write_log", path, 10**7)
    pandas = peer("readers", "read", path)
    yield Row("log: read and estimate", ours("estimate", path), "pandas.read_csv", pandas, 0.3)


def startup(options):
    name = "QuantEcon script"
    script = peer("startup", "two_states")
    for line in ("solve Taxi-v4", "train q-learning Taxi-v4 --steps 1e6"):
        verb = line.split()[0]
        yield Row(f"start-up: {verb}, first run", ours("command", line, 1), name, script, 1 / 10)
        yield Row(f"start-up: {verb}", ours("command", line, 6), name, script, 1)
    yield Row("start-up: --help", ours("command", "--help", 5), name, script, 1 / 0.3)


def first_use(options):
    """The targets for these are set against an earlier release, by --against."""
    script = peer("startup", "two_states")
    for name in ("solve", "Q-learning", "search", "a POMDP", "DQN", "PPO"):
        cold = Call("speed.first_use", "cold", (name,))
        yield Row(f"first use: {name}", cold, "QuantEcon script", script, 1 / 10)


def own_code(options):
    own = Call("speed.first_use", "warm", ("PPO on your own simulator",))
    built_in = Call("speed.first_use", "warm", ("PPO",))
    yield Row("second use: PPO on your own simulator", own, "on CartPole-v1", built_in, 1 / 1.5)


def short_runs(options):
    """Each run is as `train` gives it, so a loop over `train` is what a user would write."""
    for name in ("QLearning", "Sarsa", "MonteCarloControl", "Dyna"):
        compared = ours("short_runs", name, 2_000, True)
        loop = ours("short_runs", name, 2_000, False)
        yield Row(f"2,000 runs of 1,000 steps: {name}", compared, "a loop of train", loop, 2)


def _solving(options, model, methods, target):
    truth = str(options.folder / "truth.npy")
    fastest = peer("solvers", "fastest", model, truth, ".*" if options.every_method else methods)
    return Row(f"solve: {model}", ours("solve", model, truth), "the fastest", fastest, target)


def solve(options):
    for ending, mean_target in [("", 4), ("-shuffled", None)]:
        for model, methods in WINNERS.items():
            yield _solving(options, model + ending, methods, 1 if model == "small" else 2)
        yield GeometricMean(f"solve{ending}: geometric mean", mean_target)


def families(options):
    for model, methods in OTHER_WINNERS.items():
        for ending in ("", "-shuffled"):
            yield _solving(options, model + ending, methods, 2)


def _backups(label, name, size, plain):
    ordinary = ours("solve_with", name, size, tuple(plain.items()))
    for kind, backup in [("robust", {"ambiguity": 0.2}), ("logit", {"temperature": 1})]:
        changed = ours("solve_with", name, size, tuple((plain | backup).items()))
        yield Row(f"{kind}: {label}", changed, "a plain solve", ordinary, 1 / 5)


def backups(options):
    for name in WINNERS | OTHER_WINNERS:
        yield from _backups(name, name, None, {})
    yield GeometricMean("robust and logit: geometric mean", 1 / 5)
    for name, size in [("garnet", 200), ("grid", 20), ("inventory", 50), ("tandem", 15)]:
        yield from _backups(f"{name}({size}) at 0.9999", name, size, {"discount": 0.9999})
    for name in ("garnet", "tandem"):
        yield from _backups(f"{name} at 0.9999", name, None, {"discount": 0.9999})
    yield GeometricMean("robust and logit at 0.9999: geometric mean", 1 / 5)


def limits(options):
    for name in ("garnet", "tandem", "replacement", "grid"):
        within = Call("speed.limits", "within", (name,))
        without = Call("speed.limits", "without", (name,))
        yield Row(f"one limit: {name}", within, "a plain solve", without, 1 / 15)
        yield Row(
            f"one limit: {name}", within, "HiGHS", Call("speed.limits", "by_highs", (name,)), 10
        )


def goals(options):
    instances = qvbs.instances()
    if not instances:
        print(f"goals: skipped, since {qvbs.FOLDER} is not there", file=sys.stderr)
        return
    for name, instance in instances.items():
        solving = ours("reach_goal", name)
        if instance["storm_method"] is None:
            yield solving  # It is only checked against its reference value.
        else:
            storm = peer("goals", "check", name)
            yield Row(f"goals: {name}", solving, "Storm", storm, 1)
    yield GeometricMean("goals: geometric mean", 2)


def scale(options):
    yield _solving(options, "scale", "quantecon/mpi(-k5)?", 2)


def _perishable(life, calls):
    name = f"perishable, {11 ** (life + 1):,} states"
    call = Call("speed.large", "perishable", (life, calls))
    return Row(name, call, "SciPy, factored by hand", peer("stock", "factored", life), 2)


def large(options):
    for life, sweeps, name in [(4, 2_000, "mdpax"), (5, 1, "one sweep of mdpax")]:
        row = _perishable(life, 3)
        yield row
        yield row._replace(peer_name=name, peer=peer("stock", "mdpax", life, sweeps))
    rule = Call("speed.large", "base_stock", (5, 16))
    solving = Call("speed.large", "solving", (5,))
    yield Row("evaluate a rule, 1,771,561 states", rule, "solving the model", solving, 4)


def largest(options):
    yield _perishable(6, 1)


def reading(options):
    for kind in ("integer", "text"):
        path = str(options.folder / f"{kind}.csv")
        yield Call("models", "write_table", (path, kind == "text"))
        pandas = peer("readers", "read", path)
        yield Row(
            f"reading: CSV, {kind} states", ours("read", path), "pandas.read_csv", pandas, 0.7
        )
    calling = peer("readers", "call")
    yield Row("reading: from_function", ours("explore"), "calling the function", calling, 0.5)


def sensitivity(options):
    for form, draws in [("arrays", 1_000), ("function", 1_000), ("health model", 200)]:
        batched = Call("speed.draws", "in_batches", (form, draws))
        loop = Call("speed.draws", "in_a_loop", (form, draws))
        yield Row(f"sensitivity: {draws:,} draws, {form}", batched, "evaluate in a loop", loop, 10)


WORKLOADS = {
    workload.__name__: workload
    for workload in (
        tabular,
        env,
        linear,
        seeds,
        dqn,
        ppo,
        continuous,
        a3c,
        search,
        self_play,
        bandit,
        short_runs,
        log,
        startup,
        first_use,
        own_code,
        solve,
        families,
        backups,
        limits,
        goals,
        scale,
        large,
        largest,
        reading,
        sensitivity,
    )
}
