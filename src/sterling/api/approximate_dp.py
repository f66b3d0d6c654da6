"""Approximate dynamic programming on a continuous simulator (Silver, lecture 3)."""

import math
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.agents.batch.fitted_q import FittedQ
from sterling.arrays import Array, Floats, offsets_of
from sterling.compiled import bind, kernel, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.functions import Grid, Linear
from sterling.functions.design import design_matrix
from sterling.functions.features import bounds_from, is_bounded
from sterling.functions.snapshots import Snapshot
from sterling.inputs.problems import source_of
from sterling.loop.runner import generators
from sterling.models import MDP
from sterling.models.draft import Draft
from sterling.simulators.dynamics import DynamicsSource
from sterling.simulators.live import LiveSource
from sterling.solvers.solving import solve_mdp
from sterling.spaces import Labels, Product, Vector
from sterling.text import figure, listing, plural, summary
from sterling.training.task import Task
from sterling.training.unused import report
from sterling.tree_search.searcher import menu_of
from sterling.tree_search.worlds import DynamicsWorld, compiled_world

FRESH_STATES, GRID_SIZE = 2_000, 40_000
OUTCOMES, FEWEST_SAMPLES, MOST_SAMPLES = 2_000_000, 8, 128
"""A plan profits from the luck of its samples, so there are as many as are cheap."""
_NUMBER_BYTES, _TRANSITION_BYTES = 100, 60
"""For each number of an outcome while it is fitted, and for each transition of a grid's model."""


