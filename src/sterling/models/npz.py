"""A model as a header and named arrays: the contents of a .npz file."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sterling.arrays import Array, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats import archive
from sterling.models.assembling import assemble
from sterling.models.counts import StepCounts
from sterling.models.draft import Draft
from sterling.models.finite_model import FiniteModel, sign_of
from sterling.models.goals import Goals
from sterling.models.stored_arrays import arrays_of, transitions_of
from sterling.models.transitions import SMALL
from sterling.policies.provenance import provenance_in
from sterling.spaces import Labels
from sterling.spaces.storage import describe, restore
from sterling.spaces.tuples import IntegerTuples
from sterling.text import listing

Model = TypeVar("Model", bound=FiniteModel)

_MOST_LISTED = 100_000_000

_PREFIX = "model."
"""What sets a model's arrays apart from the others in a learner's checkpoint."""


def write_npz(model: FiniteModel, path: PathLike) -> None:
    """Write a file that holds the whole model."""
    header, arrays = pack(model)
    goals = model.goals.to_arrays()
    arrays |= goals
    if goals:  # The constants and the property say which of a file's many models this is.
        header["notes"] = dict(model.notes)
    if not goals and "shared" not in header and not isinstance(model.states, IntegerTuples):
        header["version"] = 1  # It needs nothing newer, so every release can open it.
    if model.provenance is not None:
        arrays |= model.provenance.to_arrays()
    if model.counts is not None:
        arrays |= model.counts.to_arrays()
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


def pack(model: FiniteModel, most_listed: int = 0) -> tuple[dict[str, Any], dict[str, Array]]:
    """A model as a header that JSON can hold, and arrays.

    The outcomes of a small model, or up to `most_listed`, are listed one by one. More are kept as
    they are stored.
    """
    transitions = model.transitions
    header = {
        "states": describe(model.states),
        "actions": describe(model.actions),
        "discount": model.discount,
        "minimize": model.minimize,
        "name": model.name,
        "time_limit": model.time_limit,
        "grid": model.grid,
        "reward_per_outcome": transitions.reward_per_outcome,
        "measures": list(transitions.measures),
        "evidence": model.evidence,
    }
    if transitions.reward_name is not None:
        header["reward_name"] = transitions.reward_name
    arrays: dict[str, Array | None] = {
        "pairs": transitions.pairs,
        "start": model.start,
        "dead_end": transitions.dead_end if transitions.dead_end.any() else None,
        "paid_once": transitions.paid_once if transitions.paid_once.any() else None,
        "features": model.features,
    }
    if transitions.num_outcomes > max(SMALL, most_listed):
        header["shared"] = True
        arrays |= arrays_of(transitions)
    else:
        arrays |= _listed_arrays(model.draft())
    return header, {_PREFIX + name: array for name, array in arrays.items() if array is not None}


def _listed_arrays(draft: Draft) -> dict[str, Array | None]:
    arrays: dict[str, Array | None] = {
        "action": draft.action,
        "outcomes": draft.outcomes,
        "next_state": draft.next_state,
        "probability": draft.probability,
        "reward": draft.reward,
        "terminated": draft.terminated,
    }
    return arrays | {f"measure.{i}": values for i, values in enumerate(draft.measures.values())}


def contents(model: FiniteModel) -> tuple[dict[str, Any], dict[str, Array]]:
    """What a comparison knows a model by. Those that format 1 could hold are listed, as there."""
    header, arrays = pack(model, 0 if isinstance(model.states, IntegerTuples) else _MOST_LISTED)
    del header["evidence"]  # It only describes the model, and changes no run.
    return header, arrays


def unpack(header: dict[str, Any], arrays: dict[str, Array], model_class: type[Model]) -> Model:
    """The inverse of `pack`. It takes the model's arrays out of `arrays`."""
    names = [name for name in arrays if name.startswith(_PREFIX)]
    saved = {name.removeprefix(_PREFIX): arrays.pop(name) for name in names}
    states = restore(header["states"])
    actions = restore(header["actions"])
    if len(saved["pairs"]) != len(states) + 1:
        raise SterlingError("The saved model is damaged: it has too many states, or too few.")
    if header.get("shared"):
        per_outcome = header["reward_per_outcome"]
        transitions = transitions_of(saved, header["measures"], per_outcome, len(actions))
    else:
        draft = _listed_draft(header, saved, states, actions)
        transitions = assemble(draft, sign_of(header["minimize"]))
    return model_class._assembled(
        states,
        actions,
        replace(transitions, reward_name=header.get("reward_name")),
        header["discount"],
        saved["start"],
        header["minimize"],
        name=header["name"],
        time_limit=header["time_limit"],
        grid=header["grid"],
        features=saved.get("features"),
        evidence=header.get("evidence"),
        notes=header.get("notes", {}),
        provenance=provenance_in(arrays),
        goals=Goals.from_arrays(arrays),
        counts=StepCounts.from_arrays(arrays),
    )


def _listed_draft(
    header: dict[str, Any], saved: dict[str, Array], states: Labels, actions: Labels
) -> Draft:
    if np.any(saved["next_state"] >= len(states)) or np.any(saved["action"] >= len(actions)):
        raise SterlingError("The saved model is damaged: a state or an action is out of range.")
    return Draft(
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
