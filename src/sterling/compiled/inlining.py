"""Compiling a part only as far as its callers need.

Numba optimizes each function and makes machine code of it, and does both again for every caller
that inlines it. A part is only ever inlined, so leaving all that to the kernel halves the time.
"""

from typing import Any

from numba.core import codegen, compiler


class _ForInlining(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, env: Any) -> None:
        """With no machine code, there is nowhere to put the Python objects that `print` needs."""


class Inlined(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _ForInlining(target.codegen(), "part"), *others)
