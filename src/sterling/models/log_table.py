"""A table with a row for each step, as a checked log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers, offsets_of
from sterling.errors import SterlingError
from sterling.formats import cells
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.log_covariates import read_covariates
from sterling.models.log_data import LogData, LogRows
from sterling.models.log_episodes import (
    EndFlags,
    check_ends_come_last,
    find_episodes,
    next_states,
    terminated_rows,
)
from sterling.models.log_roles import (
    LOG_ALIASES,
    LogColumns,
    find_columns,
    refuse_cells,
    state_names,
)
from sterling.models.matrix_layout import find_matrix
from sterling.models.validation import MAX_REWARD
from sterling.spaces import Labels, Space, Vector
from sterling.spaces.columns import check_spelled_alike, read_labels

ROLES = tuple(LOG_ALIASES)

_NOT_FINITE = "but must be a finite number"

_MAX_FEATURE = 1e30
"""The largest size of a feature. The limit is ours, and is well within single precision."""

_MAX_PROBABILITY = 1 + 1e-6
"""A logged probability may pass 1 by the rounding of single precision. The margin is ours."""

_SAMPLED_ROWS = 10_000
"""How many rows are looked at to tell features from labels. The number is ours."""

_MAX_FRACTIONAL_LABELS = 100
"""A column with fractions and more values than this holds features. The limit is ours."""


def log_of_table(table: DataTable, ends: str | None, continuous: bool | None) -> LogData:
    """The arguments are those of `Log`."""
    if ends is not None:
        checks.choice("ends", ends, ("terminated", "truncated"))
    table = replace(table, aliases=LOG_ALIASES)
    columns = find_columns(table)
    table.require_rows()
    if ends is not None and not columns.link_rows:
        raise SterlingError(
            f"{table.name} has no column of episodes for ends= to speak of. Name it with "
            "columns={'episode': ...} (--column episode=...)."
        )
    if continuous is not None:
        continuous = checks.flag("continuous", continuous)
        if continuous and not columns.state:
            raise table.lacking("state")

    reward, probability = _read_rewards_and_probabilities(table, columns)
    states, state, logged_next_state = _read_states(table, columns, continuous)
    actions, [action] = _read_values(table, [columns.action], continuous=None)
    flags = EndFlags.read(table, columns)
    flagged = flags.any(len(table))
    episodes = find_episodes(table, columns, flagged, state, logged_next_state)

    order = episodes.order
    terminated = terminated_rows(table, columns, flags.at(order), episodes.is_last, ends)
    check_ends_come_last(table, episodes, flagged[order])
    state = state[order]
    if logged_next_state is not None:
        logged_next_state = logged_next_state[order]
    next_state, is_known = next_states(table, episodes, state, logged_next_state)
    # A frame's columns are views of the caller's memory, and compiled code trusts these indices,
    # so they are copied.
    rows = LogRows(
        state=np.array(state),
        action=np.array(action[order]),
        reward=np.array(reward[order]),
        next_state=next_state,
        terminated=np.array(terminated),
        followed=is_known | terminated,
        probability=None if probability is None else np.array(probability[order]),
    )
    lengths = np.diff(np.flatnonzero(episodes.is_last), prepend=-1)
    return LogData(
        states=states,
        actions=actions,
        rows=rows,
        offsets=offsets_of(lengths),
        sign=-1.0 if columns.cost else 1.0,
        name=table.name,
        notes=table.describe({}, _unused_columns(table, columns)),
    )


def looks_like_log(table: DataTable) -> bool:
    """A model's table is a matrix, or has next states and their probabilities and no episodes."""
    if find_matrix(table) is not None:
        return False
    has_next_state = bool(table.find("next_state")) or any(
        simplified(heading).startswith("next") for heading in table.headings
    )
    as_log = replace(table, aliases=LOG_ALIASES)
    if as_log.find("episode") or as_log.find("truncated"):
        return True
    return not (has_next_state and table.find("probability"))


def _unused_columns(table: DataTable, columns: LogColumns) -> list[int]:
    used = {column for role in columns for column in role}
    others = [column for column in range(len(table.headings)) if column not in used]
    return [column for column in others if not cells.is_empty(table, column)]


