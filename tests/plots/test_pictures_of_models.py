"""What the map and the transition diagram of a model show, against how the model was made."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from matplotlib import pyplot
from matplotlib.text import Text

import sterling as sl
from sterling.models.outcome_lists import outcomes_by_state
from sterling.models.terrain import terrain_of
from sterling.plots.gridworlds import DIRECTIONS


def terrain(model):
    moves = [DIRECTIONS[action] for action in model.actions]
    cells = list(map(tuple, model.states))
    return terrain_of(model, outcomes_by_state(model), cells, moves, np.max(cells, axis=0) + 1)


def grid_of(step, **options):
    """Three by three cells. `step` gives a cell's outcome, or None for a plain move."""

    def outcomes(cell, action):
        aim = tuple(np.add(cell, DIRECTIONS[action]).clip(0, 2).tolist())
        return [step(cell, aim) or (1, aim, -1, False)]

    return sl.MDP.from_function(outcomes, list(DIRECTIONS)[:4], (0, 0), 0.9, **options)


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts if type(text) is Text]


def test_prizes_cliffs_and_winds_are_read_from_the_transitions():
    prizes = terrain(sl.problems.gridworld_5x5())
    assert prizes.jumps == {(0, 1): (4, 1), (0, 3): (2, 3)}
    assert prizes.rewards == {(0, 1): 10, (0, 3): 5}
    assert prizes.note == "A plain move pays 0.\nA move off the edge pays −1."
    cliff = terrain(sl.problems.cliff_walking())
    assert cliff.rewards == {(3, column): -100 for column in range(1, 11)}
    assert set(cliff.hazards) == set(cliff.rewards)
    assert (cliff.starts, cliff.ends, cliff.drifts) == ([(3, 0)], [(3, 11)], {})
    wind = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
    cells = [cell for cell in np.ndindex(7, 10) if wind[cell[1]] and cell != (3, 7)]
    expected = {cell: (-wind[cell[1]], 0) for cell in cells}
    windy = terrain(sl.problems.windy_gridworld())
    assert (windy.drifts, windy.hazards, windy.fences) == (expected, [], [])


def test_teleporters_exits_and_thin_walls_are_read_too():
    found = terrain(grid_of(lambda cell, aim: aim == (1, 1) and (1, (2, 2), -1, False)))
    assert (found.hazards, found.jumps) == ([(1, 1)], {(1, 1): (2, 2)})
    found = terrain(grid_of(lambda cell, aim: cell == (2, 2) and (1, cell, 5, True)))
    assert (found.ends, found.rewards) == ([(2, 2)], {(2, 2): 5})
    found = terrain(
        grid_of(lambda *both: set(both) == {(0, 0), (0, 1)} and (1, both[0], -1, False))
    )
    assert sorted(found.fences) == [((0, 0), (0, 1)), ((0, 1), (0, 0))]
    found = terrain(grid_of(lambda cell, aim: cell == aim == (1, 0) and (1, (1, 2), -1, False)))
    assert "Some moves do not lead to the next cell." in found.note


