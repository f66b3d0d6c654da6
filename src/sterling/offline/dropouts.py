"""Episodes that were cut off before their first decision led anywhere."""

import numpy as np

from sterling.arrays import Array, Integers
from sterling.models.log import Log
from sterling.offline.nuisance import Standardizer
from sterling.spaces import Labels

_NEIGHBORS = 5
"""Ours. Among covariates, a donor is one of so many nearest rows."""


def with_every_start(log: Log, seed: int) -> Log:
    """The log, in which each such episode has the next state of a similar one: a hot-deck draw.

    Leaving them out would leave out their first states, and those who drop out are seldom typical.
    """
    rows = log.rows
    first = log.offsets[:-1]
    lost = first[~rows.followed[first]]
    donors = first[rows.followed[first] & ~rows.terminated[first]]
    if not (len(lost) and len(donors) and isinstance(log.actions, Labels)):
        return log
    rng = np.random.default_rng(seed)
    next_state = rows.next_state.copy()
    followed = rows.followed.copy()
    for action in np.unique(rows.action[lost]):
        own_lost = lost[rows.action[lost] == action]
        own_donors = donors[rows.action[donors] == action]
        if len(own_donors):
            draw = _of_the_same_state if isinstance(log.states, Labels) else near_rows
            donor = draw(rows.state, own_lost, own_donors, rng)
            next_state[own_lost[donor >= 0]] = rows.next_state[donor[donor >= 0]]
            followed[own_lost[donor >= 0]] = True
    rows = rows._replace(next_state=next_state, followed=followed)
    return Log.of(log.states, log.actions, rows, log.offsets, log.sign, log.name, log.notes)


def _of_the_same_state(
    state: Array, lost: Integers, donors: Integers, rng: np.random.Generator
) -> Integers:
    """A donor for each lost row, or -1."""
    donors = donors[np.argsort(state[donors], kind="stable")]
    start = np.searchsorted(state[donors], state[lost], side="left")
    stop = np.searchsorted(state[donors], state[lost], side="right")
    drawn = start + (rng.random(len(lost)) * (stop - start)).astype(np.int64)
    return np.where(stop > start, np.append(donors, -1)[drawn], -1)


def near_rows(state: Array, lost: Integers, donors: Integers, rng: np.random.Generator) -> Integers:
    """For each lost row, one of the donors whose covariates are nearest."""
    from sklearn.neighbors import NearestNeighbors

    standardize = Standardizer.of(state[donors])
    count = min(_NEIGHBORS, len(donors))
    search = NearestNeighbors(n_neighbors=count).fit(standardize(state[donors]))
    nearest = search.kneighbors(standardize(state[lost]), return_distance=False)
    return donors[nearest[np.arange(len(lost)), rng.integers(count, size=len(lost))]]
