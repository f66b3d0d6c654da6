"""The folder of a comparison: what it resumes, what it refuses, and how it loads."""

import collections
import dataclasses
import functools
import json
import operator
import os
import shutil
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numba
import numpy as np
import pandas as pd
import pytest
import torch
from test_executors import AGENTS, SMALL, own_simulator, same, stored

import sterling as sl
from sterling.comparison.digests import Digester

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def compare():
    """`compare`, in a thread of this process."""
    with ThreadPoolExecutor(1) as executor:
        yield functools.partial(sl.compare, executor=executor)


def copy_of(name, folder):
    return shutil.copytree(FIXTURES / name, folder / "runs")


def test_a_folder_keeps_one_experiment(tmp_path, compare, capsys):
    def counted(learner):
        print(learner.seed, end=" ")
        return learner.episodes

    case = SMALL | {"metric": counted, "points": 1, "out": tmp_path}
    first = compare(**case)
    (tmp_path / "agent-1-seed-2.npz").write_bytes(b"cut short")
    assert same(first, compare(**case))
    compare(**case | {"seeds": 4, "problem": sl.problems.cliff_walking()})
    assert capsys.readouterr().out == "0 1 2 0 1 2 2 3 3 "
    before = stored(tmp_path)
    for change, name in [
        ({"agents": AGENTS | {"q": sl.QLearning(epsilon=0.2)}}, "agents"),
        ({"problem": "windy-gridworld"}, "problem"),
        ({"metric": lambda learner: learner.steps}, "metric"),
        ({"steps": 2_001}, "length"),
        ({"discount": 0.5}, "discount"),
    ]:
        with pytest.raises(
            sl.SterlingError, match=f"another experiment, which differs in: {name}[.,]"
        ):
            sl.compare(**case | change)
    assert stored(tmp_path) == before
    (tmp_path / "experiment.json").write_text("[")
    with pytest.raises(sl.SterlingError, match="damaged"):
        sl.compare(**case)
    (tmp_path / "experiment.json").unlink()
    with pytest.raises(sl.SterlingError, match="holds other files"):
        sl.compare(**case)


WATCHED = 0


def watched_weight(learner):
    weights = np.zeros((1, 2))
    weights[0, WATCHED] = 1
    return float((weights * [10, 20]).sum())


def test_a_changed_global_of_a_metric_is_refused(tmp_path, compare, monkeypatch):
    case = SMALL | {"metric": watched_weight, "points": 1, "out": tmp_path}
    assert compare(**case).to_frame()["final"].tolist() == pytest.approx([10, 10])
    monkeypatch.setitem(globals(), "WATCHED", 1)
    with pytest.raises(sl.SterlingError, match=r"differs in: the value of test_folders\.WATCHED\."):
        compare(**case)


def test_a_new_setting_is_no_difference_but_a_new_default_is(tmp_path):
    sl.compare(**SMALL, out=tmp_path)
    manifest = json.loads((path := tmp_path / "experiment.json").read_text())
    defaults = manifest["agents"][0]["defaults"]
    del defaults["trace_decay"]
    path.write_text(json.dumps(manifest))
    sl.compare(**SMALL, out=tmp_path)
    path.write_text(path.read_text().replace('"defaults": {', '"defaults": {"trace_decay": 1, ', 1))
    with pytest.raises(sl.SterlingError, match="differs in: agents"):
        sl.compare(**SMALL, out=tmp_path)


def test_load_reads_a_folder(tmp_path, caplog):
    table = sl.compare(**SMALL, settings={"step_size": [0.1, 0.5]}, out=tmp_path)
    loaded = sl.load(tmp_path)
    assert same(loaded, table)
    assert repr(loaded) == repr(table)
    assert len(loaded.plot(against="step_size").axes[0].lines) == 2

    (tmp_path / "agent-3-seed-1.npz").unlink()
    assert sl.load(tmp_path).seeds == [0, 2]
    assert "seeds 1, which are left out" in caplog.text
    with pytest.raises(sl.SterlingError, match="only for a learner"):
        sl.load(tmp_path, problem="live")
    for path in tmp_path.glob("agent-0-*"):
        path.unlink()
    with pytest.raises(sl.SterlingError, match="no seed on which every agent has finished"):
        sl.load(tmp_path)
    for text, message in [('{"version": 3}', "Upgrade Sterling"), ('{"version": 2}', "damaged")]:
        (tmp_path / "experiment.json").write_text(text)
        with pytest.raises(sl.SterlingError, match=message):
            sl.load(tmp_path)
    (tmp_path / "experiment.json").unlink()
    with pytest.raises(sl.SterlingError, match=r"without experiment\.json"):
        sl.load(tmp_path)


def test_a_folder_of_format_2_opens_and_resumes(tmp_path):
    folder = copy_of("experiment-2", tmp_path)
    before = stored(folder)
    loaded = sl.load(folder)
    assert loaded.labels == ["sarsa, step_size=0.5", "q, step_size=0.5"]
    agents = AGENTS | {"q": sl.QLearning(epsilon=sl.Decay(0.5, 0.1, steps=1_000))}
    options = {"seeds": 1, "points": 2, "settings": {"step_size": [0.5]}, "out": folder}
    assert same(loaded, sl.compare(agents, "cliff-walking", steps=2_000, **options))
    assert stored(folder) == before


