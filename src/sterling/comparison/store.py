"""The folder of a comparison: its manifest, and a file for each run that has ended."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from sterling.comparison import format_1, manifest
from sterling.comparison.arguments import Arguments
from sterling.comparison.experiment import Experiment, Trial, curve_times
from sterling.comparison.metrics import EPISODE_METRICS, mean_of_curve
from sterling.comparison.result import Captions, Comparison, Layout, TrialResult, Variant
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_draft, make_folder
from sterling.formats import archive
from sterling.text import listing
from sterling.training.run import Run

log = logging.getLogger("sterling")

FORMAT = 2
_MANIFEST = "experiment.json"
_RUN_KIND = "run"
_RUN_FILE = re.compile(r"agent-(\d+)-seed-(\d+)\.npz")


def holds_comparison(folder: PathLike | None) -> bool:
    return isinstance(folder, str | os.PathLike) and os.path.isfile(Path(folder, _MANIFEST))


class ComparisonStore:
    """The files of the runs in a folder that has a manifest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with _reading_manifest(folder):
            self.header: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
            self.version = self.header["version"]
            if self.version > FORMAT:
                raise SterlingError(
                    f"{folder / _MANIFEST} has format version {self.version}, and this Sterling "
                    f"reads up to {FORMAT}. Upgrade Sterling."
                )
            if self.version == 1:
                entries = {k: v for k, v in self.header.items() if k not in ("sterling", "version")}
                self.key = format_1.digest(entries)
                episodic = format_1.has_episode_metric(entries)
            else:
                self.key = self.header["key"]
                episodic = self.header["metric"] in EPISODE_METRICS
            length, self.unit = self.header["length"].split()
            self.length = int(length)
        self._averages_curve = episodic and self.unit == "steps"

    def trials(self) -> set[Trial]:
        """Those that have a file."""
        matches = map(_RUN_FILE.fullmatch, os.listdir(self.folder))
        return {Trial(variant=int(match[1]), seed=int(match[2])) for match in matches if match}

    def load(self, trials: Iterable[Trial]) -> dict[Trial, TrialResult]:
        """A run whose file is missing, is damaged or is another experiment's is left out."""
        results = {}
        for trial in self.trials().intersection(trials):
            path = self._path(trial)
            with suppress(SterlingError):
                arrays = archive.read_arrays(path)
                header = archive.unpack(path, _RUN_KIND, arrays)
                if header["experiment"] == self.key and header["job"] == list(trial):
                    curves = np.atleast_2d(arrays["curve"])
                    means = np.atleast_1d(arrays["mean"])
                    # Format 1 stored the mean over episodes, even for a comparison by steps.
                    if self._averages_curve:
                        means = mean_of_curve(curves[:1])
                    results[trial] = TrialResult(curves, means, header["failure"])
        return results

    def save(self, trial: Trial, result: TrialResult) -> None:
        header = {"experiment": self.key, "job": trial, "failure": result.failure}
        arrays = {"curve": result.curves, "mean": result.means}
        archive.write_archive(self._path(trial), _RUN_KIND, header, arrays)

    def _path(self, trial: Trial) -> Path:
        return self.folder / f"agent-{trial.variant}-seed-{trial.seed}.npz"


def open_store(
    out: PathLike, experiment: Experiment, arguments: Arguments, samples: list[Run], layout: Layout
) -> ComparisonStore:
    """Begin a folder for the experiment, or check that the folder holds this very one.

    `samples` has a run of each variant.
    """
    sources = [problem.make_source() for problem in experiment.problems]
    for source in sources:  # They are only looked at.
        source.close()
    given = manifest.describe(experiment, arguments, sources)
    captions = layout.captions
    folder = make_folder(out)
    if not holds_comparison(folder):
        if not all(map(is_draft, folder.iterdir())):
            raise SterlingError(f"{out} holds other files. Give a new or empty folder.")
        _write_manifest(folder, given, captions, key=_key_of(given))

    store = ComparisonStore(folder)
    if store.version == 1:
        try:
            entries = format_1.describe(experiment, arguments, sources[0])
        except format_1.Unverifiable:
            raise SterlingError(
                f"{out} has the older format 1, which cannot tell whether your code or objects "
                "have changed. Read its runs with sterling.load, and give a new folder for more."
            ) from None
        _refuse(out, [name for name, value in entries.items() if store.header.get(name) != value])
        _refuse_networks(out, samples)
        _refuse_changed_results(store, experiment)
        _write_manifest(folder, given, captions, store.key)
    else:
        with _reading_manifest(folder):
            saved: Any = store.header
            _refuse(out, manifest.differences(saved, given))
    return store


