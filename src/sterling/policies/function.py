"""A user's function as a policy. This is the only place that calls one."""

import functools
import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from sterling import checks
from sterling.arrays import Flags
from sterling.errors import SterlingError
from sterling.policies.base import BasePolicy, Mixture, require_step
from sterling.spaces import Labels, Parts, Product, Space
from sterling.spaces.alignment import is_series

_TOLERANCE = 1e-4
"""How far from 1 the probabilities that a function returns may sum."""

_PLAIN_ACTIONS = int, str, np.generic

_CALLS_REPEATED = 1_000
"""Ours. So many calls nearly always expose a function that explores at 1% of its steps."""


class FunctionPolicy(BasePolicy):
    """A function of the observation, which may also take `mask` and `step` by name.

    It returns an action, or a dict or a Series from actions to their probabilities.
    """

    def __init__(self, function: Callable[..., Any], actions: Space) -> None:
        self.function = function
        self.actions = actions
        try:
            self._parameters = set(inspect.signature(function).parameters)
        except ValueError:  # Built-in functions have no signature.
            self._parameters = set()

    @property
    def depends_on_step(self) -> bool:
        return "step" in self._parameters

    @property
    def depends_on_mask(self) -> bool:
        return "mask" in self._parameters

    def checked(self) -> "FunctionPolicy":
        """The policy, unless its function needs arguments that it would not be given."""
        try:
            signature = inspect.signature(self.function, follow_wrapped=False)
            signature.bind(None, **dict.fromkeys(self._parameters & {"mask", "step"}))
        except ValueError:  # Built-in functions have no signature.
            pass
        except TypeError as error:
            raise SterlingError(
                "A policy's function takes the state, and may take step and mask by those names, "
                f"as in lambda state, step: ... This one cannot be called so ({error})."
            ) from None
        return self

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        extras: dict[str, object] = {}
        if self.depends_on_mask:
            extras["mask"] = mask
            if mask is not None and isinstance(self.actions, Parts):
                extras["mask"] = self.actions.by_part(mask)
        if self.depends_on_step:
            extras["step"] = require_step(step)
        return self.interpret(self.function(observation, **extras), observation)

    def decide_each(
        self, observations: list[object], masks: Flags | None, step: int | None = None
    ) -> list[object]:
        if self.depends_on_mask or self.depends_on_step:
            return super().decide_each(observations, masks, step)
        # Each answer is read at once, since the function may fill the same dict again.
        answers = zip(map(self.function, observations), observations, strict=True)
        return [
            answer if isinstance(answer, _PLAIN_ACTIONS) else self.interpret(answer, observation)
            for answer, observation in answers
        ]

    def as_it_is_now(self) -> "FunctionPolicy":
        """A copy that keeps the present values of the variables that the function refers to.

        A rule that is made in a loop refers to the loop's variable, which is about to change.
        """
        function = self.function
        if not isinstance(function, FunctionType):
            return self
        cells = tuple(map(_copy_of_cell, function.__closure__ or ()))
        code, names = function.__code__, dict(function.__globals__)
        copy = FunctionType(code, names, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        return FunctionPolicy(functools.update_wrapper(copy, function), self.actions)

    def interpret(self, answer: Any, observation: object) -> object:
        """What the function returned, as an action or a checked `Mixture`."""
        if not self._is_mixture(answer):
            return answer
        mixture = Mixture(
            (action, checks.number("A policy's probability", probability, 0))
            for action, probability in answer.items()
        )
        total = sum(mixture.values())
        if abs(total - 1) > _TOLERANCE:
            raise SterlingError(
                f"The policy's probabilities in {observation!r} must sum to 1; they sum to "
                f"{total:g}."
            )
        return mixture

    def _is_mixture(self, answer: object) -> bool:
        """Where an action has several parts, a dict is one action."""
        if not isinstance(self.actions, Labels):
            return False
        if isinstance(answer, Mapping):
            return isinstance(answer, Mixture) or not isinstance(self.actions, Product)
        return is_series(answer)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        """What the function itself returns."""
        return self.function(*arguments, **named)

    def __repr__(self) -> str:
        return f"Policy: {self.function!r}"


class _Call(NamedTuple):
    observation: object
    mask: Flags | None
    step: int | None
    action: object


class WatchedFunction(FunctionPolicy):
    """A function of finite actions that keeps its first calls, to tell whether it draws at random.

    The calls are repeated only afterward, so a function with a memory acts as it would unwatched.
    """

    actions: Labels

    def __init__(self, function: Callable[..., Any], actions: Labels) -> None:
        super().__init__(function, actions)
        self._calls: list[_Call] = []

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> object:
        if len(self._calls) == _CALLS_REPEATED:
            return super().decide(observation, mask, step)
        seen, seen_mask = deepcopy((observation, mask))  # The function may change its arguments.
        action = super().decide(observation, mask, step)
        if not isinstance(action, Mixture):
            self._calls.append(_Call(seen, seen_mask, step, deepcopy(action)))
        return action

    def repeats_itself(self) -> bool:
        """Whether the function returns the same actions when it is given the same arguments."""
        for call in self._calls:
            try:
                again = super().decide(call.observation, call.mask, call.step)
            except Exception:  # It did not fail the first time, so it depends on something else.
                return False
            if isinstance(again, Mixture):
                return False
            if self.actions.find(again) != self.actions.find(call.action):
                return False
        return True


def _copy_of_cell(cell: CellType) -> CellType:
    try:
        return CellType(cell.cell_contents)
    except ValueError:  # The variable has no value yet.
        return cell
