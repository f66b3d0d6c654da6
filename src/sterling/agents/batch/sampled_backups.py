"""Bellman backups of continuous states, from sampled steps of a simulator. The limits are ours."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind, kernel, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.functions.features import bounds_from, is_bounded
from sterling.loop.seeding import generators
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.live import LiveSource
from sterling.simulators.source import Source
from sterling.spaces import Labels, Vector
from sterling.training.task import Task
from sterling.tree_search.compiled_models import GenerativeSimulator, generative_model_of
from sterling.tree_search.searcher import candidate_actions_of

_OUTCOMES = 2_000_000
_FEWEST_SAMPLES = 8
MOST_SAMPLES = 128
"""A maximum over noisy means is too high, so each step is sampled as often as is cheap."""

_BOUNDING_OBSERVATIONS = 2_000
"""Where an observation is not the state, so many are located to find the bounds of the state."""

_BYTES_PER_NUMBER = 100
"""For each number of an outcome, while it is being fitted."""

_BYTES_PER_TRANSITION = 60
"""For each transition of a grid's model."""

_REWARD, _GOES_ON = -2, -1
"""The last two numbers of a sampled outcome. Those before them are the next state."""


@runtime_checkable
class Locator(Protocol):
    def locate(self, observation: Floats, out: Floats) -> None:
        """Write the state that an observation shows."""


