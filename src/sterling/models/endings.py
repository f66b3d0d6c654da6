"""Where episodes end: which states are terminal, and what those pay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from sterling import checks
from sterling.arrays import Flags, Floats, Integers, owners, sizes_of
from sterling.errors import SterlingError
from sterling.models.arguments import TerminalLike
from sterling.models.draft import Draft
from sterling.models.state_sets import as_list, state_flags
from sterling.spaces import Labels
from sterling.spaces.labels import plain


def with_terminal_states(draft: Draft, terminal: TerminalLike | None, sign: float) -> Draft:
    """The draft in which the states of `terminal` have no actions, and their rewards are paid.

    If `terminal` is given, it must name every state that has no pairs.
    """
    if terminal is not None:
        declared = state_flags("terminal", terminal, draft.states)
        check_all_declared(draft, declared)
        if declared[draft.state].any():
            _check_terminal_rows_unpaid(draft, declared, sign)
            draft = draft.with_pairs(np.flatnonzero(~declared[draft.state]))
    if draft.state_reward is None:
        return draft
    return with_terminal_rewards(draft, ~draft.has_pairs())


def terminal_predicate(terminal: TerminalLike) -> Callable[[Hashable], bool]:
    """`terminal=` as a test of one label, for when the states are not all known yet."""
    if callable(terminal):
        return lambda state: checks.flag("What terminal= returns", terminal(state))
    listed = as_list("terminal", terminal, is_state=False)
    if isinstance(terminal, tuple):  # It may list states, or be one.
        listed.append(plain(terminal))
    try:
        return frozenset(listed).__contains__
    except TypeError:
        raise SterlingError(
            f"terminal= must name states, which are hashable, not {terminal!r:.80}."
        ) from None


def implicit_terminal_states(draft: Draft) -> Flags:
    """The states with no pairs that an outcome leads to, without saying that it terminates."""
    without_pairs = ~draft.has_pairs()
    if not without_pairs.any():
        return without_pairs
    goes_on = draft.probability != 0
    if draft.terminated is not None:
        goes_on &= ~draft.terminated
    entered = np.zeros(len(draft.states), bool)
    entered[draft.next_state[goes_on]] = True
    return without_pairs & entered


def with_terminal_rewards(draft: Draft, terminal: Flags) -> Draft:
    """The draft in which each terminal state that has a `state_reward` pays it in one last step.

    That step, unlike a reward for arriving, is discounted rightly whatever the discount is.
    """
    rewards = draft.state_reward
    assert rewards is not None
    paying = terminal & (rewards != 0) & ~np.isnan(rewards)
    if _is_constant(rewards) or not paying.any():
        return draft
    # A state that only loops keeps its actions, so that a policy may name any of them.
    looping = paying[draft.state]
    without_pairs = np.flatnonzero(paying & ~draft.has_pairs())
    state = np.append(draft.state[looping], without_pairs)
    action = np.append(draft.action[looping], np.zeros(len(without_pairs), int))
    rest = draft.with_pairs(np.flatnonzero(~looping))
    if rest.terminated is not None:
        rest = replace(rest, terminated=rest.terminated & ~paying[rest.next_state])
    paid = rest.with_self_loops(state, action, rewards[state], terminated=True)
    for name, column in draft.measures.items():  # A loop that is replaced keeps its other amounts.
        means = np.bincount(owners(draft.outcomes), draft.probability * column, len(looping))
        paid.measures[name][len(rest.probability) :][: looping.sum()] = means[looping]
    return replace(paid, paid_once=paying)


def with_rewards_of_empty_states(name: str, draft: Draft, rewards: Floats) -> Draft:
    """Account for what an array, whose first axis is the state, gives to states with no outcomes.

    Such a state is a dead end if all that it is given is -inf. Any reward of its own is refused.
    """
    empty = np.bincount(draft.state, sizes_of(draft.outcomes), len(draft.states)) == 0
    if not empty.any():
        return draft
    rewards = rewards.reshape(len(draft.states), -1)
    check_no_terminal_action_rewards(name, rewards, empty, draft.states)
    row, column = np.nonzero(~np.isnan(rewards[empty]))
    state = np.flatnonzero(empty)[row]
    return with_dead_ends(draft, state, rewards[state, column])


def with_dead_ends(draft: Draft, state: Integers, reward: Floats) -> Draft:
    """Make a dead end of each state with no outcomes whose rewards are all infinite.

    `state` and `reward` list the rewards that were given to states with no outcomes.
    """
    only_infinite = ~np.isin(state, state[np.isfinite(reward)])
    dead_ends, first = np.unique(state[only_infinite], return_index=True)
    if not len(dead_ends):
        return draft
    rest = draft.with_pairs(np.flatnonzero(~np.isin(draft.state, dead_ends)))
    action = np.zeros_like(dead_ends)
    return rest.with_self_loops(dead_ends, action, reward[only_infinite][first], terminated=False)


def check_no_terminal_action_rewards(
    name: str, rewards: Floats, terminal: Flags, states: Labels
) -> None:
    """Refuse an array whose row for a terminal state is a reward of that state's own.

    The row that most states have, such as a cost of one action everywhere, is no such reward.
    """
    paying = [s for s in np.flatnonzero(terminal).tolist() if _finite_part(rewards[s]).any()]
    if not paying:
        return
    ordinary_rows = Counter(row.tobytes() for row in _finite_part(rewards[~terminal]))
    for state in paying:
        same = ordinary_rows[_finite_part(rewards[state]).tobytes()]
        if same <= ordinary_rows.total() / 2:
            raise terminal_action_error(name, states[state])


def terminal_action_error(name: str, state: object) -> SterlingError:
    """The error for an argument that rewards an action in a terminal state."""
    return SterlingError(
        f"{name} gives a reward for leaving the terminal state {state!r}, which is never left. "
        "Set it to 0. To have that state pay once, give one reward for each state."
    )


def _finite_part(rewards: Floats) -> Floats:
    """The rewards with 0 for all that is not finite. Equal rows have equal bytes."""
    return np.nan_to_num(rewards, nan=0, posinf=0, neginf=0) + 0.0  # Adding 0.0 turns -0.0 to 0.0.


def check_all_declared(draft: Draft, declared: Flags) -> None:
    """Refuse a next state that has no rows, unless `terminal=` names it."""
    undeclared = implicit_terminal_states(draft) & ~declared
    if draft.dead_end is not None:
        undeclared &= ~draft.dead_end
    if undeclared.any():
        state = int(undeclared.argmax())
        raise draft.outcome_error(
            int(np.argmax(draft.next_state == state)),
            f"the next state {draft.states[state]!r} has no rows, and terminal= does not name it. "
            "Correct its spelling, give it rows, or add it to terminal=.",
        )


def _check_terminal_rows_unpaid(draft: Draft, declared: Flags, sign: float) -> None:
    """The rows of a terminal state are never followed, so they may not hold a reward."""
    if draft.state_reward is not None or _depends_on_action_alone(draft):
        return
    reward = draft.reward
    is_reward = (reward != 0) & (reward != -sign * np.inf) & ~np.isnan(reward)
    paid = declared[draft.reward_states()] & is_reward
    if paid.any():
        entry = int(paid.argmax())
        pair = int(owners(draft.outcomes)[entry]) if draft.reward_per_outcome else entry
        noun = "reward" if sign > 0 else "cost"
        raise draft.pair_error(
            pair,
            f"{{pair}} has the {noun} {reward[entry]:g}, but terminal= ends episodes on arrival "
            "there. Set it to 0, and put the amount on the moves into that state.",
        )


def _is_constant(rewards: Floats) -> bool:
    """One number for everything is the reward of each step, and says nothing of terminal states."""
    return not rewards.size or bool((rewards == rewards.flat[0]).all())


def _depends_on_action_alone(draft: Draft) -> bool:
    """Whether each action has one reward in several states, which says nothing of terminal ones."""
    if _is_constant(draft.reward):
        return True
    action = draft.outcome_actions() if draft.reward_per_outcome else draft.action
    action_reward = np.zeros(len(draft.actions))
    action_reward[action] = draft.reward
    in_several_states = np.bincount(draft.action, minlength=len(draft.actions)) > 1
    return bool(((action_reward[action] == draft.reward) & in_several_states[action]).all())
