"""What a recurrent network remembered at each step of a rollout.

As in `Rollout`, entry t · envs + i is the step at time t in env i.
"""

from typing import NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.functions.networks.gru import GRU, NO_ROW


@part
class Memory(NamedTuple):
    """The agent state h before each entry, and after each env's last one."""

    envs: int
    states: Floats
    first: Flags
    """Whether the entry begins an episode."""
    scratch_rows: Integers
    """The row of each entry, while a minibatch is being recalled. Otherwise it is `NO_ROW`."""
    scratch_following: Integers
    """This and the next two are the arrays of the network's `GRU`."""
    scratch_before: Floats
    scratch_after: Floats

    @classmethod
    def of(cls, gru: GRU, length: int, envs: int) -> "Memory":
        """With room for `length` steps in each env."""
        entries = (length + 1) * envs
        what = f"The agent states of a rollout of {length * envs:,} steps"
        checks.fits_in_memory(what, 4 * entries * gru.size, "Lower memory, rollout or envs.")
        return cls(
            envs=envs,
            states=np.zeros((entries, gru.size), np.float32),
            first=np.zeros(entries, bool),
            scratch_rows=np.full(entries, NO_ROW),
            scratch_following=gru.scratch_following,
            scratch_before=gru.scratch_before,
            scratch_after=gru.scratch_after,
        )

    def recall(self, row: int, entry: int) -> None:
        """Let a row of the next forward pass start from the state that an entry had."""
        put(self.scratch_before, row, self.states[entry])
        self.scratch_following[row] = NO_ROW

    def recall_stretches(self, entries: Integers) -> None:
        """Recall an entry in each row, and join those that follow one another in an episode."""
        for row, entry in enumerate(entries):
            self.recall(row, entry)
            self.scratch_rows[entry] = row
        for row, entry in enumerate(entries):
            if not self.first[entry + self.envs]:
                self.scratch_following[row] = self.scratch_rows[entry + self.envs]
        for entry in entries:
            self.scratch_rows[entry] = NO_ROW

    def begin_step(self, start: int, first: Flags) -> None:
        """Recall each env's state, for the entries from `start`. An episode begins with h = 0."""
        for env in range(self.envs):
            self.first[start + env] = first[env]
            if first[env]:
                for unit in range(self.states.shape[1]):
                    self.states[start + env, unit] = 0
            self.recall(env, start + env)

    def end_step(self, start: int) -> None:
        """Keep what the forward pass made of those, for each env's next entry."""
        for env in range(self.envs):
            put(self.states, start + self.envs + env, self.scratch_after[env])

    def carry_over(self) -> None:
        """Begin the next rollout with the states in which this one ended."""
        end = len(self.states) - self.envs
        for env in range(self.envs):
            put(self.states, env, self.states[end + env])


@part
class NoMemory(NamedTuple):
    """For a network whose outputs depend on the present observation alone."""

    unused: int

    def recall(self, row: int, entry: int) -> None:
        pass

    def recall_stretches(self, entries: Integers) -> None:
        pass

    def begin_step(self, start: int, first: Flags) -> None:
        pass

    def end_step(self, start: int) -> None:
        pass

    def carry_over(self) -> None:
        pass
