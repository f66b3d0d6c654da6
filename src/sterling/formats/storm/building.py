"""Having Storm build the model of a file, and taking its arrays."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sterling.arrays import Flags
from sterling.errors import SterlingError, unknown
from sterling.files import PathLike, suffix
from sterling.formats.decoding import read_text
from sterling.formats.storm.properties import Parsed, Query, labels_in, understood
from sterling.formats.storm.session import calling_storm, in_own_process, require_stormpy
from sterling.formats.storm.sources import (
    Constants,
    Source,
    check_kind,
    parse_formula,
    parse_jani,
    parse_prism,
)
from sterling.formats.storm.umb import ExplicitModel, read_umb

if TYPE_CHECKING:
    from stormpy.models import SparseModel

_MOST_BYTES = 2**32
_GOAL = "the goal"
_ALLOWED = "the allowed states"
"""Two labels that carry a property's sets through the export. No file can have their names."""

_ELEMENT = "_at_"
"""Storm makes a variable of each element of an array, such as queue_at_0."""

_OUT_OF_RANGE = "out_of_bounds"
_OUT_OF_RANGE_BIT = re.compile(r"!_OutOfBoundsBit & | & !_OutOfBoundsBit")
"""The label and the variable that Storm adds to mark a state outside the variables' ranges."""

