"""Remembering the episodes that chose a policy, and finding them again in a log."""

import math
from weakref import WeakKeyDictionary

import numpy as np

from sterling.arrays import Flags, Integers
from sterling.errors import SterlingError
from sterling.models.fingerprints import (
    RollingHash,
    fingerprint_of,
    full_hashes,
    mixed,
    multiset_digest,
    outcome_hashes,
    selection,
    sequence_digest,
)
from sterling.models.log import Log
from sterling.models.overlap import is_distinctive, shared_episodes, telling_length
from sterling.policies.provenance import DIGEST_MASK, ChosenFrom, Fingerprint, LogDigest, Provenance

_FINGERPRINTS: WeakKeyDictionary[Log, Fingerprint] = WeakKeyDictionary()
"""A log has one fingerprint, whose identity therefore stands for the log's."""


def split_episodes(log: Log, share: float, seed: int) -> Flags:
    """A random share of the episodes, with at least one on each side."""
    if log.episodes < 2:
        raise SterlingError(f"{log.name} has one episode, so none can be held out.")
    count = min(math.ceil(share * log.episodes), log.episodes - 1)
    chosen = np.zeros(log.episodes, bool)
    chosen[np.random.default_rng(seed).permutation(log.episodes)[:count]] = True
    return chosen


def provenance_of(log: Log, share: float = 1.0, seed: int = 0) -> Provenance:
    """For a policy that `split_episodes(log, share, seed)` chose, or by default the whole log."""
    whole, positions = _first_read(log)
    own = _fingerprint(log)
    outcomes = outcome_hashes(own)
    in_any_order = multiset_digest(outcomes)
    digest = LogDigest(
        len(log),
        log.episodes,
        sequence_digest(own.outcomes),
        in_any_order,
        with_states=multiset_digest(outcomes ^ mixed(own.states)),
        selected_from=0 if whole is log else multiset_digest(outcome_hashes(_fingerprint(whole))),
    )
    if share < 1:
        digest = digest._replace(share=float(share), seed=int(seed))
        positions = positions[split_episodes(log, share, seed)]
    chose = np.zeros(whole.episodes, bool)
    chose[positions] = True
    return Provenance((ChosenFrom(digest, _fingerprint(whole), chose),))


def episodes_that_chose(provenance: Provenance | None, log: Log) -> Flags:
    """Which of a log's episodes had a part in a choice, as far as their contents make certain."""
    chose = np.zeros(log.episodes, bool)
    if provenance is None:
        return chose
    whole, positions = _first_read(log)
    for source in provenance.logs:
        if source.whole is None or source.chose is None:
            chose |= _by_digest(source.digest, log)
        elif source.whole is _fingerprint(whole):
            chose |= source.chose[positions]
        else:
            chose |= shared_episodes(source.whole, source.chose, _fingerprint(whole))[positions]
    return chose


def _first_read(log: Log) -> tuple[Log, Integers]:
    """The log before any `select`, and the positions of this one's episodes in it."""
    return log.selected_from or (log, np.arange(log.episodes))


def _fingerprint(log: Log) -> Fingerprint:
    if log not in _FINGERPRINTS:
        _FINGERPRINTS[log] = fingerprint_of(log)
    return _FINGERPRINTS[log]


def _by_digest(digest: LogDigest, log: Log) -> Flags:
    """What a table's short record recognizes: the same episodes, or a run of them in more."""
    whole, positions = _first_read(log)
    chose = _find_digest(digest, whole)
    if chose is not None:
        return chose[positions]
    if whole is not log and (chose := _find_digest(digest, log)) is not None:
        return chose
    # The record cannot say which episodes of this log were selected, so any of them may have been.
    outcomes = outcome_hashes(_fingerprint(log))
    holds_them = multiset_digest(outcomes) == digest.selected_from
    return np.full(log.episodes, holds_them and is_distinctive(outcomes, len(log), in_order=False))


def _find_digest(digest: LogDigest, log: Log) -> Flags | None:
    episodes = _episodes_of_digest(digest, _fingerprint(log))
    if episodes is None:
        return None
    chose = np.zeros(log.episodes, bool)
    chose[episodes] = True
    if digest.share < 1 and _splits_alike(digest, selection(_fingerprint(log), episodes)):
        found = log if chose.all() else log.select(episodes)
        chose[episodes] = split_episodes(found, digest.share, digest.seed)
    return chose


def _episodes_of_digest(digest: LogDigest, log: Fingerprint) -> Integers | None:
    """The episodes that hold the rows that a digest was made of."""
    rows = len(log.outcomes)
    if rows == digest.rows:
        in_order = sequence_digest(log.outcomes) == digest.in_order
        hashes = outcome_hashes(log)
        if not in_order and multiset_digest(hashes) != digest.in_any_order:
            return None
        if multiset_digest(full_hashes(log)) == digest.with_states:
            hashes = full_hashes(log)
        return np.arange(len(hashes)) if is_distinctive(hashes, rows, in_order) else None
    if rows < digest.rows:
        return None
    windows = RollingHash(log.outcomes).windows(digest.rows) & np.uint64(DIGEST_MASK)
    starts = np.flatnonzero(windows == digest.in_order)
    if not len(starts):
        return None
    first, last = int(starts[0]), int(starts[0]) + digest.rows - 1
    if telling_length(RollingHash(log.outcomes[first : last + 1]), digest.rows) is None:
        return None
    first_episode, last_episode = np.searchsorted(log.offsets, [first, last], "right") - 1
    return np.arange(first_episode, last_episode + 1)


def _splits_alike(digest: LogDigest, found: Fingerprint) -> bool:
    """Whether the split can be made again, which takes the same episodes in the same order."""
    is_in_order = sequence_digest(found.outcomes) == digest.in_order
    return is_in_order and multiset_digest(outcome_hashes(found)) == digest.in_any_order
