"""A large model's transitions as named arrays, with its shared rows still shared."""

from collections.abc import Mapping

import numpy as np

from sterling.arrays import INDEX, Array, Integers, frozen
from sterling.errors import SterlingError
from sterling.models.rows import SharedRewards, SharedRows, places
from sterling.models.segments import sums
from sterling.models.transitions import Extent, Transitions
from sterling.models.validation import MAX_REWARD

_SUM_TOLERANCE = 1e-12
_FLOATS = ("probability", "expected", "base", "excess")


def arrays_of(transitions: Transitions) -> dict[str, Array]:
    """All the arrays, but for the flags of special states."""
    tables: dict[str, SharedRows | SharedRewards] = {
        "rows": transitions.given,
        "rewards": transitions.rewards,
    }
    tables |= {f"measure.{i}": one for i, one in enumerate(transitions.measures.values())}
    cancelled_in = [transitions.cancelled_in[name] for name in transitions.measures]
    arrays: dict[str, Array] = {
        "pairs": transitions.pairs,
        "action": transitions.narrow_action,
        "cancelled": np.array([transitions.cancelled, *cancelled_in]),
    }
    if transitions.terminated is not None:
        arrays["terminated"] = transitions.terminated
    for prefix, table in tables.items():
        arrays |= {f"{prefix}.{name}": array for name, array in table._asdict().items()}
    return arrays


def transitions_of(
    saved: Mapping[str, Array], measures: list[str], reward_per_outcome: bool, actions: int
) -> Transitions:
    """The inverse of `arrays_of`. Compiled code trusts every position, so each is checked."""

    def table(prefix: str, fields: tuple[str, ...]) -> list[Array]:
        return [frozen(saved[f"{prefix}.{f}"], float if f in _FLOATS else INDEX) for f in fields]

    def rewards(prefix: str) -> SharedRewards:
        return SharedRewards(*table(prefix, SharedRewards._fields))

    nowhere = np.zeros(len(saved["pairs"]) - 1, bool)
    cancelled, *cancelled_in = np.resize(saved["cancelled"], 1 + len(measures)).tolist()
    transitions = Transitions(
        pairs=frozen(saved["pairs"], INDEX),
        narrow_action=frozen(saved["action"]),
        given=SharedRows(*table("rows", SharedRows._fields)),
        terminated=frozen(saved["terminated"], bool) if "terminated" in saved else None,
        rewards=rewards("rewards"),
        reward_per_outcome=reward_per_outcome,
        measures={name: rewards(f"measure.{i}") for i, name in enumerate(measures)},
        dead_end=frozen(saved.get("dead_end", nowhere), bool),
        paid_once=frozen(saved.get("paid_once", nowhere), bool),
        rescaled=0.0,
        cancelled=cancelled,
        cancelled_in=dict(zip(measures, cancelled_in, strict=True)),
    )
    if not (_has_whole_rows(transitions) and _has_whole_pairs(transitions, actions)):
        raise SterlingError("The saved model is damaged: its arrays do not fit each other.")
    return transitions


def _are_offsets(offsets: Integers, total: int) -> bool:
    is_rising = (offsets[1:] >= offsets[:-1]).all()
    return bool(len(offsets) and offsets[0] == 0 and offsets[-1] == total and is_rising)


def _are_places(place: Integers, pairs: int, size: int) -> bool:
    return len(place) == pairs and place.max() < size if len(place) else pairs == size


def _has_whole_rows(transitions: Transitions) -> bool:
    rows = transitions.given
    lengths = np.diff(rows.offsets).astype(np.int64)
    marks = rows.distance if transitions.terminated is None else transitions.terminated
    if not (
        _are_offsets(rows.offsets, len(rows.distance))
        and lengths.all()
        and len(marks) == len(rows.distance)
        and len(rows.first_probability) == len(lengths)
        and (rows.first_probability + lengths <= len(rows.probability)).all()
        and (rows.probability > 0).all()
        and _are_places(rows.pattern, transitions.num_pairs, len(lengths))
        and len(rows.shift) in (0, len(rows.pattern))
        and Extent.of(rows).last_successor < transitions.size
    ):
        return False
    patterns = rows.patterns()
    listings = map(patterns.listed, patterns.batches())
    return all((abs(sums(p, offsets) - 1) < _SUM_TOLERANCE).all() for offsets, _, p in listings)


def _has_whole_pairs(transitions: Transitions, actions: int) -> bool:
    count = transitions.num_pairs
    action = transitions.narrow_action
    tables = [transitions.rewards, *transitions.measures.values()]
    if not (
        _are_offsets(transitions.pairs, count)
        and action.dtype.kind == "u"
        and action.max(initial=0) < actions
        and len(transitions.dead_end) == len(transitions.paid_once) == transitions.size
        and (abs(transitions.rewards.expected) <= 2 * MAX_REWARD).all()
        and all(len(one.expected) == len(one.base) == len(one.first) for one in tables)
        and all(_are_places(one.entry, count, len(one.first)) for one in tables)
    ):
        return False
    for pairs in np.array_split(np.arange(count, dtype=INDEX), 1 + count // 2**20):
        lengths = transitions.given.lengths(pairs).astype(np.int64)
        if any(
            (one.first[places(one.entry, pairs)] + lengths > len(one.excess)).any()
            for one in tables
        ):
            return False
    return True
