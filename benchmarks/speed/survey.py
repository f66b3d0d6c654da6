"""Time every agent, solver, reader and command, on a small input and a large one.

python run.py benchmark survey [agents] [solvers] [files] [cassandra] [commands] [growth]
                               [features]

Each table is ranked by how many times slower a row is than the fastest of its group.
"""

import itertools
import math
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np
import psutil
from scipy import sparse

import sterling as sl
from benchmarks.speed.features import features
from benchmarks.timing import best_of, duration, parts_to_run, stopwatch
from sterling.agents import AGENTS
from sterling.solvers.methods import METHODS


def ring(states, ending=0.02, actions=5):
    """Each action scatters over four states nearby, and one far off. State 0 ends the episode."""
    rng, pairs = np.random.default_rng(states), states * actions
    state, action = np.divmod(np.arange(pairs), actions)
    near = state[:, None] + rng.integers(-20, 21, (pairs, 4))
    to = np.column_stack([near, rng.integers(states, size=pairs)]) % (states - 1) + 1
    chances = (1 - ending) * rng.dirichlet(np.ones(5), pairs)
    chances, to = (
        np.pad(chances, [(0, 0), (0, 1)], constant_values=ending),
        np.pad(to, [(0, 0), (0, 1)]),
    )
    P = sparse.csr_array((chances.ravel(), to.ravel(), 6 * np.arange(pairs + 1)), (pairs, states))
    kept = state >= (ending > 0)
    rewards = rng.random(pairs)[kept]
    return sl.MDP.from_pairs(state[kept], action[kept], P[kept], rewards, 0.97)


def noted(*row):
    print(*row, sep="\t", file=sys.stderr, flush=True)
    return row


def ranked(title, rows):
    """Rows are a group, a name and seconds."""
    groups = defaultdict(list)
    for group, _, seconds in rows:
        groups[group].append(seconds)
    print(f"\n| {title} | on | time | times the fastest |\n|---|---|--:|--:|")
    for group, name, seconds in sorted(rows, key=lambda row: min(groups[row[0]]) / row[2]):
        print(f"| {name} | {group} | {duration(seconds)} | {seconds / min(groups[group]):.1f} |")


def per_step(agent, problem):
    learner = sl.train(agent, problem, 0, seed=0, max_episode_steps=200)
    learner.train(1, callback=lambda _: True)
    if "compiled" in repr(learner):
        raise SystemExit(f"{agent} ran uncompiled")
    before, deadline = learner.steps, time.monotonic() + 0.5
    with stopwatch() as watch:
        learner.train(1e12, callback=lambda _: time.monotonic() > deadline)
    return watch.seconds / (learner.steps - before)


def agents():
    small, large, rows = ring(60), ring(50_000), []
    cases = {
        "a table of 60 states": (small, {}),
        "a table of 50,000 states": (large, {}),
        "a table, never ending": (ring(60, 0), {}),
        "a table, Python env": (lambda: gymnasium.make("FrozenLake8x8-v1"), {}),
        "tiles, Acrobot": ("Acrobot-v1", {"function": sl.Linear(sl.Tiles(8, 2))}),
        "a network, Acrobot": ("Acrobot-v1", {"function": sl.Network(64, 64)}),
    }
    bandits = {
        f"{n:,} arms": (sl.Bandit.bernoulli(np.linspace(0.1, 0.9, n)), {}) for n in (5, 2000)
    }
    for name, kind in AGENTS.items():
        for group, (problem, settings) in (bandits if kind.for_bandits else cases).items():
            if kind.fits_at_once or (settings and "function" not in kind.__dataclass_fields__):
                continue
            try:
                rows.append(noted(group, name, per_step(kind(**settings), problem)))
            except sl.SterlingError as error:
                print(f"{name} on {group}: {error!s:.90}", file=sys.stderr)
    ranked("agent, a step", rows)


