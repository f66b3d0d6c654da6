"""A Minari dataset as a log, with the spaces of its env. Minari itself is never imported."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from sterling import checks
from sterling.arrays import Array, offsets_of
from sterling.errors import SterlingError
from sterling.models.log_data import LogData, LogOrigin, LogRows
from sterling.spaces import Labels, Space, Vector, space_of
from sterling.text import listing


class MinariEpisode(Protocol):
    """One episode, with one more observation than it has actions.

    The values of a Dict or a Tuple space are a dict or a tuple of arrays.
    """

    observations: object
    actions: object
    rewards: Array
    terminations: Array
    truncations: Array
    infos: Mapping[str, object] | None


@runtime_checkable
class MinariDataset(Protocol):
    """The part of `minari.MinariDataset` that a log is read from."""

    @property
    def observation_space(self) -> object: ...

    @property
    def action_space(self) -> object: ...

    def iterate_episodes(self) -> Iterable[MinariEpisode]: ...


def log_of_minari(dataset: MinariDataset, ends: str | None) -> LogData:
    """`ends` decides for an episode whose last step has neither flag."""
    states = space_of(dataset.observation_space, "The dataset's observation space")
    actions = space_of(dataset.action_space, "The dataset's action space")
    episodes = []
    unused: dict[str, None] = {}
    for position, episode in enumerate(dataset.iterate_episodes()):
        try:
            episodes.append(_rows_of(episode, states, actions, ends))
        except SterlingError as error:
            raise SterlingError(f"The dataset, episode {position}: {error}") from None
        # A stand-in for Minari's class need not have infos.
        unused |= dict.fromkeys(f"infos/{key}" for key in getattr(episode, "infos", None) or ())
    if not episodes:
        raise SterlingError("The dataset has no episodes.")
    columns = zip(*episodes, strict=True)
    rows = LogRows._make(None if parts[0] is None else np.concatenate(parts) for parts in columns)
    endings = "by 'terminations' and 'truncations'" + (f" and ends={ends!r}" if ends else "")
    return LogData(
        states=states,
        actions=actions,
        rows=rows,
        offsets=offsets_of(np.array([len(episode.reward) for episode in episodes])),
        sign=1.0,
        name="the Minari dataset",
        notes={"unused columns": listing(list(unused), 12)} if unused else {},
        origin=LogOrigin(
            episodes="as the dataset has them",
            order="the dataset's",
            endings=endings,
            states="as the observation space has them",
            columns="state = 'observations'; action = 'actions'; reward = 'rewards'",
        ),
    )


def _rows_of(episode: MinariEpisode, states: Space, actions: Space, ends: str | None) -> LogRows:
    reward = checks.finite("rewards", episode.rewards).ravel()
    observed = _encoded(states, episode.observations, "observation")
    action = _encoded(actions, episode.actions, "action")
    terminated = np.array(episode.terminations, bool).ravel()
    truncated = np.array(episode.truncations, bool).ravel()
    steps = len(reward)
    if not steps or {len(observed) - 1, len(action), len(terminated), len(truncated)} != {steps}:
        raise SterlingError(
            f"it has {len(observed)} observations, {len(action)} actions and {steps} rewards. It "
            "needs an action, a reward and flags for each step, and one observation more."
        )
    if (terminated | truncated)[:-1].any():
        step = int((terminated | truncated).argmax())
        raise SterlingError(f"it ends at step {step}, but has later steps. Split it there.")
    if ends == "terminated" and not truncated[-1]:
        terminated[-1] = True
    followed = np.ones(steps, bool)
    return LogRows(observed[:-1], action, reward, observed[1:], terminated, followed, None)


def _encoded(space: Space, values: object, kind: str) -> Array:
    if isinstance(space, Labels) and isinstance(values, np.ndarray):
        distinct, which = np.unique(values, axis=0, return_inverse=True)
        return space.encode_all(distinct, kind)[which.ravel()]
    if isinstance(space, Vector) and isinstance(values, np.ndarray):
        return space.encode_all(values, kind)
    return space.encode_all(_one_by_one(values), kind)


def _one_by_one(values: Any) -> list[object]:
    """A value for each step, from arrays that may be nested in dicts and tuples."""
    if isinstance(values, Mapping):
        steps = zip(*map(_one_by_one, values.values()), strict=False)
        return [dict(zip(values, step, strict=True)) for step in steps]
    if isinstance(values, tuple):
        return list(zip(*map(_one_by_one, values), strict=False))
    return list(values)
