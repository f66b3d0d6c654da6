"""Building an ONNX graph, one operator at a time."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import sterling
from sterling.arrays import Array
from sterling.errors import SterlingError, missing_extra

try:
    import onnx
    from onnx import compose, helper, numpy_helper
except ImportError:
    raise missing_extra("Exporting a policy", "the package onnx", "onnx", "onnx") from None

OPSET = 18
_ML_DOMAIN, _ML_OPSET = "ai.onnx.ml", 4
_IR_VERSION = 10
_MOST_BYTES = 2**31 - 2**24
"""Protocol Buffers hold 2 GiB, of which this leaves a little for the operators."""

Tensor: TypeAlias = str
"""The name of a value in the graph. Its first axis is the batch."""
Operand: TypeAlias = Tensor | Array | list[int] | float
"""What is not a tensor becomes a constant. Python's numbers have 64 bits."""


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._last_outputs: list[onnx.ValueInfoProto] = []
        self._functions: list[onnx.FunctionProto] = []
        self._opsets = {"": OPSET}
        self._bytes = 0
        self.input_shapes: dict[str, tuple[int, ...]] = {}

    def input(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> Tensor:
        """`shape` is that of one item of the batch."""
        self.input_shapes[name] = shape
        self._inputs.append(_batch_of(name, dtype, shape))
        return name

    def output(
        self,
        name: str,
        tensor: Tensor,
        dtype: DTypeLike,
        shape: tuple[int, ...],
        *,
        is_last: bool = False,
    ) -> None:
        """With `is_last`, it comes after the outputs that are added later."""
        if not _is_text(dtype):
            tensor = self.cast(tensor, dtype)
        tensor = self.reshape(tensor, shape)
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        outputs = self._last_outputs if is_last else self._outputs
        outputs.append(_batch_of(name, dtype, shape))

    def op(self, operator: str, *operands: Operand, **attributes: object) -> Tensor:
        """The result of an operator. https://onnx.ai/onnx/operators describes them."""
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        result = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, tensor: Tensor, dtype: DTypeLike) -> Tensor:
        return self.op("Cast", tensor, to=_element_type(dtype))

    def reshape(self, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Give each item of the batch this shape."""
        return self.op("Reshape", tensor, [-1, *shape])

    def columns(self, matrix: Tensor, start: int, stop: int) -> Tensor:
        return self.op("Slice", matrix, [start], [stop], [1])

    def one_hot(self, column: Tensor, size: int, dtype: DTypeLike) -> Tensor:
        return self.cast(self.op("Equal", column, np.arange(size, dtype=np.int64)), dtype)

    def index_among(self, tensor: Tensor, distinct: Array) -> Tensor:
        """The position of each element among some values, or -1."""
        self._opsets[_ML_DOMAIN] = _ML_OPSET
        return self.op(
            "LabelEncoder",
            tensor,
            domain=_ML_DOMAIN,
            keys_tensor=self._tensor(distinct, "keys"),
            values_tensor=self._tensor(np.arange(len(distinct), dtype=np.int64), "values"),
            default_tensor=self._tensor(np.array([-1], np.int64), "default"),
        )

    def require(self, conditions: Tensor, complaint: str, matrix: Tensor) -> Tensor:
        """The matrix, unless one of the conditions is false.

        ONNX has no assertion, but an index out of bounds is an error that names its node.
        """
        failures = self.cast(self.op("Not", conditions), np.int64)
        failed = self.op("ReduceMax", failures, [1], keepdims=0)
        choices = self.op("Unsqueeze", matrix, [1])
        name = f"{complaint} ({len(self._nodes)})"
        return self.op("GatherND", choices, self.reshape(failed, (1,)), batch_dims=1, name=name)

    def include(self, model: onnx.ModelProto, tensor: Tensor) -> Tensor:
        """The result of another model, which has one input and one output."""
        graph = compose.add_prefix_graph(model.graph, "module.")
        self._nodes.append(helper.make_node("Identity", [tensor], [graph.input[0].name]))
        self._nodes += graph.node
        self._constants += graph.initializer
        self._count(sum(len(constant.raw_data) for constant in graph.initializer))
        self._functions += model.functions
        self._opsets |= {opset.domain: opset.version for opset in model.opset_import}
        return graph.output[0].name

    def serialized(self) -> bytes:
        graph = helper.make_graph(
            self._nodes, "policy", self._inputs, self._outputs + self._last_outputs, self._constants
        )
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in self._opsets.items()],
            functions=self._functions,
            producer_name="sterling",
            producer_version=sterling.__version__,
        )
        return model.SerializeToString()

    def _constant(self, value: Array | list[int] | float) -> Tensor:
        name = f"constant_{len(self._constants)}"
        self._constants.append(self._tensor(np.asarray(value), name))
        return name

    def _tensor(self, array: Array, name: str) -> onnx.TensorProto:
        self._count(array.nbytes)
        return numpy_helper.from_array(
            array.astype(object) if _is_text(array.dtype) else array, name
        )

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _MOST_BYTES:
            raise SterlingError(
                "This policy needs more than the 2 GiB that an ONNX file holds. Save it as .npz."
            )


def _is_text(dtype: DTypeLike) -> bool:
    return np.dtype(dtype).kind == "U"


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object if _is_text(dtype) else dtype))


def _batch_of(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *map(int, shape)])
