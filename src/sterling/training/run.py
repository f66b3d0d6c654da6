"""The whole state of a learner."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import parts_of, rebuilt, uncompilable
from sterling.errors import Diverged, SterlingError
from sterling.loop.adapters import Adapter, AllRows, actor_for
from sterling.loop.growing import NEVER, GrowingPart, capacity, grows, is_cramped
from sterling.loop.interaction import EPISODES, STEPS
from sterling.loop.monitor import Monitor
from sterling.loop.runner import new_episode_stats
from sterling.loop.seeding import generators
from sterling.policies.base import BasePolicy
from sterling.policies.forms import unwrapped
from sterling.policies.given import NoAvailableAction
from sterling.policies.provenance import Provenance, combined
from sterling.simulators.bandits import BanditSource
from sterling.simulators.env import EnvStepper
from sterling.simulators.opponent import Opponent, OpponentSource
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.spaces import Space
from sterling.training.absorbing import time_limit_for_traps
from sterling.training.agent import Agent
from sterling.training.best import BestPolicy
from sterling.training.history import History
from sterling.training.kernels import BoundKernels
from sterling.training.learned import Learned
from sterling.training.review import review_discount, review_settings, review_time_limit
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, report


class Run:
    """Everything that changes as an agent learns, and so everything that a checkpoint holds.

    Before the agent is built, `review` is handed the arguments that would have no effect. None
    skips that, for a run that goes on from an earlier one. A run with a `leader` is a worker of
    Hogwild training, and shares the leader's weights. With `keeps_actions`, the source's actions
    stay in the form that they have, which is that of a saved run or of the leader.

    As a context, a run is held by one thread, and explains what compiled code raises.
    """

    def __init__(
        self,
        agent: Agent,
        source: Source,
        discount: float | None,
        seed: int | None,
        max_episode_steps: int | None,
        leader: "Run | None" = None,
        *,
        review: Callable[[list[Unused]], None] | None = report,
        keeps_actions: bool = False,
        convolves_entries: bool = True,
    ) -> None:
        check_is_agent(agent)
        if isinstance(source, LogSource) and agent.needs_finite_states():
            source = source.with_finite_states()
        if agent.takes_action_parts and not keeps_actions:
            source.split_actions()
        source = agent.to_run_on(source)
        if isinstance(source, LogSource) and agent.for_bandits and source.is_one_step():
            source = source.replayed_in_order()
        _check_learns_from(agent, source)
        gamma = _discount_for(agent, source, discount)
        if max_episode_steps is not None:
            max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
        self.agent = agent
        self.source = source
        self.opponent: Opponent | None = None
        """Whom it learns against. A learner that was loaded without its game still knows that."""
        if isinstance(source, OpponentSource):
            self.opponent = source.opponent
        self.seed = checks.seed(seed)
        self.max_episode_steps = max_episode_steps

        time_limit = _time_limit_for(agent, source, gamma, max_episode_steps)
        self.episode_stats = new_episode_stats(gamma, time_limit, rows=source.rows)
        self.rng, source_rng, weights_rng = generators(self.seed)
        leading_task = None if leader is None else leader.task
        self.task: Task = Task(source, gamma, self.episode_stats.clock, weights_rng, leading_task)
        self.task.functions.convolves_entries &= convolves_entries
        self.task.time_limit = self.time_limit
        self.task.episode_steps = self.episode_stats.running_length
        self.task.provenance = _provenance_for(agent, source)
        self.actions: Space = (
            source.actions if agent.takes_continuous_actions else self.task.actions
        )
        if review is not None:
            review(self._unused_arguments(discount))
        actor = self._build()
        self.normalization = self.task.functions.normalization()
        self._monitor = self._new_monitor(actor.rule)
        self._adopt(actor)
        source.seed(source_rng)

        self.returns = History()
        self.lengths = History()
        self.gaps = History()
        """On a bandit, how far each pull's mean was from the best."""
        self.surplus = [0, 0]
        """The steps and episodes beyond those asked for, since several envs step together."""
        self.best: BestPolicy | None = None
        self.acted = False
        """Whether a live action awaits its outcome."""
        self.watch: Callable[[], None] = lambda: None
        """Called between chunks of training. Whatever it raises stops the training."""
        self._locks = {os.getpid(): threading.RLock()}
        self._learned: Learned | None = None
        self._learned_at = (0, False)

    def _unused_arguments(self, given_discount: float | None) -> list[Unused]:
        return [
            *review_settings(self.agent, self.task, self.time_limit),
            *review_discount(self.agent, self.source, given_discount),
            *review_time_limit(self.agent, self.source, self.max_episode_steps, self.time_limit),
        ]

    def _build(self) -> Adapter:
        try:
            rule = self.agent.build(self.task)
        except MemoryError as error:  # Each part checks its own size, but not the sum of them all.
            raise SterlingError(
                f"{type(self.agent).__name__} on {self.source.name} does not fit in the memory "
                "that is left. Make its function, its buffers or the spaces smaller."
            ) from error
        if self.agent.steps_all_envs:
            return AllRows(rule)
        return actor_for(rule, self.source.steps, self.agent.learns_in_rollouts)

    def _new_monitor(self, rule: Any) -> Monitor | None:
        """For an agent that learns values alone, step by step, and reports no loss itself."""
        agent = self.agent
        if not agent.is_monitored or agent.fits_at_once or agent.for_bandits:
            return None
        if agent.takes_continuous_actions or agent.learns_in_rollouts or self.is_parallel():
            return None
        if "value_loss" in self.task.diagnostics or agent.actor(rule) is not None:
            return None
        gain = rule.gain if agent.averages else np.zeros(1)
        return self.task.watched.monitor(self.episode_stats.clock, gain, self.task.diagnostics)

    def _adopt(self, actor: Adapter) -> None:
        self.actor = actor
        self.rule: Any = actor.rule
        self.kernels = BoundKernels(
            actor, self._monitor, self.normalization, self.source, self.episode_stats, self.rng
        )
        self._growing: list[GrowingPart] = [part for part in parts_of(actor, tuple) if grows(part)]

    @property
    def steps(self) -> int:
        return int(self.episode_stats.clock[STEPS])

    @property
    def episodes(self) -> int:
        return int(self.episode_stats.clock[EPISODES])

    @property
    def time_limit(self) -> int | None:
        """The step at which an episode is cut off, by the loop or by an env itself."""
        limit = self.episode_stats.time_limit
        if self.source.keeps_time_limit and self.source.time_limit:
            limit = min(limit, self.source.time_limit)
        return limit if limit < NEVER else None

    @property
    def lock(self) -> "threading.RLock":
        """Threads take turns, as compiled code has no GIL. A fork needs a lock that is not held."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, kind: object, *_: object) -> None:
        self.lock.release()
        if kind is FloatingPointError:
            raise Diverged(
                f"The values were no longer finite after {self.steps:,} steps. The likely cause is "
                "a step size that is too large, off-policy bootstrapping with features or a "
                "network, or rewards or observations too large for a network."
            ) from None
        if kind is NoAvailableAction:
            state = self.source.states.decode(self.source.steps.next_state[0])
            raise SterlingError(
                f"A policy has no available action in state {state!r}, which was reached. Give it "
                f"one of {self.actions}, or a dict from those to probabilities."
            ) from None
        self.task.callbacks.__exit__(kind)

    def uncompiled(self) -> str | None:
        """The name of the class that makes the loop run as plain Python, if any does."""
        found = uncompilable((self.actor, self.source.simulator or ()))
        if found is None:
            return None
        _, piece, _ = found
        return type(piece).__qualname__

    def calls_python(self) -> bool:
        """Whether the loop needs the interpreter, for an env, a callback or an uncompiled part."""
        return (
            isinstance(self.source.simulator, EnvStepper)
            or bool(self.task.callbacks.calls)
            or self.uncompiled() is not None
        )

    def inputs(self) -> tuple[str, ...]:
        """The files of the problem, and those that the agent's settings name."""
        settings = changed_settings(self.agent).values()
        named = [os.fspath(one) for one in settings if isinstance(one, str | os.PathLike)]
        return (*self.source.files, *named)

    def is_discounted(self) -> bool:
        """Whether the discount matters to what is learned."""
        if self.agent.for_bandits:
            return self.agent.uses_discount
        return not (self.agent.averages or self.source.bandit is not None)

    def is_parallel(self) -> bool:
        """Whether several episodes may be under way at once."""
        may_have_helpers = type(self.agent).helpers_for is not Agent.helpers_for
        return self.source.rows > 1 or may_have_helpers

    def in_users_terms(self, rewards: Floats) -> Floats:
        """As costs, if the problem has costs. Adding 0 turns -0.0 into 0.0."""
        return self.source.sign * rewards + 0.0

    def check_has_opponent(self) -> None:
        """Refuse to go on without the opponent that a saved learner was trained against."""
        if isinstance(self.source, OpponentSource) and self.source.player is None:
            raise SterlingError(
                f"This learner was trained against {self.source.opponent.name}, which its file "
                "does not hold. Give an opponent with load(path, opponent=...) or --opponent."
            )

    def compile(self) -> Callable[[], bool]:
        """Compile the training loop, unless that has been done, and return it."""
        return self.kernels.interact

    def interact(self) -> bool:
        """Run one chunk. The kernel is looked up each time, as enlarging a part binds it anew."""
        return self.kernels.interact()

    def make_room(self) -> int:
        """Enlarge the parts that are nearly full, and return how many more steps surely fit."""
        if any(map(is_cramped, self._growing)):
            self.resize(lambda _, part: 2 * capacity(part) if is_cramped(part) else capacity(part))
        room = self.agent.steps_to_pause(self.rule)
        for part in self._growing:
            room = min(room, part.room())
        return room

    def resize(self, size_of: Callable[[str, Any], int]) -> None:
        """Give each growing part the capacity `size_of(its path, itself)`, if that is larger."""

        def enlarged(path: str, item: object) -> object:
            if not grows(item):
                return item
            size = size_of(path, item)
            return item.enlarged(size) if size > capacity(item) else item

        self._adopt(rebuilt(self.actor, enlarged))

    def abandon_episodes(self) -> None:
        """End the episodes that are under way, as neither terminated nor finished."""
        self.make_room()
        self.kernels.abandon()

    def record(self, returns: Floats, lengths: Integers) -> None:
        """Add episodes that have ended to the histories."""
        self.returns.extend(returns)
        self.lengths.extend(lengths)
        if isinstance(self.source, BanditSource):
            self.gaps.extend(self.source.latest_gaps(len(returns)))

    def add_provenance(self, provenance: Provenance | None) -> None:
        """Note more logged episodes that the run has learned from."""
        self.task.provenance = combined(self.task.provenance, provenance)
        self._learned = None

    def learned(self) -> Learned:
        """What the agent knows now. It is copied again only once the run has moved on."""
        with self.lock:
            now = self.steps, self.acted
            if self._learned is None or self._learned_at != now:
                self._learned = Learned(self.agent, self.rule, self.task)
                self._learned_at = now
            return self._learned

    def kept_or_latest(self) -> Learned:
        """The best that `keep_best` has found, if it has found any."""
        if self.best is not None and self.best.kept is not None:
            return self.best.kept
        return self.learned()


