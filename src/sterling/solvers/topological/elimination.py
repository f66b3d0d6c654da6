"""The values of one policy in a block, by sparse Gaussian elimination that never subtracts.

A pivot is the sum of the probabilities of moving on, and not 1 less that of returning (Grassmann,
Taksar and Heyman 1985). Each value is then right to a small share of its size, however long an
episode lasts (O'Cinneide 1993).
"""

from typing import NamedTuple

import numpy as np

from sterling.arrays import INDEX, Floats, Integers, signed, unsigned
from sterling.compiled import kernel, part
from sterling.compiled.arithmetic import EPSILON
from sterling.solvers.ordering import OUTCOMES_PER_CALL
from sterling.solvers.problem import NO_PAIR
from sterling.solvers.topological.blocks import Block
from sterling.solvers.topological.collapsed import UNDERFLOW

FACTORED, SINGULAR, TOO_DENSE = range(3)
"""How a factorization ends. It is singular if float64 finds that the policy never leaves."""

_NONE = NO_PAIR

_PEELED, _ELIMINATED, _ENTRIES, _WORK, _IS_CURRENT = range(5)
"""The places in `Factors.counts`."""

_WORK_PER_ENTRY = 4
"""An elimination is given up once the states that are left would take too long, if each took only
so much work for each new entry that is allowed at present. It is ours."""

_ROW, _COLUMN, _NEXT_IN_ROW, _NEXT_IN_COLUMN = range(4)
"""The columns of `Factors.links`."""


@part
class Factors(NamedTuple):
    """A sparse matrix whose entries are linked by row and by column, to be factored in place.

    Once a state is eliminated, its row is its row of U, and its column is its column of L.
    """

    order: Integers
    """First the states that no cycle leads to, which need no entries. Then those eliminated."""
    counts: Integers
    pivot: Floats
    """Until a state is eliminated, its probability of leaving the block."""
    row: Integers
    column: Integers
    """The first entry of each row and of each column."""
    row_length: Integers
    column_length: Integers
    entry_at: Integers
    """The entry in each column of the row that is being changed."""
    links: Integers
    weight: Floats

    @classmethod
    def empty(cls, size: int, entries: int) -> "Factors":
        return cls(
            order=np.empty(size, INDEX),
            counts=np.zeros(5, np.int64),
            pivot=np.empty(size),
            row=np.empty(size, INDEX),
            column=np.empty(size, INDEX),
            row_length=np.empty(size, INDEX),
            column_length=np.empty(size, INDEX),
            entry_at=np.empty(size, INDEX),
            links=np.empty((entries, 4), INDEX),
            weight=np.empty(entries),
        )

    def add(self, row: int, column: int, weight: float) -> None:
        """Add to an entry of the row that `entry_at` describes, and make the entry if it is new."""
        entry = self.entry_at[column]
        if entry != _NONE and self.links[entry, _ROW] == row:
            self.weight[entry] += weight
            return
        entry = INDEX(self.counts[_ENTRIES])
        self.counts[_ENTRIES] += 1
        self.links[entry, _ROW] = row
        self.links[entry, _COLUMN] = column
        self.links[entry, _NEXT_IN_ROW] = self.row[row]
        self.links[entry, _NEXT_IN_COLUMN] = self.column[column]
        self.weight[entry] = weight
        self.row[row] = self.column[column] = self.entry_at[column] = entry
        self.row_length[row] += 1
        self.column_length[column] += 1

    def bypass(self, source: int, state: int, factor: float) -> None:
        """Replace the move from `source` to `state` by the moves that follow it."""
        before = INDEX(_NONE)
        entry = self.row[source]
        while entry != _NONE:
            following = self.links[entry, _NEXT_IN_ROW]
            if self.links[entry, _COLUMN] != state:
                self.entry_at[self.links[entry, _COLUMN]] = entry
                before = entry
            elif before == _NONE:
                self.row[source] = following
            else:
                self.links[before, _NEXT_IN_ROW] = following
            entry = following
        self.row_length[source] -= 1
        self.pivot[source] += factor * self.pivot[state]
        entry = self.row[state]
        while entry != _NONE:
            if self.links[entry, _COLUMN] != source:  # A return changes no value.
                self.add(source, self.links[entry, _COLUMN], factor * self.weight[entry])
            entry = self.links[entry, _NEXT_IN_ROW]

    def is_complete(self, size: int) -> bool:
        return self.counts[_ELIMINATED] == size

    def is_current(self) -> bool:
        """Whether these are the factors of the policy as it is now."""
        return self.counts[_IS_CURRENT] != 0

    def expire(self) -> None:
        self.counts[_IS_CURRENT] = 0

    def clear(self) -> None:
        self.counts[_IS_CURRENT] = self.counts[_ELIMINATED] = 0

    def work(self) -> int:
        return self.counts[_WORK]

    def relative_error(self, size: int) -> float:
        """A bound on the error of each value, as a share of its value if no reward had a sign.

        A value is a ratio of sums of products that have one factor from each row. So changing a row
        by a share δ changes every value by at most 2δ. The work counts the roundings in rows, and
        the rest is for substitution and for the rounding of the model.
        """
        return EPSILON * (self.counts[_WORK] + 12 * size)


