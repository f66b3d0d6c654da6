"""Live bandits: decisions whose rewards arrive at any time, in any order."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from sterling.errors import SterlingError
from sterling.models.log import Log, check_log
from sterling.models.log_identity import provenance_of
from sterling.policies.fixed import allowed_by
from sterling.simulators.live import LiveSource
from sterling.spaces import Labels
from sterling.training.live import live_source
from sterling.training.run import Run


@dataclass(frozen=True)
class Decision:
    """The arm that a live bandit chose, as `Learner.decide` returns it.

    Attributes
    ----------
    action : object
        The arm's label.
    probability : float
        The probability with which it was chosen. Log it, so that other policies can be evaluated.
    """

    action: Any
    _probability: float | Callable[[], float] = field(repr=False)

    @cached_property
    def probability(self) -> float:
        """The probability with which the arm was chosen. It is worked out when first read."""
        return self._probability() if callable(self._probability) else self._probability


def decide(run: Run, source: LiveSource, context: object, mask: ArrayLike | None) -> Decision:
    """Choose an arm."""
    steps = source.steps
    with run:
        _arrive(run, source, context, mask)
        probability = run.kernels.decide()
        run.acted = False
        arm = steps.action[0]
        label = source.actions.decode(arm)
        if not math.isnan(probability):
            return Decision(label, probability)
        arms = steps.choices[steps.next_span[0, 0] : steps.next_span[0, 1]]
        return Decision(
            label, run.agent.deferred_probability(run.rule, steps.next_state[0], arms, arm)
        )


def record(
    run: Run,
    source: LiveSource,
    context: object,
    action: object,
    reward: float,
    mask: ArrayLike | None,
) -> None:
    """Learn from one pull, as an episode of one step."""
    steps = source.steps
    with run:
        _arrive(run, source, context, mask)
        steps.action[0] = source.actions.encode(action, "action")
        if mask is not None and not allowed_by(mask, run.task.actions)[steps.action[0]]:
            raise SterlingError(f"The mask does not allow the action {action!r}.")
        source.record(reward, True, False)
        run.kernels.record()
        run.acted = False
        run.record(run.episode_stats.running_return, run.episode_stats.running_length)


def warm_start(run: Run, log: Log) -> None:
    """Record each row of a log."""
    check_log(log, "warm_start")
    if log.sign != run.source.sign:
        raise SterlingError("One of the log and the learner has costs, and the other rewards.")
    if run.agent.actor(run.rule):
        raise SterlingError(f"{type(run.agent).__name__} learns only from its own decisions.")
    states = run.source.states
    rows = log.in_terms_of(states, run.actions).rows
    source = live_source(run)
    run.add_provenance(provenance_of(log))
    for state, action, reward in zip(rows.state, rows.action, rows.reward, strict=True):
        context = states.decode(state)
        record(run, source, context, run.actions.decode(action), log.sign * reward, None)


def _arrive(run: Run, source: LiveSource, context: object, mask: ArrayLike | None) -> None:
    """Write the context and its arms. A bandit that has only one context need not be given it."""
    if not run.agent.for_bandits:
        raise SterlingError(
            f"decide and record are for bandit agents, and {type(run.agent).__name__} learns from "
            "steps in their order. Use act and observe."
        )
    if context is None and isinstance(source.states, Labels) and len(source.states) == 1:
        context = source.states.decode(0)
    source.arrive(context, mask, acting=True)
