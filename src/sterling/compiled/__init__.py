"""The only package that imports Numba. Everything it compiles also runs as plain Python."""

from sterling.compiled.callbacks import Callback, Callbacks, PythonCall
from sterling.compiled.kernels import bind, kernel
from sterling.compiled.parts import (
    arrays_of,
    is_compiled,
    is_ours,
    is_part,
    part,
    parts_of,
    rebuilt,
    strays_of,
    uncompilable,
)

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
    "strays_of",
    "uncompilable",
]
