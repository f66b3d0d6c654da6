"""Finding the header among the first rows of a file, under any title."""

import re
from collections import Counter
from typing import NamedTuple

from sterling.errors import SterlingError
from sterling.files import PathLike
from sterling.formats.table import Renames, by_position, known_headings, looks_numeric, simplified
from sterling.text import plural

HEADER_WITHIN = 100
"""The header is looked for in so many rows."""

_CHANCE_SCORE = 2
"""What a title or a row of data often scores: one known word, or two known letters."""

_SURE_SCORE = 5
"""Over this, a row is the header even if some of its cells are numbers."""

_VALUE = re.compile(r"(?i)[.,]\d|^#|^(n/?a|nan|null|none|-)$")
"""What a faulty number has, and a heading has not."""


class Header(NamedTuple):
    row: int
    is_data: bool
    """Whether the table has no header, so that this is its first row."""
    score: int
    """How sure it is, by the known headings."""

    def notes(self, rows: list[list[str]]) -> dict[str, str]:
        """What lies above the table, for summaries."""
        skipped = sum(bool(_filled(row)) for row in rows[: self.row])
        return {"skipped": f"{plural(skipped, 'row')} above the table"} if skipped else {}

    def title(self, rows: list[list[str]]) -> list[str]:
        """The cells of the row right above the table, if there is one."""
        return rows[self.row - 1] if self.row else []


def check_not_empty(path: PathLike, rows: list[list[str]]) -> None:
    if not any(map(_filled, rows)):
        raise SterlingError(f"{path} is empty.")


def find_header(rows: list[list[str]], renames: Renames) -> Header:
    """The first row with the most known headings, or else the first that is full."""
    if by_position(renames):
        return _first_by_position(rows, renames)
    known = known_headings(renames)
    scores = [_score(row, known) for row in rows]
    if max(scores) > 0:
        return Header(scores.index(max(scores)), False, max(scores))
    return Header(_first_full_row(rows), False, 0)


def positional_headings(width: int) -> list[str]:
    """What the columns of a table with no header are called in messages."""
    return [f"column {position}" for position in range(width)]


def _score(row: list[str], known: set[str]) -> int:
    """Counts known headings. Single letters count half, because they are common labels too."""
    score = sum(min(len(name), 2) for name in known & set(map(simplified, row)))
    least = _SURE_SCORE if any(map(looks_numeric, row)) else _CHANCE_SCORE
    return score if score > least else 0


def _filled(row: list[str]) -> list[int]:
    """The positions of the cells that are not blank."""
    return [position for position, cell in enumerate(row) if cell.strip()]


def _first_full_row(rows: list[list[str]]) -> int:
    """The header of a matrix counts as full, although the cell in its corner is empty."""
    for number, row in enumerate(rows):
        if _heads_a_matrix(row, rows[number + 1 :]):
            return number
    # A note beside the table fills a column in which few other rows have anything.
    filled = list(map(_filled, rows))
    uses = Counter(position for positions in filled for position in positions)
    usual = {position for position, count in uses.items() if 2 * count >= max(uses.values())}
    filled = [[position for position in positions if position in usual] for positions in filled]
    counts = list(map(len, filled))
    fullest = counts.index(max(counts))
    # The labels of the rows stand first or last, and R leaves their heading out altogether.
    for without_corner in (filled[fullest][1:], filled[fullest][:-1]):
        for number in range(fullest):
            if filled[number] == without_corner and len(_filled(rows[number])) > 1:
                return number
    # A first row of data that lacks a cell is no title.
    for number in range(fullest):
        if _is_like_data(rows[number], rows[number + 1 :]):
            return number
    return fullest


def _heads_a_matrix(row: list[str], below: list[list[str]]) -> bool:
    """Whether most of a row's cells are words that also begin the rows below it."""
    words = [cell for cell in row if cell]
    if len(words) < 2 or len(set(words)) < len(words) or any(map(looks_numeric, words)):
        return False
    side = {other[filled[0]] for other in below if (filled := _filled(other))}
    return 2 * len(side.intersection(words)) > min(len(words), len(side)) > 1


def _is_like_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has about as many cells as those below, and one comes again in its column."""
    filled = _filled(row)
    widths = [len(_filled(other)) for other in below]
    if len(filled) < 2 or 2 * len(filled) <= max(widths, default=0):
        return False
    return any(other[at : at + 1] == [row[at]] for other in below for at in filled)


def _first_by_position(rows: list[list[str]], renames: Renames) -> Header:
    """The first row that is not a title, which is the header unless it looks like data."""
    width = max(len(_filled(row)) for row in rows)
    for number, row in enumerate(rows):
        cells = [row[at] for at in _filled(row)]
        if len(row) > 3 and row == list(map(str, range(len(row)))):  # pandas writes this header.
            return Header(number, False, 0)
        is_full = len(cells) >= min(len(renames), width)
        is_nearly_full = len(cells) >= max(min(len(renames), width) - 1, 3)
        has_values = any(looks_numeric(cell) or _VALUE.search(cell) for cell in cells)
        if _is_like_data(row, rows[number + 1 :]) or ((is_full or is_nearly_full) and has_values):
            return Header(number, True, 0)
        if is_full or is_nearly_full:
            return Header(number, not is_full, 0)
    return Header(_first_full_row(rows), False, 0)
