"""The states and actions of a log that look like typos for others."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from sterling.arrays import Array, Flags
from sterling.models.log_data import LogRows
from sterling.models.typos import rare_misspellings
from sterling.spaces import Covariates, Labels, Space
from sterling.text import plural, shortened

# All of these limits are ours.
_MOST_LABELS = 20_000
"""Among more labels, the search would slow the reading down."""

_MOST_WORDS = 200
"""A column with more words holds names, such as those of towns, which may well be alike."""

_MOST_NAMED = 3


def possible_typos(states: Space, actions: Space, rows: LogRows, is_last: Flags) -> str:
    """A phrase on the rare words that look like slips for common ones. It is empty if none does.

    `rows.followed` must mark only the rows that have a next state.
    """
    last_states = rows.next_state[is_last & rows.followed]
    columns = [*_word_counts(states, rows.state, last_states), *_word_counts(actions, rows.action)]
    phrases = [
        f"{shortened(repr(word))} ({plural(counts[word], 'row')}) for {shortened(repr(meant))}"
        for counts in columns
        if len(counts) <= _MOST_WORDS
        for word, meant in rare_misspellings(counts).items()
    ]
    if not phrases:
        return ""
    more = f" and {len(phrases) - _MOST_NAMED:,} more" if len(phrases) > _MOST_NAMED else ""
    return f"{', '.join(phrases[:_MOST_NAMED])}{more}; they count as different unless spelled alike"


def _word_counts(space: Space, *parts: Array) -> Iterator[Counter[str]]:
    """For each column of the space that has words, how often each comes in these rows."""
    by_column: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for values in parts:
        for column, value, count in _counted_values(space, values):
            # A single letter is a code, and a slip would not show in it.
            if isinstance(value, str) and len(value) > 1 and count:
                by_column[column][value] += count
    yield from by_column.values()


def _counted_values(space: Space, values: Array) -> Iterator[tuple[int, object, int]]:
    """The position of a column, a value in it, and a number of rows that have that value."""
    if isinstance(space, Covariates):
        coded = zip(space.columns, space._codes(values), strict=True)
        for column, (covariate, codes) in enumerate(coded):
            if covariate.levels:
                counts = np.bincount(codes, minlength=len(covariate.levels))
                for level, count in zip(covariate.levels, counts.tolist(), strict=True):
                    yield column, level, count
    elif isinstance(space, Labels) and len(space) <= _MOST_LABELS:
        counts = np.bincount(values, minlength=len(space))
        for label, count in zip(space, counts.tolist(), strict=True):
            for column, value in enumerate(label if isinstance(label, tuple) else [label]):
                yield column, value, count
