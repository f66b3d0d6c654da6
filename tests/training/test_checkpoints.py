import enum
import errno
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from envs import ONE_STEP_CONTROL, Scripted
from gymnasium import spaces
from hypothesis import given, strategies as st

import sterling as sl
from sterling.formats import archive
from sterling.simulators.env import EnvId

FIXTURES = Path(__file__).parents[1] / "fixtures"


def assert_same(one, other):
    assert (one.steps, one.episodes) == (other.steps, other.episodes)
    assert (one.q == other.q).all()
    assert one.to_frame().equals(other.to_frame())


@pytest.mark.parametrize("agent", [*ONE_STEP_CONTROL, sl.MonteCarloControl])
@pytest.mark.parametrize(
    "problem", ["FrozenLake-v1", "gambler", "Blackjack-v1", EnvId("Blackjack-v1", {"sab": False})]
)
@pytest.mark.parametrize("pause", [0, 1, 1_234])
def test_resuming_is_bit_for_bit(agent, problem, pause, tmp_path):
    agent = agent(epsilon=sl.Decay(1, 0.1, episodes=300), initial_value=np.float32(0.5))
    sl.train(agent, problem, pause, seed=5, checkpoint=tmp_path / "learner")
    resumed = sl.load(tmp_path / "learner")
    assert resumed.agent == agent
    assert_same(resumed.train(2_000 - pause), sl.train(agent, problem, 2_000, seed=5))


def test_a_live_learner_resumes_between_act_and_observe(tmp_path):
    live = sl.Learner(sl.Sarsa(initial_value=np.eye(2, 3)), ["a", ("b", 1)], 3, seed=0)
    live.act("a", [1, 1, 0])
    live.observe(1, ("b", 1))
    live.act(("b", 1), [0, 1, 1])
    live.save(tmp_path / "learner")
    for learner in (loaded := sl.load(tmp_path / "learner"), live):
        for _ in range(9):
            learner.observe(2, "a", next_mask=[1, 1, 0])
            learner.act("a", [1, 1, 0])
    assert_same(loaded, live)


def test_an_env_object_starts_a_new_episode(tmp_path):
    trained = sl.train(
        sl.Sarsa(), gymnasium.make("Taxi-v4"), 250, seed=0, checkpoint=tmp_path / "f"
    )
    assert_same(sl.load(tmp_path / "f"), trained)
    with pytest.raises(sl.SterlingError, match="problem="):
        sl.load(tmp_path / "f").train(1)
    with pytest.raises(sl.SterlingError, match="has the states"):
        sl.load(tmp_path / "f", problem="FrozenLake-v1")
    with pytest.raises(sl.SterlingError, match="trained by Sarsa"):
        sl.load(tmp_path / "f", agent=sl.QLearning())
    resumed = sl.load(tmp_path / "f", problem=gymnasium.make("Taxi-v4")).train(episodes=1)
    assert resumed.steps == 250 + resumed.lengths[-1]


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, where, cut):
    content = bytearray((FIXTURES / "sarsa-1.sterling").read_bytes())
    content[int(where * len(content))] ^= 0x55
    path = tmp_path_factory.getbasetemp() / "damaged.sterling"
    path.write_bytes(content[: int(where * len(content))] if cut else content)
    try:
        loaded = sl.load(path)
    except sl.SterlingError:
        return
    assert_same(loaded, sl.load(FIXTURES / "sarsa-1.sterling"))


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", header=np.array([print], object))
    with pytest.raises(sl.SterlingError, match="not a file that Sterling saved"):
        sl.load(tmp_path / "pickled.npz")
    with pytest.raises(sl.SterlingError, match="holds a model, not a learner"):
        sl.load(FIXTURES / "model-1.npz")
    archive.write_archive(tmp_path / "later", "learner", {"version": 3}, {})
    with pytest.raises(sl.SterlingError, match=r"version 3.*up to 2\. Upgrade"):
        sl.load(tmp_path / "later")


