"""A model as a header and named arrays: the contents of a .npz file."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sterling.arrays import Array, owners
from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats import archive
from sterling.models.assembling import assemble
from sterling.models.clock import Clock
from sterling.models.counts import StepCounts
from sterling.models.draft import Draft
from sterling.models.finite_model import FiniteModel, sign_of
from sterling.models.goals import Goals
from sterling.models.staged import Staged
from sterling.models.stored_arrays import arrays_of, transitions_of
from sterling.models.transitions import SMALL, Transitions
from sterling.policies.provenance import provenance_in
from sterling.spaces import Labels
from sterling.spaces.storage import describe, restore
from sterling.spaces.tuples import IntegerTuples
from sterling.text import listing

Model = TypeVar("Model", bound=FiniteModel)
StagedModel = TypeVar("StagedModel", bound=Staged)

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
    is_newer = goals or {"shared", "clock", "later_steps"} & set(header)
    if not is_newer and not isinstance(model.states, IntegerTuples):
        header["version"] = 1  # It needs nothing newer, so every release can open it.
    if model.provenance is not None:
        arrays |= model.provenance.to_arrays()
    if model.counts is not None:
        arrays |= model.counts.to_arrays()
    archive.write_archive(path, "model", header, arrays)


def read_npz(
    path: PathLike, model_class: type[Model], staged_class: type[StagedModel]
) -> Model | StagedModel:
    """The model that `write_npz` wrote. It is of the second class if it depends on the step."""
    arrays = archive.read_arrays(path)
    if "header" not in arrays:
        raise SterlingError(
            f"{path} holds the arrays {listing(list(arrays))}, and Sterling did not save it. Load "
            "it with numpy.load, and give P and R to MDP.from_arrays."
        )
    header = archive.unpack(path, "model", arrays)
    first = unpack(header, arrays, model_class)
    if "later_steps" not in header:
        return first
    steps = [first]
    for step, own in enumerate(header["later_steps"], 1):
        saved = {name: arrays[_prefix_of_step(step) + name] for name in own["arrays"]}
        transitions = _unpacked_transitions(own, saved, first.states, first.actions)
        steps.append(first._with(transitions=transitions))
    return staged_class._of_steps(steps, first.start)


def _prefix_of_step(step: int) -> str:
    return f"step.{step}."


def pack(model: FiniteModel, most_listed: int = 0) -> tuple[dict[str, Any], dict[str, Array]]:
    """A model as a header that JSON can hold, and arrays.

    The outcomes of a small model, or up to `most_listed`, are listed one by one. More are kept as
    they are stored.
    """
    own, arrays = _packed_transitions(model._at(0), most_listed, is_first=True)
    header: dict[str, Any] = {
        "states": describe(model.states),
        "actions": describe(model.actions),
        "discount": model.discount,
        "minimize": model.minimize,
        "name": model.name,
        "time_limit": model.time_limit,
        "grid": model.grid,
        **own,
        "evidence": model.evidence,
    }
    if model.clock is not None:
        header["clock"] = list(model.clock)
    arrays = {_PREFIX + name: array for name, array in arrays.items()}
    if model.horizon:
        header["later_steps"] = later = []
        for step in range(1, model.horizon):
            own, named = _packed_transitions(model._at(step), most_listed, is_first=False)
            later.append(own | {"arrays": list(named)})
            arrays |= {_prefix_of_step(step) + name: array for name, array in named.items()}
    return header, arrays


def _packed_transitions(
    model: FiniteModel, most_listed: int, *, is_first: bool
) -> tuple[dict[str, Any], dict[str, Array]]:
    """One step. The first also has the arrays that all share, in the order that digests know."""
    transitions = model.transitions
    header: dict[str, Any] = {
        "minimize": model.minimize,
        "reward_per_outcome": transitions.reward_per_outcome,
        "measures": list(transitions.measures),
    }
    if transitions.reward_name is not None:
        header["reward_name"] = transitions.reward_name
    arrays: dict[str, Array | None] = {
        "pairs": transitions.pairs,
        "start": model.start if is_first else None,
        "dead_end": transitions.dead_end if transitions.dead_end.any() else None,
        "paid_once": transitions.paid_once if transitions.paid_once.any() else None,
        "features": model.features if is_first else None,
    }
    if transitions.num_outcomes > max(SMALL, most_listed):
        header["shared"] = True
        arrays |= arrays_of(transitions)
    else:
        arrays |= _listed_arrays(model.draft())
    return header, {name: array for name, array in arrays.items() if array is not None}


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
    return model_class._assembled(
        states,
        actions,
        _unpacked_transitions(header, saved, states, actions),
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
        clock=Clock(*header["clock"]) if "clock" in header else None,
    )


def _unpacked_transitions(
    header: dict[str, Any], saved: dict[str, Array], states: Labels, actions: Labels
) -> Transitions:
    if len(saved["pairs"]) != len(states) + 1:
        raise SterlingError("The saved model is damaged: it has too many states, or too few.")
    if header.get("shared"):
        per_outcome = header["reward_per_outcome"]
        transitions = transitions_of(saved, header["measures"], per_outcome, len(actions))
    else:
        draft = _listed_draft(header, saved, states, actions)
        transitions = assemble(draft, sign_of(header["minimize"]))
    return replace(transitions, reward_name=header.get("reward_name"))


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
