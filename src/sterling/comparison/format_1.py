"""Folders of format 1, whose manifest holds only a digest of each argument.

Such a digest is computed again here only for plain data and Sterling's own objects. That of the
user's code could miss a change, so a folder that was made with any can be loaded but not resumed.
"""

import dataclasses
import hashlib
import types
from collections.abc import Iterable, Mapping
from pathlib import PurePath

import numpy as np

from sterling.comparison.arguments import Arguments
from sterling.comparison.experiment import Experiment
from sterling.comparison.games import as_recorded
from sterling.comparison.metrics import EPISODE_METRICS
from sterling.comparison.result import Captions
from sterling.compiled import is_ours
from sterling.models import MDP, npz
from sterling.models.from_gymnasium import registration
from sterling.models.log import Log
from sterling.simulators.env import EnvSource
from sterling.simulators.source import Source
from sterling.spaces import Labels

_METRIC_NAMES = {
    "return": "episode return or cost",
    "length": "episode length",
    "gap": "gap to the optimal policy",
    "value_error": "RMS value error",
    "regret": "total regret",
    "best_arm": "share of pulls of the best arm",
}


class Unverifiable(Exception):
    """An argument has no digest that could be trusted."""


def describe(experiment: Experiment, arguments: Arguments, source: Source) -> dict[str, object]:
    """The entries that a manifest of format 1 has for these arguments."""
    if arguments.problem_names is not None:  # That format had one problem and one metric.
        return {"problem": None}
    if arguments.metric_names is not None:
        return {"metric": None}
    [problem] = arguments.problems
    [metric] = arguments.metrics.values()
    if source.model is not None:
        problem = [source.model, source.time_limit]
    elif callable(problem):  # Only its name was recorded, without even its module.
        raise Unverifiable
    elif isinstance(source, EnvSource) and source.origin:
        problem = [problem, registration(source.origin.id), type(source.env.unwrapped)]
    return {
        "agents": digest([(variant.label(), agent) for variant, agent, _ in experiment.agents]),
        "problem": digest(as_recorded(problem)),
        "metric": digest(metric),
        "length": f"{experiment.times[-1]} {experiment.unit}",
        "points": len(experiment.times),
        "discount": digest(experiment.discount),
        "max_episode_steps": digest(arguments.time_limits[0]),
    }


def captions(entries: Mapping[str, object], folder_name: str) -> Captions:
    """All that the digests tell: which of the named metrics it was."""
    names = {digest(metric): name for metric, name in _METRIC_NAMES.items()}
    return Captions(f"the problem of {folder_name}", names.get(str(entries["metric"]), "metric"))


def has_episode_metric(entries: Mapping[str, object]) -> bool:
    return entries["metric"] in [digest(metric) for metric in EPISODE_METRICS]


def digest(value: object) -> str:
    return _full_digest(value)[:32]


def _full_digest(value: object) -> str:
    if isinstance(value, np.ndarray) and value.dtype != object:
        kind = f"{value.dtype.str}{value.shape}".encode()
        return hashlib.sha256(kind + hashlib.sha256(value.tobytes()).digest()).hexdigest()
    if isinstance(value, int | float | np.integer | np.floating):
        return repr(int(value) if float(value).is_integer() else float(value))
    if value is None or isinstance(value, str | bytes | range | PurePath | np.generic):
        return hashlib.sha256(repr(value).encode()).hexdigest()
    return hashlib.sha256(" ".join(map(_full_digest, _contents(value))).encode()).hexdigest()


def _contents(value: object) -> Iterable[object]:
    match value:
        case MDP():
            return npz.contents(value)
        case Log():
            return value._columns(), value.states
        case Mapping():
            return value.items()
        case tuple() if type(value) is not tuple:  # A NamedTuple.
            return type(value), *value
        case list() | tuple() | Labels():
            return value
        case np.ndarray():
            return value.tolist()
        case type() | types.FunctionType() if _is_known_by_name(value):
            return [value.__qualname__]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        settings = {}
        for field in dataclasses.fields(value):
            setting = getattr(value, field.name)
            if not (is_ours(type(value)) and _is_default(setting, field.default)):
                settings[field.name] = setting
        return type(value), None, settings
    raise Unverifiable


def _is_known_by_name(definition: type | types.FunctionType) -> bool:
    package = definition.__module__.partition(".")[0]
    return package in ("sterling", "gymnasium") and "<" not in definition.__qualname__


def _is_default(setting: object, default: object) -> bool:
    if default is dataclasses.MISSING:
        return False
    return setting is default or digest(setting) == digest(default)