_TRAILING_SPACE = re.compile(rb"[ \t]+$", re.MULTILINE)
"""Storm's parser of DRN takes it for a part of the line."""
_DRN_KIND = re.compile(rb"^@type:[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_DRN_REWARDS = re.compile(rb"^@reward_models[ \t]*\n(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Contents:
    """What a file holds. Its labels and its reward structures are in the order of the file."""

    model: ExplicitModel
    has_choices: bool
    notes: dict[str, str]
    property_names: Sequence[str]
    query: Query | None
    goal: Flags | None
    allowed: Flags | None
    """The states in which `query.goal` and `query.allowed` hold, where there are such formulas."""


class _Outline(NamedTuple):
    """What Storm tells of a file, besides the arrays that it exports. Names are as in `Source`."""

    has_choices: bool
    query: Query | None
    labels: list[str]
    reward_names: list[str]
    variables: list[str]
    property_names: Sequence[str]


def read_contents(
    path: PathLike, encoding: str | None, constants: Constants, asked: str | None
) -> Contents:
    """With a property, Storm may leave unexplored whatever comes after the property is decided."""
    name = str(path)
    require_stormpy(name)
    text = read_text(path, encoding, _MOST_BYTES)
    utf8 = text.utf8.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder, "model.umb")
        outline = in_own_process(name, lambda: _convert(name, utf8, constants, asked, exported))
        model = read_umb(exported)

    labels = [*outline.labels, "init", "deadlock"]
    rewards = [*outline.reward_names, *sorted(model.rewards)]
    variables = [
        key
        for variable in outline.variables
        for key in model.variables
        if key == variable or key.startswith(variable + _ELEMENT)
    ]
    in_order = replace(
        model,
        labels={key: model.labels[key] for key in labels if key in model.labels},
        rewards={key: model.rewards[key] for key in rewards if key in model.rewards},
        variables={key: model.variables[key] for key in variables},
    )
    return Contents(
        model=in_order,
        has_choices=outline.has_choices,
        notes=text.notes(),
        property_names=outline.property_names,
        query=outline.query,
        goal=model.labels.get(_GOAL),
        allowed=model.labels.get(_ALLOWED),
    )


def _convert(
    name: str, utf8: bytes, constants: Constants, asked: str | None, exported: Path
) -> _Outline:
    """Build the model whose text is `utf8`, and export it. Its folder is for temporary files."""
    copy = exported.with_name("source")
    is_listed = suffix(name) == ".drn"
    copy.write_bytes(_TRAILING_SPACE.sub(b"", utf8) if is_listed else utf8)
    if is_listed:
        built, source = _read_drn(name, copy, utf8, constants, asked)
    else:
        if suffix(name) == ".jani":
            source = parse_jani(name, utf8.decode(), constants, asked)
        else:
            source = parse_prism(name, copy, constants, asked)
        built = _explored(name, source)
    has_choices = built.is_nondeterministic_model
    query = None
    with calling_storm(name):
        if source.asked is not None:
            query = source.asked.query
            if has_choices:
                _check_answerable(built, source.asked)
            else:  # A chain has one value, in whichever direction it is asked for.
                query = replace(query, minimize=None)
        _export(built, source.asked, exported)
    names = source.labels, source.reward_names, source.variables, source.property_names
    return _Outline(has_choices, query, *names)


def _explored(name: str, source: Source) -> SparseModel:
    """The states that can be reached, and their transitions."""
    import stormpy

    _check_labels(source)
    options = stormpy.BuilderOptions(None if source.asked is None else source.asked.formula)
    options.set_build_all_labels()
    options.set_build_all_reward_models()
    options.set_build_state_valuations()
    assert source.model is not None
    options.set_build_choice_labels(source.model.model_type.name != "DTMC")
    # Without this, a variable that leaves its range silently wraps around. Storm's exploration
    # checks would catch that too, but they also refuse sums of probabilities that are rounded.
    options.set_add_out_of_bounds_state()
    with calling_storm(name):
        built = stormpy.build_model(source.model, options=options)
    labeling = built.labeling
    if _OUT_OF_RANGE in labeling.get_labels() and not labeling.get_states(_OUT_OF_RANGE).empty():
        [outside] = labeling.get_states(_OUT_OF_RANGE)
        before = min(entry.column for entry in built.backward_transition_matrix.get_row(outside))
        state = _OUT_OF_RANGE_BIT.sub(
            "", " ".join(built.state_valuations.to_string(before).split())
        )
        raise SterlingError(
            f"{name}: an update takes a variable out of its range, in the state {state}. Widen "
            "the range, or guard the update."
        )
    return built


def _read_drn(
    name: str, copy: Path, utf8: bytes, constants: Constants, asked: str | None
) -> tuple[SparseModel, Source]:
    import stormpy

    if constants:
        raise SterlingError(f"{name} lists its states, and has no constants. Leave them out.")
    kind = _DRN_KIND.search(utf8)
    if kind is None:
        raise SterlingError(f"{name} is not a valid DRN file: it has no line '@type: MDP'.")
    check_kind(name, kind[1].decode().upper().replace("MARKOV AUTOMATON", "MA"))
    options = stormpy.io.DirectEncodingParserOptions()
    options.build_choice_labeling = kind[1] != b"DTMC"
    with calling_storm(f"{name} is not a valid DRN file", copy=copy):
        built = stormpy.build_model_from_drn(copy, options=options)
    parsed = None if asked is None else understood(parse_formula(name, asked, None))
    header = _DRN_REWARDS.search(utf8)
    reward_names = [] if header is None else header[1].decode().split()
    source = Source(None, parsed, sorted(built.labeling.get_labels()), reward_names, [])
    _check_labels(source)
    return built, source


def _check_labels(source: Source) -> None:
    if source.asked is None:
        return
    query = source.asked.query
    known = list(dict.fromkeys([*source.labels, "init", "deadlock"]))
    for label in labels_in(query.goal) + labels_in(query.allowed or ""):
        if label not in known:
            raise unknown("label", label, known)


def _check_answerable(built: SparseModel, asked: Parsed) -> None:
    """Refuse a property to which `solve` would give another meaning than it has."""
    import stormpy

    query = asked.query
    if query.minimize is None:
        raise SterlingError(
            f"The model has choices, so the property '{query.formula}' needs min or max before =?."
        )
    if query.is_probability or query.minimize:
        return
    goal = stormpy.model_checking(built, asked.goal).get_truth_values_vector()
    everywhere = stormpy.datastructures.BitVector(built.nr_states, True)
    _, surely_reaching = stormpy.developer.perform_prob01_min(built, everywhere, goal)
    if not built.initial_states_as_bitvector.is_subset_of(surely_reaching):
        raise SterlingError(
            f"The property '{query.formula}' is infinite, because some policy may never reach its "
            "goal. For the most over the policies that surely do, leave out property=, and give "
            "solve the goal."
        )


def _export(built: SparseModel, asked: Parsed | None, path: Path) -> None:
    import stormpy

    sets = {} if asked is None else {_GOAL: asked.goal, _ALLOWED: asked.allowed}
    for label, formula in sets.items():
        if formula is not None:
            holds = stormpy.model_checking(built, formula).get_truth_values_vector()
            built.labeling.add_label(label)
            built.labeling.set_states(label, holds)
    options = stormpy.io.UmbExportOptions()
    options.compression = stormpy.io.CompressionMode.NO_COMPRESSION
    stormpy.io.export_to_umb(built, path, options=options)
