"""Choosing the plot of values and a policy that suits the states. The limits are ours."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse

from sterling.arrays import Flags, Floats, Integers
from sterling.errors import SterlingError, unknown
from sterling.plots.canvas import Limits
from sterling.plots.gridworlds import Cell, Floor, grid
from sterling.plots.policies import (
    Axis,
    Choices,
    Maps,
    Projection,
    curve,
    heat_maps,
    overview,
    policy_maps,
    value_maps,
)
from sterling.spaces.cells import Orientation
from sterling.spaces.fields import STEP
from sterling.spaces.labels import Labels
from sterling.spaces.plot_fields import GridShape, StateField, fields_of

_MOST_CELLS = 4_000_000
_MOST_PANELS = 3
_MOST_STEPS = 500
_MOST_MARGINS = 6

_SURE = 0.99
"""A map marks a choice as random if no action is as likely as this."""

END = "end"
DEAD_END = "dead\nend"
"""The marks of a terminal state, and of one that has no way out."""


class _Decisions(NamedTuple):
    """The actions that a policy may take, or may as well take. A case is a state at a step."""

    case: Integers
    action: Integers
    probability: Floats
    """It is 0 for an action that is not taken, but is as good."""


@dataclass(frozen=True)
class Look:
    """What a figure shows."""

    part: Literal["values", "policy", "both"] = "both"
    limits: Limits = None
    beside: Mapping[str, Floats] = field(default_factory=dict)
    """Other values for the same states, by name."""

    @property
    def has_values(self) -> bool:
        return self.part != "policy"

    @property
    def has_policy(self) -> bool:
        return self.part != "values"


@dataclass(frozen=True, eq=False, kw_only=True)
class StatePlot:
    """Values and a policy at some steps. Arrays over the cases have all the states of each step."""

    states: Labels
    actions: Labels
    grid: GridShape | None = None
    orientation: Callable[[], Orientation | None]
    """How the states lie, if they are the cells of a gridworld."""
    policy_title: str
    values_title: str
    name: str
    """What a legend calls the values."""
    measure: str
    steps: Sequence[int] = (0,)
    """Those that may be shown."""
    values: Callable[[], Floats]
    """A row for each step of a horizon, or one row."""
    choices: Callable[[int], Choices]
    marks: Callable[[int], Mapping[str, Flags]]
    """The states of a step in which each word takes the place of the value and of the action."""
    visits: Callable[[], Floats]

    def figure(
        self, look: Look, names: Sequence[str] | None, at: Mapping[str, object] | None
    ) -> Figure:
        """`names` are the fields for the axes, and `at` holds fields at one value each."""
        fields = fields_of(self.states, self.grid)
        title = self.policy_title if look.has_policy else self.values_title
        shown = np.ones(len(self.states), bool)
        if at is not None and not isinstance(at, Mapping):
            raise SterlingError(f"at must give fields their values, as a dict, not {at!r:.80}.")
        for name, value in (at or {}).items():
            if name not in fields:
                raise unknown("field", name, fields)
            shown &= fields.pop(name).has(value)
            title += f", {name} = {value}"
        if not fields or not shown.any():
            raise SterlingError(f"at={at} leaves no states to draw. Hold fewer fields fixed.")

        steps = self._steps_for(len(fields), is_chosen=names is not None)
        view = _View(self, look, title, steps, np.tile(shown, len(steps)))
        fields = {name: field.tiled(len(steps)) for name, field in fields.items()}
        if len(steps) > 1:
            place = np.repeat(np.arange(len(steps)), len(shown))
            fields[STEP] = StateField(Axis(STEP, steps), place)
        if names is None:
            return view.as_suits(fields)
        if isinstance(names, str) or not isinstance(names, Sequence) or len(set(names)) != 2:
            raise SterlingError(f"fields must name two different fields, not {names!r:.80}.")
        for name in names:
            if name not in fields:
                raise unknown("field", name, fields)
        down, across = (fields.pop(name) for name in dict.fromkeys(names))
        return view.over(down, across, list(fields.values()))

    def _steps_for(self, fields: int, *, is_chosen: bool) -> list[int]:
        """Evenly spaced ones. A state of two fields has a panel for each."""
        most = min(_MOST_STEPS, max(_MOST_PANELS, _MOST_CELLS // len(self.states)))
        if fields == 2 and not is_chosen:
            most = _MOST_PANELS
        places = np.linspace(0, len(self.steps) - 1, min(most, len(self.steps)))
        return [self.steps[round(place)] for place in places]


@dataclass(frozen=True, eq=False)
class _View:
    plot: StatePlot
    look: Look
    title: str
    steps: list[int]
    shown: Flags

    @cached_property
    def _actions(self) -> Axis:
        return Axis("Action", self.plot.actions)

    @cached_property
    def _values(self) -> Floats:
        if not self.look.has_values:
            return np.full(len(self.shown), np.nan)
        values = np.atleast_2d(self.plot.values())[self.steps].ravel()
        return np.where(np.isfinite(values), values, np.nan)

    @cached_property
    def _decisions(self) -> _Decisions:
        if not self.look.has_policy:
            return _Decisions(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        parts = []
        for row, step in enumerate(self.steps):
            state, action, probability = self.plot.choices(step)
            is_open = np.ones(len(state), bool)
            for is_marked in self.plot.marks(step).values():
                is_open &= ~is_marked[state]
            case = row * len(self.plot.states) + state[is_open].astype(np.int64)
            parts.append((case, action[is_open], probability[is_open]))
        case, action, probability = map(np.concatenate, zip(*parts, strict=True))
        kept = self.shown[case]
        return _Decisions(case[kept], action[kept].astype(np.int64), probability[kept])

    def as_suits(self, by_name: Mapping[str, StateField]) -> Figure:
        """The step, if there are several, is the last of the fields."""
        fields = list(by_name.values())
        if len(fields) == 1:
            return self._curve(fields[0])
        if len(fields) == 2:
            fits = fields[0].size * fields[1].size <= _MOST_CELLS
            orientation = self.plot.orientation() if fits else None
            if orientation is not None and set(orientation.names) == set(by_name):
                down, across = orientation.axes(by_name)
                return self._grid(down, across, orientation.moves)
            return self.over(fields[0], fields[1], [])
        small = [i for i, field in enumerate(fields) if field.size <= _MOST_PANELS]
        if len(fields) == 3 and small:
            down, across = fields[: small[-1]] + fields[small[-1] + 1 :]
            return self.over(down, across, [fields[small[-1]]])
        down, across = self._most_telling(fields)
        return self.over(down, across, [one for one in fields if one not in (down, across)])

    def over(self, down: StateField, across: StateField, others: list[StateField]) -> Figure:
        """Maps of every state if the `others` allow that, and otherwise of means over them."""
        if down.size * across.size > _MOST_CELLS and len(self.steps) == 1:
            return self._curve(StateField.as_listed(self.plot.states))
        if len(others) > 1 or (others and others[0].size > _MOST_PANELS):
            return self._overview(down, across, others)
        parts = {"": self.shown}
        if others:
            axis, place = others[0].axis, others[0].place
            parts = {f"{axis.name} = {label}": place == i for i, label in enumerate(axis.labels)}
        case, _, probability = self._decisions
        choices = self._most_frequent(case, len(self.shown), probability)
        is_open = np.bincount(case, probability > _SURE, len(choices)) == 0
        is_open |= np.bincount(case[probability == 0], minlength=len(choices)) > 0
        tables = self._values, choices, (is_open & ~np.isnan(choices)).astype(float)
        panels = {
            name: Maps(*(_cells(down, across, table, part & self.shown) for table in tables))
            for name, part in parts.items()
        }
        return self._maps(self.title, down.axis, across.axis, self._actions, panels)

    def _maps(
        self, title: str, down: Axis, across: Axis, actions: Axis, panels: Mapping[str, Maps]
    ) -> Figure:
        self._check_nothing_beside()
        if not self.look.has_policy:
            return value_maps(title, self.plot.measure, down, across, panels, self.look.limits)
        if not self.look.has_values:
            return policy_maps(title, down, across, actions, panels)
        return heat_maps(title, self.plot.measure, down, across, actions, panels)

    def _check_nothing_beside(self) -> None:
        if self.look.beside:
            raise SterlingError(
                "beside= draws lines over states of one field, and these states have more. "
                "Hold the others fixed with at=."
            )

    def _curve(self, field: StateField) -> Figure:
        is_end = self.plot.marks(self.steps[0]).get(END, np.zeros(len(self.shown), bool))
        shown = self.shown & ~is_end
        lines = {}
        if self.look.has_values:
            for name, values in [(self.plot.name, self._values), *self.look.beside.items()]:
                own_name = f"{name} (other)" if name in lines else name
                lines[own_name] = np.full(field.size, np.nan)
                lines[own_name][field.place[shown]] = values[shown]
        case, action, probability = self._decisions
        choices = None
        if not lines or (self.look.has_policy and len(self.plot.actions) > 1):
            choices = Choices(field.place[case], action, probability)
        axes = field.axis, self._actions
        return curve(self.title, self.plot.measure, *axes, lines, choices, self.look.limits)

    def _grid(self, down: StateField, across: StateField, moves: Sequence[Cell]) -> Figure:
        """A policy that randomizes has an arrow for each move that is half as likely as any."""
        self._check_nothing_beside()
        case, action, probability = self._decisions
        likeliest = np.zeros(len(self.shown))
        np.maximum.at(likeliest, case, probability)
        is_drawn = (probability == 0) | (2 * probability >= likeliest[case])
        arrows = {}
        for position in np.unique(action).tolist():
            moving = case[is_drawn & (action == position)]
            arrows[moves[position]] = down.place[moving], across.place[moving]

        def cells_of(flags: Flags) -> Flags:
            return _cells(down, across, flags.astype(float), self.shown) == 1

        marks = {word: cells_of(flags) for word, flags in self.plot.marks(self.steps[0]).items()}
        values = _cells(down, across, self._values, self.shown) if self.look.has_values else None
        floor = Floor(down.axis, across.axis, cells_of(self.shown))
        figure = grid(self.title, self.plot.measure, floor, values, marks, arrows, self.look.limits)
        if (probability % 1).any():
            figure.supxlabel("The policy is random. Its likelier moves are shown.", size="medium")
        return figure

    @cached_property
    def _shares(self) -> Floats:
        """Each case's share of the visits. One that is never left counts as the busiest other."""
        visits = np.atleast_2d(self.plot.visits())[self.steps].ravel()
        busiest = visits[np.isfinite(visits)].max(initial=1)
        visits = np.nan_to_num(visits, nan=1, posinf=busiest) * self.shown
        if not visits.any():  # The fields that are held fixed have values that are never visited.
            visits = self.shown.astype(float)
        return visits / visits.sum()

    def _tally(self, group: Integers, groups: int, weight: Floats) -> sparse.csr_array:
        """The weight of each action in each group, given both for each of the decisions."""
        shape = groups, len(self._actions.labels)
        return sparse.csr_array((weight, (group, self._decisions.action)), shape)

    def _most_frequent(self, group: Integers, groups: int, weight: Floats) -> Floats:
        tally = self._tally(group, groups, weight).tocoo()
        tally.eliminate_zeros()
        lightest_first = np.lexsort((-tally.col, tally.data))
        choices = np.full(groups, np.nan)
        choices[tally.row[lightest_first]] = tally.col[lightest_first]
        return choices

    def _agreement(self, *fields: StateField) -> float:
        """The share of the decisions that can be told from these fields."""
        case, _, probability = self._decisions
        sizes = [field.size for field in fields]
        if np.prod(sizes, dtype=float) > _MOST_CELLS:
            return 0.0
        group = np.ravel_multi_index([field.place[case] for field in fields], sizes)
        tally = self._tally(group, int(np.prod(sizes)), self._shares[case] * probability)
        return round(float(tally.max(axis=1).sum()), 9)

    def _most_telling(self, fields: list[StateField]) -> tuple[StateField, StateField]:
        """The two fields that say most about the action. The step, if any, is one of them.

        Where no action is shown, they are the first two.
        """
        if len(self.steps) > 1:
            return max(fields[:-1], key=lambda one: self._agreement(one, fields[-1])), fields[-1]
        pairs = itertools.combinations(self._leading(fields), 2)
        return max(pairs, key=lambda pair: self._agreement(*pair))

    def _leading(self, fields: list[StateField]) -> list[StateField]:
        """As many fields as have room, of those that say most by themselves, in their order."""
        if len(fields) <= _MOST_MARGINS:
            return fields
        leading = sorted(fields, key=self._agreement, reverse=True)[:_MOST_MARGINS]
        return [field for field in fields if field in leading]

    def _overview(self, down: StateField, across: StateField, others: list[StateField]) -> Figure:
        """It has only the values of the fields that are visited, and the actions that are taken."""
        is_visited = self._shares > 0
        case, action, probability = self._decisions
        taken = self._shares[case] * probability
        used = np.unique(action[taken > 0]) if taken.any() else np.zeros(1, int)
        down, across, *others = (one.cropped(is_visited) for one in (down, across, *others))
        shape = down.size, across.size
        count = down.size * across.size
        cell = np.ravel_multi_index((down.place, across.place), shape)
        weight = np.where(np.isnan(self._values), 0, self._shares)
        with np.errstate(invalid="ignore"):
            total = np.bincount(cell, weight * np.nan_to_num(self._values), count)
            values = total / np.bincount(cell, weight, count)
        choices = self._most_frequent(cell[case], count, taken)
        choices = np.where(np.isnan(choices), np.nan, np.searchsorted(used, choices))
        shares = np.bincount(cell, self._shares, count)
        shares[shares == 0] = np.nan
        tables = (table.astype(float).reshape(shape) for table in (values, choices, shares))
        actions = Axis("Action", self.plot.actions.listed(used))
        projection = Projection(down.axis, across.axis, *tables)
        if self.look.part != "both":
            summed_up = "mean" if self.look.has_values else "most frequent action"
            maps = Maps(projection.values, projection.choices, np.zeros(shape))
            panels = {f"The {summed_up} over the other fields": maps}
            return self._maps(self.title, down.axis, across.axis, actions, panels)
        margins = [
            (field.axis, self._tally(field.place[case], field.size, taken)[:, used].toarray())
            for field in self._leading([down, across, *others])
        ]
        return overview(self.title, self.plot.measure, actions, projection, margins)


def _cells(down: StateField, across: StateField, per_case: Floats, shown: Flags) -> Floats:
    table = np.full((down.size, across.size), np.nan)
    table[down.place[shown], across.place[shown]] = per_case[shown]
    return table
