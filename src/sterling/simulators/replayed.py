"""A log as a simulator: it replays episodes, with the actions that were taken."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Array, Flags, Floats, Integers, frozen, offsets_of
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.models.log_identity import episodes_that_chose, provenance_of
from sterling.models.using_logs import labeled_if_possible
from sterling.policies.provenance import Provenance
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
    in_order: bool
    """Whether the rows come once each and in order, rather than as episodes drawn at random."""

    def reset(self, steps: Steps, row: int, rng: Generator) -> bool:
        episodes = len(self.offsets) - 1
        episode = int(self.cursor[0]) if self.in_order else int(rng.random() * episodes)
        if episode == episodes:
            return False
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

    `as_labels` makes covariates with no fractions into labels.
    """

    simulator: Replayer
    log: Log

    def __init__(self, log: Log, *, as_labels: bool = False) -> None:
        super().__init__()
        self._given = log
        if as_labels:
            log = labeled_if_possible(log)
        self.log = log = log.explored()
        if not isinstance(log.actions, Labels):
            raise SterlingError(
                f"The actions of {log.name} are continuous, and no agent learns those from a log. "
                "Round them to a few levels, and use an agent for finite actions."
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
            in_order=False,
        )
        self._pulled_before = np.zeros(self.counts.shape, bool)
        """The arms that a learner knew when it was loaded onto this log."""

    def replayed_in_order(self) -> "LogSource":
        """For a bandit agent, which would count a row that came twice as two pulls."""
        source = copy.copy(self)
        source.simulator = self.simulator._replace(in_order=True)
        return source

    def with_finite_states(self) -> "LogSource":
        """The same log for an agent that keeps a table, as far as its states allow that."""
        if isinstance(self.states, Labels):
            return self
        return LogSource(self._given, as_labels=True)

    @cached_property
    def provenance(self) -> Provenance:
        return provenance_of(self._given)

    def steps_left(self) -> int | None:
        if not self.simulator.in_order:
            return None
        return len(self.log) - int(self.simulator.cursor[0])

    def skip_known(self, known: Provenance, most: int) -> None:
        """A log that has grown at its end goes on with its new rows."""
        if self.simulator.in_order:
            is_known = episodes_that_chose(known, self._given)[:most]
            self.simulator.cursor[:] = np.append(is_known, False).argmin()

    def raise_failure(self) -> None:
        raise SterlingError(f"Every row of {self.name} has been learned from.")

    def is_one_step(self) -> bool:
        return self.log.is_bandit

    def available(self) -> Flags:
        if not (self.simulator.in_order and isinstance(self.states, Labels)):
            return self.counts > 0
        # An arm whose rows are yet to come has no estimate, so it must not pass for the best.
        so_far = self.log.rows.at(slice(self.simulator.cursor[0]))
        pulled = self._pulled_before.copy()
        pulled[so_far.state, so_far.action] = True
        return pulled

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A file holds no log. It loads as a live system does, with the same actions on offer."""
        met = np.arange(len(self.counts) if isinstance(self.states, Labels) else 0)
        header = self.header("log", restricted=False, rows=len(self.log))
        if self.simulator.in_order:
            header["in_order"] = self.provenance.token()
        return header, {
            "met": met,
            "offered": self.available()[met],
            "allowed": np.arange(self.counts.shape[1]),
            "cursor": self.simulator.cursor,
        }

    def resume(self, header: dict[str, Any], arrays: dict[str, Array]) -> bool:
        if self.simulator.in_order:
            if "offered" in arrays:
                self._pulled_before[arrays["met"]] = arrays["offered"]
            if header.get("in_order") != self.provenance.token():
                return False
        if header.get("rows") != len(self.log):
            return False
        self.simulator.cursor[:] = arrays["cursor"]
        self.steps.next_state[:] = self.steps.state
        _offer(self.simulator.spans, self.steps.next_state, self.steps)
        self.steps.advance(0)
        return True
