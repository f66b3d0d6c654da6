"""Published costs of perishable stock and of lost sales."""

import numpy as np
import pytest
from scipy import stats

import sterling as sl


@pytest.mark.parametrize(
    ("lead_time", "optimal", "best_base_stock", "level"),
    [(1, 4.041, 4.163, 12), (2, 4.395, 4.639, 16), (3, 4.599, 4.975, 20), (4, 4.729, 5.198, 25)],
)
def test_lost_sales_cost_what_zipkin_found(lead_time, optimal, best_base_stock, level):
    model = sl.problems.lost_sales(lead_time)
    assert sl.solve(model, criterion="average").start_value == pytest.approx(optimal, abs=5e-4)

    def cost(level):
        def base_stock(state):
            return max(level - sum(state), 0)

        return sl.evaluate(base_stock, model, criterion="average").value

    assert cost(level) == pytest.approx(best_base_stock, abs=5e-4)
    assert cost(level - 1) > cost(level) < cost(level + 1)


def test_perishable_stock_is_the_model_in_which_each_demand_is_listed():
    cdf = stats.gamma(4).cdf(np.arange(60) + 0.5)
    chances = np.diff(cdf, prepend=0, append=1).tolist()

    def outcomes(state, order):
        due, fresh, old = state
        for demand, chance in enumerate(chances):
            waste = max(old - demand, 0)
            kept = max(fresh - max(demand - old, 0), 0)
            short = max(demand - fresh - old, 0)
            yield chance, (order, due, kept), 3 * order + 5 * short + 7 * waste + kept

    box = (range(6),) * 3
    listed = sl.MDP.from_function(outcomes, range(6), (0, 0, 0), 0.99, states=box, minimize=True)
    found = sl.solve(sl.problems.perishable(max_order=5))
    assert np.allclose(found.values, sl.solve(listed).values, rtol=0, atol=2e-6)


def test_perishable_stock_with_a_life_of_four_days():
    model = sl.problems.perishable(life=4)
    assert len(model.states) == 161_051
    assert sl.solve(model).start_value == pytest.approx(1501.9648, abs=1e-4)
