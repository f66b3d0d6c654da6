"""Compiling the package's own parts and kernels with no more work than they need.

Numba optimizes each function and makes machine code of it, and does both again for every caller
that inlines it. A part is only ever inlined, so all of that is left to the kernel.
"""

from collections.abc import Callable
from types import FunctionType

import numba
from llvmlite import binding, ir
from numba.core import (
    codegen,
    compiler,
    compiler_machinery,
    event,
    typed_passes,
    untyped_passes,
)
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher

from sterling.compiled.internals.indexing import index_directly
from sterling.compiled.internals.operators import remembering_operators
from sterling.compiled.internals.variables import LoweringWithoutReferences
from sterling.garbage import without_garbage_collection

_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
    typed_passes.DumpParforDiagnostics,
)
"""They serve `with`, inner functions, comprehensions, literals and arithmetic on whole arrays."""
_WITH_REFERENCES: dict[type, type | None] = dict.fromkeys(_UNUSED_PASSES)
"""What takes the place of a pass, if anything does."""
_WITHOUT_REFERENCES = _WITH_REFERENCES | {
    typed_passes.IRLegalization: None,  # It marks where each reference is dropped.
    typed_passes.NativeLowering: LoweringWithoutReferences,
}


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        """Only the few passes that shrink the code, which every caller then copies."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class _PartLibrary(_Library):
    """It holds one function, and is linked with its callees only if a kernel calls it."""

    _shared_module: binding.ModuleRef | None

    def finalize(self) -> None:
        for callee in self._linking_libraries:
            self._reload_init.update(callee._reload_init)
        self._finalized = True

    def _get_module_for_linking(self) -> binding.ModuleRef:
        if self._shared_module is None:
            module = self._final_module.clone()
            for callee in self._callees():
                is_part = isinstance(callee, _PartLibrary)
                code = callee._final_module if is_part else callee._get_module_for_linking()
                module.link_in(code, preserve=True)
            for function in module.functions:
                if not function.is_declaration and function.linkage == binding.Linkage.external:
                    function.linkage = "linkonce_odr"
            self._shared_module = module
        return self._shared_module

    def _callees(self) -> list[codegen.CodeLibrary]:
        """Parts come first, as the linker drops the others' functions unless they are called."""
        parts: list[codegen.CodeLibrary] = [self]
        others: list[codegen.CodeLibrary] = []
        for caller in parts:  # The list grows on the way.
            for callee in caller._linking_libraries:
                found = parts if isinstance(callee, _PartLibrary) else others
                if callee not in found:
                    found.append(callee)
        return parts[1:] + others

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> "_PartLibrary":
        return self

    def set_env(self, name: str, env: object) -> None:
        """With no machine code, there is nowhere to put the Python objects that `print` needs."""


class _KernelLibrary(_Library):
    counts_references = False

    def add_ir_module(self, module: ir.Module) -> None:
        """The entry from Python is left unoptimized. It is long, and only calls other code."""
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        """Numba optimizes twice, so as to remove reference counts in between."""
        if self.counts_references:
            super()._optimize_final_module()
        else:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


class _NumbasPartCompiler(compiler.Compiler):
    """The pipeline of the functions that Numba itself writes in Python, such as `max`."""

    def __init__(self, typing: object, target: BaseContext, _: object, *others: object) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *others)


class _InlineNumbasFunctions(event.Listener):
    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        is_numbas = (dispatcher.py_func.__module__ or "").startswith("numba.")
        if is_numbas and dispatcher.targetoptions.get("no_cpython_wrapper"):
            dispatcher._compiler.pipeline_class = _NumbasPartCompiler
            dispatcher.targetoptions["no_cfunc_wrapper"] = True

    def on_end(self, ended: event.Event) -> None:
        pass


class _OurCompiler(compiler.Compiler):
    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        index_directly(self.state.targetctx)  # Each compilation has a context of its own.
        [pipeline] = super().define_pipelines()
        changes = _WITH_REFERENCES if self.state.flags.nrt else _WITHOUT_REFERENCES
        steps = [(changes.get(step, step), description) for step, description in pipeline.passes]
        pipeline.passes = [(step, description) for step, description in steps if step is not None]
        pipeline.finalize()
        return [pipeline]


class PartCompiler(_OurCompiler):
    """The pipeline of the package's own parts."""

    def __init__(self, typing: object, target: BaseContext, _: object, *others: object) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *others)


class _KernelCompiler(_OurCompiler):
    def __init__(self, typing: object, target: BaseContext, _: object, *others: object) -> None:
        library = _KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)
        library.counts_references = self.state.flags.nrt

    def compile_extra(self, function: FunctionType) -> compiler.CompileResult:
        inlining = event.install_listener("numba:compile", _InlineNumbasFunctions())
        with without_garbage_collection(), remembering_operators(), inlining:
            return super().compile_extra(function)


def new_kernel(function: Callable[..., object], **options: object) -> Dispatcher:
    """A function that Python calls, which is compiled on demand and runs without the GIL."""
    options |= {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": _KernelCompiler}
    return numba.njit(**options)(function)
