"""Finding the header among the first rows of a file, under any title."""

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
    return [position for position, cell in enumerate(row) if cell.strip()]


def _first_full_row(rows: list[list[str]]) -> int:
    """The header of a matrix counts as full, although the cell in its corner is empty."""
    filled = list(map(_filled, rows))
    counts = list(map(len, filled))
    fullest = counts.index(max(counts))
    # The labels of the rows stand first or last, and R leaves their heading out altogether.
    for without_corner in (filled[fullest][1:], filled[fullest][:-1]):
        if len(without_corner) > 1 and without_corner in filled[:fullest]:
            return filled.index(without_corner)
    return fullest


def _first_by_position(rows: list[list[str]], renames: Renames) -> Header:
    """The first row with a number where `columns=` expects one, or the header just above it."""
    numeric = [renames[role] for role in ("probability", "reward", "cost") if role in renames]
    positions = [one[0] if isinstance(one, list | tuple) else one for one in numeric]
    widest = max(len(_filled(row)) for row in rows)
    above = None
    for number, row in enumerate(rows):
        if len(_filled(row)) < min(len(renames), widest):
            continue
        is_counting = len(row) > 3 and row == list(map(str, range(len(row))))  # pandas writes it.
        cells = [row[at] for at in positions if 0 <= at < len(row)] if positions else row
        if any(map(looks_numeric, cells)) and not is_counting:
            return Header(number, True, 0) if above is None else Header(above, False, 0)
        above = number
    return Header(_first_full_row(rows), False, 0)
