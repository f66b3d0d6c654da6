"""One limit on a model of 100,000 states: by `solve`, without the limit, and by HiGHS alone."""

import multiprocessing
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import sterling as sl
from benchmarks import models
from benchmarks.timing import best_of, stopwatch

_SIZES = {"garnet": 100_000, "tandem": 316, "replacement": 316, "grid": 354}
_BUDGET = 0.8
"""The limit is this share of what the best policy without it uses."""

_PATIENCE = 12
"""HiGHS is stopped once it has taken so many times as long as Sterling."""


def _problem(name):
    """The model, what each pair uses, and the limit. The use is effort, or is random."""
    given = models.MODELS[name](_SIZES[name])
    if name == "tandem":
        use = np.add(*np.divmod(given.actions, 3)).astype(float)
    elif name == "replacement":
        use = given.actions.astype(float)
    else:
        use = np.random.default_rng(1).random(len(given.states)) * (given.rewards != 0)
    model = sl.MDP.from_pairs(
        given.states, given.actions, given.transitions, given.rewards, given.discount
    ).with_measures(use=use.reshape(given.n_states, -1))
    return given, model, use, _BUDGET * sl.solve(model).measures["use"]


def within(name):
    _, model, _, limit = _problem(name)
    seconds, solution = best_of(lambda: sl.solve(model, at_most={"use": limit}))
    if solution.error_bound > 1e-6:
        raise SystemExit(f"{name}: the bound is {solution.error_bound}")
    return {"seconds": seconds, "cost": -solution.start_value}


def without(name):
    _, model, _, _ = _problem(name)
    return {"seconds": best_of(lambda: sl.solve(model))[0]}


def by_highs(name):
    """The program over the visits to every pair, by the faster of HiGHS's methods."""
    given, model, use, limit = _problem(name)
    leaving = sparse.eye_array(given.n_states, format="csr")[given.states]
    balance = (leaving - given.discount * given.transitions).T
    scale = given.n_states  # HiGHS's tolerances are absolute, so visits are brought near to 1.
    program = -given.rewards, [use], [scale * limit], balance, scale * model.start
    patience = _PATIENCE * within(name)["seconds"]
    best = {"seconds": patience, "peer": "HiGHS, stopped unfinished"}
    for method in ("highs-ipm", "highs-ds"):
        # HiGHS can overrun its own time limit by many minutes, so its process is ended instead.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(_timed, (([1],), method))
            running = pool.apply_async(_timed, (program, method))
            with suppress(multiprocessing.TimeoutError):
                seconds, result = running.get(best["seconds"])
                if result.success:
                    best = {"seconds": seconds, "peer": method, "cost": result.fun / scale}
    return best


def _timed(program, method):
    with stopwatch() as watch:
        result = linprog(*program, method=method)
    return watch.seconds, result
