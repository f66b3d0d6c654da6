"""Excel and OpenDocument workbooks."""

import io
import json
import math
import subprocess
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from sterling import checks
from sterling.arrays import Array
from sterling.errors import SterlingError, unknown
from sterling.files import PathLike, opened
from sterling.formats.cells import as_heading, as_text
from sterling.formats.header import HEADER_WITHIN, Header, find_header, positional_headings
from sterling.formats.table import Columns, DataTable, Described, Renames
from sterling.text import listing

if TYPE_CHECKING:
    from xlsxwriter import Workbook

_MOST_ROWS = 2**20 - 1
_ABOUT = "About"
"""The sheet on which a result's facts are written."""

_WIDEST = 100
"""The most characters that a column is made wide enough for."""


class _Sheet(NamedTuple):
    name: str
    visible: bool
    rows: list[list[int | float | str]] | None
    """None if the sheet was not read."""

    def top(self) -> list[list[str]]:
        """The rows in which the header may stand, as text."""
        return [
            [as_heading(str(cell)) for cell in row] for row in (self.rows or [])[:HEADER_WITHIN]
        ]

    def has_grid(self) -> bool:
        """Whether it has rows of several cells with numbers, which a sheet of notes has not."""
        rows = (self.rows or [])[:HEADER_WITHIN]
        wide = [row for row in rows if sum(cell != "" for cell in row) > 1]
        return sum(not all(isinstance(cell, str) for cell in row) for row in wide) > 1


def read_workbook(
    path: PathLike, renames: Renames, encoding: str | None, sheet: str | int | None = None
) -> DataTable:
    """The named sheet, or else the visible one whose header has the most known headings."""
    checks.no_effect("is for a file of text, not a workbook", encoding=encoding)
    wanted = None if sheet is None else str(sheet)
    sheets = _sheets(path, wanted)
    read = [one for one in sheets if one.rows is not None]
    if wanted is not None and not read:
        raise unknown(f"sheet of {path},", wanted, [one.name for one in sheets])
    filled = [one for one in read if any(any(row) for row in one.top())]
    if not filled:
        hidden = [one.name for one in sheets if one.rows is None and wanted is None]
        message = f"{path} is empty."
        if hidden:
            message += f" To read a hidden sheet, name it with sheet=: {listing(hidden)}."
        raise SterlingError(message)
    chosen, header = _likeliest(path, filled, renames)
    others = [one.name for one in sheets if one is not chosen]
    notes = {"sheet": repr(chosen.name)}
    if others:
        notes["sheet"] += f", not {listing(others)}"
    notes |= header.notes(chosen.top())
    table = _table(path, chosen, header.row, renames, notes, header.is_data)
    return replace(table, title=header.title(chosen.top()))


def _likeliest(path: PathLike, sheets: list[_Sheet], renames: Renames) -> tuple[_Sheet, Header]:
    headers = [find_header(sheet.top(), renames) for sheet in sheets]
    ranks = [
        (sheet.name != _ABOUT, header.score, header.score > 0 or sheet.has_grid())
        for sheet, header in zip(sheets, headers, strict=True)
    ]
    best = [index for index, rank in enumerate(ranks) if rank == max(ranks)]
    if len(best) > 1:
        raise SterlingError(
            f"{path}: the sheets {listing([sheets[index].name for index in best])} could each be "
            "the table. Choose with sheet= (--sheet). If each holds the matrix of one action, "
            "list them all there."
        )
    return sheets[best[0]], headers[best[0]]


def _table(
    path: PathLike,
    sheet: _Sheet,
    header: int,
    renames: Renames,
    notes: dict[str, str],
    headerless: bool,
) -> DataTable:
    """Text cells are read as a CSV's are."""
    assert sheet.rows is not None
    first = header if headerless else header + 1
    numbered = [
        (number, row)
        for number, row in enumerate(sheet.rows[first:], first + 1)
        if any(cell.strip() if isinstance(cell, str) else True for cell in row)
    ]
    headings = sheet.top()[header]
    by_column = [[row[column] for _, row in numbered] for column in range(len(headings))]
    return DataTable(
        str(path),
        positional_headings(len(headings)) if headerless else headings,
        [pa.chunked_array([list(map(str, cells))], pa.string()) for cells in by_column],
        lambda row: f"sheet {sheet.name!r}, row {numbered[row][0]}",
        renames,
        notes=notes,
        may_group_digits=True,
        stored_numbers=[np.array([type(c) is not str for c in cells], bool) for cells in by_column],
        reread=partial(_table, path, sheet, header, renames, notes, True),
    )


