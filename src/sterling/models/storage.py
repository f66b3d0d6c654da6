"""Models to and from files."""

from typing import Any

import numpy as np

from sterling.arrays import Array, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, suffix
from sterling.formats import archive
from sterling.formats.results import Tabular
from sterling.formats.table import check_renames
from sterling.models import cassandra
from sterling.models.mdp import MDP
from sterling.models.transitions import Draft
from sterling.spaces import Labels
from sterling.spaces.storage import describe, restore
from sterling.text import listing


def read_model(
    path: PathLike,
    discount: float | None = None,
    *,
    columns: Any = None,
    start: Any = None,
    minimize: bool | None = None,
    encoding: str | None = None,
) -> Any:
    """Read a table with one row per outcome, an .npz file that `MDP.save` wrote, or a .pomdp or
    .mdp file in Cassandra's format.

    `columns` maps roles, such as "state", to the headings that a table uses for them.
    """
    if suffix(path) == ".npz":
        return _as_asked(path, _read_archive(path), discount, start, minimize)
    if suffix(path) in cassandra.SUFFIXES:
        return _as_asked(path, cassandra.read_cassandra(path, encoding), discount, start, minimize)
    from sterling.formats.tables import read_table
    from sterling.models.from_table import ROLES

    table = read_table(path, check_renames(columns, ROLES), encoding)
    return MDP.from_table(table, discount, start=start, minimize=minimize)


def _read_archive(path: PathLike) -> MDP:
    arrays = archive.read_arrays(path)
    if "header" not in arrays:
        raise SterlingError(
            f"{path} holds the arrays {listing(list(arrays))}, and Sterling did not save it. Load "
            "it with numpy.load, and give P and R to MDP.from_arrays."
        )
    return unpack(archive.unpack(path, "model", arrays), arrays)


def _as_asked(path: PathLike, model: Any, discount: Any, start: Any, minimize: bool | None) -> Any:
    if minimize not in (None, own := getattr(model, "mdp", model).minimize):
        raise SterlingError(f"{path} was saved with minimize={own}.")
    changes = {"discount": discount, "start": start}
    return model.replace(**{name: value for name, value in changes.items() if value is not None})


def write_model(model: MDP, path: PathLike) -> None:
    if suffix(path) == ".npz":
        archive.write_archive(path, "model", *pack(model))
        return
    if suffix(path) in cassandra.SUFFIXES:
        cassandra.write_cassandra(model, path)
        return
    for labels in (model.states, model.actions):
        _check_spelled_apart(labels, path)
    Tabular.save(model, path)


def _check_spelled_apart(labels: Labels, path: PathLike) -> None:
    """A table keeps labels as text, in which each must be visible and unlike the others."""
    seen: dict[str, Any] = {}
    for label in [] if isinstance(labels.items, range) else labels:
        text = f"{label:.16g}" if isinstance(label, float) else str(label).strip()
        if label is None or not text or seen.setdefault(text, label) is not label:
            raise SterlingError(
                f"{path}: a table cannot tell the label {label!r} from an empty cell or from "
                "another label. Rename it, or save the model as .npz."
            )


def pack(model: MDP) -> tuple[dict[str, Any], dict[str, Array]]:
    """A model as a header and arrays for an archive."""
    draft = model.draft()
    header = {
        "states": describe(model.states),
        "actions": describe(model.actions),
        "discount": model.discount,
        "minimize": model.minimize,
        "name": model.name,
        "time_limit": model.time_limit,
        "grid": model.grid,
        "reward_per_outcome": draft.reward_per_outcome,
        "measures": list(draft.measures),
    }
    arrays = {"pairs": model.transitions.pairs, "start": model.start}
    names = ("action", "outcomes", "next_state", "probability", "reward", "terminated")
    arrays |= {name: getattr(draft, name) for name in names if getattr(draft, name) is not None}
    arrays |= {} if model.features is None else {"features": model.features}
    arrays |= {f"measure.{i}": values for i, values in enumerate(draft.measures.values())}
    return header, {f"model.{name}": array for name, array in arrays.items()}


def unpack(header: dict[str, Any], arrays: dict[str, Array]) -> MDP:
    """The inverse of `pack`. It takes the model's arrays out of `arrays`."""
    own = {n.removeprefix("model."): arrays.pop(n) for n in list(arrays) if n.startswith("model.")}
    states, actions = restore(header["states"]), restore(header["actions"])
    if np.any(own["next_state"] >= len(states)) or np.any(own["action"] >= len(actions)):
        raise SterlingError("The saved model is damaged: a state or an action is out of range.")
    draft = Draft(
        *(states, actions, owners(own["pairs"]), own["action"], own["outcomes"]),
        *(own["next_state"], own["probability"], own["reward"], header["reward_per_outcome"]),
        terminated=own.get("terminated"),
        measures={name: own[f"measure.{i}"] for i, name in enumerate(header["measures"])},
    )
    details = {name: header[name] for name in ("name", "time_limit", "grid")}
    details["features"] = own.get("features")
    return MDP.from_draft(draft, header["discount"], own["start"], header["minimize"], **details)
