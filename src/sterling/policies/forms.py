"""The forms in which users give a policy."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats, Integers, members, offsets_of, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.table import DataTable, table_of_frame
from sterling.policies.advice import AdviceByStage, AdviceTable
from sterling.policies.base import BasePolicy, Mixture, cannot_carry_memory
from sterling.policies.fixed import Policy, StagedPolicy
from sterling.policies.function import FunctionPolicy
from sterling.policies.lottery import NUMBER_COLUMN, PROBABILITY_COLUMN, Lottery
from sterling.policies.provenance import read_provenance
from sterling.policies.uniform import UniformPolicy
from sterling.probabilities import sums_to_one
from sterling.spaces import Labels, Product, Space
from sterling.spaces.alignment import (
    aligned,
    has_labels,
    is_frame,
    is_series,
    labels_of,
    positions_of,
)
from sterling.spaces.boxes import IntegerVector
from sterling.spaces.labels import plain

if TYPE_CHECKING:
    import pandas as pd

_SUM_TOLERANCE = 1e-4
"""A policy's probabilities may miss a sum of 1 by this much, as typed ones do."""


class HasPolicy(Protocol):
    """A result that holds a policy, such as a solution or a learner."""

    @property
    def policy(self) -> object: ...


PolicyLike: TypeAlias = (
    "BasePolicy | HasPolicy | Callable[..., Any] | Mapping[Any, Any] | Sequence[Any] | Array | "
    "pd.Series | pd.DataFrame | PathLike"
)
"""Every form in which users may give a policy. A string is a file's path, or "random"."""


def unwrapped(given: object) -> object:
    """The policy of a result that holds one. Anything else stays as it is."""
    if callable(given) or isinstance(given, Sized):
        return given
    return getattr(given, "policy", given)


def is_named(policy: object, name: str) -> bool:
    """Whether a policy was given as this word, such as "random"."""
    return isinstance(policy, str) and policy == name


def has_memory(given: object) -> bool:
    """Whether a policy in any form remembers the episode so far."""
    policy = unwrapped(given)
    return isinstance(policy, BasePolicy) and policy.has_memory


def as_policy(
    given: object, states: Space, actions: Space, *, in_order: bool = False
) -> BasePolicy:
    """Turn any form of policy into a `BasePolicy` for a problem with these spaces.

    One with memory is refused, unless the caller runs it through whole episodes `in_order`.
    """
    policy = unwrapped(given)
    if has_memory(policy) and not in_order:
        raise cannot_carry_memory()
    if is_named(policy, "random"):
        return UniformPolicy(actions)
    if isinstance(policy, AdviceTable | AdviceByStage) and isinstance(states, Labels):
        return policy.covering(states)
    if isinstance(policy, BasePolicy) and not isinstance(policy, Policy):
        return policy.among(actions)
    if callable(policy) and not isinstance(policy, Policy):
        return FunctionPolicy(policy, actions).checked()
    if isinstance(policy, Policy) and isinstance(states, IntegerVector):
        return FunctionPolicy(functools.partial(_decision_of, policy), actions)
    table = _as_table(policy, actions)
    if table is not None:
        from sterling.policies.rules_table import holds_rules, read_rules

        if holds_rules(table):
            return read_rules(table).among(actions)
    if not (isinstance(states, Labels) and isinstance(actions, Labels)):
        raise SterlingError(
            "On a space that is not finite, a policy is a function of the observation, a table "
            "of rules or 'random'."
        )
    if isinstance(policy, Policy):
        return policy
    if table is not None and table.has(PROBABILITY_COLUMN):
        return _lottery_of(table, states)
    if table is not None:
        read = replace(_of_table(table, states), provenance=read_provenance(table))
        if isinstance(read, Policy) and table.has("advice"):
            # Its rows are taken as they stand, since they may have been edited.
            listed = np.ones(len(read.states), bool)
            return AdviceTable.of(read, listed, listed, listed).covering(states)
        return read
    return _tabular(policy, states, actions)


def _decision_of(table: Policy, state: object) -> object:
    """A model's table, on a simulator that has the same states but does not number them."""
    return table.decide(state, None)


def _as_table(policy: object, actions: Space) -> DataTable | None:
    """A file, or a frame with a column of actions."""
    if isinstance(policy, str | os.PathLike):
        from sterling.formats.tables import read_table

        if not os.path.exists(policy):
            raise SterlingError(f"The policy '{policy}' is neither a file nor 'random'.")
        return read_table(policy, {})
    if isinstance(policy, Policy) or not hasattr(policy, "columns"):
        return None
    if (
        is_frame(policy)
        and isinstance(actions, Labels)
        and _has_a_column_per_action(policy, actions)
    ):
        return None
    return table_of_frame(policy, {}, "the policy")


