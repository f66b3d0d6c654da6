"""A log's states, extended by the stage (Murphy 2005) and by the last few actions."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Integers
from sterling.models.log import Log
from sterling.offline.logged_data import LoggedData
from sterling.offline.targets import finite_actions
from sterling.spaces import Labels
from sterling.text import plural


class Context(NamedTuple):
    """What a model is told besides the logged state."""

    stage_starts: tuple[int, ...] = (0,)
    """The first step of each stage. The last stage goes on for ever."""
    lags: int = 0
    """How many earlier actions."""
    pools_starts: bool = False
    """Whether the first steps, which have no earlier actions, are too few to be modeled apart.
    They are then given those of random rows.
    """

    @property
    def has_stages(self) -> bool:
        return len(self.stage_starts) > 1

    def stage_of(self, step: Integers) -> Integers:
        return np.searchsorted(self.stage_starts, step, side="right") - 1

    def with_stages_at(self, steps: tuple[int, ...]) -> "Context":
        return self._replace(stage_starts=tuple(sorted({*self.stage_starts, *steps})))

    def described(self) -> str:
        """What the model knows, for a summary."""
        parts = ["the state"]
        if self.has_stages:
            parts.append("the step")
        if self.lags:
            parts.append(f"the last {plural(self.lags, 'action')}")
        return " and ".join(parts)


class Extended(NamedTuple):
    """A log whose states are extended by a context."""

    data: LoggedData
    state: Integers
    """For each extended state, the logged state that it extends."""
    stage: Integers


def extend(data: LoggedData, context: Context) -> Extended:
    """The same rows, with a state for each combination of state and context that they show."""
    from pandas import factorize

    log = data.log
    rows = data.rows
    assert isinstance(log.states, Labels)
    if not (context.has_stages or context.lags):
        return Extended(data, np.arange(len(log.states)), np.zeros(len(log.states), np.int64))

    # The states are those of the rows, and after them those at which episodes were cut off.
    cut = data.last_rows[data.truncated]
    position = np.append(np.arange(len(log)), cut + 1)
    step = np.append(data.step, data.step[cut] + 1)
    state = np.append(rows.state, rows.next_state[cut])
    stage = context.stage_of(step)
    extended, _ = factorize(stage * len(log.states) + state)
    no_action = len(finite_actions(log))
    rng = np.random.default_rng(data.seed)
    for lag in range(1, context.lags + 1):
        earlier = rows.action[np.maximum(position - lag, 0)]
        lacks = step < lag
        earlier[lacks] = rng.choice(rows.action, lacks.sum()) if context.pools_starts else no_action
        extended, _ = factorize(extended * (no_action + 1) + earlier)

    current = extended[: len(log)]
    following = np.where(rows.terminated, current, np.roll(current, -1))
    following[cut] = extended[len(log) :]
    example = np.zeros(extended.max() + 1, np.int64)
    example[extended] = np.arange(len(extended))
    extended_log = Log.of(
        Labels(range(len(example))),
        log.actions,
        rows._replace(state=current, next_state=following),
        log.offsets,
        log.sign,
        log.name,
        log.notes,
    )
    return Extended(data.with_log(extended_log, context.lags), state[example], stage[example])
