"""States that look like typos for other states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.models.arguments import StartLike, TerminalLike
from sterling.models.draft import Draft
from sterling.models.endings import implicit_terminal_states
from sterling.models.start import start_distribution
from sterling.spaces import Labels
from sterling.spaces.spelling import look_alikes
from sterling.spaces.tuples import IntegerTuples

_TIMES_AS_COMMON = 5
_MOST_SUSPECTS = 20
"""In data, a typo is among so many rarest words, and what it means is so many times as common.
The numbers are ours."""


class Typo(NamedTuple):
    """The position of a state that looks misspelled, and the label that was probably meant."""

    state: int
    meant: object


def check_spelling(draft: Draft, terminal: TerminalLike | None, start: StartLike | None) -> None:
    """Refuse what a typo in a state leaves: a state with no rows, or one that is never entered.

    The first would pass for terminal, and the second would take actions from the state it means.
    """
    are_numbers = isinstance(draft.states.items, range) or isinstance(draft.states, IntegerTuples)
    if are_numbers or not draft.may_have_typos:
        return
    if terminal is None:
        check_states_without_rows(draft)
    _check_states_never_entered(draft, start)


def misspelled_next_states(draft: Draft) -> list[Typo]:
    """The states with no pairs that look like typos for states that have some."""
    return _find_typos(draft.states, implicit_terminal_states(draft), draft.has_pairs())


def check_states_without_rows(draft: Draft) -> None:
    """Refuse a next state that has no rows, if it looks like a state that has some."""
    if typos := misspelled_next_states(draft):
        state, meant = typos[0]
        raise draft.outcome_error(
            int(np.argmax(draft.next_state == state)),
            f"the next state {draft.states[state]!r} has no rows, but {meant!r} has. Spell "
            "them alike or, if episodes do end there, name the terminal states with terminal= "
            "(--terminal).",
        )
    if not draft.rows_without_columns:
        return
    without_rows = np.flatnonzero(implicit_terminal_states(draft))
    if len(without_rows):
        raise SterlingError(
            f"The matrix has a row but no column for {draft.rows_without_columns[0]!r}, and a "
            f"column but no row for {draft.states[int(without_rows[0])]!r}. Label them alike or, "
            "if episodes do end in the second, name it in terminal= (--terminal)."
        )


def _check_states_never_entered(draft: Draft, start: StartLike | None) -> None:
    states = draft.states
    entered = np.zeros(len(states), bool)
    entered[draft.next_state] = True
    suspects = draft.has_pairs() & ~entered
    if start is not None and suspects.any():
        suspects &= start_distribution(start, states) == 0
    for state, meant in _find_typos(states, suspects, entered):
        pairs = np.flatnonzero(draft.state == state)
        meant_actions = draft.action[draft.state == states.find(meant)]
        if np.isin(draft.action[pairs], meant_actions).any():
            continue  # Both have rows for the same action, so they are different states.
        raise draft.pair_error(
            int(pairs[0]),
            f"nothing leads to the state {states[state]!r}, and {meant!r} lacks its "
            "rows. Spell them alike or, if episodes do begin there, name it in start= "
            "(--start).",
        )


def rare_misspellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The words in some data that are one slip of typing from a far commoner one, and that one."""
    words = Labels(list(counts))
    count = np.array(list(counts.values()))
    found = {}
    for suspect in np.argsort(count, kind="stable")[:_MOST_SUSPECTS].tolist():
        is_common = count >= _TIMES_AS_COMMON * count[suspect]
        if not is_common.any():
            break
        for typo in _find_typos(words, np.arange(len(words)) == suspect, is_common):
            found[str(words[typo.state])] = str(typo.meant)
    return found


def _find_typos(states: Labels, suspects: Flags, candidates: Flags) -> list[Typo]:
    """The suspects whose labels are one slip of typing away from that of a candidate."""
    labels = [states[state] for state in np.flatnonzero(suspects).tolist()]
    if not labels or not any(map(_has_text, states)):
        return []
    found = look_alikes(labels, states.take(np.flatnonzero(candidates)).tolist())
    return [Typo(states.find(label), meant) for label, meant in found]


def _has_text(label: object) -> bool:
    if isinstance(label, tuple):
        return any(map(_has_text, label))
    return isinstance(label, str)
