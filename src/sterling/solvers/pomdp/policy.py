"""A policy over beliefs: the first action of the plan whose vector is best."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.models.pomdp import POMDP
from sterling.policies.base import BasePolicy
from sterling.simulators.steps import Transition
from sterling.text import plural


@part
def best_vector(
    vectors: Floats, first: int, stop: int, states: Integers, belief: Floats, scores: Floats
) -> int:
    """`vectors` has a row for each state. It leaves each one's value in `scores`."""
    own = scores[first:stop]
    for i in range(len(own)):
        own[i] = 0
    for k in range(len(states)):
        row, chance = vectors[states[k]][first:stop], belief[k]
        for i in range(len(own) if chance else 0):
            own[i] += chance * row[i]
    best, top = 0, own[0]
    for i in range(1, len(own)):
        if own[i] > top:
            best, top = i, own[i]
    return first + best


@part
class Choosing(NamedTuple):
    vectors: Floats
    actions: Integers
    stages: Integers
    states: Integers
    step: Integers
    scratch: Floats

    def act(self, belief: Floats, actions: Integers, rng: Generator) -> int:
        stage = min(self.step[0], len(self.stages) - 2)
        first, stop = self.stages[stage], self.stages[stage + 1]
        return self.actions[
            best_vector(self.vectors, first, stop, self.states, belief, self.scratch)
        ]

    def learn(self, step: Transition, rng: Generator) -> None:
        self.step[0] = 0 if step.last else self.step[0] + 1


@dataclass(frozen=True, eq=False, repr=False)
class BeliefPolicy(Tabular, BasePolicy):
    """`vectors` has a row for each state, and holds rewards. With a horizon, step t has the vectors
    stages[t]:stages[t + 1].
    """

    model: POMDP
    vectors: Floats
    action: Integers
    stages: Integers | None = None

    @property
    def horizon(self) -> int | None:
        return None if self.stages is None else len(self.stages) - 1

    @property
    def depends_on_step(self) -> bool:
        return self.stages is not None

    @property
    def steps_covered(self) -> int | None:
        return self.horizon

    def decide(self, observation: Any, mask: Flags | None, step: int | None = None) -> Any:
        return self(observation, step)

    def best(self, belief: Any, step: int | None) -> tuple[int, float]:
        """The action's position, and the value as a reward."""
        first, stop = 0, len(self.action)
        if self.stages is not None:
            if not isinstance(step, int | np.integer) or not 0 <= step < len(self.stages) - 1:
                raise SterlingError(
                    f"This policy depends on time. It needs step= from 0 to {len(self.stages) - 2}."
                )
            first, stop = self.stages[step : step + 2]
        chances = self.model.belief(belief)
        values = chances[chances > 0] @ self.vectors[chances > 0, first:stop]
        return int(self.action[first + values.argmax()]), float(values.max())

    def __call__(self, belief: Any = None, step: int | None = None) -> Any:
        return self.model.actions[self.best(belief, step)[0]]

    def tracker(self, belief: Any = None) -> "Tracker":
        return Tracker(self, self.model.belief(belief))

    def new_rule(self) -> Choosing:
        stages = [0, len(self.action)] if self.stages is None else self.stages
        lists = (frozen(x, np.int64) for x in (self.action, stages, range(len(self.vectors))))
        return Choosing._make(
            [frozen(self.vectors), *lists, np.zeros(1, np.int64), np.zeros(len(self.action))]
        )

    def _columns(self) -> dict[str, Array]:
        steps = (
            {}
            if self.stages is None
            else {"step": np.repeat(np.arange(len(self.stages) - 1), np.diff(self.stages))}
        )
        values = zip(_headings(self.model), self.model.mdp.sign * self.vectors + 0.0, strict=True)
        return steps | {"action": self.model.actions.take(self.action)} | dict(values)

    @classmethod
    def read(cls, path: PathLike, model: POMDP) -> "BeliefPolicy | None":
        """What `save` wrote. None if the table has no vectors."""
        from sterling.formats.numbers import read_numbers
        from sterling.formats.tables import read_table
        from sterling.spaces.columns import read_labels

        table = read_table(path, {})
        if not any(heading.startswith("value_in_") for heading in table.headings):
            return None
        places = {heading: column for column, heading in enumerate(table.headings)}
        columns = [places.get(heading, -1) for heading in _headings(model)]
        if -1 in columns or not len(table):
            raise SterlingError(f"{path} is not a policy for the states of {model.name}.")
        labels, [taken] = read_labels(table, table.require("action"))
        action, vectors = (
            model.actions.match(labels)[taken],
            np.array(read_numbers(table, columns)),
        )
        steps = read_numbers(table, table.find("step"))[0] if table.find("step") else None
        orderly = steps is None or (steps[0] == 0 and np.isin(np.diff(steps), (0, 1)).all())
        if (action < 0).any() or not np.isfinite(vectors).all() or not orderly:
            raise SterlingError(
                f"{path} has an action, a value or a step that {model.name} cannot take."
            )
        stages = None if steps is None else np.searchsorted(steps, np.arange(steps[-1] + 2))
        return cls(model, model.mdp.sign * vectors, action, stages)

    def __repr__(self) -> str:
        return f"Policy: over beliefs, by {plural(len(self.action), 'vector')}"


def _headings(model: POMDP) -> list[str]:
    headings = [f"value_in_{state}".strip() for state in model.states]
    if len(set(headings)) < len(headings) or None in model.actions:
        raise SterlingError("A table needs states that are spelled apart, and no action None.")
    return headings


@dataclass
class Tracker:
    """A policy at solver, which keeps its own belief."""

    policy: BeliefPolicy
    belief: Floats
    step: int = 0

    def act(self) -> Any:
        return self.policy(self.belief, self.step)

    def observe(self, observation: Any, action: Any = None) -> None:
        """`action` is the one that was taken, if that was not the policy's."""
        taken = self.act() if action is None else action
        self.belief, self.step = (
            self.policy.model.update(self.belief, taken, observation),
            self.step + 1,
        )
