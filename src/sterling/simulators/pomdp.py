"""A POMDP as a simulator. A state is the hidden one, and then all that is shown."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Floats, Integers, frozen, signed
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.models.pomdp import POMDP, View
from sterling.models.sampling import Sampler, cumulative, draw
from sterling.simulators.dynamics import Simulator
from sterling.spaces import Labels


@part
class SparseRows(NamedTuple):
    """A sparse matrix with a row for each state and action."""

    offsets: Integers
    columns: Integers
    values: Floats

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        return cls(
            frozen(matrix.indptr, np.uint32), frozen(matrix.indices, np.uint32), frozen(matrix.data)
        )


@part
class Hidden(NamedTuple):
    model: Sampler
    sign: float
    shows: SparseRows
    cumulative: Floats

    @classmethod
    def of(cls, model: POMDP) -> "Hidden":
        shows = SparseRows.of(model.O)
        return cls(
            model.mdp.sampler, model.mdp.sign, shows, cumulative(shows.offsets, shows.values)
        )

    def step(self, state: int, action: int, rng: Generator) -> tuple[int, int, float, bool]:
        """The next state, its observation, the reward, and whether nothing can follow."""
        outcome = self.model.outcome(state * self.model.action_count + signed(action), rng)
        after = signed(self.model.next_state[outcome])
        row = after * self.model.action_count + signed(action)
        first, stop = signed(self.shows.offsets[row]), signed(self.shows.offsets[row + 1])
        seen = signed(self.shows.columns[draw(self.cumulative, first, stop, rng)])
        return after, seen, self.model.reward[outcome], self.model.ends(outcome)


@part
class Recent(NamedTuple):
    """Shows the last observations, newest first. `nothing` stands for those before the start."""

    hidden: Hidden
    first_action: int
    nothing: int

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = self.hidden.model.start(rng)
        for i in range(1, len(out)):
            out[i] = self.nothing

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        out[0], out[1], reward, ended = self.hidden.step(
            int(state[0]), action - self.first_action, rng
        )
        for i in range(2, len(out)):
            out[i] = state[i - 1]
        return self.hidden.sign * reward, ended

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = state[i + 1]


@part
class Believing(NamedTuple):
    hidden: Hidden
    first_action: int
    moves: SparseRows
    first: Floats

    def start(self, out: Floats, rng: Generator) -> None:
        out[0] = self.hidden.model.start(rng)
        for i in range(len(self.first)):
            out[i + 1] = self.first[i]

    def sample(self, state: Floats, action: int, out: Floats, rng: Generator) -> tuple[float, bool]:
        taken, moves, shows = action - self.first_action, self.moves, self.hidden.shows
        out[0], seen, reward, ended = self.hidden.step(int(state[0]), taken, rng)
        before, belief, width, total = state[1:], out[1:], self.hidden.model.action_count, 0.0
        for s in range(len(belief)):
            belief[s] = 0
        for s in range(len(belief)):
            if before[s]:
                for i in range(
                    moves.offsets[s * width + taken], moves.offsets[s * width + taken + 1]
                ):
                    belief[moves.columns[i]] += before[s] * moves.values[i]
        for s in range(len(belief)):
            if belief[s]:
                chance = 0.0
                for i in range(
                    shows.offsets[s * width + taken], shows.offsets[s * width + taken + 1]
                ):
                    chance += shows.values[i] * (shows.columns[i] == seen)
                belief[s] *= chance
                total += belief[s]
        for s in range(len(belief)):
            belief[s] /= total
        return self.hidden.sign * reward, ended

    def observe(self, state: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = state[i + 1]


def simulator_of(view: View) -> Simulator:
    from gymnasium import spaces

    model, last, count = view.model, view.last, len(view.model.observations)
    hidden, first = Hidden.of(model), getattr(model.actions.items, "start", 0)
    if last > 64:
        raise SterlingError(f"A POMDP shows at most 64 observations, not {last}. Show the belief.")
    dynamics: Any = Recent(hidden, first, count)
    shown: Any = (
        Labels([*model.observations, None])
        if last == 1
        else spaces.MultiDiscrete([count + 1] * last)
    )
    if last == 0:
        dynamics = Believing(hidden, first, SparseRows.of(model.P), model.start)
        shown = spaces.Box(0, 1, model.start.shape, np.float64)
    elif (count + 1) ** last >= 2**31:
        shown = spaces.Box(0, count, (last,), np.float64)
    size = 1 + (last or len(model.states))
    return Simulator(
        dynamics,
        shown,
        model.actions,
        size,
        None,
        model.discount,  # type: ignore[arg-type]
        model.name,
        minimize=model.mdp.minimize,
        view=view,
    )