def test_a_folder_of_format_1_still_opens(tmp_path):
    folder = copy_of("experiment-1", tmp_path)
    before = stored(folder)
    loaded = sl.load(folder)
    assert loaded.labels == ["agent 0", "agent 1"]
    assert loaded.curves["episodes"].tolist() == [10, 20, 10, 20]
    assert loaded.curves["mean"].tolist()[2:] == pytest.approx([-277.6, -55.7])

    options = {"episodes": 20, "seeds": 1, "points": 2, "out": folder}
    with pytest.raises(sl.SterlingError, match=r"differs in: problem\."):
        sl.compare(AGENTS, "windy-gridworld", **options)
    with pytest.raises(sl.SterlingError, match="older format 1"):
        sl.compare(AGENTS, "cliff-walking", metric=watched_weight, **options)
    table = sl.compare(AGENTS, "cliff-walking", **options)
    assert stored(folder) == before
    assert (table.curves["mean"] < -13).all()
    assert same(sl.load(folder), table), "the folder has now learned the names"


def test_a_folder_of_format_1_by_steps_gives_the_means_of_its_curves(tmp_path):
    folder = copy_of("experiment-1-by-steps", tmp_path)
    with np.load(folder / "agent-0-seed-0.npz") as run:
        expected = run["curve"].mean()
        assert abs(run["mean"] - expected) > 1
    assert sl.load(folder).runs["mean"].item() == pytest.approx(expected)
    before = stored(folder)
    agent = sl.QLearning(epsilon=sl.Decay(0.5, 0.1, steps=1_000))
    table = sl.compare(agent, "cliff-walking", steps=4_000, seeds=2, points=2, out=folder)
    assert table.runs["mean"][0] == pytest.approx(expected)
    assert before.items() < stored(folder).items()


def digest(value):
    digester = Digester()
    return digester.digest(value), digester.globals()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: lambda: gymnasium.make("FrozenLake-v1", success_rate=x),
        lambda x: (lambda options: lambda: dict(**options))({"rate": x}),
        lambda x: eval(f"lambda state: state > {x}"),
        lambda x: sl.TD(policy=np.full((3, 2), x)),
        lambda x: sl.TD(policy=pd.DataFrame({"state": [0], "action": [x]})),
        lambda x: sl.TD(policy=sl.solve(sl.problems.forest(old=10 * x - 3))),
        lambda x: sl.TD(policy=sl.train(sl.QLearning(), "cliff-walking", int(100 * x), seed=0)),
        lambda x: sl.Dyna(agent=sl.Sarsa(epsilon=sl.Decay(x, 0, steps=9))),
        lambda x: sl.problems.forest(fire=x),
        lambda x: sl.problems.tiger(accuracy=x),
        lambda x: sl.problems.blocking_maze(int(10 * x)),
        lambda x: sl.Bandit.bernoulli([x, 0.5]),
        lambda x: sl.Log({"action": [0], "reward": [x]}),
        lambda x: sl.Simulator(own_simulator().dynamics._replace(bias=x), 1, 2),
    ],
)
def test_digests_tell_arguments_apart(make):
    assert digest(make(0.3)) == digest(make(0.3)) != digest(make(0.7))


def test_digests_see_modules_slots_and_opaque_objects():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Slotted(sl.Agent):
        rate: float = 0.1

    def reading(x):
        config = types.ModuleType("config")
        config.RATE, settings = x, {"rate": x, "calls": 0}
        inside_itself = [x]
        inside_itself.append(inside_itself)
        used = gymnasium.spaces.Discrete(x)
        used.sample()

        def counting():
            settings["calls"] += 1
            return settings["rate"]

        return [
            lambda: config.RATE,
            counting,
            lambda steps: steps < x < 10**9,
            Slotted(x),
            type("Scaled", (), {"_scale": x}),
            operator.itemgetter(x),
            collections.deque([x]),
            np.random.default_rng(x),
            pd.Series([1], [x]),
            numba.njit(lambda: x),
            numba.vectorize(lambda y: x * y),
            torch.ones(1, requires_grad=x > 1),
            functools.cache(lambda: x),
            functools.update_wrapper(functools.partial(max, x), max),
            [threading.Lock(), x],
            {("a", x), "b"},
            inside_itself,
            used,
        ]

    for one, again, other in zip(reading(1), reading(1), reading(2), strict=True):
        assert digest(one) == digest(again) != digest(other), one


def read_by(function):
    digester = Digester()
    return digester.digest(function), digester.globals()


def test_an_env_that_code_makes_by_its_id_is_seen(monkeypatch):
    def registered(reward):
        spec = gymnasium.envs.registration.EnvSpec("Paying-v0", lambda: reward)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return read_by(lambda: gymnasium.make("Paying-v0"))

    assert registered(1) == registered(1) != registered(2)


def test_an_environment_variable_is_seen(monkeypatch):
    def with_price(price):
        monkeypatch.setenv("PRICE", price)
        return read_by(lambda: os.environ["PRICE"])

    assert with_price("1") == with_price("1") != with_price("2")


def test_what_a_prediction_learner_has_learned_is_seen():
    def after(episodes):
        return read_by(sl.train(sl.MonteCarlo(), "random-walk", episodes=episodes, seed=0))

    assert after(10) == after(10) != after(20)


def test_a_number_is_never_scratch_space():
    lottery = sl.part(collections.namedtuple("Lottery", "scratch_card_prize"))
    assert read_by(lottery(1.0)) != read_by(lottery(2.0))
