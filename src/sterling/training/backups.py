"""Keeping a saved learner that a shorter run is about to replace."""

import itertools
import json
import logging
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic
from sterling.formats import archive
from sterling.loop.interaction import STEPS

log = logging.getLogger("sterling")

_MOST_INFLATED = 2**26
"""Sterling compresses only small files, so no member of one is this much larger than the file."""


def keep_if_longer(path: PathLike, kind: str, steps: int) -> None:
    """Give the file at `path` a second name if it may hold more than `steps` steps of training.

    The file stays at `path` too, so that one of the two names holds it at every moment.
    """
    if not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):
        return
    old = Path(path).resolve()
    try:
        remark = _reason_to_keep(old, kind, steps)
        if remark is None:
            return
        kept = _add_name(old, remark)
    except OSError as error:
        raise SterlingError(
            f"{path} may hold a longer run, and no copy of it can be kept: {error.strerror}. Move "
            "it, or save under another name."
        ) from error
    log.warning(
        "%s is being replaced by a run of %s steps. The old file is kept as %s.",
        path,
        f"{steps:,}",
        kept,
    )


def _reason_to_keep(path: Path, kind: str, steps: int) -> str | None:
    """What the kept file's name will say, such as "100000-steps". None if it need not be kept."""
    with open(path, "rb") as file:
        largest = path.stat().st_size + _MOST_INFLATED
        try:
            members = zipfile.ZipFile(file)
            header = json.loads(_read_member(members, "header", largest).tobytes())
            saved_kind = header["sterling"]
            version = int(header["version"])
        except Exception:  # zipfile, zlib, NumPy and json each have errors of their own.
            return None
        if version > archive.VERSION:
            return f"format-{version}"
        if saved_kind != kind:
            return None
        try:
            saved_steps = int(_read_member(members, "clock", largest)[STEPS])
        except Exception:
            return "unknown-steps"
    return f"{saved_steps}-steps" if saved_steps > steps else None


def _read_member(members: zipfile.ZipFile, name: str, largest: int) -> Array:
    member = members.getinfo(f"{name}.npy")
    if member.file_size > largest:
        raise ValueError(f"{name} unpacks to far more than the file's size")
    with members.open(member) as content:
        return np.lib.format.read_array(content, allow_pickle=False)


def _add_name(path: Path, remark: str) -> Path:
    """Put the file under the first name that is free, unless one of the names has it already."""
    names = _names_beside(path, remark)
    while True:
        name = next(names)
        try:
            _link_or_copy(path, name)
        except FileExistsError:
            if not (name.exists() and name.samefile(path)):
                continue
        return name


def _names_beside(path: Path, remark: str) -> Iterator[Path]:
    yield path.with_name(f"{path.stem}.{remark}{path.suffix}")
    for number in itertools.count(2):
        yield path.with_name(f"{path.stem}.{remark}.{number}{path.suffix}")


def _link_or_copy(path: Path, name: Path) -> None:
    """Raises FileExistsError if the name is taken, even by another process at the same moment."""
    try:
        os.link(path, name)
    except FileExistsError:
        raise
    except OSError:  # The file system has no hard links.
        name.touch(exist_ok=False)
        try:
            shutil.copymode(path, name)
            with open(path, "rb") as original, atomic(name) as copy:
                shutil.copyfileobj(original, copy)
        except BaseException:
            name.unlink()
            raise
