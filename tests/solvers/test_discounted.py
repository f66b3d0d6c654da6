"""The stages of `auto` that use a model's structure, against exact rational policy iteration."""

import itertools
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from exact import Exact
from scipy import sparse

import sterling as sl
from sterling.arrays import INDEX, frozen
from sterling.models.rows import SharedRows
from sterling.solvers import ordering, problem as problems, sweeping
from sterling.solvers.criteria.discounted import solve_discounted
from sterling.solvers.feedback import one_way_order
from sterling.solvers.method_runner import MethodRunner, WarmStart
from sterling.solvers.methods import adaptive, classic
from sterling.solvers.methods.banded import banded_policy_iteration
from sterling.solvers.methods.doubling import policy_iteration_by_doubling
from sterling.solvers.methods.one_way import one_way_policy_iteration
from sterling.solvers.problem import BellmanSystem
from sterling.solvers.small_blocks import LARGEST_BLOCK, solve_by_blocks
from sterling.solvers.solver_state import SolverState

SIZE = 12


def random_spec(shape, rng):
    """The states are shuffled in most models, and some end or have no action."""
    names = rng.permutation(SIZE) if rng.random() < 0.7 else np.arange(SIZE)
    ends = rng.random() < 0.4

    def successors(state):
        onward = np.minimum(state + rng.integers(0, 4, 3), SIZE - 1)
        return {
            "acyclic": onward,
            "reset": onward if rng.random() < 0.7 else rng.integers(0, 3, 2),
            "queue": np.clip(state + np.array([-1, 0, 1, rng.integers(-2, 3)]), 0, SIZE - 1),
            "sure": rng.integers(SIZE, size=1),
            "any": rng.integers(SIZE, size=4),
        }[shape]

    def outcomes(state):
        after = successors(state)
        chances = (rng.multinomial(16 - len(after), np.ones(len(after)) / len(after)) + 1) / 16
        reward = rng.integers(-8, 9) / 4
        row = [(p, int(names[s]), reward, False) for p, s in zip(chances, after, strict=True)]
        if ends and rng.random() < 0.1:
            if shape == "sure":
                return [(1.0, 0, reward, True)]
            return [(0.5, 0, reward, True), *((p / 2, *rest) for p, *rest in row)]
        return row

    spec = {int(names[s]): {a: outcomes(s) for a in range(rng.integers(1, 4))} for s in range(SIZE)}
    if ends and shape != "queue":
        spec[int(names[-1])] = {}
    return dict(sorted(spec.items()))


def problem_of(spec, discount):
    model = sl.MDP.from_function(lambda s, a: spec[s][a], spec.__getitem__, list(spec))
    return BellmanSystem.of(model.transitions, discount)


def with_shared_rows(problem):
    """The same problem, with each pattern of moves stored once, and reached by a shift."""
    offsets, successor, probability = problem.equations.rows.listed()
    shift = np.minimum.reduceat(successor, offsets[:-1])
    numbers = {}
    pattern = [
        numbers.setdefault((tuple(successor[i:j] - low), tuple(probability[i:j])), len(numbers))
        for i, j, low in zip(offsets[:-1], offsets[1:], shift, strict=True)
    ]
    distances, chances = zip(*numbers, strict=True)
    first = np.cumsum([0, *map(len, distances)])
    arrays = pattern, shift, first, np.concatenate(distances), first[:-1]
    rows = SharedRows(*(frozen(a, INDEX) for a in arrays), frozen(np.concatenate(chances)))
    return BellmanSystem.of_rows(problem.equations.pairs, rows, problem.reward, like=problem)


def optimum(exact, policy, discount):
    """Rational policy iteration, from the given policy."""
    while True:
        values = [*exact.discounted(policy, discount), 0]

        def q(row, values=values):
            return row[1] + Fraction(discount) * sum(p * values[s] for s, p in row[0].items())

        options = exact.options[:-1]
        if all(max(map(q, rows.values())) == v for rows, v in zip(options, values, strict=False)):
            return values[:-1]
        policy = [max(rows, key=lambda a, rows=rows: q(rows[a])) for rows in options]


