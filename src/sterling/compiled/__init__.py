"""The only package that imports Numba. Everything it compiles also runs as plain Python."""

from sterling.compiled.callbacks import Callback, Callbacks, PythonCall
from sterling.compiled.fields import (
    arrays_of,
    is_compiled,
    parts_of,
    rebuilt,
    shares_state,
    strays_of,
    uncompilable,
)
from sterling.compiled.kernels import bind, kernel
from sterling.compiled.parts import is_ours, is_part, part

__all__ = [
    "Callback",
    "Callbacks",
    "PythonCall",
    "arrays_of",
    "bind",
    "is_compiled",
    "is_ours",
    "is_part",
    "kernel",
    "part",
    "parts_of",
    "rebuilt",
    "shares_state",
    "strays_of",
    "uncompilable",
]
