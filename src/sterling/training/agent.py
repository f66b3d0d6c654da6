"""What an agent is: settings that build a rule for a task."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from sterling import checks
from sterling.arrays import Integers
from sterling.errors import SterlingError
from sterling.functions import Linear, Network, Table
from sterling.functions.features import Features
from sterling.loop.growing import NEVER
from sterling.models import MDP
from sterling.policies.base import BasePolicy
from sterling.policies.distributions import ActorDistribution, Argmax
from sterling.policies.fixed import Policy
from sterling.policies.schedules import Decay, Schedule, Visits, counts_visits
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.training.docstrings import DocstringWithSettings
from sterling.training.snapshots import LearnedFunction
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, unused_by_network


def setting(default: object, description: str) -> Any:
    """Declare a setting of an agent, with the text that describes it.

    Parameters
    ----------
    default : object
        The setting's default, which must be immutable.
    description : str
        What it means. `help()` shows this in the agent's Parameters section.

    Returns
    -------
    dataclasses.Field
        The field, to assign in the class. Unless its default is True or False, check its value in
        the agent's `__post_init__`.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Cautious(sl.Agent):
    ...     caution: float = sl.setting(0.2, "The probability of a slip.")
    >>> print(Cautious.__doc__)
    Parameters
    ----------
    caution : float, default 0.2
        The probability of a slip.
    """
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class Agent:
    """The base class of agents. An agent is the settings of an algorithm, and never changes.

    A subclass is a frozen dataclass whose defaults work. Its `build` returns the *rule*, which
    holds all that is learned and has the methods `act` and `learn`. Most agents need only `build`.
    The class variables and the other methods are how an agent declares what more it can do.
    `check_agent` tests a new one.
    """

    takes_continuous_actions: ClassVar[bool] = False
    """Whether its rule can choose a vector as an action."""
    needs_continuous_actions: ClassVar[bool] = False
    """Whether its rule can choose nothing else."""
    takes_logs: ClassVar[bool] = False
    """Whether it can learn from actions that it did not choose."""
    fits_at_once: ClassVar[bool] = False
    """Whether `build` fits a whole log, so that there are no steps to take."""
    for_bandits: ClassVar[bool] = False
    """Whether it maximizes each reward alone. Its rule is then a `BanditRule`."""
    learns_in_rollouts: ClassVar[bool] = False
    """Whether its rule acts for several envs at once, and learns from whole rollouts."""
    steps_all_envs: ClassVar[bool] = False
    """Whether its rule acts and learns for several envs at once, with the methods of an `Actor`."""
    uses_discount: ClassVar[bool] = True
    """Whether the discount has any effect on it."""
    is_monitored: ClassVar[bool] = True
    """Whether `diagnostics` may measure the first values that `build` makes."""
    why_no_values: ClassVar[str] = "learns no values"
    """What an error says of the agent when its values are asked for, and `learned` gives None."""

    def __init_subclass__(cls, **options: object) -> None:
        """Add the settings to the subclass's docstring."""
        super().__init_subclass__(**options)
        written = cls.__dict__.get("__doc__")
        if not isinstance(written, DocstringWithSettings):
            setattr(cls, "__doc__", DocstringWithSettings(written))  # noqa: B010

    @property
    def averages(self) -> bool:
        """Whether it maximizes the average reward. Its rule then has `gain`, a one-item array."""
        return False

    @property
    def takes_action_parts(self) -> bool:
        """Whether its rule can choose a vector of integers, in place of one of many actions."""
        return False

    def __post_init__(self) -> None:
        """A setting must be of the same kind as its default. A schedule counts as a number."""
        for entry in fields(self):
            value = getattr(self, entry.name)
            default = entry.default
            if isinstance(default, bool):
                if not isinstance(value, bool):
                    raise SterlingError(f"{entry.name} must be True or False, not {value!r}.")
            elif "help" in entry.metadata:
                continue  # The agent checks what it declared with `setting`.
            elif isinstance(default, str) and not isinstance(value, str):
                raise SterlingError(f"{entry.name} must be like {default!r}, not {value!r}.")
            elif isinstance(default, int | Schedule) and not isinstance(value, Decay | Visits):
                checks.number(entry.name, value)

    def build(self, task: Task) -> Any:
        """Make a new rule for one run.

        Parameters
        ----------
        task : Task
            The facts about the problem, and the makers of value functions and rates.

        Returns
        -------
        NamedTuple
            The rule, whose whole state is in arrays. It has `act(state, actions, rng)`, and either
            `learn(step, rng)` or `learn(step, next_action, rng)`.
        """
        raise NotImplementedError

    def learned(self, rule: Any) -> Any:
        """Find the values that a rule has learned. By default, they are its field `q`.

        Parameters
        ----------
        rule : NamedTuple
            A rule that `build` made.

        Returns
        -------
        function, ndarray or None
            A function that the task made, or an array: (S, A) for the values of actions, or (S,)
            for those of states. None is for an agent that learns only an `actor`.
        """
        if not hasattr(rule, "q"):
            raise SterlingError(
                f"The rule of {type(self).__name__} has no field q, so the agent needs a method "
                "learned(rule)."
            )
        return rule.q

    def learns_q(self, rule: Any) -> bool:
        """Whether `learned(rule)` holds the values of actions, rather than of states.

        A function that has no column for each action holds state values, whatever this says.
        """
        return True

    def actor(self, rule: Any) -> tuple[LearnedFunction, Argmax | ActorDistribution] | None:
        """The function and the distribution of the policy in `rule`, if it learns one directly."""
        return None

    def searching_policy(self, learned: Any) -> BasePolicy | None:
        """The policy of an agent that acts by searching with the state values in `learned`."""
        return None

    def target(self) -> Any:
        """The policy whose values are learned, or None if that is the greedy one."""
        return None

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        """The settings that were given, and would have no effect on this `task`."""
        for value in changed_settings(self).values():
            if isinstance(value, Network):
                yield from unused_by_network(value, task.states)

    def needs_finite_states(self) -> bool:
        """Whether it keeps a table, for which a log's covariates must become labels."""
        return any(map(_is_for_finite_states, changed_settings(self).values()))

    def to_train_on(self, model: MDP | None) -> MDP | None:
        """The `model`, changed as the agent needs. None stands for a problem that has no model."""
        return model

    def to_run_on(self, source: Source) -> Source:
        """The `source`, or one with as many envs as the agent steps side by side."""
        if isinstance(source, VectorSource):
            raise SterlingError(
                f"{type(self).__name__} takes a single env. Vector envs are for A2C, A3C and PPO."
            )
        return source

    def helpers_for(self, source: Source) -> list[Source]:
        """Another like `source` for each further thread that learns on the same weights."""
        return []

    def time_limit(self, source: Source, discount: float) -> int | None:
        """Where to cut episodes off at this `discount`, if `source` has no time limit."""
        return None

    def steps_to_pause(self, rule: Any) -> int:
        """The steps until `rule` takes a rare slow one. The loop then pauses, to answer Ctrl-C."""
        return NEVER

    def deferred_probability(
        self, rule: Any, state: Any, actions: Integers, action: int
    ) -> Callable[[], float]:
        """For a bandit's `rule` whose `chance` returned NaN, because it is costly to work out.

        It returns a function for the probability that `action` had among `actions` in `state`.
        """
        raise NotImplementedError


def _is_for_finite_states(setting: object) -> bool:
    if isinstance(setting, Agent):
        return setting.needs_finite_states()
    if isinstance(setting, Linear):
        return not (isinstance(setting.features, Features) or callable(setting.features))
    return isinstance(setting, Table | Policy | Mapping) or counts_visits(setting)
