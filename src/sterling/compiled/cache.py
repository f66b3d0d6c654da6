"""The disk cache of compiled code.

Numba's own cache goes stale when a callee's file changes, and its shared index races between
processes. This one keeps a file per signature, named by a hash of all the package's source.
"""

import functools
import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import compiler, config, serialize, types
from numba.core.caching import NullCache
from numba.core.runtime import rtsys

from sterling.compiled.parts import is_ours
from sterling.errors import SterlingError
from sterling.files import atomic

log = logging.getLogger("sterling.compiled")


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


# Taken on import, so that it describes the code that is running even if the files change later.
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
SOURCE_DIGEST = _digest(b"".join(map(Path.read_bytes, _SOURCES))).hex()[:16]


@functools.cache
def _folder() -> Path:
    root = os.environ.get("STERLING_CACHE_DIR") or platformdirs.user_cache_dir("sterling")
    versions = SOURCE_DIGEST, sys.version, numba.__version__, np.__version__, config.BOUNDSCHECK
    return Path(root, _digest(repr(versions).encode()).hex()[:16])


def _only_ours(kind: Any) -> bool:
    """The hash does not cover users' classes, so code that uses one is never cached."""
    if isinstance(kind, types.BaseNamedTuple) and not is_ours(kind.instance_class):
        return False
    return not isinstance(kind, types.BaseTuple | tuple) or all(map(_only_ours, kind))


class DiskCache(NullCache):
    """Where the folder cannot be written or an entry is damaged, the code is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = _digest(repr((signature, codegen.magic_tuple())).encode()).hex()[:24]
        return _folder() / f"{self._name}-{key}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if _only_ours(signature):
            with suppress(OSError):
                entry = self._path(signature, context.codegen()).read_bytes()
                if entry[:32] == _digest(entry[32:]):
                    # Loading needs only the runtime, not the compiler's slow-to-import tables.
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(entry[32:]))
        log.info("Compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not _only_ours(signature) or result.library.has_dynamic_globals:
            return
        payload = serialize.dumps(result._reduce())
        with suppress(OSError, SterlingError):
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic(self._path(signature, result.codegen)) as file:
                file.write(_digest(payload) + payload)
