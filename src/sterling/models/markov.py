"""Markov chains."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse import csgraph, linalg

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, owners
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.models.from_arrays import draft_of_chain
from sterling.models.mdp import MDP
from sterling.models.sampling import Sampler
from sterling.text import listing, plural, summary

_SMALL_FOR_LU = 2_000


class MarkovChain(Tabular):
    """From a square matrix, dense or sparse, with P[s, s′] the chance of moving from s to s′."""

    def __init__(self, P: Any, *, states: Any = None, start: Any = None) -> None:
        self._model = MDP.from_draft(draft_of_chain(P, None, states), None, start, False)

    @classmethod
    def of(cls, model: MDP) -> "MarkovChain":
        """The chain of a model in which no state has more than one action."""
        chain = cls.__new__(cls)
        chain._model = model
        return chain

    @property
    def states(self) -> Any:
        return self._model.states

    @cached_property
    def P(self) -> Any:
        """The sparse matrix. Terminal states absorb; a row lacks the chance of any other ending."""
        t, size = self._model.transitions, len(self.states)
        kept = (t.successor < size) | t.terminal[t.next_state]
        idle = np.flatnonzero(np.diff(t.pairs) == 0)
        rows = np.append(owners(t.pairs)[owners(t.outcomes)][kept], idle)
        chances = np.append(t.probability[kept], np.ones(len(idle)))
        return sparse.csr_array(
            (chances, (rows, np.append(t.next_state[kept], idle))), (size, size)
        )

    @cached_property
    def _classes(self) -> tuple[Integers, Flags]:
        """Each state's communicating class, and whether that class is recurrent."""
        count, labels = csgraph.connected_components(self.P, connection="strong")
        t, moves, closed = self._model.transitions, self.P.tocoo(), np.ones(count, bool)
        closed[labels[moves.row[labels[moves.row] != labels[moves.col]]]] = False
        ends = (t.successor == len(labels)) & ~t.terminal[t.next_state]
        closed[labels[owners(t.pairs)[owners(t.outcomes)[ends]]]] = False
        return labels, closed[labels]

    def _listed(self, chosen: Flags) -> list[list[Any]]:
        classes: dict[int, list[Any]] = {}
        for state in np.flatnonzero(chosen).tolist():
            classes.setdefault(self._classes[0][state], []).append(self.states[state])
        return list(classes.values())

    def classes(self) -> list[list[Any]]:
        """The communicating classes: the largest sets of states that can all reach each other."""
        return self._listed(np.ones(len(self.states), bool))

    def recurrent_classes(self) -> list[list[Any]]:
        """The classes that are never left."""
        return self._listed(self._classes[1])

    def stationary(self) -> Floats:
        """The distribution d with d = d P. It must be the only one; see `long_run`."""
        labels, recurrent = self._classes
        if (count := len(np.unique(labels[recurrent]))) != 1:
            raise SterlingError(
                f"The chain has {count} recurrent classes, so it has no single stationary "
                "distribution. long_run() gives the share of time in each state, from the start."
            )
        return self._within_classes

    @cached_property
    def _within_classes(self) -> Floats:
        """The stationary distribution of each recurrent class, side by side."""
        labels, recurrent = self._classes
        states, shares = np.flatnonzero(recurrent), np.zeros(len(labels))
        if not len(states):
            return shares
        P, group = self.P[states][:, states], np.unique(labels[states], return_inverse=True)[1]
        # Each class's first balance equation follows from its others, so it also takes Σ d = 1.
        heads, size = np.unique(group, return_index=True)[1], len(states)
        totals = sparse.csr_array((np.ones(size), (np.arange(size), heads[group])), (size, size))
        found = np.maximum(_solve_left(_leaving(P) + totals, np.bincount(heads, minlength=size)), 0)
        shares[states] = found / np.bincount(group, found)[group]
        return shares

    def _transient_visits(self) -> Floats:
        transient, visits = np.flatnonzero(~self._classes[1]), np.zeros(len(self.states))
        if len(transient):
            system = sparse.eye_array(len(transient)) - self.P[transient][:, transient]
            visits[transient] = _solve_left(system, self._model.start[transient])
        return np.maximum(visits, 0)

    def long_run(self) -> Floats:
        """The share of time spent in each state in the long run, from the start."""
        labels, _ = self._classes
        arrivals = self._model.start + self._transient_visits() @ self.P
        return self._within_classes * np.bincount(labels, arrivals)[labels]

    def visits(self, discount: float = 1.0) -> Floats:
        """Σ_t γ^t Pr(S_t = s) from the start, and inf where that has no end."""
        start = self._model.start
        if checks.discount(discount) < 1:
            return np.maximum(
                _solve_left(sparse.eye_array(len(start)) - discount * self.P, start), 0
            )
        return np.where(self._classes[1] & self.reached(), np.inf, self._transient_visits())

    def reached(self) -> Flags:
        """Whether the start can lead to each state."""
        return spread(self.P, self._model.start > 0)

    def sample(self, steps: int, start: Any = None, seed: int | None = None) -> list[Any]:
        """A path of labels: the first state and `steps` more, or fewer if it is absorbed."""
        model = self._model if start is None else self._model.replace(start=start)
        steps, rng = checks.count("steps", steps, 0), np.random.default_rng(checks.seed(seed))
        checks.fits_in_memory(f"A path of {steps:,} steps", 50 * steps, "Sample fewer.")
        path = np.full(steps + 1, rng.choice(len(model.start), p=model.start))
        length = 1 if model.terminal[path[0]] else _walk(model.sampler, path, rng)
        return self.states.take(path[:length]).tolist()

    def _columns(self) -> dict[str, Array]:
        moves = self.P.tocoo()
        columns = self.states.columns(moves.row) | self.states.columns(moves.col, "next_")
        return columns | {"probability": moves.data}

    def __repr__(self) -> str:
        labels, recurrent = self._classes
        facts = {
            "states": listing(self.states),
            "classes": f"{labels.max() + 1:,}, {len(np.unique(labels[recurrent])):,} recurrent",
        }
        return summary(f"MarkovChain: {plural(len(self.states), 'state')}", facts)


@kernel
def _walk(model: Sampler, path: Integers, rng: Generator) -> int:
    for step in range(1, len(path)):
        outcome = model.outcome(model.pairs[path[step - 1]], rng)
        path[step] = model.next_state[outcome]
        if model.ends(outcome):
            return step + 1
    return len(path)


def spread(graph: Any, sources: Flags) -> Flags:
    """The states that the edges of a sparse matrix can lead to from the sources."""
    if not sources.any():
        return sources
    indices = np.flatnonzero(sources)
    return np.isfinite(csgraph.dijkstra(graph, indices=indices, unweighted=True, min_only=True))


def _leaving(P: Any) -> Any:
    """I − P, with each diagonal entry summed from the others, so that nothing cancels."""
    moves = P - sparse.diags_array(P.diagonal())
    return sparse.diags_array(moves.sum(axis=1)) - moves


def _solve_left(matrix: Any, b: Array) -> Floats:
    """x with x A = b. Chains that mix quickly fill LU in, and they are the ones that suit GMRES."""
    transposed, b = sparse.csr_array(matrix.T), b.astype(float)
    if len(b) > _SMALL_FOR_LU:
        x, failed = linalg.lgmres(transposed, b, rtol=1e-12, atol=0, maxiter=10)
        if not failed:
            return x
    try:
        return linalg.splu(sparse.csc_array(matrix)).solve(b, "T")
    except RuntimeError as error:
        raise SterlingError("Some moves of this chain are too rare for float64.") from error
