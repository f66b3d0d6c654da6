"""What `frontier` returns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling import checks
from sterling.analysis.frontier.dominance import EFFICIENT, ranked
from sterling.arrays import Array, Floats
from sterling.compiled.arithmetic import EPSILON
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection, rows_to_show
from sterling.solvers.interval import Interval
from sterling.text import rounded_up

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_ROWS = 20


class Axes(NamedTuple):
    """The two measures of a frontier."""

    names: tuple[str, str]
    signs: Floats
    """For each, 1 if more is better, and otherwise -1."""

    def in_words(self) -> str:
        verbs = ["maximize" if sign > 0 else "minimize" for sign in self.signs]
        return f"{verbs[0]} {self.names[0]}, and {verbs[1]} {self.names[1]}"


class Candidate(NamedTuple):
    name: Hashable
    policy: object
    totals: tuple[Interval, Interval]
    changes: str | None = None
    """How it differs from the one before it."""


class Frontier(Tabular):
    """The efficient policies between two measures, in order from the best in the first.

    Its table has a row for each policy, with both measures, their increments over the efficient
    policy before it, and their ratio. Drawing one of two neighbors at random gives any point on the
    line between them.

    Attributes
    ----------
    policies : dict
        The efficient policies, by their numbers from 0 or by the names that they were given.
    costs, effects : ndarray
        What each yields of the first measure, and of the second.
    ratios : ndarray
        The incremental cost-effectiveness ratio of each: how much of the first measure it gives up
        for each unit of the second that it gains over the one before. That of the first is NaN.
    status : dict
        For each name, "efficient", "dominated" or "extendedly dominated".
    error_bound : float
        How far from the truth any of `costs` and `effects` can be.
    relative_bound : float or None
        No policy beats the frontier in both measures by more than this share of their ranges. It is
        None if the policies were given.
    """

    def __init__(
        self,
        title: str,
        axes: Axes,
        candidates: Sequence[Candidate],
        facts: Mapping[str, object],
        relative_bound: float | None = None,
    ) -> None:
        totals = np.array([candidate.totals for candidate in candidates])
        margins = np.array([[total.margin for total in one.totals] for one in candidates])
        self.error_bound = float(margins.max())
        self.relative_bound = relative_bound
        self._title = title
        self._axes = axes
        self._given_facts = facts
        self._candidates = candidates
        self._totals = totals
        margins += 2 * EPSILON * np.abs(totals)
        self._ranking = ranking = ranked(totals * axes.signs, margins)
        self.status = {candidates[place].name: ranking.status[place] for place in ranking.order}
        self._efficient = [one for one in ranking.order if ranking.status[one] == EFFICIENT]
        self._names = [candidates[place].name for place in self._efficient]
        self.policies = {candidates[i].name: candidates[i].policy for i in self._efficient}
        self.costs, self.effects = totals[self._efficient].T
        self._increments = np.diff(totals[self._efficient], axis=0, prepend=np.nan)
        doubts = margins[self._efficient, 1]
        differs = np.abs(self._increments[:, 1]) > doubts + np.roll(doubts, 1)
        self.ratios = np.full(len(self._names), np.nan)
        self.ratios[differs] = np.abs(np.divide(*self._increments[differs].T))

    def best(self, willingness: float) -> Hashable:
        """The name of the best policy, if a unit of the effect is worth so much of the cost.

        Parameters
        ----------
        willingness : float
            The willingness to pay. The best policy is the last whose ratio is below it.

        Returns
        -------
        int or str
            One of the keys of `policies`.
        """
        affordable = self.ratios < checks.number("willingness", willingness, 0)
        return self._names[int(np.flatnonzero(affordable).max(initial=0))]

    def _columns(self) -> dict[str, Array]:
        order = self._ranking.order
        candidates = [self._candidates[place] for place in order]
        steps = np.full((len(order), 3), np.nan)
        steps[self._efficient] = np.column_stack([self._increments, self.ratios])
        own = "policy", "ratio", "status", "changes"
        cost, effect = (f"total {name}" if name in own else name for name in self._axes.names)
        columns: dict[str, Array] = {
            "policy": np.fromiter((one.name for one in candidates), object),
            cost: self._totals[order, 0],
            effect: self._totals[order, 1],
            f"incremental_{cost}": steps[order, 0],
            f"incremental_{effect}": steps[order, 1],
            "ratio": steps[order, 2],
        }
        if self.relative_bound is None:
            return columns | {"status": np.array(list(self.status.values()), object)}
        return columns | {"changes": np.array([one.changes for one in candidates], object)}

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the first measure against the second, with the ratio of each step.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import saved
        from sterling.plots.frontiers import plane

        names = [candidate.name for candidate in self._candidates]
        drawn = plane(
            self._title, self._axes.names, names, self._totals, self._efficient, self.ratios
        )
        return saved(drawn, path)

    def _essentials(self) -> dict[str, object]:
        return {
            "objective": self._axes.in_words(),
            "criterion": self._given_facts.get("criterion"),
            "discount": self._given_facts.get("discount"),
            "error_bound": self.error_bound,
            "relative_bound": self.relative_bound,
        }

    def _facts(self) -> dict[str, object]:
        cost, effect = self._axes.names
        return {
            "objective": self._axes.in_words(),
            "ratio": f"{cost} for each unit of {effect}, against the efficient policy before",
            "error bound": f"{rounded_up(self.error_bound)} in each total",
            **self._given_facts,
        }

    def _summary(self) -> Summary:
        columns = self._columns()
        count = len(self._candidates)
        shown = rows_to_show(count, _SHOWN_ROWS)
        first_rows = {name: column[:shown] for name, column in columns.items()}
        table = TableSection(first_rows, omitted=count - shown)
        return Summary(self._title, self._facts(), [table])
