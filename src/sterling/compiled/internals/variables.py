"""Keeping a function's variables off the stack, where no references are counted.

Numba stores each variable, loads it at each use and clears it at the end. For a part with hundreds
of fields, LLVM then has to take every one of those copies apart.
"""

from collections import Counter

from llvmlite import ir
from numba.core import ir as numba_ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        assigned = {
            label: [statement.target.name for statement in block.find_insts(numba_ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for names in assigned.values() for name in names)
        self._constant = {name for name in assigned[min(assigned)] if counts[name] == 1}
        """What only the first block assigns has one value in all the others."""
        self._values: dict[str, ir.Value] = {}

    def _alloca_var(self, name: str, kind: object) -> None:
        if name not in self._constant:
            super()._alloca_var(name, kind)

    def storevar(self, value: ir.Value, name: str, argidx: int | None = None) -> None:
        if name in self._constant:
            self._values[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> ir.Value:
        return self._values[name] if name in self._constant else super().loadvar(name)


class LoweringWithoutReferences(typed_passes.NativeLowering):
    _name = "lowering_without_references"
    lowering_class = _Lower


register_pass(mutates_CFG=True, analysis_only=False)(LoweringWithoutReferences)
