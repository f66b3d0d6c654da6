"""Opening files, and writing them whole or not at all."""

import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, TypeAlias

from sterling.errors import SterlingError

PathLike: TypeAlias = str | os.PathLike[str]

PICTURES = ".png", ".pdf", ".svg", ".jpg"

_DRAFTS = ".sterling-*.tmp"
_ABANDONED_SECONDS = 3_600
"""Ours: a draft that is this old was left by a process that was killed."""

_outputs: ContextVar[tuple[Path, ...]] = ContextVar("outputs", default=())
"""The files that the running command is going to write."""


@contextmanager
def atomic(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    target = _resolved(path)
    draft = target.parent / f".sterling-{secrets.token_hex(8)}.tmp"
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise SterlingError(f"{path}: cannot write the file: {error.strerror}.") from error
    except UnicodeError as error:
        raise SterlingError(f"{path}: a label is not valid text ({error}).") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def check_writable(path: PathLike) -> None:
    """Refuse a path before the work whose result it would lose, and clear away old drafts."""
    target = _resolved(path)
    if not target.parent.is_dir():
        raise SterlingError(f"{path}: the folder {target.parent} does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise SterlingError(f"{path} is not a file. Give the name of a file to write.")
    if not os.access(target.parent, os.W_OK):
        raise SterlingError(f"{path}: the folder {target.parent} is read-only.")
    for draft in target.parent.glob(_DRAFTS):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _resolved(path: PathLike) -> Path:
    """The full path. `os.stat` finds what is wrong with a name, such as being too long."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.stat(os.fspath(path))
        return Path(path).resolve()
    except (OSError, TypeError, ValueError) as error:
        raise SterlingError(f"{path!r:.80} is not the path of a file: {error!s:.60}.") from error


def is_draft(path: Path) -> bool:
    """Whether `atomic` is writing this file, or was killed while it did."""
    return path.match(_DRAFTS)


def make_folder(path: PathLike) -> Path:
    """A folder to write in, which is made if need be."""
    try:
        folder = Path(path)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SterlingError(f"{path}: cannot make the folder: {error.strerror}.") from error
    except (TypeError, ValueError) as error:
        raise SterlingError(f"{path!r} is not the path of a folder.") from error
    if not os.access(folder, os.W_OK):
        raise SterlingError(f"The folder {path} is read-only.")
    return folder


def files_among(*arguments: object) -> tuple[str, ...]:
    """The full paths of those arguments that name files."""
    named = [one for one in arguments if isinstance(one, str | os.PathLike)]
    return tuple(os.path.abspath(one) for one in named if os.path.isfile(one))


def check_not_an_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse to put a result in the place of a file that it was computed from."""
    identity = _identity(path)
    if identity is not None and identity in map(_identity, inputs):
        raise SterlingError(
            f"{path} is an input of this result, and saving would overwrite it. Write to another "
            "file."
        )


def _identity(path: PathLike) -> tuple[int, int] | None:
    """What tells a file from others under any of its names. None if there is no such file."""
    try:
        status = os.stat(os.fspath(path))
    except (OSError, TypeError, ValueError):
        return None
    return status.st_dev, status.st_ino


def is_same_file(one: PathLike, other: PathLike) -> bool:
    """Whether two names are those of one file, which need not exist yet."""
    if _resolved(one) == _resolved(other):
        return True
    identity = _identity(one)
    return identity is not None and identity == _identity(other)


def declare_outputs(*paths: Path) -> None:
    """From now on, reading one of these files is an error, wherever its name is given."""
    _outputs.set(paths)


def opened(path: PathLike) -> BinaryIO:
    """A file to read. Every input passes through here."""
    if any(is_same_file(path, output) for output in _outputs.get()):
        raise SterlingError(
            f"{path} is used twice in this command, which would overwrite its own input. Write to "
            "another file."
        )
    try:
        return open(os.fspath(path), "rb")
    except OSError as error:
        raise SterlingError(f"{path}: cannot read the file: {error.strerror}.") from error
    except (TypeError, ValueError) as error:
        raise SterlingError(f"{path!r} is not the path of a file.") from error


def suffix(path: PathLike) -> str:
    """The file's ending in lower case, such as ".csv" for "a.CSV.gz"."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def is_gzipped(path: PathLike) -> bool:
    return str(path).lower().endswith(".gz")
