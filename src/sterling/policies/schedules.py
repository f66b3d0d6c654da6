"""Schedules: step sizes and exploration rates that change as learning goes on."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError

_CONSTANT, _LINEAR, _EXPONENTIAL, _HARMONIC = range(4)


@dataclass(frozen=True)
class Decay:
    """A schedule that goes from `start` to `end`, and then stays at `end`.

    It can stand for any rate of an agent, such as `epsilon` or `step_size`. It counts from the
    learner's first step, so it goes on where it was when training is resumed.

    Parameters
    ----------
    start : float
        The rate at the first step.
    end : float
        The rate once the decay is over.
    steps : int, optional
        The length of the decay in steps. Give either this or `episodes`.
    episodes : int, optional
        The length of the decay in episodes.
    shape : {"linear", "exponential"}
        Whether the rate changes by a constant amount each time, or by a constant factor.

    Examples
    --------
    >>> agent = sl.QLearning(epsilon=sl.Decay(1, 0.05, steps=10_000))
    """

    start: float
    end: float
    steps: int | None = None
    episodes: int | None = None
    shape: str = "linear"

    def __post_init__(self) -> None:
        checks.choice("shape", self.shape, ("linear", "exponential"))
        must_be_positive = self.shape == "exponential"
        checks.number("Decay's start", self.start, 0, above=must_be_positive)
        checks.number("Decay's end", self.end, 0, above=must_be_positive)
        if (self.steps is None) == (self.episodes is None):
            raise SterlingError("Decay takes either steps= or episodes=, as in Decay(1, 0.1, 1e5).")
        if self.steps is not None:
            checks.count("Decay's steps", self.steps)
        else:
            checks.count("Decay's episodes", self.episodes)


@dataclass(frozen=True)
class Visits:
    """A schedule that fades with a count n of earlier visits, steps or episodes.

    The rate is:

        end + (start − end) · (scale / (scale + n))^power

    `Visits()` is the step size 1 / N(s, a) of a sample mean, and `Visits(per="episode")` is the
    ε = 1 / k of GLIE. Where `end` is 0, a power above 0.5 meets the Robbins-Monro conditions.

    Parameters
    ----------
    scale : float
        How slowly it fades. At power 1, the rate is halfway to `end` when n reaches `scale`.
    per : {"pair", "state", "episode", "step"}
        What n counts: the visits to this pair of state and action, the visits to this state, or all
        the learner's episodes or steps. The first two need finite states.
    power : float
        The exponent, above 0 and at most 1. A smaller one fades more slowly.
    start : float
        The rate at n = 0.
    end : float
        The rate in the limit.

    Examples
    --------
    These are α = 1 / N(s, a) and ε = 100 / (100 + N(s)):

    >>> agent = sl.Sarsa(step_size=sl.Visits(), epsilon=sl.Visits(scale=100, per="state"))
    """

    scale: float = 1.0
    per: str = "pair"
    power: float = 1.0
    start: float = 1.0
    end: float = 0.0

    def __post_init__(self) -> None:
        checks.number("Visits' scale", self.scale, 0, above=True)
        checks.choice("per", self.per, ("pair", "state", "episode", "step"))
        checks.number("Visits' power", self.power, 0, 1, above=True)
        checks.number("Visits' start", self.start, 0, above=True)
        checks.number("Visits' end", self.end, 0)


Schedule: TypeAlias = float | Decay | Visits


def counts_episodes(rate: object) -> bool:
    """Whether it is a schedule that moves on only when an episode ends."""
    if isinstance(rate, Decay):
        return rate.episodes is not None
    return isinstance(rate, Visits) and rate.per == "episode"


def counts_visits(rate: object) -> bool:
    """Whether it counts the visits to each state or pair, rather than steps or episodes."""
    return isinstance(rate, Visits) and rate.per in ("pair", "state")


def check_rate(
    name: str, rate: object, high: float, *, above: bool = False, timed: bool = False
) -> None:
    """Refuse what is not a number or a schedule from 0 to `high`.

    With `above`, it must start above 0. A `timed` rate serves many states at once, so it cannot
    count the visits to one.
    """
    if timed and counts_visits(rate):
        raise SterlingError(f"{name} is the same for all states here. Count per='step' instead.")
    if isinstance(rate, Decay | Visits):
        checks.number(f"The start of {name}", rate.start, 0, high, above=above)
        checks.number(f"The end of {name}", rate.end, 0, high)
    else:
        checks.number(name, rate, 0, high, above=above)


@part
class Rate(NamedTuple):
    """A schedule in compiled code. All have this one type, so choosing another compiles nothing."""

    form: int
    start: float
    end: float
    scale: float
    power: float
    counts: Integers
    """The visits to each state or pair, or else a view of the learner's steps or episodes."""
    state_stride: int
    action_stride: int
    """The strides locate a state and action in `counts`. Both are 0 for steps and episodes."""

    def at(self, state: int, action: int) -> float:
        """The rate now, without counting a visit."""
        if self.form == _CONSTANT:
            return self.start
        n = self.counts[state * self.state_stride + action * self.action_stride]
        if self.form == _HARMONIC:
            remaining = self.scale / (self.scale + n)
            if self.power != 1:
                remaining = remaining**self.power
        else:
            remaining = max(0.0, 1 - n / self.scale)
        if self.form == _EXPONENTIAL:
            return self.end * (self.start / self.end) ** remaining
        return self.end + (self.start - self.end) * remaining

    def visit(self, state: int, action: int) -> float:
        """The rate for this visit, which is then counted. The loop counts steps and episodes."""
        rate = self.at(state, action)
        if self.state_stride != 0:
            self.counts[state * self.state_stride + action * self.action_stride] += 1
        return rate


def rate_of(schedule: Schedule, states: int, actions: int, clock: Integers) -> Rate:
    """A new `Rate` for a schedule. `clock` holds the learner's counts of steps and of episodes."""
    if not isinstance(schedule, Decay | Visits):
        return Rate(_CONSTANT, float(schedule), 0.0, 0.0, 0.0, np.zeros(0, np.int64), 0, 0)

    start, end = float(schedule.start), float(schedule.end)
    time = clock[1:] if counts_episodes(schedule) else clock[:1]
    if isinstance(schedule, Decay):
        form = _LINEAR if schedule.shape == "linear" else _EXPONENTIAL
        length = float(schedule.steps or schedule.episodes or 1)
        return Rate(form, start, end, length, 1.0, time, 0, 0)

    rate = Rate(_HARMONIC, start, end, float(schedule.scale), float(schedule.power), time, 0, 0)
    if schedule.per == "pair":
        counts = np.zeros(states * actions, np.int64)
        return rate._replace(counts=counts, state_stride=actions, action_stride=1)
    if schedule.per == "state":
        return rate._replace(counts=np.zeros(states, np.int64), state_stride=1)
    return rate
