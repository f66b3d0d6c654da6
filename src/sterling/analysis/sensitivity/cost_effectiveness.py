"""The choice among policies as a function of what a unit of effect is worth."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.analysis.sensitivity.choice import Choice, standard_error
from sterling.arrays import Array, Floats
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.text import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 101
_SHOWN_POINTS = 11
_PAST_LARGEST_RATIO = 3
"""The default range goes on this far, so that the curves level off. The number is ours."""


class CostEffectiveness(Tabular):
    """The cost-effectiveness acceptability curves of some policies, and the value of information.

    The net benefit of a policy is willingness · effect − cost.

    Attributes
    ----------
    willingness : ndarray
        The amounts that a unit of the effect may be worth. The arrays below follow them.
    acceptability : dict
        For each policy, the share of draws in which it has the highest net benefit.
    best : list of str
        The policy with the highest mean net benefit. It need not be the likeliest to be best.
    value_of_information : ndarray
        The expected value of perfect information, in units of the cost.
    standard_error : ndarray
        The Monte Carlo error of that. The error of an acceptability is at most 0.5 / √draws.
    costs, effects : dict
        The mean of each policy.
    """

    def __init__(
        self,
        names: list[str],
        measures: tuple[str, str],
        amounts: Floats,
        margins: Floats,
        willingness: ArrayLike | None,
        facts: Mapping[str, object],
    ) -> None:
        if not np.isfinite(amounts).all():
            raise SterlingError(
                f"In some draws a policy's {measures[0]!r} or {measures[1]!r} is not finite, so it "
                "has no net benefit. Leave that policy out, or give a horizon."
            )
        self._names = names
        self._measures = measures
        self._amounts = amounts
        self._given_facts = facts
        costs, effects = amounts.mean(axis=0).T
        self.costs = dict(zip(names, costs.tolist(), strict=True))
        self.effects = dict(zip(names, effects.tolist(), strict=True))
        if willingness is None:
            self.willingness = _default_range(costs, effects, margins[..., 1].max())
        else:
            self.willingness = _checked(willingness)

        margins = margins + EPSILON * np.abs(amounts)
        shares = np.empty((len(names), len(self.willingness)))
        self.best: list[str] = []
        self.value_of_information = np.empty(len(self.willingness))
        self.standard_error = np.empty(len(self.willingness))
        for i, worth in enumerate(self.willingness):
            choice = Choice(amounts @ [-1, worth], margins @ [1, worth])
            regret = choice.regret[:, choice.best]
            shares[:, i] = choice.credit.mean(axis=0)
            self.best.append(names[choice.best])
            self.value_of_information[i] = regret.mean()
            self.standard_error[i] = standard_error(regret)
        self.acceptability = dict(zip(names, shares, strict=True))

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the cost-effectiveness plane, the acceptability and the value of information.

        The plane shows each draw's differences from the first policy.

        Parameters
        ----------
        path : str or Path, optional
            Where to save the figure: a .png, .pdf or .svg file.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import saved
        from sterling.plots.sensitivity import cost_effectiveness

        figure = cost_effectiveness(
            self._title,
            self._measures,
            self._amounts - self._amounts[:, :1],
            self.willingness,
            self.acceptability,
            self.value_of_information,
        )
        return saved(figure, path)

    def _columns(self) -> dict[str, Array]:
        return {
            "willingness": self.willingness,
            "best": np.array(self.best, object),
            **{f"P({name})": shares for name, shares in self.acceptability.items()},
            "value_of_information": self.value_of_information,
            "standard_error": self.standard_error,
        }

    def _essentials(self) -> dict[str, object]:
        cost, effect = self._measures
        return {"net benefit": f"willingness * {effect} - {cost}"}

    def _facts(self) -> dict[str, object]:
        return self._essentials() | dict(self._given_facts)

    @property
    def _title(self) -> str:
        return f"Cost-effectiveness: {plural(len(self._amounts), 'draw')}"

    def _summary(self) -> Summary:
        cost, effect = self._measures
        means = {
            "policy": np.array(self._names),
            f"mean {cost}": np.array(list(self.costs.values())),
            f"mean {effect}": np.array(list(self.effects.values())),
        }
        rows = np.unique(np.linspace(0, len(self.best) - 1, _SHOWN_POINTS).round().astype(int))
        some = {name: column[rows] for name, column in self._columns().items()}
        return Summary(self._title, self._facts(), [TableSection(means), TableSection(some)])


def _checked(willingness: ArrayLike) -> Floats:
    amounts = np.atleast_1d(checks.finite("willingness", willingness)).copy()
    if amounts.ndim > 1 or not len(amounts) or amounts.min() < 0:
        raise SterlingError("willingness must be a number of at least 0, or a list of them.")
    return amounts


def _default_range(costs: Floats, effects: Floats, margin: float) -> Floats:
    """From 0 to a round number past the ratio at which the most effective policy takes over."""
    most = np.lexsort((costs, -effects))[0]
    lesser = effects < effects[most] - 2 * margin
    ratios = (costs[most] - costs[lesser]) / (effects[most] - effects[lesser])
    # A ratio is negative where the effect comes with a saving, and its size still gives the scale.
    scale = ratios.max(initial=0) or np.abs(ratios).max(initial=0) or 1.0
    return np.linspace(0, float(f"{_PAST_LARGEST_RATIO * scale:.0e}"), _POINTS)
