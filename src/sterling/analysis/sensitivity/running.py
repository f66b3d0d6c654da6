"""Where the scenarios are evaluated: here, in other processes, or by the user's executor."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass

from sterling.analysis.sensitivity.batches import Evaluation
from sterling.analysis.sensitivity.parameters import Scenario
from sterling.analysis.sensitivity.scenarios import Block, Study
from sterling.comparison.executors import (
    ExecutorLike,
    ProcessesUnusable,
    on_executor,
    own_processes,
)
from sterling.comparison.workers import Workers, as_completed

log = logging.getLogger("sterling.sensitivity")

_MOST_PER_BLOCK = 100
_OUTCOMES_PER_BLOCK = 500_000
"""A block has so many scenarios, or fewer if their models are large. The numbers are ours."""

_WORTH_PROCESSES = 5.0
"""The seconds of work from which processes pay. Starting them takes about two."""

_BYTES_PER_OUTCOME = 200
"""Ours: what building and solving take."""


@dataclass
class Runner:
    """Evaluates scenarios in blocks that do not depend on the executor, so no result does."""

    study: Study
    outcomes: int
    """The size of the base case's model."""
    stack: ExitStack
    """The workers end with it."""
    report: Callable[[float | None, str], None]
    workers: Workers[Block, Evaluation] | None = None

    def use(self, executor: ExecutorLike) -> None:
        self.workers = self.stack.enter_context(on_executor(executor, self.study))

    def draws(self, scenarios: list[Scenario]) -> Evaluation:
        """Without an executor, the time of the first block decides whether to start processes."""
        blocks = self._blocks(scenarios, are_draws=True)
        found = self.study.evaluator.empty(len(scenarios))
        if self.workers is None:
            began = time.perf_counter()
            self._fill(found, blocks[:1])
            blocks = blocks[1:]
            if (time.perf_counter() - began) * len(blocks) > _WORTH_PROCESSES:
                self._start_processes(blocks)
        self._fill(found, blocks)
        return found

    def one_way(self, scenarios: list[Scenario]) -> Evaluation:
        found = self.study.evaluator.empty(len(scenarios))
        self._fill(found, self._blocks(scenarios, are_draws=False))
        return found

    def _blocks(self, scenarios: list[Scenario], *, are_draws: bool) -> list[Block]:
        size = min(_MOST_PER_BLOCK, _OUTCOMES_PER_BLOCK // max(self.outcomes, 1)) or 1
        firsts = range(0, len(scenarios), size)
        return [Block(first, scenarios[first : first + size], are_draws) for first in firsts]

    def _start_processes(self, blocks: list[Block]) -> None:
        task_bytes = _BYTES_PER_OUTCOME * max(self.outcomes, _OUTCOMES_PER_BLOCK)
        try:
            self.workers = own_processes(
                self.stack,
                self.study,
                blocks[0],
                len(blocks),
                in_python=True,
                task_bytes=task_bytes,
            )
        except ProcessesUnusable as error:
            log.warning("The draws are evaluated in one process, because %s.", error)

    def _fill(self, found: Evaluation, blocks: list[Block]) -> None:
        with ExitStack() as stack:
            completed: Iterable[tuple[Block, Evaluation]]
            if self.workers is None:
                completed = ((block, self.study.run([block])[0]) for block in blocks)
            else:
                completed = stack.enter_context(closing(as_completed(self.workers, blocks, 1)))
            for done, (block, part) in enumerate(completed, 1):
                found.put(slice(block.first, block.first + len(block.scenarios)), part)
                self.report(done / len(blocks), "draws" if block.are_draws else "one-way analysis")
