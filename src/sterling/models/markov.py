"""Markov chains."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse import csgraph

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, owners
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.formats.results import Tabular
from sterling.models.from_arrays import draft_of_chain
from sterling.models.mdp import MDP
from sterling.models.reachability import spread
from sterling.models.sampling import Sampler
from sterling.models.stationary import balance
from sterling.text import listing, plural, summary


class MarkovChain(Tabular):
    """A Markov chain, from its matrix of transition probabilities.

    Parameters
    ----------
    P
        A square matrix, dense or sparse, with P[s, s′] the chance of moving from s to s′. A frame
        is read by its labels, and a state that has a column but no row absorbs.
    states
        A label for each row of `P`. By default, those of the frame, or 0, 1, 2...
    start
        A state, a mapping from states to probabilities, or an array. By default it is uniform over
        the states that do not absorb.
    terminal
        The states that absorb, whatever their rows hold.
    """

    def __init__(
        self, P: Any, *, states: Any = None, start: Any = None, terminal: Any = None
    ) -> None:
        draft = draft_of_chain(P, None, states)
        self._model = MDP.from_input(draft, None, start, False, terminal)

    @classmethod
    def of(cls, model: MDP) -> "MarkovChain":
        """The chain of a model in which no state has more than one action."""
        chain = cls.__new__(cls)
        chain._model = model.ending_at_dead_ends()
        if model.transitions.paid_once.any():  # Without their rewards, those states absorb.
            chain._model = chain._model.replace(reward=0)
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
    def _ending(self) -> Array:
        """The chance that each row of `P` lacks."""
        t, size = self._model.transitions, len(self.states)
        ends = (t.successor == size) & ~t.terminal[t.next_state]
        return np.bincount(owners(t.pairs)[owners(t.outcomes)[ends]], t.probability[ends], size)

    @cached_property
    def _classes(self) -> tuple[Integers, Flags]:
        """Each state's communicating class, and whether that class is recurrent."""
        count, labels = csgraph.connected_components(self.P, connection="strong")
        moves, closed = self.P.tocoo(), np.ones(count, bool)
        closed[labels[moves.row[labels[moves.row] != labels[moves.col]]]] = False
        closed[labels[self._ending > 0]] = False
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
        shares = 1.0 * recurrent
        states = np.flatnonzero(recurrent & (np.bincount(labels)[labels] > 1))
        states = states[np.argsort(labels[states], kind="stable")]
        for group in np.split(states, np.flatnonzero(np.diff(labels[states])) + 1):
            shares[group] = balance(self.P[group][:, group]) if len(group) else 0
        return shares

    def _visits(self, among: Flags, discount: float) -> Floats:
        """The visits to some states before the chain leaves them, which it surely does.

        They are the stationary shares of a chain that then starts again, per share of restarts.
        """
        states, visits = np.flatnonzero(among & self.reached()), np.zeros(len(among))
        if len(states):
            rows, start = self.P[states], self._model.start[states]
            out = 1 - discount + discount * (rows @ ~among + self._ending[states])
            blocks = [[discount * rows[:, states], out[:, None]], [start[None], None]]
            shares = balance(sparse.block_array(blocks, format="csr"))
            with np.errstate(divide="ignore", over="ignore"):
                visits[states] = shares[:-1] / shares[-1]
        return visits

    def long_run(self) -> Floats:
        """The share of time spent in each state in the long run, from the start."""
        labels, recurrent = self._classes
        arrivals = self._model.start + self._visits(~recurrent, 1.0) @ self.P
        if not np.isfinite(arrivals).all():
            raise SterlingError("Some moves of this chain are too rare for float64.")
        return self._within_classes * np.bincount(labels, arrivals)[labels]

    def visits(self, discount: float = 1.0) -> Floats:
        """Σ_t γ^t Pr(S_t = s) from the start, and inf where that has no end."""
        endless = self._classes[1] & (checks.discount(discount) == 1)
        return np.where(endless & self.reached(), np.inf, self._visits(~endless, discount))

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
        facts: dict[str, object] = {
            "states": listing(self.states),
            "classes": f"{labels.max() + 1:,}, {len(np.unique(labels[recurrent])):,} recurrent",
        }
        facts |= self._model.assumptions()
        return summary(f"MarkovChain: {plural(len(self.states), 'state')}", facts)


@kernel
def _walk(model: Sampler, path: Integers, rng: Generator) -> int:
    for step in range(1, len(path)):
        outcome = model.outcome(model.pairs[path[step - 1]], rng)
        path[step] = model.next_state[outcome]
        if model.ends(outcome):
            return step + 1
    return len(path)
