"""Running the course, and writing its files."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sterling.course.lecture import Lecture
from sterling.errors import SterlingError
from sterling.files import PathLike, atomic, check_writable, make_folder
from sterling.progress import progress
from sterling.text import listing, plural, summary

if TYPE_CHECKING:
    from sterling.course.demos import ExampleResult

LECTURES = {
    1: "introduction",
    2: "processes",
    3: "planning",
    4: "prediction",
    5: "control",
    6: "approximation",
    7: "gradients",
    8: "models",
    9: "exploration",
    10: "games",
}
"""Each one's module in `lectures`."""


class Report(NamedTuple):
    page: Path
    notebooks: list[Path]
    results: Mapping[int, list["ExampleResult"]]
    """By the number of their lecture."""

    @property
    def examples(self) -> list["ExampleResult"]:
        return [result for own in self.results.values() for result in own]

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.examples)

    def marks(self) -> list[dict[str, object]]:
        """Every check of a computed result against a known one."""
        return [
            {
                "lecture": lecture,
                "example": result.example.title,
                "what": check.what,
                "known": check.known,
                "computed": check.computed,
                "passed": check.passed,
            }
            for lecture, own in self.results.items()
            for result in own
            for check in result.checks
        ]

    def facts(self) -> dict[str, object]:
        """What --json prints."""
        files = {"page": self.page, "notebooks": self.notebooks}
        return {**files, "passed": self.passed, "marks": self.marks()}

    def __repr__(self) -> str:
        marks = self.marks()
        failures = [
            "FAILED {example}, {what}\n  known     {known}\n  computed  {computed}".format(**mark)
            for mark in marks
            if not mark["passed"]
        ]
        facts = {
            "checks": f"{len(marks) - len(failures)} of {len(marks)} pass",
            "seconds": f"{sum(result.seconds for result in self.examples):.0f}",
            "page": self.page,
            "notebooks": listing([path.name for path in self.notebooks], 3) or None,
        }
        title = f"Course: {plural(len(self.examples), 'example')}"
        return "\n".join([summary(title, facts), *failures])


def lecture_of(number: int) -> Lecture:
    return import_module(f"sterling.course.lectures.{LECTURES[number]}").lecture


def run_course(
    lectures: Sequence[int | str], out: PathLike, quick: bool = False, notebooks: bool = False
) -> Report:
    """With no `lectures`, all are run. Notebooks are written first, since they take no time."""
    numbers = {str(number): number for number in LECTURES}
    for given in lectures:
        if str(given) not in numbers:
            raise SterlingError(f"Unknown lecture {given!r}. There are examples for 1 to 10.")
    wanted = sorted({numbers[str(given)] for given in lectures} or LECTURES)
    folder = make_folder(out)
    page = folder / "index.html"
    check_writable(page)

    from sterling.course.demos import run_example
    from sterling.course.notebooks import write_notebooks
    from sterling.course.web_page import page_of

    chosen = list(map(lecture_of, wanted))
    written = write_notebooks(chosen, folder, quick) if notebooks else []
    work = [(lecture.number, example) for lecture in chosen for example in lecture.examples]
    results: dict[int, list[ExampleResult]] = {number: [] for number in wanted}
    with progress("The course") as report:
        for done, (number, example) in enumerate(work):
            report(done / len(work), example.title)
            results[number].append(run_example(example, quick))
    text = page_of(chosen, results, quick)
    with atomic(page) as file:
        file.write(text.encode())
    return Report(page, written, results)
