"""A draft for each step, from functions that may depend on the step."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType

import numpy as np

from sterling.errors import SterlingError
from sterling.models.draft import Draft, joined
from sterling.models.from_function import MAX_STATES, Description, Renumbering, search_of
from sterling.models.records import replaced
from sterling.models.staged import at_step, check_room_for_steps
from sterling.text import listing


def _takes_step(function: Callable[..., object], others: int) -> bool:
    """Whether a function takes the step, after so many other arguments."""
    if isinstance(function, FunctionType) and not vars(function):  # It wraps no other.
        code = function.__code__
        if code.co_argcount + code.co_kwonlyargcount <= others:
            return False  # Reading a signature is slow, beside the build of a small model.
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
    given.check_size(max_states)
    search = search_of(given.on_labels(), max_states)
    outcomes_at = _by_step(given.outcomes, 2)
    actions_at = _by_step(given.actions, 1) if callable(given.actions) else None
    present = list(range(len(given.start or ())))
    drafts = []
    for step in range(horizon):
        actions = given.actions if actions_at is None else actions_at(step)
        now = replaced(given, outcomes=outcomes_at(step), actions=actions).on_labels()
        search.restart(now.outcomes_on_labels(), now.actions, present)
        try:
            draft = joined(list(search.drafts()))
        except SterlingError as error:
            raise at_step(step, error) from error.__cause__
        except Exception as error:
            error.add_note(f"The step was {step}.")
            raise
        drafts.append(draft)
        if given.box is None:
            check_room_for_steps(horizon, len(search.states))
            present = _next_states(draft)
            if not present:  # Every episode has ended.
                drafts += [draft.with_pairs(np.zeros(0, int))] * (horizon - step - 1)
                break
    labeled = list(map(Renumbering.of(search, given).applied_to, drafts))
    return _with_endings(_with_same_measures(labeled))


def _by_step(
    function: Callable[..., object], others: int
) -> Callable[[int], Callable[..., object]]:
    """From a step to the function of so many other arguments that it has."""
    if not _takes_step(function, others):
        return lambda step: function
    parameter = inspect.signature(function).parameters.get("step")
    if parameter is None or parameter.kind is parameter.POSITIONAL_ONLY:
        return lambda step: lambda *arguments: function(*arguments, step)
    return lambda step: functools.partial(function, step=step)


def _next_states(draft: Draft) -> list[int]:
    assert draft.terminated is not None
    stops = (draft.probability == 0) | draft.terminated | np.isinf(draft.reward)
    return sorted(set(draft.next_state[~stops].tolist()))


def _names(draft: Draft) -> list[str]:
    return [] if draft.reward_name is None else [draft.reward_name, *draft.measures]


def _with_same_measures(drafts: Sequence[Draft]) -> list[Draft]:
    """A step in which every outcome gives a plain 0 has none of any measure."""
    named = next((draft for draft in drafts if _names(draft)), None)
    if named is None or all(_names(draft) == _names(named) for draft in drafts):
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
        alike.append(replaced(draft, reward=reward, reward_name=first, measures=measures))
    return alike


def _with_endings(drafts: list[Draft]) -> list[Draft]:
    """An episode ends where it enters a state that has actions at other steps, but not at this."""
    acts = np.array([draft.has_pairs() for draft in drafts])
    is_idle = acts.any(axis=0) & ~acts
    for step, draft in enumerate(drafts[:-1]):
        assert draft.terminated is not None
        ends = is_idle[step + 1][draft.next_state]
        drafts[step] = replaced(draft, terminated=draft.terminated | ends)
    return drafts
