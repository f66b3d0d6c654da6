"""NumPy's SFC64 generator, with its draws written out in the code that makes them.

Numba calls a generator through a pointer, and must then save and load again all the registers of
the loop around the call. The numbers are the same either way.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import models
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import intrinsic, lower_cast, overload, register_model, typeof_impl
from numba.np.random import generator_core

_WORD = ir.IntType(64)
_DOUBLE_BITS = 53


class InlinedGenerator(np.random.Generator):
    """A generator on an SFC64, which compiled code tells by its type."""


def inlined(rng: np.random.Generator) -> np.random.Generator:
    """A generator that shares the state of `rng`, and that is quicker in a compiled loop."""
    bits = rng.bit_generator
    return InlinedGenerator(bits) if type(bits) is np.random.SFC64 else rng


class _GeneratorType(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("")
        self.name = "NumPyRandomGeneratorType_sfc64"

    def can_convert_to(self, context: object, other: types.Type) -> Conversion | None:
        return Conversion.safe if type(other) is types.NumPyRandomGeneratorType else None


class _BitsType(types.NumPyRandomBitGeneratorType):
    def __init__(self) -> None:
        super().__init__("")
        self.name = "NumPyRandomBitGeneratorType_sfc64"


class _GeneratorModel(models.StructModel):
    def __init__(self, manager: object, kind: _GeneratorType) -> None:
        owner = [("meminfo", types.MemInfoPointer(types.voidptr)), ("parent", types.pyobject)]
        super().__init__(manager, kind, [("bit_generator", _BitsType()), *owner])


typeof_impl.register(InlinedGenerator)(lambda value, context: _GeneratorType())
register_model(_GeneratorType)(_GeneratorModel)
register_model(_BitsType)(generator_core.NumPyRngBitGeneratorModel)


# A user's own `njit` function may have been compiled for NumPy's type alone.
lower_cast(_GeneratorType, types.NumPyRandomGeneratorType)(lambda *arguments: arguments[-1])


def _emit_draw(
    context: BaseContext, builder: ir.IRBuilder, signature: templates.Signature, args: ir.Value
) -> ir.Value:
    bits = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=args[0])
    state = builder.inttoptr(bits.state, _WORD.as_pointer())
    words = [builder.gep(state, [_WORD(i)]) for i in range(4)]
    a, b, c, counter = map(builder.load, words)
    output = builder.add(builder.add(a, b), counter)
    rotated = builder.or_(builder.shl(c, _WORD(24)), builder.lshr(c, _WORD(40)))
    builder.store(builder.xor(b, builder.lshr(b, _WORD(11))), words[0])
    builder.store(builder.add(c, builder.shl(c, _WORD(3))), words[1])
    builder.store(builder.add(rotated, output), words[2])
    builder.store(builder.add(counter, _WORD(1)), words[3])
    return output


_draw = intrinsic(lambda _, bits: (types.uint64(bits), _emit_draw))


def _next_uint64(bitgen: object) -> object:
    return (lambda bitgen: _draw(bitgen)) if isinstance(bitgen, _BitsType) else None


def _next_double(bitgen: object) -> object:
    if not isinstance(bitgen, _BitsType):
        return None
    dropped = np.uint64(64 - _DOUBLE_BITS)
    unit = 2.0**-_DOUBLE_BITS
    return lambda bitgen: np.int64(_draw(bitgen) >> dropped) * unit


# Numba prefers what is written for this target to its own, which is written for any.
overload(generator_core.next_uint64, target="cpu", strict=False)(_next_uint64)
overload(generator_core.next_double, target="cpu", strict=False)(_next_double)
