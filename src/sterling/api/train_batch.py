"""Batch updating: the same episodes, again and again (Silver, lecture 4)."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from sterling import checks
from sterling.agents.prediction.monte_carlo import MonteCarlo
from sterling.agents.prediction.td import TD
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.simulators.live import LiveSource
from sterling.spaces import Labels, space_of
from sterling.spaces.labels import numbered, plain
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.unused import Unused, if_changed, report

Episode = tuple[list[Any], list[float]]

_BASIS = 500
"""The most vectors that GMRES keeps."""


def train_batch(
    agent: TD | MonteCarlo, episodes: Any, discount: float, states: Any = None
) -> Learner:
    """The values at which an agent's updates, summed over all the episodes, come to rest.

    An episode lists state, reward, state, reward... It has terminated if it ends with a reward,
    and was cut off if it ends with a state. `states` lists all the states, in order.
    """
    if not isinstance(agent, TD | MonteCarlo) or agent.behavior is not None:
        raise SterlingError("train_batch takes TD or MonteCarlo, without a behavior.")
    if getattr(agent, "trace", None) == "true_online":
        raise SterlingError("Batch updating is offline, so it cannot take trace='true_online'.")
    agent.require_linear("Batch updating")
    report(_unused_settings(agent))
    discount = checks.discount(discount)
    if not (isinstance(episodes, list | tuple) and episodes):
        raise SterlingError("train_batch needs a list of at least one episode.")
    parsed = [_parse(number, episode) for number, episode in enumerate(episodes, 1)]
    if states is None:
        states = numbered(list(dict.fromkeys(state for seen, _ in parsed for state in seen)))[0]
    offline = dataclasses.replace(agent, step_size=1.0, online=False)
    source = LiveSource(space_of(states, "states"), Labels(range(1)))
    learner = Learner.of(Run(offline, source, discount, 0, None, review=None))
    v = learner._run.rule.v
    v.waiting[0], weights = True, v.values.weights[:, 0]
    what, size = f"Batch updating of {len(weights):,} weights", 8 * _BASIS * len(weights)
    checks.fits_in_memory(what, size, "List fewer states, or use fewer features.")
    start = weights.copy()

    def update(at: Floats) -> Floats:
        """The sum of the updates that the agent would make from these weights."""
        weights[:], total = at, np.zeros(len(at))
        for episode in parsed:
            _present(learner, *episode)
        v.pending.add_into(total, 1.0)
        v.pending.clear()
        return total

    rested = start + _rest(update, start)
    return Learner(dataclasses.replace(agent, initial_value=rested), states, 1, discount=discount)


def _unused_settings(agent: TD | MonteCarlo) -> Iterator[Unused]:
    because = "the episodes are given, and have no actions"
    yield from if_changed(agent, "policy", because=because, fix="Leave it out.")
    because = "batch updating always adds the updates up"
    yield from if_changed(agent, "summed", because=because, fix="Leave it out.")


def _rest(update: Any, start: Floats) -> Floats:
    """The updates are linear in the weights, so GMRES finds in a few passes where they end."""
    from scipy.sparse.linalg import LinearOperator, gmres

    first, size = update(start), len(start)
    unit = max(np.abs(first).max(), np.abs(start).max(), 1e-300)
    slope = LinearOperator(
        (size, size), lambda x: (first - update(start + unit * x)) / unit, dtype=float
    )
    change, failed = gmres(
        slope, first, rtol=1e-12, atol=1e-14 * unit, restart=min(size, _BASIS), maxiter=4
    )
    if failed and np.abs(update(start + change)).max() > 1e-8 * unit:
        raise SterlingError(
            "Batch updating never comes to rest on these episodes. Lower the discount."
        )
    return change


def _parse(number: int, items: list[Any]) -> Episode:
    if not isinstance(items, list | tuple) or len(items) < 2:
        raise SterlingError(f"Episode {number} must list at least a state and a reward.")
    rewards = [checks.number(f"Each reward of episode {number}", item) for item in items[1::2]]
    return list(map(plain, items[::2])), rewards


def _present(learner: Learner, states: list[Any], rewards: list[float]) -> None:
    for t, reward in enumerate(rewards):
        learner.act(states[t])
        terminated, last = t + 1 == len(states), t + 1 == len(rewards)
        learner.observe(reward, states[t if terminated else t + 1], terminated, last)
