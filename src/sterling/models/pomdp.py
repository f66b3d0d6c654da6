"""The partially observable Markov decision process."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.models.matrices import by_action
from sterling.models.mdp import MDP
from sterling.models.start import start_distribution
from sterling.probabilities import sums_to_one
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, has_labels, is_frame
from sterling.text import listing, plural, summary

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """A model whose state is hidden. Make one with `from_arrays` or `read_model`.

    `mdp` is the same with its state in view. Row s′ · actions + a of `O` holds the chance of each
    observation on arriving in s′ by a.
    """

    mdp: MDP
    observations: Labels
    O: "csr_array"  # noqa: E741

    def __post_init__(self) -> None:
        if self.mdp.transitions.terminated is not None or not self.mdp.available.all():
            raise SterlingError(
                "In a POMDP, every action must be available in every state, and a terminal state "
                "must loop with reward 0."
            )

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        O: Any,  # noqa: E741
        R: Any,
        discount: float | None = None,
        *,
        observations: Any = None,
        **options: Any,
    ) -> "POMDP":
        """A POMDP from arrays. pandas objects are read by label.

        Parameters
        ----------
        O
            The chance of each observation on arriving in each state by each action: an array of
            (actions, next states, observations); or a matrix or a frame for each action, in a list
            or in a mapping from the actions.
        observations
            Their labels. By default, those of the frames' columns, or 0, 1, 2...
        P, R, discount, **options
            As for `MDP.from_arrays`.
        """
        from scipy import sparse

        mdp = MDP.from_arrays(P, R, discount, **options)
        chances, labels = _observation_chances(O, mdp, observations)
        rows = sparse.csr_array(chances.swapaxes(0, 1).reshape(-1, len(labels)))
        totals, counts = rows.sum(axis=1), np.diff(rows.indptr)
        valid = sums_to_one(
            rows.data, rows.indptr, totals, zeros=len(labels) - counts, tolerance=1e-4
        )
        valid &= (chances >= 0).all(axis=2).T.ravel()
        if not valid.all():
            state, action = divmod(int(valid.argmin()), len(mdp.actions))
            raise SterlingError(
                f"The chances of the observations on arriving in state {mdp.states[state]!r} by "
                f"action {mdp.actions[action]!r} must be at least 0 and sum to 1."
            )
        rows.data /= np.repeat(totals, counts)
        return cls(mdp, labels, rows)

    @property
    def states(self) -> Labels:
        return self.mdp.states

    @property
    def actions(self) -> Labels:
        return self.mdp.actions

    @property
    def start(self) -> Floats:
        """The first belief."""
        return self.mdp.start

    @property
    def discount(self) -> float | None:
        return self.mdp.discount

    @property
    def name(self) -> str:
        return self.mdp.name

    def replace(self, **changes: Any) -> Self:
        """The same model with another `discount`, `start` or `reward`."""
        return replace(self, mdp=self.mdp.replace(**changes))

    def _with(self, **changes: Any) -> Self:
        return replace(self, mdp=self.mdp._with(**changes))

    @cached_property
    def P(self) -> "csr_array":
        """Row s · actions + a holds the chance of each next state."""
        from scipy import sparse

        t = self.mdp.transitions
        arrays = np.array(t.probability), t.next_state.astype(np.int64), t.outcomes.astype(np.int64)
        matrix = sparse.csr_array(arrays, (len(t.action), len(self.states)))
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def by_action(self) -> list[tuple["csr_array", "csr_array"]]:
        """Each action's (S, S) transitions and (S, observations) chances."""
        width = len(self.actions)
        return [(self.P[a::width], self.O[a::width]) for a in range(width)]

    def has_beliefs_of(self, other: "POMDP") -> bool:
        """Whether the same history gives both the same belief."""
        kinds = "states", "actions", "observations"
        return all(getattr(self, kind) == getattr(other, kind) for kind in kinds) and all(
            abs(getattr(self, x) - getattr(other, x)).max() < 1e-9 for x in ("P", "O", "start")
        )

    def belief(self, given: Any = None) -> Floats:
        """From probabilities, a dict of them, or a sure state. By default, the start."""
        if given is None:
            return self.start
        try:
            return start_distribution(given, self.states, self.start > 0)
        except SterlingError as error:
            raise SterlingError(f"A belief is given as a start is. {error}") from None

    def update(self, belief: Any, action: Any, observation: Any) -> Floats:
        """b′(s′) ∝ O(o | a, s′) Σ_s P(s′ | s, a) b(s)"""
        moves, shows = self.by_action[self.actions.encode(action, "action")]
        seen = np.arange(len(self.observations)) == self.observations.encode(
            observation, "observation"
        )
        weights = (self.belief(belief) @ moves) * (shows @ seen)
        if not weights.any():
            raise SterlingError(
                f"The observation {observation!r} is impossible after {action!r} from this belief."
            )
        return weights / weights.sum()

    def showing(self, what: Any) -> "View":
        """A problem for any agent. It shows the "belief", or so many of the last observations."""
        last = 0 if isinstance(what, str) and what == "belief" else checks.count("showing", what)
        return View(self, last)

    def save(self, path: PathLike) -> None:
        """Write Cassandra's format."""
        from sterling.models.from_cassandra import write_cassandra

        write_cassandra(self, path)

    def __repr__(self) -> str:
        facts = {
            **{
                name: listing(getattr(self, name)) for name in ("states", "actions", "observations")
            },
            "goal": "minimize cost" if self.mdp.minimize else "maximize reward",
            "discount": "not set" if self.discount is None else self.discount,
            **self.mdp.assumptions(),
        }
        return summary(
            f"POMDP: {self.mdp.size()}, {plural(len(self.observations), 'observation')}", facts
        )


def _observation_chances(given: Any, mdp: MDP, observations: Any) -> tuple[Floats, Labels]:
    """O as an array of (actions, next states, observations), and the observations' labels."""
    labels = None if observations is None else Labels.of(observations, "observations")
    if isinstance(given, Mapping):
        given = by_action("O", given, mdp.actions)
    if isinstance(given, list | tuple) and any(map(is_frame, given)):
        named = [frame.columns for frame in given if is_frame(frame) and has_labels(frame.columns)]
        if labels is None and named:
            labels = Labels(list(dict.fromkeys(label for axis in named for label in axis.tolist())))
        given = [aligned("O", matrix, mdp.states, labels, fill=0) for matrix in given]
    chances = checks.finite("O", given)
    if chances.ndim != 3 or chances.shape[:2] != (len(mdp.actions), len(mdp.states)):
        shape = len(mdp.actions), len(mdp.states), "observations"
        raise SterlingError(f"O must have the shape {shape}, not {chances.shape}.")
    labels = Labels(range(chances.shape[2])) if labels is None else labels
    if len(labels) != chances.shape[2] or not labels:
        raise SterlingError(f"observations must have {chances.shape[2]} labels, as O does.")
    return chances, labels


@dataclass(frozen=True)
class View:
    """A POMDP that shows its `last` observations or, with 0, the belief."""

    model: POMDP
    last: int
