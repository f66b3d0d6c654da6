"""Which episodes two logs share, judged by their contents alone.

Episodes of a discrete log are often equal by chance. So a match counts only where independent logs
would hardly show it. All the thresholds are ours, and the tests try them on independent logs.
"""

from math import lgamma, log
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags, Integers, offsets_of
from sterling.models.fingerprints import RollingHash, full_hashes, outcome_hashes
from sterling.policies.provenance import Fingerprint

_WHOLE_LOG_LEVEL = 1e-4
"""Two logs with the same episodes are one log if chance gives that less often than this."""
_FEWEST_ROWS = 8
"""Fewer consecutive rows are never told from chance."""
_PAIRS_LEVEL = 1e-6
"""The level of the test for episodes that are shared one by one."""
_MOST_CHANCE_PAIRS = 0.25
"""Single matches are trusted only if chance explains at most this share of them."""


def is_distinctive(episodes: Integers, rows: int, in_order: bool) -> bool:
    """Whether an independent log would hardly have the same episodes, which are given as hashes."""
    counts = np.unique(episodes, return_counts=True)[1]
    if counts.max() == 1 and rows >= _FEWEST_ROWS:
        return True
    log_chance = float(counts @ np.log(counts / len(episodes)))
    if not in_order:
        orders = lgamma(len(episodes) + 1) - sum(map(lgamma, (counts[counts > 1] + 1).tolist()))
        log_chance += orders
    return log_chance < log(_WHOLE_LOG_LEVEL)


def telling_length(rows: RollingHash, most: int) -> int | None:
    """A number of consecutive rows that chance does not repeat, or None if that is over `most`.

    It is twice a length at which no window recurs within the log, which squares a small chance.
    """
    length = 1
    while (telling := 2 * length + _FEWEST_ROWS) <= most:
        windows = np.sort(rows.windows(length))
        if (windows[1:] != windows[:-1]).all():
            return telling
        length *= 2
    return None


def shared_episodes(old: Fingerprint, chose: Flags, new: Fingerprint) -> Flags:
    """Which episodes of the new log are among those of the old that are flagged in `chose`."""
    if np.array_equal(old.outcomes, new.outcomes):
        hashes = full_hashes(new) if np.array_equal(old.states, new.states) else outcome_hashes(new)
        if is_distinctive(hashes, len(new.outcomes), in_order=True):
            return _of_rows(np.repeat(chose, np.diff(old.offsets)), new)

    row_in_old = _match_windows(old.outcomes, new.outcomes)
    is_matched = row_in_old >= 0
    by_windows = _of_rows(is_matched & np.repeat(chose, np.diff(old.offsets))[row_in_old], new)
    if _are_slices_of_one_log(row_in_old, len(old.outcomes)):
        return by_windows
    by_episodes = _match_episodes(old, chose, new)
    if by_episodes is None:
        return by_windows
    # Of equal episodes, the two ways may pick different ones, which must not count twice.
    return by_episodes if by_episodes.sum() >= by_windows.sum() else by_windows


def _are_slices_of_one_log(row_in_old: Integers, old_rows: int) -> bool:
    """Whether the logs agree in every row that they both cover, once one is shifted."""
    matched = np.flatnonzero(row_in_old >= 0)
    if not len(matched):
        return False
    shifted = np.arange(len(row_in_old)) + row_in_old[matched[0]] - matched[0]
    return np.array_equal(row_in_old, np.where((shifted >= 0) & (shifted < old_rows), shifted, -1))


def _of_rows(flagged: Flags, log: Fingerprint) -> Flags:
    """The episodes that have a flagged row."""
    return np.logical_or.reduceat(flagged, log.offsets[:-1].astype(np.intp))


