"""Comparisons on executors and clusters, and ones that are killed and resumed."""

import dataclasses
import json
import multiprocessing
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
import pandas as pd
import psutil
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import sterling as sl
from sterling.comparison import cluster, payload
from sterling.compiled import is_compiled
from sterling.compiled.threads import cores

AGENTS = {"sarsa": sl.Sarsa(epsilon=0.1), "q": sl.QLearning(epsilon=0.1)}
SMALL = {"agents": AGENTS, "problem": "cliff-walking", "steps": 2_000, "seeds": 3}
LONG = "sarsa q-learning Taxi-v4 --steps 4e6 --seeds 12 --points 4 --json"


def same(one, other):
    return one.runs.equals(other.runs) and one.curves.equals(other.curves)


def stored(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("*.npz")}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(line, **options):
    command = [sys.executable, "-m", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def dask(workers, folder):
    """A scheduler's address, and its process and the workers'."""
    from distributed import Client

    address = f"tcp://127.0.0.1:{(port := free_port())}"
    shared = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    lines = [f"dask scheduler --port {port} {shared}"]
    lines += [f"dask worker {address} --nthreads 1 --no-nanny {shared}"] * workers
    with ExitStack() as stack:
        processes = [stack.enter_context(start(line, cwd=folder)) for line in lines]
        for process in processes:
            stack.callback(process.kill)
        with Client(address, timeout=60, set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, timeout=60)
            yield address, client, processes


@pytest.fixture(scope="module")
def on_one_machine():
    return json.loads(start(f"sterling compare {LONG}").communicate()[0])


def own_simulator():
    """Being local, its parts are sent whole, as those of a notebook are."""

    @sl.part
    def pay(action):
        return 1.0 * action

    @sl.part
    class Toss(NamedTuple):
        bias: float

        def start(self, out, rng):
            out[0] = 0

        def sample(self, state, action, out, rng):
            return pay(action), rng.random() < self.bias

    return sl.Simulator(Toss(0.3), 1, 2)


def test_executors_change_no_result():
    def compiled_return(learner):
        return is_compiled(learner._run.source.simulator) and learner.returns.sum()

    cases = [
        SMALL | {"metric": "gap", "discount": 0.9},
        SMALL | {"problem": lambda: gymnasium.make("FrozenLake-v1"), "steps": 300},
        SMALL | {"agents": sl.QLearning(), "problem": own_simulator(), "metric": compiled_return},
    ]
    spawning = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with spawning, ThreadPoolExecutor(2) as threads:
        for case in cases:
            here = sl.compare(**case)
            assert same(here, sl.compare(**case, executor=spawning))
            assert same(here, sl.compare(**case, executor=threads))


@pytest.mark.skipif(cores() < 2, reason="one core needs no processes")
def test_many_short_runs_that_pause_share_processes_that_are_kept(tmp_path, monkeypatch):
    def children():
        return {child.pid for child in psutil.Process().children()}

    monkeypatch.chdir(tmp_path)  # A pool is kept for its working folder.
    case = SMALL | {"steps": 100, "seeds": 100, "metric": "value_error", "points": 2}
    before = children()
    first = sl.compare(**case)
    assert len(started := children() - before) >= 2
    assert same(first, sl.compare(**case))
    assert children() - before == started
    with ThreadPoolExecutor(1) as thread:
        assert same(first, sl.compare(**case, executor=thread))


class Elsewhere:
    """Runs at once, as if on a machine that shares no files."""

    def submit(self, function, version, key, content, trials):
        payload._loaded.clear()
        content = content if isinstance(content, bytes) else content + "-elsewhere"
        with ThreadPoolExecutor() as pool:
            return pool.submit(function, version, key, content, trials)


def test_an_executor_on_another_machine():
    assert same(sl.compare(**SMALL), sl.compare(**SMALL, executor=Elsewhere()))


def test_a_cluster(tmp_path, on_one_machine):
    with dask(2, tmp_path) as (address, client, (scheduler, worker, _)):
        rng = np.random.default_rng(0)
        P, R = rng.dirichlet(np.ones(300), (300, 4)), rng.normal(size=(300, 4))
        case = SMALL | {"problem": sl.MDP.from_arrays(P, R, 0.9), "metric": "gap", "seeds": 10}
        assert same(sl.compare(**case), sl.compare(**case, executor=client.get_executor()))
        fetched = client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total)
        assert sum(fetched.values()) <= 1, "one worker has the model, and the other fetches it once"

        study = sl.problems.forest, {"fire": (0, 0.5)}, None, 120
        there = sl.sensitivity(*study, one_way=False, executor=client)
        assert there.values.equals(sl.sensitivity(*study, one_way=False).values)

        run = start(f"sterling compare {LONG} --cluster {address} --out {tmp_path}/runs")
        wait_for(lambda: len(stored(tmp_path / "runs")) >= 3)
        worker.kill()
        assert len(stored(tmp_path / "runs")) < 24
        assert json.loads(run.communicate()[0]) == on_one_machine

        wait_for(lambda: len(client.nthreads()) == 1)
        client.run(exec, "import sterling; sterling.__version__ = '0.0.9'")
        with pytest.raises(sl.SterlingError, match=r"worker at tcp.* has Sterling 0\.0\.9"):
            sl.compare(**SMALL, executor=client)
        client.run(exec, f"import sterling; sterling.__version__ = {sl.__version__!r}")

        run = start(f"sterling compare {LONG} --cluster {address} --out {tmp_path}/cut")
        wait_for(lambda: stored(tmp_path / "cut"))
        scheduler.kill()
        assert run.wait(60) == 2
        assert stored(tmp_path / "cut")


