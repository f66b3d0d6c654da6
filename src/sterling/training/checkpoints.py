"""Saving a run to a file and restoring it, in the same way for every agent.

A file has a JSON header and named arrays. The agent's arrays are named by their paths through the
fields of its rule, so renaming such a field needs a row in `migrations.RENAMED`.
"""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sterling import checks
from sterling.arrays import Array
from sterling.compiled import arrays_of, is_ours, strays_of
from sterling.errors import SterlingError
from sterling.files import PathLike, check_not_an_input, suffix
from sterling.formats.archive import write_archive
from sterling.loop.interaction import STEPS
from sterling.policies.provenance import provenance_in
from sterling.spaces.alignment import is_pandas, labels_of
from sterling.spaces.storage import describe as describe_labels, restore as restore_labels
from sterling.training import migrations
from sterling.training.backups import keep_if_longer
from sterling.training.history import History
from sterling.training.learned import Learned
from sterling.training.run import Run
from sterling.training.task import Task

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray

KIND = "learner"

_AGENT = "agent"
_NORMALIZATION = "normalization"
_DIAGNOSTICS = "diagnostics"
_ITERATIONS = "iterations"
_BEST = "best"
"""Each is the first part of the names of some arrays."""

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
"""Under these, a saved learner would be mistaken for a table."""

_PER_ENV = (
    "steps.",
    "running_",
    *(
        f"{_AGENT}.rule.{field}."
        for field in ("games", "rollout", "policy.network.memory", "v.memory")
    ),
)
"""The arrays that are dropped when a learner goes on with another number of envs."""


def check_savable(run: Run, path: PathLike) -> None:
    """Refuse a path that a learner must not have, or a rule that no file can hold."""
    check_not_an_input(path, run.inputs())
    if suffix(path) in _TABLE_SUFFIXES:
        raise SterlingError(
            f"{path}: a saved learner is no table. Give another ending, such as .sterling. For a "
            "table, save its policy (--out), or use to_frame()."
        )
    if suffix(path) == ".onnx":
        raise SterlingError(f"{path}: a saved learner is not ONNX. Use policy.export (--out).")
    unsavable = strays_of(run.actor, _AGENT)
    if unsavable:
        raise SterlingError(
            f"{type(run.agent).__name__} cannot be saved, because {unsavable[0]} is not a number, "
            "an array or a NamedTuple of those."
        )


def save(run: Run, path: PathLike) -> None:
    """Write the run, replacing the file whole or not at all."""
    check_savable(run, path)
    source, arrays = run.source.pack()
    settings = _describe_unless_code(run.agent, run.task, arrays)
    header = {
        "agent": type(run.agent).__name__,
        "settings": settings,
        "source": source,
        "discount": run.episode_stats.discount,
        "sign": run.source.sign,
        "seed": run.seed,
        "max_episode_steps": run.max_episode_steps,
        "generators": [rng.bit_generator.state for rng in (run.rng, run.source.rng)],
        "acted": run.acted,
        "surplus": run.surplus,
        "convolves_entries": run.task.functions.convolves_entries,
        "terminations": int(run.episode_stats.terminations[0]),
        "keep_best": run.best.every if run.best else False,
    }
    if run.opponent is not None:
        recipe = _describe_unless_code(run.opponent.recipe, run.task, arrays)
        header["opponent"] = {"name": run.opponent.name, "recipe": recipe}
    if run.best:
        arrays["best.steps"] = np.array(run.best.steps, np.int64)
        arrays["best.values"] = np.array(run.best.values)
        if run.best.kept:
            state = run.best.kept.policy_function.state()
            arrays |= {f"{_BEST}.{name}": array for name, array in state.items()}
    if run.task.provenance is not None:
        arrays |= run.task.provenance.to_arrays()
    arrays |= _state_arrays(run)
    for name, diagnostic in run.task.diagnostics.items():
        arrays[f"{_DIAGNOSTICS}.{name}"] = diagnostic.used()
    for name, numbers in run.task.iterations.columns.items():
        arrays[f"{_ITERATIONS}.{name}"] = np.array(numbers)
    for name, history in _histories(run).items():
        arrays[f"{name}.means"] = history.means
        arrays[f"{name}.latest"] = history.latest
    keep_if_longer(path, KIND, int(run.episode_stats.clock[STEPS]))
    write_archive(path, KIND, header, arrays)


