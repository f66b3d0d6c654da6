"""Linear features and networks in an ONNX graph.

Observations are scaled in float64, as Sterling scales them, because float32 cannot tell 1e9 from
1e9 + 1. Linear features stay in float64, and a network goes on in float32.
"""

import math

import numpy as np

from sterling.arrays import Array
from sterling.errors import SterlingError
from sterling.policies.portable.description import Description
from sterling.policies.portable.graph import Graph, Operand, Tensor

_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh"}
_BELOW_ONE = 1 - 1e-12
"""As in the tile coder, a point on the upper bound belongs to the last tile."""


def outputs_of(graph: Graph, policy: Description, states: Tensor) -> Tensor:
    """The function's outputs, in float64. `states` is what `observations` gave."""
    if policy.function == "linear":
        return _linear(graph, policy, states)
    if policy.memory_size:
        memory = _gru(graph, policy, _network(graph, policy.encoder(), states))
        return graph.cast(_layer(graph, policy.arrays, "head", memory), np.float64)
    return graph.cast(_network(graph, policy, states), np.float64)


def rows_at(graph: Graph, table: Array, positions: Tensor) -> Tensor:
    return graph.op("Gather", table, graph.reshape(positions, ()))


def _network_inputs(graph: Graph, policy: Description, states: Tensor) -> Tensor:
    arrays = policy.arrays
    if policy.inputs == "scaled":
        scaled = graph.op("Mul", graph.op("Sub", states, arrays["center"]), arrays["factor"])
        return graph.cast(scaled, np.float32)
    sizes = arrays["sizes"].tolist()
    groups = []
    for i, size in enumerate(sizes):
        digit = graph.op("Mod", graph.op("Div", states, math.prod(sizes[i + 1 :])), size)
        groups.append(graph.one_hot(digit, size, np.float32))
    return graph.op("Concat", *groups, axis=1)


def _network(graph: Graph, policy: Description, states: Tensor) -> Tensor:
    units = _network_inputs(graph, policy, states)
    if policy.function == "perceptron":
        return _perceptron(graph, policy.arrays, units)
    if policy.function == "convolutional":
        units = _convolutional(graph, policy.arrays, units)
    else:
        assert policy.translate_module is not None
        units = graph.include(policy.translate_module(), units)
    return _layer(graph, policy.arrays, "head", units)


def _layer(graph: Graph, arrays: dict[str, Array], name: object, units: Tensor) -> Tensor:
    return graph.op("Gemm", units, arrays[f"{name}.weight"], arrays[f"{name}.bias"])


def _perceptron(graph: Graph, arrays: dict[str, Array], inputs: Tensor) -> Tensor:
    first = arrays["first_layer"]
    units = graph.op("Gemm", inputs, first[:-1], first[-1])
    for layer in range(1, len(arrays["hidden"]) + 1):
        units = graph.op(_ACTIVATIONS[str(arrays["activation"])], units)
        units = _layer(graph, arrays, layer, units)
    return units


def _convolutional(graph: Graph, arrays: dict[str, Array], inputs: Tensor) -> Tensor:
    def relu_layer(operator: str, name: str, units: Tensor, **attributes: object) -> Tensor:
        weight, bias = arrays[f"{name}.weight"], arrays[f"{name}.bias"]
        return graph.op("Relu", graph.op(operator, units, weight, bias, **attributes))

    branches = []
    for i, start in enumerate(arrays["image_starts"].tolist()):
        shape = tuple(arrays["image_shapes"][i].tolist())
        units = graph.reshape(graph.columns(inputs, start, start + math.prod(shape)), shape)
        if arrays["channels_last"][i]:
            units = graph.op("Transpose", units, perm=[0, 3, 1, 2])
        *filters, dense = arrays[f"layers_{i}"]
        for name, stride in zip(filters, arrays[f"strides_{i}"].tolist(), strict=True):
            units = relu_layer("Conv", name, units, strides=[stride, stride])
        branches.append(relu_layer("Gemm", dense, graph.op("Flatten", units), transB=1))
    if "others" not in arrays:
        return branches[0]
    if len(arrays["others"]):
        others = graph.op("Gather", inputs, arrays["others"], axis=1)
        branches.append(relu_layer("Gemm", "module.dense", others, transB=1))
    return relu_layer("Gemm", "module.joint", graph.op("Concat", *branches, axis=1), transB=1)


