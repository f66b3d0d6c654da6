"""The course as one web page, which needs no other file."""

from collections.abc import Iterator, Mapping, Sequence

import jinja2
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from sterling import __version__
from sterling.course.demos import DemoResult, ExampleResult
from sterling.course.lecture import IMPORTS, Demo, Lecture, Part, literal
from sterling.course.svg import equation_element


def page_of(
    lectures: Sequence[Lecture], results: Mapping[int, list[ExampleResult]], quick: bool
) -> str:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {
        "markdown": markdown.render,
        "inline": markdown.renderInline,
        "equation": equation_element,
        "python": _highlighted,
        "literal": literal,
        "parts": _parts,
    }
    return templates.get_template("index.html").render(
        lectures=lectures,
        results=results,
        checks=[check for own in results.values() for result in own for check in result.checks],
        imports=IMPORTS.values(),
        quick=quick,
        version=__version__,
    )


def _highlighted(code: str) -> str:
    return highlight(code, PythonLexer(), HtmlFormatter(nowrap=True)).rstrip("\n")


def _parts(result: ExampleResult) -> Iterator[tuple[str, Part, DemoResult | None]]:
    """Each part of an example, with the name of its kind and, for a demo, what it gave."""
    demos = iter(result.demos)
    for part in result.example.parts:
        yield type(part).__name__, part, next(demos) if isinstance(part, Demo) else None