@part
class _IdentityLocator(NamedTuple):
    unused: int

    def locate(self, observation: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = observation[i]


@kernel
def _sample_outcomes(
    world: GenerativeSimulator,
    locator: Locator,
    states: Floats,
    action: int,
    out: Floats,
    rng: Generator,
) -> None:
    """Fill `out`, which is (states, samples, the numbers of an outcome).

    The next state is read back from its observation, which brings an angle back into range.
    """
    for row in range(len(states)):
        for outcome in out[row]:
            put(world.scratch_stepper.state, 0, states[row])
            reward, ended = world.step(action, rng)
            outcome[_REWARD] = reward
            outcome[_GOES_ON] = not ended
            locator.locate(world.seen()[0], outcome[:_REWARD])


@dataclass(frozen=True, eq=False)
class SampledBackups:
    """Sampled steps of every action from each of some states.

    To `FittedQ` they are a dataset with one action, whose value is the state's.
    """

    state: Floats
    reward: Floats
    """(states, actions, samples)"""
    discount: Floats
    """The same shape. It is 0 where the episode terminated."""
    next_state: Floats
    """A row for each entry of `reward`."""

    @property
    def action(self) -> Integers:
        return np.zeros(len(self.state), np.int64)

    @property
    def times(self) -> Floats:
        return np.ones(len(self.state))

    @property
    def samples(self) -> int:
        return self.reward.shape[2]

    def q(self, next_values: Floats) -> Floats:
        """The mean of R + γ v(S′) for each state and action."""
        return (self.reward + self.discount * next_values.reshape(self.reward.shape)).mean(axis=2)

    def targets(self, next_values: Floats) -> Floats:
        """v(s) ← max_a q(s, a)"""
        return self.q(next_values).max(axis=1)


class BackupSampler:
    """A simulator as a generative model, which can take one step from any state in a box."""

    def __init__(
        self,
        source: Source,
        *,
        discount: float | None,
        actions: Collection[ArrayLike] | None,
        low: ArrayLike | None,
        high: ArrayLike | None,
        samples: int | None,
        seed: int | None,
    ) -> None:
        self.source = source = _continuous_simulator(source)
        self._locator = _locator_of(source)
        if discount is None and source.discount is None:
            raise SterlingError(f"{source.name} has no discount. Give one with discount=.")
        self.discount = checks.discount(source.discount if discount is None else discount)
        self.seed = checks.seed(seed)
        self._state_rng, self._step_rng, weight_rng = generators(self.seed)
        self._first_rng_state = self._step_rng.bit_generator.state
        self._candidates, self.actions = candidate_actions_of(source, actions)
        self._world = generative_model_of(source, 1, self._candidates)
        self._lock = threading.Lock()
        self._state_size = source.simulator.state.shape[1]
        self.low, self.high = self._box(low, high)
        self.task = self._value_task(weight_rng)
        """The task of learning one value for each state in the box."""
        self._samples = None if samples is None else checks.count("samples", samples)
        self.is_stochastic = False
        """Whether any step has been seen to draw a random number."""

    def _box(self, low: ArrayLike | None, high: ArrayLike | None) -> tuple[Floats, Floats]:
        observations = self.source.states
        assert isinstance(observations, Vector)
        own_low, own_high = observations.bounds()
        if self.source.problem.state_size:
            some = observations.samples(_BOUNDING_OBSERVATIONS)
            states = np.array([self.locate(observation) for observation in some])
            own_low, own_high = states.min(axis=0), states.max(axis=0)
        box_low, box_high = bounds_from(low, high, own_low, own_high)
        if not is_bounded(box_low, box_high).all():
            raise SterlingError(
                f"The states of {self.source.name} have no bounds. Give low= and high=."
            )
        return box_low, box_high

    def _value_task(self, rng: Generator) -> Task:
        from gymnasium.spaces import Box

        states = Vector(Box(np.array(self.low), np.array(self.high), dtype=np.float64))
        return Task(LiveSource(states, Labels(range(1))), self.discount, np.zeros(2, np.int64), rng)

    def locate(self, observation: object) -> Floats:
        """The state that a user's observation shows."""
        state = np.zeros(self._state_size)
        self._locator.locate(
            np.asarray(self.source.states.encode(observation, "observation")), state
        )
        return state

    def decode_action(self, position: int) -> object:
        """One of `actions`, as the simulator takes it."""
        action = position if self._candidates is None else self._candidates[position]
        return self.source.actions.decode(action)

    def check_fits(self, states: int, samples: int = 1, corners: int = 1) -> None:
        """Refuse outcomes that would not fit in memory, each shared among `corners` grid points."""
        outcomes = states * len(self.actions) * samples
        each = max(_BYTES_PER_NUMBER * (self._state_size + 2), _BYTES_PER_TRANSITION * corners)
        advice = "Ask for fewer states, points, samples or actions."
        checks.fits_in_memory(f"A plan with {outcomes:,} outcomes", outcomes * each, advice)

    def draw_states(self, count: int) -> Floats:
        """States drawn uniformly from the box."""
        self.check_fits(count)
        return self._state_rng.uniform(self.low, self.high, (count, self._state_size))

    def backups(self, states: Floats, fewest_samples: int = 1) -> SampledBackups:
        """Each step is sampled once, until the simulator is seen to be stochastic."""
        outcomes = None
        if not self.is_stochastic:
            outcomes = self._sample(states, 1)
        if outcomes is None or self.is_stochastic:
            cheap = _OUTCOMES // len(states) // len(self.actions)
            samples = self._samples or int(np.clip(cheap, _FEWEST_SAMPLES, MOST_SAMPLES))
            outcomes = self._sample(states, max(samples, fewest_samples))
        if not np.isfinite(outcomes).all():
            raise SterlingError(f"{self.source.name} gave a reward that is not finite.")
        return SampledBackups(
            state=states,
            reward=outcomes[..., _REWARD],
            discount=self.discount * outcomes[..., _GOES_ON],
            next_state=np.ascontiguousarray(outcomes[..., :_REWARD]).reshape(-1, self._state_size),
        )

    def _sample(self, states: Floats, samples: int) -> Floats:
        """Outcomes by state, action and sample. All actions get common random numbers."""
        self.check_fits(len(states), samples)
        outcomes = np.empty((len(self.actions), len(states), samples, self._state_size + 2))
        rng = self._step_rng
        with self._lock:
            for action, out in enumerate(outcomes):
                bind(_sample_outcomes, self._world, self._locator, states, action, out, rng)()
                # A generator's state may hold arrays, so the two are compared as text.
                if repr(rng.bit_generator.state) != repr(self._first_rng_state):
                    rng.bit_generator.state = self._first_rng_state
                    self.is_stochastic = True
        return outcomes.swapaxes(0, 1)


def _continuous_simulator(source: Source) -> DynamicsSource:
    if (
        isinstance(source, DynamicsSource)
        and isinstance(source.states, Vector)
        and not source.is_game
        and not source.problem.view
    ):
        return source
    raise SterlingError(
        "This needs a Simulator with continuous states, or an id that has a compiled twin, not "
        f"{source.name}."
    )


def _locator_of(source: DynamicsSource) -> Locator:
    dynamics = source.problem.dynamics
    if not hasattr(dynamics, "actions"):
        if not source.problem.state_size:
            return _IdentityLocator(0)
        if isinstance(dynamics, Locator):
            return dynamics
    raise SterlingError(
        "This needs every action in every state, and an observation that is the state. "
        "Otherwise give the dynamics locate(observation, out), which writes the state."
    )
