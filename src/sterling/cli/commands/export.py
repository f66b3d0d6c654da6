"""`sterling export`, and the policy that `sterling train --out` writes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sterling as sl
from sterling.cli.output import check_outputs
from sterling.errors import SterlingError
from sterling.files import suffix


def export(
    policy: Annotated[Path, Argument(help="A saved learner, or a policy's .npz file.")],
    out: Annotated[Path, Argument(help="The file to write: .onnx, .npz or a table.")],
    masks: Annotated[
        bool, Option("--masks", help="Give the ONNX model an input for action masks.")
    ] = False,
) -> None:
    """Write a trained policy to a file that other programs can use."""
    from sterling.api.policy_files import saved_policy

    check_outputs(None, None, out)
    if masks and suffix(out) != ".onnx":
        raise SterlingError("--masks is for an .onnx file. Leave it out.")
    write_policy(saved_policy(policy), out, masks)


def check_policy_file(policy: "sl.BasePolicy", out: Path) -> None:
    """Refuse a file that cannot hold a policy of this kind, before the policy is trained."""
    from sterling.formats.tables import WRITERS, format_of
    from sterling.policies.base import onnx_model
    from sterling.spaces import Covariates

    if suffix(out) == ".onnx":
        onnx_model(policy, out, masks=False)
    elif suffix(out) == ".npz":
        policy.description()
    elif isinstance(policy, sl.Searcher):
        raise SterlingError(f"{out}: this policy searches, so it is no table. Use --save.")
    elif isinstance(policy, sl.LearnedPolicy):
        advice = "Write it to an .npz or an .onnx file."
        if isinstance(policy.states, Covariates) and not policy.states.has_fractions:
            advice += " For a table, read the states as labels, with --no-continuous."
        raise SterlingError(f"{out}: this policy is no table. {advice}")
    else:
        format_of(out, WRITERS)


def write_policy(policy: "sl.BasePolicy", out: Path, masks: bool = False) -> None:
    """Write the format that the file's ending names."""
    from sterling.formats.results import Tabular

    if suffix(out) == ".onnx":
        policy.export(out, masks=masks)
    elif isinstance(policy, Tabular | sl.LearnedPolicy):
        policy.save(out)
    else:
        raise SterlingError(f"{out}: this learner follows a policy that no file can hold.")