def solvers():
    criteria = {
        "discounted": {},
        "total": {"discount": 1},
        "horizon": {"horizon": 20},
        "average": {"criterion": "average"},
    }
    rows = []
    for states in (60, 1_500):
        for criterion, options in criteria.items():
            model = ring(states, ending=0 if criterion == "average" else 0.02)
            for method in METHODS:
                if states < 100 or (method, criterion) != ("linear_program", "horizon"):
                    least = 2 if states < 100 else 1
                    seconds, _ = best_of(lambda: sl.solve(model, method, **options), least, 0.2)  # noqa: B023
                    rows.append(noted(f"{criterion}, {states:,} states", method, seconds))
    ranked("method", rows)


def files():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for states in (60, 5_000):
            model = ring(states, 0)
            log = sl.collect("random", model, steps=30 * states, seed=0)
            for kind, thing, read in [("model", model, sl.read_model), ("log", log, sl.read_log)]:
                endings = [".csv", ".csv.gz", ".parquet", ".xlsx"]
                if kind == "model":
                    endings += [".npz", ".mdp"]
                for path in (Path(folder, kind + ending) for ending in endings):
                    for verb, call in [("write", thing.save), ("read", read)]:
                        seconds, _ = best_of(lambda: call(path), 2, 0.2)  # noqa: B023
                        rows.append(noted(f"{verb} {30 * states:,} rows", path.name, seconds))
    ranked("file", rows)


def commands():
    lines = [
        "solve model.csv --discount 0.97 --out policy.csv",
        "solve model.csv --discount 0.97 --plot policy.png",
        "evaluate policy.csv model.csv --discount 0.97",
        "evaluate policy.csv log.csv --discount 0.97",
        "improve log.csv --discount 0.97",
        "train q-learning model.csv --discount 0.97 --steps 1e6",
        "train fitted-q log.csv --discount 0.97",
        "train lspi log.csv --discount 0.97",
        "search model.csv --discount 0.97",
        "compare sarsa q-learning model.csv --discount 0.97 --steps 1e5",
    ]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for states in (60, 30_000):
            (model := ring(states)).save(f"{folder}/model.csv")
            sl.collect("random", model, steps=30 * states, seed=0).save(f"{folder}/log.csv")
            for line in lines:
                command = [sys.executable, "-m", "sterling", *line.split()]
                options = {"cwd": folder, "check": True, "capture_output": True}
                seconds, _ = best_of(lambda: subprocess.run(command, **options), 2, 0)  # noqa: B023
                rows.append(noted(f"{30 * states:,} rows", f"`{line}`", seconds))
    ranked("command", rows)


