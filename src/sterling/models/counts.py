"""How many logged steps stand behind each state and action, and the ambiguity that this leaves."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.models.successors import count_successors
from sterling.models.transitions import Transitions
from sterling.text import plural

_KEYS = "counts.keys"
_STEPS = "counts.steps"

_ANY_PROBABILITIES = 2.0
"""No two distributions are further apart in L1 distance."""


class StepCounts(NamedTuple):
    """The steps of each pair that a model was fitted to. They outlast `restrict`."""

    keys: Integers
    """For each pair, in order, state · actions + action."""
    steps: Floats

    def to_arrays(self) -> dict[str, Array]:
        return {_KEYS: self.keys, _STEPS: self.steps}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "StepCounts | None":
        if _KEYS not in arrays:
            return None
        keys, steps = arrays[_KEYS], arrays.get(_STEPS, np.zeros(0, int))
        if keys.ndim != 1 or keys.shape != steps.shape or not (steps > 0).all():
            raise SterlingError("The saved model is damaged: its counts do not fit its pairs.")
        return cls(keys, steps)

    def _of_pairs(self, transitions: Transitions, actions: int, unseen: float) -> Floats:
        """The steps of each of a model's pairs, or `unseen` for one that is not in the log."""
        keys = owners(transitions.pairs).astype(np.int64) * actions + transitions.action
        place = np.searchsorted(self.keys, keys)
        was_seen = np.append(self.keys, -1)[place] == keys
        return np.where(was_seen, np.append(self.steps, unseen)[place], unseen)

    def describe_uncovered(self, transitions: Transitions, actions: int) -> str:
        """What a worst case among the logged outcomes leaves out, for a summary."""
        text = "outcomes that the log never showed"
        steps = self._of_pairs(transitions, actions, unseen=0)
        taken_as_sure = steps[(transitions.given.lengths() == 1) & (steps > 0)]
        if len(taken_as_sure) == 0:
            return text
        return (
            f"{text}; {plural(len(taken_as_sure), 'pair')} of state and action showed only one, "
            f"which is taken as sure after as few as {plural(round(taken_as_sure.min()), 'step')}"
        )

    def distances(self, transitions: Transitions, actions: int, confidence: float) -> Floats:
        """For each pair, an L1 distance that the true probabilities are within, all at once.

        After n draws among k outcomes, the frequencies are ε or more from the truth with a
        probability of at most (2^k − 2) exp(−n ε² / 2) (Weissman et al. 2003, theorem 2.1). Each
        pair gets an equal share of the risk.
        """
        steps = self._of_pairs(transitions, actions, unseen=1)
        outcomes = count_successors(transitions.rows).astype(float)
        several = np.maximum(outcomes, 2)
        log_subsets = several * math.log(2) + np.log1p(-(2 ** (1 - several)))
        log_risk = math.log((1 - confidence) / max(len(steps), 1))
        distance = np.sqrt(2 * (log_subsets - log_risk) / steps)
        return np.where(outcomes > 1, np.minimum(distance, _ANY_PROBABILITIES), 0.0)
