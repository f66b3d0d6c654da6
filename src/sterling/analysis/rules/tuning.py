"""The best parameters of a user's rule, by evaluating each combination exactly."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from sterling.analysis.rules.gaps import Gap, check_comparable
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models.following import NoAvailableAction
from sterling.policies.function import FunctionPolicy
from sterling.progress import progress
from sterling.solvers.solution import Solution
from sterling.spaces.fields import is_number
from sterling.text import listing, plural, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_COMBINATIONS = 100_000

Grid: TypeAlias = dict[str, list[object]]
"""The values to try for each parameter."""

_GIVEN_BY_STERLING = "step", "mask"
_COLUMNS = "value", "gap", "fault"


def checked_grid(rule: Callable[..., object], parameters: Mapping[str, Iterable[object]]) -> Grid:
    """The values as lists, once it is clear that the rule takes them."""
    example = "as in {'level': range(30)}"
    if not callable(rule):
        raise SterlingError(f"The rule must be a function of the state, not {rule!r:.80}.")
    if not isinstance(parameters, Mapping) or not parameters:
        raise SterlingError(f"parameters must give the values to try for each name, {example}.")
    grid = {}
    for name, values in parameters.items():
        if not isinstance(name, str) or name in _GIVEN_BY_STERLING:
            raise SterlingError(f"{name!r} cannot be the name of a parameter. Choose another.")
        is_scalar = isinstance(values, np.ndarray) and values.ndim == 0
        if isinstance(values, str | bytes) or not isinstance(values, Iterable) or is_scalar:
            raise SterlingError(f"{name!r} needs a list of values, {example}, not {values!r:.80}.")
        grid[name] = list(map(_as_python, itertools.islice(values, MOST_COMBINATIONS + 1)))
        if not grid[name]:
            raise SterlingError(f"{name!r} has no values to try.")
    if math.prod(map(len, grid.values())) > MOST_COMBINATIONS:
        raise SterlingError(
            f"There are more than {MOST_COMBINATIONS:,} combinations. Try a coarse grid first, and "
            "then a fine one around its best."
        )
    signature = inspect.signature(rule)
    given = [name for name in _GIVEN_BY_STERLING if name in signature.parameters]
    try:
        signature.bind(None, **dict.fromkeys([*grid, *given]))
    except TypeError as error:
        raise SterlingError(
            f"The rule takes {signature}, so it cannot be called with a state and "
            f"{listing(list(grid))}: {error}."
        ) from None
    return grid


def _as_python(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _combinations(grid: Grid) -> list[dict[str, object]]:
    return [dict(zip(grid, one, strict=True)) for one in itertools.product(*grid.values())]


def _in_words(parameters: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={shortened(repr(value), 40)}" for name, value in parameters.items())


def tuned(rule: Callable[..., object], grid: Grid, solution: Solution) -> "Tuning":
    """Compare the rule under each combination with the solution."""
    check_comparable(solution)
    combinations = _combinations(grid)
    outcomes: list[Gap | str] = []
    with progress("Tuning") as report:
        for parameters in combinations:
            report(len(outcomes) / len(combinations), _in_words(parameters))
            policy = FunctionPolicy(functools.partial(rule, **parameters), solution.model.actions)
            try:
                outcomes.append(Gap.of(policy, solution))
            except NoAvailableAction as error:
                outcomes.append(str(error))
            except Exception as error:
                error.add_note(f"The rule had {_in_words(parameters)}.")
                raise
    if not any(isinstance(outcome, Gap) for outcome in outcomes):
        raise SterlingError(
            f"The rule fails under every combination, as with {_in_words(combinations[0])}. "
            f"{outcomes[0]}"
        )
    return Tuning(rule, grid, outcomes, solution)


@dataclass(eq=False, repr=False)
class Tuning(Tabular):
    """The best parameters of a rule, as `tune` finds them. Its table has every combination.

    Attributes
    ----------
    parameters : dict
        The best values. Of several that tie, they are the first that was tried.
    policy : policy
        The rule with those parameters. It is called with a state.
    value, optimum : float
        Its exact value from the start, and the optimal one.
    gap : float
        How much worse than the optimum it is. It is never negative.
    relative_gap : float
        The gap as a share of the optimum.
    error_bound : float
        How far from the truth the gap can be.
    on_edge : tuple of str
        The parameters whose best value is the least or the greatest that could be evaluated.
    values : ndarray
        The value of each combination, with an axis for each parameter. It is NaN where the rule
        gives an action that is not available.
    solution : Solution
        The optimal solution.
    """

    _rule: Callable[..., object]
    _grid: Grid
    _outcomes: list[Gap | str]
    """The gap of each combination, or why it has none."""
    solution: Solution

    @cached_property
    def _combinations(self) -> list[dict[str, object]]:
        return _combinations(self._grid)

    @cached_property
    def _gaps(self) -> dict[int, Gap]:
        return {i: one for i, one in enumerate(self._outcomes) if isinstance(one, Gap)}

    @cached_property
    def _best(self) -> list[int]:
        """The combinations that cannot be told from the best."""
        least = min(self._gaps.values(), key=lambda gap: gap.amount)
        return [i for i, gap in self._gaps.items() if not least.is_below(gap)]

    @property
    def _gap(self) -> Gap:
        return self._gaps[self._best[0]]

    @property
    def parameters(self) -> dict[str, object]:
        return dict(self._combinations[self._best[0]])

    @property
    def policy(self) -> FunctionPolicy:
        rule = functools.partial(self._rule, **self.parameters)
        return FunctionPolicy(rule, self.solution.model.actions)

    @property
    def value(self) -> float:
        return self._gap.value

    @property
    def optimum(self) -> float:
        return self._gap.optimum

    @property
    def gap(self) -> float:
        return self._gap.amount

    @property
    def relative_gap(self) -> float:
        return self._gap.share

    @property
    def error_bound(self) -> float:
        return self._gap.error_bound

    @property
    def values(self) -> Floats:
        values = np.full(len(self._outcomes), np.nan)
        values[list(self._gaps)] = [gap.value for gap in self._gaps.values()]
        return values.reshape(list(map(len, self._grid.values())))

    @property
    def on_edge(self) -> tuple[str, ...]:
        return tuple(self._edges())

    def _edges(self) -> dict[str, str]:
        """What to say of each parameter that might do better beyond the values that it had.

        Nothing does better than an optimal rule, and a tie with a neighbor shows a plateau.
        """
        edges = {}
        for name, values in self._grid.items():
            if self._gap.is_nil or len(values) < 2 or not all(map(is_number, values)):
                continue
            tried = np.array(values, float)
            usable = self._numbers(name, self._gaps)
            best = self._numbers(name, self._best)
            for word, end in [("least", np.min), ("greatest", np.max)]:
                if (best == end(tried)).all():
                    edges[name] = f"{name} is the {word} that was tried, so widen its range"
                elif (best == end(usable)).all():
                    edges.setdefault(name, f"{name} is the {word} whose actions are available")
        return edges

    def _numbers(self, name: str, positions: Iterable[int]) -> Floats:
        return np.array([self._combinations[i][name] for i in positions], float)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the value against each parameter, with the others at their best for it.

        Parameters
        ----------
        path : str or Path, optional
            A file to save the figure to, in the format that its ending names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import saved
        from sterling.plots.simplicity import Profile, profiles

        values = self.values
        best_of = np.fmin if self.solution.minimize else np.fmax
        best = np.unravel_index(self._best[0], values.shape)
        curves = []
        for axis, (name, labels) in enumerate(self._grid.items()):
            by_label = np.moveaxis(values, axis, 0).reshape(len(labels), -1)
            curves.append(Profile(name, labels, best_of.reduce(by_label, 1), int(best[axis])))
        curves = [curve for curve in curves if len(curve.settings) > 1] or curves
        measure = self.solution.model._axis_label("Value")
        if self.solution.criterion == "probability":
            measure = "Probability of reaching the goal"
        return saved(profiles(self._title, measure, curves, self.optimum), path)

    @property
    def _title(self) -> str:
        return f"The best parameters of the rule on {self.solution.model.name}"

    def _inputs(self) -> tuple[str, ...]:
        return self.solution._inputs() + self._files

    def _columns(self) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for name in self._grid:
            heading = f"parameter_{name}" if name in (*_COLUMNS, *self._essentials()) else name
            columns[heading] = _column([one[name] for one in self._combinations])
        columns["value"] = self.values.ravel()
        columns["gap"] = np.abs(columns["value"] - self.optimum)
        if len(self._gaps) < len(self._outcomes):
            columns["fault"] = _column(
                [one if isinstance(one, str) else None for one in self._outcomes]
            )
        return columns

    def _essentials(self) -> dict[str, object]:
        solution = self.solution
        bound = max(gap.error_bound for gap in self._gaps.values())
        about = solution._objective.essentials(solution.model, optimal=False)
        return about | {"optimum": self.optimum, "error_bound": bound}

    def _facts(self) -> dict[str, object]:
        best = _in_words(self.parameters)
        if len(self._best) > 1:
            best += f", tied with {plural(len(self._best) - 1, 'other')}"
        facts: dict[str, object] = {"best": best, **self._gap.facts("gap")}
        facts["on the edge"] = "; ".join(self._edges().values()) or None
        facts["tried"] = plural(len(self._outcomes), "combination")
        faults = [i for i, one in enumerate(self._outcomes) if isinstance(one, str)]
        if faults:
            first = _in_words(self._combinations[faults[0]])
            facts["left out"] = (
                f"{len(faults):,} with an action that is not available, such as {first}"
            )
        return facts | self.solution._objective.describe(self.solution.model, optimal=False)

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def _summary(self) -> Summary:
        return Summary(self._title, self._facts())


def _column(cells: Sequence[object]) -> Array:
    return np.fromiter(cells, object, len(cells))