def write_rock_sample(path, size, rocks):
    """RockSample[size, rocks] (Smith and Simmons 2004), with a statement for each probability."""
    cells = list(itertools.product(range(size), repeat=2))
    places = [cells[i] for i in np.random.default_rng(0).permutation(len(cells))[:rocks]]
    qualities = ["".join(bits) for bits in itertools.product("01", repeat=rocks)]
    moves = {"amn": (0, 1), "ame": (1, 0), "ams": (0, -1), "amw": (-1, 0)}
    actions = [*moves, *(f"ac{rock}" for rock in range(rocks)), "as"]

    def name(x, y, good):
        return f"s{x}{y}{good}" if 0 <= x < size and 0 <= y < size else "st"

    def outcomes(x, y, good):
        """For each action: the next state, the reward, and the chance of observing 'good' here."""
        for dx, dy in moves.values():
            to = name(x + dx, y + dy, good)
            yield to, 10 if x + dx == size else -100 * (to == "st"), 1
        for place, quality in zip(places, good, strict=True):
            right = (1 + 2 ** (-math.dist((x, y), place) / 20)) / 2
            yield name(x, y, good), 0, round(right if quality == "1" else 1 - right, 6)
        if (x, y) in places:
            rock = places.index((x, y))
            yield name(x, y, f"{good[:rock]}0{good[rock + 1 :]}"), 20 * int(good[rock]) - 10, 1
        else:
            yield "st", -100, 1

    states = [(*cell, good) for cell in cells for good in qualities]
    with open(path, "w") as file:
        print("discount: 0.95\nvalues: reward\nobservations: ogood obad", file=file)
        print("actions:", *actions, file=file)
        print("states:", *(name(*state) for state in states), "st", file=file)
        print("start include:", *(name(0, size // 2, good) for good in qualities), file=file)
        print("T: * : st : st 1\nO: * : st : ogood 1", file=file)
        for state in states:
            for action, (to, reward, chance) in zip(actions, outcomes(*state), strict=True):
                pair = f"{action} : {name(*state)}"
                print(f"T: {pair} : {to} 1.000000", file=file)
                print(f"O: {pair} : ogood {chance:f}\nO: {pair} : obad {1 - chance:f}", file=file)
                if reward:
                    print(f"R: {pair} : * : * {reward:f}", file=file)


def cassandra():
    """Reading RockSample and random models, with a statement for each probability."""
    print("\n| file | size | time | for each MB |\n|---|--:|--:|--:|")

    def measure(name, path):
        seconds, size = best_of(lambda: sl.read_model(path), 3, 0)[0], path.stat().st_size / 1e6
        cells = name, f"{size:.0f} MB", duration(seconds), duration(seconds / size)
        print("| {} | {} | {} | {} |".format(*cells), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for size, rocks in [(7, 8), (8, 11)]:
            write_rock_sample(path := Path(folder, "model.pomdp"), size, rocks)
            measure(f"RockSample[{size},{rocks}]", path)
        for states in (3_000, 30_000, 300_000):
            ring(states, 0).save(path := Path(folder, "model.mdp"))
            measure(f"{states:,} states", path)


def growth():
    """Time and memory at ten times the size, and the memory of a billion steps."""
    calls = {
        "solve": lambda model, _: sl.solve(model),
        "solve, total reward": lambda model, _: sl.solve(model, discount=1),
        "evaluate on a model": lambda model, _: sl.evaluate("random", model),
        "collect": lambda model, log: sl.collect("random", model, steps=len(log)),
        "evaluate on a log": lambda _, log: sl.evaluate("random", log, discount=0.97),
        "improve": lambda _, log: sl.improve(log, 0.97),
        "FittedQ": lambda _, log: sl.train(sl.FittedQ(), log, discount=0.97),
        "LSPI": lambda _, log: sl.train(sl.LSPI(), log, discount=0.97),
        "MDP.from_log": lambda _, log: sl.MDP.from_log(log, discount=0.97),
        "MCTS": lambda model, log: sl.search(sl.MCTS(simulations=len(log) // 10), model),
        "compare": lambda _, log: sl.compare(
            sl.Sarsa(), "gambler", 99, seeds=len(log) // 500
        ).to_frame(),
    }
    script = 'import sterling as sl; sl.train(sl.QLearning(), "Taxi-v4", 1e9, seed=0)'
    run, peak = psutil.Popen([sys.executable, "-c", script]), 0
    while run.poll() is None:
        peak = max(peak, run.memory_info().rss)
        time.sleep(0.05)
    print(f"\nA billion steps of Q-learning on Taxi-v4 take at most {peak / 1e6:.0f} MB.")
    print(
        "\n| call | time | at ten times the size | memory | at ten times |\n|---|--:|--:|--:|--:|"
    )
    inputs = [(m := ring(n), sl.collect("random", m, steps=30 * n, seed=0)) for n in (10**4, 10**5)]
    for name, call in calls.items():
        times, peaks = [], []
        for given in inputs:
            times.append(best_of(lambda: call(*given), 2, 0)[0])  # noqa: B023
            tracemalloc.start()
            call(*given)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        cells = duration(times[0]), times[1] / times[0], peaks[0] / 1e6, peaks[1] / peaks[0]
        print("| {} | {} | {:.1f}× | {:.0f} MB | {:.1f}× |".format(name, *cells), flush=True)


def main(words):
    parts = [agents, solvers, files, cassandra, commands, growth, features]
    for part in parts_to_run(words, __doc__, parts, default=parts):
        part()
