"""The only package that imports Numba. Everything it compiles also runs as plain Python."""

from sterling.compiled.callbacks import Callback, PythonCall
from sterling.compiled.kernels import bind, kernel
from sterling.compiled.parts import arrays_of, is_compiled, is_ours, part, strays_of

__all__ = [
    "Callback",
    "PythonCall",
    "arrays_of",
    "bind",
    "is_compiled",
    "is_ours",
    "kernel",
    "part",
    "strays_of",
]
