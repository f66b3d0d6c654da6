"""Saving models, and reading those that Sterling saved as .npz."""

from typing import Any

import numpy as np

from sterling.arrays import Array, owners
from sterling.errors import SterlingError
from sterling.files import PathLike, suffix
from sterling.formats import archive
from sterling.models.draft import Draft
from sterling.models.mdp import MDP
from sterling.models.typos import misspelled_ends
from sterling.spaces import Labels
from sterling.spaces.storage import describe, restore
from sterling.text import listing

CASSANDRA = (".pomdp", ".mdp")


def read_archive(path: PathLike) -> MDP:
    """A model that `MDP.save` wrote as .npz."""
    arrays = archive.read_arrays(path)
    if "header" not in arrays:
        raise SterlingError(
            f"{path} holds the arrays {listing(list(arrays))}, and Sterling did not save it. Load "
            "it with numpy.load, and give P and R to MDP.from_arrays."
        )
    return unpack(archive.unpack(path, "model", arrays), arrays)


def write_model(model: MDP, path: PathLike) -> None:
    """Write a model in the format that the file's ending names."""
    if suffix(path) == ".npz":
        archive.write_archive(path, "model", *pack(model))
    elif suffix(path) in CASSANDRA:
        from sterling.models.from_cassandra import write_cassandra

        write_cassandra(model, path)
    else:
        from sterling.formats.tables import write_table

        for labels in (model.states, model.actions):
            _check_spelled_apart(labels, path)
        write_table(path, _with_explicit_ends(model)._columns())


def _with_explicit_ends(model: MDP) -> MDP:
    """A terminal state that a reader would take for a misspelling gets a row, which loops."""
    draft = model.draft()
    doubtful = np.array([state for state, _ in misspelled_ends(draft)], int)
    doubtful = doubtful[model.terminal[doubtful]]
    if not len(doubtful):
        return model
    zeros = np.zeros(len(doubtful), int)
    explicit = draft.with_loops(doubtful, zeros, 1.0 * zeros, terminated=False)
    return MDP.from_draft(explicit, None, None, model.minimize)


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
    draft, paid_once = model.draft(), model.transitions.paid_once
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
        "evidence": model.evidence,
    }
    arrays: dict[str, Array] = {"pairs": model.transitions.pairs, "start": model.start}
    for name, flags in [("dead_end", model.transitions.dead_end), ("paid_once", paid_once)]:
        if flags.any():
            arrays[name] = flags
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
        dead_end=own.get("dead_end"),
        paid_once=own.get("paid_once"),
    )
    details = {name: header[name] for name in ("name", "time_limit", "grid")}
    details["features"] = own.get("features")
    details["evidence"] = header.get("evidence")
    return MDP.from_draft(draft, header["discount"], own["start"], header["minimize"], **details)
