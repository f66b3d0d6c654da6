"""The graph algorithms, against SciPy and against their definitions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import sterling as sl
from sterling.solvers import end_components as lasting
from sterling.solvers.ordering import rewarding_components, strong_components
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


def end_components_by_definition(problem, allowed):
    """Drop the pairs that may leave their strong component, until there are none."""
    inside = allowed.copy()
    while True:
        labels = scipy_components(problem, inside)
        pair, source, target = edges(problem, inside)
        leaving = pair[labels[source] != labels[target]]
        if not len(leaving):
            return inside, labels
        inside[leaving] = False


@pytest.mark.parametrize("room", [3, 1000])
def test_end_components(room, monkeypatch):
    monkeypatch.setattr(lasting, "_WATCHES_PER_STATE", 0)
    monkeypatch.setattr(lasting, "_SPARE_WATCHES", room)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        problem = random_problem(rng)
        allowed = rng.random(problem.num_pairs) < 0.9
        expected, labels = end_components_by_definition(problem, allowed)
        inside, component = lasting.end_components(problem, allowed)
        assert (inside == expected).all()
        members = np.unique(problem.state[inside])
        assert np.flatnonzero(component >= 0).tolist() == members.tolist()
        found, labels = component[members], labels[members]
        assert ((found[:, None] == found) == (labels[:, None] == labels)).all()
        assert set(found) == set(range(len(set(found))))


def test_only_the_states_that_may_lead_to_a_reward_are_listed():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        problem = random_problem(rng)
        problem = problem.with_reward(1.0 * (rng.random(problem.num_pairs) < 0.05))
        _, source, target = edges(problem, problem.every_pair())
        leads = np.zeros(problem.size + 1, bool)
        leads[problem.state[problem.reward != 0]] = True
        for _ in range(problem.size):
            leads[source[leads[target]]] = True
        allowed = problem.every_pair()
        order = rewarding_components(problem, allowed, np.zeros(problem.size + 1)).order
        assert sorted(order) == np.flatnonzero(leads).tolist()
        assert (allowed == leads[problem.state]).all()
