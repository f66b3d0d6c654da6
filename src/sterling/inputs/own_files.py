"""Telling a file that Sterling saved from a table."""

import os
from typing import TypeGuard

from sterling.files import PathLike, suffix


def is_own_file(given: object) -> TypeGuard[PathLike]:
    """Whether it is the path of a file that is no table, and so should be one that `load` reads."""
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        return False
    from sterling.formats.tables import READERS

    return suffix(given) not in READERS
