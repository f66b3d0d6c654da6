"""Rates, durations and steps, against published values and exact rational arithmetic."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from exact import linear_solve

import sterling as sl
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.criteria.total import solve_total
from sterling.solvers.method_runner import MethodRunner, WarmStart
from sterling.solvers.problem import BellmanSystem

INF = float("inf")
VANISHING = Fraction(1, 10**40)
"""An interest rate β at which β v is the gain, to far more digits than a float has."""


def naor():
    def events(present, action):
        if action == "admit":
            yield 0.9, present + 1, 10
        if present:
            yield 1, present - 1, 0

    def actions(present):
        return ["admit", "refuse"] if present < 20 else ["refuse"]

    return sl.MDP.from_rates(events, actions, 0, lambda present, _: -present)


def test_naors_queue():
    solution = sl.solve(naor(), criterion="average")
    assert round(solution.start_value, 6) == 5.767771
    assert solution.choices.tolist() == ["admit"] * 4 + ["refuse"] * 17
    shares = 0.9 ** np.arange(5) / (0.9 ** np.arange(5)).sum()
    assert solution.visits[:5] == pytest.approx(shares)
    assert naor().under(solution.policy).stationary()[:5] == pytest.approx(shares)
    assert "average reward per unit of time" in str(solution)
    assert "0.9 per unit of time" in str(sl.solve(naor(), discount=0.9))


def test_hiv_therapy():
    counts = {"A": [1251, 350, 116, 17], "B": [0, 731, 512, 15], "C": [0, 0, 1312, 437]}
    care = {"A": 2756, "B": 3052, "C": 9007}

    def outcomes(state, therapy, step):
        is_combined = therapy == "combination" and step < 2
        for after, count in zip(["A", "B", "C", "dead"], counts[state], strict=True):
            chance = count / sum(counts[state])
            if is_combined:
                chance = 1 - 0.509 * (1 - chance) if after == state else 0.509 * chance
            if after == "dead":
                yield chance, after, 0
            else:
                cost = (care[after] + 2278 + 2086.5 * is_combined) / 1.06 ** (step + 1)
                yield chance, after, {"cost": cost, "life_years": 1}

    model = sl.MDP.from_function(
        outcomes, ["mono", "combination"], "A", horizon=20, terminal=["dead"]
    )
    assert list(model.states) == ["A", "B", "C", "dead"]
    cost, years = (
        sl.evaluate(lambda _: "combination", model, baseline=lambda _: "mono", reward=name)
        for name in model.measures
    )
    assert round(cost.difference / years.difference, 4) == 6275.9556


def random_spec(rng, times, size=4):
    """{state: {action: [(weight, next state, reward, time, ends), ...]}}"""
    return {
        state: {
            action: [
                (
                    int(rng.integers(1, 5)),
                    int(rng.integers(size)),
                    int(rng.integers(-5, 6)),
                    int(rng.choice(times)),
                    bool(rng.random() < 0.05),
                )
                for _ in range(rng.integers(1, 3))
            ]
            for action in range(rng.integers(1, 3))
        }
        for state in range(size)
    }


def semi_markov(spec):
    def outcomes(state, action):
        total = sum(row[0] for row in spec[state][action])
        for weight, after, reward, time, ends in spec[state][action]:
            yield weight / total, after, {"reward": reward, "days": time}, ends

    box = range(len(spec))
    model = sl.MDP.from_function(outcomes, lambda state: list(spec[state]), None, states=box)
    return model.replace(duration="days")


def semi_markov_values(spec, policy, discount):
    """v = Σ π p (r + γ^τ v′), for a policy {state: {action: probability}}."""
    rows = [[Fraction(s == t) for t in spec] for s in spec]
    paid = [Fraction(0)] * len(spec)
    for state, chances in policy.items():
        for action, chance in chances.items():
            total = sum(row[0] for row in spec[state][action])
            for weight, after, reward, time, ends in spec[state][action]:
                share = Fraction(chance) * weight / total
                paid[state] += share * reward
                rows[state][after] -= 0 if ends else share * Fraction(discount) ** time
    return np.array(linear_solve(rows, paid))


def every_policy(spec):
    for actions in itertools.product(*spec.values()):
        yield {state: {action: 1} for state, action in enumerate(actions)}


def as_dict(solution):
    return {state: {int(action): 1} for state, action in enumerate(solution.choices)}


def random_policy(spec):
    return {s: {0: 0.25, 1: 0.75} if len(spec[s]) > 1 else {0: 1} for s in spec}


def assert_within(found, exact, bound):
    assert bound < 1e-6
    assert all(abs(Fraction(x) - y) <= bound + 1e-30 for x, y in zip(found, exact, strict=True))


def check_solution(model, spec, values, **objective):
    """`values(policy)` are the exact values, or gains."""
    best = np.max(list(map(values, every_policy(spec))), axis=0)
    solution = sl.solve(model, **objective)
    assert_within(
        solution.values if solution.gain is None else solution.gain, best, solution.error_bound
    )
    assert_within(values(as_dict(solution)), best, solution.error_bound)
    assert solution.q.max(axis=1) == pytest.approx(solution.values, abs=1e-5)
    mixed = random_policy(spec)
    estimate = sl.evaluate(mixed, model, **objective)
    found = estimate.values if estimate.gain is None else estimate.gain
    assert_within(found, values(mixed), estimate.error_bound)


@pytest.mark.parametrize("seed", range(25))
def test_durations(seed):
    spec = random_spec(np.random.default_rng(seed), [1, 2, 7, 30])
    model = semi_markov(spec)
    for discount in 0.5, 0.999:
        values = functools.partial(semi_markov_values, spec, discount=discount)
        check_solution(model, spec, values, discount=discount)

    def gains(policy):
        return VANISHING * semi_markov_values(spec, policy, 1 - VANISHING)

    check_solution(model, spec, gains, criterion="average")


def circles_in_no_time(spec):
    states = set(spec)
    for _ in spec:
        states = {
            state
            for state in states
            for rows in spec[state].values()
            if all(after in states and not time and not ends for _, after, _, time, ends in rows)
        }
    return bool(states)


@pytest.mark.parametrize("seed", range(25))
def test_steps_that_take_no_time(seed):
    spec = random_spec(np.random.default_rng(seed), [0, 1, 3])
    model = semi_markov(spec)
    if not circles_in_no_time(spec):
        values = functools.partial(semi_markov_values, spec, discount=0.99)
        check_solution(model, spec, values, discount=0.99)
    elif not model.terminal.any():
        with pytest.raises(sl.SterlingError, match="cycle that takes no time"):
            sl.solve(model, discount=0.99)


def rates_values(spec, pay, policy, interest):
    """Until the next event, v = (ρ + Σ rate (r + v′)) / (β + Σ rate)."""
    rows = [[Fraction(s == t) for t in spec] for s in spec]
    paid = [Fraction(0)] * len(spec)
    for state, chances in policy.items():
        for action, chance in chances.items():
            events = spec[state][action]
            share = Fraction(chance) / (interest + sum(event[0] for event in events))
            paid[state] += share * pay[state][action]
            for rate, after, reward, _, ends in events:
                paid[state] += share * rate * reward
                rows[state][after] -= 0 if ends else share * rate
    return np.array(linear_solve(rows, paid))


@pytest.mark.parametrize("seed", range(25))
def test_rates(seed):
    rng = np.random.default_rng(seed)
    spec = random_spec(rng, [1])
    spec[3] = {0: []}  # It is absorbing, and goes on paying.
    pay = rng.integers(1, 6, (4, 2)).tolist()
    model = sl.MDP.from_rates(
        lambda s, a: [(rate, to, reward, ends) for rate, to, reward, _, ends in spec[s][a]],
        lambda s: list(spec[s]),
        None,
        lambda s, a: pay[s][a],
        states=range(4),
    )
    for discount in 0.5, 0.99:
        interest = Fraction(-math.log(discount))
        values = functools.partial(rates_values, spec, pay, interest=interest)
        check_solution(model, spec, values, discount=discount)

    def gains(policy):
        return VANISHING * rates_values(spec, pay, policy, VANISHING)

    check_solution(model, spec, gains, criterion="average")


@pytest.mark.parametrize("seed", range(8))
def test_a_horizon_with_durations_counts_steps(seed):
    spec = random_spec(np.random.default_rng(seed), [0, 1, 3])
    values = np.zeros(4)
    for _ in range(5):
        values = [
            max(
                sum(w * (r + (not ends) * 0.8**time * values[to]) for w, to, r, time, ends in rows)
                / sum(row[0] for row in rows)
                for rows in spec[state].values()
            )
            for state in spec
        ]
    model = semi_markov(spec)
    for method in "auto", "policy_iteration":
        solution = sl.solve(model, method, discount=0.8, horizon=5)
        assert solution.values[0] == pytest.approx(values)
    estimate = sl.evaluate(solution.policy, model, discount=0.8, horizon=5)
    assert estimate.values[0] == pytest.approx(values)
    assert estimate.visits == pytest.approx(solution.visits.sum(axis=0) * ~model.terminal)


class ByStep:
    """A random model with idle states, missing actions and dead ends, solved by recursion."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.specs = [random_spec(rng, [1]) for _ in range(4)]
        for spec in self.specs[1:]:
            state = int(rng.integers(4))
            idle, barred = [(1, state, 0, 1, False)], [(1, state, -INF, 1, False)]
            spec[state] = [{}, {0: idle}, {0: idle, 1: idle}, {1: barred}][rng.integers(4)]
        self.model = sl.MDP.from_function(
            self.outcomes, lambda state, step: list(self.specs[step][state]), [0, 1], horizon=4
        )

    def outcomes(self, state, action, step):
        rows = self.specs[step][state][action]
        total = sum(row[0] for row in rows)
        return [(weight / total, to, reward, ends) for weight, to, reward, _, ends in rows]

    def value(self, state, step, horizon, choose=max, final=lambda _: 0):
        if step == horizon:
            return final(state)
        q = [
            sum(
                p * (r + (0 if ends else 0.9 * self.value(to, step + 1, horizon, choose, final)))
                for p, to, r, ends in self.outcomes(state, action, step)
            )
            for action in self.specs[step][state]
        ]
        return choose(q) if q else 0

    def chance(self, state, step, goal):
        if state == goal or step == 4:
            return state == goal
        chances = [
            sum(
                p * (to == goal if ends else self.chance(to, step + 1, goal))
                for p, to, r, ends in self.outcomes(state, action, step)
                if r > -INF
            )
            for action in self.specs[step][state]
        ]
        return max(chances, default=0)

    def check(self, values, horizon, **options):
        assert not np.isnan(values[0][self.model.start > 0]).any()
        for (step, position), found in np.ndenumerate(values[:-1]):
            state = self.model.states[position]
            if not (np.isnan(found) or self.model.terminal[position]):
                assert found == pytest.approx(self.value(state, step, horizon, **options))