def test_a_cluster_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_ANSWER_SECONDS", 1)
    for address in (f"tcp://127.0.0.1:{free_port()}", "nonsense://"):
        with pytest.raises(sl.SterlingError, match="No Dask scheduler answers"):
            sl.compare(**SMALL, executor=address)
    with dask(0, tmp_path) as (address, *_), pytest.raises(sl.SterlingError, match="no workers"):
        sl.compare(**SMALL, executor=address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sl.SterlingError, match=r"pip install '\.\[cluster\]'"):
        sl.compare(**SMALL, executor=address)


def test_a_killed_comparison_repeats_no_run(tmp_path, on_one_machine):
    run = start(line := f"sterling compare {LONG} --out {tmp_path}")
    wait_for(lambda: len(stored(tmp_path)) >= 3)
    run.kill()
    run.communicate()
    assert len(before := stored(tmp_path)) < 24
    assert json.loads(start(line).communicate()[0]) == on_one_machine
    assert before.items() < stored(tmp_path).items()
    assert pd.read_csv(tmp_path / "table.csv")["mean"].tolist() == pytest.approx(
        on_one_machine["mean"]
    )


@pytest.mark.skipif(cores() < 2, reason="one core needs no processes")
def test_workers_end_with_their_parent(tmp_path):
    runs = "sarsa Taxi-v4 --steps 1e6 --seeds 999 --metric value_error"
    run = start(f"sterling compare {runs} --out {tmp_path}")
    wait_for(lambda: stored(tmp_path))
    children = psutil.Process(run.pid).children()
    run.kill()
    run.communicate()  # It returns once no child holds the pipe.
    assert children


def test_a_callback_streams_progress_and_can_stop():
    seen = []
    whole = sl.train(
        sl.QLearning(), "Taxi-v4", 500_000, seed=0, callback=lambda x: seen.append(x.steps)
    )
    assert seen == sorted(set(seen))
    assert (len(seen) > 1, seen[-1]) == (True, 500_000)
    cut = sl.train(sl.QLearning(), "Taxi-v4", 500_000, seed=0, callback=lambda x: x.steps > 100)
    assert 100 < cut.steps < 500_000
    assert (cut.train(500_000 - cut.steps).q == whole.q).all()
    with pytest.raises(FloatingPointError), np.errstate(all="raise"):
        whole.train(10, callback=lambda _: np.ones(1) / 0)
    with pytest.raises(sl.SterlingError, match="is training"):
        whole.train(10, callback=lambda learner: learner.train(1))
    with pytest.raises(sl.SterlingError, match="callback must be"):
        whole.train(10, callback=3)


def test_the_tree_of_a_search():
    searcher = sl.Searcher(sl.MCTS(simulations=500), "student", seed=0)
    assert searcher.tree().empty
    choice, tree = searcher.search("C1"), searcher.tree(2).set_index("line")
    firsts = choice.to_frame()
    assert tree.loc[[(action,) for action in firsts["action"]]].to_numpy().tolist() == (
        firsts[["visits", "q"]].to_numpy().tolist()
    )
    assert {line for line in tree.index if line[0] == "study"} == {
        ("study",),
        ("study", "study"),
        ("study", "sleep"),
    }


def test_an_env_that_the_script_registered(tmp_path, monkeypatch):
    def register(slippery):
        spec = dataclasses.replace(gymnasium.spec("FrozenLake-v1"), id="Mine-v0")
        spec.kwargs = {"is_slippery": slippery}
        spec.entry_point = lambda **options: Lake(**options)
        monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)

    class Lake(FrozenLakeEnv):
        pass

    case = SMALL | {"problem": "Mine-v0", "steps": 100, "metric": "length"}
    register(True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert same(sl.compare(**case, out=tmp_path), sl.compare(**case, executor=pool))
    register(False)
    with pytest.raises(sl.SterlingError, match="differs in: problem"):
        sl.compare(**case, out=tmp_path)
