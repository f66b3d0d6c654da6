"""`sterling course`: its marks, its code and its page."""

import ast
import builtins
import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

import sterling as sl
from sterling.course import run_course, running
from sterling.course.example import example
from sterling.course.show import Show

EXAMPLES = [one for lecture in running.LECTURES for one in running.examples_of(lecture)]


def read(report):
    return BeautifulSoup(report.page.read_text("utf-8"), "html.parser")


def course(*arguments):
    command = [sys.executable, "-m", "sterling", "course", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def quick_edition(tmp_path_factory):
    """Each lecture is run once, whichever tests read its page."""
    return functools.cache(lambda one: run_course([one], tmp_path_factory.mktemp("course"), True))


def test_the_command_prints_its_marks(tmp_path):
    result = course(1, "--quick", "--out", tmp_path, "--json")
    assert result.returncode == 0
    assert {mark["passed"] for mark in json.loads(result.stdout)["marks"]} == {True}
    assert (tmp_path / "index.html").is_file()


@pytest.mark.parametrize("lecture", running.LECTURES)
def test_every_mark_passes(lecture, quick_edition):
    report = quick_edition(lecture)
    assert [mark for mark in report.marks() if not mark["passed"]] == []
    assert report.passed
    text = report.page.read_text("utf-8")
    assert not re.search(r'(src|href)="(?!#|data:)|url\((?!#)|@import', text), "it works offline"
    ids = re.findall(r' id="(.*?)"', text)
    assert len(ids) == len(set(ids))
    sections = BeautifulSoup(text, "html.parser").select("section")
    assert len(sections) == len(running.examples_of(lecture))
    for section in sections:
        assert all(map(section.select, [".equation svg", "figure svg", ".work", ".pass"]))
        for picture in section.select("figure svg"):
            assert re.fullmatch(r".+: .+ against .+", picture["aria-label"]), "axes have labels"


@pytest.mark.parametrize("one", EXAMPLES, ids=lambda one: one.name)
def test_the_code_that_is_shown_needs_only_public_names(one):
    nodes = list(ast.walk(ast.parse(one.code(False)[0])))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    defined = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    defined |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    assert {node.id for node in names} - defined - set(dir(builtins)) <= {"np", "sl"}
    for node in nodes:
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            assert getattr(node.value, "id", "") != "sl" or node.attr in sl.__all__


def test_the_code_on_the_page_runs(tmp_path):
    names = {"sl": sl}
    exec(read(run_course([1], tmp_path)).select_one(".work").text, names)
    assert names["best"].value((0, 1)) == pytest.approx(24.4194, abs=1e-4)


@example("Wrong", "x", source="<b>Nobody</b>")
def wrong(show: Show):
    """It is off by one."""
    value = sl.solve("student").start_value

    show.near("The value", value, 7)
    show.near("Not a number", float("nan"), 0, 1)
    raise OSError("<script>")


def test_a_failure_is_marked_and_fails_the_command(tmp_path, monkeypatch, capsys):
    from sterling.cli.main import main

    monkeypatch.setattr(running, "examples_of", lambda _: [wrong])
    monkeypatch.setattr(sys, "argv", ["sterling", "course", "2", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match="1"):
        main()
    assert "0 of 3 pass" in capsys.readouterr().out
    page = BeautifulSoup((tmp_path / "index.html").read_text("utf-8"), "html.parser")
    assert len(page.select("table .fail")) == 3
    assert not page.select("section script, section b")


@pytest.mark.parametrize("lecture", ["11", "0", "two"])
def test_an_unknown_lecture(lecture, tmp_path):
    result = course(1, lecture, "--out", tmp_path / "page")
    assert (result.returncode, "Unknown lecture" in result.stderr) == (2, True)
    assert not (tmp_path / "page").exists()


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="there is no browser")
def test_the_page_in_a_browser(quick_edition):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    for argument in ["--headless=new", "--disable-dev-shm-usage", *quiet, *as_root]:
        options.add_argument(argument)
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        for lecture in (3, 4, 8):
            browser.get(quick_edition(lecture).page.as_uri())
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        sliders = [(3, "policy-evaluation", "sweep 2"), (8, "tree-search", "20 simulations")]
        for lecture, name, second in sliders:
            browser.get(quick_edition(lecture).page.as_uri())
            slider = browser.find_element("css selector", f"#{name} .slider")
            assert second not in slider.text
            slider.find_element("tag name", "input").send_keys(
                webdriver.Keys.HOME, webdriver.Keys.RIGHT
            )
            frames = slider.find_elements("css selector", "[data-label]")
            assert [second in frame.text for frame in frames if frame.is_displayed()] == [True]
        inks = []
        for scheme in ("light", "dark"):
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            label = browser.find_element("css selector", "figure text")
            inks.append(int(re.search(r"\d+", label.value_of_css_property("fill"))[0]))
        assert inks[0] < 100 < 200 < inks[1]
        assert browser.get_log("browser") == []


def test_the_calls_on_the_map_exist():
    page = (Path(__file__).parents[2] / "docs" / "course.md").read_text("utf-8")
    calls = re.findall(r"`([A-Z]\w+\((?!P\b)[^`]*\))`", page)
    assert len(calls) > 50
    for call in calls:
        assert eval(call, {name: getattr(sl, name) for name in sl.__all__})