@part
class _AsItIs(NamedTuple):
    unused: int

    def locate(self, observation: Floats, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = observation[i]


@kernel
def _sample(
    world: DynamicsWorld, locator: Any, states: Floats, action: int, out: Floats, rng: Generator
) -> None:
    """`out` is (states, samples), and then the next state, the reward, and whether it goes on."""
    cursor = world.scratch_stepper.state
    for row in range(len(states)):
        for outcome in out[row]:
            put(cursor, 0, states[row])
            outcome[-2], ended = world.step(action, rng)
            outcome[-1] = not ended
            locator.locate(world.seen()[0], outcome[:-2])


class _Stepper:
    """One step from any states. Going through the observation brings an angle back into range."""

    def __init__(
        self,
        problem: Any,
        discount: Any,
        actions: Any,
        low: Any,
        high: Any,
        samples: Any,
        seed: Any,
    ) -> None:
        from gymnasium.spaces import Box

        self.source = source = source_of(problem)
        if (
            not (isinstance(source, DynamicsSource) and isinstance(source.states, Vector))
            or source.is_game
            or source.problem.view
        ):
            raise SterlingError(
                f"This needs a Simulator with continuous states, or an id that has a compiled "
                f"twin, not {source.name}."
            )
        dynamics = source.problem.dynamics
        if hasattr(dynamics, "actions") or (
            source.problem.state_size and not hasattr(dynamics, "locate")
        ):
            raise SterlingError(
                "This needs every action in every state, and an observation that is the state. "
                "Otherwise give the dynamics locate(observation, out), which writes the state."
            )
        if discount is None and source.discount is None:
            raise SterlingError(f"{source.name} has no discount. Give one with discount=.")
        self.discount = checks.discount(source.discount if discount is None else discount)
        self.seed, self.lock = checks.seed(seed), threading.Lock()
        self.rng, self._chance, first = generators(self.seed)
        self.menu, self.actions = menu_of(source, actions)
        self._world, self._size = (
            compiled_world(source, 1, self.menu),
            source.simulator.state.shape[1],
        )
        self._locator: Any = dynamics if source.problem.state_size else _AsItIs(0)
        own = source.states.bounds()
        if source.problem.state_size:
            located = np.array([self.locate(seen) for seen in source.states.samples(FRESH_STATES)])
            own = located.min(axis=0), located.max(axis=0)
        self.low, self.high = bounds_from(low, high, *own)
        if not is_bounded(self.low, self.high).all():
            raise SterlingError(f"The states of {source.name} have no bounds. Give low= and high=.")
        states = Vector(Box(np.array(self.low), np.array(self.high), dtype=np.float64))
        self.task = Task(
            LiveSource(states, Labels(range(1))), self.discount, np.zeros(2, np.int64), first
        )
        self._first_draw = self._chance.bit_generator.state
        self.samples = 0 if samples is None else checks.count("samples", samples)
        self.is_random = False

    def locate(self, observation: Any) -> Floats:
        state = np.zeros(self._size)
        self._locator.locate(self.source.states.encode(observation, "observation"), state)
        return state

    def check_fits(self, states: int, samples: int = 1, corners: int = 1) -> None:
        """Whether each action's outcomes fit, where each is shared among `corners` points."""
        outcomes = states * len(self.actions) * samples
        size = outcomes * max(_NUMBER_BYTES * (self._size + 2), _TRANSITION_BYTES * corners)
        advice = "Ask for fewer states, points, samples or actions."
        checks.fits_in_memory(f"A plan with {outcomes:,} outcomes", size, advice)

    def draw(self, count: int) -> Floats:
        self.check_fits(count)
        return self.rng.uniform(self.low, self.high, (count, self._size))

    def outcomes(self, states: Floats, least: int = 1) -> "_Backups":
        """Every action meets the same luck. One sample does, until a step is seen to draw."""
        cheap = np.clip(OUTCOMES // len(states) // len(self.actions), FEWEST_SAMPLES, MOST_SAMPLES)
        count = max(self.samples or int(cheap), least) if self.is_random else 1
        shape = len(self.actions), len(states), count, self._size + 2
        self.check_fits(len(states), count)
        out, generator, drew = np.empty(shape), self._chance.bit_generator, False
        with self.lock:
            for action, own in enumerate(out):
                bind(_sample, self._world, self._locator, states, action, own, self._chance)()
                if repr(generator.state) != repr(self._first_draw):
                    generator.state, drew = self._first_draw, True
        if drew and not self.is_random:
            self.is_random = True
            return self.outcomes(states, least)
        out = out.swapaxes(0, 1)
        if not np.isfinite(out).all():
            raise SterlingError(f"{self.source.name} gave a reward that is not finite.")
        after = np.ascontiguousarray(out[..., :-2]).reshape(-1, self._size)
        rest = np.broadcast_to(True, (len(after), 1)), np.ones(len(states))
        return _Backups(
            states,
            np.zeros(len(states), np.int64),
            out[..., -2],
            self.discount * out[..., -1],
            after,
            *rest,
        )


class _Backups(NamedTuple):
    """What `FittedQ` fits, for one value a state. Rewards are (states, actions, samples)."""

    state: Floats
    action: Array
    reward: Floats
    discount: Floats
    next_state: Floats
    offered: Array
    times: Floats

    @property
    def samples(self) -> int:
        return self.reward.shape[2]

    def q(self, ahead: Floats) -> Floats:
        return (self.reward + self.discount * ahead.reshape(self.reward.shape)).mean(axis=2)

    def targets(self, ahead: Floats) -> Floats:
        """v(s) ← max_a of the mean of R + γ v(S′)"""
        return self.q(ahead).max(axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Approximation(Tabular):
    """Values with no proven bound. The residuals are |Tv − v| on fresh states."""

    method: str
    residuals: Floats
    model: MDP | None
    _states: Floats
    _stepper: _Stepper
    _values: Snapshot
    _samples: int

    @property
    def residual(self) -> float:
        """The root mean square."""
        return float(np.sqrt(np.mean(self.residuals**2)))

    @property
    def discount(self) -> float:
        return self._stepper.discount

    def value(self, observation: Any) -> float:
        return self._stepper.source.sign * float(
            self._values.table(self._stepper.locate(observation)[None])[0, 0]
        )

    def policy(self, observation: Any) -> Any:
        """The best action, one step ahead in the simulator."""
        stepper = self._stepper
        backups = stepper.outcomes(stepper.locate(observation)[None], MOST_SAMPLES)
        best = backups.q(self._values.table(backups.next_state)).argmax()
        return stepper.source.actions.decode(best if stepper.menu is None else stepper.menu[best])

    def _columns(self) -> dict[str, Array]:
        states = {f"state_{i}": column for i, column in enumerate(self._states.T)}
        values = self._stepper.source.sign * self._values.table(self._states)[:, 0]
        return states | {"value": values, "residual": self.residuals}

    def __repr__(self) -> str:
        stepper = self._stepper
        low, high = (listing(list(map(_rounded, end)), 12) for end in (stepper.low, stepper.high))
        facts = {
            "method": self.method,
            "states": f"from [{low}] to [{high}]",
            "samples": f"{self._samples:,} of each step"
            if stepper.is_random
            else "one of each step, since the simulator is deterministic",
            "error bound": "none is proved; evaluate the policy",
            "Bellman residual": f"{figure(self.residual)} typical, "
            f"{figure(self.residuals.max())} at most",
            "measured on": plural(len(self.residuals), "fresh state"),
            "discount": self.discount,
            "seed": stepper.seed,
        }
        return summary(f"Approximate solution of {stepper.source.name}", facts)


def _rounded(bound: float) -> float:
    return float(f"{bound:.5g}")


def _result(
    stepper: _Stepper, backups: _Backups, function: Any, method: str, model: MDP | None = None
) -> Approximation:
    values, fresh = stepper.task.snapshot(function), stepper.outcomes(stepper.draw(FRESH_STATES))
    residuals = np.abs(
        fresh.targets(values.table(fresh.next_state)) - values.table(fresh.state)[:, 0]
    )
    return Approximation(method, residuals, model, fresh.state, stepper, values, backups.samples)


def _grid(stepper: _Stepper, points: Any, size: int) -> Grid:
    return Grid(
        max(2, min(round(size ** (1 / len(stepper.low))), 1_000)) if points is None else points
    )


def fitted_value_iteration(
    problem: Any,
    function: Any = None,
    states: int = 40_000,
    *,
    iterations: int | None = None,
    samples: int | None = None,
    discount: float | None = None,
    actions: Any = None,
    low: Any = None,
    high: Any = None,
    seed: int | None = None,
) -> Approximation:
    """Fit `function` to the backups of so many `states`, drawn evenly, again and again."""
    stepper = _Stepper(problem, discount, actions, low, high, samples, seed)
    states = checks.count("states", states)
    function = Linear(_grid(stepper, None, states // 4)) if function is None else function
    if iterations is None and stepper.discount == 1:
        iterations = stepper.source.time_limit or 1_000
    agent = FittedQ(function=function, iterations=iterations)
    report(agent.unused_settings(stepper.task))
    backups: Any = stepper.outcomes(stepper.draw(states))
    rule = agent.fitted(stepper.task, backups)
    return _result(stepper, backups, rule.q, f"fitted value iteration on {plural(states, 'state')}")


def discretize(
    problem: Any,
    points: Any = None,
    *,
    samples: int | None = None,
    discount: float | None = None,
    actions: Any = None,
    low: Any = None,
    high: Any = None,
    seed: int | None = None,
) -> Approximation:
    """Solve the model on a grid, in which a next state is shared among the points around it.

    `points` is their number along each dimension. The result's `model` is that MDP.
    """
    stepper = _Stepper(problem, discount, actions, low, high, samples, seed)
    function = Linear(grid := _grid(stepper, points, GRID_SIZE))
    counts = grid.counts(len(stepper.low))
    corners = 2 ** len(counts)
    stepper.check_fits(math.prod(counts), 1, corners)
    basis, width = stepper.task.basis(function), len(stepper.actions)
    axes = map(np.linspace, stepper.low, stepper.high, counts)
    backups = stepper.outcomes(
        np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(basis.size, -1)
    )
    draws = backups.samples
    stepper.check_fits(basis.size, draws, corners)
    shares = design_matrix(basis, backups.next_state)
    paid, ended = (np.repeat(x.ravel(), corners) for x in (backups.reward, backups.discount == 0))
    draft = Draft(
        Product([range(count) for count in counts], {"tuple": [{}] * len(counts)}),
        stepper.actions,
        *np.divmod(np.arange(basis.size * width), width),
        offsets_of(np.full(basis.size * width, corners * draws)),
        shares.indices,
        shares.data / draws,
        stepper.source.sign * paid,
        True,
        ended,
    )
    name = f"{stepper.source.name} on a grid"
    details = {"name": name, "evidence": f"{plural(draws, 'step')} of each action from each point"}
    model = MDP.from_draft(draft, stepper.discount, None, stepper.source.sign < 0, **details)
    values = stepper.task.state_values(0.0, model.sign * solve_mdp(model).values, function)
    return _result(
        stepper, backups, values, f"a grid of {' by '.join(map(str, counts))} points", model
    )
