"""Parsing a PRISM or JANI file, with its constants and its property."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sterling.errors import SterlingError, unknown
from sterling.formats.storm.properties import ANSWERED, Parsed, understood
from sterling.formats.storm.session import calling_storm

if TYPE_CHECKING:
    from stormpy import Rational
    from stormpy.io import JaniConstant, JaniModel, PrismConstant, PrismProgram
    from stormpy.logic import Property

Constants = Mapping[str, bool | int | float | Fraction]

UNNAMED_REWARDS = "default"
"""What Storm exports a reward structure as, if it has no name."""

_NAME = re.compile(r"[^\[\]]*")
"""Every formula that we can answer has brackets."""

_COMMENT = re.compile(r"//.*")
_DECLARATION = re.compile(r"\b(\w+)\s*:\s*(?:\[|bool\b|int\b)")
_RENAMING = re.compile(r"\b(\w+)\s*=\s*(\w+)(?=\s*[,\]])")

_OTHER_KINDS = {
    "CTMC": "a continuous-time Markov chain",
    "CTMDP": "a continuous-time decision process",
    "MA": "a Markov automaton",
    "POMDP": "partially observable",
    "PTA": "a timed automaton",
    "SMG": "a game",
}


@dataclass(frozen=True)
class Source:
    """A file that is parsed, and has no undefined constants."""

    model: PrismProgram | JaniModel | None
    """None for a DRN file, which lists its states."""
    asked: Parsed | None
    labels: list[str]
    reward_names: list[str]
    """In the order of the file."""
    variables: list[str]
    """Those that make up a state, in the order of the file."""
    property_names: Sequence[str] = ()


def parse_prism(name: str, copy: Path, constants: Constants, asked: str | None) -> Source:
    """`copy` is the file `name` as plain UTF-8, and `asked` is a formula."""
    import stormpy

    with calling_storm(f"{name} is not a valid PRISM file", copy=copy):
        # Simplifying would remove the variables that never change, which a property may mention.
        program = stormpy.parse_prism_program(copy, prism_compatibility=True, simplify=False)
    check_kind(name, _kind_of(program))
    properties = [] if asked is None else [parse_formula(name, asked, program)]
    program, parsed = _instantiated(name, program, constants, properties)
    labels = [label.name for label in program.labels]
    reward_names = [rewards.name or UNNAMED_REWARDS for rewards in program.reward_models]
    variables = _prism_variables(program, copy.read_text("utf-8"))
    return Source(program, parsed, labels, reward_names, variables)


def _prism_variables(program: PrismProgram, text: str) -> list[str]:
    """Storm keeps booleans and integers apart, so the text must tell the order of the two."""
    text = _COMMENT.sub("", text)
    place = {name: index for index, name in enumerate(_DECLARATION.findall(text))}
    place = {new: place[old] for old, new in _RENAMING.findall(text) if old in place} | place
    groups = [[*program.global_boolean_variables, *program.global_integer_variables]]
    groups += [[*one.boolean_variables, *one.integer_variables] for one in program.modules]
    names: list[str] = []
    for group in groups:
        names += sorted((variable.name for variable in group), key=lambda name: place.get(name, 0))
    return names


def _kind_of(program: PrismProgram) -> str:
    try:
        return program.model_type.name
    except ValueError:  # stormpy has no name for a game, so the program's text must tell.
        return str(program).split(maxsplit=1)[0].upper()


def parse_jani(name: str, text: str, constants: Constants, asked: str | None) -> Source:
    """`asked` is a formula, or the name of one of the file's properties."""
    import stormpy

    invalid = f"{name} is not a valid JANI file"
    try:
        contents = json.loads(text)
        kind = str(contents["type"])
        names = [str(one["name"]) for one in contents.get("properties", [])]
    except ValueError as error:
        raise SterlingError(f"{invalid}: {error}.") from error
    except (KeyError, TypeError) as error:
        raise SterlingError(f"{invalid}: it needs a type, and a name for each property.") from error
    check_kind(name, kind.upper())
    # Storm parses every property that it is shown, and crashes on some that are valid.
    wanted = [one for one in contents.get("properties", []) if one["name"] == asked]
    with calling_storm(invalid):
        shown = json.dumps(contents | {"properties": wanted}, ensure_ascii=False)
        model, properties = stormpy.parse_jani_model_from_string(shown)

    if wanted and not properties:
        raise SterlingError(f"Storm cannot read the property {asked!r} of {name}. {ANSWERED}")
    if asked is not None and not wanted:
        if names and _NAME.fullmatch(asked):
            raise unknown("property", asked, names)
        properties = [parse_formula(name, asked, model)]
    model, parsed = _instantiated(name, model, constants, properties)

    variables = [*model.global_variables]
    for automaton in model.automata:
        variables.extend(automaton.variables)
    # The transient variables stand for labels and rewards.
    of_states = [one.expression_variable.name for one in variables if not one.is_transient]
    of_states += [one.location_variable.name for one in model.automata if len(one.locations) > 1]
    transient = [one.expression_variable for one in variables if one.is_transient]
    labels = [one.name for one in transient if one.has_boolean_type()]
    declared = [one["name"] for one in contents.get("variables", [])]
    return Source(model, parsed, labels, declared, of_states, names)


