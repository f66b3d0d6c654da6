"""What a policy's files need to know of a PyTorch module."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from io import StringIO
from typing import TYPE_CHECKING

import numpy as np
import torch

from sterling.arrays import Array
from sterling.errors import SterlingError, missing_extra
from sterling.functions.networks.modules import Branches, ChannelsFirst, Module
from sterling.policies.portable.description import FunctionKind

if TYPE_CHECKING:
    import onnx


def design_of(architecture: Module) -> tuple[FunctionKind, dict[str, Array]]:
    """The kind of a module, and for `Convolutional` the arrays that give its design."""
    module = architecture.module
    if isinstance(module, Branches):
        branches = {f"module.images.{i}": branch for i, branch in enumerate(module.images)}
        arrays = {
            "image_starts": np.array([image.span.start for image in module.places]),
            "image_shapes": np.array([image.shape for image in module.places]),
            "others": np.array(module.others, np.int64),
        }
    elif architecture.reinitialize:
        branches = {"module": module}
        arrays = {"image_starts": np.array([0]), "image_shapes": np.array([architecture.shape])}
    else:
        return "module", {}
    are_last = [isinstance(branch[0], ChannelsFirst) for branch in branches.values()]
    arrays["channels_last"] = np.array(are_last)
    for i, (prefix, branch) in enumerate(branches.items()):
        weighted = [place for place, layer in enumerate(branch) if list(layer.parameters())]
        arrays[f"layers_{i}"] = np.array([f"{prefix}.{place}" for place in weighted])
        arrays[f"strides_{i}"] = np.array([branch[place].stride[0] for place in weighted[:-1]])
    return "convolutional", arrays


class _OnFlatRows(torch.nn.Module):
    def __init__(self, architecture: Module) -> None:
        super().__init__()
        self.module = copy.deepcopy(architecture.module).cpu()
        self.shape = architecture.shape
        self.features = architecture.features

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.module(rows.view(-1, *self.shape)).reshape(-1, self.features)


def translate(architecture: Module, weights: dict[str, Array]) -> "onnx.ModelProto":
    """The module as ONNX, by PyTorch's exporter. `weights` are named as a policy's are."""
    from sterling.policies.portable.graph import OPSET

    if find_spec("onnxscript") is None:
        raise missing_extra("Exporting a PyTorch module", "onnxscript", "onnx", "onnxscript")
    flat = _OnFlatRows(architecture).eval()
    for name, tensor in [*flat.named_parameters(), *flat.named_buffers()]:
        if name in weights:
            tensor.data = torch.from_numpy(weights[name].copy())
    example = torch.zeros(2, architecture.inputs.size())
    any_batch = ({0: torch.export.Dim("batch")},)
    try:
        with _silence():
            program = torch.export.export(flat, (example,), dynamic_shapes=any_batch, strict=False)
            return torch.onnx.export(
                program, dynamo=True, opset_version=OPSET, verbose=False
            ).model_proto
    except Exception as error:  # The exporter has many, and the module may raise its own.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SterlingError(
            f"PyTorch cannot export this policy's module to ONNX: {cause:.200}\nA module must not "
            "branch on the values or the number of its inputs, and must use x.shape[0] in place of "
            "len(x). policy.save('policy.npz') writes its weights."
        ) from error


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter reports on PyTorch's own insides, about which a user can do nothing."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)
