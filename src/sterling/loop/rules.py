"""What the loop asks of an agent's rule.

Every rule has `act` and `learn`. Nothing else is looked up on a rule unless its agent declares it,
so a rule may name its other members as it likes.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Protocol

from numpy.random import Generator

from sterling.arrays import Floats, Integers
from sterling.simulators.steps import Transition


class Acting(Protocol):
    """Chooses actions. A finite state or action is its position, and any other is a vector."""

    def act(self, state: Any, actions: Integers, rng: Generator, /) -> Any:
        """Return one of `actions`, those that are available, or a continuous action."""


class Rule(Acting, Protocol):
    """Learns from each step as soon as it has been taken, as Q-learning does."""

    def learn(self, step: Transition, rng: Generator, /) -> None: ...


class NextActionRule(Acting, Protocol):
    """Learns from each step once the next action has been taken, as SARSA does."""

    def learn(self, step: Transition, next_action: Any, rng: Generator, /) -> None: ...


class BanditRule(Rule, Protocol):
    """The rule of an agent that declares `for_bandits`."""

    def probability(self, state: Any, actions: Integers, action: int, /) -> float:
        """The probability with which `act` has just chosen `action`.

        NaN means that it is costly, and is left to the agent's `deferred_chance`.
        """


class AverageRewardRule(Protocol):
    """The rule of an agent that declares `averages`."""

    @property
    def gain(self) -> Floats:
        """One item: the estimate of the reward per step."""


def takes_next_action(rule: Rule | NextActionRule) -> bool:
    """Whether it is a `NextActionRule`, which a rule declares by the parameters of its `learn`."""
    if inspect.ismethod(rule.learn):
        return _parameter_count(rule.learn.__func__) == 4  # One of them is self.
    return len(inspect.signature(rule.learn).parameters) == 3


@functools.lru_cache(256)
def _parameter_count(function: Callable[..., object]) -> int:
    return len(inspect.signature(function).parameters)