def check(method, shape, seeds, discounts=(0.5, 0.99, 1 - 2.0**-20)):
    """Returns the most iterations. The method must finish by itself, on both kinds of rows."""
    most = 0
    for seed in seeds:
        spec = random_spec(shape, np.random.default_rng(seed))
        discount = discounts[seed % len(discounts)]
        exact = Exact(spec)
        plain = problem_of(spec, discount)
        for problem in (plain, with_shared_rows(plain)):
            runner = MethodRunner(method)
            result = solve_discounted(problem, runner, 1e-7, WarmStart())
            assert not runner.handed_over, seed
            assert result.bound <= max(1e-7, 2e-14 / (1 - discount) ** 2), seed
            first = problem.equations.pairs
            policy = [int(result.policy[s] - first[s]) if spec[s] else None for s in spec]
            best = optimum(exact, policy, discount)
            attained = exact.discounted(policy, discount)
            for state in spec:
                assert abs(Fraction(result.values[state]) - best[state]) <= result.bound, seed
                assert best[state] - attained[state] <= result.bound, seed
            most = max(most, len(runner.residuals) - 1)
    return most


@pytest.fixture(autouse=True)
def _kernels_return_often(monkeypatch):
    monkeypatch.setattr(ordering, "OUTCOMES_PER_CALL", 25)


def in_one_way_order(solver):
    return one_way_policy_iteration(solver, one_way_order(solver.problem))


@pytest.mark.parametrize("shape", ["acyclic", "reset"])
def test_a_model_that_flows_one_way_takes_one_iteration_and_one_refinement(shape):
    assert check(in_one_way_order, shape, range(12)) <= 2


def test_elimination_within_a_band():
    assert check(partial(banded_policy_iteration, most_work=8), "queue", range(12)) <= 8


@pytest.mark.parametrize("moves", [[-3, 0, 1], [-1, 0, 3]])
def test_each_elimination_gives_the_values_of_a_policy_in_a_lopsided_band(moves):
    rng = np.random.default_rng(0)
    size = 200
    successors = np.clip(np.arange(size)[:, None, None] + np.tile(moves, (2, 1)), 0, size - 1)
    chances = rng.dirichlet(np.ones(3), (size, 2))
    model, _ = chain_of(successors, chances, rng.random((size, 2)), 0.999, np.arange(size))
    problem = BellmanSystem.of(model.transitions, 0.999)
    solver = SolverState(problem)
    for _ in itertools.islice(banded_policy_iteration(solver, most_work=8), 4):
        errors = problem.action_values(solver.values).reshape(size, 2) - solver.values[:-1, None]
        assert np.abs(errors).min(axis=1).max() < 1e-11
    assert not solver.is_cold


def test_pointer_jumping():
    assert check(policy_iteration_by_doubling, "sure", range(12)) <= 2


def test_bicgstab_on_rows_that_there_is_no_room_to_copy(monkeypatch):
    monkeypatch.setattr(BellmanSystem, "has_room_for", lambda *_: False)
    monkeypatch.setattr(classic, "_SMALL_FOR_LU", 0)
    monkeypatch.setattr(classic, "solve_by_lu", None)
    check(classic.policy_iteration, "any", range(6), (0.9, 0.999))


def test_sweeps_in_blocks(monkeypatch):
    monkeypatch.setattr(sweeping, "_BLOCK_OUTCOMES", 4)
    calls = []
    sweep = sweeping.PolicySweeps._sweep_in_blocks
    monkeypatch.setattr(
        sweeping.PolicySweeps, "_sweep_in_blocks", lambda *args: calls.append(1) or sweep(*args)
    )
    check(adaptive.auto, "any", range(9))
    assert len(calls) > 20


@pytest.mark.parametrize("shape", ["acyclic", "reset", "queue", "sure", "any"])
def test_auto_chooses_as_it_does_for_a_large_model(shape, monkeypatch):
    monkeypatch.setattr(adaptive, "_TINY", 0)
    check(adaptive.auto, shape, range(20, 26))


