"""Monte Carlo prediction, on- and off-policy (Silver, lectures 4 and 5)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator

from sterling import checks
from sterling.agents.returns import Returns, logarithm
from sterling.agents.settings import SteppingPrediction
from sterling.arrays import Integers
from sterling.compiled import part
from sterling.errors import SterlingError
from sterling.functions.values import Function, offline
from sterling.policies.given import OffPolicy, OnPolicy
from sterling.simulators.model import ModelSource
from sterling.simulators.source import Source
from sterling.simulators.steps import Transition
from sterling.training.agent import setting
from sterling.training.task import Task
from sterling.training.unused import Unused, if_changed

_WEIGHTINGS = ("weighted", "ordinary", "per_decision")


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(SteppingPrediction):
    """Learns a policy's values as the mean of its returns.

    An episode that is cut off ends with the value of its last state.
    """

    first_visit: bool = setting(True, "False counts every visit to a state in an episode.")
    weighting: str = setting("weighted", "With a behavior: weighted, ordinary or per_decision.")
    online: bool = setting(True, "False adds up an episode's updates before making them.")

    linear_pace: ClassVar[tuple[float, float]] = (0.02, 5_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("weighting", self.weighting, _WEIGHTINGS)
        if not self.online and self.step_size is None:
            raise SterlingError(
                "online=False needs a step_size: a sample mean is the same either way."
            )

    def unused_settings(self, task: Task) -> Iterator[Unused]:
        yield from super().unused_settings(task)
        if self.behavior is None and not task.is_logged:
            because = "it follows the policy that it evaluates, so every weight is 1"
            fix = "Give behavior=, or leave it out."
            yield from if_changed(self, "weighting", because=because, fix=fix)

    def time_limit(self, source: Source, discount: float) -> None:
        if isinstance(source, ModelSource) and not source.model.transitions.traits.ends:
            raise SterlingError(
                "Monte Carlo learns when an episode ends, and here none does. Give "
                "max_episode_steps=."
            )

    def build(self, task: Task) -> "MonteCarloRule":
        v: Function = self.new_v(task) if self.online else offline(self.new_v(task))
        mean = self.step_size is None and self.is_tabular(task)
        weighted, per_decision = (self.weighting == name for name in ("weighted", "per_decision"))
        returns = Returns.of(task, 1, self.first_visit, mean)
        return MonteCarloRule(v, self.new_policies(task), returns, weighted, per_decision)


@part
class MonteCarloRule(NamedTuple):
    v: Function
    policies: OnPolicy | OffPolicy
    returns: Returns
    weighted: bool
    per_decision: bool

    def act(self, state: Any, actions: Integers, rng: Generator) -> int:
        return self.policies.act(state, actions, rng)

    def learn(self, step: Transition, rng: Generator) -> None:
        """With W = ρ_t ⋯ ρ_{T−1}: the mean of G weighted by W, or of W G, or of the return
        G_t = ρ_t (R_{t+1} + γ G_{t+1}) in which each reward has only the ratios before it.
        """
        episode = self.returns.episode
        episode.add(step, 0, self.policies.ratio())
        if not step.last:
            return
        G, log_weight = self.v.value(step.next_state, 0), 0.0
        for t in range(episode.length() - 1, -1, -1):
            visit = episode.visit(t)
            G = visit.reward + visit.discount * G
            if self.per_decision:
                G *= visit.ratio
            else:
                log_weight += logarithm(visit.ratio)
            if self.weighted:
                episode.note(t, G, log_weight)
            else:
                episode.note(t, G and G * math.exp(min(log_weight, 700.0)), 0.0)
        self.returns.average_into(self.v)
        self.v.end_episode()
