"""Training one agent with many seeds, on one set of parts and in few calls of the loop."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Integers
from sterling.compiled import is_ours
from sterling.compiled.fields import own_arrays
from sterling.loop.growing import capacity_for
from sterling.loop.interaction import EPISODES, STEPS
from sterling.loop.restarts import Copy, Restarts
from sterling.loop.runner import EPISODES_KEPT
from sterling.loop.seeding import first_states, state_of
from sterling.simulators.bandits import BanditSource
from sterling.training.records import Records
from sterling.training.run import Run
from sterling.training.run_training import Duration

# These are ours.
_MOST_STATE_BYTES = 4_000_000
"""Copying more than this takes as long as building the parts anew."""
_BYTES_PER_CALL = 2_000_000
"""The results of one call then stay in the processor's cache until they are read."""
_MARGIN = 4
"""A run may need so many times the steps, or the episodes, of a typical one."""


def may_repeat(run: Run) -> bool:
    """Whether the run is all in one compiled loop, and its parts do not depend on its seed."""
    if run.agent.fits_at_once or run.is_parallel() or run.source.log is not None:
        return False
    return not (run.calls_python() or run.task.depends_on_seed())


class Batch(NamedTuple):
    """The runs of some seeds that follow one another."""

    records: Records
    is_done: Flags
    """False for a run that failed, or took longer than was allowed for. It must be made alone."""


class Repetition:
    """Makes the runs of other seeds with the parts of `run`, which has not been trained."""

    def __init__(self, run: Run, budget: Duration, limits: Duration, state: list[Array]) -> None:
        self._run = run
        self._budget = budget
        self._limits = limits
        self._state = state

    @classmethod
    def of(cls, run: Run, twin: Run, budget: Duration, typical: Duration) -> "Repetition | None":
        """`twin` was built in the same way, and shows what runs share. None if it cannot be done.

        One count of `budget` is `NEVER`, and `typical` has the counts at the end of some run.
        """
        steps = min(budget.steps, _MARGIN * (typical.steps + 1))
        episodes = min(budget.episodes, steps, _MARGIN * (typical.episodes + 1))
        if episodes > EPISODES_KEPT or not (may_repeat(run) and may_repeat(twin)):
            return None
        for each in (run, twin):
            each.resize(lambda _, part: capacity_for(part, steps))
            each.episode_stats.until[:] = limits = Duration(min(steps, each.make_room()), episodes)
            for array in each.source.drawn_arrays():
                array[:] = 0
        if limits.steps < typical.steps:
            return None
        state = own_arrays(_state_of(run), _state_of(twin), but=_rings(run))
        if state is None or sum(array.nbytes for array in state) > _MOST_STATE_BYTES:
            return None
        return cls(run, budget, limits, state)

    def batches(self, seeds: Sequence[int], most: int) -> Iterator[Batch]:
        """At most `most` runs at a time. Each batch is overwritten by the next."""
        run = self._run
        clock = run.episode_stats.clock
        initial = [array.copy(order="K") for array in self._state]
        watched = self._watched_weights()
        rings = [ring[: self._limits.episodes] for ring in _rings(run)]
        for ring in rings:
            ring[:] = 0
        outputs = [clock, *rings, *watched]
        size = min(most, len(seeds), _BYTES_PER_CALL // sum(array.nbytes for array in outputs) + 1)
        results = [_rows_like(array, size) for array in outputs]
        inputs = [state_of(run.rng), state_of(run.source.rng), *run.source.drawn_arrays()]
        starts = [_rows_like(array, size) for array in inputs]
        restarts = Restarts.of(
            [
                *map(Copy.out_of, outputs, results),
                *map(Copy.unchanging, self._state, initial),
                *map(Copy.into, inputs, starts),
            ]
        )
        loop = run.kernels.interact_with(restarts)
        were_finite = [np.isfinite(array) for array in watched]

        states = first_states(seeds)
        done = 0
        while done < len(seeds):
            count = min(size, len(seeds) - done)
            self._prepare(states[done : done + count], starts)
            clock[:] = self._limits  # The loop then begins with a restart.
            restarts.counts[:] = 0, count
            with suppress(Exception):  # The run will raise it again, with its explanation.
                loop()
            begun = int(restarts.counts[0])
            count = min(max(begun, 1), count)
            clocks, *rows = (array[1 : count + 1] for array in results)
            is_done = self._spent_budget(clocks) & (np.arange(count) < begun - 1)
            recorded = len(rows) - len(watched)
            for weights, finite in zip(rows[recorded:], were_finite, strict=True):
                is_done &= np.isfinite(weights[:, finite]).all(axis=1)
            returns, lengths, *gaps = rows[:recorded]
            records = Records(
                clocks[:, EPISODES], None, returns, lengths, *gaps or [returns[:, :0]]
            )
            yield Batch(records, is_done)
            done += count

    def _prepare(self, states: Array, starts: list[Array]) -> None:
        """Fill in the generators of each run, and what its source draws before the first step."""
        source = self._run.source
        agent_states, source_states, *drawn_rows = starts
        agent_states[: len(states)] = states[:, 0]
        source_states[: len(states)] = states[:, 1]
        if not drawn_rows:
            return
        state = state_of(source.rng)
        drawn = list(zip(source.drawn_arrays(), drawn_rows, strict=True))
        for i in range(len(states)):
            state[:] = source_states[i]
            source.draw_problem()
            source_states[i] = state
            for array, rows in drawn:
                rows[i] = array

    def _watched_weights(self) -> list[Array]:
        """Sterling's functions notice divergence at each update. A user's own arrays do not."""
        if is_ours(type(self._run.agent)):
            return []
        return [array.ravel("K") for array in self._state if array.dtype.kind == "f"]

    def _spent_budget(self, clocks: Integers) -> Flags:
        steps, episodes = self._budget
        return (clocks[:, STEPS] == steps) | (clocks[:, EPISODES] == episodes)


def _state_of(run: Run) -> object:
    source = run.source
    normalization = run.normalization or ()
    return run.actor, normalization, source.simulator, source.steps, run.episode_stats


def _rings(run: Run) -> list[Array]:
    """Where the loop writes the returns, the lengths and, on a bandit, the gaps."""
    gaps = [run.source.simulator.gaps] if isinstance(run.source, BanditSource) else []
    return [run.episode_stats.returns, run.episode_stats.lengths, *gaps]


def _rows_like(array: Array, runs: int) -> Array:
    return np.zeros((runs + 1, *array.shape), array.dtype)
