"""Kills, full disks, threads, forks, Ctrl-C, and small files that ask for too much."""

import gzip
import os
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings, strategies as st
from pyarrow import parquet

import sterling as sl

HEADER = "state,action,next_state,probability,reward"
MACHINE = sl.read_model(Path(__file__).parents[2] / "examples" / "machine.csv", discount=0.95)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits or signals")


def script(code, folder):
    command = [sys.executable, "-u", "-c", f"import numpy as np, sterling as sl\n{code}"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def test_a_kill_during_saves_leaves_whole_files(tmp_path):
    code = """
learner = sl.train(sl.QLearning(), "Taxi-v4", 1_000)
while True:
    learner.save("a.sterling"), learner.policy.save("a.csv"), print()
"""
    with script(code, tmp_path) as run:
        for _ in range(5):
            run.stdout.readline()
        run.kill()
    assert sl.load(tmp_path / "a.sterling").steps == 1_000
    assert len(pd.read_csv(tmp_path / "a.csv")) == 500
    (draft := tmp_path / ".sterling-0.tmp").touch()
    os.utime(draft, (0, 0))
    sl.train(sl.QLearning(), "student", 1, checkpoint=tmp_path / "a.sterling")
    assert not draft.exists()


@on_linux
def test_a_full_disk_keeps_every_old_file(tmp_path):
    tables = [f"a.{ending}" for ending in ("csv", "csv.gz", "xlsx", "parquet", "npz", "mdp")]
    pictures = [f"a.{ending}" for ending in ("png", "jpg", "svg", "pdf")]
    for name in (*tables, *pictures, "a.sterling"):
        (tmp_path / name).write_text("old")
    code = f"""
import resource, signal, pytest, matplotlib.font_manager
best = sl.solve("forest")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
for write, names in [(best.model.save, {tables}), (best.plot, {pictures})]:
    for name in names:
        pytest.raises(sl.SterlingError, write, name).match("cannot write")
with pytest.raises(sl.SterlingError) as failure:
    sl.train(sl.QLearning(), "student", 99, checkpoint="a.sterling")
print(failure.value.learner.steps)
"""
    assert script(code, tmp_path).communicate()[0] == "99\n"
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"old"}


def test_a_learner_can_be_read_while_it_trains():
    learner = sl.train(sl.QLearning(), "Taxi-v4", 1, seed=0)
    (thread := threading.Thread(target=learner.train, args=[2e7])).start()
    while thread.is_alive():
        assert len(learner.returns) <= learner.episodes
    assert learner.steps == 2e7 + 1


@on_linux
def test_a_fork_while_another_thread_trains(tmp_path):
    code = """
import os, signal, threading
learner, started = sl.train(sl.QLearning(), "Taxi-v4", 1), threading.Event()
work = lambda: learner.train(1e15, callback=lambda _: started.set())
threading.Thread(target=work, daemon=True).start()
started.wait()
if not os.fork():
    signal.alarm(100)
    print(learner.policy(3) in range(6), round(sl.solve("student").start_value))
    os._exit(0)
os.wait()
os._exit(0)
"""
    assert script(code, tmp_path).communicate()[0] == "True 6\n"


@on_linux
@pytest.mark.parametrize(
    "call",
    [
        "sl.solve(model, 'linear_program')",
        "sl.evaluate('random', model, method='direct')",
        "sl.train(sl.PosteriorSampling(), taxi, len(model.states) ** 2)",
    ],
)
def test_ctrl_c_is_answered(call, tmp_path):
    code = f"""
from scipy import sparse
taxi = sl.MDP.from_gymnasium("Taxi-v4")
for size in (5, 20_000):
    to = np.random.default_rng(0).integers(size, size=8 * size)
    P = sparse.csr_array((np.full(8 * size, 0.25), to, 4 * np.arange(2 * size + 1)))
    model = sl.MDP.from_pairs(*np.divmod(np.arange(2 * size), 2), P, np.sin(to[::4]), 0.99)
    try:
        print(size)
        {call}
    except KeyboardInterrupt:
        print("stopped")
"""
    with script(code, tmp_path) as run:
        try:
            assert [run.stdout.readline() for _ in range(2)] == ["5\n", "20000\n"]
            time.sleep(1.5)
            run.send_signal(signal.SIGINT)
            assert run.communicate(timeout=30)[0] == "stopped\n"
        finally:
            run.kill()


