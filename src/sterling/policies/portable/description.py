"""All that a policy's actions depend on, as named arrays. docs/exporting.md lists them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from sterling.arrays import Array
from sterling.policies.provenance import Provenance
from sterling.spaces import Labels, Space
from sterling.spaces.tuples import IntegerTuples

if TYPE_CHECKING:
    import onnx

InputsKind: TypeAlias = Literal[
    "position",
    "one-hot",
    "scaled",
    "listed",
    "affine",
    "tiles",
    "grid",
    "cosines",
    "monomials",
    "gaussians",
    "python",
]
FunctionKind: TypeAlias = Literal["table", "linear", "perceptron", "convolutional", "module"]
DistributionKind: TypeAlias = Literal[
    "table",
    "greedy",
    "softmax",
    "greedy-by-part",
    "softmax-by-part",
    "gaussian",
    "squashed-gaussian",
]


@dataclass(frozen=True, eq=False)
class Description:
    """An observation becomes inputs, a function makes outputs of those, and they give an action."""

    states: Space
    actions: Space
    inputs: InputsKind
    function: FunctionKind
    distribution: DistributionKind
    arrays: dict[str, Array]
    """The numbers of those three stages."""
    provenance: Provenance | None = None
    translate_module: "Callable[[], onnx.ModelProto] | None" = None
    """A user's PyTorch module as ONNX, from a batch of flat inputs. No array can say as much."""

    @property
    def memory_size(self) -> int:
        """The number of gated recurrent units between the function and the last layer."""
        return int(self.arrays.get("memory_size", 0))

    def encoder(self) -> "Description":
        """The network below the memory. Its last layer gives the inputs of the three gates."""
        arrays = {name: array for name, array in self.arrays.items() if name != "memory_size"}
        last = len(arrays["hidden"]) if self.function == "perceptron" else "head"
        arrays[f"{last}.weight"] = arrays["memory.input_weight"]
        arrays[f"{last}.bias"] = arrays["memory.input_bias"]
        arrays["outputs"] = np.array(3 * self.memory_size)
        return replace(self, arrays=arrays)


def label_array(labels: Labels) -> Array:
    """The labels as numbers or text, with a row for each if they are tuples of one length."""
    if isinstance(labels, IntegerTuples):
        return np.ascontiguousarray(labels.integers(np.arange(len(labels))), np.int64)
    try:
        array = np.array(labels.items)
    except ValueError:  # They are tuples of several lengths.
        array = np.zeros(0, object)
    if array.dtype.kind in "bifU" and array.ndim <= 2:
        return array
    return np.array(list(map(str, labels)))
