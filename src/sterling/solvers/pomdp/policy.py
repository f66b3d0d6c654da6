"""A policy over beliefs: the first action of the plan whose alpha vector is best."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats, Integers, frozen
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summary, TableSection
from sterling.models.pomdp import POMDP
from sterling.policies.base import BasePolicy
from sterling.simulators.steps import Transition
from sterling.solvers.pomdp.lower_bound import best_alpha_vector
from sterling.text import plural

_VALUE_PREFIX = "value_in_"


@part
class AlphaVectorRule(NamedTuple):
    """A `BeliefPolicy` for the compiled loop."""

    vectors: Floats
    actions: Integers
    stages: Integers
    states: Integers
    step: Integers
    scratch_scores: Floats

    def act(self, belief: Floats, actions: Integers, rng: Generator) -> int:
        stage = min(self.step[0], len(self.stages) - 2)
        first, stop = self.stages[stage], self.stages[stage + 1]
        best = best_alpha_vector(
            self.vectors, first, stop, self.states, belief, self.scratch_scores
        )
        return self.actions[best]

    def learn(self, step: Transition, rng: Generator) -> None:
        self.step[0] = 0 if step.last else self.step[0] + 1


@dataclass(frozen=True, eq=False, repr=False)
class BeliefPolicy(Tabular, BasePolicy):
    """A policy for a POMDP, as a set of alpha vectors. It is the `policy` of a `BeliefSolution`.

    Call it with a belief to get an action, or let a `tracker()` keep the belief. Each alpha vector
    holds the value of one plan in every state, and the policy takes the first action of the plan
    that is best for the belief.

    Attributes
    ----------
    model : POMDP
        The model that it is for.
    vectors : ndarray
        The alpha vectors as columns, (states, plans). Costs are negative rewards here.
    action : ndarray
        The position in `model.actions` of each plan's first action.
    stages : ndarray or None
        With a horizon, step t uses the plans `stages[t]:stages[t + 1]`.
    horizon : int or None
        The number of steps that it covers, if that is limited.

    Examples
    --------
    >>> policy = sl.solve(sl.problems.tiger(), horizon=3).policy
    >>> policy([0.5, 0.5], step=0), policy("tiger-left", step=2)
    ('listen', 'open-right')
    """

    model: POMDP
    vectors: Floats
    action: Integers
    stages: Integers | None = None

    @property
    def horizon(self) -> int | None:
        """The number of steps that the policy covers, if that is limited."""
        return None if self.stages is None else len(self.stages) - 1

    @property
    def depends_on_step(self) -> bool:
        return self.stages is not None

    @property
    def steps_covered(self) -> int | None:
        return self.horizon

    def decide(self, observation: object, mask: Flags | None, step: int | None = None) -> Any:
        """The action for the belief `observation` at `step`. A POMDP has no use for `mask`."""
        return self(observation, step)

    def best(self, belief: object, step: int | None) -> tuple[int, float]:
        """The best plan for a belief.

        Parameters
        ----------
        belief : array, dict or label
            A probability for each state, or one sure state. None is the model's start.
        step : int or None
            With a horizon, the number of steps gone by.

        Returns
        -------
        tuple
            The position of the plan's first action, and its value as a reward.
        """
        first, stop = 0, len(self.action)
        if self.stages is not None:
            last = len(self.stages) - 2
            if not isinstance(step, int | np.integer) or not 0 <= step <= last:
                raise SterlingError(
                    f"This policy depends on time. It needs step= from 0 to {last}."
                )
            first, stop = self.stages[step : step + 2]
        probabilities = self.model.belief(belief)
        support = probabilities > 0
        values = probabilities[support] @ self.vectors[support, first:stop]
        return int(self.action[first + values.argmax()]), float(values.max())

    def __call__(self, belief: object = None, step: int | None = None) -> Any:
        """The action for a `belief`, by default the start. With a horizon, it needs the `step`."""
        action, _ = self.best(belief, step)
        return self.model.actions[action]

    def tracker(self, belief: object = None) -> "Tracker":
        """Start an episode in which the belief is kept for you.

        Parameters
        ----------
        belief : array, dict or label, optional
            The first belief. By default it is the model's start.

        Returns
        -------
        Tracker
            Call its `act()` for each action, and its `observe(observation)` with what follows.
        """
        return Tracker(self, self.model.belief(belief))

    def new_rule(self) -> AlphaVectorRule:
        """The policy for the compiled loop, with a step counter of its own."""
        stages = [0, len(self.action)] if self.stages is None else self.stages
        return AlphaVectorRule(
            vectors=frozen(self.vectors),
            actions=frozen(self.action, np.int64),
            stages=frozen(stages, np.int64),
            states=frozen(np.arange(len(self.vectors)), np.int64),
            step=np.zeros(1, np.int64),
            scratch_scores=np.zeros(len(self.action)),
        )

    def _columns(self) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        if self.stages is not None:
            columns["step"] = np.repeat(np.arange(len(self.stages) - 1), np.diff(self.stages))
        columns["action"] = self.model.actions.take(self.action)
        values = self.model.mdp.sign * self.vectors + 0.0
        columns.update(zip(_value_headings(self.model), values, strict=True))
        return columns

    @classmethod
    def read(cls, path: PathLike, model: POMDP) -> "BeliefPolicy | None":
        """Read a policy that `save` wrote.

        Parameters
        ----------
        path : str or Path
            The table.
        model : POMDP
            The model that the policy is for.

        Returns
        -------
        BeliefPolicy or None
            None if the table holds no alpha vectors.
        """
        from sterling.formats.numbers import read_numbers
        from sterling.formats.tables import read_table
        from sterling.spaces.columns import read_labels

        table = read_table(path, {})
        if not any(heading.startswith(_VALUE_PREFIX) for heading in table.headings):
            return None
        column_of = {heading: column for column, heading in enumerate(table.headings)}
        columns = [column_of.get(heading, -1) for heading in _value_headings(model)]
        if -1 in columns or not len(table):
            raise SterlingError(f"{path} is not a policy for the states of {model.name}.")
        labels, [label_of_row] = read_labels(table, table.require("action"))
        action = model.actions.match(labels)[label_of_row]
        vectors = np.array(read_numbers(table, columns))
        steps = read_numbers(table, table.find("step"))[0] if table.find("step") else None
        in_order = steps is None or (steps[0] == 0 and np.isin(np.diff(steps), (0, 1)).all())
        if (action < 0).any() or not np.isfinite(vectors).all() or not in_order:
            raise SterlingError(
                f"{path} has an action, a value or a step that {model.name} cannot take."
            )
        stages = None if steps is None else np.searchsorted(steps, np.arange(steps[-1] + 2))
        return cls(model, model.mdp.sign * vectors, action, stages)

    def _preview(self) -> TableSection:
        return TableSection.first_rows(self._columns())

    def _summary(self) -> Summary:
        return Summary(f"Policy: over beliefs, by {plural(len(self.action), 'vector')}")


def _value_headings(model: POMDP) -> list[str]:
    headings = [f"{_VALUE_PREFIX}{state}".strip() for state in model.states]
    if len(set(headings)) < len(headings) or None in model.actions:
        raise SterlingError("A table needs states that are spelled apart, and no action None.")
    return headings


@dataclass
class Tracker:
    """A policy in the middle of an episode, with its current `belief` and `step`."""

    policy: BeliefPolicy
    belief: Floats
    step: int = 0

    def act(self) -> Any:
        """The policy's action for the current belief."""
        return self.policy(self.belief, self.step)

    def observe(self, observation: object, action: object = None) -> None:
        """Update the belief by Bayes' rule.

        Parameters
        ----------
        observation : label
            What was observed after the action.
        action : label, optional
            The action that was taken, if it was not the policy's.
        """
        if action is None:
            action = self.act()
        self.belief = self.policy.model.update(self.belief, action, observation)
        self.step += 1