def chain_of(successors, chances, rewards, discount, names):
    """A model from arrays with the axes (state, action, outcome), and its Bellman residual."""
    size, actions, length = successors.shape
    state, action = np.divmod(np.arange(size * actions), actions)
    chances = np.broadcast_to(chances, successors.shape).ravel()
    rows = np.repeat(np.arange(len(state)), length)
    P = sparse.csr_array((chances, (rows, names[successors.ravel()])), (len(state), size))

    def residual(values):
        q = rewards + discount * (P @ values).reshape(size, actions)
        return np.abs(q.max(axis=1) - values[names]).max()

    return sl.MDP.from_pairs(names[state], action, P, rewards.ravel(), discount), residual


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("new_states", [1, 12])
def test_replacement_is_solved_at_once_however_its_states_are_numbered(new_states, shuffled):
    size = 3_000
    age = np.arange(size)[:, None]
    kept = np.minimum(age + np.arange(12), size - 1)
    new = np.broadcast_to(np.arange(12) % new_states, kept.shape)
    rewards = -np.hstack([age / 100, np.full((size, 1), 500)])
    names = np.random.default_rng(0).permutation(size) if shuffled else np.arange(size)
    model, residual = chain_of(np.stack([kept, new], axis=1), 1 / 12, rewards, 0.9999, names)
    solution = sl.solve(model)
    assert solution.iterations <= 2
    assert residual(solution.values) < 1e-9


@pytest.mark.parametrize("size", [1_000, 10_000])
def test_the_work_on_a_queue_hardly_grows_with_its_length(size):
    speed = np.array([0.2, 0.4, 0.6])
    length = np.arange(size)[:, None]
    successors = np.clip(length[..., None] + np.tile([1, -1, 0], (3, 1)), 0, size - 1)
    chances = np.stack([np.full(3, 0.35), speed, 0.65 - speed], axis=1)
    rewards = -length / size - speed**2
    model, residual = chain_of(successors, chances, rewards, 0.999999, np.arange(size))
    solution = sl.solve(model)
    assert solution.iterations < 50
    assert residual(solution.values) < 2e-9


@pytest.mark.parametrize("shape", ["reset", "queue", "any"])
def test_auto_lists_no_rows_where_there_is_no_room(shape, monkeypatch):
    monkeypatch.setattr(problems, "_SMALL_COPY", 0)
    monkeypatch.setattr(problems, "_COPY_PER_STORED", 0)
    monkeypatch.setattr(adaptive, "_TINY", 0)
    monkeypatch.setattr(adaptive, "_SWEEPS_ON_TRUST_IF_LARGE", 1)
    monkeypatch.setattr(BellmanSystem, "rebuilt", None)
    monkeypatch.setattr(adaptive, "sweep_order", None)
    monkeypatch.setattr(sweeping, "_CopiedRows", None)
    check(adaptive.auto, shape, range(30, 36))


@pytest.mark.parametrize("seed", range(5))
def test_small_blocks_are_solved_as_a_dense_system_is(seed):
    """Blocks may lead back to earlier ones, and some states are terminal."""
    rng = np.random.default_rng(seed)
    block = np.repeat(np.arange(6), rng.integers(1, 60, 6))
    size = len(block)
    P = rng.random((size, size)) * (rng.random((size, size)) < rng.choice([0.03, 0.3, 1]))
    P = P * (block[:, None] >= block) + 0.01 * np.eye(size)
    P /= P.sum(axis=1, keepdims=True)
    ends = rng.random(size) < 0.05
    rewards = np.where(ends, 0, rng.normal(size=size))
    problem = BellmanSystem.of(sl.MRP(P, rewards, terminal=ends).transitions, 0.999)
    found = solve_by_blocks(problem, SolverState(problem).policy, np.append(rewards, 0))
    P[ends] = 0
    assert found[:-1] == pytest.approx(np.linalg.solve(np.eye(size) - 0.999 * P, rewards))


@pytest.mark.parametrize("size", [LARGEST_BLOCK, LARGEST_BLOCK + 1])
def test_the_direct_method_on_the_largest_block_and_past_it(size):
    ring = sl.MRP(np.roll(np.eye(size), 1, axis=1), np.arange(size) == 0, 0.99, start=0)
    assert sl.solve(ring, "direct").start_value == pytest.approx(1 / (1 - 0.99**size))
