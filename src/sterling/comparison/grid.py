"""The grid of a comparison: every agent, with every combination of settings, on every problem
and seed.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from sterling import checks
from sterling.arrays import Integers
from sterling.comparison.result import Variant
from sterling.errors import SterlingError, unknown
from sterling.training.agent import Agent
from sterling.training.run import check_is_agent

AgentsLike: TypeAlias = Agent | Sequence[Agent] | Mapping[str, Agent]
SeedsLike: TypeAlias = int | Sequence[int] | Integers

_VARIANT_BYTES = 20_000
"""Ours. The least that is kept of each variant's first learner."""
_MOST_SEEDS = 2**62


class Configured(NamedTuple):
    """An agent with one combination of the settings that vary."""

    variant: Variant
    agent: Agent
    discount: float | None
    """That of its runs, if the discount is one of those settings."""


def seeds_of(given: SeedsLike) -> Sequence[int]:
    """A range stays one, so that its length can be refused before it takes any memory."""
    seeds: Sequence[int]
    if isinstance(given, range):
        count = (given.stop - given.start) // given.step
        checks.number("The number of seeds", count, high=_MOST_SEEDS)
        seeds = given
        is_valid = bool(given) and min(given[0], given[-1]) >= 0
    elif isinstance(given, Iterable) and np.ndim(given) == 1:
        seeds = [checks.seed(seed) for seed in given]
        is_valid = 0 < len(set(seeds)) == len(seeds)
    else:
        return range(checks.count("seeds", given))
    if not is_valid:
        raise SterlingError("seeds must be a count, or a list of different seeds.")
    return seeds


def variants_of(agents: AgentsLike, settings: object) -> list[Configured]:
    """Each agent, with each combination of those settings that it has."""
    named = _named(agents)
    grid = _checked(settings)
    configured: list[Configured] = []
    known: set[str] = set()
    for name, agent in named.items():
        check_is_agent(agent)
        own = {field.name for field in dataclasses.fields(agent)}
        if agent.uses_discount and not agent.averages:
            own.add("discount")
        known |= own
        varied = {key: values for key, values in grid.items() if key in own}
        count = len(configured) + math.prod(map(len, varied.values()))
        what = f"A comparison of {count:,} combinations of settings"
        checks.fits_in_memory(what, _VARIANT_BYTES * count, "Vary fewer settings.")
        for values in itertools.product(*varied.values()):
            chosen = dict(zip(varied, map(_as_python, values), strict=True))
            configured.append(_configured(Variant(str(name), chosen), agent))
    if "discount" in grid and "discount" not in known:
        raise SterlingError("None of these agents uses a discount. Leave it out of the settings.")
    for key in grid:
        if key not in known:
            raise unknown("setting", key, sorted(known))
    return configured


def _configured(variant: Variant, agent: Agent) -> Configured:
    """The discount is the run's, unless the agent has a setting of that name."""
    settings = dict(variant.settings)
    discount = None
    if "discount" in settings.keys() - {field.name for field in dataclasses.fields(agent)}:
        discount = checks.discount(settings.pop("discount"))
    return Configured(variant, dataclasses.replace(agent, **settings), discount)


def _named(agents: object) -> Mapping[str, Agent]:
    if isinstance(agents, Mapping):
        named = agents
    else:
        listed = list(agents) if isinstance(agents, list | tuple) else [agents]
        named = {type(agent).__name__: agent for agent in listed}
        if len(named) < len(listed):
            raise SterlingError("Agents of one kind need names. Give a dict from names to agents.")
    if not named:
        raise SterlingError("compare needs at least one agent.")
    return named


def _checked(settings: object) -> Mapping[str, Sequence[object]]:
    if not (isinstance(settings, Mapping) and all(map(_is_list, settings.values()))):
        raise SterlingError("settings must map names to lists, as in {'step_size': [0.1, 0.5]}.")
    return settings


def _is_list(values: object) -> bool:
    return isinstance(values, list | tuple | range | np.ndarray) and len(values) > 0


def _as_python(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value
