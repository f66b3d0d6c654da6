"""The bounds of totals and probabilities, by each way of solving a component, against fractions."""

import os
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from exact import INF, Exact
from scipy import sparse
from scipy.sparse.linalg import spsolve
from sharing import always_shared

import sterling as sl
from sterling.solvers import end_components, problem
from sterling.solvers.criteria import by_components, qualitative
from sterling.solvers.topological.iteration import Effort

MODELS = int(os.environ.get("STERLING_TEST_MODELS", 500)) // 5

LIMITS = [
    {},
    {"_FEW_COMPONENTS": 0},
    {"_QUICK": Effort(work=0, evaluations=0, sweeps=12), "_FEW_COMPONENTS": 9},
    {"_FEW_COPIED": 0, "_FEW_COMPONENTS": 9},
]
"""These send small components the ways of one, of many, of a hard one and of a huge one."""


@contextmanager
def route(index):
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(problem, "_COPY_PER_STORED", 0))
        for name, value in LIMITS[index % len(LIMITS)].items():
            stack.enter_context(mock.patch.object(by_components, name, value))
        if index // len(LIMITS) % 2:
            stack.enter_context(always_shared())
        if index % 3 == 0:
            few = {"_WATCHES_PER_STATE": 0, "_SPARE_WATCHES": 2}
            stack.enter_context(mock.patch.multiple(end_components, **few))
        yield


def random_spec(rng):
    """Free moves, ties, rare outcomes and loops. The last state is the goal, after one to avoid."""
    size = int(rng.integers(4, 8))
    rarest, free = rng.choice([1, 1, 5, 13]), rng.choice([0, 0.5, 0.9])

    def outcomes():
        count = rng.integers(1, 4)
        chances = 10.0 ** -rng.integers(0, rarest, count) * rng.integers(1, 4, count)
        reward = 0.0 if rng.random() < free else -float(rng.choice([1, 0.1, 7e3]))
        moves = rng.integers(size, size=count).tolist()
        ends = (rng.random(count) < 0.03).tolist()
        shares = (chances / chances.sum()).tolist()
        return [(p, to, reward, end) for p, to, end in zip(shares, moves, ends, strict=True)]

    spec = {s: {a: outcomes() for a in range(rng.integers(1, 3))} for s in range(size - 2)}
    return spec | {s: {0: [(1.0, 0, -1.0, False)]} for s in (size - 2, size - 1)}


def model_of(spec, **options):
    return sl.MDP.from_function(
        lambda s, a: spec[s][a], spec.__getitem__, dict.fromkeys(spec, 1 / len(spec)), **options
    )


def until(spec, goal, avoid, pay):
    """The model that ends in the goal and in the state to avoid, with other rewards."""

    def row(outcomes):
        return [(p, to, pay(to, r), ends or to in (goal, avoid)) for p, to, r, ends in outcomes]

    return Exact(
        {
            s: {} if s in (goal, avoid) else {a: row(outcomes) for a, outcomes in options.items()}
            for s, options in spec.items()
        }
    )


def values_of_each_policy(exact):
    return {policy: exact.total(policy)[0] for policy in exact.policies()}


def policy_of(solution, exact):
    """A terminal state has no action, although it may have had loops."""
    actions = [solution.policy(s) for s in range(exact.end)]
    return tuple(
        a if a in o else next(iter(o)) for a, o in zip(actions, exact.options, strict=False)
    )


@pytest.fixture(scope="module")
def cases():
    found = []
    for index in range(MODELS):
        spec = random_spec(np.random.default_rng([7, index]))
        goal, avoid = len(spec) - 1, len(spec) - 2
        chance = until(spec, goal, avoid, lambda to, _, goal=goal: to == goal)
        found.append((index, spec, goal, avoid, chance, values_of_each_policy(chance)))
    return found


@pytest.mark.parametrize("best", [max, min])
def test_probabilities(cases, best):
    for index, spec, goal, avoid, exact, chances in cases:
        method = "value_iteration" if index % 7 == 0 else "auto"
        with route(index):
            asked = {"goal": [goal], "avoid": [avoid], "minimize": best is min}
            solution = sl.solve(model_of(spec), method, criterion="probability", **asked)
        assert solution.relative_bound <= 1e-6, index
        assert (solution.value(goal), solution.value(avoid)) == (1, 0)
        attained = chances[policy_of(solution, exact)]
        for s in range(avoid):
            optimum = best(values[s] for values in chances.values())
            bound = min(Fraction(solution.relative_bound) * optimum, solution.error_bound)
            assert abs(Fraction(solution.value(s)) - optimum) <= bound, index
            assert abs(attained[s] - optimum) <= bound, index


