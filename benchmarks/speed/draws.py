"""Two policies on many draws of a 60-state model: by `sensitivity`, and in a loop."""

import numpy as np
from scipy import stats

import sterling as sl
from benchmarks.timing import best_of

_LEVELS = 60
_RUN, _REPAIR = 0, 1
_PARAMETERS = {"p": stats.beta(2, 8), "price": (8, 12)}
_POLICIES = {
    "early": lambda wear: _REPAIR if wear >= 10 else _RUN,
    "late": lambda wear: _REPAIR if wear >= 13 else _RUN,
}


def _from_function(p, price):
    def outcomes(wear, action):
        if action == _REPAIR:
            yield 1, 0, price
        else:
            yield 1 - p, wear, wear / 10
            yield p, min(wear + 1, _LEVELS - 1), wear / 10

    return sl.MDP.from_function(outcomes, [_RUN, _REPAIR], 0, 0.95, minimize=True)


def _from_arrays(p, price):
    wear = np.arange(_LEVELS)
    P = np.zeros((_LEVELS, 2, _LEVELS))
    P[wear, _RUN, wear] = 1 - p
    P[wear, _RUN, np.minimum(wear + 1, _LEVELS - 1)] += p
    P[:, _REPAIR, 0] = 1
    costs = np.column_stack([wear / 10, np.full(_LEVELS, price)])
    return sl.MDP.from_arrays(P, costs, 0.95, start=0, minimize=True)


def _of_patients(p, price):
    """An illness over 20 years, which a repair slows. It has two measures and a terminal state."""

    def outcomes(level, action, step):
        dies = 0.01 + 0.002 * step + level / 1_000
        worsens = (1 - dies) * p * (0.6 if action == _REPAIR else 1)
        amounts = {"cost": level + price * action, "qaly": 1 - level / 100}
        yield 1 - dies - worsens, level, amounts
        yield worsens, min(level + 1, _LEVELS - 2), amounts
        yield dies, "dead", amounts

    first_levels = range(_LEVELS - 1)
    return sl.MDP.from_function(
        outcomes, [_RUN, _REPAIR], first_levels, 0.97, terminal="dead", horizon=20
    )


_BUILDERS = {"function": _from_function, "arrays": _from_arrays, "health model": _of_patients}


def _totals(rule, model):
    """Those of every measure, as `sensitivity` finds them."""
    estimate = sl.evaluate(rule, model)
    return [estimate.value, *(estimate.measures[name] for name in model.measures[1:])]


def in_batches(form, draws):
    """The whole call, with the one-way analysis that the loop does not make."""
    seconds, result = best_of(
        lambda: sl.sensitivity(_BUILDERS[form], _PARAMETERS, _POLICIES, draws)
    )
    return {"seconds": seconds, "cost": result.means["early"]}


def in_a_loop(form, draws):
    """On the same draws."""
    build = _BUILDERS[form]
    drawn = sl.sensitivity(build, _PARAMETERS, _POLICIES, draws).parameters.to_dict("records")

    def evaluate_all():
        models = (build(**parameters) for parameters in drawn)
        return [[_totals(rule, model) for rule in _POLICIES.values()] for model in models]

    seconds, values = best_of(evaluate_all)
    return {"seconds": seconds, "cost": np.mean(values, axis=0)[0, 0]}
