"""Which states can be reached from which."""

from typing import TYPE_CHECKING

import numpy as np

from sterling.arrays import Flags
from sterling.models.draft import Draft

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


def spread(graph: "sparray", sources: Flags) -> Flags:
    """The states that are reachable from the sources, along the entries of a sparse matrix."""
    from scipy.sparse import csgraph

    if not sources.any():
        return sources
    indices = np.flatnonzero(sources)
    distances = csgraph.dijkstra(graph, indices=indices, unweighted=True, min_only=True)
    return np.isfinite(distances)


def transition_graph(draft: Draft) -> "csr_array":
    """An (S, S) matrix with an entry for each outcome that is not marked as terminated."""
    from scipy import sparse

    source = draft.outcome_states()
    target = draft.next_state
    if draft.terminated is not None:
        source = source[~draft.terminated]
        target = target[~draft.terminated]
    size = len(draft.states)
    return sparse.csr_array((np.ones(len(source)), (source, target)), (size, size))
