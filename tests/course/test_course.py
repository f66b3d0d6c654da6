"""`sterling course`: its checks, its code, its page and its notebooks."""

import ast
import builtins
import contextlib
import functools
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from matplotlib import pyplot
from nbclient import NotebookClient

import sterling as sl
from sterling.course import run_course, running
from sterling.course.checking import Checks
from sterling.course.lecture import IMPORTS, Equation, Lecture

LECTURES = list(map(running.lecture_of, running.LECTURES))
EXAMPLES = [example for lecture in LECTURES for example in lecture.examples]
PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}

needs_browser = pytest.mark.skipif(not shutil.which("chromedriver"), reason="there is no browser")


def course(*arguments, cwd=None):
    command = [sys.executable, "-m", "sterling", "course", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.fixture(scope="module")
def quick_edition(tmp_path_factory):
    """Each lecture is run once in a process, whichever tests read its page."""
    return functools.cache(
        lambda number: run_course([number], tmp_path_factory.mktemp("course"), True, True)
    )


@pytest.fixture(scope="module")
def browser():
    """On a phone. Without a browser it is None."""
    if not shutil.which("chromedriver"):
        yield None
        return
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    for argument in ["--headless=new", "--disable-dev-shm-usage", *quiet, *as_root]:
        options.add_argument(argument)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as chrome:
        chrome.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
        yield chrome


def run(code):
    """What a program prints, and the titles of the figures that it shows."""
    pyplot.switch_backend("agg")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    titles = [figure.get_suptitle() or figure.axes[0].get_title() for figure in figures]
    return printed.getvalue().rstrip(), titles


def check_page(report, lecture):
    assert [mark for mark in report.marks() if not mark["passed"]] == []
    assert report.passed
    text = report.page.read_text("utf-8")
    assert not re.search(r'(src|href)="(?!#|data:)|url\((?!#)|@import', text), "it works offline"
    ids = re.findall(r' id="(.*?)"', text)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', text)) <= set(ids)
    sections = BeautifulSoup(text, "html.parser").select("section")
    assert len(sections) == len(lecture.examples)
    for section in sections:
        assert all(map(section.select, [".equation svg", "figcaption p", "pre code", ".pass"]))
        assert all(frame.select("svg") for frame in section.select(".frame"))
        assert all(picture["aria-label"] for picture in section.select(".equation svg"))
        for picture in section.select("figure svg"):
            described = r".+: (.+ against .+|a map by .+ and .+|a diagram that reads .+)"
            is_tree = picture["aria-label"].startswith("The search tree")
            assert is_tree or re.fullmatch(described, picture["aria-label"]), "axes have labels"


WHAT_A_DEMO_SHOWS = """
const [demo, position] = arguments, slider = demo.querySelector("input");
if (position !== null) {
  slider.value = position;
  slider.dispatchEvent(new Event("input"));
}
const visible = (kind) => [...demo.querySelectorAll(kind)].filter((one) => one.checkVisibility());
return {
  code: demo.querySelector("pre code").textContent,
  printed: visible("samp").map((one) => one.textContent),
  labels: visible("svg").map((one) => one.getAttribute("aria-label")),
  drawing: visible("svg").map((one) => one.outerHTML.replace(/s\\d+-/g, "")).join(""),
  width: document.documentElement.scrollWidth,
};
"""


def check_in_browser(browser, report, lecture):
    """Every slider is moved to every position, and every block is run as the page first has it."""
    browser.get(report.page.as_uri())
    demos = [demo for example in lecture.examples for demo in example.demos]
    for demo, element in zip(demos, browser.find_elements("css selector", ".demo"), strict=True):
        shown = browser.execute_script(WHAT_A_DEMO_SHOWS, element, None)
        assert shown["code"] == str(demo.code(quick=True))
        assert shown["width"] <= PHONE["width"]
        printed, titles = run(shown["code"])
        assert printed
        assert [printed] == shown["printed"]
        assert titles
        for title, label in zip(titles, shown["labels"], strict=True):
            assert label.startswith(title)
        if demo.slider is None:
            continue
        drawings = set()
        for position, value in enumerate(demo.slider.values):
            moved = browser.execute_script(WHAT_A_DEMO_SHOWS, element, position)
            assert f"\n{demo.slider.parameter} = {value:_}\n" in moved["code"]
            assert (len(moved["printed"]), len(moved["labels"])) == (1, len(titles))
            drawings.add(moved["drawing"])
        assert len(drawings) > 1, "the slider changes the figure"
    assert browser.get_log("browser") == []


def check_notebook(path, lecture):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    NotebookClient(notebook, timeout=300).execute(env=environment, cwd=path.parent)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    demos = [demo for example in lecture.examples for demo in example.demos]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            assert "$" not in cell.source.replace("$$", ""), "Jupyter would read it as math"
    for demo, cell in zip(demos, cells, strict=True):
        assert cell.source == str(demo.code(quick=True))
        assert {output.get("name") for output in cell.outputs} == {"stdout", None}
        pictures = [one for one in cell.outputs if "image/png" in one.get("data", {})]
        assert len(pictures) >= cell.source.count(".show()")


@pytest.mark.parametrize("lecture", LECTURES, ids=lambda lecture: lecture.number)
def test_the_page_its_code_and_the_notebook(lecture, quick_edition, browser):
    """These are one test, so that only one process compiles and runs the lecture."""
    report = quick_edition(lecture.number)
    check_page(report, lecture)
    check_notebook(*report.notebooks, lecture)
    if browser is None:
        pytest.skip("the page and the notebook are right, but there is no browser")
    check_in_browser(browser, report, lecture)


@needs_browser
def test_the_controls_and_the_colors(quick_edition, browser):
    from selenium.webdriver import Keys

    browser.get(quick_edition(1).page.as_uri())
    demo = browser.find_elements("css selector", ".demo")[1]
    demo.find_element("tag name", "input").send_keys(Keys.HOME, Keys.RIGHT)
    assert demo.find_element("tag name", "output").text == "0.5"
    browser.execute_script("navigator.clipboard.writeText = async (text) => (window.copied = text)")
    demo.find_element("css selector", ".copy").send_keys(Keys.ENTER)
    copied = browser.execute_script("return window.copied")
    assert "discount = 0.5" in copied
    assert run(copied)[0] == demo.find_element("css selector", "samp:not([hidden])").text

    link = browser.find_element("css selector", "nav li a")
    assert not link.is_displayed()
    browser.find_element("css selector", "nav summary").click()
    assert "Prediction and control" in link.text
    link.click()
    assert not link.is_displayed()

    inks = []
    for media, scheme in [("screen", "light"), ("print", "dark"), ("screen", "dark")]:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"media": media, "features": features}
        )
        label = browser.find_element("css selector", "figure text")
        inks.append(int(re.search(r"\d+", label.value_of_css_property("fill"))[0]))
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {})
    assert max(inks[:2]) < 100 < 200 < inks[2]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_code_that_is_shown_needs_only_public_names(example):
    for demo in example.demos:
        code = demo.code(quick=False)
        nodes = list(ast.walk(ast.parse(str(code))))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        defined = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        defined |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        assert {node.id for node in names} - defined - set(dir(builtins)) <= set(IMPORTS)
        assert set(code.settings) <= {node.id for node in names if isinstance(node.ctx, ast.Load)}
        for node in nodes:
            if isinstance(node, ast.Attribute):
                assert not node.attr.startswith("_")
                assert getattr(node.value, "id", "") != "sl" or node.attr in sl.__all__
        assert demo.slider is None or code.settings[demo.slider.parameter] in demo.slider.values


