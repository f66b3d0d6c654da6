"""A draft for each step, from functions that may depend on the step."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.models.choices import Numbering
from sterling.models.draft import Draft
from sterling.models.exploring import too_many_states
from sterling.models.from_function import MAX_STATES, Description, as_arrays, listed_in_python
from sterling.models.staged import at_step, check_room_for_steps
from sterling.spaces import Labels
from sterling.text import listing


def _takes_step(function: Callable[..., object], others: int) -> bool:
    """Whether a function takes the step, after so many other arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return False
    return any(
        one.name == "step" or (one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD)
        for one in parameters[others:]
    )


def check_takes_no_step(outcomes: object, actions: object) -> None:
    """Refuse a function that cannot be called without the step."""
    for name, function, others in ("outcomes", outcomes, 2), ("actions", actions, 1):
        if callable(function) and _takes_step(function, others):
            try:
                inspect.signature(function).bind(*[None] * others)
            except TypeError:
                raise SterlingError(
                    f"{name} takes one more argument than it is given. If that is the step, give "
                    "horizon=, the number of steps."
                ) from None


def drafts_by_step(given: Description, horizon: int, max_states: int | None) -> list[Draft]:
    """Call the functions in the states that can occur at each step, or in all those of a box."""
    check_room_for_steps(horizon, 1 if given.box is None else given.box.size)
    max_states = max_states or MAX_STATES
    states, actions = Numbering(), Numbering()
    present = given.start
    drafts = []
    for step in range(horizon):
        now = replace(given, outcomes=_at(step, given.outcomes, 2), start=present)
        if callable(given.actions):
            now = replace(now, actions=_at(step, given.actions, 1))
        try:
            draft = listed_in_python(now.on_labels(), max_states, only_start=True)
        except SterlingError as error:
            raise at_step(step, error) from error.__cause__
        except Exception as error:
            error.add_note(f"The step was {step}.")
            raise
        draft = replace(draft, action=actions.numbers(list(draft.actions))[draft.action])
        if given.box is None:
            present = dict.fromkeys(draft.states.listed(_next_states(draft)), 0.0)
            draft = _renumbered(draft, states.numbers(list(draft.states)))
            if len(states) > max_states:
                raise too_many_states(max_states, states.labels[-1])
            check_room_for_steps(horizon, len(states))
        drafts.append(draft)
        if given.box is None and not present:  # Every episode has ended.
            drafts += [draft.with_pairs(np.zeros(0, int))] * (horizon - step - 1)
            break

    labels = drafts[0].states
    if given.box is None:
        labels, new_state = states.as_labels()
        labels = as_arrays(labels, given.form)
        drafts = [_renumbered(draft, new_state) for draft in drafts]
    return _with_endings(_with_same_measures(_labeled(drafts, labels, actions)))


def _at(step: int, function: Callable[..., object], others: int) -> Callable[..., object]:
    """The function of so many other arguments that one step has."""
    if not _takes_step(function, others):
        return function
    parameter = inspect.signature(function).parameters.get("step")
    if parameter is None or parameter.kind is parameter.POSITIONAL_ONLY:
        return lambda *arguments: function(*arguments, step)
    return functools.partial(function, step=step)


def _next_states(draft: Draft) -> Integers:
    assert draft.terminated is not None
    goes_on = (draft.probability != 0) & ~draft.terminated & ~np.isinf(draft.reward)
    return np.unique(draft.next_state[goes_on])


def _renumbered(draft: Draft, number: Integers) -> Draft:
    return replace(draft, state=number[draft.state], next_state=number[draft.next_state])


def _labeled(drafts: Sequence[Draft], states: Labels, numbering: Numbering) -> list[Draft]:
    actions, position = numbering.as_labels()
    return [
        replace(draft, states=states, actions=actions, action=position[draft.action])
        for draft in drafts
    ]


def _names(draft: Draft) -> list[str]:
    return [] if draft.reward_name is None else [draft.reward_name, *draft.measures]


def _with_same_measures(drafts: Sequence[Draft]) -> list[Draft]:
    """A step in which every outcome gives a plain 0 has none of any measure."""
    named = next((draft for draft in drafts if _names(draft)), None)
    if named is None:
        return list(drafts)
    first, *others = _names(named)
    alike = []
    for step, draft in enumerate(drafts):
        columns = dict(zip(_names(draft), [draft.reward, *draft.measures.values()], strict=False))
        if not _names(draft) and not np.nan_to_num(draft.reward, nan=1, posinf=0, neginf=0).any():
            columns = dict.fromkeys(others, np.zeros(len(draft.reward))) | {first: draft.reward}
        if set(columns) != {first, *others}:
            raise SterlingError(
                f"At step {step}, outcomes give {listing(_names(draft)) or 'one number'}, and at "
                f"another they give {listing(_names(named))}. Give the same measures at every step."
            )
        measures = {name: columns[name] for name in others}
        reward = columns[first]
        alike.append(replace(draft, reward=reward, reward_name=first, measures=measures))
    return alike


def _with_endings(drafts: list[Draft]) -> list[Draft]:
    """An episode ends where it enters a state that has actions at other steps, but not at this."""
    ever_acts = np.zeros(len(drafts[0].states), bool)
    for draft in drafts:
        ever_acts[draft.state] = True
    for step, following in enumerate(drafts[1:]):
        draft = drafts[step]
        assert draft.terminated is not None
        ends = (ever_acts & ~following.has_pairs())[draft.next_state]
        drafts[step] = replace(draft, terminated=draft.terminated | ends)
    return drafts
