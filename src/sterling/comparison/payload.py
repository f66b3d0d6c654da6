"""A job on its way to another process, which unpickles it once for all its tasks."""

import enum
import hashlib
import io
import pickle
import threading
import types
from collections.abc import Container, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

import sterling
from sterling.comparison.digests import Digester
from sterling.comparison.job import Job, Result, Task
from sterling.comparison.registrations import register, registered_envs
from sterling.comparison.user_code import is_users
from sterling.compiled import is_part, part
from sterling.compiled.cache import SOURCE_DIGEST
from sterling.errors import SterlingError
from sterling.progress import progress
from sterling.simulators.source import Source

_PICKLING_ERRORS = TypeError, ValueError, RuntimeError, pickle.PicklingError

_MOST_LOADED = 2
"""How many jobs a worker keeps. Two calls can then share a cluster."""


class Payload(NamedTuple):
    """A pickled job."""

    key: str
    content: bytes
    has_user_code: bool
    imported: list[object]
    """The user's modules, and their classes and functions, which a worker imports for itself."""
    copied: Container[int]
    """The ids of the objects of which a worker gets a copy."""

    @classmethod
    def of(cls, job: Job[Task, Result], sources: Sequence[Source]) -> "Payload":
        """With any `sources`, Gymnasium's registry goes along."""
        specs = list(filter(_can_pickle, registered_envs(sources))) if sources else []
        file = io.BytesIO()
        pickler = _RecordingPickler(file)
        try:
            pickler.dump((job, specs))
            imported = list(pickler.imported)
            pickler.dump((list(pickler.parts), imported))
        except _PICKLING_ERRORS as error:
            raise SterlingError(
                f"An argument cannot be sent to workers: {error}. Have your function make "
                "that object itself, or leave out executor=."
            ) from error
        content = file.getvalue()
        key = hashlib.sha256(content).hexdigest()
        return cls(key, content, pickler.has_user_code, imported, pickler.memo.copy())

    def obstacle(self, their_state: dict[str, str]) -> str | None:
        """Why a worker that reported this state would make other runs than this process does."""
        digester = Digester()
        for name, digest in _state_of(self.imported, digester).items():
            if their_state.get(name) != digest:
                return f"a fresh import gives another value of {name}"
        for name, value in digester.values.items():
            if id(value) in self.copied and _may_change(value):
                return f"a worker would have a second copy of {name}. Refer to it by that full name"
        return None


def _may_change(value: object) -> bool:
    if isinstance(value, Hashable):  # Of these, only the user's plain objects are likely to.
        is_constant = isinstance(value, type | tuple | enum.Enum)
        return not is_constant and is_users(type(value).__module__)
    return True


class _RecordingPickler(cloudpickle.Pickler):
    """Notes the user's code as it passes."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.has_user_code = False
        self.imported: list[object] = []
        self.parts: list[object] = []
        """A `@part` of a script arrives as a plain copy, so the worker decorates it again."""

    def reducer_override(self, value: object) -> object:
        reduced = super().reducer_override(value)
        if isinstance(value, types.ModuleType) and is_users(value.__name__):
            self.has_user_code = True
            self.imported.append(value)
        elif isinstance(value, type | types.FunctionType) and is_users(value.__module__):
            self.has_user_code = True
            if reduced is NotImplemented:  # Only its name is pickled.
                self.imported.append(value)
        if is_part(value):
            self.parts.append(value)
        return reduced


def _can_pickle(value: object) -> bool:
    with suppress(*_PICKLING_ERRORS):
        cloudpickle.dumps(value)
        return True
    return False


def version() -> str:
    return f"{sterling.__version__} (source {SOURCE_DIGEST})"


def other_version(who: str, theirs: str, ours: str) -> SterlingError:
    return SterlingError(
        f"{who} has Sterling {theirs}, and the work was started with {ours}. Install the "
        "same version everywhere, and restart the workers."
    )


def _state_of(imported: list[object], digester: Digester) -> dict[str, str]:
    """Digests of the user's imported code and of its globals, as this process has them."""
    code = digester.digest(imported)
    return {"your imported code": code, **digester.globals()}


# The rest runs in a worker.


class _Loaded(NamedTuple):
    job: Job[Any, Any]
    imported: list[object]


_loaded: dict[str, _Loaded] = {}
_loading = threading.Lock()


def run_batch(
    sender_version: str, key: str, content: bytes | str, tasks: list[Task]
) -> list[Any] | None:
    """Do some tasks. `content` may be a path, and None says that this worker cannot see it."""
    if sender_version != version():
        raise other_version("A worker", version(), sender_version)
    loaded = _load(key, content)
    if loaded is None:
        return None
    with progress("Working"):  # It never shows, and keeps the tasks from showing their own bars.
        return loaded.job.run(tasks)


def rehearse(key: str, path: str, task: object) -> dict[str, str]:
    """Set a task up without doing it, and return the state of the imported code here."""
    loaded = _load(key, path)
    if loaded is None:
        raise FileNotFoundError(path)
    loaded.job.build(task)
    return _state_of(loaded.imported, Digester())


def _load(key: str, content: bytes | str) -> _Loaded | None:
    with _loading:
        if key in _loaded:
            return _loaded[key]
        if isinstance(content, str):
            if not Path(content).exists():
                return None
            content = Path(content).read_bytes()
        unpickler = pickle.Unpickler(io.BytesIO(content))
        job, specs = unpickler.load()
        parts, imported = unpickler.load()
        for definition in parts:
            part(definition)
        register(specs)
        _loaded[key] = _Loaded(job, imported)
        for old in list(_loaded)[:-_MOST_LOADED]:
            del _loaded[old]
        return _loaded[key]
