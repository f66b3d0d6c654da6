"""Sterling's own files: a NumPy .npz with a JSON header, a version and a checksum. No pickle."""

import hashlib
import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, opened

VERSION = 1


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    text = json.dumps({"sterling": kind, "version": VERSION, **header}, default=np.ndarray.tolist)
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    members["checksum"] = _checksum(members)
    with atomic(path) as file:
        small = sum(array.nbytes for array in members.values()) < 2**21
        (np.savez_compressed if small else np.savez)(file, allow_pickle=False, **members)


def read_arrays(path: PathLike) -> dict[str, Array]:
    """Every array of an .npz file. If Sterling did not save it, they are named but left empty."""
    with opened(path) as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
                if "header" not in members:
                    return dict.fromkeys(members.files, np.zeros(0))
                unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
                if unpacked > os.fstat(file.fileno()).st_size + 2**26:
                    raise ValueError("it unpacks to far more than its size")
                return {name: np.asarray(members[name]) for name in members.files}
        except Exception as error:  # zipfile, zlib and NumPy each have errors of their own
            raise _damaged(path, str(error)) from error


def unpack(path: PathLike, kind: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Check the arrays of an archive, take the header out of them and return it."""
    try:
        header = json.loads(arrays["header"].tobytes())
        found, version = header["sterling"], int(header["version"])
    except (LookupError, TypeError, ValueError) as error:
        raise _damaged(path, "it has no header") from error
    check_version(path, version)
    if not np.array_equal(arrays.pop("checksum", []), _checksum(arrays)):
        raise _damaged(path, "its checksum is wrong")
    if found != kind:
        raise SterlingError(f"{path} holds a {found}, not a {kind}.")
    del arrays["header"]
    return header


def check_version(path: PathLike, version: int) -> None:
    if version > VERSION:
        raise SterlingError(
            f"{path} has format version {version}, and this Sterling reads up to {VERSION}. "
            "Upgrade Sterling."
        )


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
