"""The checks of a model's probabilities and rewards, with advice on the likely mistake."""

import numpy as np

from sterling.arrays import Floats, Integers, owners
from sterling.compiled.arithmetic import EPSILON
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.segments import sums
from sterling.probabilities import sums_to_one
from sterling.spaces.spelling import look_alikes

MAX_REWARD = 1e100
"""The largest size of a reward. The limit is ours: it leaves room for sums and squares."""

ROUNDED_SUM_GAP = 0.02
"""A row that misses 1 by less than this looks rounded, and not mistaken. The limit is ours."""

_MAX_PROBABILITY = 1 + 1e-5
"""A probability may pass 1 by as much as any sum may. The margin is ours."""


def check_probabilities(draft: Draft) -> None:
    """Refuse a probability outside [0, 1]."""
    probability = draft.probability
    if not len(probability) or 0 <= probability.min() <= probability.max() <= _MAX_PROBABILITY:
        return
    outcome = int(np.argmin((probability >= 0) & (probability <= _MAX_PROBABILITY)))
    text = f"a probability of {{pair}} is {probability[outcome]:g}. It must be from 0 to 1."
    if 2 <= probability[outcome] < np.inf:
        text += " Divide percentages by 100, and counts by their sum."
    raise draft.outcome_error(outcome, text)


def check_rewards(draft: Draft, sign: float) -> None:
    """Refuse a reward that is NaN or too large. `sign` is -1 if the rewards are costs."""
    reward = draft.reward
    if -MAX_REWARD <= reward.min(initial=0) <= reward.max(initial=0) <= MAX_REWARD:
        return
    entry = int(np.argmin(np.abs(reward) <= MAX_REWARD))
    noun = "reward" if sign > 0 else "cost"
    other = f", or {-sign * np.inf} for an unavailable action" if draft.has_choices else ""
    text = (
        f"the {noun} of {{pair}} is {reward[entry]:g}. It must be a number of size at most "
        f"1e100{other}."
    )
    if draft.reward_per_outcome:
        raise draft.outcome_error(entry, text)
    raise draft.pair_error(entry, text)


def check_measures(draft: Draft) -> None:
    """Refuse a further measure that is not finite."""
    for name, amounts in draft.measures.items():
        if np.count_nonzero(np.isfinite(amounts)) < len(amounts):
            outcome = int(np.isfinite(amounts).argmin())
            raise draft.outcome_error(
                outcome,
                f"the measure {name!r} of {{pair}} is {amounts[outcome]:g}. It must be finite. "
                "Only an infinite objective makes an action unavailable.",
            )


def normalized_probabilities(draft: Draft) -> tuple[Floats, float]:
    """Probabilities that sum to 1 for each pair, and the most by which a given sum missed 1."""
    totals = sums(draft.probability, draft.outcomes)
    gaps = np.abs(totals - 1)
    # Rows that are right to rounding stay as they are, so that saving and reading changes no bit.
    inexact = gaps > 2 * EPSILON
    if not np.count_nonzero(inexact):
        return draft.probability.copy(), 0.0
    zeros = _count_zeros(draft)
    valid = sums_to_one(draft.probability, draft.outcomes, totals, zeros=zeros)
    if not valid.all():
        pair = int(valid.argmin())
        raise _wrong_sum_error(draft, pair, totals[pair])
    divisors = np.repeat(np.where(inexact, totals, 1), np.diff(draft.outcomes))
    return np.divide(draft.probability, divisors, out=divisors), float(gaps.max())


def _count_zeros(draft: Draft) -> Integers | int:
    """How many probabilities of 0 each pair had. Each of them may have been rounded down."""
    if draft.from_matrix:
        return len(draft.states) - np.diff(draft.outcomes).astype(np.int64)
    return 0 if draft.zeros is None else draft.zeros


def _wrong_sum_error(draft: Draft, pair: int, total: float) -> SterlingError:
    text = f"the probabilities of {{pair}} sum to {total:.7g}, not 1."
    if total == 0:
        text += " If episodes end in that state, name it in terminal=."
        if draft.has_choices:
            text += " To leave the action out, mark it unavailable."
    elif _is_transposed(draft):
        text += " Those into each state do, so swap the states with the next states: transpose P."
    elif other := _other_spelling(draft, pair):
        text += f" There is also {other}: spell them alike."
    elif abs(total - 1) < ROUNDED_SUM_GAP:
        text += " If they were rounded, give more digits."
    return draft.pair_error(pair, text)


def _is_transposed(draft: Draft) -> bool:
    """Whether the columns of each action's matrix sum to 1."""
    first_column = draft.action.astype(np.int64) * len(draft.states)
    keys = first_column[owners(draft.outcomes)] + draft.next_state
    _, column = np.unique(keys, return_inverse=True)
    return np.allclose(np.bincount(column, draft.probability), 1, atol=1e-3)


def _other_spelling(draft: Draft, pair: int) -> str | None:
    """Another spelling of a pair's action or state, which may have taken some of its outcomes."""
    for kind, labels, position in [
        ("action", draft.actions, draft.action[pair]),
        ("state", draft.states, draft.state[pair]),
    ]:
        label = labels[position]
        if isinstance(label, str):
            others = [other for other in labels if other != label]
            if found := list(look_alikes([label], others)):
                _, other = found[0]
                return f"the {kind} {other!r}"
    return None
