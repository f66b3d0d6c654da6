"""Writing Cassandra's format, in no more than the grammar of pomdp-solve."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from sterling.arrays import Array, Floats, Integers
from sterling.errors import SterlingError

START_COMMENT = "# Start distribution, for Sterling:"
"""The grammar starts an MDP in one state or anywhere, so any other start stands in a comment."""

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_\-]*")
_RESERVED = {"discount", "values", "states", "actions", "observations", "start", "T", "O", "R"}
_RESERVED |= {"include", "exclude", "uniform", "identity", "reset", "reward", "cost"}


def header_lines(
    discount: float | None, minimize: bool, names: dict[str, Sequence[object]], start: Floats
) -> list[str]:
    """`names` has the states, the actions and, for a POMDP, the observations."""
    if discount is None:
        raise SterlingError(
            "Cassandra's format needs a discount. Give the model one, with replace(discount=...)."
        )
    lines = [f"discount: {discount!r}", f"values: {'cost' if minimize else 'reward'}"]
    lines += [_names_line(kind, labels) for kind, labels in names.items()]
    probabilities = " ".join(map(repr, start.tolist()))
    if "observations" in names:
        lines.append(f"start: {probabilities}")
    elif np.count_nonzero(start) == 1:
        lines.append(f"start: {names['states'][int(start.argmax())]}")
    elif np.ptp(start) > 0:
        lines.append(f"{START_COMMENT} {probabilities}")
    return lines


def entry_lines(
    keyword: str, width: int, rows: Integers, columns: Integers, values: Array, ending: str = ""
) -> Iterator[str]:
    """A statement for each value but 0. Row state · `width` + action, and `ending` after it."""
    for row, column, value in zip(rows.tolist(), columns.tolist(), values.tolist(), strict=True):
        if value:
            yield f"{keyword}: {row % width} : {row // width} : {column}{ending} {value!r}"


def _names_line(kind: str, labels: Sequence[object]) -> str:
    if all(type(label) is int and label == position for position, label in enumerate(labels)):
        return f"{kind}: {len(labels)}"
    for label in labels:
        if not (isinstance(label, str) and _NAME.fullmatch(label)) or label in _RESERVED:
            raise SterlingError(
                f"Cassandra's format cannot hold {label!r} among the {kind}. They must count from "
                "0, or be words of ASCII letters, digits, - and _ that begin with a letter and "
                "are not its keywords."
            )
    return f"{kind}: {' '.join(map(str, labels))}"
