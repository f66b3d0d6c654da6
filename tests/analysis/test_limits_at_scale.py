"""Limits and frontiers beside prohibitive amounts, in odd units, and when HiGHS fails."""

import numpy as np
import pytest
from scipy.optimize import OptimizeResult, linprog
from visits_program import ARGUMENTS, optimum, random_case, worn_machine

import sterling as sl
from sterling.analysis.constrained import refinement

INFEASIBLE, UNBOUNDED, FAILED = 2, 3, 4


def one_choice(**amounts):
    """Each action has a cost, hours and an output, and ends the episode."""

    def outcomes(_, action):
        yield 1, 0, dict(zip(["cost", "hours", "output"], amounts[action], strict=True)), True

    return sl.MDP.from_function(outcomes, list(amounts), start=0)


@pytest.mark.parametrize("criterion", ARGUMENTS)
@pytest.mark.parametrize("measure", [0, 1])
def test_an_action_with_a_prohibitive_amount_changes_nothing(criterion, measure):
    case = random_case(2, criterion)
    least, most = optimum(case, {"a": -1}), optimum(case, {"a": 1})
    limit = {"a": least.fun + 0.05 * (-most.fun - least.fun if most.success else 1)}
    copy = case.amounts[:, :, :1].copy()
    copy[measure] = [-1e9, 1e9][measure]
    wider = case._replace(
        moves=np.hstack([case.moves, case.moves[:, :1]]), amounts=np.dstack([case.amounts, copy])
    )
    solution = sl.solve(wider.model(), at_most=limit, **ARGUMENTS[criterion])
    assert solution.start_value == pytest.approx(-optimum(case, {"reward": 1}, limit).fun, abs=1e-6)
    assert solution.measures["a"] == pytest.approx(limit["a"], abs=1e-7)


@pytest.mark.parametrize("huge", [1e9, 1e12])
def test_a_huge_amount_meets_a_limit_with_a_tiny_probability(huge):
    model = one_choice(cheap=(1, 6, 1), rush=(3, 2, huge), slow=(2, 2.75, 2.75))
    solution = sl.solve(model, discount=0.9, at_most={"hours": 2.5}, at_least={"output": 7.5})
    assert solution.start_value == pytest.approx(7 / 3)

    solution = sl.solve(model, discount=0.9, at_least={"output": 7.5})
    assert solution.policy.probabilities(0)[1] == pytest.approx(6.5 / (huge - 1), abs=0)
    with pytest.raises(sl.SterlingError, match="The least that can be reached is 2"):
        sl.solve(model, discount=0.9, at_most={"hours": 1.5}, at_least={"output": 7.5})


@pytest.mark.parametrize(
    ("gains", "excesses", "best"),
    [
        # The second and the third column just meet the first limit.
        ([-0.78, -3.22, -1.82], [[3.48, -0.52, 0.25], [6.5, -1e12, 4.7]], -(0.805 + 0.9464) / 0.77),
        ([-7, -15.5, -11], [[858, -6e-9, 4e-9], [8, -6.25e11, -6.25e10]], -12.8),
    ],
)
def test_programs_that_the_first_solver_fails_on(gains, excesses, best):
    matrix = np.block([[np.ones(3), np.zeros(2)], [np.array(excesses), np.eye(2)]])
    vertex = refinement.maximize(np.append(gains, [0, 0]), matrix, np.eye(3)[0])
    assert vertex.x[:3] @ gains == pytest.approx(best)
    assert vertex.duals[0] == pytest.approx(best)


def within_budget():
    return sl.solve(worn_machine(), criterion="average", at_most={"repairs": 0.1})


@pytest.mark.parametrize("status", [INFEASIBLE, UNBOUNDED, FAILED])
def test_a_failure_of_highs_is_no_verdict_on_the_limits(monkeypatch, status):
    failure = OptimizeResult(status=status, success=False)
    monkeypatch.setattr(refinement, "linprog", lambda *_, **__: failure)
    with pytest.raises(sl.SterlingError, match="Rounding hides"):
        within_budget()


@pytest.mark.parametrize("status", [UNBOUNDED, FAILED])
def test_another_method_takes_over_from_one_that_fails(monkeypatch, status):
    def without_simplex(*arguments, **options):
        if options["method"] == "highs-ds":
            return OptimizeResult(status=status, success=False)
        return linprog(*arguments, **options)

    monkeypatch.setattr(refinement, "linprog", without_simplex)
    assert within_budget().start_value == pytest.approx(3.1)


def test_a_mix_that_its_prices_do_not_prove_best_is_refused(monkeypatch):
    def without_prices(*arguments, **options):
        result = linprog(*arguments, **options)
        if result.success:
            result.eqlin.marginals[:] = 0
        return result

    monkeypatch.setattr(refinement, "linprog", without_prices)
    with pytest.raises(sl.SterlingError, match="Rounding hides"):
        refinement.maximize(np.array([1.0, 2.0]), np.ones((1, 2)), np.ones(1))


@pytest.mark.parametrize("units", [(1e9, 1e-9), (1e-12, 1e12)])
def test_a_frontier_does_not_depend_on_the_units(units):
    def frontier(model):
        return sl.frontier(model, "cost", "repairs", minimize="repairs", horizon=12)

    plain, scaled = frontier(worn_machine()), frontier(worn_machine(*units))
    assert scaled.costs / units[0] == pytest.approx(plain.costs)
    assert scaled.effects / units[1] == pytest.approx(plain.effects)


def test_a_prohibitive_cost_at_one_end_of_a_frontier_does_not_blur_the_other():
    model = one_choice(a=(1, 0, 1), b=(2, 0, 3), c=(3, 0, 3.2), d=(4, 0, 4), e=(1e12, 0, 5))
    assert sl.frontier(model, "cost", "output", discount=0.9).costs.tolist() == [1, 2, 4, 1e12]
