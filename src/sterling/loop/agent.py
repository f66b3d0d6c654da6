"""What an agent is: settings that build a rule for a task."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.errors import SterlingError
from sterling.functions import ActionTable, Table
from sterling.policies.schedules import Decay, Rate, Schedule, Visits, check_rate, rate_of
from sterling.spaces import Labels, Space


@dataclass(frozen=True)
class Task:
    """What an agent is told about the problem, and the makers of its parts."""

    states: Space
    actions: Space
    discount: float
    sign: float
    """Agents always maximize. Where this is -1, their rewards are the user's costs, negated."""
    clock: Integers

    def labels(self) -> tuple[Labels, Labels]:
        """The states and the actions, which must be finite."""
        if not (isinstance(self.states, Labels) and isinstance(self.actions, Labels)):
            kind = "action" if isinstance(self.states, Labels) else "observation"
            space = self.actions if isinstance(self.states, Labels) else self.states
            raise SterlingError(
                f"A table needs a finite {kind} space, and {space} is continuous or too large. "
                f"Make it discrete, as gymnasium.wrappers.Discretize{kind.title()} does."
            )
        return self.states, self.actions

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""
        states, actions = map(len, self.labels())
        checks.fits_in_memory(
            f"A table of {states:,} states and {actions:,} actions",
            40 * states * actions,
            "Use coarser spaces.",
        )
        return states, actions

    def rate(self, schedule: Schedule) -> Rate:
        check_rate("A rate", schedule, math.inf)
        return rate_of(schedule, *self.shape, self.clock)

    def action_values(
        self, step_size: Schedule, initial_value: Any = 0.0, function: Table | None = None
    ) -> ActionTable:
        initial = self.sign * checks.floats("initial_value", initial_value)
        return (function or Table()).action_values(self.shape, initial, self.rate(step_size))


def setting(default: Any, description: str) -> Any:
    """A field of an agent that the command line offers as an option."""
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Agent:
    """An agent's settings. A subclass is a frozen dataclass whose defaults work."""

    def __post_init__(self) -> None:
        """A setting must be of the same kind as its default. A schedule counts as a number."""
        for entry in fields(self):
            value, default = getattr(self, entry.name), entry.default
            if isinstance(default, bool | str):
                if not isinstance(value, type(default)):
                    raise SterlingError(f"{entry.name} must be like {default!r}, not {value!r}.")
            elif isinstance(default, int | Schedule) and not isinstance(value, Decay | Visits):
                checks.number(entry.name, value)

    def build(self, task: Task) -> Any:
        """A new rule: a NamedTuple with `act` and `learn`, whose whole state is in arrays."""
        raise NotImplementedError

    def action_values(self, rule: Any) -> Floats:
        """What the rule has learned, shaped (S, A)."""
        if not hasattr(rule, "q"):
            raise SterlingError(
                f"The rule of {type(self).__name__} has no field q, so the agent needs a method "
                "action_values(rule)."
            )
        return rule.q.weights
