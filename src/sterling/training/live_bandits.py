"""Live bandits: decisions whose rewards arrive at any time, in any order."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sterling.errors import SterlingError
from sterling.policies.fixed import allowed_by
from sterling.simulators.live import LiveSource
from sterling.training.run import Run


@dataclass(frozen=True)
class Decision:
    action: Any
    _chance: float | Callable[[], float] = field(repr=False)

    @cached_property
    def probability(self) -> float:
        """The chance that this action had, which a log needs for evaluating other policies."""
        return self._chance() if callable(self._chance) else self._chance


def _arrive(run: Run, source: LiveSource, context: Any, mask: Any) -> None:
    if not run.agent.for_bandits:
        raise SterlingError(
            f"decide and record are for bandit agents, and {type(run.agent).__name__} learns from "
            "steps in their order. Use act and observe."
        )
    single = context is None and len(getattr(source.states, "items", ())) == 1
    source.arrive(source.states.decode(0) if single else context, mask, acting=True)


def decide(run: Run, source: LiveSource, context: Any, mask: Any) -> Decision:
    steps = source.steps
    with run:
        _arrive(run, source, context, mask)
        chance, run.acted = run.compiled("decide")(), False
        if math.isnan(chance):
            actions = steps.choices[steps.next_span[0, 0] : steps.next_span[0, 1]]
            asked = run.rule, steps.next_state[0], actions, steps.action[0]
            chance = run.agent.deferred_chance(*asked)  # type: ignore[attr-defined]
        return Decision(source.actions.decode(steps.action[0]), chance)


def record(run: Run, source: LiveSource, context: Any, action: Any, reward: Any, mask: Any) -> None:
    with run:
        _arrive(run, source, context, mask)
        source.steps.action[0] = source.actions.encode(action, "action")
        if mask is not None and not allowed_by(mask, run.task.actions)[source.steps.action[0]]:
            raise SterlingError(f"The mask does not allow the action {action!r}.")
        source.record(reward, True, False)
        run.compiled("record")()
        run.acted = False
        run.returns.extend(run.episode_stats.running_return)
        run.lengths.extend(run.episode_stats.running_length)
