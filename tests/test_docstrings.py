"""`help()` teaches each public name: its parameters, its result and an example that runs."""

import dataclasses
import doctest
import inspect
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import sterling as sl

NAMES = [name for name in sl.__all__ if callable(getattr(sl, name))]
FUNCTIONS = [name for name in NAMES if inspect.isfunction(getattr(sl, name))]


def public_methods(name):
    owner = getattr(sl, name)
    if not inspect.isclass(owner):
        return []
    members = inspect.getmembers(owner, inspect.isroutine)
    return [
        (f"{name}.{member}", method)
        for member, method in members
        if not member.startswith("_")
        and (inspect.getmodule(method) or np).__name__[:8] == "sterling"
    ]


def undescribed(item):
    """The parameters that the docstring does not name, in a list of them or in backquotes."""
    text = inspect.getdoc(item) or ""
    listed = " ".join(re.findall(r"^(\*{0,2}\w[\w, *]*?)(?: :.*)?$\n    \S", text, re.M))
    described = set(re.findall(r"\w+", listed)) | set(re.findall(r"`(\w+)", text))
    parameters = inspect.signature(item).parameters
    return [p for p in parameters if p not in described | {"self"} and not p.startswith("_")]


def is_made_by_users(item):
    """A result is only ever returned, so it lists Attributes where others list Parameters."""
    is_result = "Attributes\n---" in (inspect.getdoc(item) or "")
    is_error = inspect.isclass(item) and issubclass(item, BaseException)
    return not (is_result or is_error)


@pytest.mark.parametrize("name", NAMES)
def test_each_parameter_is_described(name):
    item = getattr(sl, name)
    assert inspect.getdoc(item)
    if dataclasses.is_dataclass(item):
        assert not item.__doc__.startswith(f"{name}(")
    if is_made_by_users(item):
        assert undescribed(item) == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_a_result_and_an_example(name):
    text = inspect.getdoc(getattr(sl, name))
    assert re.search(r"^(Returns|Yields)\n---", text, re.M)
    assert ">>>" in text


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for title, item in [(name, getattr(sl, name)), *public_methods(name)]:
        text = inspect.getdoc(item) or ""
        runner.run(doctest.DocTestParser().get_doctest(text, {"sl": sl, "np": np}, title, None, 0))
    assert runner.failures == 0
