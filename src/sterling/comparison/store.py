"""A folder that keeps each finished run of one experiment, in a file of its own."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sterling.comparison.experiment import Experiment, Trial
from sterling.comparison.fingerprints import fingerprint
from sterling.comparison.result import TrialResult
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, is_draft, make_folder
from sterling.formats import archive
from sterling.simulators.source import Source

_MANIFEST, _KIND = "experiment.json", "run"


def description(plan: Experiment, source: Source, problem: Any, metric: Any) -> dict[str, Any]:
    """All that a run's outcome depends on, but for its seed."""
    if (model := getattr(source, "model", None)) is not None:
        problem = [model, source.time_limit]
    elif plan.registration is not None:
        problem = [problem, plan.registration, type(vars(source)["env"].unwrapped)]
    agents = [[variant.label(), variant.agent] for variant in plan.variants]
    reads: dict[str, str] = {}
    return {
        "agents": fingerprint(agents, reads),
        "problem": fingerprint(problem, reads),
        "metric": fingerprint(metric, reads),
        "length": f"{plan.marks[-1]} {plan.unit}",
        "points": len(plan.marks),
        "discount": fingerprint(plan.discount),
        "max_episode_steps": fingerprint(plan.max_episode_steps),
    } | {f"the value of {name}": digest for name, digest in reads.items()}


def has_begun(folder: PathLike | None) -> bool:
    """Whether the folder holds an experiment already."""
    return isinstance(folder, str | os.PathLike) and os.path.isfile(Path(folder, _MANIFEST))


class Store:
    def __init__(self, folder: PathLike, experiment: dict[str, Any]) -> None:
        self._folder, self._key = make_folder(folder), fingerprint(experiment)
        manifest = self._folder / _MANIFEST
        if not manifest.exists():
            if not all(map(is_draft, self._folder.iterdir())):
                raise SterlingError(f"{folder} holds other files. Give a new or empty folder.")
            with atomic(manifest) as file:
                header = {"sterling": "experiment", "version": archive.VERSION, **experiment}
                file.write(json.dumps(header, indent=2).encode())
        if differing := _differences(manifest, experiment):
            raise SterlingError(
                f"{folder} holds another experiment, which differs in: {', '.join(differing)}. "
                "Give another folder, or the same arguments as before."
            )

    def _path(self, job: Trial) -> Path:
        return self._folder / f"agent-{job.variant}-seed-{job.seed}.npz"

    def load(self, jobs: list[Trial]) -> dict[Trial, TrialResult]:
        """A run whose file is damaged, or is another's, counts as not made."""
        found, names = {}, set(os.listdir(self._folder))
        for job in jobs:
            if (path := self._path(job)).name in names:
                with suppress(SterlingError):
                    header = archive.unpack(path, _KIND, arrays := archive.read_arrays(path))
                    if (header["experiment"], *header["job"]) == (self._key, *job):
                        mean = float(arrays["mean"])
                        found[job] = TrialResult(arrays["curve"], mean, header["failure"])
        return found

    def save(self, job: Trial, outcome: TrialResult) -> None:
        header = {"experiment": self._key, "job": job, "failure": outcome.failure}
        arrays = {"curve": outcome.curve, "mean": np.array(outcome.mean)}
        archive.write_archive(self._path(job), _KIND, header, arrays)


def _differences(manifest: Path, experiment: dict[str, Any]) -> list[str]:
    try:
        held = json.loads(manifest.read_bytes())
        archive.check_version(manifest, held["version"])
        return [name for name, value in experiment.items() if held.get(name) != value]
    except SterlingError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SterlingError(
            f"{manifest} is damaged, or is not Sterling's ({error}). Give another folder."
        ) from error
