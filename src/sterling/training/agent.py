"""What an agent is: settings that build a rule for a task."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from sterling import checks
from sterling.errors import SterlingError
from sterling.functions import Network
from sterling.loop.growing import NEVER
from sterling.models import MDP
from sterling.policies.schedules import Decay, Schedule, Visits
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.training.docstrings import DocstringWithSettings
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, unused_by_network


def setting(default: Any, description: str) -> Any:
    """A field of an agent that the command line offers as an option."""
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Agent:
    """An agent's settings. A subclass is a frozen dataclass whose defaults work."""

    takes_continuous_actions: ClassVar[bool] = False
    takes_logs: ClassVar[bool] = False
    """Whether it can learn from actions that it did not choose."""
    fits_at_once: ClassVar[bool] = False
    """Whether `build` fits a whole log, so that there are no steps to take."""
    for_bandits: ClassVar[bool] = False
    """Whether it maximizes each reward alone. Its rule has `chance(state, actions, action)`."""
    learns_in_rollouts: ClassVar[bool] = False
    """Whether its rule acts for several envs at once, and learns from whole rollouts."""
    uses_discount: ClassVar[bool] = True

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        written = cls.__dict__.get("__doc__")
        if not isinstance(written, DocstringWithSettings):
            setattr(cls, "__doc__", DocstringWithSettings(written))  # noqa: B010

    @property
    def averages(self) -> bool:
        """Whether it maximizes the average reward. Its rule then has `gain`, a one-item array."""
        return False

    def __post_init__(self) -> None:
        """A setting must be of the same kind as its default. A schedule counts as a number."""
        for entry in fields(self):
            value, default = getattr(self, entry.name), entry.default
            if isinstance(default, bool):
                if not isinstance(value, bool):
                    raise SterlingError(f"{entry.name} must be True or False, not {value!r}.")
            elif "help" in entry.metadata:
                continue
            elif isinstance(default, str) and not isinstance(value, str):
                raise SterlingError(f"{entry.name} must be like {default!r}, not {value!r}.")
            elif isinstance(default, int | Schedule) and not isinstance(value, Decay | Visits):
                checks.number(entry.name, value)

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        """The settings that were given, and would have no effect on this task."""
        for value in changed_settings(self).values():
            if isinstance(value, Network):
                yield from unused_by_network(value, task.states)

    def build(self, task: Task) -> Any:
        """A new rule: a NamedTuple with `act` and `learn`, whose whole state is in arrays."""
        raise NotImplementedError

    def learned(self, rule: Any) -> Any:
        """What the rule has learned: values that the task made, or an (S, A) array."""
        if not hasattr(rule, "q"):
            raise SterlingError(
                f"The rule of {type(self).__name__} has no field q, so the agent needs a method "
                "learned(rule)."
            )
        return rule.q

    def learns_q(self, rule: Any) -> bool:
        """Whether what it has learned is the values of actions, rather than of states."""
        return True

    def actor(self, rule: Any) -> tuple[Any, Any] | None:
        """The function and the distribution of a policy that is learned directly."""
        return None

    def to_run_on(self, source: Source) -> Source:
        """The source, or one with as many envs as the agent steps side by side."""
        if isinstance(source, VectorSource):
            raise SterlingError(
                f"{type(self).__name__} takes a single env. Vector envs are for A2C, A3C and PPO."
            )
        return source

    def helpers_for(self, source: Source) -> list[Source]:
        """A source for each further thread that learns on the same weights."""
        return []

    def steps_to_pause(self, rule: Any) -> int:
        """Where a rare step takes long, a chunk ends with it, so that Ctrl-C is answered."""
        return NEVER

    def target(self) -> Any:
        """The policy whose values are learned, or None if that is the greedy one."""
        return None

    def time_limit(self, source: Source, discount: float) -> int | None:
        """Where to cut episodes off, on a problem that has no time limit."""
        return None

    def to_train_on(self, model: MDP | None) -> MDP | None:
        """The model, changed as the agent needs. None stands for a problem that has no model."""
        return model
