"""Users' compiled code: it sees what has changed, it may allocate, and its errors are short."""

import inspect
import math
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest

import sterling as sl
from sterling.compiled import PythonCall, bind, kernel, part


@kernel
def _call(subject, row):
    return subject.run(row) + 0.0


def bound(method, **fields):
    """A compiled call of `method(self, row)`, on a part with these fields, and the row 1, 2, 3."""
    fields = fields or {"scale": 2.0}
    base = NamedTuple("Subject", [(name, object) for name in fields])
    base.run = method
    return bind(_call, part(base)(**fields), np.array([1.0, 2.0, 3.0]))


PRICE = 1.0
PRICES = np.array([1.0, 2.0])
NESTED = (1.0, np.array([1.0]))
LISTED = [1.0, 2.0]
config = types.ModuleType("config")
config.RATE = 1.0


@part
def takings(units):
    return units * PRICE


@part
def rate_in(module):
    return module.RATE


@pytest.fixture
def rebind(monkeypatch):
    return lambda name, value: monkeypatch.setitem(globals(), name, value)


@pytest.fixture
def compilations(caplog):
    caplog.set_level("INFO", "sterling.compiled")
    return lambda: caplog.text.count("Compiling")


def test_a_changed_global_is_seen_through_a_helper(rebind, compilations):
    call = bound(lambda self, row: takings(self.scale))
    assert call() == 2
    rebind("PRICE", 5.0)
    assert call() == 10
    assert bound(lambda self, row: takings(3.0))() == 15
    before = compilations()
    rebind("PRICE", float("5"))
    rebind("scale", 7.0)
    assert call() == 10
    assert compilations() == before


def test_a_new_part_does_not_reuse_a_stale_helper(rebind):
    assert bound(lambda self, row: takings(1.0))() == 1
    rebind("PRICE", 4.0)
    assert bound(lambda self, row: takings(1.0))() == 4


def test_a_helper_that_is_defined_again_or_reloaded(rebind):
    call = bound(lambda self, row: takings(3.0))
    assert call() == 3
    rebind("takings", part(lambda units, price=7.0: units * price))
    assert call() == 21
    takings.__defaults__ = (8.0,)
    assert call() == 24
    takings.__code__ = (lambda units, price: units + price).__code__
    assert call() == 11


def test_a_changed_closure_and_a_replaced_method():
    price = 1.0
    call = bound(lambda self, row: price)
    assert call() == 1
    price = 3.0
    assert call() == 3
    type(call.args[0]).run = lambda self, row: -1.0
    assert call() == -1


def test_a_changed_attribute_of_a_module(monkeypatch):
    call = bound(lambda self, row: rate_in(config))
    assert call() == 1
    monkeypatch.setattr(config, "RATE", 6.0)
    assert call() == 6


def test_an_attribute_that_is_read_by_its_name(monkeypatch):
    call = bound(lambda self, row: getattr(config, "RATE", 0.0))
    assert call() == 1
    monkeypatch.setattr(config, "RATE", 3.0)
    assert call() == 3
    with pytest.raises(sl.SterlingError, match="no attribute 'TAX'"):  # So none need be watched.
        bound(lambda self, row: hasattr(config, "TAX"))


@pytest.mark.parametrize("size", [2, 200_000])
def test_a_global_array_is_read_in_place(size, rebind, compilations):
    rebind("PRICES", np.ones(size))
    rebind("NESTED", (1.0, np.ones(4)[::2]))
    call = bound(lambda self, row: PRICES[1] + NESTED[1][1])
    assert call() == 2
    before = compilations()
    PRICES[1], NESTED[1][1] = 10, 20
    assert call() == 30
    assert compilations() == before
    rebind("PRICES", np.zeros(2))
    assert call() == 20


def test_a_change_in_the_middle_of_a_call_is_refused(rebind):
    def run(self, row):
        self.callback.run()
        return PRICE

    change = PythonCall(lambda _: rebind("PRICE", 2.0))
    with pytest.raises(sl.SterlingError, match="PRICE changed while"):
        bound(run, callback=change.callback)()