def _read_rewards_and_probabilities(
    table: DataTable, columns: LogColumns
) -> tuple[Floats, Floats | None]:
    """They are read together because they share one decimal mark. Costs become rewards."""
    [payoff_column] = columns.reward or columns.cost
    numbers = read_numbers(table, [payoff_column], columns.probability)
    payoff = numbers[0]
    refuse_cells(table, ~(np.abs(payoff) <= MAX_REWARD), payoff_column, _NOT_FINITE)
    reward = -payoff if columns.cost else payoff
    if not columns.probability:
        return reward, None
    probability = numbers[1]
    is_valid = (probability > 0) & (probability <= _MAX_PROBABILITY)
    fault = "but the probability of an action that was taken is above 0 and at most 1"
    refuse_cells(table, ~is_valid, columns.probability[0], fault)
    return reward, np.minimum(probability, 1)


def _read_states(
    table: DataTable, columns: LogColumns, continuous: bool | None
) -> tuple[Space, Array, Array | None]:
    """The space of the states, each row's state, and its next state if the table has those."""
    if not columns.state:
        return Labels(range(1)), np.zeros(len(table), np.int64), None
    if columns.next_state and len(columns.state) != len(columns.next_state):
        raise SterlingError(f"{table.name}: state and next_state must have as many columns.")
    groups = [columns.state, columns.next_state] if columns.next_state else [columns.state]
    names = state_names([table.headings[column] for column in columns.state])
    if continuous is None:
        continuous = any(_holds_features(table, column) for column in columns.state)
    space: Space
    values: Sequence[Array]
    if continuous:
        space, values = read_covariates(table, groups, names)
    else:
        labels, values = _read_labels(table, groups)
        space = Labels(labels.items, names)
    return space, values[0], values[1] if columns.next_state else None


def _read_values(
    table: DataTable, groups: list[list[int]], continuous: bool | None
) -> tuple[Space, list[Array]]:
    """One space for some groups of columns, and each group's values in it.

    Only the groups after the first may have blanks.
    """
    if continuous is None:
        continuous = any(_holds_features(table, column) for column in groups[0])
    return _read_features(table, groups) if continuous else _read_labels(table, groups)


def _holds_features(table: DataTable, column: int) -> bool:
    """Numbers with fractions are features, unless they take a few values again and again."""
    sample = table.head(_SAMPLED_ROWS)
    try:
        [values] = read_numbers(sample, [column])
    except SterlingError:
        return False
    has_many_values = len(np.unique(values)) > min(_MAX_FRACTIONAL_LABELS, len(values) / 2)
    return has_many_values and bool((values[np.isfinite(values)] % 1).any())


def _read_features(table: DataTable, groups: list[list[int]]) -> tuple[Vector, list[Floats]]:
    """A box that just holds the vectors, and the vectors of each group. A blank is NaN."""
    from gymnasium.spaces import Box

    first_group, *other_groups = groups
    try:
        first = np.column_stack(read_numbers(table, first_group))
    except SterlingError as error:
        raise SterlingError(
            f"{error} These columns are features, so give each category a column of 0 and 1, "
            "or round the numbers and read with continuous=False."
        ) from None
    others = [np.column_stack(read_numbers(table, group, blank=np.nan)) for group in other_groups]
    for column, values in zip(first_group, first.T, strict=True):
        refuse_cells(table, ~(np.abs(values) < _MAX_FEATURE), column, _NOT_FINITE)
    low = first.min(axis=0)
    high = first.max(axis=0)
    for vectors in others:
        filled = np.where(np.isfinite(vectors), vectors, first)
        low = np.minimum(low, filled.min(axis=0))
        high = np.maximum(high, filled.max(axis=0))
    return Vector(Box(low, high, dtype=np.float64)), [first, *others]


def _read_labels(table: DataTable, groups: list[list[int]]) -> tuple[Labels, list[Integers]]:
    """The labels, and the positions of each group's among them. A blank is -1."""
    first_group = groups[0]
    labels, found = read_labels(table, *groups, optional=len(groups) > 1)
    positions: list[Integers] = [np.asarray(column, np.int64) for column in found]
    check_spelled_alike(table, first_group[0], labels, positions)
    if isinstance(labels.items, range):
        return labels, positions
    are_tuples = len(first_group) > 1
    is_blank = np.array([label is None or (are_tuples and None in label) for label in labels])
    if not is_blank.any():
        return labels, positions
    fault = "but the state needs a value in each column"
    refuse_cells(table, is_blank[positions[0]], first_group[0], fault)
    kept = Labels([label for label, blank in zip(labels, is_blank, strict=True) if not blank])
    new_position = np.where(is_blank, -1, np.cumsum(~is_blank) - 1)
    return kept, [new_position[column] for column in positions]
