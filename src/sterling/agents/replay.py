"""Experience replay (Lin 1992), with n-step returns and priorities (Schaul et al. 2016)."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.policies.distributions import Offered
from sterling.simulators.steps import Transition
from sterling.training.task import Task

_UNSEEN = 1e6
"""The priority of the steps before the first update, so high that each is replayed once."""


@part
class Priorities(NamedTuple):
    """A tree whose node i is the sum of nodes 2i and 2i + 1. Its second half are the leaves."""

    tree: Floats
    largest: Floats

    def of(self, slot: int) -> float:
        return self.tree[len(self.tree) // 2 + slot]

    def set(self, slot: int, priority: float) -> None:
        node = len(self.tree) // 2 + slot
        self.tree[node] = priority
        while node > 1:
            node //= 2
            self.tree[node] = self.tree[2 * node] + self.tree[2 * node + 1]

    def find(self, share: float) -> int:
        node, left = 1, share * self.tree[1]
        while node < len(self.tree) // 2:
            node *= 2
            if left >= self.tree[node] and self.tree[node + 1] > 0:
                left, node = left - self.tree[node], node + 1
        return node - len(self.tree) // 2


@part
class Sample(NamedTuple):
    """For each row: the slots of S_t and S_{t+n}, the rewards between, γⁿ and a weight."""

    starts: Integers
    ends: Integers
    rewards: Floats
    discounts: Floats
    weights: Floats


@part
class Replay(NamedTuple):
    """A ring of states, each stored once. A slot that `leads` has a step to the slot after it."""

    n: int
    exponent: float
    """Of the priorities. At 0 the steps are drawn evenly."""
    newest: Integers
    """The count of the states so far, less one."""
    states: Array
    offered: Offered
    actions: Integers
    rewards: Floats
    discounts: Floats
    leads: Flags
    priorities: Priorities
    scratch: Sample

    @classmethod
    def of(cls, task: Task, capacity: int, batch: int, n: int, exponent: float) -> "Replay":
        size, width = capacity + 1, len(task.actions)
        each = task.states.storage(1).nbytes + width + 25 + 32 * (exponent > 0)
        checks.fits_in_memory(f"A buffer of {capacity:,} steps", size * each, "Lower buffer_size.")
        checks.fits_in_memory(f"A batch of {batch:,} steps", 40 * batch, "Lower batch_size.")
        tree = np.zeros((2 << size.bit_length()) * (exponent > 0))
        return cls(
            n=n,
            exponent=float(exponent),
            newest=np.full(1, -1),
            states=task.states.storage(size),
            offered=Offered.of(np.zeros((size, width), bool)),
            actions=np.zeros(size, np.int64),
            rewards=np.zeros(size),
            discounts=np.zeros(size),
            leads=np.zeros(size, bool),
            priorities=Priorities(tree, np.zeros(1)),
            scratch=Sample._make(np.zeros(batch, kind) for kind in (int, int, float, float, float)),
        )

    def after(self, slot: int) -> int:
        return slot + 1 if slot + 1 < len(self.leads) else 0

    def mark(self, slot: int, leads: bool) -> None:
        self.leads[slot] = leads
        if self.exponent:
            self.priorities.set(slot, leads * (self.priorities.largest[0] or _UNSEEN))

    def add(self, step: Transition) -> None:
        self.newest[0] += 1 + step.first
        here, there = (self.newest[0] - 1) % len(self.leads), self.newest[0] % len(self.leads)
        if step.first:
            put(self.states, here, step.state)
        put(self.states, there, step.next_state)
        self.offered.keep(there, step.next_actions)
        self.actions[here], self.rewards[here] = step.action, step.reward
        self.discounts[here] = step.discount
        self.mark(here, True)
        self.mark(there, False)

    def draw(self, correction: float, rng: Generator) -> Sample:
        """With priorities, a step drawn with chance P has weight P^−correction, at most 1."""
        sample, size, heaviest = self.scratch, min(self.newest[0], len(self.leads)), 0.0
        for row in range(len(sample.starts)):
            if self.exponent:
                slot = self.priorities.find((row + rng.random()) / len(sample.starts))
                priority = min(self.priorities.of(slot), self.priorities.largest[0] or _UNSEEN)
                sample.weights[row] = priority**-correction
                heaviest = max(heaviest, sample.weights[row])
            else:
                slot = int(rng.random() * size)
                while not self.leads[slot]:
                    slot = int(rng.random() * size)
            sample.starts[row] = slot
        for row in range(len(sample.starts)):
            slot, reward, discount = sample.starts[row], 0.0, 1.0
            for _ in range(self.n):
                if not self.leads[slot]:
                    break
                reward += discount * self.rewards[slot]
                slot, discount = self.after(slot), discount * self.discounts[slot]
            sample.ends[row], sample.rewards[row], sample.discounts[row] = slot, reward, discount
            sample.weights[row] = sample.weights[row] / heaviest if self.exponent else 1.0
        return sample

    def reprioritize(self, slot: int, error: float) -> None:
        """A small floor lets every step be drawn again."""
        if self.exponent:
            priority = (abs(error) + 1e-6) ** self.exponent
            self.priorities.set(slot, priority)
            self.priorities.largest[0] = max(self.priorities.largest[0], priority)
