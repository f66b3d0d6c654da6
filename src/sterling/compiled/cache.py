"""The disk cache of compiled code.

Numba's own cache goes stale when a callee's file changes, and its shared index races between
processes. This one keeps a file per signature, named by a hash of all the package's source.
"""

import functools
import hashlib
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

_DIGEST_BYTES = 32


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
    return Path(root, _digest(repr(versions).encode()).hex()[:16])


class DiskCache:
    """One function's entries. Each is a checksum, and then the code.

    Where the folder cannot be written or an entry is damaged, the code is compiled again. The hash
    does not cover users' classes, so code that uses one is never cached.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Sequence[types.Type], machine: object) -> Path:
        key = _digest(repr((signature, machine)).encode()).hex()[:24]
        return _folder() / f"{self._name}-{key}"

    def load(self, signature: Sequence[types.Type], machine: object) -> bytes | None:
        if not any(map(involves_users_code, signature)):
            with suppress(OSError):
                entry = self._path(signature, machine).read_bytes()
                checksum, payload = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
                if checksum == _digest(payload):
                    return payload
        log.info("Compiling %s", self._name)
        return None

    def save(
        self, signature: Sequence[types.Type], machine: object, dump: Callable[[], bytes]
    ) -> None:
        if any(map(involves_users_code, signature)):
            return
        payload = dump()
        with suppress(OSError, SterlingError):
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic(self._path(signature, machine)) as file:
                file.write(_digest(payload) + payload)
