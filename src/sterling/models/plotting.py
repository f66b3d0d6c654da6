"""The picture of a model: a map if its states are cells, and otherwise a transition diagram."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.models.cells import grid_orientation
from sterling.models.finite_model import FiniteModel
from sterling.models.following import match
from sterling.models.outcome_lists import outcomes_by_state
from sterling.models.routes import likeliest_route
from sterling.models.terrain import terrain_of
from sterling.models.transition_diagram import diagram_of
from sterling.plots.canvas import literal
from sterling.plots.gridworlds import Cell, Floor
from sterling.plots.maps import layout
from sterling.policies.forms import PolicyLike, as_policy
from sterling.spaces.plot_fields import fields_of
from sterling.spaces.plotted import values_by_state

_MOST_CELLS = 10_000
_MOST_STATES = 30
_MOST_OUTCOMES = 500_000
"""These limits are ours. A larger map or diagram could not be read."""


class Additions(NamedTuple):
    """What a user asks to have drawn on a model. `MDP.plot` describes each."""

    policies: Mapping[str, PolicyLike] | None = None
    values: object = None
    label: str | None = None
    positions: Mapping[Any, ArrayLike] | None = None
    has_rewards: bool = True


def picture_of(model: FiniteModel, additions: Additions) -> Figure:
    if model.horizon:
        raise SterlingError(
            "This model depends on the step, so it has no one picture. Plot its solution, or "
            "unrolled() if it is small."
        )
    fields = fields_of(model.states, model.grid)
    may_be_grid = len(fields) == 2 and additions.positions is None
    orientation = grid_orientation(model) if may_be_grid else None
    is_grid = orientation is not None
    size = np.prod([field.size for field in fields.values()]) if is_grid else len(model.states)
    if size > (_MOST_CELLS if is_grid else _MOST_STATES) or model._num_outcomes > _MOST_OUTCOMES:
        raise SterlingError(
            f"{model.name} has {model.size()}, which is too large to draw. A diagram has room for "
            f"{_MOST_STATES} states, and a gridworld for {_MOST_CELLS:,} cells. The plot of its "
            "solution has no such limit."
        )

    values = None
    if additions.values is None:
        checks.no_effect("names the values=, and none were given", label=additions.label)
    else:
        values = values_by_state("values", additions.values, model.states)
    label = None if additions.label is None else literal(additions.label, 40)
    policies = {
        str(name): _probabilities(model, policy)
        for name, policy in checks.named("policies", additions.policies, "policies").items()
    }
    outcomes = outcomes_by_state(model)
    if orientation is None:
        places = _places(model, additions.positions)
        return diagram_of(model, outcomes, policies, values, label, places, additions.has_rewards)

    down, across = orientation.axes(fields)
    cells: list[Cell] = list(zip(down.place.tolist(), across.place.tolist(), strict=True))
    floor = Floor(down.axis, across.axis, np.zeros((down.size, across.size), bool))
    floor.is_cell[down.place, across.place] = True
    terrain = terrain_of(model, outcomes, cells, orientation.moves, floor.is_cell.shape)
    routes = {
        name: [cells[state] for state in likeliest_route(model, outcomes, probabilities)]
        for name, probabilities in policies.items()
    }
    table = None
    if values is not None:
        table = np.full(floor.is_cell.shape, np.nan)
        table[down.place, across.place] = np.where(np.isfinite(values), values, np.nan)
    return layout(
        model.name, floor, terrain, routes, table, label or literal(model._axis_label("Value"))
    )


def _probabilities(model: FiniteModel, given: PolicyLike) -> Floats:
    """The probability of each action in each state."""
    policy = as_policy(given, model.states, model.actions)
    matched = match(policy, model.states, model.actions, model.transitions)
    return model.by_state_and_action(matched.weights(model.transitions.num_pairs), 0.0)


def _places(model: FiniteModel, positions: Mapping[Any, ArrayLike] | None) -> Floats | None:
    if positions is None:
        return None
    if not isinstance(positions, Mapping):
        raise SterlingError(
            f"positions must be a dict from states to (x, y), not {positions!r:.80}."
        )
    places = np.full((len(model.states), 2), np.nan)
    for state, position in positions.items():
        place = checks.floats(f"The position of {state!r}", position)
        if place.shape != (2,) or not np.isfinite(place).all():
            raise SterlingError(f"The position of {state!r} must be (x, y), not {position!r:.80}.")
        places[model.states.encode(state, "state")] = place
    if len(missing := np.flatnonzero(np.isnan(places[:, 0]))):
        raise SterlingError(f"positions lacks the state {model.states[missing[0]]!r}.")
    if len(np.unique(places, axis=0)) < len(places):
        raise SterlingError("positions puts two states in one place.")
    return places
