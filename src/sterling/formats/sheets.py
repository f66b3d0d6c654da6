"""A script: it reads a workbook on standard input, and writes its sheets as JSON.

The reader lays each sheet out densely, and aborts its process if that does not fit. A tiny file can
ask for that, so it gets a process of its own, with a limit on its memory.

The one argument is the JSON of a sheet's name, or of null for all the visible sheets. The output
has each sheet's name, whether it is visible, and its rows if it was asked for. A cell is a number
or text.
"""

import io
import json
import posixpath
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO
from xml.etree import ElementTree

import python_calamine as calamine

MOST_CELLS = 2**24
MOST_CHARACTERS = 2**29
_MOST_MEMORY = 3 * 2**30

TOO_LARGE = 3
"""The exit status for a workbook that is past a limit."""

Cell = int | float | str
Ranges = list[tuple[tuple[int, int], tuple[int, int]]]


def main() -> None:
    with suppress(ImportError, ValueError):  # Windows has no such limits, or one is set lower.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        sheets = _read(sys.stdin.buffer, wanted=json.loads(sys.argv[1]))
    except calamine.CalamineError as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit(TOO_LARGE)
    sys.stdout.write(json.dumps(sheets))


def _read(file: BinaryIO, wanted: str | None) -> list[tuple[str, bool, list[list[Cell]] | None]]:
    book = calamine.CalamineWorkbook.from_filelike(file)
    sheets = []
    cells = 0
    characters = 0
    for facts in book.sheets_metadata:
        if facts.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        visible = facts.visible == calamine.SheetVisibleEnum.Visible
        rows = None
        is_wanted = visible if wanted is None else facts.name.casefold() == wanted.casefold()
        if is_wanted:
            sheet, merged = _sheet(book, facts.name)
            last_row, last_column = sheet.end or (0, 0)
            cells += (last_row + 1) * (last_column + 1)
            if cells > MOST_CELLS:
                sys.exit(TOO_LARGE)
            rows = _rows(sheet, merged)
            _mark(rows, _uncalculated(file, facts.name))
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
    """A merged cell stands in each of its rows and, if it is a number, in each of its columns."""
    found = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_cell, row)) for row in found]
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]):
            value = rows[top][left]
            stop = left + 1 if isinstance(value, str) else min(right + 1, len(rows[top]))
            for row in rows[top : bottom + 1]:
                row[left:stop] = [value] * (stop - left)
    return rows


def _uncalculated(file: BinaryIO, name: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that a program wrote, and no spreadsheet has calculated.

    Such an .xlsx file has no value for it; or it has 0 for every formula, and asks to be
    calculated when it is opened.
    """
    if not zipfile.is_zipfile(file) or "xl/workbook.xml" not in zipfile.ZipFile(file).namelist():
        return
    archive = zipfile.ZipFile(file)
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    is_pending = any(
        one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr")
    )
    entry = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == name)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(one.attrib["Target"] for one in links if one.get("Id") == link)
    content = archive.read(posixpath.join("/xl", target).lstrip("/"))
    if not re.search(rb"<(\w+:)?f[ >]", content):
        return
    values = dict(_formulas(content))
    is_pending = is_pending and set(values.values()) <= {"", "0"}
    yield from (place for place, value in values.items() if not value or is_pending)


def _formulas(sheet: bytes) -> Iterator[tuple[tuple[int, int], str]]:
    """The row and column of each formula that should give a number, and the value that it has."""
    for _, cell in ElementTree.iterparse(io.BytesIO(sheet)):
        if cell.tag.endswith("}row"):
            cell.clear()
        elif cell.find("{*}f") is not None and cell.get("t") not in ("str", "b", "e"):
            for letters, row in re.findall(r"([A-Z]+)(\d+)", cell.get("r", "")):
                yield (int(row) - 1, _column_number(letters) - 1), cell.findtext("{*}v") or ""


def _column_number(letters: str) -> int:
    """A is 1, Z is 26, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _mark(rows: list[list[Cell]], places: Iterator[tuple[int, int]]) -> None:
    """A formula with no value may lie outside the cells that the reader found."""
    uncalculated = list(places)
    if not uncalculated:
        return
    height = max(len(rows), *(row + 1 for row, _ in uncalculated))
    width = max(*map(len, rows), *(column + 1 for _, column in uncalculated), 0)
    if height * width > MOST_CELLS:
        sys.exit(TOO_LARGE)
    rows += [[] for _ in range(height - len(rows))]
    for cells in rows:
        cells += [""] * (width - len(cells))
    for row, column in uncalculated:
        rows[row][column] = "#UNCALCULATED"


def _cell(value: object) -> Cell:
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if isinstance(value, calamine.CellError):
        return value.value
    return value if type(value) is int else str(value)


if __name__ == "__main__":
    main()
