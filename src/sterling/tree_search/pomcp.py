"""A POMDP as a world for Monte Carlo search, which makes it POMCP (Silver and Veness 2010).

Each simulation draws a state from the belief, and a node is a history of actions and observations.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import part
from sterling.compiled.arithmetic import mixed
from sterling.models.pomdp import POMDP
from sterling.models.sampling import draw
from sterling.policies.distributions import Listed
from sterling.simulators.pomdp import Hidden
from sterling.solvers.pomdp.solving import blind_values
from sterling.solvers.solving import solve_mdp

_STATE, _SEEN, _KEY, _ROOT_KEY = range(4)


def open_loop_values(model: POMDP, discount: float) -> Floats:
    """Each state's value under the best policy that ignores what it sees: one action, or random.

    It is what a rollout would average to, without a rollout's noise.
    """
    mdp = model.mdp
    wandering = mdp.sign * solve_mdp(mdp.under("random"), discount=discount).values
    candidates = np.column_stack([blind_values(model, discount), wandering])
    return mdp.sign * candidates[:, (mdp.start @ candidates).argmax()]


@part
class BeliefWorld(NamedTuple):
    hidden: Hidden
    actions: Integers
    nothing: int
    shown: int
    """What advice is asked about: the observation or, for `open_loop_values`, the state."""
    cumulative: Floats
    cursor: Integers

    @classmethod
    def of(cls, model: POMDP, shows_state: bool) -> "BeliefWorld":
        arrays = np.zeros(len(model.states)), np.zeros(4, np.int64)
        actions = np.arange(len(model.actions), dtype=INDEX)
        shown = _STATE if shows_state else _SEEN
        return cls(Hidden.of(model), actions, len(model.observations), shown, *arrays)

    def believe(self, belief: Floats) -> None:
        self.cumulative[:] = np.cumsum(belief) / belief.sum()
        self.cursor[_ROOT_KEY] = int(self.cursor[_ROOT_KEY]) + 1

    def back(self, slot: int, rng: Generator) -> None:
        self.cursor[_STATE] = draw(self.cumulative, 0, len(self.cumulative), rng)
        self.cursor[_SEEN], self.cursor[_KEY] = self.nothing, self.cursor[_ROOT_KEY]

    def choices(self) -> Listed:
        return Listed(self.actions)

    def seen(self) -> tuple[int]:
        return (self.cursor[self.shown],)

    def key(self) -> int:
        return int(self.cursor[_KEY])

    def side(self) -> float:
        return 1.0

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        cursor = self.cursor
        cursor[_STATE], cursor[_SEEN], reward, ended = self.hidden.step(cursor[_STATE], action, rng)
        cursor[_KEY] = mixed(mixed(mixed(1, self.key()), int(action)), int(cursor[_SEEN]))
        return reward, ended
