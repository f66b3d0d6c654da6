"""Giving a model the rewards of a second table: by state, by state and action, or by transition."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Integers, owners
from sterling.errors import SterlingError
from sterling.formats.table import DataTable, Renames
from sterling.models.draft import Draft
from sterling.models.endings import with_dead_ends
from sterling.models.from_table import TableDraft
from sterling.models.reward_layouts import RewardList, labels_by_role, read_reward_list
from sterling.text import plural


def with_reward_table(draft: Draft, table: DataTable, model_columns: Renames) -> TableDraft:
    """The draft with the table's rewards, and 0 for whatever the table does not list.

    `model_columns` is the `columns=` of the model's own table. A table with no header has its keys
    in that order if it gives positions, and otherwise as state, action and next state.
    """
    renames = {role: heading for role, heading in table.renames.items() if table.has(heading)}
    table = replace(table, renames=renames)
    rewards = read_reward_list(draft, table, model_columns)
    by_outcome = "next_state" in rewards.keys
    entry = find_entries(draft, table, rewards)
    outcome_entry = entry if by_outcome else entry[owners(draft.outcomes)]
    # The entry -1, for what the table does not list, picks the 0 that is appended.
    reward = np.append(rewards.reward, 0.0)[entry]
    measures = {
        name: np.append(values, 0.0)[outcome_entry] for name, values in rewards.measures.items()
    }
    paid = replace(
        draft,
        reward=reward,
        reward_per_outcome=by_outcome,
        state_reward=None,
        measures={**draft.measures, **measures},
    )

    state = rewards.keys.get("state")
    if state is not None and len(rewards.keys) == 1:
        state_reward = np.zeros(len(draft.states))
        state_reward[state] = rewards.reward
        paid = replace(paid, state_reward=state_reward)
    elif state is not None:
        _check_all_can_be_paid(draft, table, rewards)
        in_empty_state = ~draft.has_pairs()[state]
        paid = with_dead_ends(paid, state[in_empty_state], rewards.reward[in_empty_state])
    notes = _notes(draft, table, rewards, unlisted=int((entry < 0).sum()))
    return TableDraft(paid.with_notes(notes), rewards.payoff or "unnamed")


def find_entries(draft: Draft, table: DataTable, rewards: RewardList) -> Integers:
    """The entry of the list that each of the draft's pairs, or outcomes, has. -1 if it has none."""
    labels = labels_by_role(draft)
    sizes = [len(labels[role]) for role in rewards.keys]
    keys = np.ravel_multi_index(list(rewards.keys.values()), sizes)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    reward = rewards.reward[order]
    conflicts = np.flatnonzero((np.diff(keys) == 0) & (reward[1:] != reward[:-1]))
    if len(conflicts):
        first, second = rewards.row[order[conflicts[0] : conflicts[0] + 2]].tolist()
        raise SterlingError(
            f"{table.place(second)} gives another reward to the same {' and '.join(rewards.keys)} "
            f"as {table.locate(first)}. Keep one of them."
        )

    if "next_state" in rewards.keys:
        positions = {
            "state": draft.outcome_states(),
            "action": draft.outcome_actions(),
            "next_state": draft.next_state,
        }
    else:
        positions = {"state": draft.state, "action": draft.action}
    wanted = np.ravel_multi_index([positions[role] for role in rewards.keys], sizes)
    found = np.searchsorted(keys, wanted)
    is_listed = np.append(keys, -1)[found] == wanted
    return np.where(is_listed, np.append(order, -1)[found], -1)


def _check_all_can_be_paid(draft: Draft, table: DataTable, rewards: RewardList) -> None:
    """Refuse a reward for an action that a state lacks. One for an impossible move is harmless."""
    state = rewards.keys["state"]
    if "action" in rewards.keys:
        exists = np.isin(state * len(draft.actions) + rewards.keys["action"], draft.pair_keys())
    else:
        exists = draft.has_pairs()[state]
    never_paid = np.flatnonzero(~exists & (rewards.reward != 0) & np.isfinite(rewards.reward))
    if len(never_paid):
        entry = never_paid[0]
        cause = "lacks that action" if draft.has_pairs()[state[entry]] else "is terminal"
        raise SterlingError(
            f"{table.place(rewards.row[entry])}: this reward can never be paid, because in the "
            f"model the state {draft.states[state[entry]]!r} {cause}. Remove it, or set it to 0."
        )


def _notes(draft: Draft, table: DataTable, rewards: RewardList, unlisted: int) -> dict[str, str]:
    """How the rewards were read, for the model's summary."""
    text = f"from {table.name}, by {' and '.join(rewards.keys).replace('_', ' ')}"
    if unlisted:
        if "next_state" in rewards.keys:
            noun = "transition"
        elif draft.has_choices:
            noun = "action"
        else:
            noun = "row"
        text += f"; 0 for {plural(unlisted, noun)} that it does not list"
    notes = {"rewards": text}
    for name, fact in table.describe({}, rewards.unused).items():
        notes[f"rewards' {name}"] = fact
    return notes
