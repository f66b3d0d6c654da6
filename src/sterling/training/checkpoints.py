"""A run to and from a file, the same way for every agent."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from sterling.arrays import Array
from sterling.compiled import arrays_of, is_ours, strays_of
from sterling.errors import SterlingError
from sterling.files import PathLike, check_not_an_input, suffix
from sterling.formats.archive import write_archive
from sterling.loop.interaction import STEPS
from sterling.spaces.alignment import is_pandas, labels_of
from sterling.spaces.storage import describe as describe_labels, restore as restore_labels
from sterling.training.backups import keep_if_longer
from sterling.training.history import History
from sterling.training.learned import Learned
from sterling.training.run import Run

KIND = "learner"

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
"""Endings under which a saved learner would be mistaken for a table."""

_PER_ENV = ("steps.", "running_", "agent.rule.rollout.")
"""What is dropped when a learner goes on with another number of envs."""


def _state(run: Run) -> dict[str, Array]:
    """The arrays that are saved as they are, and restored in place."""
    steps, episode_stats = run.source.steps, run.episode_stats
    return {
        **arrays_of(run.actor, "agent"),
        **{f"steps.{name}": getattr(steps, name) for name in ("state", "action", "first", "last")},
        **{f"running_{n}": getattr(episode_stats, f"running_{n}") for n in ("return", "length")},
        "clock": episode_stats.clock,
    }


def _histories(run: Run) -> dict[str, History]:
    return {"returns": run.returns, "lengths": run.lengths, "gaps": run.gaps}


def check_savable(run: Run, path: PathLike) -> None:
    check_not_an_input(path, run.inputs())
    if suffix(path) in _TABLES:
        raise SterlingError(
            f"{path}: a saved learner is no table. Give another ending, such as .sterling. For a "
            "table, save its policy (--out), or use to_frame()."
        )
    if strays := strays_of(run.actor, "agent"):
        raise SterlingError(
            f"{type(run.agent).__name__} cannot be saved, because {strays[0]} is not a number, an "
            "array or a NamedTuple of those."
        )


def save(run: Run, path: PathLike) -> None:
    check_savable(run, path)
    source, arrays = run.source.pack()
    header = {
        "agent": type(run.agent).__name__,
        "settings": _settings(run, arrays),
        "source": source,
        "discount": run.episode_stats.discount,
        "sign": run.source.sign,
        "seed": run.seed,
        "max_episode_steps": run.max_episode_steps,
        "generators": [rng.bit_generator.state for rng in (run.rng, run.source.rng)],
        "acted": run.acted,
        "surplus": run.surplus,
        "keep_best": run.best.every if run.best else False,
    }
    if best := run.best:
        arrays |= {
            "best.steps": np.array(best.steps, np.int64),
            "best.values": np.array(best.values),
        }
        arrays |= {"best.weights": best.kept.deciding.weights} if best.kept else {}
    histories = {
        f"{name}.{part}": getattr(history, part)
        for name, history in _histories(run).items()
        for part in ("means", "latest")
    }
    keep_if_longer(path, KIND, int(run.episode_stats.clock[STEPS]))
    write_archive(path, KIND, header, arrays | _state(run) | histories)


def restore(run: Run, path: PathLike, header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Put a new run in the saved state."""
    run.resize(lambda at, part: len(arrays.get(f"agent{at}.{part._fields[-1]}", ())))
    state, alike = _state(run), len(arrays["steps.last"]) == run.source.rows
    for name in sorted({*state, *(name for name in arrays if name.startswith("agent."))}):
        if not alike and name.startswith(_PER_ENV):
            continue
        forms = [
            (a[name].shape, a[name].dtype.name) if name in a else None for a in (arrays, state)
        ]
        if forms[0] != forms[1]:
            raise SterlingError(
                f"{path} does not fit this agent and problem, which differ from it in {name}. Give "
                "the agent, with the same settings, and the problem that it was trained with."
            )
        state[name][...] = arrays[name]
    for name, history in _histories(run).items():
        history.means = arrays.get(f"{name}.means", history.means)
        history.extend(arrays.get(f"{name}.latest", history.latest))
    for rng, saved in zip((run.rng, run.source.rng), header["generators"], strict=True):
        rng.bit_generator.state = saved
    if run.source.resume(header["source"], arrays) and alike:
        run.acted = header["acted"]
    else:
        run.source.steps.last[:] = True
    run.surplus = header.get("surplus", run.surplus)
    if best := run.best:
        best.steps, best.values = arrays["best.steps"].tolist(), arrays["best.values"].tolist()
        if best.steps:
            best.kept = Learned(run.agent, run.rule, run.task)
            best.kept.deciding.weights[...] = arrays["best.weights"]


def _settings(run: Run, arrays: dict[str, Array]) -> Any:
    """The agent as JSON, or None if it holds code. Arrays are put in `arrays`, and named."""

    def describe(setting: Any) -> Any:
        if not (isinstance(setting, str) and setting == "random") and not run.task.is_asked(
            setting
        ):
            setting = run.task.tables.get(id(setting), setting)
        if dataclasses.is_dataclass(setting) and is_ours(type(setting)) and not callable(setting):
            settings = {
                f.name: describe(getattr(setting, f.name)) for f in dataclasses.fields(setting)
            }
            return {"class": type(setting).__name__, "settings": settings}
        if isinstance(setting, np.generic):
            return setting.item()
        if setting is None or isinstance(setting, str | int | float):
            return setting
        if isinstance(setting, tuple) and all(type(item) in (int, float) for item in setting):
            return {"tuple": setting}
        if is_pandas(setting):
            axes = [describe_labels(labels_of("a setting", axis)) for axis in setting.axes]
            return {"labelled": describe(setting.to_numpy()), "axes": axes}
        if hasattr(setting, "tocoo"):
            entries = setting.tocoo()
            return {
                "sparse": list(map(describe, (entries.data, *entries.coords))),
                "shape": entries.shape,
            }
        array = np.asarray(None if callable(setting) else setting)
        if array.dtype.kind not in "biuf":
            raise TypeError("a file cannot hold this setting")
        arrays[name := f"setting.{len(arrays)}"] = array
        return {"array": name}

    try:
        return describe(run.agent)
    except TypeError:
        return None


def rebuild(setting: Any, arrays: dict[str, Array], classes: Mapping[str, type]) -> Any:
    """The inverse of `_settings`. It makes instances of `classes` only."""
    if not isinstance(setting, dict):
        return setting
    if "sparse" in setting:
        from scipy import sparse

        values, *places = (arrays[piece["array"]] for piece in setting["sparse"])
        return sparse.csr_array((values, places), setting["shape"])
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
