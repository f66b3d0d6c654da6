"""The loop's kernels, bound to one run."""

from collections.abc import Callable
from functools import cached_property

from numpy.random import Generator

from sterling.compiled import bind
from sterling.functions.networks.normalization import Normalization
from sterling.loop import interaction
from sterling.loop.adapters import Adapter, Normalizing
from sterling.loop.interaction import Actor, EpisodeStats
from sterling.loop.monitor import Monitor, Monitored
from sterling.loop.restarts import NO_RESTARTS, Restarts
from sterling.simulators.source import Source


class BoundKernels:
    """Each kernel is compiled when it is first asked for, and is then called with no arguments."""

    def __init__(
        self,
        actor: Adapter,
        monitor: Monitor | None,
        normalization: Normalization | None,
        source: Source,
        episode_stats: EpisodeStats,
        rng: Generator,
    ) -> None:
        self._rule = actor.rule
        self._actor: Actor = actor if normalization is None else Normalizing(actor, normalization)
        if monitor is not None:
            self._actor = Monitored(self._actor, monitor)
        self._source = source
        self._stats = episode_stats
        self._rng = rng

    @cached_property
    def interact(self) -> Callable[[], bool]:
        return self.interact_with(NO_RESTARTS)

    def interact_with(self, restarts: Restarts) -> Callable[[], bool]:
        return bind(
            interaction.interact,
            self._actor,
            self._source.simulator,
            self._source.steps,
            self._stats,
            self._rng,
            self._source.rng,
            restarts,
        )

    @cached_property
    def abandon(self) -> Callable[[], None]:
        return bind(interaction.abandon, self._actor, self._source.steps, self._rng)

    @cached_property
    def act(self) -> Callable[[], None]:
        return bind(interaction.act_live, self._actor, self._source.steps, self._stats, self._rng)

    @cached_property
    def observe(self) -> Callable[[], None]:
        return bind(
            interaction.observe_live, self._actor, self._source.steps, self._stats, self._rng
        )

    @cached_property
    def decide(self) -> Callable[[], float]:
        return bind(interaction.decide_live, self._rule, self._source.steps, self._rng)

    @cached_property
    def record(self) -> Callable[[], None]:
        return bind(
            interaction.record_live, self._actor, self._source.steps, self._stats, self._rng
        )
