"""The labels that pandas objects and dicts bring with their numbers."""

import sys
from collections.abc import Mapping

from sterling.spaces import Labels


def axes_of(name: str, given: object) -> list[Labels | None]:
    """The labels along each axis of a Series, a frame or a dict. Anything else has no axes.

    An axis that counts from 0, as pandas's default does, has None: it goes by position.
    """
    pandas = sys.modules.get("pandas")
    if isinstance(given, Mapping):
        axes = [list(given)]
    elif pandas is not None and isinstance(given, pandas.Series | pandas.DataFrame):
        axes = [axis.tolist() for axis in given.axes]
    else:
        return []
    labelled = [Labels.of(axis, f"The labels of {name}") for axis in axes]
    return [None if labels == range(len(labels)) else labels for labels in labelled]
