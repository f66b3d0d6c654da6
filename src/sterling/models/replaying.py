"""Comparing what a compiled `outcomes` gives with what the same function gives in plain Python.

Compiled arithmetic differs in a few silent ways, such as `2 ** -1`, which is 0.
"""

import math
from types import FunctionType

import numpy as np

from sterling.compiled.constants import Names, field_of
from sterling.compiled.diagnosis import error_at
from sterling.models.compiled_outcomes import NO_STATE
from sterling.models.draft import Draft
from sterling.spaces.labels import plain
from sterling.spaces.tuples import StateForm

COMPARED_PAIRS = 32
_MOST_COMPARED_OUTCOMES = 20_000

_TOLERANCE = 1e-4
"""It allows for single precision, which compiled code widens at other points. It is ours."""

_Outcome = tuple[float, object, list[float]]


def check_as_in_python(outcomes: FunctionType, form: StateForm, compiled: Draft) -> None:
    """Refuse a function if, in plain Python, it gives other outcomes for the draft's pairs."""
    name = compiled.reward_name
    names = Names(() if name is None else (name, *compiled.measures))
    columns = np.column_stack([compiled.reward, *compiled.measures.values()])
    measures = range(columns.shape[1])
    for pair in range(len(compiled.state)):
        first, stop = compiled.outcomes[pair : pair + 2].tolist()
        if first > _MOST_COMPARED_OUTCOMES or (compiled.next_state[first:stop] == NO_STATE).any():
            return
        state = compiled.states[compiled.state[pair]]
        action = compiled.actions[compiled.action[pair]]
        try:
            with np.errstate(all="ignore"):
                results = outcomes(form.value(state), action)
                expected = [
                    (float(o[0]), plain(o[1]), [field_of(names, o[2], i) for i in measures])
                    for o in results
                    if o[0] != 0
                ]
        except Exception:  # It may use what only compiled code has.
            continue
        next_states = compiled.states.listed(compiled.next_state[first:stop])
        numbers = compiled.probability[first:stop].tolist(), columns[first:stop].tolist()
        found = list(zip(numbers[0], next_states, numbers[1], strict=True))
        difference = _difference(found, expected, names.example or ("reward",))
        if difference is not None:
            raise error_at(
                outcomes,
                outcomes.__code__.co_firstlineno,
                f"In state {state!r}, action {action!r} gives {difference} in plain Python. In "
                "compiled code, integers have 64 bits, a negative power of one is 0, and a state's "
                "True is 1. Use floats, as in 2.0 ** -n, or remove @sl.part.",
            )


def _difference(
    found: list[_Outcome], expected: list[_Outcome], names: tuple[str, ...]
) -> str | None:
    """Outcomes are compared as distributions, so neither their order nor underflow matters."""
    chances: dict[object, list[float]] = {}
    for side, outcomes in enumerate((found, expected)):
        for probability, next_state, _ in outcomes:
            chances.setdefault(next_state, [0.0, 0.0])[side] += probability
    for next_state, (compiled, in_python) in chances.items():
        if abs(compiled - in_python) > _TOLERANCE:
            return (
                f"the next state {next_state!r} a probability of {compiled:.6g} when it is "
                f"compiled, and {in_python:.6g}"
            )
    for i, name in enumerate(names):
        compiled, in_python = (sum(p * r[i] for p, _, r in side) for side in (found, expected))
        scale = max(1e-6, sum(p * abs(r[i]) for p, _, r in expected))
        if math.isfinite(compiled + in_python) and abs(compiled - in_python) > _TOLERANCE * scale:
            return f"a mean {name} of {compiled:.6g} when it is compiled, and {in_python:.6g}"
    return None
