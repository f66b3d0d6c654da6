"""A POMDP as a simulator. A state is the hidden one, and then all that is shown."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers, frozen, signed
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.models.pomdp import POMDP, POMDPView
from sterling.models.sampling import Sampler, cumulative, draw
from sterling.simulators.available_actions import integers_of
from sterling.simulators.dynamics import Simulator
from sterling.simulators.protocols import Dynamics
from sterling.spaces import Labels
from sterling.spaces.structured import MOST_LABELS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_OBSERVATIONS_SHOWN = 64


@part
class SparseRows(NamedTuple):
    """A sparse matrix with a row for each state and action."""

    offsets: Integers
    columns: Integers
    values: Floats

    @classmethod
    def of(cls, matrix: "csr_array") -> "SparseRows":
        return cls(
            frozen(matrix.indptr, np.uint32), frozen(matrix.indices, np.uint32), frozen(matrix.data)
        )


@part
class POMDPSampler(NamedTuple):
    """Samples a POMDP's hidden states and their observations."""

    model: Sampler
    sign: float
    shows: SparseRows
    """The observation model, O."""
    cumulative: Floats

    @classmethod
    def of(cls, model: POMDP) -> "POMDPSampler":
        shows = SparseRows.of(model.O)
        return cls(
            model.mdp.sampler, model.mdp.sign, shows, cumulative(shows.offsets, shows.values)
        )

    def step(self, state: int, action: int, rng: Generator) -> tuple[int, int, float, bool]:
        """The next state, its observation, the reward, and whether nothing can follow."""
        pair = state * self.model.action_count + signed(action)
        next_state, reward, ends = self.model.step(pair, rng)
        after = signed(next_state)
        row = after * self.model.action_count + signed(action)
        first, stop = signed(self.shows.offsets[row]), signed(self.shows.offsets[row + 1])
        seen = signed(self.shows.columns[draw(self.cumulative, first, stop, rng)])
        return after, seen, reward, ends


@part
class RecentObservations(NamedTuple):
    """Shows the last observations, newest first. `nothing` stands for those before the start."""

    hidden: POMDPSampler
    first_action: int
    nothing: int

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = self.hidden.model.start(rng)
        for i in range(1, len(out)):
            out[i] = self.nothing

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        taken = action - self.first_action
        out[0], out[1], reward, ended = self.hidden.step(int(state[0]), taken, rng)
        for i in range(2, len(out)):
            out[i] = state[i - 1]
        return self.hidden.sign * reward, ended

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = state[i + 1]


@part
class BeliefTracker(NamedTuple):
    """Shows the belief, which a Bayes filter updates after each step."""

    hidden: POMDPSampler
    first_action: int
    transitions: SparseRows
    prior: Floats

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = self.hidden.model.start(rng)
        for i in range(len(self.prior)):
            out[i + 1] = self.prior[i]

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        taken = action - self.first_action
        out[0], seen, reward, ended = self.hidden.step(int(state[0]), taken, rng)
        self.predict(state[1:], taken, out[1:])
        self.condition(out[1:], taken, seen)
        return self.hidden.sign * reward, ended

    def predict(self, before: Floats, action: int, belief: Floats) -> None:
        """b′(s′) = Σ P(s′ | s, a) b(s)"""
        P = self.transitions
        for s in range(len(belief)):
            belief[s] = 0
        for s in range(len(belief)):
            if before[s]:
                row = s * self.hidden.model.action_count + action
                for i in range(P.offsets[row], P.offsets[row + 1]):
                    belief[P.columns[i]] += before[s] * P.values[i]

    def condition(self, belief: Floats, action: int, seen: int) -> None:
        """b′(s′) ∝ O(seen | s′, a) b′(s′)"""
        shows = self.hidden.shows
        total = 0.0
        for s in range(len(belief)):
            if belief[s]:
                row = s * self.hidden.model.action_count + action
                likelihood = 0.0
                for i in range(shows.offsets[row], shows.offsets[row + 1]):
                    likelihood += shows.values[i] if shows.columns[i] == seen else 0.0
                belief[s] *= likelihood
                total += belief[s]
        for s in range(len(belief)):
            belief[s] /= total

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = state[i + 1]


def simulator_of(view: POMDPView) -> Simulator:
    model = view.model
    if view.last > _MOST_OBSERVATIONS_SHOWN:
        raise SterlingError(
            f"A POMDP shows at most {_MOST_OBSERVATIONS_SHOWN} observations, not {view.last}. Show "
            "the belief."
        )
    hidden = POMDPSampler.of(model)
    first_action = integers_of(model.actions).start
    dynamics: Dynamics
    if view.last == 0:
        dynamics = BeliefTracker(hidden, first_action, SparseRows.of(model.P), model.start)
    else:
        dynamics = RecentObservations(hidden, first_action, len(model.observations))
    return Simulator(
        dynamics,
        _observation_space(view),
        model.actions,
        state_size=1 + (view.last or len(model.states)),
        discount=model.discount,
        name=model.name,
        minimize=model.mdp.minimize,
        view=view,
    )


def _observation_space(view: POMDPView) -> object:
    """One more value than there are observations stands for none yet."""
    from gymnasium import spaces

    count = len(view.model.observations)
    if view.last == 0:
        return spaces.Box(0, 1, view.model.start.shape, np.float64)
    if (count + 1) ** view.last > MOST_LABELS:
        return spaces.Box(0, count, (view.last,), np.float64)
    if view.last == 1:
        return Labels([*view.model.observations, None])
    return spaces.MultiDiscrete([count + 1] * view.last)
