"""How many logged steps stand behind each state and action, and the ambiguity that this leaves."""

import math
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.models.successors import count_successors
from sterling.models.transitions import Transitions

_KEYS = "counts.keys"
_STEPS = "counts.steps"
_LEFT_OUT = "counts.left_out"

_ANY_PROBABILITIES = 2.0
"""No two distributions are further apart in L1 distance."""


class StepCounts(NamedTuple):
    """The steps of each pair that a model was fitted to. They outlast `restrict`."""

    keys: Integers
    """For each pair, in order, state · actions + action."""
    steps: Floats
    left_out: Floats
    """Its further steps, which the model lacks because they led to states with no steps."""

    def to_arrays(self) -> dict[str, Array]:
        return {_KEYS: self.keys, _STEPS: self.steps, _LEFT_OUT: self.left_out}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "StepCounts | None":
        if _KEYS not in arrays:
            return None
        keys, steps = arrays[_KEYS], arrays.get(_STEPS, np.zeros(0, int))
        left_out = arrays.get(_LEFT_OUT, np.zeros(steps.shape))
        shapes_fit = keys.ndim == 1 and keys.shape == steps.shape == left_out.shape
        if not (shapes_fit and (steps > 0).all() and (left_out >= 0).all()):
            raise SterlingError("The saved model is damaged: its counts do not fit its pairs.")
        return cls(keys, steps, left_out)

    def _of_pairs(self, transitions: Transitions, actions: int) -> tuple[Floats, Floats]:
        """`steps` and `left_out` for a model's pairs. One that is not in the log gets one step."""
        keys = owners(transitions.pairs).astype(np.int64) * actions + transitions.action
        place = np.searchsorted(self.keys, keys)
        place[np.append(self.keys, -1)[place] != keys] = len(self.keys)
        return np.append(self.steps, 1.0)[place], np.append(self.left_out, 0.0)[place]

    def distances(self, transitions: Transitions, actions: int, confidence: float) -> Floats:
        """For each pair, an L1 distance whose worst case is no better than the truth, all at once.

        After n draws among k outcomes, the frequencies are ε or more from the truth with a
        probability of at most (2^k − 2) exp(−n ε² / 2) (Weissman et al. 2003, theorem 2.1). Here k
        counts the pair's next states, and one more for all that it has not shown. Each pair gets an
        equal share of the risk.

        The levels of a reward are not counted. At given values, r + γ v(s′) is a single number.
        Moving ε / 2 from its highest values to the lowest possible one is the bound of Anderson
        (1969) on its mean, which fails with a probability of at most exp(−n ε² / 2) whatever its
        distribution is. That is at most half of the pair's share, since k ≥ 2.

        The other half is for a sharper bound where all n steps were alike. If they differ from the
        first with a probability of p or more, that has a probability of at most (1 − p)^(n − 1).

        The share of the steps that were left out is moved as well, since their worth is unknown.
        """
        steps, left_out = self._of_pairs(transitions, actions)
        outcomes = count_successors(transitions.rows) + 1.0
        log_subsets = outcomes * math.log(2) + np.log1p(-(2 ** (1 - outcomes)))
        log_risk = math.log((1 - confidence) / max(len(steps), 1))
        distance = np.sqrt(2 * (log_subsets - log_risk) / steps)

        were_alike = (transitions.given.lengths() == 1) & (steps > 1)
        unseen = -np.expm1((log_risk - math.log(2)) / (steps[were_alike] - 1))
        distance[were_alike] = 2 * unseen
        distance += 2 * left_out / (steps + left_out)
        return np.minimum(distance, _ANY_PROBABILITIES)
