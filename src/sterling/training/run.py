"""The whole state of a learner."""

import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sterling import checks
from sterling.arrays import Floats, Integers
from sterling.compiled import bind, parts_of, rebuilt, uncompilable
from sterling.errors import Diverged, SterlingError
from sterling.loop.adapters import actor_for
from sterling.loop.growing import NEVER, capacity, grows, is_cramped
from sterling.loop.interaction import (
    STEPS,
    abandon,
    act_live,
    decide_live,
    interact,
    observe_live,
    record_live,
)
from sterling.loop.runner import generators, new_episode_stats
from sterling.models.mdp import SIMULATOR_DISCOUNT
from sterling.policies.given import Stranded
from sterling.policies.schedules import counts_episodes
from sterling.simulators.bandits import BanditSource
from sterling.simulators.replayed import LogSource
from sterling.simulators.source import Source
from sterling.simulators.vector_env import VectorSource
from sterling.training.agent import Agent
from sterling.training.best import Best
from sterling.training.history import History
from sterling.training.learned import Learned
from sterling.training.task import Task
from sterling.training.unused import Unused, changed_settings, report, unused_discount


class Run:
    """Everything that changes as an agent learns, and so everything that a checkpoint holds.

    Before the agent is built, `review` is handed the arguments that would have no effect. None
    skips that, for a run that goes on from an earlier one.
    """

    def __init__(
        self,
        agent: Any,
        source: Source,
        discount: Any,
        seed: Any,
        max_episode_steps: Any,
        leader: "Run | None" = None,
        *,
        review: Callable[[list[Unused]], None] | None = report,
    ) -> None:
        check_is_agent(agent)
        given_discount = discount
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
        self.episode_stats = new_episode_stats(discount, limit, rows=source.rows)
        self.rng, chance, first = generators(self.seed)
        led = leader.task if leader else None
        self.task: Task = Task(
            source, self.episode_stats.discount, self.episode_stats.clock, first, led
        )
        self.actions = source.actions if agent.takes_continuous_actions else self.task.actions
        if review is not None:
            review([*self._unused_settings(agent), *self._unused_arguments(given_discount)])
        try:
            rule = agent.build(self.task)
        except MemoryError as error:  # Each part checks its own size, but not the sum of them all.
            raise SterlingError(
                f"{type(agent).__name__} on {source.name} does not fit in the memory that is left. "
                "Make its function, its buffers or the spaces smaller."
            ) from error
        self._adopt(actor_for(rule, source.steps, agent.learns_in_rollouts))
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

    def _unused_settings(self, agent: Agent) -> Iterator[Unused]:
        """Of an agent, and of any agent among its settings."""
        yield from agent.unused_settings(self.task)
        for name, value in changed_settings(agent).items():
            if isinstance(value, Agent):
                yield from self._unused_settings(value)
            elif counts_episodes(value) and self._never_ends():
                because = f"no episode of {self.source.name} ends"
                fix = "Count steps instead, or give max_episode_steps=."
                yield Unused(type(agent).__name__, name, value, because, fix)

    def _never_ends(self) -> bool:
        model = self.task.model
        return self.time_limit is None and model is not None and not model.transitions.traits.ends

    def _unused_arguments(self, discount: float | None) -> Iterator[Unused]:
        agent, source, limit = self.agent, self.source, self.max_episode_steps
        owner = type(agent).__name__
        # The Gittins index weighs later pulls by the discount, though each pull is an episode.
        discounts_pulls = agent.for_bandits and agent.uses_discount
        if isinstance(source, LogSource) and not discounts_pulls:
            yield from unused_discount(owner, source.log, discount)
        if not agent.uses_discount and discount not in (None, 0, 1, SIMULATOR_DISCOUNT):
            because = "it maximizes each reward alone"
            fix = "To forget old rewards, use EpsilonGreedy with a step_size."
            yield Unused(owner, "discount", discount, because, fix, refused=False)
        if limit is not None and agent.fits_at_once:
            because = "it fits every step of the log"
            yield Unused(owner, "max_episode_steps", limit, because, "Leave it out.")
        elif limit is not None and limit != self.time_limit:
            because = f"the env cuts episodes off by itself after {self.time_limit:,} steps"
            fix = "Give it to gymnasium.make, or give the env's id."
            yield Unused(source.name, "max_episode_steps", limit, because, fix, refused=False)

    @property
    def time_limit(self) -> int | None:
        """The step at which an episode is cut off, by the loop or by an env itself."""
        limit, source = self.episode_stats.time_limit, self.source
        if source.keeps_time_limit and source.time_limit:
            limit = min(limit, source.time_limit)
        return limit if limit < NEVER else None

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
                f"The values were no longer finite after {self.episode_stats.clock[STEPS]:,} "
                "steps. The likely cause is a step size that is too large, off-policy "
                "bootstrapping with features or a network, or rewards or observations too large "
                "for a network."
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

    def inputs(self) -> tuple[str, ...]:
        """The files of the problem, and those that the agent's settings name."""
        settings = changed_settings(self.agent).values()
        named = [os.fspath(one) for one in settings if isinstance(one, str | os.PathLike)]
        return (*self.source.files, *named)

    def is_discounted(self) -> bool:
        """Whether the discount matters to what is learned."""
        if self.agent.for_bandits:
            return self.agent.uses_discount
        return not (self.agent.averages or isinstance(self.source, BanditSource))

    def is_parallel(self) -> bool:
        return self.source.rows > 1 or type(self.agent).helpers_for is not Agent.helpers_for

    def helpers(self) -> list["Run"]:
        """A run for each further thread."""
        sources, now = self.agent.helpers_for(self.source), int(self.episode_stats.clock[STEPS])
        if not sources:
            return []
        seeds = generators([self.seed, now])[0].integers(2**62, size=len(sources))
        discount = self.episode_stats.discount
        return [
            Run(self.agent, source, discount, seed, self.max_episode_steps, self, review=None)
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
                    self.episode_stats,
                    rng,
                    source.rng,
                ),
                "act": (act_live, actor, source.steps, self.episode_stats, rng),
                "observe": (observe_live, actor, source.steps, self.episode_stats, rng),
                "abandon": (abandon, actor, source.steps, rng),
                "decide": (decide_live, self.rule, source.steps, rng),
                "record": (record_live, actor, source.steps, self.episode_stats, rng),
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
        now = 2 * int(self.episode_stats.clock[STEPS]) + self.acted
        with self.lock:
            if self._learned is None or self._learned[0] != now:
                self._learned = now, Learned(self.agent, self.rule, self.task)
            return self._learned[1]


def check_is_agent(agent: Any) -> None:
    if not isinstance(agent, Agent):
        raise SterlingError(f"agent must be an agent, such as QLearning(), not {agent!r:.80}.")
