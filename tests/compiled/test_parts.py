"""Users' agents, the compiler and its cache."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from envs import Scripted

import sterling as sl


def custom(fault=None, compiled=False):
    """Q-learning with its own arrays, and optionally one mistake."""
    unmasked, fixed, impatient = (fault == name for name in ("target", "act", "limit"))
    immortal = fault == "end"
    forgetful, outside = fault == "scratch", 99 * (fault == "index")

    class Rule(NamedTuple):
        table: np.ndarray
        scratch: np.ndarray
        step_size: float

        def act(self, state, actions, rng):
            return 0 if fixed else actions[int(rng.random() * len(actions))]

        def learn(self, step, rng):
            best = -np.inf
            for action in range(self.table.shape[1]):
                if unmasked or action in step.next_actions:
                    best = max(best, self.table[step.next_state + outside, action])
            self.scratch[0] += forgetful
            target = step.reward + (0.5 if immortal else step.discount) * best * (
                not (impatient and step.last)
            )
            error = target - self.table[step.state, step.action] + 1e-9 * self.scratch[0]
            self.table[step.state, step.action] += self.step_size * error

    if compiled:
        sl.part(Rule)

    @dataclass(frozen=True)
    class Custom(sl.Agent):
        step_size: float = 0.1

        def build(self, task):
            noise = np.random.default_rng().random() * (fault == "seed")
            return Rule(np.full(task.shape, noise), np.zeros(1), self.step_size)

        def learned(self, rule):
            return rule.table

    return Custom()


def test_compiled_and_plain_agents_agree():
    sl.check_agent(agent := custom(compiled=True))
    one, other = (sl.train(a, "FrozenLake-v1", 3_000, seed=0) for a in (agent, custom()))
    assert one.q.any()
    assert (one.q == other.q).all()


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("seed", "same seed"),
        ("scratch", "saving and resuming"),
        ("limit", "time limit"),
        ("end", "nothing follows termination"),
        ("target", "masks hold.*next_actions"),
        ("act", "masks hold.*not available"),
    ],
)
def test_check_agent_finds_each_mistake(fault, rule):
    with pytest.raises(sl.SterlingError, match=rule):
        sl.check_agent(custom(fault))


def test_a_class_defined_again_runs_its_new_code_with_bounds_checks():
    sl.train(custom(compiled=True), "forest", 10)
    with pytest.raises(IndexError):
        sl.train(custom("index", compiled=True), "forest", 10)


def test_a_users_agent_is_handed_back_to_load(tmp_path):
    sl.train(custom(), "forest", 10, checkpoint=tmp_path / "learner")
    with pytest.raises(sl.SterlingError, match=r"agent=Custom\("):
        sl.load(tmp_path / "learner")
    assert sl.load(tmp_path / "learner", agent=custom()).steps == 10


def test_rules_that_cannot_be_compiled_or_saved(tmp_path):
    class Rule(NamedTuple):
        state: object

        def act(self, state, actions, rng):
            return np.array([1, 2]).tolist()[0]

        def learn(self, step, rng):
            pass

    @dataclass(frozen=True)
    class Custom(sl.Agent):
        state: object

        def build(self, task):
            return Rule(self.state)

    with pytest.raises(sl.SterlingError, match=r"cannot be saved, because agent\.rule\.state"):
        sl.train(Custom({}), "forest", 1, checkpoint=tmp_path / "learner")
    sl.part(Rule)
    with pytest.raises(sl.SterlingError, match=r"in act:\n.*\n.*array has no tolist"):
        sl.train(Custom(1), "forest", 1)


SCRIPT = """
import logging, sterling as sl
logging.basicConfig(level=logging.INFO)
print(sl.train(sl.QLearning(), "student", 2000, seed=0).q.tolist())
"""


def start(cache, **environment):
    environment = os.environ | {"STERLING_CACHE_DIR": str(cache)} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, **pipes)


def finish(process):
    """What a process printed, and whether it compiled."""
    output, log = process.communicate()
    assert process.returncode == 0, log
    return output, "Compiling" in log


def test_the_cache(tmp_path):
    shutil.copytree(Path(sl.__file__).parent, tmp_path / "source" / "sterling")
    cache, source = tmp_path / "cache", {"PYTHONPATH": str(tmp_path / "source")}
    (output, compiled), (other, _) = map(finish, [start(cache, **source), start(cache, **source)])
    assert compiled
    assert other == output
    assert finish(start(cache, **source)) == (output, False)
    assert finish(start(cache, NUMBA_DISABLE_JIT="1")) == (output, False)

    entry = next(cache.rglob("*interact*"))
    entry.write_bytes(entry.read_bytes()[:-100])
    assert finish(start(cache, **source)) == (output, True)

    # A change in a file that the loop only calls.
    rule = tmp_path / "source" / "sterling" / "agents" / "control" / "q_learning.py"
    rule.write_text(rule.read_text("utf-8").replace("step.reward +", "1 + step.reward +"), "utf-8")
    changed, compiled = finish(start(cache, **source))
    assert compiled
    assert changed != output
    assert finish(start(entry / "not a folder")) == (output, True)


@pytest.mark.parametrize("wild", ["rate", "table", "step size"])
def test_our_parts_check_what_a_users_rule_hands_them(wild):
    @sl.part
    class Rule(NamedTuple):
        q: object
        rate: object
        offsets: np.ndarray

        def act(self, state, actions, rng):
            self.rate.visit(state + self.offsets[0], 0)
            return self.q.at(state + self.offsets[1], actions).best_action(rng)

        def learn(self, step, rng):
            self.q.move_toward(step.state, step.action, 1.0)

    @dataclass(frozen=True)
    class Wild(sl.Agent):
        def build(self, task):
            offsets = 10**9 * np.array([wild == "rate", wild == "table"])
            return Rule(task.action_values(5.0), task.rate(sl.Visits(per="state")), offsets)

    error, message = (
        (sl.SterlingError, "no longer finite") if " " in wild else (IndexError, "bounds")
    )
    with pytest.raises(error, match=message):
        sl.train(Wild(), "forest", 10_000)


def test_an_env_never_gets_an_action_that_its_mask_bars():
    info = {"action_mask": [0, 1]}
    env = Scripted(lambda env, action: (0, 0, False, False, info), info=info)
    with pytest.raises(sl.SterlingError, match="not available"):
        sl.train(custom("act"), env, 5)
    assert env.taken == []


def test_nothing_runs_uncompiled_unnoticed():
    class Coin(NamedTuple):
        bias: object

        def start(self, out, rng):
            out[0] = 0

        def sample(self, state, action, out, rng):
            return 1.0, True

    plain = sl.train(sl.QLearning(), sl.Simulator(Coin(0.5), 1, 2), 5)
    assert "Coin has no @part" in repr(plain)
    assert "compiled" not in repr(sl.train(sl.QLearning(), "forest", 5))
    with pytest.raises(sl.SterlingError, match="its field bias holds a list"):
        sl.train(sl.QLearning(), sl.Simulator(sl.part(Coin)([0.5]), 1, 2), 5)


def test_learn_need_not_be_a_bound_method():
    class Rule(NamedTuple):
        q: object
        learn: object

        def act(self, state, actions, rng):
            return actions[0]

    class Listener(sl.Agent):
        def build(self, task):
            return Rule(task.action_values(0.1), lambda step, rng: heard.append(step.reward))

    heard = []
    sl.train(Listener(), "forest", 5, seed=0)
    assert len(heard) == 5
