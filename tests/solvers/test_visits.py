"""A solution's visits, against dense linear algebra and `evaluate`."""

import numpy as np
import pytest

import sterling as sl
from sterling.solvers import visits
from sterling.solvers.formulation import Formulation
from sterling.solvers.objective import Objective
from sterling.solvers.visits import Following, visits_by_state


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("forest", {}),
        ("forest", {"criterion": "average"}),
        ("forest", {"horizon": 4}),
        ("forest", {"ambiguity": 0.2}),
        ("forest", {"ambiguity": 0.2, "horizon": 4}),
        ("cliff-walking", {}),
        ("FrozenLake-v1", {"horizon": 30}),
        ("FrozenLake-v1", {"criterion": "probability", "goal": [15], "avoid": [9]}),
        ("FrozenLake-v1", {"criterion": "probability", "goal": [14], "horizon": 9}),
    ],
)
def test_the_table_has_the_visits_that_evaluate_finds(name, options):
    solution = sl.solve(name, **options)
    expected = sl.evaluate(solution, solution.model, **options).visits
    if solution.goal is not None:
        expected = np.where(solution.goal | solution.avoid, 0, expected)
    assert np.atleast_2d(solution.visits).sum(axis=0) == pytest.approx(expected, abs=1e-9)
    assert solution.to_frame().visits.tolist() == solution.visits.ravel().tolist()


@pytest.mark.parametrize("seed", range(5))
def test_visits_of_a_policy_that_randomizes(seed):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.ones(5), (5, 3))
    chances = rng.dirichlet(np.ones(3), 5)
    chances[0] = 0, 1, 0
    model = sl.MDP.from_function(
        lambda s, a: [(p, t, 1.0) for t, p in enumerate(P[s, a])], range(3), 0, states=range(5)
    )
    moves = np.einsum("sa,sat->st", chances, P)

    def found(discount=None, criterion=None, horizon=None):
        formulation = Formulation(model, Objective.of(model, discount, criterion, horizon, None))
        following = Following(formulation.system(), chances.ravel())
        return visits_by_state(formulation, lambda _: following)

    assert found(0.9) == pytest.approx(np.linalg.inv(np.eye(5) - 0.9 * moves)[0])
    assert found(criterion="average") == pytest.approx(np.linalg.matrix_power(moves, 500)[0])
    assert found(0.9, horizon=3)[2] == pytest.approx(0.81 * (moves @ moves)[0])


@pytest.mark.parametrize("horizon", [None, 3])
def test_a_logit_table_shares_a_states_visits_among_its_actions(horizon):
    options = {"discount": 0.9, "horizon": horizon}
    solution = sl.solve("cliff-walking", temperature=1, **options)
    expected = sl.evaluate(solution, solution.model, **options).visits
    assert np.atleast_2d(solution.visits).sum(axis=0) == pytest.approx(expected, abs=1e-9)
    table = solution.to_frame()
    states = [name for name in ("step", "row", "column", "state") if name in table]
    in_state = table.groupby(states, sort=False).visits
    assert in_state.sum().to_numpy() == pytest.approx(solution.visits.ravel())
    assert table.visits.to_numpy() == pytest.approx(in_state.transform("sum") * table.probability)


def test_only_the_table_counts_visits_and_it_outlives_a_failure(monkeypatch, caplog):
    def fail(*_):
        raise sl.SterlingError("Too rare.")

    monkeypatch.setattr(visits, "occupancy", fail)
    solution = sl.solve("forest")
    assert "visits" not in f"{solution}{solution.preview()}{solution._repr_html_()}{caplog.text}"
    assert solution.to_frame().visits.isna().all()
    assert "The visits are left out. Too rare." in caplog.text
