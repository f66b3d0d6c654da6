"""A draft from functions that give the rates of events, and what is paid per unit of time."""

from dataclasses import replace

import numpy as np

from sterling.arrays import Floats
from sterling.compiled.constants import by_name
from sterling.errors import SterlingError
from sterling.models.arguments import RewardRate
from sterling.models.clock import with_rates
from sterling.models.draft import Draft
from sterling.models.from_function import MAX_STATES, Description, listed_in_python
from sterling.models.named_amounts import checked_names, fault_in
from sterling.models.python_outcomes import EVENTS


def draft_of_rates(
    given: Description, reward_rate: RewardRate | None, max_states: int | None
) -> Draft:
    """The jump chain of the events that `given.outcomes` lists. `given` is `on_labels`."""
    if reward_rate is not None and not callable(reward_rate):
        raise SterlingError("reward_rate must be a function of a state and an action.")
    draft = listed_in_python(given, max_states or MAX_STATES, words=EVENTS)
    if reward_rate is None:
        return with_rates(draft, {})
    names, columns = _per_time(draft, reward_rate)
    if not names:
        if draft.reward_name is not None and _has_amounts(columns[0]):
            raise _unnamed("reward_rate", "events")
        return with_rates(draft, {None: columns[0]})
    if draft.reward_name is None and _has_amounts(draft.reward):
        raise _unnamed("events", "reward_rate")
    objective = draft.reward_name or names[0]
    measures = dict(draft.measures)
    per_time: dict[str | None, Floats] = {}
    for name, column in zip(names, columns, strict=True):
        per_time[None if name == objective else name] = column
        if name != objective:
            measures.setdefault(name, np.zeros(len(draft.reward)))
    return with_rates(replace(draft, reward_name=objective, measures=measures), per_time)


def _per_time(draft: Draft, reward_rate: RewardRate) -> tuple[tuple[str, ...], Floats]:
    """The measures that the function names, if any, and a row for each with a column for a pair."""
    states = draft.states.decoded(draft.state)
    actions = draft.actions.listed(draft.action)
    answers = []
    for state, action in zip(states, actions, strict=True):
        try:
            answer = reward_rate(state, action)
        except Exception as error:
            error.add_note(f"It was raised for state {state!r}, action {action!r}.")
            raise
        named = by_name(answer)
        answers.append(answer if named is None else dict(named))
    names = checked_names(list(next((one for one in answers if isinstance(one, dict)), ())))
    columns = np.zeros((max(len(names), 1), len(answers)))
    for pair, answer in enumerate(answers):
        fault = fault_in(answer, names)
        if fault is None and isinstance(answer, dict):
            columns[:, pair] = [answer[name] for name in names]
        elif fault is None and isinstance(answer, int | float | np.number | np.bool_):
            columns[0, pair] = answer
        else:
            fault = fault or "It must give a number, or a dict or a NamedTuple of measures."
            raise SterlingError(
                f"reward_rate({states[pair]!r}, {actions[pair]!r}) gave {answer!r:.80}. "
                + fault.replace("outcome", "answer")
            )
    return names, columns


def _has_amounts(column: Floats) -> bool:
    """A plain 0 is none of any measure, and an infinity only makes an action unavailable."""
    return bool(((column != 0) & ~np.isinf(column)).any())


def _unnamed(plain: str, named: str) -> SterlingError:
    return SterlingError(
        f"{named} names its measures, but {plain} gives plain numbers. Give a dict in both, such "
        "as {'cost': 2}. They need not name the same measures."
    )
