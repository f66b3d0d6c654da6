"""Sterling's own files: a NumPy .npz with a JSON header, a version and a checksum. No pickle."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, opened

FORMATS = {"learner": 2, "model": 2, "policy": 1}
"""The newest format of each kind of file, in which it is written unless its header has another."""

VERSION = max(FORMATS.values())
"""The newest format of any kind. A file in a later one comes from a later Sterling."""

_LARGEST_COMPRESSED = 2**21
"""In bytes. Compressing more would make checkpoints slow."""
_MOST_INFLATION = 2**26
"""Only small files are compressed, so none of ours unpacks to this many bytes beyond its size."""


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, object], arrays: Mapping[str, Array]
) -> None:
    """Write a file whole, or not at all."""
    header = {"sterling": kind, "version": FORMATS.get(kind, 1), **header}
    text = json.dumps(header, default=np.ndarray.tolist)
    members = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    members["checksum"] = _checksum(members)
    is_small = sum(array.nbytes for array in members.values()) < _LARGEST_COMPRESSED
    with atomic(path) as file:
        if is_small:
            buffer = io.BytesIO()  # On a file, zipfile makes several system calls for each array.
            np.savez_compressed(buffer, allow_pickle=False, **members)
            file.write(buffer.getbuffer())
        else:
            np.savez(file, allow_pickle=False, **members)


def read_arrays(path: PathLike) -> dict[str, Array]:
    """Every array of an .npz file. If Sterling did not save it, they are named but left empty."""
    with opened(path) as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
                if "header" not in members:
                    return dict.fromkeys(members.files, np.zeros(0))
                unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
                if unpacked > os.fstat(file.fileno()).st_size + _MOST_INFLATION:
                    raise ValueError("it unpacks to far more than its size")
                return {name: np.asarray(members[name]) for name in members.files}
        except Exception as error:  # zipfile, zlib and NumPy each have errors of their own.
            raise _damaged(path, str(error)) from error


def peek(path: PathLike) -> tuple[str | None, list[str]]:
    """The kind of an archive and the names of its arrays, as far as they can be read."""
    kind = None
    names = []
    # Whatever is wrong with the file is reported when it is read in full.
    with opened(path) as file, suppress(Exception), np.lib.npyio.NpzFile(file) as members:
        names = members.files
        header_size = zipfile.ZipFile(file).getinfo("header.npy").file_size
        if header_size <= os.path.getsize(path) + _MOST_INFLATION:
            kind = json.loads(members["header"].tobytes())["sterling"]
    return kind, names


def unpack(path: PathLike, kind: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Check the arrays of an archive, take the header out of them, and return it."""
    try:
        header = json.loads(arrays["header"].tobytes())
        saved_kind = str(header["sterling"])
        version = int(header["version"])
    except (LookupError, TypeError, ValueError) as error:
        raise _damaged(path, "it has no header") from error
    check_version(path, version, FORMATS.get(saved_kind, 1))
    saved_checksum = arrays.pop("checksum", np.zeros(0))
    if not np.array_equal(saved_checksum, _checksum(arrays)):
        raise _damaged(path, "its checksum is wrong")
    if saved_kind != kind:
        raise SterlingError(f"{path} holds a {saved_kind}, not a {kind}.")
    del arrays["header"]
    return header


def check_version(path: PathLike, version: int, newest: int = VERSION) -> None:
    """Refuse a file whose format is later than the `newest` that can be read."""
    if version > newest:
        raise SterlingError(
            f"{path} has format version {version}, and this Sterling reads up to {newest}. "
            "Upgrade Sterling."
        )


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Report the file as damaged if the block finds that its contents do not fit together."""
    try:
        yield
    except SterlingError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise _damaged(path, cause) from error


def _damaged(path: PathLike, cause: str) -> SterlingError:
    return SterlingError(
        f"{path} is damaged, or is not a file that Sterling saved ({cause}). Use another copy."
    )


def _checksum(arrays: Mapping[str, Array]) -> Array:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return np.frombuffer(digest.digest(), np.uint8)
