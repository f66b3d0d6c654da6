"""The job of a sensitivity analysis: to build the model of each scenario, and to evaluate it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sterling.analysis.sensitivity.batches import Case, Evaluation, Evaluator, in_batches
from sterling.analysis.sensitivity.parameters import Scenario, in_words
from sterling.errors import SterlingError
from sterling.models import MDP
from sterling.solvers.objective import Request

Build = Callable[..., object]

_MOST_OUTCOMES_HELD = 2_000_000
"""The models that are built are evaluated once they have so many outcomes. The number is ours."""


class Block(NamedTuple):
    """Scenarios that one worker evaluates together."""

    first: int
    scenarios: list[Scenario]
    are_draws: bool
    """False in the one-way analysis."""

    def name(self, position: int) -> str:
        return (
            f"Draw {self.first + position}"
            if self.are_draws
            else "The one-way analysis, which one_way=False leaves out,"
        )


@contextmanager
def naming_failure(what: str, scenario: Mapping[str, object]) -> Iterator[None]:
    """Add a scenario's parameters to any error, in a form that can be given to `build` again."""
    try:
        yield
    except Exception as error:
        arguments = ", ".join(f"{name}={_exactly(value)}" for name, value in scenario.items())
        cause = str(error) if isinstance(error, SterlingError) else repr(error)
        raise SterlingError(f"{what} failed, with {arguments}: {cause}") from error


def _exactly(value: object) -> str:
    return in_words(value) if isinstance(value, np.ndarray) else repr(value)


@dataclass(frozen=True)
class Builder:
    """From a scenario to a model and what is asked of it."""

    build: Build
    as_model: Callable[[object], MDP]
    request: Request
    discounts: Mapping[str, float]
    """Those of the measures that have their own."""

    def __call__(self, scenario: Scenario) -> Case:
        # The function may change an array that it is given.
        arguments = {
            name: value.copy() if isinstance(value, np.ndarray) else value
            for name, value in scenario.items()
        }
        model = self.as_model(self.build(**arguments))
        return Case(*self.request.by_measure(model, self.discounts))


@dataclass(frozen=True)
class Study:
    """A job whose tasks are blocks. Their results do not depend on who does them."""

    builder: Builder
    evaluator: Evaluator

    def build(self, block: Block) -> Case:
        return self.builder(block.scenarios[0])

    def run(self, blocks: list[Block], stopped: threading.Event | None = None) -> list[Evaluation]:
        return [self._evaluate(block, stopped) for block in blocks]

    def _evaluate(self, block: Block, stopped: threading.Event | None) -> Evaluation:
        found = self.evaluator.empty(len(block.scenarios))
        waiting: dict[int, Case] = {}
        outcomes = 0
        for position, scenario in enumerate(block.scenarios):
            if stopped is not None and stopped.is_set():
                raise CancelledError
            with naming_failure(block.name(position), scenario):
                waiting[position] = case = self.builder(scenario)
                self.evaluator.check(case)
            outcomes += case.model._num_outcomes
            if outcomes > _MOST_OUTCOMES_HELD or position == len(block.scenarios) - 1:
                for batch in in_batches(waiting):
                    self._fill(found, block, batch)
                waiting = {}
                outcomes = 0
        return found

    def _fill(self, found: Evaluation, block: Block, batch: dict[int, Case]) -> None:
        """Evaluate a batch at once or, to find the scenario that fails, one at a time."""
        if len(batch) > 1:
            with suppress(Exception):
                found.put(list(batch), self.evaluator.evaluate(list(batch.values())))
                return
        for position, case in batch.items():
            with naming_failure(block.name(position), block.scenarios[position]):
                found.put([position], self.evaluator.evaluate([case]))
