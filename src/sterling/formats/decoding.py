"""The text of a file, which may be gzipped and in any common encoding."""

import codecs
import gzip
import mmap
import os
import zlib
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sterling.errors import SterlingError
from sterling.files import PathLike, is_gzipped, opened

_COMMON_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32",
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874",
    "cp932", "cp949", "gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "mac-roman",
)  # fmt: skip
"""What spreadsheets and editors save. A table has few words, so rarer candidates win by chance."""

_CONTEXT = 64
"""Bytes before the first that is not ASCII, enough for the rest of its word."""

_BLOCK = 2**20
"""The bytes that are searched at a time."""

_LEAST_MAPPED = 2**25
"""A file of so many bytes is mapped into memory, which saves a copy. The number is ours."""

Bytes: TypeAlias = bytes | mmap.mmap


class Text(NamedTuple):
    utf8: Bytes
    encoding: str
    """The file's own."""

    def notes(self) -> dict[str, str]:
        """How the file was read. Only Unicode's encodings can be told for certain."""
        is_certain = self.encoding.lower().startswith(("ascii", "utf"))
        return {} if is_certain else {"encoding": self.encoding}


def read_text(path: PathLike, encoding: str | None, most_bytes: int) -> Text:
    """Decode a file without loss, by `encoding` or else by the one that it is found to have."""
    data = _contents(path, most_bytes)
    first = _first_beyond_ascii(data)
    if encoding is None and first is None and b"\0" not in data[:2]:  # UTF-16 has zeros.
        return Text(data, "ascii")
    encoding = encoding or _encoding_of(data, first or 0)
    if encoding == "utf-8" and data[:3] != codecs.BOM_UTF8 and _is_utf8(data):
        return Text(data, encoding)
    try:
        return Text(str(data, encoding).removeprefix("\ufeff").encode(), encoding)
    except (LookupError, TypeError, UnicodeError) as error:
        raise SterlingError(
            f"{path} cannot be read as text with encoding={encoding}: {error}. Name the file's "
            "own encoding (--encoding), or save it as UTF-8."
        ) from error


def _first_beyond_ascii(data: Bytes) -> int | None:
    signed_bytes = np.frombuffer(data, np.int8)
    for start in range(0, len(data), _BLOCK):
        block = signed_bytes[start : start + _BLOCK]
        if block.min() < 0:
            return start + int(np.argmax(block < 0))
    return None


def _is_utf8(data: Bytes) -> bool:
    """Arrow checks this in place, where decoding would make two copies."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _encoding_of(data: Bytes, first: int) -> str:
    """chardet judges by the start of what it is shown, so it is shown where plain ASCII ends.

    That is at the byte `first`.
    """
    import chardet

    start = max(first - _CONTEXT, 0)
    shown = data[start - start % 4 :]  # A character of UTF-32 must not be cut in two.
    found = chardet.detect(shown, include_encodings=_COMMON_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


def _contents(path: PathLike, most_bytes: int) -> Bytes:
    with opened(path) as file:
        if not is_gzipped(path):
            size = os.fstat(file.fileno()).st_size
            if _LEAST_MAPPED <= size <= most_bytes:
                with suppress(OSError):  # Some file systems cannot map.
                    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if size <= most_bytes:
                return file.read()
        else:
            try:
                # Counted before it is kept, so that a file past the limit takes no memory.
                stream = gzip.GzipFile(fileobj=file)
                if stream.seek(most_bytes + 1) <= most_bytes:
                    stream.rewind()
                    return stream.read()
            except (EOFError, OSError, zlib.error) as error:
                raise SterlingError(f"{path} is not a whole gzip file: {error}") from error
    raise SterlingError(
        f"{path} holds more than {most_bytes / 2**30:g} GiB of text. Use Parquet, or sparse "
        "arrays with MDP.from_pairs."
    )
