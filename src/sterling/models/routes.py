"""The route that stands for a policy on a map."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sterling.arrays import Floats
from sterling.models.finite_model import FiniteModel
from sterling.models.outcome_lists import Outcome

_LEAST_LENGTH = 1e-9
"""Of a sure step, so that the shortest of equally likely routes is found."""


def likeliest_route(
    model: FiniteModel, outcomes: Sequence[Sequence[Outcome]], policy: Floats
) -> list[int]:
    """The most probable sequence of states from the likeliest start to an ending.

    Steps that stay in a state do not count. If no ending can be reached, the route takes the
    likeliest step each time, until a state comes again.
    """
    size = len(model.states)
    # Node `size + s` stands for an ending on arrival in s.
    steps: dict[tuple[int, int], float] = defaultdict(float)
    for state, own in enumerate(outcomes):
        for outcome in own:
            node = outcome.target + size * (outcome.leaves or model.terminal[outcome.target])
            if node != state and policy[state, outcome.action] > 0:
                steps[state, int(node)] += policy[state, outcome.action] * outcome.probability
    source, target = np.reshape(list(steps), (-1, 2)).astype(np.int32).T
    probability = np.array(list(steps.values()))
    probability /= np.bincount(source, probability)[source]
    graph = sparse.csr_array(
        (_LEAST_LENGTH - np.log(probability), (source, target)), (2 * size, 2 * size)
    )

    start = int(model.start.argmax())
    distance, before = csgraph.dijkstra(graph, indices=start, return_predecessors=True)
    if np.isfinite(distance[size:]).any():
        route = [size + int(distance[size:].argmin())]
        while route[-1] != start:
            route.append(int(before[route[-1]]))
        return [node % size for node in reversed(route)]

    route, visited = [start], set()
    while route[-1] not in visited and (is_own := source == route[-1]).any():
        visited.add(route[-1])
        route.append(int(target[is_own][probability[is_own].argmax()]))
    return route
