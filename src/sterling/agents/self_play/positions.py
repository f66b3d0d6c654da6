"""The positions of self-play and their targets: while their games go on, and then for replay."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.replay import ReplayBuffer
from sterling.arrays import Array, Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.functions.networks.batched_network import BatchedNetwork
from sterling.functions.running_rms import RunningRMS
from sterling.probabilities import effective_horizon
from sterling.simulators.source import Source
from sterling.simulators.steps import Steps
from sterling.simulators.symmetries import symmetries_of
from sterling.spaces import Labels, Product
from sterling.training.task import Task
from sterling.tree_search.batched import Findings

# These are ours.
_NEGLIGIBLE_WEIGHT = 0.01
_LONGEST_RETURN = 256
"""A position waits for the steps that have more than that weight in its target, up to so many."""
_RECENT_SHARE = 0.4
_FEWEST_RECENT = 2_000
"""Early games are poor, so only that share of all positions is replayed, or else so many."""
_UNIT_WINDOW = 100_000


@part
def _permute(states: Array, slot: int, cells: Integers, sizes: Integers, out: Array) -> None:
    """out[0] = states[slot][cells]. A finite state is a number whose digits have these `sizes`."""
    if states.ndim == 1:
        position = 0
        for cell in cells:
            digit = states[slot] // sizes[cell, 1] % sizes[cell, 0]
            position = position * sizes[cell, 0] + digit
        out[0] = position
    else:
        for i in range(len(cells)):
            out[0, i] = states[slot, cells[i]]


@part
class ReplayedPositions(NamedTuple):
    """A replay buffer of states, with the search's policy π′ and the value target z of each."""

    replay: ReplayBuffer
    policies: Floats
    values: Floats
    value_rms: RunningRMS
    cells: Integers
    moves: Integers
    """These two have a row for each symmetry."""
    digits: Integers
    """For each number of a finite state: how many values it has, and its weight in the position."""
    scratch_state: Array

    @classmethod
    def of(cls, task: Task, rules: Source, capacity: int) -> "ReplayedPositions":
        replay = ReplayBuffer.of(task, capacity, 1)
        slots = len(replay.states)
        size = 4 * slots * len(task.actions)
        checks.fits_in_memory(f"A buffer of {capacity:,} policies", size, "Lower buffer_size.")
        cells, moves = symmetries_of(rules)
        sizes = [len(task.states)] if isinstance(task.states, Labels) else []
        if isinstance(task.states, Product):
            sizes = [len(values) for values in task.states.ranges]
        weights = [int(np.prod(sizes[i + 1 :])) for i in range(len(sizes))]
        return cls(
            replay=replay,
            policies=np.zeros((slots, len(task.actions)), np.float32),
            values=np.zeros(slots),
            value_rms=RunningRMS.over(_UNIT_WINDOW),
            cells=cells,
            moves=moves,
            digits=frozen(np.column_stack([sizes, weights]), np.int64),
            scratch_state=task.states.storage(1),
        )

    def total(self) -> int:
        """How many positions there have ever been."""
        return self.replay.cursor[0] + 1

    def add(self, state: Array | int, policy: Floats, value: float) -> None:
        slot = self.replay.add_state(state)
        put(self.policies, slot, policy)
        self.values[slot] = value
        self.value_rms.add(value)

    def draw(self, network: BatchedNetwork, row: int, policies: Floats, rng: Generator) -> float:
        """Load a position under a random symmetry into a row. Write its π′, and return its z."""
        recent = max(int(_RECENT_SHARE * self.total()), _FEWEST_RECENT)
        slot = self.replay.recent_slot(recent, rng)
        symmetry = int(rng.random() * len(self.cells))
        _permute(self.replay.states, slot, self.cells[symmetry], self.digits, self.scratch_state)
        network.load(row, self.scratch_state[0])
        for action in range(self.moves.shape[1]):
            policies[row, action] = self.policies[slot, self.moves[symmetry, action]]
        return self.values[slot]


@part
class OpenGames(NamedTuple):
    """The latest steps of each row's game, whose value targets are not known yet.

    Each row has `length` entries, which it uses as a ring.
    """

    trace_decay: float
    length: int
    oldest: Integers
    counts: Integers
    in_opening: Flags
    """For each row, whether its game is still in its random opening."""
    states: Array
    policies: Floats
    search_values: Floats
    was_random: Flags
    rewards: Floats
    discounts: Floats

    @classmethod
    def of(cls, task: Task, trace_decay: float) -> "OpenGames":
        rows = task.source.rows
        wait = _LONGEST_RETURN
        if trace_decay < 1:
            wait = min(int(effective_horizon(trace_decay, _NEGLIGIBLE_WEIGHT)), wait)
        entries = rows * 2 * wait
        size = entries * (task.states.storage(1).nbytes + 4 * len(task.actions) + 25)
        checks.fits_in_memory(f"The memory of {rows:,} games", size, "Lower envs.")
        return cls(
            trace_decay=trace_decay,
            length=2 * wait,
            oldest=np.zeros(rows, np.int64),
            counts=np.zeros(rows, np.int64),
            in_opening=np.zeros(rows, bool),
            states=task.states.storage(entries),
            policies=np.zeros((entries, len(task.actions)), np.float32),
            search_values=np.zeros(entries),
            was_random=np.zeros(entries, bool),
            rewards=np.zeros(entries),
            discounts=np.zeros(entries),
        )

    def entry(self, row: int, t: int) -> int:
        return row * self.length + (self.oldest[row] + t) % self.length

    def add(self, steps: Steps, row: int, found: Findings) -> None:
        if steps.first[row]:  # An error may have ended the last game without a word.
            self.counts[row] = 0
        entry = self.entry(row, self.counts[row])
        put(self.states, entry, steps.state[row])
        put(self.policies, entry, found.policies[row])
        self.search_values[entry] = found.values[row]
        self.was_random[entry] = steps.action[row] != found.actions[row]
        self.rewards[entry] = steps.reward[row]
        self.discounts[entry] = steps.discount[row]
        self.counts[row] += 1

    def is_full(self, row: int) -> bool:
        return self.counts[row] == self.length

    def release(self, row: int, count: int, last_value: float, into: ReplayedPositions) -> None:
        """Hand on the oldest `count` positions. `last_value` is that of the state after them all.

        z_t = (1 − λ) V_t + λ (R + γ z_{t+1}), where V is the search's value and γ is negative if
        the turn passes. At λ = 1 that is the outcome. After a random move, z_t = V_t.
        """
        z = last_value
        for t in range(self.counts[row] - 1, -1, -1):
            entry = self.entry(row, t)
            decay = 0.0 if self.was_random[entry] else self.trace_decay
            G = self.rewards[entry] + self.discounts[entry] * z
            z = (1 - decay) * self.search_values[entry] + decay * G
            if t < count:
                into.add(self.states[entry], self.policies[entry], z)
        self.oldest[row] = (self.oldest[row] + count) % self.length
        self.counts[row] -= count
