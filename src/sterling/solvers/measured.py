"""What a solution and an exact estimate both tell of their policy: its measures, and its trace."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sterling.errors import SterlingError, unknown
from sterling.files import PathLike
from sterling.formats.summaries import Summarized, Summary
from sterling.solvers.interval import Interval
from sterling.text import figure, rounded_up

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from sterling.models import MDP
    from sterling.solvers.followed import FollowedPolicy
    from sterling.solvers.trace import Trace


class UnknownMeasure(SterlingError, KeyError):
    """It is a KeyError too, as a mapping's must be."""

    __str__ = SterlingError.__str__


def proven(value: Interval) -> str:
    """A measure with its proven bound, as a summary shows it."""
    if np.isnan(value):
        return "not defined, since it rises and falls for ever"
    if np.isinf(value):
        return str(float(value))
    return f"{figure(value)} (to within {rounded_up(value.margin)})"


class Measures(Summarized, Mapping[str, Interval]):
    """The value of each measure from the start, by name. The first is the objective.

    It is read as a dict is. On a model, each value is worked out when it is first read.

    A total that never stops growing is inf or -inf, and one that both rises and falls for ever is
    NaN. With `ambiguity`, each measure is its value in the objective's worst case. On the simulator
    of a function, each measure has a 95% interval from the same episodes, which are simulated once
    for each measure. A planner gets only the objective.

    Attributes
    ----------
    [name] : Interval
        A float that also has `low`, `high` and `margin`.

    Examples
    --------
    >>> machine = sl.read_model("examples/machine.csv", discount=0.95, start="new")
    >>> {name: round(value, 2) for name, value in sl.solve(machine).measures.items()}
    {'cost': 22.18, 'downtime': 4.44}
    """

    def __init__(
        self,
        names: Sequence[str],
        find: Callable[[str], Interval],
        describe: Callable[[Interval], str] = proven,
    ) -> None:
        self._names = tuple(names)
        self._find = find
        self._describe = describe
        self._found: dict[str, Interval] = {}

    def __getitem__(self, name: str) -> Interval:
        if name not in self._names:
            raise UnknownMeasure(str(unknown("measure", name, self._names)))
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def _known(self, name: str) -> Interval | None:
        """A measure, or None if it cannot be found. A report is of use even without it."""
        try:
            return self[name]
        except SterlingError:
            return None

    def _in_words(self, name: str) -> str:
        try:
            return self._describe(self[name])
        except SterlingError as error:
            return f"not known. {error}"

    def _summary(self) -> Summary:
        return Summary("Measures from the start", {name: self._in_words(name) for name in self})


class Measured:
    """A result that has a policy on a model."""

    model: MDP

    @property
    def _followed(self) -> FollowedPolicy:
        raise NotImplementedError

    def _value_of_objective(self) -> Interval | None:
        """What the policy yields of the first measure, if that is known already."""
        raise NotImplementedError

    @cached_property
    def measures(self) -> Measures:
        """What the policy yields of each measure from the start, with a proven bound."""
        return Measures(self.model.measures, self._measure)

    def _measure(self, name: str) -> Interval:
        known = self._value_of_objective() if name == self.model.measures[0] else None
        return self._followed.value(name) if known is None else known

    def _trace(self, steps: int | None, by: str | Callable[..., Hashable] | None) -> Trace:
        from sterling.solvers.trace import Trace

        return Trace.of(self._followed, steps, by)

    def trace(
        self, steps: int | None = None, *, by: str | Callable[..., Hashable] | None = None
    ) -> pd.DataFrame:
        """Follow a cohort from the start: the share in each state, and each measure so far.

        Parameters
        ----------
        steps : int, optional
            How many steps to follow. By default it is the horizon, and without one it is needed.
            In a model of rates, each step of the trace is one unit of time. There may be up to a
            million steps.
        by : str or function, optional
            The name of a field of the states, or a function of a state. States that agree in it
            share a column.

        Returns
        -------
        DataFrame
            A row for the start and one for each step, and a column for each state and each measure.
            Shares are not discounted, and measures are. If episodes can end without entering a
            terminal state, the column "ended" has their share.

        Examples
        --------
        >>> machine = sl.read_model("examples/machine.csv", discount=1, start="new")
        >>> sl.solve(machine, horizon=5).trace().loc[2].round(2).to_dict()
        {'new': 0.79, 'worn': 0.21, 'broken': 0.0, 'cost': 1.5, 'downtime': 0.3}
        """
        return self._trace(steps, by).as_frame()

    def plot_trace(
        self,
        path: PathLike | None = None,
        steps: int | None = None,
        *,
        by: str | Callable[..., Hashable] | None = None,
    ) -> Figure:
        """Draw `trace()`: the shares as stacked areas, above a curve for each measure.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        steps, by : optional
            As in `trace`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self._trace(steps, by).plot(path)
