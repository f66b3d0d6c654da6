"""The survey's part `features`: each feature as a call at two sizes, and as a command.

A case is a function of a size. It runs in a temporary folder, where it may write its command's
files. Commands that need a script name a function of this file.
"""

import contextlib
import itertools
import shlex
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sterling as sl
from benchmarks.timing import best_of, duration

SCRIPT = shlex.quote(__file__)
SPEEDS = [0, 1, 2, 3]


class Case(NamedTuple):
    """A call, a sibling that does the same job without the feature, and the call as a command."""

    call: Callable[[], object]
    sibling: Callable[[], object] | None = None
    command: str | None = None


class Yard(NamedTuple):
    """The trucks that wait at a depot, and the wear of its crane."""

    trucks: int
    wear: int


def events(places, arrival, yard, speed):
    """A faster crane loads more trucks, uses more power and wears sooner. Speed 0 mends it."""
    trucks, wear = yard
    amounts = {"cost": trucks**0.5 + 0.2 * wear + 0.3 * speed, "power": float(speed**2)}
    loading = 0.2 * speed / (1 + 0.1 * wear)
    yield arrival, Yard(min(trucks + 1, places - 1), wear), amounts
    yield loading, Yard(max(trucks - 1, 0), wear), amounts
    yield 0.02 * speed, Yard(trucks, min(wear + 1, 9)), amounts
    yield 1 - arrival - loading - 0.02 * speed, Yard(trucks, wear if speed else 0), amounts