def check_kind(name: str, kind: str) -> None:
    """Refuse every kind of model but a Markov chain or a decision process in discrete time."""
    if kind not in ("DTMC", "MDP", "LTS"):
        raise SterlingError(
            f"{name} is {_OTHER_KINDS.get(kind, 'of another kind')} ({kind}). Sterling reads the "
            "kinds DTMC and MDP. Convert it to one of those, or check it with Storm itself."
        )


def parse_formula(name: str, asked: str, model: PrismProgram | JaniModel | None) -> Property:
    """A property in PRISM's syntax."""
    import stormpy

    if _NAME.fullmatch(asked):
        raise SterlingError(
            f"{name} has no named properties, so property= must be a formula, not {asked!r}. "
            f"{ANSWERED}"
        )
    advice = f"Labels are written in double quotes, and variables without any. {ANSWERED}"
    with calling_storm(f"property={asked!r} cannot be read", advice):
        return stormpy.parse_property(asked, model)


def _instantiated(
    name: str, model: PrismProgram | JaniModel, constants: Constants, properties: list[Property]
) -> tuple[PrismProgram | JaniModel, Parsed | None]:
    import stormpy

    definitions = _definitions(name, {one.name: one for one in model.constants}, constants)
    with calling_storm(name):
        model, properties = stormpy.instantiate_constants(model, definitions, properties)
        if not properties:
            return model, None
        return model, understood(properties[0])


def _definitions(
    name: str, declared: Mapping[str, PrismConstant | JaniConstant], given: Constants
) -> dict[str, bool | int | Rational]:
    """The given constants, which must be just those that the file leaves undefined."""
    undefined = [key for key, constant in declared.items() if not constant.defined]
    for key in given:
        if key in undefined:
            continue
        if key in declared:
            raise SterlingError(
                f"{name} already defines the constant {key}. Leave it out of constants=, or "
                "remove its value from the file."
            )
        if undefined:
            raise unknown("constant", key, undefined)
        raise SterlingError(f"{name} has no constant {key!r}, and needs none. Leave it out.")
    missing = [key for key in undefined if key not in given]
    if missing:
        example = ", ".join(f"{key!r}: ..." for key in missing)
        raise SterlingError(
            f"{name} leaves {', '.join(missing)} undefined. Give constants={{{example}}} "
            f"(--constant {missing[0]}=...)."
        )
    return {key: _value_of(declared[key], given[key]) for key in undefined}


def _value_of(constant: PrismConstant | JaniConstant, value: object) -> bool | int | Rational:
    """A value in the type of its constant."""
    import stormpy

    is_flag = isinstance(value, bool | np.bool_)
    if constant.type.is_boolean:
        if is_flag:
            return bool(value)
        wanted = "True or False"
    else:
        wanted = "a whole number" if constant.type.is_integer else "a number"
        if isinstance(value, Real) and not is_flag and math.isfinite(value):
            # 0.1 stands for a tenth, as it does in the file.
            exact = Fraction(int(value)) if isinstance(value, Integral) else Fraction(str(value))
            if not constant.type.is_integer:
                return stormpy.Rational(str(exact))
            if exact.denominator == 1 and abs(exact) < 2**63:
                return int(exact)
    raise SterlingError(f"The constant {constant.name} must be {wanted}, not {value!r}.")
