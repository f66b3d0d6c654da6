"""The manifest of a comparison's folder: a readable record of all that its runs depend on."""

import dataclasses
import math
from typing import TypeAlias, TypedDict, TypeGuard

import numpy as np

from sterling.comparison.digests import Digester
from sterling.comparison.experiment import Experiment
from sterling.comparison.metrics import MetricLike
from sterling.comparison.registrations import code_of_env
from sterling.comparison.result import Variant
from sterling.compiled import is_ours
from sterling.simulators.source import Source
from sterling.training.agent import Agent
from sterling.training.unused import changed_settings

Scalar: TypeAlias = bool | int | float | str | None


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
    problem: str
    metric: Scalar
    length: str
    points: int
    discount: Scalar
    max_episode_steps: Scalar
    globals: dict[str, str]
    """The digest of each global that the user's code reads."""


def describe(
    experiment: Experiment, source: Source, problem: object, metric: MetricLike
) -> Manifest:
    """All that the result of a run depends on, but for its seed."""
    digester = Digester()
    if source.model is not None:
        # A model is the same whether it is given by name, as a file or as an object.
        problem = source.model, source.time_limit
    else:
        problem = problem, code_of_env(source), source.time_limit
    pairs = zip(experiment.variants, experiment.agents, strict=True)
    return Manifest(
        agents=[_describe_agent(variant, agent, digester) for variant, agent in pairs],
        problem=digester.digest(problem),
        metric=_describe_value(metric, digester),
        length=f"{experiment.times[-1]} {experiment.unit}",
        points=len(experiment.times),
        discount=_describe_value(experiment.discount, digester),
        max_episode_steps=_describe_value(experiment.max_episode_steps, digester),
        globals=digester.globals(),
    )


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


def _describe_agent(variant: Variant, agent: Agent, digester: Digester) -> AgentEntry:
    kind = type(agent).__qualname__
    if not is_ours(type(agent)):
        kind += f" {digester.digest(type(agent))}"
    changed = changed_settings(agent)
    unchanged = [field for field in dataclasses.fields(agent) if field.name not in changed]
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
