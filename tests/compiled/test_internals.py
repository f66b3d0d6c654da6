"""What compiled/internals relies on in Numba. A failure here says which trick to mend.

test_users_code.py covers users' pipeline, forgetting, and mixing reference counts, and
tests/models/test_compiled_functions.py covers folds, functions as arguments and tuples.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given, strategies as st

import sterling
from sterling.compiled import Callbacks, bind, kernel, part
from sterling.compiled.blas import AS_IS, TRANSPOSED, Multiplier
from sterling.compiled.cache import DiskCache
from sterling.compiled.hints import rarely
from sterling.compiled.internals import caching, calls, pipelines, runtime, users_parts
from sterling.compiled.linked import Linked, routine
from sterling.compiled.queue import PriorityQueue


def test_one_package_uses_numbas_private_interface():
    private = re.compile(r"numba\.core|llvmlite|\b_nrt\b|\._cache\b|\.overloads\b")
    files = (Path(sterling.__file__).parent / "compiled").glob("*.py")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == []


class Memory(dict):
    def load(self, signature, machine):
        return self.get((signature, machine))

    def save(self, signature, machine, dump):
        self[signature, machine] = dump()


def _highest(queue):
    return queue.highest()


def test_the_packages_parts_follow_their_kernel_and_are_inlined():
    def code(enabled):
        dispatcher = caching.cached(_highest, Memory(), **runtime.runtime_option(enabled))
        assert dispatcher(PriorityQueue(np.array([0.0, 3.0]))) == 3
        return next(iter(dispatcher.inspect_llvm().values()))

    assert "NRT_" in code(True)
    without = code(False)
    assert "NRT_" not in without
    assert not re.search(r"call .*Queue7highest", without)


def test_inlined_parts_get_no_machine_code():
    def make(compiler):
        dispatcher = numba.njit(pipeline_class=compiler, no_cpython_wrapper=True)(lambda: 1)
        return calls.address_of(dispatcher, ())

    assert make(pipelines.PartCompiler) == 0
    assert make(users_parts.UsersCompiler) != 0
    for name in ("_optimize_final_module", "_finalize_final_module"):
        assert hasattr(numba.core.codegen.JITCodeLibrary, name)


def test_code_comes_back_from_a_store():
    store = Memory()
    assert caching.cached(lambda x: x + 1, store)(1) == 2
    assert caching.cached(lambda x: None, store)(1) == 2


def test_compiling_holds_the_lock():
    class Watching(Memory):
        def load(self, signature, machine):
            self["locked"] = runtime.compiler_lock.is_locked()

    caching.cached(lambda: 1, store := Watching())()
    assert store["locked"]


@part
class One(NamedTuple):
    x: float

    def get(self):
        return self.x


@part
class Two(NamedTuple):
    x: float

    def get(self):
        return 2 * self.x


@kernel
def _both(one, two):
    return one.get(), two.get()


def test_each_class_has_its_own_methods():
    assert bind(_both, One(1.0), Two(1.0))() == (1, 2)


@routine
def _store(queue, number):
    if number < 0:
        raise FloatingPointError
    queue.priority[0] = number


def test_calls_by_address():
    @numba.njit
    def call(linked, queue, number, callback, blas, a, c):
        linked.call(queue, number)
        callback.run_with(7)
        blas.multiply((2, 2, 2), (a, 2, AS_IS), (a, 2, TRANSPOSED), 0.0, (c, 2, AS_IS))

    queue, callbacks, heard = PriorityQueue.of(1), Callbacks(), []
    a, c = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    others = callbacks.add(heard.append), Multiplier.here(), a, c
    linked = Linked.to(_store, queue)
    call(linked, queue, 5.0, *others)
    assert (queue.priority[0], heard, c.tolist()) == (5, [7], [1, 3, 3, 13])
    with pytest.raises(FloatingPointError):
        call(linked, queue, -1.0, *others)


def test_a_rare_branch_is_taken_when_its_condition_holds():
    sign = numba.njit(lambda x: -1 if rarely(x < 0) else 1)
    assert [sign(-3), sign(3)] == [-1, 1]


def test_only_the_entry_of_a_kernel_is_left_unoptimized(monkeypatch):
    monkeypatch.setattr(DiskCache, "load", lambda *_: None)
    monkeypatch.setattr(DiskCache, "save", lambda *_: None)
    double = kernel(lambda x: 2 * x)
    assert double(4) == 8
    [code] = double.inspect_llvm().values()
    [name] = re.findall(r"; Function Attrs: .*optnone.*\ndefine .*?@(\w+)", code)
    assert name.startswith("_ZN7cpython")


@kernel
def _product(blas, shape, a, reading, b, keep, c):
    rows, inner, columns = shape
    stride = inner if reading == AS_IS else rows
    blas.multiply(shape, (a, stride, reading), (b, columns, AS_IS), keep, (c, columns, AS_IS))


@pytest.mark.parametrize("keep", [0.0, 1.0])
@pytest.mark.parametrize("reading", [AS_IS, TRANSPOSED])
@pytest.mark.parametrize("shape", [(1, 1, 16), (11, 5, 48), (14, 33, 32), (6, 3, 17), (9, 70, 1)])
def test_a_product_by_tiles_is_numpys(shape, reading, keep):
    rows, inner, columns = shape
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, inner), np.float32), rng.random((inner, columns), np.float32)
    c = np.full(rows * columns + 16, 2.0 if keep else np.nan, np.float32)
    stored = a if reading == AS_IS else a.T
    _product(Multiplier.here(), shape, stored.flatten(), reading, b.ravel(), keep, c)
    assert c[:-16] == pytest.approx((a @ b).ravel() + 2 * keep, rel=1e-5)
    np.testing.assert_equal(c[-16:], 2.0 if keep else np.nan)


@kernel
def _move_items(cube, flags, i, j, k):
    cube[k, j, i] = cube[i, j, k] + 0.75
    flags[i] = not flags[j]
    return cube[-1, 0, k], flags[i]


@given(st.integers(-3, 2), st.integers(-3, 2), st.integers(0, 2))
def test_items_are_found_where_numpy_finds_them(i, j, k):
    cube, flags = np.arange(60, dtype=np.int32).reshape(3, 4, 5), np.arange(4) % 3 == 0
    twins = cube.copy(), flags.copy()
    assert _move_items(cube, flags, i, j, np.uint32(k)) == _move_items.py_func(*twins, i, j, k)
    np.testing.assert_equal((cube, flags), twins)
