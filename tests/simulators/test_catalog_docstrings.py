"""Each function of the catalog describes its parameters, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import sterling as sl

FUNCTIONS = [name for name in sl.problems.__all__ if name.islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring(name):
    function = getattr(sl.problems, name)
    text = inspect.getdoc(function)
    described = ", ".join(re.findall(r"^([\w, ]+) : ", text, re.M))
    assert described == ", ".join(inspect.signature(function).parameters)
    example = doctest.DocTestParser().get_doctest(text, {"sl": sl}, name, None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 1)
