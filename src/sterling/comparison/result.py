"""What `compare` returns."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers
from sterling.comparison import statistics
from sterling.errors import SterlingError, unknown
from sterling.evaluation.estimate import Interval
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.text import plural, summary, tabulated

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_POINTS_AT_ONCE = 2_048


class Variant(NamedTuple):
    """An agent with one combination of the settings that vary."""

    name: str
    settings: dict[str, Any]
    agent: Any

    def label(self, without: str = "") -> str:
        shown = (f"{key}={value}" for key, value in self.settings.items() if key != without)
        return ", ".join([self.name, *shown])


class TrialResult(NamedTuple):
    curve: Floats
    mean: float
    failure: str | None = None


class Comparison(Tabular):
    """A run's `mean` is its metric over all its training, and `final` is its curve's last point.

    Runs that diverged are counted, listed in `runs`, and left out of every statistic.
    """

    def __init__(
        self,
        variants: list[Variant],
        seeds: list[int],
        unit: str,
        marks: Integers,
        metric: str,
        outcomes: list[TrialResult],
        problem: str,
        discount: float | None,
        bound: float | None = None,
    ) -> None:
        self._bound = bound
        self._variants, self._outcomes, self._unit, self._marks = variants, outcomes, unit, marks
        self.seeds, self.metric, self.problem, self.discount = seeds, metric, problem, discount
        self.labels = _distinct([variant.label() for variant in variants])
        shape = len(variants), len(seeds)
        self._curves = np.array([outcome.curve for outcome in outcomes]).reshape(*shape, -1)
        self._means = np.array([outcome.mean for outcome in outcomes]).reshape(shape)
        self._whole = np.array([outcome.failure is None for outcome in outcomes]).reshape(shape)

    def _naming(self, repeats: int = 1) -> dict[str, Array]:
        keys = dict.fromkeys(key for variant in self._variants for key in variant.settings)
        cells: dict[str, list[Any]] = {"agent": [variant.name for variant in self._variants]}
        cells |= {key: [variant.settings.get(key) for variant in self._variants] for key in keys}
        return {
            key: np.repeat(np.fromiter(values, object), repeats) for key, values in cells.items()
        }

    def _over_seeds(self, statistic: Any, samples: Floats) -> Floats:
        """The value, low and high of each variant."""
        spreads = [statistic(rows[whole]) for rows, whole in zip(samples, self._whole, strict=True)]
        return np.swapaxes(np.array(spreads), 0, 1)

    @cached_property
    def _bands(self) -> Floats:
        """Each point is resampled thousands of times, so long curves are taken in pieces."""
        cuts = range(_POINTS_AT_ONCE, len(self._marks), _POINTS_AT_ONCE)
        pieces = np.split(self._curves, cuts, axis=-1)
        return np.concatenate([self._over_seeds(statistics.mean, one) for one in pieces], axis=-1)

    def _columns(self) -> dict[str, Array]:
        groups = {
            ("mean", "low", "high"): self._over_seeds(statistics.mean, self._means),
            ("iqm", "iqm_low", "iqm_high"): self._over_seeds(
                statistics.interquartile_mean, self._means
            ),
            ("final", "final_low", "final_high"): self._over_seeds(
                statistics.mean, self._curves[..., -1]
            ),
        }
        figures = {
            n: row for names, rows in groups.items() for n, row in zip(names, rows, strict=True)
        }
        return self._naming() | figures | {"diverged": (~self._whole).sum(axis=1)}

    @property
    def curves(self) -> "pd.DataFrame":
        """The mean curve of each variant, with its interval."""
        times = {self._unit: np.tile(self._marks, len(self._variants))}
        bands = dict(zip(("mean", "low", "high"), self._bands.reshape(3, -1), strict=True))
        return _frame(self._naming(len(self._marks)) | times | bands)

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each run, with the `failure` of any that diverged."""
        scores: dict[str, Any] = {
            "seed": self.seeds * len(self._variants),
            "mean": self._means.ravel(),
            "final": self._curves[..., -1].ravel(),
            "failure": [outcome.failure for outcome in self._outcomes],
        }
        return _frame(self._naming(len(self.seeds)) | scores)

    def difference(self, first: str, second: str, *, final: bool = False) -> Interval:
        """The first of two `labels` less the second, paired by seed, with a 95% interval."""
        for label in {first, second} - set(self.labels):
            raise unknown("agent", label, self.labels)
        one, other = self.labels.index(first), self.labels.index(second)
        scores, both = (
            self._curves[..., -1] if checks.flag("final", final) else self._means,
            self._whole[[one, other]].all(axis=0),
        )
        with np.errstate(invalid="ignore"):
            return Interval(*map(float, statistics.mean((scores[one] - scores[other])[both])))

    def plot(self, path: PathLike | None = None, *, against: str | None = None) -> "Figure":
        """The learning curves or, `against` one of the settings, each variant's mean.

        A variant that lacks that setting is a level line.
        """
        from sterling.plots import bands, saved

        title = f"{self.problem}: mean of {plural(len(self.seeds), 'seed')}, with 95% intervals"
        measure = self.metric[0].upper() + self.metric[1:]
        if against is None:
            lines = {
                label: (self._marks, *self._bands[:, i]) for i, label in enumerate(self.labels)
            }
            return saved(bands(lines, title, self._unit.title(), measure, self._bound), path)
        groups: dict[str, list[int]] = {}
        for index, variant in enumerate(self._variants):
            groups.setdefault(variant.label(against), []).append(index)
        varied = [one.settings[against] for one in self._variants if against in one.settings]
        if not varied:
            raise SterlingError(f"against={against!r} is not one of the settings that were varied.")
        spreads = self._over_seeds(statistics.mean, self._means)
        studies = {}
        for label, rows in groups.items():
            if against in self._variants[rows[0]].settings:
                places = [self._variants[row].settings[against] for row in rows]
            else:
                places = list({str(value): value for value in varied}.values())
                rows = rows[:1] * len(places)
            studies[label] = (places, *spreads[:, rows])
        measure += f", mean over {self._length()}"
        return saved(bands(studies, title, against, measure), path)

    def _length(self) -> str:
        return plural(int(self._marks[-1]), self._unit[:-1])

    def __repr__(self) -> str:
        columns, failed = self._columns(), int((~self._whole).sum())
        facts = {
            "metric": f"{self.metric}; mean is over all training, with its 95% interval",
            "runs": f"{plural(len(self.seeds), 'seed')} of {self._length()}",
            "discount": self.discount,
            "diverged": f"{plural(failed, 'run')}, which the figures leave out" if failed else None,
            "missing": "no episode ended in some runs; see max_episode_steps"
            if np.isnan(self._means[self._whole]).any()
            else None,
        }
        shown = [
            name
            for name in columns
            if not name.startswith(("iqm_", "final_", *["diverged"] * (not failed)))
        ]
        table = tabulated({name: columns[name] for name in shown})
        return f"{summary(f'Comparison on {self.problem}', facts)}\n\n{table}"


def _distinct(labels: list[str]) -> list[str]:
    """Different settings can print alike, as large arrays do. The later ones get numbers."""
    seen: Counter[str] = Counter()
    distinct = []
    for label in labels:
        seen[label] += 1
        distinct.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return distinct


def _frame(columns: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns).infer_objects()