@pytest.mark.parametrize("minimize", [False, True])
def test_totals_until_a_goal(cases, minimize):
    sign = -1 if minimize else 1
    finite = 0
    for index, spec, goal, avoid, _, chances in cases:
        exact = until(spec, goal, avoid, lambda _, reward: reward)
        totals = {
            policy: [v if p == 1 else -INF for v, p in zip(values, chances[policy], strict=True)]
            for policy, values in values_of_each_policy(exact).items()
        }
        signed = {
            s: {
                a: [(p, to, sign * r, ends) for p, to, r, ends in row] for a, row in options.items()
            }
            for s, options in spec.items()
        }
        with route(index):
            solution = sl.solve(model_of(signed), goal=[goal], avoid=[avoid], minimize=minimize)
        attained = totals[policy_of(solution, exact)]
        largest = np.abs(solution.values[np.isfinite(solution.values)]).max()
        assert solution.error_bound <= max(1e-6, 1e-9 * largest), index
        for s in range(avoid):
            optimum = max(values[s] for values in totals.values())
            if optimum == -INF:
                assert sign * solution.value(s) == -INF, index
            else:
                finite += 1
                assert abs(sign * Fraction(solution.value(s)) - optimum) <= solution.error_bound
                assert optimum - attained[s] <= solution.error_bound, index
    assert finite > MODELS / 2


def test_components_that_there_is_no_room_to_copy(cases):
    compared = 0
    for index, spec, goal, avoid, _, _ in cases[:40]:
        rows = [row for options in spec.values() for row in options.values()]
        if min(outcome[0] for row in rows for outcome in row) < 0.01:
            continue
        for asked in ({}, {"criterion": "probability"}):
            copied = sl.solve(model_of(spec), goal=[goal], avoid=[avoid], **asked)
            with route(3), mock.patch.object(problem, "_SMALL_COPY", 0):
                found = sl.solve(model_of(spec), goal=[goal], avoid=[avoid], **asked)
            bound = found.error_bound + copied.error_bound
            assert found.values == pytest.approx(copied.values, abs=bound), index
            assert found.error_bound <= 1e-6, index
            compared += 1
    assert compared > 20


def test_a_relative_bound_is_infinite_where_a_probability_cannot_be_told_from_0():
    def outcomes(state, _):
        return [(1e-20, state + 1, 0), (0.5, 0, 0), (0.5, "lost", 0)]

    with route(7), mock.patch.object(problem, "_SMALL_COPY", 0):
        model = sl.MDP.from_function(outcomes, [0], 0, terminal=[3, "lost"])
        solution = sl.solve(model, criterion="probability", goal=[3])
        with pytest.raises(sl.SterlingError, match="below what float64 can prove"):
            sl.solve(model, tolerance=1e-6, criterion="probability", goal=[3])
    assert solution.relative_bound == np.inf
    assert solution.start_value == pytest.approx(2e-60, abs=solution.error_bound)
    assert solution.error_bound <= 1e-6
    assert "inf" in repr(solution)


@pytest.mark.parametrize("best", [max, min])
def test_probabilities_that_graph_search_finds_alone(best, monkeypatch):
    """Each model is solved for its goal, and as a total in which entering the goal pays 3."""
    monkeypatch.setattr(qualitative, "_FEW_OUTCOMES", 0)
    by_search = 0
    for index in range(MODELS):
        spec = random_spec(np.random.default_rng([8, index]))
        goal, avoid = len(spec) - 1, len(spec) - 2
        ends = [goal] if index % 3 == 0 else [goal, avoid]
        exact = until(spec, goal, avoid, lambda to, _, ends=ends: to in ends)
        chances = values_of_each_policy(exact)
        paying = {
            s: {
                a: [(p, to, 3.0 * (to in ends), last or to >= avoid) for p, to, _, last in row]
                for a, row in options.items()
            }
            for s, options in spec.items()
        }
        asked = {"goal": ends, "avoid": [avoid][len(ends) - 1 :] or None}
        with always_shared() if index % 2 else ExitStack():
            chance = sl.solve(
                model_of(spec), criterion="probability", minimize=best is min, **asked
            )
            total = sl.solve(
                model_of(paying, terminal=[goal, avoid], minimize=best is min), discount=1
            )
        optima = [best(values[s] for values in chances.values()) for s in range(avoid)]
        for solution, prize in ((chance, 1), (total, 3)):
            attained = chances[policy_of(solution, exact)]
            assert solution.error_bound <= 1e-6, index
            for s, optimum in enumerate(optima):
                assert abs(Fraction(solution.value(s)) - prize * optimum) <= solution.error_bound
                assert prize * abs(attained[s] - optimum) <= solution.error_bound, index
        if set(optima) == {1} or (best is min and set(optima) == {0}):
            by_search += 1
            with mock.patch.object(by_components, "_Pass", None):
                sl.solve(model_of(spec), criterion="probability", minimize=best is min, **asked)
    assert by_search > MODELS / 10


