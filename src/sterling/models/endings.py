"""Where episodes end: which states are terminal, and what those pay."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.spaces import Labels
from sterling.spaces.alignment import aligned, is_pandas
from sterling.spaces.labels import plain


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
    listed = _listed(name, given, is_state=given in states)
    if listed and all(isinstance(one, bool) for one in listed) and not isinstance(states[0], bool):
        flags = aligned(name, given, states, fill=0).ravel() == 1
        if len(flags) != len(states):
            raise SterlingError(f"{name}= has {len(flags):,} flags for {len(states):,} states.")
        return flags
    positions = states.match(Labels(listed))
    if (positions < 0).any():
        unknown = listed[int(positions.argmin())]
        raise SterlingError(f"{name}= names {unknown!r}, which is not one of the states, {states}.")
    if len(listed) == len(states) > len(set(listed)) and set(listed) <= {0, 1}:
        raise SterlingError(f"{name}= could list states or flags. Give flags as True and False.")
    return np.isin(np.arange(len(states)), positions)


def _listed(name: str, given: Any, *, is_state: bool) -> list[Any]:
    """One state or several as a list. `is_state` says that a tuple is one state."""
    if isinstance(given, Mapping):
        raise SterlingError(f"{name} must list states. Give their rewards with the other rewards.")
    if is_pandas(given):
        given = given.to_numpy(object).ravel()
    if isinstance(given, np.ndarray):
        given = given.tolist()
    is_one = isinstance(given, str) or not isinstance(given, Collection)
    if is_one or (is_state and isinstance(given, tuple)):
        return [plain(given)]
    return [plain(one) for one in given]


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


def with_idle_rewards(name: str, draft: Draft, rewards: Floats) -> Draft:
    """Account for what an array, whose first axis is the state, gives to states that have no moves.

    Such a state is a dead end if all that it is given is -inf. Any reward of its own is refused.
    """
    idle = np.bincount(draft.state, np.diff(draft.outcomes), len(draft.states)) == 0
    if not idle.any():
        return draft
    rewards = rewards.reshape(len(idle), -1)
    check_no_action_rewards(name, rewards, idle, draft.states)
    row, column = np.nonzero(~np.isnan(rewards[idle]))
    state = np.flatnonzero(idle)[row]
    return with_dead_ends(draft, state, rewards[state, column])


def with_dead_ends(draft: Draft, state: Integers, reward: Floats) -> Draft:
    """Given rewards for states with no moves, those that have only infinite ones are dead ends."""
    hopeless = ~np.isin(state, state[np.isfinite(reward)])
    state, first = np.unique(state[hopeless], return_index=True)
    if not len(state):
        return draft
    rest = draft.with_pairs(np.flatnonzero(~np.isin(draft.state, state)))
    return rest.with_loops(state, np.zeros_like(state), reward[hopeless][first], terminated=False)


def check_no_action_rewards(name: str, rewards: Floats, terminal: Flags, states: Labels) -> None:
    """Refuse an array whose row for a terminal state is a reward of that state's own.

    The row that most states have, such as a cost of one action everywhere, is no such reward.
    """
    paying = [s for s in np.flatnonzero(terminal).tolist() if _finite(rewards[s]).any()]
    if not paying:
        return
    ordinary = Counter((row + 0.0).tobytes() for row in _finite(rewards[~terminal]))
    for state in paying:
        if 2 * ordinary[(_finite(rewards[state]) + 0.0).tobytes()] <= ordinary.total():
            raise unpaid_action_error(name, states[state])


def unpaid_action_error(name: str, state: object) -> SterlingError:
    return SterlingError(
        f"{name} gives a reward for leaving the terminal state {state!r}, which is never left. "
        "Set it to 0. To have that state pay once, give one reward for each state."
    )


def _finite(rewards: Floats) -> Floats:
    return np.nan_to_num(rewards, nan=0, posinf=0, neginf=0)


def ends_by(terminal: Any) -> Callable[[Any], bool]:
    """`terminal=` as a test of one state, for when the states are not all known yet."""
    if callable(terminal):
        return lambda state: checks.flag("What terminal= returns", terminal(state))
    named = Labels(_listed("terminal", terminal, is_state=False))
    return lambda state: state in named or (isinstance(terminal, tuple) and state == terminal)


def silent_ends(draft: Draft) -> Flags:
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
    unnamed = silent_ends(draft) & ~declared
    if unnamed.any():
        state = int(unnamed.argmax())
        raise draft.outcome_fault(
            int(np.argmax(draft.next_state == state)),
            f"the next state {draft.states[state]!r} has no rows, and terminal= does not name it. "
            "Correct its spelling, give it rows, or add it to terminal=.",
        )


def _is_by_action_alone(draft: Draft) -> bool:
    """Whether each action has one reward everywhere, which so says nothing of terminal states."""
    action = draft.action[owners(draft.outcomes)] if draft.reward_per_outcome else draft.action
    rewards = np.zeros(len(draft.actions))
    rewards[action] = draft.reward
    is_shared = np.bincount(draft.action, minlength=len(rewards)) > 1
    return is_same_everywhere(draft.reward) or bool(
        ((rewards[action] == draft.reward) & is_shared[action]).all()
    )


def _check_unpaid(draft: Draft, declared: Flags, sign: float) -> None:
    """The rows of a terminal state are never followed, so they may not hold a reward."""
    if draft.state_reward is not None or _is_by_action_alone(draft):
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
