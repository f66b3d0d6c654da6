"""One move of every game of self-play, and the updates that are due, shared among the cores.

The games are searched in groups of a fixed size, each with a generator of its own, and the searches
read weights that no update changes. The result therefore does not depend on the number of cores.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array
from sterling.compiled import Callbacks, bind
from sterling.compiled.blas import in_one_thread
from sterling.compiled.threads import in_order
from sterling.errors import SterlingError

GROUP_SIZE = 32
"""Ours. BLAS is near its full speed at so many rows."""


class Job(NamedTuple):
    """A kernel of a part and a generator."""

    kernel: Callable[..., None]
    subject: object


class Roots(NamedTuple):
    """Where the games' real states are, and where a search wants them."""

    real: Array
    slots: Array


class SelfPlayThreads:
    """The first job is the updates. With `searches_in_turn`, all the others share one thread."""

    def __init__(
        self, jobs: list[Job], roots: list[Roots], callbacks: Callbacks, searches_in_turn: bool
    ) -> None:
        self._jobs = jobs
        self._searches_in_turn = searches_in_turn
        self._roots = roots
        self._callbacks = callbacks
        self._generators = [Generator(np.random.SFC64(0)) for _ in jobs]
        callbacks.uses_own_threads = True

    @cached_property
    def _calls(self) -> list[Callable[[], None]]:
        pairs = zip(self._jobs, self._generators, strict=True)
        calls = [bind(job.kernel, job.subject, rng) for job, rng in pairs]
        return [calls[0], partial(_in_turn, calls[1:])] if self._searches_in_turn else calls

    def __call__(self, seed: int) -> None:
        if not self._roots:
            raise SterlingError(
                "AlphaZero searches, so it cannot learn without the rules. Give them with "
                "load(path, problem=...), or play by learner.policy."
            )
        for roots in self._roots:
            roots.slots[...] = roots.real
        for number, rng in enumerate(self._generators):
            rng.bit_generator.state = np.random.SFC64([seed, number]).state
        with in_one_thread():
            errors = list(in_order(partial(_error_of, self._callbacks), self._calls))
        for error in filter(None, errors):
            raise error


def _in_turn(calls: list[Callable[[], None]]) -> None:
    for call in calls:
        call()


def _error_of(callbacks: Callbacks, call: Callable[[], None]) -> Exception | None:
    """No error is raised until every thread has stopped."""
    try:
        with callbacks:
            call()
    except Exception as error:
        return error
    return None
