"""The states and actions of a log's table, and whether the states are labels or covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags, Integers
from sterling.errors import SterlingError
from sterling.formats.numbers import read_numbers
from sterling.formats.table import DataTable, simplified
from sterling.models.log_covariates import (
    MOST_CODES,
    is_numeric,
    read_covariates,
    sampled_texts,
)
from sterling.models.log_roles import LOG_ALIASES, refuse_cells, state_names
from sterling.models.log_vectors import Spread, holds_images, read_images
from sterling.spaces import Covariates, Labels, Space, Vector
from sterling.spaces.columns import check_spelled_alike, read_labels

# All of these limits are ours.
_MAX_FRACTIONAL_LABELS = 100
"""A column with fractions and more values than this is a covariate."""

_MAX_SHARE_ALONE = 0.1
"""Labels are too fine if a larger share of the rows are alone in their state and action."""

_MAX_SMALL_WORLD = 200
"""A log of several steps with no more states than this keeps its labels, however few its rows."""

_MAX_LABELS_OF_ONE_NUMBER = 100
"""One column of whole numbers is no covariate unless it has more values than this."""

_RELATIVE_ROUNDING = 1e-5
_ABSOLUTE_ROUNDING = 1e-9
"""Numbers with fractions that are this close are the same, as they may be in single precision."""

_STATE_HEADINGS = {simplified(heading) for heading in ("state", *LOG_ALIASES["state"])}


class LoggedStates(NamedTuple):
    """The states of a table, in the order of its rows."""

    space: Space
    state: Array
    next_state: Array | None
    """None if the table has no next states. A blank is -1 or NaN."""
    reason: str
    """Why they are labels or covariates, for summaries."""

    def differ(self, one: Array, other: Array) -> Flags:
        """Whether two columns of states differ in each row."""
        if one.ndim == 1:
            return one != other
        is_same = np.isclose(one, other, _RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING)
        if isinstance(self.space, Covariates):
            exact = self.space.exact_slots
            is_same[:, exact] = one[:, exact] == other[:, exact]
        return np.asarray(~is_same.all(axis=1))


def read_states(spread: Spread, continuous: bool | None) -> LoggedStates:
    """The states, as far as their own columns decide. `reconsidered` looks at the rest."""
    table, columns, _ = spread
    if not columns.state:
        return LoggedStates(Labels(range(1)), np.zeros(len(table), np.int64), None, "")
    if columns.next_state and len(columns.state) != len(columns.next_state):
        raise SterlingError(f"{table.name}: state and next_state must have as many columns.")
    if holds_images(table, columns.state[0]):
        return _logged(*read_images(table, columns.state + columns.next_state), "")
    if continuous is not None:
        read = _as_covariates if continuous else _as_labels
        return read(spread, f"as continuous={continuous} says")
    for column in columns.state:
        if _has_many_fractions(table, column):
            return _as_covariates(spread, f"since {table.headings[column]!r} has fractions")
    if not columns.link_rows and len(columns.state) > 1:
        # A sample of the rows often settles it, and saves making a label of every row.
        for column in columns.state:
            if is_numeric(table, column) and len(sampled_texts(table, column)) > MOST_CODES:
                return _as_covariates(spread, _measures(table.headings[column]))
    return _as_labels(spread, "")


def reconsidered(
    spread: Spread, states: LoggedStates, action: Array, has_single_steps: bool
) -> LoggedStates:
    """Covariates in the place of labels that are too fine to learn from."""
    labels = states.space
    table, columns, _ = spread
    if not isinstance(labels, Labels) or not columns.state:
        return states
    if len(columns.state) == 1 and not _are_vectors(labels):
        is_own = simplified(table.headings[columns.state[0]]) not in _STATE_HEADINGS
        has_many = has_single_steps and is_own and len(labels) > _MAX_LABELS_OF_ONE_NUMBER
        are_numbers = has_many and 2 * sum(type(label) is int for label in labels) > len(labels)
        if are_numbers and (reason := _too_fine(states.state, action)):
            return _as_covariates(spread, reason, is_scalar=True)
        return states
    if not has_single_steps and len(labels) <= _MAX_SMALL_WORLD:
        return states
    reason = _too_fine(states.state, action)
    if not reason and (has_single_steps or len(columns.state) == 1):
        reason = _measured_field(labels, has_single_steps)
    return _as_covariates(spread, reason) if reason else states


def _too_fine(state: Integers, action: Array) -> str:
    """The reason, if too many rows are alone in their state and action."""
    pair = state if action.ndim > 1 else state * (int(action.max()) + 1) + action
    is_dense = pair.max() < 4 * len(pair)
    counts = np.bincount(pair) if is_dense else np.unique(pair, return_counts=True)[1]
    share = np.count_nonzero(counts == 1) / len(pair)
    if share <= _MAX_SHARE_ALONE:
        return ""
    return f"since {share:.0%} of the rows are alone in their state and action"


def _measured_field(labels: Labels, has_single_steps: bool) -> str:
    """The reason, if a field of the labels is a number that measures something."""
    for position, values in enumerate(zip(*labels, strict=True)):
        name = labels.headings[position] if len(labels.headings) > 1 else f"state_{position}"
        numbers = {value for value in values if isinstance(value, int | float)}
        if len(numbers) > _MAX_FRACTIONAL_LABELS and any(number % 1 for number in numbers):
            return f"since {name!r} has fractions"
        if has_single_steps and len(numbers) > MOST_CODES:
            return _measures(name)
    return ""


def _measures(name: str) -> str:
    return f"since {name!r} is a number with over {MOST_CODES} values"


def _are_vectors(labels: Labels) -> bool:
    """Whether the labels are tuples of one length, and have no tuples in them."""
    first = labels[0]
    if not isinstance(first, tuple) or any(isinstance(item, tuple) for item in first):
        return False
    return all(isinstance(label, tuple) and len(label) == len(first) > 0 for label in labels)


def _has_many_fractions(table: DataTable, column: int) -> bool:
    """Numbers with fractions are no labels, unless they take a few values again and again."""
    sample = table.only(column).sample()
    try:
        [values] = read_numbers(sample, [0])
    except SterlingError:
        # A blank or a stray word must not turn the numbers into labels. Reading them will name it.
        texts = sampled_texts(table, column)
        has_many_values = len(texts) > max(min(_MAX_FRACTIONAL_LABELS, len(sample) / 2), MOST_CODES)
        has_marks = any("." in text.rstrip("0.") or "," in text for text in texts)
        return has_many_values and has_marks and is_numeric(table, column)
    has_many_values = len(np.unique(values)) > min(_MAX_FRACTIONAL_LABELS, len(values) / 2)
    return has_many_values and bool((values[np.isfinite(values)] % 1).any())


def _groups(spread: Spread) -> list[list[int]]:
    columns = spread.columns
    return [columns.state, columns.next_state] if columns.next_state else [columns.state]


def _names(spread: Spread) -> tuple[str, ...]:
    return state_names([spread.table.headings[column] for column in spread.columns.state])


def _logged(space: Space, values: Sequence[Array], reason: str) -> LoggedStates:
    return LoggedStates(space, values[0], values[1] if len(values) > 1 else None, reason)


def _as_labels(spread: Spread, reason: str) -> LoggedStates:
    labels, positions = _read_labels(spread.table, _groups(spread), "state" in spread.tuples)
    return _logged(Labels(labels.items, _names(spread)), positions, reason)


def _as_covariates(spread: Spread, reason: str, is_scalar: bool = False) -> LoggedStates:
    table, columns, _ = spread
    if len(columns.state) > 1 or not isinstance(table.columns[columns.state[0]][0], tuple):
        return _logged(*read_covariates(table, _groups(spread), _names(spread), is_scalar), reason)
    labels, positions = _read_labels(table, _groups(spread), as_tuples=False)
    if not _are_vectors(labels):
        raise SterlingError(f"{table.name}: covariates need tuples of one length, not {labels}.")
    space, flat = Covariates.of_labels(labels)
    with_blank = np.vstack([flat, np.full(space.size, np.nan)])
    return _logged(space, [with_blank[column] for column in positions], reason)


def read_actions(spread: Spread) -> tuple[Space, Array]:
    """The actions are vectors if a column has many fractions, and otherwise labels."""
    table = spread.table
    columns = spread.columns.action
    if not any(_has_many_fractions(table, column) for column in columns):
        labels, [positions] = _read_labels(table, [columns], "action" in spread.tuples)
        return labels, positions
    from gymnasium.spaces import Box

    numbers = read_numbers(table, columns)
    for column, values in zip(columns, numbers, strict=True):
        refuse_cells(table, ~np.isfinite(values), column, "but must be a finite number")
    vectors = np.column_stack(numbers)
    return Vector(Box(vectors.min(axis=0), vectors.max(axis=0), dtype=np.float64)), vectors


def _read_labels(
    table: DataTable, groups: list[list[int]], as_tuples: bool
) -> tuple[Labels, list[Integers]]:
    """The labels, and the positions of each group's among them.

    Only the groups after the first may have blanks, which are -1.
    """
    first_group = groups[0]
    labels, found = read_labels(table, *groups, optional=len(groups) > 1)
    # A frame's columns are views of the caller's memory, and compiled code trusts these indices,
    # so they are copied.
    is_typed = not table.is_text(first_group[0])
    positions: list[Integers] = [column.astype(np.int64, copy=is_typed) for column in found]
    check_spelled_alike(table, first_group[0], labels, positions)
    if isinstance(labels.items, range):
        return labels, positions
    if as_tuples:
        labels = Labels(list(map(tuple, labels)))
    are_tuples = len(first_group) > 1
    is_blank = np.array([label is None or (are_tuples and None in label) for label in labels])
    if not is_blank.any():
        return labels, positions
    lacks_value = is_blank[positions[0]]
    if lacks_value.any():
        label = labels[positions[0][lacks_value.argmax()]]
        column = first_group[label.index(None) if are_tuples else 0]
        fault = f"but the state needs a value in each column. {table.advice_on_blanks}"
        refuse_cells(table, lacks_value, column, fault)
    kept = Labels([label for label, blank in zip(labels, is_blank, strict=True) if not blank])
    new_position = np.where(is_blank, -1, np.cumsum(~is_blank) - 1)
    return kept, [new_position[column] for column in positions]
