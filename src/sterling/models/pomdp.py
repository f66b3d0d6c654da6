"""The partially observable Markov decision process."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.summaries import Summarized, Summary
from sterling.models.arguments import (
    ArrayRewardsLike,
    LabelsLike,
    MatricesLike,
    RewardsLike,
    StartLike,
)
from sterling.models.finite_model import Unchanged
from sterling.models.matrices import by_action
from sterling.models.mdp import MDP
from sterling.models.start import start_distribution
from sterling.probabilities import sums_to_one
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, has_labels, is_frame
from sterling.text import listing, plural

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

_SUM_TOLERANCE = 1e-4
"""The probabilities of the observations may always miss 1 by this much. The limit is ours."""

_SAME_PROBABILITY = 1e-9
"""Probabilities that differ by less than this are taken to be the same. The limit is ours."""


@dataclass(frozen=True, eq=False, repr=False)
class POMDP(Summarized):
    """A partially observable Markov decision process: a model whose state is hidden.

    Make one with `from_arrays` or `read_model`. Every action is available in every state.

    Attributes
    ----------
    mdp : MDP
        The same problem with its state in view.
    states, actions, observations : sequence
        Your labels. Every array follows their order.
    P : sparse matrix
        Row s · len(actions) + a holds the probability of each next state.
    O : sparse matrix
        Row s′ · len(actions) + a holds the probability of each observation, on arriving in s′ by
        action a.
    start : array of shape (S,)
        The first belief.
    discount : float or None
        The discount γ.

    Examples
    --------
    >>> sl.problems.tiger().observations
    ['hear-left', 'hear-right']
    """

    mdp: MDP
    observations: Labels
    O: csr_array  # noqa: E741

    def __post_init__(self) -> None:
        if self.mdp.transitions.terminated is not None or not self.mdp.available.all():
            raise SterlingError(
                "In a POMDP, every action must be available in every state, and a terminal state "
                "must loop with reward 0."
            )

    @classmethod
    def from_arrays(
        cls,
        P: MatricesLike,
        O: MatricesLike,  # noqa: E741
        R: ArrayRewardsLike,
        discount: float | None = None,
        *,
        observations: LabelsLike | None = None,
        **options: Any,
    ) -> POMDP:
        """A POMDP from arrays. pandas objects are read by label.

        Parameters
        ----------
        P : array, list or dict
            The transition probabilities, as in `MDP.from_arrays`.
        O : array, list or dict
            The probability of each observation, on arriving in each state by each action. It is an
            array of shape (actions, next states, observations), or a matrix or a frame for each
            action, in a list or in a dict from the actions.
        R : array, list, dict, Series or frame
            The rewards, of shape (S,), (S, A) or that of `P`.
        discount : float, optional
            From 0 to 1. It may be left out, and given to the verb instead.
        observations : sequence, optional
            Their labels. By default they are those of the frames' columns, or 0, 1, 2...
        **options
            `axes`, `states`, `actions`, `start` and `minimize`, as in `MDP.from_arrays`.

        Returns
        -------
        POMDP

        Examples
        --------
        >>> P = {"run": [[0.9, 0.1], [0, 1]], "repair": [[1, 0], [1, 0]]}
        >>> O = [[[0.8, 0.2], [0.3, 0.7]]] * 2
        >>> labels = {"states": ["good", "bad"], "observations": ["quiet", "noisy"]}
        >>> machine = sl.POMDP.from_arrays(P, O, [[1, -2], [-1, -2]], 0.9, **labels)
        >>> machine.update("good", "run", "noisy").round(2)
        array([0.72, 0.28])
        """
        mdp = MDP.from_arrays(P, R, discount, **options)
        probabilities, labels = _observation_array(O, mdp, observations)
        return cls(mdp, labels, _observation_matrix(probabilities, mdp))

    @property
    def states(self) -> Labels:
        """The labels of the hidden states."""
        return self.mdp.states

    @property
    def actions(self) -> Labels:
        """The labels of the actions."""
        return self.mdp.actions

    @property
    def start(self) -> Floats:
        """The first belief."""
        return self.mdp.start

    @property
    def discount(self) -> float | None:
        """The discount γ, if the model has one."""
        return self.mdp.discount

    @property
    def name(self) -> str:
        """What summaries and plots call the model."""
        return self.mdp.name

    def replace(
        self,
        *,
        discount: float | Unchanged | None = Unchanged.UNCHANGED,
        start: StartLike | Unchanged | None = Unchanged.UNCHANGED,
        reward: RewardsLike | Unchanged = Unchanged.UNCHANGED,
    ) -> Self:
        """The same model with another discount, start or reward.

        Parameters
        ----------
        discount : float or None, optional
            From 0 to 1. None leaves the model without one.
        start : state, dict, array, Series, path or None, optional
            The first belief. None is uniform over the non-terminal states.
        reward : array, dict, Series, frame or function, optional
            Any form that `MDP.replace` takes.

        Returns
        -------
        POMDP
            A new model. This one is unchanged.
        """
        mdp = self.mdp.replace(discount=discount, start=start, reward=reward)
        return dataclasses.replace(self, mdp=mdp)

    def _with(self, **changes: object) -> Self:
        """A copy in which some fields of `mdp` differ."""
        return dataclasses.replace(self, mdp=self.mdp._with(**changes))

    @cached_property
    def P(self) -> csr_array:
        """Row s · len(actions) + a holds the probability of each next state."""
        from scipy import sparse

        transitions = self.mdp.transitions
        offsets, columns, values = transitions.given.listed()
        entries = np.array(values), columns.astype(np.int64), offsets.astype(np.int64)
        matrix = sparse.csr_array(entries, (transitions.num_pairs, len(self.states)))
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def by_action(self) -> list[tuple[csr_array, csr_array]]:
        """For each action, its (S, S) rows of `P` and its (S, observations) rows of `O`."""
        count = len(self.actions)
        return [(self.P[action::count], self.O[action::count]) for action in range(count)]

    def has_beliefs_of(self, other: POMDP) -> bool:
        """Whether every history leads to the same belief in this model as in another.

        Parameters
        ----------
        other : POMDP
            Its rewards and its discount may differ.

        Returns
        -------
        bool
        """
        return bool(
            self.states == other.states
            and self.actions == other.actions
            and self.observations == other.observations
            and abs(self.P - other.P).max() < _SAME_PROBABILITY
            and abs(self.O - other.O).max() < _SAME_PROBABILITY
            and abs(self.start - other.start).max() < _SAME_PROBABILITY
        )

    def belief(self, given: StartLike | None = None) -> Floats:
        """A belief as an array over the states.

        Parameters
        ----------
        given : array, dict, Series or state, optional
            The probability of each state, or one state that is certain. By default it is `start`.

        Returns
        -------
        array of shape (S,)

        Examples
        --------
        >>> sl.problems.tiger().belief("tiger-right")
        array([0., 1.])
        """
        if given is None:
            return self.start
        try:
            return start_distribution(given, self.states)
        except SterlingError as error:
            raise SterlingError(f"A belief is given as a start is. {error}") from None

    def update(self, belief: StartLike, action: Hashable, observation: Hashable) -> Floats:
        """The next belief, by Bayes' rule: b′(s′) ∝ O(o | a, s′) Σ_s P(s′ | s, a) b(s).

        Parameters
        ----------
        belief : array, dict, Series or state
            The belief before the action.
        action : label
            The action that was taken.
        observation : label
            What was observed after it. It is an error if that was impossible.

        Returns
        -------
        array of shape (S,)

        Examples
        --------
        >>> tiger = sl.problems.tiger()
        >>> tiger.update(tiger.start, "listen", "hear-left").round(2)
        array([0.85, 0.15])
        """
        transition_matrix, observation_matrix = self.by_action[
            self.actions.encode(action, "action")
        ]
        observed = np.zeros(len(self.observations))
        observed[self.observations.encode(observation, "observation")] = 1
        prior = self.belief(belief) @ transition_matrix
        likelihood = observation_matrix @ observed
        weights = prior * likelihood
        if not weights.any():
            raise SterlingError(
                f"The observation {observation!r} is impossible after {action!r} from this belief."
            )
        return weights / weights.sum()

    def showing(self, what: object) -> POMDPView:
        """The model as a problem that any agent can be trained on.

        Parameters
        ----------
        what : "belief" or int
            What the agent sees: the belief, or this many of the last observations. Those come
            newest first, as positions in `observations`. An observation from before the start is
            `len(observations)`.

        Returns
        -------
        View
            A problem for `train`, `evaluate` and `compare`.
        """
        if isinstance(what, str) and what == "belief":
            return POMDPView(self, last=0)
        return POMDPView(self, last=checks.count("showing", what))

    def save(self, path: PathLike) -> None:
        """Write the model in Cassandra's format, which `read_model` reads.

        The file keeps to the grammar of pomdp-solve. The model therefore needs a discount, and its
        labels must count from 0, or be ASCII words that are not the format's keywords. The same
        holds for an MDP that is saved as ".mdp". In that grammar, an MDP starts either in one state
        or uniformly, so any other start is saved in a comment that only Sterling reads.

        Parameters
        ----------
        path : str or path
            It must end in ".pomdp".
        """
        from sterling.models.to_cassandra import write_cassandra

        write_cassandra(self.mdp, path, self.observations, self.O)

    def _summary(self) -> Summary:
        title = f"POMDP: {self.mdp.size()}, {plural(len(self.observations), 'observation')}"
        facts = {
            "states": listing(self.states),
            "actions": listing(self.actions),
            "observations": listing(self.observations),
            "goal": "minimize cost" if self.mdp.minimize else "maximize reward",
            "discount": "not set" if self.discount is None else self.discount,
        }
        return Summary(title, facts | self.mdp.assumptions())


@dataclass(frozen=True)
class POMDPView:
    """A POMDP that shows an agent its `last` observations or, if that is 0, the belief."""

    model: POMDP
    last: int


def _observation_array(
    given: MatricesLike, mdp: MDP, observations: LabelsLike | None
) -> tuple[Floats, Labels]:
    """O as an array of (actions, next states, observations), and the observations' labels."""
    labels = None if observations is None else Labels.of(observations, "observations")
    if isinstance(given, Mapping):
        given = by_action("O", given, mdp.actions)
    if isinstance(given, list | tuple) and any(map(is_frame, given)):
        if labels is None:
            labels = _column_labels([matrix for matrix in given if is_frame(matrix)])
        given = [aligned("O", matrix, mdp.states, labels, fill=0) for matrix in given]
    array = checks.finite("O", given)
    if array.ndim != 3 or array.shape[:2] != (len(mdp.actions), len(mdp.states)):
        shape = len(mdp.actions), len(mdp.states), "observations"
        raise SterlingError(f"O must have the shape {shape}, not {array.shape}.")
    count = array.shape[2]
    if labels is None:
        labels = Labels(range(count))
    if len(labels) != count or not labels:
        raise SterlingError(f"observations must have {count} labels, as O does.")
    return array, labels


