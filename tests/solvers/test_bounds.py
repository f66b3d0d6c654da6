"""`error_bound` is a proof: checked on random models against exact rational answers."""

import os
from fractions import Fraction

import numpy as np
import pytest
from exact import INF, Exact

import sterling as sl
from sterling.solvers.methods import METHODS

MODELS = int(os.environ.get("STERLING_TEST_MODELS", 500))
"""For each criterion. Every model is solved by every method."""


def random_spec(rng, costs_only=False):
    """Ties, terminal states, missing actions, repeated outcomes, and rewards of any size."""
    size, scale = int(rng.integers(1, 6)), 10.0 ** rng.integers(-6, 7)
    style, ending = rng.integers(4), rng.choice([0, 0.15, 0.5])

    def reward():
        if rng.random() < 0.3:
            return 0.0
        amount = [rng.integers(-2, 3) * scale, rng.normal() * scale, -rng.random() * scale]
        amount.append(rng.choice([-1, -1, 1]) * 10.0 ** rng.uniform(-6, 6))
        return float(-abs(amount[style]) if costs_only else amount[style])

    def outcomes():
        count = rng.integers(1, 4)
        chances = (
            rng.dirichlet(np.full(count, 0.7)) + 1e-3 if rng.random() < 0.6 else np.ones(count)
        )
        shared = reward() if rng.random() < 0.6 else None
        return [
            (
                p,
                int(rng.integers(size)),
                reward() if shared is None else shared,
                rng.random() < ending,
            )
            for p in (chances / chances.sum()).tolist()
        ]

    spec = {}
    for state in range(size):
        spec[state] = {a: outcomes() for a in range(3) if rng.random() < 0.65}
        if len(spec[state]) > 1 and rng.random() < 0.25:
            first, second, *_ = spec[state]
            spec[state][second] = spec[state][first]
        if rng.random() < 0.08:
            spec[state] = {0: [(1.0, state, 0.0, False)]}
    spec[0] = spec[0] or {0: outcomes()}
    return spec


def model_of(spec, start):
    weights = {state: float(state == start) for state in spec}
    return sl.MDP.from_function(lambda s, a: spec[s][a], spec.__getitem__, weights)


def cases(seed, **options):
    for index in range(MODELS):
        rng = np.random.default_rng([seed, index])
        spec = random_spec(rng, **{name: rng.random() < p for name, p in options.items()})
        yield index, rng, spec, Exact(spec)


def best_of(values):
    return [max(column) for column in zip(*values, strict=True)]


def chosen(solution, exact):
    """The policy's actions. Any action stands in where real-time DP gave none."""
    actions = [solution.policy(s) for s in range(exact.end)]
    return [next(iter(o)) if a is None else a for a, o in zip(actions, exact.options, strict=False)]


def check(solution, found, attained, optimum, label):
    covered = [s for s in range(len(optimum)) if not np.isnan(found[s])]
    assert len(covered) == len(optimum) or solution.method == "real_time", label
    for s in covered:
        if optimum[s] == -INF:
            assert found[s] == -INF, label
        else:
            assert abs(Fraction(found[s]) - optimum[s]) <= solution.error_bound, label
            assert optimum[s] - attained[s] <= solution.error_bound, label


def size_of(spec):
    return max(abs(o[2]) for options in spec.values() for row in options.values() for o in row)


def test_discounted():
    for index, rng, spec, exact in cases(1):
        discount = rng.choice([0, 0.5, 0.9, 0.99, 0.999], p=[0.1, 0.3, 0.3, 0.27, 0.03])
        values = {policy: exact.discounted(policy, discount) for policy in exact.policies()}
        for method in METHODS:
            solution = sl.solve(model_of(spec, 0), method, discount=discount)
            attained = values[tuple(chosen(solution, exact))]
            check(solution, solution.values, attained, best_of(values.values()), (index, method))
            assert solution.error_bound <= max(1e-6, 1e-14 * size_of(spec) / (1 - discount) ** 2)
            assert not np.isnan(solution.start_value)