def ladder(rungs, choices):
    """Haddad and Monmege's chain (2014): either end takes so many heads in a row from the middle.

    `choices` are the probabilities with which the middle may set out toward the goal, at 0.
    """

    def outcomes(state, choice):
        if state == rungs:
            return [(choices[choice], rungs - 1, 1), (1 - choices[choice], rungs + 1, 1)]
        return [(0.5, state + (1 if state > rungs else -1), 1), (0.5, rungs, 1)]

    return sl.MDP.from_function(
        outcomes,
        lambda state: range(len(choices) if state == rungs else 1),
        rungs,
        terminal=[0, 2 * rungs],
        minimize=True,
    )


@pytest.mark.parametrize("choices", [[0.7], [0.5, 0.7, 0.3]])
@pytest.mark.parametrize("rungs", [20, 100])
def test_components_that_take_almost_for_ever_to_leave(rungs, choices):
    model = ladder(rungs, choices)
    for best in (max, min):
        solution = sl.solve(model, criterion="probability", goal=[0], minimize=best is min)
        assert solution.relative_bound <= 1e-6
        assert solution.start_value == pytest.approx(best(choices), rel=solution.relative_bound)
        assert choices[solution.policy(rungs)] == best(choices)
    steps = sl.solve(model, goal=[0, 2 * rungs])
    assert abs(Fraction(steps.start_value) - (3 * 2 ** (rungs - 1) - 2)) <= steps.error_bound
    assert steps.error_bound <= 1e-9 * steps.start_value


def large_component(family, rng):
    """The moves of two actions in each state. The last two states are the goal and a failure."""
    side = 110 if family == "ring" else 40
    size = side**2
    state = np.repeat(np.arange(size), 2)
    if family == "expander":
        moves = rng.integers(size, size=(len(state), 4))
        moves[state < 10, :2] = size, size + 1
    elif family == "ring":
        moves = (state[:, None] + [1, 2, 3, 4]) % size
        moves[state % 100 == 0, :2] = size, size + 1
    elif family == "plane":
        moves = np.clip(state[:, None] + [-1, 1, -side, side], 0, size)
        moves[state % side == 0] = size + 1
    else:
        moves = np.minimum(state[:, None] // 4 * 4 + [1, 2, 3, 4], size)
        moves[:, 0] = np.where(state % 4 == 3, size + 1, state // 4 * 4)
    chances = rng.dirichlet(np.full(4, 9), len(state))
    entries = chances.ravel(), (np.repeat(np.arange(len(state)), 4), moves.ravel())
    return state, sparse.csr_array(entries, (len(state), size + 2))


@pytest.mark.parametrize("family", ["expander", "ring", "plane", "small cycles"])
def test_large_models_against_a_linear_solve(family):
    state, P = large_component(family, np.random.default_rng(0))
    size = len(state) // 2
    model = sl.MDP.from_pairs(state, np.arange(len(state)) % 2, P, np.zeros(len(state)), 1)
    for sign in (1, -1):
        solution = sl.solve(model, criterion="probability", goal=[size], minimize=sign < 0)
        assert solution.relative_bound <= 1e-6
        chain = P[2 * np.arange(size) + np.array(solution.choices[:size])]
        system = sparse.eye_array(size) - chain[:, :size]
        attained = spsolve(system.tocsc(), chain[:, [size]].toarray())
        assert solution.values[:size] == pytest.approx(attained, rel=1e-6, abs=0)
        q = (P @ np.append(attained, [1, 0])).reshape(size, 2)
        assert (sign * q).max(axis=1) == pytest.approx(sign * attained, rel=1e-6, abs=0)