def _sheets(path: PathLike, wanted: str | None) -> list[_Sheet]:
    from sterling.formats import sheets as script

    with opened(path) as file:
        command = [sys.executable, "-P", script.__file__, json.dumps(wanted)]
        reading = subprocess.run(command, stdin=file, capture_output=True)
    if reading.returncode == 1:
        cause = "".join(reading.stderr.decode(errors="replace").splitlines()[-1:])
        raise SterlingError(f"{path} is not a whole workbook: {cause}")
    if reading.returncode:
        raise SterlingError(
            f"{path} is too large: its sheets may span {script.MOST_CELLS:,} cells, and hold "
            f"{script.MOST_CHARACTERS:,} characters. Remove any stray cell that lies far from the "
            "table, name one sheet with sheet=, or save it as CSV."
        )
    return list(map(_Sheet._make, json.loads(reading.stdout)))


def write_workbook(file: BinaryIO, columns: Columns) -> None:
    """The table on the first sheet, and a result's facts on a second."""
    import xlsxwriter

    if len(next(iter(columns.values()))) > _MOST_ROWS:
        raise SterlingError(f"A sheet holds at most {_MOST_ROWS:,} rows. Save as .csv or .parquet.")
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, options) as book:
        _write_sheet(book, None, columns)
        if isinstance(columns, Described):
            facts = columns.facts()
            names = np.fromiter(facts, object)
            values = np.fromiter(facts.values(), object)
            _write_sheet(book, _ABOUT, {"fact": names, "value": values})
    file.write(buffer.getvalue())


def _write_sheet(book: "Workbook", name: str | None, columns: Columns) -> None:
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 0)
    for index, (heading, cells) in enumerate(columns.items()):
        style = _style(cells)
        sheet.set_column(index, index, _width(heading, cells), book.add_format(style))
        bold = book.add_format({"align": style["align"], "indent": 1, "bold": True, "bottom": 1})
        sheet.write_string(0, index, _cell_text(heading), bold)
        for row, cell in enumerate(cells.tolist(), 1):
            if isinstance(cell, int | float) and math.isfinite(cell) and _is_exact(cell):
                sheet.write(row, index, cell)
            elif cell is not None and cell == cell:  # None and NaN stay blank.
                was_cut_short = sheet.write_string(row, index, _cell_text(cell))
                if was_cut_short:
                    raise SterlingError(f"{cell!r:.40}... is too long for a cell. Save as .csv.")


def _style(cells: Array) -> dict[str, object]:
    """Numbers line up on the right, with four decimals where that shows them all well."""
    if cells.dtype.kind not in "iuf":
        return {"align": "left", "indent": 1}
    sizes = np.abs(cells[np.isfinite(cells) & (cells != 0)])
    is_plain = bool((sizes % 1).any() and sizes.min() >= 0.01 and sizes.max() < 1e7)
    return {"align": "right", "indent": 1, "num_format": "0.0000" if is_plain else "General"}


def _width(heading: str, cells: Array) -> int:
    """Enough for the heading and the cells. A spreadsheet shows a fraction to about ten digits."""
    texts = (f"{cell:.10g}" if isinstance(cell, float) else str(cell) for cell in cells.tolist())
    return min(max(len(heading), max(map(len, texts), default=0)), _WIDEST) + 5


def _is_exact(number: float) -> bool:
    """A spreadsheet keeps 15 digits of an integer."""
    return isinstance(number, float) or abs(number) < 10**15


def _cell_text(cell: object) -> str | None:
    """A text cell is never a formula, so it gets an apostrophe only to read back whole."""
    return as_text(cell) if str(cell).startswith(("'", "\t", "\r")) else str(cell)
