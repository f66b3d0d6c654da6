"""States that look like slips of typing for other states."""

from typing import Any

import numpy as np

from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.endings import silent_ends
from sterling.models.start import start_distribution
from sterling.spaces import Labels
from sterling.spaces.spelling import look_alikes


def check_spelling(draft: Draft, terminal: Any, start: Any) -> None:
    """Refuse what a slip in typing a state leaves: one with no rows, or one that is never entered.

    The first would pass for terminal, and the second would take actions from the state it means.
    """
    if isinstance(draft.states.items, range) or not draft.may_have_slips:
        return
    listed = draft.has_pairs()
    if terminal is None:
        for state, other in misspelled_ends(draft):
            raise draft.outcome_fault(
                int(np.argmax(draft.next_state == state)),
                f"the next state {draft.states[state]!r} has no rows, but {other!r} has. Spell "
                "them alike or, if episodes do end there, name the terminal states with terminal= "
                "(--terminal).",
            )
        if draft.stray_rows and (ends := silent_ends(draft)).any():
            raise SterlingError(
                f"The matrix has a row but no column for {draft.stray_rows[0]!r}, and a column but "
                f"no row for {draft.states[int(ends.argmax())]!r}. Label them alike or, if "
                "episodes do end in the second, name it in terminal= (--terminal)."
            )
    entered = np.zeros(len(listed), bool)
    entered[draft.next_state] = True
    for state, other in _alike(draft.states, listed & ~entered, entered):
        own = draft.state == state
        shared = np.isin(draft.action[own], draft.action[draft.state == draft.states.find(other)])
        if not shared.any() and not _starts_in(start, draft.states, state):
            raise draft.fault(
                int(own.argmax()),
                f"nothing leads to the state {draft.states[state]!r}, and {other!r} lacks its "
                "rows. Spell them alike or, if episodes do begin there, name it in start= "
                "(--start).",
            )


def _starts_in(start: Any, states: Labels, state: int) -> bool:
    """Whether the user has said that episodes may begin in a state."""
    return (
        start is not None
        and start_distribution(start, states, np.ones(len(states), bool))[state] > 0
    )


def misspelled_ends(draft: Draft) -> list[tuple[int, object]]:
    """Each state with no pairs that looks like a slip for one that has some, with that one."""
    return _alike(draft.states, silent_ends(draft), draft.has_pairs())


def _alike(states: Labels, suspects: Flags, others: Flags) -> list[tuple[int, object]]:
    worded = [states[s] for s in np.flatnonzero(suspects).tolist()]
    if not worded or not any(map(_has_text, states)):
        return []
    found = look_alikes(worded, states.take(np.flatnonzero(others)).tolist())
    return [(states.find(label), other) for label, other in found]


def _has_text(label: object) -> bool:
    return any(map(_has_text, label)) if isinstance(label, tuple) else isinstance(label, str)
