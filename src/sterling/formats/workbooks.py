"""Excel and OpenDocument workbooks."""

import io
import json
import math
import subprocess
import sys
from typing import Any, BinaryIO

import pyarrow as pa

from sterling.errors import SterlingError
from sterling.files import PathLike, opened
from sterling.formats import sheets as script
from sterling.formats.cells import as_heading, as_text, without_empty_rows
from sterling.formats.delimited import HEADER_WITHIN, header_among, header_score
from sterling.formats.table import Columns, Renames, Table
from sterling.text import listing

_MOST_ROWS = 2**20 - 1


def read_workbook(path: PathLike, renames: Renames, encoding: str | None) -> Table:
    """The sheet whose header has the most known headings. Its cells are read as a CSV's are."""
    sheets = _sheets(path)
    scores = {
        name: max((header_score(row, renames) for row in rows[:HEADER_WITHIN]), default=0)
        for name, rows in sheets.items()
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1 and any(scores.values()):
        raise SterlingError(
            f"{path}: the sheets {listing(best)} could each be the table. Save the one that you "
            "mean as a file of its own."
        )
    rows = sheets[best[0]] if best else []
    header = header_among(path, rows[:HEADER_WITHIN], renames)
    body = rows[header + 1 :]
    columns = [
        pa.chunked_array([[row[i] for row in body]], pa.string()) for i in range(len(rows[0]))
    ]

    def locate(index: int) -> str:
        filled = [number for number, row in enumerate(body, header + 2) if "".join(row).strip()]
        return f"sheet {best[0]!r}, row {filled[index]}"

    headings = list(map(as_heading, rows[header]))
    return Table(str(path), headings, without_empty_rows(columns), locate, renames)


def _sheets(path: PathLike) -> dict[str, list[list[str]]]:
    with opened(path) as file:
        command = [sys.executable, "-P", script.__file__]
        reading = subprocess.run(command, stdin=file, capture_output=True)
    if reading.returncode == 1:
        cause = "".join(reading.stderr.decode(errors="replace").splitlines()[-1:])
        raise SterlingError(f"{path} is not a whole workbook: {cause}")
    if reading.returncode:
        raise SterlingError(
            f"{path} is too large: its sheets may span {script.MOST_CELLS:,} cells, and hold "
            f"{script.MOST_CHARACTERS:,} characters. Remove any stray cell that lies far from the "
            "table, or save it as CSV."
        )
    return json.loads(reading.stdout)


def write_workbook(file: BinaryIO, columns: Columns) -> None:
    import xlsxwriter

    if len(next(iter(columns.values()))) > _MOST_ROWS:
        raise SterlingError(f"A sheet holds at most {_MOST_ROWS:,} rows. Save as .csv or .parquet.")
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for index, (name, cells) in enumerate(columns.items()):
            for row, cell in enumerate([name, *cells.tolist()]):
                if isinstance(cell, int | float) and math.isfinite(cell) and _is_exact(cell):
                    sheet.write(row, index, cell)
                elif cell is not None and sheet.write_string(row, index, _cell_text(cell)):
                    raise SterlingError(f"{cell!r:.40}... is too long for a cell. Save as .csv.")
    file.write(buffer.getvalue())


def _is_exact(number: float) -> bool:
    return isinstance(number, float) or abs(number) < 10**15


def _cell_text(cell: Any) -> str | None:
    """A text cell is never a formula, so it gets an apostrophe only to read back whole."""
    return as_text(cell) if str(cell).startswith(("'", "\t", "\r")) else str(cell)
