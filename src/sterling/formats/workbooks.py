"""Excel and OpenDocument workbooks."""

import io
import math
from typing import Any, BinaryIO

import pyarrow as pa

from sterling.errors import SterlingError
from sterling.files import PathLike, opened
from sterling.formats.cells import as_text, without_empty_rows
from sterling.formats.delimited import HEADER_WITHIN, header_among, header_score
from sterling.formats.table import Columns, Renames, Table
from sterling.text import listing

_MOST_ROWS = 2**20 - 1


def read_workbook(path: PathLike, renames: Renames, encoding: str | None) -> Table:
    """The sheet whose header has the most known headings. Its cells are read as a CSV's are."""
    import python_calamine as calamine

    with opened(path) as file:
        try:
            book = calamine.CalamineWorkbook.from_filelike(file)
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
        except calamine.CalamineError as error:
            raise SterlingError(f"{path} is not a whole workbook: {error}") from error
    scores = {
        name: max((header_score(row, renames) for row in _rows(sheet, HEADER_WITHIN)), default=0)
        for name, sheet in sheets.items()
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1 and any(scores.values()):
        raise SterlingError(
            f"{path}: the sheets {listing(best)} could each be the table. Save the one that you "
            "mean as a file of its own."
        )
    rows = _rows(sheets[best[0]], None) if best else []
    header = header_among(path, rows[:HEADER_WITHIN], renames)
    body = rows[header + 1 :]
    columns = [
        pa.chunked_array([[row[i] for row in body]], pa.string()) for i in range(len(rows[0]))
    ]

    def locate(index: int) -> str:
        filled = [number for number, row in enumerate(body, header + 2) if "".join(row).strip()]
        return f"sheet {best[0]!r}, row {filled[index]}"

    headings = [heading.strip() for heading in rows[header]]
    return Table(str(path), headings, without_empty_rows(columns), locate, renames)


def _rows(sheet: Any, count: int | None) -> list[list[str]]:
    return [list(map(str, row)) for row in sheet.to_python(skip_empty_area=False, nrows=count)]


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
                elif cell is not None:
                    sheet.write_string(row, index, _cell_text(cell))
    file.write(buffer.getvalue())


def _is_exact(number: float) -> bool:
    return isinstance(number, float) or abs(number) < 10**15


def _cell_text(cell: Any) -> str | None:
    """A text cell is never a formula, so only an apostrophe that reading would drop is doubled."""
    return as_text(cell) if str(cell).startswith("'") else str(cell)
