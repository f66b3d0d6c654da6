"""A model as a header and named arrays: the contents of a .npz file."""

from typing import Any, TypeVar

import numpy as np

from sterling.arrays import Array, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats import archive
from sterling.models.draft import Draft
from sterling.models.finite_model import FiniteModel
from sterling.models.goals import Goals
from sterling.policies.provenance import provenance_in
from sterling.spaces.storage import describe, restore
from sterling.text import listing

Model = TypeVar("Model", bound=FiniteModel)

_PREFIX = "model."
"""What sets a model's arrays apart from the others in a learner's checkpoint."""


def write_npz(model: FiniteModel, path: PathLike) -> None:
    """Write a file that holds the whole model."""
    header, arrays = pack(model)
    arrays |= model.goals.to_arrays()
    if model.provenance is not None:
        arrays |= model.provenance.to_arrays()
    archive.write_archive(path, "model", header, arrays)


def read_npz(path: PathLike, model_class: type[Model]) -> Model:
    """The model that `write_npz` wrote."""
    arrays = archive.read_arrays(path)
    if "header" not in arrays:
        raise SterlingError(
            f"{path} holds the arrays {listing(list(arrays))}, and Sterling did not save it. Load "
            "it with numpy.load, and give P and R to MDP.from_arrays."
        )
    header = archive.unpack(path, "model", arrays)
    return unpack(header, arrays, model_class)


def pack(model: FiniteModel) -> tuple[dict[str, Any], dict[str, Array]]:
    """A model as a header that JSON can hold, and arrays."""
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
        "evidence": model.evidence,
    }
    transitions = model.transitions
    arrays: dict[str, Array | None] = {
        "pairs": transitions.pairs,
        "start": model.start,
        "dead_end": transitions.dead_end if transitions.dead_end.any() else None,
        "paid_once": transitions.paid_once if transitions.paid_once.any() else None,
        "action": draft.action,
        "outcomes": draft.outcomes,
        "next_state": draft.next_state,
        "probability": draft.probability,
        "reward": draft.reward,
        "terminated": draft.terminated,
        "features": model.features,
    }
    for index, values in enumerate(draft.measures.values()):
        arrays[f"measure.{index}"] = values
    return header, {_PREFIX + name: array for name, array in arrays.items() if array is not None}


def unpack(header: dict[str, Any], arrays: dict[str, Array], model_class: type[Model]) -> Model:
    """The inverse of `pack`. It takes the model's arrays out of `arrays`."""
    names = [name for name in arrays if name.startswith(_PREFIX)]
    saved = {name.removeprefix(_PREFIX): arrays.pop(name) for name in names}
    states = restore(header["states"])
    actions = restore(header["actions"])
    if np.any(saved["next_state"] >= len(states)) or np.any(saved["action"] >= len(actions)):
        raise SterlingError("The saved model is damaged: a state or an action is out of range.")
    draft = Draft(
        states=states,
        actions=actions,
        state=owners(saved["pairs"]),
        action=saved["action"],
        outcomes=saved["outcomes"],
        next_state=saved["next_state"],
        probability=saved["probability"],
        reward=saved["reward"],
        reward_per_outcome=header["reward_per_outcome"],
        terminated=saved.get("terminated"),
        measures={name: saved[f"measure.{i}"] for i, name in enumerate(header["measures"])},
        dead_end=saved.get("dead_end"),
        paid_once=saved.get("paid_once"),
    )
    return model_class.from_draft(
        draft,
        header["discount"],
        saved["start"],
        header["minimize"],
        name=header["name"],
        time_limit=header["time_limit"],
        grid=header["grid"],
        features=saved.get("features"),
        evidence=header.get("evidence"),
        provenance=provenance_in(arrays),
        goals=Goals.from_arrays(arrays),
    )
