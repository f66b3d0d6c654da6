"""The maximum-likelihood model of a log: the observed frequencies of next states and rewards."""

from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Floats, Integers
from sterling.errors import SterlingError
from sterling.models.counts import StepCounts
from sterling.models.draft import Draft
from sterling.models.log import Log, check_log
from sterling.models.log_data import LogRows, explored_steps
from sterling.models.reward_levels import reward_levels
from sterling.models.using_logs import reading_lines
from sterling.spaces import Labels
from sterling.text import plural

_MAX_TRANSITIONS = 2**61
"""Each possible transition needs two keys in a signed 64-bit integer, with a bit to spare."""


class LoggedOutcomes(NamedTuple):
    """The distinct outcomes among the rows of a log."""

    of_row: Integers
    """The outcome of each row."""
    pair: Integers
    """For each outcome, state · actions + action."""
    next_state: Integers
    terminated: Flags


def outcomes_of(rows: LogRows, state_count: int, action_count: int) -> LoggedOutcomes:
    """Group the rows by their state, action, next state and termination."""
    from pandas import factorize

    # This is one expression so that NumPy can reuse its temporary arrays.
    of_row, keys = factorize(
        ((rows.state * action_count + rows.action) * state_count + rows.next_state) * 2
        + rows.terminated
    )
    pair, next_state = np.divmod(keys // 2, state_count)
    return LoggedOutcomes(of_row, pair, next_state, terminated=keys % 2 == 1)


def draft_of_counts(
    states: Labels,
    actions: Labels,
    pair: Integers,
    next_state: Integers,
    terminated: Flags,
    count: Array,
    reward: Floats,
) -> tuple[Draft, StepCounts]:
    """From one row for each outcome that was seen. An action never taken is unavailable."""
    kept = explored_steps(pair // len(actions), next_state, terminated, len(states))
    logged = np.bincount(pair, count).astype(float)
    if not kept.all():
        pair, next_state, terminated = pair[kept], next_state[kept], terminated[kept]
        count, reward = count[kept], reward[kept]
    state, action = np.divmod(pair, len(actions))
    steps = np.bincount(pair, count).astype(float)
    draft = Draft.of_rows(
        states,
        actions,
        state,
        action,
        next_state=next_state,
        probability=count / steps[pair],
        reward=reward,
        terminated=terminated,
    )
    keys = draft.pair_keys()
    return draft, StepCounts(keys, steps[keys], logged[keys] - steps[keys])


def draft_of_rows(
    states: Labels, actions: Labels, rows: LogRows, sign: float
) -> tuple[Draft, StepCounts]:
    """From logged steps. A transition has an outcome for each level of its rewards."""
    of_row, pair, next_state, terminated = outcomes_of(rows, len(states), len(actions))
    # In order of pair, the levels need no sorting, which would copy them all.
    order = np.argsort(pair, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    transition, count, reward = reward_levels(np.take(place, of_row, out=of_row), rows.reward)
    del of_row
    transition = order[transition]
    reward *= sign
    return draft_of_counts(
        states,
        actions,
        pair[transition],
        next_state[transition],
        terminated[transition],
        count,
        reward,
    )


def draft_of_log(log: Log) -> tuple[Draft, StepCounts, str]:
    """The draft, its counts, and a sentence on how much data stands behind it."""
    check_log(log, "from_log")
    log = log.as_labels()
    states, actions = log.states, log.actions
    if not (isinstance(states, Labels) and isinstance(actions, Labels)):
        raise SterlingError("from_log needs actions that are labels, not features. Round them.")
    rows = log.followed().rows
    if len(states) ** 2 * len(actions) > _MAX_TRANSITIONS:
        raise SterlingError(f"{log.name} has too many states and actions for a model.")
    draft, counts = draft_of_rows(states, actions, rows, log.sign)

    visits = counts.steps + counts.left_out
    evidence = f"{plural(len(log), 'step')} in {plural(log.episodes, 'episode')}"
    if unused := len(log) - int(counts.steps.sum()):
        evidence += f", less {unused:,} after which the log shows no more"
    evidence += (
        f"; {plural(len(visits), 'pair')} of state and action, with a median of "
        f"{np.median(visits):,.0f} steps each and {visits.min():,.0f} at the least"
    )
    return draft.with_notes(reading_lines(log)), counts, evidence


def start_of(log: Log) -> Floats:
    """The share of the log's episodes that start in each state."""
    log = log.as_labels()
    assert isinstance(log.states, Labels)
    first_states = log.rows.state[log.offsets[:-1]]
    return np.bincount(first_states, minlength=len(log.states)) / log.episodes
