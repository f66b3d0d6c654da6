"""The text of a file, which may be gzipped and in any common encoding."""

import gzip
import os
import zlib
from typing import NamedTuple

import numpy as np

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


class Text(NamedTuple):
    utf8: bytes
    encoding: str
    """The file's own."""

    def notes(self) -> dict[str, str]:
        """How the file was read. Only Unicode's encodings can be told for certain."""
        is_certain = self.encoding.lower().startswith(("ascii", "utf"))
        return {} if is_certain else {"encoding": self.encoding}


def read_text(path: PathLike, encoding: str | None, most_bytes: int) -> Text:
    """Decode a file without loss, by `encoding` or else by the one that it is found to have."""
    data = _contents(path, most_bytes)
    if encoding is None and data.isascii() and b"\0" not in data[:2]:  # UTF-16 has zeros.
        return Text(data, "ascii")
    encoding = encoding or _encoding_of(data)
    try:
        return Text(data.decode(encoding).removeprefix("\ufeff").encode(), encoding)
    except (LookupError, TypeError, UnicodeError) as error:
        raise SterlingError(
            f"{path} cannot be read as text with encoding={encoding}: {error}. Name the file's "
            "own encoding (--encoding), or save it as UTF-8."
        ) from error


def _encoding_of(data: bytes) -> str:
    """chardet judges by the start of what it is shown, so it is shown where plain ASCII ends."""
    import chardet

    first = int(np.argmax(np.frombuffer(data, np.int8) < 0))
    start = max(first - _CONTEXT, 0)
    shown = data[start - start % 4 :]  # A character of UTF-32 must not be cut in two.
    found = chardet.detect(shown, include_encodings=_COMMON_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


def _contents(path: PathLike, most_bytes: int) -> bytes:
    with opened(path) as file:
        if not is_gzipped(path):
            if os.fstat(file.fileno()).st_size <= most_bytes:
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
