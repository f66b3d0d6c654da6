"""Running the examples, and writing their page."""

import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sterling import __version__
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, check_writable, make_folder
from sterling.progress import progress
from sterling.text import plural, summary

LECTURES = {
    1: ("introduction", "Introduction"),
    2: ("processes", "Markov decision processes"),
    3: ("planning", "Dynamic programming"),
    4: ("prediction", "Model-free prediction"),
    5: ("control", "Model-free control"),
    6: ("approximation", "Function approximation"),
    7: ("gradients", "Policy gradients"),
    8: ("models", "Learning and planning"),
    9: ("exploration", "Exploration"),
}
"""Each one's module in `lectures`, and its title."""


class Result(NamedTuple):
    lecture: int
    example: Any
    shown: Any
    seconds: float

    @property
    def passed(self) -> bool:
        return bool(self.shown.marks) and all(mark.passed for mark in self.shown.marks)


class Report(NamedTuple):
    page: Path
    results: list[Result]

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    def facts(self) -> dict[str, Any]:
        marks = [
            {"lecture": result.lecture, "example": result.example.title, **mark._asdict()}
            for result in self.results
            for mark in result.shown.marks
        ]
        return {"page": self.page, "passed": self.passed, "marks": marks}

    def __repr__(self) -> str:
        marks = self.facts()["marks"]
        failures = [
            "FAILED {example}, {what}\n  known     {known}\n  computed  {computed}".format(**mark)
            for mark in marks
            if not mark["passed"]
        ]
        facts = {
            "marks": f"{len(marks) - len(failures)} of {len(marks)} pass",
            "seconds": f"{sum(result.seconds for result in self.results):.0f}",
            "page": self.page,
        }
        title = f"Course: {plural(len(self.results), 'example')}"
        return "\n".join([summary(title, facts), *failures])


def examples_of(lecture: int) -> list[Any]:
    from importlib import import_module

    from sterling.course.example import Example

    module = import_module(f"sterling.course.lectures.{LECTURES[lecture][0]}")
    return [item for item in vars(module).values() if isinstance(item, Example)]


def run_course(lectures: Sequence[Any], out: PathLike, quick: bool = False) -> Report:
    """With no `lectures`, all are run."""
    names = {str(number): number for number in LECTURES}
    for lecture in lectures:
        if str(lecture) not in names:
            raise SterlingError(f"Unknown lecture {lecture!r}. There are examples for 1 to 9.")
    chosen = sorted({names[str(lecture)] for lecture in lectures} or LECTURES)
    check_writable(page := make_folder(out) / "index.html")
    work, results = [(n, example) for n in chosen for example in examples_of(n)], []
    with progress("The course") as report:
        for done, (lecture, example) in enumerate(work):
            report(done / len(work), example.title)
            results.append(_run(lecture, example, quick))
    text = _page(results, quick)
    with atomic(page) as file:
        file.write(text.encode())
    return Report(page, results)


def _run(lecture: int, example: Any, quick: bool) -> Result:
    """An example that raises is a failed mark, so that the others are still shown."""
    import matplotlib.style

    from sterling.course.drawing import STYLE
    from sterling.course.show import Mark, Show

    shown, began = Show(), time.monotonic()
    try:
        with matplotlib.style.context(["default", STYLE]):
            example.function(shown, **example.sizes(quick))
    except Exception as error:
        cause = traceback.format_exception_only(error)[-1].strip()
        shown.marks.append(Mark("The code runs", "no error", cause, False))
    return Result(lecture, example, shown, time.monotonic() - began)


def _page(results: list[Result], quick: bool) -> str:
    import jinja2
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    from sterling.course.drawing import equation

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "page"), autoescape=True)
    pages.filters["equation"] = equation
    pages.filters["python"] = lambda code: highlight(
        code, PythonLexer(), HtmlFormatter(nowrap=True)
    )
    marks = [mark for result in results for mark in result.shown.marks]
    return pages.get_template("index.html").render(
        results=results, marks=marks, lectures=LECTURES, quick=quick, version=__version__
    )