def test_equations_are_spoken_in_words():
    for part in (part for example in EXAMPLES for part in example.parts):
        if isinstance(part, Equation):
            assert re.fullmatch(r"[A-Za-z\d ,.'-]+\.", part.spoken), part.spoken


def test_the_command_prints_its_checks_and_keeps_a_changed_notebook(tmp_path):
    result = course(1, "--notebooks", "--json", cwd=tmp_path)
    assert result.returncode == 0
    assert {mark["passed"] for mark in json.loads(result.stdout)["marks"]} == {True}
    assert (tmp_path / "course" / "index.html").is_file()

    notebook = tmp_path / "course" / "lecture-01.ipynb"
    changed = notebook.read_text("utf-8").replace("discount = 0.9", "discount = 0.8")
    notebook.write_text(changed, "utf-8")
    with pytest.raises(sl.SterlingError, match="may hold your work"):
        run_course([1], notebook.parent, notebooks=True)
    assert notebook.read_text("utf-8") == changed


faulty = Lecture(2, "Faulty", question="Why?", answer="Because.", terms={})
wrong = faulty.example("wrong", "Wrong", methods="None", source="<b>Nobody</b>")


@wrong.demo()
def off_by_one(checks: Checks):
    """It is <b>off</b> by one."""
    value = sl.solve("student").start_value
    print("<script>")

    # Known results.
    checks.near("The value", value, 7)
    checks.near("Not a number", float("nan"), 0, 1)
    checks.near("Two values", [value, value], 6)


def test_a_failure_is_marked_and_fails_the_command(tmp_path, monkeypatch, capsys):
    from sterling.cli.main import main

    monkeypatch.setattr(running, "lecture_of", lambda _: faulty)
    monkeypatch.setattr(sys, "argv", ["sterling", "course", "2", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="1"):
        main()
    printed = capsys.readouterr().out
    assert "1 of 4 pass" in printed  # The first of the two values is right, and one is too many.
    assert "FAILED Wrong, The code runs" in printed
    page = BeautifulSoup((tmp_path / "index.html").read_text("utf-8"), "html.parser")
    assert len(page.select("details[open] table .fail")) == 3
    assert not page.select("section script, section b")


@pytest.mark.parametrize("lecture", ["11", "0", "two"])
def test_an_unknown_lecture(lecture, tmp_path):
    result = course(1, lecture, "--out", tmp_path / "page")
    assert (result.returncode, "Unknown lecture" in result.stderr) == (2, True)
    assert not (tmp_path / "page").exists()


def test_the_calls_on_the_map_exist():
    page = (Path(__file__).parents[2] / "docs" / "course.md").read_text("utf-8")
    calls = re.findall(r"`([A-Z]\w+\((?!P\b)[^`]*\))`", page)
    assert len(calls) > 50
    for call in calls:
        assert eval(call, {name: getattr(sl, name) for name in sl.__all__})
