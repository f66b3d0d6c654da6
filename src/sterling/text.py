"""The short summaries that results print."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line imports this file, and --help must not wait for NumPy.
    from sterling.arrays import Array

_LONGEST_CELL = 32
_LONGEST_LISTING = 240
"""In characters. A state of a model checker's can have a hundred fields."""


def printable(value: object) -> str:
    """Text in which control characters show as escapes, and so cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 step" or "1,000 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int = _LONGEST_LISTING) -> str:
    """Text that is cut short, with three dots, if it has more characters than `most`."""
    return text if len(text) <= most else text[: most - 3] + "..."


def listing(items: Sequence[object], most: int = 6) -> str:
    """The first few items, and how many there are if some are left out."""
    shown: list[str] = []
    for item in items[:most]:
        if sum(map(len, shown)) >= _LONGEST_LISTING:
            break
        shown.append(shortened(repr(item)))
    if len(items) > len(shown):
        shown.append(f"... ({len(items):,} in all)")
    return ", ".join(shown)


def figure(value: float) -> str:
    """A value to four decimals, or to five significant digits if that shows more."""
    return f"{value + 0.0:.4f}" if 1 <= abs(value) < 1e12 or value == 0 else f"{value:.5g}"


def probability(value: float) -> str:
    """A probability to seven significant digits, or to more where those would show it as 1."""
    text = f"{value + 0.0:.7g}"
    return f"{value:.13g}" if text == "1" else text


def rounded_up(bound: float) -> str:
    """A bound to two significant digits, never understated."""
    text = f"{bound:.2g}"
    if float(text) < bound:
        text = f"{float(text) + 10.0 ** (math.floor(math.log10(bound)) - 1):.2g}"
    return text


def summary(title: str, facts: Mapping[str, object]) -> str:
    """A title over aligned facts. Facts that are None are left out."""
    shown = {name: fact for name, fact in facts.items() if fact is not None}
    width = max(map(len, shown), default=0)
    lines = [title, *(f"  {name:<{width}}  {fact}" for name, fact in shown.items())]
    return "\n".join(map(printable, lines))


def tabulated(columns: Mapping[str, "Array"]) -> str:
    """Columns side by side under their names, with long cells cut short."""
    aligned = []
    for name, column in columns.items():
        cells = [cell(value) for value in [name, *column.tolist()]]
        width = max(map(len, cells))
        aligned.append([text.rjust(width) for text in cells])
    return "\n".join("  ".join(row) for row in zip(*aligned, strict=True))


def cell(value: object) -> str:
    """A value as a table shows it. One that is missing is blank."""
    is_nan = isinstance(value, Hashable) and value != value  # An array compares by element.
    if value is None or is_nan:
        return ""
    text = figure(value) if isinstance(value, float) else printable(value)
    return shortened(text, _LONGEST_CELL)
