"""An order of the states in which every move is short, as it is in a queue."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Integers, signed, unsigned
from sterling.compiled import kernel, part
from sterling.solvers.problem import BellmanSystem, Equations

_UNSEEN = 2**32 - 1

_FROM_THE_MIDDLE = 9
"""A search from the middle lists both arms in turn. Its band has up to so many times the area."""


@part
class Band(NamedTuple):
    """No move leads more than `behind` places back in the order, or more than `ahead` places on."""

    order: Integers
    position: Integers
    """The place of each state in `order`."""
    behind: int
    ahead: int

    def reversed(self) -> "Band":
        last = INDEX(len(self.order) - 1)
        return Band(self.order[::-1].copy(), last - self.position, self.ahead, self.behind)


def narrow_band(problem: BellmanSystem, most_area: int, root: int) -> Band | None:
    """An order in which (behind + 1) (ahead + 1) is at most `most_area`, if one is found.

    The states' own order is tried first. Then comes breadth-first order (Cuthill and McKee 1969),
    from `root`, and then from the state that was reached last. Each try stops as soon as it fails.
    """
    equations = problem.equations
    behind, ahead = _longest_moves(equations, most_area)
    if (behind + 1) * (ahead + 1) <= most_area:
        own_order = np.arange(problem.size, dtype=INDEX)
        return Band(own_order, own_order, behind, ahead)

    for limit in (_FROM_THE_MIDDLE * most_area, most_area):
        order = np.empty(problem.size, INDEX)
        position = np.full(problem.size, _UNSEEN, INDEX)
        count, behind, ahead = _search_breadth_first(equations, root, limit, order, position)
        area = (behind + 1) * (ahead + 1)
        if area > limit:
            break
        if count == problem.size and area <= most_area:
            return Band(order, position, behind, ahead)
        root = int(order[count - 1]) if count > 1 else problem.size // 2
    return None


@kernel
def _longest_moves(equations: Equations, most_area: int) -> tuple[int, int]:
    """The longest moves down and up, or the first that are found to span more than `most_area`."""
    size = len(equations.pairs) - 1
    down = 0
    up = 0
    for state in range(size):
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            row = equations.rows.of(pair)
            for k in range(row.length):
                if row.successor(k) != size:
                    down = max(down, state - row.successor(k))
                    up = max(up, row.successor(k) - state)
        if (down + 1) * (up + 1) > most_area:
            break
    return down, up


@kernel
def _search_breadth_first(
    equations: Equations, root: int, most_area: int, order: Integers, position: Integers
) -> tuple[int, int, int]:
    """List the states that `root` leads to, unless their moves span more than `most_area`.

    Returns how many were listed, and the longest moves back and on.
    """
    order[0] = root
    position[root] = 0
    count = 1
    done = 0
    behind = 0
    ahead = 0
    while done < count and (behind + 1) * (ahead + 1) <= most_area:
        state = order[unsigned(done)]
        for pair in range(equations.pairs[state], equations.pairs[state + 1]):
            row = equations.rows.of(pair)
            for k in range(row.length):
                successor = row.successor(k)
                if successor != len(order):
                    if position[successor] == _UNSEEN:
                        position[successor] = count
                        order[unsigned(count)] = successor
                        count += 1
                    behind = max(behind, done - signed(position[successor]))
        ahead = max(ahead, count - 1 - done)
        done += 1
    return count, behind, ahead
