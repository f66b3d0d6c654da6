"""Whole processes that make one call, with an empty cache of compiled code and with a full one."""

import os
import subprocess
import sys
import tempfile

OWN_SIMULATOR = """
from typing import NamedTuple
import gymnasium, numpy as np

RAIN = np.array([0.0, 0.1, 0.3])

@sl.part
class Reservoir(NamedTuple):
    outflow: float

    def start(self, out, rng):
        out[0] = rng.random()

    def sample(self, state, action, out, rng):
        released = min(state[0], self.outflow * action)
        out[0] = state[0] - released + RAIN[int(rng.random() * len(RAIN))]
        return released, out[0] > 1

reservoir = sl.Simulator(Reservoir(0.1), gymnasium.spaces.Box(0, 2, (1,)), 3)
"""

SCRIPTS = {
    "solve": 'sl.solve("Taxi-v4")',
    "Q-learning": 'sl.train(sl.QLearning(), "Taxi-v4", 1_000, seed=0)',
    "search": 'sl.search(sl.MCTS(), "tic-tac-toe", seed=0)',
    "a POMDP": 'sl.solve("tiger")',
    "DQN": 'sl.train(sl.DQN(), "CartPole-v1", 1_000, seed=0)',
    "PPO": 'sl.train(sl.PPO(), "CartPole-v1", 1_000, seed=0)',
    "PPO on your own simulator": OWN_SIMULATOR + "sl.train(sl.PPO(), reservoir, 1_000, seed=0)",
}


def _cpu_seconds(name, cache):
    script = f"import sterling as sl, time\n{SCRIPTS[name]}\nprint(time.process_time())"
    environment = os.environ | {"STERLING_CACHE_DIR": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def cold(name):
    subprocess.run([sys.executable, "-m", "compileall", "-q", os.environ["PYTHONPATH"]], check=True)
    with tempfile.TemporaryDirectory() as cache:
        return {"seconds": _cpu_seconds(name, cache)}


def warm(name):
    with tempfile.TemporaryDirectory() as cache:
        return {"seconds": min(_cpu_seconds(name, cache) for _ in range(4))}
