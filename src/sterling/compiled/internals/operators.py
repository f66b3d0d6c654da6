"""Remembering the types that operators give on numbers.

For each `a + b`, Numba tries all that it knows of `+`, on arrays, dates and text too. It does that
several times while it infers types, and once more when it writes the code.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from numba import types
from numba.core.typing import templates

_OPERATORS = {function for function in vars(operator).values() if callable(function)}
_signatures: dict[object, templates.Signature] = {}
_resolve = types.Function.get_call_type


def _resolve_once(
    function: types.Function,
    context: object,
    args: Sequence[types.Type],
    keywords: Mapping[str, types.Type],
) -> templates.Signature:
    on_numbers = all(isinstance(kind, types.Number | types.Boolean) for kind in args)
    if keywords or not on_numbers or function.typing_key not in _OPERATORS:
        return _resolve(function, context, args, keywords)
    key = function, *args
    if key not in _signatures:
        _signatures[key] = _resolve(function, context, args, keywords)
    return _signatures[key]


@contextmanager
def remembering_operators() -> Iterator[None]:
    """The caller must hold `compiler_lock`."""
    usual = types.Function.get_call_type
    types.Function.get_call_type = _resolve_once
    try:
        yield
    finally:
        types.Function.get_call_type = usual