@part
def factorize(block: Block, size: int, policy: Integers, factors: Factors, most_work: int) -> int:
    """Eliminate in rounds, first the states that make the fewest new entries (Markowitz 1957)."""
    if factors.is_current():
        return FACTORED
    if not _load(block, size, policy, factors, most_work):
        return TOO_DENSE
    limit = 4.0
    while factors.counts[_ELIMINATED] < size:
        left = size - factors.counts[_ELIMINATED]
        if factors.work() + _WORK_PER_ENTRY * left * limit > most_work:
            return TOO_DENSE
        result = _eliminate(factors, size, limit, most_work)
        if result != FACTORED:
            return result
        if 4 * (size - factors.counts[_ELIMINATED]) > 3 * left:
            limit *= 1.5
    factors.counts[_IS_CURRENT] = 1
    return FACTORED


@kernel
def _load(block: Block, size: int, policy: Integers, factors: Factors, most_work: int) -> bool:
    """Peel off the states that no cycle leads to, and enter the rest. False if it is too dense."""
    arriving = factors.column_length
    for state in range(unsigned(size)):
        arriving[state] = 0
    outcomes = 0
    for state in range(unsigned(size)):
        for k in range(block.outcomes[policy[state]], block.outcomes[policy[state] + 1]):
            arriving[block.successor[k]] += 1
            outcomes += 1
    # Most moves lead to an earlier state, so one scan from the last finds most of them in order.
    peeled = done = 0
    for scanned in range(size - 1, -1, -1):
        if arriving[unsigned(scanned)] == 0:
            factors.order[unsigned(peeled)] = scanned
            peeled += 1
        while done < peeled:
            pair = policy[factors.order[unsigned(done)]]
            done += 1
            for k in range(block.outcomes[pair], block.outcomes[pair + 1]):
                successor = block.successor[k]
                arriving[successor] -= 1
                if arriving[successor] == 0 and successor > scanned:
                    factors.order[unsigned(peeled)] = successor
                    peeled += 1

    count = peeled
    entries = 0
    for state in range(unsigned(size)):
        if arriving[state] > 0:
            factors.order[unsigned(count)] = state
            count += 1
            entries += signed(arriving[state])
            factors.row[state] = factors.column[state] = factors.entry_at[state] = _NONE
            factors.row_length[state] = factors.column_length[state] = 0
    factors.counts[_PEELED] = factors.counts[_ELIMINATED] = peeled
    factors.counts[_ENTRIES] = 0
    factors.counts[_WORK] = outcomes
    if entries > len(factors.weight) or float(entries) ** 2 > float(most_work) * (size - peeled):
        return False
    for row in factors.order[peeled:size]:
        pair = policy[row]
        factors.pivot[row] = block.leaving[pair]
        for k in range(block.outcomes[pair], block.outcomes[pair + 1]):
            factors.add(row, block.successor[k], block.probability[k])
    return True


@kernel
def _eliminate(factors: Factors, size: int, limit: float, most_work: int) -> int:
    """One round, of the states whose row and column have a product of lengths up to the limit."""
    links, counts = factors.links, factors.counts
    pause = counts[_WORK] + OUTCOMES_PER_CALL
    for position in range(counts[_ELIMINATED], size):
        state = factors.order[position]
        length = signed(factors.row_length[state])
        new_entries = length * signed(factors.column_length[state])
        if new_entries > limit:
            continue
        if counts[_WORK] > most_work or counts[_ENTRIES] + new_entries > len(factors.weight):
            return TOO_DENSE
        if counts[_WORK] > pause:
            break
        factors.order[position] = factors.order[counts[_ELIMINATED]]
        factors.order[counts[_ELIMINATED]] = state
        counts[_ELIMINATED] += 1

        pivot = factors.pivot[state]
        entry = factors.row[state]
        while entry != _NONE:
            pivot += factors.weight[entry]
            factors.column_length[links[entry, _COLUMN]] -= 1
            links[entry, _ROW] = _NONE  # It is now an entry of U, which its column skips.
            entry = links[entry, _NEXT_IN_ROW]
        if not pivot > UNDERFLOW:
            return SINGULAR

        entry = factors.column[state]
        factors.column[state] = _NONE
        while entry != _NONE:
            following = links[entry, _NEXT_IN_COLUMN]
            source = links[entry, _ROW]
            if source != _NONE:
                counts[_WORK] += length + signed(factors.row_length[source]) + 3
                factors.weight[entry] /= pivot
                factors.bypass(source, state, factors.weight[entry])
                links[entry, _NEXT_IN_COLUMN] = factors.column[state]
                factors.column[state] = entry
            entry = following
        counts[_WORK] += length
        factors.pivot[state] = pivot
    return FACTORED


@kernel
def substitute(
    block: Block, size: int, policy: Integers, factors: Factors, reward: Floats, values: Floats
) -> None:
    """The values of the factored policy, for a reward of each pair."""
    links = factors.links
    peeled = factors.counts[_PEELED]
    eliminated = factors.order[peeled:size]
    for state in eliminated:
        values[state] = reward[policy[state]]
    for state in eliminated:
        entry = factors.column[state]
        while entry != _NONE:
            values[links[entry, _ROW]] += factors.weight[entry] * values[state]
            entry = links[entry, _NEXT_IN_COLUMN]
    for position in range(size - 1, peeled - 1, -1):
        state = factors.order[unsigned(position)]
        total = values[state]
        entry = factors.row[state]
        while entry != _NONE:
            total += factors.weight[entry] * values[links[entry, _COLUMN]]
            entry = links[entry, _NEXT_IN_ROW]
        values[state] = total / factors.pivot[state]
    for position in range(peeled - 1, -1, -1):
        state = factors.order[unsigned(position)]
        values[state] = block.q(policy[state], reward, values)