def depot(states=1_000, arrival=0.3):
    outcomes = partial(events, states // 10, arrival)
    return sl.MDP.from_function(outcomes, SPEEDS, Yard(0, 0), 0.98)


def rule(yard, busy, worn):
    return 0 if yard.wear >= worn else 3 if yard.trucks >= busy else 1


@sl.part
def walk(place, stride):
    yield 0.5, min(place + stride, 999), -0.1 * stride
    yield 0.5, max(place - 1, 0), 0.001 * place


def solving(options, words):
    """A case of `solve` on the depot, beside the plain solve."""

    def case(states):
        (model := depot(states)).save("depot.npz")
        call = partial(sl.solve, model, **options)
        return Case(call, partial(sl.solve, model), f"solve depot.npz {words}")

    return case


def frontier(states):
    (model := depot(states)).save("depot.npz")
    call = partial(sl.frontier, model, "cost", "power", minimize=["power"])
    return Case(call, partial(sl.solve, model), "frontier depot.npz cost power --lower power")


def rules(states):
    (model := depot(states)).save("depot.npz")
    plain = partial(sl.solve, model)
    return Case(lambda: plain().rules(4), plain, "solve depot.npz --rules 4")


def tune(states):
    (model := depot(states)).save("depot.npz")
    grid = {"busy": range(1, 7), "worn": range(2, 7)}
    command = f"tune {SCRIPT}:rule depot.npz --vary 'busy=range(1, 7)' --vary 'worn=range(2, 7)'"

    def each():
        for busy, worn in itertools.product(*grid.values()):
            sl.evaluate(lambda yard: rule(yard, busy, worn), model)  # noqa: B023

    return Case(partial(sl.tune, rule, model, grid), each, command)


def sensitivity(draws):
    call = partial(sl.sensitivity, partial(depot, 100), {"arrival": (0.2, 0.3)}, draws=draws)
    command = f"sensitivity {SCRIPT}:depot --set states=100 --vary arrival=0.2,0.3 --draws {draws}"
    return Case(call, lambda: [sl.solve(depot(100)) for _ in range(draws)], command)


def trace(states):
    (model := depot(states)).save("depot.npz")

    def call():
        solution = sl.solve(model)
        return solution.measures, solution.trace(100)

    command = "solve depot.npz --trace trace.csv --trace-steps 100"
    return Case(call, partial(sl.solve, model), command)


def rates(states):
    def call():
        return sl.solve(
            sl.MDP.from_rates(partial(events, states // 10, 0.3), SPEEDS, Yard(0, 0), None, 0.98)
        )

    return Case(call, lambda: sl.solve(depot(states)))


def durations(states):
    model = depot(states).with_measures(hours=lambda _, speed: 2 / (1 + speed))
    model.save("depot.npz")
    command = "solve depot.npz --duration hours"
    return Case(
        lambda: sl.solve(model.replace(duration="hours")), partial(sl.solve, model), command
    )


def goal(states):
    model = depot(states)
    full = [yard for yard in model.states if yard.trucks == states // 10 - 1]
    worn = [yard for yard in model.states if yard.wear == 9 and yard not in full]
    call = partial(sl.solve, model, criterion="probability", goal=full, avoid=worn, minimize=False)
    return Case(call, partial(sl.solve, model))


def prism(legs):
    path = Path(__file__).parents[2] / "examples" / "courier.prism"
    asked = 'Rmin=? [ F "delivered" ]'

    def call():
        return sl.solve(sl.read_model(path, constants={"legs": legs}, property=asked))

    words = ["solve", str(path), "--constant", f"legs={legs}", "--property", asked]
    return Case(call, None, shlex.join(words))


def from_function(steps):
    given = walk, [1, 2, 3], 0, 0.98
    simulator = sl.Simulator.from_function(*given, states=range(1_000))
    model = sl.MDP.from_function(*given, states=range(1_000))
    train = partial(sl.train, sl.QLearning(), steps=steps, seed=0)
    return Case(partial(train, simulator), partial(train, model))


def improve(rows):
    import pandas as pd  # Here, so that it does not slow the commands that run this file.

    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a", "b", "c", "d"])
    frame["action"] = rng.integers(3, size=rows)
    frame["reward"] = rng.normal(size=rows) + frame.a * (frame.action - 1) + frame.b**2
    frame.to_csv("visits.csv", index=False)
    log = sl.read_log("visits.csv", {"state": list("abcd")})
    command = "improve visits.csv " + " ".join(f"--column state={name}" for name in "abcd")
    return Case(partial(sl.improve, log), partial(sl.evaluate, "random", log), command)


def exporting(path):
    """A case of writing the policy of a table."""

    def case(states):
        learner = sl.train(sl.QLearning(), depot(states), 1_000, seed=0)
        learner.save("depot.sterling")
        write = learner.policy.export if path.endswith("onnx") else learner.policy.save
        sibling = partial(learner.policy.save, "policy.csv")
        return Case(partial(write, path), sibling, f"export depot.sterling {path}")

    return case


def decisions(count):
    policy = sl.train(sl.PPO(), "CartPole-v1", 0, seed=0).policy
    policy.save("policy.npz")
    observations = np.random.default_rng(0).normal(0, 0.1, (count, 4))
    return Case(
        lambda: list(map(sl.load("policy.npz"), observations)),
        lambda: list(map(policy, observations)),
    )


def random_actions(episodes):
    policy = sl.train(sl.PPO(), "Pendulum-v1", 0, seed=0).policy
    evaluate = partial(sl.evaluate, problem="Pendulum-v1", episodes=episodes, seed=0)
    command = f"evaluate random Pendulum-v1 --episodes {episodes}"
    return Case(partial(evaluate, "random"), partial(evaluate, policy), command)


def record(frames):
    call = partial(sl.record, "random", "Acrobot-v1", "a.gif", seed=0, max_episode_steps=frames)
    return Case(call, None, f"record random Acrobot-v1 a.gif --max-episode-steps {frames}")


def tournament(games):
    players = {"mcts": sl.MCTS(simulations=50), "alpha-beta": sl.AlphaBeta(depth=2), "r": "random"}
    play = partial(sl.play, "connect-four", games=games, seed=0)
    command = (
        f"play connect-four 'MCTS(simulations=50)' 'AlphaBeta(depth=2)' random --games {games}"
    )
    return Case(
        partial(play, players),
        lambda: [play(*pair) for pair in itertools.combinations(players.values(), 2)],
        command,
    )


def opponent(steps):
    train = partial(sl.train, sl.QLearning(), "tic-tac-toe", steps, seed=0)
    command = f"train q-learning tic-tac-toe --steps {steps} --opponent random"
    return Case(partial(train, opponent="random"), train, command)


def tree_strap(steps):
    call = partial(sl.train, sl.TreeStrap(), "tic-tac-toe", steps, seed=0)
    return Case(call, None, f"train tree-strap tic-tac-toe --steps {steps}")


def recurrent(steps):
    def train(**memory):
        return sl.train(sl.PPO(function=sl.Network(64, **memory)), "CartPole-v1", steps, seed=0)

    command = f"train ppo CartPole-v1 --steps {steps} --function 'Network(64, memory=64)'"
    return Case(partial(train, memory=64), train, command)


def diagnostics(steps):
    train = partial(sl.train, sl.QLearning(), "gambler", steps, seed=0)
    command = f"train q-learning gambler --steps {steps} --diagnostics losses.csv"
    return Case(lambda: train().diagnostics, train, command)


def comparing(metric):
    """A case of many short runs with 20 points each, beside the same runs measured by return."""

    def case(seeds):
        compare = partial(sl.compare, sl.QLearning(), "dyna-maze", 2_000, seeds=seeds, points=20)
        command = f"compare q-learning dyna-maze --steps 2000 --points 20 --seeds {seeds}"
        return Case(partial(compare, metric=metric), compare, f"{command} --metric {metric}")

    return case


def compare_to_folder(seeds):
    compare = partial(sl.compare, sl.QLearning(), "dyna-maze", 2_000, seeds=seeds)
    command = f"compare q-learning dyna-maze --steps 2000 --seeds {seeds} --out runs"
    return Case(lambda: compare(out=tempfile.mkdtemp(dir=".")), compare, command)


CASES = {
    "limits": (solving({"at_most": {"power": 40}}, "--at-most power=40"), 1_000, "states", "solve"),
    "frontier": (frontier, 200, "states", "solve"),
    "robust": (solving({"ambiguity": 0.2}, "--ambiguity 0.2"), 1_000, "states", "solve"),
    "logit": (solving({"temperature": 0.5}, "--temperature 0.5"), 1_000, "states", "solve"),
    "goal": (goal, 1_000, "states", "solve"),
    "rules": (rules, 1_000, "states", "solve"),
    "tune": (tune, 500, "states", "a loop"),
    "sensitivity": (sensitivity, 10, "draws", "a loop"),
    "measures and trace": (trace, 1_000, "states", "solve"),
    "rates": (rates, 1_000, "states", "steps"),
    "durations": (durations, 1_000, "states", "solve"),
    "PRISM": (prism, 5_000, "legs", ""),
    "Simulator.from_function": (from_function, 300_000, "steps", "its model"),
    "improve, by rules": (improve, 2_000, "rows", "evaluate"),
    "export to .npz": (exporting("policy.npz"), 1_000, "states", "CSV"),
    "export to ONNX": (exporting("policy.onnx"), 1_000, "states", "CSV"),
    "a loaded policy": (decisions, 1_000, "decisions", "the learner's"),
    "random continuous actions": (random_actions, 20, "episodes", "a network"),
    "record": (record, 10, "frames", ""),
    "tournament": (tournament, 10, "games", "its matches"),
    "opponent": (opponent, 100_000, "steps", "self-play"),
    "TreeStrap": (tree_strap, 2_000, "steps", ""),
    "recurrent PPO": (recurrent, 2_048, "steps", "no memory"),
    "diagnostics": (diagnostics, 300_000, "steps", "train"),
    "compare, greedy": (comparing("greedy"), 3, "seeds", "return"),
    "compare, gap": (comparing("gap"), 3, "seeds", "return"),
    "compare, value_error": (comparing("value_error"), 10, "seeds", "return"),
    "compare, out=": (compare_to_folder, 50, "seeds", "no folder"),
}
"""For each feature: its case, the small size, the unit of that size, and what its sibling is."""

OPTIONAL_PACKAGES = {"PRISM": "stormpy", "export to ONNX": "onnx", "record": "pygame"}


def peak_bytes(call):
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def seconds_of(call):
    return best_of(call, 1, 0.2)[0]


def command_seconds(line):
    words = [sys.executable, "-m", "sterling", *shlex.split(line)]
    return best_of(partial(subprocess.run, words, check=True, capture_output=True), 1, 0)[0]


def cells_of(case, size, sibling):
    """The sibling and the command are timed at the large size."""
    small = case(size)
    for call in filter(None, [small.call, small.sibling]):
        call()  # It loads what is compiled.
    seconds, peak = seconds_of(small.call), peak_bytes(small.call)
    large = case(10 * size)
    large_seconds, large_peak = seconds_of(large.call), peak_bytes(large.call)
    return [
        duration(seconds),
        duration(large_seconds),
        f"{peak / 1e6:.1f}, {large_peak / 1e6:.1f}",
        f"{large_seconds / seconds_of(large.sibling):.1f}× {sibling}" if large.sibling else "",
        duration(command_seconds(large.command)) if large.command else "",
    ]


def features():
    print("\n| feature | size | time | at ten times | peak MB | beside | as a command |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (case, size, unit, sibling) in CASES.items():
        if name in OPTIONAL_PACKAGES and find_spec(OPTIONAL_PACKAGES[name]) is None:
            print(f"| {name} | needs {OPTIONAL_PACKAGES[name]} | | | | | |")
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            cells = [name, f"{size:,} {unit}", *cells_of(case, size, sibling)]
        print("|", " | ".join(cells), "|", flush=True)
