"""Running the examples, and writing their page."""

import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sterling import __version__
from sterling.course.example import Example
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, check_writable, make_folder
from sterling.progress import progress
from sterling.text import plural, summary

if TYPE_CHECKING:
    from sterling.course.show import Show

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
    10: ("games", "Classic games"),
}
"""Each one's module in `lectures`, and its title."""


class Result(NamedTuple):
    lecture: int
    example: Example
    shown: "Show"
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

    def marks(self) -> list[dict[str, object]]:
        """Every check of a computed result against a known one."""
        return [
            {"lecture": result.lecture, "example": result.example.title, **mark._asdict()}
            for result in self.results
            for mark in result.shown.marks
        ]

    def facts(self) -> dict[str, object]:
        """What --json prints."""
        return {"page": self.page, "passed": self.passed, "marks": self.marks()}

    def __repr__(self) -> str:
        marks = self.marks()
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


def examples_of(lecture: int) -> list[Example]:
    from importlib import import_module

    module = import_module(f"sterling.course.lectures.{LECTURES[lecture][0]}")
    return [item for item in vars(module).values() if isinstance(item, Example)]


def run_course(lectures: Sequence[int | str], out: PathLike, quick: bool = False) -> Report:
    """With no `lectures`, all are run."""
    names = {str(number): number for number in LECTURES}
    for lecture in lectures:
        if str(lecture) not in names:
            raise SterlingError(f"Unknown lecture {lecture!r}. There are examples for 1 to 10.")
    chosen = sorted({names[str(lecture)] for lecture in lectures} or LECTURES)
    page = make_folder(out) / "index.html"
    check_writable(page)
    work = [(lecture, example) for lecture in chosen for example in examples_of(lecture)]
    results = []
    with progress("The course") as report:
        for done, (lecture, example) in enumerate(work):
            report(done / len(work), example.title)
            results.append(_run(lecture, example, quick))
    text = _page(results, quick)
    with atomic(page) as file:
        file.write(text.encode())
    return Report(page, results)


def _run(lecture: int, example: Example, quick: bool) -> Result:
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
