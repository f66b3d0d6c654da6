"""What the pictures of values, policies, beliefs and searches show, against the numbers."""

import gymnasium
import numpy as np
import pytest

import sterling as sl
from sterling.plots.gridworlds import DIRECTIONS


def image(figure):
    return np.ma.filled(figure.axes[0].images[0].get_array(), np.nan)


def arrows(figure):
    """The moves in each cell."""
    names = {move: name for name, move in DIRECTIONS.items()}
    found = {}
    for quiver in figure.axes[0].collections[2:]:
        for x, y, right, down in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True):
            move = names[np.sign(down), np.sign(right)]
            found.setdefault((round(y), round(x)), set()).add(move)
    return found


def test_a_sweep_shows_its_values_and_apart_from_them_the_greedy_moves():
    sweep = list(sl.sweeps("gridworld-4x4", policy="random"))[2]
    figure = sweep.plot_values(limits=(-22, 0))
    assert image(figure).ravel() == pytest.approx(sweep.values)
    assert figure.axes[0].images[0].get_clim() == (-22, 0)
    assert not figure.axes[0].collections
    moves = arrows(sweep.plot_policy())  # Sutton and Barto, figure 4.1.
    assert (moves[0, 1], moves[0, 3], moves[1, 1]) == ({"left"}, {"left", "down"}, {"left", "up"})
    assert (0, 0) not in moves


def test_an_estimate_shows_the_policy_that_was_evaluated():
    estimate = sl.evaluate("random", "gridworld-5x5")
    assert image(estimate.plot_values()).ravel() == pytest.approx(estimate.values)
    assert list(arrows(estimate.plot_policy()).values()) == [{"up", "down", "left", "right"}] * 25


def test_other_values_are_drawn_beside():
    best = sl.solve("forest")
    figure = best.plot_values(beside={"guess": {2: 5}})
    own, other = (line.get_ydata() for line in figure.axes[0].lines)
    assert own == pytest.approx(best.values)
    assert other == pytest.approx([np.nan, np.nan, 5], nan_ok=True)
    assert [text.get_text() for text in figure.legends[0].texts] == ["optimal", "guess"]
    with pytest.raises(sl.SterlingError, match="states of one field"):
        sl.solve("gridworld-5x5").plot_values(beside={"zero": np.zeros(25)})
    with pytest.raises(sl.SterlingError, match="the lower first"):
        best.plot_values(limits=(1, 0))


@pytest.mark.usefixtures("interpreted")
def test_a_learner_shows_where_it_has_learned_nothing():
    learner = sl.train(
        sl.QLearning(), sl.problems.gridworld("S.G#..", 0, {"G": 1}, discount=0.9), 200, seed=0
    )
    moves = arrows(learner.plot_policy())
    assert (moves[0, 1], len(moves[0, 4])) == ({"right"}, 4)
    assert np.delete(image(learner.plot_values()), 3) == pytest.approx(learner.values)


@pytest.mark.usefixtures("interpreted")
def test_a_learner_on_a_box_is_drawn_at_points_of_it():
    agent = sl.Sarsa(
        function=sl.Linear(lambda x: [x[0], 10 * x[1]]), initial_value=[[1, 0], [1, 0]]
    )
    learner = sl.Learner(agent, gymnasium.spaces.Box(0, 1, (2,)), 2)
    values = image(learner.plot_values())
    corners = [learner.value(np.array(corner, np.float32)) for corner in np.ndindex(2, 2)]
    assert values[np.ix_([0, -1], [0, -1])].ravel() == pytest.approx(corners)
    assert len(set(corners)) == 4
    wide = sl.Learner(sl.Sarsa(), gymnasium.spaces.Box(0, 1, (3,)), 2)
    with pytest.raises(sl.SterlingError, match="one or two numbers"):
        wide.plot_values()


@pytest.mark.parametrize(("horizon", "accuracy"), [(2, 0.85), (None, 0.85), (None, 0.5)])
def test_the_curve_over_beliefs_is_optimal_where_the_start_never_leads(horizon, accuracy):
    """The tiger is solved here by value iteration on a fine grid of beliefs."""
    left = np.linspace(0, 1, 4_001)
    true = np.zeros(len(left))
    for _ in range(horizon or 400):
        listening = -1.0
        for hit in (accuracy, 1 - accuracy):
            heard = hit * left + (1 - hit) * (1 - left)
            listening = listening + 0.95 * heard * np.interp(hit * left / heard, left, true)
        opening = 10 - 110 * np.minimum(left, 1 - left) + 0.95 * np.interp(0.5, left, true)
        true = np.maximum(listening, opening)
    best = sl.solve(sl.problems.tiger(accuracy), horizon=horizon)
    thick = [line for line in best.plot_values().axes[0].lines if line.get_linewidth() > 2]
    drawn = np.interp(left, *np.hstack([line.get_data() for line in thick]))
    assert drawn == pytest.approx(true, abs=0.06)
    with pytest.raises(sl.SterlingError, match="between two states"):
        best.plot_values(between=["tiger-left"])


def test_a_search_tree_grows_with_its_simulations():
    game = sl.problems.tic_tac_toe()
    position = game.after([0])
    sizes = []
    for simulations in (8, 50, 200):
        searcher = sl.Searcher(sl.MCTS(simulations=simulations), game, seed=0)
        with pytest.raises(sl.SterlingError, match="no tree yet"):
            searcher.plot_tree()
        searcher.search(position)
        sizes.append(len(searcher.plot_tree().axes[0].collections[0].get_segments()))
        assert simulations <= sizes[-1] <= len(searcher.tree(8))
    assert sizes[0] == 8 < sizes[1] < sizes[2]
    maze = sl.Searcher(sl.MCTS(simulations=200), sl.problems.gridworld("S.\n.G"), seed=0)
    maze.search()
    lines = maze.plot_tree(depth=5).axes[0].collections[0].get_segments()
    assert len(lines) == 4 + 4 * 3 * 4  # After the first step, each has three cells of four moves.
    assert [text.get_text() for text in position.plot().axes[0].texts] == list("X12345678")


def test_a_comparison_takes_levels_and_limits():
    table = sl.compare(sl.QLearning(), "cliff-walking", episodes=5, seeds=2, metric="length")
    [axes] = table.plot(levels={"shortest": 13}, limits=(10, 1_000), log=True).axes
    assert (axes.get_ylim(), axes.get_yscale()) == ((10, 1_000), "log")
    assert list(axes.lines[-1].get_ydata()) == [13, 13]
    with pytest.raises(sl.SterlingError, match="must be positive"):
        table.plot(limits=(0, 1), log=True)
    with pytest.raises(sl.SterlingError, match="some are negative"):
        sl.compare(sl.QLearning(), "cliff-walking", episodes=5, seeds=2).plot(log=True)


def test_uneven_states_keep_their_distances_and_a_cell_without_a_value_is_no_wall():
    chain = sl.MRP(np.eye(3), [1, 2, 100], 0.5, states=[1, 2, 100])
    assert list(sl.solve(chain).plot_values().axes[0].lines[0].get_xdata()) == [1, 2, 100]
    values, floor = sl.problems.gridworld("S.#G").plot(values={(0, 0): 1}).axes[0].images
    assert floor.get_array().tolist() == [[True, True, False, True]]
    assert values.get_cmap().get_bad()[3] == 0
