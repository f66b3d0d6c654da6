"""Every example in the manual runs, and prints what the manual says."""

import dataclasses
import doctest
import inspect
import re
import shlex
import shutil
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

import sterling as sl
from sterling.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|pycon|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
@patch.dict("sterling.agents.AGENTS")
@patch.dict("sterling.problems.CATALOG")
@patch.dict("sterling.formats.tables.READERS")
@patch.dict("sterling.formats.tables.WRITERS")
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    names = vars(module)
    for language, code in blocks(page):
        if ".prism" in code and not find_spec("stormpy"):
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
            names.update(test.globs)
        else:
            for line in code.splitlines():
                monkeypatch.setattr(sys, "argv", shlex.split(line))
                with pytest.raises(SystemExit) as stop:
                    main()
                assert stop.value.code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(
        r"\]\(([\w/.-]+\.md)(?:#([\w-]+))?\)", page.read_text("utf-8")
    ):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
        anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors


@pytest.mark.parametrize("name", ["choosing.md", "glossary.md"])
def test_the_guides_name_only_what_exists(name):
    code = " ".join(re.findall(r"`(.*?)`", (ROOT / "docs" / name).read_text("utf-8")))
    assert set(re.findall(r"\b[A-Z]\w+", code)) <= set(sl.__all__)
    items = [getattr(sl, one) for one in sl.__all__]
    takers = [item for item in items if inspect.isfunction(item) or dataclasses.is_dataclass(item)]
    takers.append(sl.Network)
    parameters = {name for item in takers for name in inspect.signature(item).parameters}
    assert set(re.findall(r"(\w+)=", code)) <= parameters


def test_the_first_command_of_the_readme():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "taxi.py"], text=True)
    assert output.count("6.3275") == 3


def test_the_site_builds_with_every_page_and_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "reference.html").read_text("utf-8")
    assert [name for name in sl.__all__ if f'.{name}"' not in reference] == []