@pytest.mark.parametrize("seed", range(40))
def test_dynamics_by_step(seed, tmp_path):
    case = ByStep(seed)
    model = case.model.replace(discount=0.9)
    solution = sl.solve(model)
    case.check(solution.values, 4)
    case.check(sl.solve(model, horizon=2).values, 2)
    case.check(sl.evaluate(solution.policy, model).values, 4)
    case.check(sl.evaluate("random", model).values, 4, choose=np.mean)
    final = np.where(model.terminal, 0, np.array(model.states) + 1)
    by_label = dict(zip(model.states, final, strict=True))
    case.check(sl.solve(model, terminal_values=final).values, 4, final=lambda s: by_label.get(s, 0))
    assert np.isclose(sl.solve(model.unrolled()).start_value, solution.start_value)

    goal = model.states[-1]
    chance = (case.chance(0, 0, goal) + case.chance(1, 0, goal)) / 2
    surest = sl.solve(model, criterion="probability", goal=[goal], discount=1)
    assert surest.start_value == pytest.approx(chance)
    followed = sl.evaluate(surest.policy, model, criterion="probability", goal=[goal])
    assert followed.value == pytest.approx(chance)

    model.save(tmp_path / "model.npz")
    assert np.array_equal(sl.solve(sl.read_model(tmp_path / "model.npz")).q, solution.q)
    table = sl.MDP.from_table(
        model.to_frame(), 0.9, start={0: 0.5, 1: 0.5}, columns={"step": "step"}
    )
    assert np.isclose(sl.solve(table).start_value, solution.start_value)


