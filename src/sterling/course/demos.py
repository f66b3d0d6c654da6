"""Running an example's demos, once for each position of their sliders."""

import contextlib
import io
import time
import traceback
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import matplotlib.style
from matplotlib import pyplot

from sterling.course.checking import Check, Checks
from sterling.course.lecture import CHECKS, Code, Demo, Example, Setting
from sterling.course.svg import STYLE, figure_element


class Frame(NamedTuple):
    """What one run of a demo gave."""

    settings: Mapping[str, Setting]
    pictures: list[str]
    printed: str


class DemoResult(NamedTuple):
    code: Code
    frames: list[Frame]

    @property
    def first_shown(self) -> int:
        """The position of the frame that `code` gives."""
        return [frame.settings for frame in self.frames].index(self.code.settings)


class ExampleResult(NamedTuple):
    example: Example
    demos: list[DemoResult]
    checks: list[Check]
    seconds: float

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)


def run_example(example: Example, quick: bool) -> ExampleResult:
    began = time.monotonic()
    checks = Checks()
    pyplot.switch_backend("agg")
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
        demos = [_run_demo(demo, quick, checks) for demo in example.demos]
    return ExampleResult(example, demos, checks.made, time.monotonic() - began)


def _run_demo(demo: Demo, quick: bool, checks: Checks) -> DemoResult:
    code = demo.code(quick)
    variants = [code.settings]
    if demo.slider is not None:
        variants = [{**code.settings, demo.slider.parameter: one} for one in demo.slider.values]
    return DemoResult(code, [_run_once(demo, settings, checks) for settings in variants])


def _run_once(demo: Demo, settings: Mapping[str, Setting], checks: Checks) -> Frame:
    """A demo that raises fails a check, so that the others are still shown."""
    printed = io.StringIO()
    pictures = []
    try:
        with contextlib.redirect_stdout(printed):
            demo.function(**settings, **({CHECKS: checks} if demo.takes_checks else {}))
        pictures = [figure_element(pyplot.figure(number)) for number in pyplot.get_fignums()]
    except Exception as error:
        cause = traceback.format_exception_only(error)[-1].strip()
        checks.made.append(Check("The code runs", "", "no error", cause, passed=False))
    finally:
        pyplot.close("all")
    return Frame(settings, pictures, printed.getvalue().rstrip())
