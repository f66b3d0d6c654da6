"""A log as a simulator: it replays episodes at random, with the actions that were taken."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen, offsets_of
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.spaces import Labels


@part
def _offer(spans: Integers, states: Array, steps: Steps) -> None:
    """Make the next state's logged actions available. Continuous states share one list."""
    cell = 0
    if states.ndim == 1:
        cell = states[0]
    steps.next_span[0, 0], steps.next_span[0, 1] = spans[cell], spans[cell + 1]


@part
class Replayer(NamedTuple):
    offsets: Integers
    """Where each episode begins."""
    spans: Integers
    """Where each finite state's actions begin in `choices`."""
    state: Array
    action: Integers
    reward: Floats
    next_state: Array
    terminated: Flags
    cursor: Integers
    """The row to come, and the end of its episode."""

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        episode = int(rng.random() * (len(self.offsets) - 1))
        self.cursor[0], self.cursor[1] = self.offsets[episode], self.offsets[episode + 1]
        put(steps.next_state, 0, self.state[self.cursor[0]])
        _offer(self.spans, steps.next_state, steps)
        return True

    def step(self, steps: Steps, rng: Generator) -> bool:
        """Whatever the agent chose gives way to the logged action."""
        logged = self.cursor[0]
        steps.action[0] = self.action[logged]
        steps.reward[0] = self.reward[logged]
        steps.terminated[0] = self.terminated[logged]
        steps.last[0] = logged + 1 == self.cursor[1]
        put(steps.next_state, 0, self.next_state[logged])
        _offer(self.spans, steps.next_state, steps)
        self.cursor[0] += 1
        return True


class LogSource(Source):
    """Only the actions that the log shows in a state are available there, so that no target rests
    on a value that was never learned.
    """

    simulator: Replayer
    log: Log

    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log = log.explored()
        if not isinstance(log.actions, Labels):
            raise SterlingError(
                f"The actions of {log.name} are continuous. Round them to a few levels first."
            )
        self.files = (log.name,)  # The name of a log is its path.
        self.name = log.name
        self.states = log.states
        self.actions = log.actions
        self.sign = log.sign
        self.discount = 1.0 if log.is_bandit else None
        rows = log.rows
        if isinstance(log.states, Labels):
            self.counts = log.counts()
        else:
            self.counts = np.bincount(rows.action, minlength=len(log.actions))[None]
            unseen = np.flatnonzero(self.counts[0] == 0)
            if len(unseen):
                raise SterlingError(
                    f"{log.name} never shows the action {log.actions[unseen[0]]!r} to learn from."
                )
        self.steps = Steps.of(log.states, log.actions, np.nonzero(self.counts)[1].astype(INDEX))
        self.simulator = Replayer(
            offsets=frozen(log.offsets),
            spans=frozen(offsets_of((self.counts > 0).sum(axis=1))),
            state=frozen(rows.state),
            action=frozen(rows.action),
            reward=frozen(rows.reward),
            next_state=frozen(rows.next_state),
            terminated=frozen(rows.terminated),
            cursor=np.zeros(2, np.int64),
        )

    def is_one_step(self) -> bool:
        return self.log.is_bandit

    def available(self) -> Flags:
        return self.counts > 0

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A file holds no log. It loads as a live system does, with the same actions on offer."""
        met = np.arange(len(self.counts) if isinstance(self.states, Labels) else 0)
        return self.header("log", restricted=False, rows=len(self.log)), {
            "met": met,
            "offered": self.available()[met],
            "allowed": np.arange(self.counts.shape[1]),
            "cursor": self.simulator.cursor,
        }

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if header.get("rows") != len(self.log):
            return False
        self.simulator.cursor[:] = arrays["cursor"]
        self.steps.next_state[:] = self.steps.state
        _offer(self.simulator.spans, self.steps.next_state, self.steps)
        self.steps.advance(0)
        return True