def _match_windows(old: Integers, new: Integers) -> Integers:
    """Each new row's position in the old log, or -1, from long runs of rows that both have."""
    row_in_old = np.full(len(new), -1)
    old_rows, new_rows = RollingHash(old), RollingHash(new)
    length = telling_length(old_rows, min(len(old), len(new)))
    if length is None:
        return row_in_old
    old_windows, new_windows = old_rows.windows(length), new_rows.windows(length)
    if not len(_common(old_windows, new_windows)):
        return row_in_old
    from pandas import Index

    start_in_old = Index(old_windows).get_indexer(Index(new_windows))
    starts = np.flatnonzero(start_in_old >= 0)
    shifts = start_in_old[starts] - starts
    if _repeats_a_design(old, new, int(shifts[len(shifts) // 2])):
        return row_in_old
    rows = np.arange(starts[0], len(new))
    latest = np.searchsorted(starts, rows, "right") - 1
    row_in_old[rows] = np.where(rows < starts[latest] + length, rows + shifts[latest], -1)
    return row_in_old


def _common(one: Integers, other: Integers) -> Integers:
    """The values of `other` that `one` has too. Sorting both first is the quick way."""
    one, other = np.sort(one), np.sort(other)
    return other[one[np.searchsorted(one, other).clip(max=len(one) - 1)] == other]


def _repeats_a_design(old: Integers, new: Integers, shift: int) -> bool:
    """Whether the same actions were taken again, and brought rewards of their own."""
    old, new = old[max(shift, 0) :], new[max(-shift, 0) :]
    old, new = old[: len(new)], new[: len(old)]
    if ((old ^ new) >> np.uint64(32)).any():
        return False
    rewards = new.astype(np.uint32)
    differing_by_chance = (rewards != np.roll(rewards, 1)).sum()
    return bool((old != new).sum() > differing_by_chance / 10)


class _Tally(NamedTuple):
    """The distinct hashes of two logs' episodes."""

    of_old: Integers
    of_new: Integers
    """Which of them each episode has."""
    in_old: Integers
    in_new: Integers
    """How often each of them occurs."""

    @classmethod
    def of(cls, old: Integers, new: Integers) -> "_Tally":
        from pandas import factorize

        codes, distinct = factorize(np.concatenate([old, new]))
        of_old, of_new = codes[: len(old)], codes[len(old) :]
        in_old = np.bincount(of_old, minlength=len(distinct))
        return cls(of_old, of_new, in_old, np.bincount(of_new, minlength=len(distinct)))

    def is_paired(self) -> Flags:
        """Which hashes occur once in each log."""
        return (self.in_old == 1) & (self.in_new == 1)

    def pairs_within(self) -> int:
        """How many hashes occur twice in one log, and not in the other."""
        return int(((self.in_old + self.in_new == 2) & (self.in_old != 1)).sum())

    def chance_across(self) -> float:
        """The chance that two episodes, drawn from both logs together, come from one each."""
        old, new = len(self.of_old), len(self.of_new)
        return 2 * old * new / ((old + new) * (old + new - 1))

    def pairs_by_chance(self) -> float:
        """How many hashes would occur once in each log, if the logs were independent."""
        chance = self.chance_across()
        return self.pairs_within() * chance / (1 - chance) if chance < 1 else np.inf

    def shows_overlap(self) -> bool:
        """A binomial test: in independent logs, equal episodes fall across them only by chance."""
        from scipy.special import bdtrc

        across = int(self.is_paired().sum())
        if across == 0 or self.pairs_by_chance() > _MOST_CHANCE_PAIRS * across:
            return False
        p_value = bdtrc(across - 1, across + self.pairs_within(), self.chance_across())
        return bool(p_value < _PAIRS_LEVEL)


def _match_episodes(old: Fingerprint, chose: Flags, new: Fingerprint) -> Flags | None:
    """Match whole episodes in any order. None means that nothing shows the logs to overlap."""
    rows = len(new.outcomes)
    full = _Tally.of(full_hashes(old), full_hashes(new))
    if (full.in_old == full.in_new).all() and is_distinctive(full.of_new, rows, in_order=False):
        return _subtract(full, chose)
    if full.shows_overlap() and not _revisits_units(old, new, full):
        return _subtract(full, chose)

    outcomes = _Tally.of(outcome_hashes(old), outcome_hashes(new))
    if outcomes.shows_overlap():
        return _subtract(outcomes, chose)
    is_the_same = (outcomes.in_old == outcomes.in_new).all()
    if is_the_same and is_distinctive(outcomes.of_new, rows, in_order=False):
        if outcomes.in_old.max() == 1:
            return _subtract(outcomes, chose)
        return np.ones(len(new.states), bool)  # Without states, any of them may be one that chose.
    return None


def _revisits_units(old: Fingerprint, new: Fingerprint, full: _Tally) -> bool:
    """Whether the logs have the same rare states with other outcomes, as a panel's waves do."""
    states = _Tally.of(old.states, new.states)
    near_misses = states.is_paired()[states.of_new] & (full.in_old[full.of_new] == 0)
    return bool(near_misses.sum() > 2 * states.pairs_by_chance())


def _subtract(tally: _Tally, chose: Flags) -> Flags:
    """Flag as many new episodes of each hash as chose. Equal episodes are exchangeable.

    Where neither log holds the other, episodes that recur are taken to be shared as often as those
    that do not. Leaving out only the rare ones would bias the rest.
    """
    counts = np.bincount(tally.of_old[chose], minlength=len(tally.in_old))
    is_single = tally.in_old == 1
    if (tally.in_new > tally.in_old).any() and is_single.any():
        share = (tally.in_new[is_single] > 0).mean()
        counts = np.where(is_single, counts, np.rint(share * counts))
    order = np.argsort(tally.of_new, kind="stable")
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - offsets_of(tally.in_new)[tally.of_new[order]]
    return rank < counts[tally.of_new]
