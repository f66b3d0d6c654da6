"""The replay buffer (Lin 1992), with n-step returns and priorities (Schaul et al. 2016)."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.compiled import part
from sterling.compiled.rows import put
from sterling.policies.distributions import ActionMasks, AvailableActions
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.training.task import Task

_FIRST_PRIORITY = 1e6
"""Of the steps before the first update. It is so high that each of them is replayed once."""
_LEAST_ERROR = 1e-6
"""Added to each error, so that every step can be drawn again."""

_BYTES_PER_SLOT = 25
"""Besides its state, and its mask or its continuous action."""
_BYTES_PER_PRIORITY = 32
_BYTES_PER_SAMPLE = 48


@part
class SumTree(NamedTuple):
    """Priorities, in a tree whose node i is the sum of nodes 2i and 2i + 1.

    Node 1 is the root, and the second half of the nodes are the leaves.
    """

    tree: Floats
    largest: Floats
    """The largest priority that any error has given."""

    def of(self, slot: int) -> float:
        return self.tree[len(self.tree) // 2 + slot]

    def for_new_steps(self) -> float:
        return self.largest[0] if self.largest[0] > 0 else _FIRST_PRIORITY

    def set(self, slot: int, priority: float) -> None:
        node = len(self.tree) // 2 + slot
        self.tree[node] = priority
        while node > 1:
            node //= 2
            self.tree[node] = self.tree[2 * node] + self.tree[2 * node + 1]

    def find(self, share: float) -> int:
        """The slot at which the running sum of the priorities passes this share of their total."""
        remaining = share * self.tree[1]
        node = 1
        while node < len(self.tree) // 2:
            node *= 2
            if remaining >= self.tree[node] and self.tree[node + 1] > 0:
                remaining -= self.tree[node]
                node += 1
        return node - len(self.tree) // 2


@part
class Minibatch(NamedTuple):
    """Steps that a `ReplayBuffer` has drawn. Each array has one entry for each of them.

    Attributes
    ----------
    slots : ndarray of int
        Where S is in the buffer's `states`.
    actions : ndarray
        A: its position or, if it is continuous, a row.
    rewards : ndarray of float
        R or, in a buffer of n-step returns, the discounted sum of up to n rewards.
    discounts : ndarray of float
        What the value of S′ is multiplied by: γ, or γⁿ, or 0 if the episode terminated.
    next_slots : ndarray of int
        Where S′, the state after those rewards, is in the buffer's `states`.
    weights : ndarray of float
        The importance weights, of at most 1. They are all 1 unless the buffer has priorities.
    """

    slots: Integers
    actions: Array
    rewards: Floats
    discounts: Floats
    next_slots: Integers
    weights: Floats


@part
class ReplayBuffer(NamedTuple):
    """The latest steps, from which a compiled rule draws minibatches.

    An agent's `build` makes one with `ReplayBuffer.of(task, capacity, batch_size)`. It stores each
    state once, in a ring of slots, and is saved with the learner.

    Attributes
    ----------
    states : ndarray
        The state in each slot. A `Minibatch` says which ones a network should evaluate.
    n : int
        The most rewards in a return.
    priority_exponent : float
        A step is drawn in proportion to its last error to this power. At 0, all are as likely.
    """

    n: int
    priority_exponent: float
    cursor: Integers
    """How many states have been written, less one."""
    states: Array
    action_masks: ActionMasks
    actions: Array
    rewards: Floats
    discounts: Floats
    has_step: Flags
    """Whether a step leads from the slot's state to that of the next slot."""
    priorities: SumTree
    scratch: Minibatch

    @classmethod
    def of(
        cls, task: Task, capacity: int, batch_size: int, n: int = 1, priority_exponent: float = 0.0
    ) -> "ReplayBuffer":
        """Make an empty buffer.

        Parameters
        ----------
        task : Task
            What the agent's `build` was given.
        capacity : int
            How many steps are kept. The end of an episode takes the place of one more.
        batch_size : int
            The steps in each minibatch.
        n : int, default 1
            The most rewards in a return.
        priority_exponent : float, default 0
            Above 0, steps are drawn in proportion to their last error to this power.

        Returns
        -------
        ReplayBuffer
        """
        capacity = checks.count("capacity", capacity)
        batch_size = checks.count("batch_size", batch_size)
        priority_exponent = checks.number("priority_exponent", priority_exponent, 0, 1)
        slots = capacity + 1
        space = task.source.actions
        mask_size = len(space) if isinstance(space, Labels) else 0
        one_action = np.zeros(1, np.int64) if isinstance(space, Labels) else space.buffer(1)
        slot_bytes = task.states.storage(1).nbytes + _BYTES_PER_SLOT
        slot_bytes += mask_size or one_action.nbytes
        nodes = 0
        if priority_exponent > 0:
            slot_bytes += _BYTES_PER_PRIORITY
            nodes = 2 << slots.bit_length()
        what = f"A buffer of {capacity:,} steps"
        checks.fits_in_memory(what, slots * slot_bytes, "Lower buffer_size.")
        what = f"A batch of {batch_size:,} steps"
        checks.fits_in_memory(what, batch_size * _BYTES_PER_SAMPLE, "Lower batch_size.")
        return cls(
            n=checks.count("n", n),
            priority_exponent=priority_exponent,
            cursor=np.full(1, -1),
            states=task.states.storage(slots),
            action_masks=ActionMasks.of(np.zeros((slots, mask_size), bool)),
            actions=np.zeros((slots, *one_action.shape[1:]), one_action.dtype),
            rewards=np.zeros(slots),
            discounts=np.zeros(slots),
            has_step=np.zeros(slots, bool),
            priorities=SumTree(np.zeros(nodes), np.zeros(1)),
            scratch=Minibatch(
                slots=np.zeros(batch_size, np.int64),
                actions=one_action.repeat(batch_size, axis=0),
                rewards=np.zeros(batch_size),
                discounts=np.zeros(batch_size),
                next_slots=np.zeros(batch_size, np.int64),
                weights=np.ones(batch_size),
            ),
        )

    def add(self, step: Transition) -> None:
        """Keep a `step`, as a rule's `learn` is given it. Every step must be added, in order."""
        # The first step of an episode writes S as well as S′.
        self.cursor[0] += 2 if step.first else 1
        slot = (self.cursor[0] - 1) % len(self.has_step)
        next_slot = self.cursor[0] % len(self.has_step)
        if step.first:
            put(self.states, slot, step.state)
        put(self.states, next_slot, step.next_state)
        self.action_masks.keep(next_slot, step.next_actions)
        put(self.actions, slot, step.action)
        self.rewards[slot] = step.reward
        self.discounts[slot] = step.discount
        self.has_step[slot] = True
        self.has_step[next_slot] = False
        if self.priority_exponent:
            self.priorities.set(slot, self.priorities.for_new_steps())
            self.priorities.set(next_slot, 0.0)

    def add_state(self, state: Array | int) -> int:
        """Keep a `state` with no step, and return its slot. The rule keeps its targets by slot."""
        self.cursor[0] += 1
        slot = self.cursor[0] % len(self.has_step)
        put(self.states, slot, state)
        return slot

    def recent_slot(self, count: int, rng: Generator) -> int:
        """Draw the slot of one of the latest `count` states with `rng`, each as likely."""
        kept = min(count, self.cursor[0] + 1, len(self.has_step))
        return (self.cursor[0] - int(rng.random() * kept)) % len(self.has_step)

    def sample(self, correction: float, rng: Generator) -> Minibatch:
        """Draw steps at random, with replacement. At least one step must have been added.

        Parameters
        ----------
        correction : float
            β, from 0 to 1. With priorities, a step that is drawn with probability P gets a weight
            in proportion to P^−β. Without them, it has no effect.
        rng : numpy.random.Generator
            The generator that the rule's `learn` was given.

        Returns
        -------
        Minibatch
            It holds until the next call.
        """
        if self.cursor[0] < 0:
            raise ValueError("the replay buffer is empty; add a step before sampling")
        batch = self.scratch
        if self.priority_exponent:
            _draw_by_priority(self, correction, rng)
        else:
            _draw_uniformly(self, rng)
        for row in range(len(batch.slots)):
            slot = batch.slots[row]
            put(batch.actions, row, self.actions[slot])
            reward = 0.0
            discount = 1.0
            for _ in range(self.n):
                if not self.has_step[slot]:
                    break
                reward += discount * self.rewards[slot]
                discount *= self.discounts[slot]
                slot = slot + 1 if slot + 1 < len(self.has_step) else 0
            batch.rewards[row] = reward
            batch.discounts[row] = discount
            batch.next_slots[row] = slot
        return batch

    def available(self, next_slot: int) -> AvailableActions:
        """The actions that were available in S′.

        Parameters
        ----------
        next_slot : int
            One of a minibatch's `next_slots`.

        Returns
        -------
        tuple
            Its field `actions` is the array of them, which holds until the next call.
        """
        return self.action_masks.at(next_slot)

    def update_priority(self, slot: int, error: float) -> None:
        """Give the step in a `slot` the priority of its latest `error`, if there are priorities."""
        if self.priority_exponent:
            priority = (abs(error) + _LEAST_ERROR) ** self.priority_exponent
            self.priorities.set(slot, priority)
            self.priorities.largest[0] = max(self.priorities.largest[0], priority)


@part
def _draw_uniformly(buffer: ReplayBuffer, rng: Generator) -> None:
    batch = buffer.scratch
    filled = min(buffer.cursor[0], len(buffer.has_step))
    for row in range(len(batch.slots)):
        slot = int(rng.random() * filled)
        while not buffer.has_step[slot]:
            slot = int(rng.random() * filled)
        batch.slots[row] = slot
        batch.weights[row] = 1.0


@part
def _draw_by_priority(buffer: ReplayBuffer, correction: float, rng: Generator) -> None:
    """The draws are stratified: each row has an equal share of the total priority."""
    batch, priorities = buffer.scratch, buffer.priorities
    largest_weight = 0.0
    for row in range(len(batch.slots)):
        slot = priorities.find((row + rng.random()) / len(batch.slots))
        priority = min(priorities.of(slot), priorities.for_new_steps())
        batch.slots[row] = slot
        batch.weights[row] = priority**-correction
        largest_weight = max(largest_weight, batch.weights[row])
    for row in range(len(batch.slots)):
        batch.weights[row] /= largest_weight
