"""A cohort over time: the share in each state at each step, and each measure so far."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models.transitions import Transitions
from sterling.progress import progress
from sterling.solvers.followed import FollowedPolicy
from sterling.solvers.problem import BellmanSystem
from sterling.spaces import Labels

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MOST_STEPS = 1_000_000
"""Each step takes a turn in Python, so these take about a minute for each measure."""

_BYTES_PER_CELL = 24


@dataclass(frozen=True, eq=False)
class Trace(Tabular):
    """Each array has a row for the start, and one for each step."""

    name: str
    groups: list[Hashable]
    """The states, or the groups of them, and then "ended" if any episode ends in none."""
    shares: Floats
    measures: dict[str, Floats]
    discounts: dict[str, float]
    """A weighted sum whose parts have different ones is left out."""
    unit: str
    """What the rows count: "step", or in a model of rates "time"."""

    @classmethod
    def of(
        cls, followed: FollowedPolicy, steps: int | None, by: str | Callable[..., Hashable] | None
    ) -> Trace:
        model = followed.model
        steps = _checked_steps(steps, followed.objective.horizon)
        groups, group = _grouped(model.states, by)
        checks.fits_in_memory(
            f"A trace of {len(groups):,} columns and {steps:,} steps",
            _BYTES_PER_CELL * (steps + 1) * (len(groups) + len(model.measures)),
            "Give fewer steps=, or group the states with by=.",
        )
        objectives = {name: followed.objective_of(name) for name in model.measures}
        discounts = {name: own.discount for name, own in objectives.items() if not own.terms}
        has_rates = model.clock is not None and model.clock.has_rates
        follow = _by_time if has_rates else _by_step
        shares = np.empty((steps + 1, len(groups) + 1))
        amounts = np.empty((steps + 1, len(discounts)))
        with progress("Tracing") as report:
            for step, (present, so_far) in enumerate(follow(followed, steps, list(discounts))):
                shares[step] = np.bincount(np.append(group, len(groups)), present)
                amounts[step] = so_far
                report(step / (steps + 1), f"step {step:,}")
        if shares[-1, -1]:
            groups = [*groups, _apart_from(groups, "ended", " episodes")]
        totals = dict(zip(discounts, amounts.T, strict=True))
        for name, own in objectives.items():
            if own.terms:
                totals[name] = np.sum([one.weight * totals[one.measure] for one in own.terms], 0)
        measures: dict[str, Floats] = {name: totals[name] + 0.0 for name in model.measures}
        unit = "time" if has_rates else "step"
        return cls(model.name, groups, shares[:, : len(groups)], measures, discounts, unit)

    @classmethod
    def mean(cls, traces: Sequence[Trace], chances: Floats) -> Trace:
        """The trace of a cohort that is split among some policies, in these shares."""
        widest = max(traces, key=lambda trace: len(trace.groups))
        shares = np.zeros(widest.shares.shape)
        for trace, chance in zip(traces, chances, strict=True):
            shares[:, : len(trace.groups)] += chance * trace.shares
        measures = {
            name: chances @ np.array([trace.measures[name] for trace in traces])
            for name in widest.measures
        }
        return replace(widest, shares=shares, measures=measures)

    def _headings(self) -> list[Hashable]:
        taken = [self.unit, *self.groups]
        return [*self.groups, *(_apart_from(taken, name, " so far") for name in self.measures)]

    def _cells(self) -> Floats:
        return np.column_stack([self.shares, *self.measures.values()])

    def as_frame(self) -> pd.DataFrame:
        """A frame that is indexed by the step, and has the states' own labels as its headings."""
        import pandas as pd

        steps = pd.RangeIndex(len(self.shares), name=self.unit)
        headings = pd.Index(self._headings(), dtype=object, tupleize_cols=False)
        return pd.DataFrame(self._cells(), steps, headings, copy=False)

    def _columns(self) -> dict[str, Array]:
        columns: dict[str, Array] = {self.unit: np.arange(len(self.shares))}
        for heading, column in zip(self._headings(), self._cells().T, strict=True):
            columns[_apart_from(columns, str(heading), "'")] = column
        return columns

    def _summary(self) -> Summary:
        return Summary(f"The cohort of {self.name}")

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def plot(self, path: PathLike | None = None) -> Figure:
        """The shares as stacked areas, above a curve for each measure."""
        from sterling.plots import saved
        from sterling.plots.traces import cohort

        title = f"The cohort of {self.name}"
        figure = cohort(title, self.groups, self.shares, self.measures, self.discounts, self.unit)
        return saved(figure, path)


