"""The verbs `fitted_value_iteration` and `discretize` (Silver, lecture 3)."""

from collections.abc import Collection, Sequence
from contextlib import closing

from numpy.typing import ArrayLike

from sterling import checks
from sterling.agents.batch.approximation import Approximation
from sterling.agents.batch.sampled_backups import BackupSampler
from sterling.agents.batch.value_iteration import fit_values, solve_on_grid
from sterling.functions.regressors import Regressor
from sterling.inputs.problems import ProblemLike, source_of
from sterling.training.function_factory import FunctionKind

__all__ = ["Approximation", "discretize", "fitted_value_iteration"]


def fitted_value_iteration(
    problem: ProblemLike,
    function: FunctionKind | Regressor | None = None,
    states: int = 40_000,
    *,
    iterations: int | None = None,
    samples: int | None = None,
    discount: float | None = None,
    actions: Collection[ArrayLike] | None = None,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    seed: int | None = None,
) -> Approximation:
    """Plan in a simulator with continuous states, by fitting a function to Bellman backups.

    States are drawn once. Each iteration backs them up by one step of every action, and fits
    `function` to the results. The values have no proven bound, so evaluate the policy.

    Parameters
    ----------
    problem : Simulator, LinearQuadratic or str
        A string is the id of a Gymnasium env that has a compiled twin, such as "MountainCar-v0".
    function : Linear, Network or regressor, optional
        By default it is `Linear(Grid(...))`, with a point for every four states. A scikit-learn
        regressor is cloned for each iteration, and follows `seed` if it has no `random_state`.
    states : int
        How many states to draw, uniformly from the box between `low` and `high`.
    iterations : int, optional
        The most iterations. By default the discount decides or, if that is 1, the time limit.
    samples : int, optional
        How often each step of a stochastic simulator is drawn. By default it is from 8 to 128, for
        about 2,000,000 outcomes in all. The policy draws at least 128. With few samples, the values
        are too optimistic.
    discount : float, optional
        By default it is the problem's own.
    actions : sequence, optional
        The actions to try, which a problem with continuous actions needs.
    low, high : float or array, optional
        The corners of the box of states. By default they are the problem's bounds.
    seed : int, optional
        Repeats the result.

    Returns
    -------
    Approximation
        With `policy`, `value` and the Bellman `residual`.

    Examples
    --------
    >>> problem = sl.LinearQuadratic(1, 1, discount=0.9)
    >>> result = sl.fitted_value_iteration(
    ...     problem, states=400, actions=[-1, 0, 1], low=-3, high=3, seed=0
    ... )
    >>> result.policy([2.0]).tolist()
    [-1.0]
    """
    with closing(source_of(problem)) as source:
        sampler = BackupSampler(
            source,
            discount=discount,
            actions=actions,
            low=low,
            high=high,
            samples=samples,
            seed=seed,
        )
    return fit_values(sampler, function, checks.count("states", states), iterations)


def discretize(
    problem: ProblemLike,
    points: int | Sequence[int] | None = None,
    *,
    samples: int | None = None,
    discount: float | None = None,
    actions: Collection[ArrayLike] | None = None,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    seed: int | None = None,
) -> Approximation:
    """Plan in a simulator with continuous states, by solving a model of it on a grid.

    A next state is shared among the grid points around it, by multilinear interpolation. The
    values have no proven bound for the simulator itself, so evaluate the policy.

    Parameters
    ----------
    problem : Simulator, LinearQuadratic or str
        A string is the id of a Gymnasium env that has a compiled twin, such as "MountainCar-v0".
    points : int or sequence of int, optional
        The number of points along each dimension. By default there are about 40,000 in all, and at
        most 1,000 along one. A grid has at most 12 dimensions and 20,000,000 points.
    samples : int, optional
        How often each step of a stochastic simulator is drawn. By default it is from 8 to 128, for
        about 2,000,000 outcomes in all. The policy draws at least 128. With few samples, the values
        are too optimistic.
    discount : float, optional
        By default it is the problem's own.
    actions : sequence, optional
        The actions to try, which a problem with continuous actions needs.
    low, high : float or array, optional
        The corners of the grid. By default they are the problem's bounds.
    seed : int, optional
        Repeats the result.

    Returns
    -------
    Approximation
        With `policy`, `value` and the Bellman `residual`. Its `model` is the MDP on the grid.

    Examples
    --------
    >>> problem = sl.LinearQuadratic(1, 1, discount=0.9)
    >>> result = sl.discretize(problem, 7, actions=[-1, 0, 1], low=-3, high=3)
    >>> round(result.value([2.0]), 4), result.policy([2.0]).tolist()
    (-6.8, [-1.0])
    """
    with closing(source_of(problem)) as source:
        sampler = BackupSampler(
            source,
            discount=discount,
            actions=actions,
            low=low,
            high=high,
            samples=samples,
            seed=seed,
        )
    return solve_on_grid(sampler, points)
