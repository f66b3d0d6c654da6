"""Boards as text."""

from collections.abc import Collection, Sequence

import numpy as np

from sterling.spaces import Labels


def grid(rows: Sequence[Sequence[object]]) -> str:
    """Rows of cells, which are all as wide as the widest."""
    width = max(len(str(cell)) for row in rows for cell in row)
    return "\n".join(" ".join(str(cell).rjust(width) for cell in row).rstrip() for row in rows)


def default_board(observation: object, actions: Labels, legal: Collection[object]) -> str:
    """A 2-D observation as a grid in which zeros are dots, and any other as it is.

    With a move for each cell, a second grid shows the legal ones. With a move for each column,
    they are under their columns.
    """
    if not (isinstance(observation, np.ndarray) and observation.ndim == 2):
        return str(observation)
    height, width = observation.shape
    rows = [[f"{cell:g}" if cell else "." for cell in row] for row in observation.tolist()]
    if legal and len(actions) == height * width:
        labels = [str(action) if action in legal else "." for action in actions]
        for index, row in enumerate(rows):
            row.extend(["|", *labels[index * width : (index + 1) * width]])
    elif legal and len(actions) == width:
        rows.append(["-"] * width)
        rows.append([str(action) if action in legal else "" for action in actions])
    return grid(rows)
