"""A result's summary, which is described once, and rendered as text and as a notebook's HTML."""

import html
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from sterling.arrays import Array
from sterling.text import cell, printable, summary, tabulated

PREVIEW_ROWS = 10
"""As many as pandas shows of a long frame."""

_MOST_ROWS = 40
_MOST_COLUMNS = 30
"""Ours: about a screenful. HTML shows no more of any table."""

_NOT_MATH = "tex2jax_ignore mathjax_ignore"
"""The classes within which MathJax 2 and 3 leave dollar signs alone."""

_FACT_STYLE = "text-align: left; vertical-align: top"


def rows_to_show(total: int, rows: int = PREVIEW_ROWS) -> int:
    """How many rows of a table to show: `rows`, or all if there are at most twice as many."""
    return rows if total > 2 * rows else total


@dataclass(frozen=True)
class TableSection:
    """A table in a summary, or its first rows."""

    columns: Mapping[str, Array]
    heading: str | None = None
    omitted: int = 0
    """How many more rows `to_frame()` has, or how many more of `unit`."""
    unit: str = "row"
    prints_omitted: bool = True
    """Whether the text says how many are omitted. HTML always does."""

    @classmethod
    def first_rows(cls, columns: Mapping[str, Array], total: int | None = None) -> Self:
        """The first rows of a table. Give its `total` rows if `columns` holds only a part."""
        if total is None:
            total = _row_count(columns)
        shown = {name: column[: rows_to_show(total)] for name, column in columns.items()}
        return cls(shown, omitted=total - _row_count(shown))

    @classmethod
    def first_rows_from(cls, build: Callable[[int], Mapping[str, Array]], total: int) -> Self:
        """The first of `total` rows. `build(n)` makes n of them, so that the rest cost nothing."""
        return cls.first_rows(build(rows_to_show(total)), total)

    def at_first_step(self, horizon: int | None) -> Self:
        """The same table, which says that it is of step 0 if there is a horizon."""
        if not horizon:
            return self
        return replace(self, heading=f"At step 0 of {horizon:,}. to_frame() has every step.")

    def as_text(self) -> str:
        """The lines that follow the facts, or another section."""
        lines = [""]
        if self.heading is not None:
            lines.append(printable(self.heading))
        lines.append(tabulated(self.columns))
        if self.omitted and self.prints_omitted:
            lines.append(f"... and {self.omitted:,} more")
        return "\n".join(lines)

    def as_html(self) -> str:
        names = list(itertools.islice(self.columns, _MOST_COLUMNS))
        columns = [self.columns[name][:_MOST_ROWS].tolist() for name in names]
        head = _html_row("th", names)
        body = "".join(_html_row("td", row) for row in zip(*columns, strict=True))
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        return _html_heading(self.heading) + table + self._html_footer()

    def _html_footer(self) -> str:
        """A line that says what the HTML leaves out, if anything."""
        omitted = {
            "row": max(_row_count(self.columns) - _MOST_ROWS, 0),
            "column": max(len(self.columns) - _MOST_COLUMNS, 0),
        }
        omitted[self.unit] = omitted.get(self.unit, 0) + self.omitted
        phrases = [
            f"{count:,} more {unit}{'' if count == 1 else 's'}"
            for unit, count in omitted.items()
            if count
        ]
        if not phrases:
            return ""
        return f"<p>... and {' and '.join(phrases)}. <code>to_frame()</code> has them all.</p>"


@dataclass(frozen=True)
class TextSection:
    """Preformatted lines in a summary, such as a board or a list of rules."""

    lines: Sequence[str]
    heading: str | None = None
    indent: str = "  "
    follows_blank_line: bool = False

    def as_text(self) -> str:
        """The lines that follow the facts, or another section."""
        lines = [""] if self.follows_blank_line else []
        if self.heading is not None:
            lines.append(self.heading)
        lines += [self.indent + line for line in self.lines]
        return "\n".join(map(printable, lines))

    def as_html(self) -> str:
        text = "\n".join(map(_escaped, self.lines))
        return f'{_html_heading(self.heading)}<pre style="white-space: pre">{text}</pre>'


@dataclass(frozen=True)
class Summary:
    """A title, named facts, and then any sections. Facts that are None are left out."""

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    sections: Sequence[TableSection | TextSection] = ()

    def as_text(self) -> str:
        sections = [section.as_text() for section in self.sections]
        return "\n".join([summary(self.title, self.facts), *sections])

    def as_html(self) -> str:
        parts = [f"<p><strong>{_escaped(self.title)}</strong></p>"]
        rows = [_html_fact(name, fact) for name, fact in self.facts.items() if fact is not None]
        if rows:
            parts.append(f"<table><tbody>{''.join(rows)}</tbody></table>")
        parts += [section.as_html() for section in self.sections]
        return f'<div class="{_NOT_MATH}" style="overflow-x: auto">{"".join(parts)}</div>'


class Summarized:
    """A result that prints its summary, and shows it as HTML in a notebook.

    A dataclass that inherits from it needs `repr=False`.
    """

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _preview(self) -> TableSection | None:
        """The first rows of the result's table, which only a notebook shows.

        It must be quick at any size, and must not solve, simulate or count visits.
        """
        return None

    def __repr__(self) -> str:
        return self._summary().as_text()

    def _repr_html_(self) -> str:
        shown = self._summary()
        preview = self._preview()
        if preview is not None and _row_count(preview.columns):
            shown = replace(shown, sections=[*shown.sections, preview])
        return shown.as_html()


def _row_count(columns: Mapping[str, Array]) -> int:
    return max(map(len, columns.values()), default=0)


def _escaped(value: object) -> str:
    return html.escape(printable(value))


def _html_heading(heading: str | None) -> str:
    return "" if heading is None else f"<p><em>{_escaped(heading)}</em></p>"


def _html_fact(name: str, fact: object) -> str:
    return (
        f'<tr><th scope="row" style="{_FACT_STYLE}; white-space: nowrap">{_escaped(name)}</th>'
        f'<td style="{_FACT_STYLE}">{_escaped(fact)}</td></tr>'
    )


def _html_row(tag: str, values: Iterable[object]) -> str:
    cells = "".join(f"<{tag}>{_escaped(cell(value))}</{tag}>" for value in values)
    return f"<tr>{cells}</tr>"
