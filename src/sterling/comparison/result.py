"""What `compare` returns."""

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
from sterling.solvers.interval import Interval
from sterling.text import plural, summary, tabulated

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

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

    curve: Floats
    mean: float
    failure: str | None = None


class Captions(NamedTuple):
    """What the summary and the plots say about the experiment."""

    problem: str
    metric: str
    discount: float | None = None
    regret_bound: float | None = None
    """Lai and Robbins's constant, where the metric is the regret on a bandit."""


class Comparison(Tabular):
    """The learning curves of several agents over many seeds, as `compare` returns them.

    `to_frame()` has a row for each agent and combination of settings. Its `mean` is the metric over
    all of training, `iqm` is the interquartile mean of that over the seeds, and `final` is the
    curve's last point. Each has a 95% bootstrap interval. Runs that diverged are counted, listed in
    `runs`, and left out of every statistic.

    Attributes
    ----------
    labels : list of str
        The name of each row, with the settings that were varied.
    seeds : list of int
        The seeds on which every agent was trained.
    metric : str
        What was measured, in words.
    problem : str
        The problem's name.
    discount : float or None
        The discount, where it matters to an agent.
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
        captions: Captions,
    ) -> None:
        """`results` holds every seed of the first variant, then of the second, and so on."""
        self.labels = _distinct([variant.label() for variant in variants])
        self.seeds = seeds
        self.metric = captions.metric
        self.problem = captions.problem
        self.discount = captions.discount
        self._regret_bound = captions.regret_bound
        self._variants = variants
        self._unit = unit
        self._times = times
        self._failures = [result.failure for result in results]
        shape = len(variants), len(seeds)
        self._curves = np.array([result.curve for result in results]).reshape(*shape, -1)
        self._finals = self._curves[..., -1]
        self._means = np.array([result.mean for result in results]).reshape(shape)
        self._completed = np.array([failure is None for failure in self._failures]).reshape(shape)

    @property
    def curves(self) -> "pd.DataFrame":
        """The mean curve of each agent and combination of settings, with its interval."""
        means, lows, highs = self._bands.reshape(3, -1)
        times = np.tile(self._times, len(self._variants))
        columns = {self._unit: times, "mean": means, "low": lows, "high": highs}
        return _frame({**self._label_columns(len(self._times)), **columns})

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each run, with the `failure` of any that diverged."""
        columns = {
            "seed": self.seeds * len(self._variants),
            "mean": self._means.ravel(),
            "final": self._finals.ravel(),
            "failure": self._failures,
        }
        return _frame({**self._label_columns(len(self.seeds)), **columns})

    def difference(self, first: str, second: str, *, final: bool = False) -> Interval:
        """How much one agent's metric exceeds another's, paired by seed.

        Parameters
        ----------
        first, second : str
            Two of `labels`. The second is subtracted from the first.
        final : bool
            Whether to compare the last points of the curves, instead of the means.

        Returns
        -------
        Interval
            The mean difference, with `low` and `high` for its 95% interval.
        """
        one = self._row_of(first)
        other = self._row_of(second)
        scores = self._finals if checks.flag("final", final) else self._means
        paired = self._completed[one] & self._completed[other]
        with np.errstate(invalid="ignore"):
            value, low, high = statistics.mean((scores[one] - scores[other])[paired])
            return Interval(float(value), float(low), float(high))

    def plot(self, path: PathLike | None = None, *, against: str | None = None) -> "Figure":
        """Draw the learning curves, or a parameter study.

        Parameters
        ----------
        path : str or Path, optional
            A file to write the figure to.
        against : str, optional
            One of the settings that were varied. Each agent's mean is then drawn against its
            values, and an agent that lacks the setting is a level line.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots import bands, saved

        title = f"{self.problem}: mean of {plural(len(self.seeds), 'seed')}, with 95% intervals"
        measure = self.metric[0].upper() + self.metric[1:]
        if against is not None:
            measure += f", mean over {self._length()}"
            return saved(bands(self._parameter_study(against), title, against, measure), path)
        lines = {}
        for row, label in enumerate(self.labels):
            means, lows, highs = self._bands[:, row]
            lines[label] = self._times, means, lows, highs
        return saved(bands(lines, title, self._unit.title(), measure, self._regret_bound), path)

    def _parameter_study(
        self, setting: str
    ) -> dict[str, tuple[list[object], Floats, Floats, Floats]]:
        """A line for each group of variants that differ only in `setting`."""
        varied = [one.settings[setting] for one in self._variants if setting in one.settings]
        if not varied:
            raise SterlingError(f"against={setting!r} is not one of the settings that were varied.")
        groups: dict[str, list[int]] = {}
        for row, variant in enumerate(self._variants):
            groups.setdefault(variant.label(without=setting), []).append(row)
        means, lows, highs = self._over_seeds(statistics.mean, self._means)
        lines = {}
        for label, rows in groups.items():
            if setting in self._variants[rows[0]].settings:
                values = [self._variants[row].settings[setting] for row in rows]
            else:
                values = list({str(value): value for value in varied}.values())
                rows = [rows[0]] * len(values)
            lines[label] = values, means[rows], lows[rows], highs[rows]
        return lines

    def _row_of(self, label: str) -> int:
        if label not in self.labels:
            raise unknown("agent", label, self.labels)
        return self.labels.index(label)

    def _label_columns(self, repeats: int = 1) -> dict[str, Array]:
        """The agent's name and each varied setting, with `repeats` rows for each variant."""
        columns: dict[str, Sequence[object]] = {"agent": [one.name for one in self._variants]}
        for key in dict.fromkeys(key for one in self._variants for key in one.settings):
            columns[key] = [one.settings.get(key) for one in self._variants]
        return {
            key: np.repeat(np.fromiter(cells, object), repeats) for key, cells in columns.items()
        }

    def _over_seeds(self, statistic: Callable[[Floats], statistics.Band], scores: Floats) -> Floats:
        """The value, low and high of each variant, over the seeds on which it did not diverge."""
        bands = [statistic(own[kept]) for own, kept in zip(scores, self._completed, strict=True)]
        return np.swapaxes(np.array(bands), 0, 1)

    @cached_property
    def _bands(self) -> Floats:
        """The value, low and high of each variant's mean curve, shaped (3, variants, points)."""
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

    def __repr__(self) -> str:
        facts = {
            "metric": f"{self.metric}; mean is over all training, with its 95% interval",
            "runs": f"{plural(len(self.seeds), 'seed')} of {self._length()}",
            "discount": self.discount,
        }
        hidden = {"iqm_low", "iqm_high", "final_low", "final_high"}
        if diverged := int((~self._completed).sum()):
            facts["diverged"] = f"{plural(diverged, 'run')}, which the figures leave out"
        else:
            hidden.add("diverged")
        if np.isnan(self._means[self._completed]).any():
            facts["missing"] = "no episode ended in some runs; see max_episode_steps"
        shown = {name: column for name, column in self._columns().items() if name not in hidden}
        return f"{summary(f'Comparison on {self.problem}', facts)}\n\n{tabulated(shown)}"


def _distinct(labels: list[str]) -> list[str]:
    """Different settings can print alike, as large arrays do. The later ones get numbers."""
    seen: Counter[str] = Counter()
    distinct = []
    for label in labels:
        seen[label] += 1
        distinct.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return distinct


def _frame(columns: Mapping[str, object]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns).infer_objects()