def _gru(graph: Graph, policy: Description, from_below: Tensor) -> Tensor:
    """Add the input `memory` and the output `next_memory`, which is also the result."""
    size = policy.memory_size
    memory = graph.input("memory", np.float32, (size,))
    from_memory = _layer(graph, policy.arrays, "memory", memory)
    x_r, x_z, x_n = (graph.columns(from_below, i * size, (i + 1) * size) for i in range(3))
    h_r, h_z, h_n = (graph.columns(from_memory, i * size, (i + 1) * size) for i in range(3))
    reset = graph.op("Sigmoid", graph.op("Add", x_r, h_r))
    update = graph.op("Sigmoid", graph.op("Add", x_z, h_z))
    candidate = graph.op("Tanh", graph.op("Add", x_n, graph.op("Mul", reset, h_n)))
    kept = graph.op("Mul", update, graph.op("Sub", memory, candidate))
    after = graph.op("Add", candidate, kept)
    graph.output("next_memory", after, np.float32, (size,), is_last=True)
    return after


def _linear(graph: Graph, policy: Description, states: Tensor) -> Tensor:
    arrays = policy.arrays
    weights = arrays["weights"]
    match policy.inputs:
        case "position":
            return rows_at(graph, weights, states)
        case "listed":
            from scipy.sparse import csr_array

            listed = arrays["values"], arrays["indices"], arrays["offsets"]
            features = csr_array(listed, (len(arrays["offsets"]) - 1, len(weights)))
            return rows_at(graph, features @ weights, states)
        case "affine":
            return graph.op("Add", graph.op("MatMul", states, weights[:-1]), weights[-1])
        case "python":
            raise SterlingError(
                "This policy's features are a Python function, which ONNX cannot hold. Train with "
                "a kind of feature such as Tiles(), or compute the features in a wrapper of the "
                "env. policy.save('policy.npz') writes all but that function."
            )
    unit = graph.op("Mul", graph.op("Sub", states, arrays["low"]), arrays["factor"])
    unit = graph.op("Min", graph.op("Max", unit, 0.0), 1.0)
    if policy.inputs == "tiles":
        return _tiles(graph, arrays, unit)
    if policy.inputs == "grid":
        return _grid(graph, arrays, unit)
    return graph.op("MatMul", _dense_features(graph, policy, unit), weights)


def _tiles(graph: Graph, arrays: dict[str, Array], unit: Tensor) -> Tensor:
    tilings = len(arrays["shifts"])
    per_tiling = len(arrays["weights"]) // tilings
    position = graph.op("Mul", graph.op("Min", unit, _BELOW_ONE), arrays["tiles"])
    shifted = graph.op("Add", graph.op("Unsqueeze", position, [1]), arrays["shifts"])
    steps = graph.op("Mul", graph.cast(shifted, np.int64), arrays["strides"])
    tile = graph.op("Mod", graph.op("ReduceSum", steps, [2], keepdims=0), per_tiling)
    active = graph.op("Add", tile, np.arange(tilings) * per_tiling)
    return graph.op("ReduceSum", graph.op("Gather", arrays["weights"], active), [1], keepdims=0)


def _grid(graph: Graph, arrays: dict[str, Array], unit: Tensor) -> Tensor:
    """Each corner so far splits into a lower and an upper one along the next axis."""
    corners: Operand = 0
    shares: Operand = 1.0
    for axis, count in enumerate(arrays["counts"].tolist()):
        position = graph.op("Mul", graph.columns(unit, axis, axis + 1), count - 1.0)
        cell = graph.op("Min", graph.cast(position, np.int64), count - 2)
        fraction = graph.op("Sub", position, graph.cast(cell, np.float64))
        lower = graph.op("Add", graph.op("Mul", corners, count), cell)
        corners = graph.op("Concat", lower, graph.op("Add", lower, 1), axis=1)
        upper_shares = graph.op("Mul", shares, fraction)
        shares = graph.op("Concat", graph.op("Sub", shares, upper_shares), upper_shares, axis=1)
    rows = graph.op("Gather", arrays["weights"], corners)
    weighted = graph.op("Mul", rows, graph.op("Unsqueeze", shares, [2]))
    return graph.op("ReduceSum", weighted, [1], keepdims=0)


def _dense_features(graph: Graph, policy: Description, unit: Tensor) -> Tensor:
    terms = policy.arrays["terms"]
    if policy.inputs == "cosines":
        phase = graph.op("MatMul", unit, math.pi * terms.T)
        # More runtimes have Sin for float64 than have Cos.
        return graph.op("Sin", graph.op("Add", phase, math.pi / 2))
    if policy.inputs == "gaussians":
        distances = graph.op("Sub", graph.op("Unsqueeze", unit, [1]), terms)
        squares = graph.op("Mul", distances, distances)
        return graph.op("Exp", graph.op("MatMul", squares, -policy.arrays["sharpness"]))
    centered = graph.op("Sub", graph.op("Mul", unit, 2.0), 1.0)
    product = graph.op("Pow", graph.columns(centered, 0, 1), terms[:, 0])
    for axis in range(1, terms.shape[1]):
        power = graph.op("Pow", graph.columns(centered, axis, axis + 1), terms[:, axis])
        product = graph.op("Mul", product, power)
    return product
