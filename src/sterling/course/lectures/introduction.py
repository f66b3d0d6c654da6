"""Lecture 1: what is asked, of prediction and of control."""

import sterling as sl
from sterling.course import drawing as draw
from sterling.course.example import example
from sterling.course.show import Show


@example(
    "Prediction and control",
    r"v_\pi(s) = \mathbb{E}_\pi[R_{t+1} + \gamma R_{t+2} + \gamma^2 R_{t+3} + \ldots \mid S_t = s]",
    r"v_*(s) = \max_\pi\, v_\pi(s)",
    source="Sutton and Barto, examples 3.5 and 3.8",
)
def prediction_and_control(show: Show) -> None:
    """Any move from row 0, column 1 pays 10 and jumps to the bottom of that column. Any move from
    row 0, column 3 pays 5 and jumps two rows down. Walking into the edge costs 1, and γ is 0.9.

    Prediction asks what a given policy is worth, here the one that moves at random. Control asks
    for the best policy. It goes round and round through the larger prize, once in five steps.
    """
    world = sl.problems.gridworld_5x5()
    wandering = sl.evaluate("random", world)
    best = sl.solve(world)

    best_moves = {cell: best.best_actions(cell) for cell in world.states}
    shown = [
        ("The random policy", wandering.values, {}),
        ("The optimal policy", best.values, best_moves),
    ]
    for title, by_state, moves in shown:
        values = dict(zip(world.states, by_state, strict=True))
        show.figure(draw.grid(title, "Value", values, moves))
    top = [3.3090, 8.7893, 4.4276, 5.3224, 1.4922]
    show.near("Random policy, top row", wandering.values[:5], top, 1e-4)
    bottom = [14.4194, 16.0216, 14.4194, 12.9775, 11.6797]
    show.near("Optimal policy, bottom row", best.values[-5:], bottom, 1e-4)
    show.near("At the larger prize, 10 / (1 − γ⁵)", best.value((0, 1)), 10 / (1 - 0.9**5))