def _column_labels(frames: Sequence[pd.DataFrame]) -> Labels | None:
    """The labels of all the frames' columns, or None if they have none."""
    axes = [frame.columns for frame in frames if has_labels(frame.columns)]
    if not axes:
        return None
    return Labels(list(dict.fromkeys(label for axis in axes for label in axis.tolist())))


def _observation_matrix(array: Floats, mdp: MDP) -> csr_array:
    """`POMDP.O` from an array of (actions, next states, observations), checked and normalized."""
    from scipy import sparse

    observation_count = array.shape[2]
    dense = array.swapaxes(0, 1).reshape(-1, observation_count)
    matrix = sparse.csr_array(dense)
    totals = matrix.sum(axis=1)
    counts = np.diff(matrix.indptr)
    zeros = observation_count - counts
    valid = sums_to_one(matrix.data, matrix.indptr, totals, zeros=zeros, tolerance=_SUM_TOLERANCE)
    valid &= (dense >= 0).all(axis=1)
    if not valid.all():
        state, action = divmod(int(valid.argmin()), len(mdp.actions))
        raise SterlingError(
            f"The chances of the observations on arriving in state {mdp.states[state]!r} by "
            f"action {mdp.actions[action]!r} must be at least 0 and sum to 1."
        )
    matrix.data /= np.repeat(totals, counts)
    return matrix
