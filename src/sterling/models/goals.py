"""The states to reach and to avoid, and those that a model's file names or asks about."""

import itertools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sterling.arrays import Array, Flags
from sterling.errors import SterlingError, unknown
from sterling.models.arguments import StatesLike
from sterling.models.state_sets import state_flags
from sterling.spaces import Labels
from sterling.text import listing, plural

_PREFIX = "goals."

_LONGEST_DESCRIPTION = 80


class StateSet(NamedTuple):
    """Some of a model's states."""

    flags: Flags
    name: str = ""
    """The labels or the formula that chose them, if any did."""

    def describe(self, states: Labels) -> str:
        """Their name and their number, or the states themselves if those take few words."""
        positions = np.flatnonzero(self.flags)
        count = plural(len(positions), "state")
        text = f"{self.name} ({count})" if self.name else listing(states.some(positions))
        return text if 0 < len(text) <= _LONGEST_DESCRIPTION else count


class Target(NamedTuple):
    """The states to reach, and those not to enter before. No state is in both."""

    goal: StateSet
    avoid: StateSet

    @property
    def decided(self) -> Flags:
        """The states in which the goal is reached or missed already."""
        return self.goal.flags | self.avoid.flags


class Question(NamedTuple):
    """What the property that a model was read with asks."""

    criterion: str
    """Either "probability" or "total"."""
    target: Target
    minimize: bool
    """Whether the lowest probability is asked for. A total goes the way of the model's rewards."""
    horizon: int | None
    unexplored: Flags
    """The states of `target` whose own transitions may have been left out of the model."""


@dataclass(frozen=True, eq=False)
class Goals:
    """The sets of states that a model has names for, and the question that came with it."""

    sets: Mapping[str, Flags] = field(default_factory=dict)
    question: Question | None = None

    def find(self, argument: str, given: StatesLike, states: Labels) -> StateSet:
        """The states of `goal=` or `avoid=`, among which the names of sets may be listed."""
        is_list = isinstance(given, list | set | frozenset)
        is_list |= isinstance(given, tuple) and given not in states
        items = list(given) if is_list and isinstance(given, Iterable) else [given]
        is_name = [isinstance(item, str) and item not in states for item in items]
        if not self.sets or not any(is_name):
            return StateSet(state_flags(argument, given, states))

        names = [str(item) for item in itertools.compress(items, is_name)]
        others = [item for item, named in zip(items, is_name, strict=True) if not named]
        flags = state_flags(argument, others, states)
        for name in names:
            if name not in self.sets:
                raise unknown(f"label in {argument}=,", name, self.sets)
            flags |= self.sets[name]
        return StateSet(flags, "" if others else " | ".join(f'"{name}"' for name in names))

    def target(
        self, goal: "StatesLike | None", avoid: "StatesLike | None", states: Labels
    ) -> Target:
        """From a user's `goal=` and `avoid=`. What is left out is taken from the question."""
        own = None if self.question is None else self.question.target
        if goal is not None:
            to_reach = self.find("goal", goal, states)
            # A label that holds nowhere is no mistake: it shows that the goal cannot be reached.
            if not (to_reach.name or to_reach.flags.any()):
                raise SterlingError(f"goal= holds none of the model's states, {states}.")
        elif own is not None:
            to_reach = own.goal
        else:
            raise SterlingError("Give goal= (--goal): the states to reach.")

        if avoid is not None:
            to_avoid = self.find("avoid", avoid, states)
        elif own is not None:
            to_avoid = own.avoid._replace(flags=own.avoid.flags & ~to_reach.flags)
        else:
            to_avoid = StateSet(np.zeros(len(states), bool))
        both = to_reach.flags & to_avoid.flags
        if both.any():
            raise SterlingError(
                f"The state {states[int(both.argmax())]!r} is both a goal and to be avoided. Take "
                "it out of goal= or of avoid=."
            )
        target = Target(to_reach, to_avoid)
        if self.question is not None and (self.question.unexplored & ~target.decided).any():
            raise SterlingError(
                "The model was explored only until its property is decided, and this goal depends "
                "on what comes after. Read it again with another property=, or with none."
            )
        return target

    def to_arrays(self) -> dict[str, Array]:
        """The arrays in which a file keeps these."""
        if not self.sets and self.question is None:
            return {}
        arrays = {f"set.{index}": flags for index, flags in enumerate(self.sets.values())}
        header: dict[str, object] = {"sets": list(self.sets)}
        if self.question is not None:
            criterion, (goal, avoid), minimize, horizon, unexplored = self.question
            header["question"] = [criterion, goal.name, avoid.name, minimize, horizon]
            arrays |= {"goal": goal.flags, "avoid": avoid.flags, "unexplored": unexplored}
        text = np.frombuffer(json.dumps(header).encode(), np.uint8)
        return {_PREFIX + name: array for name, array in [("header", text), *arrays.items()]}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Goals":
        """The inverse of `to_arrays`. Other arrays are ignored."""
        if _PREFIX + "header" not in arrays:
            return cls()
        header = json.loads(arrays[_PREFIX + "header"].tobytes())
        sets = {name: arrays[f"{_PREFIX}set.{i}"] for i, name in enumerate(header["sets"])}
        if "question" not in header:
            return cls(sets)
        criterion, goal_name, avoid_name, minimize, horizon = header["question"]
        goal = StateSet(arrays[_PREFIX + "goal"], goal_name)
        avoid = StateSet(arrays[_PREFIX + "avoid"], avoid_name)
        unexplored = arrays[_PREFIX + "unexplored"]
        return cls(sets, Question(criterion, Target(goal, avoid), minimize, horizon, unexplored))
