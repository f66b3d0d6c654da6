"""Sterling's side of the workloads on large models."""

import resource
import sys

import sterling as sl
from benchmarks.timing import best_of


def _peak_bytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def perishable(life, calls):
    """Building and solving. The first call compiles the function."""

    def cost():
        return sl.solve(sl.problems.perishable(life)).start_value

    seconds, found = best_of(cost, least=calls)
    return {"seconds": seconds, "cost": found, "peak": _peak_bytes()}


def solving(life):
    model = sl.problems.perishable(life)
    return {"seconds": best_of(lambda: sl.solve(model))[0]}


def base_stock(life, level):
    """The exact cost of ordering up to a level, by a rule in plain Python."""
    model = sl.problems.perishable(life)

    def rule(stock):
        return min(max(level - sum(stock), 0), 10)

    return {"seconds": best_of(lambda: sl.evaluate(rule, model).value)[0]}
