"""The whole state of a learner."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind
from sterling.errors import SterlingError
from sterling.loop.actors import actor_for
from sterling.loop.agent import Agent, Task
from sterling.loop.history import History
from sterling.loop.interaction import STEPS, abandon
from sterling.loop.runner import generators, new_tally
from sterling.simulators.source import Source
from sterling.spaces import Labels

T = TypeVar("T")


class Run:
    """Everything that changes as an agent learns, and so everything that a checkpoint holds."""

    states: Labels
    actions: Labels

    def __init__(
        self, agent: Any, source: Source, discount: Any, seed: Any, max_episode_steps: Any
    ) -> None:
        if not isinstance(agent, Agent):
            raise SterlingError(f"agent must be an agent, such as QLearning(), not {agent!r:.80}.")
        if discount is None and source.discount is None:
            raise SterlingError("The model has no discount. Give one with discount= (--discount).")
        discount = checks.discount(source.discount if discount is None else discount)
        if max_episode_steps is not None:
            max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
        self.agent, self.source, self.seed = agent, source, checks.seed(seed)
        self.max_episode_steps: int | None = max_episode_steps
        self.tally = new_tally(discount, max_episode_steps or source.time_limit)
        task = Task(source.states, source.actions, discount, source.sign, self.tally.clock)
        self.states, self.actions = task.labels()
        self.rule = agent.build(task)
        self.actor = actor_for(self.rule, source.steps)
        self.rng, chance = generators(self.seed)
        source.seed(chance)
        self.returns, self.lengths = History(), History()
        self.acted = False
        """Whether a live action awaits its outcome."""
        self.lock = threading.RLock()
        """Compiled code runs without the GIL, so threads must take turns."""
        self._remembered: dict[str, tuple[int, Any]] = {}

    def action_values(self) -> Floats:
        return self.agent.action_values(self.rule)

    @cached_property
    def abandon(self) -> Callable[[], None]:
        """Makes the next step begin a new episode."""
        return bind(abandon, self.actor, self.source.steps, self.rng)

    def record(self, returns: Floats, lengths: Integers) -> None:
        self.returns.extend(returns)
        self.lengths.extend(lengths)

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """A result that is computed at most once between two steps."""
        now = 2 * int(self.tally.clock[STEPS]) + self.acted
        if self._remembered.get(name, (None,))[0] != now:
            self._remembered[name] = now, compute()
        return self._remembered[name][1]
