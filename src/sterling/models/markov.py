"""Markov chains."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from sterling import checks
from sterling.arrays import Array, Flags, Floats, Integers, owners
from sterling.compiled import kernel
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models.arguments import LabelsLike, MatrixLike, StartLike, TerminalLike
from sterling.models.draft import Draft
from sterling.models.finite_model import FiniteModel
from sterling.models.from_arrays import draft_of_chain
from sterling.models.powers import distribution_after
from sterling.models.reachability import spread
from sterling.models.sampling import Sampler
from sterling.models.stationary import stationary_distribution
from sterling.spaces import Labels
from sterling.text import listing, plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BYTES_PER_STEP = 50
"""Our estimate of the memory that one step of a sampled path needs, with its label."""


class _Classes(NamedTuple):
    """The communicating classes of a chain."""

    of_state: Integers
    """The number of each state's class."""
    recurrent: Flags
    """Whether each state's class is recurrent."""

    @property
    def recurrent_count(self) -> int:
        return len(np.unique(self.of_state[self.recurrent]))


class MarkovChain(Tabular):
    """A Markov chain, from its matrix of transition probabilities.

    `read_model` makes one from a table with no actions and no rewards, and an `MRP` has one as its
    `chain`.

    Parameters
    ----------
    P : array, sparse matrix or frame
        A square matrix, in which P[s, s′] is the probability of moving from s to s′. A frame is
        read by its labels, and a state that has a column but no row is absorbing.
    states : sequence, optional
        A label for each row of `P`. By default they are those of the frame, or 0, 1, 2...
    start : state, dict, array, Series or path, optional
        The first state, or the probability of each. By default it is uniform over the states that
        are not absorbing.
    terminal : list or function, optional
        The states that are absorbing, whatever their rows hold.

    Examples
    --------
    >>> weather = sl.MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["sun", "rain"])
    >>> weather.stationary().round(4)
    array([0.8333, 0.1667])
    """

    def __init__(
        self,
        P: "MatrixLike",
        *,
        states: "LabelsLike | None" = None,
        start: "StartLike | None" = None,
        terminal: "TerminalLike | None" = None,
    ) -> None:
        draft = draft_of_chain(P, None, states)
        self._model = FiniteModel._from_input(
            draft, discount=None, start=start, minimize=False, terminal=terminal
        )

    @classmethod
    def _of(cls, model: FiniteModel) -> Self:
        """The chain of a model in which no state has more than one action."""
        chain = cls.__new__(cls)
        chain._model = model.ending_at_dead_ends()
        if model.transitions.paid_once.any():  # Without their rewards, those states are absorbing.
            chain._model = chain._model.replace(reward=0)
        return chain

    @property
    def states(self) -> Labels:
        """The labels of the states. Every array follows their order."""
        return self._model.states

    @cached_property
    def P(self) -> sparse.csr_array:
        """The sparse matrix of transition probabilities, in which terminal states are absorbing.

        If an outcome ends the episode in any other way, its probability is missing from its row.
        """
        draft = self._model.draft()
        kept = ~self._exits(draft)
        without_action = np.flatnonzero(~draft.has_pairs())
        rows = np.append(draft.outcome_states()[kept], without_action)
        columns = np.append(draft.next_state[kept], without_action)
        values = np.append(draft.probability[kept], np.ones(len(without_action)))
        size = len(self.states)
        return sparse.csr_array((values, (rows, columns)), (size, size))

    def _exits(self, draft: Draft) -> Flags:
        """The outcomes that end the episode without entering a terminal state."""
        if draft.terminated is None:
            return np.zeros(len(draft.next_state), bool)
        return draft.terminated & ~self._model.terminal[draft.next_state]

    @cached_property
    def _exit_probability(self) -> Array:
        """The probability that is missing from each row of `P`."""
        if self._model.transitions.terminated is None:
            return np.zeros(len(self.states))
        draft = self._model.draft()
        exits = self._exits(draft)
        state = draft.outcome_states()[exits]
        return np.bincount(state, draft.probability[exits], len(self.states))

    @cached_property
    def _classes(self) -> _Classes:
        count, class_of = csgraph.connected_components(self.P, connection="strong")
        entries = self.P.tocoo()
        leaves_class = class_of[entries.row] != class_of[entries.col]
        closed = np.ones(count, bool)
        closed[class_of[entries.row[leaves_class]]] = False
        closed[class_of[self._exit_probability > 0]] = False
        return _Classes(class_of, closed[class_of])

    def _grouped_by_class(self, chosen: Flags) -> list[list[Hashable]]:
        groups: dict[int, list[Hashable]] = {}
        for state in np.flatnonzero(chosen).tolist():
            groups.setdefault(self._classes.of_state[state], []).append(self.states[state])
        return list(groups.values())

    def classes(self) -> list[list[Hashable]]:
        """The communicating classes: the largest sets of states that can all reach each other.

        Returns
        -------
        list of lists of states

        Examples
        --------
        >>> sl.MarkovChain([[0, 1, 0], [0, 0, 1], [0, 1, 0]]).classes()
        [[0], [1, 2]]
        """
        return self._grouped_by_class(np.ones(len(self.states), bool))

    def recurrent_classes(self) -> list[list[Hashable]]:
        """The communicating classes that are never left.

        Returns
        -------
        list of lists of states
        """
        return self._grouped_by_class(self._classes.recurrent)

    def stationary(self) -> Floats:
        """The stationary distribution: the d for which d = d P.

        It is an error if there is more than one. `long_run` has an answer for every chain.

        Returns
        -------
        array of shape (S,)
        """
        count = self._classes.recurrent_count
        if count != 1:
            raise SterlingError(
                f"The chain has {count} recurrent classes, so it has no single stationary "
                "distribution. long_run() gives the share of time in each state, from the start."
            )
        return self._stationary_within_classes

    @cached_property
    def _stationary_within_classes(self) -> Floats:
        """Each state's probability in the stationary distribution of its class. 0 if transient."""
        class_of, recurrent = self._classes
        shares = recurrent.astype(float)  # This is already right for a class of one state.
        class_size = np.bincount(class_of)[class_of]
        states = np.flatnonzero(recurrent & (class_size > 1))
        if not len(states):
            return shares
        states = states[np.argsort(class_of[states], kind="stable")]
        boundaries = np.flatnonzero(np.diff(class_of[states])) + 1
        for group in np.split(states, boundaries):
            shares[group] = stationary_distribution(self.P[group][:, group])
        return shares

    def _visits_before_leaving(self, among: Flags, discount: float) -> Floats:
        """The discounted visits to some states before the chain leaves them, which it surely does.

        Add a restart state, to which the chain goes on leaving or with probability 1 - γ. The
        visits are the stationary probabilities of that chain, divided by that of the restart.
        """
        visits = np.zeros(len(among))
        states = np.flatnonzero(among & self.reached())
        if not len(states):
            return visits
        rows = self.P[states]
        leaving = rows @ ~among + self._exit_probability[states]
        to_restart = 1 - discount + discount * leaving
        from_restart = self._model.start[states]
        blocks = [
            [discount * rows[:, states], to_restart[:, None]],
            [from_restart[None], None],
        ]
        shares = stationary_distribution(sparse.block_array(blocks, format="csr"))
        with np.errstate(divide="ignore", over="ignore"):
            visits[states] = shares[:-1] / shares[-1]
        return visits

    def long_run(self) -> Floats:
        """The share of time that is spent in each state in the long run, from the start.

        Returns
        -------
        array of shape (S,)

        Examples
        --------
        >>> sl.MarkovChain([[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]]).long_run()
        array([0.  , 0.25, 0.75])
        """
        class_of, recurrent = self._classes
        arrivals = self._model.start + self._visits_before_leaving(~recurrent, 1.0) @ self.P
        if not np.isfinite(arrivals).all():
            raise SterlingError("Some moves of this chain are too rare for float64.")
        class_probability = np.bincount(class_of, arrivals)
        return self._stationary_within_classes * class_probability[class_of]

    def visits(self, discount: float = 1.0) -> Floats:
        """The expected, discounted visits to each state from the start: Σ_t γ^t Pr(S_t = s).

        Parameters
        ----------
        discount : float
            From 0 to 1.

        Returns
        -------
        array of shape (S,)
            At a discount of 1, it is inf for the recurrent states that can be reached.

        Examples
        --------
        >>> sl.MarkovChain([[0.5, 0.5], [0, 1]]).visits()
        array([ 2., inf])
        """
        is_undiscounted = checks.discount(discount) == 1
        endless = self._classes.recurrent if is_undiscounted else np.zeros(len(self.states), bool)
        visits = self._visits_before_leaving(~endless, discount)
        return np.where(endless & self.reached(), np.inf, visits)

    def distribution(self, steps: int, start: "StartLike | None" = None) -> Floats:
        """The probability of each state after some steps: start Pⁿ.

        Parameters
        ----------
        steps : int
            The number of transitions. If the start can lead to at most 4,000 states, a trillion
            take little longer than a thousand.
        start : state, dict, array or Series, optional
            The first state, or the probability of each. By default it is the chain's own start.

        Returns
        -------
        array of shape (S,)
            It lacks the probability of ending without entering a terminal state, as `P` does.

        Examples
        --------
        >>> sl.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).distribution(2, start=0)
        array([0.86, 0.14])
        """
        steps = checks.count("steps", steps, 0)
        chain = self if start is None else self._of(self._model.replace(start=start))
        states = np.flatnonzero(chain.reached())
        ending = sparse.csr_array(self._exit_probability[states, None])
        blocks = [[self.P[states][:, states], ending], [None, sparse.eye_array(1)]]

        def limit() -> Floats:
            shares = chain.long_run()[states]
            return np.append(shares, 1 - shares.sum())

        first = np.append(chain._model.start[states], 0.0)
        last = distribution_after(sparse.block_array(blocks, format="csr"), first, steps, limit)
        distribution = np.zeros(len(self.states))
        distribution[states] = last[:-1]
        return distribution

    def reached(self) -> Flags:
        """Whether the start can lead to each state.

        Returns
        -------
        array of bool, of shape (S,)
        """
        return spread(self.P, self._model.start > 0)

    def sample(
        self, steps: int, start: "StartLike | None" = None, seed: int | None = None
    ) -> list[Hashable]:
        """Simulate a path.

        Parameters
        ----------
        steps : int
            The number of transitions. The path stops early if it is absorbed.
        start : state, dict, array or Series, optional
            The first state, or the probability of each. By default it is the chain's own start.
        seed : int, optional
            The same seed gives the same path.

        Returns
        -------
        list of states
            The first state, and then one for each step.

        Examples
        --------
        >>> sl.MarkovChain([[0, 1], [1, 0]], states=["day", "night"]).sample(3, start="day")
        ['day', 'night', 'day', 'night']
        """
        model = self._model if start is None else self._model.replace(start=start)
        steps = checks.count("steps", steps, 0)
        rng = np.random.default_rng(checks.seed(seed))
        size = _BYTES_PER_STEP * steps
        checks.fits_in_memory(f"A path of {steps:,} steps", size, "Sample fewer.")
        first = rng.choice(len(model.start), p=model.start)
        path = np.full(steps + 1, first)
        length = 1 if model.terminal[first] else _walk(model.sampler, path, rng)
        return self.states.take(path[:length]).tolist()

    def plot(
        self,
        path: PathLike | None = None,
        *,
        positions: Mapping[Any, ArrayLike] | None = None,
    ) -> "Figure":
        """Draw the transition diagram of a chain of up to 30 states.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        positions : dict, optional
            The (x, y) of every state, in any unit. By default, states that are few steps apart are
            drawn near each other.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.models.plotting import Additions, picture_of
        from sterling.plots.canvas import saved

        model = self._model.replace(reward=0)
        return saved(picture_of(model, Additions(positions=positions, has_rewards=False)), path)

    def _columns(self) -> dict[str, Array]:
        return self._leading_columns(self.P.nnz)

    def _leading_columns(self, rows: int) -> dict[str, Array]:
        columns = self.states.columns(owners(np.minimum(self.P.indptr, rows)))
        columns |= self.states.columns(self.P.indices[:rows], "next_")
        return columns | {"probability": self.P.data[:rows]}

    def _preview(self) -> TableSection:
        return TableSection.first_rows_from(self._leading_columns, self.P.nnz)

    def _summary(self) -> Summary:
        class_count = self._classes.of_state.max() + 1
        facts = {
            "states": listing(self.states),
            "classes": f"{class_count:,}, {self._classes.recurrent_count:,} recurrent",
        }
        title = f"MarkovChain: {plural(len(self.states), 'state')}"
        return Summary(title, facts | self._model.assumptions())


@kernel
def _walk(model: Sampler, path: Integers, rng: Generator) -> int:
    """Fill in a path after its first state. Returns its length."""
    for step in range(1, len(path)):
        only_pair = model.pairs[path[step - 1]]
        path[step], _, ends = model.step(only_pair, rng)
        if ends:
            return step + 1
    return len(path)
