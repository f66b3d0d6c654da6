"""The verb `collect`."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling import checks
from sterling.api.evaluate import loaded
from sterling.arrays import Array, Flags, Floats, Integers, offsets_of
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.errors import SterlingError
from sterling.files import files_among
from sterling.inputs.problems import source_of
from sterling.loop.growing import check_room, padded
from sterling.models.log import Log, LogRows
from sterling.policies.forms import as_policy
from sterling.policies.given import GivenChoice
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.task import Task


def collect(
    policy: Any,
    problem: Any,
    episodes: int | None = None,
    seed: int | None = None,
    *,
    steps: int | None = None,
    max_episode_steps: int | None = None,
) -> Log:
    """Follow a policy until `episodes` or `steps` is reached, and log each step."""
    if isinstance(problem, Log):
        raise SterlingError("collect needs a model or a simulator, and this is a log already.")
    limits = {"steps": steps, "episodes": episodes}
    fewest = min((checks.count(n, v) for n, v in limits.items() if v is not None), default=0)
    source = source_of(problem, max_episode_steps)
    run = Run(_Collector(loaded(policy)), source, 1.0, seed, max_episode_steps)
    run.task.refuse_games("collect")
    run.rule.tape.check_fits(fewest)
    Learner.of(run).train(steps, episodes)
    tape, count = run.rule.tape, int(run.rule.tape.used[0])
    last = np.append(tape.last[: count - 1], True)
    chances = tape.probability if isinstance(source.actions, Labels) else None
    columns = tape.state, tape.action, tape.reward, tape.next_state, tape.terminated
    return Log.of(
        states=source.states,
        actions=source.actions,
        rows=LogRows(*columns, np.ones(count, bool), chances).at(slice(count)),
        offsets=offsets_of(np.diff(np.flatnonzero(last), prepend=-1)),
        sign=source.sign,
        name=source.name,
        notes={"seed": run.seed},
    ).computed_from(*source.files, *files_among(policy))


@part
class _Tape(NamedTuple):
    used: Integers
    state: Array
    action: Array
    next_state: Array
    reward: Floats
    probability: Floats
    terminated: Flags
    last: Flags

    def room(self) -> int:
        return len(self.last) - self.used[0]

    def check_fits(self, steps: int) -> None:
        """It doubles as it fills, so it needs room for the next power of two."""
        size = 1 << max(steps - 1, 0).bit_length()
        check_room(self, 1, size, f"A log of {steps:,} steps or more", "Collect fewer.")

    def enlarged(self, size: int) -> "_Tape":
        return padded(self, 1, size, f"A log of {size:,} steps", "Collect fewer.")


@part
class _Drawn(NamedTuple):
    policy: GivenChoice
    chance: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        action, self.chance[0] = self.policy.draw_with_chance(state, actions, rng)
        return action


@part
class _Asked(NamedTuple):
    """For continuous actions."""

    function: Callback
    state: Array
    action: Floats
    chance: Floats

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        put(self.state, 0, state)
        self.function.run()
        return (self.action,)


@part
class _Recording(NamedTuple):
    chooser: Any
    tape: _Tape

    def act(self, state: Any, actions: Integers, rng: Generator) -> Any:
        return self.chooser.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        tape, row = self.tape, self.tape.used[0]
        put(tape.state, row, step.state)
        put(tape.action, row, step.action)
        put(tape.next_state, row, step.next_state)
        tape.reward[row], tape.probability[row] = step.reward, self.chooser.chance[0]
        tape.terminated[row], tape.last[row] = step.discount == 0, step.last
        tape.used[0] += 1


@dataclass(frozen=True)
class _Collector(Agent):
    policy: Any

    takes_continuous_actions: ClassVar[bool] = True

    def build(self, task: Task) -> _Recording:
        states, actions, size = task.states, task.source.actions, 2**13
        buffers = states.buffer(size), actions.buffer(size), states.buffer(size)
        numbers = [np.zeros(size, kind) for kind in (float, float, bool, bool)]
        tape = _Tape._make([np.zeros(1, np.int64), *buffers, *numbers])
        if isinstance(actions, Labels):
            return _Recording(_Drawn(task.choice(self.policy), np.ones(1)), tape)
        policy: Any = as_policy(self.policy, states, actions)
        state, action = states.buffer(1), np.zeros(actions.size)
        space = actions.seeded(int(task.rng.integers(2**31)))
        policy = policy.drawing_from(task.rng) if hasattr(policy, "drawing_from") else policy

        def ask(_: int) -> None:
            chosen = space.sample() if policy == "random" else policy(states.decode(state[0]))
            action[:] = actions.encode(chosen, "action from the policy,")

        return _Recording(_Asked(task.callbacks.add(ask), state, action, np.ones(1)), tape)
