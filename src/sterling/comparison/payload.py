"""A experiment on its way to another process, which unpacks it once for all its runs."""

import hashlib
import io
import pickle
import threading
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

import sterling
from sterling.comparison.experiment import Experiment, Trial
from sterling.comparison.result import TrialResult
from sterling.compiled import is_part, part
from sterling.compiled.cache import SOURCE_DIGEST
from sterling.errors import SterlingError

_MOST_KEPT = 2
_unpacked: dict[str, Experiment] = {}
_unpacking = threading.Lock()


def version() -> str:
    return f"{sterling.__version__} (source {SOURCE_DIGEST})"


def other_version(who: str, theirs: str, ours: str) -> SterlingError:
    return SterlingError(
        f"{who} has Sterling {theirs}, and the comparison was started with {ours}. Install the "
        "same version everywhere, and restart the workers."
    )


class Payload(NamedTuple):
    key: str
    content: bytes

    @classmethod
    def of(cls, experiment: Experiment) -> "Payload":
        packer = _Packer(file := io.BytesIO())
        try:
            packer.dump(experiment)
            packer.dump(list(packer.parts))
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise SterlingError(
                f"The agents, the problem or the metric cannot be sent to workers: {error}. Have "
                "your function make that object itself, or leave out executor=."
            ) from error
        return cls(hashlib.sha256(content := file.getvalue()).hexdigest(), content)


class _Packer(cloudpickle.Pickler):
    """Notes each `@part`. One from a script or a notebook arrives as a copy, which is none yet."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.parts: list[Any] = []

    def reducer_override(self, item: Any) -> Any:
        if is_part(item):
            self.parts.append(item)
        return super().reducer_override(item)


def run_batch(sent_by: str, key: str, content: bytes | str, job: Trial) -> list[TrialResult] | None:
    """What a worker runs. `content` may be a file's path, and None says that it is not there."""
    if sent_by != version():
        raise other_version("A worker", version(), sent_by)
    with _unpacking:
        if key not in _unpacked:
            if isinstance(content, str) and not Path(content).exists():
                return None
            packed = Path(content).read_bytes() if isinstance(content, str) else content
            unpacker = pickle.Unpickler(io.BytesIO(packed))
            _unpacked[key] = unpacker.load()
            for definition in unpacker.load():
                part(definition)
            if spec := _unpacked[key].registration:
                import gymnasium

                gymnasium.registry[spec.id] = spec
            for old in list(_unpacked)[:-_MOST_KEPT]:
                del _unpacked[old]
        experiment = _unpacked[key]
    return experiment.outcomes([job])
