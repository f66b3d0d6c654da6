"""The short summaries that results print."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def printable(value: object) -> str:
    """Text in which control characters show as escapes, and so cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[Any], most: int = 6) -> str:
    shown = [repr(item) for item in items[:most]]
    return ", ".join(shown + [f"... ({len(items):,} in all)"] * (len(items) > most))


def figure(value: float) -> str:
    """A value to four decimals, or to five significant digits if that shows more."""
    return f"{value + 0.0:.4f}" if 1 <= abs(value) < 1e12 or value == 0 else f"{value:.5g}"


def rounded_up(bound: float) -> str:
    """A bound to two significant digits, never understated."""
    text = f"{bound:.2g}"
    if float(text) < bound:
        text = f"{float(text) + 10.0 ** (math.floor(math.log10(bound)) - 1):.2g}"
    return text


def summary(title: str, facts: Mapping[str, object]) -> str:
    """A title over aligned facts. Facts that are None are left out."""
    shown = {name: fact for name, fact in facts.items() if fact is not None}
    width = max(map(len, shown))
    lines = [title, *(f"  {name:<{width}}  {fact}" for name, fact in shown.items())]
    return "\n".join(map(printable, lines))


def tabulated(columns: Mapping[str, Any]) -> str:
    """Columns side by side under their names, with long cells cut short."""

    def cell(value: Any) -> str:
        if value is None or value != value:
            return ""
        text = figure(value) if isinstance(value, float) else printable(value)
        return text if len(text) <= 32 else text[:29] + "..."

    cells = [
        [cell(value) for value in [name, *column.tolist()]] for name, column in columns.items()
    ]
    padded = [[text.rjust(max(map(len, column))) for text in column] for column in cells]
    return "\n".join("  ".join(row) for row in zip(*padded, strict=True))