def restore(run: Run, path: PathLike, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Put a new run in the saved state."""
    if header["version"] == 1:
        arrays = migrations.from_format_1(arrays, run.actor, _AGENT)
        if run.normalization is not None:
            run.normalization.stop()
            arrays |= arrays_of(run.normalization, _NORMALIZATION)
    arrays = migrations.with_optional(arrays, run.actor, _AGENT)
    # A part that grows as it learns has the capacity of its last field.
    run.resize(lambda at, part: len(arrays.get(f"{_AGENT}{at}.{part._fields[-1]}", ())))
    same_envs = len(arrays["steps.last"]) == run.source.rows
    _restore_state_arrays(run, path, arrays, same_envs)
    for name, sums in _within(_DIAGNOSTICS, arrays).items():
        if name in run.task.diagnostics:
            run.task.diagnostics[name].used()[...] = sums
    for name, numbers in _within(_ITERATIONS, arrays).items():
        run.task.iterations.columns[name] = numbers.tolist()
    for name, history in _histories(run).items():
        history.means = arrays.get(f"{name}.means", history.means)
        history.extend(arrays.get(f"{name}.latest", history.latest))
    for rng, saved in zip((run.rng, run.source.rng), header["generators"], strict=True):
        rng.bit_generator.state = saved
    provenance = provenance_in(arrays)
    run.add_provenance(provenance)
    if run.source.resume(header["source"], arrays) and same_envs:
        run.acted = header["acted"]
    else:
        run.source.steps.last[:] = True
        if provenance is not None:
            run.source.skip_known(provenance, run.steps)
    run.surplus = header.get("surplus", run.surplus)
    # Format 1 does not say how episodes ended, so nothing is held against them.
    run.episode_stats.terminations[0] = header.get("terminations", run.episodes)
    if run.best:
        run.best.steps = arrays["best.steps"].tolist()
        run.best.values = arrays["best.values"].tolist()
        if run.best.steps:
            run.best.kept = Learned(run.agent, run.rule, run.task)
            run.best.kept.policy_function.restore(_within(_BEST, arrays))


def _within(root: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays whose names begin with `root`, by the rest of their names."""
    prefix = f"{root}."
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _state_arrays(run: Run) -> dict[str, Array]:
    """The arrays that are saved as they are, and restored in place."""
    steps, stats = run.source.steps, run.episode_stats
    return {
        **arrays_of(run.actor, _AGENT),
        **arrays_of(run.normalization, _NORMALIZATION),
        "steps.state": steps.state,
        "steps.action": steps.action,
        "steps.first": steps.first,
        "steps.last": steps.last,
        "running_return": stats.running_return,
        "running_length": stats.running_length,
        "clock": stats.clock,
    }


def _restore_state_arrays(
    run: Run, path: PathLike, saved: dict[str, Array], same_envs: bool
) -> None:
    own = _state_arrays(run)
    saved_by_agent = [
        name for name in saved if name.startswith((f"{_AGENT}.", f"{_NORMALIZATION}."))
    ]
    for name in sorted({*own, *saved_by_agent}):
        if not same_envs and name.startswith(_PER_ENV):
            continue
        if not (name in own and name in saved and _are_alike(own[name], saved[name])):
            raise SterlingError(
                f"{path} does not fit this agent and problem, which differ from it in {name}. Give "
                "the agent, with the same settings, and the problem that it was trained with."
            )
        own[name][...] = saved[name]


def _are_alike(one: Array, other: Array) -> bool:
    """Types are compared by name, since a file may come from a machine of another byte order."""
    return one.shape == other.shape and one.dtype.name == other.dtype.name


def _histories(run: Run) -> dict[str, History]:
    return {"returns": run.returns, "lengths": run.lengths, "gaps": run.gaps}


class _HoldsCode(Exception):
    """A setting is a function, a module or another object that a file cannot hold."""


def _describe_unless_code(setting: object, task: Task, arrays: dict[str, Array]) -> object:
    """None for what a file cannot hold."""
    try:
        return _describe(setting, task, arrays)
    except _HoldsCode:
        return None


def _describe(setting: object, task: Task, arrays: dict[str, Array]) -> object:
    """An agent, or one of its settings, as JSON. Its arrays are put in `arrays`, and named."""
    is_random = isinstance(setting, str) and setting == "random"
    if not is_random and not task.is_called(setting):
        setting = task.tables.get(id(setting), setting)  # A policy is saved as its table.
    if dataclasses.is_dataclass(setting) and is_ours(type(setting)) and not callable(setting):
        settings = {
            field.name: _describe(getattr(setting, field.name), task, arrays)
            for field in dataclasses.fields(setting)
        }
        return {"class": type(setting).__name__, "settings": settings}
    if isinstance(setting, np.generic):
        return setting.item()
    if setting is None or isinstance(setting, str | int | float):
        return setting
    if isinstance(setting, tuple) and all(type(item) in (int, float) for item in setting):
        return {"tuple": setting}
    if is_pandas(setting):
        return _describe_labelled(setting, arrays)
    if checks.is_sparse(setting):
        return _describe_sparse(setting, arrays)
    if callable(setting):
        raise _HoldsCode
    return _describe_array(np.asarray(setting), arrays)


def _describe_labelled(setting: "pd.Series | pd.DataFrame", arrays: dict[str, Array]) -> object:
    axes = [describe_labels(labels_of("a setting", axis)) for axis in setting.axes]
    return {"labelled": _describe_array(setting.to_numpy(), arrays), "axes": axes}


def _describe_sparse(setting: "sparray", arrays: dict[str, Array]) -> object:
    entries = setting.tocoo()
    columns = [_describe_array(column, arrays) for column in (entries.data, *entries.coords)]
    return {"sparse": columns, "shape": entries.shape}


def _describe_array(array: Array, arrays: dict[str, Array]) -> object:
    if array.dtype.kind not in "biuf":
        raise _HoldsCode
    name = f"setting.{len(arrays)}"
    arrays[name] = array
    return {"array": name}


def rebuild(setting: object, arrays: dict[str, Array], classes: Mapping[str, type]) -> Any:
    """An agent, or one of its settings, from its JSON. It makes instances of `classes` only."""
    if not isinstance(setting, dict):
        return setting
    if "sparse" in setting:
        from scipy import sparse

        values, *coordinates = (arrays[column["array"]] for column in setting["sparse"])
        return sparse.csr_array((values, coordinates), setting["shape"])
    if "labelled" in setting:
        import pandas as pd

        axes = [
            pd.Index(list(restore_labels(axis)), tupleize_cols=False) for axis in setting["axes"]
        ]
        kind = pd.Series if len(axes) == 1 else pd.DataFrame
        return kind(arrays[setting["labelled"]["array"]], *axes)
    if "tuple" in setting:
        return tuple(setting["tuple"])
    if "array" in setting:
        return arrays[setting["array"]]
    settings = {name: rebuild(item, arrays, classes) for name, item in setting["settings"].items()}
    return classes[setting["class"]](**settings)