def _tabular(policy: Any, states: Labels, actions: Labels) -> Policy:
    """From a frame of probabilities, a Series, a mapping or a sequence."""
    if is_frame(policy):
        chances = aligned("The policy", policy.fillna(0), states, actions, fill=0)
        return _of_chances(chances, states, actions)
    if is_series(policy):
        policy = _as_mapping(policy, states)
    if isinstance(policy, Mapping):
        choices = dict(policy.items())
        if choices and (states.match(Labels.of(choices, "The policy's states")) < 0).all():
            raise SterlingError(f"None of the policy's states is one of the problem's: {states}.")
        return of_choices(Labels.of(choices, "The policy's states"), actions, choices.values())
    return _of_sequence(policy, states, actions)


def _has_a_column_per_action(frame: "pd.DataFrame", actions: Labels) -> bool:
    """Whether a frame holds probabilities by state and action, rather than a column of actions."""
    sides = [Labels(axis.tolist()) for axis in frame.axes]
    has_actions = any((actions.match(side) >= 0).all() for side in sides)
    return (
        has_actions
        and all(dtype.kind in "biuf" for dtype in frame.dtypes)
        and "action" not in frame
    )


def _as_mapping(series: "pd.Series", states: Labels) -> dict[Any, Any]:
    """A Series of actions, by its labels; or in the order of the states, if it has none."""
    labels = labels_of("the policy", series.index)
    if not has_labels(series.index) and len(series) == len(states):
        labels = Labels(states.take(positions_of("The policy", series.index, states)).tolist())
    return dict(zip(labels, series.astype(object).where(series.notna(), None), strict=True))


def check_form(name: str, given: object) -> None:
    """Refuse what cannot be a policy on any problem. None stands for no policy."""
    policy = unwrapped(given)
    # An agent has a setting called policy, but it is not a result that holds one.
    is_agent = policy is not given and (policy is None or is_named(policy, "random"))
    has_a_form = callable(policy) or isinstance(policy, Sized | os.PathLike | None)
    if is_agent or not has_a_form or is_named(policy, ""):
        raise SterlingError(f"{name} must be a policy, such as 'random', not {given!r:.80}.")


def of_choices(states: Labels, actions: Labels, choices: Iterable[Any]) -> Policy:
    """From each state's action, its mapping from actions to probabilities, or None."""
    distinct, choice_of_state = _distinct(list(choices))
    seen: dict[Any, int] = {}
    rows = []
    for number, choice in enumerate(distinct):
        if choice is None:
            continue
        # Where an action has several parts, a plain dict is one action.
        is_dict = isinstance(choice, Mapping) and not isinstance(actions, Product)
        mixed = is_dict or isinstance(choice, Mixture) or is_series(choice)
        for action, chance in choice.items() if mixed else [(choice, 1)]:
            position = actions.encode(action, "action") if mixed else actions.find(action)
            # An action that the problem lacks is an error only if its state is reached.
            label = actions[position] if position >= 0 else str(plain(action))
            chance = checks.number("A policy's probability", chance, 0)
            rows.append((number, seen.setdefault(label, len(seen)), chance))
    numbers, action_of, chances = np.array(rows).reshape(-1, 3).T
    by_choice = offsets_of(np.bincount(numbers.astype(int), minlength=len(distinct)))
    entries, by_state = members(by_choice, choice_of_state)
    action = action_of.astype(int)[entries]
    return _of_entries(states, Labels(list(seen)), owners(by_state), action, chances[entries])


def _distinct(choices: list[Any]) -> tuple[list[Any], Integers]:
    """The choices without repeats, if they can be hashed, and the position of each among those."""
    try:
        numbers = {choice: number for number, choice in enumerate(dict.fromkeys(choices))}
    except TypeError:
        return choices, np.arange(len(choices))
    return list(numbers), np.fromiter(map(numbers.__getitem__, choices), np.int64, len(choices))


def _of_sequence(policy: Any, states: Labels, actions: Labels) -> Policy:
    if not isinstance(policy, list | tuple | range | np.ndarray) or getattr(policy, "ndim", 1) == 0:
        raise SterlingError(
            "A policy is a Policy, a sequence of actions, a (states, actions) array, a dict, a "
            f"function, a file's path or 'random', not {policy!r:.80}."
        )
    if len(policy) != len(states):
        raise SterlingError(
            f"The policy has {len(policy):,} entries. It needs one for each of the "
            f"{len(states):,} states, in their order."
        )
    if not isinstance(policy[0], list | tuple | np.ndarray) or policy[0] in actions:
        return of_choices(states, actions, policy)
    return _of_chances(checks.floats("The policy", policy), states, actions)


