"""Several small models side by side as one, so that one call of a solver serves them all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from sterling.arrays import INDEX, Integers, frozen
from sterling.models.assembling import assemble
from sterling.models.draft import Draft, joined
from sterling.models.finite_model import FiniteModel
from sterling.models.goals import Goals
from sterling.models.records import replaced
from sterling.models.rows import NOT_SHARED, SharedRewards, SharedRows
from sterling.models.transitions import Transitions
from sterling.spaces import Labels

Model = TypeVar("Model", bound=FiniteModel)


def may_be_stacked(one: FiniteModel, other: FiniteModel) -> bool:
    """Whether two small models have the same states, choices, further measures and discount."""
    return (
        (one.discount, one.minimize, one.measures[1:], one.clock, one.horizon)
        == (other.discount, other.minimize, other.measures[1:], other.clock, other.horizon)
        and all(map(_have_same_pairs, one._steps, other._steps))
        and one.states == other.states
        and one.actions == other.actions
    )


def _have_same_pairs(model: FiniteModel, another: FiniteModel) -> bool:
    one, other = model.transitions, another.transitions
    return (
        _is_plain(one)
        and _is_plain(other)
        and one.reward_per_outcome == other.reward_per_outcome
        and one.pairs.tobytes() == other.pairs.tobytes()
        and one.narrow_action.tobytes() == other.narrow_action.tobytes()
    )


def _is_plain(transitions: Transitions) -> bool:
    """Whether no pair shares its outcomes or its rewards with another."""
    return not transitions.given.is_shared and not len(transitions.rewards.entry)


def stacked(models: Sequence[Model]) -> Model:
    """Models that `may_be_stacked`, as one in which state s of model i is state i · size + s.

    Its start is in each of them with the same probability. No move leads from one to another.
    """
    first = models[0]
    if len(models) == 1:
        return first
    if first.horizon:
        steps = zip(*(model._steps for model in models), strict=True)
        return first._with_steps(list(map(stacked, steps)))
    start = np.concatenate([model.start for model in models]) / len(models)
    return first._with(
        states=Labels(range(len(start))),
        transitions=_stacked_transitions([model.transitions for model in models]),
        start=frozen(start),
        grid=None,
        features=None,
        goals=Goals(),
    )


def _stacked_transitions(parts: Sequence[Transitions]) -> Transitions:
    first = parts[0]
    rows = [part.given.listed() for part in parts]
    counts = [len(one.successor) for one in rows]
    terminated = None
    if any(part.terminated is not None for part in parts):
        marks = [
            np.zeros(count, bool) if part.terminated is None else part.terminated
            for part, count in zip(parts, counts, strict=True)
        ]
        terminated = frozen(np.concatenate(marks))
    given = SharedRows.plain(
        _joined_offsets([one.offsets for one in rows]),
        _shifted([one.successor for one in rows], [first.size] * len(parts)),
        np.concatenate([one.probability for one in rows]),
    )
    return replace(
        first,
        pairs=_joined_offsets([part.pairs for part in parts]),
        narrow_action=frozen(np.tile(first.narrow_action, len(parts))),
        given=given,
        terminated=terminated,
        rewards=_stacked_amounts([part.rewards for part in parts]),
        measures={
            name: _stacked_amounts([part.measures[name] for part in parts])
            for name in first.measures
        },
        dead_end=frozen(np.concatenate([part.dead_end for part in parts])),
        paid_once=frozen(np.concatenate([part.paid_once for part in parts])),
        rescaled=max(part.rescaled for part in parts),
        cancelled=max(part.cancelled for part in parts),
        cancelled_in={
            name: max(part.cancelled_in[name] for part in parts) for name in first.cancelled_in
        },
        known_rows=None,
        known_terminal=None
        if first.known_terminal is None
        else np.concatenate([part.terminal for part in parts]),
    )


def assembled_together(drafts: Sequence[Draft], sign: float) -> list[Transitions]:
    """What `assemble` gives for each of some drafts, in one call.

    They have the same labels, rewards and ends by outcome, and at most `SMALL` outcomes in all.
    An error does not say which draft is at fault.
    """
    size = len(drafts[0].states)
    whole = joined(drafts)
    shifts = np.repeat(size * np.arange(len(drafts)), [len(draft.state) for draft in drafts])
    states = Labels(range(size * len(drafts)))
    whole = replaced(whole, states=states, state=whole.state + shifts, origin=None, place=None)
    stored = assemble(whole, sign)
    return [_part(stored, first, first + size) for first in range(0, len(states), size)]


def _part(whole: Transitions, first: int, stop: int) -> Transitions:
    """The states first:stop of unshared transitions. Their successors keep their numbers."""
    pair_offsets = whole.pairs[first : stop + 1]
    pairs = slice(pair_offsets.item(0), pair_offsets.item(-1))
    offsets = whole.given.offsets[pairs.start : pairs.stop + 1]
    outcomes = slice(offsets.item(0), offsets.item(-1))
    given = SharedRows.plain(
        offsets - outcomes.start, whole.given.distance[outcomes], whole.given.probability[outcomes]
    )

    def part_of(amounts: SharedRewards) -> SharedRewards:
        expected, base = amounts.expected[pairs], amounts.base[pairs]
        first_outcomes = given.first_probability
        return SharedRewards(NOT_SHARED, expected, base, first_outcomes, amounts.excess[outcomes])

    terminated = None
    if whole.terminated is not None and np.count_nonzero(whole.terminated[outcomes]):
        terminated = whole.terminated[outcomes]
    return replaced(
        whole,
        pairs=frozen(pair_offsets - pairs.start),
        narrow_action=whole.narrow_action[pairs],
        given=given,
        terminated=terminated,
        rewards=part_of(whole.rewards),
        measures={name: part_of(amounts) for name, amounts in whole.measures.items()},
        dead_end=whole.dead_end[first:stop],
        paid_once=whole.paid_once[first:stop],
    )


def _stacked_amounts(parts: Sequence[SharedRewards]) -> SharedRewards:
    return SharedRewards(
        entry=NOT_SHARED,
        expected=frozen(np.concatenate([part.expected for part in parts])),
        base=frozen(np.concatenate([part.base for part in parts])),
        first=_shifted([part.first for part in parts], [len(part.excess) for part in parts]),
        excess=frozen(np.concatenate([part.excess for part in parts])),
    )


def _shifted(positions: Sequence[Integers], sizes: Sequence[int]) -> Integers:
    """Positions in arrays of these sizes, as positions in those arrays end to end."""
    before = np.cumsum([0, *sizes[:-1]])
    shifts = np.repeat(before, list(map(len, positions)))
    return frozen(np.concatenate(positions) + shifts, INDEX)


def _joined_offsets(offsets: Sequence[Integers]) -> Integers:
    stops = _shifted([one[1:] for one in offsets], [int(one[-1]) for one in offsets])
    return frozen(np.append(0, stops), INDEX)