@pytest.mark.parametrize("is_swapped", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_up_is_up_whatever_the_coordinates_are(signs, is_swapped):
    maze = sl.problems.gridworld("S.#\n..G")

    def renamed(row, column):
        cell = signs[0] * row - 3, signs[1] * column + 7
        return cell[::-1] if is_swapped else cell

    rows = [
        (renamed(*state), action, renamed(*to), -1)
        for state, own in zip(maze.states, outcomes_by_state(maze), strict=True)
        for action, to in ((maze.actions[one.action], maze.states[one.target]) for one in own)
    ]
    model = sl.MDP.from_function(
        lambda state, action: [(1, to, r) for s, a, to, r in rows if (s, a) == (state, action)],
        lambda state: [a for s, a, _, _ in rows if s == state],
        renamed(0, 0),
        discount=1,
    )
    figure = sl.solve(model).plot()
    values = np.ma.filled(figure.axes[0].images[0].get_array(), np.nan)
    assert values == pytest.approx(np.array([[-3, -2, np.nan], [-2, -1, 0]]), nan_ok=True)
    assert figure.axes[0].get_ylabel() == f"state[{int(is_swapped)}]"


@settings(max_examples=25)
@given(st.lists(st.text("...#X", min_size=4, max_size=4), min_size=1, max_size=3), st.booleans())
def test_a_maze_has_its_own_ends_and_nothing_else(rows, slips):
    rows = ["S...", "....", *rows, "...G"]
    found = terrain(sl.problems.gridworld("\n".join(rows), slip=0.2 * slips))
    marks = np.array(list(map(list, rows)))
    assert set(found.ends) == set(map(tuple, np.argwhere(np.isin(marks, ["G", "X"]))))
    assert all((marks[cell], reward) == ("X", -101) for cell, reward in found.rewards.items())
    assert (found.hazards, found.drifts, found.jumps, found.fences) == ([], {}, {}, [])
    assert ("astray" in found.note) == slips


@pytest.mark.parametrize("name", ["cliff-walking", "CliffWalking-v1"])
def test_a_route_follows_the_policy(name):
    best = sl.solve(name)
    figure = best.model.plot(policies={"$a$": best.policy})
    columns, rows = figure.axes[0].lines[0].get_data()
    expected = [(3, 0), *((2, column) for column in range(12)), (3, 11)]
    assert list(zip(rows, columns, strict=True)) == expected
    assert texts(figure) == ["−100"] * 10
    assert figure.legends[0].texts[-1].get_text() == r"\$a\$"


def test_a_route_that_goes_round_stops():
    figure = sl.problems.gridworld("S..G").plot(
        policies={"lost": lambda cell: "left" if cell.column else "right"}
    )
    assert figure.axes[0].lines[0].get_xdata().tolist() == [0, 1, 0]


def test_a_slippery_route_reaches_the_goal():
    lake = sl.MDP.from_gymnasium("FrozenLake-v1", 0.99)
    columns, rows = lake.plot(policies={"best": sl.solve(lake).policy}).axes[0].lines[0].get_data()
    assert (rows[-1], round(columns[-1]), len(rows)) == (3, 3, 7)


def test_a_diagram_has_every_transition():
    student = sl.problems.student()
    best = sl.solve(student)
    figure = student.plot(values=best.values, policies={"best": best.policy})
    assert sorted(texts(figure)) == sorted(
        [
            *("C1\nv = 6", "C2\nv = 8", "C3\nv = 10", "FB\nv = 6", "Sleep\nv = 0"),
            *("study\nR = −2", "study\nR = −2", "study\nR = +10", "sleep", "quit"),
            *("facebook\nR = −1", "facebook\nR = −1"),
            *("pub, 0.2\nR = +1", "pub, 0.4\nR = +1", "pub, 0.4\nR = +1"),
        ]
    )
    assert sum(patch.get_linewidth() == 3 for patch in figure.axes[0].patches) == 4
    forest = sl.problems.forest(timber=90_000).plot(policies={"cut": ["cut"] * 3})
    assert "wait, 0.1: R = +4\n►cut: R = +90,000" in texts(forest)
    assert "10 actions\nmean R = −0.1" in texts(sl.problems.maximization_bias().plot())


@settings(max_examples=10)
@given(st.integers(1, 7), st.integers(0, 100))
def test_any_small_chain_has_a_diagram_of_its_probabilities(size, seed):
    P = np.eye(size)[np.random.default_rng(seed).integers(size, size=(2, size))]
    P = 0.25 * P[0] + 0.75 * P[1]
    figure = sl.MarkovChain(P).plot()
    labels = texts(figure)[size:]
    assert sorted(filter(None, labels)) == sorted(str(p) for p in P.flat if 0 < p < 1)
    places = np.array([text.get_position() for text in figure.axes[0].texts[:size]])
    assert len(np.unique(places.round(1), axis=0)) == size


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gambler", {}, "room for 30 states"),
        ("forest", {"positions": {0: (0, 0), 1: (1, 0)}}, "lacks the state 2"),
        ("forest", {"positions": dict.fromkeys(range(3), (0, 0))}, "in one place"),
        ("forest", {"positions": {0: 1}}, r"must be \(x, y\)"),
        ("forest", {"values": [1, 2]}, "each of the 3 states"),
        ("forest", {"values": {7: 1}}, "Unknown state"),
        ("forest", {"label": "Age"}, "names the values"),
        ("forest", {"policies": "random"}, "a dict from names to policies"),
    ],
)
def test_bad_arguments(name, options, message):
    with pytest.raises(sl.SterlingError, match=message):
        getattr(sl.problems, name)().plot(**options)


def test_showing_a_figure_hands_it_to_pyplot_once():
    pyplot.switch_backend("agg")
    figure = sl.problems.forest().plot()
    assert pyplot.get_fignums() == []
    figure.show()
    figure.show()
    assert [pyplot.figure(number) for number in pyplot.get_fignums()] == [figure]
    pyplot.close("all")