def check_is_agent(agent: object) -> None:
    if not isinstance(agent, Agent):
        raise SterlingError(f"agent must be an agent, such as QLearning(), not {agent!r:.80}.")


def _check_learns_from(agent: Agent, source: Source) -> None:
    if source.log is not None and not (agent.takes_logs or agent.for_bandits):
        raise SterlingError(
            f"{type(agent).__name__} learns only from its own actions, not from a log. Use "
            "an off-policy agent, such as FittedQ or QLearning."
        )


def _provenance_for(agent: Agent, source: Source) -> Provenance | None:
    """Learning the values of a given policy has no part in choosing it."""
    if agent.target() is None:
        return source.provenance
    given = unwrapped(agent.target())
    return given.provenance if isinstance(given, BasePolicy) else None


def _discount_for(agent: Agent, source: Source, given: float | None) -> float:
    """The discount that was given, or else the problem's."""
    discount = given if source.log is None else source.log.discount(given)
    if agent.averages:
        if discount not in (None, 1):
            raise SterlingError(f"{type(agent).__name__} is undiscounted. Leave out the discount.")
        return 1.0
    if discount is None:
        discount = source.discount
    if discount is None:
        raise SterlingError("The model has no discount. Give one with discount= (--discount).")
    return checks.discount(discount)


def _time_limit_for(agent: Agent, source: Source, discount: float, given: int | None) -> int | None:
    """The step at which the loop cuts episodes off."""
    if isinstance(source, VectorSource):
        if given is not None:
            raise SterlingError("Give max_episode_steps to make_vec: only it can reset one env.")
        return None
    limit = given or source.time_limit or agent.time_limit(source, discount)
    return limit or time_limit_for_traps(source, discount)
