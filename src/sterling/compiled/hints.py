"""Telling the compiler which way a branch usually goes."""

from numba.extending import overload

from sterling.compiled.internals.instructions import expect_false


def rarely(condition: bool) -> bool:
    """The condition itself. The code that it guards then takes no registers from a hot loop."""
    return condition


def _compiled(condition: object) -> object:
    return lambda condition: expect_false(condition)


overload(rarely, inline="always", strict=False)(_compiled)