def test_returns_by_step():
    def outcomes(total, bet, step):
        return [(0.5, total + bet * (step + 1), 1), (0.5, total, 1)]

    model = sl.MDP.from_function(outcomes, [0, 1], 0, horizon=3)
    estimate = sl.evaluate(lambda _, step: int(step != 1), model, terminal_values=float, seed=0)
    assert estimate.value == 3 + (1 + 3) / 2
    returns, counts = np.unique(estimate.returns, return_counts=True)
    assert returns.tolist() == [3, 4, 6, 7]
    assert counts / counts.sum() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("back", [0, 1])
def test_the_bound_of_a_total_covers_the_rounding_of_derived_equations(back):
    def system(share):
        rows = [[0.5, 0.5 * (1 + share), 0], [0, 0, 0.75], [0, 0, 1]]
        rows[1][back] = 0.25
        P = np.array(rows) / np.sum(rows, axis=1, keepdims=True)
        return BellmanSystem.of(sl.MRP(P, [3 * (1 + share), 1, 0]).transitions, 1.0)

    def solved(problem):
        return solve_total(problem, MethodRunner(), 1e-6, WarmStart())

    given = system(0)
    derived = solved(BellmanSystem(given.equations, given.traits._replace(derived=4000.0)))
    moved = np.abs(solved(system(2000 * EPSILON)).values - derived.values).max()
    assert solved(given).bound < moved < derived.bound
