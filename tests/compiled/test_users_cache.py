"""Users' compiled code on disk: it is found again, and never when anything in it has changed."""

import os
import subprocess
import sys
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import sterling as sl
from sterling.compiled import bind, cache, kernel
from sterling.compiled.internals import exporting

PRELUDE = """
import enum, math, types
from typing import NamedTuple
import numba, numpy as np, sterling as sl
"""
SUBJECT = """
@sl.part
class Subject(NamedTuple):
    scale: float

    def run(self):
        return {}

    def describe(self):
        return NEVER_COMPILED
NEVER_COMPILED = np.random.default_rng().random()
"""


@kernel
def _call(subject):
    return subject.run() + 0.0


@pytest.fixture
def evaluate(tmp_path, monkeypatch, caplog):
    """Run a script with new objects throughout. Return its result, and whether it compiled."""
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path)
    caplog.set_level("INFO", "sterling.compiled")

    def evaluate(definitions, expression):
        caplog.clear()
        names = {"__name__": "script"}
        exec(PRELUDE + definitions + SUBJECT.format(expression), names)
        result = bind(_call, names["Subject"](2.0))()
        return result, "Compiling" in caplog.text

    return evaluate


CHANGES = {
    "a constant": ("", "self.scale * {}"),
    "a global": ("RATE = {}", "self.scale * RATE"),
    "a global's type": ("RATE = [1, 1.5, 1.5, np.float32(3)][{}]", "self.scale * int(RATE)"),
    "a helper": ("inner = sl.part(lambda: {})\nouter = sl.part(lambda: inner())", "2 * outer()"),
    "a default": ("rate = sl.part(lambda value={}: value)", "2 * rate()"),
    "a closure": ("rate = (lambda value: sl.part(lambda: value))({})", "2 * rate()"),
    "a module": ("config = types.ModuleType('config')\nconfig.RATE = {}", "2 * config.RATE"),
    "getattr": ("config = types.ModuleType('c')\nconfig.RATE = {}", "2 * getattr(config, 'RATE')"),
    "a module that has a list with the name of a field": (
        "config = types.ModuleType('config')\nconfig.RATE = {}\nconfig.scale = [object()]",
        "self.scale * config.RATE",
    ),
    "the sign of a zero": ("ZERO = [0, -0.0, 0, 0.0][{}]", "4 + math.copysign(2, ZERO)"),
    "a tuple in a tuple": ("RATES = (0.5, (0, {}))", "2 * RATES[1][1]"),
    "the order of fields": (
        "Price = NamedTuple('Price', [('a', int), ('b', int)][:: 2 - {}])",
        "2 * Price(1, 3).a",
    ),
    "an enum": ("class Rate(enum.Enum):\n    USUAL = {}", "2 * Rate.USUAL.value"),
    "a function of math": ("f = [0, math.floor, 0, math.ceil][{}]", "4 * f(1.5) - 2"),
    "an array's shape": ("RATES = np.ones({})", "2 * len(RATES)"),
    "an array's strides": ("RATES = np.arange(6)[::{}][:2]", "2 * RATES[1]"),
}


@pytest.mark.parametrize(("definitions", "expression"), CHANGES.values(), ids=CHANGES)
def test_code_is_found_again_until_something_in_it_changes(evaluate, definitions, expression):
    def with_number(number):
        return evaluate(definitions.format(number), expression.format(number))

    assert with_number(1) == (2, True)
    assert with_number(3) == (6, True)
    if "RATES = np" not in definitions:  # In one process, another array needs other machine code.
        assert with_number(1) == (2, False)


UNKNOWN = {
    "a function of numba": ("rate = numba.njit(lambda: {})", "2 * rate()"),
    "a plain function": ("rate = numba.extending.register_jitable(lambda: {})", "2 * rate()"),
    "a lazy module": (
        "config = types.ModuleType('config')\nconfig.__getattr__ = {{'RATE': {}}}.get",
        "2 * config.RATE",
    ),
}