def _checked_steps(steps: int | None, horizon: int) -> int:
    if steps is None and not horizon:
        raise SterlingError("There is no horizon, so a trace needs steps= (--trace-steps).")
    steps = checks.count("steps", horizon if steps is None else steps, 0)
    if steps > horizon > 0:
        raise SterlingError(f"steps is {steps:,}, but the horizon is {horizon:,}. Give no more.")
    if steps > _MOST_STEPS:
        raise SterlingError(
            f"A trace has at most {_MOST_STEPS:,} steps. For the shares after more, use "
            "model.under(policy).chain.distribution(steps)."
        )
    return steps


def _apart_from(taken: Container[Hashable], name: str, ending: str) -> str:
    while name in taken:
        name += ending
    return name


def _grouped(
    states: Labels, by: str | Callable[..., Hashable] | None
) -> tuple[list[Hashable], Integers]:
    """The labels of the groups, and the group of each state."""
    every_state = np.arange(len(states))
    if by is None:
        return list(states), every_state
    if callable(by):
        keys = list(map(by, states.decoded(every_state)))
    elif not isinstance(by, str):
        raise SterlingError(
            f"by= must be the name of a field or a function of the state, not {by!r:.80}. For a "
            "dict of groups, give groups.get."
        )
    else:
        fields = states.columns(every_state)
        keys = fields[checks.choice("field", by, fields)].tolist()
    try:
        groups = list(dict.fromkeys(keys))
    except TypeError:
        raise SterlingError("by= must give a label for each state, such as text.") from None
    with suppress(TypeError):  # Labels of several kinds stay in the order of the states.
        groups = sorted(groups)  # type: ignore[type-var]
    position = {key: place for place, key in enumerate(groups)}
    return groups, np.array([position[key] for key in keys])


def _by_time(
    followed: FollowedPolicy, steps: int, measures: list[str]
) -> Iterator[tuple[Floats, Floats]]:
    from sterling.solvers.transient import PhaseChain

    return PhaseChain.of(followed).follow(steps, measures)


def _by_step(
    followed: FollowedPolicy, steps: int, measures: list[str]
) -> Iterator[tuple[Floats, Floats]]:
    """At the start and after each step, the distribution and the total of each measure."""
    totals = [followed.so_far(name, steps) for name in measures]
    for present, *so_far in zip(_distributions(followed, steps), *totals, strict=True):
        yield present, np.array([one.total for one in so_far])


def _distributions(followed: FollowedPolicy, steps: int) -> Iterator[Floats]:
    """The probability of each state, and then of having ended in none, at the start and each step.

    The equations that are solved forget where an episode ended, so these use the model's own rows.
    """
    model = followed.model
    ends = followed.stops(0) | model._at(0).transitions.paid_once
    if model.horizon:  # A dead end at one step may be none at the next.
        ends &= ~model.dead_ends

    @functools.lru_cache(1)
    def system_of(transitions: Transitions) -> BellmanSystem:
        return BellmanSystem.of(transitions, 1.0, transitions.rows_until(ends))

    settled = np.zeros(len(ends) + 1)
    moving = np.append(model.start, 0.0)
    yield moving
    for step in range(steps):
        system = system_of(model._at(step).transitions)
        stays = np.append(ends | followed.stops(step), True)
        settled += np.where(stays, moving, 0.0)
        moving = system.arrivals(followed.flow(system, np.where(stays, 0.0, moving)[:-1], step))
        yield settled + moving