@pytest.mark.parametrize("later", ["ok", '"7 inch'])
def test_a_stray_quote_swallows_no_rows(later, tmp_path):
    rows = ["a,x,b,1,1,ok", 'a,y,b,1,2,"5 inch', f"b,x,a,1,9,{later}", "b,y,a,1,7,ok"]
    (path := tmp_path / "a.csv").write_text("\n".join([HEADER + ",note", *rows]))
    with pytest.raises(sl.SterlingError, match="line 3: a quote is not closed"):
        sl.read_model(path)


def test_cells_and_headings_of_several_lines(tmp_path):
    text = f'A title\n{HEADER},"note\n(optional)"\n"a" ,x,a,1,1,"two\nlines"\n\na,y,a,1,2,\n'
    (path := tmp_path / "a.csv").write_text(text)
    assert sl.read_model(path).actions == ["x", "y"]
    path.write_text(text + "a,z,a,1,much,\n")
    with pytest.raises(sl.SterlingError, match="line 8"):
        sl.read_model(path)


@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".parquet"])
def test_labels_and_headings_that_look_like_code(ending, tmp_path):
    labels = ["=1+1", "\t=1", "@x", "-2+3", "<b>", "$x^$", "'; DROP TABLE t", "a\nb", "[red]x"]
    frame = pd.DataFrame({"state": labels, "action": "=go", "next_state": labels[::-1]})
    model = sl.MDP.from_table(frame.assign(probability=1, reward=1, **{"=waste": 2}), 0.5)
    model.save(path := tmp_path / f"a{ending}")
    assert sl.read_model(path).to_frame().equals(model.to_frame())
    sl.solve(model).plot(tmp_path / "a.svg")


def test_a_workbook_that_would_fill_memory(tmp_path):
    for name, rows in [("far.xlsx", {1_048_575: 25}), ("farther.xlsx", {1_048_575: 90})]:
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER.split(","))
            sheet.write(*rows.popitem(), "a stray note")
        with pytest.raises(sl.SterlingError, match="too large"):
            sl.read_model(tmp_path / name)
    long = sl.MDP.from_arrays([[[1]]], [1], axes="sas", states=["x" * 40_000])
    with pytest.raises(sl.SterlingError, match="too long for a cell"):
        long.save(tmp_path / "long.xlsx")


def test_other_small_files_that_unpack_to_a_lot(tmp_path):
    rows = dict.fromkeys(HEADER.split(","), np.zeros(2**14)) | {"probability": [2**-14] * 2**14}
    notes = pa.DictionaryArray.from_arrays(np.zeros(2**14, "i4"), ["x" * 10**5])
    times = pa.array(np.arange(2**14), pa.time64("ns"))
    table = pa.table(rows | {"note": notes, "at": times})
    parquet.write_table(table, tmp_path / "a.parquet", store_schema=False)
    assert sl.read_model(tmp_path / "a.parquet").states == [0]

    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(f"{HEADER}\n".encode() + b",\n" * 10**7))
    with pytest.raises(sl.SterlingError, match="blank, short rows"):
        sl.read_model(tmp_path / "a.csv.gz")

    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(2**27))
    with pytest.raises(sl.SterlingError, match="unpacks to far more"):
        sl.read_model(tmp_path / "a.npz")


READERS = {
    "model": (MACHINE, sl.read_model),
    "log": (sl.collect("random", MACHINE, steps=12, seed=0), sl.read_log),
    "policy": (sl.solve(MACHINE), lambda path: sl.evaluate(path, MACHINE)),
}


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".parquet"])
@pytest.mark.parametrize("kind", READERS)
@settings(max_examples=100)
@given(edits=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=3))
def test_only_clear_errors_come_out_of_damaged_tables(tmp_path_factory, kind, ending, edits):
    (thing, read), path = READERS[kind], tmp_path_factory.getbasetemp() / f"damaged{ending}"
    thing.save(path)
    content = bytearray(path.read_bytes())
    for share, byte in edits:
        content[int(share * len(content))] = byte
    path.write_bytes(content)
    try:
        outcome = repr(read(path))
    except sl.SterlingError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize("path", [None, 3, "a\0.csv", "x" * 300 + ".csv"])
def test_what_is_no_path(path):
    for write in (sl.train(sl.QLearning(), "student", 1).save, MACHINE.save):
        with pytest.raises(sl.SterlingError):
            write(path)