def test_discount_very_near_one():
    for index, rng, spec, exact in cases(2):
        discount = 1 - 10.0 ** -rng.integers(4, 10)
        values = {policy: exact.discounted(policy, discount) for policy in exact.policies()}
        for method in ("auto", "policy_iteration", "linear_program"):
            solution = sl.solve(model_of(spec, 0), method, discount=discount)
            attained = values[tuple(chosen(solution, exact))]
            check(solution, solution.values, attained, best_of(values.values()), (index, method))
            assert solution.error_bound <= max(1e-6, 1e-14 * size_of(spec) / (1 - discount) ** 2)


def test_total():
    solved = 0
    for index, _, spec, exact in cases(3, costs_only=0.3):
        results = {policy: exact.total(policy) for policy in exact.policies()}
        cycle = max(worst for _, worst in results.values())
        optimum = best_of(values for values, _ in results.values())
        if abs(cycle) < 1e-13:
            with pytest.raises(sl.SterlingError, match="cycle"):
                sl.solve(model_of(spec, 0), discount=1)
        elif cycle > 0 or optimum[0] == -INF:
            with pytest.raises(sl.SterlingError, match="unbounded"):
                sl.solve(model_of(spec, 0), discount=1)
        else:
            solved += 1
            for method in METHODS:
                solution = sl.solve(model_of(spec, 0), method, discount=1)
                attained = results[tuple(chosen(solution, exact))][0]
                check(solution, solution.values, attained, optimum, (index, method))
                assert solution.error_bound <= max(1e-6, 1e-6 * size_of(spec)), (index, method)
    assert solved > MODELS / 3


def test_average():
    for index, _, spec, exact in cases(4):
        gains = {policy: exact.gain(policy) for policy in exact.policies()}
        for method in METHODS:
            solution = sl.solve(model_of(spec, 0), method, criterion="average")
            policy = tuple(chosen(solution, exact))
            check(solution, solution.gain, gains[policy], best_of(gains.values()), (index, method))
            assert solution.error_bound <= max(1e-6, 1e-9 * size_of(spec)), (index, method)

            # The bias solves h + g = r + P h, and its own long-run average is 0.
            (P, r), bias = exact.chain(policy), [*map(Fraction, solution.values), 0]
            errors = [
                r[s] + sum(p * bias[t] for t, p in P[s].items()) - bias[s] - gains[policy][s]
                for s in range(exact.end)
            ]
            errors += exact.long_run(P, bias)[0]
            assert max(map(abs, errors)) <= max(1e-5, 1e-8 * size_of(spec)), (index, method)


def test_horizon():
    for index, rng, spec, exact in cases(5):
        steps, discount = int(rng.integers(1, 7)), rng.choice([0, 0.9, 1, 1])
        optimum = exact.over_horizon(steps, discount)
        for method in METHODS:
            solution = sl.solve(model_of(spec, 0), method, discount=discount, horizon=steps)
            attained = exact.over_horizon(
                steps, discount, lambda s, t, p=solution.policy: p(s, step=t)
            )
            for t in range(steps):
                check(solution, solution.values[t], attained[t], optimum[t], (index, method))
            assert solution.error_bound <= 1e-6


def test_evaluation():
    for index, rng, spec, exact in cases(6, costs_only=0.5):
        model = model_of(spec, 0)
        policy = [rng.choice(list(options)) for options in exact.options[:-1]]
        total, cycle = exact.total(policy)
        answers = [
            ({"discount": 0.95}, "values", exact.discounted(policy, 0.95)),
            ({"criterion": "average"}, "gain", exact.gain(policy)),
            ({"horizon": 4}, "values", exact.over_horizon(4, 1, lambda s, t, p=policy: p[s])[0]),
            *[({"discount": 1}, "values", total)] * (cycle < -1e-13 and total[0] > -INF),
        ]
        for options, name, truth in answers:
            for method in ("auto", "direct", "iterative"):
                estimate = sl.evaluate(policy, model, method=method, **options)
                found = np.atleast_2d(getattr(estimate, name))[0]
                for value, true in zip(found, truth, strict=True):
                    close = value == true or abs(Fraction(value) - true) <= estimate.error_bound
                    assert close, (index, options, method)
