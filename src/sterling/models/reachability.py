"""What can be reached from where."""

from typing import Any

import numpy as np

from sterling.arrays import Flags


def spread(graph: Any, sources: Flags) -> Flags:
    """The states that the edges of a sparse matrix can lead to from the sources."""
    from scipy.sparse import csgraph

    if not sources.any():
        return sources
    indices = np.flatnonzero(sources)
    return np.isfinite(csgraph.dijkstra(graph, indices=indices, unweighted=True, min_only=True))
