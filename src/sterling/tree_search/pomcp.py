"""A POMDP as a generative model, on which Monte Carlo search is POMCP (Silver and Veness 2010).

Each simulation draws a state from the belief, and a node is a history of actions and observations.
"""

from typing import NamedTuple, NoReturn

import numpy as np
from numpy.random import Generator

from sterling.arrays import INDEX, Floats, Integers
from sterling.compiled import part
from sterling.compiled.arithmetic import mixed
from sterling.models.pomdp import POMDP
from sterling.models.sampling import draw
from sterling.policies.distributions import AvailableActions
from sterling.simulators.pomdp import POMDPSampler
from sterling.solvers.pomdp.solving import blind_values
from sterling.solvers.solving import solve_mdp

_STATE, _OBSERVATION, _KEY, _ROOT_KEY = range(4)


def open_loop_values(model: POMDP, discount: float) -> Floats:
    """Each state's value under the best policy that ignores what it sees: one action, or random.

    It is what a rollout would average to, without a rollout's noise.
    """
    mdp = model.mdp
    random_values = mdp.sign * solve_mdp(mdp.under("random"), discount=discount).values
    candidates = np.column_stack([blind_values(model, discount), random_values])
    best = (mdp.start @ candidates).argmax()
    return mdp.sign * candidates[:, best]


@part
class GenerativePOMDP(NamedTuple):
    """Its only slot is the root, which holds a belief."""

    dynamics: POMDPSampler
    actions: Integers
    no_observation: int
    """What stands for the observation before the first step."""
    shown: int
    """What a heuristic is asked about: the observation or, for `open_loop_values`, the state."""
    cumulative_belief: Floats
    current: Integers
    """The hidden state, the observation, the key of the history, and the root's key."""

    @classmethod
    def of(cls, model: POMDP, shows_state: bool) -> "GenerativePOMDP":
        return cls(
            dynamics=POMDPSampler.of(model),
            actions=np.arange(len(model.actions), dtype=INDEX),
            no_observation=len(model.observations),
            shown=_STATE if shows_state else _OBSERVATION,
            cumulative_belief=np.zeros(len(model.states)),
            current=np.zeros(4, np.int64),
        )

    def set_root(self, belief: Floats) -> None:
        """The root gets a new key, so that no earlier tree is taken to be this belief's."""
        self.cumulative_belief[:] = np.cumsum(belief) / belief.sum()
        self.current[_ROOT_KEY] += 1

    def restore(self, slot: int, rng: Generator) -> None:
        self.current[_STATE] = draw(self.cumulative_belief, 0, len(self.cumulative_belief), rng)
        self.current[_OBSERVATION] = self.no_observation
        self.current[_KEY] = self.current[_ROOT_KEY]

    def choices(self) -> AvailableActions:
        return AvailableActions(self.actions)

    def seen(self) -> tuple[int]:
        return (self.current[self.shown],)

    def key(self) -> int:
        return int(self.current[_KEY])

    def side(self) -> float:
        return 1.0

    def can_sample(self, action: int) -> bool:
        return True

    def step(self, action: int, rng: Generator) -> tuple[float, bool]:
        state, observation, reward, ended = self.dynamics.step(self.current[_STATE], action, rng)
        self.current[_STATE] = state
        self.current[_OBSERVATION] = observation
        key = mixed(mixed(1, self.key()), int(action))
        self.current[_KEY] = mixed(key, int(self.current[_OBSERVATION]))
        return reward, ended

    def save(self, slot: int) -> NoReturn:
        raise NotImplementedError("Forward search cannot start from a belief.")

    def branch(self, action: int, i: int, samples: int, rng: Generator) -> NoReturn:
        raise NotImplementedError("Forward search cannot start from a belief.")
