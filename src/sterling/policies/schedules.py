"""Rates that change as learning goes on. They count from a learner's first step."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError

_CONSTANT, _LINEAR, _GEOMETRIC, _HARMONIC = range(4)


@dataclass(frozen=True)
class Decay:
    """From `start` to `end` over so many `steps` or `episodes`, and `end` from then on."""

    start: float
    end: float
    steps: int | None = None
    episodes: int | None = None
    shape: str = "linear"
    """"linear", or "exponential" for a constant factor each time."""

    def __post_init__(self) -> None:
        geometric = checks.choice("shape", self.shape, ("linear", "exponential")) != "linear"
        checks.number("Decay's start", self.start, 0, above=geometric)
        checks.number("Decay's end", self.end, 0, above=geometric)
        if (self.steps is None) == (self.episodes is None):
            raise SterlingError("Decay takes either steps= or episodes=, as in Decay(1, 0.1, 1e5).")
        per = "steps" if self.episodes is None else "episodes"
        checks.count(f"Decay's {per}", getattr(self, per))


@dataclass(frozen=True)
class Visits:
    """end + (start − end) · (scale / (scale + n))^power, after n earlier visits.

    `per` says what n counts: visits to the "pair" of state and action or to the "state", or each
    "episode" or "step". `Visits()` is the sample mean's 1/N(s, a); `Visits(per="episode")` is
    GLIE's 1/k. With `end` 0, a power above 0.5 meets the Robbins-Monro conditions.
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
    if isinstance(rate, Decay):
        return rate.episodes is not None
    return isinstance(rate, Visits) and rate.per == "episode"


def counts_visits(rate: object) -> bool:
    """Whether it counts the visits to each state or pair, rather than steps or episodes."""
    return isinstance(rate, Visits) and rate.per in ("pair", "state")


def check_rate(
    name: str, rate: Any, high: float, *, above: bool = False, timed: bool = False
) -> None:
    """A rate is a number or a schedule, and stays from 0 to `high`.

    A `timed` one serves many states at once, so it cannot count the visits to one.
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
    """Any schedule in one type, so that choosing another compiles nothing."""

    form: int
    start: float
    end: float
    scale: float
    power: float
    counts: Integers
    per_state: int
    per_action: int

    def at(self, state: int, action: int) -> float:
        if self.form == _CONSTANT:
            return self.start
        n = self.counts[state * self.per_state + action * self.per_action]
        if self.form == _HARMONIC:
            left = self.scale / (self.scale + n)
            left = left if self.power == 1 else left**self.power
        else:
            left = max(0.0, 1 - n / self.scale)
        if self.form == _GEOMETRIC:
            return self.end * (self.start / self.end) ** left
        return self.end + (self.start - self.end) * left

    def visit(self, state: int, action: int) -> float:
        """The rate for this visit, which is then counted."""
        rate = self.at(state, action)
        if self.per_state:
            self.counts[state * self.per_state + action * self.per_action] += 1
        return rate


def rate_of(schedule: Schedule, states: int, actions: int, clock: Integers) -> Rate:
    """`clock` holds the learner's counts of steps and of episodes."""
    if not isinstance(schedule, Decay | Visits):
        return Rate(_CONSTANT, float(schedule), 0.0, 0.0, 0.0, np.zeros(0, np.int64), 0, 0)
    ends = float(schedule.start), float(schedule.end)
    if isinstance(schedule, Decay):
        form = _LINEAR if schedule.shape == "linear" else _GEOMETRIC
        length = float(schedule.steps or schedule.episodes or 1)
        return Rate(form, *ends, length, 1.0, clock[:1] if schedule.steps else clock[1:], 0, 0)
    curve = _HARMONIC, *ends, float(schedule.scale), float(schedule.power)
    if schedule.per == "pair":
        return Rate(*curve, np.zeros(states * actions, np.int64), actions, 1)
    if schedule.per == "state":
        return Rate(*curve, np.zeros(states, np.int64), 1, 0)
    return Rate(*curve, clock[:1] if schedule.per == "step" else clock[1:], 0, 0)
