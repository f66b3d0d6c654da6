"""The manifest of a comparison's folder: a readable record of all that its runs depend on."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeAlias, TypedDict, TypeGuard

import numpy as np

from sterling.comparison.arguments import Arguments
from sterling.comparison.digests import Digester
from sterling.comparison.experiment import Experiment
from sterling.comparison.games import as_recorded
from sterling.comparison.grid import Configured
from sterling.comparison.registrations import code_of_env
from sterling.compiled import is_ours
from sterling.simulators.source import Source
from sterling.training.unused import changed_settings

Scalar: TypeAlias = bool | int | float | str | None
OneOrNamed: TypeAlias = Scalar | list[list[Scalar]]
"""One entry, or the name and the entry of each of several, in their order."""


class AgentEntry(TypedDict):
    name: str
    varied: dict[str, Scalar]
    """The settings that were varied, as its label shows them."""
    type: str
    settings: dict[str, Scalar]
    """Those that were changed."""
    defaults: dict[str, Scalar]
    """The others that are numbers or text, in case a later version has other defaults."""


class Manifest(TypedDict):
    """Numbers and text are written as they are, and anything else as a name and a digest."""

    agents: list[AgentEntry]
    problem: OneOrNamed
    metric: OneOrNamed
    length: str
    points: int
    discount: Scalar
    max_episode_steps: OneOrNamed
    globals: dict[str, str]
    """The digest of each global that the user's code reads."""


def describe(experiment: Experiment, arguments: Arguments, sources: list[Source]) -> Manifest:
    """All that the result of a run depends on, but for its seed. Each problem has a source."""
    digester = Digester()
    agents = [_describe_agent(configured, digester) for configured in experiment.agents]
    pairs = zip(arguments.problems, sources, strict=True)
    problems = [digester.digest(_identity(problem, source)) for problem, source in pairs]
    metrics = [_describe_value(metric, digester) for metric in arguments.metrics.values()]
    limits = [_describe_value(limit, digester) for limit in arguments.time_limits]
    return Manifest(
        agents=agents,
        problem=_one_or_named(arguments.problem_names, problems),
        metric=_one_or_named(arguments.metric_names, metrics),
        length=f"{experiment.times[-1]} {experiment.unit}",
        points=len(experiment.times),
        discount=_describe_value(experiment.discount, digester),
        max_episode_steps=limits[0]
        if len(set(limits)) == 1
        else _one_or_named(arguments.problem_names, limits),
        globals=digester.globals(),
    )


def _identity(problem: object, source: Source) -> tuple[object, ...]:
    """A model is the same whether it is given by name, as a file or as an object."""
    if source.model is not None:
        return source.model, source.time_limit
    return as_recorded(problem), code_of_env(source), source.time_limit


def _one_or_named(names: list[str] | None, entries: Sequence[Scalar]) -> OneOrNamed:
    if names is None:
        return entries[0]
    return [[name, entry] for name, entry in zip(names, entries, strict=True)]


def names_in(entry: OneOrNamed) -> list[str] | None:
    """The names of several problems or metrics, or None for a single one."""
    return [str(name) for name, _ in entry] if isinstance(entry, list) else None


def values_in(entry: OneOrNamed) -> list[Scalar]:
    return [value for _, value in entry] if isinstance(entry, list) else [entry]


def differences(saved: Manifest, given: Manifest) -> list[str]:
    """The names of what has changed."""
    differing = []
    same_count = len(saved["agents"]) == len(given["agents"])
    if not (same_count and all(map(_is_same_agent, saved["agents"], given["agents"]))):
        differing.append("agents")
    saved_entries = dict(saved)
    for name, value in given.items():
        if name not in ("agents", "globals") and saved_entries[name] != value:
            differing.append(name)
    before, now = saved["globals"], given["globals"]
    changed = [name for name in now if name in before and before[name] != now[name]]
    if not (differing or changed):  # Otherwise the edit that is named brought these or took them.
        changed = sorted(before.keys() ^ now.keys())
    return differing + [f"the value of {name}" for name in changed]


def _is_same_agent(saved: AgentEntry, given: AgentEntry) -> bool:
    """A setting that only one version of Sterling has is no difference, while it is unchanged."""
    shared = saved["defaults"].keys() & given["defaults"].keys()
    return (
        saved["name"] == given["name"]
        and saved["type"] == given["type"]
        and saved["settings"] == given["settings"]
        and all(saved["defaults"][name] == given["defaults"][name] for name in shared)
    )


def _describe_agent(configured: Configured, digester: Digester) -> AgentEntry:
    variant, agent, discount = configured
    kind = type(agent).__qualname__
    if not is_ours(type(agent)):
        kind += f" {digester.digest(type(agent))}"
    changed = changed_settings(agent)
    unchanged = [field for field in dataclasses.fields(agent) if field.name not in changed]
    if discount is not None:
        changed["discount"] = discount
    return AgentEntry(
        name=variant.name,
        varied={name: _shown(value) for name, value in variant.settings.items()},
        type=kind,
        settings={name: _describe_value(value, digester) for name, value in changed.items()},
        defaults={f.name: f.default for f in unchanged if _is_scalar(f.default)},
    )


def _describe_value(value: object, digester: Digester) -> Scalar:
    if isinstance(value, np.generic):
        value = value.item()
    if _is_scalar(value):
        return value
    return f"{type(value).__name__} {digester.digest(value)}"


def _shown(value: object) -> Scalar:
    return value if _is_scalar(value) else str(value)


def _is_scalar(value: object) -> TypeGuard[Scalar]:
    """Whether JSON holds it exactly."""
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)
