"""What `compare` returns."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.comparison import statistics
from sterling.errors import SterlingError, unknown
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.solvers.interval import Interval
from sterling.text import listing, plural

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from sterling.plots.comparisons import Line

logger = logging.getLogger("sterling")

_POINTS_AT_ONCE = 2_048
"""Each point is resampled thousands of times, so long curves are taken in pieces of this size."""


@dataclass(frozen=True)
class Variant:
    """An agent's name, with one combination of the settings that vary."""

    name: str
    settings: dict[str, object]

    def label(self, without: str = "") -> str:
        shown = [f"{key}={value}" for key, value in self.settings.items() if key != without]
        return ", ".join([self.name, *shown])


class TrialResult(NamedTuple):
    """What one run measured. `failure` says why it diverged, if it did."""

    curves: Floats
    """A row for each metric."""
    means: Floats
    failure: str | None = None


class Captions(NamedTuple):
    """What the summary and the plots say about one metric on one problem."""

    problem: str
    metric: str
    discount: float | None = None
    regret_bound: float | None = None
    """Lai and Robbins's constant, where the metric is the regret on a bandit."""
    basis: str | None = None
    """What stands behind each point, if it is an estimate."""


class Layout(NamedTuple):
    """The panels of a comparison: each metric of the first problem, then of the second..."""

    captions: list[Captions]
    problems: list[str] | None = None
    """Their names, if the problems were given in a dict."""
    metrics: list[str] | None = None
    """Their names, if the metrics were given in a list or a dict."""


