"""How long a model's steps take, if they do not all take one unit of time."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sterling.arrays import Floats, owners
from sterling.errors import SterlingError
from sterling.models.draft import Draft
from sterling.models.segments import any_in_group, sums
from sterling.models.validation import MAX_REWARD

TIME = "time"
"""The measure in which a model of rates has the mean time until the next event."""

DURATION_HEADING = "duration: "
"""In a table, it stands before the name of the measure that holds the durations."""

_LEAST_RATE = 1 / MAX_REWARD


class Clock(NamedTuple):
    """The measure that holds the time that each outcome takes."""

    measure: str
    has_rates: bool = False
    """If so, the time is exponential with that mean, and an outcome's amounts are paid at its end.

    Otherwise it is just that long, and they are paid at its beginning.
    """

    def describe(self) -> str:
        """For a summary."""
        if self.has_rates:
            return "continuous, with a decision after each event"
        return f"each step takes its {self.measure!r}"

    def refusal(self, user: str, fix: str = "Use solve or evaluate") -> SterlingError:
        """The error for a `user` that takes every step for one unit of time."""
        cause = "has rates" if self.has_rates else f"has the durations {self.measure!r}"
        return SterlingError(
            f"{user} takes every step for one unit of time, and this model {cause}. {fix}. To "
            "count steps in place of time, give model.replace(duration=None)."
        )


def paid_per_time(heading: str) -> str | None:
    """The measure that a column such as "qaly_rate" pays per unit of time, in a table of rates."""
    found = re.fullmatch(r"(.+?)[ _.-]+rate", heading, re.IGNORECASE)
    return found[1] if found else None


def with_rates(draft: Draft, per_time: dict[str | None, Floats]) -> Draft:
    """The jump chain of a draft whose `probability` holds rates, with the measure `TIME`.

    `per_time` has what each pair is paid per unit of time: of the objective under None, and of
    other measures under their names. It becomes part of each outcome's amounts, for the mean time
    until that outcome. The expected sums are then right at every discount.
    """
    if TIME in draft.measures or draft.reward_name == TIME:
        raise SterlingError(
            f"A model of rates has its own measure {TIME!r}, so no other can have that name. "
            "Rename it."
        )
    _check_rates(draft)
    draft = _with_waiting(draft)
    pair = owners(draft.outcomes)
    total = sums(draft.probability, draft.outcomes)[pair]
    # An impossible outcome's amounts may be anything.
    possible = draft.probability > 0
    amounts: dict[str | None, Floats] = {None: draft.reward}
    amounts.update(draft.measures.items())
    for name, column in amounts.items():
        accrued = per_time[name][pair] / total if name in per_time else 0.0
        amounts[name] = np.where(possible, column, 0.0) + accrued
    state = draft.state[pair]
    has_effect = np.any([column != 0 for column in amounts.values()], axis=0)
    has_effect |= possible & (draft.next_state != state)
    # In a state where nothing ever happens or is paid, the episode is over, and takes no more time.
    goes_on = np.bincount(state, has_effect, len(draft.states)) > 0
    measures = {name: column for name, column in amounts.items() if name is not None}
    return replace(
        draft,
        probability=draft.probability / total,
        reward=amounts[None],
        measures=measures | {TIME: np.where(goes_on[state], 1 / total, 0.0)},
        has_rates=True,
    )


def rates_of(draft: Draft) -> Floats:
    """The inverse of `with_rates`: the rate of each outcome of a jump chain."""
    time = draft.measures.get(TIME)
    if time is None or (time != time[draft.outcomes[:-1]][owners(draft.outcomes)]).any():
        raise SterlingError(
            f"A table of rates cannot hold a model whose objective is {TIME!r}, or one that mixes "
            "several actions in a state. Save it as .npz."
        )
    return draft.probability / np.where(time > 0, time, 1.0)


def _check_rates(draft: Draft) -> None:
    rate = draft.probability
    wrong = np.flatnonzero(~((rate == 0) | ((rate >= _LEAST_RATE) & (rate <= MAX_REWARD))))
    if len(wrong):
        text = f"a rate of {{pair}} is {rate[wrong[0]]:g}. It must be 0, or from 1e-100 to 1e100."
        if rate[wrong[0]] < 0:
            text += " Leave out the diagonal of a generator matrix."
        raise draft.outcome_error(int(wrong[0]), text)


def _with_waiting(draft: Draft) -> Draft:
    """Give each pair that has no events one that changes nothing. Any rate would do for it."""
    waiting = ~any_in_group(draft.probability > 0, draft.outcomes)
    if not waiting.any():
        return draft
    at = draft.outcomes[1:][waiting].astype(np.int64)
    origin = np.arange(len(draft.probability)) if draft.origin is None else draft.origin
    return replace(
        draft,
        outcomes=draft.outcomes + np.append(0, np.cumsum(waiting)),
        next_state=np.insert(draft.next_state, at, draft.state[waiting]),
        probability=np.insert(draft.probability, at, 1.0),
        reward=np.insert(draft.reward, at, 0.0),
        terminated=None if draft.terminated is None else np.insert(draft.terminated, at, False),
        measures={name: np.insert(column, at, 0.0) for name, column in draft.measures.items()},
        origin=np.insert(origin, at, np.append(0, origin)[at]),
    )
