"""Telling the user's own code, which may be edited at any time, from installed libraries."""

import sys
import sysconfig
from pathlib import Path

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def is_users(module_name: str | None) -> bool:
    """Whether a module is a script, a notebook, or a file outside the installed libraries."""
    package = (module_name or "__main__").partition(".")[0]
    if package == "sterling":
        return False
    if package == "__main__":
        return True
    location = _location(package)
    if location is None:
        return package not in sys.stdlib_module_names and package not in sys.builtin_module_names
    return not (location.is_relative_to(_STANDARD_LIBRARY) or _INSTALL_FOLDERS & {*location.parts})


def _location(package: str) -> Path | None:
    """The file of an imported module, or the first folder of a namespace package."""
    module = sys.modules.get(package)
    names = module.__dict__ if module else {}
    location = names.get("__file__") or next(iter(names.get("__path__", ())), None)
    return Path(location) if location else None