def test_a_bad_checkpoint_path_is_refused_before_training(tmp_path):
    with pytest.raises(sl.SterlingError, match="does not exist"):
        sl.train(sl.QLearning(), "Taxi-v4", 1e15, checkpoint=tmp_path / "no" / "learner")


def test_ctrl_c_in_an_env_ends_with_its_step():
    def answer(env, action):
        if len(env.taken) == 700:
            signal.raise_signal(signal.SIGINT)
        return 0, 1.0, False, False, {}

    with pytest.raises(sl.Interrupted) as stop:
        sl.train(sl.QLearning(), Scripted(answer), 1e9)
    assert stop.value.learner.steps == 700
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (9, -9)])
def test_a_stopped_command_leaves_a_whole_checkpoint(number, status, tmp_path):
    path = tmp_path / "learner"
    command = f"sterling train q-learning forest --steps 1e15 --seed 1 --save {path}"
    with subprocess.Popen(
        [sys.executable, "-m", *command.split()],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(60) == status
    saved = sl.load(path)
    assert_same(saved, sl.train(sl.QLearning(), "forest", saved.steps, seed=1))


def test_a_learner_of_a_model_goes_on_live(tmp_path):
    trained = sl.train(sl.QLearning(), sl.read_model(FIXTURES / "model-1.npz"), 5_000, seed=0)
    trained.save(tmp_path / "learner")
    sl.load(tmp_path / "learner", problem="live").save(tmp_path / "learner")
    assert_same(live := sl.load(tmp_path / "learner"), trained)
    assert live.act("broken") == "replace"
    live.observe(1_000, "new")
    assert live.value("broken") > trained.value("broken")


def test_labels_that_json_cannot_hold_still_match(tmp_path):
    side = enum.Enum("Side", "LEFT RIGHT")
    numbered = gymnasium.spaces.Dict({0: gymnasium.spaces.Discrete(2)})
    for space, observation in [(list(side), side.RIGHT), (numbered, {0: 1})]:
        sl.Learner(sl.QLearning(initial_value=np.eye(2)), space, 2).save(tmp_path / "learner")
        assert sl.load(tmp_path / "learner").policy(observation) == 1


def forest_run(steps, **options):
    return sl.train(sl.QLearning(), "forest", steps, seed=0, **options)


def steps_by_name(folder):
    return {path.name: sl.load(path).steps for path in folder.iterdir()}


@pytest.mark.parametrize(
    "replace",
    [
        lambda path: forest_run(10, checkpoint=path),
        lambda path: forest_run(4).train(6, checkpoint=str(path)),
        lambda path: forest_run(10).save(path),
    ],
    ids=["train", "Learner.train", "Learner.save"],
)
def test_a_longer_run_is_kept_beside_its_replacement(replace, tmp_path, caplog):
    forest_run(100_000, checkpoint=(path := tmp_path / "run.sterling"))
    before = path.read_bytes()
    replace(path)
    kept = tmp_path / "run.100000-steps.sterling"
    assert steps_by_name(tmp_path) == {path.name: 10, kept.name: 100_000}
    assert kept.read_bytes() == before
    [record] = caplog.records
    assert record.levelname == "WARNING"
    assert f"kept as {kept}" in record.getMessage()


def test_the_command_says_where_the_longer_run_went(tmp_path):
    forest_run(100_000, checkpoint=tmp_path / "run.sterling")
    command = "sterling train q-learning forest --steps 10 --save run.sterling"
    done = subprocess.run(
        [sys.executable, "-m", *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "run.100000-steps.sterling" in done.stderr
    assert steps_by_name(tmp_path) == {"run.sterling": 10, "run.100000-steps.sterling": 100_000}


def no_hard_links(*_):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize("link", [os.link, no_hard_links], ids=["linked", "copied"])
def test_no_kept_file_is_overwritten(link, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", link)
    for seed in range(3):
        sl.train(sl.QLearning(), "forest", 500, seed=seed, checkpoint=tmp_path / "run")
        forest_run(10, checkpoint=tmp_path / "run")
    seeds = {path.name: sl.load(path).seed for path in tmp_path.glob("run.*")}
    assert seeds == {"run.500-steps": 0, "run.500-steps.2": 1, "run.500-steps.3": 2}


def test_a_run_makes_no_copies_of_its_own_checkpoints(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("sterling.training.run_training.CHECKPOINT_SECONDS", 0)
    path = tmp_path / "run.sterling"
    forest_run(5_000, checkpoint=path).train(0, checkpoint=path).save(path)
    sl.load(path).train(5_000, checkpoint=path)
    assert steps_by_name(tmp_path) == {"run.sterling": 10_000}
    assert not caplog.records


def test_only_the_small_members_of_the_old_file_are_read(tmp_path, monkeypatch):
    learner = forest_run(10, checkpoint=(path := tmp_path / "run.sterling"))
    read, open_member = [], zipfile.ZipFile.open

    def spy(self, member, mode="r", **options):
        if mode == "r":
            read.append(member.filename)
        return open_member(self, member, mode, **options)

    monkeypatch.setattr(zipfile.ZipFile, "open", spy)
    learner.save(path)
    assert read == ["header.npy", "clock.npy"]


@pytest.mark.parametrize(("version", "remark"), [(3, "format-3"), (2, "unknown-steps")])
def test_a_learner_whose_length_cannot_be_read_is_kept(version, remark, tmp_path):
    archive.write_archive(path := tmp_path / "run.sterling", "learner", {"version": version}, {})
    before = path.read_bytes()
    forest_run(10, checkpoint=path)
    assert (tmp_path / f"run.{remark}.sterling").read_bytes() == before
    assert sl.load(path).steps == 10


def test_a_failed_save_leaves_the_longer_run_where_it_was(tmp_path, monkeypatch):
    forest_run(500, checkpoint=(path := tmp_path / "run.sterling"))
    monkeypatch.setattr(os, "replace", no_hard_links)
    for _ in range(2):
        with pytest.raises(sl.SterlingError, match="cannot write"):
            forest_run(10).save(path)
    assert steps_by_name(tmp_path) == {"run.sterling": 500, "run.500-steps.sterling": 500}


def test_a_longer_run_that_cannot_be_kept_is_not_replaced(tmp_path):
    forest_run(500, checkpoint=(path := tmp_path / ("x" * 250)))
    with pytest.raises(sl.SterlingError, match="no copy of it can be kept"):
        forest_run(10).save(path)
    assert steps_by_name(tmp_path) == {path.name: 500}


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    "observations",
    [
        spaces.Dict(row=spaces.Discrete(2), lit=spaces.Dict(lamps=spaces.MultiBinary(2))),
        spaces.Dict(word=spaces.Text(3, min_length=0, charset="cab"), x=spaces.Box(0, 1)),
        spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
    ],
)
def test_files_hold_nested_spaces(observations, tmp_path):
    observations.seed(0)
    seen = [observations.sample() for _ in range(4)]
    actions = spaces.Dict(left=spaces.Discrete(2), right=spaces.Discrete(2))
    env = Scripted(
        lambda env, _: (seen[env.age % 4], 1.0, False, False, {}), seen[0], observations, actions
    )
    learner = sl.train(sl.DQN(function=sl.Network(4), replay=False), env, steps=4, seed=0)
    learner.save(tmp_path / "learner")
    loaded = sl.load(tmp_path / "learner", problem=env)
    assert list(map(loaded.value, seen)) == list(map(learner.value, seen))
    learner.policy.save(tmp_path / "policy.npz")
    policy = sl.load(tmp_path / "policy.npz")
    assert policy.states == learner.policy.states
    assert np.array_equal(*(one.states.encode_all(seen, "") for one in (policy, learner.policy)))
    assert list(map(policy, seen)) == list(map(learner.policy, seen))
