"""Following a policy, and recording each step in a log."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from sterling.arrays import Array, Flags, Floats, Integers, offsets_of
from sterling.compiled import Callback, part
from sterling.compiled.rows import put
from sterling.loop.growing import check_room, padded
from sterling.loop.seeding import generators
from sterling.models.log import Log
from sterling.models.log_data import LogOrigin, LogRows
from sterling.policies.base import BasePolicy
from sterling.policies.distributions import ActionMasks
from sterling.policies.exploration import State
from sterling.policies.fixed import mask_size
from sterling.policies.function import FunctionPolicy, WatchedFunction
from sterling.policies.given import GivenChoice
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.spaces import Labels
from sterling.training.agent import Agent
from sterling.training.learner import Learner
from sterling.training.run import Run
from sterling.training.task import Task
from sterling.tree_search.searcher import Searcher

_FIRST_CAPACITY = 2**13


class WatchedSearch(FunctionPolicy):
    """A search at each step, which can tell afterward whether chance had a part in its actions."""

    def __init__(self, searcher: Searcher) -> None:
        super().__init__(searcher.follow, searcher.source.actions)
        self._is_timed = searcher.planner.seconds is not None
        self._rng, _, _ = generators(searcher.seed)
        searcher.draw_from(self._rng)
        self._rng_before = repr(self._rng.bit_generator.state)

    def repeats_itself(self) -> bool:
        """Whether its searches neither drew a random number nor could be stopped by the clock."""
        return not self._is_timed and repr(self._rng.bit_generator.state) == self._rng_before


def record(
    policy: BasePolicy,
    source: Source,
    steps: int | None,
    episodes: int | None,
    max_episode_steps: int | None,
    seed: int,
) -> Log:
    """The log of following a policy until `steps` or `episodes` is reached."""
    run = Run(_Recorder(policy), source, 1.0, seed, max_episode_steps)
    run.task.refuse_games("collect")
    run.rule.tape.check_fits(min(filter(None, [steps, episodes]), default=0))
    Learner.of(run).train(steps, episodes)

    tape: _Tape = run.rule.tape
    count = int(tape.used[0])
    notes: dict[str, object] = {"seed": seed}
    probability = tape.probability if isinstance(source.actions, Labels) else None
    if isinstance(policy, WatchedFunction) and not policy.repeats_itself():
        probability = None
        notes["policy"] = (
            "it gave different actions in one state, so its probabilities are unknown; to log "
            "them, return a dict from actions to probabilities"
        )
    if isinstance(policy, WatchedSearch) and not policy.repeats_itself():
        probability = None
        notes["policy"] = "its searches depend on chance, so its probabilities are unknown"
    rows = LogRows(
        tape.state,
        tape.action,
        tape.reward,
        tape.next_state,
        tape.terminated,
        np.ones(count, bool),
        probability,
    )
    ends_episode = np.append(tape.last[: count - 1], True)
    lengths = np.diff(np.flatnonzero(ends_episode), prepend=-1)
    return Log.of(
        states=source.states,
        actions=source.actions,
        rows=rows.at(slice(count)),
        offsets=offsets_of(lengths),
        sign=source.sign,
        name=source.name,
        notes=notes,
        origin=LogOrigin(
            episodes="as they were collected",
            order="as they were collected",
            endings=f"by {source.name} and the limits on steps",
        ),
    )


@part
class _Tape(NamedTuple):
    """The steps so far, a row for each. Only the first `used[0]` rows are filled."""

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
class _FiniteChooser(NamedTuple):
    """Draws an action, and keeps the probability with which it was drawn."""

    policy: GivenChoice
    probability: Floats
    has_memory: bool

    def act(self, state: State, actions: Integers, rng: Generator) -> int:
        if self.has_memory and len(actions) == 1:  # It must see the steps with no choice too.
            self.policy.require_action(state, actions)
        action, self.probability[0] = self.policy.draw_with_probability(state, actions, rng)
        return action


@part
class _VectorChooser(NamedTuple):
    """Asks Python for an action, which has no probability."""

    ask: Callback
    state: Array
    available: ActionMasks
    action: Floats
    probability: Floats

    def act(self, state: object, actions: Integers, rng: Generator) -> tuple[Floats]:
        put(self.state, 0, state)
        self.available.keep(0, actions)
        self.ask.run()
        return (self.action,)


@part
class _RecordingRule(NamedTuple):
    chooser: _FiniteChooser | _VectorChooser
    elapsed: Integers
    """One item: the steps of the episode so far."""
    tape: _Tape

    def act(self, state: State, actions: Integers, rng: Generator) -> int | tuple[Floats]:
        return self.chooser.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        tape = self.tape
        row = tape.used[0]
        put(tape.state, row, step.state)
        put(tape.action, row, step.action)
        put(tape.next_state, row, step.next_state)
        tape.reward[row] = step.reward
        tape.probability[row] = self.chooser.probability[0]
        tape.terminated[row] = step.discount == 0
        tape.last[row] = step.last
        tape.used[0] += 1
        self.elapsed[0] = 0 if step.last else self.elapsed[0] + 1


@dataclass(frozen=True)
class _Recorder(Agent):
    """An agent whose only learning is to write each step down."""

    policy: BasePolicy

    takes_continuous_actions: ClassVar[bool] = True

    def build(self, task: Task) -> _RecordingRule:
        states, actions = task.states, task.source.actions
        tape = _Tape(
            used=np.zeros(1, np.int64),
            state=states.buffer(_FIRST_CAPACITY),
            action=actions.buffer(_FIRST_CAPACITY),
            next_state=states.buffer(_FIRST_CAPACITY),
            reward=np.zeros(_FIRST_CAPACITY),
            probability=np.zeros(_FIRST_CAPACITY),
            terminated=np.zeros(_FIRST_CAPACITY, bool),
            last=np.zeros(_FIRST_CAPACITY, bool),
        )
        elapsed = np.zeros(1, np.int64)
        policy = self.policy.drawing_from(task.rng)
        if isinstance(actions, Labels):
            if policy.has_memory:
                choice = GivenChoice(task.policies.calling_back(policy, actions, elapsed))
            else:
                choice = task.policy_part(self.policy, elapsed)
            chooser = _FiniteChooser(choice, np.ones(1), policy.has_memory)
            return _RecordingRule(chooser, elapsed, tape)

        state, action = states.buffer(1), np.zeros(actions.size)
        available = ActionMasks.of(np.zeros((1, mask_size(actions)), bool))

        def ask(_: int) -> None:
            mask = available.masks[0].copy() if available.masks.size else None
            chosen = policy.decide(states.decode(state[0]), mask, int(elapsed[0]))
            action[:] = actions.encode(chosen, "action from the policy,")

        asker = _VectorChooser(task.callbacks.add(ask), state, available, action, np.ones(1))
        return _RecordingRule(asker, elapsed, tape)
