"""Frames of an agent on a grid. The sizes and colors are ours."""

import numpy as np
from matplotlib.colors import to_rgb

from sterling.arrays import Array, Flags, Integers
from sterling.plots.canvas import BLUE, ORANGE

_LONGEST_SIDE = 640
_LARGEST_CELL = 48
_SMALLEST_CELL_WITH_LINES = 6
"""These three are in pixels."""

_WALL, _FREE, _END, _LINE, _AGENT = (
    np.round(255 * np.array(to_rgb(color))).astype(np.uint8)
    for color in ("0.25", "white", BLUE, "0.8", ORANGE)
)


class Board:
    """State s is in `row[s]` and `column[s]`. A cell with no state is a wall."""

    def __init__(self, row: Integers, column: Integers, terminal: Flags) -> None:
        self._row = row
        self._column = column
        cells = np.full((row.max() + 1, column.max() + 1, 3), _WALL)
        cells[row[terminal], column[terminal]] = _END
        cells[row[~terminal], column[~terminal]] = _FREE
        size = int(np.clip(_LONGEST_SIDE // max(cells.shape[:2]), 1, _LARGEST_CELL))
        self._empty = cells.repeat(size, axis=0).repeat(size, axis=1)
        if size >= _SMALLEST_CELL_WITH_LINES:
            self._empty[::size] = self._empty[:, ::size] = _LINE
        down, across = np.indices((size, size)) - (size - 1) / 2
        self._disc = np.hypot(down, across) <= 0.38 * size

    def frame(self, state: int) -> Array:
        """The board with the agent in a state."""
        size = len(self._disc)
        top, left = size * int(self._row[state]), size * int(self._column[state])
        frame = self._empty.copy()
        frame[top : top + size, left : left + size][self._disc] = _AGENT
        return frame
