"""The plots that every result with values and a policy has."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sterling import checks
from sterling.arrays import Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.spaces.alignment import aligned, is_series
from sterling.spaces.labels import Labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sterling.spaces.state_plot import StatePlot


class PlottedByState:
    """A result whose values and policy can be drawn over its states."""

    def _state_plot(self, step: int | None) -> "StatePlot":
        raise NotImplementedError

    def plot_values(
        self,
        path: PathLike | None = None,
        *,
        step: int | None = None,
        fields: Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        limits: tuple[float, float] | None = None,
        beside: Mapping[str, ArrayLike] | None = None,
    ) -> "Figure":
        """Draw the value of each state: as a grid, a heat map or a curve, as suits the states.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        step : int, optional
            With a horizon, the one step to draw, from 0. By default the values are drawn over time.
        fields : pair of str, optional
            The fields of the state for the vertical and the horizontal axis. Each cell shows the
            mean over any other fields, weighted by the visits to its states where those are known.
        at : dict, optional
            A value for each of some fields. Only the states that have them are drawn.
        limits : pair of float, optional
            The lowest and the highest value of the scale, so that several figures can be compared.
        beside : dict, optional
            Other values to draw on the same curve, such as the true ones. Each has a name, and a
            number for every state in their order.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import checked_limits, saved
        from sterling.spaces.state_plot import Look

        plot = self._state_plot(step)
        others = {
            str(name): values_by_state(f"beside[{name!r}]", values, plot.states)
            for name, values in checks.named("beside", beside, "values").items()
        }
        return saved(plot.figure(Look("values", checked_limits(limits), others), fields, at), path)

    def plot_policy(
        self,
        path: PathLike | None = None,
        *,
        step: int | None = None,
        fields: Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
    ) -> "Figure":
        """Draw the action in each state: as arrows on a grid, a map of colors, or points.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.
        step : int, optional
            With a horizon, the one step to draw, from 0. By default the policy is drawn over time.
        fields : pair of str, optional
            The fields of the state for the vertical and the horizontal axis. Each cell shows the
            most frequent action over any other fields.
        at : dict, optional
            A value for each of some fields. Only the states that have them are drawn.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import saved
        from sterling.spaces.state_plot import Look

        return saved(self._state_plot(step).figure(Look("policy"), fields, at), path)


def values_by_state(name: str, given: object, states: Labels) -> Floats:
    """A number for each state, from an array in their order, or by label with NaN for the rest."""
    if isinstance(given, Mapping):
        values = np.full(len(states), np.nan)
        for state, value in given.items():
            values[states.encode(state, f"state in {name},")] = checks.number(name, value)
        return values
    values = (
        aligned(name, given, states, fill=np.nan)
        if is_series(given)
        else checks.floats(name, given)
    )
    if values.shape != (len(states),):
        raise SterlingError(
            f"{name} must hold a number for each of the {len(states):,} states, in their order; "
            f"it has shape {values.shape}."
        )
    return values
