"""What the plots of a solution show, against its table."""

from typing import NamedTuple

import numpy as np
import pytest

import sterling as sl


class Plant(NamedTuple):
    noise: int
    heat: int
    shift: int
    load: int


@pytest.fixture(scope="module")
def plant():
    """Only the heat and the load matter. Each field moves by itself."""

    def outcomes(state, action):
        reward = (state.heat + state.load - 3.5) * (action == "cool")
        for name, value in state._asdict().items():
            yield 0.25, state._replace(**{name: (value + 1) % 4}), reward

    return sl.MDP.from_function(outcomes, ["run", "cool"], Plant(0, 0, 0, 0), 0.9)


def images(figure):
    return [axes.images[0].get_array().filled(np.nan) for axes in figure.axes if axes.images]


def test_many_fields_are_summed_up_over_the_two_that_decide(plant):
    solution = sl.solve(plant)
    figure = solution.plot()
    assert (figure.axes[0].get_ylabel(), figure.axes[0].get_xlabel()) == ("heat", "load")
    table = solution.to_frame().eval("worth = value * visits")
    cells = table.groupby(["heat", "load"])[["worth", "visits"]].sum().unstack()
    values, choices, shares = images(figure)
    assert values == pytest.approx((cells.worth / cells.visits).to_numpy())
    assert shares == pytest.approx(cells.visits.to_numpy() / 10)
    assert (choices == (np.add.outer(range(4), range(4)) > 3)).all()


def test_fields_can_be_chosen_and_held_fixed(plant):
    solution = sl.solve(plant)
    values, _ = images(solution.plot(fields=("load", "noise"), at={"heat": 2, "shift": 1}))
    expected = [[solution.value((noise, 2, 1, load)) for noise in range(4)] for load in range(4)]
    assert values == pytest.approx(np.array(expected))
    for options, message in [
        ({"fields": ("heat", "lode")}, "Did you mean 'load'"),
        ({"fields": ("heat", "heat")}, "two different fields"),
        ({"at": {"step": 1}}, "Unknown field 'step'"),
        ({"at": {"heat": 9}}, "Unknown heat 9"),
        ({"at": Plant(0, 0, 0, 0)._asdict()}, "no states to draw"),
        ({"step": 1}, "step must be from 0 to 0"),
    ]:
        with pytest.raises(sl.SterlingError, match=message):
            solution.plot(**options)


def test_a_horizon_is_drawn_over_time(plant):
    solution = sl.solve("forest", horizon=6)
    values, choices = images(solution.plot())
    assert values == pytest.approx(solution.values[:-1].T)
    assert (solution.model.actions.take(choices.astype(int)) == solution.choices.T).all()
    assert solution.plot(step=4).axes[0].lines[0].get_ydata() == pytest.approx(solution.values[4])
    solution = sl.solve(plant, horizon=5)
    assert solution.plot().axes[0].get_xlabel() == "step"
    panels = solution.plot(at={"noise": 0, "shift": 0}).axes
    assert [axes.get_title() for axes in panels[:6:2]] == ["step = 0", "step = 2", "step = 4"]


def test_a_policy_that_randomizes_is_drawn_as_probabilities():
    solution = sl.solve("forest", temperature=1)
    drawn = [line.get_ydata() for line in solution.plot().axes[1].lines]
    assert np.transpose(drawn) == pytest.approx(solution.probabilities)