@pytest.mark.parametrize(("definitions", "expression"), UNKNOWN.values(), ids=UNKNOWN)
def test_code_that_reads_what_cannot_be_told_apart_is_not_kept(
    evaluate, tmp_path, definitions, expression
):
    assert evaluate(definitions.format(1), expression) == (2, True)
    assert evaluate(definitions.format(3), expression) == (6, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", ["[1.0]", "{1.0}", "{0: 1.0}"])
def test_no_list_set_or_dict_can_become_a_constant(evaluate, value):
    with pytest.raises(sl.SterlingError):
        evaluate(
            f"config = types.ModuleType('config')\nconfig.RATES = {value}", "len(config.RATES)"
        )


@sl.part
class _Holder(NamedTuple):
    held: object

    def run(self):
        return self.held["price"]


@sl.part
class _Number(NamedTuple):
    held: int

    def run(self):
        return self.held


def test_the_layout_of_a_record_and_the_size_of_an_integer_are_part_of_the_key():
    for columns in ([("price", "f8"), ("cost", "f8")], [("cost", "f8"), ("price", "i8")]):
        table = np.zeros(1, columns)
        table["price"] = 3
        assert bind(_call, _Holder(table[0]))() == 3
    assert [bind(_call, _Number(number))() for number in (2**63, -1)] == [2**63, -1]


def test_a_global_that_becomes_minus_zero_is_seen(evaluate):
    names = {"__name__": "script"}
    exec(PRELUDE + "ZERO = 0.0" + SUBJECT.format("math.copysign(1, ZERO)"), names)
    call = bind(_call, names["Subject"](2.0))
    assert call() == 1
    names["ZERO"] = -0.0
    assert call() == -1


def test_nothing_is_kept_or_read_once_numba_has_been_extended(evaluate, monkeypatch):
    assert evaluate("", "7") == (7, True)
    monkeypatch.setattr(exporting, "is_extended", lambda: True)
    assert evaluate("", "7") == (7, True)


def test_code_that_was_loaded_still_follows_its_globals(evaluate, monkeypatch):
    evaluate("RATE = 1.0", "RATE")
    names = {"__name__": "script"}
    exec(PRELUDE + "RATE = 1.0" + SUBJECT.format("RATE"), names)
    call = bind(_call, names["Subject"](2.0))
    assert call() == 1
    names["RATE"] = 4.0
    assert call() == 4


SCRIPT = """
import logging, sys
from typing import NamedTuple
import numba, numpy as np, sterling as sl
from sterling.compiled import bind, kernel
from sterling.compiled.internals.exporting import is_extended

logging.basicConfig(level=logging.INFO)
call = kernel(lambda subject: subject.run())

def subject_of(prices, shift):
    @sl.part
    class Subject(NamedTuple):
        unused: int

        def run(self):
            print("day", shift)
            if prices[0] < 0:
                raise ValueError("a price is negative")
            return (prices + shift)[1]

    return Subject(0)

first = float(sys.argv[1])
for price, shift in [(first, 0), (first + 1, 0), (first, 10)][:: int(sys.argv[2])]:
    print(bind(call, subject_of(np.full(2, price), shift))())
try:
    bind(call, subject_of(np.full(2, -1.0), 0))()
except ValueError as error:
    print(error)
print(is_extended())
numba.extending.overload(np.trapezoid)(lambda y: None)
print(is_extended())
"""


def test_another_process_gives_the_code_its_own_arrays(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", textwrap.dedent(SCRIPT), *arguments]
        environment = os.environ | {"STERLING_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.splitlines(), done.stderr.count("Compiling")

    ending = ["day 0", "a price is negative", "False", "True"]
    assert run("1", "1") == (["day 0", "1.0", "day 0", "2.0", "day 10", "11.0", *ending], 4)
    assert run("5", "-1") == (["day 10", "15.0", "day 0", "6.0", "day 0", "5.0", *ending], 0)


def test_the_entries_that_were_used_longest_ago_go_first_and_other_files_stay(tmp_path):
    old, new = (tmp_path / (digit * 16) for digit in "0a")
    entries = [folder / f"module.kernel-{i:024x}" for i, folder in enumerate([old, new, new, new])]
    others = [tmp_path / "notes.txt", new / "notes.txt"]
    for age, path in enumerate(others + entries):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(100))
        os.utime(path, (age, age))
    cache.trim(tmp_path, 250)
    assert {path for path in tmp_path.rglob("*") if path != new} == {*others, *entries[2:]}
