"""Timing, and the entry point of both sides: python timing.py MODULE FUNCTION JSON_ARGUMENTS"""

import importlib
import json
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def stopwatch():
    """Yield an object whose `seconds` is set when the block ends."""
    watch, start = SimpleNamespace(), time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start


def best_of(function, least=3, seconds=2.0):
    """The shortest time of at least `least` calls, or of up to 200 if they are quick."""
    times = []
    while len(times) < least or (sum(times) < seconds and len(times) < 200):
        result = None
        with stopwatch() as watch:
            result = function()
        times.append(watch.seconds)
    return min(times), result


def mean_return(env, act, episodes=100):
    """On the same episodes of Gymnasium's own env, for both sides."""
    total = 0.0
    for episode in range(episodes):
        observation, ended = env.reset(seed=10_000 + episode)[0], False
        while not ended:
            observation, reward, *flags, _ = env.step(act(observation))
            total, ended = total + reward, any(flags)
    return total / episodes


if __name__ == "__main__":
    module, function, arguments = sys.argv[1:]
    print(json.dumps(getattr(importlib.import_module(module), function)(*json.loads(arguments))))
