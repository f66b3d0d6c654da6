"""The plots of values and a policy that were computed on a model."""

from collections.abc import Callable, Sequence

import numpy as np

from sterling.arrays import Flags, Floats, owners
from sterling.models import MDP
from sterling.models.cells import grid_orientation
from sterling.plots.canvas import literal
from sterling.plots.policies import Choices
from sterling.solvers.objective import Objective
from sterling.solvers.stage import checked_step
from sterling.spaces.state_plot import DEAD_END, END, StatePlot


def state_plot(
    model: MDP,
    objective: Objective,
    step: int | None,
    *,
    policy_title: str,
    values_title: str,
    name: str,
    choices: Callable[[int], Choices],
    values: Floats,
    visits: Callable[[], Floats],
) -> StatePlot:
    """The plot of one `step`, or of all if that is None."""
    steps: Sequence[int] = range(objective.horizon or 1)
    when = ""
    if step is not None:
        steps = [checked_step(step, steps[-1])]
        when = f", at step {step}" if objective.horizon else ""

    def marks(step: int) -> dict[str, Flags]:
        target = objective.target
        if target is None:
            return {END: model.terminal, DEAD_END: model._at(step).dead_ends}
        is_lost = np.isinf(np.atleast_2d(values)[step])
        return {
            END: model.terminal & ~target.decided,
            "goal": target.goal.flags,
            "avoid": target.avoid.flags,
            "no way": is_lost & ~model.terminal & ~target.decided,
        }

    return StatePlot(
        states=model.states,
        actions=model.actions,
        grid=model.grid,
        orientation=lambda: grid_orientation(model),
        policy_title=policy_title + when,
        values_title=values_title + when,
        name=name,
        measure=_measure(model, objective),
        steps=steps,
        values=lambda: values,
        choices=choices,
        marks=marks,
        visits=visits,
    )


def choices_among_pairs(model: MDP, weights: Floats, is_best: Flags) -> Choices:
    """From the probability of each of a model's pairs, and whether it is known to be as good."""
    transitions = model.transitions
    pairs = np.flatnonzero(is_best | (weights > 0))
    state = owners(transitions.pairs)[pairs]
    return Choices(state, transitions.narrow_action[pairs], weights[pairs])


def _measure(model: MDP, objective: Objective) -> str:
    if objective.criterion == "probability":
        return "Probability of reaching the goal"
    measure = literal(model._axis_label("Value"), 40)
    if objective.target is not None:
        return f"{measure} until the goal"
    return f"{measure}, beyond the average" if objective.criterion == "average" else measure
