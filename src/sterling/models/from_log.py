"""The model of observed frequencies and mean rewards."""

from typing import Any

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models.log import Log
from sterling.models.transitions import Draft
from sterling.spaces import Labels
from sterling.spaces.labels import numbered_integers


def draft_of_counts(
    states: Labels,
    actions: Labels,
    pair: Integers,
    next_state: Integers,
    terminated: Flags,
    count: Array,
    reward: Floats,
) -> Draft:
    """From one row for each outcome that was seen. An action never taken is unavailable."""
    probability = count / np.bincount(pair, count)[pair]
    rows: dict[str, Any] = {
        "next_state": next_state,
        "probability": probability,
        "terminated": terminated,
    }
    return Draft.of_rows(states, actions, *np.divmod(pair, len(actions)), reward=reward, **rows)


def check_finite(log: Log, what: str) -> tuple[Labels, Labels]:
    if not isinstance(log, Log):
        raise SterlingError(f"{what} takes a Log, from read_log, Log or collect, not {log!r:.80}.")
    if not (isinstance(log.states, Labels) and isinstance(log.actions, Labels)):
        raise SterlingError(f"{what} needs states and actions that are labels, not features.")
    return log.states, log.actions


def draft_of_log(log: Log) -> tuple[Draft, Any]:
    """It comes with the share of the episodes that began in each state."""
    (states, actions), rows = check_finite(log, "from_log"), log.rows.at(log.rows.followed)
    if not len(rows.state):
        raise SterlingError(f"No row of {log.name} says what followed it.")
    pairs, [pair] = numbered_integers(rows.state * len(actions) + rows.action)
    keys, [outcome] = numbered_integers(
        (pair * len(states) + rows.next_state) * 2 + rows.terminated
    )
    count, (rest, ended) = np.bincount(outcome), np.divmod(np.asarray(keys.items), 2)
    pair, after = np.divmod(rest, len(states))
    reward = log.sign * np.bincount(outcome, rows.reward) / count
    draft = draft_of_counts(
        states, actions, np.asarray(pairs.items)[pair], after, ended > 0, count, reward
    )
    return draft, start_of(log)


def start_of(log: Log) -> Floats:
    assert isinstance(log.states, Labels)
    return np.bincount(log.rows.state[log.offsets[:-1]], minlength=len(log.states)) / log.episodes
