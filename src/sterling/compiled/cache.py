"""The disk cache of compiled code.

Numba's own cache goes stale when a callee's file changes, and its shared index races between
processes. This one keeps a file per signature, named by a hash of all the package's source.
"""

import functools
import hashlib
import itertools
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numba
import numpy as np
import platformdirs
from numba import types

from sterling.compiled.parts import involves_users_code
from sterling.errors import SterlingError
from sterling.files import atomic

log = logging.getLogger("sterling.compiled")

MOST_BYTES = 500_000_000
"""Ours. A kernel takes 10 to 500 kB, so this holds thousands."""
_WRITES_BETWEEN_TRIMS = 50
_writes = itertools.count()

_DIGEST_BYTES = 32
_FOLDER_DIGITS, _KEY_DIGITS = 16, 24
_ENTRIES = f"{'[0-9a-f]' * _FOLDER_DIGITS}/*.*-{'[0-9a-f]' * _KEY_DIGITS}"


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


# Taken on import, so that it describes the code that is running even if the files change later.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
SOURCE_DIGEST = _digest(b"".join(map(Path.read_bytes, _SOURCES))).hex()[:16]


@functools.cache
def _folder() -> Path:
    root = os.environ.get("STERLING_CACHE_DIR") or platformdirs.user_cache_dir("sterling")
    versions = (
        SOURCE_DIGEST,
        sys.version,
        numba.__version__,
        np.__version__,
        numba.config.BOUNDSCHECK,
    )
    return Path(root, _digest(repr(versions).encode()).hex()[:_FOLDER_DIGITS])


class DiskCache:
    """One function's entries. Each is a checksum, and then the code.

    Where the folder cannot be written or an entry is damaged, the code is compiled again.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, key: object) -> Path:
        return _folder() / f"{self._name}-{_digest(repr(key).encode()).hex()[:_KEY_DIGITS]}"

    def read(self, key: object) -> bytes | None:
        path = self._path(key)
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)  # The entries that were used longest ago are the first to go.
        checksum, payload = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        return payload if checksum == _digest(payload) else None

    def write(self, key: object, payload: bytes) -> None:
        with suppress(OSError, SterlingError):
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic(self._path(key)) as file:
                file.write(_digest(payload) + payload)
            if next(_writes) % _WRITES_BETWEEN_TRIMS == 0:
                trim(_folder().parent, MOST_BYTES)

    def report_compiling(self) -> None:
        log.info("Compiling %s", self._name)

    def load(self, signature: Sequence[types.Type], machine: object) -> bytes | None:
        """A signature does not tell one user's class from another, so it is no key for those."""
        is_key = not any(map(involves_users_code, signature))
        payload = self.read((signature, machine)) if is_key else None
        if payload is None:
            self.report_compiling()
        return payload

    def save(
        self, signature: Sequence[types.Type], machine: object, dump: Callable[[], bytes]
    ) -> None:
        if not any(map(involves_users_code, signature)):
            self.write((signature, machine), dump())


def trim(root: Path, most_bytes: int) -> None:
    """Keep the entries of all versions that were used last, up to a size. Other files stay."""
    entries = []
    for path in root.glob(_ENTRIES):
        with suppress(FileNotFoundError):  # Another process may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > most_bytes:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()  # It refuses unless that was the last entry of its version.
