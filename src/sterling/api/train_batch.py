"""Batch updating: the same episodes, again and again (Silver, lecture 4)."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.agents.prediction.monte_carlo import MonteCarlo
from sterling.agents.prediction.td import TD
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.functions.values import Offline, Values
from sterling.simulators.live import LiveSource
from sterling.spaces import Labels, space_of
from sterling.spaces.labels import numbered, plain
from sterling.training import live
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.unused import Unused, if_changed, report

_KRYLOV_VECTORS = 500
"""Ours: the most vectors that GMRES keeps before it restarts."""


class _Episode(NamedTuple):
    """It terminated if it has a reward for every state, and was cut off if it has one fewer."""

    states: list[object]
    rewards: list[float]


def train_batch(
    agent: TD | MonteCarlo,
    episodes: Sequence[Sequence[object]],
    discount: float,
    states: object = None,
) -> Learner:
    """Find the values at which an agent's updates, summed over a batch of episodes, come to rest.

    Batch Monte Carlo fits the returns that were seen. Batch TD(0) gives the values of the
    maximum-likelihood Markov model.

    Parameters
    ----------
    agent : TD or MonteCarlo
        The method, with a table or linear features. Its step size does not matter.
    episodes : list of list
        Each lists state, reward, state, reward, and so on. It terminated if it ends with a reward,
        and was cut off if it ends with a state.
    discount : float
        The discount γ.
    states : list or int, optional
        All the states in their order, or their number. By default, those that the episodes visit.

    Returns
    -------
    Learner
        Its `values` and `value(state)` are those at which the updates rest.

    Examples
    --------
    The AB example of Sutton and Barto (2018, example 6.4):

    >>> episodes = [["A", 0, "B", 0], ["B", 0]] + [["B", 1]] * 6
    >>> round(sl.train_batch(sl.TD(), episodes, discount=1).value("A"), 2)
    0.75
    """
    _check_agent(agent)
    discount = checks.discount(discount)
    if not (isinstance(episodes, list | tuple) and episodes):
        raise SterlingError("train_batch needs a list of at least one episode.")
    batch = [_parse(number, episode) for number, episode in enumerate(episodes, 1)]
    if states is None:
        visited = dict.fromkeys(state for episode in batch for state in episode.states)
        states = numbered(list(visited))[0]

    offline = dataclasses.replace(agent, step_size=1.0, online=False)
    source = LiveSource(space_of(states, "states"), Labels(range(1)))
    run = Run(offline, source, discount, 0, None, review=None)
    v: Offline = offline.learned(run.rule)
    assert isinstance(v.values, Values)
    v.waiting[0] = True  # The updates add up in v.pending, and are never made.
    weights = v.values.weights[:, 0]
    checks.fits_in_memory(
        f"Batch updating of {len(weights):,} weights",
        8 * _KRYLOV_VECTORS * len(weights),
        "List fewer states, or use fewer features.",
    )

    def summed_update(at: Floats) -> Floats:
        """The sum of the updates that the agent would make from these weights."""
        weights[:] = at
        for episode in batch:
            _replay(run, source, episode)
        total = np.zeros(len(at))
        v.pending.add_into(total, 1.0)
        v.pending.clear()
        return total

    fixed_point = _fixed_point(summed_update, weights.copy())
    rested = dataclasses.replace(agent, initial_value=fixed_point)
    return Learner(rested, states, 1, discount=discount)


def _check_agent(agent: object) -> None:
    if not isinstance(agent, TD | MonteCarlo) or agent.behavior is not None:
        raise SterlingError("train_batch takes TD or MonteCarlo, without a behavior.")
    if isinstance(agent, TD) and agent.trace == "true_online":
        raise SterlingError("Batch updating is offline, so it cannot take trace='true_online'.")
    agent.require_linear("Batch updating")
    report(_unused_settings(agent))


def _unused_settings(agent: TD | MonteCarlo) -> Iterator[Unused]:
    because = "the episodes are given, and have no actions"
    yield from if_changed(agent, "policy", because=because, fix="Leave it out.")
    because = "batch updating always adds the updates up"
    yield from if_changed(agent, "summed", because=because, fix="Leave it out.")


def _fixed_point(update: Callable[[Floats], Floats], start: Floats) -> Floats:
    """The weights w at which update(w) = 0.

    The update is affine, b − A (w − start), so GMRES solves for w in a few passes over the batch.
    """
    from scipy.sparse.linalg import LinearOperator, gmres

    b = update(start)
    size = len(start)
    scale = max(np.abs(b).max(), np.abs(start).max(), 1e-300)

    def times_A(x: Floats) -> Floats:
        return (b - update(start + scale * x)) / scale

    A = LinearOperator((size, size), times_A, dtype=float)
    restart = min(size, _KRYLOV_VECTORS)
    change, failed = gmres(A, b, rtol=1e-12, atol=1e-14 * scale, restart=restart, maxiter=4)
    if failed and np.abs(update(start + change)).max() > 1e-8 * scale:
        raise SterlingError(
            "Batch updating never comes to rest on these episodes. Lower the discount."
        )
    return start + change


def _parse(number: int, items: object) -> _Episode:
    if not isinstance(items, list | tuple) or len(items) < 2:
        raise SterlingError(f"Episode {number} must list at least a state and a reward.")
    rewards = [checks.number(f"Each reward of episode {number}", item) for item in items[1::2]]
    return _Episode([plain(item) for item in items[::2]], rewards)


def _replay(run: Run, source: LiveSource, episode: _Episode) -> None:
    """Show the agent one episode, as if it were happening live."""
    states, rewards = episode
    for t, reward in enumerate(rewards):
        terminated = t + 1 == len(states)
        is_last = t + 1 == len(rewards)
        next_state = states[t] if terminated else states[t + 1]
        live.act(run, source, states[t], None)
        live.observe(run, source, reward, next_state, terminated, is_last, None)
