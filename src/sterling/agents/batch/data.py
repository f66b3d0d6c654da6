"""What the agents that fit a whole log have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.functions.design import design_matrix, typically_active
from sterling.models import MDP
from sterling.models.from_log import outcomes_of
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source
from sterling.solvers.solving import solve_mdp
from sterling.spaces import Labels
from sterling.training.agent import Agent, setting
from sterling.training.task import Kind, Task
from sterling.training.unused import Unused, if_changed
from sterling.waiting import interruptibly


class Data(NamedTuple):
    """A log's steps. Among finite states, equal ones are merged, and `times` says how many."""

    state: Array
    action: Integers
    reward: Floats
    discount: Floats
    next_state: Array
    offered: Flags
    """(steps, actions): what the log shows in S′."""
    times: Floats

    @classmethod
    def of(cls, source: LogSource, discount: float) -> "Data":
        rows, shown = source.log.rows, source.counts > 0
        if not isinstance(source.states, Labels):
            offered = np.broadcast_to(shown, (len(rows.reward), shown.shape[1]))
            going = discount * ~rows.terminated
            return cls(*rows[:3], going, rows.next_state, offered, np.ones(len(going)))
        outcome, pair, after, ended = outcomes_of(rows, *shown.shape)
        times = 1.0 * np.bincount(outcome)
        state, action = np.divmod(pair, shown.shape[1])
        going = discount * ~ended
        return cls(
            state,
            action,
            np.bincount(outcome, rows.reward) / times,
            going,
            after,
            shown[after],
            times,
        )

    def greedy(self, ahead: Floats) -> Integers:
        return np.where(self.offered, ahead, -np.inf).argmax(axis=1)

    def targets(self, ahead: Floats) -> Floats:
        """R + γ max_a Q(S′, a)"""
        return self.reward + self.discount * ahead[np.arange(len(ahead)), self.greedy(ahead)]


class Design:
    """x(S, A) for each step, and x(S′). The columns are those of the weights, flattened."""

    def __init__(self, task: Task, function: Kind, data: Data, regularization: float) -> None:
        from scipy import sparse

        basis, self.width = task.basis(function), len(task.actions)
        with task.callbacks:
            # Features that are active together have an entry in the matrix of squares.
            active = typically_active(basis, data.state)
            entries = self.width * active**2 + (len(data.state) + len(data.next_state)) * active
            advice = "Use fewer features, or fewer steps or states."
            checks.fits_in_memory("A least-squares fit of these features", 16 * entries, advice)
            here, self.ahead = (design_matrix(basis, s) for s in (data.state, data.next_state))
        self.X = self.paired(here, data.action)
        self.weighted = self.X.T.multiply(data.times).tocsr()
        ridge = regularization * basis.norm * sparse.eye_array(self.X.shape[1])
        self.squares = (self.weighted @ self.X + ridge).tocsc()

    def paired(self, features: Any, actions: Integers) -> Any:
        from scipy import sparse

        columns = features.indices * self.width + np.repeat(actions, np.diff(features.indptr))
        shape = features.shape[0], features.shape[1] * self.width
        return sparse.csr_array((features.data, columns, features.indptr), shape)


def table_limit(source: LogSource, discount: float) -> Floats:
    """On a table, these methods are dynamic programming on the counts, and this is their limit."""
    exact = solve_mdp(MDP.from_log(source.log, discount)).q
    return np.nan_to_num(source.sign * exact, neginf=-1e100) * source.available()


def solver(matrix: Any) -> Any:
    """Solves matrix · x = b, for any b."""
    from scipy import linalg
    from scipy.sparse.linalg import splu

    if matrix.nnz < 0.02 * matrix.shape[0] ** 2:
        return interruptibly(lambda: splu(matrix.tocsc()), matrix.shape[0]).solve
    factors = linalg.lu_factor(matrix.toarray())
    return lambda b: linalg.lu_solve(factors, b)


def averager(squares: Any) -> Any:
    """For features that are shares: each weight is a mean of the targets near it. Least squares
    overshoots beside a jump, and iteration builds on that. A mean cannot (Gordon 1995).
    """
    totals = squares.sum(axis=1)
    return lambda b: b / totals


class Fitted(NamedTuple):
    """A rule that has learned all that it will. No file can hold a `regressor`."""

    q: Any
    regressor: Any = None

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.q.at(state, actions).first_best()

    def learn(self, step: Any, rng: Generator) -> None:
        raise SterlingError("This agent learns from a whole log, not from one step.")


@dataclass(frozen=True, kw_only=True)
class BatchAgent(Agent):
    iterations: int | None = setting(None, "The most. By default it goes on until nothing changes.")
    regularization: float = setting(1e-3, "The ridge on linear features, in steps.")

    takes_logs: ClassVar[bool] = True
    fits_at_once: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("regularization", self.regularization, 0, above=True)
        if self.iterations is not None:
            checks.count("iterations", self.iterations)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if not self.is_linear(task):
            because = "it is the ridge on linear features"
            fix = "Give function=Linear(...), or leave it out."
            yield from if_changed(self, "regularization", because=because, fix=fix)

    def is_linear(self, task: Task) -> bool:
        """Whether its function on this task is `Linear`."""
        raise NotImplementedError

    def to_run_on(self, source: Source) -> Source:
        if source.simulator is not None and not isinstance(source, LogSource):
            raise SterlingError(f"{type(self).__name__} learns from a log. Make one with collect.")
        return source
