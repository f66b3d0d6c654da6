"""The whole state of a learner."""

import os
import threading
from collections.abc import Callable
from typing import Any

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind, parts_of, rebuilt, uncompilable
from sterling.errors import Diverged, SterlingError
from sterling.loop.actors import actor_for
from sterling.loop.agent import Agent
from sterling.loop.best import Best
from sterling.loop.growing import capacity, grows, is_cramped
from sterling.loop.history import History
from sterling.loop.interaction import (
    STEPS,
    abandon,
    act_live,
    decide_live,
    interact,
    observe_live,
    record_live,
)
from sterling.loop.learned import Learned
from sterling.loop.runner import generators, new_tally
from sterling.loop.task import Task
from sterling.policies.given import Stranded
from sterling.simulators.bandits import BanditSource
from sterling.simulators.replayed import LogSource
from sterling.simulators.several import VectorSource
from sterling.simulators.source import Source


class Run:
    """Everything that changes as an agent learns, and so everything that a checkpoint holds."""

    def __init__(
        self,
        agent: Any,
        source: Source,
        discount: Any,
        seed: Any,
        max_episode_steps: Any,
        leader: "Run | None" = None,
    ) -> None:
        check_is_agent(agent)
        source = agent.to_run_on(source)
        if isinstance(source, LogSource):
            if not (agent.takes_logs or agent.for_bandits):
                raise SterlingError(
                    f"{type(agent).__name__} learns only from its own actions, not from a log. Use "
                    "an off-policy agent, such as FittedQ or QLearning."
                )
            discount = source.log.discount(discount)
        if agent.averages and discount not in (None, 1):
            raise SterlingError(f"{type(agent).__name__} is undiscounted. Leave out the discount.")
        discount = 1.0 if agent.averages else source.discount if discount is None else discount
        if discount is None:
            raise SterlingError("The model has no discount. Give one with discount= (--discount).")
        if max_episode_steps is not None:
            max_episode_steps = checks.count("max_episode_steps", max_episode_steps)
        self.agent: Agent = agent
        self.source, self.seed = source, checks.seed(seed)
        self.max_episode_steps: int | None = max_episode_steps
        discount = checks.discount(discount)
        limit = max_episode_steps or source.time_limit or agent.time_limit(source, discount)
        if isinstance(source, VectorSource):
            if max_episode_steps:
                raise SterlingError(
                    "Give max_episode_steps to make_vec: only it can reset one env."
                )
            limit = None
        self.tally = new_tally(discount, limit, rows=source.rows)
        self.rng, chance, first = generators(self.seed)
        led = leader.task if leader else None
        self.task: Task = Task(source, self.tally.discount, self.tally.clock, first, led)
        self.actions = source.actions if agent.takes_continuous_actions else self.task.actions
        self._adopt(actor_for(agent.build(self.task), source.steps))
        source.seed(chance)
        self.returns, self.lengths = History(), History()
        self.gaps = History()
        """On a bandit, how far each pull's mean was from the best."""
        self.surplus = [0, 0]
        """The steps and episodes beyond those asked for, since several envs step together."""
        self.best: Best | None = None
        self.acted = False
        """Whether a live action awaits its outcome."""
        self._locks: dict[int, Any] = {os.getpid(): threading.RLock()}
        self.watch: Callable[[], None] = lambda: None
        """Called between chunks of training. Whatever it raises stops the training."""
        self._learned: tuple[int, Learned] | None = None

    @property
    def lock(self) -> Any:
        """Threads take turns, as compiled code has no GIL. A fork needs a lock that is not held."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, kind: object, *_: object) -> None:
        """As a context, a run is held by one thread, and explains what compiled code raises."""
        self.lock.release()
        if kind is FloatingPointError:
            raise Diverged(
                f"The values were no longer finite after {self.tally.clock[STEPS]:,} steps. The "
                "likely cause is a step size that is too large, off-policy bootstrapping with "
                "features or a network, or rewards or observations too large for a network."
            ) from None
        if kind is Stranded:
            state = self.source.states.decode(self.source.steps.next_state[0])
            raise SterlingError(
                f"A policy has no available action in state {state!r}, which was reached. Give it "
                f"one of {self.actions}, or a dict from those to probabilities."
            ) from None
        self.task.callbacks.__exit__(kind)

    def uncompiled(self) -> str | None:
        """What makes the loop run as plain Python, if anything does."""
        piece = uncompilable((self.actor, self.source.simulator or ()))
        return piece and type(piece[1]).__qualname__

    def is_parallel(self) -> bool:
        return self.source.rows > 1 or type(self.agent).helpers_for is not Agent.helpers_for

    def helpers(self) -> list["Run"]:
        """A run for each further thread."""
        sources, now = self.agent.helpers_for(self.source), int(self.tally.clock[STEPS])
        if not sources:
            return []
        seeds = generators([self.seed, now])[0].integers(2**62, size=len(sources))
        return [
            Run(self.agent, source, self.tally.discount, seed, self.max_episode_steps, self)
            for source, seed in zip(sources, seeds, strict=True)
        ]

    def _adopt(self, actor: Any) -> None:
        self.actor, self.rule = actor, actor.rule
        self._calls: dict[str, Callable[[], Any]] = {}
        self._growing: list[Any] = list(filter(grows, parts_of(actor, tuple)))

    def compiled(self, name: str) -> Callable[[], Any]:
        """One of the loop's kernels, bound to this run."""
        if name not in self._calls:
            actor, source, rng = self.actor, self.source, self.rng
            function, *arguments = {
                "interact": (
                    interact,
                    actor,
                    source.simulator,
                    source.steps,
                    self.tally,
                    rng,
                    source.rng,
                ),
                "act": (act_live, actor, source.steps, self.tally, rng),
                "observe": (observe_live, actor, source.steps, self.tally, rng),
                "abandon": (abandon, actor, source.steps, rng),
                "decide": (decide_live, self.rule, source.steps, rng),
                "record": (record_live, actor, source.steps, self.tally, rng),
            }[name]
            self._calls[name] = bind(function, *arguments)  # type: ignore[arg-type]
        return self._calls[name]

    def make_room(self) -> int:
        """Enlarge the parts that are nearly full, and return how many more steps surely fit."""
        if any(map(is_cramped, self._growing)):
            self.resize(lambda _, part: capacity(part) * (1 + is_cramped(part)))
        return min([self.agent.steps_to_pause(self.rule), *(part.room() for part in self._growing)])

    def resize(self, size_of: Callable[[str, Any], int]) -> None:
        """Give each growing part the capacity `size_of(its path, itself)`, if that is larger."""

        def larger(path: str, item: Any) -> Any:
            size = size_of(path, item) if grows(item) else 0
            return item.enlarged(size) if size and size > capacity(item) else item

        self._adopt(rebuilt(self.actor, larger))

    def record(self, returns: Floats, lengths: Integers) -> None:
        self.returns.extend(returns)
        self.lengths.extend(lengths)
        if isinstance(self.source, BanditSource):
            self.gaps.extend(self.source.latest_gaps(len(returns)))

    def learned(self) -> Learned:
        now = 2 * int(self.tally.clock[STEPS]) + self.acted
        with self.lock:
            if self._learned is None or self._learned[0] != now:
                self._learned = now, Learned(self.agent, self.rule, self.task)
            return self._learned[1]


def check_is_agent(agent: Any) -> None:
    if not isinstance(agent, Agent):
        raise SterlingError(f"agent must be an agent, such as QLearning(), not {agent!r:.80}.")