def test_a_simulator_and_a_learner_that_were_made_before_the_change(rebind):
    @sl.part
    class Shop(NamedTuple):
        units: float

        def start(self, out, rng):
            out[0] = 0

        def sample(self, state, action, out, rng):
            return takings(self.units) * np.max(np.exp(state)), True

    learner = sl.train(sl.QLearning(), sl.Simulator(Shop(3.0), 1, 2), steps=2, seed=0)
    rebind("PRICE", 5.0)
    assert learner.train(2).returns.tolist() == [3, 3, 15, 15]


def _with_a_list(self, row):
    values = [1.0, 2.0]
    values.append(row[2])
    return sum(values)


def _in_place(self, row):
    row[:] *= 0.5
    return row[2]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (lambda self, row: np.max(row), 3),
        (lambda self, row: np.exp(row)[1], math.e**2),
        (_with_a_list, 6),
        (_in_place, 1.5),
    ],
)
def test_code_may_allocate(method, expected):
    assert bound(method)() == pytest.approx(expected)


def test_arrays_are_freed_once_where_a_user_calls_numba_too():
    from numba.core.runtime import _nrt_python, rtsys

    same = numba.njit(lambda row: row)
    doubled = numba.njit(lambda row: row * 2)
    calls = [
        bound(lambda self, row: same(row * 2)[2]),
        bound(lambda self, row: doubled(row)[2]),
    ]
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        assert [call() for call in calls] == [6, 6]
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert after.mi_alloc - before.mi_alloc == after.mi_free - before.mi_free > 0


def plain(x):
    return x


def _assigns(self, row):
    total = row[0]
    self.scale += 1  # here
    return total


def _undecorated(self, row):
    return plain(1.0)  # here


def _misspelled(self, row):
    return self.scael  # here


def _unstable(self, row):
    if row[0] > 0:
        return 1.0, True  # here
    return 1.0  # here


def _undefined(self, row):
    total = row[0]
    return total + nowhere  # here  # noqa: F821


def _global_list(self, row):
    return LISTED[0]  # here


def _float_index(self, row):
    return row[row[0]]  # here


def _writes_a_global(self, row):
    PRICES[0] = 1  # here
    return 0.0


def _other(self, row):
    return math.exp(row)  # here


@pytest.mark.parametrize(
    ("method", "fix"),
    [
        (_assigns, "keep scale in an array"),
        (_undecorated, "Put @sl.part above `def plain`"),
        (_misspelled, "did you mean scale?"),
        (_unstable, "Make every return give"),
        (_undefined, "nowhere is not defined"),
        (_global_list, "cannot read the list LISTED"),
        (_float_index, "convert it with int()"),
        (_writes_a_global, "read-only"),
        (_other, "it has no exp(array(float64, 1d, C))"),
    ],
)
def test_an_error_is_the_users_line_and_a_fix(method, fix):
    with pytest.raises(sl.SterlingError) as caught:
        bound(method)
    place, source, sentence = str(caught.value).splitlines()
    lines, first = inspect.getsourcelines(method)
    marked = {
        (f"{__file__}, line {number}, in {method.__name__}:", line.strip())
        for number, line in enumerate(lines, first)
        if "# here" in line
    }
    assert (place, source.strip()) in marked
    assert fix in sentence


def test_an_error_names_the_innermost_function_and_can_be_mended(rebind):
    rebind("takings", part(lambda units: plain(units)))
    rebind("plain", lambda x: x + 1)

    def run(self, row):
        return takings(1.0)

    with pytest.raises(sl.SterlingError, match=r"in <lambda>:\n.*plain\(units\)"):
        bound(run)
    part(plain)
    assert bound(run)() == 2


def test_a_method_that_does_not_fit_its_caller():
    with pytest.raises(sl.SterlingError, match=r"^A method of Subject .*too many positional"):
        bound(lambda self: 1.0)


def test_randomness_that_no_seed_reaches_is_refused():
    def run(self, row):
        return np.random.rand()

    with pytest.raises(sl.SterlingError, match=r"np.random.rand\(\)\nThis ignores seed="):
        bound(run)


def test_a_sample_with_one_result_is_named():
    @part
    class Shop(NamedTuple):
        price: float

        def start(self, out, rng):
            out[0] = 0

        def sample(self, state, action, out, rng):
            return self.price

    with pytest.raises(sl.SterlingError, match=r"in sample:\n.*\nsample must return two values"):
        sl.evaluate("random", sl.Simulator(Shop(1.0), 1, 2), episodes=2)
