"""Where episodes end: which states are terminal, and what those pay."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_series
from sterling.spaces.spelling import look_alikes


def with_endings(draft: Draft, terminal: Any, sign: float) -> Draft:
    """The draft in which the states of `terminal` have no actions, and their rewards are paid.

    If `terminal` is given, it must name every state that has no pairs.
    """
    if terminal is not None:
        declared = state_flags("terminal", terminal, draft.states)
        _check_all_named(draft, declared)
        _check_unpaid(draft, declared, sign)
        draft = draft.with_pairs(np.flatnonzero(~declared[draft.state]))
    if draft.state_reward is None:
        return draft
    return paying_once(draft, ~draft.has_pairs())


def state_flags(name: str, given: Any, states: Labels) -> Flags:
    """From a state, a list of states, a flag for each state, or a function of the state."""
    if callable(given):
        return np.array([checks.flag(f"What {name}= returns", given(state)) for state in states])
    if is_series(given) and given.dtype == bool:
        return aligned(name, given, states, fill=0) == 1
    is_one = isinstance(given, str) or not isinstance(given, Collection)
    is_one = is_one or (isinstance(given, tuple) and given in states)
    listed = [given] if is_one else list(given)
    if isinstance(given, Mapping):
        raise SterlingError(f"{name} must list states. Give their rewards with the other rewards.")
    are_flags = all(isinstance(one, bool | np.bool_) for one in listed)
    if are_flags and len(listed) == len(states) and not isinstance(states[0], bool):
        return np.array(listed, bool)
    flags = np.zeros(len(states), bool)
    positions = states.match(Labels(listed))
    if (positions < 0).any():
        unknown = listed[int(positions.argmin())]
        raise SterlingError(f"{name}= names {unknown!r}, which is not one of the states, {states}.")
    flags[positions] = True
    return flags


def is_same_everywhere(rewards: Floats) -> bool:
    """One number for everything is the reward of each step, and says nothing of terminal states."""
    return bool((rewards == rewards.flat[0]).all()) if rewards.size else True


def paying_once(draft: Draft, terminal: Flags) -> Draft:
    """Each terminal state that has a `state_reward` pays it in one last step.

    That step, unlike a reward for arriving, is discounted rightly whatever the discount is.
    """
    rewards = draft.state_reward
    assert rewards is not None
    paying = terminal & (rewards != 0) & ~np.isnan(rewards)
    if is_same_everywhere(rewards) or not paying.any():
        return draft
    # A state that only loops keeps its actions, so that a policy may name any of them.
    looping = paying[draft.state]
    bare = np.flatnonzero(paying & ~draft.has_pairs())
    state = np.append(draft.state[looping], bare)
    action = np.append(draft.action[looping], np.zeros(len(bare), int))
    rest = draft.with_pairs(np.flatnonzero(~looping))
    if rest.terminated is not None:
        rest = replace(rest, terminated=rest.terminated & ~paying[rest.next_state])
    return replace(
        rest.with_loops(state, action, rewards[state], terminated=True), paid_once=paying
    )


def check_no_action_rewards(name: str, rewards: Floats, terminal: Flags, states: Labels) -> None:
    """Refuse an (S, A) array whose row for a terminal state is a reward of that state's own.

    A row that another state has too, such as a cost of one action everywhere, is no such reward.
    """
    rewards = np.nan_to_num(rewards, nan=0, posinf=0, neginf=0) + 0.0
    paying = np.flatnonzero(terminal & rewards.any(axis=1))
    if not len(paying):
        return
    ordinary = {row.tobytes() for row in rewards[~terminal]}
    for state in paying.tolist():
        if rewards[state].tobytes() not in ordinary:
            raise SterlingError(
                f"{name} gives rewards to actions in the terminal state {states[state]!r}, where "
                "none is taken. Set them to 0. To have that state pay once, give one reward for "
                "each state."
            )


def check_spelling(draft: Draft, terminal: Any, start: Any) -> None:
    """Refuse what a slip in typing a state leaves: one with no rows, or one that is never entered.

    The first would pass for terminal, and the second would take actions from the state it means.
    """
    if isinstance(draft.states.items, range):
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
        if draft.stray_rows and (ends := _silent_ends(draft)).any():
            raise SterlingError(
                f"The matrix has a row but no column for {draft.stray_rows[0]!r}, and a column but "
                f"no row for {draft.states[int(ends.argmax())]!r}. Label them alike or, if "
                "episodes do end in the second, name it in terminal= (--terminal)."
            )
    entered = np.zeros(len(listed), bool)
    entered[draft.next_state] = True
    starts = start if isinstance(start, Mapping) else [start]
    for state, other in _alike(draft.states, listed & ~entered, entered):
        own = draft.state == state
        shared = np.isin(draft.action[own], draft.action[draft.state == draft.states.find(other)])
        if not shared.any() and state not in map(draft.states.find, starts):
            raise draft.fault(
                int(own.argmax()),
                f"nothing leads to the state {draft.states[state]!r}, and {other!r} lacks its "
                "rows. Spell them alike or, if episodes do begin there, name it in start= "
                "(--start).",
            )


def misspelled_ends(draft: Draft) -> list[tuple[int, object]]:
    """Each state with no pairs that looks like a slip for one that has some, with that one."""
    return _alike(draft.states, _silent_ends(draft), draft.has_pairs())


def ends_by(terminal: Any) -> Callable[[Any], bool]:
    """`terminal=` as a test of one state, for when the states are not all known yet."""
    if callable(terminal):
        return lambda state: checks.flag("What terminal= returns", terminal(state))
    is_several = isinstance(terminal, Collection) and not isinstance(terminal, str)
    named = Labels.of(terminal if is_several else [terminal], "terminal")
    return lambda state: state in named or (isinstance(terminal, tuple) and state == terminal)


def _alike(states: Labels, suspects: Flags, others: Flags) -> list[tuple[int, object]]:
    worded = [states[s] for s in np.flatnonzero(suspects).tolist()]
    if not worded or not any(map(_has_text, states)):
        return []
    found = look_alikes(worded, (states[s] for s in np.flatnonzero(others).tolist()))
    return [(states.find(label), other) for label, other in found]


def _has_text(label: object) -> bool:
    return any(map(_has_text, label)) if isinstance(label, tuple) else isinstance(label, str)


def _silent_ends(draft: Draft) -> Flags:
    """The states with no pairs that an outcome leads to, without saying that it terminates."""
    bare = ~draft.has_pairs()
    if not bare.any():
        return bare
    goes_on = draft.probability != 0
    if draft.terminated is not None:
        goes_on &= ~draft.terminated
    entered = np.zeros(len(bare), bool)
    entered[draft.next_state[goes_on]] = True
    return bare & entered


def _check_all_named(draft: Draft, declared: Flags) -> None:
    unnamed = _silent_ends(draft) & ~declared
    if unnamed.any():
        state = int(unnamed.argmax())
        raise draft.outcome_fault(
            int(np.argmax(draft.next_state == state)),
            f"the next state {draft.states[state]!r} has no rows, and terminal= does not name it. "
            "Correct its spelling, give it rows, or add it to terminal=.",
        )


def _check_unpaid(draft: Draft, declared: Flags, sign: float) -> None:
    """The rows of a terminal state are never followed, so they may not hold a reward."""
    if draft.state_reward is not None or is_same_everywhere(draft.reward):
        return
    paid = declared[draft.payers()] & (draft.reward != 0) & (draft.reward != -sign * np.inf)
    paid &= ~np.isnan(draft.reward)
    if paid.any():
        at = int(paid.argmax())
        pair = int(owners(draft.outcomes)[at]) if draft.reward_per_outcome else at
        raise draft.fault(
            pair,
            f"{{pair}} has the {'reward' if sign > 0 else 'cost'} {draft.reward[at]:g}, but "
            "terminal= ends episodes on arrival there. Set it to 0, and put the amount on the "
            "moves into that state.",
        )
