"""Value iteration on continuous states: fitted (Gordon 1995), or on a grid (Munos and Moore 2002).

The default sizes are ours.
"""

import math
from collections.abc import Sequence

import numpy as np

from sterling.agents.batch.approximation import Approximation
from sterling.agents.batch.fitted_q import FittedQ
from sterling.agents.batch.sampled_backups import BackupSampler, SampledBackups
from sterling.arrays import offsets_of
from sterling.functions import Grid, Linear
from sterling.functions.design import design_matrix
from sterling.functions.kinds import Basis
from sterling.functions.regressors import Regressor
from sterling.models import MDP
from sterling.models.draft import Draft
from sterling.solvers.solving import solve_mdp
from sterling.spaces import Product
from sterling.text import plural
from sterling.training.function_factory import FunctionKind
from sterling.training.unused import report

_GRID_POINTS = 40_000
_MOST_POINTS_ALONG = 1_000
_STATES_PER_POINT = 4

_UNDISCOUNTED_ITERATIONS = 1_000
"""For a problem that has neither a discount nor a time limit."""


def fit_values(
    sampler: BackupSampler,
    function: FunctionKind | Regressor | None,
    states: int,
    iterations: int | None,
) -> Approximation:
    """Fitted value iteration is fitted Q iteration with one action, and a max in its targets."""
    task = sampler.task
    if function is None:
        function = Linear(_grid_of_size(sampler, states // _STATES_PER_POINT))
    if iterations is None and sampler.discount == 1:
        iterations = sampler.source.time_limit or _UNDISCOUNTED_ITERATIONS
    agent = FittedQ(function=function, iterations=iterations)
    report(agent.unused_settings(task))
    backups = sampler.backups(sampler.draw_states(states))
    rule = agent.fitted(task, backups)
    # A regressor takes about as long for one state as for thousands, and `q` asks for each alone.
    values = task.snapshot(rule.q).table if rule.regressor is None else rule.regressor.predict
    method = f"fitted value iteration on {plural(states, 'state')}"
    return Approximation(sampler, values, backups.samples, method)


def solve_on_grid(sampler: BackupSampler, points: int | Sequence[int] | None) -> Approximation:
    """Solve the MDP whose states are the points of a grid, and interpolate between them."""
    task = sampler.task
    grid = _grid_of_size(sampler, _GRID_POINTS) if points is None else Grid(points)
    counts = grid.counts(len(sampler.low))
    corners = 2 ** len(counts)
    sampler.check_fits(math.prod(counts), 1, corners)
    function = Linear(grid)
    basis = task.basis(function)
    axes = map(np.linspace, sampler.low, sampler.high, counts)
    states = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(basis.size, -1)
    backups = sampler.backups(states)
    sampler.check_fits(basis.size, backups.samples, corners)

    model = _grid_model(sampler, counts, basis, backups)
    values = task.state_values(0.0, model.sign * solve_mdp(model).values, function)
    method = f"a grid of {' by '.join(map(str, counts))} points"
    return Approximation(sampler, task.snapshot(values).table, backups.samples, method, model)


def _grid_of_size(sampler: BackupSampler, size: int) -> Grid:
    """A grid with about so many points in all, and equally many along each dimension."""
    along_each = round(size ** (1 / len(sampler.low)))
    return Grid(max(2, min(along_each, _MOST_POINTS_ALONG)))


def _grid_model(
    sampler: BackupSampler, counts: list[int], basis: Basis, backups: SampledBackups
) -> MDP:
    """Each sampled next state is shared among the corners of its cell, by their weights."""
    source = sampler.source
    corners = 2 ** len(counts)
    num_pairs = basis.size * len(sampler.actions)
    state, action = np.divmod(np.arange(num_pairs), len(sampler.actions))
    weights = design_matrix(basis, backups.next_state)
    draft = Draft(
        states=Product([range(count) for count in counts], {"tuple": [{}] * len(counts)}),
        actions=sampler.actions,
        state=state,
        action=action,
        outcomes=offsets_of(np.full(num_pairs, corners * backups.samples)),
        next_state=weights.indices,
        probability=weights.data / backups.samples,
        reward=source.sign * np.repeat(backups.reward.ravel(), corners),
        reward_per_outcome=True,
        terminated=np.repeat(backups.discount.ravel() == 0, corners),
    )
    return MDP.from_draft(
        draft,
        sampler.discount,
        None,
        source.sign < 0,
        name=f"{source.name} on a grid",
        evidence=f"{plural(backups.samples, 'step')} of each action from each point",
        provenance=source.provenance,
    )
