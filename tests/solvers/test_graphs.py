"""The graph algorithms, against SciPy and against their definitions."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import sterling as sl
from sterling.solvers.ordering import strong_components
from sterling.solvers.problem import BellmanSystem


def random_problem(rng, most_states=40):
    """Mostly short moves, so that there are components of all sizes. Some states are terminal."""
    size = int(rng.integers(2, most_states))
    state = np.repeat(np.arange(size), np.append(1, rng.integers(0, 4, size - 1)))
    action = np.arange(len(state)) - np.searchsorted(state, state)
    P = np.zeros((len(state), size))
    for pair, source in enumerate(state):
        successors = np.clip(source + rng.integers(-2, 4, rng.integers(1, 3)), 0, size - 1)
        P[pair, successors] = 1
    P /= P.sum(axis=1, keepdims=True)
    model = sl.MDP.from_pairs(state, action, P, -np.ones(len(state)), 1)
    return BellmanSystem.of(model.transitions, 1.0)


def edges(problem, allowed):
    offsets, successor, _ = problem.equations.rows.listed()
    pair = np.repeat(np.arange(problem.num_pairs), np.diff(offsets))
    kept = allowed[pair]
    return pair[kept], problem.state[pair[kept]], successor[kept]


def scipy_components(problem, allowed):
    _, source, target = edges(problem, allowed)
    graph = sparse.csr_array((np.ones(len(source)), (source, target)), (problem.size + 1,) * 2)
    return connected_components(graph, connection="strong")[1]


def test_strong_components_are_in_reverse_topological_order():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        problem = random_problem(rng)
        allowed = rng.random(problem.num_pairs) < 0.9
        order, offsets, component = strong_components(problem, allowed)
        labels = scipy_components(problem, allowed)
        assert ((component[:, None] == component) == (labels[:, None] == labels)).all()
        assert sorted(order) == list(range(problem.size))
        assert (component[order] == np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))).all()
        _, source, target = edges(problem, allowed)
        assert ((component[target] <= component[source]) | (target == problem.size)).all()