def _of_chances(table: Floats, states: Labels, actions: Labels) -> Policy:
    if table.shape != (len(states), len(actions)):
        raise SterlingError(
            f"The policy has shape {table.shape}, not {(len(states), len(actions))}: a "
            "probability for each state and action."
        )
    state, action = np.nonzero(table)
    return _of_entries(states, actions, state, action, table[state, action])


def _reader(table: DataTable, model_states: Labels) -> Callable[[Integers], Policy]:
    """A function that makes a policy of some rows of a table."""
    from sterling.formats.numbers import read_numbers
    from sterling.spaces.columns import find_states, read_labels

    acting, weighing = table.require("action"), table.find("probability")
    table.require_rows()
    states, state = find_states(table, model_states)
    actions, [action] = read_labels(table, acting, optional=True)
    chances = read_numbers(table, probabilities=weighing)[0] if weighing else np.ones(len(table))
    is_filled = action != actions.find(None)

    def of_rows(rows: Integers) -> Policy:
        rows = rows[is_filled[rows]]
        entries = state[rows], action[rows], chances[rows]
        return _of_entries(states, actions, *entries, lambda i: table.place(rows[i]))

    return of_rows


def _rows_by(table: DataTable, column: str) -> tuple[Labels, list[Integers]]:
    """The distinct entries of a column, and the rows that have each."""
    from sterling.spaces.columns import read_labels

    labels, [position] = read_labels(table, table.require(column))
    rows = np.argsort(position, kind="stable")
    return labels, np.split(rows, np.searchsorted(position[rows], range(1, len(labels))))


def _of_table(table: DataTable, model_states: Labels) -> Policy | StagedPolicy:
    of_rows = _reader(table, model_states)
    if not table.find("step"):
        return of_rows(np.arange(len(table)))
    steps, rows = _rows_by(table, "step")
    if steps != range(len(steps)):
        raise SterlingError(f"{table.name}: the steps must count up from 0, not be {steps}.")
    stages = list(map(of_rows, rows))
    return StagedPolicy(len(stages), stages.__getitem__)


def _lottery_of(table: DataTable, model_states: Labels) -> Lottery:
    from sterling.formats.numbers import read_numbers

    table = replace(table, aliases={**table.aliases, NUMBER_COLUMN: (), PROBABILITY_COLUMN: ()})
    of_rows = _reader(table, model_states)
    _, rows = _rows_by(table, NUMBER_COLUMN)
    [by_row] = read_numbers(table, probabilities=table.require(PROBABILITY_COLUMN))
    chances = np.array([by_row[own[0]] for own in rows])
    agree = all(np.ptp(by_row[own]) == 0 for own in rows)
    if not agree or chances.min() < 0 or abs(chances.sum() - 1) > _SUM_TOLERANCE:
        raise SterlingError(
            f"{table.name}: {PROBABILITY_COLUMN} must be the same in all the rows of a policy, and "
            "sum to 1 over the policies."
        )
    return Lottery(tuple(map(of_rows, rows)), chances / chances.sum())


def _of_entries(
    states: Labels,
    actions: Labels,
    state: Integers,
    action: Integers,
    chances: Floats,
    place: Callable[[int], str] = lambda _: "The policy",
) -> Policy:
    kept = np.flatnonzero(chances)
    kept = kept[np.argsort(state[kept], kind="stable")]
    counts = np.bincount(state[kept], minlength=len(states))
    offsets, zeros = offsets_of(counts), np.bincount(state, minlength=len(states)) - counts
    sums = np.bincount(state, chances, len(states))
    whole = sums_to_one(chances[kept], offsets, sums, zeros=zeros, tolerance=_SUM_TOLERANCE)
    totals = sums[state]
    wrong = np.flatnonzero(~whole[state] | (chances < 0))
    if len(wrong):
        at = wrong[0]
        raise SterlingError(
            f"{place(at)}: the probabilities of state {states[state[at]]!r} must be at least 0 and "
            f"sum to 1; they sum to {totals[at]:.7g}. Give it one action, or one for each "
            "probability."
        )
    return Policy(states, actions, offsets, action[kept], chances[kept] / totals[kept])
