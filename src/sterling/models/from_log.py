"""The model of observed frequencies and mean rewards."""

from typing import Any

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.log import Log, LogRows, check_log, explored
from sterling.spaces import Labels
from sterling.text import plural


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
    kept = explored(pair // len(actions), next_state, terminated, len(states))
    pair, count = pair[kept], count[kept]
    probability = count / np.bincount(pair, count)[pair]
    rows: dict[str, Any] = {
        "next_state": next_state[kept],
        "probability": probability,
        "terminated": terminated[kept],
    }
    return Draft.of_rows(
        states, actions, *np.divmod(pair, len(actions)), reward=reward[kept], **rows
    )


def outcomes_of(rows: LogRows, size: int, width: int) -> tuple[Integers, Integers, Integers, Flags]:
    """Each row's outcome, and each outcome's pair, next state, and whether it terminated."""
    from pandas import factorize

    outcome, keys = factorize(
        ((rows.state * width + rows.action) * size + rows.next_state) * 2 + rows.terminated
    )
    pair, after = np.divmod(keys // 2, size)
    return outcome, pair, after, keys % 2 == 1


def draft_of_log(log: Log) -> tuple[Draft, str]:
    """The draft, and how much data stands behind it."""
    check_log(log, "from_log")
    states, actions, rows = log.states, log.actions, log.followed().rows
    if not (isinstance(states, Labels) and isinstance(actions, Labels)):
        raise SterlingError("from_log needs states and actions that are labels, not features.")
    if len(states) ** 2 * len(actions) > 2**61:
        raise SterlingError(f"{log.name} has too many states and actions for a model.")
    outcome, pair, after, ended = outcomes_of(rows, len(states), len(actions))
    count = np.bincount(outcome)
    reward = log.sign * np.bincount(outcome, rows.reward) / count
    draft = draft_of_counts(states, actions, pair, after, ended, count, reward)
    visits = np.bincount(pair, count)[draft.state * len(actions) + draft.action]
    kept = explored(pair // len(actions), after, ended, len(states))
    evidence = f"{plural(len(log), 'step')} in {plural(log.episodes, 'episode')}"
    if unused := len(log) - int(count[kept].sum()):
        evidence += f", less {unused:,} after which the log shows no more"
    evidence += (
        f"; {plural(len(visits), 'pair')} of state and action, with a median of "
        f"{np.median(visits):,.0f} steps each and {visits.min():,.0f} at the least"
    )
    return draft, evidence


def start_of(log: Log) -> Floats:
    assert isinstance(log.states, Labels)
    return np.bincount(log.rows.state[log.offsets[:-1]], minlength=len(log.states)) / log.episodes
