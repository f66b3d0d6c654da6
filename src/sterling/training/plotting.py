"""The plots of a learner's values and policy. The sizes are ours."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from sterling import checks
from sterling.arrays import Flags, Floats, owners
from sterling.errors import SterlingError
from sterling.models.cells import grid_orientation
from sterling.plots.policies import Choices
from sterling.policies.fixed import Policy
from sterling.spaces import Labels, Vector
from sterling.spaces.cells import Orientation, orientation_of
from sterling.spaces.plot_fields import fields_of
from sterling.spaces.state_plot import DEAD_END, END, StatePlot
from sterling.text import plural
from sterling.training.learned import Learned
from sterling.training.run import Run

_POINTS = {1: 250, 2: 60}
"""The most points along each side that stand for a box of one or of two numbers."""

_MOST_ASKED = 100_000
"""A policy that is no table is asked for its action in at most this many states."""


def state_plot(run: Run, step: int | None) -> StatePlot:
    """Over the states if they can be listed, and otherwise over a grid of points."""
    checks.no_effect("is for a model with a horizon, and not for a learner", step=step)
    source, model = run.source, run.source.model
    observations: Sequence[object]
    if isinstance(source.states, Labels):
        observations = states = source.states
    else:
        states = _points_in(source.states)
        points = np.array(list(states)).reshape(len(states), -1)
        observations = list(source.states.decode_all(points))

    def values() -> Floats:
        learned = run.learned()
        if observations is states:
            return run.in_users_terms(learned.values)
        return run.in_users_terms(np.array(list(map(learned.value, observations))))

    def marks(_step: int) -> dict[str, Flags]:
        return {} if model is None else {END: model.terminal, DEAD_END: model.dead_ends}

    actions = source.actions if isinstance(source.actions, Labels) else Labels(["any"])

    def orientation() -> Orientation | None:
        if model is None:
            return orientation_of(fields_of(states, None), actions, None)
        return grid_orientation(model)

    agent = type(run.agent).__name__
    length = plural(run.episodes, "episode") if run.episodes else plural(run.steps, "step")
    if source.log is not None:
        length = f"learning from {source.log.name}"
    return StatePlot(
        states=states,
        actions=actions,
        orientation=orientation,
        grid=None if model is None else model.grid,
        policy_title=f"Policy of {agent} after {length}",
        values_title=f"Values of {agent} after {length}",
        name=agent,
        measure="Value" if source.sign > 0 else "Cost",
        values=values,
        choices=lambda _step: _choices(run, run.kept_or_latest(), observations),
        marks=marks,
        visits=lambda: np.ones(len(states)),
    )


def _points_in(space: Vector) -> Labels:
    low, high = space.bounds()
    if (
        space.size not in _POINTS
        or not space.is_box
        or not ((low < high) & (high - low < 1e30)).all()
    ):
        raise SterlingError(
            "Values and policies are drawn over states that can be listed, or over a bounded box "
            f"of one or two numbers, and not over {space}. Ask for value(observation) or "
            "policy(observation) at the points that interest you."
        )
    round_numbers = MaxNLocator(_POINTS[space.size], steps=[1, 2, 2.5, 5, 10])
    sides = []
    for first, last in zip(low, high, strict=True):
        points = np.asarray(round_numbers.tick_values(first, last)).round(12) + 0.0
        slack = 1e-6 * (last - first)  # The bounds may have been rounded to single precision.
        sides.append(points[(first - slack <= points) & (points <= last + slack)].tolist())
    return Labels(sides[0] if len(sides) == 1 else list(itertools.product(*sides)))


def _choices(run: Run, learned: Learned, observations: Sequence[object]) -> Choices:
    actions = run.source.actions
    if not isinstance(actions, Labels):
        raise SterlingError(
            f"A policy is drawn where its actions can be listed, and these are {actions}. Ask for "
            "policy(observation) at the points that interest you."
        )
    policy = learned.policy
    if isinstance(policy, Policy):
        taken = Choices(owners(policy.offsets), policy.action, policy.probability)
        return _with_ties(taken, learned.q) if learned.is_greedy else taken
    if len(observations) > _MOST_ASKED or policy.has_memory:
        reason = "has a memory" if policy.has_memory else f"has over {_MOST_ASKED:,} states"
        raise SterlingError(f"This policy cannot be drawn state by state, because it {reason}.")
    offered = run.source.available() if isinstance(run.source.states, Labels) else None
    table = np.zeros((len(observations), len(actions)))
    for state, observation in enumerate(observations):
        mask = None if offered is None else offered[state]
        if mask is None or mask.any():
            table[state] = policy.probabilities_over(actions, observation, mask)
    state_of, action_of = np.nonzero(table)
    return Choices(state_of, action_of, table[state_of, action_of])


def _with_ties(taken: Choices, q: Floats) -> Choices:
    """Ties show where nothing has been learned, and the greedy action is only the first."""
    is_tied = np.isfinite(q) & (q == q.max(axis=1, keepdims=True))
    is_tied[taken.state, taken.action] = False
    state, action = np.nonzero(is_tied)
    return Choices(
        np.append(taken.state, state),
        np.append(taken.action, action),
        np.append(taken.probability, np.zeros(len(state))),
    )
