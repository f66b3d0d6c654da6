"""`tune`, against published costs and `evaluate`."""

import functools
import itertools

import numpy as np
import pytest

import sterling as sl


def base_stock(pipeline, level):
    return max(level - sum(pipeline), 0)


@pytest.mark.parametrize(
    ("lead_time", "levels", "optimal", "best"),
    [
        (1, range(30), 4.041, 4.163),
        (2, range(12, 20), 4.395, 4.639),
        (3, range(19, 22), 4.599, 4.975),
        (4, range(24, 27), 4.729, 5.198),
    ],
)
def test_base_stock_with_lost_sales(lead_time, levels, optimal, best):
    """Zipkin (2008). One limit for all the lead times lets them share their compiled outcomes."""
    model = sl.problems.lost_sales(lead_time, max_position=29)
    tuned = sl.tune(base_stock, model, {"level": levels}, criterion="average")
    assert (tuned.optimum, tuned.value) == pytest.approx((optimal, best), abs=5e-4)
    assert tuned.gap == pytest.approx(tuned.value - tuned.optimum)
    assert tuned.on_edge == ()


def reorder(stock, point, level):
    return max(level - stock, 0) if stock <= point else 0


@pytest.fixture(scope="module")
def shop():
    """It holds up to 6 units."""

    def outcomes(stock, order):
        for demand, probability in enumerate([0.2, 0.3, 0.3, 0.2]):
            left = max(stock + order - demand, 0)
            yield (
                probability,
                left,
                3 * (order > 0) + 0.5 * left + 4 * max(demand - stock - order, 0),
            )

    return sl.MDP.from_function(outcomes, lambda s: range(7 - s), 0, 0.9, minimize=True)


@pytest.mark.parametrize(
    "options", [{}, {"criterion": "average"}, {"horizon": 5}, {"ambiguity": 0.2}], ids=str
)
def test_every_combination_has_the_value_that_evaluate_gives(shop, options):
    tuned = sl.tune(reorder, shop, {"point": range(3), "level": np.arange(2, 9)}, **options)
    expected = np.full((3, 7), np.nan)
    for point, level in itertools.product(range(3), range(2, 7)):
        rule = functools.partial(reorder, point=point, level=level)
        expected[point, level - 2] = sl.evaluate(rule, shop, **options).value
    assert tuned.values == pytest.approx(expected, nan_ok=True)
    assert tuned.value == pytest.approx(np.nanmin(expected))
    assert tuned.value == pytest.approx(sl.evaluate(tuned, shop, **options).value)
    assert tuned.policy(0) == tuned.parameters["level"]
    assert tuned.optimum == pytest.approx(sl.solve(shop, **options).start_value)
    table = tuned.to_frame()
    assert table.fault.notna().tolist() == (table.level > 6).tolist()
    assert "6 with an action that is not available, such as point=0, level=7" in str(tuned)


def test_a_best_value_on_the_edge_is_said(shop):
    narrow = sl.tune(reorder, shop, {"point": [0], "level": [3, 1, 2]})
    assert (narrow.parameters, narrow.on_edge) == ({"point": 0, "level": 3}, ("level",))
    assert "level is the greatest that was tried, so widen its range" in str(narrow)
    cut_off = sl.tune(reorder, shop, {"point": [0], "level": [2, 3, 7]})
    assert "level is the greatest whose actions are available" in str(cut_off)
    plateau = sl.tune(
        lambda stock, level: reorder(stock, 0, min(level, 2)), shop, {"level": range(5)}
    )
    assert (plateau.parameters, plateau.on_edge) == ({"level": 2}, ())
    assert "tied with 2 others" in str(plateau)


def test_a_rule_may_randomize_read_the_step_or_never_end():
    def mixed(age, step, chance):
        return {"cut": chance, "wait": 1 - chance} if step == 2 else "wait"

    tuned = sl.tune(mixed, "forest", {"chance": [0, 0.5, 1]}, horizon=3)
    assert tuned.values[1] == pytest.approx(tuned.values[[0, 2]].mean())

    def around(cell, value):
        return "down" if cell.column == 11 else "up" if cell.row > value else "right"

    tuned = sl.tune(around, "cliff-walking", {"value": range(4)})
    assert tuned.values == pytest.approx([-17, -15, -13, -np.inf])
    assert tuned.to_frame().parameter_value.tolist() == [0, 1, 2, 3]


def test_the_plot_has_each_parameter_with_the_others_at_their_best(shop, tmp_path):
    tuned = sl.tune(reorder, shop, {"point": range(3), "level": range(2, 7)})
    by_point, by_level = (axes.lines[0].get_ydata() for axes in tuned.plot().axes)
    assert by_point == pytest.approx(tuned.values.min(axis=1))
    assert by_level == pytest.approx(tuned.values.min(axis=0))


@pytest.mark.parametrize(
    ("rule", "parameters", "message"),
    [
        (3, {"level": [1]}, "must be a function"),
        (reorder, {}, "values to try"),
        (reorder, {"point": 1, "level": [1]}, "needs a list"),
        (reorder, {"point": "ab", "level": [1]}, "needs a list"),
        (reorder, {"point": [], "level": [1]}, "no values"),
        (reorder, {"level": [1]}, "missing a required argument: 'point'"),
        (reorder, {"point": [1], "level": [1], "levle": [1]}, "levle"),
        (reorder, {"step": [1]}, "cannot be the name"),
        (reorder, {"point": range(10**12), "level": [1]}, "more than 100,000"),
        (
            reorder,
            {"point": [1], "level": [8, 9]},
            "every combination.*no available action in state 0",
        ),
    ],
)
def test_refusals(shop, rule, parameters, message):
    with pytest.raises(sl.SterlingError, match=message):
        sl.tune(rule, shop, parameters)


def test_an_error_in_the_rule_names_the_parameters(shop):
    with pytest.raises(ZeroDivisionError, match="The rule had size=0"):
        sl.tune(lambda stock, size: 0 // size, shop, {"size": [1, 0]})
