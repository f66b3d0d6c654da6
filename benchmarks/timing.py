"""Timing, and the entry point of each side's process.

python -m benchmarks.timing MODULE FUNCTION JSON_ARGUMENTS
"""

import argparse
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


def duration(seconds):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def parts_to_run(words, description, parts, default):
    """The functions among `parts` that a study's command line names."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(by_name)}")
    names = parser.parse_args(words).parts
    if unknown := set(names) - set(by_name):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    return [by_name[name] for name in names] or default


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
    call = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    print(json.dumps(call(*json.loads(arguments))))