def read_comparison(folder: PathLike) -> Comparison:
    """The comparison in a folder, over the seeds on which every agent has finished."""
    if not holds_comparison(folder):
        raise SterlingError(
            f"{folder} is a folder without {_MANIFEST}. Give the file of a learner, or the folder "
            "that compare was given as out=."
        )
    store = ComparisonStore(Path(folder))
    results = store.load(store.trials())
    with _reading_manifest(store.folder):
        times = curve_times(store.length, store.header["points"])
        if store.version == 1:  # It holds no names.
            indices = sorted({trial.variant for trial in results})
            variants = {index: Variant(f"agent {index}", {}) for index in indices}
            layout = Layout([format_1.captions(store.header, store.folder.name)])
        else:
            agents = enumerate(store.header["agents"])
            variants = {index: Variant(one["name"], one["varied"]) for index, one in agents}
            layout = _layout_in(store.header)
            indices = list(range(len(variants) * len(manifest.values_in(store.header["problem"]))))

    begun = sorted({trial.seed for trial in results})
    seeds = [seed for seed in begun if all(Trial(index, seed) in results for index in indices)]
    if not seeds:
        raise SterlingError(
            f"{folder} has no seed on which every agent has finished. Call compare again with the "
            "same arguments, which goes on from the runs that are there."
        )
    if unfinished := sorted(set(begun) - set(seeds)):
        log.warning(
            "%s lacks runs of the seeds %s, which are left out.", folder, listing(unfinished)
        )
    ordered = [results[Trial(index, seed)] for index in indices for seed in seeds]
    return Comparison(list(variants.values()), seeds, store.unit, times, ordered, layout)


def _layout_in(header: dict[str, Any]) -> Layout:
    saved = header["captions"]
    captions = [Captions(**one) for one in (saved if isinstance(saved, list) else [saved])]
    problems, metrics = header["problem"], header["metric"]
    if len(captions) != len(manifest.values_in(problems)) * len(manifest.values_in(metrics)):
        raise ValueError("the captions do not match the problems and the metrics")
    return Layout(captions, manifest.names_in(problems), manifest.names_in(metrics))


def _key_of(entries: manifest.Manifest) -> str:
    """What each run's file holds, to tell it from a file of another experiment."""
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:32]


def _write_manifest(
    folder: Path, entries: manifest.Manifest, captions: list[Captions], key: str
) -> None:
    header = {"sterling": "experiment", "version": FORMAT, "key": key}
    listed = [one._asdict() for one in captions]
    text = json.dumps(
        {**header, "captions": listed if listed[1:] else listed[0], **entries}, indent=2
    )
    with atomic(folder / _MANIFEST) as file:
        file.write(f"{text}\n".encode())


def _refuse(out: PathLike, differing: list[str]) -> None:
    if differing:
        raise SterlingError(
            f"{out} holds another experiment, which differs in: {', '.join(differing)}. "
            "Give another folder, or the same arguments as before."
        )


def _refuse_networks(out: PathLike, samples: list[Run]) -> None:
    """The networks of format 1 did not normalize, though their digests are those of today's."""
    for run in samples:
        if run.normalization is not None:
            raise SterlingError(
                f"{out} has the older format 1, whose networks did not normalize as this "
                f"{type(run.agent).__name__}'s does, so new runs would not be like its own. Read "
                "its runs with sterling.load, and give a new folder for more."
            )


def _refuse_changed_results(store: ComparisonStore, experiment: Experiment) -> None:
    """Format 1 holds no defaults, so one run of each agent is made again to see that it agrees."""
    saved = store.load(store.trials())
    for trial in {trial.variant: trial for trial in sorted(saved, reverse=True)}.values():
        [again] = experiment.run([trial])
        if not np.allclose(again.curves, saved[trial].curves, equal_nan=True):
            label = experiment.agents[trial.variant].variant.label()
            raise SterlingError(
                f"{store.folder} has the older format 1, and {label} no longer makes the run of "
                f"seed {trial.seed} that it holds. Read its runs with sterling.load, and give a "
                "new folder for more."
            )


@contextmanager
def _reading_manifest(folder: Path) -> Iterator[None]:
    """Report an entry that is missing, or is of the wrong kind, as damage."""
    try:
        yield
    except SterlingError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise SterlingError(
            f"{folder / _MANIFEST} is damaged, or is not Sterling's ({error}). Give another folder."
        ) from error
