"""A script: it reads a workbook on standard input, and writes its sheets' cells as JSON text.

The reader lays each sheet out densely, and aborts its process if that does not fit. A tiny file can
ask for that, so it gets a process of its own, with a limit on its memory.
"""

import json
import sys
from contextlib import suppress

MOST_CELLS, MOST_CHARACTERS, _MOST_MEMORY = 2**24, 2**29, 3 * 2**30
TOO_LARGE = 3


def main() -> None:
    import python_calamine as calamine

    with suppress(ImportError, ValueError):  # Windows has no such limits, or one is set lower.
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    sheets, cells, characters = {}, 0, 0
    try:
        book = calamine.CalamineWorkbook.from_filelike(sys.stdin.buffer)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows, columns = sheet.end or (0, 0)
            if (cells := cells + (rows + 1) * (columns + 1)) > MOST_CELLS:
                sys.exit(TOO_LARGE)
            sheets[name] = [list(map(str, row)) for row in sheet.to_python(skip_empty_area=False)]
            characters += sum(sum(map(len, row)) for row in sheets[name])
            if characters > MOST_CHARACTERS:
                sys.exit(TOO_LARGE)
    except calamine.CalamineError as error:
        sys.exit(str(error))
    except MemoryError:
        sys.exit(TOO_LARGE)
    sys.stdout.write(json.dumps(sheets))


if __name__ == "__main__":
    main()
