"""A model's own efficient policies, each with proven totals and with what it changes."""

import numpy as np

from sterling.analysis.frontier.result import Axes, Candidate
from sterling.analysis.frontier.search import Corner, Corners, find_corners
from sterling.models import MDP
from sterling.progress import progress
from sterling.solvers.formulation import Formulation
from sterling.solvers.objective import Objective
from sterling.solvers.weighted import Blend, Subproblem, subproblem_of

_LISTED_CHANGES = 3


def efficient_policies(
    model: MDP, objective: Objective, axes: Axes, most: int
) -> tuple[list[Candidate], Corners]:
    """At most so many candidates, and what the search says of those that it left out."""
    subproblem = subproblem_of(Formulation(model, objective), axes.names)
    candidates = []
    with progress("Finding the frontier") as report:
        found = find_corners(subproblem, axes.signs, most, report)
        for number, corner in enumerate(found.corners):
            report(number / len(found.corners), "proving the totals")
            blend = Blend(subproblem, {corner.column: 1.0})
            totals = blend.total(axes.names[0]), blend.total(axes.names[1])
            changes = _changes(subproblem, found.corners[number - 1], corner) if number else None
            candidates.append(Candidate(number, blend.policy(), totals, changes))
    return candidates, found


def _changes(subproblem: Subproblem, before: Corner, after: Corner) -> str:
    """The new actions in the states that both policies visit."""
    model = subproblem.model
    old, new = (np.atleast_2d(subproblem.in_model(one.column.policy)) for one in (before, after))
    steps, states = np.nonzero((old != new) & before.is_visited & after.is_visited)
    if not 0 < len(states) <= _LISTED_CHANGES:
        return f"{len(states):,} decisions" if len(states) else "decisions on the way"
    words = []
    for step, state in zip(steps.tolist(), states.tolist(), strict=True):
        action = model.actions[model._at(step).transitions.narrow_action[new[step, state]]]
        when = f" at step {step}" if subproblem.formulation.objective.horizon else ""
        words.append(f"{action} in {model.states[state]}{when}")
    return "; ".join(words)
