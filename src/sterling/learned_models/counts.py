"""The table-lookup model: how often each outcome followed each state and action."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.learned_models.kind import Built, ModelKind, Outcome
from sterling.loop.growing import padded
from sterling.policies.distributions import Listed, Offered
from sterling.simulators.steps import Transition
from sterling.training.task import Task

PAIR, NEXT, ENDED, SIBLING, COUSIN = range(5)
NONE = -1


@dataclass(frozen=True, kw_only=True)
class TableLookup(ModelKind):
    """At each visit, `forgetting` is the share of a pair's past that is dropped. At 1, only the
    latest outcome is kept, which suits a world that is deterministic and changes.
    """

    forgetting: float = 0.0

    def __post_init__(self) -> None:
        checks.number("forgetting", self.forgetting, 0, 1)

    def build(self, task: Task) -> Built:
        return Built(Counts.of(task, self.forgetting))


@part
class Counts(NamedTuple):
    """Outcomes form two lists: siblings share their pair, and cousins their next state."""

    keeping: float
    offered: Offered
    totals: Floats
    """For each pair, which is state · actions + action."""
    by_pair: Integers
    by_next: Integers
    used: Integers
    weights: Floats
    rewards: Floats
    links: Integers

    @classmethod
    def of(cls, task: Task, forgetting: float = 0.0) -> "Counts":
        task.refuse_games("A learned model")
        if not task.is_finite:
            raise SterlingError("A table-lookup model needs finite states. Use NeuralModel.")
        (states, width), size = task.shape, 2**12
        return cls(
            keeping=1.0 - forgetting,
            offered=Offered.of(np.ones((states, width), bool)),
            totals=np.zeros(states * width),
            by_pair=np.full(states * width, NONE),
            by_next=np.full(states, NONE),
            used=np.zeros(1, np.int64),
            weights=np.zeros(size),
            rewards=np.zeros(size),
            links=np.zeros((size, 5), np.int64),
        )

    def room(self) -> int:
        return len(self.links) - self.used[0] - 1

    def enlarged(self, size: int) -> "Counts":
        return padded(self, 6, size, f"A table of {size:,} outcomes", "Use another kind of model.")

    def pair(self, state: int, action: int) -> int:
        return state * self.offered.masks.shape[1] + action

    def meet(self, state: int, actions: Integers) -> None:
        self.offered.keep(state, actions)

    def actions(self, state: int) -> Listed:
        return self.offered.at(state)

    def knows(self, state: int, action: int) -> bool:
        return self.totals[self.pair(state, action)] > 0

    def update(self, step: Transition) -> None:
        pair, after, ended = self.pair(step.state, step.action), step.next_state, step.discount == 0
        if not ended:
            self.meet(after, step.next_actions)
        at, found, links = self.by_pair[pair], NONE, self.links
        while at != NONE:
            self.weights[at] *= self.keeping
            found = at if links[at, NEXT] == after and links[at, ENDED] == ended else found
            at = links[at, SIBLING]
        if found == NONE:
            found = self.used[0]
            links[found, PAIR], links[found, NEXT], links[found, ENDED] = pair, after, ended
            links[found, SIBLING], links[found, COUSIN] = self.by_pair[pair], self.by_next[after]
            self.by_pair[pair] = self.by_next[after] = found
            self.used[0] += 1
        self.totals[pair] = self.keeping * self.totals[pair] + 1
        self.weights[found] += 1
        self.rewards[found] += (step.reward - self.rewards[found]) / self.weights[found]

    def add(self, step: Transition) -> None:
        self.update(step)

    def sample(self, state: int, action: int, rng: Generator) -> Outcome:
        """An action that was never tried stays put, and pays nothing."""
        pair, reward, after, ended = self.pair(state, action), 0.0, state, False
        at, left = self.by_pair[pair], rng.random() * self.totals[pair]
        while at != NONE and left >= 0:
            if self.weights[at] > 0:
                reward, after = self.rewards[at], self.links[at, NEXT]
                ended = self.links[at, ENDED] == 1
            at, left = self.links[at, SIBLING], left - self.weights[at]
        return Outcome(reward, after, ended, self.offered.at(after).actions)

    def backup(self, pair: int, values: Floats, discount: float) -> float:
        """Σ p(s′ | s, a) [r + γ v(s′)], for a pair that was tried."""
        at, total = self.by_pair[pair], 0.0
        while at != NONE:
            ahead = 0.0 if self.links[at, ENDED] else discount * values[self.links[at, NEXT]]
            at, total = (
                self.links[at, SIBLING],
                total + self.weights[at] * (self.rewards[at] + ahead),
            )
        return total / self.totals[pair]
