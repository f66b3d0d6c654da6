"""A script: it reads a workbook on standard input, and writes its sheets as JSON.

The reader lays each sheet out densely, and aborts its process if that does not fit. A tiny file can
ask for that, so it gets a process of its own, with a limit on its memory.

The one argument is the JSON of a sheet's name, or of null for all the visible sheets. The output
has each sheet's name, whether it is visible, and its rows if it was asked for. A cell is a number
or text.
"""

import json
import sys
from contextlib import suppress

import python_calamine as calamine

MOST_CELLS, MOST_CHARACTERS, _MOST_MEMORY = 2**24, 2**29, 3 * 2**30
TOO_LARGE = 3

Cell = int | float | str
Ranges = list[tuple[tuple[int, int], tuple[int, int]]]


def main() -> None:
    with suppress(ImportError, ValueError):  # Windows has no such limits, or one is set lower.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        book = calamine.CalamineWorkbook.from_filelike(sys.stdin.buffer)
        sheets = _read(book, wanted=json.loads(sys.argv[1]))
    except calamine.CalamineError as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit(TOO_LARGE)
    sys.stdout.write(json.dumps(sheets))


def _read(
    book: calamine.CalamineWorkbook, wanted: str | None
) -> list[tuple[str, bool, list[list[Cell]] | None]]:
    sheets, cells, characters = [], 0, 0
    for facts in book.sheets_metadata:
        if facts.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        visible = facts.visible == calamine.SheetVisibleEnum.Visible
        rows = None
        if visible if wanted is None else facts.name.casefold() == wanted.casefold():
            sheet, merged = _sheet(book, facts.name)
            last_row, last_column = sheet.end or (0, 0)
            cells += (last_row + 1) * (last_column + 1)
            if cells > MOST_CELLS:
                sys.exit(TOO_LARGE)
            rows = _rows(sheet, merged)
            characters += sum(len(cell) for row in rows for cell in row if isinstance(cell, str))
            if characters > MOST_CHARACTERS:
                sys.exit(TOO_LARGE)
        sheets.append((facts.name, visible, rows))
    return sheets


def _sheet(book: calamine.CalamineWorkbook, name: str) -> tuple[calamine.CalamineSheet, Ranges]:
    """A sheet and its merged cells, which the reader does not find in OpenDocument files."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _rows(sheet: calamine.CalamineSheet, merged: Ranges) -> list[list[Cell]]:
    """A cell that is merged down several rows stands in each of them."""
    found = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_cell, row)) for row in found]
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _cell(value: object) -> Cell:
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, calamine.CellError):
        return value.value
    return value if type(value) is int else str(value)


if __name__ == "__main__":
    main()
