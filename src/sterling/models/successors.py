"""From a model's rows as they were given to the rows that are solved.

In those, an outcome that ends the episode leads to the end, which is numbered after the last
state, and outcomes with the same successor are one.
"""

import numpy as np

from sterling.arrays import INDEX, Flags, Integers, frozen, owners, unsigned
from sterling.compiled import kernel
from sterling.compiled.threads import in_slices
from sterling.models.growing import GrowingArray
from sterling.models.interning import HashedRows, RowTable
from sterling.models.rows import NOT_SHARED, CompressedRows, SharedRows
from sterling.models.segments import sums

_SAMPLED_PAIRS = 1_000
_WORTH_MERGING = 0.9
"""Merged rows are a second copy, so they must be shorter by a tenth, unless they are very few."""
_FEW_PATTERNS = 0.25
"""As a share of the pairs. These three numbers are ours."""


def with_endings(
    rows: SharedRows, terminated: Flags | None, terminal: Flags, goal: Flags | None = None
) -> SharedRows:
    """The rows in which the end follows each outcome that is `terminated` or enters `terminal`.

    An outcome that enters a `goal` is left as it is.
    """
    if goal is not None:
        terminal = terminal & ~goal
    if terminated is None and not terminal.any():
        return rows
    end = INDEX(len(terminal))

    def successors(next_state: Integers, entries: Integers | slice) -> Integers:
        ends = terminal[next_state]
        if terminated is not None:
            ends |= terminated[entries] if goal is None else terminated[entries] & ~goal[next_state]
        return np.where(ends, end, next_state)

    if not rows.is_shared:
        return rows._replace(distance=frozen(successors(rows.distance, slice(None))))

    may_end = pairs_that_may_end(rows, terminated, terminal)
    if not may_end.any():
        return rows
    # The end is at no fixed distance, so the pairs that may end get further patterns, unshifted.
    added = RowTable(INDEX)
    pattern = rows.pattern.copy()
    for pairs in rows.batches(np.flatnonzero(may_end)):
        offsets, next_state, _ = rows.listed(pairs)
        hashed = HashedRows.of(successors(next_state, rows.entries(pairs)), offsets)
        numbers = added.add(hashed, tags=rows.first_probabilities(pairs))
        pattern[pairs] = len(rows.first_probability) + numbers
    return SharedRows(
        pattern=frozen(pattern),
        shift=frozen(np.where(may_end, INDEX(0), rows.shift)) if len(rows.shift) else NOT_SHARED,
        offsets=frozen(np.append(rows.offsets, rows.offsets[-1] + added.offsets.finish()[1:])),
        distance=frozen(np.append(rows.distance, added.values.finish())),
        first_probability=frozen(np.append(rows.first_probability, added.tags.finish())),
        probability=rows.probability,
    )


def pairs_that_may_end(rows: SharedRows, terminated: Flags | None, terminal: Flags) -> Flags:
    """Whether any outcome of each pair is `terminated`, or enters a `terminal` state."""
    may_end = np.empty(rows.num_pairs, bool)
    marked = frozen(np.zeros(0, bool) if terminated is None else terminated)
    in_slices(_find_endings, len(may_end), len(may_end), rows, marked, frozen(terminal), may_end)
    return may_end


@kernel
def _find_endings(
    first: int, stop: int, rows: SharedRows, terminated: Flags, terminal: Flags, out: Flags
) -> None:
    for pair in range(first, stop):
        row = rows.of(pair)
        ends = False
        for i in range(row.length):
            ends |= terminal[row.successor(i)]
            if len(terminated):
                ends |= terminated[unsigned(row.first + i)]
        out[pair] = ends


def is_ascending(rows: SharedRows) -> bool:
    """Whether the successors in each row are distinct and in order."""
    rising = np.empty(len(rows.distance), bool)
    np.greater(rows.distance[1:], rows.distance[:-1], out=rising[:-1])
    # A row's last outcome is not compared with the next's.
    rising[rows.offsets[1:].astype(np.int64) - 1] = True
    return bool(rising.all())


def merged(rows: SharedRows) -> SharedRows:
    """The rows with their successors in order and equal ones merged, where that is worth a copy."""
    patterns = rows.patterns()
    if is_ascending(patterns) or not _is_worth_merging(rows):
        return rows
    distance = GrowingArray(INDEX)
    offsets = GrowingArray(INDEX)
    offsets.extend(np.zeros(1, INDEX))
    first_probability = GrowingArray(INDEX)
    probabilities = RowTable(float)
    for some in patterns.batches():
        batch = _merged(patterns.listed(some))
        offsets.extend(len(distance) + batch.offsets[1:])
        distance.extend(batch.successor)
        numbers = probabilities.add(HashedRows.of(batch.probability, batch.offsets))
        first_probability.extend(probabilities.offsets.take(numbers))
    return rows._replace(
        offsets=offsets.finish(),
        distance=distance.finish(),
        first_probability=first_probability.finish(),
        probability=probabilities.values.finish(),
    )


def count_successors(rows: SharedRows) -> Integers:
    """The number of distinct successors of each pair."""
    counts = np.zeros(rows.num_pairs, INDEX)
    for pairs in rows.batches():
        counts[pairs] = np.diff(_merged(rows.listed(pairs)).offsets)
    return counts


def _is_worth_merging(rows: SharedRows) -> bool:
    if len(rows.first_probability) <= _FEW_PATTERNS * rows.num_pairs:
        return True
    pairs = np.random.default_rng(0).integers(rows.num_pairs, size=_SAMPLED_PAIRS)
    sample = rows.listed(next(rows.batches(pairs)))
    return len(_merged(sample).successor) <= _WORTH_MERGING * len(sample.successor)


def _merged(rows: CompressedRows) -> CompressedRows:
    key = owners(rows.offsets).astype(np.int64) << 32 | rows.successor
    order = np.argsort(key, kind="stable")
    key = key[order]
    is_first = np.append(True, key[1:] != key[:-1])
    firsts = np.flatnonzero(is_first)
    return CompressedRows(
        offsets=np.append(0, np.cumsum(is_first)[rows.offsets[1:] - 1]),
        successor=key[firsts].astype(INDEX),
        probability=sums(rows.probability[order], np.append(firsts, len(key))),
    )
