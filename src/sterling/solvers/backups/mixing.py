"""The chain of a policy that randomizes."""

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, offsets_of, signed, unsigned
from sterling.compiled import kernel
from sterling.models.rows import CompressedRows, SharedRows, check_listable
from sterling.solvers.problem import BellmanSystem

_BYTES_PER_OUTCOME = 12


@kernel
def _mix(
    pairs: Integers,
    rows: SharedRows,
    weight: Floats,
    least: float,
    place: Integers,
    out: CompressedRows,
) -> int:
    """Returns the number of outcomes. `place` is 1 more than where each state was last written."""
    count = 0
    done = 0
    for state in range(len(pairs) - 1):
        own = range(pairs[state], pairs[state + 1])
        total = 0.0
        for pair in own:
            total += weight[pair] * (weight[pair] > least)
        first = count
        for pair in own:
            if weight[pair] > least:
                share = weight[pair] / total
                row = rows.of(pair)
                for i in range(row.length):
                    successor = row.successor(i)
                    at = signed(place[successor])
                    if at > first:
                        out.probability[unsigned(at - 1)] += share * row.probability(i)
                    else:
                        out.successor[unsigned(count)] = successor
                        out.probability[unsigned(count)] = share * row.probability(i)
                        count += 1
                        place[successor] = count
        if count > first:
            done += 1
            out.offsets[done] = count
    return count


def mixed_chain(
    problem: BellmanSystem, weight: Floats, reward: Floats, least: float = 0.0
) -> BellmanSystem:
    """The chain that takes each state's pairs in proportion to their weights, if above `least`.

    It pays each state its `reward`. Every state that has a pair must have such a weight.
    """
    acting = problem.has_action()
    taken = int(np.count_nonzero(weight > least))
    room = min(problem.num_outcomes, taken * problem.traits.longest, len(reward) ** 2)
    check_listable(room, _BYTES_PER_OUTCOME)
    pairs = offsets_of(acting)
    rows = CompressedRows(np.zeros(pairs[-1] + 1, INDEX), np.empty(room, INDEX), np.empty(room))
    place = np.zeros(problem.size + 1, INDEX)
    count = _mix(problem.equations.pairs, problem.equations.rows, weight, least, place, rows)
    successor, probability = rows.successor[:count], rows.probability[:count]
    return BellmanSystem.of_arrays(
        pairs, rows.offsets, successor, probability, reward[:-1][acting], like=problem
    )
