"""Comparisons in users' scripts, which have no `__main__` guard."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from sterling.compiled.threads import cores

pytestmark = pytest.mark.skipif(cores() < 2, reason="one core needs no processes")

SHOP = """
    import enum, os, time
    from dataclasses import dataclass
    from random import random
    import gymnasium, numpy as np
    import scipy.stats
    import prices

    NOISE = scipy.stats.norm()
    CAPACITY = 3

    class Mode(enum.Enum):
        OPEN = 1

    @dataclass
    class Till:
        float_: float = 0.0

    def takings(shelf):
        return prices.PRICE * shelf.sum() + 0 * random() * NOISE.rvs()

    class Shop(gymnasium.Env):
        observation_space = gymnasium.spaces.Discrete(1)
        action_space = gymnasium.spaces.Discrete(2)
        mode = Mode.OPEN
        days = {"mon", "tue", "wed", "thu"}

        def reset(self, *, seed=None, options=None):
            self.shelf, self.till = np.zeros(10), Till()
            self.shelf[:CAPACITY] = "mon" in {"mon", "sat", "sun"}
            return 0, {}

        def step(self, action):
            return 0, float(takings(self.shelf)), True, False, {}
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_modules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    Path("shop.py").write_text(textwrap.dedent(SHOP))
    Path("prices.py").write_text("PRICE = 1\n")


@pytest.fixture
def start():
    """Starts a script, which ends with the test, as do its workers."""
    started = []

    def start(*pieces):
        code = "".join(map(textwrap.dedent, ["import sterling as sl\n", *pieces]))
        Path("script.py").write_text(code)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(psutil.Popen([sys.executable, "script.py"], start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            for one in [*process.children(recursive=True), process]:
                one.kill()


def finish(process):
    printed, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors[-2_000:]
    return printed.splitlines(), errors


def test_an_env_that_uses_openmp_runs_in_other_processes(start):
    script = """
        from sklearn.ensemble import HistGradientBoostingRegressor

        X = np.random.default_rng(0).random((500, 3))
        demand = HistGradientBoostingRegressor(max_iter=3).fit(X, np.full(500, 4.0))

        class Forecast(Shop):
            def step(self, action):
                return 0, float(demand.predict(X[[action]])[0]), True, False, {}

        gymnasium.register("Forecast-v0", "__main__:Forecast")
        parent = os.getpid()

        def mean_elsewhere(learner):
            return learner.returns.mean() * (os.getpid() != parent)

        make = lambda: gymnasium.make("Forecast-v0", disable_env_checker=True)
        table = sl.compare(sl.QLearning(), make, steps=10, seeds=2, metric=mean_elsewhere)
        print(table.runs["mean"].round(6).tolist())
    """
    assert finish(start(SHOP, script)) == (["[4.0, 4.0]"], "")


def test_what_other_processes_would_get_wrong_runs_in_this_one(start):
    module = """
        from shop import Shop

        LATEST = {"stock": 0}

        class Counted(Shop):
            def step(self, action):
                LATEST["stock"] = 7
                return super().step(action)
    """
    Path("counted.py").write_text(textwrap.dedent(module))
    script = """
        import threading
        import prices, shop

        def means(problem, **options):
            return sl.compare(sl.QLearning(), problem, 10, seeds=2, **options).runs["mean"].tolist()

        from counted import LATEST, Counted

        print(means(Counted, metric=lambda learner: LATEST["stock"]))
        prices.PRICE = 2
        print(means(shop.Shop))
        lock = threading.Lock()
        print(means(shop.Shop, metric=lambda learner: 5 + lock.locked()))
    """
    printed, errors = finish(start(script))
    assert printed == ["[7.0, 7.0]", "[6.0, 6.0]", "[5.0, 5.0]"]
    assert "a second copy of counted.LATEST" in errors
    assert "a fresh import gives another value of prices.PRICE" in errors
    assert "cannot pickle '_thread.lock'" in errors


RESUMING = """
    def attempt():
        try:
            table = sl.compare(sl.QLearning(), Shop, steps=10, seeds=2, out="runs")
            print(table.runs["mean"].tolist())
        except sl.SterlingError as error:
            print(str(error).partition("differs in: ")[2].partition(". Give")[0])

    attempt()
"""


@pytest.mark.parametrize("home", ["", "shop."], ids=["script", "module"])
def test_an_unchanged_script_resumes_and_a_changed_one_is_refused(start, home):
    opening = "import shop, prices\nfrom shop import Shop\n" if home else SHOP
    assert finish(start(opening, RESUMING)) == (["[3.0, 3.0]"], "")
    before = {path: path.stat().st_mtime_ns for path in Path("runs").iterdir()}
    changes = """
        from unittest.mock import patch
        import sys

        home = sys.modules[Shop.__module__]
        for owner, name, value in [
            (home, "CAPACITY", 8),
            (home, "takings", lambda shelf: 0.0),
            (prices, "PRICE", 2),
            (Shop, "days", {"sun"}),
        ]:
            with patch.object(owner, name, value):
                attempt()
    """
    printed, _ = finish(start("# Every line has moved.\n", opening, RESUMING, changes))
    assert printed == [
        "[3.0, 3.0]",
        f"the value of {home}CAPACITY",
        f"the value of {home}takings",
        "the value of prices.PRICE",
        "problem",
    ]
    assert before == {path: path.stat().st_mtime_ns for path in Path("runs").iterdir()}


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group")
@pytest.mark.parametrize("ending", ["Ctrl-C", "a killed worker"])
def test_a_comparison_ends_at_once_with_its_workers(start, ending):
    script = """
        def hang(learner):
            open(f"worker-{os.getpid()}", "w").close()
            time.sleep(600)

        try:
            sl.compare(sl.QLearning(), "forest", steps=10, seeds=50, metric=hang)
        except (KeyboardInterrupt, sl.SterlingError) as error:
            print(type(error).__name__, str(error)[:21])
    """
    process = start("import os, time\n", script)
    deadline = time.monotonic() + 240
    while len(marks := list(Path().glob("worker-*"))) < min(cores(), 50):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)
    workers = [psutil.Process(int(mark.name.removeprefix("worker-"))) for mark in marks]
    if ending == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
        expected = "KeyboardInterrupt "
    else:
        workers[0].kill()
        expected = "SterlingError The workers were lost"
    assert finish(process) == ([expected], "")
    assert not any(worker.is_running() for worker in workers)