class Comparison(Tabular):
    """The learning curves of several agents over many seeds, as `compare` returns them.

    `to_frame()` has a row for each agent and combination of settings. Its `mean` is the metric over
    all of training, `iqm` is the interquartile mean of that over the seeds, and `final` is the
    curve's last point. Each has a 95% bootstrap interval. Runs that diverged are counted, listed in
    `runs`, and left out of every statistic. With a dict of problems or a list of metrics, every
    table has those rows for each, and the column `problem` or `metric`.

    Attributes
    ----------
    labels : list of str
        The name of each agent, with the settings that were varied.
    seeds : list of int
        The seeds on which every agent was trained.
    metric : str
        What was measured, in words.
    problem : str
        The problem's name, or the names of all.
    problems, metrics : list of str
        The name of each, as in the tables.
    discount : float or None
        The discount, where it matters to an agent and all runs have the same.
    curves : DataFrame
        The mean curve of each row, with its interval.
    runs : DataFrame
        The `mean` and `final` of each run, and the `failure` of any that diverged.
    """

    def __init__(
        self,
        variants: list[Variant],
        seeds: list[int],
        unit: str,
        times: Integers,
        results: list[TrialResult],
        layout: Layout,
    ) -> None:
        """`results` holds every seed of each variant on the first problem, then on the second..."""
        captions = layout.captions
        self.labels = distinct([variant.label() for variant in variants])
        self.seeds = seeds
        self.problems = layout.problems or [captions[0].problem]
        self.metrics = layout.metrics or [captions[0].metric]
        self.problem = ", ".join(self.problems)
        self.metric = ", ".join(dict.fromkeys(one.metric for one in captions))
        discounts = {one.discount for one in captions}
        self.discount = discounts.pop() if len(discounts) == 1 else None
        self._layout = layout
        self._variants = variants
        self._unit = unit
        self._times = times
        self._diverged = sum(result.failure is not None for result in results)

        def by_row(of_runs: Array) -> Array:
            """From (runs, metrics, ...) to (rows, seeds, ...), with a panel's rows together."""
            rest = of_runs.shape[2:]
            grid = of_runs.reshape(len(self.problems), len(variants), len(seeds), -1, *rest)
            return np.moveaxis(grid, 3, 1).reshape(-1, len(seeds), *rest)

        self._curves = by_row(np.array([result.curves for result in results]))
        self._finals = self._curves[..., -1]
        self._means = by_row(np.array([result.means for result in results]))
        failures = [[result.failure] * len(self.metrics) for result in results]
        self._failures = by_row(np.array(failures, object))
        self._completed = ~self._failures.astype(bool)

    @property
    def curves(self) -> "pd.DataFrame":
        """The mean curve of each agent and combination of settings, with its interval."""
        means, lows, highs = self._bands.reshape(3, -1)
        times = np.tile(self._times, len(self._means))
        columns = {self._unit: times, "mean": means, "low": lows, "high": highs}
        return _frame({**self._label_columns(len(self._times)), **columns})

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each run, with the `failure` of any that diverged."""
        columns = {
            "seed": self.seeds * len(self._means),
            "mean": self._means.ravel(),
            "final": self._finals.ravel(),
            "failure": self._failures.ravel().tolist(),
        }
        return _frame({**self._label_columns(len(self.seeds)), **columns})

    def difference(
        self,
        first: str,
        second: str,
        *,
        final: bool = False,
        problem: str | None = None,
        metric: str | None = None,
    ) -> Interval:
        """How much one agent's metric exceeds another's, paired by seed.

        Seeds on which either agent diverged are left out, with a warning.

        Parameters
        ----------
        first, second : str
            Two of `labels`. The second is subtracted from the first.
        final : bool
            Whether to compare the last points of the curves, instead of the means.
        problem, metric : str, optional
            One of `problems` and one of `metrics`, where there are several.

        Returns
        -------
        Interval
            The mean difference, with `low` and `high` for its 95% interval.
        """
        panel = _position("problem", problem, self.problems) * len(self.metrics)
        panel += _position("metric", metric, self.metrics)
        one = self._rows(panel)[_position("agent", first, self.labels)]
        other = self._rows(panel)[_position("agent", second, self.labels)]
        scores = self._finals if checks.flag("final", final) else self._means
        paired = self._completed[one] & self._completed[other]
        if not paired.all():
            logger.warning(
                "The difference between %r and %r leaves out %s of %s, on which one or both "
                "diverged. That can favor the agent that diverges. See the column failure of runs.",
                first,
                second,
                f"{np.count_nonzero(~paired):,}",
                plural(len(self.seeds), "seed"),
            )
        with np.errstate(invalid="ignore"):
            value, low, high = statistics.mean((scores[one] - scores[other])[paired])
            return Interval(float(value), float(low), float(high))

    def plot(
        self,
        path: PathLike | None = None,
        *,
        against: str | None = None,
        levels: Mapping[str, float] | None = None,
        limits: tuple[float, float] | None = None,
        log: bool = False,
    ) -> "Figure":
        """Draw the learning curves, or a parameter study, in a panel for each problem and metric.

        Parameters
        ----------
        path : str or Path, optional
            A file to write the figure to.
        against : str, optional
            One of the settings that were varied. Each agent's mean is then drawn against its
            values, and an agent that lacks the setting is a level line.
        levels : dict, optional
            Heights at which to draw a dashed line, by name, such as the optimal return.
        limits : pair of float, optional
            The ends of the vertical axis.
        log : bool
            Whether the vertical axis is logarithmic.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import checked_limits, saved
        from sterling.plots.comparisons import Panel, Upward, comparison_figure

        heights = {
            str(name): checks.number(f"The level {name!r}", height)
            for name, height in checks.named("levels", levels, "numbers").items()
        }
        upward = Upward(heights, checked_limits(limits), checks.flag("log", log))
        if log and upward.limits is not None and upward.limits[0] <= 0:
            raise SterlingError(f"With log=True, limits must be positive, not {limits}.")
        is_single = len(self._layout.captions) == 1
        means = self._over_seeds(statistics.mean, self._means)
        panels = []
        for index, captions in enumerate(self._layout.captions):
            rows = self._rows(index)
            measure = _capitalized(captions.metric)
            heading = "" if len(self.problems) == 1 else captions.problem
            if against is None:
                panels.append(Panel(heading, measure, self._learning(rows), captions.regret_bound))
                continue
            if is_single:
                measure += f", mean over {self._length()}"
            panels.append(Panel(heading, measure, self._parameter_study(against, means[:, rows])))
        by_metric = [panels[first :: len(self.metrics)] for first in range(len(self.metrics))]
        title = f"mean of {plural(len(self.seeds), 'seed')}, with 95% intervals"
        if against is not None and not is_single:
            title = f"mean over {self._length()} and {title.removeprefix('mean of ')}"
        title = f"{self.problem}: {title}" if len(self.problems) == 1 else _capitalized(title)
        across = self._unit.title() if against is None else against
        figure = comparison_figure(by_metric, title, across, upward, is_study=against is not None)
        return saved(figure, path)

    def _learning(self, rows: range) -> "dict[str, Line]":
        lines = {}
        for label, row in zip(self.labels, rows, strict=True):
            means, lows, highs = self._bands[:, row]
            lines[label] = self._times.tolist(), means, lows, highs
        return lines

    def _parameter_study(self, setting: str, bands: Floats) -> "dict[str, Line]":
        """A line for each group of variants that differ only in `setting`."""
        varied = [one.settings[setting] for one in self._variants if setting in one.settings]
        if not varied:
            raise SterlingError(f"against={setting!r} is not one of the settings that were varied.")
        groups: dict[str, list[int]] = {}
        for row, variant in enumerate(self._variants):
            groups.setdefault(variant.label(without=setting), []).append(row)
        means, lows, highs = bands
        lines: dict[str, Line] = {}
        for label, rows in groups.items():
            if setting in self._variants[rows[0]].settings:
                values = [self._variants[row].settings[setting] for row in rows]
            else:
                values = list({str(value): value for value in varied}.values())
                rows = [rows[0]] * len(values)
            lines[label] = values, means[rows], lows[rows], highs[rows]
        return lines

    def _rows(self, panel: int) -> range:
        return range(panel * len(self._variants), (panel + 1) * len(self._variants))

    def _label_columns(self, repeats: int = 1) -> dict[str, Array]:
        """The problem, the metric, the agent and each varied setting, `repeats` times for a row."""
        rows = list(itertools.product(self.problems, self.metrics, self._variants))
        columns: dict[str, Sequence[object]] = {}
        if self._layout.problems:
            columns["problem"] = [problem for problem, _, _ in rows]
        if self._layout.metrics:
            columns["metric"] = [metric for _, metric, _ in rows]
        columns["agent"] = [variant.name for _, _, variant in rows]
        for key in dict.fromkeys(key for one in self._variants for key in one.settings):
            columns[key] = [variant.settings.get(key) for _, _, variant in rows]
        return {
            key: np.repeat(np.fromiter(cells, object), repeats) for key, cells in columns.items()
        }

    def _over_seeds(self, statistic: Callable[[Floats], statistics.Band], scores: Floats) -> Floats:
        """The value, low and high of each row, over the seeds on which it did not diverge."""
        bands = [statistic(own[kept]) for own, kept in zip(scores, self._completed, strict=True)]
        return np.swapaxes(np.array(bands), 0, 1)

    @cached_property
    def _bands(self) -> Floats:
        """The value, low and high of each row's mean curve, shaped (3, rows, points)."""
        cuts = range(_POINTS_AT_ONCE, len(self._times), _POINTS_AT_ONCE)
        pieces = np.split(self._curves, cuts, axis=-1)
        return np.concatenate([self._over_seeds(statistics.mean, one) for one in pieces], axis=-1)

    def _columns(self) -> dict[str, Array]:
        columns = self._label_columns()
        for names, statistic, scores in [
            (("mean", "low", "high"), statistics.mean, self._means),
            (("iqm", "iqm_low", "iqm_high"), statistics.interquartile_mean, self._means),
            (("final", "final_low", "final_high"), statistics.mean, self._finals),
        ]:
            columns.update(zip(names, self._over_seeds(statistic, scores), strict=True))
        columns["diverged"] = (~self._completed).sum(axis=1)
        return columns

    def _length(self) -> str:
        return plural(int(self._times[-1]), self._unit.removesuffix("s"))

    def _summary(self) -> Summary:
        first, *others = self._layout.captions
        meaning = "mean is over all training, with its 95% interval"
        facts = {
            "metric": f"{', '.join(self.metrics) if others else first.metric}; {meaning}",
            "each point": None if others else first.basis,
            "runs": f"{plural(len(self.seeds), 'seed')} of {self._length()}",
            "discount": self.discount,
        }
        hidden = {"iqm_low", "iqm_high", "final_low", "final_high"}
        if self._diverged:
            facts["diverged"] = f"{plural(self._diverged, 'run')}, which the figures leave out"
        else:
            hidden.add("diverged")
        if np.isnan(self._means[self._completed]).any():
            facts["missing"] = "no episode ended in some runs; see max_episode_steps"
        hidden |= {"problem"} if self._layout.problems else set()
        hidden |= {"metric"} if self._layout.metrics else set()
        shown = {name: column for name, column in self._columns().items() if name not in hidden}

        tables = []
        for index, captions in enumerate(self._layout.captions):
            columns = {name: column[self._rows(index)] for name, column in shown.items()}
            tables.append(TableSection(columns, self._heading(captions) if others else None))
        return Summary(f"Comparison on {self.problem}", facts, tables)

    def _heading(self, captions: Captions) -> str:
        """The line above one panel's table."""
        heading = f"{captions.problem}: {captions.metric}"
        if captions.basis:
            heading += f" ({captions.basis})"
        if self.discount is None and captions.discount is not None:
            heading += f"; trained at discount {captions.discount}"
        return heading


def _position(kind: str, name: str | None, names: list[str]) -> int:
    """Where a name is among those of its kind. It may be left out if there is only one."""
    if name is None and len(names) == 1:
        return 0
    if name is None:
        raise SterlingError(f"Say which {kind} is meant, with {kind}=: one of {listing(names)}.")
    if name not in names:
        raise unknown(kind, name, names)
    return names.index(name)


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def distinct(labels: list[str]) -> list[str]:
    """Different settings can print alike, as large arrays do. The later ones get numbers."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return numbered


def _frame(columns: Mapping[str, object]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns).infer_objects()
